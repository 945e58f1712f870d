"""How well nuclei and glass are found, against masks that came with public data.

python -m benchmarks.nuclei [--data DIRECTORY]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.color import rgb2hed
from skimage.filters import threshold_otsu

from benchmarks import perturbations
from benchmarks.timing import print_metric
from frozenread.datasets.dataset import open_dataset
from frozenread.datasets.metrics import ConfusionCounts
from frozenread.frames.formats.loader import load_frame
from frozenread.labels.raster import NOT_ASSESSED
from frozenread.tissue.estimators import estimate_scan
from frozenread.tissue.nuclei import TARGET, find_nuclei
from frozenread.tissue.stains import normalize_stains
from frozenread.tissue.tissue_map import GLASS_FINDERS, map_tissue
from frozenread.tissue.white_point import estimate_white_point
from frozenread.typing import BoolArray, Float32Array, UInt8Array

MONUSEG_UM_PER_PX = 0.5


def compute_dice(predicted: BoolArray, truth: BoolArray) -> float:
    return ConfusionCounts.from_masks(predicted, truth).f1


def load_monuseg(data: Path) -> list[tuple[UInt8Array, BoolArray]]:
    return [
        (load_frame(path).pixels, np.asarray(Image.open(path.with_suffix(".mask.png")).convert("L")) > 0)
        for path in sorted((data / "nuclei").glob("*.jpg"))
    ]


def segment_nuclei(pixels: UInt8Array) -> BoolArray:
    return map_tissue(pixels, MONUSEG_UM_PER_PX).nuclei


def segment_with_printed_ratio(pixels: UInt8Array) -> BoolArray:
    def compute_printed_ratio(red: Float32Array, green: Float32Array, blue: Float32Array) -> Float32Array:
        return 100 * blue / (red + green + blue) / (1 + red + green + blue)

    tissue = ~map_tissue(pixels, MONUSEG_UM_PER_PX).glass
    return find_nuclei(
        normalize_stains(pixels, TARGET, estimate_scan), MONUSEG_UM_PER_PX, tissue, compute_printed_ratio
    )


def segment_by_otsu(pixels: UInt8Array) -> BoolArray:
    haematoxylin = rgb2hed(pixels)[..., 0]
    return haematoxylin > threshold_otsu(haematoxylin)


def score_nuclei(data: Path) -> None:
    frames = load_monuseg(data)
    for name, method in {
        "FrozenRead": segment_nuclei,
        "with the blue ratio as the paper prints it": segment_with_printed_ratio,
        "Otsu on haematoxylin": segment_by_otsu,
    }.items():
        scores = np.array([compute_dice(method(pixels), truth) for pixels, truth in frames])
        print(f"Nuclei, {name}: mean Dice {scores.mean():.3f}; each image {scores.round(3)}")
        print(f"  images 1, 3, 5, 7 (tuned on) {scores[::2].mean():.3f}; the other four {scores[1::2].mean():.3f}")


def append_glass(pixels: UInt8Array, glass: BoolArray) -> tuple[UInt8Array, BoolArray]:
    """The tile at a section's edge: as much glass again beside it, in the colour of its own."""
    glass_pixels = np.broadcast_to(np.percentile(pixels[glass], 75, axis=0), pixels.shape)
    return np.hstack([pixels, perturbations.add_sensor_noise(glass_pixels)]), np.hstack([glass, np.ones_like(glass)])


def score_glass(data: Path) -> None:
    """WSSS4LUAD's masks mark glass and lumens."""
    loaded = (sample.load() for sample in open_dataset(data / "cancer.csv") if sample.source == "lung")
    tiles = [(frame.pixels, labels == NOT_ASSESSED) for frame, labels in loaded if (labels == NOT_ASSESSED).any()]
    illuminations: dict[str, Callable[[UInt8Array], UInt8Array]] = {
        "scanner": lambda pixels: pixels,
        "camera": lambda pixels: perturbations.simulate_camera(pixels, 1),
    }
    for location, frames in {"within": tiles, "at the edge of": [append_glass(*tile) for tile in tiles]}.items():
        truth = np.concatenate([glass.ravel() for _, glass in frames])
        for illumination, illuminate in illuminations.items():
            images = [illuminate(pixels) for pixels, _ in frames]
            for name, find in GLASS_FINDERS.items():
                predicted = np.concatenate([find(pixels, 1, estimate_white_point(pixels)).ravel() for pixels in images])
                print_metric(
                    f"Glass {location} a section ({len(images)} tiles), {illumination}, {name}",
                    compute_dice(predicted, truth),
                    "Dice",
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    score_nuclei(data)
    score_glass(data)


if __name__ == "__main__":
    main()
