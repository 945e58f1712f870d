"""The measurements of the current annotation, as text in the side panel and as lines on the labels pane."""

from qtpy.QtCore import QSignalBlocker
from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QWidget

from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import Annotation, Review
from frozenread.labels.margin_lines import DEFAULT_NAME
from frozenread.labels.measurements import Measurements, format_length, format_ruler_lines
from frozenread.ui.editing.canvas import LabelsCanvas
from frozenread.ui.editing.line_drawing import draw_length, draw_margin, draw_margin_name, draw_unassessed_stretches
from frozenread.ui.editing.margin_list import MarginList
from frozenread.ui.editing.margin_proposals import MarginProposals
from frozenread.ui.editing.review_notices import ReviewNotices
from frozenread.ui.services import AppServices
from frozenread.ui.viewer.drawing import Viewport
from frozenread.ui.widgets.controls import (
    NumberBox,
    escape_tooltip,
    make_card,
    make_column,
    make_label,
    make_row,
    show_text,
)

_SOURCES = {
    Review.EMPTY: "",
    Review.COPY: "of the map, not reviewed",
    Review.PARTLY: "edited, not reviewed",
    Review.OUTDATED: "review out of date",
    Review.REVIEWED: "of your labels",
}
_MAX_TOOLTIP_FOCI = 40
NO_MARGIN = "Draw the margin (K) to measure the distance to it."


