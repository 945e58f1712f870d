"""Files from other projects' test suites, against the answers in their README."""

import re

import numpy as np
import pytest
from PIL import Image

from frozenread.frames.formats.loader import is_frame_file, load_frame, load_frames
from tests.support.images import compute_mean_difference


def test_every_file_has_the_shapes_and_pixel_size_that_its_readme_gives(data):
    directory = data / "formats"
    rows = [line.split(" | ") for line in (directory / "README.md").read_text().splitlines() if line.startswith("| ")][
        1:
    ]
    answers = {
        name[2:]: [
            ((int(height), int(width)), float(size) if size[0].isdigit() else None)
            for height, width in re.findall(r"(\d+)x(\d+)", shapes)
        ]
        for name, _, shapes, size, *_ in rows
    }
    files = filter(is_frame_file, directory.iterdir())
    assert {path.name: [(frame.shape, frame.um_per_px) for frame in load_frames(path)] for path in files} == answers


@pytest.mark.parametrize(
    ("name", "original", "tolerance"),
    [
        ("CMU-1-Small-Region-jpeg.dcm", "CMU-1-Small-Region.svs", 0),  # RGB tiles under a header that says YBR
        ("CMU-1-Small-Region.jpeg.tiff", "CMU-1-Small-Region.svs", 4),
        ("tiff_16bit_RGB.tiff", "tiff_16bit_RGB_target.png", 0),
        ("tiff_strip_planar_16bit_RGB.tiff", "tiff_16bit_RGB_target.png", 0),
        ("XYC-lzw-pyramid.ome.tiff", "XYC-half-mpp.tiff", 0),
    ],
)
def test_copies_of_one_image_agree(data, name, original, tolerance):
    copy, expected = (load_frame(data / "formats" / file).pixels for file in (name, original))
    assert compute_mean_difference(copy, expected) <= tolerance


@pytest.mark.parametrize(
    "name",
    [
        "CMU-1-Small-Region.svs",
        "basn2c16.png",
        "hopper.bmp",
        "multipage.tiff",
        "pil_sample_cmyk.jpg",
        "test_orient6.tif",
        "tiff_strip_planar_lzw.tiff",
        "tiff_strip_ycbcr_jpeg_2x2_sampling.tif",
    ],
)
def test_pixels_are_those_that_pillow_shows(data, name):
    path = data / "formats" / name
    with Image.open(path) as image:
        assert compute_mean_difference(next(load_frames(path)).pixels, np.asarray(image.convert("RGB"))) < 1
