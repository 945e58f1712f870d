"""Creating, migrating and opening the store's file, and erasing data from its pre-migration copies."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path

from frozenread.atomic_io import BACKUP_SUFFIX, list_sqlite_sidecars, write_atomically
from frozenread.cases.store.connection import (
    FORMAT_VERSION,
    Connection,
    lock_writes,
    make_file_lock,
    open_connection,
    read_version,
    translate_errors,
)
from frozenread.cases.store.migrations import MIGRATIONS, apply_migration, create_schema, verify_schema
from frozenread.typing import ProgressCallback

_PAGES_PER_STEP = 4096
_NO_TIMEOUT = -1


def open_for_reading(path: Path) -> Connection:
    """Return a read-only connection to the store at `path`, after migrating it if its format is older."""
    db = open_connection(path, write=False)
    if db.version == FORMAT_VERSION:
        return db
    db.close()
    open_for_writing(path).close()
    return open_connection(path, write=False)


def open_for_writing(path: Path, *, keep_copy: bool = True) -> Connection:
    """Return a writable connection to the store at `path`, which is created or migrated as needed.

    Unless `keep_copy` is False, a migration first saves the store beside itself as a backup.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with make_file_lock(path, "setup", _NO_TIMEOUT):
        if not path.exists():
            _create_store(path)
        # Even closing a connection that may write can change the file, so a reader checks it first.
        with closing(open_connection(path, write=False)) as reader:
            verify_schema(reader, reader.version)
            if keep_copy and reader.version < FORMAT_VERSION:
                copy_path = path.with_name(f"{path.stem}-format-{reader.version}{BACKUP_SUFFIX}")
                with (
                    write_atomically(copy_path, private=True, allow_backup=True) as temporary_path,
                    translate_errors(copy_path),
                ):
                    copy_database(reader, temporary_path)
        db = open_connection(path, write=True)
        try:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16000000;")
            _apply_migrations(db)
        except BaseException:
            db.close()
            raise
    return db


def replace_empty_store(path: Path) -> bool:
    """If the file at `path` has 0 bytes, rename it and its sidecars, create a new store and return True."""
    if not path.is_file() or path.stat().st_size:
        return False
    with make_file_lock(path, "setup", _NO_TIMEOUT):
        if not path.stat().st_size:
            _create_store(path)
    return True


def copy_database(source: sqlite3.Connection, path: Path, progress: ProgressCallback = lambda _: None) -> None:
    """Copy `source` to the new, self-contained file `path`, reporting fractions from 0 to 1 to `progress`."""

    def report_progress(_status: int, remaining_pages: int, page_count: int) -> None:
        # After a failed first step, such as on a full disk, SQLite reports 0 pages and then its error.
        if page_count:
            progress(1 - remaining_pages / page_count)

    with closing(sqlite3.connect(path)) as copy:
        source.backup(copy, pages=_PAGES_PER_STEP, progress=report_progress)
        copy.execute("PRAGMA journal_mode = DELETE")


def erase_from_migration_copies(path: Path, statements: Sequence[str], values: Sequence[str]) -> None:
    """Run the DELETE `statements` with `values` on each pre-migration copy of the store at `path`."""
    for copy_path in path.parent.glob(f"{path.stem}-format-*{BACKUP_SUFFIX}"):
        with translate_errors(copy_path), closing(open_connection(copy_path, write=True)) as copy:
            for statement in statements:
                copy.execute(statement, values)


def _create_store(path: Path) -> None:
    """The file appears complete or not at all, so an empty one is always damage."""
    # SQLite would replay a leftover write-ahead log into the new file.
    for leftover in [*list_sqlite_sidecars(path), *([path] if path.exists() else [])]:
        leftover.rename(leftover.with_name(f"damaged-{datetime.now():%Y%m%d-%H%M%S}-{leftover.name}"))
    with closing(sqlite3.connect(":memory:")) as empty, write_atomically(path, private=True) as temporary_path:
        create_schema(empty, FORMAT_VERSION)
        copy_database(empty, temporary_path)


def _apply_migrations(db: Connection) -> None:
    """Apply each outstanding migration in its own transaction."""
    for migration in MIGRATIONS[db.version :]:
        with lock_writes(db.path), closing(open_connection(db.path, write=False)) as source:
            db.execute("BEGIN IMMEDIATE")
            with db:
                apply_migration(db, migration, source)
        db.version = read_version(db, db.path)
