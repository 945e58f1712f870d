"""Reading regions of an `ImageSource`, and its lazy multiscale arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frozenread import Frame, FrozenReadError
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.source import ImageSource, build_multiscale

PIXELS = np.random.default_rng(0).integers(0, 256, (203, 317, 3), np.uint8)


def test_frame_is_an_image_source():
    assert isinstance(Frame(PIXELS), ImageSource)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(1, 40), st.integers(5, 90), st.integers(5, 90))
def test_adjacent_regions_equal_one_read(downsample, block_height, block_width):
    frame = Frame(PIXELS)
    grid = Box.from_shape(compute_grid_shape(frame.shape, downsample))
    expected = frame.read_region(grid, downsample).pixels
    for block in grid.split((block_height, block_width)):
        np.testing.assert_array_equal(frame.read_region(block, downsample).pixels, expected[block.slices])


@pytest.mark.parametrize("downsample", [1, 1.37, 2, 3.2, 6.9])
def test_pixel_centers_follow_the_documented_grid(downsample):
    rows, columns = np.indices((128, 128))
    frame = Frame(np.dstack([2 * rows, 2 * columns, 0 * rows]).astype(np.uint8))
    pixels, _ = frame.read_region(Box(2, 2, 16, 16), downsample)
    expected = 2 * ((np.arange(2, 16) + 0.5) * downsample - 0.5)
    np.testing.assert_allclose(pixels[:, 0, 0], expected, atol=0.6)
    np.testing.assert_allclose(pixels[0, :, 1], expected, atol=0.6)


def test_area_beyond_the_image_or_touching_a_gap_is_not_covered():
    coverage = np.ones((8, 8), bool)
    coverage[5, 2] = False
    pixels, actual = Frame(PIXELS[:8, :8], coverage=coverage).read_region(Box(-1, 0, 2, 3), 4)
    assert actual.tolist() == [[False, False, False], [True, True, False], [False, True, False]]
    assert (pixels[~actual] == 255).all()


@pytest.mark.parametrize("downsample", [0.5, float("nan"), float("inf")])
def test_invalid_downsample_is_refused(downsample):
    with pytest.raises(FrozenReadError, match="downsample"):
        Frame(PIXELS).read_region(Box(0, 0, 1, 1), downsample)


@pytest.mark.parametrize("key", [np.s_[...], np.s_[5], np.s_[-9:, 3:40:7], np.s_[::-2, -1], np.s_[..., 1], np.s_[4:4]])
def test_lazy_level_indexes_like_an_array(key):
    np.testing.assert_array_equal(build_multiscale(Frame(PIXELS))[0][key], PIXELS[key], strict=True)


def test_napari_accepts_the_multiscale_levels():
    from napari.layers import Image

    layer = Image(build_multiscale(Frame(np.zeros((1200, 4000, 3), np.uint8)), with_alpha=True), rgb=True)
    assert layer.level_shapes.tolist() == [[1200, 4000], [600, 2000], [300, 1000]]
