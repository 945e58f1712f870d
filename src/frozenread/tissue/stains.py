"""Stain normalization relative to the white point, and the stain estimator of Vahadane et al. 2016."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frozenread.errors import FrozenReadError
from frozenread.tissue.white_point import estimate_white_point
from frozenread.typing import Float32Array, UInt8Array

REFERENCE_STAIN_VECTORS = np.array([[0.650, 0.704, 0.286], [0.072, 0.990, 0.105]], np.float32)
"""Haematoxylin and eosin as unit optical densities (Ruifrok and Johnston 2001); Vahadane's fit starts here."""
SPARSITY = 0.1
ROBUST_PERCENTILE = 99
ITERATION_COUNT = 30

TISSUE_DENSITY = 0.25
"""The minimum green density of tissue. Both stains absorb green; this is about the paper's 80% lightness."""
OPAQUE_DENSITY = 3.0
"""A pixel denser than this in every channel is ink or an eyepiece's field stop."""
CANDIDATE_PIXELS, FITTED_PIXELS, MIN_FITTED_PIXELS = 24_000, 4_000, 100

# A fit outside these bounds is not H&E. They contain the training images' fits with a tolerance.
MAX_DEGREES_FROM_REFERENCE = np.array([25, 45])
MIN_DEGREES_APART = 7
MIN_PEAK_CONCENTRATION = 0.15

DARKEST_PERCENTILE = 98
"""Tissue pixels above this percentile of total optical density are taken to be nuclei."""
MIN_NUCLEAR_HAEMATOXYLIN = 0.55
"""The least fraction of those pixels' stain that must unmix as haematoxylin: a majority, plus sampling error."""
SWAPPED_ANGLE_RATIO = 1 / 3
"""Stains are swapped when the nuclei's angle to the fitted eosin is under this fraction of that to haematoxylin."""
CLIPPED_DENSITY = 3.5
"""Beyond this, 3% transmittance, a camera's black level decides a channel's value and hue is not measurable."""

_BLOCK_PIXELS = 16_384
"""The number of pixels recolored at once, chosen to fit the CPU cache."""
_SAMPLE_OFFSETS = np.arange(CANDIDATE_PIXELS) * (5**0.5 - 1) / 2 % 1
"""A golden-ratio sequence in [0, 1): every prefix covers the image evenly, and no image width aliases with it."""

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class StainProfile:
    """The unit RGB optical density and the robust maximum concentration of haematoxylin, then of eosin."""

    vectors: tuple[Vector, Vector]
    maxima: tuple[float, float]


StainEstimator = Callable[[UInt8Array, Float32Array], StainProfile | None]
"""Maps (H, W, 3) pixels and their white point to a stain profile, or to None if it is not plausible H&E."""


def estimate_stains(pixels: UInt8Array, white_point: Float32Array) -> StainProfile | None:
    """Estimate the stains of (H, W, 3) RGB `pixels` under the (3,) `white_point` by Vahadane's sparse NMF.

    Return None if the fit is not plausible H&E.
    """
    return fit_stains(pixels, white_point, lambda _, density: _factorize_density(density), MIN_DEGREES_APART)


def fit_stains(
    pixels: UInt8Array,
    white_point: Float32Array,
    find_vectors: Callable[[NDArray[np.intp], Float32Array], Float32Array | None],
    min_degrees_apart: float,
) -> StainProfile | None:
    """Sample tissue pixels, fit stain vectors to them, and return the profile, or None if it is not plausible H&E.

    Parameters
    ----------
    pixels : (H, W, 3) uint8
        An RGB image.
    white_point : (3,) float32
        The color of glass, from 0 to 255.
    find_vectors : callable
        Maps the flat indices and the (3, N) density of N tissue pixels to (2, 3) unit vectors, or to None.
    min_degrees_apart : float
        The minimum angle between the two vectors.
    """
    flat = pixels.reshape(-1, 3)
    indices = (_SAMPLE_OFFSETS[: len(flat)] * len(flat)).astype(np.intp)
    density = compute_density(flat.take(indices, axis=0), white_point)
    stained = np.flatnonzero((density[1] > TISSUE_DENSITY) & (density.min(axis=0) < OPAQUE_DENSITY))
    if len(stained) < MIN_FITTED_PIXELS:
        return None
    tissue_density = density.take(stained, axis=1)
    density = tissue_density[:, :FITTED_PIXELS]
    vectors = find_vectors(indices[stained[:FITTED_PIXELS]], density)
    if vectors is None or not _is_plausible(vectors, min_degrees_apart):
        return None
    vectors = _anchor_haematoxylin(vectors, tissue_density, min_degrees_apart)
    maxima = np.percentile(unmix_stains(density, vectors), ROBUST_PERCENTILE, axis=1)
    if maxima.min() < MIN_PEAK_CONCENTRATION:
        return None
    haematoxylin, eosin = map(tuple, vectors.tolist())
    return StainProfile((haematoxylin, eosin), tuple(maxima.tolist()))


