"""Proposed margins of the current image: its inked edges, or else the edge of its tissue."""

from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

from qtpy.QtCore import Qt
from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QPushButton, QWidget

from frozenread.cases.image import CaseImage
from frozenread.frames.frame import Frame
from frozenread.labels.margin_lines import Margin, is_covered
from frozenread.reading.section.margins import find_inked_margins, find_tissue_edges
from frozenread.session.tasks import Job
from frozenread.ui.dialogs.forms import run_or_report
from frozenread.ui.editing.canvas import LabelsCanvas
from frozenread.ui.editing.line_drawing import draw_margin, draw_margin_name
from frozenread.ui.editing.margin_list import make_swatch
from frozenread.ui.services import AppServices
from frozenread.ui.viewer.drawing import Viewport
from frozenread.ui.widgets.controls import make_column, make_label, make_row, wrap_layout

NO_INK = "No ink was found. The tissue's edge may be capsule or a trimmed side; Shift-drag cuts those out."
MAX_LISTED_PROPOSALS = 4


@dataclass
class _Proposals:
    """The candidates of one image, found at the pixel size `um_per_px`."""

    um_per_px: float | None
    inked: list[Margin]
    edges: list[Margin]
    """Empty if any ink was found."""

    @classmethod
    def from_frame(cls, frame: Frame) -> _Proposals:
        inked = [Margin(each.name, each.points, each.color) for each in find_inked_margins(frame)]
        edges = [] if inked else [Margin(each.name, each.points) for each in find_tissue_edges(frame)]
        return cls(frame.um_per_px, inked, edges)


class ProposalRow(QWidget):
    """One inked edge, with buttons that confirm or dismiss it."""

    def __init__(self, margin: Margin) -> None:
        super().__init__()
        self.label = make_label(margin.name)
        self.confirm_button = _make_button("Confirm", "Use the dashed line as a margin (I); with K, a drag corrects it")
        self.confirm_button.setProperty("role", "primary")
        self.dismiss_button = _make_button("Ignore", "This ink is not a margin")
        layout = make_row(make_swatch(margin.ink_color), self.label, self.confirm_button, self.dismiss_button, gap=4)
        layout.setStretch(1, 1)
        self.setLayout(layout)


class MarginProposals(QWidget):
    """Finds candidates in a worker thread. None is measured or stored until the user confirms it."""

    def __init__(self, services: AppServices, canvas: LabelsCanvas) -> None:
        super().__init__()
        self._services, self._canvas = services, canvas
        self._proposals_by_image: WeakKeyDictionary[CaseImage, _Proposals] = WeakKeyDictionary()
        self._job: Job | None = None
        self._state_key: object = None
        self.inked: list[Margin] = []
        """The inked edges that are neither confirmed nor dismissed."""
        self.edges: list[Margin] = []
        """The tissue's edges, while the image has neither ink nor a margin."""
        self.rows: list[ProposalRow] = []
        self.edge_button = _make_button("Use the tissue's edge", "Measure to the whole edge of the tissue")
        self.edge_button.clicked.connect(self._confirm_edges)
        self._edge_offer = wrap_layout(make_column(make_label(NO_INK, "small"), make_row(self.edge_button, None)))
        self._row_layout = make_column(gap=4)
        self.setLayout(make_column(self._row_layout, self._edge_offer, gap=0))
        services.commands.update_context(has_inked_proposal=False)
        services.commands.add_command(
            "Confirm the inked margin",
            lambda: self._confirm_inked(self.inked[0]),
            "I",
            category="Labels",
            menu="Edit/review",
            enablement="has_inked_proposal",
        )
        services.labels_pane.drawings.append(self._draw_overlay)
        services.state.image_changed.connect(self._start_search)
        services.state.changed.connect(self._update_state)
        canvas.changed.connect(self._update_state)
        self._start_search()

    def _get_proposals(self) -> _Proposals | None:
        field = self._services.state.field
        proposals = self._proposals_by_image.get(field) if field else None
        return proposals if field and proposals and proposals.um_per_px == field.um_per_px else None

    def _start_search(self) -> None:
        field, frame = self._services.state.field, self._services.state.frame
        if self._job:
            self._job.cancelled = True
        if field and frame and self._get_proposals() is None:

            def store_proposals(proposals: _Proposals) -> None:
                self._proposals_by_image[field] = proposals
                self._update_state()

            def report_failure(error: Exception) -> None:
                if not job.cancelled:
                    self._services.report_error(error)

            job = self._job = self._services.tasks.start_job(
                lambda _: _Proposals.from_frame(frame), store_proposals, report_failure, pool_name="margins"
            )
        self._update_state()

    def _update_state(self) -> None:
        annotation, proposals = self._services.state.annotation, self._get_proposals()
        if annotation is None or annotation.lock_reason:
            proposals = None
        margins = annotation.margins if annotation else ()
        # This runs after every pointer event of a stroke, and `is_covered` is too slow for that.
        state_key = proposals and (annotation, tuple(proposals.inked), proposals.edges, margins)
        if state_key != self._state_key or not self._state_key:
            self._state_key = state_key
            candidates = proposals.inked if proposals else []
            self._show_rows([each for each in candidates if not is_covered(each, margins)][:MAX_LISTED_PROPOSALS])
            self.edges = proposals.edges if proposals and not margins else []
            self._edge_offer.setVisible(bool(self.edges))
            self.setVisible(bool(self.inked or self.edges))
            self._services.commands.update_context(has_inked_proposal=bool(self.inked))
            self._services.labels_pane.redraw()
        if self._canvas.editor:
            # Not the edges: a margin that is drawn along part of one would confirm all of it, capsule included.
            self._canvas.editor.proposed_margins = self.inked

    def _show_rows(self, inked: list[Margin]) -> None:
        for row in self.rows:
            row.hide()
            row.deleteLater()
        self.inked, self.rows = inked, [ProposalRow(margin) for margin in inked]
        for row, margin in zip(self.rows, inked, strict=True):
            row.confirm_button.clicked.connect(partial(self._confirm_inked, margin))
            row.dismiss_button.clicked.connect(partial(self._dismiss_inked, margin))
            self._row_layout.addWidget(row)

    def _confirm_inked(self, margin: Margin, _checked: bool = False) -> None:
        self._add_margins([margin])

    def _dismiss_inked(self, margin: Margin, _checked: bool = False) -> None:
        if proposals := self._get_proposals():
            proposals.inked.remove(margin)
            self._update_state()

    def _confirm_edges(self) -> None:
        self._add_margins(self.edges)

    def _add_margins(self, margins: list[Margin]) -> None:
        # While the live view is shown, the margin would go to an image that is not visible.
        if self.isVisible() and (annotation := self._services.state.annotation):
            run_or_report(self._services, lambda: annotation.set_margins([*annotation.margins, *margins]))

    def _draw_overlay(self, painter: QPainter, viewport: Viewport) -> None:
        for margin in self.inked:
            draw_margin(painter, viewport, margin, is_proposed=True)
            draw_margin_name(painter, viewport, replace(margin, name=f"{margin.name}?"))
        # Many camera fields show some edge of the tissue, where a line would only distract.
        if (field := self._services.state.field) and field.record.slide:
            for margin in self.edges:
                draw_margin(painter, viewport, margin, is_proposed=True)


def _make_button(text: str, tooltip: str) -> QPushButton:
    button = QPushButton(text)
    button.setToolTip(tooltip)
    # A focused button that is hidden passes the focus to the next one, which Space would then activate.
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return button
