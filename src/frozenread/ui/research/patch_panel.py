"""The toggles of the three overlays, and the two thresholds of the patch rule."""

from functools import partial

from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QFrame

from frozenread.errors import FrozenReadError
from frozenread.session.tasks import Job
from frozenread.tissue.patches import PatchRule
from frozenread.typing import UInt8Array
from frozenread.ui.research import patch_overlays as overlays
from frozenread.ui.research.patch_overlays import NucleiAnalysis, PatchCoverage
from frozenread.ui.research.views import GROUP
from frozenread.ui.services import AppServices
from frozenread.ui.viewer.drawing import Viewport
from frozenread.ui.widgets.controls import NumberBox, make_column, make_label, make_row, make_tool_button, show_text

HIDDEN = "Hidden while the map is."
NO_SCALE = "The pixel size is not known. Choose the objective."
WORKING = "Finding nuclei…"


def _make_percent_box(fraction: float, tip: str) -> NumberBox:
    box = NumberBox()
    box.setDecimals(0)
    box.setRange(0, 100)
    box.setSuffix("%")
    box.setValue(100 * fraction)
    box.setToolTip(tip)
    box.setAccessibleName(tip)
    return box


class PatchPanel(QFrame):
    """Computes nothing until an overlay is enabled. The thresholds affect only the overlay, never a reading."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self._source: tuple[UInt8Array, float] | None = None
        self._job: Job | None = None
        self.analysis: NucleiAnalysis | None = None
        self.coverage: PatchCoverage | None = None
        self.setProperty("role", "card")

        add = partial(
            services.commands.add_command,
            callback=lambda _: self._update_state(),
            category=GROUP,
            menu="Research/patches",
            enablement="is_research",
            checkable=True,
        )
        self._switches = self.nuclei, self.density, self.patches = (
            add("Nuclei", keys="Ctrl+7", tooltip="Show the nuclei"),
            add("Density", keys="Ctrl+8", tooltip="Show the share of nuclei within 50 µm"),
            add(
                "Patches",
                keys="Ctrl+9",
                tooltip="Show the patches that have many nuclei and little glass, and dim the rest",
            ),
        )
        self.min_nuclei = _make_percent_box(PatchRule.min_nuclei, "The least share of nuclei in a chosen patch")
        self.max_glass = _make_percent_box(PatchRule.max_glass, "The most glass in a chosen patch")
        self.note = make_label(role="small")
        self.setLayout(
            make_column(
                make_row(*map(make_tool_button, self._switches), None, gap=2),
                make_row(make_label("Nuclei, at least", wrap=False), None, self.min_nuclei),
                make_row(make_label("Glass, at most", wrap=False), None, self.max_glass),
                self.note,
                margin=8,
            )
        )
        # Drawn first, so that the cancer outlines are on top.
        services.map_pane.drawings.insert(0, self._draw_overlay)
        for box in (self.min_nuclei, self.max_glass):
            box.valueChanged.connect(self._handle_rule_change)
        # Emitted before `changed`, so that no repaint draws the previous image's nuclei on the next.
        services.state.image_changed.connect(self._update_state)
        services.state.changed.connect(self._update_state)
        services.settings.events.research.connect(self._update_state)
        self._update_state()

    def _update_state(self) -> None:
        services = self._services
        frame, reading = services.state.frame, services.state.reading
        if not (frame and services.settings.research and any(switch.isChecked() for switch in self._switches)):
            self._clear_results(None)
        elif services.state.is_concealed(services.state.field):
            self._clear_results(HIDDEN)
        elif not (um_per_px := frame.um_per_px or (reading.read_um_per_px if reading else None)):
            self._clear_results(NO_SCALE)
        elif not (self._source and self._source[0] is frame.pixels and self._source[1] == um_per_px):
            self._clear_results(WORKING)
            self._source = frame.pixels, um_per_px
            self._start_analysis()
        services.map_pane.redraw()

    def _handle_rule_change(self) -> None:
        if not self.patches.isChecked():
            self.patches.trigger()
        if self.analysis:
            self._start_analysis()

    def _clear_results(self, note: str | None) -> None:
        self._cancel_job()
        self._source = self.analysis = self.coverage = None
        show_text(self.note, note)

    def _cancel_job(self) -> None:
        if self._job:
            self._job.cancelled, self._job = True, None

    def _get_rule(self) -> PatchRule:
        return PatchRule(min_nuclei=self.min_nuclei.value() / 100, max_glass=self.max_glass.value() / 100)

    def _start_analysis(self) -> None:
        source, cached_analysis, rule = self._source, self.analysis, self._get_rule()
        assert source
        self._cancel_job()

        def analyze_image(_: object) -> tuple[NucleiAnalysis, PatchCoverage]:
            analysis = cached_analysis or NucleiAnalysis.compute_from(*source)
            return analysis, PatchCoverage.compute_from(analysis.tissue, rule)

        def handle_result(result: tuple[NucleiAnalysis, PatchCoverage]) -> None:
            if job is self._job:
                self.analysis, self.coverage = result
                show_text(self.note, self.coverage.selection.summary)
                self._services.map_pane.redraw()
                if rule != self._get_rule():
                    self._start_analysis()

        def handle_error(error: FrozenReadError) -> None:
            if job is self._job:
                show_text(self.note, str(error))

        job = self._job = self._services.tasks.start_job(analyze_image, handle_result, handle_error, pool_name="nuclei")

    def _draw_overlay(self, painter: QPainter, viewport: Viewport) -> None:
        if not (self.analysis and self.coverage):
            return
        if self.density.isChecked():
            overlays.draw_density(painter, viewport, self.analysis)
        if self.nuclei.isChecked():
            overlays.draw_nuclei(painter, viewport, self.analysis)
        if self.patches.isChecked():
            overlays.draw_patch_selection(painter, viewport, self.coverage)
        overlays.draw_legend(painter, viewport, self.density.isChecked(), self.patches.isChecked())
