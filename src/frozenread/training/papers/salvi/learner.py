"""The classifier's trainable network, and the conversion of frames to its inputs."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.random import Generator

from frozenread.training.papers.salvi.data import LabeledFrame, PatchDataset, Strategy, augment_image
from frozenread.training.papers.salvi.features import FeatureCache, load_imagenet_backbone, predict_in_batches
from frozenread.training.recipes.salvi import Classifier
from frozenread.typing import Float32Array

MIN_STD = 1e-3
"""Added to each standard deviation, to bound the effect of a feature that was constant in training."""


class Learner:
    """Holds the trainable `network`: the last layer on cached features, or the whole network on images."""

    def __init__(self, recipe: Classifier, strategy: Strategy, features: FeatureCache) -> None:
        self.recipe, self.strategy, self._features = recipe, strategy, features
        self.head: Any = None
        self.network: Any = None

    @property
    def backbone(self) -> Any:
        return self._features.backbone if self.recipe.frozen else self.network.layers[0]

    def extract_patches(self, frame: LabeledFrame) -> Iterable[np.ndarray]:
        """Return a feature vector or an image for each patch of `frame`."""
        if self.recipe.frozen:
            return self._features.get_features(frame, self.strategy)
        return self.strategy.iterate_images(frame, self.strategy.select_patches(frame), self.recipe)

    def build_network(self, examples: PatchDataset) -> None:
        """Build and compile `network`; a frozen recipe takes its feature statistics from `examples`."""
        recipe = self.recipe
        penalty = keras.regularizers.L2(recipe.penalty)
        logit = layers.Dense(1, kernel_initializer="zeros", kernel_regularizer=penalty, name="logit")
        if recipe.frozen:
            self.network = self.head = keras.Sequential([*_make_standardization_layers(examples), logit], name="head")
        else:
            self.head, self.network = (
                logit,
                keras.Sequential([load_imagenet_backbone(recipe), logit], name="classifier"),
            )
        optimizer = keras.optimizers.Adam(
            recipe.learning_rate, gradient_accumulation_steps=recipe.pieces if recipe.pieces > 1 else None
        )
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        self.network.compile(optimizer, loss, jit_compile=False, auto_scale_loss=False)
        optimizer.build(self.network.trainable_variables)

    def prepare_inputs(self, batch: np.ndarray, random: Generator | None = None) -> Float32Array:
        """Convert a `batch` from `extract_patches` to float32 inputs. Images are augmented if `random` is given."""
        if self.recipe.frozen:
            return batch.astype(np.float32)
        images = np.stack([augment_image(image, self.recipe.max_shift, random) for image in batch]) if random else batch
        return (images / np.float32(255)).astype(np.float32, copy=False)

    def predict_logits(self, patches: Iterable[np.ndarray]) -> Float32Array:
        logits = predict_in_batches(
            lambda batch: self.network.predict_on_batch(self.prepare_inputs(batch))[:, 0], patches
        )
        return np.fromiter(logits, np.float32)

    def predict_scores(self, frame: LabeledFrame) -> Float32Array:
        """Return the probability of cancer for each patch of `frame`."""
        scores: Float32Array = np.exp(-np.logaddexp(0, -self.predict_logits(self.extract_patches(frame))))
        return scores


def _make_standardization_layers(examples: PatchDataset) -> list[Any]:
    """Standardise the square roots of the features, because averaged ReLU outputs are skewed."""
    mean = sum(np.sqrt(vector, dtype=np.float64) for vector in examples) / len(examples)
    square = sum(vector.astype(np.float64) for vector in examples) / len(examples)
    std = np.sqrt(np.maximum(square - mean**2, 0)) + MIN_STD
    return [
        keras.Input(np.shape(mean)),
        layers.Activation(keras.ops.sqrt),
        layers.Rescaling((1 / std).astype(np.float32), (-mean / std).astype(np.float32)),
    ]
