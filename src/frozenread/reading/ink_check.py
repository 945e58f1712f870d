"""A second pass of the model along thin ink, which finds the stretches where cancer cannot be excluded."""

from collections.abc import Callable
from itertools import product

import numpy as np

from frozenread.frames.geometry import Box
from frozenread.frames.resampling import resize_mask
from frozenread.models.manifest import ModelManifest
from frozenread.reading.result import vote_views
from frozenread.tissue.quality.features import dilate_mask, remove_small_components, select_connected_components
from frozenread.tissue.quality.ink import remove_ink
from frozenread.typing import BoolArray, UInt8Array

BLOCK_UM = 600
"""The ink's colour is estimated once for each square of this size."""
CONTEXT_UM = 64
"""Tissue that the model is shown to every side of the ink."""
RIM_UM = 20
"""Ink lowers the model's probabilities up to this distance from it."""
MIN_SUSPECT_UM2 = 700
"""Less than the smallest focus, since part of a focus under ink stays invisible."""


def find_suspect_ink(
    manifest: ModelManifest,
    pixels: UInt8Array,
    um_per_px: float,
    ink: BoolArray,
    tissue: BoolArray,
    probabilities: UInt8Array,
    predict: Callable[[UInt8Array], UInt8Array],
) -> BoolArray:
    """Return the (h, w) cells of thin ink under which cancer may lie.

    Parameters
    ----------
    manifest : ModelManifest
        Gives the cell size and the thresholds.
    pixels, um_per_px : (H, W, 3) uint8 array, float
        The image as the model receives it, and its pixel size.
    ink, tissue : (h, w) bool arrays
        The thin ink, and the tissue that can be assessed.
    probabilities : (views, h, w) uint8 array
        The model's output for `pixels`.
    predict : callable
        Gives such probabilities for a crop of `pixels`.
    """
    cell_um, level = manifest.cell * um_per_px, 255 * manifest.threshold
    rim_cells, context_cells, block_cells = (round(um / cell_um) for um in (RIM_UM, CONTEXT_UM, BLOCK_UM))
    marked = vote_views(probabilities) >= level
    suspect = marked & ink
    for box in _find_ink_boxes(ink, block_cells, context_cells):
        crop = pixels[box.scale(manifest.cell).slices]
        crop_ink, crop_tissue = (resize_mask(mask[box.slices], crop.shape[:2]) for mask in (ink, tissue))
        views = predict(remove_ink(crop, crop_ink, crop_tissue, um_per_px))
        suspect[box.slices] |= vote_views(views) >= manifest.borderline_fraction * level
    suspect = remove_small_components(suspect & dilate_mask(ink, rim_cells), MIN_SUSPECT_UM2 / cell_um**2)
    # Only the ink is hatched, so that a focus beside it keeps its outline.
    near_suspect = dilate_mask(select_connected_components(suspect, dilate_mask(ink, 1)), rim_cells)
    return near_suspect & dilate_mask(ink, 1) & (ink | ~marked)


def _find_ink_boxes(ink: BoolArray, block_cells: int, context_cells: int) -> list[Box]:
    """Return the bounding box of the ink in each block that has any, with its context."""
    boxes = []
    for top, left in product(*(range(0, side, block_cells) for side in ink.shape)):
        rows, columns = np.nonzero(ink[top : top + block_cells, left : left + block_cells])
        if rows.size:
            corners = [
                (left + int(columns.min()), top + int(rows.min())),
                (left + int(columns.max()), top + int(rows.max())),
            ]
            boxes.append(Box.from_points(corners, context_cells) & Box.from_shape(ink.shape))
    return boxes
