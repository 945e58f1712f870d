"""Conversion from ICC profiles and CMYK to sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from frozenread.frames.conversion import DecodedImage, iterate_row_bands
from frozenread.typing import UInt8Array


def to_srgb(values: UInt8Array, profile: bytes | None) -> UInt8Array:
    """Convert `values` from the ICC `profile` (None if untagged) to (H, W, 3) uint8 sRGB.

    `values` is either (H, W, 3) RGB, which is modified in place, or (H, W, 4) CMYK.
    """
    mode = "RGB" if values.shape[2] == 3 else "CMYK"
    transform = _build_transform(profile, mode) if profile else None
    if mode == "RGB" and transform is None:
        return values
    pixels = values if mode == "RGB" else np.empty((*values.shape[:2], 3), np.uint8)
    for rows in iterate_row_bands(values.shape[:2]):
        pixels[rows] = _apply_transform(values[rows], mode, transform)
    return pixels


def apply_profile(image: DecodedImage, profile: bytes | None) -> DecodedImage:
    """Convert the RGB or CMYK pixels of `image` from the ICC `profile` to sRGB, keeping the coverage."""
    return DecodedImage(to_srgb(image.pixels, profile), image.coverage)


def _apply_transform(values: UInt8Array, mode: str, transform: ImageCms.ImageCmsTransform | None) -> UInt8Array:
    image = Image.frombytes(mode, values.shape[1::-1], values.tobytes())
    return np.asarray(transform.apply(image) if transform else image.convert("RGB"))


@lru_cache(maxsize=4)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if `profile` is sRGB, or is damaged or not for `mode`; image viewers ignore such profiles too."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        # sRGB profiles differ in rounding. Treating them as the identity keeps a tagged copy equal to its original.
        colors = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
        if np.abs(_apply_transform(colors, mode, transform).astype(int) - colors).max() <= 2:
            return None
    return transform
