"""Novelty detection: the distance of tissue from the benign tissue that the network was trained on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import keras
import numpy as np
from keras import ops
from sklearn.cluster import MiniBatchKMeans

from frozenread.training.data.batches import Batch
from frozenread.training.networks.unetpp import TEXTURE_LAYER
from frozenread.typing import Float32Array

WINDOW, STEP = 6, 2
"""The pooling of the texture features: 48 pixels wide, with one output for each network stride."""
PROTOTYPES = 256
TISSUE_TRANSMITTANCE, MIN_TISSUE_FRACTION, MAX_CANCER_FRACTION = 0.8, 0.3, 0.1


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """Typical benign textures, as unit vectors (channels, prototypes) among standardised features."""

    mean: Float32Array
    std: Float32Array
    prototypes: Float32Array

    def compute_distance(self, features: Any) -> Any:
        """Return the (batch, h, w, 1) cosine distance, 0 to 1, from pooled `features` to the nearest prototype."""
        standard = (_pool_features(features) - self.mean) / self.std
        nearest = ops.max(ops.matmul(standard, self.prototypes), axis=-1, keepdims=True)
        return ops.clip(1 - nearest / ops.sqrt(ops.sum(standard * standard, axis=-1, keepdims=True) + 1e-6), 0, 1)


def fit_novelty_detector(network: Any, batches: Iterable[Batch]) -> NoveltyDetector | None:
    """Cluster the texture features of `network` on the benign tissue in `batches`; None if there is too little."""
    encoder, rows = keras.Model(network.input, network.get_layer(TEXTURE_LAYER).output), []
    for images, targets in batches:
        pooled = ops.convert_to_numpy(_pool_features(encoder.predict_on_batch(images / np.float32(255))))
        for features, image, target in zip(pooled, images, targets, strict=True):
            is_tissue = (image[..., 1] < 255 * TISSUE_TRANSMITTANCE).astype(np.float32)
            tissue_fraction, possible_cancer_fraction = (
                cv2.resize(values, features.shape[:2], interpolation=cv2.INTER_AREA)
                for values in (is_tissue, np.maximum(target[..., 0], 1 - target[..., 1]))
            )
            is_benign = (tissue_fraction > MIN_TISSUE_FRACTION) & (possible_cancer_fraction < MAX_CANCER_FRACTION)
            rows.append(features[is_benign][::2])
    benign = np.concatenate(rows)
    if len(benign) < PROTOTYPES:
        return None
    mean, std = benign.mean(axis=0), benign.std(axis=0) + 1e-3
    centers = MiniBatchKMeans(PROTOTYPES, n_init=1, random_state=0).fit(_normalize_rows((benign - mean) / std))
    return NoveltyDetector(mean, std.astype(np.float32), _normalize_rows(centers.cluster_centers_).T)


def _pool_features(features: Any) -> Any:
    return ops.average_pool(features, WINDOW, STEP, "same")


def _normalize_rows(vectors: Float32Array) -> Float32Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6), np.float32)
