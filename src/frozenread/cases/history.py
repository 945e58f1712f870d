"""A case's audit trail: history entries, and earlier versions of its labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from frozenread.cases.records import CallEvent, Case, Part
from frozenread.labels.annotation import AnnotationSnapshot

MERGE_INTERVAL = timedelta(minutes=1)
"""Consecutive entries less than this far apart are displayed as one change."""


@dataclass(frozen=True)
class HistoryEntry:
    """One change by the user `who`. `before` is None for an event, and otherwise the previous value as text."""

    at: datetime
    who: str
    subject: str
    before: str | None
    after: str
    amendment: bool
    """Whether the case had been signed out by then."""

    @property
    def what(self) -> str:
        if self.before is None:
            return f"{self.subject}: {self.after}" if self.after else self.subject
        return f"{self.subject}: from “{self.before}” to “{self.after}”"


def list_differences(old: Case, new: Case) -> Iterator[tuple[str, str | None, str]]:
    """Yield (subject, before, after) for each value that differs from `old` to `new`; a new call has no before."""
    yield from _compare_values("", _get_case_values(old), _get_case_values(new))
    # Parts are matched by id, since removing one renumbers those after it.
    before, after = ({part.id: _get_part_values(part) for part in case.parts} for case in (old, new))
    numbers = {part.id: number for case in (old, new) for number, part in enumerate(case.parts, 1)}
    for key, number in numbers.items():
        yield from _compare_values(f"Part {number}, ", before.get(key, {}), after.get(key, {}))
        if key in before and key in after:
            yield from _compare_calls(f"Part {number}, ", old.get_part(key).calls, new.get_part(key).calls)


def merge_consecutive_entries(entries: Iterable[HistoryEntry]) -> list[HistoryEntry]:
    """Return `entries` with each run of one user's changes to one subject merged into a single entry."""
    merged: list[HistoryEntry] = []
    for entry in entries:
        if merged and _is_continuation(merged[-1], entry):
            entry = replace(entry, before=merged.pop().before)
        merged.append(entry)
    return merged


def _is_continuation(last: HistoryEntry, entry: HistoryEntry) -> bool:
    has_same_subject = (last.who, last.subject, last.amendment) == (entry.who, entry.subject, entry.amendment)
    is_contiguous = last.after == (entry.after if entry.before is None else entry.before)
    return has_same_subject and is_contiguous and entry.at - last.at < MERGE_INTERVAL


def _compare_values(prefix: str, before: dict[str, str], after: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    for subject in {**before, **after}:
        if before.get(subject, "") != after.get(subject, ""):
            yield prefix + subject, before.get(subject, ""), after.get(subject, "")


def _get_case_values(case: Case) -> dict[str, str]:
    details = case.details
    return {
        "Accession number": details.accession,
        "Second identifier": details.second_identifier,
        "Theatre": details.theatre,
        "Surgeon’s question": details.question,
        "Known primary": details.primary.value,
        "Primary site": details.primary_text,
        "Earlier chemotherapy": "yes" if details.chemotherapy else "no",
        "Pathologist": details.pathologist,
        "Margin cut-off": f"{case.margin_cut_off_mm:g} mm",
    }


def _get_part_values(part: Part) -> dict[str, str]:
    final = part.final
    return {
        "specimen": part.name,
        "received": _format_timestamp(part.received),
        "final diagnosis": final.finding.value if final else "",
        "final diagnosis in words": final.text if final else "",
    }


def _compare_calls(
    prefix: str, before: Sequence[CallEvent], after: Sequence[CallEvent]
) -> Iterator[tuple[str, str | None, str]]:
    # Each event has its own subject, so that `merge_consecutive_entries` never merges two calls.
    call_count = 0
    for index, event in enumerate(after):
        call = event.call
        call_count += call is not None
        subject = f"{prefix}call {call_count}" if call else f"{prefix}retraction of call {call_count}"
        if index >= len(before):
            texts = [call.finding.value, call.text, call.told and f"told {call.told}"] if call else []
            yield subject, None, "; ".join(filter(None, texts))
        elif event.at != before[index].at:
            yield f"{subject}, time", _format_timestamp(before[index].at), _format_timestamp(event.at)


def _format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M:%S}"


VERSION_INTERVAL = timedelta(minutes=1)
"""During continuous editing, one version is kept per interval."""
EDITED = "edited"


@dataclass(frozen=True)
class LabelVersion:
    """One reader's labels, margin and rulers on one image, as they were just before `replaced_at`."""

    field_id: str
    reader: str
    replaced_at: datetime
    user: str
    """The login name of whoever made the change that replaced this version."""
    reason: str
    """That change: `EDITED`, or a value of `LabelSheet.replacement`."""
    snapshot: AnnotationSnapshot


class VersionTracker:
    """Follows one open sheet, starting at `snapshot`, and selects the snapshots to keep."""

    def __init__(self, snapshot: AnnotationSnapshot) -> None:
        self._snapshot = snapshot
        self._last_kept_at: datetime | None = None

    def record_change(
        self, snapshot: AnnotationSnapshot, replacement: str | None, at: datetime
    ) -> AnnotationSnapshot | None:
        """Advance to `snapshot`, and return the previous one if it must be kept.

        It is kept before the first edit since the sheet was opened, before and after each `replacement` of all labels,
        and once per `VERSION_INTERVAL`. An empty snapshot is never kept.
        """
        previous, self._snapshot = self._snapshot, snapshot
        is_due = self._last_kept_at is None or abs(at - self._last_kept_at) >= VERSION_INTERVAL
        if not (is_due or replacement):
            return None
        self._last_kept_at = None if replacement else at
        return None if previous == AnnotationSnapshot(previous.shape) else previous
