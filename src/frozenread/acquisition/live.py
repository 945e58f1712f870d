"""Live reading of a camera stream: only the latest frame is read, and each reading stays paired with its frame."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import cast

import cv2
import numpy as np

from frozenread.acquisition.calibration import Calibration, CalibrationStore
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.reading.result import Reading
from frozenread.typing import ProgressCallback, UInt8Array

THUMBNAIL_WIDTH_PX = 176
"""Frames are compared at this width: averaging removes sensor noise, and a shift of 0.2% is still detected."""
MOTION_THRESHOLD_LEVELS = 8
MOTION_THRESHOLD_FRACTION = 0.004
MOTION_HOLD_S = 0.15
"""The stage counts as moving for this long after the last motion, because some sources repeat frames."""
STARTUP_TIMEOUT_S = 6.0
FRAME_TIMEOUT_S = 2.0
FROZEN_TIMEOUT_S = 3.0

PixelsFactory = Callable[[], UInt8Array]
"""Returns (H, W, 3) uint8 RGB pixels. Conversion is deferred so that dropped frames cost nothing."""
log = logging.getLogger(__name__)


class SourceStatus(Enum):
    """The state of a live source, inferred from its frames."""

    STARTING = auto()
    ALIVE = auto()
    SILENT = auto()
    FROZEN = auto()
    """Frames arrive but are bit-identical, which sensor noise rules out for a working camera."""


@dataclass(frozen=True, eq=False)
class LiveFrame:
    """The `raw` pixels from the source, the calibrated `frame`, and its `reading` once that is available."""

    raw: UInt8Array
    frame: Frame
    calibration: Calibration | None
    thumbnail: UInt8Array
    reading: Reading | None = None


def make_motion_thumbnail(pixels: UInt8Array) -> UInt8Array:
    """Reduce (H, W, 3) uint8 RGB `pixels` to a grey image of width `THUMBNAIL_WIDTH_PX`, for `has_moved`."""
    small = resize_image(pixels, scale_shape((pixels.shape[0], pixels.shape[1]), THUMBNAIL_WIDTH_PX / pixels.shape[1]))
    return cast(UInt8Array, cv2.cvtColor(small, cv2.COLOR_RGB2GRAY))


def has_moved(before: UInt8Array, after: UInt8Array) -> bool:
    """Return True if the thumbnails `before` and `after` differ by more than a global change in brightness."""
    if before.shape != after.shape:
        return True
    normalized = cv2.convertScaleAbs(before, alpha=(cv2.mean(after)[0] + 1) / (cv2.mean(before)[0] + 1))
    return bool((cv2.absdiff(normalized, after) > MOTION_THRESHOLD_LEVELS).mean() > MOTION_THRESHOLD_FRACTION)


def _is_same_field(before: LiveFrame, after: LiveFrame) -> bool:
    return before.calibration is after.calibration and not has_moved(before.thumbnail, after.thumbnail)


class _LatestItemWorker[T]:
    """A thread that processes the most recently submitted item and drops older ones."""

    def __init__(self, process_item: Callable[[T], None]) -> None:
        self._process_item = process_item
        self._items: list[T] = []
        self.stopped = False
        self._changed = threading.Condition()
        self.error_message = ""
        """The error from the last item, or an empty string if it succeeded."""
        # Not a daemon: Python must not exit in the middle of a reading.
        threading.Thread(target=self._process_items, name="live").start()

    def submit_item(self, item: T) -> None:
        with self._changed:
            self._items = [item]
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self.stopped = True
            self._changed.notify()

    def _process_items(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self.stopped)
                if self.stopped:
                    return
                item = self._items.pop()
            try:
                self._process_item(item)
            except FrozenReadError as error:
                self.error_message = str(error)
            except Exception as error:
                if not self.error_message:
                    log.error("Processing a live frame failed with %s", type(error).__name__)
                self.error_message = "The live picture could not be read."
            else:
                self.error_message = ""


class LiveReader:
    """Reads frames that any thread submits. `live_frame` gives the frame to display. Call `stop` when done."""

    def __init__(
        self,
        read: Callable[[Frame, ProgressCallback], Reading],
        calibrations: CalibrationStore,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read, self._calibrations, self._clock = read, calibrations, clock
        self._latest: LiveFrame | None = None
        self._last_read: LiveFrame | None = None
        self._started_at = self._arrived_at = self._changed_at = self._moved_at = clock()
        self.reading_count = 0
        self._motion_worker = _LatestItemWorker(self._process_pixels)
        self._reading_worker = _LatestItemWorker(self._read_live_frame)

    def submit_frame(self, get_pixels: PixelsFactory) -> None:
        self._motion_worker.submit_item(get_pixels)

    def read_again(self) -> None:
        """Read the latest frame again after a model change; an unchanged frame is otherwise read only once."""
        self._last_read = None
        if self._latest:
            self._reading_worker.submit_item(self._latest)

    def stop(self) -> None:
        self._motion_worker.stop()
        self._reading_worker.stop()

    @property
    def error_message(self) -> str:
        return self._motion_worker.error_message or self._reading_worker.error_message

    @property
    def moving(self) -> bool:
        return self._clock() - self._moved_at < MOTION_HOLD_S

    @property
    def source_status(self) -> SourceStatus:
        now, latest = self._clock(), self._latest
        if latest is None:
            return SourceStatus.STARTING if now - self._started_at < STARTUP_TIMEOUT_S else SourceStatus.SILENT
        if now - self._arrived_at > FRAME_TIMEOUT_S:
            return SourceStatus.SILENT
        # A field that is clipped to white or black also has no noise, and does not count as frozen.
        if (
            self._arrived_at - self._changed_at > FROZEN_TIMEOUT_S
            and np.ptp(latest.thumbnail) > MOTION_THRESHOLD_LEVELS
        ):
            return SourceStatus.FROZEN
        return SourceStatus.ALIVE

    @property
    def live_frame(self) -> LiveFrame | None:
        """The last frame read, if the stage is still at rest on its field; otherwise the latest frame, without a
        reading.
        """
        latest, read = self._latest, self._last_read
        if latest is None or latest.calibration is not self._find_calibration(latest.raw):
            return None
        return read if read and not (self.error_message or self.moving) and _is_same_field(read, latest) else latest

    def _find_calibration(self, pixels: UInt8Array) -> Calibration | None:
        return self._calibrations.find_calibration(self._calibrations.objective, (pixels.shape[0], pixels.shape[1]))

    def _process_pixels(self, get_pixels: PixelsFactory) -> None:
        raw, previous = get_pixels(), self._latest
        thumbnail, calibration = make_motion_thumbnail(raw), self._find_calibration(raw)
        now = self._clock()
        is_identical = (
            previous is not None and np.array_equal(previous.thumbnail, thumbnail) and np.array_equal(previous.raw, raw)
        )
        if not is_identical:
            self._changed_at = now
            if previous is not None and has_moved(previous.thumbnail, thumbnail):
                self._moved_at = now
        self._arrived_at = now
        if (
            previous is None
            or not is_identical
            or previous.calibration is not calibration
            or self._reading_worker.error_message
        ):
            frame = Frame(raw)
            self._latest = LiveFrame(
                raw, calibration.apply_to_frame(frame) if calibration else frame, calibration, thumbnail
            )
            self._reading_worker.submit_item(self._latest)

    def _read_live_frame(self, live_frame: LiveFrame) -> None:
        def check_cancelled(fraction: float) -> None:
            """Cancel the reading when its field is no longer in view, which matters for slow models."""
            latest = self._latest or live_frame
            if fraction < 1 and (self._reading_worker.stopped or not _is_same_field(live_frame, latest)):
                raise CancelledError

        with suppress(CancelledError):
            self._last_read = replace(live_frame, reading=self._read(live_frame.frame, check_cancelled))
            self.reading_count += 1
