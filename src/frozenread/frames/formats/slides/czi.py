"""Zeiss CZI slides: the subblocks of all scenes, composited at their stage positions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
from czifile import CziDirectoryEntryDV, CziFile, CziSubBlockSegmentData
from numpy.typing import NDArray

from frozenread.frames.conversion import DecodedImage, Samples, estimate_bit_depth, intersect_coverage, to_rgb
from frozenread.frames.formats.container import ProgressReader, UnsupportedImageError
from frozenread.frames.formats.slides.content import VIRTUAL_TILE_SHAPE, SlideContent, check_slide_size
from frozenread.frames.geometry import Box
from frozenread.frames.pixel_size import convert_spacing, is_scale_confirmed
from frozenread.frames.pyramid import TileCache, TiledLevel, create_unscanned_image, reduce_image
from frozenread.frames.resampling import resize_image, resize_mask

type Edges = NDArray[np.int64]
"""(N, 4) top, left, bottom and right of N subblocks."""

_DIRECTORY_ID = b"ZISRAWDIRECTORY"
_SAMPLED_SUBBLOCK_COUNT = 8


def open_czi(source: ProgressReader, cache: TileCache) -> SlideContent:
    """Index the subblocks of the CZI file `source`, to be decoded into `cache`.

    The label and preview images are attachments, which are never read.
    """
    czi = CziFile(source)
    czi.set_lock(True)
    # Without a directory, czifile would index the subblocks that are present, which may be only part of the slide.
    source.seek(czi.header.directory_position)
    if czi.header.update_pending or source.read(len(_DIRECTORY_ID)) != _DIRECTORY_ID:
        raise EOFError("the subblock directory is not final")
    entries_by_factor = _group_entries(czi)
    entries = entries_by_factor[1]
    edges = _list_edges(entries)
    origin = np.tile(edges[:, :2].min(axis=0), 2)
    height, width = (edges - origin)[:, 2:].max(axis=0).tolist()
    check_slide_size((height, width))
    _read_samples(czi, max(czi.subblock_directory, key=lambda entry: entry.file_position))  # raises if truncated
    sampled = entries[:: -(-len(entries) // _SAMPLED_SUBBLOCK_COUNT)] if entries[0].dtype != np.uint8 else []
    bits = max((estimate_bit_depth(_read_samples(czi, entry)[..., :3]) for entry in sampled), default=8)
    scenes = np.array([entry.scene_index for entry in entries])
    scanned_edges = {int(scene): edges[scenes == scene] - origin for scene in np.unique(scenes)}
    levels = []
    for factor, level_entries in sorted(entries_by_factor.items()):
        if {entry.scene_index for entry in level_entries} == scanned_edges.keys():  # small scenes have fewer levels
            level_edges = _reduce_edges(_list_edges(level_entries) - origin, factor)
            level_scanned_edges = {scene: _reduce_edges(each, factor) for scene, each in scanned_edges.items()}
            decoder = _LevelDecoder(czi, cache, bits, level_entries, level_edges, level_scanned_edges)
            shape = max(1, height // factor), max(1, width // factor)
            downsample = float(factor), float(factor)
            levels.append(TiledLevel(shape, downsample, VIRTUAL_TILE_SHAPE, decoder.decode_tile, cache))
    um_per_px = _read_pixel_size(czi)
    return SlideContent(levels, um_per_px, is_scale_confirmed(um_per_px))


class _LevelDecoder:
    """Composites `entries`, which lie at `edges`. `scanned_edges` gives each scene's full-resolution subblocks."""

    def __init__(
        self,
        czi: CziFile,
        cache: TileCache,
        bits: int,
        entries: Sequence[CziDirectoryEntryDV],
        edges: Edges,
        scanned_edges: dict[int, Edges],
    ) -> None:
        self._czi, self._cache, self._bits = czi, cache, bits
        self._entries, self._edges, self._scanned_edges = entries, edges, scanned_edges

    def decode_tile(self, box: Box, reduction: int) -> DecodedImage:
        pixels, coverage = create_unscanned_image(box.shape)[0], np.zeros(box.shape, np.bool_)
        for index, extent in _find_overlaps(self._edges, box):
            entry, overlap = self._entries[index], box & extent
            subblock = self._cache.get_or_decode(entry.file_position, partial(self._decode_subblock, entry, extent))
            valid = np.ones(overlap.shape, np.bool_)
            if subblock.coverage is not None:
                valid = subblock.coverage[overlap.get_slices_in(extent)]
            np.copyto(
                pixels[overlap.get_slices_in(box)],
                subblock.pixels[overlap.get_slices_in(extent)],
                where=valid[..., None],
            )
            coverage[overlap.get_slices_in(box)] |= valid
        return reduce_image(DecodedImage(pixels, intersect_coverage(coverage)), reduction)

    def _decode_subblock(self, entry: CziDirectoryEntryDV, extent: Box) -> DecodedImage:
        # A reduced subblock is a rectangle in which a background colour fills whatever was not scanned.
        scanned = np.zeros(extent.shape, np.bool_)
        for _, scanned_box in _find_overlaps(self._scanned_edges[entry.scene_index], extent):
            scanned[(extent & scanned_box).get_slices_in(extent)] = True
        mask = cast(CziSubBlockSegmentData, entry.read_segment_data(self._czi)).mask()
        valid = None if mask is None else resize_mask(np.ascontiguousarray(mask, np.bool_), extent.shape)
        pixels = resize_image(to_rgb(_read_samples(self._czi, entry)[..., :3], self._bits), extent.shape)
        return DecodedImage(pixels, intersect_coverage(scanned, valid))


