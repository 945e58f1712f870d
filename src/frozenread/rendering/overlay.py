"""Rendering of an image with its map, margin and scale bar, for files and reports."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Line, Point
from frozenread.frames.resampling import resize_image, resize_labels, scale_shape
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.notices import SYNTHETIC
from frozenread.typing import BoolArray, Shape, UInt8Array

# Yellow and dark grey differ from H&E and from each other in lightness, so they stay distinct with color blindness.
CANCER_COLOR = (255, 221, 0)
UNASSESSED_COLOR = (60, 60, 60)
USER_LABEL_COLOR = (0, 229, 255)
"""Cyan, which stays distinct from the map's yellow with red-green color blindness."""
MAX_SIDE_PX = 4096
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_HATCH_PITCH = 9
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_overlay(
    frame: Frame,
    labels: UInt8Array,
    max_side_px: int = MAX_SIDE_PX,
    *,
    color: tuple[int, int, int] = CANCER_COLOR,
    weight: float = 1,
) -> UInt8Array:
    """Return an RGB image with cancer outlined, unassessed area hatched, and a scale bar if the pixel size is known.

    Parameters
    ----------
    frame : Frame
        The image to draw on, which is not modified.
    labels : (H, W) uint8
        In the three label values.
    max_side_px : int
        A larger image is downsampled to this side length.
    color : (R, G, B)
        The outline color, from 0 to 255.
    weight : float
        A factor on line widths and text size, for an image that is printed small.
    """
    factor = min(1, max_side_px / max(frame.shape))
    shape = scale_shape(frame.shape, factor)
    image = resize_image(frame.pixels, shape)
    line_width = get_line_width(shape, weight)

    unassessed = resize_labels(labels, shape) == NOT_ASSESSED
    if unassessed.any():
        image[unassessed & make_hatching(shape, line_width)] = UNASSESSED_COLOR
    # Contours are traced at full resolution, so that downsampling cannot remove a small focus.
    contours, _ = cv2.findContours((labels == CANCER).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    scaled = [(contour * factor).astype(np.int32) for contour in contours]
    cv2.drawContours(image, scaled, -1, _BLACK, line_width + 2)
    cv2.drawContours(image, scaled, -1, color, line_width)

    if frame.um_per_px is not None:
        _draw_scale_bar(image, frame.um_per_px / factor, line_width)
    if frame.synthetic:
        _draw_text(image, SYNTHETIC, (8 * line_width, 18 * line_width), line_width)
    return image


def get_line_width(shape: tuple[int, ...], weight: float = 1) -> int:
    """Return the line width in pixels for an image of `shape`, multiplied by `weight`."""
    return max(1, round(weight * max(shape) / 700))


def choose_scale_bar_um(max_length_um: float) -> float:
    """Return the greatest length up to `max_length_um` that is 1, 2 or 5 times a power of ten."""
    decade = 10.0 ** math.floor(math.log10(max_length_um))
    return max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= max_length_um)


def make_hatching(shape: tuple[int, ...], width: int) -> BoolArray:
    """Return a read-only mask of `shape` with diagonal stripes, for a line `width` in pixels."""
    diagonals = np.arange(shape[0] + shape[1] - 1) % (_HATCH_PITCH * width) < 2 * width
    return np.lib.stride_tricks.sliding_window_view(diagonals, shape[1])


def _draw_scale_bar(image: UInt8Array, um_per_px: float, line_width: int) -> None:
    length_um = choose_scale_bar_um(image.shape[1] * um_per_px / 5)
    left, bottom = 8 * line_width, image.shape[0] - 8 * line_width
    right = left + round(length_um / um_per_px) - 1
    cv2.rectangle(image, (left - 1, bottom - 2 * line_width - 1), (right + 1, bottom + 1), _WHITE, cv2.FILLED)
    cv2.rectangle(image, (left, bottom - 2 * line_width), (right, bottom), _BLACK, cv2.FILLED)
    _draw_text(image, f"{length_um / 1000:g} mm", (left, bottom - 7 * line_width), line_width)


def _draw_text(image: UInt8Array, text: str, origin: tuple[int, int], line_width: int) -> None:
    (width, height), baseline = cv2.getTextSize(text, _FONT, 0.4 * line_width, 1)
    x, y = origin
    cv2.rectangle(
        image, (x - line_width, y - height - line_width), (x + width + line_width, y + baseline), _WHITE, cv2.FILLED
    )
    cv2.putText(image, text, origin, _FONT, 0.4 * line_width, _BLACK, 1, cv2.LINE_AA)


def draw_margin(overlay: UInt8Array, frame_shape: Shape, margin: Sequence[Point], shortest: Line | None) -> None:
    """Draw `margin` and the `shortest` line to cancer in place on the (h, w, 3) RGB `overlay`.

    Points are (x, y) in the pixels of an image of `frame_shape`, which `overlay` spans.
    """
    width = get_line_width(overlay.shape)
    scale = np.divide(overlay.shape[:2], frame_shape)[::-1]
    for points, color, thickness in ((shortest, _WHITE, width), (margin, USER_LABEL_COLOR, 3 * width)):
        if points:
            polyline = np.floor(np.array(points) * scale).astype(np.int32)
            cv2.polylines(overlay, [polyline], False, _BLACK, thickness + 2)
            cv2.polylines(overlay, [polyline], False, color, thickness)
