"""The protocol of Sitnik et al. 2021: overlapping windows, each with one vote on every pixel under it."""

from collections.abc import Callable
from itertools import product

import numpy as np

from frozenread.models.manifest import Windows
from frozenread.reading.predictor import Predictor
from frozenread.reading.preprocessing import PreprocessedFrame
from frozenread.reading.result import Prediction
from frozenread.typing import Float32Array, ProgressCallback, UInt8Array

CANCER_PROBABILITY = 0.5
"""A window votes for cancer from this probability, and a view that has its minimum count is given it."""


def predict_sliding_windows(
    preprocessed: PreprocessedFrame, predictor: Predictor, progress: ProgressCallback | None
) -> Prediction:
    """Map `preprocessed` by the votes of windows that `predictor` reads. `progress` follows each batch."""
    windows = preprocessed.manifest.windows
    assert windows is not None
    counts = count_votes(preprocessed.pixels, windows, predictor.predict_views, progress, predictor.backend.batch_size)
    return preprocessed.make_prediction(
        np.stack([_make_probability_table(windows, view)[votes] for view, votes in enumerate(counts)])
    )


def count_votes(
    pixels: UInt8Array,
    windows: Windows,
    predict: Callable[[UInt8Array], Float32Array],
    progress: ProgressCallback | None = None,
    batch_size: int = 4,
) -> UInt8Array:
    """Return the (views, H, W) number of windows that call each pixel cancer.

    Parameters
    ----------
    pixels : (H, W, channels) uint8 array
        The image. It is padded by reflection, so that every pixel lies under the same number of windows.
    windows : Windows
        Their size and stride in pixels.
    predict : callable
        Maps (n, size, size, channels) pixels to (n, views, size, size) probabilities.
    progress : callable or None
        Called with the completed fraction after each batch.
    batch_size : int
        The largest n.
    """
    size, stride = windows.size, windows.stride
    height, width = pixels.shape[:2]
    padding = size - stride
    padded = np.pad(
        pixels, [(padding, padding + -height % stride), (padding, padding + -width % stride), (0, 0)], "reflect"
    )
    corners = product(range(0, padding + height, stride), range(0, padding + width, stride))
    window_slices = [np.s_[top : top + size, left : left + size] for top, left in corners]
    counts = np.empty(0, np.uint8)
    for start in range(0, len(window_slices), batch_size):
        batch = window_slices[start : start + batch_size]
        votes = predict(np.stack([padded[slices] for slices in batch])) >= CANCER_PROBABILITY
        if not start:
            counts = np.zeros((votes.shape[1], *padded.shape[:2]), np.uint8)
        for (rows, columns), vote in zip(batch, votes, strict=True):
            counts[:, rows, columns] += vote
        if progress:
            progress((start + len(batch)) / len(window_slices))
    return counts[:, padding : padding + height, padding : padding + width]


def count_context_votes(prediction: Prediction, windows: Windows) -> UInt8Array:
    """Return the (views, h, w) vote counts of a `prediction` that was made with `windows`, to tune `min_votes`."""
    counts = [
        np.searchsorted(_make_probability_table(windows, view), levels)
        for view, levels in enumerate(prediction.probabilities)
    ]
    return np.array(counts, np.uint8)


def _make_probability_table(windows: Windows, view: int) -> UInt8Array:
    """Map each vote count to an 8-bit probability, so that later stages need no second representation."""
    min_votes, level = windows.min_votes[view], round(255 * CANCER_PROBABILITY)
    below = np.linspace(0, level, min_votes, endpoint=False)
    above = np.linspace(level, 255, windows.contexts - min_votes + 1)
    levels: UInt8Array = np.concatenate([below, above]).round().astype(np.uint8)
    return levels
