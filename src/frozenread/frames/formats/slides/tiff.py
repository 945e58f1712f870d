"""SVS and generic, untiled or OME TIFF slides, decoded one tile or band of strips at a time."""

import math
import threading
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage, TiffPageSeries

from frozenread.frames.conversion import DecodedImage, Samples, convert_ycbcr_to_rgb, estimate_bit_depth, to_uint8
from frozenread.frames.formats.container import (
    EXPORT_REGION_HINT,
    LABEL_ONLY_MESSAGE,
    MAX_MEGAPIXELS,
    ProgressReader,
    UnsupportedImageError,
)
from frozenread.frames.formats.jpeg import decode_jpeg
from frozenread.frames.formats.slides.content import SlideContent, TileCoverage, check_slide_size, convert_tile
from frozenread.frames.formats.tiff.pages import (
    check_segments,
    decodes_to_ycbcr,
    find_bit_depth,
    list_written_segments,
    needs_libtiff,
)
from frozenread.frames.formats.tiff.scale import read_pixel_size
from frozenread.frames.formats.tiff.series import check_chain, list_frame_pages, list_tissue_series
from frozenread.frames.geometry import Box
from frozenread.frames.pixel_size import is_scale_confirmed
from frozenread.frames.pyramid import TileCache, TiledLevel, create_unscanned_image, crop_image, reduce_image
from frozenread.typing import Shape

# An Adobe APP14 segment with transform 0. Aperio's tiles hold RGB components without declaring them.
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_MAX_JPEG_REDUCTION = 8
_BAND_ROWS = 64
_SAMPLED_TILE_COUNT = 16


def open_tiff(source: ProgressReader, cache: TileCache) -> SlideContent | None:
    """Index the tissue image of the TIFF file `source`, to be decoded into `cache`.

    Return None if its layout can only be decoded whole.
    """
    tiff = TiffFile(source, name="slide.tif", offset=0, _multifile=False)
    check_slide_size(_get_shape(tiff.pages.first))
    check_chain(tiff, source)
    series, pages = _select_image(tiff)
    page = pages[0]
    if not _can_stream(page):
        return None
    level_pages = [pages]
    for level in series.levels[1:]:
        # An untiled page of half the size may be a label or another field.
        if level.keyframe.is_tiled or level.keyframe.is_subifd:
            level_pages += list_frame_pages(tiff, level, is_level=True)
    lock = threading.Lock()
    decoders = [_LevelDecoder(source, lock, each) for each in level_pages if _can_stream(each[0])]
    declared_bits = series.attrs.get("bitspersample")
    bits = 8 if page.bitspersample == 8 else decoders[0].estimate_slide_bit_depth(declared_bits)
    levels = []
    for decoder in decoders:
        decoder.check_last_tile()
        downsample = _compute_downsample(decoders[0].shape, decoder.shape)
        decode = partial(decoder.decode_tile, bits=bits)
        levels.append(TiledLevel(decoder.shape, downsample, decoder.tile_shape, decode, cache))
    written = decoders[0].written
    tile_coverage = None if written.all() else TileCoverage(written, decoders[0].tile_shape)
    um_per_px = read_pixel_size(tiff, series, page)
    return SlideContent(levels, um_per_px, is_scale_confirmed(um_per_px, page.software), page.iccprofile, tile_coverage)


def _select_image(tiff: TiffFile) -> tuple[TiffPageSeries, list[TiffPage]]:
    """Return the largest image. Any other must be a thumbnail or a label: ignoring tissue could hide a tumour."""
    images = [(series, pages) for series in list_tissue_series(tiff) for pages in list_frame_pages(tiff, series)]
    if not images:
        raise UnsupportedImageError(LABEL_ONLY_MESSAGE)
    (series, pages), *others = sorted(images, key=lambda image: -math.prod(_get_shape(image[1][0])))
    height, width = shape = _get_shape(pages[0])
    check_slide_size(shape)
    um_per_px = read_pixel_size(tiff, series, pages[0])
    for other_series, (other, *_) in others:
        is_reduced = abs(other.imagewidth * height / width - other.imagelength) <= 2 and series.kind != "ome"
        is_same_scale = read_pixel_size(tiff, other_series, other) == um_per_px and bool(um_per_px or other.is_tiled)
        if _get_shape(other) == shape or (is_same_scale and not is_reduced):
            raise UnsupportedImageError(
                "holds several scan regions, focal planes or channels; export each as its own RGB TIFF"
            )
    return series, pages


