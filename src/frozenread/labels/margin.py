"""The shortest distance from cancer to a resection margin, and the finding that the image supports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Box, Line, Point
from frozenread.labels.margin_depth import BORDER_TOLERANCE_PX, measure_margin_geometry
from frozenread.labels.margin_lines import DEFAULT_NAME, Polyline, to_polyline
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.typing import BoolArray, Shape, UInt8Array

if TYPE_CHECKING:
    from shapely import LineString
    from shapely.geometry.base import BaseGeometry

CUT_OFF_MM = 1.0
"""The usual width of a clear margin for colorectal metastases in the liver; a site may set another."""
_TOUCHING_PX = 1.0
"""A gap narrower than one pixel is below the image's resolution."""
MIN_LENGTH_PX = 10.0
"""A shorter line is treated as an accidental click."""
MIN_LENGTH_RATIO = 0.25
"""A line shorter than this fraction of the cut-off does not give the direction of the cut edge."""
_MAX_SAMPLE_COUNT = 20_000
_STRETCH_SAMPLE_COUNT = 1000


class Finding(StrEnum):
    TOUCHING = "touching"
    WITHIN_CUT_OFF = "within_cut_off"
    INDETERMINATE = "indeterminate"
    AT_LEAST = "at_least"
    """No cancer within the cut-off, but the field does not reach that far."""
    CLEAR = "clear"
    NO_SCALE = "no_scale"


_FINDINGS_BY_CONCERN = (
    Finding.TOUCHING,
    Finding.WITHIN_CUT_OFF,
    Finding.NO_SCALE,
    Finding.INDETERMINATE,
    Finding.AT_LEAST,
    Finding.CLEAR,
)


@dataclass(frozen=True)
class MarginDistance:
    finding: Finding
    sentence: str
    distance_mm: float | None
    """The distance to the nearest labelled cancer; None without cancer or a pixel size. `finding` qualifies it."""
    shortest: Line | None
    """The shortest line from that cancer to the margin, in pixels."""
    cut_off_mm: float
    name: str = DEFAULT_NAME
    unassessed_stretches: tuple[Polyline, ...] = ()
    """The parts of the margin, in pixels, that have tissue that was not assessed within the cut-off."""

    @property
    def distance_px(self) -> float:
        """The length of `shortest`; infinite without cancer."""
        return _get_length(self.shortest)

    @property
    def sort_key(self) -> tuple[int, float]:
        """Orders margins from the most concerning finding to the least, and then by distance."""
        return _FINDINGS_BY_CONCERN.index(self.finding), self.distance_px

    @property
    def caption(self) -> str:
        """The text shown beside `shortest`."""
        if self.finding is Finding.TOUCHING:
            return "touching"
        length = "nearest cancer" if self.distance_mm is None else _format_floored_mm(self.distance_mm)
        return f"{length} or less" if self.finding is Finding.INDETERMINATE and self.distance_mm else length

    def to_summary(self) -> dict[str, Any]:
        """Return the margin as JSON values, with the keys of the documented file formats."""
        return {
            "finding": self.finding.value,
            "sentence": self.sentence,
            "distance_mm": self.distance_mm,
            "shortest": self.shortest,
            "cut_off_mm": self.cut_off_mm,
            "name": self.name,
            "unassessed_stretches": self.unassessed_stretches,
        }


def validate_margin(points: Sequence[Point], shape: Shape) -> None:
    """Raise FrozenReadError unless `points`, in pixels and not clamped, are a usable margin on an image of `shape`."""
    import shapely

    if len(set(map(tuple, points))) < 2 or not np.isfinite(points).all():
        raise FrozenReadError("A margin needs at least two different points with finite coordinates.")
    height, width = shape
    # Segment by segment: an overlay operation would count a retraced segment once.
    segments = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1))
    image = shapely.box(0, 0, width, height).buffer(BORDER_TOLERANCE_PX, join_style="mitre")
    inside = shapely.intersection(segments, image)
    inside_px = shapely.length(inside).sum()
    if inside_px < shapely.length(segments).sum() / 2:
        raise FrozenReadError(
            f"The margin lies {'mostly ' if inside_px else ''}outside the image, which is {width} x {height} px. "
            "Draw it along the cut edge, inside the image."
        )
    left, top, right, bottom = shapely.total_bounds(inside)
    if math.hypot(right - left, bottom - top) < MIN_LENGTH_PX:
        raise FrozenReadError(f"The margin is shorter than {MIN_LENGTH_PX:g} px. Draw it along the whole cut edge.")


