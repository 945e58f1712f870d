"""Verifying a whole store or backup."""

from frozenread.cases.store import tables
from frozenread.cases.store.catalog import make_damage_error, search_catalog, suppress_damage
from frozenread.cases.store.connection import Connection, CorruptRecordError, is_damage
from frozenread.cases.store.migrations import verify_schema
from frozenread.typing import ProgressCallback


def verify_store(db: Connection, progress: ProgressCallback = lambda _: None) -> None:
    """Check the schema, every checksum and SQLite's structures in `db`. Call it inside `translate_errors`.

    `progress` receives fractions from 0 to 1.

    Raises
    ------
    DamagedStoreError
        Naming each damaged case.
    CorruptRecordError, sqlite3.DatabaseError
        If the damage belongs to no case.
    """
    try:
        verify_schema(db, db.version)
        for index, table in enumerate(tables.ALL_TABLES):
            for _ in table.scan_rows(db):
                progress(index / len(tables.ALL_TABLES))
        if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise CorruptRecordError("database structure")
    except Exception as error:
        if is_damage(error):
            raise_for_damaged_cases(db)
        raise


def raise_for_damaged_cases(db: Connection) -> None:
    """Verify each case in `db` separately, and raise a DamagedStoreError that names those that fail, if any."""
    case_ids = [None, *(entry.id for entry in search_catalog(db))]
    if damaged_ids := [case_id for case_id in case_ids if not is_case_intact(db, case_id)]:
        raise make_damage_error(db, damaged_ids, "checksum mismatch") from None


def is_case_intact(db: Connection, case_id: str | None) -> bool:
    """Return True if all data in `db` of `case_id`, or of the unassigned images for None, matches its checksums."""
    with suppress_damage():
        if case_id is not None:
            for table in (tables.CASES, *tables.CASE_TABLES):
                table.read_group(db, case_id)
        for field_id, *_ in tables.FIELDS.read_group(db, case_id):
            for table in tables.FIELD_TABLES:
                table.read_group(db, field_id)
        return True
    return False
