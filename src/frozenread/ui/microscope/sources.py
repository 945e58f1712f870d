"""Live frame sources: the base class, a screen region and a video file."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, QRect, QTimer
from qtpy.QtGui import QGuiApplication

from frozenread.acquisition.live import PixelsFactory
from frozenread.acquisition.video import play_video
from frozenread.errors import FrozenReadError
from frozenread.ui.widgets.qimage import convert_qimage_to_array

GRAB_INTERVAL_MS = 40
COVERED = "FrozenRead covers the screen region. Move this window off it."
OFF_SCREEN = "The screen region is no longer on one screen. Choose it again."
NO_GRAB = "This desktop does not let FrozenRead see the screen."

SubmitFrame = Callable[[PixelsFactory], None]


class FrameSource(QObject):
    """Submits frames between `start` and `stop`."""

    name: str
    error_message = ""
    """The reason why no frames arrive, if known."""
    has_sensor = False
    """Whether bit-identical frames indicate that the source has frozen."""

    def start(self, submit: SubmitFrame) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError


class ScreenSource(FrameSource):
    """`region` is in Qt's desktop coordinates; frames are in device pixels at any display scaling."""

    name = "Screen region"

    def __init__(self, region: QRect) -> None:
        super().__init__()
        self.region = region
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._grab_screen)

    def start(self, submit: SubmitFrame) -> None:
        self._submit = submit
        self._timer.start(GRAB_INTERVAL_MS)

    def stop(self) -> None:
        self._timer.stop()

    def _grab_screen(self) -> None:
        screen = QGuiApplication.screenAt(self.region.center())
        if screen is None or not screen.geometry().contains(self.region):
            self.error_message = OFF_SCREEN
        elif self.is_covered():
            self.error_message = COVERED
        else:
            part = self.region.translated(-screen.geometry().topLeft())
            image = screen.grabWindow(0, part.x(), part.y(), part.width(), part.height()).toImage()
            self.error_message = NO_GRAB if image.isNull() else ""
            if not self.error_message:
                self._submit(partial(convert_qimage_to_array, image))

    def is_covered(self) -> bool:
        """Return True if a window of this application, including a menu or tooltip, overlaps the region."""
        return any(
            window.isExposed() and window.frameGeometry().intersects(self.region)
            for window in QGuiApplication.topLevelWindows()
        )


class VideoSource(FrameSource):
    name = "Video"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._stopped = threading.Event()

    def start(self, submit: SubmitFrame) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._play_video, args=(submit, self._stopped), name="video").start()

    def stop(self) -> None:
        self._stopped.set()

    def _play_video(self, submit: SubmitFrame, stopped: threading.Event) -> None:
        try:
            play_video(self._path, submit, stopped)
        except FrozenReadError as error:
            self.error_message = str(error)
