"""The case store when it is large: searching, opening, starting up, and how soon an edit is on disk.

python -m benchmarks.cases [CASES]
"""

import random
import sys
import time
from contextlib import closing
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.timing import measure_median_ms, print_metric
from frozenread.cases.pixels import encode_pixels
from frozenread.cases.records import Call, Details, Finding
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import rasterize_stroke
from frozenread.frames.practice import load_practice_frame
from frozenread.labels.raster import CANCER
from frozenread.session.workspace import Workspace
from tests.support.readings import make_reading

FRAMES = 6


def populate_store(workspace: Workspace, cases: int) -> None:
    """Add `cases` signed-out cases with one 32 px frame each, for a realistic row count at a small size."""
    small_frame = Frame(load_practice_frame().pixels[:32, 700:732], 0.5)
    reading = make_reading(small_frame, np.eye(8, dtype=bool))
    for number in range(cases):
        file = workspace.new_case(
            Details(f"27-{number:04}", f"H {7919 * number}", "OR 3", "Metastasis?", pathologist="P")
        )
        workspace.add_field(small_frame, workspace.get_destination()).accept_reading(reading)
        file.set_call(file.case.parts[0].id, Call(Finding.POSITIVE, "Metastatic adenocarcinoma"))
        file.sign_out()
        workspace.close_case(file)
        if number % 100 == 0:
            workspace.flush()
    workspace.flush()


def measure_save_latency_ms(workspace: Workspace, change) -> float:
    """Return the time from calling `change` until it is saved, without a flush, which would shorten it."""
    start = time.perf_counter()
    change()
    while not workspace.write_queue.is_saved:
        time.sleep(0.002)
    return 1000 * (time.perf_counter() - start)


def main(cases: int) -> None:
    frame, rng = load_practice_frame(), random.Random(0)
    cancer = np.zeros((113, 151), bool)
    cancer[30:80, 70:140] = True

    def paint_stroke(field):
        ends = [(rng.uniform(0, 1000), rng.uniform(0, 1000)) for _ in range(2)]
        field.get_annotation().paint_region(rasterize_stroke(*ends, 20, field.shape), CANCER)

    with TemporaryDirectory() as directory:
        with closing(Workspace(Path(directory))) as workspace:
            populate_store(workspace, cases)
            file = workspace.new_case(Details("full size"))
            for _ in range(FRAMES):
                field = workspace.add_field(frame, workspace.get_destination())
                field.accept_reading(make_reading(frame, cancer))
                paint_stroke(field)
            workspace.flush()
            print(f"{cases} cases with a 32 x 32 frame each, and one with {FRAMES} frames of 1388 x 1037")
            for name, text in (("the oldest case", "27-0000"), ("a word in every case", "adeno"), ("no match", "x y")):
                search_ms = measure_median_ms(lambda text=text: workspace.store.search_cases(text, 201))
                print_metric(f"Search: {name}", search_ms, "ms", "200")

            def reopen_case():
                workspace.close_case(workspace.open_case)
                workspace.show_case(workspace.fetch_case(file.id))
                workspace.current.load_frame()

            print_metric(
                f"Close and open the case of {FRAMES} frames, with the first one's pixels",
                measure_median_ms(reopen_case),
                "ms",
                "200",
            )
            slowest = max(
                measure_save_latency_ms(workspace, lambda: paint_stroke(workspace.current)) for _ in range(20)
            )
            print_metric("A brush stroke to disk, slowest of 20", slowest, "ms", "1000")
            workspace.set_receiving_part(workspace.part_id)
            print_metric(
                "A new frame to disk",
                measure_save_latency_ms(workspace, lambda: workspace.add_field(frame, workspace.part_id)),
                "ms",
                "1000",
            )
        print_metric(
            "Starting a workspace that reopens that case",
            measure_median_ms(lambda: Workspace(Path(directory)).close()),
            "ms",
        )

    png = BytesIO()
    png_ms = measure_median_ms(
        lambda: (png.seek(0), Image.fromarray(frame.pixels).save(png, "PNG", compress_level=1)), 3
    )
    print_metric(
        "Encoding a frame: times faster than Pillow's fastest PNG",
        png_ms / measure_median_ms(lambda: encode_pixels(frame.pixels)),
        "x",
    )
    print_metric("  its size, against that PNG's", len(encode_pixels(frame.pixels)) / png.tell(), "x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
