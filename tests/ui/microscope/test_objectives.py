import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

from frozenread.reading.result import Verdict
from frozenread.ui.microscope.calibration_dialog import CalibrationDialog
from frozenread.ui.microscope.pixel_size_dialog import PixelSizeDialog
from tests.support.microscope import encoded, under_white_point
from tests.support.window import TIMEOUT_MS, make_frame, press_keys, process_events, show_frame

TUMOUR = (100, 100, 100, 100)


def open_dialog(qtbot, window):
    press_keys(window, "Ctrl+K")
    dialog = window.findChild(CalibrationDialog)
    dialog.activateWindow()
    qtbot.waitUntil(dialog.isActiveWindow, timeout=TIMEOUT_MS)
    return dialog


def open_correction(qtbot, window, key="Shift+M"):
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow, timeout=TIMEOUT_MS)
    press_keys(window, key)
    (dialog,) = (each for each in window.findChildren(PixelSizeDialog) if each.isVisible())
    dialog.activateWindow()
    qtbot.waitUntil(dialog.isActiveWindow, timeout=TIMEOUT_MS)
    return dialog


def correct_scale(qtbot, window):
    open_correction(qtbot, window)
    press_keys(window, "Return")
    process_events(qtbot, window)


def replace_text(widget, text):
    widget.setFocus()
    QTest.keySequence(widget, "Ctrl+A")
    QTest.keyClicks(widget, text)


def drag_line(view, start, end):
    start, end = (view.viewport.map_point(*point).toPoint() for point in (start, end))
    QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=start)
    QTest.mouseMove(view, end)
    view.repaint()
    QTest.mouseRelease(view, Qt.MouseButton.LeftButton, pos=end)


def test_a_micrometer_line_calibrates_a_declined_frame_and_is_remembered(qtbot, open_window):
    window = open_window()
    field = show_frame(qtbot, window, make_frame(TUMOUR, um_per_px=None))
    assert field.verdict is Verdict.CANNOT_ASSESS
    dialog = open_dialog(qtbot, window)
    replace_text(dialog.objective, "<b>25x")
    drag_line(dialog.view, (40, 30), (200, 100))
    drag_line(dialog.view, (200, 100), (360, 270))
    QTest.keyClicks(QApplication.focusWidget(), "100")
    press_keys(window, "Return")
    assert field.um_per_px is None
    correct_scale(qtbot, window)
    assert field.reading.um_per_px == pytest.approx(100 / 400, rel=0.005)
    assert (field.verdict, field.record.objective) == (Verdict.SUSPICIOUS, "<b>25x")
    window.close()
    again = open_window()
    assert again.microscope.objectives.box.currentText() == "<b>25x"
    assert show_frame(qtbot, again, make_frame(um_per_px=None)).um_per_px == field.um_per_px
    assert "the objective in use" in again.banner.label.text()


def test_a_pixel_size_can_be_typed_and_an_empty_one_is_refused(qtbot, window):
    field = show_frame(qtbot, window, make_frame(um_per_px=0.25))
    dialog = open_dialog(qtbot, window)
    press_keys(window, "Tab")
    press_keys(window, "Return")
    assert dialog.isVisible()
    assert "Type the pixel size" in dialog.error_label.text()
    replace_text(dialog.um_per_px, "0.33")
    press_keys(window, "Return")
    assert window.microscope.calibrations.find_calibration("20×", field.shape).um_per_px == 0.33
    assert (field.record.objective, field.um_per_px) == (None, 0.25)


def test_a_correction_in_mid_reading_reads_again_and_drops_the_late_result(qtbot, calibrated, reader):
    reader.gate.clear()
    field = calibrated.services.add_frame(make_frame(TUMOUR, um_per_px=None))
    qtbot.waitUntil(reader.entered.is_set, timeout=TIMEOUT_MS)
    landed = []
    field.reading_changed.connect(lambda read: landed.append(read.reading.um_per_px))
    press_keys(calibrated, "O")
    open_correction(qtbot, calibrated)
    press_keys(calibrated, "Return")
    reader.gate.set()
    process_events(qtbot, calibrated)
    assert (reader.scales, landed) == ([0.5, 1.0], [1.0])
    assert calibrated.microscope.objectives.box.currentText() == "10×"


