"""Real key events in text boxes and dialogs reach no shortcut, and record nothing before OK."""

import pytest
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractSpinBox, QApplication, QDialog, QLineEdit

from frozenread.cases.records import Call, Finding
from tests.support.consultations import start_case
from tests.support.window import TIMEOUT_MS, make_frame, press_keys, process_events, show_frame, wait_for_dialog

DIAGNOSES = ["Carcinoma at 0.4 mm from ink", "Adenocarcinoma", "No tumour; deferred to paraffin", "scar, deep"]


def type_text(text):
    """Send each key to the widget that has the focus at that time."""
    for character in text:
        widget = QApplication.focusWidget()
        assert widget is not None, f"no widget has the focus before {character!r}"
        QTest.keyClick(widget, character)


class ShortcutRecorder(QObject):
    def __init__(self, window):
        super().__init__(window)
        self.triggered = []

    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Shortcut:
            self.triggered.append(watched.text())
        return False


def record_shortcuts(window):
    """Return the window's key sequences, and a list that collects the commands that a key triggers."""
    recorder = ShortcutRecorder(window)
    for action in window.actions():
        action.installEventFilter(recorder)
    triggered = recorder.triggered
    return [key.toString() for action in window.actions() for key in action.shortcuts()], triggered


@pytest.fixture
def case(qtbot, window):
    file, _ = start_case(window.services.workspace)
    for _ in range(3):
        show_frame(qtbot, window, make_frame((100, 100, 80, 60)))
    window.services.workspace.show_field(file.fields[1])
    file.fields[1].get_annotation().add_margin([(10, 0), (10, 299)])
    process_events(qtbot, window)
    return file


def test_a_typed_diagnosis_is_text_and_is_recorded_only_with_a_finding_and_ok(qtbot, window, case):
    for diagnosis in DIAGNOSES:
        previous = case.case
        window.cases.call.trigger()
        form = wait_for_dialog(qtbot)
        type_text(diagnosis)
        press_keys(window, "Return")
        assert "Choose Positive" in form.message.text()
        press_keys(window, "Alt+P")
        assert case.case == previous
        press_keys(window, "Return")
        assert case.case.parts[0].call == Call(Finding.POSITIVE, diagnosis)


@pytest.mark.parametrize("key", ["Alt+N", "Alt+R"])
def test_escape_cancels_a_new_call_and_a_retraction(qtbot, window, case, key):
    case.set_call(case.case.parts[0].id, Call(Finding.POSITIVE))
    previous = case.case
    press_keys(window, "F3")
    wait_for_dialog(qtbot)
    type_text(DIAGNOSES[0])
    press_keys(window, key)
    press_keys(window, "Esc")
    assert QApplication.activeModalWidget() is None
    assert case.case == previous


def test_typing_in_any_dialog_and_then_escape_changes_nothing(qtbot, window, case):
    case.set_call(case.case.parts[0].id, Call(Finding.POSITIVE))
    previous, commands = case.case, window.cases
    actions = [commands.details, commands.call, commands.sign_out, commands.history, commands.find, commands.move]
    actions += [commands.delete_frame, commands.delete, commands.deletions, window.exports.quality]
    actions += [
        window.exports.report,
        window.exports.import_labels,
        *map(window.services.commands.find_action, ("F1", "Ctrl+K")),
    ]
    keys, triggered = record_shortcuts(window)
    for action in actions:
        action.trigger()
        process_events(qtbot, window)
        dialog = wait_for_dialog(qtbot)
        triggered.clear()
        type_text(" ".join(DIAGNOSES))
        # Enter and Esc are the dialog's own keys.
        for key in keys:
            if not any(name in key for name in ("Return", "Enter", "Esc")):
                press_keys(window, key)
        assert (action.text(), triggered, dialog.isVisible()) == (action.text(), [], True)
        QTest.keyClick(dialog, Qt.Key.Key_Escape)
        qtbot.waitUntil(lambda: not any(each.isVisible() for each in window.findChildren(QDialog)), timeout=TIMEOUT_MS)
    process_events(qtbot, window)
    assert (window.services.workspace.open_cases, case.case, len(case.fields)) == ([case], previous, 3)


def test_a_space_alone_still_clicks_the_focused_button(qtbot, window, case):
    window.cases.delete.trigger()
    wait_for_dialog(qtbot)
    type_text(" ")
    assert QApplication.activeModalWidget() is None
    assert window.services.workspace.open_cases == [case]


def test_no_key_in_a_text_box_of_the_window_reaches_a_command(qtbot, window, case):
    window.services.settings.research = True
    process_events(qtbot, window)
    candidates = [*window.findChildren(QAbstractSpinBox), *window.findChildren(QLineEdit)]
    boxes = [box for box in candidates if box.isVisible() and box.isEnabled() and box.focusProxy() is None]
    assert {window.readers.name, window.measurements.cut_off} <= set(boxes)
    keys, triggered = record_shortcuts(window)
    press_keys(window, "0")
    assert triggered.pop() == "Whole frame"
    for box in boxes:
        for key in ["Up", "Down", *sorted(keys, key=lambda key: "Return" in key or "Enter" in key)]:
            box.setFocus()
            if box.hasFocus():
                press_keys(window, key)
                assert (key, triggered, window.services.workspace.current) == (key, [], case.fields[1])
        window.services.state.set_annotator("")


def test_escape_discards_a_typed_number_and_returns_the_keys_to_the_window(qtbot, window, case):
    box, cut_off_mm = window.measurements.cut_off, case.case.margin_cut_off_mm
    box.setFocus()
    box.selectAll()
    type_text("5")
    press_keys(window, "Esc")
    press_keys(window, "PgDown")
    assert case.case.margin_cut_off_mm == cut_off_mm
    assert window.services.workspace.current is case.fields[2]
