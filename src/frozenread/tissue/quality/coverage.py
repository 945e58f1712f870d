"""Area for which the image source has no data: transparency, NaN or missing tiles."""

import cv2
import numpy as np

from frozenread.tissue.quality.features import dilate_mask, select_connected_components
from frozenread.typing import BoolArray, Shape

MIN_GAP_UM2 = 50.0
"""About one nucleus. A smaller gap, such as a dead pixel, hides nothing."""
CONTACT_CELLS = 2


def downsample_missing(coverage: BoolArray, shape: Shape) -> BoolArray:
    """Return the mask of `shape` that is True wherever it overlaps a pixel that `coverage` lacks."""
    missing = (~coverage).view(np.uint8)
    size = tuple(-(-side // new_side) for side, new_side in zip(coverage.shape, shape, strict=True))
    if max(size) > 1:
        missing = np.asarray(cv2.dilate(missing, np.ones([side | 1 for side in size], np.uint8)), np.uint8)
    return cv2.resize(missing, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(np.bool_)


def find_unscanned_tissue(coverage: BoolArray, um_per_px: float, tissue: BoolArray) -> BoolArray:
    """Return the gaps in `coverage` that touch `tissue`, which may continue into them.

    Parameters
    ----------
    coverage : (H, W) bool array
        False where the source has no data.
    um_per_px : float
        The pixel size of `coverage`.
    tissue : (h, w) bool array
        The tissue, on a grid that spans the frame. The result has this shape.
    """
    missing = downsample_missing(coverage, tissue.shape)
    fraction = cv2.resize(~coverage * np.uint8(255), tissue.shape[::-1], interpolation=cv2.INTER_AREA) / 255
    gaps = np.asarray(cv2.connectedComponents(missing.view(np.uint8))[1], np.int32)
    areas_um2 = np.bincount(gaps.ravel(), fraction.ravel()) * coverage.size / tissue.size * um_per_px**2
    return select_connected_components(missing & (areas_um2 >= MIN_GAP_UM2)[gaps], dilate_mask(tissue, CONTACT_CELLS))
