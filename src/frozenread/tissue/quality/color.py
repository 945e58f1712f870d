"""Checks that a frame's colours are those of haematoxylin and eosin."""

import math

import numpy as np

from frozenread.frames.resampling import resize_mask
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.quality.features import (
    CELL_PX,
    WINDOW_CELLS,
    QualityFeatures,
    compute_channel_density,
    compute_local_mean,
)
from frozenread.typing import BoolArray, Float32Array

SAMPLE_SIZE = 6000
MIN_DENSITY = 0.15
"""The hue of paler pixels is unreliable."""
NUCLEAR_FRACTION = 0.02
"""The darkest pixels of any readable section lie in nuclei."""
MIN_COLOR = 0.04
"""The mean spread of the three densities over their sum; 0 is grey."""
MIN_GREEN_OVER_BLUE, MIN_GREEN_OVER_RED = 0.04, -0.08
"""Fractions of the summed density. Both stains absorb green most, less so with a white point from pink tissue."""
MAX_BROWN_FRACTION = 0.1
"""Of pixels that absorb more blue than green, as an immunostain's DAB does."""
MIN_STAIN_GREEN = 1.15
"""Green over blue density; both stains have 1.4 or more."""
MIN_CORRELATION = 0.45
"""Between red and green density: 0.7 or more in sections, and near 0 in noise."""
MAX_CONSTANT_FRACTION = 0.6
MIN_EOSIN = 0.045
"""Green over red again: haematoxylin alone gives 0.03 (Ruifrok and Johnston 2001)."""
MIN_NUCLEAR_RED = 0.36
"""Red over green density in nuclei: 0.93 for haematoxylin, under 0.3 for eosin."""
MIN_VIOLET_RED, MIN_VIOLET = 0.24, 1.2
"""A camera that saturates its colours leaves nuclei only this much red. Unlike eosin, they take it more than blue."""
SWAPPED_BLUENESS = -0.06
"""H&E has about 0.2. From 0 down to this, a frame may be a poorly stained one."""
READABLE_COLOR_FAULTS = frozenset({Fault.NO_EOSIN, Fault.RED_NUCLEI})
"""Such a frame is still read for cancer, though it cannot be negative."""
NUCLEAR_FAULTS = frozenset({Fault.NO_NUCLEI, Fault.SWAPPED})
"""Judged by the colour of nuclei, which blur, glare and low power mix with that of the cytoplasm."""


def find_color_fault(features: QualityFeatures, tissue: BoolArray) -> Fault | None:
    """Return the colour fault of `features` over the whole (h, w) mask `tissue`, or None for H&E."""
    indices = np.flatnonzero(resize_mask(tissue, features.half_pixels.shape[:2]))
    sample = compute_channel_density(
        features.half_pixels.reshape(-1, 3).take(indices[:: 1 + len(indices) // SAMPLE_SIZE], axis=0), features.white
    ).T.copy()
    sample = sample.compress(sample.max(axis=0) > MIN_DENSITY, axis=1)
    if not sample.size:
        return Fault.NO_TISSUE
    if np.ptp(sample, axis=0).sum() < MIN_COLOR * sample.sum():
        return Fault.GRAY
    # Carbon, bile and thin black ink are darker than nuclei, and must not be taken for them.
    stained = sample.compress(sample[1] > MIN_STAIN_GREEN * sample[2], axis=1)
    if not (stained.size and _has_stain_hue(sample)):
        return Fault.NOT_H_AND_E
    fault = _find_nuclear_fault(stained)
    if fault is not Fault.NO_NUCLEI and not _are_channels_correlated(sample):
        return Fault.NOT_H_AND_E
    if fault:
        return fault
    red, green, _ = _compute_hue(sample)
    return Fault.NO_EOSIN if green - red < MIN_EOSIN else None


def is_flat_graphic(features: QualityFeatures, tissue: BoolArray) -> bool:
    """Return True if `features` has no pixel noise in most of the (h, w) mask `tissue`, as in a chart."""
    constant = features.gray[1::CELL_PX, 1::CELL_PX] == features.gray[2::CELL_PX, 2::CELL_PX]
    return bool(np.count_nonzero(constant & tissue) > MAX_CONSTANT_FRACTION * np.count_nonzero(tissue))


def _has_stain_hue(sample: Float32Array) -> bool:
    red, green, blue = _compute_hue(sample)
    return bool(
        green - blue >= MIN_GREEN_OVER_BLUE
        and green - red >= MIN_GREEN_OVER_RED
        and np.mean(sample[2] > sample[1] + MIN_DENSITY) <= MAX_BROWN_FRACTION
    )


def _are_channels_correlated(sample: Float32Array) -> bool:
    red, green = sample[:2] - sample[:2].mean(axis=1, keepdims=True)
    return bool(red @ green > MIN_CORRELATION * np.sqrt((red @ red) * (green @ green)))


def find_gray(features: QualityFeatures, tissue: BoolArray) -> BoolArray:
    """Return the cells of `features` around which the (h, w) mask `tissue` has no chroma."""
    chroma_deficit = MIN_COLOR * (features.red + features.green + features.blue) - (
        features.max_density - features.min_density
    )
    return compute_local_mean(chroma_deficit * tissue, WINDOW_CELLS) > 1e-3


def _compute_hue(sample: Float32Array) -> Float32Array:
    """Return each channel's fraction of the total optical density of `sample`, which is (3, N)."""
    hue: Float32Array = sample.sum(axis=1) / sample.sum()
    return hue


def _find_nuclear_fault(sample: Float32Array) -> Fault | None:
    darkest = math.ceil(NUCLEAR_FRACTION * sample.shape[1])
    nuclei = _compute_hue(sample[:, (sample[0] + sample[2]).argpartition(-darkest)[-darkest:]])
    violet = nuclei[0] > max(MIN_VIOLET_RED * nuclei[1], MIN_VIOLET * nuclei[2])
    if max(nuclei[0], nuclei[2]) < MIN_NUCLEAR_RED * nuclei[1] and not violet:
        return Fault.NO_NUCLEI
    blueness = _compute_blueness(sample, _compute_hue(sample), nuclei)
    if blueness < SWAPPED_BLUENESS:
        return Fault.SWAPPED
    return Fault.RED_NUCLEI if blueness <= 0 else None


def _compute_blueness(sample: Float32Array, mean: Float32Array, nuclei: Float32Array) -> float:
    """Return a score that is positive for H&E and is negated by swapping the red and blue channels.

    Pink liver with those channels swapped has the mean colour of a bluish biopsy, so three terms are summed: nuclei are
    blue, nuclei are bluer than the tissue's mean, and red has the larger residual when regressed on green.
    """
    covariance = np.cov(sample, bias=True) + 1e-5 * np.eye(3)
    unexplained = covariance.diagonal() - covariance[1] ** 2 / covariance[1, 1]
    blue_nuclei, blue_tissue = nuclei[0] - nuclei[2], mean[0] - mean[2]
    return float(blue_nuclei + (blue_nuclei - blue_tissue) + math.log(unexplained[0] / unexplained[2]) / 20)
