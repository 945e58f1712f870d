"""Sampling weights, labels and loss weights of the training data."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from frozenread import Frame
from frozenread.training.data.batches import make_targets
from frozenread.training.data.cache import (
    MIN_OUTLINE_WEIGHT,
    StoredArray,
    cache_samples,
    compute_outline_weights,
    find_disputed_pixels,
)
from frozenread.training.data.cut_paste import CutPasteSampler
from frozenread.training.data.margin_artefacts import simulate_margin
from frozenread.training.data.mining import add_pseudo_labels, iterate_logits, mine_false_alarms
from frozenread.training.recipes.second_reader import SecondReader
from tests.support.stained import make_stain_amounts, render_stains

LEFT_HALF = np.tile(np.arange(400) < 200, (400, 1))


def cache_images(path, label_values, side=128):
    """Cache one image for each label value; 128 stands for cancer without a mask."""
    pairs = [
        (Frame(render_stains(make_stain_amounts(seed, side)), 1.6), np.full((side, side), value, np.uint8))
        for seed, value in enumerate(label_values)
    ]
    samples = [
        SimpleNamespace(load=lambda pair=pair: pair, source="one", patient="one", cancer=value > 0, mask=None)
        for pair, value in zip(pairs, label_values, strict=True)
    ]
    return cache_samples(samples, 1.6, path, False, lambda stage, fraction: None)


def test_weights_are_high_where_tumour_meets_tissue_and_not_glass():
    weights = compute_outline_weights(LEFT_HALF, ~LEFT_HALF, 1)
    assert weights[:, 3:5].min() > 0.5
    assert weights[:, [0, 7]] == pytest.approx(MIN_OUTLINE_WEIGHT, abs=0.01)
    assert compute_outline_weights(LEFT_HALF, LEFT_HALF & False, 1) == pytest.approx(MIN_OUTLINE_WEIGHT)


def test_a_pale_lumen_inside_a_cancer_mask_is_disputed_and_epithelium_is_not():
    pixels = np.where(LEFT_HALF[..., None], np.uint8([90, 50, 140]), np.uint8([235, 170, 200]))
    pixels[150:250, 50:150] = 235, 170, 200
    is_disputed = find_disputed_pixels(pixels, np.full(3, 255, np.float32), LEFT_HALF, 1)
    assert is_disputed[160:240, 60:140].all()
    assert not is_disputed[:140, :190].any()
    assert not is_disputed[~LEFT_HALF].any()


def test_benign_images_with_false_alarms_are_sampled_more(tmp_path):
    samples = cache_images(tmp_path / "cache", [0, 0, 255])
    flagged, cleared, cancer = mine_false_alarms(
        samples, lambda _: iter(np.float32([[[-6] * 32] * 32, [[-9] * 32] * 32]))
    )
    marked = replace(flagged, labels=StoredArray.append(tmp_path / "labels", np.full((128, 128), 7, np.uint8)))
    sampler, random = CutPasteSampler([marked, cleared, cancer], SecondReader(crop=32)), np.random.default_rng(0)
    labels = np.array([sampler.sample_crop(random)[1] for _ in range(200)])
    assert (labels == 7).sum() > 2 * (labels == 0).sum() > 0


def test_pseudo_labels_add_confident_cancer_and_nothing_benign(tmp_path):
    samples = cache_images(tmp_path / "cache", [128, 128, 0])
    logits = [np.where(LEFT_HALF[:32, 184:216], 5, -5).astype(np.float32), np.zeros((32, 32), np.float32)]
    confident, uncertain, _ = add_pseudo_labels(samples, lambda _: iter(logits), tmp_path / "labels")
    assert (confident.labels.load()[:, :60] == 255).all()
    assert (confident.labels.load()[:, 68:] == 128).all()
    assert (confident.needs_labels, uncertain.needs_labels) == (False, True)


def test_logits_of_batched_windows_are_reassembled_for_each_image(tmp_path):
    samples = [*cache_images(tmp_path / "large", [0, 0], side=300), *cache_images(tmp_path / "small", [0])]
    samples = [replace(sample, white=np.full(3, 255, np.float32)) for sample in samples]
    outputs = iterate_logits(lambda batch: batch[:, ::4, ::4, :1], samples, 1.6, batch_size=3)
    for sample, logits in zip(samples, outputs, strict=True):
        assert np.array_equal(logits, sample.pixels.load()[::4, ::4, 0])


def test_only_benign_cells_beside_tumour_have_extra_weight():
    is_labelled = np.ones((160, 160), bool)
    is_labelled[:4] = False
    weights = make_targets(LEFT_HALF[:160, 120:280] & is_labelled, is_labelled, 3)[..., 1]
    assert (weights[1:, :20] == 1).all()
    assert (weights[1:, 25:] == 1).all()
    assert not weights[0].any()
    assert weights[20, 20] == pytest.approx(1 + 2 * 8 / 9)


@pytest.mark.parametrize("seed", range(20))
def test_a_simulated_margin_leaves_no_cancer_label_on_glass(seed):
    density, labels = np.full((160, 160, 3), 0.5, np.float32), np.full((160, 160), 255, np.uint8)
    density, labels = simulate_margin(np.random.default_rng(seed), density, labels)
    is_glass = density.max(axis=2) == 0
    assert is_glass.any()
    assert not labels[is_glass].any()
