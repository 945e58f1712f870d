import itertools
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from qtpy.QtCore import QObject, QPoint, QRect, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtMultimedia import QMediaCaptureSession, QVideoFrame
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

from frozenread.acquisition import live as live_rules
from frozenread.reading.result import Verdict
from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.ui.microscope import camera, live
from frozenread.ui.microscope.region import RegionPicker, find_largest_space_beside
from frozenread.ui.microscope.sources import COVERED
from frozenread.ui.widgets.qimage import convert_array_to_qimage
from tests.support.microscope import assert_is_chart, chart, with_noise, write_video
from tests.support.readings import make_reading
from tests.support.window import TIMEOUT_MS, StubReader, grab_pixels, make_frame, press_keys, process_events

SHAPE = (300, 400)
TUMOUR = make_frame((100, 100, 80, 80)).pixels


def has_outline(view):
    return bool((grab_pixels(view.image) == CANCER_COLOR).all(axis=2).any())


def choose_source(window, text):
    menu = window.microscope.sources
    menu.popup(QPoint(0, 0))
    action = next(action for action in menu.actions() if action.text() == text)
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(action).center())


@pytest.fixture
def wait_until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)


@pytest.fixture
def usb_camera(calibrated, monkeypatch):
    """A device in place of Qt's camera, which sends `usb.pictures` to the real sink while it is started."""
    usb_camera = SimpleNamespace(
        plugged=True, starts=0, images=(with_noise(TUMOUR, seed) for seed in itertools.count())
    )
    device = SimpleNamespace(description=lambda: "Scope cam", videoFormats=list)

    class Device(QObject):
        errorOccurred = Signal()

        def __init__(self, _, source):
            super().__init__(source)
            self._sink, self._timer = source.sink, QTimer(self)
            self._timer.timeout.connect(self._send_frame)
            self.stop, self.setCameraFormat = self._timer.stop, lambda _: None

        def start(self):
            usb_camera.starts += 1
            self._timer.start(30)

        def _send_frame(self):
            if not usb_camera.plugged:
                self.stop()
                return
            image = convert_array_to_qimage(next(usb_camera.images)).convertToFormat(QImage.Format.Format_RGB32)
            self._sink.setVideoFrame(QVideoFrame(image))

    monkeypatch.setattr(camera, "QCamera", Device)
    monkeypatch.setattr(camera, "QMediaDevices", SimpleNamespace(videoInputs=lambda: [device] * usb_camera.plugged))
    monkeypatch.setattr(QMediaCaptureSession, "setCamera", lambda *_: None)
    monkeypatch.setattr(live, "STARTUP_TIMEOUT_S", 0.3)
    monkeypatch.setattr(live_rules, "FROZEN_TIMEOUT_S", 0.5)
    choose_source(calibrated, "Scope cam")
    return usb_camera


def test_a_video_is_read_and_the_capture_key_adds_the_displayed_frame(
    qtbot, wait_until, calibrated, tmp_path, monkeypatch
):
    video = write_video(tmp_path / "Čačić.avi", (with_noise(chart(SHAPE), seed) for seed in range(5)))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(video), ""))
    view, workspace = calibrated.microscope.live.view, calibrated.services.workspace
    choose_source(calibrated, "A video file…")
    wait_until(lambda: view.card.verdict.text() == "Suspicious")
    assert_is_chart(grab_pixels(view.image))
    shown = view.image.frame
    press_keys(calibrated, "F9")
    process_events(qtbot, calibrated)
    (field,) = workspace.open_cases[0].fields
    np.testing.assert_array_equal(field.load_frame().pixels, shown.pixels)
    assert (field.record.objective, field.um_per_px, field.verdict) == ("20×", 0.5, Verdict.SUSPICIOUS)
    assert view.isVisible()
    assert not any(each.isVisible() for each in (calibrated.verdict, calibrated.measurements, calibrated.status.facts))
    press_keys(calibrated, "C")
    assert calibrated.panes.isVisible()
    press_keys(calibrated, "C")
    wait_until(lambda: view.isVisible() and view.image.reading)


