"""A pixel size of exactly 1 µm is unconfirmed unless it comes from the user or from FrozenRead."""

import pytest
import tifffile
from PIL import Image

from frozenread.acquisition.calibration import Calibration
from frozenread.frames.formats.loader import load_frame
from frozenread.frames.formats.writer import write_frame
from frozenread.frames.frame import Frame
from tests.support.images import make_chart, write_dicom


def make_pillow_writer(image_format):
    return lambda path, size: Image.fromarray(make_chart()).save(path, image_format, dpi=(25_400 / size,) * 2)


WRITERS = {
    "ome": lambda path, size: tifffile.imwrite(path, make_chart(), ome=True, metadata={"PhysicalSizeX": size}),
    "ome, nm": lambda path, size: tifffile.imwrite(
        path, make_chart(), ome=True, metadata={"PhysicalSizeX": 1000 * size, "PhysicalSizeXUnit": "nm"}
    ),
    "imagej": lambda path, size: tifffile.imwrite(
        path, make_chart(), imagej=True, resolution=(1 / size,) * 2, metadata={"unit": "micron"}
    ),
    "tiff tags": lambda path, size: tifffile.imwrite(
        path, make_chart(), resolution=(1e4 / size,) * 2, resolutionunit="centimeter"
    ),
    "aperio": lambda path, size: tifffile.imwrite(
        path, make_chart(), description=f"Aperio Image Library\n96x64|MPP = {size:.4f}", metadata=None
    ),
    "dicom": lambda path, size: write_dicom(path, [make_chart()], PixelSpacing=[f"{size / 1000:.6f}"] * 2),
    **{name.lower(): make_pillow_writer(name) for name in ("PNG", "JPEG", "BMP")},
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(("um_per_px", "expected"), [(1.0, False), (1.008, True), (0.5, True)])
def test_only_the_placeholder_size_is_unconfirmed(tmp_path, kind, um_per_px, expected):
    WRITERS[kind](tmp_path / "field", um_per_px)
    frame = load_frame(tmp_path / "field")
    assert frame.um_per_px == pytest.approx(um_per_px, rel=1e-4)
    assert frame.scale_confirmed is expected


def test_given_size_and_calibration_confirm_a_placeholder(tmp_path):
    WRITERS["ome"](tmp_path / "field", 1.0)
    assert load_frame(tmp_path / "field", um_per_px=1).scale_confirmed
    assert Calibration("10×", 1.0, (64, 96)).apply_to_frame(load_frame(tmp_path / "field")).scale_confirmed


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("confirmed", [False, True])
def test_saving_preserves_confirmation(tmp_path, suffix, confirmed):
    write_frame(tmp_path / f"field.{suffix}", Frame(make_chart(), 1.0, scale_confirmed=confirmed))
    frame = load_frame(tmp_path / f"field.{suffix}")
    assert (frame.um_per_px, frame.scale_confirmed) == (1.0, confirmed)


def test_conflicting_header_and_exif_sizes_are_unconfirmed(tmp_path):
    exif = Image.Exif()
    exif.update({282: 50_800, 283: 50_800, 296: 2})
    Image.fromarray(make_chart()).save(tmp_path / "field.jpg", dpi=(12_700, 12_700), exif=exif)
    assert not load_frame(tmp_path / "field.jpg").scale_confirmed
