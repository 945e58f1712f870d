"""Seamless prediction of an image in overlapping tiles, which bounds the network's memory."""

from collections.abc import Callable
from itertools import pairwise, product
from typing import cast

import cv2
import numpy as np

from frozenread.models.manifest import Tiling
from frozenread.typing import Float32Array, ProgressCallback, UInt8Array

MIN_SIDE = 64
"""Smaller inputs are padded by reflection to this side, or the network's zero padding would dominate."""


def predict_tiled(
    pixels: UInt8Array, tiling: Tiling, predict: Callable[[UInt8Array], Float32Array], progress: ProgressCallback | None
) -> UInt8Array:
    """Return (maps, H / cell, W / cell) 8-bit probabilities.

    Parameters
    ----------
    pixels : (H, W, channels) uint8 array
        The image; H and W are multiples of ``tiling.cell``.
    tiling : Tiling
        The tile size, context margin, stride and cell size in pixels.
    predict : callable
        Maps one tile with its context to (maps, h, w) values in [0, 1].
    progress : callable or None
        Called with the completed fraction after each tile.
    """
    height, width = pixels.shape[:2]
    cell, margin = tiling.cell, tiling.margin
    rows, columns = _split_axis(height, tiling), _split_axis(width, tiling)
    tiles = []
    for (top, bottom), (left, right) in product(rows, columns):
        y, x = max(0, top - margin), max(0, left - margin)
        maps = predict(pad_to_stride(pixels[y : bottom + margin, x : right + margin], tiling.stride))
        core = maps[:, (top - y) // cell : (bottom - y) // cell, (left - x) // cell : (right - x) // cell]
        tiles.append((core * 255 + 0.5).astype(np.uint8))
        if progress:
            progress(len(tiles) / (len(rows) * len(columns)))
    return np.block([tiles[start : start + len(columns)] for start in range(0, len(tiles), len(columns))])


def pad_to_stride(pixels: UInt8Array, stride: int) -> UInt8Array:
    """Pad `pixels` by reflection, below and on the right, to multiples of `stride` and at least `MIN_SIDE`."""
    below, right = (max(MIN_SIDE - side, -side % stride) for side in pixels.shape[:2])
    return cast(UInt8Array, cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REFLECT))


def _split_axis(length: int, tiling: Tiling) -> list[tuple[int, int]]:
    """Return near-equal spans that start on the stride, so that each tile's cells equal those of a single pass."""
    count = max(1, -((2 * tiling.margin - length) // tiling.tile))
    starts = [length * index // count // tiling.stride * tiling.stride for index in range(count)]
    return list(pairwise([*starts, length]))
