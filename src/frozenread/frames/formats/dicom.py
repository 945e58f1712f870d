"""DICOM microscopy: single fields, and tiled images assembled into one frame."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import iter_pixels

from frozenread.frames.conversion import DecodedImage, Samples, intersect_coverage, to_rgb
from frozenread.frames.formats.color import to_srgb
from frozenread.frames.formats.container import (
    EXPORT_REGION_HINT,
    LABEL_ONLY_MESSAGE,
    ImageEntry,
    ProgressReader,
    UnsupportedImageError,
    check_count,
    check_size,
)
from frozenread.frames.formats.jpeg import is_jpeg2000_untransformed
from frozenread.frames.pixel_size import convert_spacing, is_scale_confirmed
from frozenread.typing import Shape

# Slide microscopy, general microscopy, and the modalities that camera software assigns to its captures.
_MODALITIES = {"SM", "GM", "XC", "OT", "SC", ""}
_ASSOCIATED_IMAGE_TYPES = {"LABEL", "OVERVIEW", "LOCALIZER", "THUMBNAIL"}
_PIXEL_DATA_HEADER_BYTES = 12
_END_OF_PIXEL_DATA = b"\xfe\xff\xdd\xe0"
# Encapsulated transfer syntaxes that pydicom 3.0 does not decode.
_JPEG_XL_SYNTAXES = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112")
_UNCOMPRESSED_FRAMES_SYNTAX = "1.2.840.10008.1.2.1.98"
_DEFLATED_FRAMES_SYNTAX = "1.2.840.10008.1.2.8.1"
_YCBCR_INTERPRETATIONS = ("YBR_FULL", "YBR_FULL_422")

TileOrigins = dict[int, tuple[int, int]]
"""The top and left coordinates of each tile of one frame, keyed by the tile's index in the file."""


def list_images(source: ProgressReader) -> list[ImageEntry]:
    """Return one entry for each field or focal plane in the DICOM file `source`."""
    header = dcmread(source, stop_before_pixels=True)
    pixel_data_offset = source.tell() + _PIXEL_DATA_HEADER_BYTES
    if header.get("Modality", "") not in _MODALITIES:
        raise UnsupportedImageError("is a DICOM file, but not from a microscope")
    if (
        _ASSOCIATED_IMAGE_TYPES.intersection(header.get("ImageType") or ())
        or header.get("SpecimenLabelInImage") == "YES"
    ):
        raise UnsupportedImageError(LABEL_ONLY_MESSAGE)
    shape = header.get("TotalPixelMatrixRows", header.Rows), header.get("TotalPixelMatrixColumns", header.Columns)
    check_size(shape)
    check_size((header.Rows, header.Columns))
    if "ConcatenationUID" in header:
        raise UnsupportedImageError(f"is one part of a slide that was split over several files; {EXPORT_REGION_HINT}")
    frames = _list_sparse_frames(header) if _is_sparse(header) else _list_full_frames(header, shape)
    decode = partial(_assemble_frame, source, header, pixel_data_offset, shape)
    um_per_px = _read_pixel_size(header)
    return [
        ImageEntry(partial(decode, origins), math.prod(shape), um_per_px, is_scale_confirmed(um_per_px))
        for origins in frames
    ]


def _get_tile_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _is_sparse(header: Dataset) -> bool:
    groups = header.get("PerFrameFunctionalGroupsSequence")
    return bool(groups) and "PlanePositionSlideSequence" in groups[0]


def _list_full_frames(header: Dataset, shape: Shape) -> list[TileOrigins]:
    """List TILED_FULL frames, whose tiles are in row-major order, one focal plane or field after another."""
    row_count, column_count = math.ceil(shape[0] / header.Rows), math.ceil(shape[1] / header.Columns)
    count, remainder = divmod(_get_tile_count(header), row_count * column_count)
    if remainder or not count:
        raise EOFError("tiles are missing")
    check_count(count)
    origins = [
        (row * header.Rows, column * header.Columns) for row in range(row_count) for column in range(column_count)
    ]
    return [dict(enumerate(origins, start=frame * len(origins))) for frame in range(count)]


def _list_sparse_frames(header: Dataset) -> list[TileOrigins]:
    """List TILED_SPARSE frames, whose tiles carry their own positions.

    Z offsets vary with the section's surface, so only a second tile at the same position starts another plane.
    """
    frames: defaultdict[int, TileOrigins] = defaultdict(dict)
    stacks: defaultdict[tuple[int, int], list[tuple[float, int]]] = defaultdict(list)
    for index, group in enumerate(header.PerFrameFunctionalGroupsSequence):
        position = group.PlanePositionSlideSequence[0]
        origin = position.RowPositionInTotalImagePixelMatrix - 1, position.ColumnPositionInTotalImagePixelMatrix - 1
        stacks[origin].append((float(position.get("ZOffsetInSlideCoordinateSystem") or 0), index))
    for origin, stack in stacks.items():
        for plane, (_, index) in enumerate(sorted(stack)):
            frames[plane][index] = origin
    check_count(len(frames))
    return list(frames.values())


