"""Stored schemas of a case and of a history entry."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from frozenread.cases.history import HistoryEntry
from frozenread.cases.records import Call, CallEvent, Case, Details, FinalDiagnosis, Finding, Part, Primary, SignOut
from frozenread.labels.margin import CUT_OFF_MM


def encode_case(case: Case) -> dict[str, Any]:
    """Return the JSON-compatible record of `case`."""
    return {
        "details": _encode_details(case.details),
        "parts": [_encode_part(part) for part in case.parts],
        "created": case.created.isoformat(),
        "sign_outs": [
            {"by": sign_out.by, "at": sign_out.at.isoformat(), "reason": sign_out.reason} for sign_out in case.sign_outs
        ],
        "amending": case.amending,
        "margin_cut_off_mm": case.margin_cut_off_mm,
        "id": case.id,
    }


def decode_case(record: Mapping[str, Any]) -> Case:
    """Return the case in `record`, as written by any release.

    Raises
    ------
    KeyError, TypeError, ValueError
        If `record` lacks a required key or holds an invalid value.
    """
    return Case(
        details=_decode_details(record["details"]),
        parts=tuple(_decode_part(part) for part in record["parts"]),
        created=datetime.fromisoformat(record["created"]),
        sign_outs=tuple(
            SignOut(by=sign_out["by"], at=datetime.fromisoformat(sign_out["at"]), reason=sign_out["reason"])
            for sign_out in record["sign_outs"]
        ),
        amending=record["amending"],
        margin_cut_off_mm=float(record.get("margin_cut_off_mm", CUT_OFF_MM)),
        id=record["id"],
    )


def encode_entry(entry: HistoryEntry) -> dict[str, Any]:
    """Return the JSON-compatible record of the history entry `entry`."""
    return {
        "at": entry.at.isoformat(),
        "who": entry.who,
        "subject": entry.subject,
        "before": entry.before,
        "after": entry.after,
        "amendment": entry.amendment,
    }


def decode_entry(record: Mapping[str, Any]) -> HistoryEntry:
    """Return the history entry in `record`; raises the same errors as `decode_case`."""
    return HistoryEntry(
        at=datetime.fromisoformat(record["at"]),
        who=record["who"],
        subject=record["subject"],
        before=record["before"],
        after=record["after"],
        amendment=record["amendment"],
    )


def _encode_details(details: Details) -> dict[str, Any]:
    return {
        "accession": details.accession,
        "second_identifier": details.second_identifier,
        "theatre": details.theatre,
        "question": details.question,
        "primary": details.primary.value,
        "primary_text": details.primary_text,
        "chemotherapy": details.chemotherapy,
        "pathologist": details.pathologist,
    }


def _decode_details(record: Mapping[str, Any]) -> Details:
    return Details(
        accession=record["accession"],
        second_identifier=record["second_identifier"],
        theatre=record["theatre"],
        question=record["question"],
        primary=Primary(record["primary"]),
        primary_text=record["primary_text"],
        chemotherapy=record["chemotherapy"],
        pathologist=record["pathologist"],
    )


def _encode_part(part: Part) -> dict[str, Any]:
    final = part.final
    return {
        "name": part.name,
        "received": part.received.isoformat(),
        "calls": [{"at": event.at.isoformat(), "call": _encode_call(event.call)} for event in part.calls],
        "final": {"finding": final.finding.value, "text": final.text} if final else None,
        "first_signed": part.first_signed.value if part.first_signed else None,
        "id": part.id,
    }


def _decode_part(record: Mapping[str, Any]) -> Part:
    final, first_signed = record["final"], record["first_signed"]
    if "calls" in record:
        events = record["calls"]
    else:
        # Releases up to 0.3.0 stored only the latest call, with the time of the first.
        events = [{"at": record["reported"] or record["received"], "call": record["call"]}] if record["call"] else []
    return Part(
        name=record["name"],
        received=datetime.fromisoformat(record["received"]),
        calls=tuple(
            CallEvent(at=datetime.fromisoformat(event["at"]), call=_decode_call(event["call"])) for event in events
        ),
        final=None if final is None else FinalDiagnosis(finding=Finding(final["finding"]), text=final["text"]),
        first_signed=None if first_signed is None else Finding(first_signed),
        id=record["id"],
    )


def _encode_call(call: Call | None) -> dict[str, Any] | None:
    return {"finding": call.finding.value, "text": call.text, "told": call.told} if call else None


def _decode_call(record: Mapping[str, Any] | None) -> Call | None:
    if record is None:
        return None
    return Call(finding=Finding(record["finding"]), text=record["text"], told=record["told"])
