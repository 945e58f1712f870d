"""Reading whole sections: time, memory, and agreement with single fields.

python -m benchmarks.sections SLIDE... [--baseline] [--agreement]

`python -m benchmarks.slides` builds the 150 mm² slide. --baseline also reads each slide as one field at the model's
pixel size, as release 0.3.0 had to: all three views everywhere, with 128 px of context.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import print_metric
from frozenread import Frame, Reader, Reading, open_slide
from frozenread.frames.geometry import Box
from frozenread.frames.source import ImageSource
from frozenread.labels.raster import CANCER
from frozenread.reading.section.grid import read_overview
from frozenread.typing import BoolArray

FIELD_SHAPE_UM = 1040, 1380
SHIFT_PX = 9


def time_section(reader: Reader, slide: ImageSource) -> tuple[Reading, float]:
    """Report the cost of reading `slide` with `reader`, and return the reading and its CPU seconds."""
    update_times = []
    start_cpu, start_wall = time.process_time(), time.perf_counter()
    reading = reader.read(slide, on_update=lambda _: update_times.append(time.process_time()))
    cpu_s = time.process_time() - start_cpu
    print_metric("Tissue", reading.tissue_mm2, "mm²")
    print_metric("Tissue marked as cancer", 100 * reading.cancer_fraction, "%")
    print_metric("CPU time", cpu_s, "s")
    print_metric("Wall time", time.perf_counter() - start_wall, "s", "10 for 150 mm²")
    print_metric("CPU time to the first tile", update_times[0] - start_cpu, "s")
    print_metric("Peak memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, "MB", "under 1200")
    print(reading.reason)
    return reading, cpu_s


def report_baseline(reader: Reader, slide: ImageSource, reading: Reading, cpu_s: float) -> None:
    """Compare `reading` and its `cpu_s` with `reader` on `slide` as one field, already decoded and reduced."""
    downsample = max(1, reader.model.manifest.um_per_px / slide.um_per_px)
    frame = Frame(read_overview(slide, downsample).pixels, slide.um_per_px * downsample)
    start = time.process_time()
    field = reader.read_field(frame)
    baseline_s = time.process_time() - start
    print_metric("As one field, CPU time", baseline_s, "s")
    print_metric("As one field / as a section", baseline_s / cpu_s, "×", "5 or more")
    labels = reading.read_labels(Box.from_shape(frame.shape), downsample)
    print_metric("Dice with that field", compute_dice([(field.mask, labels == CANCER)]), "%", "97 or more")


def compute_dice(pairs: list[tuple[BoolArray, BoolArray]]) -> float:
    """Return the Dice coefficient, in percent, over all `pairs` of masks together."""
    total = sum(np.count_nonzero(first) + np.count_nonzero(second) for first, second in pairs)
    return 200 * sum(np.count_nonzero(first & second) for first, second in pairs) / max(1, total)


def report_field_agreement(reader: Reader, slide: ImageSource, reading: Reading) -> None:
    """Compare `reading` with what `reader` gives for each 10× field of `slide` read singly.

    The same fields moved by `SHIFT_PX` show how much of the difference is the network's sensitivity to position.
    """
    shape = tuple(round(side / slide.um_per_px) for side in FIELD_SHAPE_UM)
    pairs, shifted_pairs, is_missed = [], [], []
    for box in Box.from_shape(slide.shape).split(shape):
        if box.shape == shape:
            pixels, labels = slide.read_region(box).pixels, reading.read_labels(box)
            field = reader.read(Frame(pixels, slide.um_per_px))
            shifted = reader.read(Frame(pixels[SHIFT_PX:, SHIFT_PX:], slide.um_per_px))
            pairs.append((field.mask, labels == CANCER))
            shifted_pairs.append((field.mask[SHIFT_PX:, SHIFT_PX:], shifted.mask))
            regions = map(field.get_deposit_region, range(len(field.deposits)))
            is_missed += [not labels[region.box.slices][region.mask].any() for region in regions]
    print_metric("Dice with fields read singly", compute_dice(pairs), "%", "97 or more")
    print_metric("Dice of those fields with themselves, shifted", compute_dice(shifted_pairs), "%")
    print_metric(f"Their deposits that the section calls negative, of {len(is_missed)}", sum(is_missed), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slides", type=Path, nargs="+")
    parser.add_argument("--baseline", action="store_true")
    parser.add_argument("--agreement", action="store_true")
    arguments = parser.parse_args()
    reader = Reader(device="cpu")
    for path in arguments.slides:
        print(path.name)
        with open_slide(path) as slide:
            reading, cpu_s = time_section(reader, slide)
            if arguments.agreement:
                report_field_agreement(reader, slide, reading)
            if arguments.baseline:
                report_baseline(reader, slide, reading, cpu_s)


if __name__ == "__main__":
    main()
