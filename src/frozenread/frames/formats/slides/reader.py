"""Whole-slide files, opened as an `ImageSource`."""

import hashlib
import math
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Self

from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import DecodedImage, intersect_coverage
from frozenread.frames.formats.color import to_srgb
from frozenread.frames.formats.container import ProgressReader
from frozenread.frames.formats.loader import (
    VENDOR_SLIDE_SUFFIXES,
    IncompleteFileError,
    load_single_frame,
    open_file,
    translate_errors,
)
from frozenread.frames.formats.slides.content import SlideContent
from frozenread.frames.geometry import Box
from frozenread.frames.pixel_size import check_pixel_size
from frozenread.frames.pyramid import ArrayLevel, Level, TileCache, resample_region

_OPENSLIDE_SUFFIXES = VENDOR_SLIDE_SUFFIXES - {".svs", ".czi"}
_TIFF_SUFFIXES = frozenset({".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff"})
_DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})
SLIDE_SUFFIXES = VENDOR_SLIDE_SUFFIXES | _TIFF_SUFFIXES | _DICOM_SUFFIXES
"""Suffixes that a slide may have. A TIFF or DICOM file may also be a field; `is_slide` decides."""

MAX_FIELD_MEGAPIXELS = 64
"""Above the largest microscope cameras, including those that shift the sensor."""

_OPENSLIDE_VENDORS = ("dicom", "hamamatsu", "leica", "mirax", "philips", "trestle", "ventana")
# A reduced level's compression artefacts are as large as nuclei. At the resolutions that a network reads, such a level
# is used only if it is finer than the request by this factor.
_MIN_OVERSAMPLING = 1.5
_MAX_ANALYSIS_UM_PER_PX = 1.8
_LEVEL_TOLERANCE = 1.01  # OpenSlide reports a 4× level as 4.0003

_FINGERPRINT_CHUNK_COUNT = 64
_FINGERPRINT_CHUNK_BYTES = 1 << 16


class Slide:
    """An open slide file, which implements `ImageSource`. Close it, or use it as a context manager."""

    def __init__(self, path: Path, content: SlideContent, um_per_px: float | None, resources: ExitStack) -> None:
        self.path = path
        self.name = path.name
        self.shape = content.levels[0].shape
        self.um_per_px = content.um_per_px if um_per_px is None else um_per_px
        self.scale_confirmed = um_per_px is not None or content.scale_confirmed
        self.levels = tuple(max(level.downsample) for level in content.levels)
        self._content = content
        self._resources = resources
        self._is_closed = False

    def read_region(self, box: Box, downsample: float = 1.0) -> DecodedImage:
        """Implement `ImageSource.read_region`. Raises `IncompleteFileError` if a tile of `box` is damaged."""
        if self._is_closed:
            raise FrozenReadError(f"{self.name} was closed; open it again.")
        with translate_errors(self.path):
            pixels, coverage = resample_region(self._select_level(downsample), self.shape, box, downsample)
        if pixels.size:
            pixels = to_srgb(pixels, self._content.icc_profile)
        if tile_coverage := self._content.tile_coverage:
            coverage = intersect_coverage(coverage, tile_coverage.compute_mask(box, downsample))
        if coverage is not None:
            pixels[~coverage] = 255
        return DecodedImage(pixels, coverage)

    def close(self) -> None:
        """Release the file and the cached tiles. No `read_region` call may be in progress."""
        self._is_closed = True
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _select_level(self, downsample: float) -> Level:
        is_analysis = self.um_per_px is not None and self.um_per_px * downsample < _MAX_ANALYSIS_UM_PER_PX
        limit = downsample * _LEVEL_TOLERANCE / (_MIN_OVERSAMPLING if is_analysis else 1)
        index = max((index for index, factor in enumerate(self.levels) if factor <= limit), default=0)
        return self._content.levels[index]