def test_a_correction_states_its_effect_and_changes_nothing_when_cancelled(qtbot, calibrated):
    field = show_frame(qtbot, calibrated, make_frame(um_per_px=0.25))
    assert "multiplied by 2" in open_correction(qtbot, calibrated).effect.text()
    press_keys(calibrated, "Escape")
    assert field.um_per_px == 0.25


def test_a_typed_correction_goes_to_its_frame_though_another_arrives(qtbot, window):
    field = show_frame(qtbot, window, make_frame(um_per_px=None))
    dialog = open_correction(qtbot, window)
    press_keys(window, "Return")
    assert "positive number" in dialog.error.text()
    other = show_frame(qtbot, window, make_frame(um_per_px=0.25))
    replace_text(dialog.um_per_px, "0.75")
    press_keys(window, "Return")
    assert (field.um_per_px, other.um_per_px) == (0.75, 0.25)


def test_choosing_an_objective_in_the_list_changes_no_existing_frame(qtbot, calibrated):
    field = show_frame(qtbot, calibrated, make_frame(um_per_px=None))
    QTest.keyClick(calibrated.microscope.objectives.box, Qt.Key.Key_Up)
    assert (calibrated.microscope.calibrations.objective, field.um_per_px) == ("10×", 0.5)


@pytest.mark.parametrize("key", ["O", "Shift+O"])
def test_the_next_objective_applies_to_new_frames_alone(qtbot, calibrated, key):
    field = show_frame(qtbot, calibrated, make_frame(um_per_px=None))
    press_keys(calibrated, key)
    picker = calibrated.microscope.objectives
    assert (picker.box.currentText(), field.um_per_px, picker.other.text()) == ("10×", 0.5, "frame: 0.5 µm/px")


def test_a_study_reader_cannot_change_the_pixel_size_of_the_pathologists_frame(qtbot, calibrated):
    field = show_frame(qtbot, calibrated, make_frame(um_per_px=None))
    calibrated.services.state.set_annotator("Ana")
    press_keys(calibrated, "O")
    assert (field.um_per_px, calibrated.microscope.calibrations.objective) == (0.5, "10×")


def test_after_a_click_on_the_objective_the_arrows_still_step_through_the_frames(qtbot, calibrated):
    first, second = (show_frame(qtbot, calibrated, make_frame(um_per_px=None)) for _ in range(2))
    box = calibrated.microscope.objectives.box
    QTest.mouseClick(box, Qt.MouseButton.LeftButton)
    box.hidePopup()
    process_events(qtbot, calibrated)
    press_keys(calibrated, "Up")
    assert (calibrated.services.workspace.current, second.um_per_px) == (first, 0.5)


def test_a_file_that_is_opened_keeps_its_own_size_and_another_resolution_gets_none(qtbot, calibrated):
    assert show_frame(qtbot, calibrated, make_frame(um_per_px=0.25)).um_per_px == 0.25
    other = show_frame(qtbot, calibrated, make_frame(um_per_px=None, shape=(150, 200)))
    press_keys(calibrated, "O")
    assert other.um_per_px is None
    assert "10× has no calibration for 200 × 150" in calibrated.banner.label.text()


def test_a_blank_field_from_a_file_corrects_the_frames_that_follow(qtbot, calibrated, tmp_path, monkeypatch):
    blank = tmp_path / "blank.png"
    blank.write_bytes(encoded(under_white_point(np.full((300, 400, 3), 250, np.uint8)), "PNG"))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(blank), ""))
    press_keys(calibrated, "Ctrl+B")
    process_events(qtbot, calibrated)
    calibrated.microscope.notice.start(tmp_path)
    qtbot.waitUntil(calibrated.microscope.notice.isVisible, timeout=TIMEOUT_MS)
    tissue = make_frame(TUMOUR).pixels
    (tmp_path / "field.png").write_bytes(encoded(under_white_point(tissue), "PNG"))
    qtbot.waitUntil(lambda: calibrated.services.state.frame is not None, timeout=TIMEOUT_MS)
    np.testing.assert_allclose(calibrated.services.state.frame.pixels, 0.95 * tissue, rtol=0.04)
