"""Evaluation of a reader on labelled frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any, Self

from frozenread.datasets.metrics import ConfusionCounts, compute_auc, count_frame_outcomes
from frozenread.datasets.sample import Sample
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.reading.reader import Reader
from frozenread.reading.result import Reading, Verdict
from frozenread.typing import ProgressCallback, UInt8Array

VIEWS = ("as_stained", "normalised_1", "normalised_2")


@dataclass
class EvaluationCounts:
    """Accumulated counts of an evaluation.

    Abstention cannot improve a score: unassessed pixels count as not cancer, and an unassessed frame is not cleared.
    """

    vote: ConfusionCounts = field(default_factory=ConfusionCounts)
    views: list[ConfusionCounts] = field(default_factory=lambda: [ConfusionCounts()] * len(VIEWS))
    verdicts: Counter[tuple[bool, Verdict]] = field(default_factory=Counter)
    """The number of frames for each (contains cancer, verdict)."""
    patch_fractions: list[tuple[bool, float]] = field(default_factory=list)
    """Each frame's label and fraction of cancer patches. Only for a classifier, whose `vote` counts frames."""

    @classmethod
    def from_reading(cls, reading: Reading, labels: UInt8Array, holds_cancer: bool) -> Self:
        """Return the counts of one frame; see `add_reading`."""
        counts = cls()
        counts.add_reading(reading, labels, holds_cancer)
        return counts

    def add_reading(self, reading: Reading, labels: UInt8Array, holds_cancer: bool) -> None:
        """Count `reading` against its (H, W) `labels` and the frame-level label `holds_cancer`."""
        self.verdicts[holds_cancer, reading.verdict] += 1
        if reading.by_patch:
            is_correct = reading.verdict is (Verdict.SUSPICIOUS if holds_cancer else Verdict.NEGATIVE)
            self.vote += count_frame_outcomes(holds_cancer, is_correct)
            self.patch_fractions.append((holds_cancer, reading.majority.fraction))
            return
        is_labelled = labels != NOT_ASSESSED
        truth, assessed = labels[is_labelled] == CANCER, ~reading.unassessed[is_labelled]
        self.vote += ConfusionCounts.from_masks(reading.mask[is_labelled], truth)
        for view in range(len(self.views)):
            # A view that was not computed is scored as the as-stained view, which the reading used instead.
            view_index = view if view < len(reading.prediction.probabilities) else 0
            self.views[view] += ConfusionCounts.from_masks(
                reading.compute_view_mask(view_index)[is_labelled] & assessed, truth
            )

    def __add__(self, other: EvaluationCounts) -> EvaluationCounts:
        views = [left + right for left, right in zip(self.views, other.views, strict=True)]
        return EvaluationCounts(
            self.vote + other.vote, views, self.verdicts + other.verdicts, self.patch_fractions + other.patch_fractions
        )

    def compute_scores(self) -> dict[str, Any]:
        """Return the vote's metrics, with each view's under `views` and the verdict counts under `frames`."""
        verdicts = self.verdicts
        frame_metrics = {}
        if self.patch_fractions:
            frame_metrics = {
                "unit": "frame",
                "accuracy": self.vote.accuracy,
                "auc": compute_auc(*zip(*self.patch_fractions, strict=True)),
            }
        return {
            **self.vote.compute_metrics(),
            **frame_metrics,
            "views": {name: counts.compute_metrics() for name, counts in zip(VIEWS, self.views, strict=False)},
            "frames": {
                "cancer": sum(verdicts[True, verdict] for verdict in Verdict),
                "caught": verdicts[True, Verdict.SUSPICIOUS],
                "missed": verdicts[True, Verdict.NEGATIVE],
                "benign": sum(verdicts[False, verdict] for verdict in Verdict),
                "cleared": verdicts[False, Verdict.NEGATIVE],
                "false_alarms": verdicts[False, Verdict.SUSPICIOUS],
            },
        }


def read_sample(reader: Reader, sample: Sample, progress: ProgressCallback | None = None) -> tuple[Reading, UInt8Array]:
    """Return the reading of `sample` by `reader`, and the sample's (H, W) label image.

    The sample's stored views are used if the model takes them. `progress` is called with the completed fraction.
    """
    frame, labels = sample.load()
    if reader.model.manifest.takes_stored_views:
        frame = replace(frame, stored_views=sample.stored_views())
    return reader.read(frame, progress), labels


def evaluate_reader(
    reader: Reader, samples: Iterable[Sample], progress: ProgressCallback | None = None
) -> dict[str, Any]:
    """Return `compute_pooled_scores` for `reader` on `samples`. `progress` is called with the completed fraction."""
    samples = list(samples)
    return compute_pooled_scores(samples, compute_sample_counts(reader, samples, progress))


def compute_sample_counts(
    reader: Reader, samples: Sequence[Sample], progress: ProgressCallback | None = None
) -> list[EvaluationCounts]:
    """Return the counts of `reader` on each of `samples`. `progress` is called with the completed fraction."""

    def report_progress(index: int, fraction: float) -> None:
        if progress:
            progress((index + fraction) / len(samples))

    sample_counts = [
        EvaluationCounts() if reader.model.manifest.views > 1 else EvaluationCounts(views=[]) for _ in samples
    ]
    for index, sample in enumerate(samples):
        report_progress(index, 0)
        reading, labels = read_sample(reader, sample, partial(report_progress, index))
        sample_counts[index].add_reading(reading, labels, sample.contains_cancer(labels))
    return sample_counts


def compute_pooled_scores(samples: Sequence[Sample], sample_counts: Sequence[EvaluationCounts]) -> dict[str, Any]:
    """Pool `sample_counts`, one for each of `samples`, and return `EvaluationCounts.compute_scores` of the total.

    The key `sources` holds the same scores for each source. `views` is empty for a model with a single view.
    """
    counts_by_source = defaultdict(list)
    for sample, counts in zip(samples, sample_counts, strict=True):
        counts_by_source[sample.source].append(counts)
    sources = {source: reduce(add, counts_by_source[source]).compute_scores() for source in sorted(counts_by_source)}
    return {**reduce(add, sample_counts).compute_scores(), "sources": sources}
