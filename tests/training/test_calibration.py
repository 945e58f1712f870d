from dataclasses import replace

import numpy as np
import pytest

from frozenread import Frame
from frozenread.training.calibration import ValidationReadings, choose_rule, fit_grading
from tests.support.readings import make_reading


def make_uniform_reading(side, probability, novelty=None):
    reading = make_reading(Frame(np.zeros((side, side, 3), np.uint8), 1), np.zeros((side, side), bool))
    views = np.full((3, side, side), round(255 * probability), np.uint8)
    return replace(reading, prediction=replace(reading.prediction, probabilities=views, novelty=novelty))


def choose_for(*frames, novelty=None, deposit=0):
    """Each frame is (side in µm, whether it is cancer, the probability that the views give all of it)."""
    benign, cancer = (
        [make_uniform_reading(side, probability, novelty) for side, label, probability in frames if label == is_cancer]
        for is_cancer in (False, True)
    )
    labels = [np.full(each.shape, value, np.uint8) for group, value in ((benign, 0), (cancer, 255)) for each in group]
    return choose_rule(ValidationReadings(benign, cancer, labels, [], [make_uniform_reading(100, deposit)]))


@pytest.mark.parametrize(
    ("benign", "deposit", "fraction"),
    [(0, 0.9, 0.6), (0, 0.22, 0.4), (0, 0.14, 0.25), (0.23, 0.22, 0.6)],
    ids=["nothing to gain", "a faint deposit", "a fainter one", "benign tissue is as faint"],
)
def test_the_borderline_drops_as_far_as_deposits_need_and_benign_frames_allow(benign, deposit, fraction):
    assert choose_for((100, True, 0.9), (100, False, benign), deposit=deposit).borderline_fraction == fraction


@pytest.mark.parametrize(
    ("frames", "threshold"),
    [
        ([(100, True, 0.9), (100, False, 0.1)], 0.5),
        ([(100, True, 0.42), (100, False, 0.37)], 0.4),
        ([(100, True, 0.9), (100, False, 0.42), (50, True, 0.22)], 0.2),
    ],
    ids=["no reason to move", "best F1", "a missed frame outweighs F1"],
)
def test_the_threshold_is_chosen_sensitivity_first(frames, threshold):
    assert choose_for(*frames).threshold == threshold


def test_a_larger_focus_is_asked_for_only_when_it_clears_a_frame_and_misses_none():
    frames = (100, True, 0.9), (35, False, 0.4)
    assert choose_for(frames[0]).min_focus_um2 == 1000
    assert choose_for(*frames).min_focus_um2 == 1500
    assert choose_for(*frames, (35, True, 0.295), (100, False, 0.26)).min_focus_um2 == 1000


def test_the_validation_frames_are_within_the_novelty_limit():
    frames = (100, True, 0.9), (100, False, 0.1)
    assert 0.3 < choose_for(*frames, novelty=0.3).max_novelty < 0.4
    assert choose_for(*frames).max_novelty is None


def test_confidence_is_a_half_between_symmetric_true_and_false_findings():
    grading = fit_grading([500, 1000, 2000, 4000] * 5, [4000, 8000, 16000, 32000], [], 100)
    assert grading.midpoint_um2 == pytest.approx(4000, rel=0.02)


def test_likely_area_lies_between_the_allowed_false_findings_and_the_smallest_cancers():
    grading = fit_grading([90_000, 2000, 1000, 500], [50_000] * 20, [], benign_mm2=150)
    assert grading.likely_um2 == pytest.approx(10_000)


def test_sensitivity_decides_the_likely_area_when_false_findings_are_as_large_as_cancers():
    assert fit_grading([90_000] * 3 + [500] * 20, [50_000] * 20, [], benign_mm2=100).likely_um2 == 50_000


def test_no_grading_is_fitted_if_false_findings_are_larger():
    assert fit_grading([9000] * 5, [1000] * 5, [], 100) is None
