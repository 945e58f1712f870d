"""Copying the store to one file, and bringing back from such a file what the store no longer has."""

import getpass
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from frozenread.atomic_io import (
    BACKUP_SUFFIX,
    is_case_database,
    list_sqlite_sidecars,
    make_temporary_directory,
    write_atomically,
)
from frozenread.cases.history import HistoryEntry
from frozenread.cases.records import get_current_time
from frozenread.cases.store import tables
from frozenread.cases.store.catalog import make_damage_error, read_case, search_catalog, suppress_damage, write_case
from frozenread.cases.store.connection import (
    FILE_NAME,
    FORMAT_VERSION,
    Connection,
    CorruptRecordError,
    DamagedStoreError,
    StoreUnavailableError,
    open_connection,
    open_transaction,
    translate_errors,
)
from frozenread.cases.store.opening import copy_database, open_for_writing, replace_empty_store
from frozenread.cases.store.queries import CASE_DELETED, Store
from frozenread.cases.store.rows import ViewState, encode_view, to_text
from frozenread.cases.store.schemas.case import encode_entry
from frozenread.cases.store.verification import is_case_intact, raise_for_damaged_cases, verify_store
from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import AnnotationSnapshot
from frozenread.typing import ProgressCallback

SUFFIX = BACKUP_SUFFIX
_LAST_BACKUP_FILE = "last-backup.txt"


def back_up_store(store: Store, path: Path, progress: ProgressCallback = lambda _: None) -> None:
    """Write a consistent snapshot of `store` to `path`, reporting fractions from 0 to 1 to `progress`.

    Other processes may write meanwhile. The copy has private permissions, and is verified before it replaces `path`,
    which must be absent, empty, or an earlier backup of this store.
    """
    store.check_outside(path)
    with store.open_read_transaction() as db, write_atomically(path, allow_backup=True, private=True) as temporary_path:
        # The first read pins the snapshot; without it, each of a window's saves would restart the copy.
        revisions = _read_revisions(db)
        _check_replaceable(path, db, revisions)
        _copy_to_destination(db, temporary_path, path, lambda fraction: progress(fraction / 2))
        with closing(open_connection(temporary_path, write=False)) as copy:
            copy.path = store.path  # Damage in the copy is reported as the store's.
            verify_store(copy, lambda fraction: progress(0.5 + fraction / 2))
    # Only a hint: the store's disk may be full or read-only.
    with (
        suppress(FrozenReadError),
        write_atomically(store.directory / _LAST_BACKUP_FILE, private=True) as temporary_path,
    ):
        temporary_path.write_bytes(os.fsencode(path.absolute()))


def suggest_backup(store: Store) -> str:
    """Return a sentence that offers to restore a backup, with the path of the last one if it is known."""
    with suppress(OSError):
        last_backup = os.fsdecode((store.directory / _LAST_BACKUP_FILE).read_bytes())
        return f"Case → Restore from a backup brings back the cases in the last backup, {last_backup}."
    return "Case → Restore from a backup brings back the cases in a backup."


def restore_backup(store: Store, path: Path, progress: ProgressCallback = lambda _: None) -> str:
    """Add the cases and unassigned images that `store` lacks, and return a summary. Nothing is overwritten.

    `path` is a backup or a copy of a store, of any format so far, and is not changed. If it has damaged cases, the
    intact ones are restored and a DamagedStoreError names the others. `progress` receives fractions from 0 to 1.
    """
    if not path.is_file():
        raise FrozenReadError(f"There is no file {path}.")
    with _open_backup(path, store) as backup:
        with translate_errors(path):
            case_ids = [entry.id for entry in reversed(search_catalog(backup))]
        with translate_errors(store.path):
            replace_empty_store(store.path)
            with closing(open_for_writing(store.path)) as db:
                restorer = _Restorer(backup, db)
                for index, case_id in enumerate(case_ids):
                    progress(index / len(case_ids))
                    restorer.restore_case(case_id)
                restorer.restore_unfiled()
                restorer.finish_restore()
    return restorer.format_summary()


