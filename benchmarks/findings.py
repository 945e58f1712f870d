"""Sensitivity against false deposits for each 100 mm² of benign tissue, over the grading's weighted area.

python -m benchmarks.findings TABLE... --split val [--model DIR]

Benign slides give the area, and cancer fields the sensitivity. Simulated deposits are inserted into benign tiles.
"""

import numpy as np

from benchmarks.scoring import parse_reader_and_sources, print_table
from frozenread.training.calibration import compute_tissue_mm2, list_weighted_areas, read_validation
from frozenread.training.data.slides import SlideTile, expand_slides

WEIGHTED_AREAS_UM2 = (0, 1000, 2000, 4000, 8000, 16_000, 32_000)


def main():
    reader, sources = parse_reader_and_sources(__doc__)
    samples = expand_slides([sample for group in sources.values() for sample in group])
    # Benign fields are left out, because they may lie in the same slides.
    readings = read_validation(reader, [each for each in samples if isinstance(each, SlideTile) != bool(each.cancer)])
    false_areas = np.array([area for each in readings.benign for area in list_weighted_areas(each, each.rule)])
    benign_mm2 = sum(map(compute_tissue_mm2, readings.benign))
    groups = readings.cancer, readings.deposits, readings.small_deposits
    largest = [np.array([max(list_weighted_areas(each, each.rule), default=-1) for each in group]) for group in groups]
    grading = reader.model.manifest.grading
    rows = [
        [
            f"{limit:,.0f}",
            f"{100 * (false_areas >= limit).sum() / benign_mm2:.1f}",
            *(f"{(areas >= limit).sum()} of {len(areas)}" for areas in largest),
        ]
        for limit in sorted([*WEIGHTED_AREAS_UM2, *([grading.likely_um2] if grading else [])])
    ]
    print(f"{benign_mm2:.0f} mm² of benign tissue")
    print_table(["weighted area, µm²", "false deposits for each 100 mm²", "cancer fields", "150 µm", "75 µm"], rows)


if __name__ == "__main__":
    main()
