"""Conversion between a slide's full-resolution pixels and the reduced grid on which it is labelled and measured."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frozenread.frames.geometry import Box, Point
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.typing import Shape

MAX_FULL_MASK_PIXELS = 250_000_000
"""Up to this size, the largest image that is decoded whole, a mask is given at full resolution."""


@dataclass(frozen=True)
class WorkingGrid:
    """An image of `source_shape` and `source_um_per_px` (None if unknown), reduced by the integer `downsample`."""

    source_shape: Shape
    source_um_per_px: float | None
    downsample: int

    @property
    def shape(self) -> Shape:
        return compute_grid_shape(self.source_shape, self.downsample)

    @property
    def um_per_px(self) -> float | None:
        return self.source_um_per_px and self.source_um_per_px * self.downsample

    @property
    def mask_downsample(self) -> int:
        """Full-resolution pixels for each pixel of an exported mask."""
        return 1 if math.prod(self.source_shape) <= MAX_FULL_MASK_PIXELS else self.downsample

    def enlarge_box(self, box: Box) -> Box:
        """Return the full-resolution box of `box`, which is on this grid."""
        return box.scale(self.downsample) & Box.from_shape(self.source_shape)

    def reduce_box(self, box: Box) -> Box:
        """Return the smallest box on this grid that covers the full-resolution `box`."""
        return box.rescale((self.downsample,) * 2, (1, 1)) & Box.from_shape(self.shape)

    def enlarge_point(self, point: Point) -> Point:
        """Return the full-resolution x and y of `point`, which is on this grid."""
        return point[0] * self.downsample, point[1] * self.downsample

    def reduce_point(self, point: Point) -> Point:
        """Return the x and y on this grid of the full-resolution `point`."""
        return point[0] / self.downsample, point[1] / self.downsample

    def to_mask_grid[T: np.generic](self, image: NDArray[T]) -> NDArray[T]:
        """Return `image`, of `shape`, on the grid of `mask_downsample`, by repeating its pixels."""
        if self.mask_downsample == self.downsample:
            return image
        return sample_nearest(image, Box.from_shape(self.source_shape), 1 / self.downsample)


def sample_nearest[T: np.generic](image: NDArray[T], box: Box, step: float) -> NDArray[T]:
    """Return `box` of a grid whose pixels are `step` pixels of the 2D `image`. Beyond `image`, its edge is repeated."""
    rows, columns = (
        ((np.arange(span.start, span.stop) + 0.5) * step).astype(np.intp).clip(0, side - 1)
        for span, side in zip(box.slices, image.shape, strict=True)
    )
    return image[rows[:, None], columns] if step >= 1 else image.take(rows, axis=0).take(columns, axis=1)
