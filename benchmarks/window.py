"""How soon the real window starts and answers, and whether its memory grows.

python -m benchmarks.window [--short]     needs a display (xvfb-run -s "-screen 0 1366x768x24" will do)
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import tifffile
from qtpy.QtCore import QEventLoop, Qt, QTimer

from benchmarks.timing import print_metric
from frozenread.frames.practice import load_practice_frame
from frozenread.ui.app.application import get_qt_application, open_window
from frozenread.ui.app.window import Window
from tests.support.window import drop_files, press_keys

NAPARI_SCRIPT = """
import os, napari
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
QApplication.processEvents()
os._exit(0)
"""
FROZENREAD_SCRIPT = """
import os, time
from frozenread.ui.app.application import open_window, get_qt_application
application = get_qt_application()
window = open_window()
window.services.scheduler.wait_for_reader()
application.processEvents()
os._exit(0)
"""


def benchmark_startup(repeats: int) -> None:
    """Time from launching Python to a drawn window. FrozenRead also opens its store and loads its model."""

    def time_script(script: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", script], check=True)
        return time.perf_counter() - start

    pairs = [(time_script(NAPARI_SCRIPT), time_script(FROZENREAD_SCRIPT)) for _ in range(repeats + 1)][1:]
    bare, ours = map(statistics.median, zip(*pairs, strict=True))
    print_metric("bare napari starts in", bare, "s")
    print_metric("the window is usable in", ours, "s")
    print_metric("ours over bare napari's", ours / bare, "x", "at most 1.3")


class Stopwatch:
    """Measures the time from an action until its map is painted, and the longest stall of the UI thread.

    The stall is also reported without napari's OpenGL drawing, which takes negligible time on a graphics card.
    """

    def __init__(self, window: Window) -> None:
        self._services = window.services
        self._painted: object = None
        self._drawing_s = 0.0
        self._services.map_pane.drawings.append(lambda *_: setattr(self, "_painted", self._services.state.reading))
        for pane in (self._services.map_pane, self._services.labels_pane):
            pane.canvas.paintGL = partial(self._time_paint, pane.canvas.paintGL)

    def measure_step(self, step: Callable[[], object], new_map: bool = True) -> tuple[float, float, float]:
        """Run `step`; return the ms until the map is painted, the longest stall, and that stall without OpenGL."""
        services, previous, loop = self._services, self._services.state.reading, QEventLoop()
        start = time.perf_counter()
        ticks, shown = [(start, self._drawing_s)], []

        def record_tick() -> None:
            ticks.append((time.perf_counter(), self._drawing_s))
            if (
                services.state.reading
                and self._painted is services.state.reading
                and not (new_map and services.state.reading is previous)
            ):
                shown.append(ticks[-1][0])
                if not services.tasks.jobs and len(shown) > 120:
                    loop.quit()

        timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(record_tick)
        timer.start()
        self._painted = None
        step()
        loop.exec()
        timer.stop()
        gaps, drawing = np.diff(ticks, axis=0).T
        return 1000 * (shown[0] - start), 1000 * gaps.max(), 1000 * (gaps - drawing).max()

    def _time_paint(self, paint: Callable[[], None]) -> None:
        start = time.perf_counter()
        paint()
        self._drawing_s += time.perf_counter() - start


def benchmark_responses(
    window: Window, stopwatch: Stopwatch, name: str, path: Path, repeats: int, targets: tuple[str, str]
) -> None:
    drops = np.array([stopwatch.measure_step(partial(drop_files, window, path)) for _ in range(repeats + 1)])
    print_metric(f"{name}: file dropped to map on screen, the first time", drops[0, 0], "ms", targets[0])
    print_metric(f"{name}: file dropped to map on screen, median", np.median(drops[1:, 0]), "ms", targets[0])
    switches = np.array(
        [stopwatch.measure_step(partial(press_keys, window, key)) for key in ("PgUp", "PgDown") * repeats]
    )
    print_metric(f"{name}: another frame on screen with its map", np.median(switches[:, 0]), "ms")
    keys = ("2", "3", "4", "1", "N", "+", "Shift+Left", "0")
    view_changes = np.array([stopwatch.measure_step(partial(press_keys, window, key), new_map=False) for key in keys])
    print_metric(f"{name}: another style, focus or zoom on screen", np.median(view_changes[:, 0]), "ms")
    stalls = np.concatenate([drops, switches, view_changes]).max(axis=0)
    print_metric(f"{name}: longest hold of the UI thread", stalls[1], "ms")
    print_metric(f"{name}: the same, less napari's OpenGL drawing", stalls[2], "ms", targets[1])


def benchmark_memory(window: Window, stopwatch: Stopwatch, name: str, path: Path, frames: int) -> None:
    resident = []
    for _ in range(frames):
        stopwatch.measure_step(partial(drop_files, window, path))
        resident.append(psutil.Process().memory_info().rss / 1e6)
    tenth = max(1, frames // 10)
    early, late = statistics.median(resident[tenth : 2 * tenth]), statistics.median(resident[-tenth:])
    print_metric(f"{name}: memory early in {frames} frames of one case", early, "MB")
    print_metric(f"{name}: memory at the end", late, "MB")
    print_metric(f"{name}: growth for each frame", (late - early) / (frames - 2 * tenth), "MB")


def main() -> None:
    short = "--short" in sys.argv
    field = load_practice_frame().pixels
    sizes = {"1388 x 1037": field, "20 MP": np.tile(field, (4, 4, 1))[:3648, :5472]}
    with TemporaryDirectory() as directory:
        os.environ["FROZENREAD_HOME"] = directory
        benchmark_startup(1 if short else 5)
        get_qt_application()
        window = open_window()
        window.services.settings.read_first = False
        window.activateWindow()
        window.services.scheduler.wait_for_reader()
        stopwatch = Stopwatch(window)
        event_loop = QEventLoop()
        QTimer.singleShot(1000, event_loop.quit)
        event_loop.exec()
        for name, pixels in sizes.items():
            path, small = Path(directory) / "frame.tif", pixels is field
            tifffile.imwrite(path, pixels, resolution=(20_000, 20_000), resolutionunit="centimeter")
            benchmark_responses(window, stopwatch, name, path, 2 if short else 7, ("300", "50") if small else ("", ""))
            benchmark_memory(window, stopwatch, name, path, (20 if small else 5) if short else 200)
        themed = stopwatch.measure_step(partial(press_keys, window, "Ctrl+T"), new_map=False)
        print_metric("changing the theme holds the UI thread, less OpenGL", themed[2], "ms")
        window.close()


if __name__ == "__main__":
    main()
