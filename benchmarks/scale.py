"""How well the tissue gives the pixel size, how often a right or a wrong one is rejected, and what both cost.

python -m benchmarks.scale [TABLE...] [--split test] [--every N] [--camera] [--verdicts]
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.perturbations import simulate_camera
from benchmarks.timing import measure_median_ms, print_metric
from frozenread import Reader
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.datasets.metrics import bootstrap_intervals
from frozenread.frames.practice import load_practice_frame
from frozenread.reading.scale_estimator import ScaleEstimator

FINEST, COARSEST, DRAWS = 0.25, 3.3, 3
CAMERA = (1037, 1388)
COLUMNS = ("within 1.5×", "unsure", "right size doubted", "2× wrong caught", "4× wrong caught")


def resample_frame(frame, um_per_px):
    """Resample `frame` to `um_per_px`, cropped to the camera's sensor."""
    factor = frame.um_per_px / um_per_px
    pixels = frame.pixels[: int(CAMERA[0] / factor), : int(CAMERA[1] / factor)]
    return cv2.resize(
        pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    )


def run_trial(estimator, pixels, um_per_px, direction):
    """Return the outcome for each of `COLUMNS` on one image. A missing estimate counts as a miss."""
    estimate = estimator.estimate_scale(pixels)
    near = estimate is not None and estimate.compute_octave_distance(um_per_px) <= np.log2(1.5)
    abstentions = [
        estimator.find_contradiction(pixels, um_per_px * wrong**direction) is not None for wrong in (1, 2, 4)
    ]
    return near, not (estimate and estimate.is_confident), *abstentions


def benchmark_accuracy(samples, camera):
    estimator, random, groups = ScaleEstimator(), np.random.default_rng(0), defaultdict(list)
    for sample in samples:
        frame, _ = sample.load()
        for size in (frame.um_per_px, *np.exp(random.uniform(np.log(FINEST), np.log(COARSEST), DRAWS))):
            pixels = resample_frame(frame, size)
            pixels = simulate_camera(pixels, size) if camera else pixels
            row = sample.patient, run_trial(estimator, pixels, size, random.choice([-1.0, 1.0]))
            kind = "native" if size == frame.um_per_px else "reduced" if size > frame.um_per_px else "enlarged"
            for group in [(sample.source, kind), ("all", kind)] + [("all", "resampled")] * (kind != "native"):
                groups[group].append(row)
    print("source", "frames", "images", *COLUMNS, sep=" | ")
    for group, rows in sorted(groups.items()):
        patients, outcomes = [patient for patient, _ in rows], np.array([outcome for _, outcome in rows])
        near = bootstrap_intervals(patients, lambda drawn, outcomes=outcomes: {"near": outcomes[drawn, 0].mean()})[
            "near"
        ]
        print(
            *group, len(rows), f"{near}", *(f"{fraction:.3f}" for fraction in outcomes[:, 1:].mean(axis=0)), sep=" | "
        )


def benchmark_verdicts(samples):
    reader, verdict_counts = Reader(), defaultdict(Counter)
    for sample in samples:
        frame, labels = sample.load()
        truth, size = "cancer" if sample.contains_cancer(labels) else "benign", frame.um_per_px
        for name, um_per_px in {"given": size, "estimated": None, "halved": size / 2, "doubled": size * 2}.items():
            verdict_counts[sample.source, truth, name][
                reader.read(replace(frame, um_per_px=um_per_px)).verdict.value
            ] += 1
    print("source", "frames", "pixel size", "verdicts", sep=" | ")
    for group, counts in sorted(verdict_counts.items()):
        print(*group, dict(sorted(counts.items())), sep=" | ")


def benchmark_speed():
    estimator, reader, frame = ScaleEstimator(), Reader(), load_practice_frame()
    estimate = estimator.estimate_scale(frame.pixels).um_per_px
    print_metric("Reading the practice frame", measure_median_ms(lambda: reader.read(frame)), "ms")
    print_metric(
        "Checking a pixel size that agrees",
        measure_median_ms(lambda: estimator.find_contradiction(frame.pixels, estimate)),
        "ms",
    )
    print_metric("Estimating the pixel size", measure_median_ms(lambda: estimator.estimate_scale(frame.pixels)), "ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="*", help="with none, the speed is measured")
    parser.add_argument("--split")
    parser.add_argument("--every", type=int, default=1, help="use every Nth frame")
    parser.add_argument("--camera", action="store_true", help="soft optics, a beige lamp, vignetting and noise")
    parser.add_argument("--verdicts", action="store_true", help="the bundled model's, with a right, wrong or no size")
    arguments = parser.parse_args()
    samples = [each for table in arguments.tables for each in select_split(open_dataset(table), arguments.split)]
    if not samples:
        benchmark_speed()
    elif arguments.verdicts:
        benchmark_verdicts(samples[:: arguments.every])
    else:
        benchmark_accuracy(samples[:: arguments.every], arguments.camera)


if __name__ == "__main__":
    main()
