"""The interface to an image of any size: a field in memory, a slide file or a mosaic."""

import operator
from dataclasses import dataclass
from typing import Any, Protocol, SupportsIndex, runtime_checkable

import numpy as np
from numpy.typing import DTypeLike, NDArray

from frozenread.frames.conversion import DecodedImage, add_alpha
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.typing import Shape, UInt8Array

_COARSEST_LEVEL_PX = 1024


@runtime_checkable
class ImageSource(Protocol):
    """An 8-bit sRGB image that is read by region, from any thread."""

    @property
    def name(self) -> str:
        """Display name. It may identify a patient, so it must not be logged."""

    @property
    def shape(self) -> Shape:
        """Height and width at full resolution."""

    @property
    def um_per_px(self) -> float | None:
        """Pixel size at full resolution, or None if it is unknown."""

    @property
    def scale_confirmed(self) -> bool:
        """False if `um_per_px` may be a placeholder that uncalibrated software wrote."""

    @property
    def levels(self) -> tuple[float, ...]:
        """Downsample factors of the stored resolutions, ascending from 1."""

    def read_region(self, box: Box, downsample: float = 1.0) -> DecodedImage:
        """Read part of the image at a reduced resolution.

        Parameters
        ----------
        box : Box
            Pixels of the *downsampled* grid, whose shape is ``compute_grid_shape(shape, downsample)``. Its pixel
            (i, j) is centred on the full-resolution position ((i + 0.5) * downsample, (j + 0.5) * downsample), so a
            pixel's value does not depend on the box that it is read with. The box may extend beyond the grid.
        downsample : float
            Full-resolution pixels for each output pixel, 1 or more.

        Returns
        -------
        DecodedImage
            `pixels` is a new (*box.shape, 3) uint8 RGB array. `coverage` is False, and `pixels` white, outside the
            grid and wherever unscanned area contributes to a pixel; it is None if there is no such pixel.
        """


@dataclass(frozen=True)
class LazyLevel:
    """A read-only (H, W, C) uint8 array that reads `source` at `downsample` when it is indexed.

    C is 3, or 4 if `with_alpha` is set, in which case unscanned area is transparent.
    """

    source: ImageSource
    downsample: int
    with_alpha: bool = False

    dtype = np.dtype(np.uint8)
    ndim = 3

    @property
    def shape(self) -> tuple[int, int, int]:
        return *compute_grid_shape(self.source.shape, self.downsample), 3 + self.with_alpha

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> UInt8Array:
        """Read the pixels that `key` selects; it holds integers, slices and at most one ellipsis."""
        keys = list(key) if isinstance(key, tuple) else [key]
        ellipsis_index = keys.index(...) if ... in keys else len(keys)
        keys[ellipsis_index : ellipsis_index + 1] = [slice(None)] * (self.ndim - len(keys) + (... in keys))
        (top, bottom, row_key), (left, right, column_key) = map(_resolve_index, keys[:2], self.shape[:2], strict=True)
        pixels, coverage = self.source.read_region(Box(top, left, bottom, right), self.downsample)
        if self.with_alpha:
            pixels = add_alpha(pixels, np.ones(pixels.shape[:2], np.bool_) if coverage is None else coverage)
        return np.asarray(pixels[row_key, column_key, *keys[2:]])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


def build_multiscale(source: ImageSource, *, with_alpha: bool = False) -> list[LazyLevel]:
    """Return `source` as napari multiscale data: downsample 1, 2, 4, ... until the longer side is at most 1024 px.

    If `with_alpha` is set, the levels are RGBA and unscanned area is transparent.
    """
    levels = [LazyLevel(source, 1, with_alpha)]
    while max(levels[-1].shape) > _COARSEST_LEVEL_PX:
        levels.append(LazyLevel(source, 2 * levels[-1].downsample, with_alpha))
    return levels


def _resolve_index(key: slice | SupportsIndex, length: int) -> tuple[int, int, slice | int]:
    """Return the start and stop of the span that `key` selects from `length` items, and the key within that span."""
    if not isinstance(key, slice):
        index = range(length)[operator.index(key)]
        return index, index + 1, 0
    indices = range(length)[key]
    if not indices:
        return 0, 0, slice(None)
    return min(indices[0], indices[-1]), max(indices[0], indices[-1]) + 1, slice(None, None, indices.step)
