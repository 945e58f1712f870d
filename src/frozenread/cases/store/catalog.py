"""Case records, and the catalog that lists and searches them.

Each is the other's redundant copy: a damaged catalog is replaced by a scan of the records, and a case whose record
is damaged is still found and named through the catalog.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from frozenread.cases.records import Case, normalize_text
from frozenread.cases.store.connection import (
    REPAIR_INSTRUCTIONS,
    Connection,
    CorruptRecordError,
    DamagedStoreError,
    is_damage,
)
from frozenread.cases.store.rows import from_text, make_search_text, to_text
from frozenread.cases.store.schemas.case import decode_case, encode_case
from frozenread.cases.store.tables import CASES, CATALOG, COLUMN_SEPARATOR, ROW_WEIGHT, compute_checksum, set_total

SHORT_ID_LENGTH = 8
"""The length of the id prefix that identifies a case in listings and commands."""
MAX_NAMED_CASES = 10

# The bytes that `compute_checksum` covers, joined by SQLite: five times faster than fetching 5,000 rows.
_READ_LINES = (
    "SELECT CAST(group_concat(created || ?1 || id || ?1 || accession || ?1 || words, char(10)) AS BLOB) FROM catalog"
)
_SEPARATOR = COLUMN_SEPARATOR.encode()
_verified_lines: dict[tuple[Path, int], list[bytes]] = {}
"""The last verified catalog, by path and checksum total. Every write to the catalog changes the total."""


class CatalogEntry(NamedTuple):
    """A row of the catalog. No value contains a control character."""

    created: str
    id: str
    accession: str
    """As a JSON string."""
    words: str


def write_case(db: sqlite3.Connection, case: Case) -> None:
    """Insert or replace the record of `case` and its catalog entry in `db`."""
    row, entry = (case.id, to_text(encode_case(case))), _make_entry(case)
    # Not REPLACE, whose deletion would cascade to the case's images.
    db.execute("INSERT INTO cases (id, record) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET record = ?2", row)
    set_total(db, CASES.name, case.id, compute_checksum(row))
    if CATALOG.find_unverified(db, created=entry.created, id=case.id) != [entry]:
        CATALOG.delete_rows(db, created=entry.created, id=case.id)
        CATALOG.insert_row(db, entry)


def read_case(db: sqlite3.Connection, case_id: str) -> Case | None:
    """Return the verified case `case_id`, or None if `db` does not have it."""
    rows = CASES.read_group(db, case_id)
    return from_text(decode_case, rows[0][1]) if rows else None


def read_cases(db: sqlite3.Connection, case_ids: Sequence[str]) -> dict[str, Case]:
    """Return the cases `case_ids` of `db` by id, in that order, without those whose record is damaged."""
    query = (
        "SELECT cases.id, record, total FROM json_each(?) CROSS JOIN cases ON cases.id = value"
        " CROSS JOIN checksums ON group_key = value AND table_name = 'cases'"
    )
    cases = {}
    with suppress_damage():
        for case_id, record, total in db.execute(query, (json.dumps(case_ids),)):
            if compute_checksum((case_id, record)) == total:
                cases[case_id] = from_text(decode_case, record)
    # Damage may have ended the query early.
    for case_id in case_ids:
        if case_id not in cases:
            with suppress_damage():
                if case := read_case(db, case_id):
                    cases[case_id] = case
    return {case_id: cases[case_id] for case_id in case_ids if case_id in cases}


def search_catalog(db: Connection, text: str = "", limit: int | None = None) -> list[CatalogEntry]:
    """Return up to `limit` entries of `db` with every word of `text`: exact accession numbers first, then newest."""
    lines = _read_lines(db)
    if words := [word.encode() for word in map(normalize_text, text.split()) if word]:
        for word in words:
            lines = [line for line in lines if line.find(word, line.rfind(_SEPARATOR)) >= 0]
        # The first search word of a case is its accession number.
        accession = _SEPARATOR + f"{normalize_text(text)} ".encode()
        lines.sort(key=lambda line: accession not in line)
    return [CatalogEntry(*line.decode().split(COLUMN_SEPARATOR)) for line in lines[:limit]]


def make_damage_error(db: Connection, case_ids: Iterable[str | None], detail: str) -> DamagedStoreError:
    """Return the error that names `case_ids` of `db` and the cause `detail`. None stands for unassigned images."""
    accessions = {}
    with suppress_damage():
        accessions = {entry.id: json.loads(entry.accession) for entry in search_catalog(db)}
    names = [
        f"case {accessions.get(case_id) or 'without a readable accession number'} (id {case_id[:SHORT_ID_LENGTH]})"
        if case_id
        else "the unfiled frames"
        for case_id in case_ids
    ]
    if len(names) > MAX_NAMED_CASES:
        names[MAX_NAMED_CASES:] = [f"and {len(names) - MAX_NAMED_CASES} more"]
    return DamagedStoreError(f"In {db.path}, data of {', '.join(names)} is damaged ({detail}). {REPAIR_INSTRUCTIONS}")


@contextmanager
def attribute_damage(db: Connection, case_id: str | None) -> Iterator[None]:
    """Convert damage to `db` that the body encounters into a DamagedStoreError that names the case `case_id`."""
    try:
        yield
    except Exception as error:
        if not is_damage(error):
            raise
        detail = str(error) if isinstance(error, CorruptRecordError) else "unreadable page"
        raise make_damage_error(db, [case_id], detail) from None


@contextmanager
def suppress_damage() -> Iterator[None]:
    """Like `contextlib.suppress`, for the errors that `is_damage` accepts."""
    try:
        yield
    except Exception as error:
        if not is_damage(error):
            raise


def _read_lines(db: Connection) -> list[bytes]:
    """Return the verified entries as delimited UTF-8, newest first. Callers must not modify the list."""
    with suppress_damage():
        key = db.path, CATALOG.read_total(db, None)
        if cached_lines := _verified_lines.get(key):
            return cached_lines
        (text,) = db.execute(_READ_LINES, (COLUMN_SEPARATOR,)).fetchone()
        lines: list[bytes] = text.split(b"\n") if text else []
        if sum(map(zlib.crc32, lines)) + ROW_WEIGHT * len(lines) == key[1]:
            lines.sort(reverse=True)
            _verified_lines.clear()
            _verified_lines[key] = lines
            return lines
    cases = [from_text(decode_case, record) for _, record in list(CASES.scan_rows(db))]
    return sorted((COLUMN_SEPARATOR.join(_make_entry(case)).encode() for case in cases), reverse=True)


def _make_entry(case: Case) -> CatalogEntry:
    return CatalogEntry(case.created.isoformat(), case.id, json.dumps(case.details.accession), make_search_text(case))
