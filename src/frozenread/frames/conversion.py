"""Conversion of arrays of any bit depth and channel layout to 8-bit RGB."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from frozenread.errors import FrozenReadError
from frozenread.typing import BoolArray, Shape, UInt8Array

Samples = NDArray[Any]
"""(H, W) or (H, W, channels) values as they were stored."""

_BAND_PIXELS = 1 << 19
_SAMPLED_PIXEL_COUNT = 1 << 14
_CAMERA_BITS = (8, 10, 12, 14, 16, 32)
# 8-bit values that were scaled up to a greater bit depth are multiples of these steps.
_BITS_BY_QUANTIZATION_STEP = {4: 10, 16: 12, 64: 14, 256: 16, 257: 16}
# Filtering and flat-field correction can leave float values above their nominal white level.
_FLOAT_OVERSHOOT = 1.5
# Alpha below 90% counts as missing data, because compositing on white fades the stain.
_MIN_COVERED_ALPHA = 230


class DecodedImage(NamedTuple):
    """(H, W, 3) 8-bit RGB `pixels`, and an (H, W) `coverage` that is False where data is missing (None if nowhere)."""

    pixels: UInt8Array
    coverage: BoolArray | None = None


def iterate_row_bands(shape: Shape) -> Iterator[slice]:
    """Yield row slices of about 0.5 megapixels that cover an image of `shape`, to bound temporary memory."""
    row_count = max(1, _BAND_PIXELS // shape[1])
    return (slice(top, min(top + row_count, shape[0])) for top in range(0, shape[0], row_count))


def to_rgb(samples: Samples, bits: int | None = None, *, premultiplied: bool = False) -> UInt8Array:
    """Return the (H, W, 3) uint8 pixels of ``convert_samples(samples, bits, premultiplied=premultiplied)``.

    Contiguous 8-bit RGB `samples` are returned without a copy.
    """
    return convert_samples(samples, bits, premultiplied=premultiplied).pixels


def convert_samples(samples: Samples, bits: int | None = None, *, premultiplied: bool = False) -> DecodedImage:
    """Convert an array to 8-bit RGB, and find the pixels that hold no data.

    Parameters
    ----------
    samples : (H, W) or (H, W, C) array
        Grey or RGB values of any numeric type, with an optional alpha channel last.
    bits : int, optional
        Bit depth of the values. Estimated from the values by default.
    premultiplied : bool
        Whether the colour channels are already multiplied by alpha.

    Returns
    -------
    DecodedImage
        Transparent and NaN pixels are white and not covered. A constant, straight alpha channel is ignored.
    """
    samples = samples[..., None] if samples.ndim == 2 else samples
    if samples.ndim != 3 or samples.shape[2] > 4 or not samples.size or samples.dtype.kind not in "buif":
        raise FrozenReadError(f"An array of {samples.dtype} shaped {samples.shape} is not a grey or RGB picture.")
    channels = samples.shape[2]
    values = to_uint8(samples, bits)
    has_nan = samples.dtype.kind == "f" and np.isnan(samples.min())  # far quicker than building the mask
    coverage = intersect_coverage(~np.isnan(samples).any(axis=2)) if has_nan else None
    if channels == 3:
        return DecodedImage(values, coverage)
    if channels == 4:
        pixels = cast(UInt8Array, cv2.cvtColor(values, cv2.COLOR_RGBA2RGB))
    else:
        pixels = cast(UInt8Array, cv2.cvtColor(values[..., 0], cv2.COLOR_GRAY2RGB))
    if channels > 1:
        opaque = _composite_on_white(pixels, to_uint8(samples[..., -1:], bits), premultiplied)
        coverage = intersect_coverage(coverage, opaque)
    return DecodedImage(pixels, coverage)


def intersect_coverage(*masks: BoolArray | None) -> BoolArray | None:
    """Return the intersection of the (H, W) `masks`, where None stands for complete coverage, in the result too."""
    partial_masks = [mask for mask in masks if mask is not None and not mask.all()]
    return reduce(np.logical_and, partial_masks) if partial_masks else None


def add_alpha(pixels: UInt8Array, coverage: BoolArray | None) -> UInt8Array:
    """Return (H, W, 3) `pixels` as RGBA that is transparent outside `coverage`, or unchanged if that is None."""
    return pixels if coverage is None else np.dstack([pixels, coverage.astype(np.uint8) * np.uint8(255)])


def convert_ycbcr_to_rgb(values: UInt8Array) -> UInt8Array:
    """Convert (H, W, 3) full-range BT.601 YCbCr `values`, as in JPEG, to RGB."""
    return cast(UInt8Array, cv2.cvtColor(values[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB))


def validate_bit_depth(samples: Samples, declared_bits: int | None) -> int | None:
    """Return `declared_bits` if it is below the container's depth and the integer `samples` fit in it, else None.

    Writers declare the container's depth by default, and some declare the sensor's depth for left-aligned values.
    """
    if not declared_bits or samples.dtype.kind not in "ui" or not 0 < declared_bits < 8 * samples.itemsize:
        return None
    container_white = np.iinfo(samples.dtype).max  # the value of a scale bar or of opaque alpha
    maximum = samples.max()
    if maximum == container_white:
        maximum = samples.max(initial=0, where=samples < container_white)
    return declared_bits if maximum < 2**declared_bits else None


def to_uint8(samples: Samples, bits: int | None = None) -> UInt8Array:
    """Convert (H, W, C) `samples` of depth `bits` (estimated if None) to a contiguous uint8 array."""
    if samples.dtype == np.uint8 and bits in (None, 8):
        return _interleave_channels(samples)
    bits = bits or estimate_bit_depth(samples[..., : 3 if samples.shape[2] >= 3 else 1])
    values = np.empty(samples.shape, np.uint8)
    for rows in iterate_row_bands(samples.shape[:2]):
        values[rows] = _reduce_bit_depth(samples[rows], bits)
    return values


def _interleave_channels(samples: UInt8Array) -> UInt8Array:
    if samples.flags.c_contiguous or not samples[..., 0].flags.c_contiguous:
        return np.ascontiguousarray(samples)
    # Several times faster than NumPy's copy.
    return cast(UInt8Array, cv2.merge(list(np.moveaxis(samples, 2, 0))))


def estimate_bit_depth(samples: Samples) -> int:
    """Estimate the sensor's bit depth from (H, W, C) `samples`; return 1 for values from 0 to 1.

    The sensor's depth is usually smaller than that of the array's dtype.
    """
    if samples.dtype == np.bool_:
        return 1
    stride = max(1, int((samples.shape[0] * samples.shape[1] / _SAMPLED_PIXEL_COUNT) ** 0.5))
    values = samples[::stride, ::stride].ravel()
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
        white_level = float(np.percentile(values, 99.9)) / _FLOAT_OVERSHOOT if values.size else 0
        return next((bits for bits in (1, *_CAMERA_BITS) if white_level <= 2**bits - 1), 32)
    # Scale bars and missing tiles have the dtype's maximum value, regardless of the sensor's depth.
    container_white = np.iinfo(values.dtype).max
    unclipped = values[(values > 0) & (values < container_white)]
    if not unclipped.size:
        return int(container_white).bit_length()
    required_bits = max(
        int(unclipped.max()).bit_length(), _BITS_BY_QUANTIZATION_STEP.get(int(np.gcd.reduce(unclipped)), 0)
    )
    return next((bits for bits in _CAMERA_BITS if required_bits <= bits), 64)


def _reduce_bit_depth(samples: Samples, bits: int) -> Samples:
    """Keep the top 8 of `bits` bits, which exactly inverts both shifting and bit replication of 8-bit values."""
    if samples.dtype == np.uint16 and bits >= 8:
        # The same shift in one pass: the offset turns OpenCV's rounding into flooring.
        scale = 2.0 ** (8 - bits)
        return cv2.convertScaleAbs(samples, alpha=scale, beta=(scale - 1) / 2).reshape(samples.shape)
    if samples.dtype.kind in "ui" and bits >= 8:
        return np.asarray(np.clip(samples >> (bits - 8), 0, 255))
    values = np.multiply(samples, 255 / (2**bits - 1) if bits < 8 else 1, dtype=np.float32)
    values = np.rint(values, out=values) * np.float32(2.0 ** min(0, 8 - bits))
    return np.fmax(np.fmin(values, 255, out=values), 0, out=values)  # fmin maps NaN (missing data) to white


def _composite_on_white(pixels: UInt8Array, alpha: UInt8Array, premultiplied: bool) -> BoolArray | None:
    """Composite `pixels` on white in place, and return the mask of opaque pixels (None if `alpha` is unused)."""
    # Cameras and screen captures fill an unused fourth channel with a constant, often 0.
    if alpha.min() == alpha.max() and not premultiplied:
        return None
    for rows in iterate_row_bands(pixels.shape[:2]):
        opacity = cv2.cvtColor(alpha[rows], cv2.COLOR_GRAY2RGB)
        covered = pixels[rows] if premultiplied else cv2.multiply(pixels[rows], opacity, scale=1 / 255)
        pixels[rows] = cv2.add(covered, cv2.bitwise_not(opacity))
    return alpha[..., 0] >= _MIN_COVERED_ALPHA


def orient_pixels(pixels: UInt8Array, orientation: int) -> UInt8Array:
    """Rotate and flip (H, W[, C]) `pixels` according to the EXIF or TIFF `orientation` tag (1 to 8)."""
    if orientation in (5, 6, 7, 8):
        pixels = cast(UInt8Array, cv2.transpose(pixels))
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cast(UInt8Array, cv2.flip(pixels, flip))


def apply_orientation(image: DecodedImage, orientation: int) -> DecodedImage:
    """Apply an EXIF `orientation` (1 to 8) to both the pixels and the coverage of `image`."""
    coverage = (
        None if image.coverage is None else orient_pixels(image.coverage.view(np.uint8), orientation).view(np.bool_)
    )
    return DecodedImage(orient_pixels(image.pixels, orientation), coverage)
