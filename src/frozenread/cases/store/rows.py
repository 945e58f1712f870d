"""Conversion between records and stored values, and the stored state of a window."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

from frozenread.cases.records import Case, normalize_text
from frozenread.cases.store.connection import CorruptRecordError

_DECODING_ERRORS = (ValueError, KeyError, TypeError, AttributeError, RuntimeError, EOFError, BadZipFile, zlib.error)


@dataclass(frozen=True)
class ViewState:
    """The ids of a window's open cases, selected part and selected image."""

    open_cases: tuple[str, ...] = ()
    part_id: str | None = None
    field: str | None = None


def to_text(record: Mapping[str, Any]) -> str:
    """Return the JSON text of `record`, the result of an `encode_` function in `schemas`."""
    # ASCII escapes carry any text, even a file name that is not valid Unicode.
    return json.dumps(record)


def from_text[T](decode_record: Callable[[Any], T], text: str) -> T:
    """Parse `text` and pass it to `decode_record`; raise CorruptRecordError if either step fails."""
    try:
        return decode_record(json.loads(text))
    except _DECODING_ERRORS:
        # The cause may quote the record, with its identifiers.
        raise CorruptRecordError("invalid record") from None


def from_blob[T](decode_blob: Callable[..., T], *arguments: object) -> T:
    """Return `decode_blob(*arguments)`; raise CorruptRecordError if it fails."""
    try:
        return decode_blob(*arguments)
    except _DECODING_ERRORS as error:
        raise CorruptRecordError("invalid image data") from error


def make_search_text(case: Case) -> str:
    """Return the normalised words by which `case` can be found, starting with its accession number."""
    details = case.details
    texts = [details.accession, details.second_identifier, details.theatre, details.question, details.primary_text]
    texts += [details.pathologist, f"{case.created.astimezone():%Y-%m-%d}"]
    for part in case.parts:
        diagnoses = (*(event.call for event in part.calls), part.final)
        texts += [part.name, *(f"{diagnosis.finding} {diagnosis.text}" for diagnosis in diagnoses if diagnosis)]
    return " ".join(map(normalize_text, texts))


def encode_view(view: ViewState) -> dict[str, Any]:
    """Return `view` as a record of JSON values."""
    return {"open_cases": list(view.open_cases), "place": view.part_id, "field": view.field}


def decode_view(record: Mapping[str, Any]) -> ViewState:
    """Invert `encode_view`. A malformed `record` raises KeyError or TypeError."""
    return ViewState(open_cases=tuple(record["open_cases"]), part_id=record["place"], field=record["field"])