def _group_entries(czi: CziFile) -> dict[int, list[CziDirectoryEntryDV]]:
    """Return the subblocks for each downsample factor, in compositing order."""
    entries_by_factor = defaultdict(list)
    planes = set()
    for entry in sorted(czi.subblock_directory, key=lambda entry: entry.mosaic_index):
        if entry.file_part:
            raise UnsupportedImageError("is one part of a multi-file CZI; save it as a single file")
        axes = list(zip(entry.dims, entry.start, entry.stop, strict=True))
        planes.add(frozenset(axis for axis in axes if axis[0] not in "YXS"))
        axis = max(map(entry.dims.index, "YX"), key=entry.shape.__getitem__)
        entries_by_factor[max(1, round(entry.shape[axis] / entry.stored_shape[axis]))].append(entry)
    if len(planes) > 1 or any(stop - start > 1 for plane in planes for _, start, stop in plane):
        raise UnsupportedImageError("holds several channels, focal planes or time points; export one as an RGB TIFF")
    return entries_by_factor


def _list_edges(entries: Sequence[CziDirectoryEntryDV]) -> Edges:
    return np.array(
        [[edge[entry.dims.index(axis)] for edge in (entry.start, entry.stop) for axis in "YX"] for entry in entries]
    )


def _reduce_edges(edges: Edges, factor: int) -> Edges:
    return (edges + factor // 2) // factor


def _find_overlaps(edges: Edges, box: Box) -> list[tuple[int, Box]]:
    """Return the index and the extent of each row of `edges` that intersects `box`."""
    overlaps = (np.maximum(edges[:, :2], box[:2]) < np.minimum(edges[:, 2:], box[2:])).all(axis=1)
    return [(index, Box(*edges[index].tolist())) for index in np.flatnonzero(overlaps).tolist()]


def _read_samples(czi: CziFile, entry: CziDirectoryEntryDV) -> Samples:
    """Return a subblock's (H, W, C) values at its stored size."""
    samples = np.asarray(cast(CziSubBlockSegmentData, entry.read_segment_data(czi)).data())
    axes = [entry.dims.index(axis) for axis in "YXS"]
    samples = np.moveaxis(samples, axes, [-3, -2, -1])
    return samples.reshape(samples.shape[-3:])


def _read_pixel_size(czi: CziFile) -> float | None:
    metadata = czi.xml_element
    if metadata is None:
        return None
    across, down = (metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value", "") for axis in "XY")
    return convert_spacing(across, down, "m")
