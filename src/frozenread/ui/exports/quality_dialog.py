"""The quality review dialog: summary statistics, one row per part, and entry of final diagnoses."""

from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

from qtpy.QtWidgets import QComboBox, QGridLayout, QLineEdit

from frozenread.cases.open_case import OpenCase
from frozenread.cases.records import FinalDiagnosis
from frozenread.exports.quality_review import COLUMNS, Consultation, QualityReview
from frozenread.exports.tables import Cell
from frozenread.session.importer import edit_stored_case
from frozenread.session.tasks import Job
from frozenread.ui.cases.details import FINAL_FINDINGS
from frozenread.ui.dialogs.base import MessageDialog, Table
from frozenread.ui.dialogs.saving import CSV, save_file
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_card, make_column, make_label, make_row, wrap_layout

PERIOD_DAYS = {"All time": None, "Last 30 days": 30, "Last 90 days": 90, "Last 365 days": 365}
_FIGURES_PER_ROW = 6


class QualityDialog(MessageDialog):
    def __init__(self, services: AppServices) -> None:
        super().__init__(services, "Quality review")
        self.review = QualityReview(())
        self._record_job: Job | None = None
        self.period = QComboBox()
        self.period.setToolTip("Which parts to count, by the day they were received")
        self.period.addItems(list(PERIOD_DAYS))
        self.table = Table("Every part with a call. Choose one to enter its final diagnosis")
        self.final = QComboBox()
        self.final.setToolTip("What the paraffin sections showed")
        self.final.addItems(list(FINAL_FINDINGS))
        self.final_text = QLineEdit(placeholderText="In words")
        self.final_text.setToolTip("The final diagnosis in words")
        self.record = self.create_button("Record", "Record the final diagnosis of the chosen part")
        self.save_figures = self.create_button("Export figures…", "Save the figures above as a CSV")
        self.save_parts = self.create_button("Export table…", "Save the table of parts as a CSV")

        self.figures = {name: make_label(role="heading", wrap=False) for name, _ in self.review.compute_figures()}
        grid = QGridLayout()
        for index, (name, value) in enumerate(self.figures.items()):
            grid.addWidget(make_card(make_label(name, "muted"), value), *divmod(index, _FIGURES_PER_ROW))
        self._entry = wrap_layout(
            make_row(make_label("Final (paraffin)", wrap=False), self.final, self.final_text, self.record)
        )
        buttons = make_row(self.period, None, self.save_figures, self.save_parts, self.close_button)
        self.setLayout(make_column(grid, self.table, self._entry, self.message, buttons, margin=10))

        self.period.currentIndexChanged.connect(self._load_review)
        self.table.selectionModel().selectionChanged.connect(self._show_selection)
        self.record.clicked.connect(self._record_final_diagnosis)
        self.final_text.returnPressed.connect(self._record_final_diagnosis)
        self.save_figures.clicked.connect(lambda: self._export_csv("quality figures", self.review.write_figures))
        self.save_parts.clicked.connect(lambda: self._export_csv("quality review", self.review.write_parts))
        self._show_selection()
        self._load_review()

    @property
    def _selected_consultation(self) -> Consultation | None:
        return next((self.review.consultations[index.row()] for index in self.table.selectedIndexes()), None)

    def _load_review(self) -> None:
        workspace, period = self.services.workspace, self.period.currentText()
        since = date.today() - timedelta(days - 1) if (days := PERIOD_DAYS[period]) else date.min

        def compute_review() -> tuple[QualityReview, list[tuple[str, str]], list[list[Cell]]]:
            workspace.flush()
            review = QualityReview.from_store(workspace.store, since)
            return (
                review,
                review.compute_figures(),
                [consultation.format_cells() for consultation in review.consultations],
            )

        def show_review(result: tuple[QualityReview, list[tuple[str, str]], list[list[Cell]]]) -> None:
            if self.is_closed or period != self.period.currentText():
                return
            selected = self._selected_consultation
            self.review, figures, rows = result
            for name, value in figures:
                self.figures[name].setText(value)
            self.table.show_rows(list(COLUMNS.values()), rows)
            for index, consultation in enumerate(self.review.consultations):
                if selected and consultation.part.id == selected.part.id:
                    self.table.selectRow(index)
            self._show_selection()

        self.services.tasks.start_job(lambda _: compute_review(), show_review, self.show_error, pool_name="quality")

    def _show_selection(self) -> None:
        selected = self._selected_consultation
        final = selected.part.final if selected else None
        self._entry.setEnabled(selected is not None)
        self.final.setCurrentIndex(list(FINAL_FINDINGS.values()).index(final.finding if final else None))
        self.final_text.setText(final.text if final else "")

    def _record_final_diagnosis(self) -> None:
        workspace, selected, finding = (
            self.services.workspace,
            self._selected_consultation,
            FINAL_FINDINGS[self.final.currentText()],
        )
        if selected is None:
            return
        if finding is None and self.final_text.text() and not selected.part.final:
            self.show_message("Choose Positive or Negative as well.", error=True)
            return
        final = FinalDiagnosis(finding, self.final_text.text()) if finding else None

        def apply_diagnosis(fetched: OpenCase) -> None:
            with edit_stored_case(workspace, fetched) as open_case:
                open_case.set_final(selected.part.id, final)
            if not self.is_closed:
                self._load_review()

        # One job at a time: a second copy of the case, fetched concurrently, would overwrite this entry.
        if self._record_job not in self.services.tasks.jobs:
            self.show_message("")
            self._record_job = self.services.run_task(
                lambda: workspace.fetch_case(selected.case.id), apply_diagnosis, self.show_error
            )
        else:
            self.show_message("The last entry is still being recorded; try again in a moment.", error=True)

    def _export_csv(self, name: str, write: Callable[[Path], None]) -> None:
        save_file(self.services, "Export the quality review", name, CSV, lambda path, _: write(path), self.show_message)
