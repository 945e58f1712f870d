"""Superpixels follow edges, have the size asked for, and cover every pixel."""

import numpy as np
import pytest
from skimage.segmentation import slic

from frozenread.frames.geometry import Box
from frozenread.frames.practice import load_practice_frame
from frozenread.labels import superpixels
from frozenread.labels.superpixels import Method, find_superpixels


def make_disc_image():
    rows, columns = np.indices((301, 403))
    disc = np.hypot(rows - 150, columns - 200) < 97
    noise = np.random.default_rng(0).normal(0, 6, (*disc.shape, 3))
    return (np.where(disc[..., None], (110, 60, 150), (225, 150, 190)) + noise).astype(np.uint8), disc


def compute_undersegmentation_error(label_image, truth):
    """Return the fraction of pixels that are wrong when each superpixel takes the label of most of its pixels."""
    inside, size = np.bincount(label_image.ravel(), truth.ravel()), np.bincount(label_image.ravel())
    return np.minimum(inside, size - inside).sum() / truth.size


@pytest.mark.parametrize("method", Method)
def test_borders_follow_an_edge_about_as_well_as_slic_on_the_full_frame(method):
    pixels, disc = make_disc_image()
    reference_error = compute_undersegmentation_error(slic(pixels, disc.size // 40**2), disc)
    assert (
        compute_undersegmentation_error(find_superpixels(pixels, 40, method).label_image, disc)
        < reference_error + 0.005
    )


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("size", [20, 80])
def test_superpixels_are_about_the_size_asked_for(method, size):
    pixels = load_practice_frame().pixels[200:700, 500:1100]
    label_image = find_superpixels(pixels, size, method).label_image
    assert (label_image.size / len(np.unique(label_image))) ** 0.5 == pytest.approx(size, rel=0.35)


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (64, 64)])
def test_a_small_blank_frame_can_still_be_clicked(method, shape):
    (region,) = find_superpixels(np.full((*shape, 3), 255, np.uint8), 200, method).select_along_line((0, 0), (0, 0))
    assert region.contains_point((0, 0))


@pytest.mark.parametrize("max_pixels", [10**6, 20_000])
def test_a_drag_selects_each_crossed_superpixel_once(monkeypatch, max_pixels):
    monkeypatch.setattr(superpixels, "_MAX_REFINED_PIXELS", max_pixels)
    pixels, disc = make_disc_image()
    segmentation, visit_counts = find_superpixels(pixels, 40), np.zeros(disc.shape, int)
    for region in segmentation.select_along_line((-20, 150), (450, 150)):
        visit_counts[region.box.slices] += region.mask
    assert (visit_counts[150] == 1).all()
    assert visit_counts.max() == 1
    assert not visit_counts[:60].any()
    assert segmentation.find_borders(Box(0, 0, 301, 403), 2).shape == (151, 202)
