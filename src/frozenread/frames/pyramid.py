"""Resampling of any region of a stored resolution onto a global output grid, in bounded memory."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol, cast

import cv2
import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import DecodedImage, intersect_coverage
from frozenread.frames.geometry import Box
from frozenread.frames.resampling import scale_shape
from frozenread.typing import BoolArray, Float32Array, Shape, UInt8Array

_BLOCK_PX = 1024
_CACHE_BYTES = 128 << 20
# Sample positions are multiples of 1/32 px. Bilinear weights are then exact in float32, whatever the window's origin.
_SUBPIXEL_STEPS = 32


class Level(Protocol):
    """One stored resolution of an image."""

    @property
    def shape(self) -> Shape: ...

    @property
    def downsample(self) -> tuple[float, float]:
        """Full-resolution pixels for each of this level's, down and across."""

    def read_window(self, box: Box, reduction: int) -> DecodedImage:
        """Return `box` of this level averaged over squares of `reduction` px, a power of two. It may be a view."""


@dataclass(frozen=True)
class ArrayLevel:
    """A full-resolution image in memory."""

    image: DecodedImage
    downsample = (1.0, 1.0)

    @property
    def shape(self) -> Shape:
        return self.image.pixels.shape[0], self.image.pixels.shape[1]

    def read_window(self, box: Box, reduction: int) -> DecodedImage:
        return reduce_image(crop_image(self.image, box.scale(reduction)), reduction)


class TileCache:
    """A thread-safe LRU cache of decoded tiles, bounded in bytes. The newest tile is kept whatever its size."""

    def __init__(self) -> None:
        self._tiles: OrderedDict[Hashable, DecodedImage] = OrderedDict()
        self._byte_count = 0
        self._lock = threading.Lock()

    def get_or_decode(self, key: Hashable, decode: Callable[[], DecodedImage]) -> DecodedImage:
        with self._lock:
            if key in self._tiles:
                self._tiles.move_to_end(key)
                return self._tiles[key]
        tile = decode()
        with self._lock:
            if self._tiles.setdefault(key, tile) is tile:
                self._byte_count += _count_bytes(tile)
            while self._byte_count > _CACHE_BYTES and len(self._tiles) > 1:
                self._byte_count -= _count_bytes(self._tiles.popitem(last=False)[1])
        return tile

    def clear(self) -> None:
        with self._lock:
            self._tiles.clear()
            self._byte_count = 0


