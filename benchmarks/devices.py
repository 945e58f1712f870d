"""The GPU against the CPU: how far their masks agree, and the time of a reading. It needs a GPU.

python -m benchmarks.devices [DATASET] [--repeats 9]
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import measure_median_ms, print_metric
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.frames.practice import load_practice_frame
from frozenread.reading.reader import Reader
from frozenread.training.recipe import select_evenly

REAL_FRAMES = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, nargs="?", help="Also compare masks on some of its val frames.")
    parser.add_argument("--repeats", type=int, default=9, help="0 leaves out the timing.")
    arguments = parser.parse_args()
    cpu, start = Reader(device="cpu"), time.perf_counter()
    gpu = Reader(device="gpu")
    print_metric(f"starting and checking {gpu.device}", time.perf_counter() - start, "s")

    practice = load_practice_frame()
    sets = {"the practice frame": [practice]}
    if arguments.dataset:
        samples = select_evenly(select_split(open_dataset(arguments.dataset), "val"), REAL_FRAMES)
        sets[f"{len(samples)} val frames"] = [sample.load()[0] for sample in samples]
    for name, frames in sets.items():
        same = [gpu.read(frame).mask == cpu.read(frame).mask for frame in frames]
        print_metric(f"{name}: pixels that agree", 100 * np.concatenate(same, axis=None).mean(), "%", "at least 99")
        if len(same) > 1:
            print_metric(f"{name}: the same in the worst frame", 100 * min(map(np.mean, same)), "%")
    if arguments.repeats:
        for reader, target in ((cpu, ""), (gpu, "10 on an H100")):
            milliseconds = measure_median_ms(partial(reader.read, practice), arguments.repeats)
            print_metric(f"a 1388 x 1037 frame on {reader.device}", milliseconds, "ms", target)
    assert gpu.device != "cpu", "the GPU failed, so these are the CPU's figures"


if __name__ == "__main__":
    main()
