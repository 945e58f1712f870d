"""A slide as a case image: its working grid, its stored reference, and a moved file."""

import numpy as np
import pytest

from frozenread.cases.image import CaseImage
from frozenread.cases.slides import MissingSlideError
from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Box, Region
from frozenread.labels.raster import CANCER
from tests.support.consultations import sign_out_case, start_case
from tests.support.slides import make_texture, write_svs

SHAPE = (2400, 3000)
"""8.7 mm² at 1.1 µm/px, for which the working grid is three times coarser."""


@pytest.fixture
def path(tmp_path):
    pixels = make_texture(SHAPE)
    pixels[600:900, 1200:1500] = 0
    return write_svs(tmp_path / "section.svs", pixels, um_per_px=1.1)


def test_the_working_grid_keeps_physical_positions_and_sizes(path):
    image = CaseImage.from_slide(path)
    assert (image.shape, image.downsample, image.record.slide.shape) == ((800, 1000), 3, SHAPE)
    assert (image.um_per_px, image.record.source_um_per_px) == pytest.approx((3.3, 1.1))
    rows, columns = np.nonzero(image.load_frame().pixels.max(axis=2) < 70)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (200, 299, 400, 499)


def test_a_typed_pixel_size_is_that_of_the_full_resolution(path):
    image = CaseImage.from_slide(path)
    image.set_scale(0.5)
    assert (image.um_per_px, image.record.describe_scale()) == (1.5, "0.5 µm/px")


def test_a_close_up_has_full_detail_and_falls_back_to_the_stored_pixels(path):
    image, box = CaseImage.from_slide(path), Box(190, 390, 210, 420)
    close_up = image.read_close_up(box)
    rows, columns = np.nonzero(close_up.max(axis=2) < 70)
    assert (close_up.shape, rows.min(), columns.min()) == ((60, 90, 3), 30, 30)
    path.unlink()
    assert np.array_equal(image.read_close_up(box), image.load_frame().pixels[box.slices])


def test_another_slide_at_the_same_path_is_never_used(path):
    reference = CaseImage.from_slide(path).record.slide
    write_svs(path, make_texture(SHAPE, seed=1), um_per_px=1.1)
    with pytest.raises(MissingSlideError):
        reference.open_slide()
    with pytest.raises(FrozenReadError, match="not this slide"):
        reference.relocate(path)


def test_a_signed_out_case_keeps_pixels_and_labels_without_the_file_and_is_relinked(path, open_workspace):
    workspace = open_workspace()
    open_case, _ = start_case(workspace)
    image = workspace.add_field(CaseImage.from_slide(path), workspace.get_destination())
    pixels = image.load_frame().pixels
    image.get_annotation().paint_region(Region(Box(200, 400, 300, 500), np.ones((100, 100), bool)), CANCER)
    sign_out_case(open_case)
    workspace.close()
    moved = path.rename(path.with_name("archived.svs"))

    workspace = open_workspace()
    reopened = workspace.show_case(workspace.fetch_case(open_case.id)).fields[-1]
    assert np.array_equal(reopened.load_frame().pixels, pixels)
    assert (reopened.get_annotation().to_array() == CANCER).sum() == 100 * 100
    reopened.relink_slide(reopened.record.slide.relocate(moved))
    workspace.close()

    with open_workspace().fetch_case(open_case.id).fields[-1].record.slide.open_slide() as slide:
        assert (slide.path, slide.shape) == (moved, SHAPE)
