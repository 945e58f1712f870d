"""A disk cache of the frozen backbone's features, so that no patch is computed twice."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from frozenread.atomic_io import make_directory, write_atomically
from frozenread.tissue.nuclei import TARGET
from frozenread.training.checkpoints import NPZ_ERRORS
from frozenread.training.networks.weights import load_imagenet, use_training_precision
from frozenread.training.papers.salvi.data import LabeledFrame, Strategy
from frozenread.training.papers.salvi.inception import IMAGENET, build_backbone
from frozenread.training.recipes.salvi import Classifier
from frozenread.typing import Float32Array

DIRECTORY = "features"
VERSION = 1
"""Hashed into each file name, so that features from an earlier implementation are never reused."""
PREDICTION_BATCH_SIZE = 8


class FeatureCache:
    def __init__(self, recipe: Classifier, directory: Path) -> None:
        self._recipe, self._directory = recipe, directory / DIRECTORY

    @cached_property
    def backbone(self) -> Any:
        network = load_imagenet_backbone(self._recipe)
        network.compile(jit_compile=False)
        return network

    def get_features(self, frame: LabeledFrame, strategy: Strategy) -> list[np.ndarray]:
        """Return a vector for each patch of `frame` under `strategy`. Identical images share cached vectors."""
        path = self._get_path(frame, strategy)
        cached = _load_cache_file(path)
        patches = {f"{patch.x} {patch.y} {patch.size}": patch for patch in strategy.select_patches(frame)}
        if missing := [name for name in patches if name not in cached]:
            images = strategy.iterate_images(frame, [patches[name] for name in missing], self._recipe)
            vectors_computed = predict_in_batches(
                lambda batch: self.backbone.predict_on_batch(batch / np.float32(255)), images
            )
            cached.update(zip(missing, (vector.astype(np.float16) for vector in vectors_computed), strict=True))
            make_directory(self._directory)
            with write_atomically(path) as temporary_path:
                np.savez(temporary_path, places=list(cached), vectors=list(cached.values()))
        return [cached[name] for name in patches]

    def _get_path(self, frame: LabeledFrame, strategy: Strategy) -> Path:
        recipe = self._recipe
        colors = strategy.normalised and (frame.white.tolist(), frame.stains, TARGET)
        parameters = VERSION, recipe.side, recipe.pooled, recipe.um_per_px, frame.um_per_px, colors
        return self._directory / f"{hashlib.sha256(repr((frame.checksum, parameters)).encode()).hexdigest()[:32]}.npz"


def load_imagenet_backbone(recipe: Classifier) -> Any:
    """Build the backbone of `recipe` with ImageNet weights."""
    with use_training_precision():
        network = build_backbone(recipe.side, recipe.pooled)
    load_imagenet(network, IMAGENET)
    return network


def predict_in_batches(
    predict: Callable[[np.ndarray], Float32Array], inputs: Iterable[np.ndarray]
) -> Iterator[Float32Array]:
    """Yield the output of `predict` for each of `inputs`, calling it on small batches."""
    for batch in batched(inputs, PREDICTION_BATCH_SIZE, strict=False):
        yield from predict(np.stack(batch))


def _load_cache_file(path: Path) -> dict[str, np.ndarray]:
    """Return the cached vectors by patch, or none if the file is missing or damaged."""
    try:
        with np.load(path) as file:
            return dict(zip(file["places"].tolist(), file["vectors"], strict=True))
    except NPZ_ERRORS:
        return {}
