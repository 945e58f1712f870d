"""The cache of an image's pixels, and their lossless encoding in the store."""

from collections.abc import Callable, Iterator

import imagecodecs
import numpy as np

from frozenread.typing import Shape, UInt8Array

STRIP_BYTES = 8 * 2**20
"""A large frame is saved a strip at a time, so that an edit never waits long behind it."""


class PixelCache:
    """Holds (H, W, 3) uint8 pixels until they are stored, and reloads them on demand. Any thread may read it."""

    def __init__(self, source: UInt8Array | Callable[[], UInt8Array]) -> None:
        self._pixels = source if isinstance(source, np.ndarray) else None
        self._load_pixels = None if isinstance(source, np.ndarray) else source
        self._is_pinned = False

    @property
    def in_memory(self) -> bool:
        return self._pixels is not None

    def get_pixels(self) -> UInt8Array:
        """Return the pixels, loading them if they are not in memory."""
        pixels = self._pixels
        if pixels is None:
            assert self._load_pixels is not None
            pixels = self._pixels = self._load_pixels()
            self._evict_if_unpinned()
        return pixels

    def mark_stored(self, load_pixels: Callable[[], UInt8Array]) -> None:
        """Allow eviction, now that `load_pixels` can reload the pixels."""
        self._load_pixels = load_pixels
        self._evict_if_unpinned()

    def set_pinned(self, is_pinned: bool) -> None:
        """Keep the pixels in memory while `is_pinned` is True, even if they are stored."""
        self._is_pinned = is_pinned
        self._evict_if_unpinned()

    def _evict_if_unpinned(self) -> None:
        if self._load_pixels is not None and not self._is_pinned:
            self._pixels = None


def iterate_strips(shape: Shape) -> Iterator[slice]:
    """Yield row slices that cover an RGB image of `shape` (H, W), each of about `STRIP_BYTES`."""
    rows = max(1, STRIP_BYTES // (3 * shape[1]))
    return (slice(top, min(top + rows, shape[0])) for top in range(0, shape[0], rows))


def encode_pixels(pixels: UInt8Array) -> bytes:
    """Compress (H, W, 3) uint8 `pixels` losslessly: vertical differences modulo 256, as a Zstandard frame."""
    deltas = pixels.copy()
    deltas[1:] -= pixels[:-1]
    return bytes(imagecodecs.zstd_encode(deltas.tobytes(), level=1))


def decode_pixels(data: bytes, width: int) -> UInt8Array:
    """Return the (H, `width`, 3) uint8 pixels in `data`, the result of `encode_pixels`."""
    rows = np.frombuffer(imagecodecs.zstd_decode(data), np.uint8).reshape(-1, width, 3).copy()
    # Adding whole rows is ten times faster than NumPy's running sum down the columns.
    for above, row in zip(rows, rows[1:], strict=False):  # noqa: RUF007
        row += above
    return rows
