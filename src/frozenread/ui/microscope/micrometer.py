"""The widget for drawing a line on an image of a stage micrometer."""

import math

import cv2
import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPen

from frozenread.frames.geometry import Point
from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.ui.microscope.live_view import FrameView
from frozenread.ui.viewer.drawing import Viewport, to_qcolor
from frozenread.ui.widgets.qimage import convert_array_to_qimage

HANDLE_RADIUS_PT = 10
TICK_PT = 12
MAGNIFIER_PX = 41
MAGNIFIER_ZOOM = 4


class MicrometerView(FrameView):
    """Drag to draw the line or to move one end. A magnifier shows the pixels under the dragged end."""

    drawn = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.line: tuple[Point, Point] | None = None
        """In frame pixels, (x, y); the second end is the one being moved."""
        self._dragging = False
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setToolTip("Drag from one tick of the stage micrometer to the same edge of a far one")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (viewport := self.viewport) is None:
            return
        point = _get_frame_point(viewport, event)
        anchor = point
        for end, other in (self.line, self.line[::-1]) if self.line else ():
            if math.dist(end, point) * viewport.zoom < HANDLE_RADIUS_PT:
                anchor = other
        self.line, self._dragging = (anchor, point), True
        self.update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._dragging and self.line and (viewport := self.viewport):
            self.line = self.line[0], _get_frame_point(viewport, event)
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        if self._dragging:
            self._dragging = False
            self.drawn.emit()

    def draw_overlay(self, painter: QPainter, viewport: Viewport) -> None:
        if self.line is None:
            return
        line = QLineF(*(viewport.map_point(*end) for end in self.line))
        angle = math.radians(line.angle())
        normal = QPointF(math.sin(angle), math.cos(angle)) * TICK_PT
        _draw_lines(painter, [line, *(QLineF(end - normal, end + normal) for end in (line.p1(), line.p2()))])
        if self._dragging and self.frame:
            pixels = np.asarray(
                cv2.getRectSubPix(self.frame.pixels, (MAGNIFIER_PX, MAGNIFIER_PX), self.line[1]), np.uint8
            )
            side = MAGNIFIER_PX * MAGNIFIER_ZOOM
            magnifier = QRectF(self.width() - side if line.x2() < self.width() / 2 else 0, 0, side, side)
            painter.drawImage(magnifier, convert_array_to_qimage(pixels))
            _draw_lines(painter, [QLineF(magnifier.center() - normal * 3, magnifier.center() + normal * 3)])


def _get_frame_point(viewport: Viewport, event: QMouseEvent) -> Point:
    point = (event.position() - viewport.origin) / viewport.zoom
    height, width = viewport.shape
    return min(max(point.x(), 0), width - 1), min(max(point.y(), 0), height - 1)


def _draw_lines(painter: QPainter, lines: list[QLineF]) -> None:
    for pen in (QPen(QColor("black"), 3), QPen(to_qcolor(CANCER_COLOR), 1)):
        painter.setPen(pen)
        painter.drawLines(lines)
