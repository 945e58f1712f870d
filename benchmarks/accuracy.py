"""A model's scores on each source of a split, with 95% intervals, and how well its probabilities are calibrated.

python -m benchmarks.accuracy TABLE... [--split test] [--model DIR]
"""

from collections import Counter

import numpy as np
from scipy import ndimage

from benchmarks.scoring import format_proportion, parse_reader_and_sources, print_table
from frozenread.datasets.evaluation import EvaluationCounts
from frozenread.datasets.metrics import METRICS, ConfusionCounts, bootstrap_count_intervals, format_score
from frozenread.frames.resampling import resize_labels
from frozenread.labels.raster import CANCER, NOT_ASSESSED

BINS = 10


def compute_calibration_bins(reading, labels):
    """Return, for each probability bin, the number of tissue cells and their sum of probability minus label."""
    prediction = reading.prediction
    labels = resize_labels(labels, prediction.tissue.shape)
    counted = prediction.tissue & ~prediction.unassessed & (labels != NOT_ASSESSED)
    probability = prediction.probability[counted] / 255
    bins = np.minimum(probability * BINS, BINS - 1).astype(int)
    return np.array([np.bincount(bins, weights, BINS) for weights in (None, probability - (labels[counted] == CANCER))])


def count_view_errors(reading, labels):
    """Return the numbers of labelled cells that at least one view, and that every view, gets wrong."""
    labels = resize_labels(labels, reading.cancer.shape)
    errors = ((reading.prediction.probabilities >= reading.rule.level) != (labels == CANCER)) & (labels != NOT_ASSESSED)
    return np.array([errors.any(axis=0).sum(), errors.all(axis=0).sum()])


def main():
    reader, sources = parse_reader_and_sources(__doc__)
    pixels, frames, reasons = [], [], Counter()
    for source, samples in sources.items():
        frame_counts, calibration_bins = [], np.zeros((2, BINS))
        filled_counts, view_errors, likely_counts = ConfusionCounts(), np.zeros(2), Counter()
        for sample in samples:
            frame, labels = sample.load()
            reading = reader.read(frame)
            frame_counts.append(EvaluationCounts.from_reading(reading, labels, sample.contains_cancer(labels)))
            calibration_bins += compute_calibration_bins(reading, labels)
            is_labelled = labels != NOT_ASSESSED
            filled_mask = ndimage.binary_fill_holes(reading.mask)
            filled_counts += ConfusionCounts.from_masks(filled_mask[is_labelled], labels[is_labelled] == CANCER)
            view_errors += count_view_errors(reading, labels)
            likely_counts[sample.contains_cancer(labels)] += reading.grade == "likely"
            if reading.verdict == "cannot_assess":
                reasons[source, reading.reason] += 1
        estimates = bootstrap_count_intervals(
            [sample.patient for sample in samples], [each.vote for each in frame_counts]
        )
        scores = sum(frame_counts, EvaluationCounts()).compute_scores()
        views = ", ".join(f"{view['f1'] or view['tnr']:.4f}" for view in (scores, *scores["views"].values()))
        pixels.append(
            [
                source,
                *(estimates[name] for name in METRICS),
                format_score(filled_counts.f1, 3),
                views,
                f"{view_errors[1] / max(view_errors[0], 1):.0%}",
                format_score(np.abs(calibration_bins[1]).sum() / calibration_bins[0].sum(), 3),
            ]
        )
        counts = scores["frames"]
        frames.append(
            [source, *(format_proportion(counts[part], counts["cancer"]) for part in ("caught", "missed"))]
            + [format_proportion(counts[part], counts["benign"]) for part in ("cleared", "false_alarms")]
            + [likely_counts[True], likely_counts[False]]
        )
    view_columns = ["F1 (or TNR) of the vote and each view", "errors common to all views"]
    print_table(["source", *METRICS, "F1, lumens filled", *view_columns, "calibration error"], pixels)
    print_table(
        [
            "source",
            "cancer caught",
            "cancer called negative",
            "benign cleared",
            "false alarms",
            "cancer likely",
            "benign likely",
        ],
        frames,
    )
    print_table(["source", "not assessed because", "frames"], [(*key, count) for key, count in reasons.items()])


if __name__ == "__main__":
    main()
