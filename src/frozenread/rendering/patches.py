"""Rendering of a classifier's patch scores, shared by the window and exported files."""

from dataclasses import replace

import cv2
import numpy as np

from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, resize_labels, scale_shape
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.reading.patch_scores import list_scored_tiles
from frozenread.reading.result import Reading
from frozenread.rendering.overlay import CANCER_COLOR, MAX_SIDE_PX, draw_overlay, get_line_width
from frozenread.typing import UInt8Array

BENIGN_COLOR, ABSTENTION_COLOR = (0, 90, 255), (235, 235, 235)
"""The color map's stops for scores 0 and 0.5. Blue stays distinct from CANCER_COLOR with red-green color blindness."""
SCORE_ALPHA = 85
BORDER_COLOR = (20, 24, 30)
LEGEND = "Patches run from blue (benign) to yellow (cancer); dotted tissue was skipped."

_SKIPPED_CODE, _DOT_CODE, _MIN_SCORE_CODE = 1, 2, 3
_DOT_PITCH = 7
SCORE_COLORS = np.column_stack(
    [
        np.interp(range(256), (0, 128, 255), stops)
        for stops in np.transpose([BENIGN_COLOR, ABSTENTION_COLOR, CANCER_COLOR])
    ]
).astype(np.uint8)
PALETTE = np.column_stack([SCORE_COLORS, np.full(256, SCORE_ALPHA, np.uint8)])
"""The RGBA color of each code from `make_patch_codes` and `make_stipple`."""
PALETTE[:_MIN_SCORE_CODE] = (0, 0, 0, 0), (200, 205, 212, 110), (*BORDER_COLOR, 210)


def make_patch_codes(reading: Reading) -> UInt8Array:
    """Return `PALETTE` indices on the grid of `reading`: transparent, skipped tissue, or a score."""
    levels = reading.prediction.probability
    codes = np.where(levels > 0, np.maximum(levels, _MIN_SCORE_CODE), 0).astype(np.uint8)
    codes[reading.skipped] = _SKIPPED_CODE
    return codes


def make_patch_labels(reading: Reading) -> UInt8Array:
    """Return label values on the grid of `reading`. Skipped tissue is NOT_CANCER, since it is stippled instead."""
    labels = reading.cancer * np.uint8(CANCER)
    labels[reading.prediction.unassessed & ~reading.skipped] = NOT_ASSESSED
    return labels


def make_stipple(codes: UInt8Array, width: int) -> UInt8Array:
    """Return the (h, w) `codes`, at display resolution, with skipped tissue stippled for a line `width` in pixels."""
    rows, columns = (np.arange(length) % (_DOT_PITCH * width) < 2 * width for length in codes.shape)
    return np.where((codes == _SKIPPED_CODE) & rows[:, None] & columns, np.uint8(_DOT_CODE), codes)


def draw_reading(frame: Frame, reading: Reading, max_side_px: int = MAX_SIDE_PX, weight: float = 1) -> UInt8Array:
    """Return an RGB image of `reading` drawn on `frame`; `max_side_px` and `weight` are as for `draw_overlay`."""
    if not reading.by_patch:
        return draw_overlay(frame, reading.labels(), max_side_px, weight=weight)
    factor = min(1, max_side_px / max(frame.shape))
    shape = scale_shape(frame.shape, factor)
    codes = make_stipple(resize_labels(make_patch_codes(reading), shape), get_line_width(shape, weight))
    opacity = (PALETTE[:, 3] / np.float32(255)).take(codes)
    image = cv2.blendLinear(PALETTE[:, :3].take(codes, axis=0), resize_image(frame.pixels, shape), opacity, 1 - opacity)
    for tile, _ in list_scored_tiles(reading.prediction.patches, reading.shape):
        left, top, right, bottom = (round(edge * factor) for edge in tile)
        cv2.rectangle(image, (left, top), (right, bottom), BORDER_COLOR, 1)
    tinted = replace(frame, pixels=np.asarray(image, np.uint8), um_per_px=frame.um_per_px and frame.um_per_px / factor)
    return draw_overlay(tinted, resize_labels(make_patch_labels(reading), shape), max_side_px, weight=weight)
