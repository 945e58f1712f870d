"""The content of a case's PDF report: the pathologist's section, then the second reader's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path

from frozenread.atomic_io import write_atomically
from frozenread.cases.copies import CaseCopy, ImageCopy
from frozenread.cases.listing import format_call_event
from frozenread.cases.records import Case, Part, Primary, format_local_time, get_current_time
from frozenread.cases.report.figures import ReportFigure, count_figures, get_figure_priority, make_figures
from frozenread.cases.report.layout import FIGURES_PER_ROW, ReportContent, Row, write_pdf
from frozenread.labels.annotation import Review
from frozenread.labels.measurements import format_ruler_lines
from frozenread.notices import SYNTHETIC
from frozenread.rendering.patches import LEGEND as PATCH_LEGEND
from frozenread.rendering.text import format_findings, format_model_limits, format_verdict, list_cautions
from frozenread.typing import ProgressCallback

MAX_PAGES = 2
_MAX_FIGURES = 10
"""One row on the first page and four on the second."""
_WORKER_COUNT = 2
_PRIMARIES = {Primary.UNKNOWN: "Not known", Primary.COLORECTAL: "Colorectal", Primary.OTHER: "Not colorectal"}
_EMPTY = "not entered"


def write_report(path: Path, case: CaseCopy, progress: ProgressCallback | None = None) -> str:
    """Write the PDF report of `case` to `path`, reporting fractions from 0 to 1 to `progress`.

    Figures are dropped, lowest priority first, to fit `MAX_PAGES`; text is never dropped. Return a warning if some
    characters have no font, and otherwise an empty string.
    """
    fields = dict(case.list_numbered_fields())
    figures = _measure_and_draw(case, progress)
    content = ReportContent(
        _format_status(case.case),
        _build_identifier_rows(case.case),
        *build_sections(case),
        " · ".join(filter(None, [case.case.title, case.case.details.second_identifier])),
        f"FrozenRead {version('frozenread')} · printed {format_local_time(get_current_time())} · all times are local",
    )
    while True:
        # Frames with two figures go first, so that each pair shares a row.
        ordered_numbers = sorted(
            (number for number in fields if number in figures), key=lambda n: len(figures[n]) % FIGURES_PER_ROW
        )
        omitted_numbers = [number for number in fields if number not in figures]
        note = (
            f"Not pictured, for lack of room: {format_frame_numbers(omitted_numbers).lower()}."
            if omitted_numbers
            else ""
        )
        pdf, page_count = write_pdf(content, [image for number in ordered_numbers for image in figures[number]], note)
        if page_count <= MAX_PAGES or len(figures) <= 1:
            break
        figures.popitem()
    with write_atomically(path, private=True) as temporary_path:
        temporary_path.write_bytes(pdf)
    return content.font_warning


def build_sections(case: CaseCopy) -> tuple[list[Row], list[Row]]:
    """Return the rows of the pathologist's and the second reader's sections for `case`."""
    return list(_build_pathologist_rows(case)), list(_build_second_reader_rows(case))


def _measure_and_draw(case: CaseCopy, progress: ProgressCallback | None) -> dict[str, list[ReportFigure]]:
    """Measure every image, and return up to `_MAX_FIGURES` figures by image number, in priority order."""
    fields = dict(case.list_numbered_fields())

    def rank_field(number: str) -> tuple[bool, ...]:
        if progress:
            progress(0)
        return get_figure_priority(case, fields[number])

    def draw_field(number: str) -> list[ReportFigure]:
        if progress:
            progress(selected.index(number) / len(selected))
        return make_figures(f"Frame {number}", case, fields[number], _format_field_verdict(fields[number]))

    with ThreadPoolExecutor(_WORKER_COUNT) as pool:
        priorities = dict(zip(fields, pool.map(rank_field, fields), strict=True))
        ranked = sorted(fields, key=priorities.__getitem__)
        totals = accumulate(count_figures(case, fields[number]) for number in ranked)
        selected = [number for number, total in zip(ranked, totals, strict=True) if total <= _MAX_FIGURES]
        return dict(zip(selected, pool.map(draw_field, selected), strict=True))


def _format_status(case: Case) -> str:
    if not case.sign_outs:
        return "PRELIMINARY: not signed out."
    first, *later = (
        f"by {signed.by} on {format_local_time(signed.at)}{f' ({signed.reason})' if signed.reason else ''}."
        for signed in case.sign_outs
    )
    amending = [f"PRELIMINARY: being amended ({case.amending})."] if case.amending else []
    return " ".join([*amending, f"Signed out {first}", *(f"AMENDED {text}" for text in later)])


def _build_identifier_rows(case: Case) -> list[Row]:
    details = case.details
    return [
        Row("Accession number", details.accession or _EMPTY, strong=True),
        Row("Theatre", details.theatre or _EMPTY),
        Row("Surgeon’s question", details.question or _EMPTY),
        Row("Pathologist", details.pathologist or _EMPTY),
        Row("Second identifier", details.second_identifier or _EMPTY, strong=True),
        Row("Known primary", ": ".join(filter(None, [_PRIMARIES[details.primary], details.primary_text]))),
        Row("Chemotherapy", "Yes, earlier" if details.chemotherapy else "None recorded"),
    ]


def _build_pathologist_rows(case: CaseCopy) -> Iterator[Row]:
    for part in case.case.parts:
        call = part.call
        no_call = "The call was retracted." if part.calls else "No call has been made."
        call_text = ": ".join(filter(None, [call.finding.upper(), call.text])) if call else no_call
        yield Row(case.case.get_part_title(part.id), call_text, strong=True)
        yield Row("", _format_times(part))
        if len(part.calls) > 1:
            yield from (
                Row("" if index else "All calls", format_call_event(event)) for index, event in enumerate(part.calls)
            )
        if part.amended_from:
            yield Row("Amended", f"First signed out as {part.amended_from.upper()}.")
        if part.final:
            yield Row("Final (paraffin)", ": ".join(filter(None, [part.final.finding.capitalize(), part.final.text])))
        yield from _group_frame_rows(
            {
                number: _describe_review(case, field)
                for number, field in case.list_numbered_fields()
                if field.part_id == part.id
            }
        )


def _format_times(part: Part) -> str:
    messages = [f"Received {format_local_time(part.received)}."]
    if part.call:
        # The row above gives the current call, so the time beside it must be that call's own.
        reported = part.calls[-1].at
        minutes = (reported - part.received).total_seconds() / 60
        messages.append(f"Reported {format_local_time(reported)}, after {minutes:.1f} min.")
    if part.call and part.call.told:
        messages.append(f"Told: {part.call.told}")
    if part.turnaround is not None and part.reported != part.calls[-1].at:
        messages.insert(1, f"First call after {part.turnaround.total_seconds() / 60:.1f} min.")
    return " ".join(messages)


def _describe_review(case: CaseCopy, field: ImageCopy) -> str:
    """Describe the pathologist's work on `field`. Measurements of unreviewed labels are excluded."""
    first_call, measured = field.record.first_call, case.get_measurements(field)
    messages = [f"Before seeing the second reader: {first_call}."] if first_call else []
    if measured:
        # Several margins get a line each.
        messages.append(("\n" if len(measured.margins) > 1 else " ").join(measured.format_lines()))
    else:
        if _format_unreviewed_margins(case, field):
            messages.append("Labels not reviewed. The margin distance is given under Second reader.")
        elif field.drawn.margins or field.drawn.labels:
            messages.append("Labels not reviewed, so no area or margin distance is given.")
        messages += format_ruler_lines(field.drawn.rulers, field.record.um_per_px)
        if case.measurement_inputs[field.record.id].review is Review.OUTDATED:
            messages.append("A later reading marks cancer or doubt that the review did not cover.")
    if measured or field.drawn.rulers:
        messages += _describe_pixel_size(case, field)
    return " ".join([f"{SYNTHETIC}.", *messages] if messages and field.record.synthetic else messages)


