"""Base classes and helpers for forms and confirmation dialogs."""

from collections.abc import Callable

from qtpy.QtWidgets import QBoxLayout, QLineEdit, QWidget

from frozenread.cases.records import Case
from frozenread.errors import FrozenReadError
from frozenread.ui.dialogs.base import MessageDialog
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row


class Form(MessageDialog):
    """A dialog with OK and Cancel. If `record_values` raises `FrozenReadError`, it stays open and shows the message."""

    def __init__(self, services: AppServices, title: str) -> None:
        super().__init__(services, title)
        self.resize(560, 0)
        self.close_button.setText("Cancel")
        self.close_button.setToolTip("Record nothing (Esc)")
        self.ok_button = self.create_button("OK", "Record this (Enter)")
        self.ok_button.setDefault(True)
        self.ok_button.clicked.connect(lambda: self.submit_form())

    def record_values(self) -> None:
        raise NotImplementedError

    def create_line_edit(self, text: str, tip: str) -> QLineEdit:
        edit = QLineEdit(text)
        edit.setToolTip(tip)
        return edit

    def create_button_row(self) -> QBoxLayout:
        """Return the row with OK and Cancel."""
        return make_row(None, self.ok_button, self.close_button)

    def submit_form(self) -> None:
        """Record the form and close it."""
        try:
            self.record_values()
        except FrozenReadError as error:
            self.show_error(error)
        else:
            self.accept()


class ConfirmationDialog(MessageDialog):
    """A question that Enter and Esc decline. Unlike in a `QMessageBox`, a letter without Alt activates no button.

    Parameters
    ----------
    services
        The window's services.
    question
        Plain text.
    verb
        The label of the confirm button. Its first letter is the mnemonic.
    on_confirmed
        Applies the change. If it raises `FrozenReadError`, the dialog stays open and shows the message.
    *widgets
        Shown below the question.
    """

    def __init__(
        self, services: AppServices, question: str, verb: str, on_confirmed: Callable[[], object], *widgets: QWidget
    ) -> None:
        super().__init__(services, verb)
        self.resize(560, 0)
        self._on_confirmed = on_confirmed
        self.question = make_label(question)
        self.confirm_button = self.create_button(f"&{verb}", f"{verb} (Alt+{verb[0]})")
        self.confirm_button.clicked.connect(self._handle_confirmation)
        self.close_button.setText("Cancel")
        self.close_button.setDefault(True)
        buttons = make_row(None, self.confirm_button, self.close_button)
        self.setLayout(make_column(self.question, *widgets, self.message, buttons, margin=10))
        self.close_button.setFocus()
        # A window does not grow to fit wrapped text, and would clip the end of `question`.
        self.resize(self.width(), self.heightForWidth(self.width()))

    def _handle_confirmation(self) -> None:
        # A mnemonic clicks 100 ms late, by when Esc may have closed the dialog.
        if self.is_closed:
            return
        try:
            self._on_confirmed()
        except FrozenReadError as error:
            self.show_error(error)
        else:
            self.accept()


def ask_confirmation(
    services: AppServices, question: str, verb: str, on_confirmed: Callable[[], object], parent: QWidget | None = None
) -> None:
    """Open a `ConfirmationDialog` with `services`, `question`, `verb` and `on_confirmed`.

    It is modal to `parent`, by default the main window.
    """
    dialog = ConfirmationDialog(services, question, verb, on_confirmed)
    dialog.setParent(parent or services.window, dialog.windowFlags())
    dialog.open()


def format_case_name(case: Case) -> str:
    """Return the accession number and second identifier of `case`, elided to fit a dialog."""
    second = case.details.second_identifier
    return elide_text(case.title, 80) + (f" ({elide_text(second, 80)})" if second else "")


def run_or_report(services: AppServices, callback: Callable[[], object]) -> None:
    """Call `callback`, and report a `FrozenReadError` through `services`."""
    try:
        callback()
    except FrozenReadError as error:
        services.report_error(error)


def elide_text(text: str, max_length: int) -> str:
    """Return `text` with whitespace collapsed, truncated with an ellipsis to `max_length` characters."""
    text = " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