@dataclass(frozen=True, eq=False)
class TiledLevel:
    """A level that is decoded one tile at a time.

    `decode_tile(box, reduction)` returns the tile that covers `box`, in this level's pixels, reduced as by
    `reduce_image`. Boxes at the right and bottom edges are clipped to `shape`.
    """

    shape: Shape
    downsample: tuple[float, float]
    tile_shape: Shape
    decode_tile: Callable[[Box, int], DecodedImage]
    cache: TileCache

    def read_window(self, box: Box, reduction: int) -> DecodedImage:
        # A tile is reduced on its own only by a factor that keeps its origin on the reduced grid.
        tiled_sides = [tile for tile, side in zip(self.tile_shape, self.shape, strict=True) if tile < side]
        tile_reduction = math.gcd(reduction, *tiled_sides)
        if tile_reduction == reduction:
            return self._assemble_tiles(box, reduction)
        remainder = reduction // tile_reduction
        grid = Box.from_shape(_divide_shape(self.shape, tile_reduction))
        block_px = max(1, 2 * _BLOCK_PX // remainder)

        def read_block(block: Box) -> DecodedImage:
            return reduce_image(self._assemble_tiles(block.scale(remainder) & grid, tile_reduction), remainder)

        return assemble_blocks(box, (block_px, block_px), read_block)

    def _assemble_tiles(self, box: Box, reduction: int) -> DecodedImage:
        height, width = _divide_shape(self.tile_shape, reduction)
        tile_height, tile_width = self.tile_shape

        def read_block(block: Box) -> DecodedImage:
            row, column = block.top // height, block.left // width
            top, left = row * tile_height, column * tile_width
            tile_box = Box(top, left, top + tile_height, left + tile_width) & Box.from_shape(self.shape)
            tile = self.cache.get_or_decode(
                (id(self), row, column, reduction), lambda: self.decode_tile(tile_box, reduction)
            )
            top, left = row * height, column * width
            return crop_image(tile, Box(block.top - top, block.left - left, block.bottom - top, block.right - left))

        return assemble_blocks(box, (height, width), read_block)


def compute_grid_shape(shape: Shape, downsample: float) -> Shape:
    """Return the height and width of an image of `shape` at `downsample`, which must be finite and at least 1."""
    if not 1 <= downsample < math.inf:
        raise FrozenReadError(f"downsample must be a finite number of at least 1, not {downsample}.")
    return scale_shape(shape, 1 / downsample)


def resample_region(level: Level, shape: Shape, box: Box, downsample: float) -> DecodedImage:
    """Read `box` at `downsample`, as `ImageSource.read_region` specifies, from one `level` of an image.

    `shape` is the image's full-resolution shape. The level is halved by area averaging while it is at least twice as
    fine as the output, and then sampled bilinearly.
    """
    grid = Box.from_shape(compute_grid_shape(shape, downsample))
    if min(box.shape) < 0:
        raise FrozenReadError(f"box must have top <= bottom and left <= right, not {box}.")
    steps = [downsample / factor for factor in level.downsample]
    reduction = 1 << max(0, math.floor(math.log2(min(steps))))
    height, width = _divide_shape(level.shape, reduction)

    def read_block(block: Box) -> DecodedImage:
        top, bottom, rows = _compute_positions(block.top, block.bottom, steps[0] / reduction, height)
        left, right, columns = _compute_positions(block.left, block.right, steps[1] / reduction, width)
        window = level.read_window(Box(top, left, bottom, right), reduction)
        if steps[0] == steps[1] == reduction and window.pixels.shape[:2] == block.shape:
            return window
        maps = np.tile(columns, (len(rows), 1)), np.repeat(rows[:, None], len(columns), axis=1)
        return _transform_image(
            window, lambda values: cv2.remap(values, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        )

    pixels, coverage = assemble_blocks(box, (_BLOCK_PX, _BLOCK_PX), read_block, grid)
    if coverage is not None:
        whiten_unscanned(pixels, coverage)
    return DecodedImage(pixels, coverage)


def whiten_unscanned(pixels: UInt8Array, coverage: BoolArray) -> None:
    """Set the contiguous (H, W, 3) `pixels` to white, in place, where `coverage` is False."""
    if pixels.size:  # several times faster than boolean indexing
        cv2.copyTo(np.full_like(pixels, 255), (~coverage).view(np.uint8), pixels)


def assemble_blocks(
    box: Box, block_shape: Shape, read_block: Callable[[Box], DecodedImage], bounds: Box | None = None
) -> DecodedImage:
    """Build `box` from `read_block` of each part of ``box.split(block_shape)``. Area outside `bounds` is uncovered."""
    inner = box if bounds is None else box & bounds
    pixels = np.empty((*box.shape, 3), np.uint8)
    coverage = None if inner == box else np.zeros(box.shape, np.bool_)
    for block in inner.split(block_shape):
        image = read_block(block)
        pixels[block.get_slices_in(box)] = image.pixels
        if coverage is None and image.coverage is not None:
            coverage = np.ones(box.shape, np.bool_)
        if coverage is not None:
            coverage[block.get_slices_in(box)] = True if image.coverage is None else image.coverage
    return DecodedImage(pixels, intersect_coverage(coverage))


def crop_image(image: DecodedImage, box: Box) -> DecodedImage:
    """Return a view of `box` of `image`."""
    return DecodedImage(image.pixels[box.slices], None if image.coverage is None else image.coverage[box.slices])


def reduce_image(image: DecodedImage, reduction: int) -> DecodedImage:
    """Average `image` over squares of `reduction` px, a power of two. The shape is rounded up."""
    for _ in range(reduction.bit_length() - 1):
        image = _transform_image(image, _halve_array)
    return image


def create_unscanned_image(shape: Shape) -> DecodedImage:
    """Return a white image of `shape` with no coverage."""
    return DecodedImage(np.full((*shape, 3), 255, np.uint8), np.zeros(shape, np.bool_))


def _halve_array(values: UInt8Array) -> cv2.typing.MatLike:
    bottom, right = values.shape[0] % 2, values.shape[1] % 2
    if bottom and not right and len(values) > 1:  # avoids a padded copy of the whole array
        return np.concatenate([_halve_array(values[:-1]), _halve_array(values[-1:])])
    padded = cv2.copyMakeBorder(values, 0, bottom, 0, right, cv2.BORDER_REPLICATE) if bottom or right else values
    return cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _transform_image(image: DecodedImage, transform: Callable[[UInt8Array], cv2.typing.MatLike]) -> DecodedImage:
    """Apply a linear `transform`; an output pixel is covered only if all of its inputs are."""
    coverage = None if image.coverage is None else transform(image.coverage.view(np.uint8) * np.uint8(255)) == 255
    return DecodedImage(cast(UInt8Array, transform(image.pixels)), coverage)


def _compute_positions(start: int, stop: int, step: float, length: int) -> tuple[int, int, Float32Array]:
    """Return the span of the `length` input pixels that outputs `start` to `stop` need, and their positions in it."""
    centers = (np.arange(start, stop) + 0.5) * step - 0.5
    positions = np.clip(np.rint(centers * _SUBPIXEL_STEPS) / _SUBPIXEL_STEPS, 0, length - 1)
    first = math.floor(positions[0])
    return first, math.ceil(positions[-1]) + 1, (positions - first).astype(np.float32)


def _divide_shape(shape: Shape, divisor: int) -> Shape:
    return -(-shape[0] // divisor), -(-shape[1] // divisor)


def _count_bytes(image: DecodedImage) -> int:
    return sum(array.nbytes for array in image if array is not None)
