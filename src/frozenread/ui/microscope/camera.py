"""A USB camera or an HDMI capture device, through Qt Multimedia."""

from functools import partial

from qtpy.QtMultimedia import (
    QCamera,
    QCameraDevice,
    QCameraFormat,
    QMediaCaptureSession,
    QMediaDevices,
    QVideoFrame,
    QVideoSink,
)

from frozenread.ui.microscope.sources import FrameSource, SubmitFrame
from frozenread.ui.microscope.video_frames import convert_video_frame

MIN_PREFERRED_FPS = 10
UNPLUGGED = "The camera is unplugged. The live view resumes when it is back."


def list_cameras() -> dict[str, QCameraDevice]:
    """Return the attached cameras by name. Unlike the port, the name is stable when a camera is reconnected."""
    devices_by_name: dict[str, QCameraDevice] = {}
    for device in QMediaDevices.videoInputs():
        duplicate_count = sum(other.description() == device.description() for other in devices_by_name.values())
        devices_by_name[
            f"{device.description()} ({duplicate_count + 1})" if duplicate_count else device.description()
        ] = device
    return devices_by_name


def select_camera_format(formats: list[QCameraFormat]) -> QCameraFormat:
    """Return the one of `formats` with the most pixels at `MIN_PREFERRED_FPS` or more.

    The choice is deterministic, so that a camera's calibration stays valid.
    """

    def rank_format(each: QCameraFormat) -> tuple[bool, int, float]:
        size = each.resolution()
        return each.maxFrameRate() >= MIN_PREFERRED_FPS, size.width() * size.height(), each.maxFrameRate()

    return max(formats, key=rank_format, default=QCameraFormat())


class CameraSource(FrameSource):
    """A camera. Stopping and restarting the source reconnects it."""

    has_sensor = True

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.sink = QVideoSink(self)
        self.sink.videoFrameChanged.connect(self._handle_frame)
        self._session = QMediaCaptureSession(self)
        self._session.setVideoSink(self.sink)
        self._camera: QCamera | None = None

    def start(self, submit: SubmitFrame) -> None:
        self._submit = submit
        device = list_cameras().get(self.name)
        self.error_message = UNPLUGGED if device is None else ""
        if device is not None:
            self._camera = QCamera(device, self)
            self._camera.errorOccurred.connect(self._handle_error)
            self._camera.setCameraFormat(select_camera_format(device.videoFormats()))
            self._session.setCamera(self._camera)
            self._camera.start()

    def stop(self) -> None:
        if self._camera is not None:
            self._camera.stop()
            self._camera.deleteLater()
            self._camera = None

    def _handle_error(self) -> None:
        self.error_message = "The camera does not answer; another program may be using it. Reconnecting…"

    def _handle_frame(self, frame: QVideoFrame) -> None:
        if self._camera is not None and frame.isValid():
            self.error_message = ""
            self._submit(partial(convert_video_frame, QVideoFrame(frame)))
