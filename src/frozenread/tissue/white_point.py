"""Estimation of the white point, the reference for optical density."""

from collections.abc import Iterator

import cv2
import numpy as np

from frozenread.typing import Float32Array, UInt8Array

BRIGHTEST_FRACTION = 0.005
"""The fraction of a frame that is assumed to be bare glass."""


def estimate_brightest_color(pixels: UInt8Array) -> Float32Array:
    """Return the 99.5th percentile of each channel of `pixels`, (H, W, 3), as an RGB triple from 1 to 255.

    Channels are ranked independently, so a per-channel gain scales the result by the same gain.
    """
    counts = np.stack([cv2.calcHist([pixels], [channel], None, [256], [0, 256]).ravel() for channel in range(3)])
    cumulative_counts = counts.cumsum(axis=1, dtype=np.float64)
    levels: Float32Array = (
        (cumulative_counts >= (1 - BRIGHTEST_FRACTION) * cumulative_counts[:, -1:])
        .argmax(axis=1)
        .clip(1)
        .astype(np.float32)
    )
    return levels


PAINTED_WHITE = 245
"""JPEG leaves painted white a little under 255."""
MIN_LENGTH_PX, MIN_HEIGHT_PX = 16, 3
MIN_WHITE_FRACTION = 0.5
MIN_RECTANGULARITY = 0.9
"""The fraction of its bounding box that a caption's outline encloses; a round lumen's is under 0.8."""
MAX_FRACTION = 0.25
"""Of the frame; more is bright glass."""
STAINED_GREEN = 0.92
"""Green over red and blue. If the rest of a frame is pinker than this, its white rectangle is glass, not a caption."""


def estimate_white_point(pixels: UInt8Array) -> Float32Array:
    """Return the RGB of bare glass in `pixels`, (H, W, 3), from 1 to 255, ignoring white caption boxes.

    With a caption as the white point, warm illumination would appear as a brown stain over the whole frame.
    """
    white = estimate_brightest_color(pixels)
    if white.min() < PAINTED_WHITE or not (captions := list(_find_caption_boxes(pixels))):
        return white
    masked = pixels.copy()
    for left, top, width, height in captions:
        # With its rim, which resampling has blended into the frame.
        masked[max(0, top - 1) : top + height + 1, max(0, left - 1) : left + width + 1] = 0
    red, green, blue = masked_white = estimate_brightest_color(masked)
    return white if green < STAINED_GREEN * min(red, blue) else masked_white


def _find_caption_boxes(pixels: UInt8Array) -> Iterator[tuple[int, int, int, int]]:
    painted = cv2.inRange(pixels, np.full(3, PAINTED_WHITE), np.full(3, 255))
    regions = np.asarray(cv2.connectedComponentsWithStats(painted)[2][1:], np.int64)
    widths, heights, areas = regions[:, 2:].T
    sized = (widths >= MIN_LENGTH_PX) & (heights >= MIN_HEIGHT_PX) & (widths * heights <= MAX_FRACTION * painted.size)
    for left, top, width, height, _ in regions[sized & (areas >= MIN_WHITE_FRACTION * widths * heights)].tolist():
        box = painted[top : top + height, left : left + width]
        outlines, _ = cv2.findContours(box, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        if max(map(cv2.contourArea, outlines)) >= MIN_RECTANGULARITY * (width - 1) * (height - 1):
            yield left, top, width, height
