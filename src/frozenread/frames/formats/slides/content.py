"""What each slide decoder returns, and the helpers that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from frozenread.frames.conversion import DecodedImage, Samples, convert_samples
from frozenread.frames.formats.container import EXPORT_REGION_HINT, UnsupportedImageError
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import Level, create_unscanned_image
from frozenread.typing import BoolArray, Shape

MAX_SLIDE_SIDE_PX = 1_000_000
MAX_SLIDE_GIGAPIXELS = 100
"""A whole 75 × 25 mm glass slide at 0.14 µm/px."""
VIRTUAL_TILE_SHAPE = (512, 512)
"""The unit of caching for decoders that read arbitrary regions."""


@dataclass(frozen=True, eq=False)
class TileCoverage:
    """`written` is False for each full-resolution tile of `tile_shape` that the file lacks."""

    written: BoolArray
    tile_shape: Shape

    def compute_mask(self, box: Box, downsample: float) -> BoolArray:
        """Return the mask of the pixels of `box`, on the grid of `downsample`, that overlap no missing tile."""
        missing = ~self.written
        for axis, (start, stop) in enumerate([(box.top, box.bottom), (box.left, box.right)]):
            edges = np.arange(start, stop + 1) * downsample / self.tile_shape[axis]
            first = np.floor(edges[:-1]).astype(int).clip(0, missing.shape[axis])
            last = np.ceil(edges[1:]).astype(int).clip(0, missing.shape[axis])
            counts = np.cumulative_sum(missing, axis=axis, dtype=np.int32, include_initial=True)
            missing = counts.take(last, axis) > counts.take(first, axis)
        return ~missing


@dataclass(frozen=True)
class SlideContent:
    """The tissue image of a slide file. `levels` runs from full resolution to the coarsest."""

    levels: Sequence[Level]
    um_per_px: float | None
    scale_confirmed: bool
    icc_profile: bytes | None = None
    tile_coverage: TileCoverage | None = None
    """Applied to every level, because writers paint missing tiles as glass in the reduced ones."""


def check_slide_size(shape: Shape) -> None:
    """Raise if a slide of `shape` is empty (ValueError) or exceeds the size limits (`UnsupportedImageError`)."""
    height, width = shape
    if min(shape) < 1:
        raise ValueError(f"the slide's shape is {shape}")
    if max(shape) > MAX_SLIDE_SIDE_PX or height * width > MAX_SLIDE_GIGAPIXELS * 1e9:
        limit = f"{MAX_SLIDE_GIGAPIXELS} gigapixels or {MAX_SLIDE_SIDE_PX:,} pixels a side"
        raise UnsupportedImageError(
            f"is {width:,} × {height:,} pixels, over the limit of {limit}; {EXPORT_REGION_HINT}"
        )


def convert_tile(samples: Samples, bits: int | None = None, *, premultiplied: bool = False) -> DecodedImage:
    """Convert (H, W, C) `samples` of depth `bits`, with `premultiplied` or straight alpha, as `convert_samples` does.

    Unlike there, a uniform and fully transparent tile counts as unscanned.
    """
    if samples.shape[2] in (2, 4) and not samples[..., -1].any() and (samples == samples[0, 0]).all():
        return create_unscanned_image((samples.shape[0], samples.shape[1]))
    return convert_samples(samples, bits, premultiplied=premultiplied)
