from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frozenread import Frame, Reader
from frozenread.datasets.dataset import open_dataset
from frozenread.datasets.evaluation import evaluate_reader, read_sample
from frozenread.errors import CancelledError
from frozenread.frames.practice import load_practice_frame
from frozenread.models.manifest import Windows
from frozenread.reading.archive import deserialize_reading, serialize_reading
from frozenread.reading.decision import apply_threshold
from frozenread.reading.predictor import Predictor
from frozenread.reading.protocols.sliding_window import count_context_votes, count_votes
from tests.support.cocahis_files import write_cocahis
from tests.support.models import PAPER, write_model

ONE_VIEW = Windows(min_votes=(1,))


@pytest.fixture(scope="module")
def frame():
    return Frame(load_practice_frame().pixels[300:561, 600:901], 0.33)


@pytest.fixture
def reader(tmp_path):
    return Reader(write_model(tmp_path / "paper", **PAPER), "cpu")


def predict_ones(batch):
    return np.ones((len(batch), 1, *batch.shape[1:3]), np.float32)


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([(32, 16), (64, 4), (128, 1)]))
def test_every_pixel_up_to_the_corners_gets_all_its_votes(height, width, spacing):
    stride, votes = spacing
    counts = count_votes(np.zeros((height, width, 3), np.uint8), Windows(stride=stride, min_votes=(1,)), predict_ones)
    assert np.array_equal(counts, np.full((1, height, width), votes))


def test_a_cocahis_frame_takes_1692_windows_of_128_pixels():
    shapes, fractions = [], []

    def predict_batch(batch):
        shapes.extend(window.shape for window in batch)
        return predict_ones(batch)

    count_votes(np.zeros((1037, 1388, 3), np.uint8), ONE_VIEW, predict_batch, fractions.append)
    assert shapes == [(128, 128, 3)] * 1692
    assert fractions == sorted(set(fractions)) and fractions[-1] == 1


def test_a_pixel_counts_the_windows_that_it_fractions_with_a_mark():
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[200, 170] = 1
    counts = count_votes(
        pixels, ONE_VIEW, lambda batch: predict_ones(batch) * batch.max(axis=(1, 2, 3))[:, None, None, None]
    )
    # Two places that lie n strides apart share 4 - n windows along that axis.
    down, across = (np.maximum(0, 4 - abs(np.arange(400) // 32 - mark // 32)) for mark in (200, 170))
    assert np.array_equal(counts[0], np.outer(down, across))


def test_the_border_is_mirrored_tissue():
    pixels, seen = np.arange(200, dtype=np.uint8)[None, :, None].repeat(3, axis=2), []
    count_votes(pixels, ONE_VIEW, lambda batch: seen.append(batch) or predict_ones(batch))
    assert seen[0][0, 0, :, 0].tolist() == [abs(column) for column in range(-96, 32)]


@pytest.mark.parametrize("least", [(1, 9, 16), (16, 16, 1), (4, 2, 12)])
def test_each_view_needs_its_own_minimum_and_two_views_make_a_majority(tmp_path, frame, monkeypatch, least):
    windows = Windows(min_votes=least)
    counts = np.random.default_rng(0).integers(0, 17, (3, *frame.shape), np.uint8)
    monkeypatch.setattr("frozenread.reading.protocols.sliding_window.count_votes", lambda *_: counts)
    reading = Reader(write_model(tmp_path / "m", **PAPER | {"windows": windows}), "cpu").read(frame)
    views = counts >= np.array(least)[:, None, None]
    assert np.array_equal([reading.compute_view_mask(view) for view in range(3)], views)
    assert np.array_equal(reading.mask, views.sum(axis=0) >= 2)
    assert np.array_equal(count_context_votes(reading.prediction, windows), counts)
    assert apply_threshold(reading, 0.2).mask.sum() > reading.mask.sum() > apply_threshold(reading, 0.9).mask.sum()


@pytest.mark.parametrize("um_per_px", [0.33, 1.15])
def test_the_papers_map_is_the_graphs_own_at_the_frames_own_scale(reader, frame, um_per_px):
    reading = deserialize_reading(serialize_reading(reader.read(replace(frame, um_per_px=um_per_px))))
    assert np.array_equal(reading.labels(), 255 * (frame.pixels[..., 0] <= 150))
    assert reading.summary()["protocol"] == "windows"


def test_tumour_that_is_marked_only_in_small_components_is_not_called_negative(reader, frame):
    reading = reader.read(frame)
    assert reading.mask.sum() * 0.33**2 > 1000 and not reading.foci
    assert reading.verdict == "cannot_assess"


def test_a_blank_frame_is_scored_whole_and_still_not_called_negative(reader):
    reading = reader.read(Frame(np.full((200, 200, 3), 235, np.uint8), 0.5))
    assert (reading.verdict, reading.mask.max()) == ("cannot_assess", 0)


def test_cancelling_stops_a_reading_within_one_batch(reader, frame, monkeypatch):
    predict_batch, windows = Predictor.predict_views, []
    monkeypatch.setattr(
        Predictor,
        "predict_views",
        lambda predictor, batch: windows.extend(batch) or predict_batch(predictor, batch),
    )

    def raise_cancelled(fraction):
        if windows:
            raise CancelledError

    with pytest.raises(CancelledError):
        reader.read(frame, raise_cancelled)
    assert len(windows) == reader.device_selector.cpu.batch_size


def test_cocahis_is_read_from_its_stored_views_by_a_model_that_takes_them(reader, tmp_path):
    sample = open_dataset(write_cocahis(tmp_path / "CoCaHis.hdf5"))[0]
    images = np.stack([sample.load()[0].pixels, *sample.stored_views()])
    reading, _ = read_sample(reader, sample)
    assert np.array_equal([reading.compute_view_mask(view) for view in range(3)], images[..., 0] <= 150)
    other = Reader(write_model(tmp_path / "other", **PAPER | {"takes_stored_views": False}), "cpu")
    assert np.array_equal(read_sample(other, sample)[0].mask, images[0, ..., 0] <= 150)
    assert not np.array_equal(reading.mask, images[0, ..., 0] <= 150)


def test_a_model_with_no_vote_is_scored_without_views(tmp_path):
    stacked = Reader(write_model(tmp_path / "m", **PAPER | {"views": 1, "windows": ONE_VIEW}), "cpu")
    samples, fractions = open_dataset(write_cocahis(tmp_path / "CoCaHis.hdf5"))[:2], []
    scores = evaluate_reader(stacked, samples, fractions.append)
    dark = np.array([sample.load()[0].pixels[..., 0] <= 150 for sample in samples])
    assert (scores["views"], scores["tpr"]) == ({}, pytest.approx(dark[..., :64].mean()))
    assert fractions == sorted(fractions) and len(fractions) > 10 and fractions[-1] == 1
