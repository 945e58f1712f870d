"""Points, boxes and rasterized regions in pixel coordinates."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from frozenread.frames.polygons import rasterize_polygons
from frozenread.typing import BoolArray, Shape

Point = tuple[float, float]
"""x and y in the frame's pixels; (0, 0) is the top-left corner of the first pixel, as in GeoJSON."""


class Box(NamedTuple):
    """A half-open rectangle of pixels: rows `top` to `bottom` and columns `left` to `right`."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def from_shape(cls, shape: Shape) -> Box:
        return cls(0, 0, *shape)

    @classmethod
    def from_points(cls, points: Sequence[Point], padding: float = 0) -> Box:
        """Return the smallest box that contains `points`, extended by `padding` pixels on each side."""
        xs, ys = zip(*points, strict=True)
        top, left = math.floor(min(ys) - padding), math.floor(min(xs) - padding)
        return cls(top, left, math.floor(max(ys) + padding) + 1, math.floor(max(xs) + padding) + 1)

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def contains_point(self, point: Point) -> bool:
        return self.left <= point[0] < self.right and self.top <= point[1] < self.bottom

    def get_slices_in(self, outer: Box) -> tuple[slice, slice]:
        """Return the slices that select this box from an array whose extent is `outer`."""
        top, left = outer.top, outer.left
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)

    def __and__(self, other: Box) -> Box:
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Box(top, left, max(top, min(self.bottom, other.bottom)), max(left, min(self.right, other.right)))

    def split(self, block_shape: Shape) -> Iterator[Box]:
        """Yield, in row-major order, the intersections with a grid of `block_shape` cells whose origin is (0, 0)."""
        height, width = block_shape
        if min(self.shape) > 0:
            for top in range(self.top // height * height, self.bottom, height):
                for left in range(self.left // width * width, self.right, width):
                    yield self & Box(top, left, top + height, left + width)

    def scale(self, factor: int) -> Box:
        """Return the same area on a grid that is `factor` times finer."""
        return Box(*(edge * factor for edge in self))

    def rescale(self, shape: Shape, new_shape: Shape) -> Box:
        """Return the smallest box that covers this one when its grid of `shape` is resized to `new_shape`."""
        (height, width), (new_height, new_width) = shape, new_shape
        bottom, right = -(-self.bottom * new_height // height), -(-self.right * new_width // width)
        return Box(self.top * new_height // height, self.left * new_width // width, bottom, right)

    def expand(self, padding: int) -> Box:
        """Return this box extended by `padding` pixels on each side."""
        return Box(self.top - padding, self.left - padding, self.bottom + padding, self.right + padding)


Line = tuple[Point, Point]


@dataclass(frozen=True, eq=False)
class Region:
    """A set of pixels, given as a bounding `box` and a `mask` of that box's shape."""

    box: Box
    mask: BoolArray

    def contains_point(self, point: Point) -> bool:
        return self.box.contains_point(point) and bool(
            self.mask[int(point[1]) - self.box.top, int(point[0]) - self.box.left]
        )


def rasterize_stroke(start: Point, end: Point, diameter: float, shape: Shape) -> Region:
    """Rasterize a round brush of `diameter` px moved from `start` to `end`, clipped to an image of `shape`.

    A pixel is included if the brush covers its centre.
    """
    radius = max(diameter / 2, math.sqrt(0.5))  # the minimum that always covers one pixel centre
    box = Box.from_points([start, end], radius) & Box.from_shape(shape)
    x = np.arange(box.left, box.right, dtype=np.float32) + (0.5 - start[0])
    y = np.arange(box.top, box.bottom, dtype=np.float32)[:, None] + (0.5 - start[1])
    length = math.dist(start, end)
    cos, sin = ((end[0] - start[0]) / length, (end[1] - start[1]) / length) if length else (1.0, 0.0)
    along, across = x * cos + y * sin, y * cos - x * sin
    along -= along.clip(0, length)
    return Region(box, along * along + across * across <= radius * radius)


def compute_polyline_distance(line: Sequence[Point], point: Point) -> float:
    """Return the distance in pixels from `point` to the polyline `line`, which has two or more vertices."""
    closed_contour = np.array([*line, *line[::-1]], np.float32)
    return abs(cv2.pointPolygonTest(closed_contour, point, measureDist=True))


def rasterize_polygon(corners: Sequence[Point], shape: Shape) -> Region:
    """Return the pixels of an image of `shape` whose centres lie inside the polygon with vertices `corners`."""
    (rows, columns), mask = rasterize_polygons([np.array(corners, np.float64)], shape)
    return Region(Box(int(rows.start), int(columns.start), int(rows.stop), int(columns.stop)), mask)


def find_connected_region(
    point: Point, shape: Shape, get_mask: Callable[[Box], BoolArray], *, diagonal: bool
) -> Region:
    """Find the connected component that contains `point`.

    Parameters
    ----------
    point : Point
        Seed position, which must lie in the foreground.
    shape : Shape
        Height and width of the image.
    get_mask : callable
        Returns a new foreground mask for a box. It is called with boxes of increasing size, so the cost depends on the
        size of the component and not of the image.
    diagonal : bool
        Use 8-connectivity instead of 4-connectivity.
    """
    image_box, padding = Box.from_shape(shape), 256
    while True:
        window = Box.from_points([point], padding) & image_box
        flooded = get_mask(window).view(np.uint8)
        seed = int(point[0]) - window.left, int(point[1]) - window.top
        *_, (x, y, width, height) = cv2.floodFill(flooded, None, seed, (2,), flags=8 if diagonal else 4)
        box = Box(window.top + y, window.left + x, window.top + y + height, window.left + x + width)
        if all(edge != limit or limit == end for edge, limit, end in zip(box, window, image_box, strict=True)):
            return Region(box, flooded[box.get_slices_in(window)] == 2)
        padding *= 6
