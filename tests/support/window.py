"""Helpers that drive the real window with real events, and a stub reader with known output."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog

from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.reading.section.grid import load_working_frame
from frozenread.reading.section.pipeline import SectionUpdate
from frozenread.reading.working_grid import WorkingGrid
from tests.support.readings import PROVENANCE, make_reading

TIMEOUT_MS = 30_000
SLIDE_DOWNSAMPLE = 4
"""That of `make_slide_pixels` at 0.8 µm/px."""
LIVER, TUMOUR = (225, 150, 200), (70, 30, 120)


def make_frame(*boxes, um_per_px=1.0, shape=(300, 400), name="field"):
    """Pink tissue with a dark block, which `StubReader` calls cancer, at each (x, y, width, height)."""
    pixels = np.full((*shape, 3), LIVER, np.uint8)
    for x, y, width, height in boxes:
        pixels[y : y + height, x : x + width] = TUMOUR
    return Frame(pixels, um_per_px, name)


def make_slide_pixels():
    """Return a 3200 × 2400 image with cancer at x 800-1200, y 400-800, and stripes finer than its working grid."""
    pixels = make_frame((800, 400, 400, 400), shape=(2400, 3200)).pixels
    for offset in (0, 1):
        pixels[1600:2000, 2400 + offset : 2800 : SLIDE_DOWNSAMPLE] = (125, 50, 100)
    return pixels


class StubReader:
    """Dark is cancer. Clear `gate` to hold a reading in the middle; `entered` is set once one has begun."""

    device = "cpu"
    device_selector = SimpleNamespace(select_device=lambda device: None, gpu=None, trials=[])
    model = SimpleNamespace(
        hash=PROVENANCE.model_hash,
        manifest=SimpleNamespace(
            name=PROVENANCE.model, looks_for=PROVENANCE.looks_for, limits=PROVENANCE.limits, tissue=None, views=3
        ),
    )

    def __init__(self):
        self.gate, self.entered = threading.Event(), threading.Event()
        self.gate.set()
        self.slide_gate = threading.Event()
        """Clear it to hold a slide's reading after its upper half."""
        self.slide_gate.set()
        self.scales = []

    def read(self, frame, progress=None, **section_options):
        self.scales.append(frame.um_per_px)
        if section_options:
            return self._read_section(frame, progress, **section_options)
        self.entered.set()
        self.gate.wait()
        if progress:
            progress(0.5)
        cancer = frame.pixels[..., 0] < 100
        if frame.um_per_px is None:
            return make_reading(frame, np.zeros_like(cancer), np.ones_like(cancer), "The pixel size is not known.")
        return make_reading(frame, cancer)

    def _read_section(self, source, progress, on_update, get_priority_box, working_downsample):
        self.get_priority_box = get_priority_box
        frame = load_working_frame(source, working_downsample)
        reading = make_reading(frame, frame.pixels[..., 0] < 100)
        upper_half = Box(0, 0, frame.shape[0] // 2, frame.shape[1])
        on_update(SectionUpdate(upper_half, reading.labels()[upper_half.slices]))
        self.slide_gate.wait()
        progress(0.5)
        grid = WorkingGrid(source.shape, source.um_per_px, working_downsample)
        return replace(reading, working_grid=grid).to_full_resolution()

    def compute_views(self, frame):
        return np.stack([frame.pixels, frame.pixels // 2, 255 - frame.pixels])


def process_events(qtbot, window):
    """Wait until nothing is being opened, fetched or read."""
    QApplication.processEvents()
    qtbot.waitUntil(lambda: is_idle(window.services), timeout=TIMEOUT_MS)
    QApplication.processEvents()


def is_idle(services):
    fields = services.workspace.list_all_fields()
    return not services.tasks.jobs and not any(map(services.scheduler.is_pending, fields))


def show_frame(qtbot, window, frame):
    """Add `frame` to the receiving case, wait for its reading, and return its `CaseImage`."""
    field = window.services.add_frame(frame)
    process_events(qtbot, window)
    return field


def press_keys(window, key):
    """Type a key, such as "Ctrl+Z", at whichever widget has the focus."""
    QTest.keySequence(QApplication.focusWidget() or window, QKeySequence(key))


def wait_for_dialog(qtbot):
    """Return the dialog in front, modal or not, once it has the keyboard."""

    def find_dialog():
        visible = (each for each in QApplication.topLevelWidgets() if isinstance(each, QDialog) and each.isVisible())
        return QApplication.activeModalWidget() or next(visible, None)

    qtbot.waitUntil(lambda: find_dialog() is not None, timeout=TIMEOUT_MS)
    dialog = find_dialog()
    dialog.activateWindow()
    qtbot.waitUntil(dialog.isActiveWindow, timeout=TIMEOUT_MS)
    return dialog


def map_to_widget(pane, x, y):
    """Return the position of the frame's pixel (x, y) on the pane's canvas."""
    return pane.viewport.map_point(x, y).toPoint()


def click_at(pane, x, y, button=Qt.MouseButton.LeftButton):
    QTest.mouseClick(pane.canvas, button, pos=map_to_widget(pane, x, y))


def drag_mouse(pane, *points):
    """Drag through points given as (x, y) in the frame's pixels."""
    positions = [map_to_widget(pane, *point) for point in points]
    QTest.mousePress(pane.canvas, Qt.MouseButton.LeftButton, pos=positions[0])
    for position in positions[1:]:
        # Resets vispy's rate limiter, which drops a move within 10 ms of the previous one.
        pane.canvas._last_time = 0
        QTest.mouseMove(pane.canvas, position)
        QApplication.processEvents()
    QTest.mouseRelease(pane.canvas, Qt.MouseButton.LeftButton, pos=positions[-1])


def drop_files(window, *paths):
    """Drop files on the middle of the window, through the platform window as a file manager does."""
    content = QMimeData()
    content.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    position = QPoint(window.width() // 3, window.height() // 2)
    arguments = Qt.DropAction.CopyAction, content, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(window.windowHandle(), QDragEnterEvent(position, *arguments))
    QApplication.sendEvent(window.windowHandle(), QDropEvent(QPointF(position), *arguments))


def grab_pixels(widget):
    """What `widget` shows, as (H, W, 3) RGB."""
    QApplication.processEvents()
    image = widget.grab().toImage()
    image = image.convertToFormat(image.Format.Format_RGBA8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


def contains_color(widget, color, tolerance=0):
    return bool((np.abs(grab_pixels(widget).astype(int) - color) <= tolerance).all(axis=2).any())
