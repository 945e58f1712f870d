"""Hamamatsu, 3DHISTECH, Leica, Ventana, Philips and DICOM slides, through OpenSlide."""

import math
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from openslide import OpenSlide

from frozenread.frames.conversion import DecodedImage
from frozenread.frames.formats.container import ProgressReader
from frozenread.frames.formats.slides.content import VIRTUAL_TILE_SHAPE, SlideContent, check_slide_size, convert_tile
from frozenread.frames.geometry import Box
from frozenread.frames.pixel_size import convert_spacing, is_scale_confirmed
from frozenread.frames.pyramid import TileCache, TiledLevel, reduce_image

_ZERO_TAIL_BYTES = 4096


def open_vendor_slide(path: Path, source: ProgressReader, cache: TileCache, resources: ExitStack) -> SlideContent:
    """Open the scanned bounds of `path`, which is open as `source`, until `resources` is closed.

    Decoded tiles are kept in `cache`.
    """
    slide = resources.enter_context(OpenSlide(path))
    properties = slide.properties
    left, top = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    width = int(properties.get("openslide.bounds-width", slide.dimensions[0]))
    height = int(properties.get("openslide.bounds-height", slide.dimensions[1]))
    check_slide_size((height, width))

    def decode_tile(level: int, downsample: float, box: Box, reduction: int) -> DecodedImage:
        location = left + round(box.left * downsample), top + round(box.top * downsample)
        return reduce_image(convert_tile(np.asarray(slide.read_region(location, level, box.shape[::-1]))), reduction)

    # Windows gives a copy its full size at once, filled with zeros, which uncompressed tiles decode as black.
    source.seek(max(0, source.size - _ZERO_TAIL_BYTES))
    has_zero_tail = not any(source.read())
    levels = []
    for index, downsample in enumerate(slide.level_downsamples):
        shape = max(1, math.floor(height / downsample)), max(1, math.floor(width / downsample))
        decode = partial(decode_tile, index, downsample)
        last_pixel = decode(Box(shape[0] - 1, shape[1] - 1, *shape), 1)  # raises if its tile is truncated
        if has_zero_tail and not last_pixel.pixels.any():
            raise EOFError("the last tile is not written yet")
        levels.append(TiledLevel(shape, (downsample, downsample), VIRTUAL_TILE_SHAPE, decode, cache))
    um_per_px = convert_spacing(properties.get("openslide.mpp-x", ""), properties.get("openslide.mpp-y", ""), "µm")
    profile = slide.color_profile
    return SlideContent(levels, um_per_px, is_scale_confirmed(um_per_px), profile.tobytes() if profile else None)
