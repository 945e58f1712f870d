"""The form for a case's identifiers, clinical details and parts."""

from datetime import UTC, datetime
from functools import partial

from qtpy.QtCore import QDateTime
from qtpy.QtWidgets import QCheckBox, QComboBox, QDateTimeEdit, QFormLayout, QTabWidget, QWidget

from frozenread.cases import listing
from frozenread.cases.image import SIGNED_OUT_MESSAGE
from frozenread.cases.open_case import OpenCase
from frozenread.cases.records import (
    Case,
    Details,
    FinalDiagnosis,
    Finding,
    Part,
    Primary,
    format_local_time,
    normalize_accession,
)
from frozenread.ui.dialogs.forms import Form, format_case_name
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_card, make_column, make_label, make_row, wrap_layout

PRIMARIES = {"Not known": Primary.UNKNOWN, "Colorectal": Primary.COLORECTAL, "Not colorectal": Primary.OTHER}
FINAL_FINDINGS = {"Not in yet": None, "Positive": Finding.POSITIVE, "Negative": Finding.NEGATIVE}


class DetailsForm(Form):
    def __init__(self, services: AppServices, open_case: OpenCase) -> None:
        super().__init__(services, "Case details")
        self._open_case, details = open_case, open_case.case.details
        self.accession = self.create_line_edit(details.accession, "The laboratory's number for this case")
        self.second_identifier = self.create_line_edit(
            details.second_identifier, "The same for all of a patient's cases, such as the hospital number"
        )
        self.theatre = self.create_line_edit(details.theatre, "Where the surgeon is waiting")
        self.question = self.create_line_edit(details.question, "What the surgeon needs to know")
        self.primary = self.create_combo_box(
            list(PRIMARIES), "The second reader looks for colorectal adenocarcinoma only"
        )
        self.primary.setCurrentIndex(list(PRIMARIES.values()).index(details.primary))
        self.primary_text = self.create_line_edit(details.primary_text, "The primary's site and type")
        self.primary_text.setPlaceholderText("Site and type")
        self.chemotherapy = QCheckBox("Earlier chemotherapy")
        self.chemotherapy.setToolTip("Treated tumour is harder to find, and the second reader's summary will say so")
        self.chemotherapy.setChecked(details.chemotherapy)
        self.pathologist = self.create_line_edit(details.pathologist, "Who makes the call and signs the case out")

        form = QFormLayout()
        form.addRow("&Accession number", self.accession)
        form.addRow("&Second identifier", self.second_identifier)
        form.addRow("&Theatre", self.theatre)
        form.addRow("Surgeon’s &question", self.question)
        form.addRow("Known primary", make_row(self.primary, self.primary_text))
        form.addRow("", self.chemotherapy)
        form.addRow("&Pathologist", self.pathologist)
        form.setContentsMargins(0, 0, 0, 0)
        details_widget = wrap_layout(form)
        details_widget.setEnabled(not open_case.case.frozen)
        self.parts = [_PartPage(self, open_case, part) for part in open_case.case.parts]
        tabs = QTabWidget()
        tabs.setToolTip("The parts of the specimen")
        for number, page in enumerate(self.parts, start=1):
            tabs.addTab(page, f"Part {number}")
            if page.part_id == services.workspace.part_id:
                tabs.setCurrentWidget(page)
        self._duplicate_panel = self._create_duplicate_panel()
        notes = (
            [make_label(f"{SIGNED_OUT_MESSAGE} The final diagnosis can be entered.", "muted")]
            if open_case.case.frozen
            else []
        )
        self.setLayout(
            make_column(
                *notes, details_widget, tabs, self.message, self._duplicate_panel, self.create_button_row(), margin=10
            )
        )
        (tabs if open_case.case.frozen else self.accession).setFocus()

    def create_combo_box(self, texts: list[str], tip: str) -> QComboBox:
        box = QComboBox()
        box.addItems(texts)
        box.setToolTip(tip)
        return box

    def submit_form(self) -> None:
        """Record the form; ask for confirmation first if another case has the new accession number."""
        workspace, accession = self.services.workspace, self.accession.text()
        if normalize_accession(accession) in ("", normalize_accession(self._open_case.case.details.accession)):
            super().submit_form()
            return

        def handle_duplicates(duplicates: list[Case]) -> None:
            if self.is_closed or accession != self.accession.text():
                return
            if duplicates:
                self._show_duplicate(duplicates[0])
            else:
                Form.submit_form(self)

        self.services.run_task(
            partial(workspace.find_duplicates, accession, self._open_case.id), handle_duplicates, self.show_error
        )

    def _create_duplicate_panel(self) -> QWidget:
        self._duplicate: Case | None = None
        self.duplicate_warning = make_label()
        self.open_existing = self.create_button("&Open the existing case", "Discard this form and show that case")
        self.keep_duplicate = self.create_button("&Use the number again", "Keep two cases with one accession number")
        self.open_existing.clicked.connect(self._open_duplicate)
        self.keep_duplicate.clicked.connect(lambda: Form.submit_form(self))
        panel = make_card(
            self.duplicate_warning, make_row(self.open_existing, self.keep_duplicate, None), role="warning"
        )
        panel.hide()
        self.accession.textChanged.connect(panel.hide)
        return panel

    def _show_duplicate(self, duplicate: Case) -> None:
        self._duplicate = duplicate
        self.duplicate_warning.setText(
            f"Another case has this accession number: {format_case_name(duplicate)}, "
            f"started {format_local_time(duplicate.created)}, {listing.format_case_state(duplicate)}."
        )
        self._duplicate_panel.show()

    def _open_duplicate(self) -> None:
        assert self._duplicate is not None
        workspace = self.services.workspace

        def show_case(existing: OpenCase) -> None:
            workspace.show_case(existing, show=not self.is_closed)
            if not self.is_closed:
                if self._open_case.is_blank:
                    workspace.delete_case(self._open_case)
                self.reject()

        self.services.run_task(partial(workspace.fetch_case, self._duplicate.id), show_case, self.show_error)

    def record_values(self) -> None:
        # Validate first, so that an invalid form records nothing.
        for page in self.parts:
            page.validate_times()
        details = Details(
            self.accession.text().strip(),
            self.second_identifier.text().strip(),
            self.theatre.text(),
            self.question.text(),
            PRIMARIES[self.primary.currentText()],
            self.primary_text.text(),
            self.chemotherapy.isChecked(),
            self.pathologist.text(),
        )
        if not self._open_case.case.frozen:
            self._open_case.set_details(details)
        for page in self.parts:
            page.record_texts()
            page.record_times()