class _Restorer:
    """Copies verified rows from `backup` to `db`.

    Each case has its own transaction, so that a window's saves get their turn and cancelling leaves whole cases.
    """

    def __init__(self, backup: Connection, db: Connection) -> None:
        self._backup, self._db, self._user = backup, db, getpass.getuser()
        self._restored_count = self._unfiled_count = 0
        self._present_ids: list[str] = []
        self._damaged_ids: list[str | None] = []
        self._skipped_fields = False

    def restore_case(self, case_id: str) -> None:
        if tables.CASES.has_row(self._db, id=case_id):
            self._present_ids.append(case_id)
        elif not is_case_intact(self._backup, case_id) or (case := read_case(self._backup, case_id)) is None:
            self._damaged_ids.append(case_id)
        else:
            with open_transaction(self._db):
                write_case(self._db, case)
                self._copy_groups(tables.CASE_TABLES, case_id)
                # The backup may be older than a sign-out or an amendment, so the history must show the step back.
                entry = HistoryEntry(
                    get_current_time(), self._user, "Restored from a backup", None, "", amendment=False
                )
                tables.HISTORY.insert_values(self._db, case_id=case_id, entry=to_text(encode_entry(entry)))
                self._copy_fields(case_id)
            self._restored_count += 1

    def restore_unfiled(self) -> None:
        if not is_case_intact(self._backup, None):
            self._damaged_ids.append(None)
            return
        session_id = f"{self._user}/restored"
        with open_transaction(self._db):
            self._unfiled_count = self._copy_fields(None, place=session_id)
            if self._unfiled_count:
                tables.SESSIONS.replace_group(
                    self._db, session_id, [(session_id, self._user, to_text(encode_view(ViewState())))]
                )

    def finish_restore(self) -> None:
        """Raise for damage on either side. If the store now holds all of the backup, let it replace that file."""
        if self._damaged_ids:
            error = make_damage_error(self._backup, self._damaged_ids, "checksum mismatch")
            raise DamagedStoreError(f"{self.format_summary()} Damaged data was not restored. {error}")
        if damaged_ids := [case_id for case_id in self._present_ids if not is_case_intact(self._db, case_id)]:
            raise DamagedStoreError(
                f"{self.format_summary()} {make_damage_error(self._db, damaged_ids, 'checksum mismatch')}"
            )
        if not (self._present_ids or self._skipped_fields):
            with suppress_damage(), open_transaction(self._db):
                self._db.executemany(
                    "INSERT INTO revisions VALUES (?1, ?2)"
                    " ON CONFLICT (session_id) DO UPDATE SET commit_count = max(commit_count, ?2)",
                    _read_revisions(self._backup).items(),
                )

    def format_summary(self) -> str:
        summary = f"Cases restored: {self._restored_count}. "
        summary += f"Already in the store, and left as they are: {len(self._present_ids)}."
        if self._unfiled_count:
            return f"{summary} Unfiled frames, which join the tray at the next start: {self._unfiled_count}."
        return summary

    def _copy_fields(self, case_id: str | None, **overrides: str) -> int:
        """Return the number of images copied. One that has been refiled since the backup stays where it is."""
        copied_count = 0
        for row in tables.FIELDS.read_group(self._backup, case_id):
            values = dict(zip(tables.FIELDS.columns, row, strict=True))
            if tables.FIELDS.has_row(self._db, id=values["id"]):
                self._skipped_fields = True
            elif values["arriving"] is None:
                tables.FIELDS.insert_values(self._db, **values | overrides)
                self._copy_groups(tables.FIELD_TABLES, values["id"])
                copied_count += 1
        return copied_count

    def _copy_groups(self, group_tables: tuple[tables.Table, ...], key: str) -> None:
        for table in group_tables:
            for row in table.read_group(self._backup, key):
                table.insert_row(self._db, row)


