"""Decoding of TIFF pages in any compression, layout and colour model."""

import math
import os

import imagecodecs
import numpy as np
from PIL import TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from frozenread.frames.conversion import (
    DecodedImage,
    Samples,
    apply_orientation,
    convert_samples,
    convert_ycbcr_to_rgb,
    intersect_coverage,
    orient_pixels,
    to_rgb,
    to_uint8,
    validate_bit_depth,
)
from frozenread.frames.formats.color import to_srgb
from frozenread.frames.formats.container import ProgressReader, UnsupportedImageError, check_size
from frozenread.frames.formats.jpeg import is_jpeg2000_untransformed
from frozenread.frames.formats.raster import decode_with_pillow
from frozenread.typing import BoolArray

_DIRECT_PHOTOMETRICS = (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.YCBCR)
_CONVERTED_PHOTOMETRICS = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG_2000 = (
    COMPRESSION.JPEG2000,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.APERIO_JP2000_YCBC,
    COMPRESSION.APERIO_JP2000_RGB,
)
_RGB_CODECS = (
    *_JPEG,
    *_JPEG_2000,
    COMPRESSION.JPEGXR,
    COMPRESSION.JPEGXR_NDPI,
    COMPRESSION.JPEGXL,
    COMPRESSION.JPEGXL_DNG,
    COMPRESSION.WEBP,
)
_MAX_CHANNEL_COUNT = 5  # CMYK and alpha
_UNINTERRUPTED_LZW_BYTES = 32e6
_THREAD_COUNT = min(4, os.cpu_count() or 1)


def check_page(page: TiffPage, file_bytes: int) -> None:
    """Raise if the header of `page` shows that it is too large, is not an image, or extends past `file_bytes`."""
    check_size((page.imagelength, page.imagewidth))
    if page.is_tiled:
        check_size((page.tilelength, page.tilewidth))
    is_image = (
        page.photometric in _DIRECT_PHOTOMETRICS + _CONVERTED_PHOTOMETRICS
        and page.dtype is not None
        and page.dtype.kind != "c"
    )
    if not is_image or page.samplesperpixel > _MAX_CHANNEL_COUNT or page.imagedepth > 1:
        raise UnsupportedImageError("holds raw sensor, spectral or volume data, not a picture; save it as an RGB TIFF")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise UnsupportedImageError(
            f"uses a TIFF compression ({int(page.compression)}) that cannot be read; save it with LZW"
        )
    check_segments(page, file_bytes)


def check_segments(page: TiffPage, file_bytes: int) -> None:
    """Raise EOFError unless the tiles or strips of `page` are written, within a file of `file_bytes`."""
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    written = list_written_segments(page)
    # Scanners omit background tiles, but a missing strip always means an incomplete file.
    if not (any(written) if page.is_tiled else all(written)) or len(segments) < math.prod(page.chunked):
        raise EOFError("pixels are missing")
    if max(offset + count for offset, count in segments) > file_bytes:
        raise EOFError("pixels lie past the end of the file")


def decode_pages(source: ProgressReader, pages: list[TiffPage], declared_bits: int | None = None) -> DecodedImage:
    """Decode one frame to upright sRGB.

    Parameters
    ----------
    source : ProgressReader
        The open file.
    pages : list of TiffPage
        The frame's page, or one page for each of red, green, blue and optionally alpha.
    declared_bits : int, optional
        Bit depth of the sensor according to the file's metadata.
    """
    page = pages[0]
    orientation = page.tags.valueof("Orientation", 1)
    tile_coverage = intersect_coverage(*map(_compute_tile_coverage, pages))
    if tile_coverage is not None:
        tile_coverage = orient_pixels(tile_coverage.view(np.uint8), orientation).view(np.bool_)
    if needs_libtiff(page):
        source.seek(0)
        pillow_image = TiffImagePlugin.TiffImageFile(source)
        pillow_image.seek(page.index)
        image = decode_with_pillow(pillow_image)  # Pillow applies the orientation
    elif len(pages) == 1:
        image = apply_orientation(_convert_colors(page, _read_samples(page, source), declared_bits), orientation)
    else:
        samples = np.concatenate([_read_samples(channel, source) for channel in pages], axis=2)
        image = apply_orientation(convert_samples(samples, find_bit_depth(page, samples, declared_bits)), orientation)
    pixels = to_srgb(image.pixels, page.iccprofile)
    if tile_coverage is not None:
        pixels[~tile_coverage] = 255
    return DecodedImage(pixels, intersect_coverage(image.coverage, tile_coverage))