def _format_unreviewed_margins(case: CaseCopy, field: ImageCopy) -> list[str]:
    """Return the margins' findings that the window shows for labels that are not reviewed."""
    measurements = None if case.get_measurements(field) else case.get_reported_measurements(field)
    return measurements.format_margin_lines() if measurements else []


def _describe_unreviewed_margin(case: CaseCopy, field: ImageCopy) -> str:
    if not (findings := _format_unreviewed_margins(case, field)):
        return ""
    separator = "\n" if len(findings) > 1 else " "
    return separator.join(["Not reviewed by the pathologist:", *findings, *_describe_pixel_size(case, field)])


def _describe_pixel_size(case: CaseCopy, field: ImageCopy) -> list[str]:
    # Not from `field.reading`, which is None while read-first conceals it.
    if field.record.um_per_px is not None and not case.measurement_inputs[field.record.id].scale_confirmed:
        return ["The pixel size is not confirmed, so these sizes may be wrong."]
    if field.record.scale_overrides_estimate:
        return ["The pathologist confirmed the pixel size against the estimate from the tissue."]
    return []


def _build_second_reader_rows(case: CaseCopy) -> Iterator[Row]:
    for part in case.case.parts:
        yield Row(case.case.get_part_title(part.id), case.summaries[part.id])
        fields = {number: field for number, field in case.list_numbered_fields() if field.part_id == part.id}
        yield from _group_frame_rows({number: _describe_reading(field) for number, field in fields.items()})
        yield from _group_frame_rows(
            {number: _describe_unreviewed_margin(case, field) for number, field in fields.items()}
        )
    models = defaultdict(list)
    for number, field in case.list_numbered_fields():
        if field.reading:
            provenance = field.reading.provenance
            name = f"{provenance.model} ({provenance.model_hash[:12]}) on {provenance.device}"
            models[name, format_model_limits(provenance.looks_for, provenance.limits, provenance.tissue)].append(number)
    for (name, limits), numbers in models.items():
        yield Row("Model", f"{name}. {format_frame_numbers(numbers)}." if len(models) > 1 else name)
        yield Row("Limits", limits)
    if any(field.reading and field.reading.by_patch for field in case.fields):
        yield Row("Pictures", PATCH_LEGEND)


def _format_field_verdict(field: ImageCopy) -> str:
    if field.reading:
        return format_verdict(field.reading)
    return "Hidden until the pathologist’s call" if field.concealed else "Not read"


def _describe_reading(field: ImageCopy) -> str:
    if not field.reading:
        return f"{_format_field_verdict(field)}."
    verdict, findings = _format_field_verdict(field), format_findings(field.reading)
    message = findings if findings.startswith(verdict) else f"{verdict}: {findings}"
    return " ".join([message, *list_cautions(field.reading, field.record.synthetic)])


def _group_frame_rows(texts: Mapping[str, str]) -> Iterator[Row]:
    """Return one row for each distinct text in `texts`, labelled with the numbers of its images."""
    numbers = defaultdict(list)
    for number, text in texts.items():
        if text:
            numbers[text].append(number)
    return (Row(format_frame_numbers(frame_numbers), text) for text, frame_numbers in numbers.items())


def format_frame_numbers(numbers: list[str]) -> str:
    """Return `numbers` as a label such as "Frames 1, 3"."""
    return f"{'Frames' if len(numbers) > 1 else 'Frame'} {', '.join(numbers)}"
