"""Saving of an image of any size as a pyramidal OME-TIFF."""

import math
import uuid
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tifffile import TiffWriter

from frozenread.atomic_io import make_directory, write_atomically
from frozenread.frames.geometry import Box
from frozenread.frames.pixel_size import SOFTWARE_NAME, is_scale_confirmed
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.source import ImageSource
from frozenread.typing import ProgressCallback, UInt8Array

OME_SUFFIXES = (".ome.tif", ".ome.tiff")
_TILE_PX = 512
_BUFFER_BYTES = 32 << 20


def write_ome_tiff(path: Path, source: ImageSource, progress: ProgressCallback | None = None) -> None:
    """Save `source` atomically to `path` as a tiled, lossless RGBA pyramid, one tile at a time.

    Area without coverage is white and transparent. `progress` receives the completed fraction, 0 to 1.
    """
    level_count = 1 + max(1, math.ceil(math.log2(max(source.shape) / _TILE_PX)))
    grids = [Box.from_shape(compute_grid_shape(source.shape, 1 << level)) for level in range(level_count)]
    total_pixels, written_pixels = sum(math.prod(grid.shape) for grid in grids), 0

    def iterate_tiles(level: int) -> Iterator[UInt8Array]:
        nonlocal written_pixels
        for box in grids[level].split((_TILE_PX, _TILE_PX)):
            pixels, coverage = source.read_region(box, 1 << level)
            tile = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), np.uint8)
            if coverage is not None:
                tile[..., 3] = coverage.view(np.uint8) * np.uint8(255)
            written_pixels += math.prod(box.shape)
            if progress:
                progress(written_pixels / total_pixels)
            yield tile

    # The default UUID is of version 1, which holds the computer's MAC address.
    metadata: dict[str, object] = {"axes": "YXS", "UUID": str(uuid.uuid4())}
    # A file can mark only the placeholder value as unconfirmed, so any other unconfirmed size is omitted.
    if source.um_per_px is not None and (source.scale_confirmed or not is_scale_confirmed(source.um_per_px)):
        metadata |= {"PhysicalSizeX": source.um_per_px, "PhysicalSizeY": source.um_per_px}
    make_directory(path.parent)
    with write_atomically(path) as temporary_path, TiffWriter(temporary_path, bigtiff=True, ome=True) as writer:
        for level, grid in enumerate(grids):
            writer.write(
                iterate_tiles(level),
                shape=(*grid.shape, 4),
                dtype=np.uint8,
                photometric="rgb",
                extrasamples=["unassalpha"],
                tile=(_TILE_PX, _TILE_PX),
                compression="zlib",
                compressionargs={"level": 1},
                predictor=True,
                buffersize=_BUFFER_BYTES,
                subifds=None if level else level_count - 1,
                subfiletype=1 if level else 0,
                software=SOFTWARE_NAME if source.scale_confirmed else None,
                metadata=None if level else metadata,
            )