def list_written_segments(page: TiffPage) -> list[bool]:
    """Return, for each tile or strip of `page`, whether it has data in the file."""
    return [offset > 0 and count > 0 for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)]


def _compute_tile_coverage(page: TiffPage) -> BoolArray | None:
    """Return an (H, W) mask that is False in each tile that is missing from any plane, or None if none is."""
    written = list_written_segments(page)[: math.prod(page.chunked)]
    if all(written):
        return None
    rows, columns = np.arange(page.imagelength) // page.tilelength, np.arange(page.imagewidth) // page.tilewidth
    tile_grid = np.reshape(written, (-1, rows[-1] + 1, columns[-1] + 1)).all(axis=0)
    return np.ascontiguousarray(np.asarray(tile_grid)[np.ix_(rows, columns)])


def needs_libtiff(page: TiffPage) -> bool:
    """Return True if `page` is Lab, or YCbCr that its codec does not convert; tifffile converts neither to RGB."""
    codec_gives_rgb = page.compression in _RGB_CODECS and page.planarconfig == PLANARCONFIG.CONTIG
    return page.photometric == PHOTOMETRIC.CIELAB or (page.photometric == PHOTOMETRIC.YCBCR and not codec_gives_rgb)


def _read_samples(page: TiffPage, source: ProgressReader) -> Samples:
    if _is_plain_lzw(page) and source.size < _UNINTERRUPTED_LZW_BYTES:
        return imagecodecs.tiff_decode(source.read_all())
    planes = page.asarray(squeeze=False, buffersize=4 * source.step, maxworkers=_THREAD_COUNT)[:, 0]
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    return convert_ycbcr_to_rgb(to_uint8(samples)) if decodes_to_ycbcr(page, source) else samples


def decodes_to_ycbcr(page: TiffPage, source: ProgressReader) -> bool:
    """Return True if `page` of `source` is JPEG 2000 that the TIFF tags, but not the codestream, declare as YCbCr."""
    is_ycbcr = page.compression == COMPRESSION.APERIO_JP2000_YCBC or page.photometric == PHOTOMETRIC.YCBCR
    if not is_ycbcr or page.compression not in _JPEG_2000 or page.samplesperpixel != 3:
        return False
    index = list_written_segments(page).index(True)
    source.seek(page.dataoffsets[index])
    return is_jpeg2000_untransformed(source.read(page.databytecounts[index]))


def _is_plain_lzw(page: TiffPage) -> bool:
    """Return True for a single LZW RGB page in strips, which libtiff decodes in about half of tifffile's time."""
    layout = page.compression, page.photometric, page.bitspersample, page.axes, page.is_tiled
    is_only_page = len(page.parent.pages) == 1 and not page.is_subifd
    return is_only_page and layout == (COMPRESSION.LZW, PHOTOMETRIC.RGB, 8, "YXS", False)


def find_bit_depth(page: TiffPage, samples: Samples, declared_bits: int | None) -> int | None:
    """Return the bit depth of `samples` from `declared_bits` or the tags of `page`, or None if it must be estimated."""
    max_sample_value = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    # Some writers store the image's maximum or the default 255 in MaxSampleValue, and not the sensor's range.
    is_sensor_range = max_sample_value > 255 and (max_sample_value + 1).bit_count() == 1
    declared_bits = declared_bits or (max_sample_value.bit_length() if is_sensor_range else None)
    return page.bitspersample if page.bitspersample % 8 else validate_bit_depth(samples, declared_bits)


def _convert_colors(page: TiffPage, samples: Samples, declared_bits: int | None) -> DecodedImage:
    """Convert the `samples` of `page` from its photometric interpretation to 8-bit RGB or CMYK."""
    bits = find_bit_depth(page, samples, declared_bits)
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    has_alpha, premultiplied = extra != EXTRASAMPLE.UNSPECIFIED, extra == EXTRASAMPLE.ASSOCALPHA
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        values = np.asarray(to_rgb(page.colormap.T[None])[0][samples[..., 0].astype(np.uint16, copy=False)])
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        values = to_uint8(samples[..., :4], page.bitspersample)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        values = np.invert(to_rgb(samples[..., 0], bits))
    else:
        color_count = 3 if page.samplesperpixel >= 3 else 1
        return convert_samples(samples[..., : color_count + has_alpha], bits, premultiplied=premultiplied)
    if not has_alpha:
        return DecodedImage(values)
    alpha = to_uint8(samples[..., -len(page.extrasamples), None], bits)
    return convert_samples(np.dstack([to_srgb(values, None), alpha]))
