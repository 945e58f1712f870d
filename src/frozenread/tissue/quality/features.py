"""Low-resolution features and mask operations shared by the quality gate's checks."""

from dataclasses import dataclass
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.typing import BoolArray, Float32Array, Shape, UInt8Array

UM_PER_PX = 1.3
"""The scale at which every threshold of the gate was set, on training and validation frames."""
CELL_PX = 4
CELL_UM = CELL_PX * UM_PER_PX
WINDOW_CELLS = 19
"""Colour and exposure are judged over 100 µm, which always holds more than one kind of structure."""
STRAY_LIGHT = 0.03
"""The fraction of the white point that is added before taking logarithms, so that noise in black has no colour."""
GRAY_WEIGHTS = np.array([0.4, 0.4, 0.2], np.float32)
"""Blue counts least: it has the least contrast and, under a halogen lamp, the most noise."""


@dataclass(frozen=True, eq=False)
class QualityFeatures:
    """Arrays on a grid of cells about one nucleus wide. `half_pixels` has 2 x 2 pixels per cell, and `gray` 4 x 4."""

    white: Float32Array
    gray: UInt8Array
    """Brightness, with the white point at 255."""
    half_pixels: UInt8Array
    """RGB without white balance."""
    red: Float32Array
    green: Float32Array
    blue: Float32Array
    """Each cell's optical density against the white point."""
    min_density: Float32Array
    max_density: Float32Array
    """The lowest and the highest of the three."""

    @property
    def cells(self) -> Shape:
        return self.red.shape[0], self.red.shape[1]


def compute_features(pixels: UInt8Array, um_per_px: float, white: Float32Array) -> QualityFeatures:
    """Resample `pixels`, (H, W, 3) at `um_per_px`, to cells and compute densities against the white point `white`."""
    height, width = scale_shape(pixels.shape[:2], um_per_px / CELL_UM)
    pixels = _fit_to_shape(pixels, (height * CELL_PX, width * CELL_PX))
    gray = cast(UInt8Array, cv2.transform(pixels, (GRAY_WEIGHTS * 255 / white)[None]))
    half_pixels = downsample_by_two(pixels)
    table = compute_channel_density(np.arange(256, dtype=np.uint8)[:, None], white).T
    red, green, blue = (table[i].take(channel) for i, channel in enumerate(cv2.split(downsample_by_two(half_pixels))))
    min_density, max_density = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    return QualityFeatures(white, gray, half_pixels, red, green, blue, min_density, max_density)


def _fit_to_shape(pixels: UInt8Array, shape: Shape) -> UInt8Array:
    """Return `pixels` at `shape`. A difference of a few pixels is cropped or padded, since interpolation blurs."""
    extra_rows, extra_columns = shape[0] - pixels.shape[0], shape[1] - pixels.shape[1]
    if max(abs(extra_rows), abs(extra_columns)) > CELL_PX:
        return resize_image(pixels, shape)
    padded = cv2.copyMakeBorder(pixels, 0, max(extra_rows, 0), 0, max(extra_columns, 0), cv2.BORDER_REFLECT)
    return cast(UInt8Array, padded[: shape[0], : shape[1]])


def compute_channel_density(pixels: UInt8Array, white: Float32Array) -> Float32Array:
    """Return the optical density of (..., 3) `pixels`: 0 at the (3,) white point `white`, and 3.5 for black."""
    return np.log((1 + STRAY_LIGHT) / (np.minimum(pixels / white, 1) + STRAY_LIGHT), dtype=np.float32)


def downsample_by_two[Array: NDArray[Any]](image: Array) -> Array:
    """Return `image`, (H, W) or (H, W, C), area-averaged to half its height and width."""
    return downsample_to_cells(image, (max(1, image.shape[0] // 2), max(1, image.shape[1] // 2)))


def downsample_to_cells[Array: NDArray[Any]](image: Array, shape: Shape) -> Array:
    """Return `image`, (H, W) or (H, W, C), area-averaged to `shape`, which is (height, width)."""
    return cast(Array, cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA))


def compute_local_mean(values: Float32Array | BoolArray, size: int) -> Float32Array:
    """Return the mean of the 2D array `values` over a square window of side `size`, with reflected borders."""
    return cast(
        Float32Array, cv2.blur(values.astype(np.float32, copy=False), (size, size), borderType=cv2.BORDER_REFLECT)
    )


def dilate_mask(mask: BoolArray, cells: int) -> BoolArray:
    """Return the 2D `mask` dilated by a square of radius `cells`."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)).view(np.bool_)


def open_mask(mask: BoolArray, cells: int) -> BoolArray:
    """Return the morphological opening of the 2D `mask` by a square of radius `cells`."""
    return dilate_mask(~dilate_mask(~mask, cells), cells)


def remove_small_components(mask: BoolArray, min_cells: float) -> BoolArray:
    """Return the 4-connected components of `mask` that have at least `min_cells` cells."""
    # A diagonally connected cell would become a separate component in the full-size mask.
    _, regions, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    kept = stats[:, cv2.CC_STAT_AREA] >= min_cells
    kept[0] = False
    components: BoolArray = _look_up_labels(kept, np.asarray(regions, np.int32))
    return components


def select_connected_components(mask: BoolArray, seeds: BoolArray) -> BoolArray:
    """Return the 8-connected components of `mask` that intersect `seeds`, a mask of the same shape."""
    count, regions = cv2.connectedComponents(mask.view(np.uint8))
    labels = np.asarray(regions, np.int32)
    kept = np.zeros(count, bool)
    kept[labels[seeds & mask]] = True
    return _look_up_labels(kept, labels)


def _look_up_labels(table: BoolArray, labels: NDArray[np.int32]) -> BoolArray:
    # `take` is faster, but first copies all labels to 64 bits, which on a whole slide is the peak of memory.
    return table.take(labels) if labels.size < 1_000_000 else table[labels]
