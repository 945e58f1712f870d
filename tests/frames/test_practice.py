"""The practice frame is what its code draws, and the bundled model reads it as it was drawn."""

from dataclasses import replace

import pytest

from benchmarks.quality_gate import PERTURBATION_SERIES
from frozenread.frames.practice import draw_practice, load_practice_frame
from frozenread.reading.reader import Reader
from frozenread.reading.result import Verdict


@pytest.fixture(scope="module")
def drawing():
    return draw_practice()


@pytest.fixture(scope="module")
def reader():
    return Reader()


def test_it_is_a_calibrated_field_marked_synthetic():
    frame = load_practice_frame()
    assert (frame.shape, frame.um_per_px, frame.synthetic) == ((1037, 1388), 0.5, True)


def test_the_resource_has_the_drawings_ink_liver_and_colors(drawing):
    """Cells are not compared: a rounding that differs between processors moves every one that is drawn later."""
    pixels = load_practice_frame().pixels
    assert pixels[drawing.ink].mean() < 40
    for part in (drawing.liver, ~drawing.liver):
        assert pixels[part].mean(axis=0) == pytest.approx(drawing.pixels[part].mean(axis=0), abs=3)


def test_the_model_marks_its_glands_and_not_its_liver_or_ink(drawing, reader):
    reading = reader.read(load_practice_frame())
    assert reading.verdict is Verdict.SUSPICIOUS
    assert not reading.unassessed.any()
    assert reading.mask[drawing.epithelium].mean() > 0.8
    assert reading.mask[drawing.liver].mean() < 0.01
    assert not reading.mask[drawing.ink].any()


def test_its_inked_liver_alone_is_negative(reader):
    frame = load_practice_frame()
    assert reader.read(replace(frame, pixels=frame.pixels[:, :540].copy())).verdict is Verdict.NEGATIVE


@pytest.mark.parametrize("name", PERTURBATION_SERIES)
def test_increasing_perturbation_gives_suspicious_and_then_cannot_assess(reader, name):
    frame = load_practice_frame()
    frame = replace(frame, pixels=frame.pixels[250:800, 450:1100].copy())
    perturb, strengths = PERTURBATION_SERIES[name]
    verdicts = [reader.read(replace(frame, pixels=perturb(frame, step, 30))).verdict for step in strengths]
    assert (verdicts[0], verdicts[-1]) == (Verdict.SUSPICIOUS, Verdict.CANNOT_ASSESS)
    assert Verdict.NEGATIVE not in verdicts
