"""The calibrated confidence and the grade of a finding."""

from enum import StrEnum

import numpy as np

from frozenread.models.manifest import Grading
from frozenread.typing import UInt8Array

PROBABILITY_EXPONENT = 4
"""False findings are faint as well as small: at this power a cell of probability 0.5 counts 6% of a certain one."""


class Grade(StrEnum):
    """Both grades prevent a negative verdict; only `LIKELY` is shown in the alarm color."""

    LIKELY = "likely"
    POSSIBLE = "possible"


def compute_weighted_area(probabilities: UInt8Array, cell_area_um2: float) -> float:
    """Return the area in µm² of cells of `cell_area_um2`, weighted by a power of their `probabilities` (0 to 255)."""
    return float(((probabilities / np.float32(255)) ** PROBABILITY_EXPONENT).sum()) * cell_area_um2


def grade_focus(probabilities: UInt8Array, cell_area_um2: float, grading: Grading | None) -> tuple[float, Grade]:
    """Return the confidence, from 0 to 1, and the grade of a focus or deposit.

    Parameters
    ----------
    probabilities : uint8 array
        The voted probability, 0 to 255, of each marked cell of the finding.
    cell_area_um2 : float
        The area of one cell.
    grading : Grading or None
        The model's calibration. Without one, the confidence is the mean probability and every finding is likely.
    """
    if grading is None:
        return float(probabilities.mean()) / 255, Grade.LIKELY
    area_um2 = compute_weighted_area(probabilities, cell_area_um2)
    odds = (area_um2 / grading.midpoint_um2) ** grading.slope
    return odds / (1 + odds), Grade.LIKELY if area_um2 >= grading.likely_um2 else Grade.POSSIBLE
