"""The navigator: a thumbnail of the whole slide that shows and moves the visible area."""

from qtpy.QtCore import QPointF, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.session.viewer_state import ViewerState
from frozenread.ui.viewer.camera import LinkedCamera
from frozenread.ui.viewer.drawing import to_qcolor
from frozenread.ui.viewer.pane import Pane
from frozenread.ui.widgets.qimage import convert_array_to_qimage

MAX_SIZE = QSize(140, 140)
MIN_SIDE = 24
INSET = 6
MARKER_RADIUS = 2.5


class Navigator(QWidget):
    """Shown at the top left of `pane` while part of a slide is out of view. A click or drag centres `camera` there."""

    def __init__(self, pane: Pane, state: ViewerState, camera: LinkedCamera) -> None:
        super().__init__(pane.canvas)
        self._pane, self._state, self._camera = pane, state, camera
        self._thumbnail = QImage()
        self._is_allowed = True
        self.setAccessibleName("Navigator")
        self.setToolTip("The whole slide. Click or drag to move the view")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.move(INSET, INSET)
        self.hide()
        state.image_changed.connect(self._load_thumbnail)
        state.changed.connect(self._update_visibility)
        pane.view_changed.connect(self._update_visibility)

    def set_allowed(self, is_allowed: bool) -> None:
        self._is_allowed = is_allowed
        self._update_visibility()

    def paintEvent(self, event: QPaintEvent) -> None:
        viewport, reading = self._pane.viewport, self._state.reading
        if viewport is None:
            return
        bounds, frame = QRectF(self.rect()), viewport.frame

        def map_from_screen(point: QPointF) -> QPointF:
            offset = point - frame.topLeft()
            return QPointF(offset.x() * bounds.width() / frame.width(), offset.y() * bounds.height() / frame.height())

        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(bounds, self._thumbnail)
            painter.setPen(QColor("black"))
            painter.setBrush(to_qcolor(CANCER_COLOR))
            for deposit in reading.deposits if reading else ():
                center = viewport.map_box(deposit.x, deposit.y, deposit.width, deposit.height).center()
                painter.drawEllipse(map_from_screen(center), MARKER_RADIUS, MARKER_RADIUS)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(bounds)
            visible = QRectF(map_from_screen(viewport.screen.topLeft()), map_from_screen(viewport.screen.bottomRight()))
            for pen in (QPen(QColor("black"), 3), QPen(QColor("white"), 1)):
                painter.setPen(pen)
                painter.drawRect(visible.adjusted(-1, -1, 1, 1).intersected(bounds))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton and (viewport := self._pane.viewport):
            x = min(max(event.position().x() / self.width(), 0), 1)
            y = min(max(event.position().y() / self.height(), 0), 1)
            self._camera.center_on_point(x * viewport.shape[1], y * viewport.shape[0])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        # An ignored event would propagate to the canvas, and reach its editing tool.
        event.accept()

    def _load_thumbnail(self) -> None:
        if field := self._state.field:
            self._thumbnail = convert_array_to_qimage(field.thumbnail)
            size = self._thumbnail.size().scaled(MAX_SIZE, Qt.AspectRatioMode.KeepAspectRatio)
            self.resize(size.expandedTo(QSize(MIN_SIDE, MIN_SIDE)))

    def _update_visibility(self) -> None:
        field, viewport = self._state.field, self._pane.viewport
        is_cropped = viewport is not None and not viewport.screen.adjusted(-2, -2, 2, 2).contains(viewport.frame)
        self.setVisible(self._is_allowed and is_cropped and field is not None and field.record.slide is not None)
        self.update()
