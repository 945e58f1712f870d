import io
import logging
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.formats import raster
from frozenread.frames.formats.loader import IncompleteFileError, is_frame_file, load_frame, load_frames
from frozenread.frames.practice import load_practice_frame
from frozenread.reading.reader import Reader
from tests.support.images import BLUE, RED, compute_mean_difference, make_chart, make_tissue, write_slide


def make_pillow_writer(kind, mode="RGB", **options):
    return lambda path, pixels: (
        Image.fromarray(pixels).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, kind, **options)
    )


def make_tiff_writer(change=np.asarray, photometric="rgb", **options):
    return lambda path, pixels: tifffile.imwrite(path, change(pixels), photometric=photometric, **options)


def make_png_writer(change):
    return lambda path, pixels: path.write_bytes(imagecodecs.png_encode(change(pixels)))


def make_dicom_writer(change=np.asarray, **options):
    return lambda path, pixels: write_slide(path, change(pixels), **options)


def to_12_bit(pixels):
    return pixels.astype(np.uint16) * 16


def to_planar(pixels):
    return np.moveaxis(pixels, 2, 0)


LOSSLESS = {
    "png": make_pillow_writer("PNG"),
    "png, RGBA": make_pillow_writer("PNG", "RGBA"),
    "png, 12 bits in 16": make_png_writer(to_12_bit),
    "png, 16 bits": make_png_writer(lambda pixels: pixels.astype(np.uint16) * 257),
    "bmp": make_pillow_writer("BMP"),
    "bmp, 32 bits": make_pillow_writer("BMP", "RGBA"),
    "tiff": make_tiff_writer(),
    "tiff, big-endian BigTIFF": make_tiff_writer(to_12_bit, bigtiff=True, byteorder=">"),
    "tiff, 12 bits in 16": make_tiff_writer(to_12_bit, compression="lzw", predictor=True),
    "tiff, 12 bits packed": make_tiff_writer(to_12_bit, bitspersample=12),
    "tiff, float": make_tiff_writer(lambda pixels: pixels / np.float32(255)),
    "tiff, planar": make_tiff_writer(to_planar, planarconfig="separate"),
    "tiff, RGBA": make_pillow_writer("TIFF", "RGBA"),
    "tiff, CMYK": make_pillow_writer("TIFF", "CMYK"),
    "tiff, three grey samples": make_tiff_writer(photometric="minisblack", planarconfig="contig"),
    "tiff, ImageJ composite": make_tiff_writer(to_planar, "minisblack", imagej=True, metadata={"axes": "CYX"}),
    "tiff, OME channels": make_tiff_writer(
        lambda p: to_planar(to_12_bit(p)), "minisblack", ome=True, metadata={"axes": "CYX"}
    ),
    **{
        f"tiff, {name}": make_tiff_writer(compression=name, rowsperstrip=16)
        for name in ("lzw", "zlib", "packbits", "zstd", "lzma")
    },
    **{
        f"tiff, {name} tiles": make_tiff_writer(compression=name, tile=(32, 32))
        for name in ("jpeg2000", "png", "jpegxl", "webp")
    },
    "dicom": make_dicom_writer(),
    "dicom, 12 bits": make_dicom_writer(to_12_bit, BitsStored=12, HighBit=11),
    "dicom, JPEG 2000": make_dicom_writer(syntax=uid.JPEG2000Lossless, encode=imagecodecs.jpeg2k_encode),
    "dicom, JPEG-LS": make_dicom_writer(syntax=uid.JPEGLSLossless, encode=imagecodecs.jpegls_encode),
}
LOSSY = {
    "jpeg": make_pillow_writer("JPEG", quality=95),
    "jpeg, progressive": make_pillow_writer("JPEG", quality=95, progressive=True),
    "jpeg, CMYK": make_pillow_writer("JPEG", "CMYK", quality=95),
    "png, palette": make_pillow_writer("PNG", "P"),
    "bmp, palette": make_pillow_writer("BMP", "P"),
    "tiff, palette": make_pillow_writer("TIFF", "P"),
    "tiff, YCbCr": make_pillow_writer("TIFF", "YCbCr", compression="tiff_lzw"),
    "tiff, Lab": make_pillow_writer("TIFF", "LAB"),
    "tiff, JPEG tiles": make_tiff_writer(compression="jpeg", tile=(32, 32)),
    "dicom, JPEG": make_dicom_writer(
        syntax=uid.JPEGBaseline8Bit, encode=imagecodecs.jpeg8_encode, PhotometricInterpretation="YBR_FULL_422"
    ),
}
WRITERS = LOSSLESS | LOSSY


