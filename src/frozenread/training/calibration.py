"""Selection of a model's decision rule and grading on validation samples, with sensitivity first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from frozenread.datasets.deposits import insert_deposit
from frozenread.datasets.metrics import ConfusionCounts
from frozenread.datasets.sample import Sample
from frozenread.frames.resampling import resize_labels
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.models.manifest import BORDERLINE_FRACTION, Grading
from frozenread.reading.decision import decide_reading
from frozenread.reading.reader import Reader
from frozenread.reading.result import DecisionRule, Reading, Verdict
from frozenread.typing import UInt8Array

THRESHOLDS = (0.5, 0.45, 0.4, 0.35, 0.3, 0.2, 0.1, 0.05)
"""None is above 0.5, because a missed cancer costs more than a false alarm."""
MIN_FOCI_UM2 = (1000, 1500, 2000)
"""From one small gland, 36 µm across, to two."""
F1_TOLERANCE = 0.01
"""Smaller differences in F1 reflect the masks' conventions more than the rule."""
DEPOSIT_UM, SMALL_DEPOSIT_UM = 150, 75
BORDERLINE_FRACTIONS = (BORDERLINE_FRACTION, 0.5, 0.4, 0.3, 0.25)
MIN_CLEARED_FRACTION = 0.98
"""A lower borderline must clear this fraction of the benign samples that the highest one clears."""
NOVELTY_PERCENTILE, NOVELTY_FACTOR = 98, 1.05
"""The novelty limit is this multiple of that percentile. At a factor of 1.25, no other organ exceeds it."""
MAX_FALSE_LIKELY_PER_MM2 = 0.01
LIKELY_CANCER_PERCENTILE = 5
"""The `likely` area aims below this percentile of the cancer samples' largest findings."""
MIN_GRADING_COUNT = 5
"""With fewer true or false findings, no calibration is fitted, and every finding is likely."""


@dataclass(frozen=True)
class ValidationReadings:
    benign: Sequence[Reading]
    cancer: Sequence[Reading]
    labels: Sequence[UInt8Array]
    """For `benign` and then `cancer`, on each reading's grid."""
    deposits: Sequence[Reading]
    """Benign samples with `DEPOSIT_UM` of tumour inserted: validation samples are mostly all tumour or none."""
    small_deposits: Sequence[Reading]
    """The same with `SMALL_DEPOSIT_UM`."""


def calibrate_decision(reader: Reader, validation: Sequence[Sample]) -> dict[str, Any]:
    """Return the manifest fields of the rule and grading that suit `reader` on the `validation` samples."""
    readings = read_validation(reader, validation)
    rule = choose_rule(readings)
    return {
        "threshold": rule.threshold,
        "min_focus_um2": rule.min_focus_um2,
        "max_novelty": rule.max_novelty,
        "borderline_fraction": rule.borderline_fraction,
        "grading": choose_grading(readings, rule),
    }


def read_validation(reader: Reader, samples: Sequence[Sample]) -> ValidationReadings:
    """Read each of `samples` with `reader`, and then the simulated deposits that are made from them."""
    groups: dict[bool, list[tuple[Sample, Reading, UInt8Array]]] = {False: [], True: []}
    for sample in samples:
        frame, labels = sample.load()
        reading = reader.read(frame)
        groups[sample.contains_cancer(labels)].append((sample, reading, resize_labels(labels, reading.cancer.shape)))
    hosts, donors = ([sample for sample, _, _ in group] for group in groups.values())
    benign, cancer = ([reading for _, reading, _ in group] for group in groups.values())
    deposits, small_deposits = ([*_read_deposits(reader, donors, hosts, um)] for um in (DEPOSIT_UM, SMALL_DEPOSIT_UM))
    grid_labels = [labels for group in groups.values() for _, _, labels in group]
    return ValidationReadings(benign, cancer, grid_labels, deposits, small_deposits)


def _read_deposits(
    reader: Reader, donors: Sequence[Sample], hosts: Sequence[Sample], diameter_um: float
) -> Iterator[Reading]:
    random = np.random.default_rng(0)
    for donor, index in zip(donors, cycle(random.permutation(len(hosts)))):
        if result := insert_deposit(hosts[index].load()[0], *donor.load(), diameter_um, random):
            yield reader.read(result[0])


def choose_rule(readings: ValidationReadings) -> DecisionRule:
    """Of the rules with the fewest misses in `readings` and nearly the best F1, return the one that clears most."""
    rules = [DecisionRule(*values) for values in product(THRESHOLDS, MIN_FOCI_UM2)]
    miss_counts = {rule: _count_misses(rule, [*readings.cancer, *readings.deposits]) for rule in rules}
    f1_by_threshold = {threshold: _compute_f1(readings, threshold) for threshold in THRESHOLDS}
    f1 = {rule: f1_by_threshold[rule.threshold] for rule in rules if miss_counts[rule] == min(miss_counts.values())}
    candidates = [rule for rule in f1 if f1[rule] >= max(f1.values()) - F1_TOLERANCE]
    rule = max(candidates, key=lambda rule: _count_negatives(rule, readings.benign))

    novelties = [each.prediction.novelty for each in (*readings.benign, *readings.cancer) if each.prediction.novelty]
    if novelties:
        rule = replace(rule, max_novelty=NOVELTY_FACTOR * float(np.percentile(novelties, NOVELTY_PERCENTILE)))

    rules = [replace(rule, borderline_fraction=fraction) for fraction in BORDERLINE_FRACTIONS]
    min_cleared_count = MIN_CLEARED_FRACTION * _count_negatives(rules[0], readings.benign)
    candidates = [rule for rule in rules if _count_negatives(rule, readings.benign) >= min_cleared_count]
    return min(candidates, key=lambda rule: _count_negatives(rule, readings.small_deposits))


