"""Playback of a video file as a simulated camera."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

import cv2

from frozenread.errors import FrozenReadError
from frozenread.typing import UInt8Array

SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".m4v")
FPS_RANGE = (1.0, 60.0)


class TornFrameError(FrozenReadError):
    """A camera frame arrived incomplete; the consumer drops it and waits for the next."""


def play_video(
    path: Path, submit_frame: Callable[[Callable[[], UInt8Array]], None], stop_event: threading.Event
) -> None:
    """Play the video at `path` in a loop, at its frame rate, until `stop_event` is set.

    For each frame, `submit_frame` receives a function that returns its (H, W, 3) uint8 RGB pixels.
    """
    while not stop_event.is_set():
        video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        try:
            if not _play_once(video, submit_frame, stop_event):
                raise FrozenReadError(f"{path.name} is not a video that can be played.")
        finally:
            video.release()


def _play_once(
    video: cv2.VideoCapture, submit_frame: Callable[[Callable[[], UInt8Array]], None], stop_event: threading.Event
) -> bool:
    interval_s = 1 / min(max(video.get(cv2.CAP_PROP_FPS), FPS_RANGE[0]), FPS_RANGE[1])
    next_frame_time, played = time.monotonic(), False
    while not stop_event.is_set():
        decoded, bgr = video.read()
        if not decoded:
            return played
        submit_frame(partial(_convert_bgr_to_rgb, cast(UInt8Array, bgr)))
        next_frame_time, played = max(next_frame_time + interval_s, time.monotonic()), True
        stop_event.wait(next_frame_time - time.monotonic())
    return True


def _convert_bgr_to_rgb(bgr: UInt8Array) -> UInt8Array:
    return cast(UInt8Array, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
