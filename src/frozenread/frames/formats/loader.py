"""Loading of image files as frames: format detection, dispatch and error translation."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from frozenread.errors import FrozenReadError
from frozenread.frames.formats import raster
from frozenread.frames.formats.container import (
    EXPORT_REGION_HINT,
    MAX_MEGAPIXELS,
    ImageEntry,
    ProgressReader,
    UnsupportedImageError,
)
from frozenread.frames.frame import Frame
from frozenread.typing import ProgressCallback

SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".dib", ".gif", ".webp", ".heic", ".heif", ".hif"}
    | {".jp2", ".j2k", ".j2c", ".jpf", ".jpx", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".dcm", ".dicom"}
    | {".lsm", ".ndpi", ".qptiff"}
)
VENDOR_SLIDE_SUFFIXES = frozenset({".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".czi"})
"""Formats that always hold a slide, which `open_slide` opens."""
_UNSUPPORTED_FORMATS = {
    suffix: format_name
    for format_name, suffixes in {
        "Zeiss": ".czi .zvi",
        "Olympus": ".vsi .oib .oif .oir",
        "Nikon": ".nd2",
        "Leica": ".lif .lof .xlef .scn",
        "3DHISTECH": ".mrxs",
        "Philips": ".isyntax .i2syntax",
        "Hamamatsu": ".vms .vmu",
        "Ventana": ".bif",
        "KFBIO": ".kfb",
        "Imaris": ".ims",
        "camera raw": ".arw .cr2 .cr3 .dng .nef .orf .pef .raf .raw .rw2",
        "Photoshop": ".psd .psb",
        "AVIF": ".avif",
        "JPEG XL": ".jxl",
        "JPEG XR": ".jxr .wdp",
        "Netpbm": ".pbm .pgm .pnm .ppm",
        "Targa": ".tga",
        "PCX": ".pcx",
        "FITS": ".fit .fits",
    }.items()
    for suffix in suffixes.split()
}
OTHER_SUFFIXES = frozenset(_UNSUPPORTED_FORMATS)
"""Image formats that `load_frames` does not support. A batch must report such files instead of skipping them."""

_DICOM_PREAMBLE_BYTES = 128
# Bounds on one allocation by a decoder: a float RGBA image, or a shared library and thread stacks.
_WORKING_BYTES_PER_PIXEL = 16
_MIN_WORKING_BYTES = 64 << 20


class IncompleteFileError(FrozenReadError):
    """The file is empty, truncated, damaged or locked. It may open after its writer has finished."""


def is_frame_file(path: Path, suffixes: frozenset[str] = SUFFIXES) -> bool:
    """Return True if `path` has one of `suffixes` and is not hidden, as macOS's `._field.png` is."""
    return path.suffix.lower() in suffixes and not path.name.startswith(".")


def is_image_file(path: Path) -> bool:
    """Return True if a directory listing must include `path`: a frame, a slide, or an unsupported image."""
    return is_frame_file(path, SUFFIXES | VENDOR_SLIDE_SUFFIXES | OTHER_SUFFIXES)


def load_frame(
    path: str | PathLike[str], um_per_px: float | None = None, *, progress: ProgressCallback | None = None
) -> Frame:
    """Load the first frame of the file at `path`, with a warning if it has more.

    `um_per_px`, `progress` and the exceptions are those of `load_frames`.
    """
    with closing(load_frames(path, um_per_px, progress=progress)) as frames:
        frame = next(frames)
    if frame.name != Path(path).name:
        warnings.warn("This file holds several frames and only the first was loaded; use load_frames.", stacklevel=2)
    return frame


def load_single_frame(path: Path, um_per_px: float | None = None) -> Frame:
    """Load the only frame of `path`, with `um_per_px` overriding its pixel size; raise if there are several."""
    frame, *others = islice(load_frames(path, um_per_px), 2)
    if others:
        raise FrozenReadError(f"{path.name} holds several frames; save the one that you mean as a file of its own.")
    return frame


