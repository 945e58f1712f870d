"""Entries of an image file, their size limits, and the file object that reports read progress."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from frozenread.frames.conversion import DecodedImage
from frozenread.typing import ProgressCallback, Shape

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_MEGAPIXELS = 250
MAX_FRAMES = 1000

EXPORT_REGION_HINT = "export the region of interest from your slide viewer as a TIFF and open that"
LABEL_ONLY_MESSAGE = "holds only a slide's label or overview picture, which is never read; open the slide's own image"


class UnsupportedImageError(Exception):
    """An intact file that cannot be read as frames. The message is a predicate, to be prefixed with the file name."""


@dataclass(frozen=True)
class ImageEntry:
    """One image in a file. `decode` returns its oriented sRGB pixels and coverage, and needs the file to be open."""

    decode: Callable[[], DecodedImage]
    pixel_count: int
    um_per_px: float | None
    scale_confirmed: bool


def check_size(shape: Shape) -> None:
    """Raise if an image of `shape` is empty (ValueError) or exceeds `MAX_MEGAPIXELS` (`UnsupportedImageError`)."""
    height, width = shape
    if min(shape) < 1:
        raise ValueError(f"the image's shape is {shape}")
    if height * width > MAX_MEGAPIXELS * 1e6:
        size = f"{width:,} × {height:,} pixels, over the limit of {MAX_MEGAPIXELS} megapixels"
        raise UnsupportedImageError(f"is {size}; {EXPORT_REGION_HINT}")


def check_count(frame_count: int) -> None:
    """Raise `UnsupportedImageError` if `frame_count` exceeds `MAX_FRAMES`."""
    if frame_count > MAX_FRAMES:
        raise UnsupportedImageError(
            f"holds more than the limit of {MAX_FRAMES:,} frames; save those of interest separately"
        )


_PROGRESS_STEP_COUNT = 50
_MIN_STEP_BYTES = 1 << 16
_MAX_STEP_BYTES = 1 << 24
# The remainder accounts for colour conversion and orientation.
_READ_PROGRESS_FRACTION = 0.9


class ProgressReader(io.BufferedReader):
    """A binary file that calls `progress`, if it is set, after every `step` bytes read."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.size = os.fstat(self.fileno()).st_size
        self.step = min(max(self.size // _PROGRESS_STEP_COUNT, _MIN_STEP_BYTES), _MAX_STEP_BYTES)
        self.progress: ProgressCallback | None = None
        self._bytes_read = self._bytes_reported = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self._report_progress(len(data))
        return data

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        target, filled = memoryview(buffer).cast("B"), 0
        while count := super().readinto(target[filled : filled + self.step]):
            filled += count
            self._report_progress(count)
        return filled

    def read_all(self) -> bytearray:
        data = bytearray(self.size)
        self.seek(0)
        del data[self.readinto(data) :]
        return data

    def _report_progress(self, count: int) -> None:
        if self.progress:
            self._bytes_read += count
            if self._bytes_read - self._bytes_reported >= self.step:
                self._bytes_reported = self._bytes_read
                self.progress(_READ_PROGRESS_FRACTION * min(1.0, self._bytes_read / self.size))
