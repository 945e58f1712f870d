"""Pixel size, channel order and bit depth from vendor metadata."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import load_frame, load_frames
from tests.support.images import make_chart, make_dicom_dataset, make_tissue, write_dicom

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "field"


def load_single_frame(path):
    (frame,) = load_frames(path)
    return frame


@pytest.mark.parametrize(
    ("jfif_dpi", "exif_dpi", "expected"),
    [(101_600 % 65_536, 101_600, 0.25), (254_000 % 65_536, 254_000, 0.1), (65_535, 101_600, 0.25), (65_535, 72, None)],
)
def test_overflowed_jfif_density_is_ignored(path, jfif_dpi, exif_dpi, expected):
    exif = Image.Exif()
    exif.update({282: exif_dpi, 283: exif_dpi, 296: 2})
    Image.fromarray(make_chart()).save(path, "JPEG", dpi=(jfif_dpi, jfif_dpi), exif=exif)
    frame = load_frame(path)
    assert (frame.um_per_px, frame.scale_confirmed) == (expected, True)


def test_olympus_sis_calibration_wins_over_72_dpi(path):
    options = {"resolution": (72, 72), "metadata": None, "extratags": [(33560, "B", 68, bytes(68), True)]}
    tifffile.imwrite(path, make_chart(), **options)
    with tifffile.TiffFile(path) as file:
        header_offset = file.pages[0].tags[33560].valueoffset
    data = bytearray(path.read_bytes())
    # The header with one index entry, which points to the calibration record: a length of 5 times 10**-7 m.
    header = struct.pack("<4s6xhhhhh6x32sh", b"SIS0", 0, 12, 1, 0, 126, b"field", 1) + struct.pack(
        "<hhI", 1, 1, len(data)
    )
    data[header_offset : header_offset + len(header)] = header
    path.write_bytes(data + struct.pack("<10xhdd8xd2x34s32s", -7, 5.0, 5.0, 20.0, b"Camera", b""))
    assert load_frame(path).um_per_px == 0.5


@pytest.mark.parametrize("tile", [None, (32, 32)])
@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("384x256 -> 96x64 - ", None),
        ("4600x3200 [0,100 384x256] (240x240) -> 96x64 JPEG/RGB", None),
        ("384x256 (96x64) JPEG/RGB", None),
        ("4600x3200 [0,100 96x64] (240x240) JPEG/RGB;Aperio Image Library\n4700x3300 [0,0 4600x3200]", 0.5),
    ],
)
def test_aperio_mpp_applies_only_at_the_scanned_size(path, tile, header, expected):
    description = f"Aperio Image Library v12\n{header}|AppMag = 20|MPP = 0.5000"
    tifffile.imwrite(path, make_chart(), description=description, metadata=None, tile=tile)
    assert load_frame(path).um_per_px == expected


def make_philips_xml(level_spacings_mm):
    def make_spacing(size):
        return f'<Attribute Name="DICOM_PIXEL_SPACING">"{size}" "{size}"</Attribute>'

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{make_spacing(size)}</DataObject>'
        for size in level_spacings_mm
    )
    return (
        '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport"><Attribute><Array>'
        f'<DataObject><Attribute Name="PIM_DP_IMAGE_TYPE">MACROIMAGE</Attribute>{make_spacing(0.009)}</DataObject>'
        f'<DataObject><Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{make_spacing(0.00025)}'
        f"<Attribute><Array>{levels}</Array></Attribute></DataObject></Array></Attribute></DataObject>"
    )


@pytest.mark.parametrize("level_spacings_mm", [[], [0.00025], [0.00025, 0.0005]], ids=len)
def test_philips_spacing_is_that_of_the_full_resolution_level(path, level_spacings_mm):
    options = {"software": "Philips DP v1.0", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        file.write(make_chart(), description=make_philips_xml(level_spacings_mm), tile=(32, 32), **options)
        if len(level_spacings_mm) > 1:
            file.write(make_chart()[::2, ::2], description="level=1 mag=20", tile=(32, 32), **options)
        file.write(make_tissue(), description="Macro -offset=(0,0)-pixelsize=(0.0315,0.0315)", **options)
    assert load_single_frame(path).um_per_px == 0.25


@pytest.mark.parametrize(("state", "expected"), [("on", 0.325), ("off", None)])
def test_metamorph_calibration_is_read_when_enabled(path, state, expected):
    properties = [("state", "bool", state), ("x", "float", 0.325), ("y", "float", 0.325), ("units", "string", "um")]
    plane = "".join(
        f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>' for name, kind, value in properties
    )
    description = f"<MetaData><PlaneInfo>{plane}</PlaneInfo></MetaData>"
    tifffile.imwrite(path, make_chart(), software="MetaSeries", description=description, metadata=None)
    assert load_frame(path).um_per_px == expected


def test_dicom_spacing_is_read_from_per_frame_groups(path):
    groups = [make_dicom_dataset(PixelMeasuresSequence=[make_dicom_dataset(PixelSpacing=[0.00025, 0.00025])])]
    write_dicom(path, [make_chart()], PerFrameFunctionalGroupsSequence=groups)
    assert load_frame(path).um_per_px == 0.25


def write_channels(path, order, metadata, dialect="ome"):
    planes = np.moveaxis(make_tissue(), 2, 0)[order]
    tifffile.imwrite(path, planes, photometric="minisblack", metadata={"axes": "CYX", **metadata}, **{dialect: True})


def encode_ome_colors(*colors):
    return [int.from_bytes([*color, 255], signed=True) for color in colors]


def make_lookup_tables(*colors):
    return [np.outer(np.divide(color, 255), np.arange(256)).astype(np.uint8) for color in colors]


@pytest.mark.parametrize(
    ("order", "dialect", "metadata"),
    [
        ([2, 1, 0], "ome", {"Channel": {"Name": ["Blue", "Green", "Red"]}}),
        ([1, 2, 0], "ome", {"Channel": {"Name": ["TL_G", "TL_B", "TL_R"]}}),
        ([2, 0, 1], "ome", {"Channel": {"Color": encode_ome_colors((0, 91, 255), RED, GREEN)}}),
        ([2, 1, 0], "ome", {"Channel": {"Name": ["B", "G", "R"], "Color": encode_ome_colors(RED, GREEN, BLUE)}}),
        ([2, 1, 0], "ome", {"Channel": {"EmissionWavelength": [460, 530, 620]}}),
        ([0, 1, 2], "ome", {"Channel": {"Name": ["Brightfield 1", "Brightfield 2", "Brightfield 3"]}}),
        ([1, 2, 0], "imagej", {"LUTs": make_lookup_tables(GREEN, BLUE, RED)}),
        ([2, 1, 0], "imagej", {"Labels": ["Blue", "Green", "Red"]}),
        ([0, 1, 2], "imagej", {"LUTs": make_lookup_tables(*[(255, 255, 255)] * 3)}),
    ],
)
def test_channels_are_ordered_by_their_metadata(path, order, dialect, metadata):
    write_channels(path, order, metadata, dialect)
    np.testing.assert_array_equal(load_single_frame(path).pixels, make_tissue())


@pytest.mark.parametrize(
    ("channel", "cause"),
    [
        ({"Color": encode_ome_colors((0, 255, 255), (255, 0, 255), (255, 255, 0))}, "not red, green and blue"),
        ({"Name": ["Red", "Green", "Blue"], "Color": encode_ome_colors(BLUE, GREEN, RED)}, "contradict"),
    ],
)
def test_ambiguous_channels_are_refused_with_the_cause(path, channel, cause):
    write_channels(path, [0, 1, 2], {"Channel": channel})
    with pytest.raises(FrozenReadError, match=cause):
        load_frame(path)


def write_ome(path, samples, bits):
    tifffile.imwrite(path, samples, photometric="rgb", ome=True, metadata={"SignificantBits": bits})


def write_ome_planes(path, samples, bits):
    metadata = {"axes": "CYX", "SignificantBits": bits}
    tifffile.imwrite(path, np.moveaxis(samples, 2, 0), photometric="minisblack", ome=True, metadata=metadata)


def write_max_sample_value(path, samples, bits):
    tifffile.imwrite(path, samples, photometric="rgb", extratags=[(281, "H", 3, [2**bits - 1] * 3)])


def write_png_with_significant_bits(path, samples, bits):
    data, chunk = bytes(imagecodecs.png_encode(samples)), b"sBIT" + bytes([bits] * 3)
    path.write_bytes(data[:33] + struct.pack(">I7sI", 3, chunk, zlib.crc32(chunk)) + data[33:])


def write_jpeg2000(path, samples, bits):
    path.write_bytes(imagecodecs.jpeg2k_encode(samples, bitspersample=bits))


@pytest.mark.parametrize("bits", [11, 12, 14])
@pytest.mark.parametrize(
    "write", [write_ome, write_ome_planes, write_max_sample_value, write_png_with_significant_bits, write_jpeg2000]
)
def test_underexposed_image_keeps_its_declared_depth(path, write, bits):
    write(path, make_tissue().astype(np.uint16) << (bits - 10), bits)
    np.testing.assert_array_equal(load_single_frame(path).pixels, make_tissue() // 4)


@pytest.mark.parametrize(("declared_bits", "shift"), [(12, 8), (16, 4)], ids=["left-aligned", "container depth"])
def test_declared_depth_that_does_not_describe_the_values_is_ignored(path, declared_bits, shift):
    write_ome(path, make_tissue().astype(np.uint16) << shift, declared_bits)
    np.testing.assert_array_equal(load_frame(path).pixels, make_tissue())
