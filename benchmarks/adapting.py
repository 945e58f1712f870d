"""The F1 that fine-tuning recovers on frames whose colours are shifted until the bundled model degrades.

    python -m benchmarks.adapting DATASET --out DIR [--minutes 10]

The shift is chosen on the val split. The test split is read only at the end, once for each row of the result.
"""

import argparse
import csv
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import print_metric
from frozenread.cli.main import app
from frozenread.datasets.dataset import open_dataset
from frozenread.datasets.evaluation import compute_pooled_scores, compute_sample_counts, evaluate_reader
from frozenread.datasets.metrics import bootstrap_count_intervals
from frozenread.datasets.sample import Sample
from frozenread.reading.reader import Reader
from frozenread.tissue.stains import REFERENCE_STAIN_VECTORS, compute_optical_density
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.training.recipe import select_evenly
from frozenread.typing import UInt8Array

STRENGTHS = (0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1.0)
FRAMES = {"train": 300, "val": 90, "test": 1000}
"""Maximum frame counts, about what a laboratory could label in a few months."""


def shift_colors(pixels: UInt8Array, strength: float) -> UInt8Array:
    """Move haematoxylin from the densest structures to paler ones, by `strength` (0 to 1), preserving shapes."""
    white = estimate_brightest_color(pixels)
    density = compute_optical_density(np, pixels.astype(np.float32), white)
    depth = density.mean(axis=2)
    darkest = np.percentile(depth, 98) + 0.05
    fraction = np.minimum(depth / darkest, 1)
    amounts = np.dstack([2.2 * np.minimum(fraction / 0.35, 1) ** 2 * (1 - fraction) + 0.1 * fraction, 0.7 * fraction])
    mixed = (1 - strength) * density + strength * darkest * amounts @ REFERENCE_STAIN_VECTORS
    return np.rint(white * np.exp(-mixed)).astype(np.uint8)


def write_shifted(samples: Sequence[Sample], strength: float, directory: Path) -> list[Sample]:
    """Write `samples`, shifted by `strength`, as a data set in `directory`, and return it."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "dataset.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "mask", "patient", "split", "um_per_px", "source"])
        for index, sample in enumerate(samples):
            frame, labels = sample.load()
            names = f"{index}.png", f"{index}.mask.png"
            for name, image in zip(names, (shift_colors(frame.pixels, strength), labels), strict=True):
                Image.fromarray(image).save(directory / name, compress_level=1)
            table.writerow([*names, sample.patient, sample.split, frame.um_per_px, sample.source])
    return open_dataset(directory)


def find_min_harmful_shift(reader: Reader, validation: Sequence[Sample], loss: float, directory: Path) -> float:
    clean = evaluate_reader(reader, validation)["f1"]
    print_metric("val, original colours: F1", clean, "")
    for strength in STRENGTHS:
        f1 = evaluate_reader(reader, write_shifted(validation, strength, directory))["f1"]
        print_metric(f"val, shifted by {strength}: F1", f1, "")
        if f1 <= clean - loss:
            return strength
    sys.exit("No shift reduced F1 by the required amount.")


def evaluate_f1(name: str, reader: Reader, samples: Sequence[Sample]) -> float:
    frame_counts = compute_sample_counts(reader, samples)
    f1 = bootstrap_count_intervals([sample.patient for sample in samples], [counts.vote for counts in frame_counts])[
        "f1"
    ]
    print(f"{name}: F1 {f1}", json.dumps(compute_pooled_scores(samples, frame_counts)["frames"]), flush=True)
    return f1.value or 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="Where the shifted frames and the new model go.")
    parser.add_argument("--minutes", default="10")
    parser.add_argument("--loss", type=float, default=0.15, help="The loss of F1 at which a shift is strong enough.")
    arguments = parser.parse_args()
    all_samples, bundled = open_dataset(arguments.dataset), Reader(device="cpu")
    # Only sources that have patients to hold out.
    sources = {sample.source for sample in all_samples if sample.split == "test"}
    train, validation, test = (
        select_evenly([sample for sample in all_samples if sample.split == split and sample.source in sources], count)
        for split, count in FRAMES.items()
    )

    strength = find_min_harmful_shift(bundled, validation, arguments.loss, arguments.out / "trial")
    frames, model = arguments.out / "frames", arguments.out / "model"
    shifted_test = write_shifted([*train, *validation, *test], strength, frames)[-len(test) :]
    command = ["train", frames, "--from", "bundled", "--out", model, "--minutes", arguments.minutes]
    app(list(map(str, command)), standalone_mode=False)

    adapted_reader = Reader(model, "cpu")
    for split, samples in {"train": train, "val": validation, "test": test}.items():
        print(f"{split}: {len(samples)} frames of {len({sample.patient for sample in samples})} patients")
    clean = evaluate_f1("bundled model, original colours", bundled, test)
    degraded = evaluate_f1("bundled model, shifted colours", bundled, shifted_test)
    adapted = evaluate_f1("adapted model, shifted colours", adapted_reader, shifted_test)
    evaluate_f1("adapted model, original colours", adapted_reader, test)
    print_metric(
        "fraction of the lost F1 that is recovered", 100 * (adapted - degraded) / (clean - degraded), "%", "over 50"
    )


if __name__ == "__main__":
    main()
