"""Pixel and frame metrics, with confidence intervals from a bootstrap over patients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from frozenread.typing import BoolArray

METRICS = ("tpr", "tnr", "ppv", "f1", "bacc")


@dataclass(frozen=True)
class ConfusionCounts:
    """A binary confusion matrix. A metric is None if its denominator is zero."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @classmethod
    def from_masks(cls, predicted: BoolArray, truth: BoolArray) -> Self:
        """Count the elements of `predicted` against `truth`, two boolean arrays of one shape."""
        tp, predicted_count, true_count = (
            int(np.count_nonzero(mask)) for mask in (predicted & truth, predicted, truth)
        )
        return cls(tp, predicted_count - tp, true_count - tp, truth.size - predicted_count - true_count + tp)

    def __add__(self, other: ConfusionCounts) -> ConfusionCounts:
        return ConfusionCounts(self.tp + other.tp, self.fp + other.fp, self.fn + other.fn, self.tn + other.tn)

    @property
    def tpr(self) -> float | None:
        return _compute_success_rate(self.tp, self.fn)

    @property
    def tnr(self) -> float | None:
        return _compute_success_rate(self.tn, self.fp)

    @property
    def ppv(self) -> float | None:
        return _compute_success_rate(self.tp, self.fp)

    @property
    def f1(self) -> float | None:
        return _compute_success_rate(2 * self.tp, self.fp + self.fn)

    @property
    def bacc(self) -> float | None:
        return None if self.tpr is None or self.tnr is None else (self.tpr + self.tnr) / 2

    @property
    def accuracy(self) -> float | None:
        return _compute_success_rate(self.tp + self.tn, self.fp + self.fn)

    def compute_metrics(self) -> dict[str, float | None]:
        """Return the value of each of `METRICS`."""
        return {name: getattr(self, name) for name in METRICS}


def format_score(score: float | None, decimals: int = 4) -> str:
    """Format `score` with `decimals` decimal places, or as a dash if it is None."""
    return "-" if score is None else f"{score:.{decimals}f}"


def _compute_success_rate(correct_count: int, incorrect_count: int) -> float | None:
    return correct_count / (correct_count + incorrect_count) if correct_count + incorrect_count else None


def count_frame_outcomes(cancer: ArrayLike, is_correct: ArrayLike) -> ConfusionCounts:
    """Return the confusion matrix of frames from two (N,) boolean arrays: the label `cancer`, and `is_correct`.

    An abstention is incorrect for either label.
    """
    truth = np.asarray(cancer, bool)
    return ConfusionCounts.from_masks(truth == np.asarray(is_correct, bool), truth)


def compute_auc(cancer: ArrayLike, scores: ArrayLike) -> float | None:
    """Return the area under the ROC curve of (N,) `scores` for the boolean labels `cancer`, with ties counting half.

    Return None if only one class is present.
    """
    truth, values = np.asarray(cancer, bool), np.asarray(scores)
    if truth.all() or not truth.any():
        return None
    benign_scores = np.sort(values[~truth])
    doubled_ranks = benign_scores.searchsorted(values[truth], "left") + benign_scores.searchsorted(
        values[truth], "right"
    )
    return float(doubled_ranks.mean() / 2 / len(benign_scores))


RESAMPLE_COUNT = 2000
CONFIDENCE = 0.95

RowIndices = NDArray[np.intp]


@dataclass(frozen=True)
class Estimate:
    """A point estimate (None if undefined) and its confidence interval (None with too few patients)."""

    value: float | None
    low: float | None = None
    high: float | None = None

    def __format__(self, spec: str) -> str:
        if self.value is None:
            return "-"
        value, low, high = (format(number or 0, spec or ".3f") for number in astuple(self))
        return value if self.low is None else f"{value} ({low}–{high})"

    def __str__(self) -> str:
        return format(self)


def bootstrap_intervals(
    patients: Sequence[str], statistic: Callable[[RowIndices], Mapping[str, float | None]]
) -> dict[str, Estimate]:
    """Compute seeded percentile intervals from a bootstrap over patients.

    A statistic on which all patients agree, such as zero misses, gets an interval of zero width. That is a limitation
    of the bootstrap and does not imply certainty.

    Parameters
    ----------
    patients : sequence of str
        The patient of each row (a frame or a patch).
    statistic : callable
        Maps the row indices of the resampled patients, with repeats, to named values. A resample in which a value is
        None is excluded from that value's interval.

    Returns
    -------
    dict
        The estimate of each named value, with its interval at the level `CONFIDENCE`.
    """
    _, patient_indices = np.unique(patients, return_inverse=True)
    rows, patient_count = np.arange(len(patients)), len(set(patients))
    draws = (
        np.random.default_rng(0).multinomial(patient_count, np.full(patient_count, 1 / patient_count), RESAMPLE_COUNT)
        if patient_count > 1
        else ()
    )
    resampled = [statistic(np.repeat(rows, repeat_counts[patient_indices])) for repeat_counts in draws]
    estimates = {}
    for name, value in statistic(rows).items():
        values = [resampled_value for statistics in resampled if (resampled_value := statistics[name]) is not None]
        bounds = np.quantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist() if values else ()
        estimates[name] = Estimate(value, *bounds)
    return estimates


def bootstrap_count_intervals(patients: Sequence[str], counts: Sequence[ConfusionCounts]) -> dict[str, Estimate]:
    """Return `bootstrap_intervals` of `METRICS` for the pooled `counts`, whose frames belong to `patients`."""
    matrices = np.array([astuple(each) for each in counts], np.int64).reshape(-1, 4)
    return bootstrap_intervals(
        patients, lambda rows: ConfusionCounts(*matrices[rows].sum(axis=0).tolist()).compute_metrics()
    )
