import json

import numpy as np
import pytest

from frozenread import Frame, Reader, load_frame
from frozenread.exports.results import write_results
from frozenread.frames.formats.writer import WRITTEN_SUFFIXES, write_frame
from frozenread.frames.practice import load_practice_frame
from frozenread.inference.cpu import CpuGraph
from frozenread.labels.raster import CANCER
from tests.support.images import BLUE, RED, make_chart
from tests.support.readings import make_reading


def assert_red_then_blue(path):
    assert load_frame(path).pixels[40, [24, 72]] == pytest.approx(np.array([RED, BLUE]), abs=6)


@pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)
def test_a_saved_frame_keeps_red_and_blue(tmp_path, suffix):
    write_frame(tmp_path / f"chart{suffix}", Frame(make_chart(), 0.5))
    assert_red_then_blue(tmp_path / f"chart{suffix}")


def test_the_overlay_keeps_red_and_blue(tmp_path):
    frame = Frame(np.tile(make_chart(), (4, 1, 1)), 0.5)
    write_results(tmp_path, "chart", "chart", frame, make_reading(frame, np.zeros(frame.shape, bool)))
    assert_red_then_blue(tmp_path / "chart.overlay.jpg")


@pytest.mark.parametrize("shape", [(513, 769), (769, 513), (100, 100), (71, 97)], ids=str)
def test_what_the_network_marks_reaches_every_pixel_of_an_odd_sized_mask_file(tmp_path, monkeypatch, shape):
    network = CpuGraph.compute_outputs
    monkeypatch.setattr(
        CpuGraph, "compute_outputs", lambda graph, inputs: list(map(np.ones_like, network(graph, inputs)))
    )
    liver = np.tile(load_practice_frame().pixels[:800, 160:520], (1, 3, 1))
    frame = Frame(liver[: shape[0], : shape[1]], 0.5)
    write_results(tmp_path, "field", "field", frame, Reader().read(frame))
    assert np.array_equal(load_frame(tmp_path / "field.mask.png").pixels[..., 0], np.full(shape, CANCER))


def test_results_from_a_newer_release_are_left_untouched(tmp_path):
    frame = Frame(make_chart(), 0.5)
    reading = make_reading(frame, np.zeros(frame.shape, bool))
    newer = json.dumps(write_results(tmp_path, "field", "field", frame, reading) | {"format_version": 3})
    (tmp_path / "field.json").write_text(newer)
    assert write_results(tmp_path, "field", "field", frame, reading)["name"] == "field-2"
    assert (tmp_path / "field.json").read_text() == newer