def measure_margin(
    labels: UInt8Array,
    margin: Sequence[Point],
    um_per_px: float | None,
    *,
    name: str = DEFAULT_NAME,
    tissue: BoolArray | None = None,
    cut_off_mm: float = CUT_OFF_MM,
    may_miss_cancer: bool = False,
    scale_confirmed: bool = True,
    is_section: bool = False,
) -> MarginDistance:
    """Decide a margin's finding from what lies within its cut-off.

    More cancer or more unassessed area never gives a more reassuring finding, or a greater distance.

    Parameters
    ----------
    labels : (H, W) uint8
        In the three label values.
    margin : sequence of (x, y)
        The line, in pixels.
    um_per_px : float or None
        The pixel size, where it is known.
    name : str
        The margin's name, for the result.
    tissue : (h, w) bool or None
        A grid that spans the image; None where the location of the tissue is unknown.
    cut_off_mm : float
        The least distance of a clear margin.
    may_miss_cancer : bool
        Whether cancer may be missing from `labels` anywhere in the image.
    scale_confirmed : bool
        False when `um_per_px` is a possible placeholder, or the tissue contradicts it.
    is_section : bool
        Whether the sentence calls the image a section instead of a field.
    """
    import shapely

    line = shapely.LineString(margin)
    shortest = _find_shortest_line(labels == CANCER, line)
    cancer_px = _get_length(shortest)
    distance_mm = _convert_to_mm(cancer_px, um_per_px) if shortest and um_per_px else None
    unassessed_mm = math.inf
    stretches: tuple[Polyline, ...] = ()
    if um_per_px:
        unassessed = labels == NOT_ASSESSED
        unassessed_mm = _convert_to_mm(_get_length(_find_shortest_line(unassessed, line)), um_per_px)
        if may_miss_cancer:
            stretches = (to_polyline(margin),)
        elif unassessed_mm < cut_off_mm:
            stretches = _find_stretches_near(unassessed, line, cut_off_mm * 1000 / um_per_px)

    def make_result(finding: Finding, message: str) -> MarginDistance:
        return MarginDistance(finding, message, distance_mm, shortest, cut_off_mm, name, stretches)

    if cancer_px < _TOUCHING_PX:
        return make_result(Finding.TOUCHING, "Cancer touches the margin.")
    if not um_per_px:
        return make_result(Finding.NO_SCALE, "The distance to the margin needs a pixel size: choose the objective.")

    cut_off, extent = f"the {cut_off_mm:g} mm cut-off", "section" if is_section else "field"
    if distance_mm is not None and distance_mm < cut_off_mm:
        message = f"Cancer is {_format_floored_mm(distance_mm)} from the margin, within {cut_off}."
        if may_miss_cancer or unassessed_mm < distance_mm:
            message += " It may be nearer, in tissue that was not assessed."
        if not scale_confirmed:
            message += " The pixel size is not confirmed."
        return make_result(Finding.WITHIN_CUT_OFF, message)

    nearest = "" if distance_mm is None else f" The nearest cancer seen is {_format_floored_mm(distance_mm)} from it."

    def make_indeterminate(reason: str) -> MarginDistance:
        return make_result(Finding.INDETERMINATE, f"Margin indeterminate: {reason}.{nearest}")

    if not scale_confirmed:
        return make_indeterminate("the pixel size is not confirmed, so no length in mm is reliable")
    if unassessed_mm < cut_off_mm:
        return make_indeterminate(f"tissue that was not assessed lies within {cut_off}")
    if may_miss_cancer:
        return make_indeterminate(f"the map cannot rule cancer out in this {extent}; review the labels")

    cut_off_px = cut_off_mm * 1000 / um_per_px
    geometry = measure_margin_geometry(margin, (labels.shape[0], labels.shape[1]), tissue, um_per_px, cut_off_px)
    # Glass between the line and the specimen is no clearance.
    if len(geometry.surface_points):
        surface = shapely.MultiPoint(geometry.surface_points)
        if _get_length(_find_shortest_line(labels != NOT_CANCER, surface)) < cut_off_px:
            return make_indeterminate(
                f"the line lies off the tissue's edge, and cancer or unassessed tissue is within {cut_off} of that edge"
            )
    if geometry.on_glass:
        return make_result(Finding.AT_LEAST, "Margin not shown: the line lies on glass. Draw it along the cut edge.")
    depth_mm = _convert_to_mm(geometry.depth_px, um_per_px)
    if depth_mm < cut_off_mm:
        message = (
            f"Margin at least {_format_floored_mm(depth_mm)} in this {extent}, which is too small to show {cut_off}."
        )
        return make_result(Finding.AT_LEAST, message + nearest)
    if geometry.length_px < MIN_LENGTH_RATIO * cut_off_px:
        return make_indeterminate("the line is too short; draw it along the whole cut edge")

    if distance_mm is None:
        nearest = f" No cancer for {_format_floored_mm(min(depth_mm, unassessed_mm))}."
    elif unassessed_mm < distance_mm:
        nearest += f" Tissue that was not assessed begins at {_format_floored_mm(unassessed_mm)}."
    return make_result(Finding.CLEAR, f"Margin clear of {cut_off} in this {extent}.{nearest}")


