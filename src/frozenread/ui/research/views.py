"""The research panel: the individual stain views with their maps, and the sensitivity slider."""

from functools import partial

from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QComboBox, QFrame, QSlider

from frozenread.cases.image import CaseImage
from frozenread.frames.frame import Frame
from frozenread.labels.raster import TiledLabels
from frozenread.reading.decision import apply_threshold
from frozenread.reading.result import Reading
from frozenread.session.tasks import Job
from frozenread.session.viewer_state import DisplayImage
from frozenread.ui.panes import Panes
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row, make_tool_button

GROUP = "Research"
VIEWS = ("The vote", "As stained", "Normalised 1", "Normalised 2")
SENSITIVITY_STEP = 5
DEBOUNCE_MS = 400
"""The slider must be idle this long before its value is recorded, so that one drag is one history entry."""


class SensitivitySlider(QSlider):
    """The value is 100 minus the threshold in per cent. It applies to one image; the next uses the default."""

    def __init__(self, services: AppServices) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._services = services
        self._job: Job | None = None
        self._pending: tuple[CaseImage, Reading, TiledLabels] | None = None
        self.setRange(5, 95)
        # Neither the arrow keys that change the image nor scrolling the side panel may change a verdict.
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setPageStep(SENSITIVITY_STEP)
        self.setToolTip("To the right, less evidence is needed to mark cancer in this field")
        self._debounce_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._commit_pending)
        self.valueChanged.connect(lambda value: self._preview_threshold((100 - value) / 100))
        services.state.image_changed.connect(self._commit_pending)
        services.closing.connect(self._commit_pending)
        services.state.changed.connect(self._update_state)
        self._update_state()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def restore_default(self) -> None:
        if reading := self._services.state.reading:
            self._preview_threshold(reading.provenance.default_threshold)

    def _preview_threshold(self, threshold: float) -> None:
        field, reading = self._services.state.field, self._services.state.reading
        if not (field and reading and self.isEnabled()):
            return
        if self._job:
            self._job.cancelled = True

        def compute_result(_: object) -> tuple[CaseImage, Reading, TiledLabels]:
            thresholded = apply_threshold(reading, threshold)
            return field, thresholded, TiledLabels.from_model_map(thresholded.labels())

        def handle_result(result: tuple[CaseImage, Reading, TiledLabels]) -> None:
            self._job = None if self._job is job else self._job
            self._pending = result
            self._debounce_timer.start()
            self._services.state.preview_reading(result[1])

        job = self._job = self._services.tasks.start_job(
            compute_result, handle_result, lambda _: None, pool_name="vote"
        )

    def _commit_pending(self) -> None:
        if self._pending:
            (field, reading, model_map), self._pending = self._pending, None
            if field.reading and field.reading.prediction is reading.prediction:
                field.accept_reading(reading, model_map)
            self._services.state.preview_reading(None)

    def _update_state(self) -> None:
        field, reading = self._services.state.field, self._services.state.reading
        self.setEnabled(bool(field and reading and not field.is_read_only))
        if reading and not (self._job or self.isSliderDown()):
            self.blockSignals(True)
            self.setValue(round(100 - 100 * reading.rule.threshold))
            self.blockSignals(False)


class ResearchPanel(QFrame):
    def __init__(self, services: AppServices, panes: Panes) -> None:
        super().__init__()
        self._services, self._panes = services, panes
        self.setProperty("role", "card")
        self.view = QComboBox()
        self.view.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.view.setToolTip("Show one of the views that vote, with its own map")
        self.view.currentIndexChanged.connect(self._show_view)
        self.sensitivity = slider = SensitivitySlider(services)
        add = partial(services.commands.add_command, category=GROUP, menu="Research/views", enablement="is_research")
        add("Next view", lambda: self.view.setCurrentIndex((self.view.currentIndex() + 1) % self.view.count()), "F6")
        add("More sensitive", lambda: slider.setValue(slider.value() + SENSITIVITY_STEP), "Ctrl+Up")
        add("Less sensitive", lambda: slider.setValue(slider.value() - SENSITIVITY_STEP), "Ctrl+Down")
        restore_default = add("Default sensitivity", slider.restore_default, "Ctrl+0", "mdi6.restore")
        self.setLayout(
            make_column(
                make_row(make_label("Research", "heading", wrap=False), None, self.view),
                make_row(make_label("Sensitivity", wrap=False), slider, make_tool_button(restore_default)),
                margin=8,
            )
        )
        services.state.image_changed.connect(lambda: self.view.setCurrentIndex(0))
        services.state.changed.connect(self._update_state)
        services.scheduler.changed.connect(self._update_state)
        services.settings.events.research.connect(self._update_state)
        self._update_state()

    def _update_state(self) -> None:
        research, reading = self._services.settings.research, self._services.state.reading
        # The views are computed by the active model, and would not match the maps of another model.
        reader = self._services.scheduler.reader if research and self._services.is_reading_from_active_model else None
        has_views = reader and reader.model.manifest.views > 1
        views = len(reading.prediction.probabilities) if has_views and reading and reading.read_um_per_px else 0
        if self.view.count() != views + 1:
            self.view.clear()
            self.view.addItems(VIEWS[: views + 1])

    def _show_view(self, index: int) -> None:
        services, frame = self._services, self._services.state.frame
        if index < 1 or frame is None:
            self._panes.show_view(None)
            return

        def compute_result() -> DisplayImage | None:
            views = services.scheduler.wait_for_reader().compute_views(frame)
            if index > len(views):
                return None
            return DisplayImage(frame, DisplayImage.from_frame(Frame(views[index - 1])).overview, as_captured=False)

        def handle_result(image: DisplayImage | None) -> None:
            if image and frame is services.state.frame and index == self.view.currentIndex():
                self._panes.show_view((index - 1, image), VIEWS[index])

        services.run_task(compute_result, handle_result)
