import tempfile
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from frozenread import Frame
from frozenread.training.papers.sitnik.patches import ALL_VIEWS, PatchSampler, sample_affine_matrix, store_frames
from frozenread.training.papers.sitnik.views import load_views
from frozenread.training.recipes.sitnik import NETWORKS
from tests.support.models import TARGET
from tests.support.stained import make_stain_amounts, render_stains

RECIPE = replace(NETWORKS["unet"], batch=1)
TARGETS = TARGET, replace(TARGET, maxima=(1.0, 0.5))
AS_STAINED = slice(0, 3)


def make_sample(pixels, labels=None, stored=None):
    labels = np.zeros(pixels.shape[:2], np.uint8) if labels is None else labels
    return SimpleNamespace(load=lambda: (Frame(pixels, 1), labels), stored_views=lambda: stored)


def make_coordinate_image(height, width):
    """Red is each pixel's row, and green its column."""
    rows, columns = np.indices((height, width), np.uint8)
    return np.dstack([rows, columns, rows])


def to_levels(images):
    return np.rint(255 * images).astype(int)


@pytest.fixture
def make_sampler():
    with tempfile.TemporaryFile() as file:
        yield lambda *samples: PatchSampler(store_frames(samples, file), TARGETS, RECIPE)


def test_each_epoch_takes_every_patch_at_stride_64_once_in_a_new_order(make_sampler):
    patches = make_sampler(make_sample(make_coordinate_image(256, 200)))
    corners = [tuple(to_levels(patches.get_unaugmented_batch(step, AS_STAINED)[0][0, 0, 0, :2])) for step in range(18)]
    grid = [(top, left) for top in (0, 64, 128) for left in (0, 64, 72)]
    assert (len(patches), sorted(corners[:9]), sorted(corners[9:])) == (9, grid, grid)
    assert corners[:9] != corners[9:]


def test_a_patch_is_distorted_afresh_each_epoch_and_its_labels_move_with_it(make_sampler):
    pixels = make_coordinate_image(128, 128)
    labels = np.select([pixels[..., 0] < 40, pixels[..., 1] < 50], [128, 255]).astype(np.uint8)
    patches = make_sampler(make_sample(pixels, labels))
    epochs = [patches.get_training_batch(step, AS_STAINED) for step in range(6)]
    assert len({images.tobytes() for images, _, _ in epochs}) == 6
    assert np.array_equal(epochs[3][0], patches.get_training_batch(3, AS_STAINED)[0])
    for images, cancer, labelled in epochs:
        rows, columns, _ = np.moveaxis(to_levels(images), -1, 0)
        assert np.mean(labelled == (rows >= 40)) > 0.995
        assert np.mean(cancer[..., 0] == (rows >= 40) & (columns < 50)) > 0.995


def test_a_rotated_patch_takes_real_neighbours_and_not_mirrored_ones(make_sampler):
    patches = make_sampler(make_sample(make_coordinate_image(256, 256)))
    crops = (to_levels(patches.get_training_batch(step, AS_STAINED)[0][0]) for step in range(45))
    central = [crop for crop in crops if np.abs(crop[64, 64] - 128).max() < 3]
    assert len(central) == 5
    assert all(
        np.abs(np.diff(np.diff(crop[::9, ::9], axis=axis), axis=axis)).max() <= 2 for crop in central for axis in (0, 1)
    )


def test_distortions_zoom_shear_turn_and_flip_within_the_recipes_bounds():
    random = np.random.default_rng(0)
    matrices = np.array([sample_affine_matrix(random, RECIPE) for _ in range(500)])
    areas, across, down = np.linalg.det(matrices), matrices[..., 0], matrices[..., 1]
    cosines = (across * down).sum(axis=1) / np.linalg.norm(across, axis=1) / np.linalg.norm(down, axis=1)
    zooms = np.abs(areas) ** 0.5
    assert (zooms.min(), zooms.max()) == pytest.approx((1 / 1.2, 1.2), abs=0.01)
    assert np.degrees(np.arcsin(np.abs(cosines).max())) == pytest.approx(10, abs=0.2)
    assert np.mean(areas < 0) == pytest.approx(0.5, abs=0.07)
    assert np.histogram(np.arctan2(*across.T), 8, (-np.pi, np.pi))[0].min() > 40


@pytest.mark.parametrize(
    "stored",
    [None, (make_coordinate_image(200, 200), 255 - make_coordinate_image(200, 200))],
    ids=["computed", "stored"],
)
def test_a_patchs_views_are_its_whole_frames_from_0_to_1(stored, make_sampler):
    frame = make_sample(render_stains(make_stain_amounts(side=200), white_point=(218, 195, 182)), stored=stored)
    expected = np.dstack(list(load_views(frame, TARGETS)[0]))[:128, :128]
    patches = make_sampler(frame)
    errors = [
        np.abs(to_levels(patches.get_unaugmented_batch(step, ALL_VIEWS)[0][0]) - expected).max() for step in range(9)
    ]
    assert min(errors) <= 1
    assert np.array_equal(
        patches.get_unaugmented_batch(0, slice(6, 9))[0], patches.get_unaugmented_batch(0, ALL_VIEWS)[0][..., 6:]
    )


def test_a_small_frame_is_mirrored_out_and_an_unlabelled_one_is_left_out(make_sampler):
    patches = make_sampler(
        make_sample(make_coordinate_image(9, 9), np.full((9, 9), 128, np.uint8)),
        make_sample(make_coordinate_image(1, 30)),
    )
    assert len(patches) == 1
    assert np.array_equal(
        to_levels(patches.get_unaugmented_batch(0, AS_STAINED)[0][0]),
        np.pad(make_coordinate_image(1, 30), [(0, 127), (0, 98), (0, 0)], "reflect"),
    )


def test_memory_does_not_grow_with_the_frames(make_sampler):
    tracemalloc.start()
    patches = make_sampler(*[make_sample(make_coordinate_image(256, 256))] * 100)
    patches.get_training_batch(0, AS_STAINED)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 256 * 256 * 4 / 10
