"""The microscope toolbar and menu."""

from functools import partial
from pathlib import Path
from typing import Literal

from qtpy.QtCore import QRect
from qtpy.QtWidgets import QMenu, QToolButton, QWidget

from frozenread.acquisition.calibration import CalibrationStore
from frozenread.settings import get_user_directory
from frozenread.ui.dialogs.files import choose_video
from frozenread.ui.microscope.live import LiveController
from frozenread.ui.microscope.objectives import ObjectivePicker
from frozenread.ui.microscope.region import pick_region
from frozenread.ui.microscope.sources import FrameSource, ScreenSource, VideoSource
from frozenread.ui.microscope.watch import WatchController
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_row, make_tool_button

CAMERA_MISSING = "Cameras cannot be used: Qt Multimedia or a system library that it needs is not installed."


def list_camera_names() -> list[str] | None:
    """Return the names of the attached cameras, or None if Qt Multimedia cannot be imported."""
    try:
        # Imported lazily, because Qt Multimedia would slow every start.
        from frozenread.ui.microscope.camera import list_cameras
    except ImportError:
        return None
    return list(list_cameras())


class MicroscopeBar(QWidget):
    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self.calibrations = CalibrationStore(get_user_directory() / "calibrations.json")
        if self.calibrations.load_error:
            services.show_notification(self.calibrations.load_error, error=True)
        self.notice = WatchController(services, self.calibrations)
        self.live = LiveController(services, self.calibrations)
        self.objectives = ObjectivePicker(services, self.calibrations, self.live)
        tip = "Read a camera, a region of the screen or a video as the slide moves"
        self.live_action = services.commands.add_command(
            "Live",
            self._toggle_live,
            "C",
            "mdi6.video",
            tip,
            category="Microscope",
            menu="Microscope/sources",
            checkable=True,
        )
        self.live.toggled.connect(lambda: self.live_action.setChecked(self.live.running))
        self.sources = QMenu("Live source", self)
        self.sources.aboutToShow.connect(self._list_sources)
        self.live_button = make_tool_button(self.live_action, text=True)
        self.live_button.setMenu(self.sources)
        self.live_button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        self.setLayout(make_row(make_tool_button(self.notice.action, text=True), self.live_button, self.objectives))
        services.commands.add_submenu(self.sources, "Microscope/sources")
        # The shortcuts must also work when the live view is a separate window.
        self.live.view.addActions([self.live_action, self.live.capture_action, *self.objectives.commands])

    def _toggle_live(self, is_checked: bool) -> None:
        self.live_action.setChecked(self.live.running)
        if not is_checked:
            self.live.stop()
        elif last_source := self._services.settings.live_source:
            self.start_live(*last_source)
        else:
            self.sources.popup(self.live_button.mapToGlobal(self.live_button.rect().bottomLeft()))

    def _list_sources(self) -> None:
        self.sources.clear()
        if (names := list_camera_names()) is None:
            self.sources.addAction(CAMERA_MISSING).setEnabled(False)
        else:
            for name in names:
                self.sources.addAction(name.replace("&", "&&"), partial(self.start_live, "camera", name))
            if self.sources.isEmpty():
                self.sources.addAction("No camera is attached").setEnabled(False)
        self.sources.addSeparator()
        if self._services.settings.screen_region:
            self.sources.addAction("The same screen region", partial(self.start_live, "screen", ""))
        self.sources.addAction("A region of the screen…", self._pick_region)
        self.sources.addAction("A video file…", self._pick_video)

    def _pick_region(self) -> None:
        def handle_region(region: QRect) -> None:
            self._services.settings.screen_region = region.x(), region.y(), region.width(), region.height()
            self.start_live("screen", "")

        self.live.stop()
        pick_region(self._services.window, handle_region)

    def _pick_video(self) -> None:
        if path := choose_video(self._services):
            self.start_live("video", str(path))

    def start_live(self, kind: Literal["camera", "screen", "video"], name: str) -> None:
        self._services.settings.live_source = kind, name
        source: FrameSource
        if kind == "camera":
            from frozenread.ui.microscope.camera import CameraSource

            source = CameraSource(name)
        elif kind == "screen":
            source = ScreenSource(QRect(*self._services.settings.screen_region or (0, 0, 0, 0)))
        else:
            source = VideoSource(Path(name))
        self.live.start(source)