def load_frames(
    path: str | PathLike[str], um_per_px: float | None = None, *, progress: ProgressCallback | None = None
) -> Generator[Frame]:
    """Yield each frame of a file as oriented 8-bit sRGB, decoding one at a time. Label and macro images are omitted.

    Parameters
    ----------
    path : path-like
        Image file. Its content determines the format, unless its suffix is that of an unsupported format.
    um_per_px : float, optional
        Pixel size in µm, which overrides the file's. With neither, the frames' pixel size is None.
    progress : callable, optional
        Receives the completed fraction, 0 to 1, and may raise `CancelledError`.

    Raises
    ------
    FrozenReadError
        If the file cannot be read. The message names the file, and so must not be logged.
    """
    path = Path(path)
    with open_file(path) as source:
        with translate_errors(path):
            _check_suffix(path)
            images = _list_images(source)
        source.progress = progress
        for page_number, image in enumerate(images, start=1):
            if progress and page_number == 1:
                progress(0.0)
            with translate_errors(path, image.pixel_count):
                pixels, coverage = image.decode()
            if page_number == len(images):
                source.close()  # on Windows, an open file would block the camera from overwriting it
                if progress:
                    progress(1.0)
            name = path.name if len(images) == 1 else f"{path.name} page {page_number}"
            yield Frame(
                pixels,
                image.um_per_px if um_per_px is None else um_per_px,
                name,
                coverage=coverage,
                scale_confirmed=um_per_px is not None or image.scale_confirmed,
            )


def open_file(path: Path) -> ProgressReader:
    """Open the regular file `path` for reading, or raise a `FrozenReadError` that names the cause."""
    try:
        if path.is_file():
            return ProgressReader(path)
        reason = "is a folder or a device, not a picture file" if path.exists() else "was not found"
    except OSError as error:
        raise IncompleteFileError(f"{path.name} cannot be opened: {error.strerror}.") from None
    raise FrozenReadError(f"{path.name or path} {reason}.")


def _check_suffix(path: Path) -> None:
    """Refuse unsupported formats by suffix: VSI, MRXS and camera raw files would open as their TIFF or JPEG preview."""
    suffix = path.suffix.lower()
    if format_name := _UNSUPPORTED_FORMATS.get(suffix):
        raise UnsupportedImageError(f"is in an unsupported format ({format_name}, {suffix}); export it as TIFF or PNG")


def _list_images(source: ProgressReader) -> list[ImageEntry]:
    start = source.peek(_DICOM_PREAMBLE_BYTES + 4)[: _DICOM_PREAMBLE_BYTES + 4]
    # DICOM is tested first because its preamble may be a TIFF header. Both decoders are slow to import.
    if start[_DICOM_PREAMBLE_BYTES:] == b"DICM":
        from frozenread.frames.formats import dicom

        return dicom.list_images(source)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        from frozenread.frames.formats.tiff import series

        return series.list_images(source)
    if start.startswith(b"\x89PNG"):
        return raster.list_png_images(source)
    if start.startswith(b"\xff\xd8\xff"):
        return raster.list_jpeg_images(source)
    if start.startswith(b"BM"):
        return raster.list_bmp_images(source)
    if len(start) < 4 or not any(start):
        raise EOFError("the file header is empty or all zeros")
    return raster.list_other_images(source)


@contextmanager
def translate_errors(path: Path, pixel_count: int = 0) -> Iterator[None]:
    """Convert any decoder exception to a `FrozenReadError` that names `path`.

    `pixel_count` is the size of the image being decoded, which is used to distinguish low memory from damage.
    """
    try:
        yield
    except FrozenReadError:
        raise
    except UnsupportedImageError as error:
        raise FrozenReadError(f"{path.name} {error}.") from None
    except Image.DecompressionBombError:
        message = f"{path.name} is over the limit of {MAX_MEGAPIXELS} megapixels; {EXPORT_REGION_HINT}."
        raise FrozenReadError(message) from None
    except Exception as error:  # on bad bytes, decoders raise anything from IndexError to their own classes
        # Native decoders report a failed allocation with the same errors as damage, so the memory is probed.
        working_bytes = max(_MIN_WORKING_BYTES, pixel_count * _WORKING_BYTES_PER_PIXEL)
        if isinstance(error, MemoryError) or not _can_allocate(working_bytes):
            raise FrozenReadError(
                f"{path.name} is too large for this computer's memory; {EXPORT_REGION_HINT}."
            ) from None
        raise IncompleteFileError(f"{path.name} is incomplete or damaged; save or copy it again.") from error


def _can_allocate(byte_count: int) -> bool:
    try:
        np.empty(byte_count, np.uint8)
    except MemoryError:
        return False
    return True
