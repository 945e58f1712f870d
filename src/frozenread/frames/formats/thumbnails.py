"""Detection, by content, of reduced copies that a multi-page file does not flag as such."""

from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from frozenread.frames.formats.container import ImageEntry
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.typing import UInt8Array

_COMPARISON_SIZE_PX = 64
"""Longer side of the compared images: coarse enough to average out compression, fine enough to show the tissue."""
_MIN_CORRELATION = 0.95
_INTERPOLATIONS = (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT, cv2.INTER_LINEAR, cv2.INTER_AREA)


def remove_thumbnails(images: list[ImageEntry]) -> list[ImageEntry]:
    """Return `images` without those that are a reduced copy of a larger one.

    Size alone cannot tell a thumbnail from another field, so an image is decoded and compared with the nearest larger
    image on each side, and with the first. Nothing is decoded when all sizes are equal.

    Parameters
    ----------
    images : list of ImageEntry
        The frames of one file, in file order.
    """

    @lru_cache(maxsize=3)
    def decode_gray(index: int) -> UInt8Array:
        return cast(UInt8Array, cv2.cvtColor(images[index].decode().pixels, cv2.COLOR_RGB2GRAY))

    def is_thumbnail(index: int) -> bool:
        larger = [other for other, image in enumerate(images) if image.pixel_count > images[index].pixel_count]
        preceding = [other for other in larger if other < index]
        candidates = dict.fromkeys(preceding[-1:] + larger[len(preceding) :][:1] + larger[:1])
        return any(_is_reduced_copy(decode_gray(index), decode_gray(other)) for other in candidates)

    return [image for index, image in enumerate(images) if not is_thumbnail(index)]


def _is_reduced_copy(small: UInt8Array, large: UInt8Array) -> bool:
    """Return True if the grey image `small` is `large` resized, either stretched or centred between padding."""
    height, width = scale_shape(large.shape, min(small.shape[0] / large.shape[0], small.shape[1] / large.shape[1]))
    top, left = (small.shape[0] - height) // 2, (small.shape[1] - width) // 2
    return any(
        _compute_correlation(
            region, cast(UInt8Array, cv2.resize(large, region.shape[::-1], interpolation=interpolation))
        )
        >= _MIN_CORRELATION
        for region in (small, small[top : top + height, left : left + width])
        for interpolation in _INTERPOLATIONS
    )


def _compute_correlation(first: UInt8Array, second: UInt8Array) -> float:
    """Return the Pearson correlation of two images of one shape, after downsampling; 0 if either is constant."""
    shape = scale_shape(first.shape, min(1, _COMPARISON_SIZE_PX / max(first.shape)))
    values = np.stack([resize_image(first, shape).ravel(), resize_image(second, shape).ravel()])
    return float(np.corrcoef(values[0], values[1])[0, 1]) if np.ptp(values, axis=1).all() else 0.0
