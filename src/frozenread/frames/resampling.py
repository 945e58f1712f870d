"""Resizing of images, label maps and masks."""

from typing import cast

import cv2
import numpy as np

from frozenread.typing import BoolArray, Shape, UInt8Array


def scale_shape(shape: Shape, factor: float) -> Shape:
    """Return `shape` multiplied by `factor` and rounded, with sides of at least 1."""
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def resize_image(image: UInt8Array, shape: Shape) -> UInt8Array:
    """Resize the (H, W[, C]) `image` to `shape`, with area averaging to downsample and bilinear interpolation to
    upsample.
    """
    height, width = shape
    # INTER_AREA is several times faster at integer factors, so the last step, a factor below 2, is bilinear.
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = cast(UInt8Array, cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return cast(UInt8Array, cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR))


def resize_labels(labels: UInt8Array, shape: Shape) -> UInt8Array:
    """Resize the (H, W) `labels` to `shape` by nearest-neighbour interpolation at pixel centres."""
    return cast(UInt8Array, cv2.resize(labels, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))


def resize_mask(mask: BoolArray, shape: Shape) -> BoolArray:
    """Resize the (H, W) boolean `mask` to `shape` by nearest-neighbour interpolation at pixel centres."""
    return resize_labels(mask.view(np.uint8), shape).view(np.bool_)
