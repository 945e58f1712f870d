"""The store's schema, as an ordered list of migrations. A released migration is never edited."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache

from frozenread.cases.call_recovery import recover_calls
from frozenread.cases.store import tables
from frozenread.cases.store.catalog import write_case
from frozenread.cases.store.connection import APPLICATION_ID, CorruptRecordError
from frozenread.cases.store.rows import from_text
from frozenread.cases.store.schemas.case import decode_case, decode_entry


def _append_only(table: str) -> str:
    refuse = f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;"
    return f"""CREATE TRIGGER {table}_never_changed BEFORE UPDATE ON {table} {refuse}
CREATE TRIGGER {table}_deleted_only_with_the_case BEFORE DELETE ON {table}
    WHEN EXISTS (SELECT 1 FROM cases WHERE id = OLD.case_id) {refuse}"""


_CREATE_TABLES = f"""
CREATE TABLE cases (
    id TEXT PRIMARY KEY, created TEXT NOT NULL, words TEXT NOT NULL, record TEXT NOT NULL
);
CREATE INDEX cases_by_age ON cases (created);
-- `place` is a part's id, or the seat whose tray holds the field. `arriving` is the seat still writing its pixels.
CREATE TABLE fields (
    id TEXT PRIMARY KEY, case_id TEXT REFERENCES cases ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    place TEXT NOT NULL, position REAL NOT NULL, arriving TEXT, verdict TEXT, record TEXT NOT NULL
);
CREATE INDEX fields_by_case ON fields (case_id);
CREATE INDEX fields_arriving ON fields (arriving) WHERE arriving IS NOT NULL;
CREATE TABLE thumbnails (
    field_id TEXT PRIMARY KEY REFERENCES fields ON DELETE CASCADE, width INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE TABLE strips (
    field_id TEXT NOT NULL REFERENCES fields ON DELETE CASCADE, top INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (field_id, top)
);
CREATE TABLE readings (
    id TEXT PRIMARY KEY, field_id TEXT NOT NULL REFERENCES fields ON DELETE CASCADE, at TEXT NOT NULL,
    summary TEXT NOT NULL, map BLOB NOT NULL, data BLOB NOT NULL
);
CREATE INDEX readings_by_field ON readings (field_id);
CREATE TABLE sheets (
    field_id TEXT NOT NULL REFERENCES fields ON DELETE CASCADE, reader TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (field_id, reader)
);
CREATE TABLE history (case_id TEXT NOT NULL, entry TEXT NOT NULL);
CREATE INDEX history_by_case ON history (case_id);
-- Each frame at each sign-out. It stays when an amendment moves or deletes the field.
CREATE TABLE signed_frames (
    case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE, sign_out INTEGER NOT NULL, field_id TEXT NOT NULL,
    number TEXT NOT NULL, um_per_px REAL, drawn BLOB NOT NULL, measurements TEXT,
    PRIMARY KEY (case_id, sign_out, field_id)
);
{_append_only("history")}
{_append_only("signed_frames")}
-- Where a training set has put the case's patient.
CREATE TABLE splits (case_id TEXT PRIMARY KEY REFERENCES cases ON DELETE CASCADE, split TEXT NOT NULL);
CREATE TABLE seats (name TEXT PRIMARY KEY, user TEXT NOT NULL, view TEXT NOT NULL);
"""

_ADD_CHECKSUMS = """
CREATE TABLE checksums (
    group_key TEXT NOT NULL, table_name TEXT NOT NULL, total INTEGER NOT NULL, PRIMARY KEY (group_key, table_name)
) WITHOUT ROWID;
CREATE TABLE revisions (session_id TEXT PRIMARY KEY, commit_count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE catalog (
    created TEXT NOT NULL, id TEXT NOT NULL, accession TEXT NOT NULL, words TEXT NOT NULL, PRIMARY KEY (created, id)
) WITHOUT ROWID;
DROP INDEX cases_by_age;
ALTER TABLE cases DROP COLUMN created;
ALTER TABLE cases DROP COLUMN words;
CREATE TABLE coverages (field_id TEXT PRIMARY KEY REFERENCES fields ON DELETE CASCADE, data BLOB NOT NULL);
CREATE TABLE label_versions (
    field_id TEXT NOT NULL REFERENCES fields ON DELETE CASCADE, reader TEXT NOT NULL, replaced_at TEXT NOT NULL,
    user TEXT NOT NULL, reason TEXT NOT NULL, data BLOB NOT NULL
);
CREATE INDEX label_versions_by_field ON label_versions (field_id);
"""

_GROUP_COLUMNS_IN_FORMAT_2 = {
    "fields": "case_id",
    "history": "case_id",
    "signed_frames": "case_id",
    "splits": "case_id",
    "thumbnails": "field_id",
    "strips": "field_id",
    "readings": "field_id",
    "sheets": "field_id",
    "seats": "name",
}


def _add_checksums(db: sqlite3.Connection, source: sqlite3.Connection) -> None:
    """Checksum every group, and rewrite each case with its list of calls.

    An unreadable group gets a checksum that never matches, so it is reported as damaged and blocks no other case.
    """
    for name, column in _GROUP_COLUMNS_IN_FORMAT_2.items():
        for (key,) in source.execute(f"SELECT DISTINCT {column} FROM {name}").fetchall():
            total = tables.INVALID_TOTAL
            with suppress(sqlite3.DatabaseError):
                total = tables.sum_checksums(source.execute(f"SELECT * FROM {name} WHERE {column} IS ?", (key,)))
            tables.set_total(db, name, key, total)
    for case_id, created in source.execute("SELECT id, created FROM cases").fetchall():
        try:
            (record,) = source.execute("SELECT record FROM cases WHERE id = ?", (case_id,)).fetchone()
            entries = source.execute("SELECT entry FROM history WHERE case_id = ? ORDER BY rowid", (case_id,))
            history = [from_text(decode_entry, entry) for (entry,) in entries]
            write_case(db, recover_calls(from_text(decode_case, record), history))
        except CorruptRecordError, sqlite3.DatabaseError:
            tables.set_total(db, "cases", case_id, tables.INVALID_TOTAL)
            tables.CATALOG.insert_values(db, created=created, id=case_id, accession='""', words="")


@dataclass(frozen=True)
class Migration:
    """The step from the previous format to `version`."""

    version: int
    script: str
    convert_data: Callable[[sqlite3.Connection, sqlite3.Connection], None] | None = None
    """Runs after `script`, with the writing connection and one that still sees the previous format."""


MIGRATIONS = (
    Migration(1, _CREATE_TABLES),
    Migration(2, ""),  # The same tables, with readings that release 0.1.0 cannot load.
    Migration(3, _ADD_CHECKSUMS, _add_checksums),
)


def apply_migration(db: sqlite3.Connection, migration: Migration, source: sqlite3.Connection | None) -> None:
    """Apply `migration` in the current transaction of `db`. `source` is None for a database without rows."""
    for statement in _split_statements(migration.script):
        db.execute(statement)
    if source and migration.convert_data:
        migration.convert_data(db, source)
    db.execute(f"PRAGMA user_version = {migration.version}")


def create_schema(db: sqlite3.Connection, version: int) -> None:
    """Create the tables of format `version` in the empty database `db`."""
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    for migration in MIGRATIONS[:version]:
        apply_migration(db, migration, None)


def verify_schema(db: sqlite3.Connection, version: int) -> None:
    """Raise CorruptRecordError unless `db` has every table, index and trigger of format `version`, unaltered."""
    if not _get_expected_schema(version) <= _read_schema(db):
        raise CorruptRecordError("table definitions")


@cache
def _get_expected_schema(version: int) -> set[tuple[str, ...]]:
    with closing(sqlite3.connect(":memory:")) as db:
        create_schema(db, version)
        return _read_schema(db)


def _read_schema(db: sqlite3.Connection) -> set[tuple[str, ...]]:
    # ALTER TABLE edits the stored SQL, and the white space that it leaves is not specified.
    rows = db.execute("SELECT type, name, tbl_name, sql FROM sqlite_master")
    return {tuple("".join(str(value).split()) for value in row) for row in rows}


def _split_statements(script: str) -> Iterator[str]:
    # `executescript` would commit the open transaction.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
