"""Saving of frames as image files."""

from pathlib import Path

from PIL import Image, PngImagePlugin

from frozenread.atomic_io import make_directory, write_atomically
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import add_alpha
from frozenread.frames.frame import Frame
from frozenread.frames.pixel_size import SOFTWARE_NAME, UM_PER_INCH

WRITTEN_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
_JPEG_SUFFIXES = (".jpg", ".jpeg")
_ALPHA_SUFFIXES = (".png", ".tif", ".tiff")


def write_frame(path: Path, frame: Frame) -> None:
    """Save `frame` atomically to `path`, in the format given by its suffix (one of `WRITTEN_SUFFIXES`).

    The pixel size is stored except in JPEG, whose 16-bit density field cannot hold it. Area outside `frame.coverage` is
    saved as transparent; a format without alpha is rejected for such a frame.
    """
    if frame.coverage is not None and path.suffix.lower() not in _ALPHA_SUFFIXES:
        raise FrozenReadError(f"{path.name} cannot mark the area of the image that was not scanned; use PNG or TIFF.")
    options: dict[str, object] = {"compress_level": 1}
    if path.suffix.lower() in _JPEG_SUFFIXES:
        options = {"quality": 95, "subsampling": 0}
    elif frame.um_per_px is not None:
        options["dpi"] = (UM_PER_INCH / frame.um_per_px,) * 2
        if frame.scale_confirmed:
            png_text = PngImagePlugin.PngInfo()
            png_text.add_text("Software", SOFTWARE_NAME)
            options |= {"software": SOFTWARE_NAME, "pnginfo": png_text}
    make_directory(path.parent)
    with write_atomically(path) as temporary_path:
        Image.fromarray(add_alpha(frame.pixels, frame.coverage)).save(temporary_path, None, **options)
