"""What a section loses by running the normalized views only where the as-stained view sees something.

python -m benchmarks.screening TABLE [--count N]

Cancer fields of the table's validation split are read with all three views, as stained and with their staining changed.
"""

import argparse
import csv
import random
from pathlib import Path

import numpy as np

from benchmarks.perturbations import apply_gain, scale_stains
from benchmarks.timing import print_metric
from frozenread import Frame, Reader, load_frame
from frozenread.reading.section.screening import find_candidates

PERTURBATIONS = {
    "as stained": lambda pixels: pixels,
    "half the stain": lambda pixels: scale_stains(pixels, 0.5),
    "1.6 times the stain": lambda pixels: scale_stains(pixels, 1.6),
    "weak haematoxylin": lambda pixels: apply_gain(pixels, (np.maximum(pixels, 1) / 255) ** (-0.45, -0.15, -0.2)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--count", type=int, default=40)
    arguments = parser.parse_args()
    with arguments.table.open() as file:
        rows = [row for row in csv.DictReader(file) if (row["split"], row["label"]) == ("val", "cancer")]
    rows = random.Random(0).sample(rows, arguments.count)
    frames = [load_frame(arguments.table.parent / row["image"], float(row["um_per_px"])) for row in rows]
    reader = Reader(device="cpu")
    for name, perturb in PERTURBATIONS.items():
        cancer_cells = kept_cells = lost_count = 0
        for frame in frames:
            reading = reader.read(Frame(perturb(frame.pixels), frame.um_per_px))
            kept = reading.cancer & find_candidates(reading.prediction.probabilities[0], reader.model.manifest)
            cancer_cells += np.count_nonzero(reading.cancer)
            kept_cells += np.count_nonzero(kept)
            lost_count += reading.cancer.any() and not kept.any()
        print_metric(f"{name}: marked area that passes the screen", 100 * kept_cells / cancer_cells, "%")
        print_metric(f"{name}: fields that lose all of it, of {len(frames)}", lost_count, "")


if __name__ == "__main__":
    main()
