"""A model's scores on perturbed frames, at each objective, and on simulated deposits of tumour in liver.

python -m benchmarks.robustness TABLE... [--split test] [--model DIR]
"""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import cycle

import cv2
import numpy as np

from benchmarks import perturbations
from benchmarks.scoring import format_proportion, parse_reader_and_sources, print_table
from frozenread.datasets.deposits import insert_deposit
from frozenread.datasets.evaluation import EvaluationCounts
from frozenread.frames.resampling import resize_image, resize_labels, scale_shape

PERTURBATIONS = {
    "none": lambda pixels, um: pixels,
    "halogen lamp": lambda pixels, um: perturbations.apply_gain(pixels, perturbations.HALOGEN),
    "vignetting": lambda pixels, um: perturbations.apply_gain(
        pixels, 1 - 0.3 * perturbations.compute_radial_distance(pixels) ** 2
    ),
    "pale stain": lambda pixels, um: perturbations.scale_stains(pixels, 0.5),
    "heavy stain": lambda pixels, um: perturbations.scale_stains(pixels, 1.6),
    "mild blur": lambda pixels, um: perturbations.apply_defocus(pixels, 1.5 / um),
    "JPEG quality 50": lambda pixels, um: perturbations.compress_jpeg(pixels, 50),
    "simulated freezing": perturbations.simulate_freezing,
}
WRONG_SIZES = {"pixel size 30% low": 0.7, "pixel size 30% high": 1.3}
OBJECTIVES = {"4×": 3.3, "10×": 1.32, "20×": 0.66, "40×": 0.33}
LENS_BLUR_PX = 0.4
DEPOSITS_UM = (50, 75, 100, 150, 200)
DONOR, HOST = "ebhi", "liver"


def simulate_objective(frame, labels, um_per_px):
    """Resample `frame` and `labels` to `um_per_px`, with lens blur. Upsampling adds no detail."""
    shape = scale_shape(frame.shape, frame.um_per_px / um_per_px)
    pixels = cv2.GaussianBlur(frame.pixels, (0, 0), LENS_BLUR_PX * um_per_px / frame.um_per_px)
    return replace(frame, pixels=resize_image(pixels, shape), um_per_px=um_per_px), resize_labels(labels, shape)


def iterate_variants(frame, labels):
    for name, change in PERTURBATIONS.items():
        yield name, replace(frame, pixels=change(frame.pixels, frame.um_per_px)), labels
    for name, factor in WRONG_SIZES.items():
        yield name, replace(frame, um_per_px=frame.um_per_px * factor), labels
    for name, um_per_px in OBJECTIVES.items():
        yield name, *simulate_objective(frame, labels, um_per_px)


def print_variants(reader, sources):
    counts_by_variant = defaultdict(EvaluationCounts)
    for source, samples in sources.items():
        for sample in samples:
            frame, labels = sample.load()
            for name, changed, truth in iterate_variants(frame, labels):
                counts_by_variant[name, source].add_reading(reader.read(changed), truth, sample.contains_cancer(labels))
    with_cancer = [source for source in sources if counts_by_variant["none", source].vote.tpr is not None]
    rows = []
    for name in (*PERTURBATIONS, *WRONG_SIZES, *OBJECTIVES):
        row = [name]
        for source in with_cancer:
            counts = counts_by_variant[name, source]
            retained, best = (
                counts.vote.f1 / counts_by_variant["none", source].vote.f1,
                max(view.f1 for view in counts.views),
            )
            row += [f"{counts.vote.f1:.3f} ({retained:.1%})", f"{counts.vote.f1 - best:+.4f}"]
        frames = sum((counts_by_variant[name, source] for source in sources), EvaluationCounts()).compute_scores()[
            "frames"
        ]
        rows.append([*row, *(frames[part] for part in ("caught", "missed", "cleared", "false_alarms"))])
    columns = [f"{source} {column}" for source in with_cancer for column in ("F1 (kept)", "vote less best view")]
    print_table(["change", *columns, "caught", "missed", "cleared", "false alarms"], rows)


def print_deposits(reader, donors, hosts):
    """Print how often a focus overlaps a deposit from `donors`, pasted into `hosts` that are otherwise negative."""
    cleared = [frame for frame, _ in (host.load() for host in hosts) if reader.read(frame).verdict == "negative"]
    random, outcomes = np.random.default_rng(0), defaultdict(Counter)
    for donor, host in zip(donors, cycle(cleared)):
        tumour = donor.load()
        for diameter in DEPOSITS_UM:
            if pasted := insert_deposit(host, *tumour, diameter, random):
                for power, (frame, labels) in {
                    "own": pasted,
                    "4×": simulate_objective(*pasted, OBJECTIVES["4×"]),
                }.items():
                    reading = reader.read(frame)
                    found = bool(reading.mask[labels > 0].any())
                    outcomes[diameter, power].update(all=1, found=found, negative=reading.verdict == "negative")
    rows = [
        [
            f"{diameter} µm",
            *(
                format_proportion(outcomes[diameter, power]["found"], outcomes[diameter, power]["all"])
                for power in ("own", "4×")
            ),
            outcomes[diameter, "own"]["negative"],
        ]
        for diameter in DEPOSITS_UM
    ]
    print_table(["deposit", "found", "found at 4×", "called negative"], rows)


def main():
    reader, sources = parse_reader_and_sources(__doc__)
    print_variants(reader, sources)
    if DONOR in sources and HOST in sources:
        print_deposits(reader, [sample for sample in sources[DONOR] if sample.cancer], sources[HOST])


if __name__ == "__main__":
    main()
