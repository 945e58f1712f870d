import threading
import time

import numpy as np
import pytest

from frozenread.acquisition.calibration import Calibration, CalibrationStore
from frozenread.acquisition.live import LiveReader, SourceStatus, has_moved, make_motion_thumbnail
from frozenread.errors import CancelledError
from frozenread.frames.practice import load_practice_frame
from tests.support.microscope import texture, with_noise

STILL = texture(0)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class LiveHarness:
    """A `LiveReader` with a fake clock, and a stub model that returns the frame itself as its reading."""

    def __init__(self, directory):
        self.now, self.read_frames, self.failure = 0.0, [], None
        self.unblocked = threading.Event()
        self.unblocked.set()
        self.calibrations = CalibrationStore(directory / "calibrations.json")
        self.calibrations.add_calibration(Calibration("10×", 1.0, STILL.shape[:2]))
        self.calibrations.add_calibration(Calibration("20×", 0.5, STILL.shape[:2]))
        self.live = LiveReader(self._read_frame, self.calibrations, lambda: self.now)

    def _read_frame(self, frame, progress):
        self.progress = progress
        self.read_frames.append(frame)
        self.unblocked.wait(30)
        if self.failure:
            raise self.failure
        return frame

    def submit_frame(self, pixels, after_s=0.03):
        self.now += after_s
        self.live.submit_frame(lambda: pixels)
        wait_until(lambda: self.live._arrived_at == self.now and self.live.live_frame is not None)

    def submit_and_read(self, pixels, after_s=0.03):
        before = self.live.reading_count
        self.submit_frame(pixels, after_s)
        wait_until(lambda: self.live.reading_count > before)


@pytest.fixture
def harness(tmp_path):
    harness = LiveHarness(tmp_path)
    yield harness
    harness.unblocked.set()
    harness.live.stop()


def test_noise_and_flicker_are_not_motion_but_a_three_pixel_shift_is():
    pixels = load_practice_frame().pixels
    before = make_motion_thumbnail(with_noise(pixels, 0, 5))
    assert not has_moved(before, make_motion_thumbnail(with_noise(pixels * 0.94, 1, 5)))
    assert has_moved(before, make_motion_thumbnail(np.roll(pixels, 3, axis=1)))


def test_images_that_come_during_a_reading_are_dropped_for_the_newest(harness):
    harness.unblocked.clear()
    harness.submit_frame(texture(0))
    wait_until(lambda: harness.read_frames)
    for seed in range(1, 6):
        harness.submit_frame(texture(seed))
    wait_until(lambda: np.array_equal(harness.live.live_frame.raw, texture(5)))
    harness.unblocked.set()
    wait_until(lambda: harness.live.reading_count == 2)
    assert [frame.pixels.tobytes() for frame in harness.read_frames] == [texture(seed).tobytes() for seed in (0, 5)]


def test_a_reading_is_shown_on_its_own_frame_not_on_a_newer_one(harness):
    harness.submit_and_read(with_noise(STILL, 0), after_s=1)
    harness.unblocked.clear()
    harness.submit_frame(with_noise(STILL, 1))
    wait_until(lambda: len(harness.read_frames) == 2)
    live_frame = harness.live.live_frame
    assert live_frame.reading is live_frame.frame is harness.read_frames[0]


def test_there_is_no_outline_while_the_stage_moves_even_on_a_frame_that_was_read(harness):
    harness.submit_and_read(STILL, after_s=1)
    harness.submit_and_read(np.roll(STILL, 9, axis=1))
    assert harness.live.moving
    assert harness.live.live_frame.reading is None
    harness.now += 0.2
    assert harness.live.live_frame.reading is harness.read_frames[1]


def test_a_late_reading_of_the_previous_field_is_not_shown(harness):
    harness.submit_and_read(STILL, after_s=1)
    harness.unblocked.clear()
    harness.submit_frame(texture(1))
    wait_until(lambda: len(harness.read_frames) == 2)
    harness.now += 1
    assert harness.live.live_frame.reading is None


def test_a_change_of_objective_hides_the_outline_until_the_image_is_read_again(harness):
    harness.submit_and_read(STILL, after_s=1)
    harness.calibrations.select_objective("10×")
    assert harness.live.live_frame is None
    harness.submit_and_read(STILL)
    assert harness.live.live_frame.reading.um_per_px == 1.0


def test_a_failed_reading_takes_the_last_verdict_away_and_the_next_recovers(harness):
    harness.submit_and_read(with_noise(STILL, 0), after_s=1)
    harness.failure = RuntimeError()
    harness.submit_frame(with_noise(STILL, 1))
    wait_until(lambda: harness.live.error_message)
    assert harness.live.live_frame.reading is None
    harness.failure = None
    harness.submit_frame(with_noise(STILL, 2))
    wait_until(lambda: harness.live.live_frame.reading is not None)


def test_source_status_is_starting_alive_frozen_or_silent(harness):
    statuses = [harness.live.source_status]
    for pixels in (STILL, with_noise(STILL, 0), with_noise(STILL, 0), with_noise(STILL, 1)):
        harness.submit_frame(pixels, after_s=4)
        statuses.append(harness.live.source_status)
    harness.now += 4
    statuses.append(harness.live.source_status)
    assert statuses == [
        SourceStatus.STARTING,
        SourceStatus.ALIVE,
        SourceStatus.ALIVE,
        SourceStatus.FROZEN,
        SourceStatus.ALIVE,
        SourceStatus.SILENT,
    ]


def test_a_field_clipped_to_white_is_not_a_frozen_camera(harness):
    for _ in range(3):
        harness.submit_frame(np.full_like(STILL, 255), after_s=4)
    assert harness.live.source_status is SourceStatus.ALIVE


@pytest.mark.parametrize(
    "leave_field", [lambda harness: harness.submit_frame(texture(1)), lambda harness: harness.live.stop()]
)
def test_long_reading_survives_noise_and_is_cancelled_when_the_field_changes(harness, leave_field):
    harness.unblocked.clear()
    harness.submit_frame(STILL)
    wait_until(lambda: harness.read_frames)
    harness.submit_frame(with_noise(STILL, 1))
    harness.progress(0.1)
    leave_field(harness)
    with pytest.raises(CancelledError):
        harness.progress(0.2)


def test_cancelled_reading_is_not_an_error(harness):
    harness.failure = CancelledError("Cancelled.")
    harness.submit_frame(STILL)
    wait_until(lambda: harness.read_frames)
    harness.unblocked.clear()
    harness.submit_frame(texture(1))
    wait_until(lambda: len(harness.read_frames) == 2)
    assert (harness.live.error_message, harness.live.reading_count) == ("", 0)
