"""Proposals for a section's resection margins: its inked edges, or else the edge of its tissue."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from frozenread.frames.geometry import Point
from frozenread.frames.source import ImageSource
from frozenread.reading.section.grid import read_overview
from frozenread.tissue.quality.features import (
    compute_channel_density,
    compute_local_mean,
    dilate_mask,
    remove_small_components,
)
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.typing import BoolArray, Float32Array, UInt8Array

INK_COLORS = {
    "black": (0, 0, 0),
    "blue": (0, 90, 220),
    "green": (0, 150, 60),
    "yellow": (230, 200, 0),
    "orange": (240, 130, 0),
}
"""The inks that can be told from H&E, with an RGB for display. Red and violet inks resemble blood and nuclei."""
ANALYSIS_UM_PER_PX = 6.0
MAX_ANALYSIS_PIXELS = 12_000_000
UNSCALED_UM_PER_PX = 0.5
"""Assumed for an image with no pixel size, only to size the filters."""
MAX_SPECIMEN_TRANSMITTANCE = 0.85
CLOSING_UM = 60
"""Radius of the closing that joins fat, torn tissue and lifted ink to the specimen."""
MAX_DUST_UM2 = 2000
MIN_SPECIMEN_MM2 = 0.25
MIN_STAINED_FRACTION = 0.3
"""Of a specimen's area. A pen mark on the coverslip has almost none."""
INK_DEPTH_UM = 40
"""Ink counts for a point of the outline within this distance."""
MIN_INK_WIDTH_UM = 3
"""The mean width of ink within that distance."""
MAX_INK_GAP_UM = 800
"""Ink is patchy, and a shorter stretch without it does not end a margin."""
MIN_INK_LENGTH_UM = 500
MIN_INKED_FRACTION = 0.3
"""Of a margin's length."""
MIN_EDGE_LENGTH_UM = 1000
MIN_WALL_CONTRAST = 6
"""The cell walls of fat are this many 8-bit levels of green darker than their surroundings."""
WALL_WINDOW_UM, MAX_WALL_FRACTION = 300, 0.03
"""An outline borders pale fat, and not glass, where walls cover more of a window around it."""
OUTLINE_TOLERANCE_UM = 5
_BAND_ROWS = 256


@dataclass(frozen=True)
class ProposedMargin:
    """A polyline that the user may confirm as a margin.

    Attributes
    ----------
    name : str
        Such as ``Black ink`` or ``Tissue edge 2``; unique among the proposals for one image.
    color : (int, int, int) or None
        The ink's RGB for display; None for an edge without ink.
    points : tuple of (x, y)
        Along the specimen's outer surface, in the image's full-resolution pixels.
    """

    name: str
    color: tuple[int, int, int] | None
    points: tuple[Point, ...]


@dataclass(frozen=True, eq=False)
class _Outline:
    """A specimen's closed contour: (n, 2) x and y, and each point's ink, and whether it is at the border or in fat."""

    points: NDArray[np.int32]
    ink_indices: UInt8Array
    is_cut: BoolArray
    borders_fat: BoolArray
    um_per_px: float
    downsample: float

    def to_points(self, indices: NDArray[np.intp]) -> tuple[Point, ...]:
        simplified = cv2.approxPolyDP(self.points[indices], OUTLINE_TOLERANCE_UM / self.um_per_px, closed=False)
        return tuple((x, y) for x, y in ((simplified[:, 0] + 0.5) * self.downsample).tolist())

    def measure_length_um(self, indices: NDArray[np.intp]) -> float:
        return cv2.arcLength(self.points[indices], closed=False) * self.um_per_px


def find_inked_margins(source: ImageSource) -> list[ProposedMargin]:
    """Return each stretch of the specimen's edge in `source` that carries one ink, longest first.

    Where the specimen runs off the image, or into area that was not scanned, it has no edge.
    """
    stretches = []
    for outline in _trace_outlines(source):
        for ink_index, (color_name, color) in enumerate(INK_COLORS.items(), start=1):
            is_inked = (outline.ink_indices == ink_index) & ~outline.is_cut
            for indices in _find_runs(is_inked, outline.is_cut, MAX_INK_GAP_UM / outline.um_per_px):
                length_um = outline.measure_length_um(indices)
                if length_um >= MIN_INK_LENGTH_UM and is_inked[indices].mean() >= MIN_INKED_FRACTION:
                    margin = ProposedMargin(f"{color_name.capitalize()} ink", color, outline.to_points(indices))
                    stretches.append((length_um, margin))
    return _sort_and_number(stretches)


def find_tissue_edges(source: ImageSource) -> list[ProposedMargin]:
    """Return the edges of the specimens in `source`, longest first.

    An edge may be a capsule or a trimmed side, so it is a margin only if the user says so.
    """
    stretches = []
    for outline in _trace_outlines(source):
        is_interior = outline.is_cut | outline.borders_fat
        for indices in _find_runs(~is_interior, is_interior, 1):
            if (length_um := outline.measure_length_um(indices)) >= MIN_EDGE_LENGTH_UM:
                stretches.append((length_um, ProposedMargin("Tissue edge", None, outline.to_points(indices))))
    return _sort_and_number(stretches)


