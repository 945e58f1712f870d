"""A slide in the real window: time to the first map, the cost of panning, zooming and painting, and memory.

python -m benchmarks.slide_window SLIDE

`benchmarks.slides` builds a slide of 150 mm². Step costs are CPU time of the UI thread, without napari's OpenGL
drawing, which takes negligible time on a graphics card.
"""

import argparse
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

from benchmarks.timing import print_metric
from frozenread.ui.app.application import get_qt_application, open_window
from frozenread.ui.app.window import Window
from tests.support.window import drag_mouse, drop_files, is_idle, press_keys

STEP_INTERVAL_MS = 300
STEP_COUNT_AFTER_READING = 36


def wait_until(condition: Callable[[], object], interval_ms: int = 10) -> None:
    """Run the event loop until `condition`, which is called every `interval_ms`, is true."""
    loop, timer = QEventLoop(), QTimer(interval=interval_ms)
    timer.timeout.connect(lambda: loop.quit() if condition() else None)
    timer.start()
    loop.exec()
    timer.stop()


class StepTimer:
    """Performs a cycle of user actions, and records the cost of each with its repaint."""

    def __init__(self, window: Window) -> None:
        self._window, self._drawing_s = window, 0.0
        self.costs_ms: dict[str, list[float]] = defaultdict(list)
        for pane in (window.services.map_pane, window.services.labels_pane):
            pane.canvas.paintGL = partial(self._time_paint, pane.canvas.paintGL)
        actions = [("zoom", "+"), ("pan", "Shift+Left"), ("paint", ""), ("pan", "Shift+Right")] * 8 + [("zoom", "0")]
        self._actions = cycle(actions)

    def run_step(self) -> None:
        name, key = next(self._actions)
        start = time.thread_time() - self._drawing_s
        if key:
            press_keys(self._window, key)
        else:
            pane = self._window.services.labels_pane
            drag_mouse(pane, pane.viewer.scene.camera.center[:0:-1])
        QApplication.processEvents()
        self.costs_ms[name].append(1000 * (time.thread_time() - self._drawing_s - start))

    def print_costs(self, phase: str) -> None:
        for name, costs_ms in self.costs_ms.items():
            print_metric(f"{phase}: {name}, median of {len(costs_ms)}", float(np.median(costs_ms)), "ms", "50")
            print_metric(f"{phase}: {name}, slowest", max(costs_ms), "ms")
        self.costs_ms.clear()

    def _time_paint(self, paint: Callable[[], None]) -> None:
        start = time.thread_time()
        paint()
        self._drawing_s += time.thread_time() - start


def benchmark_slide(window: Window, path: Path) -> None:
    services, state, steps = window.services, window.services.state, StepTimer(window)
    resident_bytes, finished = [], threading.Event()

    def sample_memory() -> None:
        while not finished.wait(0.02):
            resident_bytes.append(psutil.Process().memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    start, cpu_start = time.perf_counter(), time.process_time()

    def print_elapsed(event: str, target: str = "") -> None:
        print_metric(f"dropped to {event}", time.perf_counter() - start, "s", target)
        print_metric("  CPU time of all threads", time.process_time() - cpu_start, "s")

    drop_files(window, path)
    wait_until(lambda: state.field)
    print_elapsed("the slide on screen")
    wait_until(lambda: state.reading or services.scheduler.get_partial_map(state.field) is not None)
    print_elapsed("the first tile of the map", "2")
    press_keys(window, "B")
    wait_until(lambda: state.reading or steps.run_step(), STEP_INTERVAL_MS)
    print_elapsed("the verdict, while panning and painting")
    steps.print_costs("while reading")
    wait_until(lambda: is_idle(services))
    remaining = iter(range(STEP_COUNT_AFTER_READING))
    wait_until(lambda: next(remaining, None) is None or steps.run_step(), STEP_INTERVAL_MS)
    steps.print_costs("after reading")
    finished.set()
    print_metric("peak memory of the window", max(resident_bytes) / 1e6, "MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    path = parser.parse_args().slide
    with TemporaryDirectory() as directory:
        os.environ["FROZENREAD_HOME"] = directory
        get_qt_application()
        window = open_window()
        window.services.settings.read_first = False
        window.resize(1920, 1080)
        window.activateWindow()
        wait_until(lambda: window.isActiveWindow() and window.services.scheduler.reader and is_idle(window.services))
        print_metric("memory of the empty window", psutil.Process().memory_info().rss / 1e6, "MB")
        benchmark_slide(window, path)
        window.close()
        print_metric(
            "size of the store", sum(each.stat().st_size for each in Path(directory).rglob("*.sqlite")) / 1e6, "MB"
        )


if __name__ == "__main__":
    main()
