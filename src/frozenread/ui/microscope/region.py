"""Selection of a screen region by dragging over a screenshot."""

from collections.abc import Callable

from qtpy.QtCore import QPoint, QRect, Qt, QTimer, Signal
from qtpy.QtGui import (
    QCloseEvent,
    QColor,
    QGuiApplication,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QRegion,
    QScreen,
)
from qtpy.QtWidgets import QWidget

MIN_REGION_SIDE_PT = 64
FADE_MS = 300
"""The time that a desktop takes to fade a hidden window out."""
PROMPT = "Drag over the camera's picture. Esc cancels."
SHADE = QColor(0, 0, 0, 110)


class RegionPicker(QWidget):
    """Covers one screen. `chosen` gives the region in desktop coordinates, or an empty one when cancelled."""

    chosen = Signal(QRect)

    def __init__(self, screen: QScreen) -> None:
        super().__init__(None, Qt.WindowType.FramelessWindowHint | Qt.WindowType.WindowStaysOnTopHint)
        self._desktop = screen.grabWindow(0)
        self._anchor = QPoint()
        self._region = QRect()
        self.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose, False)
        self.setScreen(screen)
        self.setGeometry(screen.geometry())
        self.setCursor(Qt.CursorShape.CrossCursor)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawPixmap(self.rect(), self._desktop)
            painter.setClipRegion(QRegion(self.rect()).subtracted(QRegion(self._region)))
            painter.fillRect(self.rect(), SHADE)
            banner = QRect(0, 0, self.width(), 3 * self.fontMetrics().height())
            painter.fillRect(banner, Qt.GlobalColor.black)
            painter.setPen(Qt.GlobalColor.white)
            painter.drawText(banner, Qt.AlignmentFlag.AlignCenter, PROMPT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._anchor = event.position().toPoint()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._region = QRect.span(self._anchor, event.position().toPoint()) & self.rect()
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        if min(self._region.width(), self._region.height()) >= MIN_REGION_SIDE_PT:
            self.chosen.emit(self._region.translated(self.geometry().topLeft()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.chosen.emit(QRect())


def hide_temporarily(window: QWidget) -> Callable[[], None]:
    """Hide `window` and return a function that restores its geometry, since hiding loses the maximised state."""
    geometry = window.saveGeometry()
    window.hide()

    def restore_window() -> None:
        window.restoreGeometry(geometry)
        window.show()

    return restore_window


def pick_region(window: QWidget, on_selected: Callable[[QRect], None]) -> None:
    """Hide `window` while the user drags over any screen, then call `on_selected` unless the user cancelled."""
    pickers: list[RegionPicker] = []

    def show_pickers() -> None:
        pickers.extend(RegionPicker(screen) for screen in QGuiApplication.screens())
        for picker in pickers:
            picker.chosen.connect(close_pickers)
            picker.showFullScreen()
            picker.activateWindow()

    def close_pickers(region: QRect) -> None:
        restore_window()
        while pickers:
            picker = pickers.pop()
            picker.hide()
            picker.deleteLater()
        if not region.isEmpty():
            on_selected(region)

    restore_window = hide_temporarily(window)
    QTimer.singleShot(FADE_MS, window, show_pickers)


def find_largest_space_beside(region: QRect, desktops: list[QRect]) -> QRect:
    """Return the part of `desktops` wholly on one side of `region` that has the longest short side."""
    spaces = []
    for desktop in desktops:
        left, right, above, below = (QRect(desktop) for _ in range(4))
        left.setRight(min(desktop.right(), region.left() - 1))
        right.setLeft(max(desktop.left(), region.right() + 1))
        above.setBottom(min(desktop.bottom(), region.top() - 1))
        below.setTop(max(desktop.top(), region.bottom() + 1))
        spaces += [left, right, above, below]
    return max(spaces, key=lambda space: min(space.width(), space.height()))