class _PartPage(QWidget):
    def __init__(self, form: DetailsForm, open_case: OpenCase, part: Part) -> None:
        super().__init__()
        self._open_case, self.part_id = open_case, part.id
        self.name = form.create_line_edit(part.name, "What was sent, such as “liver, segment VI”")
        self.received = _DateTimeEdit(part.received, "When the specimen arrived; the clock runs from then")
        self.call_times = [_DateTimeEdit(event.at, "When the surgeon was told") for event in part.calls]
        self.final = form.create_combo_box(list(FINAL_FINDINGS), "What the paraffin sections showed")
        self.final.setCurrentIndex(list(FINAL_FINDINGS.values()).index(part.final.finding if part.final else None))
        self.final_text = form.create_line_edit(part.final.text if part.final else "", "The final diagnosis in words")
        self.final_text.setEnabled(part.final is not None)
        self.final.currentIndexChanged.connect(lambda index: self.final_text.setEnabled(index > 0))
        layout = QFormLayout(self)
        rows: list[tuple[str, QWidget]] = [("Specimen", self.name), ("Received", self.received)]
        rows += [(f"Call: {event.label}", edit) for event, edit in zip(part.calls, self.call_times, strict=True)]
        for label, edit in rows:
            layout.addRow(label, edit)
            edit.setEnabled(not open_case.case.frozen)
        layout.addRow("Final (paraffin)", make_row(self.final, self.final_text))

    def record_texts(self) -> None:
        self._open_case.rename_part(self.part_id, self.name.text())
        finding = FINAL_FINDINGS[self.final.currentText()]
        self._open_case.set_final(self.part_id, FinalDiagnosis(finding, self.final_text.text()) if finding else None)

    def validate_times(self) -> None:
        self._open_case.case.get_part(self.part_id).with_timeline(*self._get_timeline())

    def record_times(self) -> None:
        self._open_case.set_timeline(self.part_id, *self._get_timeline())

    def _get_timeline(self) -> tuple[datetime, list[datetime]]:
        return self.received.get_timestamp(), [edit.get_timestamp() for edit in self.call_times]


class _DateTimeEdit(QDateTimeEdit):
    def __init__(self, timestamp: datetime, tip: str) -> None:
        super().__init__(QDateTime.fromSecsSinceEpoch(int(timestamp.timestamp())))
        self.setDisplayFormat("yyyy-MM-dd HH:mm:ss")
        self.setToolTip(tip)
        self._initial_timestamp, self._initial_value = timestamp, self.dateTime()

    def get_timestamp(self) -> datetime:
        value = self.dateTime()
        return (
            self._initial_timestamp
            if value == self._initial_value
            else datetime.fromtimestamp(value.toSecsSinceEpoch(), UTC)
        )