def test_the_live_view_shows_the_receiving_case_and_asks_for_a_calibration(wait_until, window, tmp_path):
    workspace = window.services.workspace
    other, receiving = workspace.new_case(), workspace.new_case()
    workspace.show_case(other)
    video = write_video(tmp_path / "slide.avi", (with_noise(TUMOUR, seed) for seed in range(5)))
    window.microscope.start_live("video", str(video))
    assert workspace.open_case is receiving
    wait_until(lambda: "calibrate it (Ctrl+K)" in window.microscope.live.view.card.reason.text())


def test_a_file_that_is_no_video_is_said_so(wait_until, window, tmp_path):
    (tmp_path / "notes.mp4").write_text("no video")
    window.microscope.start_live("video", str(tmp_path / "notes.mp4"))
    wait_until(
        lambda: window.microscope.live.view.warning_label.text() == "notes.mp4 is not a video that can be played."
    )


def test_the_outline_is_hidden_while_the_stage_moves_and_shown_when_it_stops(
    wait_until, calibrated, usb_camera, monkeypatch
):
    view = calibrated.microscope.live.view
    wait_until(lambda: has_outline(view))
    monkeypatch.setattr(live_rules, "MOTION_HOLD_S", 60)
    usb_camera.images = (np.roll(TUMOUR, 7 * step, axis=1) for step in itertools.count())
    wait_until(lambda: view.card.verdict.text() == "Stage moving")
    reader = calibrated.microscope.live.reader
    enough = reader.reading_count + 5
    while reader.reading_count < enough:
        assert not has_outline(view)
    monkeypatch.setattr(live_rules, "MOTION_HOLD_S", 0.15)
    usb_camera.images = (with_noise(np.roll(TUMOUR, 150, axis=1), seed) for seed in itertools.count())
    wait_until(lambda: view.image.reading and view.image.reading.foci[0].x == 250)
    np.testing.assert_array_equal(view.image.reading.mask, view.image.frame.pixels[..., 0] < 100)


def test_read_first_hides_the_live_outline_and_verdict(wait_until, calibrated, usb_camera):
    view = calibrated.microscope.live.view
    wait_until(lambda: has_outline(view))
    press_keys(calibrated, "F7")
    wait_until(lambda: view.card.verdict.text() == "Hidden")
    assert (has_outline(view), view.card.reason.text()) == (False, "")


def test_an_unplugged_camera_is_said_so_captures_nothing_and_reconnects(wait_until, calibrated, usb_camera):
    view, workspace = calibrated.microscope.live.view, calibrated.services.workspace
    wait_until(lambda: has_outline(view))
    usb_camera.plugged = False
    wait_until(lambda: view.warning_label.text() == camera.UNPLUGGED)
    press_keys(calibrated, "F9")
    assert (workspace.list_all_fields(), view.image.frame, view.card.verdict.text()) == ([], None, "No picture")
    usb_camera.plugged, usb_camera.images = True, (with_noise(chart(SHAPE), seed, 1) for seed in itertools.count())
    wait_until(lambda: view.image.reading)
    press_keys(calibrated, "F9")
    assert_is_chart(workspace.current.load_frame().pixels)


def test_a_frozen_camera_is_said_so_and_restarted_until_it_thaws(wait_until, calibrated, usb_camera):
    view, lively = calibrated.microscope.live.view, usb_camera.images
    usb_camera.images = itertools.repeat(TUMOUR)
    wait_until(lambda: usb_camera.starts >= 3 and "frozen" in view.warning_label.text())
    press_keys(calibrated, "F9")
    assert (calibrated.services.workspace.list_all_fields(), has_outline(view)) == ([], False)
    usb_camera.images = lively
    wait_until(lambda: has_outline(view) and not view.warning_label.isVisible())


