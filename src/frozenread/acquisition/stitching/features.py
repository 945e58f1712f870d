"""Reduction of a camera frame to the small images that registration and compositing use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import cv2
import numpy as np

from frozenread.acquisition.stitching.transforms import FloatArray, make_transform
from frozenread.frames.conversion import DecodedImage
from frozenread.frames.pyramid import reduce_image
from frozenread.typing import Float32Array, Shape, UInt8Array

MIN_WORKING_PX = 230
"""A frame is halved while the geometric mean of its sides stays above this. The result is the *working image*."""
CELL_PX = 8
"""Working pixels for each cell of the colour and sharpness maps."""
TEXTURE_ZERO = 128
_TEXTURE_GAIN = 48
_BAND_SIGMAS_PX = (0.8, 2.5)
_MIN_CONTRAST = 0.006
"""RMS of the band-passed log intensity above which a pixel is textured. Sensor noise on glass gives about 0.002."""
_MAX_DUST_AREA_PX = 1200
"""A smaller textured component may be dust in the optics, which does not move with the slide."""
_MIN_DUST_DENSITY, _DUST_MADS = 0.05, 6.5
"""A static spot is dust if its log intensity is low by both this value and this many median absolute deviations."""
_DARK_LEVEL = 40
_CORNER_FRACTION, _FIELD_FRACTION = 0.12, 0.5
"""Fractions of the peak brightness: below the first a corner is unlit, and above the second a pixel is in the field."""
_FIELD_STOP_MARGIN_PX = 4
_CLIPPED_LEVEL = 252
_SHARPNESS_FLOOR = 0.015
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 8)


@dataclass(frozen=True, eq=False)
class FrameFeatures:
    """The working image of one frame. Masks are uint8, 0 or 255."""

    shape: Shape
    """Height and width of the full-resolution frame."""
    reduction: float
    """Full-resolution pixels for each working pixel."""
    green: UInt8Array
    field: UInt8Array | None
    """Mask of the pixels inside the eyepiece's field stop that hold data; None if all do."""
    texture: UInt8Array
    """Band-passed, contrast-normalised log intensity, which is `TEXTURE_ZERO` outside `tissue`."""
    tissue: UInt8Array

    @cached_property
    def to_frame(self) -> FloatArray:
        """Transform from working pixel indices to frame coordinates."""
        return make_transform(self.reduction, (self.reduction - np.array(self.shape[::-1])) / 2)

    @cached_property
    def coarse(self) -> UInt8Array:
        """`texture` at half size, for the search over all translations."""
        return halve_image(self.texture)

    @property
    def tissue_fraction(self) -> float:
        """Textured fraction of the field, 0 to 1."""
        field_area = self.tissue.size if self.field is None else cv2.countNonZero(self.field)
        return cv2.countNonZero(self.tissue) / max(1, field_area)

    def shrink(self, factor: float) -> FrameFeatures:
        """Return the features that an objective of `factor` times lower magnification would give."""

        def resize(image: UInt8Array) -> UInt8Array:
            return cast(UInt8Array, cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA))

        field = None if self.field is None else threshold_mask(resize(self.field))
        return extract_features(resize(self.green), field, self.shape, self.reduction * factor)


def choose_reduction(shape: Shape) -> int:
    """Return the power of two that reduces a frame of `shape` to its working image."""
    return 1 << max(0, math.floor(math.log2(math.sqrt(shape[0] * shape[1]) / MIN_WORKING_PX)))


def halve_image(image: UInt8Array) -> UInt8Array:
    return reduce_image(DecodedImage(image), 2).pixels


def threshold_mask(mask: cv2.typing.MatLike) -> UInt8Array:
    """Return 255 where an interpolated `mask` is still 255, and 0 elsewhere."""
    return cast(UInt8Array, cv2.threshold(mask, 254, 255, cv2.THRESH_BINARY)[1])


def is_dark(working: UInt8Array) -> bool:
    """Return True if the RGB `working` image has no light, as while the nosepiece turns."""
    return bool((working[::4, ::4] > _DARK_LEVEL).mean() < 0.02)


def find_field(working: DecodedImage) -> UInt8Array | None:
    """Return the mask of the RGB `working` image that is covered and inside the field stop, or None if all is."""
    pixels, coverage = working
    field = None if coverage is None else coverage.view(np.uint8) * np.uint8(255)
    corners = pixels[[1, 1, -2, -2], [1, -2, 1, -2]].max(axis=1)
    peak = float(pixels[::8, ::8].max())
    if (corners < _CORNER_FRACTION * peak).sum() >= 2:
        lit = (pixels.max(axis=2) > _FIELD_FRACTION * peak).view(np.uint8)
        # Opening removes a caption or a reflection in the surround. The hull restores dark tissue and ink.
        points = cv2.findNonZero(cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)))
        inside = np.zeros_like(lit)
        if points is not None:
            cv2.fillConvexPoly(inside, cv2.convexHull(points), (255,))
        inside = cast(UInt8Array, cv2.erode(inside, np.ones((2 * _FIELD_STOP_MARGIN_PX + 1,) * 2, np.uint8)))
        field = inside if field is None else field & inside
    return field


