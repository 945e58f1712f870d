"""Label values, and label images stored as immutable compressed tiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import imagecodecs
import numpy as np

from frozenread.frames.geometry import Box, Point, Region
from frozenread.typing import BoolArray, Shape, UInt8Array

NOT_CANCER = 0
NOT_ASSESSED = 128
CANCER = 255

UNREVIEWED = 254
"""Internal to an annotation: cancer copied from the map, which the user has neither accepted nor rejected."""


TILE_SIDE_PX = 256
"""Part of the stored label format."""


class Tile(NamedTuple):
    data: bytes
    """One byte for a uniform tile; otherwise its pixels, compressed with Zstandard."""
    unreviewed: bool

    @classmethod
    def from_array(cls, pixels: UInt8Array) -> Tile:
        raw = pixels.tobytes()
        data = raw[:1] if pixels.min() == pixels.max() else imagecodecs.zstd_encode(raw, level=1)
        return cls(bytes(data), UNREVIEWED in raw)

    def to_array(self, shape: Shape) -> UInt8Array:
        if len(self.data) == 1:
            return np.full(shape, self.data[0], np.uint8)
        return np.frombuffer(imagecodecs.zstd_decode(self.data), np.uint8).reshape(shape)


_BLANK_TILE = Tile(b"\0", False)


@dataclass(frozen=True)
class TiledLabels:
    """An immutable, thread-safe label image. Reading or painting a region costs time proportional to its area."""

    shape: Shape
    tiles: tuple[Tile, ...]

    @classmethod
    def from_array(cls, labels: UInt8Array) -> TiledLabels:
        shape = labels.shape[0], labels.shape[1]
        return cls(
            shape,
            tuple(Tile.from_array(labels[box.slices]) for _, box in _iter_tile_boxes(Box.from_shape(shape), shape)),
        )

    @classmethod
    def from_model_map(cls, labels: UInt8Array) -> TiledLabels:
        """Convert the model's (H, W) `labels`, with CANCER replaced by UNREVIEWED."""
        return cls.from_array(labels - (labels == CANCER).view(np.uint8) * np.uint8(CANCER - UNREVIEWED))

    @classmethod
    def make_blank(cls, shape: Shape) -> TiledLabels:
        return cls(shape, (_BLANK_TILE,) * (-(-shape[0] // TILE_SIDE_PX) * -(-shape[1] // TILE_SIDE_PX)))

    @property
    def unreviewed(self) -> bool:
        return any(tile.unreviewed for tile in self.tiles)

    def to_array(self, box: Box | None = None, step: int = 1) -> UInt8Array:
        """Return a new array of every `step`th pixel of `box`, which lies in the image and defaults to all of it."""
        box = box or Box.from_shape(self.shape)
        labels = np.zeros([-(-side // step) for side in box.shape], np.uint8)
        for index, tile_box in _iter_tile_boxes(box, self.shape):
            if self.tiles[index].data != b"\0":
                rows, columns = (tile_box & box).get_slices_in(box)
                top, left = -(-rows.start // step), -(-columns.start // step)
                overlap = Box(box.top + top * step, box.left + left * step, box.bottom, box.right) & tile_box
                pixels = self.tiles[index].to_array(tile_box.shape)[overlap.get_slices_in(tile_box)][::step, ::step]
                labels[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return labels

    def get_value(self, point: Point) -> int | None:
        """Return the label at `point`, (x, y) in pixels, or None outside the image."""
        return (
            int(self.to_array(Box.from_points([point]))[0, 0])
            if Box.from_shape(self.shape).contains_point(point)
            else None
        )

    def paint_region(self, region: Region, value: int) -> TiledLabels:
        tiles = list(self.tiles)
        for index, tile_box in _iter_tile_boxes(region.box, self.shape):
            overlap = tile_box & region.box
            mask = region.mask[overlap.get_slices_in(region.box)]
            if mask.any():
                pixels = tiles[index].to_array(tile_box.shape).copy()
                np.copyto(pixels[overlap.get_slices_in(tile_box)], np.uint8(value), where=mask)
                tiles[index] = Tile.from_array(pixels)
        return TiledLabels(self.shape, tuple(tiles))

    def accept_unreviewed(self) -> TiledLabels:
        """Return a copy with UNREVIEWED replaced by CANCER."""
        tile_boxes = _iter_tile_boxes(Box.from_shape(self.shape), self.shape)
        tiles = (
            Tile.from_array(as_cancer(tile.to_array(tile_box.shape))) if tile.unreviewed else tile
            for tile, (_, tile_box) in zip(self.tiles, tile_boxes, strict=True)
        )
        return TiledLabels(self.shape, tuple(tiles))

    def merge_with(self, other: TiledLabels) -> TiledLabels:
        """Return the pixelwise maximum with `other`: cancer outranks not assessed, which outranks not cancer."""
        tiles = (
            other_tile if tile == _BLANK_TILE else _combine_tiles(tile, other_tile, box.shape, np.maximum)
            for tile, other_tile, box in self._pair_tiles(other)
        )
        return TiledLabels(self.shape, tuple(tiles))

    def subtract_covered(self, other: TiledLabels) -> TiledLabels:
        """Return these labels where they outrank `other`, and not cancer elsewhere."""
        tiles = (
            _BLANK_TILE
            if tile in (other_tile, _BLANK_TILE)
            else _combine_tiles(tile, other_tile, box.shape, lambda first, second: first * (first > second))
            for tile, other_tile, box in self._pair_tiles(other)
        )
        return TiledLabels(self.shape, tuple(tiles))

    def _pair_tiles(self, other: TiledLabels) -> Iterator[tuple[Tile, Tile, Box]]:
        for index, box in _iter_tile_boxes(Box.from_shape(self.shape), self.shape):
            yield self.tiles[index], other.tiles[index], box


def _combine_tiles(
    first: Tile, second: Tile, shape: Shape, combine: Callable[[UInt8Array, UInt8Array], UInt8Array]
) -> Tile:
    """Return `first` itself when `combine` changes nothing, so that equality never depends on the compressor."""
    if second in (first, _BLANK_TILE):
        return first
    pixels = first.to_array(shape)
    combined = combine(pixels, second.to_array(shape))
    return first if np.array_equal(combined, pixels) else Tile.from_array(combined)


def is_cancer(labels: UInt8Array) -> BoolArray:
    """Return the mask of `labels` that is CANCER or UNREVIEWED."""
    return labels >= UNREVIEWED


def as_cancer(labels: UInt8Array) -> UInt8Array:
    """Return a copy of `labels` with UNREVIEWED replaced by CANCER."""
    return labels | is_cancer(labels).view(np.uint8)  # UNREVIEWED is CANCER without its lowest bit.


def _iter_tile_boxes(box: Box, shape: Shape) -> Iterator[tuple[int, Box]]:
    """Yield the index and the box of each tile that intersects `box`, in an image of `shape`."""
    if not all(box.shape):
        return
    column_count = -(-shape[1] // TILE_SIDE_PX)
    for top in range(box.top - box.top % TILE_SIDE_PX, box.bottom, TILE_SIDE_PX):
        for left in range(box.left - box.left % TILE_SIDE_PX, box.right, TILE_SIDE_PX):
            tile_box = Box(top, left, min(top + TILE_SIDE_PX, shape[0]), min(left + TILE_SIDE_PX, shape[1]))
            yield top // TILE_SIDE_PX * column_count + left // TILE_SIDE_PX, tile_box
