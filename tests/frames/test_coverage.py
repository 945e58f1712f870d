"""Area without image data is reported in `Frame.coverage`."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import dcmread, uid
from pydicom.encaps import itemize_fragment

from frozenread.acquisition.calibration import Calibration
from frozenread.acquisition.flat_field import GRID
from frozenread.errors import FrozenReadError
from frozenread.frames import frame as frame_module
from frozenread.frames.formats import raster
from frozenread.frames.formats.loader import load_frame
from frozenread.frames.formats.writer import write_frame
from frozenread.frames.frame import Frame
from tests.support.images import make_dicom_dataset, make_tissue, split_into_tiles, write_slide

HOLE = np.s_[32:64, 64:96]
COVERAGE = np.ones(make_tissue().shape[:2], bool)
COVERAGE[HOLE] = False
ALPHA = COVERAGE.astype(np.uint8) * 255


def make_rgba():
    return np.dstack([make_tissue(), ALPHA])


def make_floats():
    return np.where(COVERAGE[..., None], make_tissue() / np.float32(255), np.nan)


def write_indexed(path, image_format):
    image = Image.fromarray(make_tissue()).quantize(200)
    image.paste(199, mask=Image.fromarray(~COVERAGE))
    indices = np.where(COVERAGE, np.minimum(image, 198), 199).astype(np.uint8)
    image.frombytes(indices.tobytes())
    image.save(path, image_format, transparency=199)


def write_sparse_tiff(path, pixels=None, **options):
    pixels = make_tissue() if pixels is None else pixels
    tiles = split_into_tiles(pixels) | {(32, 64): None}
    options = {"compression": "zlib", "photometric": "rgb"} | options
    tifffile.imwrite(path, iter(tiles.values()), shape=pixels.shape, dtype=pixels.dtype, tile=(32, 32), **options)


def write_planar_sparse_tiff(path):
    planes = [split_into_tiles(make_tissue()[..., [channel]]) for channel in range(3)]
    planes[1][32, 64] = None
    tiles = (tile for plane in planes for tile in plane.values())
    options = {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib"}
    tifffile.imwrite(path, tiles, shape=(3, *COVERAGE.shape), dtype="u1", tile=(32, 32), **options)


def write_sparse_dicom(path):
    tiles = split_into_tiles(make_tissue())
    del tiles[32, 64]
    positions = (
        make_dicom_dataset(RowPositionInTotalImagePixelMatrix=top + 1, ColumnPositionInTotalImagePixelMatrix=left + 1)
        for top, left in tiles
    )
    groups = [make_dicom_dataset(PlanePositionSlideSequence=[position]) for position in positions]
    write_slide(path, make_tissue(), list(tiles.values()), PerFrameFunctionalGroupsSequence=groups)


WRITERS = {
    "png": lambda path: Image.fromarray(make_rgba()).save(path, "PNG"),
    "png, grey": lambda path: Image.fromarray(make_rgba()).convert("LA").save(path, "PNG"),
    "png, 16 bits": lambda path: path.write_bytes(imagecodecs.png_encode(make_rgba().astype(np.uint16) * 257)),
    "png, indexed": lambda path: write_indexed(path, "PNG"),
    "png, colour key": lambda path: Image.fromarray(
        np.where(COVERAGE[..., None], make_tissue(), np.uint8([0, 255, 0]))
    ).save(path, "PNG", transparency=(0, 255, 0)),
    "gif": lambda path: write_indexed(path, "GIF"),
    "webp": lambda path: Image.fromarray(make_rgba()).save(path, "WEBP"),
    "jpeg 2000": lambda path: Image.fromarray(make_rgba()).save(path, "JPEG2000"),
    "tiff, alpha": lambda path: Image.fromarray(make_rgba()).save(path, "TIFF"),
    "tiff, premultiplied": lambda path: tifffile.imwrite(
        path, make_rgba() * COVERAGE[..., None], photometric="rgb", extrasamples=["assocalpha"]
    ),
    "tiff, indexed with alpha": lambda path: Image.fromarray(make_rgba()).convert("PA").save(path, "TIFF"),
    "tiff, alpha channel page": lambda path: tifffile.imwrite(
        path,
        np.moveaxis(make_rgba(), 2, 0),
        photometric="minisblack",
        ome=True,
        metadata={"axes": "CYX", "Channel": {"Name": ["Red", "Green", "Blue", "Alpha"]}},
    ),
    "tiff, NaN": lambda path: tifffile.imwrite(path, make_floats(), photometric="rgb"),
    "tiff, missing tile": write_sparse_tiff,
    "tiff, missing JPEG tile": lambda path: write_sparse_tiff(path, compression="jpeg"),
    "tiff, missing 12-bit tile": lambda path: write_sparse_tiff(path, make_tissue().astype(np.uint16) * 16),
    "tiff, tile missing from one plane": write_planar_sparse_tiff,
    "dicom, sparse": write_sparse_dicom,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_missing_area_is_uncovered_and_white(tmp_path, kind):
    WRITERS[kind](tmp_path / "field")
    frame = load_frame(tmp_path / "field")
    np.testing.assert_array_equal(frame.coverage, COVERAGE)
    assert (frame.pixels[HOLE] == 255).all()


def test_zero_length_dicom_frame_is_uncovered(tmp_path):
    write_slide(tmp_path / "field", make_tissue(), syntax=uid.JPEG2000Lossless, encode=imagecodecs.jpeg2k_encode)
    streams = {
        corner: bytes(imagecodecs.jpeg2k_encode(tile)) for corner, tile in split_into_tiles(make_tissue()).items()
    }
    items = [b"", *(streams | {(32, 64): b""}).values()]  # the first item is the empty offset table
    file = dcmread(tmp_path / "field")
    file.PixelData = b"".join(itemize_fragment(item + bytes(len(item) % 2)) for item in items)
    file.save_as(tmp_path / "field")
    np.testing.assert_array_equal(load_frame(tmp_path / "field").coverage, COVERAGE)


def test_interruptible_png_decoder_reports_coverage(tmp_path, monkeypatch):
    monkeypatch.setattr(raster, "_UNINTERRUPTED_PNG_PIXELS", 1000)
    WRITERS["png"](tmp_path / "field")
    np.testing.assert_array_equal(load_frame(tmp_path / "field", progress=[].append).coverage, COVERAGE)


def test_coverage_follows_the_orientation_tag(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(make_rgba()).save(tmp_path / "field.png", exif=exif)
    write_sparse_tiff(tmp_path / "field.tif", extratags=[(274, "H", 1, 6)])
    for name in ("field.png", "field.tif"):
        np.testing.assert_array_equal(load_frame(tmp_path / name).coverage, np.rot90(COVERAGE, -1))


@pytest.mark.parametrize("alpha", [0, 128, 255, [250, 255]])
def test_constant_or_nearly_opaque_alpha_gives_complete_coverage(tmp_path, alpha):
    Image.fromarray(np.dstack([make_tissue(), np.resize(np.uint8(alpha), COVERAGE.shape)])).save(tmp_path / "field.png")
    assert load_frame(tmp_path / "field.png").coverage is None


@pytest.mark.parametrize("make_array", [make_rgba, make_floats])
def test_array_conversion_reports_coverage(make_array):
    np.testing.assert_array_equal(frame_module.convert_array_to_frame(make_array()).coverage, COVERAGE)


def test_coverage_survives_calibration_and_flat_field_correction():
    illumination = np.full((*GRID, 3), (240, 220, 200), np.uint8)
    calibrated = Calibration("10×", 0.5, COVERAGE.shape, illumination).apply_to_frame(
        Frame(make_tissue(), coverage=COVERAGE)
    )
    np.testing.assert_array_equal(calibrated.coverage, COVERAGE)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_coverage_survives_saving(tmp_path, suffix):
    write_frame(tmp_path / f"field.{suffix}", Frame(make_tissue(), coverage=COVERAGE))
    np.testing.assert_array_equal(load_frame(tmp_path / f"field.{suffix}").coverage, COVERAGE)


@pytest.mark.parametrize("suffix", ["jpg", "bmp"])
def test_format_without_alpha_is_refused_for_partial_coverage(tmp_path, suffix):
    with pytest.raises(FrozenReadError, match="not scanned"):
        write_frame(tmp_path / f"field.{suffix}", Frame(make_tissue(), coverage=COVERAGE))


@pytest.mark.parametrize("coverage", [COVERAGE[1:], ALPHA], ids=["shape", "dtype"])
def test_invalid_coverage_is_refused(coverage):
    with pytest.raises(FrozenReadError, match="coverage must be a bool array"):
        Frame(make_tissue(), coverage=coverage)