def compute_density(pixels: UInt8Array, white_point: Float32Array) -> Float32Array:
    """Return the (3, N) optical density of (N, 3) RGB `pixels` relative to the (3,) `white_point`."""
    density: Float32Array = compute_optical_density(np, pixels.T.astype(np.float32, order="C"), white_point[:, None])
    return density


def unmix_stains(density: Float32Array, vectors: Float32Array) -> Float32Array:
    """Return the (2, N) non-negative concentrations of the (2, 3) unit `vectors` that best fit the (3, N) `density`."""
    concentrations: Float32Array = _solve_nonnegative(np, _compute_unmixing_matrix(vectors) @ density)
    return concentrations


def coefficients(source: StainProfile, targets: Sequence[StainProfile]) -> tuple[Float32Array, Float32Array]:
    """Return the matrices with which `transfer_stains` maps `source` to the T profiles in `targets`.

    The unmixing matrix is (4, 3) and the mixing matrix is (3T, 2).
    """
    mixing = [np.transpose(target.vectors) * np.divide(target.maxima, source.maxima) for target in targets]
    return _compute_unmixing_matrix(np.array(source.vectors, np.float32)), np.concatenate(mixing, dtype=np.float32)


def compute_optical_density(xp: ModuleType, channels: Any, white_point: Any) -> Any:
    """Return the optical density of (..., 3, N) float `channels`, from 0 to 255, under a (..., 3, 1) `white_point`.

    `xp` is NumPy or `keras.ops`.
    """
    return xp.log(white_point) - xp.log(xp.clip(channels, 1.0, white_point))


def transfer_stains(xp: ModuleType, density: Any, unmixing: Any, mixing: Any) -> Any:
    """Return the (..., 3T, N) transmittance, from 0 to 1, of the (..., 3, N) `density` in each of T target stainings.

    `unmixing` and `mixing` come from `coefficients`; `xp` is NumPy or `keras.ops`.
    """
    return xp.exp(xp.matmul(-mixing, _solve_nonnegative(xp, xp.matmul(unmixing, density))))


def recolor_to_target(
    pixels: UInt8Array, white_point: Float32Array, source: StainProfile, target: StainProfile
) -> UInt8Array:
    """Map (H, W, 3) RGB `pixels` with `white_point` and `source` stains to `target` stains on a white background."""
    unmixing, mixing = coefficients(source, [target])
    flat = pixels.reshape(-1, 3)
    result = np.empty(flat.shape, np.uint8)
    for start in range(0, len(flat), _BLOCK_PIXELS):
        block = np.s_[start : start + _BLOCK_PIXELS]
        for channel, values in enumerate(
            transfer_stains(np, compute_density(flat[block], white_point), unmixing, mixing) * 255 + 0.5
        ):
            result[block, channel] = values
    return result.reshape(pixels.shape)


def estimate_image_stains(
    pixels: UInt8Array, name: str = "the frame", estimate: StainEstimator = estimate_stains
) -> tuple[Float32Array, StainProfile]:
    """Return the white point of (H, W, 3) RGB `pixels`, and their stains according to `estimate`.

    Raise FrozenReadError, which refers to the image as `name`, if the stains are not plausible H&E.
    """
    white_point = estimate_white_point(pixels)
    profile = estimate(pixels, white_point)
    if profile is None:
        raise FrozenReadError(f"Haematoxylin and eosin cannot be told apart in {name}; it needs H&E-stained tissue.")
    return white_point, profile


