from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from frozenread.frames.frame import Frame
from frozenread.reading.archive import deserialize_reading, serialize_reading
from frozenread.reading.decision import apply_threshold, decide_reading
from frozenread.reading.result import DecisionRule
from frozenread.reading.scale import RECHECK_SCALE_FACTORS, read_with_scale_check
from frozenread.reading.scale_estimator import ScaleEstimate
from frozenread.rendering.text import format_findings, list_cautions
from tests.support.readings import make_reading

FRAME = Frame(np.zeros((100, 100, 3), np.uint8))
SURE, UNSURE = ScaleEstimate(2.0, 0.2), ScaleEstimate(2.0, 1.5)


def read_with_estimate(frame, estimate, cancer_at=lambda um_per_px: False, reason_text=None):
    """With a model that sees a focus of 100 pixels, beside a speck of one, at the sizes that `cancer_at` names."""

    def read_field(given):
        cancer = np.zeros(given.shape, bool)
        cancer[10:20, 10:20], cancer[50, 50] = cancer_at(given.um_per_px), True
        seen = make_reading(given, cancer, reason_text=reason_text)
        return decide_reading(seen.prediction, DecisionRule(0.5, 50), given.shape, given.um_per_px, seen.provenance)

    estimator = SimpleNamespace(estimate_scale=lambda _: estimate, estimate_if_different=lambda *_: estimate)
    return read_with_scale_check(frame, read_field, estimator, RECHECK_SCALE_FACTORS)


def test_an_estimated_size_is_marked_and_gives_no_mm_even_after_saving_or_another_sensitivity():
    first = read_with_estimate(FRAME, SURE, lambda size: size == 2)
    for reading in (
        first,
        deserialize_reading(serialize_reading(first)),
        apply_threshold(deserialize_reading(serialize_reading(first)), 0.3),
    ):
        summary = reading.summary()
        assert (summary["verdict"], summary["um_per_px"], summary["scale_source"]) == ("suspicious", 2, "estimated")
        assert [(focus["width"], focus["area_mm2"], focus["diameter_mm"]) for focus in summary["foci"]] == [
            (10, None, None)
        ]
        assert reading.um_per_px is None and "mm" not in format_findings(reading)
        assert "estimated from the tissue (about 2 µm/px)" in list_cautions(reading, False)[0]


def test_a_negative_needs_a_sure_estimate_but_a_focus_does_not():
    assert read_with_estimate(FRAME, SURE).verdict == "negative"
    assert read_with_estimate(FRAME, UNSURE).verdict == "cannot_assess"
    assert read_with_estimate(FRAME, UNSURE, lambda _: True).verdict == "suspicious"


@pytest.mark.parametrize("truth", [1.3, 3.0])
def test_a_cancer_that_shows_only_near_its_true_size_is_not_cleared_by_a_wrong_estimate(truth):
    reading = read_with_estimate(FRAME, SURE, lambda size: abs(size / truth - 1) < 0.2)
    assert reading.verdict == "cannot_assess" and "not quite as estimated" in reading.reason


def test_a_size_that_the_tissue_contradicts_is_kept_but_never_negative_at_any_sensitivity():
    given = replace(FRAME, um_per_px=0.5)
    assert read_with_estimate(given, None).verdict == "negative"
    reading = deserialize_reading(serialize_reading(read_with_estimate(given, SURE)))
    assert (reading.verdict, apply_threshold(reading, 0.99).verdict) == ("cannot_assess",) * 2
    assert "about 2 µm/px, not 0.5" in reading.reason
    summary = reading.summary()
    assert (summary["um_per_px"], summary["scale_source"], summary["estimated_um_per_px"]) == (0.5, "given", 2)


def test_a_contradicted_size_hides_neither_a_focus_nor_the_gates_objection():
    reading = read_with_estimate(replace(FRAME, um_per_px=1), SURE, lambda _: True, reason_text="Refocus.")
    assert reading.verdict == "suspicious"
    assert "Check the objective" in reading.reason and "Refocus." in reading.reason


def test_a_lower_sensitivity_cannot_clear_a_frame_that_got_no_rechecks():
    lowered = apply_threshold(
        deserialize_reading(serialize_reading(read_with_estimate(FRAME, SURE, lambda _: True))), 0.95
    )
    assert apply_threshold(lowered, 0.5).verdict == "suspicious"
    faint = replace(lowered.prediction, probabilities=lowered.prediction.probabilities // 2)
    borderline = apply_threshold(replace(lowered, prediction=faint), 0.5)
    assert borderline.verdict == apply_threshold(borderline, 0.95).verdict == "cannot_assess"
    assert apply_threshold(replace(borderline, um_per_px=2), 0.95).verdict == "cannot_assess"
    assert apply_threshold(read_with_estimate(FRAME, SURE), 0.95).verdict == "negative"