def _convert_to_mm(length_px: float, um_per_px: float) -> float:
    # Rounded, so that a length of exactly the cut-off is not below it by a floating-point error.
    return round(length_px * um_per_px / 1000, 9)


def _get_length(line: Line | None) -> float:
    return math.dist(*line) if line else math.inf


def _format_floored_mm(length_mm: float) -> str:
    """Format `length_mm` rounded down: 0.996 mm is within a 1 mm cut-off and must not print as 1.00."""
    digits = 2 if length_mm >= 0.01 else 4
    return f"{math.floor(round(length_mm * 10**digits, 6)) / 10**digits:.{digits}f} mm"


def _find_stretches_near(mask: BoolArray, line: LineString, radius_px: float) -> tuple[Polyline, ...]:
    """Return the parts of `line` within `radius_px` of `mask`, which is not empty, rounded outwards to samples."""
    import shapely
    from scipy.spatial import KDTree
    from shapely.ops import substring

    step = line.length / _STRETCH_SAMPLE_COUNT
    points = shapely.get_coordinates(
        shapely.line_interpolate_point(line, (np.arange(_STRETCH_SAMPLE_COUNT) + 0.5) * step)
    )
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    reach = radius_px + step / 2 + math.sqrt(0.5)
    is_near = np.isfinite(KDTree(np.concatenate(contours)[:, 0] + 0.5).query(points, distance_upper_bound=reach)[0])
    # A sample deep inside the mask is far from its contour.
    is_inside = ((points >= 0) & (points < mask.shape[::-1])).all(axis=1)
    columns, rows = points[is_inside].astype(int).T
    is_near[is_inside] |= mask[rows, columns]
    spans = np.flatnonzero(np.diff(is_near, prepend=False, append=False)).reshape(-1, 2) * step
    return tuple(to_polyline(substring(line, start, end).coords) for start, end in spans)


def _find_shortest_line(mask: BoolArray, target: BaseGeometry) -> Line | None:
    """Return the shortest line from the pixels of `mask`, as unit squares, to `target`; None for an empty mask."""
    import shapely
    from scipy.spatial import KDTree

    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    # A target that lies inside the mask need not cross its contour.
    image = Box.from_shape((mask.shape[0], mask.shape[1]))
    for x, y in shapely.get_coordinates(target).tolist():
        if image.contains_point((x, y)) and mask[int(y), int(x)]:
            return (x, y), (x, y)
    # Distances from pixel centres to samples of the target select the candidates for the exact computation.
    corners = np.concatenate(contours)[:, 0]
    spacing = max(1.0, target.length / _MAX_SAMPLE_COUNT)
    distances = KDTree(shapely.get_coordinates(target.segmentize(spacing))).query(corners + 0.5)[0]
    left, top = corners[distances <= distances.min() + spacing / 2 + math.sqrt(0.5)].T
    squares = shapely.box(left, top, left + 1, top + 1)
    nearest = squares[shapely.distance(squares, target).argmin()]
    (start_x, start_y), (end_x, end_y) = shapely.shortest_line(nearest, target).coords
    return (start_x, start_y), (end_x, end_y)