def choose_grading(readings: ValidationReadings, rule: DecisionRule) -> Grading | None:
    """Return the grading of the findings in `readings` under `rule`, or None if there are too few to fit one."""
    false_areas = [area for reading in readings.benign for area in list_weighted_areas(reading, rule)]
    cancer_areas, deposit_areas = (
        [max(areas) for reading in group if (areas := list_weighted_areas(reading, rule))]
        for group in (readings.cancer, readings.deposits)
    )
    if min(len(false_areas), len(cancer_areas)) < MIN_GRADING_COUNT:
        return None
    return fit_grading(false_areas, cancer_areas, deposit_areas, sum(map(compute_tissue_mm2, readings.benign)))


def fit_grading(
    false_areas: Sequence[float], cancer_areas: Sequence[float], deposit_areas: Sequence[float], benign_mm2: float
) -> Grading | None:
    """Fit the confidence, with true and false findings equally weighted, and choose the `likely` area.

    Parameters
    ----------
    false_areas : sequence of float
        The weighted area, in µm², of every finding in benign samples.
    cancer_areas, deposit_areas : sequence of float
        That of the largest finding in each cancer sample, and in each simulated deposit.
    benign_mm2 : float
        The area of tissue in the benign samples.

    Returns
    -------
    Grading or None
        None if true findings are no larger than false ones. The `likely` area is the geometric mean of the smallest
        that meets `MAX_FALSE_LIKELY_PER_MM2` and `LIKELY_CANCER_PERCENTILE`, which leaves room for harder benign
        tissue and for fainter cancer. Where they conflict, sensitivity wins.
    """
    log_areas = np.log([*false_areas, *cancer_areas, *deposit_areas])
    is_true = np.arange(len(log_areas)) >= len(false_areas)
    regression = LogisticRegression(class_weight="balanced").fit(log_areas[:, None], is_true)
    slope, intercept = float(regression.coef_[0, 0]), float(regression.intercept_[0])
    if slope <= 0:
        return None
    allowed_count = min(int(MAX_FALSE_LIKELY_PER_MM2 * benign_mm2), len(false_areas) - 1)
    false_limit = sorted(false_areas, reverse=True)[allowed_count]
    cancer_limit = float(np.percentile(cancer_areas, LIKELY_CANCER_PERCENTILE))
    likely_um2 = min(cancer_limit, float(np.sqrt(false_limit * cancer_limit)))
    return Grading(midpoint_um2=float(np.exp(-intercept / slope)), slope=min(slope, 10), likely_um2=likely_um2)


def list_weighted_areas(reading: Reading, rule: DecisionRule) -> list[float]:
    """Return the probability-weighted area, in µm², of each deposit that `rule` finds in `reading`."""
    # With this grading, the odds of a deposit's confidence equal its weighted area.
    rule = replace(rule, grading=Grading(midpoint_um2=1, slope=1, likely_um2=1))
    return [
        deposit.confidence / (1 - deposit.confidence)
        for deposit in _apply_rule(rule, reading).deposits
        if deposit.confidence
    ]


def compute_tissue_mm2(reading: Reading) -> float:
    """Return the area of tissue in `reading`."""
    return np.count_nonzero(reading.prediction.tissue) * _get_cell_um2(reading) / 1e6


def _get_cell_um2(reading: Reading) -> float:
    return reading.shape[0] * reading.shape[1] * (reading.read_um_per_px or 0) ** 2 / reading.cancer.size


def _compute_f1(readings: ValidationReadings, threshold: float) -> float:
    counts = ConfusionCounts()
    for reading, labels in zip((*readings.benign, *readings.cancer), readings.labels, strict=True):
        is_marked = (reading.prediction.probability >= round(255 * threshold)) & ~reading.prediction.unassessed
        counts += ConfusionCounts.from_masks(
            is_marked[labels != NOT_ASSESSED], labels[labels != NOT_ASSESSED] == CANCER
        )
    return counts.f1 or 0


def _count_misses(rule: DecisionRule, readings: Sequence[Reading]) -> tuple[int, int]:
    """Return the numbers of negative and of `cannot_assess` verdicts, which are minimized in that order."""
    verdicts = [_apply_rule(rule, reading).verdict for reading in readings]
    return verdicts.count(Verdict.NEGATIVE), verdicts.count(Verdict.CANNOT_ASSESS)


def _count_negatives(rule: DecisionRule, readings: Sequence[Reading]) -> int:
    return sum(_apply_rule(rule, reading).verdict is Verdict.NEGATIVE for reading in readings)


def _apply_rule(rule: DecisionRule, reading: Reading) -> Reading:
    return decide_reading(reading.prediction, rule, reading.shape, reading.um_per_px, reading.provenance)