def normalize_stains(
    pixels: UInt8Array, target: StainProfile, estimate: StainEstimator = estimate_stains
) -> UInt8Array:
    """Return (H, W, 3) RGB `pixels` in the `target` stains with white glass; `estimate` fits the source stains."""
    return recolor_to_target(pixels, *estimate_image_stains(pixels, estimate=estimate), target)


def _compute_unmixing_matrix(vectors: Float32Array) -> Float32Array:
    """Return (4, 3) least-squares rows: two that solve for both stains jointly, then two for each stain alone."""
    cosine = vectors[0] @ vectors[1]
    return np.concatenate([(vectors - cosine * vectors[::-1]) / (1 - cosine**2), vectors])


def _solve_nonnegative(xp: ModuleType, solutions: Any) -> Any:
    """Select the non-negative least-squares solution: if one joint concentration is negative, fit the other alone."""
    return xp.maximum(xp.minimum(solutions[..., :2, :], solutions[..., 2:, :]), 0.0)


def _factorize_density(density: Float32Array) -> Float32Array | None:
    vectors = REFERENCE_STAIN_VECTORS.copy()
    for _ in range(ITERATION_COUNT):
        cosine = float(vectors[0] @ vectors[1])
        if cosine > 0.9999:
            return None
        penalty = np.array([[1 / (1 + cosine)]] * 2 + [[1]] * 2, np.float32) * SPARSITY
        concentrations = _solve_nonnegative(np, _compute_unmixing_matrix(vectors) @ density - penalty)
        correlations, cross_term = concentrations @ density.T, concentrations[0] @ concentrations[1]
        for stain in (0, 1):
            vector = np.maximum(correlations[stain] - cross_term * vectors[1 - stain], 0)
            length = float(vector @ vector) ** 0.5
            if length == 0:
                return None
            vectors[stain] = vector / length
    return vectors


def _anchor_haematoxylin(vectors: Float32Array, density: Float32Array, min_degrees_apart: float) -> Float32Array:
    """Return `vectors`, corrected if the darkest pixels of the (3, N) `density` unmix mostly as eosin.

    Both estimators call the vector that absorbs more red haematoxylin, which is wrong where pale stroma is bluer
    than the nuclei. Haematoxylin then becomes the median color of the darkest pixels. Nothing changes when that
    color is clipped, or is nearer to reference eosin, as in blood or dense collagen.
    """
    total = density.sum(axis=0)
    darkest = density[:, total >= np.percentile(total, DARKEST_PERCENTILE)]
    concentrations = unmix_stains(darkest, vectors).sum(axis=1)
    color = np.median(darkest, axis=1)
    if concentrations[0] >= MIN_NUCLEAR_HAEMATOXYLIN * concentrations.sum():
        return vectors
    if color.max() > CLIPPED_DENSITY or (REFERENCE_STAIN_VECTORS @ color).argmax() == 1:
        return vectors
    haematoxylin = color / np.linalg.norm(color)
    angles = np.degrees(np.arccos((vectors @ haematoxylin).clip(-1, 1)))
    # Where the fitted eosin is itself the color of the nuclei, the two stains were swapped.
    index = 0 if angles[1] < SWAPPED_ANGLE_RATIO * angles[0] else 1
    direction = vectors[index] - (vectors[index] @ haematoxylin) * haematoxylin
    angle = np.radians(max(angles[index], min_degrees_apart))
    eosin = np.cos(angle) * haematoxylin + np.sin(angle) * direction / np.linalg.norm(direction)
    return np.array([haematoxylin, eosin], np.float32)


def _is_plausible(vectors: Float32Array, min_degrees_apart: float) -> bool:
    """Return whether `vectors` can be H&E. Haematoxylin must absorb more red than eosin."""
    is_near_reference = (vectors * REFERENCE_STAIN_VECTORS).sum(axis=1) > np.cos(np.radians(MAX_DEGREES_FROM_REFERENCE))
    is_separated = vectors[0] @ vectors[1] < np.cos(np.radians(min_degrees_apart))
    return bool(is_near_reference.all() and is_separated and vectors[0, 0] > vectors[1, 0])
