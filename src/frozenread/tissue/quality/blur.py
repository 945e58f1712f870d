"""Detection of defocus and motion blur.

Nuclei give sharp tissue about as much detail at 5 to 10 µm as at 15 to 40 µm, however strongly it is stained. Defocus
takes the fine detail away in every direction, and motion in one. Both are measured on blocks of about 20 µm.
"""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from frozenread.frames.resampling import scale_shape
from frozenread.tissue.quality.features import compute_local_mean, dilate_mask, downsample_by_two, downsample_to_cells
from frozenread.typing import BoolArray, Float32Array, Shape, UInt8Array

BLOCK_CELLS = 4
FOCUS_BLOCKS, MOTION_BLOCKS = 5, 13
"""The widths of the windows: fibres and columnar nuclei run one way for 100 µm, but seldom for 270."""
MIN_SHARPNESS = 0.3
"""Fine over coarse contrast, which is about this after a Gaussian blur with a sigma of 3 µm."""
SOFT_SHARPNESS = 0.44
"""After a sigma of about 2 µm, glands are still found but a sheet of tumour cells can be missed."""
MIN_SHARPNESS_ALONG, MIN_ISOTROPY = 0.3, 0.3
"""Motion: the weakest direction is this blurred, and holds under this fraction of the strongest one's energy."""
MIN_SHARPNESS_ACROSS = 0.25
"""With less than this in its strongest direction too, a region is simply out of focus."""
FAINT_CONTRAST = 3.0
"""Grey levels added to the coarse contrast, so that a flat region is never sharp."""
TEXTURE_CONTRAST = 2.5
"""Fine contrast, in grey levels, that bare glass does not have."""
PATTERN_CONTRAST = 0.5
"""Coarse contrast that a black surround does not have, and tissue in a tenth of the light still does."""
NOISE_GAIN = 0.003
"""The fine energy in one direction that white noise adds, per unit of its energy in the noise filter."""


@dataclass(frozen=True, eq=False)
class DetailEnergy:
    """Band-pass energies of each cell, in squared grey levels."""

    xx: Float32Array
    yy: Float32Array
    xy: Float32Array
    """The structure tensor of the fine detail, less the camera's noise."""
    coarse: Float32Array
    noise: Float32Array

    @property
    def patterned(self) -> BoolArray:
        return self.coarse > PATTERN_CONTRAST**2 + self.noise

    @property
    def textured(self) -> BoolArray:
        return self.xx + self.yy > 2 * TEXTURE_CONTRAST**2


@dataclass(frozen=True, eq=False)
class BlurRegions:
    defocus: BoolArray
    motion: BoolArray
    soft: bool
    """Most of the tissue is a little out of focus: cancer can be detected but not excluded."""


def measure_detail(gray: UInt8Array) -> DetailEnergy:
    # Immerkær's filter (1996) passes noise and little else.
    """Return the fine, coarse and noise energies of each cell of `gray`, a (4h, 4w) uint8 image."""
    second = np.array([1, -2, 1], np.float32)
    residual = cv2.sepFilter2D(gray, cv2.CV_16S, second, second)[::2, ::2].astype(np.float32)
    noise = NOISE_GAIN * compute_local_mean(downsample_by_two(residual * residual), 3)
    half = downsample_by_two(gray).astype(np.float32)
    smooth = cast(Float32Array, cv2.GaussianBlur(half, (7, 7), 1))
    fine = half - smooth
    x, y = (cast(Float32Array, cv2.Scharr(fine, -1, dx, 1 - dx, scale=1 / 32)) for dx in (1, 0))
    cells = downsample_by_two(smooth)
    coarse = cells - cast(Float32Array, cv2.GaussianBlur(cells, (7, 7), 1.15))
    return DetailEnergy(
        downsample_by_two(x * x) - noise,
        downsample_by_two(y * y) - noise,
        downsample_by_two(x * y),
        coarse * coarse,
        noise,
    )


def find_blur(detail: DetailEnergy, tissue: BoolArray) -> BlurRegions:
    """Return the defocused and motion-blurred cells, using `detail` only inside the (h, w) mask `tissue`."""
    blocks = scale_shape(tissue.shape, 1 / BLOCK_CELLS)
    inside = tissue.astype(np.float32)
    fraction, xx, yy, xy, coarse = (
        downsample_to_cells(energy * inside, blocks)
        for energy in (inside, detail.xx, detail.yy, detail.xy, detail.coarse)
    )
    coarse += FAINT_CONTRAST**2 * fraction
    # Blocks are weighted by tissue fraction, not contrast, or one sharp edge would dominate its window.
    weight = fraction / (coarse + np.maximum(xx + yy, 0) + 1e-6)
    near, far = (
        [compute_local_mean(energy * weight, window) for energy in (xx, yy, xy, coarse)]
        for window in (FOCUS_BLOCKS, MOTION_BLOCKS)
    )
    # A window is blurred only when nearly all of it is, so each finding is widened to where the blur began.
    defocus = dilate_mask(_threshold_on_cells(_compute_defocus_excess(MIN_SHARPNESS, *near), tissue.shape), BLOCK_CELLS)
    motion = _threshold_on_cells(_compute_motion_excess(*far), tissue.shape)
    if motion.any():
        motion |= dilate_mask(motion, MOTION_BLOCKS * BLOCK_CELLS // 2) & _threshold_on_cells(
            _compute_motion_excess(*near), tissue.shape
        )
    return BlurRegions(
        defocus, motion, bool(fraction[_compute_defocus_excess(SOFT_SHARPNESS, *near) > 0].sum() > fraction.sum() / 2)
    )


def _compute_defocus_excess(
    limit: float, xx: Float32Array, yy: Float32Array, _xy: Float32Array, coarse: Float32Array
) -> Float32Array:
    return np.asarray(limit**2 * coarse - (xx + yy) / 2)


def _compute_motion_excess(xx: Float32Array, yy: Float32Array, xy: Float32Array, coarse: Float32Array) -> Float32Array:
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    weakest, strongest = mean - spread, mean + spread
    smeared = np.minimum(MIN_SHARPNESS_ALONG**2 * coarse, MIN_ISOTROPY * strongest) - weakest
    excess: Float32Array = np.minimum(smeared, strongest - MIN_SHARPNESS_ACROSS**2 * coarse)
    return excess


def _threshold_on_cells(excess: Float32Array, cells: Shape) -> BoolArray:
    return cv2.resize(excess, cells[::-1], interpolation=cv2.INTER_LINEAR) > 0
