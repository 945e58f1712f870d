"""Texture patches from which the scale estimator infers the pixel size."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from frozenread.tissue.quality.features import downsample_by_two
from frozenread.typing import Float32Array, UInt8Array

SIDE = 64
STEPS_PER_OCTAVE = 4
OCTAVES = np.arange(-9, 12) / STEPS_PER_OCTAVE
"""The pixel sizes that the estimator distinguishes, as log2 of µm/px: 0.21 to 6.7."""
NOISE_DENSITY = 0.03
"""Contrast below this optical density is camera noise, and is not amplified."""
MIN_SIDE = 40
"""Narrower images give no estimate; between this and `SIDE` they are mirrored."""
MIN_CONTRAST, MIN_RELATIVE_CONTRAST = 0.02, 0.4
"""A patch needs this density difference between pixels four apart, and this fraction of the frame's maximum."""

_MAX_ORIGINS_PER_AXIS = 12
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 12)


def standardize_contrast(patches: UInt8Array) -> Float32Array:
    """Convert (N, SIDE, SIDE, 3) `patches` to (N, 3, SIDE, SIDE) log intensities of zero mean and normalised contrast.

    The result is independent of the white point and of the staining intensity.
    """
    density = _LOGARITHMS.take(patches.transpose(0, 3, 1, 2))
    density -= density.mean(axis=(2, 3), keepdims=True)
    density /= np.sqrt(np.square(density).mean(axis=(2, 3), keepdims=True)) + NOISE_DENSITY
    return density


def build_pyramid(pixels: UInt8Array) -> Iterator[UInt8Array]:
    """Yield `pixels`, (H, W, 3), and its successive halvings while the shorter side is at least `MIN_SIDE`."""
    while min(pixels.shape[:2]) >= MIN_SIDE:
        yield pixels
        # OpenCV halves even sides several times faster.
        pixels = downsample_by_two(pixels[: pixels.shape[0] & ~1, : pixels.shape[1] & ~1])


def sample_tissue_patches(pixels: UInt8Array, max_count: int) -> UInt8Array:
    """Return up to `max_count` evenly spread patches of `pixels`, (H, W, 3), as (N, SIDE, SIDE, 3).

    Patches without texture, such as glass and a black surround, are excluded.
    """
    height, width, _ = pixels.shape
    if min(height, width) < SIDE:
        pixels = np.pad(pixels, ((0, max(0, SIDE - height)), (0, max(0, SIDE - width)), (0, 0)), "symmetric")
    patches = sliding_window_view(pixels, (SIDE, SIDE, 3))[:, :, 0]
    ys, xs = (each.ravel() for each in np.meshgrid(*map(_compute_patch_origins, patches.shape[:2]), indexing="ij"))
    green = patches[ys, xs, ::4, ::4, 1].reshape(len(ys), -1)
    density = _LOGARITHMS.take(green)
    # The median, so that one sharp edge, of a caption or an eyepiece, does not count as texture.
    contrast = np.median(np.abs(np.diff(density, axis=1)), axis=1)
    (usable,) = np.nonzero(contrast >= max(MIN_CONTRAST, MIN_RELATIVE_CONTRAST * contrast.max()))
    chosen = usable[np.linspace(0, len(usable) - 1, min(max_count, len(usable))).astype(int)]
    sampled: UInt8Array = patches[ys[chosen], xs[chosen]]
    return sampled


def _compute_patch_origins(position_count: int) -> np.ndarray:
    """Return origins in ``range(position_count)`` that include both ends, for patches that overlap by up to half."""
    return np.linspace(
        0, position_count - 1, min(_MAX_ORIGINS_PER_AXIS, 1 + -(-2 * (position_count - 1) // SIDE))
    ).astype(int)
