"""Atomic, durable writes: a failure leaves the previous file unchanged."""

import json
import os
import shutil
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from frozenread.errors import FrozenReadError

STORE_APPLICATION_ID = b"FzRd"
"""SQLite's `application_id` in a case store and its backups."""
BACKUP_SUFFIX = ".frozenread-backup"
RENAME_RETRY_DELAYS_S = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
"""Antivirus scanners and indexers on Windows briefly hold a new file open, which makes its rename fail."""

_APPLICATION_ID_BYTES = slice(68, 72)
_SQLITE_SIDECAR_SUFFIXES = ("-wal", "-shm", "-journal")
_temporary_directories: set[Path] = set()


@contextmanager
def write_atomically(path: Path, *, private: bool = False, allow_backup: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, then flush it to disk and rename it to `path`.

    Parameters
    ----------
    path : Path
        The destination. It is unchanged if the body raises.
    private : bool
        Restrict the result to the permissions of `get_private_mode`. For content with patient identifiers.
    allow_backup : bool
        Skip the check that `path` is not a case store or a backup. The caller must make its own.
    """
    try:
        if not allow_backup and is_case_database(path):
            raise FrozenReadError(f"{path.name} is a case store or a backup and was not replaced. Choose another name.")
        with make_temporary_directory(path.parent, private=private) as directory:
            temporary_path = directory / path.name
            yield temporary_path
            for entry in [*temporary_path.rglob("*"), temporary_path]:
                _flush_to_disk(entry)
                if private:
                    _restrict_permissions(entry, get_private_mode(path.parent))
            _rename_with_retry(temporary_path, path)
        _flush_to_disk(path.parent)
    except OSError as error:
        raise FrozenReadError(f"{path.name} could not be saved: {error.strerror or error}.") from error


@contextmanager
def make_temporary_directory(parent: Path, *, private: bool) -> Iterator[Path]:
    """Yield a hidden directory in `parent` that is removed on exit, and by `handle_termination`.

    If `private`, other users cannot list it.
    """
    # Not mkdtemp or mode=0o700: on Windows they set an owner-only ACL that would follow a file into a shared directory.
    directory = parent / f".frozenread-{os.urandom(4).hex()}"
    _temporary_directories.add(directory)
    try:
        directory.mkdir(0o710 if private else 0o777)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        _temporary_directories.discard(directory)


def handle_termination(signal_number: int, _frame: FrameType | None) -> None:
    """Remove unfinished output, then terminate the process with the default action of `signal_number`."""
    for directory in list(_temporary_directories):
        shutil.rmtree(directory, ignore_errors=True)
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)


def get_private_mode(directory: Path) -> int:
    """Return the file mode 0o660 if `directory` is writable by its group but not by others, else 0o600."""
    return 0o660 if directory.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH) == stat.S_IWGRP else 0o600


def list_sqlite_sidecars(path: Path) -> list[Path]:
    """Return the existing write-ahead log, shared-memory and journal files of the database at `path`."""
    return [sidecar for suffix in _SQLITE_SIDECAR_SUFFIXES if (sidecar := Path(f"{path}{suffix}")).exists()]


def is_case_database(path: Path) -> bool:
    """Return True if `path` is a case store, a backup, or a file that SQLite keeps beside one."""
    path = path.resolve()
    for suffix in _SQLITE_SIDECAR_SUFFIXES:
        if path.name.endswith(suffix):
            return is_case_database(Path(str(path).removesuffix(suffix)))
    if not path.is_file():
        return False
    # An open store has sidecars. Its header must not be read here: closing any descriptor drops SQLite's POSIX locks.
    if path.suffix == BACKUP_SUFFIX or list_sqlite_sidecars(path):
        return True
    with path.open("rb") as file:
        return file.read(_APPLICATION_ID_BYTES.stop)[_APPLICATION_ID_BYTES] == STORE_APPLICATION_ID


def save_json(path: Path, content: object) -> None:
    """Write `content` to `path` atomically, as indented JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def make_directory(directory: Path) -> None:
    """Create `directory` and its parents; raise FrozenReadError on failure."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FrozenReadError(f"The folder {directory.name} could not be made: {error.strerror}.") from error


@contextmanager
def write_directory_atomically(directory: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary directory that is renamed to `directory`, which must be absent or empty, on success.

    `private` is as in `write_atomically`.
    """
    directory = directory.resolve()
    make_directory(directory.parent)
    with write_atomically(directory, private=private) as temporary_path:
        if directory.exists() and any(directory.iterdir()):
            raise FrozenReadError(f"The folder {directory.name} already holds files; choose a new one.")
        temporary_path.mkdir()
        yield temporary_path
        if directory.exists():
            directory.rmdir()  # Windows cannot rename onto a directory, even an empty one.


def _flush_to_disk(path: Path) -> None:
    # Windows cannot open a directory, and some network file systems cannot synchronise one.
    is_directory = path.is_dir()
    with suppress(*([OSError] if is_directory else [])):
        # Windows synchronises only a descriptor that is open for writing.
        descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) and not is_directory else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _restrict_permissions(path: Path, file_mode: int) -> None:
    # FAT volumes and some network shares have no permissions to set.
    with suppress(PermissionError):
        path.chmod(file_mode | (file_mode & 0o444) >> 2 if path.is_dir() else file_mode)


def _rename_with_retry(source: Path, destination: Path) -> None:
    for delay in RENAME_RETRY_DELAYS_S:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(delay)
    source.replace(destination)
