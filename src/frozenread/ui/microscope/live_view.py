"""The live image with its cancer outline, its verdict and the destination of captures."""

from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QAction, QCloseEvent, QPainter, QPaintEvent, QResizeEvent
from qtpy.QtWidgets import QBoxLayout, QSizePolicy, QWidget

from frozenread.acquisition.live import LiveFrame
from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.notices import RESEARCH_USE
from frozenread.reading.result import Reading
from frozenread.ui.verdict.card import VerdictCard
from frozenread.ui.viewer.drawing import Viewport, draw_scale_bar
from frozenread.ui.viewer.map_drawing import draw_map
from frozenread.ui.widgets.controls import GAP, make_column, make_label, make_row, make_tool_button, wrap_layout
from frozenread.ui.widgets.qimage import convert_array_to_qimage


class FrameView(QWidget):
    """A whole frame fitted to a widget without OpenGL. One paint event draws it and its overlay, so they match."""

    def __init__(self) -> None:
        super().__init__()
        self.frame: Frame | None = None
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    @property
    def viewport(self) -> Viewport | None:
        if self.frame is None:
            return None
        height, width = self.frame.shape
        zoom = min(self.width() / width, self.height() / height)
        corner = QPointF(round((self.width() - zoom * width) / 2), round((self.height() - zoom * height) / 2))
        origin = corner + QPointF(zoom / 2, zoom / 2)
        return Viewport(self.frame.shape, zoom, origin, QRectF(self.rect()), self.devicePixelRatioF())

    def paintEvent(self, event: QPaintEvent) -> None:
        viewport = self.viewport
        if self.frame is None or viewport is None:
            return
        pixels = resize_image(self.frame.pixels, scale_shape(self.frame.shape, viewport.zoom * viewport.ratio))
        image = convert_array_to_qimage(pixels)
        image.setDevicePixelRatio(viewport.ratio)
        with QPainter(self) as painter:
            painter.drawImage(viewport.frame.topLeft(), image)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.draw_overlay(painter, viewport)

    def draw_overlay(self, painter: QPainter, viewport: Viewport) -> None:
        raise NotImplementedError


SIDE_WIDTH = 270
SIDE_HEIGHT = 330


class LiveImageView(FrameView):
    def __init__(self) -> None:
        super().__init__()
        self.reading: Reading | None = None
        self.paints = 0
        self.setMinimumSize(160, 120)

    def show_frame(self, live_frame: LiveFrame | None, outlined: bool) -> None:
        frame, reading = (live_frame.frame, live_frame.reading if outlined else None) if live_frame else (None, None)
        if frame is not self.frame or reading is not self.reading:
            self.frame, self.reading = frame, reading
            self.update()

    def draw_overlay(self, painter: QPainter, viewport: Viewport) -> None:
        self.paints += 1
        if self.reading:
            draw_map(painter, viewport, self.reading)
        draw_scale_bar(painter, viewport, self.frame.um_per_px if self.frame else None)


class LiveView(QWidget):
    """Replaces the panes, or floats beside a screen region that the main window would cover."""

    closed = Signal()

    def __init__(self, capture: QAction) -> None:
        super().__init__()
        self.setWindowTitle("FrozenRead live")
        self.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose, False)
        self.image = LiveImageView()
        self.source = make_label(role="heading")
        self.warning_label = make_label(role="warning")
        self.card = VerdictCard()
        self.destination = make_label(role="heading")
        self.capture_button = make_tool_button(capture, text=True)
        self.capture_button.setProperty("role", "primary")
        self.message = make_label()
        # The main window's messages, shown here while that window is hidden.
        self._floating_messages = wrap_layout(make_column(self.message, make_label(RESEARCH_USE, "small")))
        # A fixed width, so that a change of text never moves the image.
        side = make_column(
            self.source,
            self.capture_button,
            self.destination,
            self.warning_label,
            self.card,
            self._floating_messages,
            None,
        )
        self._side = wrap_layout(side)
        self._side.setFixedWidth(SIDE_WIDTH)
        self._layout = make_row(self.image, self._side)
        self.setLayout(self._layout)

    def detach_as_window(self) -> None:
        self.setParent(None, Qt.WindowType.Window | Qt.WindowType.WindowStaysOnTopHint)
        self.message.clear()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._floating_messages.setVisible(self.isWindow())
        self._layout.setContentsMargins(*[GAP * self.isWindow()] * 4)
        is_portrait = self.isWindow() and self.height() > self.width()
        self._layout.setDirection(QBoxLayout.Direction.TopToBottom if is_portrait else QBoxLayout.Direction.LeftToRight)
        self._side.setMaximumWidth(self.width() if is_portrait else SIDE_WIDTH)
        self._side.setMinimumHeight(SIDE_HEIGHT if is_portrait else 0)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.closed.emit()