def _can_stream(page: TiffPage) -> bool:
    return (
        page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.YCBCR)
        and not needs_libtiff(page)
        and page.compression in TIFF.DECOMPRESSORS
        and page.tags.valueof("Orientation", 1) == 1
        and page.imagedepth == 1
        and page.samplesperpixel <= 4
        and page.dtype is not None
        and page.dtype.kind in "uif"
    )


def _get_shape(page: TiffPage) -> Shape:
    return page.imagelength, page.imagewidth


def _compute_downsample(full_shape: Shape, shape: Shape) -> tuple[float, float]:
    """Return the integer factor if `shape` is `full_shape` divided by it and rounded, else the exact ratios."""
    factor = round(max(full_shape) / max(shape))
    if all(abs(full / factor - side) < 1 for full, side in zip(full_shape, shape, strict=True)):
        return float(factor), float(factor)
    return full_shape[0] / shape[0], full_shape[1] / shape[1]


class _LevelDecoder:
    """Decodes one resolution, stored in one page or in one page for each channel. `lock` guards `source`."""

    def __init__(self, source: ProgressReader, lock: threading.Lock, pages: Sequence[TiffPage]) -> None:
        self._source, self._lock, self._pages = source, lock, pages
        self._page = page = pages[0]
        for each in pages:
            check_segments(each, source.size)
        self.shape = height, width = _get_shape(page)
        self._segment_shape = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
        self._grid_shape = math.ceil(height / self._segment_shape[0]), math.ceil(width / self._segment_shape[1])
        self._is_raw = not page.is_tiled and page.is_final
        if page.is_tiled:
            self.tile_shape = self._segment_shape
        elif self._is_raw:
            self.tile_shape = _BAND_ROWS, width
        else:
            self.tile_shape = page.rowsperstrip * max(1, _BAND_ROWS // page.rowsperstrip), width
            if page.rowsperstrip < _BAND_ROWS:  # a multiple of 8 rows lets a band be cached at reduced size
                self.tile_shape = math.lcm(self.tile_shape[0], _MAX_JPEG_REDUCTION), width
        if math.prod(self.tile_shape) > MAX_MEGAPIXELS * 1e6:
            raise UnsupportedImageError(
                f"is compressed in blocks of over {MAX_MEGAPIXELS} megapixels; {EXPORT_REGION_HINT}"
            )
        segment_count = math.prod(page.chunked)
        written = [list_written_segments(each)[:segment_count] for each in pages]
        self.written = np.asarray(np.reshape(written, (-1, *self._grid_shape)).all(axis=0))
        self._is_ycbcr = decodes_to_ycbcr(page, source)
        self._is_rgb_jpeg = (page.compression, page.bitspersample, page.shaped[-1]) == (COMPRESSION.JPEG, 8, 3)
        self._decoders = [each.decode for each in pages]  # building one may read from the file

    def decode_tile(self, box: Box, reduction: int, bits: int | None) -> DecodedImage:
        """Implement `TiledLevel.decode_tile` for samples of depth `bits`."""
        page = self._page
        row, column = box.top // self._segment_shape[0], box.left // self._segment_shape[1]
        if not self.written[row, column]:
            return create_unscanned_image((math.ceil(box.shape[0] / reduction), math.ceil(box.shape[1] / reduction)))
        if self._is_rgb_jpeg and page.is_tiled:
            # In an edge tile, scaled decoding would blend the padding into the last row or column.
            jpeg_reduction = math.gcd(reduction, _MAX_JPEG_REDUCTION, *box.shape, *self.tile_shape)
            image = self._decode_jpeg_tile(row * self._grid_shape[1] + column, jpeg_reduction)
            image = crop_image(image, Box.from_shape((box.shape[0] // jpeg_reduction, box.shape[1] // jpeg_reduction)))
            return reduce_image(image, reduction // jpeg_reduction)
        samples = self._read_samples(box)
        if self._is_ycbcr:
            return reduce_image(DecodedImage(convert_ycbcr_to_rgb(to_uint8(samples, bits))), reduction)
        extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
        if len(self._pages) == 1:
            samples = samples[..., : (3 if page.samplesperpixel >= 3 else 1) + (extra != EXTRASAMPLE.UNSPECIFIED)]
        return reduce_image(convert_tile(samples, bits, premultiplied=extra == EXTRASAMPLE.ASSOCALPHA), reduction)

    def estimate_slide_bit_depth(self, declared_bits: int | None) -> int:
        """Return one bit depth for the whole slide, since an estimate for each tile would differ between tiles."""
        boxes = self._list_written_tiles()
        sampled = (self._read_samples(box) for box in boxes[:: math.ceil(len(boxes) / _SAMPLED_TILE_COUNT)])
        samples = np.concatenate([each[::4, ::4, :3].reshape(-1, 1, 1) for each in sampled])
        return find_bit_depth(self._page, samples, declared_bits) or estimate_bit_depth(samples)

    def check_last_tile(self) -> None:
        """Raise if the last tile does not decode: Windows gives a copy its full size at once, filled with zeros."""
        box = self._list_written_tiles()[-1]
        self.decode_tile(box, _MAX_JPEG_REDUCTION, self._page.bitspersample)
        # Uncompressed zeros decode as black, which would be ignored as the area outside a field of view.
        if self._page.compression == COMPRESSION.NONE and not self._read_samples(box).any():
            raise EOFError("the last uncompressed tile holds only zeros")

    def _list_written_tiles(self) -> list[Box]:
        if not self._page.is_tiled:
            return list(Box.from_shape(self.shape).split(self.tile_shape))
        # Up to a million tiles are written; a regular subset that ends with the last one serves both callers.
        indices = np.argwhere(self.written)
        indices = indices[:: -max(1, len(indices) // 997)][::-1] * self.tile_shape
        height, width = self.tile_shape
        return [
            Box(top, left, top + height, left + width) & Box.from_shape(self.shape) for top, left in indices.tolist()
        ]

    def _read_bytes(self, offset: int, byte_count: int) -> bytes:
        with self._lock:
            self._source.seek(offset)
            data = self._source.read(byte_count)
        if len(data) < byte_count:
            raise EOFError("the file was truncated after it was opened")
        return data

    def _decode_jpeg_tile(self, index: int, reduction: int) -> DecodedImage:
        page = self._page
        data = self._read_bytes(page.dataoffsets[index], page.databytecounts[index])
        marker = _RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
        stream = data[:2] + marker + (page.jpegtables or b"")[2:-2] + data[2:]
        height, width = (side // reduction for side in self.tile_shape)
        try:
            return DecodedImage(simplejpeg.decode_jpeg(stream, min_height=height, min_width=width, strict=True))
        except ValueError:  # decode_jpeg tolerates harmless defects, and raises if pixels are lost
            return reduce_image(DecodedImage(decode_jpeg(stream)), reduction)

    def _read_samples(self, box: Box) -> Samples:
        """Return the (H, W, C) stored values of `box`, which is a tile or a band of strips."""
        planes = [
            self._read_raw_rows(page, plane, box) if self._is_raw else self._decode_segments(page_index, plane, box)
            for page_index, page in enumerate(self._pages)
            for plane in range(page.shaped[0])
        ]
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)

    def _read_raw_rows(self, page: TiffPage, plane: int, box: Box) -> Samples:
        dtype = cast(np.dtype, page.dtype)
        row_bytes = page.imagewidth * page.shaped[-1] * dtype.itemsize
        offset = page.dataoffsets[0] + (plane * page.imagelength + box.top) * row_bytes
        values = np.frombuffer(
            self._read_bytes(offset, box.shape[0] * row_bytes), dtype.newbyteorder(page.parent.byteorder)
        )
        return values.astype(dtype, copy=False).reshape(*box.shape, -1)

    def _decode_segments(self, page_index: int, plane: int, box: Box) -> Samples:
        page, segments = self._pages[page_index], []
        for part in box.split(self._segment_shape):
            row, column = part.top // self._segment_shape[0], part.left // self._segment_shape[1]
            index = (plane * self._grid_shape[0] + row) * self._grid_shape[1] + column
            data = self._read_bytes(page.dataoffsets[index], page.databytecounts[index])
            segment = cast(Samples, self._decoders[page_index](data, index, jpegtables=page.jpegtables)[0])
            segments.append(segment[0, : part.shape[0], : part.shape[1]])
        return np.concatenate(segments)