def test_the_largest_fluent_format_is_chosen():
    def offer(width, fps):
        return SimpleNamespace(resolution=lambda: QSize(width, width * 3 // 4), maxFrameRate=lambda: fps)

    formats = [offer(640, 60), offer(1920, 15), offer(1920, 30), offer(4000, 2)]
    assert camera.select_camera_format(formats) is formats[2]


VIEWER = """
import sys
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QApplication, QLabel
application = QApplication([])
label = QLabel(pixmap=QPixmap(sys.argv[1]))
label.setWindowFlag(Qt.WindowType.FramelessWindowHint)
label.setGeometry(120, 90, 400, 300)
label.show()
application.exec()
"""


@pytest.fixture
def vendor_viewer(qapp, tmp_path, wait_until):
    """Another program, showing the chart at (120, 90)."""
    QPixmap(convert_array_to_qimage(chart(SHAPE))).save(str(tmp_path / "chart.png"))
    with subprocess.Popen([sys.executable, "-c", VIEWER, str(tmp_path / "chart.png")]) as viewer:
        try:
            wait_until(lambda: qapp.primaryScreen().grabWindow(0, 130, 100, 1, 1).toImage().pixel(0, 0) == 0xFFC81E1E)
            yield
        finally:
            viewer.terminate()


def test_a_screen_region_is_read_from_beside_it_and_never_shows_our_own_window(wait_until, vendor_viewer, calibrated):
    view, workspace = calibrated.microscope.live.view, calibrated.services.workspace

    def find_pickers():
        return [widget for widget in QApplication.topLevelWidgets() if isinstance(widget, RegionPicker)]

    calibrated.showMaximized()
    choose_source(calibrated, "A region of the screen…")
    wait_until(find_pickers)
    # As a window manager does to a hidden window.
    calibrated.setWindowState(Qt.WindowState.WindowNoState)
    QTest.mousePress(find_pickers()[0], Qt.MouseButton.LeftButton, pos=QPoint(519, 389))
    QTest.mouseRelease(find_pickers()[0], Qt.MouseButton.LeftButton, pos=QPoint(120, 90))
    wait_until(lambda: view.image.reading and view.isActiveWindow())
    assert not calibrated.isVisible()
    press_keys(view, "F9")
    np.testing.assert_array_equal(workspace.current.load_frame().pixels, chart(SHAPE))
    press_keys(view, "Ctrl+K")
    assert QApplication.activeModalWidget().parent() is view
    QApplication.activeModalWidget().reject()
    view.activateWindow()
    wait_until(view.isActiveWindow)
    view.move(200, 200)
    wait_until(lambda: view.warning_label.text() == COVERED)
    press_keys(view, "F9")
    assert (len(workspace.list_all_fields()), view.image.frame) == (1, None)
    assert view.message.text() == "Nothing was captured: there is no live picture."
    calibrated.setWindowState(Qt.WindowState.WindowNoState)
    view.close()
    assert calibrated.panes.isVisible() and calibrated.isMaximized()


GRAB = """
import sys, numpy
from qtpy.QtCore import QRect
from qtpy.QtWidgets import QApplication
from frozenread.ui.microscope.sources import ScreenSource
application = QApplication([])
source = ScreenSource(QRect(*(round(value / application.devicePixelRatio()) for value in (120, 90, 360, 300))))
source.start(lambda picture: (numpy.save(sys.argv[1], picture()), application.quit()))
application.exec()
"""


@pytest.mark.parametrize("scaling", ["1.25", "1.5", "2"])
def test_a_screen_region_has_the_displays_own_pixels_at_any_scaling(vendor_viewer, tmp_path, scaling):
    command = [sys.executable, "-c", GRAB, str(tmp_path / "grab.npy")]
    subprocess.run(command, env=os.environ | {"QT_SCALE_FACTOR": scaling}, check=True, timeout=60)
    np.testing.assert_array_equal(np.load(tmp_path / "grab.npy"), chart(SHAPE)[:, :360])


def test_the_floating_view_prefers_a_second_screen_and_else_the_roomiest_side():
    first, second, region = QRect(0, 0, 1366, 768), QRect(1366, 0, 1920, 1080), QRect(20, 60, 900, 680)
    assert find_largest_space_beside(region, [first, second]) == second
    assert find_largest_space_beside(region, [first]) == QRect(920, 0, 446, 768)


def test_a_still_image_is_read_again_by_a_newly_chosen_model(wait_until, calibrated, usb_camera, monkeypatch):
    monkeypatch.setattr(live_rules, "FROZEN_TIMEOUT_S", 600)
    usb_camera.images = itertools.repeat(TUMOUR)
    view, other = calibrated.microscope.live.view, StubReader()
    wait_until(lambda: view.image.reading and np.array_equal(view.image.frame.pixels, TUMOUR))
    other.read = lambda frame, progress: make_reading(frame, np.zeros(SHAPE, bool))
    calibrated.services.load_model(lambda _: other)
    wait_until(lambda: view.card.verdict.text() == "No cancer seen")
