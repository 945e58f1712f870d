"""Pixel and frame metrics and their intervals, against scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap
from sklearn import metrics
from sklearn.metrics import roc_auc_score

from frozenread import Frame
from frozenread.datasets.evaluation import EvaluationCounts
from frozenread.datasets.metrics import (
    ConfusionCounts,
    Estimate,
    bootstrap_count_intervals,
    bootstrap_intervals,
    compute_auc,
)
from tests.support.classified import patch_reading
from tests.support.readings import make_reading


def test_published_f1_and_bacc_follow_from_the_published_rates():
    tp, fn = 863_900, 136_100
    fp = round(tp / 0.8111 - tp)
    counts = ConfusionCounts(tp, fp, fn, round(fp * 0.9229 / (1 - 0.9229)))
    assert (counts.f1, counts.bacc) == pytest.approx((0.8367, 0.8934), abs=1e-4)


@given(st.integers(0, 999))
def test_frames_are_micro_averaged_as_scikit_learn_scores_their_pixels(seed):
    random = np.random.default_rng(seed)
    predicted, truth = random.random((2, 300)) < random.uniform(0.2, 0.8, (2, 1))
    counts = ConfusionCounts.from_masks(predicted[:70], truth[:70]) + ConfusionCounts.from_masks(
        predicted[70:], truth[70:]
    )
    assert counts.compute_metrics() == pytest.approx(
        {
            "tpr": metrics.recall_score(truth, predicted),
            "tnr": metrics.recall_score(~truth, ~predicted),
            "ppv": metrics.precision_score(truth, predicted),
            "f1": metrics.f1_score(truth, predicted),
            "bacc": metrics.balanced_accuracy_score(truth, predicted),
        }
    )


def test_unlabelled_pixels_are_excluded_and_abstention_counts_as_not_cancer():
    frame, everywhere = Frame(np.zeros((10, 10, 3), np.uint8), 1), np.ones((10, 10), bool)
    labels = np.repeat(np.array([255, 255, 255, 128, 128, 0, 0, 0, 0, 0], np.uint8), 10).reshape(10, 10)
    abstention = make_reading(frame, everywhere, unassessed=everywhere, reason_text="Blurred.")
    counts = EvaluationCounts()
    counts.add_reading(abstention, labels, holds_cancer=True)
    counts.add_reading(abstention, np.zeros_like(labels), holds_cancer=False)
    assert counts.vote == counts.views[0] == ConfusionCounts(tp=0, fp=0, fn=30, tn=150)
    assert counts.compute_scores()["frames"] == {
        "cancer": 1,
        "caught": 0,
        "missed": 0,
        "benign": 1,
        "cleared": 0,
        "false_alarms": 0,
    }


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1))
def test_auc_matches_scikit_learn_including_ties(rows):
    cancer, scores = zip(*rows, strict=True)
    assert compute_auc(cancer, scores) == (
        pytest.approx(roc_auc_score(cancer, scores)) if len(set(cancer)) == 2 else None
    )


def test_classifier_is_scored_by_frame_and_abstention_counts_as_an_error():
    frame = Frame(np.zeros((100, 200, 3), np.uint8), 1)
    labelled_readings = [
        (True, patch_reading(frame, [[0.9, 0.9, 0.1]])),
        (True, patch_reading(frame, [[0.9, 0.1, 0.1]], "Refocus.")),
        (False, patch_reading(frame, [[0.1, 0.1, 0.1]])),
        (False, patch_reading(frame, [[0.1, 0.1, 0.1]])),
        (False, patch_reading(frame, [[0.9, 0.1, 0.1]], "Refocus.")),
    ]
    total = EvaluationCounts(views=[])
    for cancer, reading in labelled_readings:
        frame_counts = EvaluationCounts(views=[])
        frame_counts.add_reading(reading, np.zeros(frame.shape, np.uint8), cancer)
        total += frame_counts
    scores = total.compute_scores()
    assert [scores[name] for name in ("unit", "tpr", "tnr", "accuracy")] == ["frame", 1 / 2, 2 / 3, 3 / 5]
    assert scores["auc"] == pytest.approx(5.5 / 6)


VALUES = np.random.default_rng(1).normal(size=40)


def bootstrap_mean(values, patients):
    return bootstrap_intervals([str(patient) for patient in patients], lambda rows: {"mean": values[rows].mean()})[
        "mean"
    ]


def test_one_row_per_patient_matches_scipy_percentile_interval():
    expected = bootstrap([VALUES], np.mean, method="percentile", rng=0).confidence_interval
    estimate = bootstrap_mean(VALUES, range(40))
    assert estimate.value == VALUES.mean()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=0.02)


def test_more_frames_of_the_same_patients_do_not_narrow_the_interval():
    once, tenfold = bootstrap_mean(VALUES, range(40)), bootstrap_mean(np.tile(VALUES, 10), [*range(40)] * 10)
    assert (tenfold.low, tenfold.high) == pytest.approx((once.low, once.high))


def test_counts_are_pooled_and_resamples_without_cancer_are_excluded():
    estimates = bootstrap_count_intervals(
        ["a", "a", "b"], [ConfusionCounts(tp=9, fn=1), ConfusionCounts(tp=21, fn=9), ConfusionCounts(fp=1, tn=3)]
    )
    assert (estimates["tpr"], estimates["tnr"]) == (Estimate(0.75, 0.75, 0.75),) * 2
    assert (estimates["ppv"].value, estimates["ppv"].low, estimates["ppv"].high) == (30 / 31, 0, 1)


def test_one_patient_gets_no_interval_and_an_undefined_figure_a_dash():
    estimates = bootstrap_count_intervals(["a"], [ConfusionCounts(fp=1, tn=3)])
    assert (str(estimates["tnr"]), str(estimates["tpr"])) == ("0.750", "-")
    assert f"{Estimate(0.5, 0.25, 0.75):.2f}" == "0.50 (0.25–0.75)"
