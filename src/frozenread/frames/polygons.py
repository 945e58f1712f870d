"""Exact conversion between masks and polygons that follow pixel edges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from frozenread.typing import BoolArray, Shape

Ring = NDArray[np.float64]
"""(points, 2): x and y, where pixel (0, 0) spans 0 to 1 in both."""
Polygon = Sequence[Ring]
"""The exterior ring, followed by the holes."""


def trace_polygons(mask: BoolArray) -> list[Polygon]:
    """Return closed polygons that exactly cover the (H, W) `mask` and are valid by the OGC rules, as QuPath requires.

    Pixels that touch only at a corner belong to separate polygons, and no ring touches itself.
    """
    padded = np.pad(mask.view(np.uint8), 1)
    steps = padded[:, 1:] - padded[:, :-1]
    rows, columns = np.divmod(np.flatnonzero(steps[1:] != steps[:-1]), steps.shape[1])
    regions = cv2.connectedComponents(padded, connectivity=4)[1]
    up_left, up_right, down_left, down_right = (regions[rows + y, columns + x] for y in (0, 1) for x in (0, 1))

    # Two corners meet where pixels touch diagonally. Corners 2n and 2n + 1 then end one horizontal edge.
    diagonal = ((up_left == 0) == (down_right == 0)) & ((up_right == 0) == (down_left == 0))
    corner = np.repeat(np.arange(len(rows)), 1 + diagonal)
    on_right = np.diff(corner, prepend=-1) == 0
    # At such a vertex the rings enclose the two foreground pixels, or the two background pixels if the foreground ones
    # belong to the same region.
    right_goes_up = np.where(up_left > 0, up_left == down_right, up_right != down_left)
    by_column = np.lexsort((on_right != right_goes_up[corner], rows[corner], columns[corner]))
    vertical_neighbors = np.empty_like(corner)
    vertical_neighbors[by_column] = by_column.reshape(-1, 2)[:, ::-1].ravel()

    points = np.column_stack([columns, rows])[corner].astype(np.float64)
    region_ids = np.maximum(up_right, down_right)[corner]
    polygons: dict[int, list[Ring]] = defaultdict(list)
    for ring in _iterate_rings(vertical_neighbors.tolist()):
        # A region's exterior ring precedes its holes, which have the opposite winding order in GeoJSON.
        rings = polygons[region_ids[ring[0]]]
        rings.append(points[ring[::-1] if rings else ring])
    return list(polygons.values())


def _iterate_rings(vertical_neighbors: list[int]) -> Iterator[list[int]]:
    """Yield each closed ring's corner indices, from the top left, alternating horizontal and vertical edges."""
    visited = [False] * (len(vertical_neighbors) // 2)
    for edge in range(len(visited)):
        ring: list[int] = []
        corner = 2 * edge
        while not visited[corner // 2]:
            visited[corner // 2] = True
            ring += corner, corner ^ 1
            corner = vertical_neighbors[corner ^ 1]
        if ring:
            yield [*ring, corner]


def compute_ring_area(ring: Ring) -> float:
    """Return the area in px² enclosed by the (N, 2) `ring`."""
    return float(cv2.contourArea(ring.astype(np.float32)))


def rasterize_polygons(polygon: Polygon, shape: Shape) -> tuple[tuple[slice, slice], BoolArray]:
    """Return the slices of `polygon` in an image of `shape`, and the mask of pixels whose centres lie inside it.

    OpenCV and Pillow also fill every pixel that an edge crosses, which would dilate labels on each import.
    """
    start, end = np.concatenate(polygon), np.concatenate([np.roll(ring, -1, axis=0) for ring in polygon])
    first, last = (np.ceil(points - 0.5).clip(0, shape[::-1]).astype(np.intp) for points in (start, end))
    (left, top), (right, bottom) = first.min(axis=0), first.max(axis=0)
    rows_crossed = np.abs(last[:, 1] - first[:, 1])
    edge = np.repeat(np.arange(len(start)), rows_crossed)
    rows = np.arange(len(edge)) + (np.minimum(first, last)[:, 1] - rows_crossed.cumsum() + rows_crossed)[edge]
    (x, y), (dx, dy) = start[edge].T, (end - start)[edge].T
    columns = np.ceil(x + (rows + 0.5 - y) * dx / dy - 0.5).clip(left, right).astype(np.intp)
    crossings = np.zeros((bottom - top, right - left + 1), np.bool_)
    np.logical_xor.at(crossings, (rows - top, columns - left), True)
    return np.s_[top:bottom, left:right], np.logical_xor.accumulate(crossings[:, :-1], axis=1)
