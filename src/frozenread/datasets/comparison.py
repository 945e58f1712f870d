"""Paired comparison of two models on the same samples."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import Any

import numpy as np

from frozenread.datasets.evaluation import EvaluationCounts, compute_pooled_scores, compute_sample_counts
from frozenread.datasets.metrics import ConfusionCounts, Estimate, RowIndices, bootstrap_intervals
from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.reading.reader import Reader
from frozenread.reading.result import Verdict
from frozenread.typing import ProgressCallback

MIN_PATIENT_COUNT = 5
"""With fewer patients, bootstrap intervals are far too narrow."""

Scores = dict[str, Any]


def compare_models(
    baseline: Reader, candidate: Reader, samples: Sequence[Sample], progress: ProgressCallback
) -> tuple[Scores, Scores]:
    """Evaluate two models on the same samples.

    Parameters
    ----------
    baseline, candidate : Reader
        The model in use and the model that may replace it. Both must be segmenters, or both classifiers.
    samples : sequence of Sample
        The labelled frames.
    progress : callable
        Called with the completed fraction, from 0 to 1.

    Returns
    -------
    baseline_scores, candidate_scores : dict
        As `evaluate_reader` returns them. The candidate's also has `change`: the patient count, the paired difference
        in F1 with its interval, and the number of cancer frames that only the candidate calls negative.
    """
    if (baseline.model.manifest.patching is None) != (candidate.model.manifest.patching is None):
        raise FrozenReadError("A classifier is scored by frame and an outlining model by pixel; evaluate each alone.")
    baseline_counts = compute_sample_counts(baseline, samples, lambda fraction: progress(fraction / 2))
    candidate_counts = compute_sample_counts(candidate, samples, lambda fraction: progress((1 + fraction) / 2))
    confusion_matrices = np.array(
        [
            [astuple(sample_counts.vote) for sample_counts in model_counts]
            for model_counts in (baseline_counts, candidate_counts)
        ],
        np.int64,
    )

    def compute_f1_change(rows: RowIndices) -> dict[str, float | None]:
        baseline_total, candidate_total = (
            ConfusionCounts(*total) for total in confusion_matrices[:, rows].sum(axis=1).tolist()
        )
        return {
            "f1": (candidate_total.f1 or 0) - (baseline_total.f1 or 0)
            if baseline_total.tp + baseline_total.fn
            else None
        }

    patients = [sample.patient for sample in samples]
    f1_change = bootstrap_intervals(patients, compute_f1_change)["f1"]
    change = {
        "patients": len(set(patients)),
        "f1": asdict(f1_change if len(set(patients)) >= MIN_PATIENT_COUNT else Estimate(f1_change.value)),
        "newly_missed": sum(
            _is_missed_cancer(current) and not _is_missed_cancer(previous)
            for previous, current in zip(baseline_counts, candidate_counts, strict=True)
        ),
    }
    return compute_pooled_scores(samples, baseline_counts), {
        **compute_pooled_scores(samples, candidate_counts),
        "change": change,
    }


def describe_comparison(baseline_scores: Scores, candidate_scores: Scores) -> list[str]:
    """Return messages on how `candidate_scores` differ from `baseline_scores`, the most serious first."""
    change, frame_counts = candidate_scores["change"], candidate_scores["frames"]
    f1, messages = Estimate(**change["f1"]), []
    if missed_count := change["newly_missed"]:
        messages.append(f"Cancer frames that the new model calls negative and the old one did not: {missed_count}.")
    if frame_counts["cleared"] < baseline_scores["frames"]["cleared"]:
        messages.append("The new model clears fewer benign frames.")
    for label in ("cancer", "benign"):
        if not frame_counts[label]:
            messages.append(f"There is no {label} frame among these, so nothing shows how one would be read.")
    if f1.value is None:
        return messages
    if f1.low is None or f1.high is None:
        return [*messages, f"F1 changes by {f1.value:+.3f}; under {MIN_PATIENT_COUNT} patients are too few to go by."]
    conclusion = "better" if f1.low > 0 else "worse" if f1.high < 0 else "not clearly different"
    return [*messages, f"F1 changes by {f1.value:+.3f} (95% interval {f1.low:+.3f} to {f1.high:+.3f}): {conclusion}."]


def _is_missed_cancer(counts: EvaluationCounts) -> bool:
    return counts.verdicts[True, Verdict.NEGATIVE] > 0
