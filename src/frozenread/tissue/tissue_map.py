"""Masks of an image's nuclei and glass, and the nuclear density."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.resampling import resize_image, resize_mask, scale_shape
from frozenread.tissue.estimators import estimate_scan
from frozenread.tissue.nuclei import TARGET, find_nuclei
from frozenread.tissue.quality.blur import measure_detail
from frozenread.tissue.quality.exposure import is_dark
from frozenread.tissue.quality.features import compute_features, compute_local_mean, dilate_mask, downsample_to_cells
from frozenread.tissue.quality.regions import segment_regions
from frozenread.tissue.stains import REFERENCE_STAIN_VECTORS, StainProfile, estimate_stains, recolor_to_target
from frozenread.tissue.white_point import STAINED_GREEN, estimate_white_point
from frozenread.typing import BoolArray, Float32Array, Shape, UInt8Array

GlassMethod = Literal["gate", "gabor"]

SIGMA_PX, WAVELENGTH_PX, KERNEL_PX = 1, 10, 7
"""Gabor parameters, in pixels at any scale, since the filters suppress pixel noise."""
ASPECT = 1.2
DIRECTIONS = 8
BRIGHT_FRACTION = 0.95
MIN_GLASS_UM = 10
"""Without a bright square of this width, the brightest pixels are pale tissue and the image has no glass."""


def find_glass_by_regions(pixels: UInt8Array, um_per_px: float, white_point: Float32Array) -> BoolArray:
    """Return the quality gate's (H, W) non-tissue mask: glass, margin ink and an eyepiece's field stop.

    `pixels` is (H, W, 3) RGB at `um_per_px`, with the (3,) `white_point`.
    """
    if is_dark(white_point):
        return np.ones(pixels.shape[:2], bool)
    features = compute_features(pixels, um_per_px, white_point)
    return resize_mask(~segment_regions(features, measure_detail(features.gray)).tissue, pixels.shape[:2])


def find_glass_by_gabor(pixels: UInt8Array, um_per_px: float, white_point: Float32Array) -> BoolArray:
    """Return the (H, W) mask where any Gabor response reaches 95% of its maximum; empty if that is only pale tissue.

    `pixels` is (H, W, 3) RGB at `um_per_px`. The maximum is capped at the response to the (3,) `white_point`: ringing
    from sharpening or resampling is brighter than glass, and would raise the threshold above it.
    """
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    white_level = cv2.cvtColor(np.array([[white_point]], np.float32), cv2.COLOR_RGB2GRAY).item()
    bright = np.zeros(gray.shape, bool)
    for direction in range(DIRECTIONS):
        angle = math.pi * direction / DIRECTIONS
        kernel = cv2.getGaborKernel((KERNEL_PX, KERNEL_PX), SIGMA_PX, angle, WAVELENGTH_PX, ASPECT, psi=0)
        response = cv2.filter2D(gray, cv2.CV_32F, kernel)
        bright |= response >= BRIGHT_FRACTION * min(float(response.max()), white_level * float(kernel.sum()))
    red, green, blue = white_point
    has_wide_area = not dilate_mask(~bright, round(MIN_GLASS_UM / um_per_px / 2)).all()
    return bright if has_wide_area and green >= STAINED_GREEN * min(red, blue) else np.zeros_like(bright)


GLASS_FINDERS: dict[GlassMethod, Callable[[UInt8Array, float, Float32Array], BoolArray]] = {
    "gate": find_glass_by_regions,
    "gabor": find_glass_by_gabor,
}


FINEST_UM_PER_PX = 0.5
"""Finer images are downsampled to this pixel size, at which a nucleus is about 12 pixels wide."""
COARSEST_UM_PER_PX = 4.0
"""At a coarser pixel size the smallest nucleus is under one pixel."""
MAX_AREA_MM2 = 400
DENSITY_CELL_UM, DENSITY_WINDOW_UM = 4, 50
ASSUMED_STAINS = StainProfile(tuple(REFERENCE_STAIN_VECTORS.tolist()), (2.2, 2.0))
"""The fallback when no estimator separates the stains. Its high eosin maximum keeps dense stroma out of the nuclei."""


@dataclass(frozen=True, eq=False)
class TissueMap:
    """Nuclear and glass masks at `um_per_px`, which span an image of `shape` at `frame_um_per_px`."""

    nuclei: BoolArray
    glass: BoolArray
    um_per_px: float
    shape: Shape
    frame_um_per_px: float

    def density(self, window_um: float = DENSITY_WINDOW_UM) -> Float32Array:
        """Return the nuclear area fraction, from 0 to 1, in a sliding square of `window_um`, on a 4 µm grid."""
        cells = downsample_to_cells(
            self.nuclei * np.uint8(255), scale_shape(self.nuclei.shape, self.um_per_px / DENSITY_CELL_UM)
        )
        return compute_local_mean(
            np.divide(cells, 255, dtype=np.float32), 2 * int(window_um / DENSITY_CELL_UM / 2) + 1
        ).clip(0, 1)


def map_tissue(pixels: UInt8Array, um_per_px: float, glass: GlassMethod = "gate") -> TissueMap:
    """Normalize (H, W, 3) RGB `pixels` by SCAN, and segment the nuclei and, by the method `glass`, the glass.

    Raise FrozenReadError if `um_per_px` exceeds `COARSEST_UM_PER_PX` or the area exceeds `MAX_AREA_MM2`.
    """
    shape = pixels.shape[:2]
    if um_per_px > COARSEST_UM_PER_PX:
        raise FrozenReadError(
            f"Nuclei need {COARSEST_UM_PER_PX:g} µm/px or finer, and this frame is {um_per_px:.3g}. "
            "Go to a higher power, or check the calibration."
        )
    if shape[0] * shape[1] * (um_per_px / 1000) ** 2 > MAX_AREA_MM2:
        raise FrozenReadError(f"The frame covers more than {MAX_AREA_MM2} mm². Export a smaller region.")
    map_um_per_px = max(um_per_px, FINEST_UM_PER_PX)
    if map_um_per_px > um_per_px:
        pixels = resize_image(pixels, scale_shape(shape, um_per_px / map_um_per_px))
    white_point = estimate_white_point(pixels)
    glass_mask = GLASS_FINDERS[glass](pixels, map_um_per_px, white_point)
    stains = estimate_scan(pixels, white_point) or estimate_stains(pixels, white_point) or ASSUMED_STAINS
    return TissueMap(
        find_nuclei(recolor_to_target(pixels, white_point, stains, TARGET), map_um_per_px, ~glass_mask),
        glass_mask,
        map_um_per_px,
        shape,
        um_per_px,
    )
