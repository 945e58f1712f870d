"""Deterministic batches of augmented training crops, each shown as one of the three views."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.tissue.stains import StainProfile, estimate_stains, recolor_to_target
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.training.data.augmentation import (
    perturb_stains,
    simulate_camera,
    simulate_frozen_section,
    simulate_ideal_camera,
)
from frozenread.training.data.cache import CachedSample
from frozenread.training.data.cut_paste import CutPasteSampler
from frozenread.training.data.margin_artefacts import simulate_margin
from frozenread.training.data.mining import balance_white
from frozenread.training.recipes.second_reader import CELL, SecondReader
from frozenread.typing import BoolArray, Float32Array, UInt8Array

NORMALIZED_PROBABILITY = 0.5
MARGIN_PROBABILITY = 0.2
CLEAN_PROBABILITY = 0.4
"""Crops without sectioning or camera artefacts, which remove the detail that separates tumour from its stroma."""
STROMA_WINDOW_CELLS = 9

Batch = tuple[UInt8Array, Float32Array]
"""White-balanced images (N, S, S, 3), and targets (N, s, s, 2): each cell's cancer fraction and its loss weight."""


class BatchGenerator:
    """Picklable, so that worker processes can make the batches."""

    def __init__(self, samples: Sequence[CachedSample], targets: Sequence[StainProfile], recipe: SecondReader) -> None:
        self._sampler, self._targets, self._recipe = CutPasteSampler(samples, recipe), targets, recipe

    def make_batch(self, step: int) -> Batch:
        """Return the batch for `step`, which seeds it, so that a resumed run sees the same data."""
        random = np.random.default_rng(step)
        images, targets = zip(*(self._make_example(random) for _ in range(self._recipe.batch)), strict=True)
        return np.stack(images), np.stack(targets)

    def _make_example(self, random: Generator) -> tuple[UInt8Array, Float32Array]:
        density, labels = self._sampler.sample_crop(random)
        density = perturb_stains(random, density)
        if random.random() < MARGIN_PROBABILITY:
            density, labels = simulate_margin(random, density, labels)
        if random.random() < CLEAN_PROBABILITY:
            pixels, holes = simulate_ideal_camera(random, density), np.zeros(labels.shape, bool)
        else:
            density, holes = simulate_frozen_section(random, density)
            pixels = simulate_camera(random, density)
        # The crop's own brightest color simulates a field with no glass in view.
        is_glass_hidden = random.random() < 0.4
        white = estimate_brightest_color(pixels) if is_glass_hidden else random.uniform(240, 262, 3).astype(np.float32)
        if random.random() < NORMALIZED_PROBABILITY and (stains := estimate_stains(pixels, white)):
            image = recolor_to_target(pixels, white, stains, self._targets[int(random.integers(len(self._targets)))])
        else:
            image = balance_white(pixels, white)
        return image, make_targets((labels == CANCER) & ~holes, labels != NOT_ASSESSED, self._recipe.stroma_weight)


def make_targets(cancer: BoolArray, is_labelled: BoolArray, stroma_weight: float) -> Float32Array:
    """Return the (s, s, 2) cancer fraction and loss weight of each cell, from (S, S) `cancer` and `is_labelled` masks.

    Benign cells among tumour are weighted by up to `stroma_weight`, because masks tend to be too wide.
    """
    cancer_fraction, labelled_fraction = (
        cv2.resize(mask.astype(np.float32), None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
        for mask in (cancer, is_labelled)
    )
    target = cancer_fraction / np.maximum(labelled_fraction, 1e-6)
    nearby_cancer = np.minimum(2 * cv2.blur(target, (STROMA_WINDOW_CELLS,) * 2), 1)
    return np.dstack([target, labelled_fraction * (1 + (stroma_weight - 1) * (1 - target) * nearby_cancer)])
