"""Incremental classifiers of (n, 3) RGB colours from 0 to 1: a linear SVM with three solvers, and kNN."""

import math

import numpy as np
from numpy.typing import NDArray
from river.drift import ADWIN
from scipy.special import expit
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KDTree

from frozenread.typing import BoolArray, Float32Array

Float64Array = NDArray[np.float64]


class LinearSvm:
    """An incremental linear SVM. The first batch fixes the mean and standard deviation used for standardisation."""

    def __init__(self, solver: str, standardised: bool, batch: int = 1, ridge: float = 0) -> None:
        self._standardised = standardised
        self._scaling: tuple[Float64Array, Float64Array] | None = None
        self._solver = (
            ScInOL(3) if solver == "scale-invariant" else _create_sgd_classifier(solver == "asgd", batch, ridge)
        )

    def partial_fit(self, colors: Float32Array, cancer: BoolArray) -> None:
        if self._standardised and self._scaling is None:
            std = colors.std(axis=0, dtype=np.float64)
            self._scaling = colors.mean(axis=0, dtype=np.float64), np.where(std > 0, std, 1)
        self._solver.partial_fit(self._standardize_colors(colors), cancer, classes=[False, True])

    def predict_probability(self, colors: Float32Array) -> Float32Array:
        """Return the sigmoid of the margin of each of `colors`: 0.5 on the boundary, and not calibrated."""
        return np.asarray(expit(self._solver.decision_function(self._standardize_colors(colors))), np.float32)

    def _standardize_colors(self, colors: Float32Array) -> Float64Array:
        mean, std = self._scaling or (0, 1)
        return (colors.astype(np.float64) - mean) / std


def _create_sgd_classifier(averaged: bool, batch: int, ridge: float) -> SGDClassifier:
    # scikit-learn updates after every sample. A step of 1/√n on the mean gradient of batch n equals a step of 1/√(batch
    # × sample count) for each of its samples, so the batch size only scales the learning rate.
    rate = batch**-0.5
    return SGDClassifier("hinge", alpha=ridge, learning_rate="invscaling", eta0=rate, average=averaged, shuffle=False)


class ScInOL:
    """ScInOL2 (Kempka et al. 2019) with the hinge loss: no learning rate, and invariant to feature scales."""

    def __init__(self, features: int) -> None:
        size = features + 1  # the last is the intercept
        self._gradients, self._squares, self._largest = [0.0] * size, [0.0] * size, [0.0] * size
        self._wealth = [1.0] * size

    def partial_fit(self, features: Float64Array, cancer: BoolArray, classes: object = None) -> None:
        """Update from `features` and their labels `cancer`; `classes` exists only to match scikit-learn.

        Python floats are used because they are many times faster than arrays of four elements.
        """
        signed = np.column_stack([features, np.ones(len(features))]) * np.where(cancer, 1, -1)[:, None]
        largest = np.maximum.accumulate(np.vstack([self._largest, np.abs(signed)]))
        weights = self._compute_weights()
        for row, running_max in zip(signed.tolist(), largest[1:].tolist(), strict=True):
            if running_max != self._largest:
                self._largest = running_max
                weights = self._compute_weights()
            gains = [value * weight for value, weight in zip(row, weights, strict=True)]
            if sum(gains) < 1:
                for index, value in enumerate(row):
                    self._gradients[index] += value
                    self._squares[index] += value * value
                    self._wealth[index] += gains[index]
                weights = self._compute_weights()

    def decision_function(self, features: Float64Array) -> Float64Array:
        *weights, intercept = self._compute_weights()
        return np.asarray(features @ weights + intercept)

    def _compute_weights(self) -> list[float]:
        weights = []
        for gradient, square, largest, wealth in zip(
            self._gradients, self._squares, self._largest, self._wealth, strict=True
        ):
            scale = math.sqrt(square + largest * largest)
            weights.append(max(-1, min(1, gradient / scale)) * wealth / (2 * scale) if scale else 0.0)
        return weights


KNN_BATCH_SIZE = 100
"""Pixels predicted with one k-d tree; rebuilding it for every pixel would be a hundred times slower."""


class AdwinKnn:
    """kNN over a sliding window of pixels, which ADWIN (Bifet and Gavaldà 2007) truncates at concept drift."""

    def __init__(self, neighbours: int, leaf_size: int, window: int) -> None:
        self._neighbours, self._leaf_size, self._window = neighbours, leaf_size, window
        self._detector = ADWIN()
        self._colors, self._cancer = np.empty((0, 3), np.float32), np.empty(0, bool)

    def partial_fit(self, colors: Float32Array, cancer: BoolArray) -> None:
        """Predict `colors`, then store them with their labels `cancer`; drop older pixels when the accuracy drifts."""
        for start in range(0, len(colors), KNN_BATCH_SIZE):
            batch_colors, labels = colors[start : start + KNN_BATCH_SIZE], cancer[start : start + KNN_BATCH_SIZE]
            window_size = self._window
            if len(self._cancer) >= self._neighbours:
                for index, is_correct in enumerate(
                    ((self.predict_probability(batch_colors) >= 0.5) == labels).tolist(), start=1
                ):
                    self._detector.update(is_correct)
                    if self._detector.drift_detected:
                        window_size = min(window_size, int(self._detector.width) + len(batch_colors) - index)
            self._colors = np.concatenate([self._colors, batch_colors])[-window_size:]
            self._cancer = np.concatenate([self._cancer, labels])[-window_size:]

    def predict_probability(self, colors: Float32Array) -> Float32Array:
        """Return, for each of `colors`, the fraction of its nearest neighbours that are cancer."""
        tree = KDTree(self._colors, self._leaf_size)
        nearest = tree.query(colors, min(self._neighbours, len(self._cancer)), return_distance=False)
        return np.asarray(self._cancer[nearest].mean(axis=1), np.float32)
