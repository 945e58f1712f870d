"""Agreement on a study of CoCaHis's size, the report, and labels to and from GeoJSON."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
from skimage.draw import polygon2mask
from skimage.measure import find_contours
from statsmodels.stats import inter_rater

from benchmarks.timing import measure_median_ms, print_metric
from frozenread.cases.copies import CaseCopy
from frozenread.cases.records import Details
from frozenread.cases.report.content import write_report
from frozenread.frames.frame import Frame
from frozenread.frames.polygons import rasterize_polygons, trace_polygons
from frozenread.frames.practice import load_practice_frame
from frozenread.frames.resampling import resize_image
from frozenread.labels.agreement import VoteCounts, compute_kappa_from_counts
from frozenread.labels.io.masks import write_mask
from frozenread.session.workspace import Workspace
from frozenread.typing import Shape, UInt8Array
from tests.support.readings import make_reading

FRAME, LARGE = (1037, 1388), (3648, 5472)
FRAMES, READERS = 82, 7
COMMAND = [sys.executable, "-c", "from frozenread.cli.main import main; main()"]


def make_labels(frame: int, reader: int = 0, shape: Shape = FRAME) -> UInt8Array:
    """Blobs over about a third of the frame, on whose edges the readers differ."""
    shared, own = np.random.default_rng(frame).normal(size=(14, 18)), np.random.default_rng([frame, reader + 1])
    field = cv2.resize(shared + own.normal(0, 0.25, shared.shape), shape[::-1], interpolation=cv2.INTER_CUBIC)
    return (field > 0.4) * np.uint8(255)


def run_command(*arguments: str | Path) -> tuple[str, float, float]:
    """Run `frozenread` with `arguments`; return its output, wall time in seconds and sampled peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*COMMAND, *arguments], stdout=output)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments[0])
        output.seek(0)
        return output.read(), time.perf_counter() - start, peak / 1e6


def benchmark_agreement(directory: Path) -> None:
    directories = [directory / f"reader {reader}" for reader in range(READERS)]
    for reader, own in enumerate(directories):
        own.mkdir()
        for frame in range(FRAMES):
            write_mask(own / f"{frame}.png", make_labels(frame, reader), None)
    output, seconds, megabytes = run_command("agreement", *directories, "--json")
    assert len(json.loads(output)["frames"]) == FRAMES
    print_metric(f"frozenread agreement, {FRAMES} frames by {READERS} readers from PNG files", seconds, "s", "under 10")
    print_metric("  its peak memory", megabytes, "MB", "under 1000")

    labels = [make_labels(0, reader) for reader in range(READERS)]

    def compute_with_statsmodels() -> float:
        votes = sum((one == 255).view(np.uint8) for one in labels).ravel()
        return inter_rater.fleiss_kappa(np.column_stack([votes, READERS - votes]))

    def compute_from_counts() -> float | None:
        return compute_kappa_from_counts([VoteCounts.from_labels(labels).count_ratings()])

    assert np.isclose(compute_from_counts(), compute_with_statsmodels())
    print_metric("Kappa of one frame", own_ms := measure_median_ms(compute_from_counts), "ms")
    print_metric("  times as fast as statsmodels", measure_median_ms(compute_with_statsmodels, 3) / own_ms, "x")


def benchmark_reports(directory: Path) -> None:
    for count, shape in ((1, FRAME), (6, FRAME), (30, FRAME), (6, LARGE)):
        frame, name = (
            Frame(resize_image(load_practice_frame().pixels, shape), 0.5),
            f"{count} x {shape[1]} x {shape[0]}",
        )
        with closing(Workspace(directory)) as workspace:
            file = workspace.new_case(Details(name))
            for index in range(count):
                field = workspace.add_field(frame, file.case.parts[0].id)
                field.accept_reading(make_reading(frame, make_labels(index, shape=(shape[0] // 9, shape[1] // 9)) > 0))
                if index % 3 == 0:
                    field.get_annotation().accept_map()
                    field.get_annotation().add_margin([(20, 0), (20, shape[0])])
                workspace.flush()
            write = partial(write_report, directory / "report.pdf", CaseCopy.of(workspace.store.load(file.id)))
            print_metric(
                f"Report, frames {name}, a third of them measured", measure_median_ms(write, 3), "ms", "under 2000"
            )


def benchmark_polygons() -> None:
    for shape in (FRAME, LARGE):
        mask = make_labels(0, shape=shape) > 0
        print_metric(
            f"Mask to polygons, {shape[1]} x {shape[0]}",
            own_ms := measure_median_ms(partial(trace_polygons, mask), 5),
            "ms",
        )
        peer = measure_median_ms(partial(find_contours, np.pad(mask, 1), 0.5), 3)
        print_metric("  times as fast as scikit-image's find_contours", peer / own_ms, "x")
    outline = max((polygon[0] for polygon in trace_polygons(make_labels(0) > 0)), key=len)
    print_metric("Polygon to mask", own_ms := measure_median_ms(partial(rasterize_polygons, [outline], FRAME)), "ms")
    peer = measure_median_ms(partial(polygon2mask, FRAME, outline[:, ::-1]), 3)
    print_metric("  times as fast as scikit-image's polygon2mask", peer / own_ms, "x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_agreement(Path(temporary_directory))
        benchmark_reports(Path(temporary_directory, "cases"))
    benchmark_polygons()
