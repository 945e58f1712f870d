"""Conversion between NumPy arrays and QImage."""

from typing import cast

import cv2
import numpy as np
from qtpy.QtGui import QImage

from frozenread.typing import UInt8Array


def convert_array_to_qimage(pixels: UInt8Array) -> QImage:
    """Return a copy of (H, W, 3) uint8 RGB `pixels` as a QImage."""
    height, width = pixels.shape[:2]
    return QImage(np.ascontiguousarray(pixels).data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def convert_qimage_to_rgba(image: QImage) -> UInt8Array:
    """Return a copy of `image` as an (H, W, 4) RGBA array with straight alpha."""
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    rows = np.frombuffer(cast(bytes, image.constBits()), np.uint8).reshape(image.height(), -1, 4)
    return rows[:, : image.width()].copy()


def convert_qimage_to_array(image: QImage) -> UInt8Array:
    """Return a copy of the opaque `image` as an (H, W, 3) uint8 RGB array."""
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    rows = np.frombuffer(cast(bytes, image.constBits()), np.uint8).reshape(image.height(), -1, 4)
    return cast(UInt8Array, cv2.cvtColor(rows[:, : image.width()], cv2.COLOR_BGRA2RGB))
