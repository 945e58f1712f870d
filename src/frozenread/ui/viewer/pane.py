"""A napari canvas without napari's controls, under a transparent overlay for outlines."""

from collections.abc import Callable

from napari.components import ViewerModel
from napari.qt import QtViewer
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt, QTimer, Signal
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtWidgets import QSizePolicy, QWidget
from superqt import QElidingLabel

from frozenread.notices import SYNTHETIC
from frozenread.session.viewer_state import DisplayImage, ViewerState
from frozenread.ui.viewer.drawing import Viewport, draw_caption, draw_scale_bar
from frozenread.ui.viewer.tissue_layers import TissueLayers
from frozenread.ui.widgets.controls import escape_tooltip, make_column, make_label, make_row

Painter = Callable[[QPainter, Viewport], None]

DETAIL_DELAY_MS = 80
HEADER_HEIGHT = 32
NOTE_HEIGHT = 18


class Pane(QWidget):
    """World coordinates are the frame's pixels."""

    resized = Signal()
    view_changed = Signal()
    view_settled = Signal()
    """The view has been still for `DETAIL_DELAY_MS`."""

    def __init__(self, title: str, state: ViewerState) -> None:
        super().__init__()
        self.drawings: list[Painter] = []
        self.state = state
        state.overlays_toggled.connect(self.redraw)
        self.viewer = ViewerModel(title=title)
        # These would select another layer or zoom in the middle of a stroke; the wheel's zoom is not among them.
        self.viewer.mouse_wheel_callbacks.clear()
        self.viewer.mouse_double_click_callbacks.clear()
        self.viewer.mouse_drag_callbacks.clear()
        self._view = QtViewer(self.viewer)
        self.canvas: QWidget = self._view.canvas.native
        self.tissue = TissueLayers(self.viewer)
        self._overlay = _OverlayWidget(self)
        # By the next turn of the event loop, napari knows the new size too.
        self._resize_timer = QTimer(self, singleShot=True, interval=0)
        self._resize_timer.timeout.connect(self.resized)
        self._resize_timer.timeout.connect(self._on_camera_moved)
        for widget in (self._view, self.canvas):
            widget.setAcceptDrops(False)
            widget.installEventFilter(self)
        self.canvas.setMinimumSize(200, 200)
        self.canvas.setAccessibleName(title)

        self.title = make_label(title, "heading", wrap=False)
        self.title.setFixedHeight(HEADER_HEIGHT)
        self.note = QElidingLabel()
        self.note.setTextFormat(Qt.TextFormat.PlainText)
        self.note.setProperty("role", "small")
        self.note.setFixedHeight(NOTE_HEIGHT)
        self.note.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.header = make_row(self.title, None, gap=2)
        layout = make_column(self.header, gap=0)
        layout.addWidget(self._view, 1)
        layout.addWidget(self.note)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)

        self._detail_timer = QTimer(self, singleShot=True, interval=DETAIL_DELAY_MS)
        self._detail_timer.timeout.connect(self._update_detail)
        self.viewer.scene.camera.events.zoom.connect(self._on_camera_moved)
        self.viewer.scene.camera.events.center.connect(self._on_camera_moved)

    @property
    def viewport(self) -> Viewport | None:
        if self.tissue.image is None:
            return None
        camera, screen = self.viewer.scene.camera, QRectF(self.canvas.rect())
        origin = screen.center() - QPointF(camera.center[-1], camera.center[-2]) * camera.zoom
        return Viewport(self.tissue.image.frame.shape, camera.zoom, origin, screen, self.devicePixelRatioF())

    def show_image(self, image: DisplayImage | None) -> None:
        self.tissue.set_image(image)
        self._on_camera_moved()

    def set_note(self, text: str) -> None:
        self.note.setText(text)
        self.note.setToolTip(escape_tooltip(text))

    def redraw(self) -> None:
        self._overlay.update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease):
            # napari's own keys switch to 3D, delete layers and undo behind our history: pass them by, to the window.
            event.ignore()
            return True
        if event.type() == QEvent.Type.Resize and watched is self.canvas:
            self._overlay.resize(self.canvas.size())
            self._resize_timer.start()
        return False

    def _on_camera_moved(self) -> None:
        self.redraw()
        self._detail_timer.start()
        self.view_changed.emit()

    def _update_detail(self) -> None:
        if viewport := self.viewport:
            self.tissue.update_detail(viewport)
            self.view_settled.emit()


class _OverlayWidget(QWidget):
    """Repainting it leaves the tissue underneath as it was drawn, so a stroke costs no OpenGL frame."""

    def __init__(self, pane: Pane) -> None:
        super().__init__(pane.canvas)
        self._pane = pane
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)

    def paintEvent(self, event: QPaintEvent) -> None:
        viewport, image = self._pane.viewport, self._pane.tissue.image
        if viewport is None or image is None:
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for paint in () if self._pane.state.overlays_hidden else self._pane.drawings:
                painter.save()
                paint(painter, viewport)
                painter.restore()
            draw_scale_bar(painter, viewport, image.frame.um_per_px)
            if image.frame.synthetic:
                draw_caption(
                    painter, SYNTHETIC, viewport.screen, Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop
                )
