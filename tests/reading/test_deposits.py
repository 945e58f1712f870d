"""The grouping of foci into deposits."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frozenread import Frame
from tests.support.readings import make_reading

FRAME = Frame(np.zeros((700, 900, 3), np.uint8), 2.0)


@pytest.mark.parametrize(("gap_um", "expected_count"), [(200, 1), (300, 2)])
def test_glands_within_250_um_are_one_deposit(gap_um, expected_count):
    mask = np.zeros(FRAME.shape, bool)
    mask[100:150, 100:150] = mask[100:150, 150 + gap_um // 2 : 200 + gap_um // 2] = True
    assert len(make_reading(FRAME, mask).deposits) == expected_count


def test_a_deposit_inside_anothers_box_is_not_part_of_its_region():
    ring, center = np.zeros((2, *FRAME.shape), np.uint8)
    cv2.circle(ring, (400, 350), 300, 1, 20)
    cv2.circle(center, (400, 350), 30, 1, cv2.FILLED)
    reading = make_reading(FRAME, (ring | center).astype(bool))
    for index, expected in enumerate((ring, center)):
        region = reading.get_deposit_region(index)
        assert np.array_equal(region.mask, expected[region.box.slices]) and region.mask.sum() == expected.sum()


@given(st.integers(0, 1000))
def test_the_deposits_partition_the_mask(seed):
    reading = make_reading(FRAME, np.random.default_rng(seed).random((109, 141)) < 0.001)
    counts = np.zeros(FRAME.shape, np.uint8)
    for index, deposit in enumerate(reading.deposits):
        region = reading.get_deposit_region(index)
        counts[region.box.slices] += region.mask
        assert region.mask.sum() * 4e-6 == pytest.approx(deposit.area_mm2)
    assert np.array_equal(counts, reading.mask)
