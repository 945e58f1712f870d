"""Detection of new, completely written image files in the camera software's output directory."""

import os
import threading
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from psygnal import Signal

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import IncompleteFileError, is_image_file, load_frames
from frozenread.frames.formats.slides.reader import compute_fingerprint, is_slide, open_slide
from frozenread.frames.frame import Frame

MAX_FILES = 50_000
"""With more files, one scan takes long enough to delay a new frame."""
WRITE_TIMEOUT_S = 10.0
"""A file that has not changed for this long is no longer being written."""


class FileSignature(NamedTuple):
    size: int
    modified_ns: int

    @classmethod
    def from_stat(cls, status: os.stat_result) -> FileSignature:
        return cls(status.st_size, status.st_mtime_ns)


Listing = dict[str, FileSignature]


def list_files(directory: Path) -> Listing:
    """List the files in `directory` and its non-hidden subdirectories, which some cameras create for each date."""
    listing: Listing = {}
    directories = [str(directory)]
    for current in directories:
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    _list_entry(entry, listing, directories)
                    if len(listing) + len(directories) > MAX_FILES:
                        raise FrozenReadError(f"The folder holds over {MAX_FILES:,} files. Watch a smaller one.")
        except PermissionError, FileNotFoundError:
            if current is directories[0]:
                raise
    return listing


def _list_entry(entry: os.DirEntry[str], listing: Listing, directories: list[str]) -> None:
    if entry.is_dir(follow_symlinks=False):
        if not entry.name.startswith("."):
            directories.append(entry.path)
    elif entry.is_file():
        try:
            listing[entry.path] = FileSignature.from_stat(entry.stat())
        except FileNotFoundError:
            return


def is_capture(path: str) -> bool:
    """Return True if `path` is named like an image file and is neither hidden nor temporary."""
    return is_image_file(Path(path)) and not Path(path).name.startswith((".", "~"))


@dataclass(eq=False)
class PendingFile[Destination]:
    """One version of one file. A `destination` of None means that it is not assigned to a case."""

    path: str
    signature: FileSignature
    destination: Destination | None
    changed_at: float
    inode: int | None = None
    """None for a file that existed before watching began."""
    checksums: set[int] = field(default_factory=set)
    """Checksums of the frames already loaded from this file, under this name or a previous one."""
    is_loaded: bool = False


class PendingFiles[Destination]:
    """Tracks files through writes, renames and overwrites, starting from `initial_listing`."""

    def __init__(self, initial_listing: Listing) -> None:
        self._listing = initial_listing
        # Removed files are remembered, so that they are not treated as new when a network share reconnects.
        self._files: dict[str, PendingFile[Destination]] = {
            path: PendingFile(path, signature, None, 0.0, is_loaded=is_capture(path))
            for path, signature in initial_listing.items()
        }

    def update_listing(
        self, listing: Listing, destination: Destination | None, now: float
    ) -> list[PendingFile[Destination]]:
        """Return the new or changed images in `listing`, oldest first, bound to `destination` at time `now`."""
        if listing == self._listing:
            return []
        removed = [self._files[path] for path in self._listing.keys() - listing.keys()]
        self._listing = listing
        changed = [
            (path, signature)
            for path, signature in listing.items()
            if path not in self._files or self._files[path].signature != signature
        ]
        changed.sort(key=lambda item: (item[1].modified_ns, item[0]))
        updated_files = [self._track_file(path, signature, removed, destination, now) for path, signature in changed]
        self._files.update({pending_file.path: pending_file for pending_file in updated_files})
        return [
            pending_file
            for pending_file in updated_files
            if is_capture(pending_file.path) and not pending_file.is_loaded
        ]

    def is_current(self, pending_file: PendingFile[Destination]) -> bool:
        return self._files.get(pending_file.path) is pending_file

    def is_listed(self, pending_file: PendingFile[Destination]) -> bool:
        return pending_file.path in self._listing

    def _track_file(
        self,
        path: str,
        signature: FileSignature,
        removed: list[PendingFile[Destination]],
        destination: Destination | None,
        now: float,
    ) -> PendingFile[Destination]:
        inode = _get_inode(path)
        replaced = self._files.get(path)
        checksums = replaced.checksums if replaced else set()
        renamed = next((old for old in removed if old.signature == signature and old.inode in (None, inode)), None)
        moved = renamed or next((old for old in removed if old.inode == inode and not old.is_loaded), None)
        if moved:
            removed.remove(moved)
            del self._files[moved.path]
            moved.checksums |= checksums
            checksums = moved.checksums
        if renamed:
            return replace(renamed, path=path)
        previous = moved or replaced
        if previous and not previous.is_loaded and previous.destination != destination:
            # Either the same file, still being written, or another capture over an abandoned one.
            growing = now - previous.changed_at < WRITE_TIMEOUT_S and signature.size >= previous.signature.size
            destination = previous.destination if growing and previous.inode == inode else None
        return PendingFile(path, signature, destination, now, inode, checksums)


