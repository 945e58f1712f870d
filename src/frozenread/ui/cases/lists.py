"""Dialogs that list cases, deletions and the history of one case."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QLineEdit

from frozenread.cases import listing
from frozenread.cases.history import HistoryEntry
from frozenread.cases.image import PATHOLOGIST
from frozenread.cases.open_case import OpenCase
from frozenread.cases.records import Case, format_local_time
from frozenread.errors import FrozenReadError
from frozenread.ui.cases.label_versions import LabelVersionList
from frozenread.ui.dialogs.base import MessageDialog, Table
from frozenread.ui.dialogs.forms import elide_text
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row

MAX_LISTED_CASES = 200
TRUNCATION_NOTE = f"The newest {MAX_LISTED_CASES} are shown. Search to find older ones."


class CaseList(MessageDialog):
    def __init__(self, services: AppServices) -> None:
        super().__init__(services, "Cases")
        self.cases: list[Case] = []
        self._listed_query: str | None = None
        self._open_when_listed = False
        self.search = QLineEdit(placeholderText="Accession number, identifier, theatre, pathologist, diagnosis or date")
        self.search.setToolTip("Finds the cases that hold every word; capitals, accents and punctuation do not matter")
        self.table = Table("Newest first. Enter or a double click opens a case")
        self.open_button = self.create_button("Open", "Open the chosen case (Enter)")
        self.open_button.setDefault(True)
        self.search.textChanged.connect(self._start_search)
        self.table.doubleClicked.connect(self._open_selected)
        self.open_button.clicked.connect(self._open_selected)
        buttons = make_row(None, self.open_button, self.close_button)
        self.setLayout(make_column(self.search, self.table, self.message, buttons, margin=10))
        self.search.setFocus()
        self._start_search("")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.table.selectRow(self.table.currentIndex().row() + (1 if event.key() == Qt.Key.Key_Down else -1))
        else:
            super().keyPressEvent(event)

    def _start_search(self, text: str) -> None:
        workspace = self.services.workspace

        errors: list[FrozenReadError] = []

        def search_cases() -> list[Case]:
            if not text and not workspace.write_queue.error_message:
                workspace.flush()
            return workspace.store.search_cases(text, MAX_LISTED_CASES + 1, on_damage=errors.append)

        def show_results(cases: list[Case]) -> None:
            if self.is_closed or text != self.search.text():
                return
            self.cases, self._listed_query = cases[:MAX_LISTED_CASES], text
            # Study readers must not see the calls, which are in the last columns.
            columns = None if self.services.state.annotator == PATHOLOGIST else listing.CASE_HEADING.index("Call")
            self.table.show_rows(listing.CASE_HEADING[:columns], [listing.format_case_row(case) for case in self.cases])
            self.table.selectRow(0)
            self.open_button.setEnabled(bool(cases))
            truncation_note = TRUNCATION_NOTE if len(cases) > MAX_LISTED_CASES else ""
            self.show_message(truncation_note if cases else "No case matches.")
            if errors:
                # The first row may be another case than the damaged one whose barcode was scanned.
                self._open_when_listed = False
                self.show_error(errors[0])
            elif self._open_when_listed:
                self._open_selected()

        self.services.run_task(search_cases, show_results, self.show_error)

    def _open_selected(self) -> None:
        # A barcode scanner sends Enter before the search returns, while another patient's row is still selected.
        self._open_when_listed = self._listed_query != self.search.text()
        if self._open_when_listed or not self.cases:
            return
        workspace, case = self.services.workspace, self.cases[self.table.currentIndex().row()]

        def show_case(open_case: OpenCase) -> None:
            # After Esc, a slow fetch must not replace the case on screen.
            workspace.show_case(open_case, show=not self.is_closed)
            if not self.is_closed:
                self.services.replace_panes(None)
                self.accept()

        self.services.run_task(lambda: workspace.fetch_case(case.id), show_case, self.show_error)


class DeletionList(MessageDialog):
    """The record of deleted cases, newest first."""

    def __init__(self, services: AppServices) -> None:
        super().__init__(services, "Deleted cases")
        self.table = Table("Who deleted each case and when, with the sign-out and calls of a signed-out case")
        self.setLayout(make_column(self.table, self.message, make_row(None, self.close_button), margin=10))

        def fetch_entries() -> list[HistoryEntry]:
            services.workspace.flush()
            return services.workspace.store.list_deletions()

        services.run_task(fetch_entries, self._show_entries, self.show_error)

    def _show_entries(self, entries: list[HistoryEntry]) -> None:
        if not self.is_closed:
            rows = [[format_local_time(entry.at), entry.who, entry.after or "not signed out"] for entry in entries]
            self.table.show_rows(("Deleted", "By", "Case"), rows)
            self.show_message("" if entries else "No case has been deleted.")


class HistoryList(MessageDialog):
    def __init__(self, services: AppServices, open_case: OpenCase) -> None:
        super().__init__(services, "History")
        self.table = Table("Every change to this case, oldest first. Nothing here can be altered")
        self.table.horizontalHeader().setMaximumSectionSize(-1)
        self.chosen = make_label()
        heading = make_label(elide_text(open_case.case.title, 120), "heading")
        self.versions_button = self.create_button(
            "Earlier &labels…", "List and restore earlier versions of the labels (Alt+L)"
        )
        self.versions_button.clicked.connect(lambda: self._open_versions(open_case))
        buttons = make_row(self.versions_button, None, self.close_button)
        self.setLayout(make_column(heading, self.table, self.chosen, self.message, buttons, margin=10))

        def fetch_entries() -> list[HistoryEntry]:
            services.workspace.write_queue.flush_writes(open_case.id)
            return services.workspace.store.load_history(open_case.id)

        services.run_task(fetch_entries, self._show_entries, self.show_error)

    def _open_versions(self, open_case: OpenCase) -> None:
        # A mnemonic clicks 100 ms late, by when Esc may have closed the dialog.
        if not self.is_closed:
            self.accept()
            LabelVersionList(self.services, open_case).open()

    def _show_entries(self, entries: list[HistoryEntry]) -> None:
        if not self.is_closed:
            rows = listing.format_history_rows(entries)
            self.table.show_rows(listing.HISTORY_HEADING, rows)
            # Long entries are truncated in their cells.
            self.table.selectionModel().currentRowChanged.connect(
                lambda index: self.chosen.setText(elide_text(rows[index.row()][-1], 1000))
            )
            self.table.scrollToBottom()
