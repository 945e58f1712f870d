"""The form that records the call to the surgeon for one part."""

from functools import partial

from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QFormLayout, QPushButton

from frozenread.cases.listing import format_call_event
from frozenread.cases.open_case import OpenCase
from frozenread.cases.records import Call, Finding
from frozenread.errors import FrozenReadError
from frozenread.ui.dialogs.forms import Form, elide_text
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row

_FINDING_BUTTONS = {
    Finding.POSITIVE: ("Positive", "Alt+P", "Cancer is present"),
    Finding.NEGATIVE: ("Negative", "Alt+N", "No cancer was found"),
    Finding.DEFERRED: ("Deferred", "Alt+D", "The answer must wait for paraffin sections"),
}
_MAX_LISTED_CALLS = 5


class CallForm(Form):
    """Appends one call or retraction. It opens empty and shows no model output.

    A finding or text carried over from the previous call could be recorded beside a new one that contradicts it.
    """

    def __init__(self, services: AppServices, open_case: OpenCase, part_id: str) -> None:
        super().__init__(services, "Call to the surgeon")
        self._open_case, self._part_id = open_case, part_id
        case, part = open_case.case, open_case.case.get_part(part_id)
        self.text = self.create_line_edit("", "The diagnosis as you gave it")
        self.told = self.create_line_edit("", "Who took the call in theatre")
        self.findings = {finding: self._add_choice(*texts) for finding, texts in _FINDING_BUTTONS.items()}
        self.withdraw = self._add_choice("Retract", "Alt+R", "The call no longer stands, and the clock runs on")
        self.withdraw.setEnabled(part.call is not None)
        form = QFormLayout()
        form.addRow("In words", self.text)
        form.addRow("Told", self.told)
        details = case.details
        identifiers = " · ".join(filter(None, [case.title, details.second_identifier, details.theatre]))
        description = "\n".join(filter(None, [case.get_part_title(part_id), details.question]))
        heading = [make_label(elide_text(identifiers, 200), "heading"), make_label(description[:400], "muted")]
        heading += [make_label(elide_text(format_call_event(event), 160)) for event in part.calls[-_MAX_LISTED_CALLS:]]
        choices = make_row(*self.findings.values(), self.withdraw)
        self.setLayout(make_column(*heading, choices, form, self.message, self.create_button_row(), margin=10))
        self.text.setFocus()

    def record_values(self) -> None:
        finding = next((finding for finding, button in self.findings.items() if button.isChecked()), None)
        if finding is None and not self.withdraw.isChecked():
            raise FrozenReadError("Choose Positive, Negative or Deferred. Nothing has been recorded yet.")
        # The call may reveal a suspicious image, which must be allowed to replace the current one.
        self.services.state.finish_editing()
        self._open_case.set_call(self._part_id, Call(finding, self.text.text(), self.told.text()) if finding else None)

    def _add_choice(self, text: str, key: str, tip: str) -> QPushButton:
        button = self.create_button(f"{text} ({key})", tip)
        button.setCheckable(True)
        button.setMinimumHeight(40)
        button.clicked.connect(partial(self._select_choice, button))
        # A button's own shortcut fires after a 100 ms animation, which could be after Enter.
        QShortcut(QKeySequence(key), self).activated.connect(button.click)
        return button

    def _select_choice(self, selected: QPushButton, _checked: bool = False) -> None:
        for button in (*self.findings.values(), self.withdraw):
            button.setChecked(button is selected)
        # A retraction stores no text.
        for box in (self.text, self.told):
            box.setEnabled(selected is not self.withdraw)
        if not self.told.hasFocus():
            (self.ok_button if selected is self.withdraw else self.text).setFocus()
        self.show_message("")
