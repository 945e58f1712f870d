from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.perturbations import HALOGEN, apply_field_stop, apply_gain, simulate_camera
from benchmarks.scale import resample_frame
from frozenread import Frame, FrozenReadError, Reader, load_frame, paths
from frozenread.frames.practice import load_practice_frame
from frozenread.reading.scale_estimator import ScaleEstimator

WITHIN = np.log2(1.5)


@pytest.fixture(scope="module")
def estimator():
    return ScaleEstimator()


@pytest.fixture(scope="module")
def drawn():
    return load_practice_frame()


@pytest.fixture(scope="module")
def frozen(data):
    """Frozen sections from other laboratories, whose pixel size is their scanners'."""
    return [load_frame(path, 0.5) for path in sorted((data / "nuclei").glob("*.jpg"))]


@pytest.mark.parametrize("um_per_px", [0.3, 0.5, 1, 2.5])
def test_nuclei_drawn_to_scale_give_that_scale(estimator, drawn, um_per_px):
    assert estimator.estimate_scale(resample_frame(drawn, um_per_px)).compute_octave_distance(um_per_px) < WITHIN


def test_the_white_point_and_an_eyepieces_surround_hardly_move_the_estimate(estimator, drawn):
    plain = estimator.estimate_scale(drawn.pixels).um_per_px
    for pixels in (apply_gain(drawn.pixels, HALOGEN), apply_field_stop(drawn.pixels, 0.55)):
        assert estimator.estimate_scale(pixels).compute_octave_distance(plain) < 0.3


@pytest.mark.parametrize("um_per_px", [0.33, 1])
def test_frozen_sections_through_a_beige_camera_confirm_their_size_and_refute_a_wrong_one(estimator, frozen, um_per_px):
    for frame in frozen:
        pixels = simulate_camera(resample_frame(frame, um_per_px), um_per_px)
        assert estimator.find_contradiction(pixels, um_per_px) is None
        for wrong in (um_per_px / 4, um_per_px * 4):
            assert estimator.find_contradiction(pixels, wrong).compute_octave_distance(um_per_px) < 0.8


def test_glass_and_noise_give_no_sure_size_and_contradict_none(estimator):
    random = np.random.default_rng(0)
    blotches = cv2.resize(random.integers(80, 220, (30, 30), np.uint8), (300, 300), interpolation=cv2.INTER_CUBIC)
    assert estimator.estimate_scale(apply_gain(np.full((300, 300, 3), 250, np.uint8), HALOGEN)) is None
    for pixels in (random.integers(0, 256, (300, 300, 3), np.uint8), np.dstack([blotches] * 3)):
        assert not estimator.estimate_scale(pixels).is_confident
        assert estimator.find_contradiction(pixels, 0.1) is None


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([0.001, 0.5, 10_000]))
def test_a_image_of_any_shape_and_claimed_size_gets_a_microscopes_size_or_none(estimator, drawn, height, width, claim):
    pixels = drawn.pixels[400 : 400 + height, 300 : 300 + width]
    for estimate in (estimator.estimate_scale(pixels), estimator.find_contradiction(pixels, claim)):
        assert estimate is None or 0.06 < estimate.um_per_px < 8


def test_a_damaged_estimator_is_named(tmp_path):
    (tmp_path / "estimator.onnx").write_bytes(paths.SCALE_ESTIMATOR.read_bytes()[:1000])
    with pytest.raises(FrozenReadError, match=r"estimator\.onnx is missing or damaged"):
        ScaleEstimator(tmp_path / "estimator.onnx")


def test_the_reader_reads_an_uncalibrated_frame_and_does_not_clear_one_at_the_wrong_objective(drawn):
    reader = Reader()
    reading = reader.read(Frame(drawn.pixels))
    assert (reading.verdict, reading.scale_source) == ("suspicious", "estimated")
    assert len(reader.compute_views(Frame(drawn.pixels))) == len(reading.prediction.probabilities)
    liver = Frame(drawn.pixels[:, 150:520], drawn.um_per_px)
    assert reader.read(liver).prediction.estimated_um_per_px is None
    wrong = reader.read(replace(liver, um_per_px=4 * drawn.um_per_px))
    assert wrong.verdict != "negative" and "Check the objective" in wrong.reason
