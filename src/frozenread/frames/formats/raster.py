"""Single-image formats. Pillow parses the header, and the fastest decoder that detects damage reads the pixels."""

import math
import re
import struct
import warnings
from collections.abc import Callable

import cv2
import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from frozenread.frames.conversion import (
    DecodedImage,
    apply_orientation,
    convert_samples,
    iterate_row_bands,
    to_uint8,
    validate_bit_depth,
)
from frozenread.frames.formats.color import apply_profile
from frozenread.frames.formats.container import (
    MAX_MEGAPIXELS,
    ImageEntry,
    ProgressReader,
    UnsupportedImageError,
    check_size,
)
from frozenread.frames.formats.jpeg import decode_jpeg, read_jpeg2000_bit_depth
from frozenread.frames.pixel_size import UM_PER_INCH, convert_resolution, is_scale_confirmed

# libpng cannot be interrupted, and needs about half a second for this many pixels.
_UNINTERRUPTED_PNG_PIXELS = 30e6
_HEIF_SIGNATURE = re.compile(rb"....ftyp(hei|hev|mif|msf)", re.DOTALL)
_MAX_JFIF_DENSITY = 0xFFFF
_DENSITY_UNITS = {"inch": UM_PER_INCH, "cm": 1e4}
# Two headers that differ by more than this fraction describe different images.
_SCALE_AGREEMENT_TOLERANCE = 0.02

# Photoshop's editing history can exceed Pillow's 1 MB limit for one text chunk.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# Pillow's default limit is lower than `check_size`'s, which also reports the image's dimensions.
Image.MAX_IMAGE_PIXELS = MAX_MEGAPIXELS * 1_000_000
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", message=".*(EXIF|Truncated File Read|Metadata Warning)", module=r"PIL\.")


def list_png_images(source: ProgressReader) -> list[ImageEntry]:
    """Return the single image in the PNG file `source`."""
    is_16_bit = source.peek(25)[24] == 16  # the bit depth in IHDR, which Pillow does not expose
    image = PngImagePlugin.PngImageFile(source)
    _check_single_frame(image)

    def decode_pixels() -> DecodedImage:
        if source.progress and not is_16_bit and image.width * image.height > _UNINTERRUPTED_PNG_PIXELS:
            return decode_with_pillow(image)
        data = source.read_all()
        data.rindex(b"IEND\xaeB`\x82")  # raises if the file is truncated
        significant_bits_offset = data.find(b"sBIT", 0, image.tile[0].offset) if is_16_bit else -1
        declared_bits = data[significant_bits_offset + 4] if significant_bits_offset > 0 else None
        samples = imagecodecs.png_decode(data)
        del data
        return convert_samples(samples, validate_bit_depth(samples, declared_bits))

    return _list_single_image(image, decode_pixels)


def list_jpeg_images(source: ProgressReader) -> list[ImageEntry]:
    """Return the single image in the JPEG file `source`."""
    image = JpegImagePlugin.JpegImageFile(source)
    return _list_single_image(image, lambda: DecodedImage(decode_jpeg(source.read_all(), cmyk=image.mode == "CMYK")))


def list_other_images(source: ProgressReader) -> list[ImageEntry]:
    """Return the image in a GIF, WebP, JPEG 2000 or HEIF `source`; raise `UnsupportedImageError` otherwise."""
    import pi_heif  # slow to import

    pi_heif.register_heif_opener()
    try:
        image = Image.open(source, formats=["GIF", "WEBP", "JPEG2000", "HEIF"])
    except UnidentifiedImageError:
        source.seek(0)
        if _HEIF_SIGNATURE.match(source.read(12)):
            raise  # Pillow does not identify a truncated HEIF file
        raise UnsupportedImageError(
            "is not a PNG, JPEG, TIFF or other supported image; save it as PNG or TIFF"
        ) from None
    _check_single_frame(image)

    def decode_pixels() -> DecodedImage:
        if image.format != "JPEG2000":
            return decode_with_pillow(image)
        data = source.read_all()
        samples = imagecodecs.jpeg2k_decode(data)  # Pillow would truncate deep samples to their top byte
        bits = validate_bit_depth(samples, read_jpeg2000_bit_depth(data))
        return DecodedImage(to_uint8(samples, bits)) if image.mode == "CMYK" else convert_samples(samples, bits)

    return _list_single_image(image, decode_pixels)


