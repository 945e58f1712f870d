"""Recovery of overwritten calls from the history of a case that was stored by release 0.3.0 or earlier."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from frozenread.cases.history import MERGE_INTERVAL, HistoryEntry
from frozenread.cases.records import Call, CallEvent, Case, Finding, Part

# The subjects that those releases wrote.
_PART_SUBJECT = re.compile(r"Part (\d+), (received|call|call in words|told)")


@dataclass
class _PartReplay:
    """The state of one part while its history entries are replayed."""

    values: dict[str, str] = field(default_factory=dict)
    events: list[CallEvent] = field(default_factory=list)
    last_edit: datetime | None = None

    def apply_entry(self, key: str, entry: HistoryEntry) -> None:
        self.values[key] = entry.after
        finding = self.values.get("call")
        text, told = self.values.get("call in words", ""), self.values.get("told", "")
        # The form saved each click and keystroke, so edits in quick succession are the entry of one call.
        is_continuation = self.last_edit is not None and entry.at - self.last_edit < MERGE_INTERVAL
        start = self.events.pop().at if is_continuation else entry.at
        self.events.append(CallEvent(start, Call(Finding(finding), text, told) if finding else None))
        self.last_edit = entry.at

    def get_changes(self) -> list[CallEvent]:
        previous_calls = [None, *(event.call for event in self.events)]
        return [event for event, previous in zip(self.events, previous_calls, strict=False) if event.call != previous]


def recover_calls(case: Case, entries: Iterable[HistoryEntry]) -> Case:
    """Rebuild each part's list of calls by replaying the history.

    Parameters
    ----------
    case : Case
        A case decoded from a record without lists of calls.
    entries : iterable of Entry
        The case's whole history, oldest first.

    Returns
    -------
    Case
        `case` with the earlier calls and retractions. A part is unchanged unless the replay ends in its stored call.
    """
    replays = [_PartReplay()]
    for entry in entries:
        if entry.subject == "Signed out":
            # A call that was signed out stood, however soon it was amended.
            for replay in replays:
                replay.last_edit = None
        if not (match := _PART_SUBJECT.fullmatch(entry.subject)):
            continue
        index, key = int(match[1]) - 1, match[2]
        if key == "received" and not entry.before:
            replays.append(_PartReplay())
        elif index >= len(replays):
            return case
        elif key != "received":
            replays[index].apply_entry(key, entry)
        elif not entry.after:
            del replays[index]
    if len(replays) != len(case.parts):
        return case
    return replace(case, parts=tuple(map(_recover_part, case.parts, replays, strict=True)))


def _recover_part(part: Part, replay: _PartReplay) -> Part:
    recovered = replace(part, calls=tuple(replay.get_changes()))
    if recovered.call != part.call:
        return part
    # The stored time of the report takes precedence, because the user may have corrected it.
    if part.reported is not None and recovered.reported_index is not None:
        recovered = recovered.with_call_time(recovered.reported_index, part.reported)
    return recovered if recovered.is_chronological else part
