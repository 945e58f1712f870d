"""Detection of overexposure and underexposure."""

import cv2
import numpy as np

from frozenread.tissue.quality.features import (
    WINDOW_CELLS,
    QualityFeatures,
    compute_local_mean,
    downsample_by_two,
    open_mask,
)
from frozenread.typing import BoolArray, Float32Array

MIN_WHITE_POINT = 56
"""The white point's brightest channel; under it, nuclei span too few of a camera's 256 levels."""
CLIPPED = 250
STAINED_GREEN = 0.85
"""Pixels that pass more of the white point's green are glass, which may clip freely."""
MAX_CLIPPED_FRACTION = 0.75
FAINT_GREEN, MAX_CLIPPED_FIELD_FRACTION = 0.95, 0.5
"""Of the pixels under this fraction of white in green, 98% of training fields have less than 0.22 clipped."""
SHADOW_DENSITY = 1.7
"""Tissue that passes under a sixth of every channel, right across a window, lies in shadow."""
HALF_LIGHT_DENSITY = 0.7
"""Any 100 µm of a section, however thick, has a spot that passes over half of some channel."""


def is_dark(white: Float32Array) -> bool:
    """Return True if the (3,) white point `white`, from 1 to 255, is too low to read the field."""
    return bool(white.max() < MIN_WHITE_POINT)


def is_clipped(white: Float32Array) -> bool:
    """Return True if a channel of the (3,) white point `white`, from 1 to 255, is saturated."""
    return bool(white.max() >= CLIPPED)


def find_glare(features: QualityFeatures) -> BoolArray:
    """Return the cells of `features` around which most stained pixels are clipped in red or blue."""
    if not is_clipped(features.white):
        return np.zeros(features.cells, bool)
    red, green, blue = cv2.split(features.half_pixels)
    stained = green < int(STAINED_GREEN * features.white[1])
    clipped = stained & (np.maximum(red, blue) >= CLIPPED)
    glare = (
        compute_local_mean(downsample_by_two(clipped - np.float32(MAX_CLIPPED_FRACTION) * stained), WINDOW_CELLS) > 1e-2
    )
    # Holes in the glare are saturated tissue, not glass.
    outlines, _ = cv2.findContours(glare.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(glare.view(np.uint8), outlines, -1, 1, cv2.FILLED)
    return glare


def is_overexposed(features: QualityFeatures) -> bool:
    """Return True if most stained pixels of `features`, faint ones included, are clipped in red or blue.

    At several times the correct exposure, cytoplasm is white and is classified as glass. Only the nuclei remain, and
    `find_glare` misses them because their centres are not clipped.
    """
    if not is_clipped(features.white):
        return False
    red, green, blue = cv2.split(features.half_pixels)
    stained = green < int(FAINT_GREEN * features.white[1])
    clipped = stained & (np.maximum(red, blue) >= CLIPPED)
    return bool(np.count_nonzero(clipped) > MAX_CLIPPED_FIELD_FRACTION * np.count_nonzero(stained))


def find_shadow(features: QualityFeatures, tissue: BoolArray) -> BoolArray:
    """Return the cells of `features` around which the (h, w) mask `tissue` is too dark to detect cancer."""
    excess = features.min_density - SHADOW_DENSITY
    return compute_local_mean(excess * tissue, WINDOW_CELLS) > 1e-3


def find_shade(features: QualityFeatures) -> BoolArray:
    """Return the cells of `features` under half the illumination, where cancer can be detected but not excluded."""
    return open_mask(features.min_density > HALF_LIGHT_DENSITY, WINDOW_CELLS // 2)