def _check_single_frame(image: Image.Image) -> None:
    if getattr(image, "is_animated", False):
        raise UnsupportedImageError("is an animation; save its frames as separate pictures")


def list_bmp_images(source: ProgressReader) -> list[ImageEntry]:
    """Return the single image in the BMP file `source`."""
    image = BmpImagePlugin.BmpImageFile(source)

    def decode_pixels() -> DecodedImage:
        codec, _, offset, layout = image.tile[0]
        if codec != "raw" or not isinstance(layout, tuple) or layout[0] != "BGR":
            return decode_with_pillow(image)
        # Fast path for the uncompressed rows that cameras write, avoiding Pillow's 4-byte-per-pixel buffer.
        _, row_bytes, direction = layout
        pixels = np.empty((image.height, image.width, 3), np.uint8)
        source.seek(offset)
        for rows in iterate_row_bands(pixels.shape[:2]):
            band = pixels[::direction][rows][::direction]
            stored = np.empty((len(band), row_bytes), np.uint8)
            if source.readinto(stored.data) < stored.size:
                raise EOFError("rows are missing")
            cv2.cvtColor(stored[:, : 3 * image.width].reshape(band.shape), cv2.COLOR_BGR2RGB, band)
            if direction < 0:
                cv2.flip(band, 0, band)
        return DecodedImage(pixels)

    return _list_single_image(image, decode_pixels)


def decode_with_pillow(image: Image.Image) -> DecodedImage:
    """Decode the Pillow `image` to RGB in row bands; converting it at once would need three copies in memory."""
    image.load()
    mode = "RGBA" if image.has_transparency_data else "RGB"
    values = np.empty((image.height, image.width, len(mode)), np.uint8)
    for rows in iterate_row_bands(values.shape[:2]):
        band = image.crop((0, rows.start, image.width, rows.stop))
        values[rows] = np.asarray(band if band.mode == mode else band.convert(mode))
    image.im = Image.new("L", (0, 0)).im  # frees the pixels; `close` would also close the file that other pages share
    return convert_samples(values)


def _list_single_image(image: Image.Image, decode_pixels: Callable[[], DecodedImage]) -> list[ImageEntry]:
    check_size((image.height, image.width))
    orientation, exif_um_per_px = _read_exif(image)
    header_um_per_px = _read_header_scale(image, exif_um_per_px)
    um_per_px = header_um_per_px or exif_um_per_px
    consistent = not (header_um_per_px and exif_um_per_px) or math.isclose(
        header_um_per_px, exif_um_per_px, rel_tol=_SCALE_AGREEMENT_TOLERANCE
    )
    return [
        ImageEntry(
            lambda: apply_orientation(apply_profile(decode_pixels(), image.info.get("icc_profile")), orientation),
            image.height * image.width,
            um_per_px,
            consistent and is_scale_confirmed(um_per_px, image.info.get("Software")),
        )
    ]


def _read_header_scale(image: Image.Image, exif_um_per_px: float | None) -> float | None:
    """Return the pixel size in the format's own header, or None if JFIF's 16-bit density has wrapped or saturated."""
    if image.format != "JPEG":
        x_density, y_density = map(float, image.info.get("dpi", (0, 0)))
        return convert_resolution(x_density, y_density, "inch")
    unit = {1: "inch", 2: "cm"}.get(image.info.get("jfif_unit", 0))
    if unit is None:
        return None
    x_density, y_density = image.info["jfif_density"]
    exif_density = _DENSITY_UNITS[unit] / exif_um_per_px if exif_um_per_px else 0
    return (
        None
        if max(x_density, y_density, exif_density) >= _MAX_JFIF_DENSITY
        else convert_resolution(x_density, y_density, unit)
    )


def _read_exif(image: Image.Image) -> tuple[int, float | None]:
    """Return the EXIF orientation and pixel size in µm, or (1, None) if the EXIF block is damaged."""
    tag = ExifTags.Base
    try:
        exif = Image.Image.getexif(image)  # PNG's own method would decode the pixels
        unit = {2: "inch", 3: "cm"}.get(exif.get(tag.ResolutionUnit, 2), "")
        x_density, y_density = (float(exif.get(axis, 0)) for axis in (tag.XResolution, tag.YResolution))
        return int(exif.get(tag.Orientation, 1)), convert_resolution(x_density, y_density, unit)
    except SyntaxError, TypeError, ValueError, struct.error:
        return 1, None
