"""The inter-reader agreement dialog: kappa and F1, and the majority vote and agreement map of the current image."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QComboBox, QLabel

from frozenread.cases.copies import CaseCopy, ImageCopy
from frozenread.datasets.consensus import Agreement
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.exports.reader_study import (
    compute_agreement,
    compute_store_agreement,
    count_field_votes,
    draw_vote_counts,
    write_agreement,
)
from frozenread.labels.agreement import VoteCounts
from frozenread.labels.io.files import FORMATS, write_labels
from frozenread.labels.io.masks import write_mask
from frozenread.session.tasks import Job
from frozenread.typing import ProgressCallback, UInt8Array
from frozenread.ui.dialogs.base import MessageDialog, Table
from frozenread.ui.dialogs.saving import CSV, save_file
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row, wrap_layout
from frozenread.ui.widgets.qimage import convert_array_to_qimage

SCOPES = ("This case", "All cases")
_IMAGE_WIDTH, _IMAGE_HEIGHT = 560, 320


class AgreementDialog(MessageDialog):
    def __init__(self, services: AppServices) -> None:
        super().__init__(services, "Agreement between readers")
        self.agreement: Agreement | None = None
        self._job: Job | None = None
        self.scope = QComboBox()
        self.scope.setToolTip("Which frames to compare")
        self.scope.addItems(SCOPES)
        self.table = Table("Fleiss' kappa in Landis and Koch's words, and each one's F1 against the majority")
        self.vote, self.map = QLabel(), QLabel()
        self.save_vote = self.create_button("Export vote…", "Save this frame's majority vote as a mask or as GeoJSON")
        self.save_map = self.create_button("Export map…", "Save the share of readers who say cancer, from 0 to 255")
        self.save_table = self.create_button("Export table…", "Save the table as a CSV")
        number = services.workspace.list_fields().index(services.state.field) + 1 if services.state.field else ""
        vote_caption = make_label(f"Majority vote on frame {number}, the one on screen. Hatched: no majority.", "muted")
        map_caption = make_label(
            "Readers who say cancer, from few (purple) through half (green) to all (yellow).", "muted"
        )
        self._images = wrap_layout(make_row(make_column(vote_caption, self.vote), make_column(map_caption, self.map)))
        buttons = make_row(self.scope, None, self.save_vote, self.save_map, self.save_table, self.close_button)
        self.setLayout(make_column(self._images, self.table, self.message, buttons, margin=10))

        self.scope.currentIndexChanged.connect(self._load_agreement)
        self.save_table.clicked.connect(self._save_table)
        self.finished.connect(self._cancel_job)
        for widget in (self._images, self.save_vote, self.save_map):
            widget.hide()
        if services.state.field and len((field := ImageCopy.from_field(services.state.field)).study_readers) > 1:
            self._show_frame(field)
        self._load_agreement()

    def _show_frame(self, field: ImageCopy) -> None:
        um_per_px = field.record.um_per_px

        def compute_votes() -> tuple[VoteCounts, tuple[UInt8Array, UInt8Array]]:
            vote_counts = count_field_votes(field)
            return vote_counts, draw_vote_counts(field.load_frame(), vote_counts, _IMAGE_WIDTH)

        def show_result(result: tuple[VoteCounts, tuple[UInt8Array, UInt8Array]]) -> None:
            if self.is_closed:
                return
            vote_counts, images = result
            for label, image in zip((self.vote, self.map), images, strict=True):
                label.setPixmap(_make_pixmap(image))
            self.save_vote.clicked.connect(
                lambda: save_file(
                    self.services,
                    "Export the majority vote",
                    "majority vote",
                    FORMATS,
                    lambda path, _: write_labels(
                        path, vote_counts.compute_majority(), um_per_px, "Majority vote", field.record.slide
                    ),
                    self.show_message,
                )
            )
            self.save_map.clicked.connect(
                lambda: save_file(
                    self.services,
                    "Export the agreement map",
                    "agreement map",
                    {".png": "PNG"},
                    lambda path, _: write_mask(path, vote_counts.compute_agreement_map(), um_per_px),
                    self.show_message,
                )
            )
            for widget in (self._images, self.save_vote, self.save_map):
                widget.show()

        self.services.run_task(compute_votes, show_result, self.show_error)

    def _load_agreement(self) -> None:
        def show_result(agreement: Agreement) -> None:
            if not job.cancelled:
                self._show_table(agreement)
                self.show_message("")

        def handle_error(error: FrozenReadError) -> None:
            if not isinstance(error, CancelledError):
                self.show_error(error)

        self._cancel_job()
        self._show_table(None)
        self.show_message("Comparing…")
        job = self._job = self.services.run_long_task(
            "Comparing readers", self._create_comparison_task(), show_result, handle_error
        )

    def _create_comparison_task(self) -> Callable[[ProgressCallback], Agreement]:
        workspace, read_first = self.services.workspace, bool(self.services.settings.read_first)

        def compare_all_cases(progress: ProgressCallback) -> Agreement:
            workspace.flush()
            return compute_store_agreement(workspace.store, progress, read_first=read_first)

        if self.scope.currentText() != SCOPES[0]:
            return compare_all_cases
        unassigned = [
            (str(number), ImageCopy.from_field(field)) for number, field in enumerate(workspace.unassigned, 1)
        ]
        fields = CaseCopy.of(workspace.open_case).list_numbered_fields() if workspace.open_case else unassigned
        return lambda _: compute_agreement((f"Frame {number}", field) for number, field in fields)

    def _show_table(self, agreement: Agreement | None) -> None:
        self.agreement = agreement
        heading, *rows = agreement.format_table() if agreement else [[]]
        self.table.show_rows(heading, rows)
        self.save_table.setEnabled(agreement is not None)

    def _cancel_job(self) -> None:
        if self._job:
            self._job.cancelled = True

    def _save_table(self) -> None:
        if agreement := self.agreement:
            save_file(
                self.services,
                "Export the agreement",
                "agreement",
                CSV,
                lambda path, _: write_agreement(path, agreement),
                self.show_message,
            )


def _make_pixmap(image: UInt8Array) -> QPixmap:
    return QPixmap.fromImage(convert_array_to_qimage(image)).scaled(
        _IMAGE_WIDTH, _IMAGE_HEIGHT, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    )
