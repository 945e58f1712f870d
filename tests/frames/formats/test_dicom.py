import imagecodecs
import numpy as np
import pytest
from pydicom import dcmread, uid

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import load_frame, load_frames
from tests.support.images import (
    compute_mean_difference,
    make_chart,
    make_dicom_dataset,
    make_tissue,
    split_into_tiles,
    write_dicom,
    write_slide,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.dcm"


def test_a_single_field_keeps_its_pixels_and_spacing_when_run_length_coded(path):
    write_dicom(path, [make_tissue()], PixelSpacing=[0.00025, 0.00025])
    file = dcmread(path)
    file.compress(uid.RLELossless)
    file.save_as(path)
    frame = load_frame(path)
    assert np.array_equal(frame.pixels, make_tissue()) and frame.um_per_px == 0.25


def test_each_focal_plane_is_a_frame(path):
    planes = [make_tissue(), 255 - make_tissue()]
    write_slide(path, make_tissue(), [tile for plane in planes for tile in split_into_tiles(plane).values()])
    assert np.array_equal([frame.pixels for frame in load_frames(path)], planes)


def test_sparse_tiles_use_their_stored_positions_and_gaps_are_white(path):
    tiles = dict(reversed(split_into_tiles(make_tissue()).items()))
    del tiles[32, 64]
    positions = [
        make_dicom_dataset(RowPositionInTotalImagePixelMatrix=top + 1, ColumnPositionInTotalImagePixelMatrix=left + 1)
        for top, left in tiles
    ]
    groups = [make_dicom_dataset(PlanePositionSlideSequence=[position]) for position in positions]
    write_slide(path, make_tissue(), list(tiles.values()), PerFrameFunctionalGroupsSequence=groups)
    expected = make_tissue()
    expected[32:64, 64:96] = 255
    assert np.array_equal(load_frame(path).pixels, expected)


@pytest.mark.parametrize(("stream", "header"), [("RGB", "YBR_FULL"), ("YCbCr", "RGB"), ("RGB", "RGB")])
def test_jpeg_tiles_keep_their_colors_whatever_the_header_calls_them(path, stream, header):
    def encode_tile(tile):
        return imagecodecs.jpeg8_encode(tile, 95, colorspace="RGB", outcolorspace=stream, subsampling="444")

    write_slide(path, make_tissue(), syntax=uid.JPEGBaseline8Bit, encode=encode_tile, PhotometricInterpretation=header)
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < 3


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]}, "only a slide's label"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "OVERVIEW", "NONE"]}, "only a slide's label"),
        ({"SpecimenLabelInImage": "YES"}, "only a slide's label"),
        ({"Modality": "CT"}, "not from a microscope"),
        ({"ConcatenationUID": "1.2.3"}, "split over several files"),
        ({"TotalPixelMatrixRows": 640}, "incomplete"),
    ],
)
def test_what_is_not_a_whole_field_of_tissue_is_refused_with_the_cause(path, attributes, cause):
    write_slide(path, make_chart(), **attributes)
    with pytest.raises(FrozenReadError, match=cause):
        load_frame(path)
