"""What the pathologist sees before signing out: the report's text, and warnings about what is unreviewed."""

from collections.abc import Iterator
from dataclasses import dataclass

from frozenread.cases.copies import CaseCopy, ImageCopy
from frozenread.cases.records import Finding
from frozenread.cases.report.content import build_sections, format_frame_numbers
from frozenread.cases.report.layout import Row
from frozenread.labels.annotation import Review
from frozenread.labels.margin import Finding as MarginFinding
from frozenread.reading.result import Verdict

_INVOLVED_MARGINS = (MarginFinding.TOUCHING, MarginFinding.WITHIN_CUT_OFF)


@dataclass(frozen=True)
class SignOutPreview:
    """The warnings, and the rows of the report's two sections."""

    warnings: list[str]
    pathologist: list[Row]
    second_reader: list[Row]


def build_preview(case: CaseCopy) -> SignOutPreview:
    """Measure every frame of `case` and return what its report will say. Call it off the UI thread."""
    frame_numbers: dict[str, list[str]] = {}
    for number, field in case.list_numbered_fields():
        for warning in _check_frame(case, field):
            frame_numbers.setdefault(warning, []).append(number)
    warnings = [f"{format_frame_numbers(numbers)}: {warning}" for warning, numbers in frame_numbers.items()]
    return SignOutPreview(warnings, *build_sections(case))


def _check_frame(case: CaseCopy, field: ImageCopy) -> Iterator[str]:
    measurement_input = case.measurement_inputs[field.record.id]
    measurements = measurement_input.get_reported()
    call = case.case.get_part(field.part_id).call if field.part_id else None
    is_reviewed = measurement_input.drawn.reviewed
    if call and call.finding is Finding.NEGATIVE:
        if measurements and measurements.margin and measurements.margin.finding in _INVOLVED_MARGINS:
            yield "the call is negative, but the labels have cancer within the margin’s cut-off."
        elif is_reviewed and measurements and measurements.foci:
            yield "the call is negative, but your labels have cancer."
        elif not is_reviewed and field.reading and field.reading.verdict is Verdict.SUSPICIOUS:
            yield "the call is negative, but the second reader found a suspicious focus."
    if not is_reviewed:
        if measurement_input.review is Review.OUTDATED:
            yield "a later reading marks cancer or doubt that your review did not cover."
        elif measurements:
            yield "not reviewed. The margin is reported as computer output, not as your measurement."
        elif field.drawn.labels:
            yield "edited but not reviewed. The report gives no measurements of your labels."
        else:
            yield "not reviewed."
    if field.reading is None:
        yield "not read by the second reader."
    has_sizes = measurements is not None or bool(measurement_input.drawn.rulers)
    if has_sizes and field.record.um_per_px is not None and not measurement_input.scale_confirmed:
        yield "the pixel size is not confirmed."
    elif has_sizes and field.record.scale_overrides_estimate:
        yield "you confirmed the pixel size against the estimate from the tissue."
