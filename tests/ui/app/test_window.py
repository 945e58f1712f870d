"""Opening, reading and closing, in the real window."""

import logging

import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QImage
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox

from frozenread.errors import FrozenReadError
from frozenread.reading.result import Verdict
from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.session.workspace import Workspace
from frozenread.settings import Settings
from tests.support.window import (
    TIMEOUT_MS,
    TUMOUR,
    contains_color,
    drag_mouse,
    drop_files,
    grab_pixels,
    make_frame,
    map_to_widget,
    press_keys,
    process_events,
    show_frame,
)

FOCUS = (50, 60, 80, 40)


def save_frame(directory, name, frame):
    path = directory / name
    per_cm = 10_000 / frame.um_per_px
    tifffile.imwrite(path, frame.pixels, resolution=(per_cm, per_cm), resolutionunit="centimeter")
    return path


def hold_reading(qtbot, window, reader, frame):
    reader.gate.clear()
    reader.entered.clear()
    field = window.services.add_frame(frame)
    qtbot.waitUntil(reader.entered.is_set, timeout=TIMEOUT_MS)
    return field


def test_a_dropped_file_is_outlined_where_its_cancer_is_beside_an_unreviewed_copy(qtbot, window, tmp_path):
    drop_files(window, save_frame(tmp_path, "a.tif", make_frame(FOCUS)))
    process_events(qtbot, window)

    services = window.services
    assert window.verdict.verdict.text() == "Suspicious"
    assert "Largest 0.089 mm" in window.verdict.reason.text()
    assert "colorectal adenocarcinoma only" in window.verdict.limits.text()
    assert window.status.facts.text() == "1 µm/px · constructed · CPU · 1 ms"
    assert np.count_nonzero(services.state.annotation.to_array()) == 80 * 40 and not services.state.annotation.reviewed
    screen = grab_pixels(services.map_pane.canvas)
    corners = [map_to_widget(services.map_pane, 49.5, 59.5), map_to_widget(services.map_pane, 129.5, 99.5)]
    for color, slack in ((CANCER_COLOR, 2), (TUMOUR, 4)):
        rows, columns = np.nonzero((screen == color).all(axis=2))
        drawn = [columns.min(), rows.min(), columns.max(), rows.max()]
        assert drawn == pytest.approx([value for corner in corners for value in corner.toTuple()], abs=slack)


def test_a_bad_file_gets_a_plain_message_and_the_rest_of_the_directory_is_read(qtbot, window, tmp_path):
    bad = tmp_path / "<b>O'Brien.png"
    bad.write_text("no picture")
    drop_files(window, bad)
    process_events(qtbot, window)
    assert window.banner.isVisible() and bad.name in window.banner.label.text()
    assert window.banner.label.textFormat() == Qt.TextFormat.PlainText
    assert window.welcome.isVisible() and not window.services.workspace.open_cases

    save_frame(tmp_path, "a.tif", make_frame())
    save_frame(tmp_path, "b.TIF", make_frame(FOCUS))
    drop_files(window, tmp_path)
    process_events(qtbot, window)
    assert [field.verdict for field in window.strip.fields] == [Verdict.NEGATIVE, Verdict.SUSPICIOUS]
    assert window.services.state.field.name == "a.tif"
    press_keys(window, "Shift+Esc")
    assert not window.banner.isVisible()


def test_the_dialog_and_the_clipboard_open_frames_of_unknown_scale(qtbot, window, tmp_path, monkeypatch):
    frame = make_frame(FOCUS)
    Image.fromarray(frame.pixels).save(tmp_path / "a.png")
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(tmp_path / "a.png")], ""))
    press_keys(window, "Ctrl+O")
    process_events(qtbot, window)
    assert np.array_equal(window.services.state.frame.pixels, frame.pixels)
    assert window.verdict.verdict.text() == "Cannot assess" and "objective" in window.verdict.reason.text()
    assert Settings.load().open_directory == str(tmp_path)

    image = QImage(101, 70, QImage.Format.Format_ARGB32)
    image.fill(QColor(200, 10, 30))
    image.setPixelColor(0, 0, QColor(0, 0, 0, 0))
    QApplication.clipboard().setImage(image)
    press_keys(window, "Ctrl+V")
    process_events(qtbot, window)
    assert window.services.state.frame.shape == (70, 101)
    assert window.services.state.frame.pixels[0, :2].tolist() == [[255, 255, 255], [200, 10, 30]]

    QApplication.clipboard().setText("words")
    press_keys(window, "Ctrl+V")
    assert "no picture" in window.banner.label.text()


def test_the_practice_frame_is_offered_and_never_joins_a_case(qtbot, window):
    case = window.services.workspace.new_case()
    QTest.mouseClick(window.welcome.practice, Qt.MouseButton.LeftButton)
    process_events(qtbot, window)
    press_keys(window, "F12")
    process_events(qtbot, window)
    assert not case.fields and window.services.workspace.unassigned == [window.services.state.field]
    assert "Synthetic" in window.verdict.cautions.text()


def test_a_late_reading_lands_on_its_own_frame_and_not_the_one_on_screen(qtbot, window, reader):
    clear = show_frame(qtbot, window, make_frame())
    late = hold_reading(qtbot, window, reader, make_frame(FOCUS))
    assert window.verdict.verdict.text() == "Reading…"
    press_keys(window, "PgUp")
    reader.gate.set()
    process_events(qtbot, window)

    assert window.services.state.field is clear and window.verdict.verdict.text() == "No cancer seen"
    assert (
        not contains_color(window.services.map_pane.canvas, CANCER_COLOR)
        and not window.services.state.annotation.to_array().any()
    )
    press_keys(window, "Down")
    process_events(qtbot, window)
    assert window.services.state.field is late and contains_color(window.services.map_pane.canvas, CANCER_COLOR)


