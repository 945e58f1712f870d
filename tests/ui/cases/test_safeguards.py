"""The dialogs for sign-out, duplicate accession numbers and the deletion of a signed-out case."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from frozenread.cases.records import Call, Finding
from tests.support.consultations import sign_out_case, start_case
from tests.support.window import make_frame, press_keys, process_events, show_frame, wait_for_dialog


def click_button(button):
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def open_sign_out(qtbot, window):
    press_keys(window, "F4")
    dialog = wait_for_dialog(qtbot)
    process_events(qtbot, window)
    return dialog


def test_sign_out_shows_the_margin_distance_and_what_is_unreviewed(qtbot, window):
    open_case, part_id = start_case(window.services.workspace)
    show_frame(qtbot, window, make_frame((100, 100, 80, 60))).get_annotation().add_margin([(10, 0), (10, 299)])
    open_case.set_call(part_id, Call(Finding.NEGATIVE, "<b>Benign"))
    text = open_sign_out(qtbot, window).preview.toPlainText()
    assert "NEGATIVE: <b>Benign" in text
    assert "0.09 mm from the margin" in text
    assert "Frame 1: not reviewed" in text
    assert "Frame 1: the call is negative, but" in text
    press_keys(window, "Esc")
    assert not open_case.case.frozen


def test_a_frame_that_arrives_during_sign_out_is_shown_before_it_is_signed(qtbot, window):
    open_case, part_id = start_case(window.services.workspace)
    open_case.set_call(part_id, Call(Finding.POSITIVE))
    dialog = open_sign_out(qtbot, window)
    show_frame(qtbot, window, make_frame((100, 100, 80, 60)))
    click_button(dialog.confirm_button)
    process_events(qtbot, window)
    assert not open_case.case.frozen
    assert "1 of 1 field suspicious" in dialog.preview.toPlainText()
    click_button(dialog.confirm_button)
    assert open_case.case.frozen


@pytest.mark.parametrize("choice", ["open_existing", "keep_duplicate"])
def test_a_duplicate_accession_number_warns_and_offers_the_existing_case(qtbot, window, choice):
    workspace = window.services.workspace
    workspace.close_case(start_case(workspace, "27-0142")[0])
    press_keys(window, "Ctrl+N")
    form = wait_for_dialog(qtbot)
    QTest.keyClicks(QApplication.focusWidget(), "27/0142")
    press_keys(window, "Return")
    process_events(qtbot, window)
    assert "27-0142 (H 4711)" in form.duplicate_warning.text()
    assert workspace.open_case.case.details.accession == ""
    click_button(getattr(form, choice))
    process_events(qtbot, window)
    assert [open_case.case.title for open_case in workspace.open_cases] == [
        "27-0142" if choice == "open_existing" else "27/0142"
    ]


def test_a_signed_out_case_is_deleted_only_with_its_number_and_is_then_listed(qtbot, window):
    workspace = window.services.workspace
    open_case, _ = start_case(workspace, "27-0142")
    sign_out_case(open_case)
    window.cases.delete.trigger()
    dialog = wait_for_dialog(qtbot)
    assert dialog.question.height() >= dialog.question.heightForWidth(dialog.question.width())
    box = QApplication.focusWidget()
    click_button(dialog.confirm_button)
    assert workspace.open_cases == [open_case]
    QTest.keyClicks(box, "27-0142")
    click_button(dialog.confirm_button)
    assert workspace.open_cases == []
    window.cases.deletions.trigger()
    dialog = wait_for_dialog(qtbot)
    process_events(qtbot, window)
    assert "signed out by P" in dialog.table.model().index(0, 2).data()
    dialog.reject()
