"""The SCAN stain estimator (Salvi, Michielli and Molinari 2020), and the registry of estimators by name."""

from functools import partial
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from frozenread.tissue.stains import (
    StainEstimator,
    StainProfile,
    compute_density,
    estimate_stains,
    fit_stains,
    unmix_stains,
)
from frozenread.typing import BoolArray, Float32Array, UInt8Array

EXTREME_PERCENTILE = 1
"""The percentile of the tissue's angles, from each end, that gives a stain vector (Macenko et al. 2009)."""
WIENER_PX = 3
MIN_DEGREES_APART = 2
"""Nuclei and stroma each contain both stains, so their colors are closer than Vahadane's vectors."""


def estimate_scan(pixels: UInt8Array, white_point: Float32Array) -> StainProfile | None:
    """Estimate the stains of (H, W, 3) RGB `pixels` under the (3,) `white_point` by SCAN.

    The vectors are the median densities of nuclei and of stroma. Return None if they are not plausible H&E.
    """
    return fit_stains(pixels, white_point, partial(_compute_structure_colors, pixels, white_point), MIN_DEGREES_APART)


def estimate_macenko_vectors(density: Float32Array) -> Float32Array | None:
    """Return the (2, 3) extreme directions of the (3, N) `density` in its principal plane, or None if they coincide.

    The vector that absorbs more red is first.
    """
    second, first = np.linalg.eigh(density @ density.T)[1].T[1:]
    plane = np.array([first * np.sign(first.sum()), second])
    along, across = plane @ density
    angles = np.percentile(np.arctan2(across, along), [EXTREME_PERCENTILE, 100 - EXTREME_PERCENTILE])
    if np.degrees(np.ptp(angles)) < MIN_DEGREES_APART:
        return None
    vectors: Float32Array = (np.stack([np.cos(angles), np.sin(angles)], axis=1) @ plane).astype(np.float32)
    return vectors if vectors[0, 0] > vectors[1, 0] else vectors[::-1]


def _compute_structure_colors(
    pixels: UInt8Array, white_point: Float32Array, indices: NDArray[np.intp], density: Float32Array
) -> Float32Array | None:
    initial_vectors = estimate_macenko_vectors(density)
    if initial_vectors is None:
        return None
    haematoxylin, eosin = unmix_stains(density, initial_vectors)
    neighbours = unmix_stains(compute_density(_gather_neighbourhoods(pixels, indices), white_point), initial_vectors)[
        0
    ].reshape(-1, len(indices))
    nuclei = _find_upper_cluster(_apply_wiener_filter(haematoxylin, neighbours))
    stroma = _find_upper_cluster(eosin - haematoxylin) & ~nuclei
    if not (nuclei.any() and stroma.any()):
        return None
    medians = np.array([np.median(density[:, structure], axis=1) for structure in (nuclei, stroma)])
    vectors: Float32Array = medians / np.linalg.norm(medians, axis=1, keepdims=True)
    return vectors


def _gather_neighbourhoods(pixels: UInt8Array, indices: NDArray[np.intp]) -> UInt8Array:
    """Return the (WIENER_PX² × N, 3) pixels around N flat `indices`, so filtering costs the same at any image size."""
    height, width = pixels.shape[:2]
    rows, columns = np.divmod(indices, width)
    row_offsets, column_offsets = np.indices((WIENER_PX, WIENER_PX)).reshape(2, -1, 1) - WIENER_PX // 2
    neighbourhoods: UInt8Array = pixels[
        (rows + row_offsets).clip(0, height - 1), (columns + column_offsets).clip(0, width - 1)
    ]
    return neighbourhoods.reshape(-1, 3)


def _apply_wiener_filter(values: Float32Array, neighbours: Float32Array) -> Float32Array:
    """Shrink (N,) `values` towards the mean of their (K, N) `neighbours`, more at low local variance (Lim 1990)."""
    mean, variance = neighbours.mean(axis=0), neighbours.var(axis=0) + 1e-9
    filtered: Float32Array = mean + np.maximum(1 - variance.mean() / variance, 0) * (values - mean)
    return filtered


def _find_upper_cluster(values: Float32Array) -> BoolArray:
    """Return the mask of the upper of two k-means clusters. In one dimension Otsu's threshold is the exact optimum."""
    levels = np.interp(values, (values.min(), values.max()), (0, 255)).astype(np.uint8)
    is_upper: BoolArray = levels > cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0]
    return is_upper


Estimator = Literal["vahadane", "scan"]
ESTIMATORS: dict[Estimator, StainEstimator] = {"vahadane": estimate_stains, "scan": estimate_scan}