@contextmanager
def _open_backup(path: Path, store: Store) -> Iterator[Connection]:
    """Yield a snapshot of `path` in the current format. An older one is migrated in a temporary copy."""
    with translate_errors(path), closing(open_connection(path, write=False)) as backup:
        if backup.version == FORMAT_VERSION:
            backup.execute("BEGIN")
            yield backup
            return
        # Without checksums, the structure is all that can be verified.
        if backup.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise CorruptRecordError("database structure")
        with translate_errors(store.path):
            store.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with make_temporary_directory(store.directory, private=True) as directory:
                copy_database(backup, directory / FILE_NAME)
                with (
                    translate_errors(path),
                    closing(open_for_writing(directory / FILE_NAME, keep_copy=False)) as migrated,
                ):
                    migrated.path = path
                    yield migrated


def _copy_to_destination(db: Connection, temporary_path: Path, path: Path, progress: ProgressCallback) -> None:
    try:
        with translate_errors(db.path):
            copy_database(db, temporary_path, progress)
    except StoreUnavailableError as error:
        raise FrozenReadError(f"{path.name} could not be saved: {error.cause}.") from error
    except DamagedStoreError:
        raise_for_damaged_cases(db)
        raise


def _check_replaceable(path: Path, db: Connection, revisions: dict[str, int]) -> None:
    """Raise FrozenReadError if replacing `path` with a backup of `db` could lose anything."""
    if path.name.startswith(FILE_NAME) or list_sqlite_sidecars(path):
        raise FrozenReadError(f"{path.name} is the name of a case store. Choose another name for the backup.")
    if not path.exists() or path.stat().st_size == 0:
        return
    if not is_case_database(path):
        raise FrozenReadError(f"{path.name} is not a FrozenRead backup and was not replaced. Choose another name.")
    try:
        with translate_errors(path), closing(open_connection(path, write=False)) as previous:
            if previous.version < 3:
                is_superseded = _supersedes_format_2(db, previous)
            else:
                is_superseded = all(revisions.get(key, 0) >= count for key, count in _read_revisions(previous).items())
    except DamagedStoreError:
        raise_for_damaged_cases(db)
        raise FrozenReadError(
            f"{path.name} is damaged or is not a FrozenRead backup, and was not replaced. Choose another name."
        ) from None
    if not is_superseded:
        raise_for_damaged_cases(db)
        raise FrozenReadError(
            f"{path.name} holds cases or changes that this store never had. Restore it, or choose another name."
        )


def _read_revisions(db: sqlite3.Connection) -> dict[str, int]:
    """Return the version vector of `db`: the number of commits of each writing connection."""
    revisions = dict(db.execute("SELECT session_id, commit_count FROM revisions").fetchall())
    if not all(isinstance(count, int) for count in revisions.values()):
        raise CorruptRecordError("revision counts")
    return revisions


def _supersedes_format_2(db: Connection, previous: Connection) -> bool:
    """Return True if `db` has all history entries and labels of a backup without revisions, or deleted their case."""
    for (case_id,) in previous.execute("SELECT id FROM cases").fetchall():
        history = {entry for _, entry in tables.HISTORY.read_group(db, case_id)}
        if any(f'"subject": "{CASE_DELETED}"' in entry for entry in history):
            continue
        if not history >= {entry for _, entry in tables.HISTORY.find_unverified(previous, case_id=case_id)}:
            return False
    for field_id, data in previous.execute("SELECT field_id, data FROM sheets"):
        rows = (*tables.ANNOTATIONS.read_group(db, field_id), *tables.LABEL_VERSIONS.read_group(db, field_id))
        # A kept version has been encoded again, in the current format.
        if tables.FIELDS.has_row(db, id=field_id) and AnnotationSnapshot.from_bytes(data) not in [
            AnnotationSnapshot.from_bytes(row[-1]) for row in rows
        ]:
            return False
    return True