def extract_features(green: UInt8Array, field: UInt8Array | None, shape: Shape, reduction: float) -> FrameFeatures:
    """Compute the texture and tissue mask of a working image's `green` channel. See `FrameFeatures` for the rest."""
    log_intensity = cv2.LUT(green, _LOG_TABLE)
    if field is None:
        fine, broad = (cv2.GaussianBlur(log_intensity, (0, 0), sigma) for sigma in _BAND_SIGMAS_PX)
        band = fine - broad
    else:  # normalised convolution, so that the field stop leaves no edge
        weight = (field > 0).astype(np.float32)
        fine, broad = (
            cv2.GaussianBlur(log_intensity * weight, (0, 0), sigma) / (cv2.GaussianBlur(weight, (0, 0), sigma) + 1e-6)
            for sigma in _BAND_SIGMAS_PX
        )
        band = (fine - broad) * weight
    contrast = cv2.sqrt(cv2.max(cv2.blur(band * band, (7, 7)), 0.0))
    textured = (contrast > _MIN_CONTRAST).view(np.uint8)
    tissue = textured * np.uint8(255)
    contours, _ = cv2.findContours(textured, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    max_dust_area = min(_MAX_DUST_AREA_PX, green.size / 50)
    cv2.drawContours(tissue, [each for each in contours if cv2.contourArea(each) < max_dust_area], -1, (0,), cv2.FILLED)
    if field is not None:
        tissue &= field
    normalized = cv2.divide(band, contrast + 2 * _MIN_CONTRAST)
    texture = np.full_like(green, TEXTURE_ZERO)
    cv2.copyTo(cv2.convertScaleAbs(normalized, alpha=_TEXTURE_GAIN, beta=TEXTURE_ZERO), tissue, texture)
    return FrameFeatures(shape, reduction, green, field, texture, tissue)


def measure_colors(working: UInt8Array, field: UInt8Array | None) -> Float32Array:
    """Return the (rows, columns, 3) log intensity of the RGB `working` image's cells; NaN where unlit or clipped."""
    cells = reduce_image(DecodedImage(working, None if field is None else field > 0), CELL_PX)
    colors = cv2.GaussianBlur(np.log(cells.pixels.clip(1), dtype=np.float32), (3, 3), 0)
    invalid = cells.pixels.max(axis=2) > _CLIPPED_LEVEL
    if cells.coverage is not None:
        invalid |= cv2.dilate((~cells.coverage).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    colors[invalid] = np.nan
    return cast(Float32Array, colors)


def measure_sharpness(green: UInt8Array, reduction: int, field: UInt8Array | None) -> Float32Array:
    """Return the log of the relative Laplacian magnitude in each cell. Only values of the same tissue are comparable.

    `green` is the green channel at `reduction` times the resolution of the working image, whose mask is `field`.
    """
    laplacian = cv2.convertScaleAbs(cv2.Laplacian(green, cv2.CV_16S), alpha=2)
    detail, level = (
        reduce_image(DecodedImage(each), reduction).pixels for each in (cast(UInt8Array, laplacian), green)
    )
    if field is not None:
        detail, level = detail & field, level & field
    detail_cells, level_cells = (
        cv2.GaussianBlur(reduce_image(DecodedImage(each), CELL_PX).pixels.astype(np.float32), (5, 5), 0)
        for each in (detail, level)
    )
    return cast(Float32Array, np.log(detail_cells / (2 * level_cells + 1) + np.float32(_SHARPNESS_FLOOR)))


def find_dust(greens: Sequence[UInt8Array]) -> UInt8Array:
    """Return the mask of dark spots that stay in place in `greens`, working images of different tissue."""
    logs = [cv2.LUT(green, _LOG_TABLE) for green in greens]
    bands = [cv2.GaussianBlur(each, (0, 0), 1) - cv2.blur(each, (25, 25)) for each in logs]
    static = np.median(bands, axis=0)
    static -= np.median(static)
    is_dust = static < -max(_MIN_DUST_DENSITY, _DUST_MADS * float(np.median(np.abs(static))))
    return cast(UInt8Array, cv2.dilate(is_dust.view(np.uint8) * np.uint8(255), np.ones((9, 9), np.uint8)))


def sample_map(values: Float32Array | UInt8Array, points: FloatArray, shape: Shape, step: float) -> Float32Array:
    """Interpolate `values`, a map with `step` px between samples of a frame of `shape`, at frame coordinates.

    `points` is (N, 2) with N under 32,767, or (H, W, 2); the result has the same leading dimensions.
    """
    positions = (points * (1 / step) + (np.array(shape[::-1]) / (2 * step) - 0.5)).astype(np.float32)
    sampled = cv2.remap(
        values, positions.reshape(-1, *positions.shape[-2:]), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(sampled, np.float32).reshape(*points.shape[:-1], *values.shape[2:])
