"""The quality gate: how many good frames it passes, whether perturbed cancer ever reads negative, and its cost.

python -m benchmarks.quality_gate [--data DIRECTORY] [--split test] [--every N]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import perturbations
from benchmarks.timing import measure_median_ms, print_metric
from frozenread.datasets.dataset import open_dataset
from frozenread.frames.frame import Frame
from frozenread.frames.practice import load_practice_frame
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.reading.reader import Reader
from frozenread.reading.result import Verdict
from frozenread.tissue.quality.assessment import assess_quality
from frozenread.tissue.quality.features import UM_PER_PX
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.typing import UInt8Array

TABLES = ("cancer.csv", "other-lab.csv", "breast.csv", "prostate.csv")
COLORECTAL = TABLES[:2]
LIGHTING_CONDITIONS: dict[str, Callable[[Frame], UInt8Array]] = {
    "as they are": lambda frame: frame.pixels,
    "under a beige lamp": lambda frame: perturbations.apply_gain(frame.pixels, perturbations.BEIGE_GLASS),
    "under a halogen lamp": lambda frame: perturbations.apply_gain(frame.pixels, perturbations.HALOGEN),
    "soft, beige and unevenly lit": lambda frame: perturbations.simulate_camera(frame.pixels, frame.um_per_px),
}
PERTURBATION_SERIES: dict[str, tuple[Callable[[Frame, float, float], UInt8Array], tuple[float, ...]]] = {
    "blur, sigma in µm": (
        lambda frame, um, _: perturbations.apply_defocus(frame.pixels, um / frame.um_per_px),
        (1, 1.5, 2, 2.5, 3, 4, 6, 12),
    ),
    "motion, in µm": (
        lambda frame, um, degrees: perturbations.apply_motion_blur(frame.pixels, um / frame.um_per_px, degrees),
        (5, 8, 11, 15, 20, 30, 60),
    ),
    "more light": (
        lambda frame, gain, _: perturbations.apply_gain(frame.pixels, gain),
        (1.25, 1.6, 2, 2.5, 3, 4, 6, 10),
    ),
    "less light": (
        lambda frame, gain, _: perturbations.apply_gain(frame.pixels, gain),
        (0.6, 0.4, 0.3, 0.23, 0.15, 0.05),
    ),
}


def iterate_frames(options: argparse.Namespace, tables: tuple[str, ...], only_cancer: bool = False) -> Iterator[Frame]:
    for name in tables:
        samples = [sample for sample in open_dataset(options.data / name) if sample.split == options.split]
        for sample in [sample for sample in samples if sample.cancer or not only_cancer][:: options.every]:
            yield replace(sample.load()[0], name=sample.source)


def benchmark_pass_rates(reader: Reader, good: Iterator[Frame]) -> None:
    passed, seen, hatched = Counter(), Counter(), Counter()
    for frame in good:
        for light, apply_lighting in LIGHTING_CONDITIONS.items():
            prediction = reader.read(replace(frame, pixels=apply_lighting(frame))).prediction
            hatched[light] += prediction.unassessed.mean()
            for group in (light, (light, frame.name)):
                seen[group] += 1
                passed[group] += not prediction.reasons
    for light in LIGHTING_CONDITIONS:
        print_metric(f"Frames passed, {light} ({seen[light]})", 100 * passed[light] / seen[light], "%", "98 or more")
        print_metric("  area hatched", 100 * hatched[light] / seen[light], "%")
        print("  " + ", ".join(f"{key[1]} {passed[key]}/{seen[key]}" for key in seen if key[0] == light))


def benchmark_perturbations(reader: Reader, cancers: Iterator[Frame]) -> None:
    """Only frames that are suspicious to begin with can turn negative."""
    verdicts, suspicious_count, false_negative_count = Counter(), 0, 0
    for frame in cancers:
        if reader.read(frame).verdict is not Verdict.SUSPICIOUS:
            continue
        suspicious_count += 1
        steps = [
            (name, step, reader.read(replace(frame, pixels=perturb(frame, step, 37 * suspicious_count))).verdict)
            for name, (perturb, strengths) in PERTURBATION_SERIES.items()
            for step in strengths
        ]
        verdicts.update(steps)
        false_negative_count += any(verdict is Verdict.NEGATIVE for *_, verdict in steps)
    print(f"Cancer frames with increasing perturbation ({' / '.join(Verdict)}):")
    for name, (_, strengths) in PERTURBATION_SERIES.items():
        counts = (
            f"{step}: {'/'.join(str(verdicts[name, step, verdict]) for verdict in Verdict)}" for step in strengths
        )
        print(f"  {name:<20}" + "  ".join(counts))
    print_metric(
        f"Cancer frames that turned negative at any step (of {suspicious_count})", false_negative_count, "", "0"
    )


def benchmark_speed() -> None:
    frame = load_practice_frame()
    field = resize_image(frame.pixels, scale_shape(frame.shape, frame.um_per_px / UM_PER_PX))
    for fields in (1, 4, 12):
        pixels = np.tile(field, (fields, fields, 1))
        assess = partial(
            assess_quality, pixels, UM_PER_PX, estimate_brightest_color(pixels), scale_shape(pixels.shape[:2], 1 / 4)
        )
        each = measure_median_ms(assess, repeats=max(3, 40 // fields**2)) / fields**2
        print_metric(
            f"Gate, per 1388 x 1037 field at 0.5 µm/px, {fields} x {fields} stitched", each, "ms", "10 or less"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth frame")
    options = parser.parse_args()
    benchmark_speed()
    reader = Reader()
    benchmark_pass_rates(reader, iterate_frames(options, TABLES))
    benchmark_perturbations(reader, iterate_frames(options, COLORECTAL, only_cancer=True))


if __name__ == "__main__":
    main()
