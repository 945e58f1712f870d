"""Where the specimen lies relative to a margin line, and how deep it is visible, by ray casting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frozenread.frames.geometry import Point
from frozenread.typing import BoolArray, Shape

BORDER_TOLERANCE_PX = 2.0
"""A line traced along the image border may lie this far outside it."""
EDGE_TOLERANCE_UM = 100.0
"""A gap between the line and the tissue up to this width is ink or drawing error, and counts as specimen."""
MAX_GAP_UM = 400.0
"""The thickest ink (300 µm) plus `EDGE_TOLERANCE_UM`. A line farther from the tissue is on glass."""
AMBIGUOUS_AREA_RATIO = 0.25
"""With tissue on both sides, the smaller side may be the specimen if it has this fraction of the larger's area."""
MAX_EXIT_COSINE = math.cos(math.radians(30))
"""A ray within 30 degrees of the border's normal shows that the line runs along the border instead of crossing it."""
_RAY_COUNT = 128
_SAMPLE_COUNT = 1024

type Float64Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class MarginGeometry:
    """The specimen behind a margin line. It depends on the tissue mask and never on the labels."""

    depth_px: float
    """The depth of tissue that is visible behind the line; 0 when the line is on glass."""
    length_px: float
    """The length of the line inside the image."""
    on_glass: bool
    surface_points: Float64Array
    """(N, 2) x and y of the specimen's surface, wherever glass separates it from the line."""


@dataclass(frozen=True, eq=False)
class _Side:
    """The rays on one side of the line, reduced. Lengths are in pixels."""

    area: float
    """The length of tissue, summed over the rays."""
    touches_line: bool
    on_glass: bool
    thickness: float
    """The lower quartile of the tissue's extent along the rays, which ignores the specimen's tapering ends."""
    depth_to_border: float
    """The least extent among the rays on which the image border cuts the tissue; infinite without such a ray."""
    surface_points: Float64Array


def measure_margin_geometry(
    margin: Sequence[Point], shape: Shape, tissue: BoolArray | None, um_per_px: float, cut_off_px: float
) -> MarginGeometry:
    """Cast rays from `margin` along its normals, on both sides, and measure the tissue that they cross.

    Parameters
    ----------
    margin : sequence of (x, y)
        The line, in pixels. Parts outside the image cast no rays.
    shape : (H, W)
        The image's shape.
    tissue : (h, w) bool or None
        A grid that spans the image. With None either side may be the specimen, so the shallower one counts.
    um_per_px, cut_off_px : float
        The pixel size, and the margin's cut-off in pixels.
    """
    size = np.array(shape[::-1], np.float64)
    origins, normals, length_px = _sample_normals(margin, size, cut_off_px)
    if not len(origins):
        return MarginGeometry(0.0, 0.0, True, origins)
    # Where a slanted line crosses the border, the rays at its end leave the image however large the image is.
    offsets = (np.arange(len(origins)) + 0.5) * length_px / len(origins)
    near_end = np.minimum(offsets, length_px - offsets) < min(length_px / 4, cut_off_px)
    grid = np.ones((1, 1), np.bool_) if tissue is None else tissue
    other, specimen = sorted(
        (_cast_rays(origins, sign * normals, near_end, size, grid, um_per_px, cut_off_px) for sign in (1, -1)),
        key=lambda side: (side.touches_line, not side.on_glass, side.area),
    )
    if specimen.on_glass:
        return MarginGeometry(0.0, length_px, True, specimen.surface_points)
    depth_px = min(specimen.thickness, specimen.depth_to_border)
    min_area = BORDER_TOLERANCE_PX * len(origins) if tissue is None else AMBIGUOUS_AREA_RATIO * specimen.area
    if not other.on_glass and other.area > min_area:
        depth_px = min(depth_px, other.depth_to_border)
    return MarginGeometry(depth_px, length_px, False, specimen.surface_points)


def _sample_normals(
    margin: Sequence[Point], size: Float64Array, cut_off_px: float
) -> tuple[Float64Array, Float64Array, float]:
    """Return evenly spaced points of `margin` inside the image, their unit normals, and the length inside."""
    import shapely

    line = shapely.LineString(margin)
    offsets = (np.arange(_RAY_COUNT) + 0.5) * line.length / _RAY_COUNT
    # The tangent is a chord, so that hand tremor does not turn it.
    half_chord = min(line.length / 10, cut_off_px / 4)
    before, points, after = (
        shapely.get_coordinates(shapely.line_interpolate_point(line, (offsets + shift).clip(0, line.length)))
        for shift in (-half_chord, 0, half_chord)
    )
    normals = (after - before)[:, ::-1] * (1, -1)
    norms = np.hypot(*normals.T)
    inside = (np.abs(points - points.clip(0, size)) <= BORDER_TOLERANCE_PX).all(axis=1) & (norms > 0)
    return points[inside].clip(0, size), normals[inside] / norms[inside, None], line.length * float(inside.mean())


def _cast_rays(
    origins: Float64Array,
    directions: Float64Array,
    near_end: BoolArray,
    size: Float64Array,
    grid: BoolArray,
    um_per_px: float,
    cut_off_px: float,
) -> _Side:
    """Sample `grid` along each ray, from its origin to the image border."""
    cosines = np.abs(directions)
    remaining = np.where(directions > 0, size - origins, origins)
    to_borders = np.divide(remaining, cosines, out=np.full_like(remaining, np.inf), where=cosines > 1e-9)
    lengths = to_borders.min(axis=1)
    steps = lengths / _SAMPLE_COUNT
    distances = steps[:, None] * (np.arange(_SAMPLE_COUNT) + 0.5)
    positions = (origins[:, None] + distances[..., None] * directions[:, None]) / size
    columns, rows = (positions.clip(0, 1 - 1e-9) * grid.shape[::-1]).astype(int).transpose(2, 0, 1)
    samples = grid[rows, columns]

    tolerance_px = EDGE_TOLERANCE_UM / um_per_px
    hits = samples.any(axis=1)
    gaps = np.where(hits, samples.argmax(axis=1) * steps, np.inf)
    ends = (_SAMPLE_COUNT - samples[:, ::-1].argmax(axis=1)) * steps
    adjacent = gaps <= tolerance_px
    extents = ends - np.where(adjacent, 0, gaps)
    max_gap_px = MAX_GAP_UM / um_per_px
    relevant = gaps <= max(cut_off_px, max_gap_px)
    oblique = cosines[np.arange(len(cosines)), to_borders.argmin(axis=1)] < MAX_EXIT_COSINE
    truncated = relevant & (lengths - ends <= tolerance_px) & ~(near_end & oblique)
    detached = relevant & ~adjacent
    return _Side(
        area=float(samples.sum(axis=1) @ steps),
        touches_line=bool(adjacent.mean() > 0.5),
        on_glass=bool(np.count_nonzero(gaps <= max_gap_px) <= np.count_nonzero(hits) / 2),
        thickness=float(np.quantile(extents[relevant], 0.25)) if relevant.any() else 0.0,
        depth_to_border=float(extents[truncated].min(initial=np.inf)),
        surface_points=origins[detached] + gaps[detached, None] * directions[detached],
    )
