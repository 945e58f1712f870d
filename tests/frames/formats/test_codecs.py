"""Codecs, colour transforms and transfer syntaxes give the original pixels."""

import zlib
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import uid

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import IncompleteFileError, load_frame
from tests.support.images import compute_mean_difference, make_chart, make_tissue, split_into_tiles, write_slide


@pytest.fixture
def path(tmp_path):
    return tmp_path / "field"


def convert_to_ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def encode_ycbcr_jpeg2000(tile, **options):
    return imagecodecs.jpeg2k_encode(convert_to_ycbcr(tile), mct=False, **options)


JPEG2000_ENCODERS = {
    "YCbCr codestream": partial(encode_ycbcr_jpeg2000, codecformat="j2k"),
    "YCbCr in an sRGB container": partial(encode_ycbcr_jpeg2000, codecformat="jp2"),
    "YCbCr in an sYCC container": partial(encode_ycbcr_jpeg2000, codecformat="jp2", colorspace="sycc"),
    "RGB with the component transform": partial(imagecodecs.jpeg2k_encode, codecformat="j2k", mct=True),
}


def write_encoded_tiles(path, encode, compression, photometric):
    tiles = (bytes(encode(tile)) for tile in split_into_tiles(make_tissue()).values())
    tifffile.imwrite(path, tiles, shape=make_tissue().shape, dtype="u1", tile=(32, 32), compression=compression)
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC[photometric])


@pytest.mark.parametrize("encoder", JPEG2000_ENCODERS)
@pytest.mark.parametrize(("compression", "photometric"), [(33003, "RGB"), (33003, "YCBCR"), (34712, "YCBCR")])
def test_jpeg2000_tiff_is_converted_from_ycbcr_exactly_once(path, encoder, compression, photometric):
    write_encoded_tiles(path, JPEG2000_ENCODERS[encoder], compression, photometric)
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < 1.5


def test_aperio_rgb_jpeg2000_is_not_converted(path):
    write_encoded_tiles(path, partial(imagecodecs.jpeg2k_encode, codecformat="j2k", mct=False), 33005, "RGB")
    np.testing.assert_array_equal(load_frame(path).pixels, make_tissue())


@pytest.mark.parametrize(
    ("compression", "encode"),
    [(22610, imagecodecs.jpegxr_encode), (34934, imagecodecs.jpegxr_encode), (50002, imagecodecs.jpegxl_encode)],
)
def test_codec_that_returns_rgb_is_read_when_tagged_ycbcr(path, compression, encode):
    write_encoded_tiles(path, encode, compression, "YCBCR")
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < 2


@pytest.mark.parametrize("encoder", JPEG2000_ENCODERS)
def test_jpeg2000_dicom_is_converted_from_ycbcr_exactly_once(path, encoder):
    options = {"encode": JPEG2000_ENCODERS[encoder], "PhotometricInterpretation": "YBR_FULL"}
    write_slide(path, make_tissue(), syntax=uid.JPEG2000Lossless, **options)
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < 1.5


def encode_lossless_jpeg(tile):
    return imagecodecs.jpeg8_encode(tile, lossless=True)


DICOM_SYNTAXES = {
    "implicit": (uid.ImplicitVRLittleEndian, None),
    "big-endian": (uid.ExplicitVRBigEndian, None),
    "deflated": (uid.DeflatedExplicitVRLittleEndian, None),
    "lossless JPEG": (uid.JPEGLosslessSV1, encode_lossless_jpeg),
    "JPEG-LS": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "HTJ2K": (uid.HTJ2KLossless, partial(imagecodecs.htj2k_encode, reversible=True, rgb=False)),
}


@pytest.mark.parametrize("name", DICOM_SYNTAXES)
@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL"])
def test_dicom_transfer_syntax_gives_the_original_pixels(path, name, photometric):
    syntax, encode = DICOM_SYNTAXES[name]
    stored = make_tissue() if photometric == "RGB" else convert_to_ycbcr(make_tissue())
    write_slide(path, stored, syntax=syntax, encode=encode, PhotometricInterpretation=photometric)
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < (0.01 if photometric == "RGB" else 1.5)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        ("1.2.840.10008.1.2.4.110", partial(imagecodecs.jpegxl_encode, lossless=True)),
        ("1.2.840.10008.1.2.1.98", np.ndarray.tobytes),
        ("1.2.840.10008.1.2.8.1", lambda tile: zlib.compress(tile, wbits=-15)),
    ],
    ids=["JPEG XL", "encapsulated uncompressed", "deflated frames"],
)
def test_recent_dicom_transfer_syntax_gives_the_original_pixels(path, syntax, encode):
    # pydicom cannot write these, so the UID of a file with the same structure is replaced.
    write_slide(path, make_tissue(), syntax=uid.JPEG2000Lossless, encode=encode)
    previous, value = uid.JPEG2000Lossless.encode(), syntax.encode() + bytes(len(syntax) % 2)
    data = path.read_bytes()
    path.write_bytes(data.replace(bytes([len(previous), 0]) + previous, bytes([len(value), 0]) + value))
    np.testing.assert_array_equal(load_frame(path).pixels, make_tissue())


PILLOW_OPTIONS = {
    "webp": {"format": "WEBP", "lossless": True},
    "lossy webp": {"format": "WEBP", "quality": 100},
    "gif": {"format": "GIF"},
    "jp2": {"format": "JPEG2000"},
    "j2k": {"format": "JPEG2000", "no_jp2": True},
}


@pytest.mark.parametrize("kind", PILLOW_OPTIONS)
def test_consumer_format_opens(path, kind):
    Image.fromarray(make_tissue()).save(path, **PILLOW_OPTIONS[kind])
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < 3


@pytest.mark.parametrize("kind", PILLOW_OPTIONS)
@pytest.mark.parametrize("fraction", [0.3, 0.9])
def test_truncated_consumer_format_is_incomplete(path, kind, fraction):
    Image.fromarray(make_tissue()).save(path, **PILLOW_OPTIONS[kind])
    path.write_bytes(path.read_bytes()[: round(fraction * path.stat().st_size)])
    with pytest.raises(IncompleteFileError):
        load_frame(path)


# chart() rotated anticlockwise and saved by pillow-heif with EXIF orientation 6; pi-heif has no encoder.
HEIC_PATH = Path(__file__).with_name("rotated_chart.heic")


def test_heic_is_rotated_exactly_once():
    assert compute_mean_difference(load_frame(HEIC_PATH).pixels, make_chart()) < 2


@pytest.mark.parametrize("byte_count", [40, 400, -10])
def test_truncated_heic_is_incomplete(path, byte_count):
    path.write_bytes(HEIC_PATH.read_bytes()[:byte_count])
    with pytest.raises(IncompleteFileError):
        load_frame(path)


@pytest.mark.parametrize("image_format", ["GIF", "WEBP"])
def test_animation_is_refused(path, image_format):
    Image.fromarray(make_chart()).save(
        path, image_format, save_all=True, append_images=[Image.fromarray(255 - make_chart())]
    )
    with pytest.raises(FrozenReadError, match="is an animation"):
        load_frame(path)


def test_padded_jpeg_with_a_short_scan_is_incomplete(path):
    Image.fromarray(make_tissue()).save(path, "JPEG")
    data = path.read_bytes().replace(b"\xff\xda", b"\0\0\xff\xda", 1)
    path.write_bytes(data[: len(data) // 2] + data[-2:])
    with pytest.raises(IncompleteFileError):
        load_frame(path)