def open_slide(path: str | PathLike[str], um_per_px: float | None = None) -> Slide:
    """Open the tissue image of a slide file for reading by region. Its label and macro images are never decoded.

    Parameters
    ----------
    path : path-like
        An SVS, NDPI, MRXS, SCN, BIF, Philips, DICOM, CZI or TIFF slide. Any other file that holds one frame is decoded
        whole, as by `load_frame`.
    um_per_px : float, optional
        Pixel size at full resolution, which overrides the file's. With neither, the slide's is None.

    Raises
    ------
    IncompleteFileError
        If the file is truncated, damaged or still being copied.
    FrozenReadError
        If it is unusable for another reason. Messages name the file, and so must not be logged.
    """
    path = Path(path)
    check_pixel_size(um_per_px)
    with ExitStack() as resources:
        source = resources.enter_context(open_file(path))
        with translate_errors(path):
            content = _open_content(path, source, resources)
        if content is None:
            frame = load_single_frame(path)
            level = ArrayLevel(DecodedImage(frame.pixels, frame.coverage))
            content = SlideContent([level], frame.um_per_px, frame.scale_confirmed)
        return Slide(path, content, um_per_px, resources.pop_all())


def is_slide(path: str | PathLike[str]) -> bool:
    """Return True if `path` is a vendor's slide, a tiled DICOM slide, or a TIFF of over `MAX_FIELD_MEGAPIXELS`.

    At most the file's first header is read. A TIFF or DICOM file whose header is unreadable gives False.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in SLIDE_SUFFIXES or path.name.startswith("."):
        return False
    if suffix in VENDOR_SLIDE_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            if suffix in _DICOM_SUFFIXES:
                from pydicom import dcmread

                header = dcmread(file, stop_before_pixels=True)
                matrix_shape = header.get("TotalPixelMatrixRows", 0), header.get("TotalPixelMatrixColumns", 0)
                return bool(math.prod(matrix_shape) > header.Rows * header.Columns)
            from tifffile import TiffFile

            page = TiffFile(file, name="slide.tif", _multifile=False).pages.first
            is_vendor_tiff = page.is_philips or page.is_scn or page.is_bif or page.is_ndpi
            return is_vendor_tiff or page.imagelength * page.imagewidth > MAX_FIELD_MEGAPIXELS * 1e6
    except Exception:  # parsers raise anything on bad bytes; `load_frames` reports the cause
        return False


def compute_fingerprint(path: str | PathLike[str]) -> str:
    """Return a SHA-256 hex digest that identifies the content of the slide at `path`, whatever its name.

    It covers the size and 64 evenly spaced chunks of 64 KiB, of the file and of each file in an MRXS slide's data
    directory. It distinguishes scans, but does not detect damage between the chunks. Stored digests depend on this
    definition, so it must not change.
    """
    path = Path(path)
    data_paths = path.with_suffix("").glob("*") if path.suffix.lower() == ".mrxs" else ()
    digest = hashlib.sha256()
    for each in [path, *sorted(each for each in data_paths if each.match("[!.]*.dat", case_sensitive=False))]:
        with open_file(each) as source, translate_errors(each):
            digest.update(source.size.to_bytes(8))
            last_offset = max(0, source.size - _FINGERPRINT_CHUNK_BYTES)
            for index in range(_FINGERPRINT_CHUNK_COUNT):
                source.seek(last_offset * index // (_FINGERPRINT_CHUNK_COUNT - 1))
                digest.update(source.read(_FINGERPRINT_CHUNK_BYTES))
    return digest.hexdigest()


def _open_content(path: Path, source: ProgressReader, resources: ExitStack) -> SlideContent | None:
    """Dispatch on the file's format, importing only its decoder. Return None if the file must be decoded whole."""
    cache = TileCache()
    resources.callback(cache.clear)
    suffix = path.suffix.lower()
    if suffix not in SLIDE_SUFFIXES:
        return None
    if suffix == ".czi":
        from frozenread.frames.formats.slides.czi import open_czi

        return open_czi(source, cache)
    from openslide import OpenSlide

    if OpenSlide.detect_format(path) in _OPENSLIDE_VENDORS:
        from frozenread.frames.formats.slides.vendors import open_vendor_slide

        return open_vendor_slide(path, source, cache, resources)
    if suffix == ".mrxs":
        raise IncompleteFileError(f"{path.name} needs its complete data directory, {path.stem}, beside it.")
    if suffix in _OPENSLIDE_SUFFIXES:
        # Decoded as a plain TIFF or JPEG, such a file would give its macro image.
        raise EOFError("the vendor's metadata is missing")
    if source.peek(2).startswith((b"II", b"MM")) and suffix not in _DICOM_SUFFIXES:
        from frozenread.frames.formats.slides.tiff import open_tiff

        return open_tiff(source, cache)
    return None
