"""Editing and measuring in the real window, with mouse and keys."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QAbstractSlider, QComboBox

from frozenread.cases.records import Details
from frozenread.labels.annotation import Review
from frozenread.labels.margin import Finding
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.rendering.overlay import CANCER_COLOR, USER_LABEL_COLOR
from frozenread.settings import Settings
from tests.support.consultations import sign_out_case
from tests.support.window import (
    click_at,
    drag_mouse,
    grab_pixels,
    make_frame,
    map_to_widget,
    press_keys,
    process_events,
    show_frame,
)

LARGE, SMALL = (250, 40, 100, 80), (250, 200, 40, 30)
SQUARE = (40, 40), (140, 40), (140, 140), (40, 140)
LEFT, SHIFT = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier


def count_pixels(annotation, value=CANCER):
    return np.count_nonzero(annotation.to_array() == value)


def is_color_shown(pane, color):
    """How many pixels of the pane are close to `colour`."""
    return np.count_nonzero(np.abs(grab_pixels(pane.canvas).astype(int) - color).max(axis=2) < 60)


def test_each_tool_edits_the_labels_under_the_pointer_and_never_the_map(qtbot, window):
    field = show_frame(qtbot, window, make_frame(LARGE, SMALL))
    pane, annotation, the_map = window.services.labels_pane, field.get_annotation(), field.reading.labels()
    click_at(pane, 100, 250)
    assert pane.title.text() == Review.COPY
    assert is_color_shown(pane, CANCER_COLOR) > 300
    assert not is_color_shown(pane, USER_LABEL_COLOR)

    press_keys(window, "B")
    click_at(window.services.map_pane, 100, 250)
    assert not annotation.can_undo
    drag_mouse(pane, *SQUARE, SQUARE[0])
    assert (annotation.to_array()[40, 90], annotation.to_array()[90, 90]) == (CANCER, 0)
    assert pane.title.text() == Review.PARTLY
    assert is_color_shown(pane, USER_LABEL_COLOR) > 300
    press_keys(window, "G")
    click_at(pane, 90, 90)
    assert annotation.to_array()[40:140, 40:140].all()
    assert not annotation.to_array()[200:, :200].any()
    press_keys(window, "E")
    for _ in range(2):
        press_keys(window, "]")
    before = count_pixels(annotation)
    click_at(pane, 90, 90)
    assert before - count_pixels(annotation) == pytest.approx(np.pi * (20 / pane.viewport.zoom) ** 2, 0.05)

    press_keys(window, "Ctrl+Del")
    press_keys(window, "P")
    for corner in SQUARE:
        click_at(pane, *corner)
    press_keys(window, "Return")
    assert count_pixels(annotation) == pytest.approx(100 * 100, 0.03)
    press_keys(window, "U")
    drag_mouse(pane, *SQUARE)
    assert (count_pixels(annotation), count_pixels(annotation, NOT_ASSESSED)) == (0, pytest.approx(100 * 100, 0.03))
    click_at(pane, 200, 200)
    click_at(pane, 300, 200)
    click_at(pane, 300, 280)
    press_keys(window, "Escape")
    press_keys(window, "B")
    assert count_pixels(annotation, NOT_ASSESSED) == pytest.approx(100 * 100, 0.03)
    assert np.array_equal(field.reading.labels(), the_map)

    for _ in range(6):
        press_keys(window, "Ctrl+Z")
    assert (annotation.review, annotation.can_undo) == (Review.COPY, False)
    controls = [c for kind in (QAbstractButton, QAbstractSlider, QComboBox) for c in window.editing.findChildren(kind)]
    assert all(control.toolTip() for control in controls if control.isVisible())


def test_foci_are_decided_by_click_or_by_key_and_differences_show(qtbot, window):
    annotation = show_frame(qtbot, window, make_frame(LARGE, SMALL, um_per_px=10.0)).get_annotation()
    pane = window.services.labels_pane
    press_keys(window, "R")
    click_at(pane, 20, 20)
    assert "no focus" in window.banner.label.text()
    click_at(pane, 300, 80)
    press_keys(window, "A")
    click_at(pane, 270, 215)
    assert (count_pixels(annotation), pane.title.text()) == (40 * 30, Review.PARTLY)
    assert not is_color_shown(pane, CANCER_COLOR)
    press_keys(window, "D")
    assert is_color_shown(pane, (200, 170, 30)) == pytest.approx(100 * 80 * pane.viewport.zoom**2, 0.05)

    for key in ("Ctrl+Z", "Ctrl+Z", "N", "Y"):
        press_keys(window, key)
    assert annotation.review is Review.PARTLY
    press_keys(window, "N")
    press_keys(window, "J")
    press_keys(window, "Ctrl+Return")
    assert (count_pixels(annotation), annotation.reviewed) == (100 * 80, True)
    press_keys(window, "Ctrl+Shift+Return")
    assert (count_pixels(annotation), annotation.reviewed) == (100 * 80 + 40 * 30, True)


def test_history_unfinished_shapes_and_edits_survive_other_frames_and_another_reading(qtbot, window, reader):
    services, pane = window.services, window.services.labels_pane
    first = show_frame(qtbot, window, make_frame(LARGE))
    press_keys(window, "B")
    drag_mouse(pane, (50, 250), (150, 250))
    edited = first.get_annotation().to_array()
    press_keys(window, "P")
    for corner in SQUARE[:3]:
        click_at(pane, *corner)
    second = show_frame(qtbot, window, make_frame(SMALL))
    press_keys(window, "Ctrl+Z")
    assert second.get_annotation().review is Review.COPY

    press_keys(window, "PgUp")
    process_events(qtbot, window)
    assert services.state.field is first
    press_keys(window, "F5")
    first.set_scale(2.0)
    process_events(qtbot, window)
    assert reader.scales[-1] == 2.0
    assert np.array_equal(first.get_annotation().to_array(), edited)
    click_at(pane, *SQUARE[3])
    QTest.mouseDClick(pane.canvas, LEFT, pos=map_to_widget(pane, *SQUARE[3]))
    assert first.get_annotation().to_array()[45:135, 45:135].all()
    for key in ("Ctrl+Z", "Ctrl+Z", "Ctrl+Y"):
        press_keys(window, key)
    assert np.array_equal(first.get_annotation().to_array(), edited)
    assert count_pixels(second.get_annotation()) == 40 * 30


def test_superpixels_follow_the_tissue_and_a_click_never_lands_on_the_next_frame(qtbot, window):
    field, pane = show_frame(qtbot, window, make_frame(LARGE)), window.services.labels_pane
    press_keys(window, "Ctrl+Del")
    press_keys(window, "S")
    click_at(pane, 253, 43)
    other = show_frame(qtbot, window, make_frame(SMALL))
    labels = field.get_annotation().to_array()
    assert labels[43, 253] == CANCER
    assert np.count_nonzero(labels[38:122, 248:352]) == count_pixels(field.get_annotation()) > 300
    assert other.get_annotation().review is Review.COPY

    assert not window.editing.method_box.isVisible()
    press_keys(window, "F8")
    slic = window.editing.canvas.editor.superpixels
    QTest.keyClick(window.editing.method_box, Qt.Key.Key_Down)
    process_events(qtbot, window)
    assert not np.array_equal(window.editing.canvas.editor.superpixels.label_image, slic.label_image)
    drag_mouse(pane, (20, 100), (200, 100))
    assert other.get_annotation().to_array()[100, 21:199].all()
    QTest.mouseClick(pane.canvas, LEFT, SHIFT, map_to_widget(pane, 100, 100))
    assert other.get_annotation().to_array()[100, 100] == 0


def test_the_margin_follows_edits_the_cut_off_and_the_scale(qtbot, window):
    field = show_frame(qtbot, window, make_frame(LARGE, um_per_px=4.0))
    pane, panel = window.services.labels_pane, window.measurements

    def get_finding():
        process_events(qtbot, window)
        assert panel.margins.rows[0].finding.text() == panel.measurements.margin.sentence
        return panel.measurements.margin.finding

    assert "0.13 mm²" in panel.sizes.text()
    press_keys(window, "K")
    drag_mouse(pane, (50, 0), (50, 150), (50, 299))
    assert get_finding() is Finding.WITHIN_CUT_OFF
    assert panel.measurements.margin.distance_mm == pytest.approx(0.8, abs=0.01)
    assert "not reviewed" in panel.source.text()
    assert grab_pixels(pane.canvas)[map_to_widget(pane, 50, 250).y(), map_to_widget(pane, 50, 250).x(), 1] > 200

    panel.cut_off.setFocus()
    panel.cut_off.selectAll()
    QTest.keyClicks(panel.cut_off, "0.5")
    press_keys(window, "Return")
    assert (get_finding(), Settings.load().margin_cut_off_mm) == (Finding.CLEAR, 0.5)
    press_keys(window, "U")
    drag_mouse(pane, (100, 200), (140, 200), (140, 240), (100, 240))
    assert get_finding() is Finding.INDETERMINATE
    press_keys(window, "B")
    click_at(pane, 52, 100)
    assert get_finding() is Finding.TOUCHING
    press_keys(window, "Ctrl+Del")
    field.set_scale(1.0)
    assert get_finding() is Finding.INDETERMINATE
    press_keys(window, "Ctrl+Return")
    assert get_finding() is Finding.AT_LEAST
    assert "at least 0.3" in panel.margins.rows[0].finding.text()
    assert panel.source.text() == "of your labels"


def test_a_case_keeps_its_cut_off_when_the_site_s_changes(qtbot, window):
    workspace, panel = window.services.workspace, window.measurements
    first = workspace.new_case(Details("27-1", "H 1", pathologist="P"))
    field = show_frame(qtbot, window, make_frame(LARGE, um_per_px=4.0))
    field.get_annotation().add_margin([(50, 0), (50, 299)])
    sign_out_case(first)
    second = workspace.new_case()
    panel.cut_off.setValue(0.5)
    files = first, second, workspace.new_case()
    assert [file.case.margin_cut_off_mm for file in files] == [1, 0.5, 0.5]
    workspace.show_field(field)
    process_events(qtbot, window)
    assert (panel.cut_off.value(), panel.cut_off.isEnabled()) == (1, False)
    assert "within the 1 mm cut-off" in panel.margins.rows[0].finding.text()


def test_a_declined_frame_is_measured_by_hand_and_by_keys_alone(qtbot, window):
    field, pane = show_frame(qtbot, window, make_frame(um_per_px=None)), window.services.labels_pane
    press_keys(window, "L")
    drag_mouse(pane, (50, 50), (200, 150), (350, 50))
    assert window.measurements.sizes.text().endswith(" px.")
    field.set_scale(10.0)
    process_events(qtbot, window)
    assert float(window.measurements.sizes.text().split()[-2]) == pytest.approx(3, abs=0.02)
    for key in ("Shift+L", ".", "Shift+Right", "."):
        press_keys(window, key)
    ((start, end),) = field.get_annotation().rulers
    assert start == pytest.approx((200, 150), abs=1)
    assert end[0] > start[0] + 10


def test_under_read_first_nothing_of_the_map_shows_in_labels_or_measurements(qtbot, open_window):
    window = open_window(read_first=True)
    annotation, pane = show_frame(qtbot, window, make_frame(LARGE)).get_annotation(), window.services.labels_pane
    for key in ("D", "Ctrl+Shift+Return", "A"):
        press_keys(window, key)
    click_at(pane, 300, 80)
    press_keys(window, "K")
    drag_mouse(pane, (50, 0), (50, 299))
    process_events(qtbot, window)
    assert (annotation.review, count_pixels(annotation), is_color_shown(pane, CANCER_COLOR)) == (Review.EMPTY, 0, 0)
    assert "Label the cancer" in window.measurements.margins.rows[0].finding.text()
    press_keys(window, "Ctrl+1")
    process_events(qtbot, window)
    assert window.measurements.measurements.margin.finding is Finding.WITHIN_CUT_OFF


def test_a_frozen_frame_refuses_edits_and_the_right_button_moves_the_view(qtbot, window):
    field, pane = show_frame(qtbot, window, make_frame(LARGE)), window.services.labels_pane
    field.set_read_only(True)
    press_keys(window, "B")
    click_at(pane, 100, 100)
    press_keys(window, "Ctrl+Return")
    assert field.get_annotation().review is Review.COPY
    assert "signed out" in window.banner.label.text()
    start = map_to_widget(pane, 100, 100)
    QTest.mousePress(pane.canvas, Qt.MouseButton.RightButton, pos=start)
    QTest.mouseMove(pane.canvas, start + QPoint(40, 30))
    QTest.mouseRelease(pane.canvas, Qt.MouseButton.RightButton, pos=start + QPoint(40, 30))
    assert map_to_widget(pane, 100, 100) == start + QPoint(40, 30)
