"""Decoding of mask files to their stored values, without interpreting them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.container import MAX_MEGAPIXELS
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.typing import Shape, UInt8Array

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_NOISE = 64
"""Upper bound of the ringing around an edge, in 8-bit levels."""
_JPEG_MIN_CHROMA = 24
_EDGE_KERNEL = np.ones((5, 5), np.uint8)
"""An opening with this kernel removes the transition band of a blurred or antialiased edge."""


@dataclass(frozen=True, eq=False)
class DecodedMask:
    values: NDArray[Any]
    """(H, W) numbers or palette indices, or (H, W, 4) uint8 RGBA."""
    palette: UInt8Array | None = None
    """(N, 4) RGBA."""
    is_inverted: bool = False
    """Whether 0 is displayed as white, so that the stored and displayed polarities disagree."""
    software: str = ""


def decode_mask(path: Path, shape: Shape | None) -> DecodedMask:
    """Decode the mask at `path`, which must have `shape` if that is given.

    The format is detected from the content. The message of a `FrozenReadError` omits the file name.
    """
    try:
        with path.open("rb") as file:
            signature = file.read(4)
        if signature in _TIFF_SIGNATURES:
            return _decode_tiff(path, shape)
        if signature == b"\x93NUM":
            return DecodedMask(_read_single_plane(np.load(path, mmap_mode="r"), shape))
        if signature == b"\x89HDF":
            return _decode_hdf5(path, shape)
        if signature == b"Iout":
            raise FrozenReadError("is an ImageJ ROI; use Edit > Selection > Create Mask and save the mask as TIFF.")
        return _decode_with_pillow(path, shape)
    except FrozenReadError, MemoryError:
        raise
    except Image.DecompressionBombError:
        raise FrozenReadError(f"is larger than {MAX_MEGAPIXELS} megapixels.") from None
    except UnidentifiedImageError:
        raise FrozenReadError("is not a mask image; save it as PNG or TIFF.") from None
    except Exception as error:  # Each codec raises its own exception types for invalid data.
        cause = getattr(error, "strerror", None) or "it is damaged or incomplete"
        raise FrozenReadError(f"could not be read: {cause}.") from error


def _validate_shape(actual: tuple[int, ...], expected: Shape | None, plane_count: int = 1) -> None:
    if plane_count > 1 or len(actual) != 2:
        raise FrozenReadError("holds several planes or channels; save one mask to a file.")
    height, width = actual
    if height * width > MAX_MEGAPIXELS * 1e6:
        raise FrozenReadError(f"is larger than {MAX_MEGAPIXELS} megapixels.")
    if expected is not None and (height, width) != tuple(expected):
        raise FrozenReadError(f"is {width} × {height} pixels, but the frame is {expected[1]} × {expected[0]}.")


def _read_single_plane(array: Any, shape: Shape | None) -> NDArray[Any]:
    """Load a lazy `array` as (H, W), dropping the singleton axes that ilastik and napari add."""
    plane_shape = array.shape if array.ndim == 2 else tuple(size for size in array.shape if size != 1)
    _validate_shape(plane_shape, shape)
    if array.dtype.kind not in "biuf":
        raise FrozenReadError(f"holds values of type {array.dtype}; a mask holds whole numbers.")
    return np.array(array).reshape(plane_shape)


def _decode_hdf5(path: Path, shape: Shape | None) -> DecodedMask:
    import h5py

    with h5py.File(path) as file:
        if "exported_data" not in file:
            raise FrozenReadError("has no dataset named exported_data, as ilastik writes; save the mask as TIFF.")
        return DecodedMask(_read_single_plane(file["exported_data"], shape))


def _decode_tiff(path: Path, shape: Shape | None) -> DecodedMask:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        plane_count = sum(series.size for series in tiff.series if not series.keyframe.is_reduced) // page.size
        _validate_shape((page.imagelength, page.imagewidth), shape, plane_count)
        if page.samplesperpixel > 1:
            return _decode_with_pillow(path, shape)
        palette = None
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and (colormap := page.colormap) is not None:
            rgb = colormap.T >> (8 if colormap.max() > 255 else 0)
            palette = np.column_stack([rgb, np.full(len(rgb), 255)]).astype(np.uint8)
        # ImageJ's binary masks store the foreground as 255 with either lookup table.
        is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and not tiff.is_imagej
        return DecodedMask(page.asarray(), palette, is_inverted, page.software)


def _decode_with_pillow(path: Path, shape: Shape | None) -> DecodedMask:
    with Image.open(path) as image:
        _validate_shape((image.height, image.width), shape, getattr(image, "n_frames", 1))
        software = str(image.info.get("Software", ""))
        if image.format == "JPEG":
            return DecodedMask(_remove_jpeg_noise(np.asarray(image.convert("RGB"))))
        if image.mode == "P":
            indices = np.asarray(image)
            image.apply_transparency()
            palette = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
            return DecodedMask(indices, np.pad(palette, ((0, 256 - len(palette)), (0, 0))), software=software)
        is_multichannel = len(image.getbands()) > 1
        return DecodedMask(np.asarray(image.convert("RGBA") if is_multichannel else image), software=software)


def remove_edge_band(region: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the (H, W) `region` without the parts that are as narrow as a blurred edge."""
    return cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_OPEN, _EDGE_KERNEL) > 0


