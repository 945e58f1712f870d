import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frozenread.models.manifest import Grading
from frozenread.reading.grading import Grade, grade_focus

GRADING = Grading(midpoint_um2=4000, slope=2, likely_um2=8000)


@pytest.mark.parametrize(
    ("cell_count", "confidence", "grade"), [(50, 0.2, "possible"), (100, 0.5, "possible"), (200, 0.8, "likely")]
)
def test_confidence_is_logistic_in_the_log_area_of_certain_cells(cell_count, confidence, grade):
    assert grade_focus(np.full(cell_count, 255, np.uint8), 40, GRADING) == (pytest.approx(confidence), grade)


def test_large_faint_focus_is_only_possible():
    assert grade_focus(np.full(1000, 128, np.uint8), 40, GRADING)[1] is Grade.POSSIBLE


def test_uncalibrated_model_grades_every_focus_likely():
    assert grade_focus(np.array([102, 204], np.uint8), 40, None) == (pytest.approx(0.6), Grade.LIKELY)


@given(st.lists(st.integers(1, 255), min_size=2, max_size=400))
def test_adding_a_cell_never_lowers_the_confidence(values):
    probabilities = np.array(values, np.uint8)
    assert grade_focus(probabilities, 40, GRADING)[0] >= grade_focus(probabilities[1:], 40, GRADING)[0] - 1e-6