@pytest.fixture
def path(tmp_path):
    """A path without a suffix, so that the format must be detected from the content."""
    return tmp_path / "field"


@pytest.mark.parametrize("kind", LOSSLESS)
def test_a_lossless_copy_gives_the_same_pixels(path, kind):
    LOSSLESS[kind](path, make_tissue())
    pixels = load_frame(path).pixels
    assert np.array_equal(pixels, make_tissue())
    assert pixels.flags.c_contiguous and pixels.flags.writeable


@pytest.mark.parametrize("kind", LOSSY)
def test_a_lossy_copy_gives_nearly_the_same_pixels(path, kind):
    LOSSY[kind](path, make_tissue())
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < 3


def test_lossy_copies_are_read_nearly_as_their_original_is(path):
    reader, frame = Reader(), load_practice_frame()
    original = reader.read(frame)
    assert original.mask.any()
    for kind in ("jpeg", "jpeg, CMYK", "png, palette", "dicom, JPEG"):
        LOSSY[kind](path, frame.pixels)
        copy = reader.read(load_frame(path, frame.um_per_px))
        assert copy.verdict == original.verdict and np.mean(copy.mask == original.mask) > 0.97, kind


@pytest.mark.parametrize("kind", WRITERS)
def test_red_and_blue_are_never_swapped(path, kind):
    WRITERS[kind](path, make_chart())
    pixels = load_frame(path).pixels
    assert np.allclose([pixels[40, 24], pixels[40, 72], pixels[4, 4]], [RED, BLUE, (255, 255, 255)], atol=6)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_truncated_anywhere_is_refused_in_one_line_unless_its_pixels_are_whole(path, kind, capfd):
    WRITERS[kind](path, make_tissue())
    data, whole = path.read_bytes(), load_frame(path).pixels
    for kept in [0, 3, 9, 30, 140, *range(300, len(data), len(data) // 12), len(data) - 20, len(data) - 1]:
        path.write_bytes(data[:kept])
        try:
            assert np.array_equal(load_frame(path).pixels, whole) and kept > 0.9 * len(data)
        except IncompleteFileError as error:
            assert str(error) == "field is incomplete or damaged; save or copy it again."
    assert capfd.readouterr().err == ""


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(kind=st.sampled_from(list(WRITERS)), offset=st.integers(0, 400), garbage=st.binary(min_size=1, max_size=2))
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_header_gives_frames_or_one_message(path, kind, offset, garbage):
    WRITERS[kind](path, make_chart())
    data = path.read_bytes()
    path.write_bytes(data[:offset] + garbage + data[offset + len(garbage) :])
    try:
        assert list(load_frames(path))
    except FrozenReadError as error:
        assert str(error).startswith("field ") and "\n" not in str(error)


@pytest.mark.parametrize("content", [b"%PDF-1.7 report", b"PK\3\4 archive", b"image,mask\n", b"GIF89a" + bytes(50)])
def test_a_foreign_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "field.png").write_bytes(content)
    with pytest.raises(FrozenReadError, match=r"^field\.png is not a PNG, JPEG"):
        load_frame(tmp_path / "field.png")


def test_a_missing_file_and_a_directory_give_different_messages(tmp_path):
    with pytest.raises(FrozenReadError, match="was not found"):
        load_frame(tmp_path / "field.png")
    with pytest.raises(FrozenReadError, match="is a folder"):
        load_frame(tmp_path)


def test_a_bad_file_leaves_its_name_in_no_log(tmp_path, caplog):
    path = tmp_path / "Jane Doe.tif"
    path.write_bytes(b"II*\0" + struct.pack("<I", 5000))
    with caplog.at_level(logging.DEBUG), pytest.raises(FrozenReadError):
        load_frame(path)
    assert caplog.records and "Doe" not in caplog.text


@pytest.mark.parametrize("name", ["FIELD.PNG", "žlučovod 肝.Tif", "scan [1].JPEG"])
def test_upper_case_and_non_ascii_names_open(tmp_path, name):
    path = tmp_path / "Čakovec" / name
    path.parent.mkdir()
    Image.fromarray(make_chart()).save(path)
    assert is_frame_file(path)
    assert load_frame(str(path)).name == name
    assert not is_frame_file(path.with_name(f"._{name}")) and not is_frame_file(path.with_suffix(".tmp"))


@pytest.mark.parametrize("kind", ["png", "jpeg", "bmp", "tiff", "tiff, zstd", "dicom", "dicom, JPEG"])
def test_loading_reports_progress_and_stops_when_cancelled(path, kind, monkeypatch):
    monkeypatch.setattr(raster, "_UNINTERRUPTED_PNG_PIXELS", 1000)
    WRITERS[kind](path, np.random.default_rng(0).integers(0, 256, (640, 800, 3), np.uint8))
    fractions = []
    assert np.array_equal(load_frame(path, progress=fractions.append).pixels, load_frame(path).pixels)
    assert fractions == sorted(fractions) and (fractions[0], fractions[-1]) == (0, 1) and len(set(fractions)) > 5

    def cancel_midway(fraction):
        fractions.append(fraction)
        if fraction > 0.3:
            raise CancelledError

    with pytest.raises(CancelledError):
        load_frame(path, progress=cancel_midway)
    assert fractions[-1] < 0.6


def write_50_gigapixel_header(path, kind):
    side = 224_000
    if kind == "dicom":
        return write_slide(path, make_chart(), TotalPixelMatrixRows=side, TotalPixelMatrixColumns=side)
    if kind == "tiff":
        tifffile.imwrite(path, make_chart(), tile=(32, 32))
        with tifffile.TiffFile(path, mode="r+b") as file:
            return [file.pages[0].tags[name].overwrite(side) for name in ("ImageWidth", "ImageLength")]
    stream = io.BytesIO()
    WRITERS[kind](stream, make_chart())
    data = bytearray(stream.getvalue())
    if kind == "png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif kind == "bmp":
        struct.pack_into("<II", data, 18, side, side)
    else:  # the largest size that a JPEG header can declare
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 65_535, 65_535)
    return path.write_bytes(data)


def run_script(script, *paths):
    command = [sys.executable, "-c", f"import sys, frozenread\n{script}", *paths]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_a_header_that_declares_50_gigapixels_is_refused_under_a_1_gb_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    monkeypatch.setenv("PYTHONUTF8", "1")
    paths = [tmp_path / kind for kind in ("png", "jpeg", "bmp", "tiff", "dicom")]
    for path in paths:
        write_50_gigapixel_header(path, path.name)
    script = """
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
for path in sys.argv[1:]:
    try:
        frozenread.load_frame(path)
    except frozenread.FrozenReadError as error:
        print(error)
"""
    lines = run_script(script, *paths).splitlines()
    assert len(lines) == len(paths)
    assert all("over the limit of 250 megapixels; export the region" in line for line in lines)


def test_a_plain_frame_loads_without_the_slow_libraries_or_a_console(path):
    LOSSLESS["png"](path, make_chart())
    script = """
sys.stdout = sys.stderr = None
frozenread.load_frame(sys.argv[1])
print(*{name.split(".")[0] for name in sys.modules}, file=sys.__stdout__)
"""
    imported = set(run_script(script, path).split())
    assert "imagecodecs" in imported and not imported & {"tifffile", "pydicom", "scipy", "skimage", "napari"}
