"""Superpixels: small regions of similar color, for labelling a gland with one click (Sitnik et al. 2021).

scikit-image segments a downsampled image, and a watershed refines the borders at full resolution.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from frozenread.frames.geometry import Box, Point, Region, find_connected_region
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.typing import BoolArray, Shape, UInt8Array

LabelImage = NDArray[np.int32]

_COARSE_WIDTH_PX = 8
"""A superpixel's width in the downsampled image: enough to follow a contour. The cost is quadratic in it."""
_MAX_COARSE_PIXELS = 2_000_000
"""Bounds the segmentation time, which raises the minimum superpixel size of a large image."""
_MAX_REFINED_PIXELS = 25_000_000
"""Bounds memory: a larger image is refined on a strided subsample."""


class Method(StrEnum):
    SLIC = "SLIC"
    WATERSHED = "Watershed"
    QUICKSHIFT = "Quickshift"
    FELZENSZWALB = "Felzenszwalb"


@dataclass(frozen=True, eq=False)
class Superpixels:
    shape: Shape
    label_image: LabelImage
    """The superpixel label of every `step`th pixel of the image."""
    step: int

    def select_along_line(self, start: Point, end: Point) -> Iterator[Region]:
        """Yield once each superpixel that the segment from `start` to `end`, (x, y) in pixels, crosses."""
        visited: list[Region] = []
        bounds = Box.from_shape(self.shape)
        for x, y in np.linspace(start, end, math.ceil(math.dist(start, end)) + 1).tolist():
            if bounds.contains_point((x, y)) and not any(region.contains_point((x, y)) for region in reversed(visited)):
                visited.append(self._get_region_at((x, y)))
                yield visited[-1]

    def find_borders(self, box: Box, step: int) -> BoolArray:
        """Return the mask of superpixel borders, sampled at every `step`th pixel of `box`."""
        return _find_border_mask(self._get_labels_in(box, step))

    def _get_region_at(self, point: Point) -> Region:
        label = self._get_labels_in(Box.from_points([point]))
        return find_connected_region(point, self.shape, lambda box: self._get_labels_in(box) == label, diagonal=True)

    def _get_labels_in(self, box: Box, step: int = 1) -> LabelImage:
        if self.step == 1:
            return self.label_image[box.slices][::step, ::step]
        rows, columns = np.arange(box.top, box.bottom, step), np.arange(box.left, box.right, step)
        return self.label_image[np.ix_(rows // self.step, columns // self.step)]


def find_superpixels(pixels: UInt8Array, size_px: int, method: Method = Method.SLIC) -> Superpixels:
    """Segment the (H, W, 3) RGB `pixels` by `method` into superpixels about `size_px` wide."""
    shape = pixels.shape[0], pixels.shape[1]
    area = math.prod(shape)
    downsample = max(2, size_px / _COARSE_WIDTH_PX, math.sqrt(area / _MAX_COARSE_PIXELS))
    downsampled = resize_image(pixels, scale_shape(shape, 1 / downsample))
    coarse = _segment_image(downsampled, max(5, size_px / downsample), method).astype(np.int32) + 1
    step = math.ceil(math.sqrt(area / _MAX_REFINED_PIXELS))
    return Superpixels(shape, _refine_borders(coarse, np.ascontiguousarray(pixels[::step, ::step])), step)


def _segment_image(image: UInt8Array, width_px: float, method: Method) -> LabelImage:
    """Segment `image`. The constants give regions about `width_px` wide on the practice frame."""
    from skimage import segmentation

    count = max(1, round(image.shape[0] * image.shape[1] / width_px**2))
    lab = cv2.cvtColor(cv2.GaussianBlur(image, (0, 0), 0.8).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    match method:
        case Method.SLIC:
            # slic scales its input to the range 0 to 1, and compactness is in Lab's units.
            compactness = 12 / max(1.0, float(np.ptp(lab)))
            label_image = segmentation.slic(lab, count, compactness=compactness, max_num_iter=5, convert2lab=False)
        case Method.WATERSHED:
            gradient = np.linalg.norm(cv2.morphologyEx(lab, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), axis=2)
            label_image = segmentation.watershed(gradient, markers=count, compactness=10 / width_px)
        case Method.QUICKSHIFT:
            label_image = segmentation.quickshift(
                lab, 0.3, max(1, width_px / 8), 0.8 * width_px, convert2lab=False, rng=0
            )
        case Method.FELZENSZWALB:
            label_image = segmentation.felzenszwalb(image, scale=width_px**2 / 3, min_size=round(width_px**2 / 3))
    return cast(LabelImage, label_image)


def _refine_borders(coarse: LabelImage, pixels: UInt8Array) -> LabelImage:
    """Upsample the `coarse` labels to the shape of `pixels`, and snap their borders to the nearest color edge."""
    size = pixels.shape[1], pixels.shape[0]
    beside_border = _find_border_mask(coarse) | _find_border_mask(coarse[::-1, ::-1])[::-1, ::-1]
    label_image = cv2.resize(np.where(beside_border, 0, coarse), size, interpolation=cv2.INTER_NEAREST_EXACT)
    cv2.watershed(cv2.blur(pixels, (3, 3)), label_image)
    # cv2.watershed writes -1 on its ridge lines and on the image border.
    neighbours = cv2.dilate(label_image.astype(np.float32), np.ones((3, 3), np.uint8))
    np.copyto(label_image, neighbours, casting="unsafe", where=label_image < 0)
    return cast(LabelImage, label_image)


def _find_border_mask(label_image: LabelImage) -> BoolArray:
    """Return the mask of pixels whose lower or right neighbour has another label."""
    border = np.zeros(label_image.shape, np.bool_)
    border[:-1] = label_image[:-1] != label_image[1:]
    border[:, :-1] |= label_image[:, :-1] != label_image[:, 1:]
    return border
