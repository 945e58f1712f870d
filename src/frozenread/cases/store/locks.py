"""Inter-process locks on cases and sessions, so that two windows never overwrite each other's changes."""

import hashlib
import threading
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from frozenread.atomic_io import get_private_mode


class CaseLocks:
    """Named file locks, which the operating system releases when their process ends."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._locks: dict[str, BaseFileLock] = {}
        self._mutex = threading.Lock()

    def acquire_lock(self, name: str) -> bool:
        """Acquire the lock `name` without blocking. Return False if another instance holds it."""
        with self._mutex:
            if name not in self._locks:
                path = self._make_lock_directory() / hashlib.sha256(name.encode()).hexdigest()[:32]
                lock = FileLock(path, blocking=False, thread_local=False, mode=get_private_mode(self._directory))
                try:
                    lock.acquire()
                except Timeout:
                    return False
                self._locks[name] = lock
            return True

    def release_lock(self, name: str) -> None:
        with self._mutex:
            if lock := self._locks.pop(name, None):
                lock.release()

    def release_all(self) -> None:
        for name in list(self._locks):
            self.release_lock(name)

    def _make_lock_directory(self) -> Path:
        """Create the directory with the permissions of the store's directory, regardless of the umask."""
        locks = self._directory / "locks"
        with suppress(FileExistsError):
            locks.mkdir()
            locks.chmod(self._directory.stat().st_mode)
        return locks