class MeasurementPanel(QWidget):
    """Measures in a worker thread, one job at a time; edits made during a job are coalesced into the next."""

    def __init__(self, services: AppServices, canvas: LabelsCanvas) -> None:
        super().__init__()
        self.measurements: Measurements | None = None
        self.measuring = False
        self._services = services
        self._annotation: Annotation | None = None
        self._input_key: object = None
        self._shown_cut_off_mm: float | None = None
        self._is_stale = False
        self.source = make_label(role="small", wrap=False)
        self.margins, self.sizes = MarginList(services), make_label()
        self.margin_hint = make_label(NO_MARGIN, "muted")
        self.cut_off = NumberBox()
        self.cut_off.setRange(0.1, 50)
        self.cut_off.setSingleStep(0.5)
        self.cut_off.setSuffix(" mm")
        self.cut_off.setKeyboardTracking(False)
        self.cut_off.setToolTip("The width of a clear margin, for this case and for new ones")
        self.cut_off.valueChanged.connect(self._set_cut_off)
        # The focused spin box would consume the tools' shortcuts.
        self.cut_off.lineEdit().returnPressed.connect(services.labels_pane.canvas.setFocus)
        self._cut_off_row = QWidget()
        self._cut_off_row.setLayout(make_row(make_label("Margin cut-off", "muted", wrap=False), None, self.cut_off))
        heading = make_row(make_label("Measurements", "heading", wrap=False), None, self.source)
        self.notices = ReviewNotices(services)
        self.proposals = MarginProposals(services, canvas)
        self._card = make_card(
            heading, self.margins, self.proposals, self.margin_hint, self.notices, self._cut_off_row, self.sizes
        )
        self.setLayout(make_column(self._card))
        services.labels_pane.drawings.append(self._draw_overlay)
        services.state.image_changed.connect(self._update_inputs)
        services.state.changed.connect(self._update_inputs)
        services.workspace.changed.connect(self._handle_case_change)
        services.settings.events.margin_cut_off_mm.connect(self._update_inputs)
        self._update_inputs()

    @property
    def _cut_off_mm(self) -> float:
        open_case = self._services.workspace.open_case
        return open_case.case.margin_cut_off_mm if open_case else self._services.settings.margin_cut_off_mm

    def _set_cut_off(self, cut_off_mm: float) -> None:
        if open_case := self._services.workspace.open_case:
            open_case.set_cut_off(cut_off_mm)
        self._services.settings.margin_cut_off_mm = cut_off_mm

    def _handle_case_change(self) -> None:
        if self._cut_off_mm != self._shown_cut_off_mm:
            self._update_inputs()

    def _update_inputs(self) -> None:
        annotation, open_case = self._services.state.annotation, self._services.workspace.open_case
        self.cut_off.setEnabled(not (open_case and open_case.case.frozen))
        if self._cut_off_mm != self._shown_cut_off_mm:
            self._shown_cut_off_mm = self._cut_off_mm
            with QSignalBlocker(self.cut_off):
                self.cut_off.setValue(self._cut_off_mm)
        if annotation is not self._annotation:
            if self._annotation:
                self._annotation.shown_changed.disconnect(self._update_inputs)
            if annotation:
                annotation.shown_changed.connect(self._update_inputs)
            self._annotation = annotation
        # Results may lag behind a stroke, but must never be of another image, scale, margin or review state.
        field = self._services.state.field
        scale = field and (field.um_per_px, field.scale_confirmed, self._cut_off_mm)
        input_key = annotation and (
            annotation,
            scale,
            annotation.margins,
            annotation.review,
            annotation.map,
            annotation.field_abstention,
        )
        if input_key != self._input_key:
            self._input_key, self.measurements = input_key, None
        self._is_stale = True
        self._start_measurement()

    def _start_measurement(self) -> None:
        annotation, field, input_key = self._annotation, self._services.state.field, self._input_key
        if self._is_stale and not self.measuring and annotation and field and annotation.review is not Review.EMPTY:
            self._is_stale, self.measuring = False, True
            measurement_input = field.get_measurement_input(self._cut_off_mm, self._services.state.annotator)

            def handle_result(measured: Measurements | None) -> None:
                self.measuring = False
                if input_key == self._input_key:
                    self.measurements = measured
                self._start_measurement()

            def handle_error(error: FrozenReadError) -> None:
                self._services.show_notification(str(error), error=True)
                handle_result(None)

            self._services.tasks.start_job(
                lambda _: measurement_input.get_result(), handle_result, handle_error, pool_name="measuring"
            )
        self._update_widgets()

    def _update_widgets(self) -> None:
        annotation, frame, measured = self._annotation, self._services.state.frame, self.measurements
        self._card.setVisible(annotation is not None)
        self.source.setText(_SOURCES[annotation.review] if annotation else "")
        self.notices.update_state()
        self._cut_off_row.setVisible(bool(annotation and annotation.margins))
        placeholder = "Measuring…" if self.measuring else "Label the cancer to measure the margin."
        self.margins.show_margins(annotation, measured.margins if measured else (), placeholder)
        self.margin_hint.setVisible(not (annotation and annotation.margins))
        rulers = format_ruler_lines(annotation.rulers, frame.um_per_px) if annotation and frame else []
        show_text(self.sizes, "\n".join((measured.format_cancer_lines() if measured else []) + rulers))
        self.sizes.setToolTip(
            escape_tooltip("\n".join(measured.format_focus_lines()[:_MAX_TOOLTIP_FOCI])) if measured else ""
        )
        self._services.labels_pane.redraw()

    def _draw_overlay(self, painter: QPainter, viewport: Viewport) -> None:
        annotation, frame = self._annotation, self._services.state.frame
        if not annotation or not frame:
            return
        distances = self.measurements.margins if self.measurements else ()
        for margin in annotation.margins:
            draw_margin(painter, viewport, margin)
        for distance in distances:
            draw_unassessed_stretches(painter, viewport, distance)
        for margin in annotation.margins:
            if len(annotation.margins) > 1 or margin.name != DEFAULT_NAME:
                draw_margin_name(painter, viewport, margin)
        for ruler in annotation.rulers:
            draw_length(painter, viewport, ruler, format_length(ruler, frame.um_per_px))
        # The closest last, so that no other caption covers its own.
        for distance in sorted(distances, key=lambda distance: -distance.distance_px):
            if distance.shortest:
                draw_length(painter, viewport, distance.shortest, distance.caption, dashed=True)
