"""The verdict and its text, for a field and for a section."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from frozenread.reading.deposits import Deposit
from frozenread.reading.grading import Grade
from frozenread.reading.reason_text import format_reasons, format_unassessed_causes
from frozenread.reading.reasons import Abstention, Reason
from frozenread.reading.result import Reading, Verdict

MIN_ASSESSED_FRACTION = 0.9
"""A section is negative only if this fraction of its tissue was assessed."""
GAP_WINDOW_UM, MAX_GAP_FRACTION = 1000, 0.5
"""A negative also needs at most this fraction unassessed in every square of this side, which could hide a deposit."""


def add_verdict(reading: Reading) -> Reading:
    """Return `reading` with the verdict and text that its findings and reasons give."""
    verdict, text = _decide_section(reading) if reading.is_section else _decide_field(reading)
    return replace(reading, verdict=verdict, reason=text)


def _decide_field(reading: Reading) -> tuple[Verdict, str]:
    reason_text = format_reasons(reading.reasons)
    if count := len(reading.foci):
        findings = "1 suspicious focus." if count == 1 else f"{count} suspicious foci."
        grade = "Graded possible, not likely." if reading.grade is Grade.POSSIBLE else ""
        return Verdict.SUSPICIOUS, " ".join(filter(None, [findings, grade, reason_text]))
    if reading.reasons:
        return Verdict.CANNOT_ASSESS, reason_text
    return Verdict.NEGATIVE, "No cancer seen in this field."


def _decide_section(reading: Reading) -> tuple[Verdict, str]:
    blocking = [reason for reason in reading.reasons if reason.box is None or reason.code is Abstention.HIDDEN_FOCUS]
    messages = [format_reasons(blocking, is_section=True), _format_coverage(reading, reading.reasons)]
    if reading.deposits:
        verdict, headline = Verdict.SUSPICIOUS, _format_deposit_counts(reading.deposits)
    elif blocking:
        verdict, headline = Verdict.CANNOT_ASSESS, ""
    elif (reading.assessed_fraction or 0) < MIN_ASSESSED_FRACTION:
        verdict, headline = Verdict.CANNOT_ASSESS, "No cancer seen, but too little was assessed to rule it out."
    elif _has_large_gap(reading):
        verdict, headline = (
            Verdict.CANNOT_ASSESS,
            "No cancer seen, but a hatched area is large enough to hide a deposit.",
        )
    else:
        verdict, headline = Verdict.NEGATIVE, "No cancer seen in the tissue that was assessed."
    return verdict, " ".join(filter(None, [headline, *messages]))


def _format_deposit_counts(deposits: Sequence[Deposit]) -> str:
    likely_count = sum(deposit.grade is Grade.LIKELY for deposit in deposits)
    possible_count = len(deposits) - likely_count
    if not likely_count:
        return f"{possible_count} possible {'deposit' if possible_count == 1 else 'deposits'}, none likely."
    likely = f"{likely_count} likely {'deposit' if likely_count == 1 else 'deposits'}"
    return f"{likely}, and {possible_count} possible." if possible_count else f"{likely}."


def _format_coverage(reading: Reading, reasons: Sequence[Reason]) -> str:
    causes = format_unassessed_causes(reason for reason in reasons if reason.box)
    if not causes or reading.assessed_fraction is None:
        return ""
    # Rounded down, so that a section with hatching never reads as 100%.
    percent = min(99, int(100 * reading.assessed_fraction))
    return f"{percent}% of the tissue was assessed; look at the hatched areas ({causes})."


def _has_large_gap(reading: Reading) -> bool:
    assert reading.cell_um is not None
    side = max(1, round(GAP_WINDOW_UM / reading.cell_um))
    unassessed = (reading.prediction.unassessed | reading.borderline) * np.uint8(255)
    return bool(cv2.blur(unassessed, (side, side), borderType=cv2.BORDER_CONSTANT).max() > 255 * MAX_GAP_FRACTION)
