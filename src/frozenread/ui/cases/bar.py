"""The tab bar of open cases with the destination of new images, and the banner for save failures."""

from datetime import timedelta
from functools import partial

from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QFrame, QSizePolicy, QTabBar, QWidget

from frozenread.cases import listing
from frozenread.cases.records import TURNAROUND_BENCHMARK, Case, get_current_time
from frozenread.session.workspace import UNASSIGNED
from frozenread.ui.cases.commands import CaseCommands
from frozenread.ui.dialogs.forms import elide_text
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import (
    escape_tooltip,
    make_card,
    make_icon,
    make_label,
    make_row,
    make_tool_button,
    set_role,
)


class CaseBar(QWidget):
    def __init__(self, services: AppServices, commands: CaseCommands) -> None:
        super().__init__()
        self._services, self._workspace, self._commands = services, services.workspace, commands
        self._receiving_icon, self._overdue_icon = make_icon("mdi6.tray-arrow-down"), make_icon("mdi6.clock-alert")
        self.tabs = QTabBar(drawBase=False, expanding=False, usesScrollButtons=True)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.setElideMode(Qt.TextElideMode.ElideNone)
        self.tabs.setToolTip("The open cases")
        self.tabs.tabBarClicked.connect(self._select_tab)
        self.tabs.currentChanged.connect(self._select_tab)
        self.receiving = make_label(role="heading", wrap=False)
        self.sign = make_card(self.receiving)
        self.sign.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        if layout := self.sign.layout():
            layout.setContentsMargins(8, 0, 8, 0)
        buttons = make_tool_button(commands.new, text=True), make_tool_button(commands.find)
        self.setLayout(make_row(*buttons, self.tabs, None, self.sign))
        self._workspace.changed.connect(self.update_state)
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self.update_state)
        self._timer.start()
        self.update_state()

    def update_state(self) -> None:
        """Update the tabs. Also called every second, because turnaround times advance and idle cases time out."""
        workspace, tabs = self._workspace, self.tabs
        part_id = workspace.get_destination()
        receiving_case = workspace.find_open_case(part_id)
        tabs.blockSignals(True)
        # Unassigned images get a tab while shown, so that they never appear under the tab of a case.
        texts = [_format_tab_text(open_case.case) for open_case in workspace.open_cases]
        if workspace.unassigned or not workspace.open_case:
            texts.append("Unfiled")
        while tabs.count() > len(texts):
            tabs.removeTab(0)
        for index, text in enumerate(texts):
            if index == tabs.count():
                tabs.addTab(text)
            open_case = workspace.open_cases[index] if index < len(workspace.open_cases) else None
            is_overdue = open_case is not None and open_case.case.is_overdue(get_current_time())
            tabs.setTabText(index, text)
            tabs.setTabToolTip(
                index,
                escape_tooltip(_format_tab_tooltip(open_case.case)) if open_case else "Frames that belong to no case",
            )
            tabs.setTabIcon(
                index,
                self._receiving_icon if open_case is receiving_case else self._overdue_icon if is_overdue else QIcon(),
            )
        tabs.setCurrentIndex(workspace.open_cases.index(workspace.open_case) if workspace.open_case else len(texts) - 1)
        tabs.blockSignals(False)
        tabs.setVisible(bool(workspace.open_cases or workspace.unassigned))

        destination_text = "Unfiled tray"
        if receiving_case and part_id:
            parts = receiving_case.case.parts
            part = f", part {parts.index(receiving_case.case.get_part(part_id)) + 1}" if len(parts) > 1 else ""
            destination_text = elide_text(receiving_case.case.title, 24) + part
        self.receiving.setText(f"New frames → {destination_text}")
        self.sign.setToolTip("Where the next frame will be filed. Only New case, Add a part and Receive here choose it")
        set_role(self.sign, "notice" if receiving_case and part_id == workspace.part_id else "warning")
        self.sign.setVisible(bool(workspace.open_cases))
        self._commands.update_context()

    def _select_tab(self, index: int) -> None:
        workspace = self._workspace
        open_case = workspace.open_cases[index] if 0 <= index < len(workspace.open_cases) else None
        if index >= 0 and open_case is not workspace.open_case:
            receiving = workspace.find_open_case(workspace.get_destination()) is open_case
            workspace.show_part(
                UNASSIGNED
                if open_case is None
                else workspace.get_destination()
                if receiving
                else open_case.case.parts[0].id
            )


def _format_tab_text(case: Case) -> str:
    name = elide_text(case.details.accession, 16) or f"Unnamed {case.created.astimezone():%H:%M}"
    clock = (
        listing.format_case_state(case)
        if case.sign_outs
        else listing.format_elapsed_time(case.get_elapsed_time(get_current_time()))
    )
    if not case.sign_outs:
        clock += (
            " ✓"
            if all(part.reported for part in case.parts)
            else " late"
            if case.is_overdue(get_current_time())
            else ""
        )
    # Qt treats a single & as a mnemonic prefix.
    return " · ".join(filter(None, [name, elide_text(case.details.theatre, 10), clock])).replace("&", "&&")


def _format_tab_tooltip(case: Case) -> str:
    identifiers = filter(None, [case.title, case.details.second_identifier, case.details.theatre])
    minutes = TURNAROUND_BENCHMARK // timedelta(minutes=1)
    return "\n".join([*identifiers, f"The clock runs from receipt to the call; the benchmark is {minutes} minutes."])


class SaveBanner(QFrame):
    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self.setProperty("role", "danger")
        self.label = make_label()
        layout = make_row(make_label("NOT SAVED", "danger", wrap=False), margin=6, gap=12)
        layout.addWidget(self.label, 1)
        self.setLayout(layout)
        self.hide()
        schedule_update = partial(services.tasks.post_to_main_thread, self._update_state)
        services.workspace.write_queue.changed.connect(schedule_update)
        services.closing.connect(lambda: services.workspace.write_queue.changed.disconnect(schedule_update))
        schedule_update()

    def _update_state(self) -> None:
        error_message = self._services.workspace.write_queue.error_message
        if error_message:
            self.label.setText(f"{error_message} Your work is kept in this window and saved once that is put right.")
        elif not self.isHidden():
            self._services.show_notification("Saving works again.")
        self.setVisible(bool(error_message))
