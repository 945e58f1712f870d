"""The case header above the panes: identifiers, turnaround time, the model's summary and the call."""

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QComboBox, QFrame, QLabel, QSizePolicy

from frozenread.cases import listing
from frozenread.cases.discordance import list_qualifications
from frozenread.cases.image import PATHOLOGIST
from frozenread.cases.open_case import OpenCase
from frozenread.cases.records import TURNAROUND_BENCHMARK, Part, format_local_time, get_current_time
from frozenread.ui.cases.commands import CaseCommands
from frozenread.ui.dialogs.forms import elide_text
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import (
    escape_tooltip,
    make_column,
    make_label,
    make_row,
    make_tool_button,
    set_role,
    show_text,
)


class CasePanel(QFrame):
    def __init__(self, services: AppServices, commands: CaseCommands) -> None:
        super().__init__()
        self._services, self._workspace, self._commands = services, services.workspace, commands
        self.setProperty("role", "card")
        self.title, self.call = _make_single_line_label("heading"), _make_single_line_label(None)
        self.clock, self.summary = make_label(wrap=False), make_label()
        self.parts = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.parts.setToolTip("The part on screen")
        self.parts.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.parts.activated.connect(lambda index: self._workspace.show_part(self.parts.itemData(index)))
        actions = commands.receive, commands.move, commands.details, commands.call, commands.sign_out, commands.amend
        self.buttons = {action: make_tool_button(action, text=True) for action in actions}
        top, bottom = (
            make_row(self.title, *self.buttons.values(), gap=2),
            make_row(self.parts, self.clock, self.call, gap=12),
        )
        top.setStretch(0, 1)
        bottom.setStretch(2, 1)
        layout = make_column(top, bottom, self.summary, gap=2)
        layout.setContentsMargins(8, 3, 4, 5)
        self.setLayout(layout)
        self._workspace.changed.connect(self.update_state)
        self._workspace.field_changed.connect(self.update_state, max_args=0)
        services.state.image_changed.connect(self.update_state)
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self.update_state)
        self._timer.start()
        self.hide()
        services.tasks.post_to_main_thread(self.update_state)

    def update_state(self) -> None:
        workspace, commands, open_case = self._workspace, self._commands, self._workspace.open_case
        self.setVisible(bool(open_case or workspace.unassigned))
        for action, button in self.buttons.items():
            button.setVisible(action.isEnabled() and (action is commands.move) == (open_case is None))
        for widget in (self.parts, self.clock, self.call):
            widget.setVisible(open_case is not None)
        if open_case and workspace.part_id:
            self._show_part(open_case, open_case.case.get_part(workspace.part_id))
        else:
            _set_elided_text(self.title, "Unfiled: these frames belong to no case")
            show_text(self.summary, None)

    def _show_part(self, open_case: OpenCase, part: Part) -> None:
        case, details = open_case.case, open_case.case.details
        _set_elided_text(self.title, case.title, details.second_identifier, details.theatre, details.question)
        titles = [(elide_text(case.get_part_title(each.id), 32), each.id) for each in case.parts]
        if titles != [(self.parts.itemText(index), self.parts.itemData(index)) for index in range(self.parts.count())]:
            self.parts.clear()
            for title, part_id in titles:
                self.parts.addItem(title, part_id)
        if not self.parts.view().isVisible():
            self.parts.setCurrentIndex(case.parts.index(part))
        elapsed = (part.reported or get_current_time()) - part.received
        self.clock.setText(
            f"{listing.format_elapsed_time(elapsed)} of {listing.format_elapsed_time(TURNAROUND_BENCHMARK)}"
        )
        set_role(self.clock, "danger" if elapsed > TURNAROUND_BENCHMARK else "muted")

        is_pathologist = self._services.state.annotator == PATHOLOGIST
        call_texts = ["No call yet"]
        if call := part.call:
            call_texts = [f"Your call: {call.finding.upper()}", call.told and f"told {call.told}", call.text]
        if case.sign_outs:
            last = case.sign_outs[-1]
            call_texts.insert(
                1,
                f"signed out {format_local_time(last.at)} by {last.by}"
                if case.frozen
                else listing.format_case_state(case),
            )
        _set_elided_text(self.call, *(call_texts if is_pathologist else []))
        show_text(self.summary, f"Second reader: {open_case.summarize_part(part.id)}" if is_pathologist else None)
        set_role(self.summary, "warning" if list_qualifications(details) else None)


def _make_single_line_label(role: str | None) -> QLabel:
    """Return a label whose width does not depend on its text."""
    label = make_label(role=role, wrap=False)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def _set_elided_text(label: QLabel, *texts: str) -> None:
    text = elide_text(" · ".join(filter(None, texts)), 1000)
    label.setText(label.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, label.width()))
    label.setToolTip(escape_tooltip(text))
