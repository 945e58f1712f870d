"""Flat-field correction of illumination colour and vignetting from an image of a blank field."""

from typing import cast

import cv2
import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.resampling import resize_image
from frozenread.typing import BoolArray, Float32Array, UInt8Array

GRID = (72, 96)
"""Shape of the illumination map: it resolves vignetting, but not dust or sensor noise."""
SURROUND_LEVEL = 0.3
"""Cells below this fraction of the peak brightness lie outside the eyepiece's field stop. It also bounds the gain."""
MIN_BLANK_BRIGHTNESS = 100
CLIPPED_LEVEL = 254
MAX_CLIPPED_FRACTION = 0.05
MIN_ILLUMINATED_FRACTION = 0.2
MAX_LOCAL_DEVIATION = 0.06
"""Illumination varies slowly, so a larger relative deviation from the local median indicates dirt or tissue."""
MAX_OUTLIER_FRACTION = 0.02
MAX_TINT = 0.15
"""H&E absorbs green. In warm or cold illumination, green is at most this fraction below both red and blue."""


def measure_illumination(blank: UInt8Array) -> UInt8Array:
    """Return the (*GRID, 3) uint8 illumination map of `blank`, an (H, W, 3) uint8 RGB image of bare glass.

    Raises
    ------
    FrozenReadError
        If `blank` is too dark, over-exposed, mostly unlit, or contains tissue.
    """
    cells = resize_image(blank, GRID)
    brightness = cells.max(axis=2)
    peak = float(np.percentile(brightness, 95))
    if peak < MIN_BLANK_BRIGHTNESS:
        raise FrozenReadError("The blank field is too dark. Set the lamp as you use it for slides and capture again.")
    # Cells on the edge of the field stop are partly black, so erosion assigns them to the surround.
    illuminated = cv2.erode((brightness > SURROUND_LEVEL * peak).view(np.uint8), np.ones((3, 3), np.uint8)).view(
        np.bool_
    )
    if illuminated.mean() < MIN_ILLUMINATED_FRACTION:
        raise FrozenReadError("Too little of the blank field is lit. Centre the camera and capture again.")
    if (brightness[illuminated] >= CLIPPED_LEVEL).mean() > MAX_CLIPPED_FRACTION:
        raise FrozenReadError("The blank field is over-exposed. Shorten the exposure and capture again.")
    filled = cast(UInt8Array, cv2.inpaint(cells, (~illuminated).view(np.uint8), 2, cv2.INPAINT_NS))
    illumination = cast(UInt8Array, cv2.medianBlur(filled, 5))
    if _contains_tissue(cells, illumination, illuminated):
        raise FrozenReadError("The field is not blank. Move to clean, bare glass and capture again.")
    return illumination.clip(round(SURROUND_LEVEL * peak))


def _contains_tissue(cells: UInt8Array, illumination: UInt8Array, illuminated: BoolArray) -> bool:
    observed: Float32Array = cells[illuminated].astype(np.float32)
    smooth: Float32Array = illumination[illuminated].astype(np.float32).clip(1)
    deviating = (np.abs(observed / smooth - 1) > MAX_LOCAL_DEVIATION).any(axis=1)
    red, green, blue = smooth.T
    stained = green < (1 - MAX_TINT) * np.minimum(red, blue)
    tint = green / (red + blue)
    uneven_tint = np.abs(tint / np.median(tint) - 1) > 2 * MAX_LOCAL_DEVIATION
    return bool((deviating | stained | uneven_tint).mean() > MAX_OUTLIER_FRACTION)


def correct_flat_field(pixels: UInt8Array, illumination: UInt8Array) -> UInt8Array:
    """Divide the (H, W, 3) uint8 `pixels` by the `illumination` map, normalised to its maximum.

    The gain is at least 1, so clipped pixels stay clipped and the quality gate still detects them.
    """
    illumination = resize_image(illumination, (pixels.shape[0], pixels.shape[1]))
    return cast(UInt8Array, cv2.divide(pixels, illumination, scale=float(illumination.max())))
