"""Translation of pointer presses, drags and releases into edits of an annotation, for each tool."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from itertools import pairwise

import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Box, Point, compute_polyline_distance, rasterize_polygon, rasterize_stroke
from frozenread.labels.annotation import Annotation
from frozenread.labels.margin import MIN_LENGTH_PX
from frozenread.labels.margin_lines import Margin, extend_line, is_closed, pull_line, redraw_stretch, remove_stretch
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.labels.superpixels import Superpixels

_HIT_RADIUS_PX = 8
"""In screen pixels: the hit-test tolerance of a line, and the longest drag that counts as a click."""
_MIN_PULL_RADIUS_PX = 40
"""In screen pixels: the least length of line, on each side, that follows a dragged point of a margin."""
_MAX_SEGMENT_PX = 400
"""A longer brush move is split into segments, since a diagonal one costs time quadratic in its length."""


class Tool(Enum):
    MOVE = auto()
    BRUSH = auto()
    ERASER = auto()
    POLYGON = auto()
    FILL = auto()
    SUPERPIXELS = auto()
    UNASSESSABLE = auto()
    ACCEPT = auto()
    REJECT = auto()
    RULER = auto()
    MARGIN = auto()


BRUSHES = Tool.BRUSH, Tool.ERASER
OUTLINES = Tool.POLYGON, Tool.UNASSESSABLE
_VERTEX_TOOLS = *OUTLINES, Tool.RULER, Tool.MARGIN


class Editor:
    """The tool state for one annotation. `vertices` holds an unfinished shape, drawn by clicks or in one drag."""

    def __init__(self, annotation: Annotation, tool: Tool) -> None:
        self.annotation = annotation
        self.tool = tool
        self.vertices: list[Point] = []
        self.zoom = 1.0
        """Screen pixels per image pixel."""
        self.brush_px = 24
        """The brush's diameter on screen, so that zooming in gives finer work."""
        self.superpixels: Superpixels | None = None
        self._pending_clicks: list[Callable[[Superpixels], None]] = []
        self._value = CANCER
        self._gesture = object()
        self._last_point: Point | None = None
        self._is_single_drag = False
        self.proposed_margins: Sequence[Margin] = ()
        """Candidates that are shown but not confirmed. Correcting one with a drag adds it to the annotation."""

    def select_tool(self, tool: Tool) -> None:
        if tool is not self.tool:
            try:
                self.finish_shape()
            finally:
                # The tool changes even if the unfinished shape is rejected.
                self.tool, self._last_point = tool, None

    def handle_press(self, point: Point, *, remove: bool = False) -> None:
        """Apply the tool at `point`, (x, y) in image pixels. With `remove`, it erases instead of adding."""
        if self.tool is Tool.MOVE:
            return
        self.annotation.check_unlocked()
        tool_value = NOT_ASSESSED if self.tool is Tool.UNASSESSABLE else CANCER
        if not self.vertices:
            self._value = NOT_CANCER if remove or self.tool is Tool.ERASER else tool_value
        self._gesture = object()
        if self.tool is Tool.FILL:
            self.annotation.fill_region(point, self._value)
        elif self.tool in (Tool.ACCEPT, Tool.REJECT):
            apply_decision = self.annotation.accept_focus if self.tool is Tool.ACCEPT else self.annotation.reject_focus
            if not apply_decision(point):
                raise FrozenReadError("There is no focus there; click inside an outline.")
        elif remove and self.tool is Tool.RULER and not self.vertices:
            self._remove_ruler(point)
        elif self.tool in _VERTEX_TOOLS:
            self._add_vertex(point)
        else:
            self._last_point = point
            self.handle_drag(point)

    def handle_double_click(self, point: Point, *, remove: bool = False) -> None:
        """Handle the second press of a double click: finish a shape, and never repeat an accept or reject."""
        if self.tool in _VERTEX_TOOLS:
            self.finish_shape()
        elif self.tool not in (Tool.ACCEPT, Tool.REJECT):
            self.handle_press(point, remove=remove)

    def handle_drag(self, point: Point) -> None:
        if self._last_point is None:
            return
        if self.tool in BRUSHES:
            segment_count = max(1, math.ceil(math.dist(self._last_point, point) / _MAX_SEGMENT_PX))
            for start, end in pairwise(np.linspace(self._last_point, point, segment_count + 1).tolist()):
                region = rasterize_stroke(start, end, self.brush_px / self.zoom, self.annotation.shape)
                self.annotation.paint_region(region, self._value, gesture=self._gesture)
        elif self.tool is Tool.SUPERPIXELS:
            self._pending_clicks.append(
                partial(self._paint_superpixels, self._last_point, point, self._value, self._gesture)
            )
            self.set_superpixels(self.superpixels)
        elif self._is_near(point, self._last_point):
            return
        elif self.tool is not Tool.RULER:
            self.vertices.append(self._clamp_point(point))
        self._last_point = point

    def handle_release(self, point: Point) -> None:
        if self._last_point is not None and self.vertices and self._is_single_drag:
            dragged = len(self.vertices) > 1 or not self._is_near(point, self.vertices[0])
            if dragged:
                self.vertices.append(self._clamp_point(point))
            if self.tool is Tool.MARGIN and (dragged or self._value == NOT_CANCER):
                self._apply_margin_stroke(self.cancel_shape())
            elif dragged:
                self.finish_shape()
        self._last_point = None

    def finish_shape(self) -> None:
        """Commit `vertices` as an edit, or discard them if they are too few for the tool's shape."""
        points = self.cancel_shape()
        if self.tool in OUTLINES and len(points) >= 3:
            self.annotation.paint_region(rasterize_polygon(points, self.annotation.shape), self._value)
        elif self.tool is Tool.MARGIN and len(set(points)) >= 2 and self._value != NOT_CANCER:
            self.annotation.add_margin(points)
        elif self.tool is Tool.RULER and len(set(points)) >= 2:
            self.annotation.set_rulers([*self.annotation.rulers, (points[0], points[-1])])

    def cancel_shape(self) -> list[Point]:
        """Clear `vertices`, and return their previous value."""
        points, self.vertices, self._last_point = self.vertices, [], None
        return points

    @property
    def has_pending_clicks(self) -> bool:
        """Whether clicks are queued until `set_superpixels` is called."""
        return bool(self._pending_clicks)

    @property
    def can_undo(self) -> bool:
        return bool(self.vertices) or self.has_pending_clicks or self.annotation.can_undo

    def undo(self) -> None:
        """Remove the last vertex, or else the pending clicks, or else undo the last edit."""
        self._last_point = None
        if self.vertices:
            self.vertices.pop()
        elif self._pending_clicks:
            self._pending_clicks.clear()
        else:
            self.annotation.undo()

    def set_superpixels(self, superpixels: Superpixels | None) -> None:
        """Set `superpixels` and apply the queued clicks. While it is None, clicks are queued."""
        self.superpixels = superpixels
        while superpixels and self._pending_clicks:
            self._pending_clicks.pop(0)(superpixels)

    def _paint_superpixels(
        self, start: Point, end: Point, value: int, gesture: object, superpixels: Superpixels
    ) -> None:
        for region in superpixels.select_along_line(start, end):
            self.annotation.paint_region(region, value, gesture=gesture)

    def _add_vertex(self, point: Point) -> None:
        point = self._clamp_point(point)
        if self.tool in OUTLINES and len(self.vertices) >= 3 and self._is_near(point, self.vertices[0]):
            self.finish_shape()
            return
        self._is_single_drag, self._last_point = not self.vertices, point
        self.vertices.append(point)
        if self.tool is Tool.RULER and len(self.vertices) == 2:
            self.finish_shape()

    def _apply_margin_stroke(self, stroke: list[Point]) -> None:
        """Correct the margin on which `stroke` starts, or else add `stroke` as a new margin."""
        start, end = stroke[0], stroke[-1]
        candidates = [
            margin for margin in (*self.annotation.margins, *self.proposed_margins) if self._is_on(margin.points, start)
        ]
        margin = min(candidates, key=lambda each: compute_polyline_distance(each.points, start), default=None)
        if self._value == NOT_CANCER:
            if margin:
                self._erase_margin(margin, stroke)
        elif margin is None:
            self.annotation.add_margin(stroke)
        else:
            line = margin.points
            if self._is_on(line, end):
                line = redraw_stretch(line, stroke)
            elif not is_closed(line) and (self._is_near(start, line[0]) or self._is_near(start, line[-1])):
                line = extend_line(line, stroke)
            else:
                line = pull_line(line, start, end, _MIN_PULL_RADIUS_PX / self.zoom)
            self.annotation.replace_margin(margin, [replace(margin, points=line)])

    def _erase_margin(self, margin: Margin, stroke: list[Point]) -> None:
        """Remove all of `margin` after a click, or the stretch that `stroke` spans after a drag."""
        remainders = remove_stretch(margin.points, stroke) if len(stroke) > 1 else []
        min_size = max(MIN_LENGTH_PX, _HIT_RADIUS_PX / self.zoom)
        kept = [line for line in remainders if math.hypot(*np.ptp(line, axis=0)) >= min_size]
        self.annotation.replace_margin(margin, [replace(margin, points=line) for line in kept])

    def _remove_ruler(self, point: Point) -> None:
        self.annotation.set_rulers([line for line in self.annotation.rulers if not self._is_on(line, point)])

    def _is_on(self, line: Sequence[Point], point: Point) -> bool:
        return compute_polyline_distance(line, point) * self.zoom <= _HIT_RADIUS_PX

    def _is_near(self, point: Point, other: Point) -> bool:
        return math.dist(point, other) * self.zoom <= _HIT_RADIUS_PX

    def _clamp_point(self, point: Point) -> Point:
        """Clamp a ruler's point to the frame. Clamping an outline or a margin would bend it along the border."""
        if self.tool is not Tool.RULER:
            return point
        bounds = Box.from_shape(self.annotation.shape)
        return min(max(point[0], 0), bounds.right), min(max(point[1], 0), bounds.bottom)
