"""Nuclear segmentation by blue ratio and object-based threshold (Salvi et al. 2021; Salvi and Molinari 2018)."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import cast

import cv2
import numpy as np

from frozenread.tissue.stains import StainProfile
from frozenread.typing import BoolArray, Float32Array, UInt8Array

TARGET = StainProfile(((0.5524, 0.7733, 0.3113), (0.3313, 0.8835, 0.3313)), (2.2, 0.8))
"""The stain profile that `find_nuclei` expects: typical H&E with weak eosin."""
MIN_NUCLEUS_UM2 = 10.0
OPENING_UM = 1.26
"""The paper's radius of 3 px, at BACH's 0.42 µm/px."""
SMOOTHING_UM = 0.5
"""The Gaussian sigma. Unsmoothed chromatin and JPEG noise would fragment a nucleus."""
POLYNOMIAL_ORDER = 15
MAX_NUCLEUS_UM2 = 100.0
"""A threshold that puts most of its area in larger components has merged tissue, and is rejected."""
THRESHOLD_FRACTIONS = (0.6, 0.3)
"""The threshold's bounds, as fractions of the target's haematoxylin concentration.

Without the first, a few dark artefacts can set it and crowded nuclei are eroded; without the second, noise sets it in
an image with no nuclei.
"""
BOUNDING_COLORS = 255 * np.exp(-TARGET.maxima[0] * np.outer(THRESHOLD_FRACTIONS, TARGET.vectors[0]))
MAX_CANDIDATE_GAP = 5
"""In 8-bit levels. Inflection points can be 100 levels apart, so wider gaps are subdivided."""
MAX_SEARCH_PIXELS, SEARCH_TILE_PX = 500_000, 128
_STRIP_ROWS = 32


def compute_blue_ratio(red: Float32Array, green: Float32Array, blue: Float32Array) -> Float32Array:
    """Return the blue ratio of the `red`, `green` and `blue` channels, which have equal shapes and 8-bit range."""
    return np.asarray(100 * blue / (1 + red + green) * 256 / (1 + red + green + blue))


def find_nuclei(
    normalized: UInt8Array,
    um_per_px: float,
    tissue: BoolArray,
    ratio: Callable[[Float32Array, Float32Array, Float32Array], Float32Array] = compute_blue_ratio,
) -> BoolArray:
    """Return the (H, W) mask of nuclei.

    Parameters
    ----------
    normalized : (H, W, 3) uint8
        An RGB image normalized to `TARGET`.
    um_per_px : float
        Its pixel size.
    tissue : (H, W) bool
        The area to search.
    ratio : callable
        Maps the red, green and blue channels to a positive score that is high in nuclei.
    """

    def compute_negative_log_ratio(pixels: UInt8Array) -> Float32Array:
        # On a linear scale, one black pixel would compress all the tissue into a few of the min-max levels.
        return -np.log(ratio(*(channel.astype(np.float32) + 1 for channel in cv2.split(pixels))))

    log_ratio = np.empty(tissue.shape, np.float32)
    for start in range(0, len(log_ratio), _STRIP_ROWS):
        log_ratio[start : start + _STRIP_ROWS] = compute_negative_log_ratio(normalized[start : start + _STRIP_ROWS])
    cv2.GaussianBlur(log_ratio, (0, 0), SMOOTHING_UM / um_per_px, dst=log_ratio)
    low, high, _, _ = cv2.minMaxLoc(log_ratio)
    bounds = compute_negative_log_ratio(BOUNDING_COLORS.astype(np.uint8)[None])[0]
    if low >= min(high, bounds[1]):
        return np.zeros_like(tissue)
    levels = cast(UInt8Array, cv2.convertScaleAbs(log_ratio, alpha=255 / (high - low), beta=-255 * low / (high - low)))
    del log_ratio
    levels[~tissue] = 255
    min_level, max_level = np.interp(bounds, (low, high), (0, 254)).astype(int).tolist()
    return _clean_mask(
        levels <= compute_object_threshold(_sample_tiles(levels), um_per_px, min_level, max_level), um_per_px
    )


def list_candidate_thresholds(levels: UInt8Array, min_level: int, max_level: int) -> list[int]:
    """Return sorted thresholds from `min_level` to `max_level`: the inflection points of `levels`, plus steps."""
    knots = [
        min_level,
        *(level for level in find_inflection_points(levels) if min_level < level < max_level),
        max_level,
    ]
    steps = (np.linspace(low, high, 1 + math.ceil((high - low) / MAX_CANDIDATE_GAP)) for low, high in pairwise(knots))
    return sorted({round(level) for interval in steps for level in interval})


def compute_object_threshold(levels: UInt8Array, um_per_px: float, min_level: int, max_level: int) -> int:
    """Return the threshold on the (H, W) `levels`, at `um_per_px`, that maximizes the median component area.

    It lies from `min_level` to `max_level`, and is `min_level` if every candidate merges tissue.
    """

    def compute_median_area_um2(level: int) -> float:
        areas = _label_components(levels <= level)[1][1:] * um_per_px**2
        return float(np.median(areas)) if areas[areas > MAX_NUCLEUS_UM2].sum() < areas.sum() / 2 else 0

    return max(list_candidate_thresholds(levels, min_level, max_level), key=compute_median_area_um2)


def find_inflection_points(levels: UInt8Array) -> list[int]:
    """Return the inflection points of a polynomial fit to the cumulative mean of the histogram of 8-bit `levels`."""
    counts = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel().astype(np.float64)
    axis = np.arange(counts.nonzero()[0][0], 256)
    if len(axis) <= 2 * POLYNOMIAL_ORDER:
        return []
    means = np.cumsum(counts[axis] * axis) / np.cumsum(counts[axis])
    convex = np.polynomial.Chebyshev.fit(axis, means, POLYNOMIAL_ORDER).deriv(2)(axis) > 0
    return cast(list[int], axis[1:][convex[1:] != convex[:-1]].tolist())


def _sample_tiles(levels: UInt8Array) -> UInt8Array:
    """Return evenly spaced tiles of a large image, which bounds the cost of the threshold search."""
    tile_stride = math.ceil(math.sqrt(levels.size / MAX_SEARCH_PIXELS))
    rows, columns = (np.arange(length) // SEARCH_TILE_PX % tile_stride == 0 for length in levels.shape)
    return levels.compress(rows, axis=0).compress(columns, axis=1)


def _label_components(mask: BoolArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the component label image of `mask` and each component's area in pixels; label 0 is the background."""
    _, component_labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return component_labels, stats[:, cv2.CC_STAT_AREA]


def _clean_mask(mask: BoolArray, um_per_px: float) -> BoolArray:
    """Remove components under `MIN_NUCLEUS_UM2`, and apply a morphological opening."""
    component_labels, areas = _label_components(mask)
    kept = areas * um_per_px**2 >= MIN_NUCLEUS_UM2
    kept[0] = False
    radius = OPENING_UM / um_per_px
    steps = np.arange(-int(radius), int(radius) + 1)
    disc = np.hypot(steps[:, None], steps) <= radius
    return cv2.morphologyEx(kept[component_labels].view(np.uint8), cv2.MORPH_OPEN, disc.view(np.uint8)).view(np.bool_)
