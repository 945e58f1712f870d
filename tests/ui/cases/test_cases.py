import logging
from datetime import timedelta

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QLabel, QLineEdit, QToolButton

from frozenread.cases.records import Call, Finding, get_current_time
from frozenread.labels.annotation import Review
from frozenread.session.workspace import UNASSIGNED
from tests.support.consultations import FaultyDisk, sign_out_case, start_case
from tests.support.exported_cases import HOSTILE
from tests.support.window import (
    TIMEOUT_MS,
    drag_mouse,
    make_frame,
    press_keys,
    process_events,
    show_frame,
    wait_for_dialog,
)

CANCER = (100, 100, 80, 60)


@pytest.fixture
def dialog(qtbot):
    """The dialog in front, once it has the keyboard."""

    return lambda: wait_for_dialog(qtbot)


def activate_window(qtbot, widget):
    widget.activateWindow()
    qtbot.waitUntil(widget.isActiveWindow, timeout=TIMEOUT_MS)
    return widget


def return_to_window(qtbot, window):
    process_events(qtbot, window)
    assert QApplication.activeModalWidget() is None
    activate_window(qtbot, window)


def fill_form(*texts):
    """Type or, where no key gives the letters, paste each text, with Tab between them."""
    for index, text in enumerate(texts):
        if index:
            press_keys(None, "Tab")
        if text.isascii():
            QTest.keyClicks(QApplication.focusWidget(), text)
        else:
            QApplication.clipboard().setText(text)
            press_keys(None, "Ctrl+V")


def click_button(widget, text=None):
    if text:
        (widget,) = [each for each in widget.findChildren(QAbstractButton) if each.text().replace("&", "") == text]
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def select_row(items, line):
    QTest.mouseClick(items.viewport(), Qt.MouseButton.LeftButton, pos=items.visualItemRect(items.item(line)).center())


def get_cells(table):
    model = table.model()
    return [[model.index(y, x).data() for x in range(model.columnCount())] for y in range(model.rowCount())]


