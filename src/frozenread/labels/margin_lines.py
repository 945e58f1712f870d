"""Named margin lines, and the geometry of correcting one with a drag."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frozenread.frames.geometry import Point

type Polyline = tuple[Point, ...]
type Color = tuple[int, int, int]

DEFAULT_NAME = "Margin"
MAX_NAME_LENGTH = 40
_PULL_SAMPLE_COUNT = 24
_COVERAGE_SAMPLE_COUNT = 50
_COVERAGE_TOLERANCE = 0.02
"""The distance within which a margin runs along a proposal, as a fraction of the proposal's length."""


@dataclass(frozen=True)
class Margin:
    """A resection margin: a line through two or more (x, y) `points` in image pixels."""

    name: str
    points: Polyline
    ink_color: Color | None = None
    """The 8-bit RGB of the ink along it; None for a line that was not proposed from ink."""

    def to_summary(self) -> dict[str, Any]:
        """Return the margin as JSON values, with the keys of the stored and exported formats."""
        return {"name": self.name, "points": self.points, "ink_color": self.ink_color}

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Margin:
        """Invert `to_summary`. A malformed `summary` raises ValueError, KeyError or TypeError."""
        ink_color = None
        if summary["ink_color"] is not None:
            red, green, blue = map(int, summary["ink_color"])
            ink_color = red, green, blue
        return cls(str(summary["name"]), to_polyline(summary["points"]), ink_color)


def to_polyline(coordinates: Iterable[Iterable[float]]) -> Polyline:
    """Convert `coordinates`, pairs of numbers, to a hashable line."""
    return tuple((float(x), float(y)) for x, y in coordinates)


def make_unique_name(name: str, margins: Iterable[Margin]) -> str:
    """Return `name`, with the lowest number from 2 appended if one of `margins` already has it."""
    taken = {margin.name.casefold() for margin in margins}
    candidates = itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate.casefold() not in taken)


def is_closed(points: Sequence[Point]) -> bool:
    """Return True if the line through `points` is a ring."""
    return points[0] == points[-1]


def is_covered(proposal: Margin, margins: Iterable[Margin]) -> bool:
    """Return True if one of `margins` has the name of `proposal`, or if together they run along most of it."""
    import shapely

    margins = list(margins)
    if not margins or any(margin.name == proposal.name for margin in margins):
        return bool(margins)
    line = shapely.LineString(proposal.points)
    samples = shapely.line_interpolate_point(line, np.linspace(0, 1, _COVERAGE_SAMPLE_COUNT), normalized=True)
    distances = shapely.distance(samples, shapely.MultiLineString([margin.points for margin in margins]))
    return bool(np.median(distances) <= _COVERAGE_TOLERANCE * line.length)


def redraw_stretch(points: Sequence[Point], stroke: Sequence[Point]) -> Polyline:
    """Return the line `points` with the stretch between the two ends of `stroke` replaced by `stroke`.

    Of a ring's two stretches, the one nearer to the stroke is replaced.
    """
    kept = remove_stretch(points, stroke)
    if is_closed(points):
        (rest,) = kept
        is_forward = math.dist(rest[-1], stroke[0]) <= math.dist(rest[-1], stroke[-1])
        return *rest, *(stroke if is_forward else stroke[::-1]), rest[0]
    before, _, after, is_forward = _split_line(points, stroke)
    return *before, *(stroke if is_forward else stroke[::-1]), *after


def remove_stretch(points: Sequence[Point], stroke: Sequence[Point]) -> list[Polyline]:
    """Return what remains of the line `points` without the stretch between the two ends of `stroke`.

    A ring loses the stretch nearer to the stroke, and becomes one open line. A remainder may be a single point.
    """
    import shapely

    before, between, after, _ = _split_line(points, stroke)
    if not is_closed(points):
        return [before, after]
    target, outside = shapely.LineString(stroke), (*after, *before[1:])
    return [max(between, outside, key=lambda part: shapely.hausdorff_distance(shapely.MultiPoint(part), target))]


def extend_line(points: Sequence[Point], stroke: Sequence[Point]) -> Polyline:
    """Return the open line `points`, continued by `stroke` from the end that is nearer to its start."""
    if math.dist(points[0], stroke[0]) < math.dist(points[-1], stroke[0]):
        return *stroke[:0:-1], *points
    return *points, *stroke[1:]


def pull_line(points: Sequence[Point], start: Point, end: Point, min_radius: float) -> Polyline:
    """Return the line `points` with its point nearest to `start` moved to `end`.

    The displacement falls to zero along the line, as a raised cosine, at twice its length or `min_radius` pixels.
    """
    import shapely

    line = shapely.LineString(points)
    center = line.project(shapely.Point(start))
    shift = np.subtract(end, line.interpolate(center).coords[0])
    radius = max(2 * math.hypot(*shift), min_radius)
    added = center + np.linspace(-radius, radius, 2 * _PULL_SAMPLE_COUNT + 1)
    added = added % line.length if is_closed(points) else added.clip(0, line.length)
    offsets = np.union1d(_compute_offsets(points), added)
    distances = np.abs(offsets - center)
    if is_closed(points):
        distances = np.minimum(distances, line.length - distances)
    weights = (1 + np.cos(np.pi * np.minimum(distances / radius, 1))) / 2
    moved = to_polyline(
        shapely.get_coordinates(shapely.line_interpolate_point(line, offsets)) + weights[:, None] * shift
    )
    return (*moved[:-1], moved[0]) if is_closed(points) else moved


def _split_line(points: Sequence[Point], stroke: Sequence[Point]) -> tuple[Polyline, Polyline, Polyline, bool]:
    """Return the parts of a line before, between and after the ends of `stroke`, and whether both run the same way."""
    import shapely
    from shapely.ops import substring

    line = shapely.LineString(points)
    start, end = (line.project(shapely.Point(point)) for point in (stroke[0], stroke[-1]))
    offsets = 0, min(start, end), max(start, end), line.length
    before, between, after = (to_polyline(substring(line, *span).coords) for span in itertools.pairwise(offsets))
    return before, between, after, start <= end


def _compute_offsets(points: Sequence[Point]) -> list[float]:
    """Return the distance of each of `points` from the first, along the line."""
    return [0.0, *itertools.accumulate(itertools.starmap(math.dist, itertools.pairwise(points)))]
