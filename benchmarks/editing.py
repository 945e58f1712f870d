"""Superpixels against scikit-image, and the real window's response time for each edit.

python -m benchmarks.editing [--short]     needs a display (xvfb-run will do); --short leaves out the slow peers
"""

import statistics
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from skimage import color, filters, segmentation

from benchmarks.timing import measure_median_ms, print_metric
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import rasterize_stroke
from frozenread.frames.practice import load_practice_frame
from frozenread.labels.annotation import Annotation
from frozenread.labels.editor import Tool
from frozenread.labels.measurements import measure
from frozenread.labels.raster import CANCER
from frozenread.labels.superpixels import Method, find_superpixels
from frozenread.session.workspace import Workspace
from frozenread.settings import Settings
from frozenread.ui.app.application import get_qt_application
from frozenread.ui.app.window import Window
from tests.support.readings import make_reading
from tests.support.window import StubReader, click_at

SIZE_PX = 40
PEERS = {
    Method.SLIC: lambda pixels, count: segmentation.slic(pixels, count),
    Method.WATERSHED: lambda pixels, count: segmentation.watershed(
        filters.sobel(color.rgb2gray(pixels)), count, compactness=0.001
    ),
    Method.QUICKSHIFT: lambda pixels, _: segmentation.quickshift(pixels, 0.5, kernel_size=3, max_dist=6),
    Method.FELZENSZWALB: lambda pixels, _: segmentation.felzenszwalb(pixels, 100, min_size=SIZE_PX**2 // 3),
}


class GlandReader(StubReader):
    """Marks the dark glands, so that the labels to edit are the same whichever model is bundled."""

    def read(self, frame, progress=None):
        return make_reading(frame, cv2.GaussianBlur(frame.pixels[::8, ::8, 1], (0, 0), 2.5) < 95)


def measure_once_ms(function) -> float:
    start = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start)


def benchmark_superpixels(frame: Frame, peers: list[Method]) -> None:
    for method in Method:
        own_ms = measure_median_ms(partial(find_superpixels, frame.pixels, SIZE_PX, method), 3)
        print_metric(f"{frame.name}: {method} superpixels of {SIZE_PX} px", own_ms, "ms")
        if method in peers:
            peer_ms = measure_once_ms(partial(PEERS[method], frame.pixels, frame.pixels[..., 0].size // SIZE_PX**2))
            print_metric(
                f"{frame.name}: {method}, scikit-image's time on the full frame over ours", peer_ms / own_ms, "x", "3"
            )


def benchmark_edits(window: Window, frame: Frame) -> None:
    services, canvas = window.services, window.editing.canvas

    def wait_until_idle() -> None:
        QTest.qWait(150)
        while services.tasks.jobs or services.state.reading is None:
            QTest.qWait(20)

    def measure_response_ms(edit) -> float:
        """Return the time from the input event until the pane has been repainted."""
        wait_until_idle()
        before = annotation.take_snapshot()
        elapsed = measure_once_ms(lambda: (edit(), QApplication.processEvents()))
        assert annotation.take_snapshot() is not before
        return elapsed

    annotation = services.add_frame(frame).get_annotation()
    wait_until_idle()
    rows, columns = np.nonzero(cv2.erode(annotation.to_array(), np.ones((25, 25), np.uint8)))
    in_foci = [(columns[i], rows[i]) for i in np.random.default_rng(0).integers(len(rows), size=7)]
    clicks = {Tool.SUPERPIXELS: "30", Tool.BRUSH: "50", Tool.ACCEPT: "50", Tool.REJECT: "50", Tool.FILL: "50"}
    undo_times = []
    for tool, target in clicks.items():
        canvas.select_tool(tool)
        times = []
        for point in in_foci:
            times.append(measure_response_ms(partial(click_at, services.labels_pane, *point)))
            undo_times.append(measure_response_ms(window.editing.undo.trigger))
        print_metric(
            f"{frame.name}: a click with {tool.name.lower()}, on screen", statistics.median(times), "ms", target
        )
    print_metric(f"{frame.name}: undo, on screen", statistics.median(undo_times), "ms", "50")
    accept_times = [
        measure_response_ms(action.trigger) for action in (window.editing.accept_map, window.editing.undo) * 3
    ][::2]
    print_metric(f"{frame.name}: accept the whole map, on screen", statistics.median(accept_times), "ms", "50")
    margin = [(20, y) for y in range(0, frame.shape[0], 20)]
    measuring = partial(
        measure, annotation.to_array(), frame.um_per_px, margin=margin, tissue=services.state.reading.prediction.tissue
    )
    print_metric(f"{frame.name}: all measurements, off the UI thread", measure_median_ms(measuring, 3), "ms")


def benchmark_history_memory(frame: Frame) -> None:
    labels, random = GlandReader().read(frame).labels(), np.random.default_rng(0)
    tracemalloc.start()
    annotations = [Annotation(frame.shape) for _ in range(200)]
    for annotation in annotations:
        annotation.set_map(labels)
        for start in random.uniform(0, 1000, (20, 2)):
            annotation.paint_region(rasterize_stroke(start, start + 60, 30, frame.shape), CANCER)
    print_metric("labels and history of 200 frames, 20 strokes each", tracemalloc.get_traced_memory()[0] / 1e6, "MB")
    print_metric("the same labels as plain arrays, with no history", len(annotations) * labels.nbytes / 1e6, "MB")
    tracemalloc.stop()


def main() -> None:
    short = "--short" in sys.argv
    pixels = load_practice_frame().pixels
    field = Frame(pixels, 0.5, "1388 x 1037")
    stitched = Frame(np.ascontiguousarray(np.tile(pixels, (4, 4, 1))[:3648, :5472]), 0.5, "20 MP")
    benchmark_superpixels(field, [Method.SLIC] if short else list(Method))
    benchmark_superpixels(stitched, [] if short else [Method.SLIC])
    benchmark_history_memory(field)
    get_qt_application()
    with TemporaryDirectory() as directory:
        window = Window(Workspace(Path(directory)), Settings(read_first=False), lambda _: GlandReader())
        window.show()
        for frame in (field, stitched):
            benchmark_edits(window, frame)
        window.close()


if __name__ == "__main__":
    main()
