"""Detection of tissue folds.

A fold is two or three layers of the tissue beside it: a long, straight band that absorbs more of every colour in the
same proportion. Tumour is dark too, but from haematoxylin alone, and it winds. Bands are looked for in each
direction, in steps of two cells (10 µm).
"""

import math
from functools import cache
from typing import cast

import cv2
import numpy as np

from frozenread.frames.resampling import resize_mask
from frozenread.tissue.quality.features import QualityFeatures, dilate_mask, downsample_by_two
from frozenread.typing import BoolArray, Float32Array, UInt8Array

DIRECTIONS = 12
SMOOTHING_STEPS, LENGTH_STEPS = 7, 19
"""Densities are averaged along 70 µm, and must then stand out all along 200 µm."""
FLANK_STEPS = (5, 11)
"""How far to either side the single layer is looked for; the widest fold found is nearly twice the farthest."""
MIN_LAYERS = 1.5
MIN_LAYER_DENSITY = 0.08
"""The blue density of both flanks; a band with glass beside it is a strip of tissue, or its surface."""
MAX_HUE_SHIFT = 1.15
"""The band's ratio of red to blue density, over that of its flanks; haematoxylin raises it."""
MIN_HUE_SHIFT = 0.75
"""The lower bound of that ratio, and of green's. Blood has too little red, and black ink too little green."""


def find_folds(features: QualityFeatures, tissue: BoolArray) -> BoolArray:
    """Return the cells of `features` that lie in a fold of the (h, w) mask `tissue`."""
    padding = max(FLANK_STEPS)
    # Blue measures thickness, since the two stains take about as much of it.
    layers = [
        np.pad(downsample_by_two(channel * tissue), padding, mode="edge")
        for channel in (features.red, features.green, features.blue)
    ]
    folds = np.zeros_like(_get_shifted_view(layers[0], 0, 0), np.uint8)
    for direction in range(DIRECTIONS):
        smoothing, length = _make_line_kernel(direction, SMOOTHING_STEPS), _make_line_kernel(direction, LENGTH_STEPS)
        red, green, blue = (
            cast(Float32Array, cv2.filter2D(layer, -1, smoothing / smoothing.sum())) for layer in layers
        )
        ridge = np.zeros(folds.shape, bool)
        for steps in FLANK_STEPS:
            ridge |= _find_ridge(red, green, blue, *_compute_offset(direction + DIRECTIONS // 2, steps))
        middle = cv2.erode(ridge.view(np.uint8), length, borderValue=0)
        if middle.any():
            folds |= np.asarray(
                cv2.dilate(middle, _make_line_kernel(direction, LENGTH_STEPS + SMOOTHING_STEPS - 1)), np.uint8
            )
    return dilate_mask(resize_mask(folds.view(np.bool_), features.cells), 2)


def _find_ridge(
    red: Float32Array, green: Float32Array, blue: Float32Array, row_offset: int, column_offset: int
) -> BoolArray:
    """Return where the tissue is denser than, and has the hue of, both flanks at plus and minus the offset."""
    center, first_flank, second_flank = (
        _get_shifted_view(blue, 0, 0),
        _get_shifted_view(blue, row_offset, column_offset),
        _get_shifted_view(blue, -row_offset, -column_offset),
    )
    thicker = (center > MIN_LAYERS * np.maximum(first_flank, second_flank)) & (
        np.minimum(first_flank, second_flank) > MIN_LAYER_DENSITY
    )
    # A strip of tissue between two clefts has flanks too, but glass lies between.
    for sign, flank in ((1, first_flank), (-1, second_flank)):
        thicker &= _get_shifted_view(blue, sign * (row_offset // 2), sign * (column_offset // 2)) > flank / 2
    if not thicker.any():
        return thicker

    def compute_hue_shift(channel: Float32Array) -> Float32Array:
        flanks = _get_shifted_view(channel, row_offset, column_offset) + _get_shifted_view(
            channel, -row_offset, -column_offset
        )
        band = _get_shifted_view(channel, 0, 0)[thicker] * (first_flank + second_flank)[thicker]
        return np.divide(band, np.maximum(center[thicker] * flanks[thicker], 1e-6), dtype=np.float32)

    red_shift, green_shift = compute_hue_shift(red), compute_hue_shift(green)
    thicker[thicker] = (red_shift < MAX_HUE_SHIFT) & (np.minimum(red_shift, green_shift) > MIN_HUE_SHIFT)
    return thicker


def _get_shifted_view(padded: Float32Array, row_offset: int, column_offset: int) -> Float32Array:
    padding = max(FLANK_STEPS)
    height, width = padded.shape
    return padded[
        padding + row_offset : height - padding + row_offset, padding + column_offset : width - padding + column_offset
    ]


def _compute_offset(direction: int, steps: float) -> tuple[int, int]:
    angle = math.pi * direction / DIRECTIONS
    return round(steps * math.sin(angle)), round(steps * math.cos(angle))


@cache
def _make_line_kernel(direction: int, steps: int) -> UInt8Array:
    middle = steps // 2
    row_offset, column_offset = _compute_offset(direction, middle)
    kernel = np.zeros((steps, steps), np.uint8)
    cv2.line(kernel, (middle - column_offset, middle - row_offset), (middle + column_offset, middle + row_offset), 1)
    return kernel
