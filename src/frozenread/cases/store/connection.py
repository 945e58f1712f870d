"""Connections to the store's SQLite file: its location, format version, transactions and errors."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path, PurePath
from urllib.parse import quote

from filelock import FileLock, Timeout

from frozenread.atomic_io import STORE_APPLICATION_ID, get_private_mode
from frozenread.errors import FrozenReadError
from frozenread.settings import get_user_directory

FORMAT_VERSION = 3
"""The version of the last migration."""
APPLICATION_ID = int.from_bytes(STORE_APPLICATION_ID)
FILE_NAME = "cases.sqlite"
BUSY_TIMEOUT_S = 5
"""How long a write waits for another window's."""
HAS_WAL_RESET_BUG = sqlite3.sqlite_version_info < (3, 51, 3)
"""In those releases of SQLite, a checkpoint that races with a commit on another connection can corrupt the file."""
REPAIR_INSTRUCTIONS = (
    "To repair the store in use, close FrozenRead and move the cases.sqlite files out of its folder. "
    "Restore the moved file to recover its intact cases, then restore a backup."
)
_READER_WAIT_MS = 200
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full or failing",
    sqlite3.SQLITE_READONLY: "the folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "the folder is read-only or missing",
    sqlite3.SQLITE_BUSY: "another program is holding it",
}
# Every statement is valid in an intact store, so SQLITE_ERROR ("no such column") means a damaged schema or header.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class DamagedStoreError(FrozenReadError):
    """The file is not, or is no longer, a whole store."""


class StoreUnavailableError(FrozenReadError):
    """The disk, the permissions or another program prevent all access or all writes to the file `path`."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"The case store {path} cannot be used: {cause}.")
        self.path, self.cause = path, cause


class CorruptRecordError(Exception):
    """Stored data is missing, fails its checksum or cannot be decoded. The argument describes it, as "labels"."""


class Connection(sqlite3.Connection):
    """A connection to the store or backup at `path`, whose format was `version` when it was opened."""

    path: Path
    version: int
    session_id: str


def get_store_directory() -> Path:
    """Return `FROZENREAD_STORE`, or else `cases` in the user directory."""
    return Path(os.environ.get("FROZENREAD_STORE") or get_user_directory() / "cases")


def is_damage(error: BaseException) -> bool:
    """Return True if `error`, raised by a query or a checksum test, means that the file is damaged."""
    if isinstance(error, sqlite3.OperationalError) and not hasattr(error, "sqlite_errorcode"):
        return True  # A text column holds invalid UTF-8.
    return isinstance(error, CorruptRecordError | UnicodeDecodeError) or _get_error_code(error) in _DAMAGE_CODES


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Convert errors from SQLite, the system and checksum tests into a FrozenReadError that names `path`."""
    try:
        yield
    except CorruptRecordError as error:
        raise DamagedStoreError(f"{path} is damaged ({error}). {REPAIR_INSTRUCTIONS}") from None
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if is_damage(error):
            # The cause may quote a record with identifiers.
            raise DamagedStoreError(
                f"{path} is damaged, or is not a FrozenRead case store. {REPAIR_INSTRUCTIONS}"
            ) from None
        if cause := _CAUSES.get(_get_error_code(error)):
            raise StoreUnavailableError(path, cause) from error
        raise FrozenReadError(f"The case store {path} cannot be used: {error}.") from error
    except Timeout as error:
        raise StoreUnavailableError(path, _CAUSES[sqlite3.SQLITE_BUSY]) from error
    except OSError as error:
        cause = "the folder is read-only" if isinstance(error, PermissionError) else str(error.strerror).lower()
        raise StoreUnavailableError(path, cause) from error


def make_uri(path: PurePath, mode: str) -> str:
    """Return SQLite's URI for the absolute `path` and `mode`. SQLite rejects `as_uri`'s authority for a UNC path."""
    return f"file:///{quote(os.fsencode(path.as_posix().removeprefix('/')), safe='/:')}?mode={mode}"


def open_connection(path: Path, *, write: bool) -> Connection:
    """Connect to the existing file `path`, read-only unless `write`, for use by one thread at a time.

    An empty, newer or foreign file raises FrozenReadError.
    """
    # Checked first, because SQLite deletes the write-ahead log of an empty file.
    if path.stat().st_size == 0:
        raise DamagedStoreError(f"{path} is damaged: the file is empty. Restore a backup.")
    uri = make_uri(path.absolute(), "rw" if write else "ro")
    db = sqlite3.connect(
        uri, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, factory=Connection, uri=True
    )
    try:
        db.path, db.version, db.session_id = path, read_version(db, path), os.urandom(8).hex()
        if write:
            db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
    except BaseException:
        db.close()
        raise
    return db


def read_version(db: sqlite3.Connection, path: Path) -> int:
    """Return the format version of `db`, 1 to `FORMAT_VERSION`; otherwise raise an error that names `path`."""
    if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise DamagedStoreError(f"{path} is not a FrozenRead case store, or its header is damaged.")
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise FrozenReadError(
            f"{path} was saved by a newer FrozenRead and is left untouched. Install that version. "
            "If there is none, the file's header is damaged: restore a backup."
        )
    # A damaged version number must not start a migration, which would compute new checksums.
    if version < 1 or (version < 3 and db.execute("PRAGMA table_info(checksums)").fetchall()):
        raise CorruptRecordError("format version")
    return version


@contextmanager
def open_transaction(db: Connection) -> Iterator[None]:
    """Commit `db` on success and roll back on error. Each commit advances the connection's row in `revisions`."""
    with lock_writes(db.path):
        db.execute("BEGIN IMMEDIATE")
        with db:
            yield
            db.execute(
                "INSERT INTO revisions VALUES (?, 1)"
                " ON CONFLICT (session_id) DO UPDATE SET commit_count = commit_count + 1",
                (db.session_id,),
            )


def lock_writes(path: Path) -> AbstractContextManager[object]:
    """Return a lock that serialises commits and checkpoints on `path`, if SQLite has the WAL-reset bug."""
    return make_file_lock(path, "write", BUSY_TIMEOUT_S) if HAS_WAL_RESET_BUG else nullcontext()


def make_file_lock(path: Path, purpose: str, timeout_s: float) -> FileLock:
    """Return the inter-process lock named `purpose` for the store at `path`, with a timeout of `timeout_s`."""
    return FileLock(f"{path}.{purpose}.lock", timeout=timeout_s, mode=get_private_mode(path.parent))


def truncate_wal(db: Connection) -> bool:
    """Truncate the write-ahead log of `db`, which retains deleted rows. Return False if blocked or on I/O errors."""
    db.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MS}")
    try:
        with lock_writes(db.path):
            return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.OperationalError, OSError:
        return False
    finally:
        db.execute(f"PRAGMA busy_timeout = {1000 * BUSY_TIMEOUT_S}")


def _get_error_code(error: BaseException) -> int:
    """Return SQLite's primary result code, or 0 if `error` has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