def _get_inode(path: str) -> int:
    """Return the inode of `path`, or 0. Called only for changed files, because a Windows listing omits it."""
    try:
        return Path(path).stat().st_ino
    except OSError:
        return 0


POLL_INTERVAL_S = 0.04
"""The directory is polled because network shares drop change notifications."""
MAX_SCAN_DUTY_CYCLE = 0.2
"""The largest fraction of one core that scanning a large directory may use."""
DEBOUNCE_S = 0.08
"""How long a file must stay unchanged before it is opened."""
RETRY_INTERVAL_S = 0.5
PREALLOCATED_TIMEOUT_S = 3.0
"""The wait for a file that ends in zeros, which its writer may have preallocated and still be filling."""
ZERO_TAIL_BYTES = 4096
MAX_SCAN_GAP_S = 5.0
"""After a longer gap between scans, the case that was receiving when a file appeared is unknown."""
UNREACHABLE = "The watched folder cannot be reached. Watching goes on when it returns."


class DirectoryWatcher[Destination]:
    """Scans `directory` on one thread and decodes on another, so that a burst of files is assigned without delay.

    `get_destination` returns the destination for a file that appears now. Signals are emitted from those threads. A
    slot of `frame_loaded` that blocks delays the next file, which bounds memory use.
    """

    existing_files_found = Signal(list)
    """The paths of the images that existed at the start, newest first."""
    frame_loaded = Signal(Frame, object)
    """A complete frame and its destination, which is None if it is unassigned."""
    slide_found = Signal(Path, object)
    """The path of a complete slide file, which is not decoded here, and its destination."""
    file_rejected = Signal(str)
    error_changed = Signal(str)
    """The reason why the directory cannot be watched, or an empty string when watching resumes."""

    def __init__(
        self, directory: Path, get_destination: Callable[[], Destination | None], clock: Callable[[], float] = time.time
    ) -> None:
        # The wall clock is the default because the monotonic clock does not advance during system sleep.
        self.directory, self._get_destination, self._clock = directory, get_destination, clock
        self._pending_files: PendingFiles[Destination] | None = None
        self._due_times: dict[PendingFile[Destination], float] = {}
        self._listed_at = 0.0
        self._volume: tuple[int, int] | None = None
        self._error_message = ""
        self._stopped = threading.Event()

    def start(self) -> None:
        # Daemon threads that are never joined: a call to a disconnected share can block for minutes.
        for loop in (self._run_scan_loop, self._run_load_loop):
            threading.Thread(target=loop, name="directory watcher", daemon=True).start()

    def stop(self) -> None:
        """Stop scanning. Files that have already appeared are still emitted, as `frame_loaded` or `file_rejected`."""
        self._stopped.set()

    def _run_scan_loop(self) -> None:
        while not self._stopped.is_set():
            start = time.thread_time()
            self.scan_directory()
            self._stopped.wait(max(POLL_INTERVAL_S, (time.thread_time() - start) / MAX_SCAN_DUTY_CYCLE))

    def _run_load_loop(self) -> None:
        while not self._stopped.wait(POLL_INTERVAL_S / 2):
            self.collect_files()
        time.sleep(DEBOUNCE_S)
        self.drain_pending()

    def scan_directory(self) -> None:
        """Scan the directory once, and assign a destination to each new or changed file."""
        try:
            status = self.directory.stat()
            listing = list_files(self.directory)
        except (OSError, FrozenReadError) as error:
            self._volume = None
            self._set_error(UNREACHABLE if isinstance(error, OSError) else str(error))
            return
        now, volume = self._clock(), (status.st_dev, status.st_ino)
        # An unmounted share can leave an empty mount point at the same path, on another volume.
        is_continuous = volume == self._volume and now - self._listed_at < MAX_SCAN_GAP_S
        self._volume, self._listed_at = volume, now
        self._set_error("")
        if self._pending_files is None:
            self._pending_files = PendingFiles(listing)
            images = sorted(filter(is_capture, listing), key=lambda path: -listing[path].modified_ns)
            self.existing_files_found.emit([Path(path) for path in images])
            return
        for pending_file in self._pending_files.update_listing(
            listing, self._get_destination() if is_continuous else None, now
        ):
            self._due_times[pending_file] = now + DEBOUNCE_S

    def _set_error(self, message: str) -> None:
        if message != self._error_message:
            self._error_message = message
            self.error_changed.emit(message)

    def collect_files(self) -> None:
        """Load and emit every pending file that is due and complete."""
        for pending_file, due_time in self._due_times.copy().items():
            if self._stopped.is_set() or self._error_message or self._pending_files is None:
                return
            if not self._pending_files.is_current(pending_file):
                del self._due_times[pending_file]
            elif due_time <= self._listed_at and self._pending_files.is_listed(pending_file):
                if self._try_load(pending_file):
                    del self._due_times[pending_file]
                else:
                    self._due_times[pending_file] = self._clock() + RETRY_INTERVAL_S

    def drain_pending(self) -> None:
        """Make a last attempt at each pending file, and emit `file_rejected` for those that cannot be read yet."""
        for pending_file in self._due_times.copy():
            del self._due_times[pending_file]
            is_pending = (
                self._pending_files
                and self._pending_files.is_current(pending_file)
                and self._pending_files.is_listed(pending_file)
            )
            if is_pending and not self._try_load(pending_file):
                self.file_rejected.emit(
                    f"{Path(pending_file.path).name} was not read before the watch stopped. Open it by hand."
                )

    def _try_load(self, pending_file: PendingFile[Destination]) -> bool:
        """Emit the new frames of `pending_file` or reject it; return False if it should be retried instead."""
        path, unchanged_s = Path(pending_file.path), self._clock() - pending_file.changed_at
        try:
            if FileSignature.from_stat(path.stat()) != pending_file.signature or (
                unchanged_s < PREALLOCATED_TIMEOUT_S and _has_zero_tail(path)
            ):
                return False
            if is_slide(path):
                return self._try_slide(path, pending_file)
            for page, frame in enumerate(load_frames(path)):
                if FileSignature.from_stat(path.stat()) != pending_file.signature:
                    return False
                # Software that adds metadata or a page rewrites the file, including frames already loaded.
                checksum = zlib.crc32(np.ascontiguousarray(frame.pixels).data, page)
                if checksum not in pending_file.checksums:
                    pending_file.checksums.add(checksum)
                    self.frame_loaded.emit(frame, pending_file.destination)
        except (OSError, IncompleteFileError) as error:
            if unchanged_s < WRITE_TIMEOUT_S or not self.directory.is_dir():
                return False
            reason = f"{path.name} was not read: {error.strerror}." if isinstance(error, OSError) else str(error)
            self.file_rejected.emit(reason)
        except FrozenReadError as error:
            # A partly written file can also look like an unsupported format.
            if unchanged_s < PREALLOCATED_TIMEOUT_S:
                return False
            self.file_rejected.emit(str(error))
        except Exception as error:
            # No exception from one file may end the thread without a report.
            self.file_rejected.emit(f"{path.name} was not read ({type(error).__name__}). Open it by hand.")
        else:
            pending_file.is_loaded = True
        return True

    def _try_slide(self, path: Path, pending_file: PendingFile[Destination]) -> bool:
        """Emit the slide at `path` unless it is still changing. Opening it raises if it is truncated."""
        open_slide(path).close()
        checksum = int(compute_fingerprint(path), 16)
        if FileSignature.from_stat(path.stat()) != pending_file.signature:
            return False
        if checksum not in pending_file.checksums:
            pending_file.checksums.add(checksum)
            self.slide_found.emit(path, pending_file.destination)
        pending_file.is_loaded = True
        return True


def _has_zero_tail(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - ZERO_TAIL_BYTES))
        return not any(file.read())