def test_a_consultation_runs_from_the_keyboard_and_no_identifier_reaches_a_log(qtbot, window, dialog, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    workspace = window.services.workspace
    press_keys(window, "Ctrl+N")
    dialog()
    fill_form("27-0142", HOSTILE, "OR 3", "Margin?", "C", "sigmoid", " ", "P")
    press_keys(window, "Return")
    return_to_window(qtbot, window)
    show_frame(qtbot, window, make_frame(CANCER, name=HOSTILE))
    panel = window.case_panel
    assert HOSTILE in panel.title.text()
    assert panel.summary.text().startswith("Second reader: 1 of 1 field suspicious. After chemotherapy")
    press_keys(window, "F4")
    assert "a call for part 1" in window.banner.label.text()
    window.services.show_notification("The next message")
    assert window.banner.label.text() == "The next message"

    press_keys(window, "F3")
    dialog()
    press_keys(window, "Alt+P")
    fill_form("No doubt", "Dr N")
    press_keys(window, "Return")
    return_to_window(qtbot, window)
    assert "POSITIVE" in panel.call.text()
    press_keys(window, "F4")
    preview = dialog().preview
    process_events(qtbot, window)
    assert "POSITIVE: No doubt" in preview.toPlainText() and "1 of 1 field suspicious" in preview.toPlainText()
    press_keys(window, "Alt+S")
    qtbot.waitUntil(lambda: workspace.open_case.case.frozen, timeout=TIMEOUT_MS)
    return_to_window(qtbot, window)
    assert "signed out" in window.case_bar.tabs.tabText(0)
    assert window.case_bar.receiving.text() == "New frames → Unfiled tray"
    window.close()
    (case,) = workspace.store.search_cases()
    assert (case.details.second_identifier, case.details.primary) == (HOSTILE, "colorectal")
    assert case.parts[0].call == Call(Finding.POSITIVE, "No doubt", "Dr N")
    logged = "".join([caplog.text, *capfd.readouterr()])
    assert "Brien" not in logged and "27-0142" not in logged


def test_details_with_a_refused_time_record_nothing(window, dialog):
    open_case, _ = start_case(window.services.workspace)
    previous = open_case.case
    press_keys(window, "F2")
    form = dialog()
    form.theatre.setText("OR 3")
    form.parts[0].received.setDateTime(form.parts[0].received.dateTime().addDays(1))
    press_keys(window, "Return")
    assert "future" in form.message.text()
    assert open_case.case == previous
    form.reject()


def test_a_signed_out_case_takes_a_brush_stroke_only_as_an_amendment(qtbot, window, dialog):
    services = window.services
    open_case, _ = start_case(services.workspace)
    annotation = show_frame(qtbot, window, make_frame(CANCER)).get_annotation()
    press_keys(window, "B")
    sign_out_case(open_case)
    drag_mouse(services.labels_pane, (20, 20), (60, 20))
    assert annotation.review is Review.COPY
    press_keys(window, "Shift+F4")
    dialog()
    fill_form("Missed a focus")
    press_keys(window, "Return")
    return_to_window(qtbot, window)
    drag_mouse(services.labels_pane, (20, 20), (60, 20))
    assert annotation.to_array()[20, 40]
    press_keys(window, "Ctrl+H")
    history = dialog()
    process_events(qtbot, window)
    assert [row[2:] for row in get_cells(history.table)[-2:]] == [
        ["amendment", "Amendment begun: Missed a focus"],
        ["amendment", "Frame 1: labels or measurements changed"],
    ]
    history.reject()


def test_the_final_diagnosis_can_be_entered_on_a_signed_out_case(window, dialog):
    open_case, part = start_case(window.services.workspace)
    sign_out_case(open_case)
    press_keys(window, "F2")
    form = dialog()
    assert not form.accession.isEnabled()
    form.parts[0].final.setFocus()
    fill_form("N", "Bile duct adenoma")
    press_keys(window, "Return")
    assert (open_case.case.get_part(part).final.text, open_case.case.frozen) == ("Bile duct adenoma", True)


def test_two_theatres_each_have_a_clock_and_only_one_receives(qtbot, window):
    workspace, bar = window.services.workspace, window.case_bar
    (first, part), (second, _) = start_case(workspace, "A&E 1"), start_case(workspace, "B")
    first.set_times(part, get_current_time() - timedelta(minutes=25), None)
    assert bar.tabs.tabText(0).startswith("A&&E 1 · 25:") and bar.tabs.tabText(0).endswith("late")
    assert "late" not in bar.tabs.tabText(1)
    process_events(qtbot, window)
    QTest.mouseClick(bar.tabs, Qt.MouseButton.LeftButton, pos=bar.tabs.tabRect(0).center())
    assert (workspace.open_case, bar.receiving.text(), bar.sign.property("role")) == (
        first,
        "New frames → B",
        "warning",
    )
    assert show_frame(qtbot, window, make_frame()) in second.fields
    assert bar.tabs.currentIndex() == 1
    press_keys(window, "Ctrl+Tab"), press_keys(window, "Ctrl+R"), press_keys(window, "Ctrl+Shift+N")
    assert (bar.receiving.text(), bar.sign.property("role")) == ("New frames → A&E 1, part 2", "notice")
    assert show_frame(qtbot, window, make_frame()).part_id == first.case.parts[1].id


def test_after_a_restart_frames_are_read_but_stay_unassigned_until_they_are_moved(qtbot, open_window, dialog):
    window = open_window()
    _, part = start_case(window.services.workspace)
    was_shown = show_frame(qtbot, window, make_frame())
    window.close()
    window = open_window()
    process_events(qtbot, window)
    assert window.services.state.field.id == was_shown.id and not window.unassigned.isVisible()
    other, field = show_frame(qtbot, window, make_frame()), show_frame(qtbot, window, make_frame(CANCER))
    assert (field.part_id, field.verdict, window.unassigned.label.text()) == (
        UNASSIGNED,
        "suspicious",
        "2 unfiled frames",
    )
    assert window.case_bar.tabs.tabText(window.case_bar.tabs.currentIndex()) == "Unfiled"
    click_button(window.unassigned.file_button)
    filing = dialog()
    assert not filing.file_button.isEnabled()
    select_row(filing.destinations, 0)
    press_keys(window, "Return")
    assert (field.part_id, window.services.workspace.unassigned) == (part, [other])


def test_the_practice_frame_is_filed_only_as_a_case_of_its_own(qtbot, window, dialog):
    workspace = window.services.workspace
    patient, _ = start_case(workspace)
    press_keys(window, "F12")
    process_events(qtbot, window)
    press_keys(window, "Ctrl+M")
    filing = dialog()
    select_row(filing.destinations, 0)
    click_button(filing.file_button)
    assert "no patient's" in filing.message.text() and not patient.fields
    select_row(filing.destinations, 1)
    click_button(filing.file_button)
    assert workspace.open_case is not patient and workspace.current.record.synthetic and not workspace.unassigned


def test_a_scanned_number_opens_its_own_case_and_not_the_row_that_was_chosen(qtbot, window, dialog):
    workspace = window.services.workspace
    for accession in ("27-0001", "27-0002"):
        workspace.close_case(start_case(workspace, accession)[0])
    press_keys(window, "Ctrl+F")
    found = dialog()
    process_events(qtbot, window)
    assert [row[1] for row in get_cells(found.table)] == ["27-0002", "27-0001"]
    found.search.setText("27-0001")
    QTest.keyClick(found.search, Qt.Key.Key_Return)
    return_to_window(qtbot, window)
    assert [open_case.case.title for open_case in workspace.open_cases] == ["27-0001"]


def test_deleting_needs_confirmation_and_a_backup_brings_the_case_back(qtbot, open_window, dialog, tmp_path):
    window = open_window(export_directory=str(tmp_path))
    workspace = window.services.workspace
    open_case, _ = start_case(workspace)
    show_frame(qtbot, window, make_frame(CANCER))
    window.cases.back_up.trigger()
    QTest.keyClick(dialog().findChild(QLineEdit, "fileNameEdit"), Qt.Key.Key_Return)
    return_to_window(qtbot, window)
    window.cases.delete.trigger()
    dialog()
    press_keys(window, "Return")
    assert workspace.open_cases == [open_case]
    window.cases.delete.trigger()
    click_button(dialog(), "Delete")
    workspace.flush()
    assert (workspace.store.search_cases(), window.services.state.field) == ([], None)
    window.cases.restore.trigger()
    (backup,) = tmp_path.iterdir()
    name = dialog().findChild(QLineEdit, "fileNameEdit")
    name.setText(backup.name)
    QTest.keyClick(name, Qt.Key.Key_Return)
    return_to_window(qtbot, window)
    assert "Cases restored: 1" in window.banner.label.text()
    assert workspace.store.search_cases() == [open_case.case]


def test_a_failure_to_save_is_said_until_the_work_has_been_saved(qtbot, open_window, monkeypatch):
    disk = FaultyDisk(monkeypatch)
    window = open_window()
    workspace = window.services.workspace
    workspace.flush()
    disk.simulate_read_only()
    open_case, _ = start_case(workspace)
    qtbot.waitUntil(window.save_banner.isVisible, timeout=TIMEOUT_MS)
    assert "read-only" in window.save_banner.label.text()
    disk.clear_fault()
    qtbot.waitUntil(window.save_banner.isHidden, timeout=TIMEOUT_MS)
    assert workspace.store.search_cases() == [open_case.case]


def test_the_summary_and_the_call_are_hidden_from_those_who_must_not_see_them(qtbot, open_window):
    window = open_window(read_first=True)
    open_case, part = start_case(window.services.workspace)
    show_frame(qtbot, window, make_frame(CANCER))
    panel = window.case_panel
    assert "suspicious" not in panel.summary.text()
    open_case.set_call(part, Call(Finding.POSITIVE))
    assert "suspicious" in panel.summary.text() and "POSITIVE" in panel.call.text()
    window.services.state.set_annotator("R2")
    assert (panel.summary.text(), panel.call.text(), window.cases.history.isEnabled()) == ("", "", False)


def test_hostile_and_long_names_stay_text_and_do_not_widen_the_window(qtbot, window, dialog):
    workspace, width = window.services.workspace, window.width()
    for _ in range(6):
        open_case, part = start_case(
            workspace, HOSTILE * 20, theatre=HOSTILE, question=HOSTILE * 50, pathologist=HOSTILE
        )
    open_case.rename_part(part, HOSTILE * 9)
    open_case.set_call(part, Call(Finding.POSITIVE, HOSTILE * 99, HOSTILE))
    show_frame(qtbot, window, make_frame(name=HOSTILE))
    assert window.width() == width and window.case_bar.sign.width() >= window.case_bar.sign.sizeHint().width()
    assert "&lt;b&gt;" in window.case_bar.tabs.tabToolTip(0) and "&lt;b&gt;" in window.case_panel.title.toolTip()
    commands = window.cases
    for action in (
        commands.details,
        commands.call,
        commands.sign_out,
        commands.move,
        commands.history,
        commands.delete,
    ):
        action.trigger()
        opened = dialog()
        process_events(qtbot, window)
        assert opened.width() <= width
        naming = [label for label in window.findChildren(QLabel) if "<b>" in label.text()]
        assert {label.textFormat() for label in naming} == {Qt.TextFormat.PlainText}
        opened.reject()
    assert all(button.toolTip() for button in window.case_panel.findChildren(QToolButton))
