"""A microscope field held in memory, with its pixel size."""

from dataclasses import dataclass

import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import DecodedImage, Samples, convert_samples
from frozenread.frames.geometry import Box
from frozenread.frames.pixel_size import check_pixel_size
from frozenread.frames.pyramid import ArrayLevel, resample_region
from frozenread.typing import BoolArray, Shape, UInt8Array


@dataclass(frozen=True, eq=False)
class Frame:
    """An in-memory `ImageSource`. `pixels` is (H, W, 3) uint8 RGB; `um_per_px` is None if the pixel size is unknown."""

    pixels: UInt8Array
    um_per_px: float | None = None
    name: str = ""
    synthetic: bool = False
    stored_views: tuple[UInt8Array, UInt8Array] | None = None
    """Two stain-normalised images of the same shape that a data set supplies, for models that take them as input."""
    coverage: BoolArray | None = None
    """(H, W), False where the source has no data (transparency, NaN, a missing tile); None when it is complete."""
    scale_confirmed: bool = True
    """False when `um_per_px` may be a placeholder that uncalibrated software wrote."""

    def __post_init__(self) -> None:
        pixels = self.pixels
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise FrozenReadError(f"A frame needs 8-bit RGB pixels (H, W, 3), not {pixels.dtype} {pixels.shape}.")
        if self.coverage is not None and (self.coverage.dtype != np.bool_ or self.coverage.shape != self.shape):
            found = f"{self.coverage.dtype} {self.coverage.shape}"
            raise FrozenReadError(f"coverage must be a bool array of shape {self.shape}, not {found}.")
        check_pixel_size(self.um_per_px)

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def levels(self) -> tuple[float, ...]:
        return (1.0,)

    def read_region(self, box: Box, downsample: float = 1.0) -> DecodedImage:
        """Return a copy of `box` on the grid of `downsample`, as `ImageSource.read_region` specifies."""
        return resample_region(ArrayLevel(DecodedImage(self.pixels, self.coverage)), self.shape, box, downsample)


def convert_array_to_frame(samples: Samples, name: str = "", *, synthetic: bool = False) -> Frame:
    """Build a frame of unknown pixel size from an array, such as a napari layer's plane or a pasted image.

    Parameters
    ----------
    samples : (H, W) or (H, W, C) array
        Grey or RGB values of any numeric type, with an optional straight alpha channel last.
    name : str
        Display name of the frame.
    synthetic : bool
        Whether the image is generated rather than captured.

    Returns
    -------
    Frame
        Its `coverage` is False where `samples` is transparent or NaN.
    """
    pixels, coverage = convert_samples(samples)
    return Frame(pixels, None, name, synthetic, coverage=coverage)
