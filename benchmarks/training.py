"""A recipe's speed on its input pipeline beside ready-made batches, and its memory on a small and a large data set.

python -m benchmarks.training DATA_DIRECTORY
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import count, pairwise
from multiprocessing import get_context
from pathlib import Path

import psutil

from benchmarks.timing import print_metric
from frozenread.datasets.dataset import open_dataset
from frozenread.errors import CancelledError
from frozenread.training.catalogue import DEFAULT_RECIPE, RECIPES
from frozenread.training.second_reader import fitting
from frozenread.training.train import train

BLOCK, BLOCKS = 4, 5
"""Blocks of steps alternate between the input pipeline and a cached batch. The first block is a warm-up."""
SMALL_FRACTION = 8


def measure_training(table, recipe, every):
    """Train briefly; return each step's wall and CPU seconds, the frame count and the private memory in MB."""
    pipeline, clocks, memory_mb = fitting.generate_in_processes, [], []

    def alternate_batches(make_batch, steps):
        batches = pipeline(make_batch, steps)
        for step in count():
            if step // BLOCK % 2 == 0:
                batch = next(batches)
            yield batch

    def record_step(run):
        clocks.append((time.perf_counter(), time.process_time()))
        if run.steps == BLOCK * BLOCKS:
            # Memory-mapped pages are reclaimable page cache, so they are excluded.
            memory = psutil.Process().memory_info()
            memory_mb.append((memory.rss - getattr(memory, "shared", 0)) / 2**20)
            raise CancelledError

    fitting.generate_in_processes = alternate_batches
    samples = [sample for sample in open_dataset(table)[::every] if sample.split != "test"]
    with tempfile.TemporaryDirectory() as directory, suppress(CancelledError):
        train(samples, Path(directory), RECIPES[recipe], 60, watch=record_step)
    return (
        [(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(clocks)],
        len(samples),
        memory_mb[0],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [
            pool.submit(measure_training, arguments.data / "cancer.csv", DEFAULT_RECIPE, every).result()
            for every in (SMALL_FRACTION, 1)
        ]
    counted = [
        (step // BLOCK % 2, durations)
        for steps, _, _ in runs
        for step, durations in enumerate(steps, 1)
        if step >= BLOCK
    ]
    for clock, name in enumerate(("wall", "processor")):
        pipeline_s, cached_s = (
            statistics.mean(durations[clock] for mode, durations in counted if mode == kind) for kind in (0, 1)
        )
        print_metric(f"{DEFAULT_RECIPE}, a step on ready-made batches, {name} time", 1000 * cached_s, "ms")
        print_metric(
            "  the pipeline keeps this fraction of that speed", 100 * cached_s / pipeline_s, "%", "" if clock else "85"
        )
    for _, frames, megabytes in runs:
        print_metric(f"Memory while training on {frames} frames", megabytes, "MB")


if __name__ == "__main__":
    main()
