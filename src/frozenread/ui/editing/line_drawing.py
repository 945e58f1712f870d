"""Rendering of margins, rulers, the unfinished shape and the brush cursor."""

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF

from frozenread.frames.geometry import Line, Point
from frozenread.labels.editor import BRUSHES, OUTLINES, Editor, Tool
from frozenread.labels.margin import MarginDistance
from frozenread.labels.margin_lines import Margin
from frozenread.labels.measurements import format_length
from frozenread.ui.viewer.drawing import Viewport, draw_caption, to_qcolor

MARGIN_COLOR = (110, 255, 90)
_UNASSESSED_COLOR = QColor(255, 150, 20)
_LINE_COLOR = QColor("white")
_OUTLINE_COLOR = QColor(0, 0, 0, 190)


def to_screen(viewport: Viewport, point: Point) -> QPointF:
    """Return the widget position of `point`, (x, y) in image pixels, in `viewport`."""
    return viewport.frame.topLeft() + QPointF(*point) * viewport.zoom


def to_frame(viewport: Viewport, position: QPointF) -> Point:
    """Return the (x, y) in image pixels of the widget `position` in `viewport`."""
    point = (position - viewport.frame.topLeft()) / viewport.zoom
    return point.x(), point.y()


def draw_margin(painter: QPainter, viewport: Viewport, margin: Margin, *, is_proposed: bool = False) -> None:
    """Draw `margin` with `painter` in `viewport`, edged in its ink's colour, and dashed if `is_proposed`."""
    points = [to_screen(viewport, point) for point in margin.points]
    pen = QPen(to_qcolor(MARGIN_COLOR), 2 if is_proposed else 3)
    pen.setStyle(Qt.PenStyle.DashLine if is_proposed else Qt.PenStyle.SolidLine)
    _draw_line(painter, points, pen, to_qcolor(margin.ink_color) if margin.ink_color else _OUTLINE_COLOR)


def draw_margin_name(painter: QPainter, viewport: Viewport, margin: Margin) -> None:
    """Draw the name of `margin` with `painter`, at the first of its vertices that is visible in `viewport`."""
    points = (to_screen(viewport, point) for point in margin.points)
    if (anchor := next(filter(viewport.screen.contains, points), None)) is not None:
        _draw_caption_above(painter, viewport, anchor, margin.name)


def draw_unassessed_stretches(painter: QPainter, viewport: Viewport, distance: MarginDistance) -> None:
    """Draw the unassessed stretches of `distance` with `painter` in `viewport`."""
    for stretch in distance.unassessed_stretches:
        # Dotted as well as amber, so that it does not differ from the margin by colour alone.
        pen = QPen(_UNASSESSED_COLOR, 4, Qt.PenStyle.DotLine)
        _draw_line(painter, [to_screen(viewport, point) for point in stretch], pen, QColor("black"))


def draw_length(painter: QPainter, viewport: Viewport, line: Line, text: str, *, dashed: bool = False) -> None:
    """Draw `line`, two (x, y) in image pixels, and its caption `text` with `painter` in `viewport`.

    The line has end markers, and is optionally `dashed`.
    """
    start, end = (to_screen(viewport, point) for point in line)
    _draw_line(painter, [start, end], QPen(_LINE_COLOR, 2, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine))
    for point in (start, end):
        _draw_ring(painter, point, 3)
    _draw_caption_above(painter, viewport, (start + end) / 2, text)


def draw_tool(
    painter: QPainter, viewport: Viewport, editor: Editor, pointer: QPointF | None, um_per_px: float | None
) -> None:
    """Draw the unfinished shape of `editor` up to `pointer`, and its tool's cursor, with `painter` in `viewport`.

    With `pointer` None, a ring marks the position of the keyboard click. `um_per_px` scales the ruler's caption.
    """
    if editor.tool is Tool.MOVE:
        return
    cursor = viewport.screen.center() if pointer is None else pointer
    if editor.vertices and editor.tool is Tool.RULER:
        line = editor.vertices[0], to_frame(viewport, cursor)
        draw_length(painter, viewport, line, format_length(line, um_per_px))
    elif editor.vertices:
        vertices = [to_screen(viewport, point) for point in editor.vertices]
        _draw_line(
            painter, [*vertices, cursor], QPen(_LINE_COLOR if editor.tool in OUTLINES else to_qcolor(MARGIN_COLOR), 2)
        )
        _draw_ring(painter, vertices[0], 5)
    if editor.tool in BRUSHES:
        _draw_ring(painter, cursor, editor.brush_px / 2)
    elif pointer is None:
        _draw_ring(painter, cursor, 4)


def _draw_caption_above(painter: QPainter, viewport: Viewport, anchor: QPointF, text: str) -> None:
    # Clamp the caption to the pane: margins often run along its edge, where the first digits would be clipped.
    half_width = painter.fontMetrics().horizontalAdvance(text) / 2 + 14
    if viewport.screen.contains(anchor):
        anchor = QPointF(min(max(anchor.x(), half_width), viewport.screen.width() - half_width), max(anchor.y(), 34))
    area = QRectF(anchor.x() - half_width, anchor.y() - 60, 2 * half_width, 60)
    draw_caption(painter, text, area, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom)


def _draw_line(painter: QPainter, points: list[QPointF], pen: QPen, outline_color: QColor = _OUTLINE_COLOR) -> None:
    for stroke in (QPen(outline_color, pen.widthF() + 2), pen):
        painter.setPen(stroke)
        painter.drawPolyline(QPolygonF(points))


def _draw_ring(painter: QPainter, center: QPointF, radius: float) -> None:
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(_OUTLINE_COLOR, 3), QPen(_LINE_COLOR, 1.2)):
        painter.setPen(pen)
        painter.drawEllipse(center, radius, radius)
