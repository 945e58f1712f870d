"""A network's F1 on validation samples, and the temperature that calibrates its logits."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from frozenread.datasets.metrics import ConfusionCounts
from frozenread.frames.resampling import resize_labels
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.training.data.cache import CachedSample
from frozenread.typing import BoolArray, Float32Array

TEMPERATURE_RANGE = (0.5, 4)
LOGIT_BINS = np.linspace(-16, 16, 641)


def compute_f1(samples: Sequence[CachedSample], logits: Iterable[Float32Array]) -> float | None:
    """Return the F1 of the (h, w) `logits` of `samples` over their labelled cells, or None if it is undefined."""
    counts = (ConfusionCounts.from_masks(values > 0, truth) for values, truth in _iterate_cells(samples, logits))
    return sum(counts, ConfusionCounts()).f1


def fit_temperature(samples: Sequence[CachedSample], logits: Iterable[Float32Array]) -> float:
    """Return the divisor of the `logits` of `samples` that minimizes cross-entropy (Guo et al. 2017).

    No offset is fitted, because it would encode the prevalence of cancer in the validation set.
    """
    counts = np.zeros(len(LOGIT_BINS) - 1)
    for values, truth in _iterate_cells(samples, logits):
        counts += np.histogram(np.where(truth, values, -values).clip(*LOGIT_BINS[[0, -1]]), LOGIT_BINS)[0]
    margins = (LOGIT_BINS[1:] + LOGIT_BINS[:-1]) / 2
    result = minimize_scalar(lambda divisor: counts @ np.logaddexp(0, -margins / divisor), bounds=TEMPERATURE_RANGE)
    return float(result.x) if counts.any() else 1


def _iterate_cells(
    samples: Sequence[CachedSample], logits: Iterable[Float32Array]
) -> Iterator[tuple[Float32Array, BoolArray]]:
    for sample, values in zip(samples, logits, strict=True):
        labels = resize_labels(sample.labels.load(), values.shape)
        is_labelled = labels != NOT_ASSESSED
        yield values[is_labelled], labels[is_labelled] == CANCER
