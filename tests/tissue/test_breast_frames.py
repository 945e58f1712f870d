"""Physical properties of the stains, glass and nuclei in real frames that have no masks."""

import pytest

from benchmarks.tissue_properties import EXPECTED_RANGES, measure_properties
from frozenread import load_frame

BACH_UM_PER_PX = 0.84


@pytest.mark.parametrize("name", ["benign-003", "insitu-036", "normal-068", "normal-076"])
def test_stains_glass_and_nuclei_have_plausible_properties(data, name):
    properties = measure_properties(load_frame(data / f"bach/{name}.jpg").pixels, BACH_UM_PER_PX)
    for key, (low, high) in EXPECTED_RANGES.items():
        assert low <= properties[key] <= high, key


@pytest.mark.parametrize("method", ["vahadane", "scan"])
def test_nuclei_in_bluish_stroma_unmix_as_haematoxylin(data, method):
    properties = measure_properties(load_frame(data / "faults/scan_swapped_stains.png").pixels, BACH_UM_PER_PX)
    assert properties[f"{method}_haematoxylin_fraction"] > 0.5