def classify_ink_colors(pixels: UInt8Array, white: Float32Array) -> UInt8Array:
    """Return, for (H, W, 3) `pixels` under the RGB `white`, 1 plus the index in `INK_COLORS`, or 0 for no ink."""
    table = compute_channel_density(np.arange(256, dtype=np.uint8)[:, None], white).T
    indices = np.empty(pixels.shape[:2], np.uint8)
    for top in range(0, len(pixels), _BAND_ROWS):
        band = slice(top, top + _BAND_ROWS)
        red, green, blue = (table[channel][pixels[band, :, channel]] for channel in range(3))
        least, most = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
        # Both stains absorb green most, and blue at most 0.7 as much.
        is_neutral = (least > 0.9) & (least > 0.55 * most) & (blue > 0.8 * green)
        is_cyan, is_warm = red > green + 0.25, (blue > green + 0.35) & (red < 0.5 * blue)
        conditions = [is_cyan & (blue < green), is_cyan, is_warm & (green < 0.3 * blue), is_warm, is_neutral]
        indices[band] = np.select(conditions, [2, 3, 4, 5, 1])
    return indices


def _trace_outlines(source: ImageSource) -> Iterator[_Outline]:
    source_um_per_px = source.um_per_px or UNSCALED_UM_PER_PX
    by_size = math.sqrt(math.prod(source.shape) / MAX_ANALYSIS_PIXELS)
    downsample = max(1, ANALYSIS_UM_PER_PX / source_um_per_px, by_size)
    um_per_px = source_um_per_px * downsample
    pixels, coverage = read_overview(source, downsample)
    scanned = np.ones(pixels.shape[:2], bool) if coverage is None else coverage
    white = estimate_brightest_color(pixels * scanned[..., None])
    ink_indices = classify_ink_colors(pixels, white)
    absorbing = cv2.inRange(pixels, np.floor(MAX_SPECIMEN_TRANSMITTANCE * white), np.full(3, 255, np.float32)) == 0
    stained = absorbing & (ink_indices == 0) & (pixels[..., 1] / white[1] < 0.95 * pixels[..., 0] / white[0])

    radius = max(1, round(CLOSING_UM / um_per_px))
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    solid = remove_small_components(absorbing, MAX_DUST_UM2 / um_per_px**2)
    specimen = cv2.morphologyEx(solid.view(np.uint8), cv2.MORPH_CLOSE, kernel)
    is_cut = dilate_mask(np.pad(~scanned, 1, constant_values=True), 2)[1:-1, 1:-1]
    walls = cv2.morphologyEx(pixels[..., 1], cv2.MORPH_BLACKHAT, np.ones((3, 3), np.uint8)) > MIN_WALL_CONTRAST
    walls &= ~dilate_mask(specimen.view(np.bool_), 1)
    borders_fat = compute_local_mean(walls, round(WALL_WINDOW_UM / um_per_px) | 1) > MAX_WALL_FRACTION
    for contour in cv2.findContours(specimen, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        if cv2.contourArea(contour) * (um_per_px / 1000) ** 2 < MIN_SPECIMEN_MM2:
            continue
        x, y, width, height = cv2.boundingRect(contour)
        inside = np.zeros((height, width), np.uint8)
        cv2.drawContours(inside, [contour], 0, (1,), cv2.FILLED, offset=(-x, -y))
        box = np.s_[y : y + height, x : x + width]
        if stained[box][absorbing[box] & inside.view(np.bool_)].mean() >= MIN_STAINED_FRACTION:
            points = np.asarray(contour[:, 0], np.int32)
            inks = _sample_ink(ink_indices, points, um_per_px)
            at_points = points[:, 1], points[:, 0]
            yield _Outline(points, inks, is_cut[at_points], borders_fat[at_points], um_per_px, downsample)


def _sample_ink(ink_indices: UInt8Array, points: NDArray[np.int32], um_per_px: float) -> UInt8Array:
    """Return the commonest ink near each of the (n, 2) `points`, or 0 where there is too little."""
    radius = max(1, round(INK_DEPTH_UM / um_per_px))
    offsets = np.arange(-radius, radius + 1)
    rows = (points[:, 1, None, None] + offsets[:, None]).clip(0, ink_indices.shape[0] - 1)
    columns = (points[:, 0, None, None] + offsets).clip(0, ink_indices.shape[1] - 1)
    nearby = ink_indices[rows, columns]
    counts = np.stack([(nearby == index).sum(axis=(1, 2)) for index in range(1, len(INK_COLORS) + 1)])
    is_inked = counts.max(axis=0) * um_per_px >= MIN_INK_WIDTH_UM * len(offsets)
    return np.where(is_inked, counts.argmax(axis=0) + 1, 0).astype(np.uint8)


def _find_runs(is_member: BoolArray, is_barrier: BoolArray, max_step: float) -> list[NDArray[np.intp]]:
    """Return the index ranges of a closed contour in which members are at most `max_step` apart with no barrier."""
    count, members = len(is_member), np.flatnonzero(is_member)
    if not len(members):
        return []
    following = np.append(members[1:], members[0] + count)
    barrier_counts = np.cumsum(np.tile(is_barrier, 2))
    ends = np.flatnonzero((following - members > max_step) | (barrier_counts[following] > barrier_counts[members]))
    if not len(ends):
        return [np.arange(count + 1) % count]
    stops = np.append(members[ends[1:]], members[ends[0]] + count)
    return [np.arange(start, stop + 1) % count for start, stop in zip(following[ends], stops, strict=True)]


def _sort_and_number(stretches: list[tuple[float, ProposedMargin]]) -> list[ProposedMargin]:
    counts: Counter[str] = Counter()
    margins = []
    for _, margin in sorted(stretches, key=lambda stretch: -stretch[0]):
        counts[margin.name] += 1
        name = margin.name if counts[margin.name] == 1 else f"{margin.name} {counts[margin.name]}"
        margins.append(ProposedMargin(name, margin.color, margin.points))
    return margins
