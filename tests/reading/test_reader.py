import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_fill_holes, uniform_filter

from benchmarks.perturbations import apply_defocus
from frozenread import Frame, FrozenReadError, Reader, paths
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.datasets.evaluation import evaluate_reader
from frozenread.datasets.metrics import ConfusionCounts
from frozenread.frames.practice import draw_practice, load_practice_frame
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.models.manifest import Tiling
from frozenread.reading import preprocessing
from frozenread.reading.tiling import predict_tiled
from tests.support.models import write_model


@pytest.fixture(scope="module")
def reader():
    return Reader()


@pytest.fixture(scope="module")
def frame():
    return load_practice_frame()


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(paths.MODEL, tmp_path / "ward-model")


def edit_manifest(directory, **fields):
    manifest = directory / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | fields))


def test_the_drawn_tumour_is_found_and_the_liver_beside_it_is_cleared(reader, frame):
    reading = reader.read(frame)
    assert (reading.verdict, reading.votes.max()) == ("suspicious", 3)
    # Whole glands, since the model takes in necrotic lumens.
    epithelium = draw_practice().epithelium
    assert reading.mask[epithelium].mean() > 0.98
    assert ConfusionCounts.from_masks(binary_fill_holes(reading.mask), binary_fill_holes(epithelium)).f1 > 0.93
    assert reader.read(replace(frame, pixels=frame.pixels[:, 150:520])).verdict == "negative"


def test_a_frame_reads_the_same_twice_and_nearly_so_under_halogen(reader, frame):
    reading = reader.read(frame)
    assert np.array_equal(Reader().read(frame).prediction.probabilities, reading.prediction.probabilities)
    tinted = replace(frame, pixels=np.rint(frame.pixels * (0.9, 0.8, 0.65)).astype(np.uint8))
    assert ConfusionCounts.from_masks(reader.read(tinted).mask, reading.mask).f1 > 0.98


def test_without_a_plausible_stain_fit_the_as_stained_view_decides_alone(reader, frame, monkeypatch):
    as_stained = reader.read(frame).prediction.probabilities[:1]
    monkeypatch.setitem(preprocessing.ESTIMATORS, "vahadane", lambda *_: None)
    reading = reader.read(frame)
    assert np.array_equal(reading.prediction.probabilities, as_stained)
    assert reading.verdict == "suspicious"
    assert "alone" in reading.summary()["note"]


@pytest.mark.parametrize(("um_per_px", "advice"), [(8, "higher power"), (0.01, "lower power")])
def test_an_unusable_pixel_size_is_declined_with_advice(reader, frame, um_per_px, advice):
    reading = reader.read(replace(frame, um_per_px=um_per_px))
    assert reading.verdict == "cannot_assess"
    assert advice in reading.reason
    assert (reading.labels() == 128).all()


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([0.1, 0.33, 0.5, 2]))
def test_tumour_of_any_frame_size_is_never_negative(reader, frame, height, width, um_per_px):
    reading = reader.read(Frame(frame.pixels[455 : 455 + height, 690 : 690 + width], um_per_px))
    assert reading.mask.shape == reading.votes.shape == reading.labels().shape == (height, width)
    assert reading.verdict != "negative" or um_per_px != 0.5


@pytest.mark.parametrize("level", [0, 128, 235, 255])
def test_a_blank_frame_cannot_be_assessed(reader, level):
    assert reader.read(Frame(np.full((513, 769, 3), level, np.uint8), 0.5)).verdict == "cannot_assess"


@given(st.integers(1, 90), st.integers(1, 90))
def test_tiles_give_exactly_what_one_pass_would(rows, columns):
    def apply_box_filter(tile):
        return uniform_filter(tile[..., 0].astype(int), 9)[None, ::4, ::4] / 255

    pixels = np.random.default_rng(rows).integers(0, 256, (4 * rows, 4 * columns, 3), np.uint8)
    tiled = predict_tiled(pixels, Tiling(cell=4, stride=16, tile=48, margin=16), apply_box_filter, None)
    assert np.array_equal(tiled, np.rint(apply_box_filter(pixels) * 255))


def test_foci_across_tile_corners_stay_whole(reader, frame, directory):
    edit_manifest(directory, tiling=reader.model.manifest.tiling.model_dump() | {"tile": 32})
    fractions = []
    tiled, whole = Reader(directory).read(frame, fractions.append), reader.read(frame)
    assert len(fractions) > 9
    assert fractions[-1] == 1
    assert len(tiled.foci) == len(whole.foci)
    assert (tiled.mask == whole.mask).mean() > 0.9995


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda directory: (directory / "int8.onnx").write_bytes(b"other"), "int8.onnx does not match"),
        (lambda directory: (directory / "float32.onnx").unlink(), "float32.onnx cannot be opened"),
        (lambda directory: (directory / "model.json").write_text("{"), "model.json is damaged"),
        (lambda directory: edit_manifest(directory, sha256={}), "does not match"),
        (lambda directory: edit_manifest(directory, threshold=2), "threshold"),
        (lambda directory: edit_manifest(directory, graphs={"int8": "../x", "float32": "x"}), "graphs"),
        (lambda directory: edit_manifest(directory, format_version=99), "newer"),
        (shutil.rmtree, "model.json cannot be opened"),
    ],
)
def test_a_damaged_model_is_refused_by_name(directory, damage, cause):
    damage(directory)
    with pytest.raises(FrozenReadError, match=f"ward-model.*{cause}"):
        Reader(directory)


def test_the_hash_follows_what_shapes_a_reading(reader, directory):
    edit_manifest(directory, name="renamed")
    assert Reader(directory).model.hash == reader.model.hash
    edit_manifest(directory, threshold=0.123)
    assert Reader(directory).model.hash != reader.model.hash


def test_the_bundled_model_is_small_and_scores_what_its_manifest_says(reader, data):
    assert sum(file.stat().st_size for file in paths.MODEL.iterdir()) < 25e6
    scores = evaluate_reader(reader, select_split(open_dataset(data / "cancer.csv"), "val"))
    expected = reader.model.manifest.scores["val"]["sources"]["ebhi"]["f1"]
    assert scores["sources"]["ebhi"]["f1"] == pytest.approx(expected, abs=0.005)
    assert scores["frames"]["missed"] == 0


def test_the_bundled_model_marks_tumour_at_low_power_but_clears_nothing(reader, frame):
    def at_4x(pixels):
        return reader.read(
            replace(frame, pixels=resize_image(pixels, scale_shape(pixels.shape[:2], 0.5 / 3.3)), um_per_px=3.3)
        )

    assert at_4x(frame.pixels).verdict == "suspicious"
    liver = at_4x(frame.pixels[:, 150:520])
    assert liver.verdict == "cannot_assess" and "higher power" in liver.reason


def test_the_bundled_model_abstains_on_some_of_another_organ_that_it_would_otherwise_clear(reader, data):
    prostate = select_split(open_dataset(data / "prostate.csv"), "train")
    assert any(
        [reason.code for reason in reader.read(sample.load()[0]).reasons] == ["unfamiliar"] for sample in prostate
    )


def test_a_coarse_models_frames_are_judged_as_sharp_as_they_are(frame, tmp_path):
    reader = Reader(write_model(tmp_path / "coarse", um_per_px=5))
    prediction = reader.read(frame).prediction
    assert not prediction.reasons and not prediction.unassessed.any()
    assert reader.read(replace(frame, pixels=apply_defocus(frame.pixels, 8))).reasons[0].code == "defocus"