def test_a_change_of_scale_in_mid_reading_drops_that_result_and_reads_again(qtbot, window, reader):
    field = hold_reading(qtbot, window, reader, make_frame(FOCUS))
    accepted = []
    field.reading_changed.connect(lambda read, _: accepted.append(read.reading.um_per_px))
    field.set_scale(2.0, "5×")
    reader.gate.set()
    process_events(qtbot, window)
    assert reader.scales == [1, 2] and accepted == [2]
    assert window.services.state.frame.um_per_px == 2 and "Largest 0.18 mm" in window.verdict.reason.text()


def test_edits_survive_reading_again_and_are_undone_after_a_change_of_frame(qtbot, window, reader):
    field = show_frame(qtbot, window, make_frame(FOCUS))
    copy = field.get_annotation().to_array()
    press_keys(window, "B")
    drag_mouse(window.services.labels_pane, (200, 200), (300, 200))
    edited = field.get_annotation().to_array()
    assert edited[200, 250] == 255

    press_keys(window, "F5")
    process_events(qtbot, window)
    assert len(reader.scales) == 2 and np.array_equal(field.get_annotation().to_array(), edited)
    other = show_frame(qtbot, window, make_frame())
    press_keys(window, "Ctrl+Z")
    assert np.array_equal(field.get_annotation().to_array(), edited) and not other.get_annotation().to_array().any()
    press_keys(window, "PgUp")
    process_events(qtbot, window)
    press_keys(window, "Ctrl+Z")
    assert np.array_equal(field.get_annotation().to_array(), copy)


def test_a_whole_review_needs_no_mouse(qtbot, open_window):
    window = open_window(read_first=True)
    field = show_frame(qtbot, window, make_frame(FOCUS, (370, 270, 20, 20)))
    for key in ("Ctrl+1", "N", "Y", "N", "J", "Ctrl+Return", "0", "L", ".", "Shift+Right", "."):
        press_keys(window, key)
        process_events(qtbot, window)
    assert field.get_annotation().reviewed and np.count_nonzero(field.get_annotation().to_array()) == 80 * 40
    # The ruler spans one step to the right: a quarter of the pane, which the 400 µm field fills.
    assert "0.1" in window.measurements.sizes.text().splitlines()[-1]
    ((start, end),) = field.get_annotation().rulers
    assert end[0] - start[0] == pytest.approx(100, abs=1)


def test_closing_in_mid_reading_keeps_the_frame_and_reads_it_at_the_next_start(qtbot, open_window, reader):
    first = open_window()
    field = hold_reading(qtbot, first, reader, make_frame(FOCUS))
    press_keys(first, "Ctrl+Q")
    assert not first.isVisible()
    reader.gate.set()

    second = open_window()
    process_events(qtbot, second)
    assert field.reading is None
    assert second.services.state.field.id == field.id and second.verdict.verdict.text() == "Suspicious"


def test_a_failed_reading_is_never_negative_and_its_text_stays_out_of_the_log(qtbot, window, reader, caplog):
    patient, read = "O'Brien", reader.read
    reader.read = lambda *_: {}[patient]
    with caplog.at_level(logging.ERROR):
        field = show_frame(qtbot, window, make_frame())
    assert field.reading is None and window.verdict.verdict.text() == "Not read"
    assert "failed unexpectedly" in window.banner.label.text()
    assert "KeyError" in caplog.text and patient not in caplog.text

    reader.read = read
    press_keys(window, "F5")
    process_events(qtbot, window)
    assert field.verdict is Verdict.NEGATIVE


def test_a_long_reading_shows_progress_and_can_be_cancelled(qtbot, window, reader):
    field = hold_reading(qtbot, window, reader, make_frame(FOCUS))
    qtbot.waitUntil(window.status.cancel.isVisible, timeout=TIMEOUT_MS)
    QTest.mouseClick(window.status.cancel, Qt.MouseButton.LeftButton)
    reader.gate.set()
    process_events(qtbot, window)
    assert field.reading is None and "cancelled" in window.verdict.reason.text()
    assert not window.status.bar.isVisible()


def test_a_model_that_cannot_load_is_named_and_frames_still_open(qtbot, window):
    def raise_load_error():
        raise FrozenReadError("The model in lab-model is damaged.")

    window.services.scheduler.load_reader(raise_load_error)
    show_frame(qtbot, window, make_frame(FOCUS))
    assert window.banner.label.text() == "The model in lab-model is damaged."
    assert window.verdict.verdict.text() == "Not read" and contains_color(window.services.labels_pane.canvas, TUMOUR)
    press_keys(window, "F5")
    process_events(qtbot, window)
    assert window.verdict.verdict.text() == "Suspicious"


def test_the_window_stays_open_while_work_cannot_be_saved(qtbot, window, monkeypatch):
    def raise_disk_full(_):
        raise FrozenReadError("The disk is full.")

    asked = []
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "flush", raise_disk_full)
        patch.setattr(QMessageBox, "exec", lambda box: (asked.append(box.text()), box.defaultButton().click()))
        press_keys(window, "Ctrl+Q")
    assert window.isVisible() and "The disk is full." in asked[0]
    assert show_frame(qtbot, window, make_frame()).verdict is Verdict.NEGATIVE
