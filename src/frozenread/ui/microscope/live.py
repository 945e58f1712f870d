"""The live view's controller: the frame source, its readings, reconnection and capture."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from qtpy.QtCore import QObject, QRect, QSize, QTimer, Signal
from qtpy.QtGui import QGuiApplication

from frozenread.acquisition.calibration import CalibrationStore, format_resolution
from frozenread.acquisition.live import STARTUP_TIMEOUT_S, LiveFrame, LiveReader, SourceStatus
from frozenread.cases.image import CaseImage
from frozenread.cases.objectives import suggest_objective
from frozenread.ui.microscope.live_view import LiveView
from frozenread.ui.microscope.region import find_largest_space_beside, hide_temporarily
from frozenread.ui.microscope.sources import FrameSource, ScreenSource
from frozenread.ui.services import AppServices
from frozenread.ui.verdict.card import HIDDEN, READING, UNREAD, Badge
from frozenread.ui.widgets.controls import show_text

POLL_INTERVAL_MS = 15
FLOATING_SIZE = QSize(860, 560)
TITLE_BAR_PT = 48
"""The height reserved for the window decoration."""
MOVING = Badge("Stage moving", "mdi6.cursor-move", UNREAD.background)
NO_IMAGE = Badge("No picture", "mdi6.video-off", UNREAD.background)
STALLED = {
    SourceStatus.SILENT: "The camera sends no pictures. Reconnecting…",
    SourceStatus.FROZEN: "The camera's picture is frozen. Reconnecting…",
}
UNCHANGED = "The picture has stopped changing. Is the viewer still live?"


class LiveController(QObject):
    toggled = Signal()
    suggested = Signal()
    """Emitted when `suggestion` changes."""

    def __init__(self, services: AppServices, calibrations: CalibrationStore) -> None:
        super().__init__(services.window)
        self._services, self._calibrations = services, calibrations
        self.source: FrameSource | None = None
        self.reader: LiveReader | None = None
        self.live_frame: LiveFrame | None = None
        """The displayed frame; None while the source is silent or failing."""
        self.suggestion: str | None = None
        """The objective suggested by the last reading. Kept while the stage moves, so the user can accept it."""
        self._connected_at = 0.0
        self._restore_window: Callable[[], None] | None = None
        """Restores the main window, which is hidden while the view floats."""
        self._displayed_state: object = None
        tip = "File the live picture under the receiving case; a foot pedal can send this key"
        self.capture_action = services.commands.add_command(
            "Capture", self.capture_frame, "F9", "mdi6.camera", tip, category="Microscope", menu="Microscope/capture"
        )
        self.capture_action.setAutoRepeat(False)
        self.capture_action.setIconText("Capture (F9)")
        self.view = LiveView(self.capture_action)
        self.view.closed.connect(self.stop)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll_reader)
        services.closing.connect(self._release_source)
        services.notified.connect(lambda text, _: self.view.message.setText(text))
        services.panes_replaced.connect(self._handle_page_change)
        services.scheduler.reader_changed.connect(lambda: self.reader.read_again() if self.reader else None)

    @property
    def running(self) -> bool:
        return self.source is not None

    def start(self, source: FrameSource) -> None:
        self.stop()
        self.source, self._displayed_state = source, None
        # The live image belongs to the receiving case, so another patient's header and Call button must not be shown.
        if part_id := self._services.workspace.get_destination():
            self._services.workspace.show_part(part_id)
        self.reader = LiveReader(lambda *job: self._services.scheduler.wait_for_reader().read(*job), self._calibrations)
        if isinstance(source, ScreenSource) and self._services.window.frameGeometry().intersects(source.region):
            self._float_beside(source.region)
        else:
            self._services.replace_panes(self.view)
        self._start_source()
        self._timer.start(POLL_INTERVAL_MS)
        self._poll_reader()
        self.toggled.emit()

    def stop(self) -> None:
        if not self.running:
            return
        self._release_source()
        self._services.replace_panes(None)
        if self._restore_window:
            self._restore_window()
            self._restore_window = None
        self.toggled.emit()

    def _handle_page_change(self, widget: object) -> None:
        if widget is not self.view:
            self.stop()

    def _release_source(self) -> None:
        self._timer.stop()
        if self._restore_window:
            self.view.hide()
        if self.source and self.reader:
            self.source.stop()
            self.reader.stop()
        self.source = self.reader = self.live_frame = self.suggestion = None
        self.view.image.show_frame(None, outlined=False)

    def _float_beside(self, region: QRect) -> None:
        desktops = [screen.availableGeometry() for screen in QGuiApplication.screens()]
        space = find_largest_space_beside(region, desktops).adjusted(8, TITLE_BAR_PT, -8, -8)
        self.view.detach_as_window()
        self.view.setGeometry(QRect(space.topLeft(), space.size().boundedTo(FLOATING_SIZE)))
        self.view.show()
        self.view.activateWindow()
        self._restore_window = hide_temporarily(self._services.window)

    def _start_source(self) -> None:
        assert self.source and self.reader
        self._connected_at = time.monotonic()
        self.source.start(self.reader.submit_frame)

    def _poll_reader(self) -> None:
        source, reader = self.source, self.reader
        assert source and reader
        status = reader.source_status
        stalled = STALLED.get(status, "") if source.has_sensor else ""
        if stalled and time.monotonic() - self._connected_at > STARTUP_TIMEOUT_S:
            source.stop()
            self._start_source()
        source_error = source.error_message or stalled
        live_frame = self.live_frame = (
            reader.live_frame if status is not SourceStatus.SILENT and not source_error else None
        )
        self._update_suggestion(live_frame)
        hidden = self._services.state.is_concealed(None)
        self.view.image.show_frame(live_frame, outlined=not hidden and not self._services.state.overlays_hidden)
        self.view.source.setText(" · ".join(filter(None, [source.name, self._calibrations.objective])))
        self.view.destination.setText(self._describe_destination())
        warning = source_error or reader.error_message or self._get_warning(live_frame, status)
        badge = NO_IMAGE if live_frame is None else HIDDEN if hidden else MOVING if reader.moving else READING
        reading = live_frame.reading if live_frame and not hidden else None
        if (reading or badge, warning) != self._displayed_state:
            self._displayed_state = reading or badge, warning
            show_text(self.view.warning_label, warning)
            if reading:
                self.view.card.show_reading(reading)
            else:
                self.view.card.show_state(UNREAD if reader.error_message else badge)

    def _update_suggestion(self, live_frame: LiveFrame | None) -> None:
        if live_frame is None or live_frame.reading:
            suggestion = (
                suggest_objective(live_frame.reading, self._calibrations) if live_frame and live_frame.reading else None
            )
            if suggestion != self.suggestion:
                self.suggestion = suggestion
                self.suggested.emit()

    @staticmethod
    def _get_warning(live_frame: LiveFrame | None, status: SourceStatus) -> str:
        if live_frame and live_frame.calibration is None:
            size = format_resolution(live_frame.frame.shape)
            return f"For sizes in mm, choose an objective that is calibrated for {size}, or press Ctrl+K."
        return UNCHANGED if status is SourceStatus.FROZEN else ""

    def _describe_destination(self) -> str:
        workspace = self._services.workspace
        part_id = workspace.get_destination()
        if (open_case := workspace.find_open_case(part_id)) and part_id:
            field_count = len(open_case.list_fields(part_id))
            case = open_case.case
            return f"Captures go to {case.title}, {case.get_part_title(part_id)} ({field_count} so far)"
        return "Captures go to the unfiled tray" if workspace.open_cases else "A capture starts a new case"

    def capture_frame(self) -> None:
        """Add exactly the displayed frame to the receiving part."""
        live_frame, workspace = self.live_frame, self._services.workspace
        if live_frame is None or self.source is None:
            self._services.show_notification("Nothing was captured: there is no live picture.", error=True)
            return
        frame = replace(live_frame.frame, name=f"{self.source.name} {datetime.now():%H.%M.%S}")
        field = CaseImage.from_frame(frame, live_frame.calibration.objective if live_frame.calibration else None)
        part_id = workspace.get_manual_destination()
        is_on_screen = part_id == workspace.part_id
        workspace.add_field(field, part_id, show=is_on_screen)
        open_case = workspace.find_open_case(part_id)
        suffix = "" if is_on_screen else f" It waits in {open_case.case.title if open_case else 'the unfiled tray'}."
        self._services.show_notification(f"Captured {frame.name}.{suffix}")
