"""Constructed sections, and a model for which their painted deposits are cancer."""

from functools import cache

import cv2
import numpy as np

from frozenread import Frame, Reader
from frozenread.frames.practice import WHITE_POINT, load_practice_frame
from frozenread.frames.resampling import resize_image
from frozenread.models.manifest import Tiling
from tests.support.models import write_model

UM_PER_PX = 1.0
SHAPE = 1800, 2803
EDGE_X = 2400
"""The tissue fills the image to the left of this column."""
DEPOSIT_GAIN = (0.4, 0.35, 0.65)


class ArraySource:
    """An `ImageSource` that is not a `Frame`, and records the boxes and downsample factors that it is asked for."""

    def __init__(self, pixels, um_per_px=UM_PER_PX, coverage=None):
        self._frame = Frame(pixels, um_per_px, "section", coverage=coverage)
        self.requests = []

    def __getattr__(self, name):
        return getattr(self._frame, name)

    def read_region(self, box, downsample=1.0):
        self.requests.append((box, downsample))
        return self._frame.read_region(box, downsample)


@cache
def get_liver():
    """Return the drawn liver at 1 µm/px, stained lightly so that the model marks none of it."""
    transmittance = resize_image(load_practice_frame().pixels[:, 150:650], (518, 250)) / WHITE_POINT
    return (transmittance**0.55 * WHITE_POINT).clip(0, 255).astype(np.uint8)


def make_section(*deposits):
    """Return 4.3 mm² of liver beside glass, with `deposits` as (x, y, width, height) in pixels of 1 µm."""
    liver = get_liver()
    pixels = np.pad(liver, [(0, SHAPE[0] - liver.shape[0]), (0, SHAPE[1] - liver.shape[1]), (0, 0)], "symmetric")
    pixels[:, EDGE_X:] = WHITE_POINT
    for x, y, width, height in deposits:
        region = pixels[y : y + height, x : x + width]
        region[:] = region * DEPOSIT_GAIN
    return pixels


def blur_region(pixels, rows, columns):
    pixels[rows, columns] = cv2.GaussianBlur(pixels, (0, 0), 6)[rows, columns]
    return pixels


def make_section_reader(directory, **fields):
    """Return a reader with the default model's 6.4 µm cells, for which red under 150 is cancer."""
    tiling = Tiling(cell=1, stride=1, tile=768, margin=8)
    return Reader(write_model(directory, **{"um_per_px": 6.4, "tiling": tiling} | fields), "cpu")
