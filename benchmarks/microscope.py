"""How fast live video is read, whether memory grows meanwhile, and how soon a watched file shows its map.

python -m benchmarks.microscope [--minutes 10]     needs a display (xvfb-run -s "-screen 0 1366x768x24" will do)
"""

import argparse
import os
import threading
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, QTimer

from benchmarks.timing import measure_median_ms, print_metric
from benchmarks.window import Stopwatch
from frozenread.acquisition.calibration import Calibration, CalibrationStore
from frozenread.acquisition.live import LiveReader
from frozenread.acquisition.video import play_video
from frozenread.frames.frame import Frame
from frozenread.frames.practice import load_practice_frame
from frozenread.reading.reader import Reader
from frozenread.ui.app.application import get_qt_application, open_window
from frozenread.ui.app.window import Window
from tests.support.microscope import encoded, with_noise, write_video

FPS = 30
STAGES = {"at rest": [0] * FPS, "moving": list(range(0, 12 * FPS, 12))}
"""How far the slide lies to the side in each frame of a video, in pixels."""


def run_event_loop(seconds: float) -> None:
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def benchmark_without_window(
    reader: Reader, frame: Frame, calibrations: CalibrationStore, video: Path, seconds: float
) -> None:
    standalone_rate = 1000 / measure_median_ms(partial(reader.read, frame))
    live, stopped = LiveReader(reader.read, calibrations), threading.Event()
    threading.Timer(seconds, stopped.set).start()
    play_video(video, live.submit_frame, stopped)
    live.stop()
    print_metric("Reader.read alone, back to back", standalone_rate, "/s")
    print_metric(f"live, {FPS} frames a second, no window: readings", live.reading_count / seconds, "/s", "10, aim 20")


def benchmark_in_window(window: Window, stage: str, video: Path, seconds: float) -> None:
    live = window.microscope.live
    window.microscope.start_live("video", str(video))
    run_event_loop(1)
    before, start = np.array([live.reader.reading_count, live.view.image.paints]), time.perf_counter()
    run_event_loop(seconds)
    readings, paints = ([live.reader.reading_count, live.view.image.paints] - before) / (time.perf_counter() - start)
    print_metric(f"live in the window, stage {stage}: readings", readings, "/s", "10, aim 20")
    print_metric(f"live in the window, stage {stage}: frames painted", paints, "/s")


def benchmark_memory(window: Window, video: Path, minutes: float) -> None:
    window.microscope.start_live("video", str(video))
    resident = []
    for _ in range(100):
        run_event_loop(60 * minutes / 100)
        resident.append(psutil.Process().memory_info().rss / 1e6)
    print_metric(f"live for {minutes:g} minutes: memory in the second tenth", np.median(resident[10:20]), "MB")
    print_metric(f"live for {minutes:g} minutes: memory in the last tenth", np.median(resident[-10:]), "MB", "flat")
    print_metric(f"live for {minutes:g} minutes: readings made", window.microscope.live.reader.reading_count, "")


def benchmark_watched_directory(window: Window, frame: Frame, directory: Path, repeats: int) -> None:
    stopwatch, workspace = Stopwatch(window), window.services.workspace
    contents = {".jpg": encoded(frame.pixels), ".png": encoded(frame.pixels, "PNG")}
    for existing_count in (0, 10_000):
        camera = directory / f"camera {existing_count}"
        camera.mkdir()
        for number in range(existing_count):
            (camera / f"old {number}.jpg").touch()
        workspace.new_case()
        window.microscope.notice.start(camera)
        run_event_loop(1)
        for suffix, content in contents.items():
            saves = [partial((camera / f"{number}{suffix}").write_bytes, content) for number in range(repeats)]
            times = [stopwatch.measure_step(save)[0] for save in saves]
            name = f"{suffix} saved beside {existing_count:,} files to map on screen"
            print_metric(f"{name}, median", np.median(times), "ms", "500")
            print_metric(f"{name}, slowest", max(times), "ms", "500")
    case, start, count = workspace.new_case(), time.perf_counter(), 10 * repeats
    for number in range(count):
        (camera / f"burst {number}.jpg").write_bytes(contents[".jpg"])
    while sum(field.reading is not None for field in case.fields) < count:
        run_event_loop(0.05)
    print_metric(f"{count} files saved at once, all read", time.perf_counter() - start, "s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="how long memory is followed; under 1 shortens all")
    minutes = parser.parse_args().minutes
    seconds, repeats = (3, 2) if minutes < 1 else (10, 10)
    frame = load_practice_frame()
    with TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["FROZENREAD_HOME"] = name
        videos = {
            stage: write_video(
                directory / f"{stage}.avi",
                (with_noise(np.roll(frame.pixels, shift, axis=1), seed) for seed, shift in enumerate(shifts)),
                FPS,
            )
            for stage, shifts in STAGES.items()
        }
        calibrations = CalibrationStore(directory / "calibrations.json")
        calibrations.add_calibration(Calibration("20×", 0.5, frame.shape))
        benchmark_without_window(Reader(), frame, calibrations, videos["at rest"], seconds)
        get_qt_application()
        window = open_window()
        try:
            window.services.settings.read_first = False
            window.services.scheduler.wait_for_reader()
            for stage, video in videos.items():
                benchmark_in_window(window, stage, video, seconds)
            # If the video's size had no calibration, every frame would be declined without being read.
            assert window.microscope.live.reader.live_frame.frame.um_per_px == 0.5
            benchmark_memory(window, videos["at rest"], minutes)
            window.microscope.live.stop()
            benchmark_watched_directory(window, frame, directory, repeats)
        finally:
            window.close()


if __name__ == "__main__":
    main()
