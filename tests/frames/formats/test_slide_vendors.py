"""Scanner vendors' slide formats, against the pixels that their files were built from."""

from contextlib import suppress

import cv2
import numpy as np
import pytest

from frozenread import Frame, FrozenReadError, load_frames, open_slide
from frozenread.frames.formats.loader import IncompleteFileError
from frozenread.frames.formats.slides.reader import compute_fingerprint, is_slide
from frozenread.frames.geometry import Box
from tests.support import vendor_slides
from tests.support.slides import make_texture

PIXELS = make_texture((512, 768))
WRITERS = {
    "slide.ndpi": vendor_slides.write_ndpi,
    "slide.scn": vendor_slides.write_scn,
    "slide.bif": vendor_slides.write_bif,
    "ventana.tif": vendor_slides.write_bif,
    "philips.tiff": vendor_slides.write_philips,
    "slide.dcm": vendor_slides.write_dicom_series,
    "slide.mrxs": vendor_slides.write_mrxs,
    "slide.czi": vendor_slides.write_czi,
}


@pytest.fixture(params=WRITERS)
def slide_path(request, tmp_path):
    path = tmp_path / request.param
    WRITERS[request.param](path, PIXELS)
    return path


def test_slide_gives_its_tissue_and_pixel_size(slide_path):
    assert is_slide(slide_path)
    with open_slide(slide_path) as slide:
        assert (slide.shape, slide.um_per_px) == ((512, 768), 0.5)
        for box, downsample in ((Box(0, 0, 512, 768), 1), (Box(10, 20, 160, 240), 3.2)):
            pixels, coverage = slide.read_region(box, downsample)
            assert coverage is None
            assert cv2.absdiff(pixels, Frame(PIXELS).read_region(box, downsample).pixels).mean() < 2.5


def test_load_frames_gives_no_label(slide_path):
    shapes = []
    with suppress(FrozenReadError):
        shapes.extend(frame.shape for frame in load_frames(slide_path))
    assert (200, 300) not in shapes


@pytest.mark.parametrize("is_preallocated", [False, True])
def test_partial_copy_is_incomplete(slide_path, is_preallocated):
    data_path = slide_path.with_suffix("") / "Data0000.dat" if slide_path.suffix == ".mrxs" else slide_path
    data = data_path.read_bytes()
    data_path.write_bytes(data[: len(data) // 4].ljust(len(data) * is_preallocated, b"\0"))
    with pytest.raises(IncompleteFileError):
        open_slide(slide_path)


def test_mrxs_without_its_data_directory_names_it(tmp_path):
    vendor_slides.write_mrxs(tmp_path / "slide.mrxs", PIXELS)
    (tmp_path / "slide").rename(tmp_path / "moved")
    with pytest.raises(IncompleteFileError, match="data directory"):
        open_slide(tmp_path / "slide.mrxs")


def test_mrxs_fingerprint_covers_the_data_directory(tmp_path):
    vendor_slides.write_mrxs(tmp_path / "first.mrxs", PIXELS)
    vendor_slides.write_mrxs(tmp_path / "second.mrxs", PIXELS[::-1])
    assert compute_fingerprint(tmp_path / "first.mrxs") != compute_fingerprint(tmp_path / "second.mrxs")


@pytest.mark.parametrize("downsample", [1, 4])
def test_czi_gap_is_unscanned_at_every_level(tmp_path, downsample):
    subblocks = [(PIXELS[:, :256], 0, 0, 1, 0), (PIXELS[:, 512:], 0, 512, 1, 0)]
    vendor_slides.write_czi(tmp_path / "slide.czi", None, [*subblocks, (vendor_slides.halve_image(PIXELS), 0, 0, 2, 0)])
    with open_slide(tmp_path / "slide.czi") as slide:
        assert slide.levels == (1, 2)
        coverage = slide.read_region(Box(0, 0, 1, 768 // downsample), downsample).coverage
    np.testing.assert_array_equal(coverage[0], np.repeat([True, False, True], 256 // downsample))


def test_multichannel_czi_is_refused(tmp_path):
    vendor_slides.write_czi(tmp_path / "slide.czi", None, [(PIXELS, 0, 0, 1, channel) for channel in (0, 1)])
    with pytest.raises(FrozenReadError, match="several channels"):
        open_slide(tmp_path / "slide.czi")
