"""Cases and their history as rows of text, for the window and the terminal."""

from datetime import timedelta

from frozenread.cases.history import HistoryEntry, merge_consecutive_entries
from frozenread.cases.records import CallEvent, Case, format_local_time

CASE_HEADING = ("Received", "Accession", "Second identifier", "Theatre", "Pathologist", "Call", "Final", "State")
HISTORY_HEADING = ("When", "Who", "Kind", "What")


def format_elapsed_time(duration: timedelta) -> str:
    """Return `duration` as "06:41" (minutes and seconds), or from one hour on as "2 h 05"."""
    minutes, seconds = divmod(max(0, int(duration.total_seconds())), 60)
    return f"{minutes:02}:{seconds:02}" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02}"


def format_case_state(case: Case) -> str:
    """Return the sign-out state of `case` as display text."""
    if case.amending is not None:
        return "being amended"
    return {0: "not signed out", 1: "signed out"}.get(len(case.sign_outs), "amended")


def format_call_event(event: CallEvent) -> str:
    """Return one line with the time, the finding, the text and the recipient of `event`."""
    line = f"{format_local_time(event.at)} {event.label.upper()}"
    if call := event.call:
        line += (f": {call.text}" if call.text else "") + (f" (told: {call.told})" if call.told else "")
    return line


def format_deletion_summary(case: Case) -> str:
    """Return the sign-outs and findings of the deleted `case`, without patient identifiers or free text."""
    if not case.sign_outs:
        return ""
    sign_outs = ", ".join(f"by {sign_out.by} on {format_local_time(sign_out.at)}" for sign_out in case.sign_outs)
    calls = "; ".join(", then ".join(event.label for event in part.calls) or "none" for part in case.parts)
    return f"signed out {sign_outs}; calls: {calls}"


def format_case_row(case: Case) -> list[str]:
    """Return the cells of `case` in the order of `CASE_HEADING`."""
    details = case.details
    calls = ", ".join(part.call.finding if part.call else "–" for part in case.parts)
    finals = ", ".join(part.final.finding if part.final else "–" for part in case.parts)
    identifiers = [details.accession, details.second_identifier, details.theatre, details.pathologist]
    return [format_local_time(case.parts[0].received), *identifiers, calls, finals, format_case_state(case)]


def format_history_rows(entries: list[HistoryEntry]) -> list[list[str]]:
    """Return rows in the order of `HISTORY_HEADING` for `entries`, with consecutive changes merged."""
    return [
        [format_local_time(entry.at), entry.who, "amendment" if entry.amendment else "", entry.what]
        for entry in merge_consecutive_entries(entries)
    ]
