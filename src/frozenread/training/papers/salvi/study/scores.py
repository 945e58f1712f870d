"""Metrics by patch and by frame, with confidence intervals from a bootstrap over patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from frozenread.datasets.metrics import (
    ConfusionCounts,
    Estimate,
    RowIndices,
    bootstrap_intervals,
    compute_auc,
    count_frame_outcomes,
)
from frozenread.reading.patch_scores import PatchMajority
from frozenread.typing import BoolArray

SCORES_FILENAME = "scores.json"
THRESHOLD = 0.5
METRIC_NAMES = ("accuracy", "sensitivity", "specificity", "auc")


@dataclass(frozen=True)
class FramePrediction:
    """One frame's label, and the probability of cancer for each patch that was read."""

    patient: str
    cancer: bool
    scores: list[float]


@dataclass(frozen=True)
class Predictions:
    """Labels, outcomes and scores, with one row for each frame or for each patch."""

    patients: list[str]
    cancer: BoolArray
    is_correct: BoolArray
    scores: NDArray[np.float64]

    @property
    def counts(self) -> ConfusionCounts:
        return count_frame_outcomes(self.cancer, self.is_correct)

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        def compute_metrics(rows: RowIndices) -> dict[str, float | None]:
            cancer = self.cancer[rows]
            counts = count_frame_outcomes(cancer, self.is_correct[rows])
            values = counts.accuracy, counts.tpr, counts.tnr, compute_auc(cancer, self.scores[rows])
            return dict(zip(METRIC_NAMES, values, strict=True))

        return bootstrap_intervals(self.patients, compute_metrics)


def predict_by_frame(frames: Sequence[FramePrediction]) -> Predictions:
    """Classify `frames` by the majority of their patches, with the fraction of cancer patches as the score.

    A frame with no patch counts as misclassified.
    """
    votes = [(frame, PatchMajority.from_scores(frame.scores, THRESHOLD)) for frame in frames]
    return Predictions(
        [frame.patient for frame in frames],
        np.array([frame.cancer for frame in frames], bool),
        np.array([bool(vote.read) and vote.says_cancer == frame.cancer for frame, vote in votes], bool),
        np.array([vote.fraction for _, vote in votes]),
    )


def predict_by_patch(frames: Sequence[FramePrediction]) -> Predictions:
    """Compare each patch of `frames` with its frame's label."""
    patch_frames = [frame for frame in frames for _ in frame.scores]
    cancer = np.array([frame.cancer for frame in patch_frames], bool)
    scores = np.array([score for frame in frames for score in frame.scores], np.float64)
    return Predictions([frame.patient for frame in patch_frames], cancer, (scores >= THRESHOLD) == cancer, scores)