def _remove_jpeg_noise(rgb: UInt8Array) -> UInt8Array:
    """Return the mask before compression: (H, W) gray levels, or (H, W, 4) RGBA with two colors."""
    brightest = rgb.max(axis=2)
    is_colored = remove_edge_band(brightest - rgb.min(axis=2) > _JPEG_MIN_CHROMA)
    if is_colored.any():
        return _quantize_color_jpeg(rgb, is_colored)
    if (brightest - rgb.min(axis=2) > _JPEG_NOISE).any():
        raise FrozenReadError("is a JPEG with colored regions too small to recover; save the mask as PNG.")
    return _quantize_gray_jpeg(brightest)


def _quantize_color_jpeg(rgb: UInt8Array, is_colored: NDArray[np.bool_]) -> UInt8Array:
    if is_colored.mean() > 0.99:
        raise FrozenReadError("has no black or white background; it is not a mask.")
    color = np.median(rgb[is_colored], axis=0).astype(np.uint8)
    background = np.full(3, 255 if np.median(rgb[~is_colored]) > 127 else 0, np.uint8)
    to_color, to_background = (
        (np.maximum(rgb, center) - np.minimum(rgb, center)).sum(axis=2, dtype=np.uint16)
        for center in (color, background)
    )
    is_other_color = np.minimum(to_color, to_background) > _JPEG_NOISE
    if remove_edge_band(is_other_color).any() or is_other_color.mean() > 0.25:
        raise FrozenReadError("is not a mask of one color on black or white; save a mask with more classes as PNG.")
    palette = np.array([[*background, 255], [*color, 255]], np.uint8)
    return palette[(to_color < to_background).view(np.uint8)]


def _quantize_gray_jpeg(grays: UInt8Array) -> UInt8Array:
    dark, bright = grays < _JPEG_NOISE, grays > 255 - _JPEG_NOISE
    if dark.all() and grays.any():
        raise FrozenReadError("is a JPEG too dark to tell labels from noise; save the mask as PNG.")
    between = remove_edge_band(~dark & ~bright)
    off_gray = np.abs(grays[between].astype(int) - NOT_ASSESSED) > _JPEG_NOISE / 4
    if off_gray.sum() > off_gray.size / 10 or (not dark.any() and np.ptp(grays) > _JPEG_NOISE and not between.any()):
        raise FrozenReadError("has many shades, as a photograph has; it is not a mask.")
    quantized = np.where(grays > NOT_ASSESSED, np.uint8(CANCER), np.uint8(NOT_CANCER))
    quantized[between] = NOT_ASSESSED
    return quantized
