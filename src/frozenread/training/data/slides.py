"""Whole slides in a data set, as field-sized tiles of their labelled regions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.slides.reader import is_slide, open_slide
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.resampling import resize_mask
from frozenread.frames.source import ImageSource
from frozenread.labels.io.geojson import read_geojson_classes
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.training.loop import map_in_threads
from frozenread.typing import BoolArray, Shape, UInt8Array

TILE_PX, TILE_UM_PER_PX = 512, 1.25
CELLS_PER_TILE = 16
"""Tissue and regions are located on a grid of this many cells along each side of a tile."""
MAX_TISSUE_TRANSMITTANCE = 0.85
MIN_TISSUE_FRACTION = 0.05


@dataclass(frozen=True)
class SlideTile(Sample):
    """A tile of a benign region, or of a region that contains cancer but has no pixel labels."""

    box: Box = field(kw_only=True)
    """Pixels of the slide downsampled by `downsample`."""
    downsample: float = field(kw_only=True)
    region: BoolArray = field(kw_only=True, compare=False)
    """(CELLS_PER_TILE, CELLS_PER_TILE): the part of the tile that lies in the labelled region."""

    def load(self) -> tuple[Frame, UInt8Array]:
        slide = _open_cached_slide(self.image, self.um_per_px)
        assert slide.um_per_px is not None
        frame = Frame(slide.read_region(self.box, self.downsample).pixels, slide.um_per_px * self.downsample)
        labels = np.full(frame.shape, NOT_ASSESSED, np.uint8)
        if not self.cancer:
            labels[resize_mask(self.region, frame.shape)] = NOT_CANCER
        return frame, labels


class _CellGrid(NamedTuple):
    shape: Shape
    """The slide's, at full resolution."""
    downsample: float


def expand_slides(samples: Iterable[Sample]) -> list[Sample]:
    """Return `samples` with each whole slide replaced by the `SlideTile` samples that contain labelled tissue.

    A slide's `mask` is a GeoJSON file whose polygons outline benign and cancer regions; tissue outside them is not
    used. Without a mask, the slide must be labelled benign, and all of its tissue is used.
    """
    groups = map_in_threads(lambda sample: [*_iterate_tiles(sample)] if is_slide(sample.image) else [sample], samples)
    return [tile for group in groups for tile in group]


@lru_cache(maxsize=4)
def _open_cached_slide(path: Path, um_per_px: float | None) -> ImageSource:
    return open_slide(path, um_per_px)


def _iterate_tiles(sample: Sample) -> Iterator[SlideTile]:
    try:
        slide = _open_cached_slide(sample.image, sample.um_per_px)
        if slide.um_per_px is None:
            raise FrozenReadError(f"{sample.image.name} has no pixel size; give a um_per_px column or --um-per-px.")
        downsample = max(1, TILE_UM_PER_PX / slide.um_per_px)
        cell_downsample = downsample * TILE_PX / CELLS_PER_TILE
        labels = _load_region_labels(sample, _CellGrid(slide.shape, cell_downsample))
    except FrozenReadError as error:
        raise FrozenReadError(f"{sample.location}: {error}") from error
    overview, coverage = slide.read_region(Box.from_shape(labels.shape), cell_downsample)
    scanned = overview if coverage is None else overview[coverage][None]
    is_tissue = (overview < MAX_TISSUE_TRANSMITTANCE * estimate_brightest_color(scanned)).any(axis=2)
    bottom, right = (-side % CELLS_PER_TILE for side in labels.shape)
    labels = np.pad(labels, ((0, bottom), (0, right)), constant_values=NOT_ASSESSED)
    is_tissue = np.pad(is_tissue, ((0, bottom), (0, right)))
    for row, column in np.ndindex(*(side // CELLS_PER_TILE for side in labels.shape)):
        cells = _get_tile_box(row, column, CELLS_PER_TILE).slices
        is_cancer = bool((labels[cells] == CANCER).mean() > 0.5)
        region = labels[cells] == (CANCER if is_cancer else NOT_CANCER)
        if (region & is_tissue[cells]).mean() >= MIN_TISSUE_FRACTION:
            yield SlideTile(
                sample.location,
                sample.image,
                None,
                is_cancer,
                sample.patient,
                sample.split,
                sample.um_per_px,
                sample.source,
                box=_get_tile_box(row, column, TILE_PX),
                downsample=downsample,
                region=region,
            )


def _get_tile_box(row: int, column: int, side: int) -> Box:
    return Box(row * side, column * side, (row + 1) * side, (column + 1) * side)


def _load_region_labels(sample: Sample, grid: _CellGrid) -> UInt8Array:
    """Return the label of each cell of the downsampled slide; `NOT_ASSESSED` outside every region."""
    shape = compute_grid_shape(grid.shape, grid.downsample)
    if sample.mask is None:
        if sample.cancer is not False:
            raise FrozenReadError("a slide with cancer needs a GeoJSON mask that outlines its regions.")
        return np.full(shape, NOT_CANCER, np.uint8)
    class_map = read_geojson_classes(sample.mask, shape, sample.class_labels, grid)
    labels = class_map.to_labels()
    if sample.cancer is False and (labels == CANCER).any():
        raise FrozenReadError(f"it is labelled benign, but {sample.mask.name} marks cancer.")
    labels[class_map.indices >= len(class_map.classes)] = NOT_ASSESSED
    return labels
