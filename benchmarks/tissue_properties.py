"""Physical properties of the stain estimates, glass masks and nuclei on the breast frames, which have no masks.

python -m benchmarks.tissue_properties [--data DIRECTORY] [--split NAME]
"""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np

from frozenread.frames.formats.loader import load_frame
from frozenread.tissue.estimators import ESTIMATORS
from frozenread.tissue.stains import TISSUE_DENSITY, compute_density, unmix_stains
from frozenread.tissue.tissue_map import find_glass_by_gabor, map_tissue
from frozenread.tissue.white_point import estimate_white_point
from frozenread.typing import UInt8Array

CLEAR_DENSITY, CLEAR_WIDTH_UM = 0.05, 20
"""A square of this width whose mean optical density is below this in every channel is certainly glass."""

EXPECTED_RANGES = {
    "vahadane_haematoxylin_fraction": (0.5, 1),
    "scan_haematoxylin_fraction": (0.5, 1),
    "stained_fraction_of_glass": (0, 0.05),
    "clear_area_recall": (0.9, 1),
    "nucleus_diameter_um": (4, 12),
    "nuclear_area_fraction": (0.005, 0.5),
    "nuclear_red_density_ratio": (1.5, np.inf),
}


def measure_properties(pixels: UInt8Array, um_per_px: float) -> dict[str, float]:
    """Return the properties in `EXPECTED_RANGES` of (H, W, 3) `pixels`, omitting those that are undefined.

    `um_per_px` must be at least 0.5, so that the tissue map has the shape of the image.
    """
    white_point = estimate_white_point(pixels)
    density = compute_density(pixels.reshape(-1, 3), white_point)
    total = density.sum(axis=0)
    darkest = density[:, total >= np.percentile(total, 98)]
    properties = {}
    for name, estimate in ESTIMATORS.items():
        if profile := estimate(pixels, white_point):
            amounts = unmix_stains(darkest, np.array(profile.vectors, np.float32)).sum(axis=1)
            properties[f"{name}_haematoxylin_fraction"] = amounts[0] / amounts.sum()

    glass = find_glass_by_gabor(pixels, um_per_px, white_point).ravel()
    if glass.any():
        properties["stained_fraction_of_glass"] = (density[1, glass] > TISSUE_DENSITY).mean()
    window = (round(CLEAR_WIDTH_UM / um_per_px),) * 2
    is_clear = cv2.blur(density.max(axis=0).reshape(pixels.shape[:2]), window).ravel() < CLEAR_DENSITY
    if is_clear.mean() >= 0.01:
        properties["clear_area_recall"] = glass[is_clear].mean()

    tissue_map = map_tissue(pixels, um_per_px)
    nuclei, tissue = tissue_map.nuclei.ravel(), ~tissue_map.glass.ravel()
    properties["nuclear_area_fraction"] = nuclei.sum() / max(tissue.sum(), 1)
    if nuclei.any():
        areas_px = cv2.connectedComponentsWithStats(tissue_map.nuclei.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
        properties["nucleus_diameter_um"] = 2 * np.sqrt(np.median(areas_px) / np.pi) * um_per_px
        properties["nuclear_red_density_ratio"] = density[0, nuclei].mean() / density[0, tissue & ~nuclei].mean()
    return {name: float(value) for name, value in properties.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--split", help="train or test; both by default")
    arguments = parser.parse_args()
    with (arguments.data / "breast.csv").open(newline="") as table:
        rows = [row for row in csv.DictReader(table) if arguments.split in (None, row["split"])]
    results = {
        row["image"]: measure_properties(load_frame(arguments.data / row["image"]).pixels, float(row["um_per_px"]))
        for row in rows
    }
    for name, (low, high) in EXPECTED_RANGES.items():
        values = {image: properties[name] for image, properties in results.items() if name in properties}
        outliers = {image: round(value, 3) for image, value in values.items() if not low <= value <= high}
        quantiles = np.percentile(list(values.values()), [0, 50, 100]).round(3)
        print(f"{name}: defined in {len(values)} of {len(rows)}; minimum, median, maximum {quantiles}")
        print(f"  {len(outliers)} outside [{low}, {high}]: {outliers}")


if __name__ == "__main__":
    main()