def _read_pixel_size(header: Dataset) -> float | None:
    groups = (header.get(f"{scope}FunctionalGroupsSequence") for scope in ("Shared", "PerFrame"))
    measures = next(filter(None, (group[0].get("PixelMeasuresSequence") for group in groups if group)), [header])
    spacing = measures[0].get("PixelSpacing")
    return convert_spacing(spacing[1], spacing[0], "mm") if spacing else None


def _assemble_frame(
    source: ProgressReader, header: Dataset, pixel_data_offset: int, shape: Shape, origins: TileOrigins
) -> DecodedImage:
    indices = sorted(origins)
    palette = header.PhotometricInterpretation == "PALETTE COLOR"
    dtype = np.min_scalar_type(2**header.BitsAllocated - 1)
    white = 0 if palette else 2**header.BitsStored - 1
    samples = np.full((*shape, header.SamplesPerPixel), white, dtype)
    covered = np.zeros(shape, np.bool_)
    for index, tile in zip(indices, _iterate_tiles(source, header, pixel_data_offset, indices), strict=True):
        if tile is None:
            continue
        top, left = origins[index]
        tile = tile.reshape(header.Rows, header.Columns, -1)[max(0, -top) :, max(0, -left) :]
        target = samples[max(0, top) :, max(0, left) :][: tile.shape[0], : tile.shape[1]]
        target[:] = tile[: target.shape[0], : target.shape[1]]
        covered[max(0, top) :, max(0, left) :][: tile.shape[0], : tile.shape[1]] = True
    if palette:
        pixels = to_rgb(apply_color_lut(samples[..., 0], header))
    else:
        pixels = to_rgb(samples, header.BitsStored if header.BitsStored < 16 else None)
    if header.PhotometricInterpretation == "MONOCHROME1":
        pixels = np.invert(pixels)
    pixels = to_srgb(pixels, (header.get("OpticalPathSequence") or [header])[0].get("ICCProfile"))
    coverage = intersect_coverage(covered)
    if coverage is not None:
        pixels[~coverage] = 255
    return DecodedImage(pixels, coverage)


def _iterate_tiles(
    source: ProgressReader, header: Dataset, pixel_data_offset: int, indices: list[int]
) -> Iterator[Samples | None]:
    """Yield the decoded tile at each of `indices`, or None for one that is stored with zero length."""
    syntax = header.file_meta.TransferSyntaxUID
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        source.seek(0)
        # A deflated data set has no file offsets to seek to, so it is inflated whole.
        yield from iter_pixels(dcmread(source) if syntax.is_deflated else source, indices=indices)
        return
    source.seek(max(pixel_data_offset, source.size - source.step))
    if _END_OF_PIXEL_DATA not in source.read():
        raise EOFError("the last tile is missing")
    source.seek(pixel_data_offset)
    streams = generate_frames(source, number_of_frames=_get_tile_count(header))
    requested = set(indices)
    for index, stream in enumerate(islice(streams, indices[-1] + 1)):
        if index in requested:
            yield _decompress_tile(stream, syntax, header) if stream else None


def _decompress_tile(stream: bytes, syntax: uid.UID, header: Dataset) -> Samples:
    colors = header.PhotometricInterpretation
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
        # Converters label a scanner's RGB tiles as YBR, or the reverse, so the JPEG markers take precedence.
        markers = stream[: stream.index(b"\xff\xda")]
        unmarked_rgb = colors == "RGB" and b"JFIF\0" not in markers and b"Adobe" not in markers
        space = "RGB" if unmarked_rgb else None
        return np.asarray(imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space))
    is_ycbcr = colors in _YCBCR_INTERPRETATIONS
    if syntax in uid.JPEG2000TransferSyntaxes:
        tile = imagecodecs.jpeg2k_decode(stream)
        is_ycbcr = is_ycbcr and is_jpeg2000_untransformed(stream)
    elif syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        space = "RGB" if header.SamplesPerPixel == 3 else None  # the same space on both sides disables conversion
        tile = np.asarray(imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space))
    elif syntax in uid.JPEGLSTransferSyntaxes:
        tile = imagecodecs.jpegls_decode(stream)
    elif syntax in _JPEG_XL_SYNTAXES:
        return np.asarray(imagecodecs.jpegxl_decode(stream))
    elif syntax in (_UNCOMPRESSED_FRAMES_SYNTAX, _DEFLATED_FRAMES_SYNTAX):
        tile = _unpack_native_frame(stream, header, deflated=syntax == _DEFLATED_FRAMES_SYNTAX)
    else:
        raise UnsupportedImageError(f"uses a DICOM compression that cannot be read; {EXPORT_REGION_HINT}")
    return convert_color_space(tile, "YBR_FULL", "RGB") if is_ycbcr else tile


def _unpack_native_frame(stream: bytes, header: Dataset, deflated: bool) -> Samples:
    """Return the (rows, columns, samples) array of a frame in native little-endian layout."""
    shape = header.Rows, header.Columns, header.SamplesPerPixel
    dtype = np.dtype(f"<u{header.BitsAllocated // 8}")
    if deflated:
        stream = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream, math.prod(shape) * dtype.itemsize)
    values = np.frombuffer(stream, dtype, math.prod(shape))
    return values.reshape(shape[2], -1).T.reshape(shape) if header.get("PlanarConfiguration") else values.reshape(shape)
