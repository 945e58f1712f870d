"""Reading first: nothing of the second reader shows until the pathologist has made a call."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QWidget

from frozenread.cases.records import Call, Finding, get_current_time
from frozenread.frames.frame import Frame
from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.settings import Settings
from tests.support.readings import make_reading
from tests.support.window import (
    contains_color,
    grab_pixels,
    make_frame,
    map_to_widget,
    press_keys,
    process_events,
    show_frame,
)

FOCUS = (300, 200, 61, 41)


def test_it_is_offered_at_first_run_and_the_answer_is_remembered(open_window):
    window = open_window(read_first=None)
    QTest.mouseClick(window.offer.accept, Qt.MouseButton.LeftButton)
    assert not window.offer.isVisible() and window.read_first_switch.isChecked()
    assert Settings.load().read_first is True and window.services.state.is_concealed(None)
    press_keys(window, "F7")
    assert Settings.load().read_first is False and not window.services.state.is_concealed(None)


def test_the_window_looks_the_same_whatever_the_hidden_verdict(qtbot, open_window, monkeypatch):
    window = open_window(read_first=True, research=True)
    frame = make_frame(FOCUS)
    field = show_frame(qtbot, window, frame)
    cancer = frame.pixels[..., 0] < 100
    # Stop the case's clocks.
    moment = get_current_time()
    for module in ("bar", "panel"):
        monkeypatch.setattr(f"frozenread.ui.cases.{module}.get_current_time", lambda: moment)
    window.case_bar.update_state(), window.case_panel.update_state()

    def grab_window(reading):
        field.accept_reading(reading)
        for key in ("N", "D", "F6", "3"):
            press_keys(window, key)
        process_events(qtbot, window)
        return grab_pixels(window)

    suspicious = grab_window(make_reading(frame, cancer))
    assert np.array_equal(suspicious, grab_window(make_reading(frame, cancer & False)))
    assert np.array_equal(suspicious, grab_window(make_reading(frame, cancer & False, ~cancer, "Out of focus.")))
    assert window.verdict.verdict.text() == "Hidden" and not field.get_annotation().to_array().any()


def test_a_disagreement_is_pointed_out_at_its_focus_and_both_calls_are_kept(qtbot, open_window):
    window = open_window(read_first=True)
    show_frame(qtbot, window, make_frame(FOCUS))
    QTest.mouseClick(window.verdict.buttons[Finding.NEGATIVE], Qt.MouseButton.LeftButton)
    process_events(qtbot, window)
    pane = window.services.map_pane
    assert "You saw no cancer" in window.verdict.own_call.text() and contains_color(pane.canvas, CANCER_COLOR)
    assert not isinstance(window.focusWidget(), QAbstractButton)
    assert (map_to_widget(pane, 330, 220) - pane.canvas.rect().center()).manhattanLength() <= 3

    window.close()
    window = open_window(read_first=True)
    process_events(qtbot, window)
    assert window.services.state.field.record.first_call is Finding.NEGATIVE
    assert window.verdict.verdict.text() == "Suspicious"


def test_a_call_reveals_its_own_field_alone_even_before_the_reading_ends(qtbot, open_window, reader):
    window = open_window(read_first=True)
    agreed = show_frame(qtbot, window, make_frame(FOCUS))
    press_keys(window, "Ctrl+1")
    process_events(qtbot, window)
    assert (
        window.verdict.own_call.text() == "Your call, made first: cancer."
        and window.services.state.selected_deposit is None
    )

    reader.gate.clear()
    early = window.services.add_frame(Frame(agreed.load_frame().pixels, 1.0))
    assert window.verdict.verdict.text() == "Hidden"
    press_keys(window, "Ctrl+2")
    reader.gate.set()
    process_events(qtbot, window)
    assert window.services.state.selected_deposit is early.reading.deposits[0]


def test_no_call_is_taken_on_a_field_that_is_behind_a_live_image(qtbot, open_window):
    window = open_window(read_first=True)
    field = show_frame(qtbot, window, make_frame(FOCUS))
    window.services.replace_panes(QWidget())
    press_keys(window, "Ctrl+2")
    assert field.concealed
    QTest.mouseClick(window.strip.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(60, 60))
    press_keys(window, "Ctrl+2")
    assert window.panes.isVisible() and not field.concealed


def test_a_negative_call_to_the_surgeon_goes_to_a_suspicious_field_that_was_still_hidden(qtbot, open_window):
    window = open_window(read_first=True)
    missed = show_frame(qtbot, window, make_frame(FOCUS, name="third field"))
    show_frame(qtbot, window, make_frame())
    window.services.workspace.open_case.set_call(missed.part_id, Call(Finding.NEGATIVE))
    process_events(qtbot, window)
    assert (
        window.services.state.field is missed and window.services.state.selected_deposit is missed.reading.deposits[0]
    )
    said = "Your call on the part is negative, but the second reader found a suspicious focus."
    assert window.banner.label.text() == f"{window.services.workspace.open_case.case.title}, third field: {said}"
    assert window.verdict.own_call.text() == said


def test_a_suspicious_field_that_comes_after_a_negative_call_is_contested_on_its_card(qtbot, window):
    first = show_frame(qtbot, window, make_frame())
    window.services.workspace.open_case.set_call(first.part_id, Call(Finding.NEGATIVE))
    assert not window.verdict.own_call.isVisible()
    show_frame(qtbot, window, make_frame(FOCUS))
    assert "Your call on the part is negative" in window.verdict.own_call.text()


def test_a_missing_pixel_size_is_said_before_the_call(qtbot, open_window):
    window = open_window(read_first=True)
    show_frame(qtbot, window, make_frame(FOCUS, um_per_px=None))
    assert window.verdict.verdict.text() == "Hidden" and "pixel size is not known" in window.verdict.cautions.text()


def test_a_study_reader_learns_nothing_from_the_view_or_the_messages_left_on_screen(qtbot, open_window):
    window = open_window(read_first=True, research=True)
    missed = show_frame(qtbot, window, make_frame(FOCUS))
    show_frame(qtbot, window, make_frame())
    whole = window.services.labels_pane.viewport.zoom
    window.services.workspace.open_case.set_call(missed.part_id, Call(Finding.NEGATIVE))
    process_events(qtbot, window)
    assert window.banner.isVisible() and window.services.labels_pane.viewport.zoom > 1.2 * whole
    QTest.keyClicks(window.readers.name, "Ana\r")
    process_events(qtbot, window)
    assert not window.banner.isVisible() and window.services.labels_pane.viewport.zoom == pytest.approx(whole)
    assert not any(each.isEnabled() for each in (window.cases.delete, window.cases.delete_frame, window.cases.move))


def test_no_call_counts_as_first_once_the_verdict_has_been_on_screen(qtbot, open_window):
    window = open_window(read_first=False)
    show_frame(qtbot, window, make_frame(FOCUS))
    show_frame(qtbot, window, make_frame())
    press_keys(window, "F7")
    press_keys(window, "Ctrl+1")
    show_frame(qtbot, window, make_frame(FOCUS))
    window.close()
    window = open_window(read_first=True)
    fields = window.services.workspace.list_fields()
    assert [(each.concealed, each.record.first_call) for each in fields] == [(False, None), (False, None), (True, None)]
