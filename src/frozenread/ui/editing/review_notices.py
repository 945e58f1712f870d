"""Notices of why the current measurements are provisional, each with the action that resolves it."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton, QWidget

from frozenread.cases.image import PATHOLOGIST, CaseImage
from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import Annotation, Review
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row, show_text

NOT_REVIEWED = "Marks that you erased count as not assessed until you accept the labels."
PENDING_MARKS = "The map marks cancer or doubt that your review did not cover. These figures include it."
PENDING_ABSTENTION = "Your review did not cover this reading, which cannot rule cancer out."
UNSCANNED = "Tissue that was not scanned is not assessed, whatever its label."


class ReviewNotices(QWidget):
    """Part of the measurement panel, which calls `refresh`."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self.review_text, self.scale_text = make_label(role="warning"), make_label(role="warning")
        self.coverage_text = make_label(UNSCANNED, "small")
        self.accept_button = self._create_button(
            "Accept labels",
            "Record your review of the labels as they are shown",
            lambda _, annotation: annotation.confirm_review(),
        )
        self.keep_button = self._create_button(
            "Keep mine",
            "Record that you have checked the map's further marks, and reject them all",
            lambda _, annotation: annotation.reject_pending_marks(),
        )
        self.confirm_scale_button = self._create_button(
            "Confirm", "Record that you have checked this frame's pixel size", lambda field, _: field.confirm_scale()
        )
        review_buttons, scale_button = (
            make_row(self.accept_button, self.keep_button, None),
            make_row(self.confirm_scale_button, None),
        )
        self.setLayout(
            make_column(self.review_text, review_buttons, self.scale_text, scale_button, self.coverage_text, gap=4)
        )

    def update_state(self) -> None:
        """Show the notices that apply to the current image and annotation."""
        field, annotation = self._services.state.field, self._services.state.annotation
        if field is None or annotation is None:
            self.hide()
            return
        review, is_editable = annotation.review, not annotation.lock_reason
        show_text(self.review_text, _describe_review(annotation))
        needs_review = review in (Review.PARTLY, Review.OUTDATED) or (
            review is Review.COPY and bool(annotation.margins)
        )
        self.accept_button.setVisible(is_editable and needs_review)
        self.keep_button.setVisible(is_editable and review is Review.OUTDATED and annotation.has_pending_marks)
        is_scale_unconfirmed = field.um_per_px is not None and not field.scale_confirmed
        show_text(self.scale_text, _describe_unconfirmed_scale(field) if is_scale_unconfirmed else None)
        self.confirm_scale_button.setText(f"Confirm {field.record.source_um_per_px or 0:.4g} µm/px")
        self.confirm_scale_button.setVisible(
            is_scale_unconfirmed and not field.is_read_only and self._services.state.annotator == PATHOLOGIST
        )
        self.coverage_text.setVisible(field.coverage is not None and bool(annotation.margins))
        parts = self.review_text, self.accept_button, self.scale_text, self.coverage_text
        self.setVisible(not all(part.isHidden() for part in parts))

    def _create_button(self, text: str, tip: str, action: Callable[[CaseImage, Annotation], None]) -> QPushButton:
        def run_action() -> None:
            field, annotation = self._services.state.field, self._services.state.annotation
            if field and annotation:
                try:
                    action(field, annotation)
                except FrozenReadError as error:
                    self._services.report_error(error)

        button = QPushButton(text)
        button.setToolTip(tip)
        # A clicked button that hides would pass the focus to the next one, for the space bar to press.
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        button.clicked.connect(run_action)
        return button


def _describe_review(annotation: Annotation) -> str | None:
    if annotation.review is Review.OUTDATED:
        return PENDING_MARKS if annotation.has_pending_marks else PENDING_ABSTENTION
    return NOT_REVIEWED if annotation.review is Review.PARTLY and annotation.margins and annotation.map else None


def _describe_unconfirmed_scale(field: CaseImage) -> str:
    if field.reading and field.reading.scale_contradicted:
        estimate = (field.reading.prediction.estimated_um_per_px or 0) / field.downsample
        reason = f"The tissue suggests about {estimate:g} µm/px."
    elif field.record.objective:
        reason = f"This frame is assumed to be at {field.record.objective}."
    else:
        reason = "The pixel size may be a placeholder."
    return f"{reason} No margin is clear until you confirm or correct the size."
