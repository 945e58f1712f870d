"""The decision rule: from the views' probabilities to foci, reasons and a verdict."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from frozenread.frames.resampling import resize_image
from frozenread.labels.deposits import Focus, find_foci
from frozenread.reading.deposits import Deposit, DepositMap
from frozenread.reading.patch_scores import PatchMajority
from frozenread.reading.reason_text import format_reasons
from frozenread.reading.reasons import Abstention, Reason, locate_reasons
from frozenread.reading.result import DecisionRule, Prediction, Provenance, Reading, Verdict, build_mask
from frozenread.reading.verdict import add_verdict
from frozenread.tissue.quality.features import dilate_mask, open_mask, remove_small_components
from frozenread.typing import BoolArray, Shape

SMALL_GLAND_UM2 = 1000
"""A mark of this size rules out a negative, whatever the rule's `min_focus_um2`."""
FOCUS_RIM_UM = 20
"""Every focus has a rim of intermediate probabilities, about three cells wide, which is not borderline tissue."""
FOCUS_GAP_UM = 100
"""Lumens and stroma narrower than this between marked glands belong to the tumour, and are not borderline tissue."""


def decide_reading(
    prediction: Prediction, rule: DecisionRule, shape: Shape, um_per_px: float | None, provenance: Provenance
) -> Reading:
    """Return the foci, deposits, reasons and verdict that `rule` gives for `prediction`.

    Parameters
    ----------
    prediction : Prediction
        The probabilities and the quality assessment, on a grid that spans the image.
    rule : DecisionRule
        The threshold and the minimum focus area.
    shape : (int, int)
        Height and width of the image in pixels.
    um_per_px : float or None
        Its known pixel size; never an estimate.
    provenance : Provenance
        The model and device.
    """
    return _decide_with_baseline(prediction, rule, shape, um_per_px, provenance, rule.threshold)


def apply_threshold(reading: Reading, threshold: float) -> Reading:
    """Return `reading` decided again at `threshold`, in (0, 1), without running the network.

    Above the model's default, cells that are cancer or borderline at the default become unassessed, never negative.
    """
    working = reading.to_working_grid()
    rule, provenance = replace(reading.rule, threshold=threshold), reading.provenance
    adjusted = _decide_with_baseline(
        working.prediction, rule, working.shape, working.um_per_px, provenance, provenance.default_threshold
    )
    adjusted = replace(adjusted, working_grid=reading.working_grid)
    return adjusted if working is reading else adjusted.to_full_resolution()


def list_current_reasons(reading: Reading) -> tuple[Reason, ...]:
    """Return the reasons that `apply_threshold` would give `reading` at its own threshold, without measuring foci."""
    if reading.by_patch:
        return apply_threshold(reading, reading.rule.threshold).reasons
    baseline = reading.provenance.default_threshold
    return _classify_cells(reading.prediction, reading.rule, reading.shape, reading.read_um_per_px, baseline).reasons


def find_cancer_cells(prediction: Prediction, rule: DecisionRule, shape: Shape, um_per_px: float | None) -> BoolArray:
    """Return the cells of the foci that `rule` finds in `prediction`, which spans `shape` pixels of `um_per_px`."""
    marked = (prediction.probability >= rule.level) & ~prediction.unassessed
    if not marked.any():
        return marked
    return remove_small_components(marked, rule.min_focus_um2 * _get_cells_per_um2(prediction, shape, um_per_px))


class _CellClasses(NamedTuple):
    cancer: BoolArray
    borderline: BoolArray
    reasons: tuple[Reason, ...]


def _decide_with_baseline(
    prediction: Prediction,
    rule: DecisionRule,
    shape: Shape,
    um_per_px: float | None,
    provenance: Provenance,
    baseline_threshold: float,
) -> Reading:
    """Decide by `rule`. Cells that only a lower `baseline_threshold` marks become unassessed."""
    if provenance.protocol == "patches":
        reading = _decide_by_patches(prediction, rule, shape, um_per_px, provenance)
        baseline_rule = replace(rule, threshold=min(rule.threshold, baseline_threshold))
        baseline = _decide_by_patches(prediction, baseline_rule, shape, um_per_px, provenance)
        if reading.verdict is not Verdict.NEGATIVE or baseline.verdict is Verdict.NEGATIVE:
            return reading
        lowered = (Reason(Abstention.LOWERED_SENSITIVITY),)
        return replace(reading, verdict=Verdict.CANNOT_ASSESS, reason=format_reasons(lowered), reasons=lowered)

    read_um_per_px = um_per_px or prediction.estimated_um_per_px
    cancer, borderline, reasons = _classify_cells(prediction, rule, shape, read_um_per_px, baseline_threshold)
    foci: tuple[Focus, ...] = ()
    deposits: tuple[Deposit, ...] = ()
    if cancer.any():
        # Measured on the full-size mask, so that the figures equal those of the labels and the exported mask.
        mask = build_mask(prediction, rule, cancer, shape, keeps_small_components=False)
        foci = find_foci(mask, um_per_px, probability=resize_image(prediction.probability, shape))
        deposit_map = DepositMap(mask, cancer, prediction.probability, read_um_per_px or 1)
        deposits = deposit_map.find_deposits(rule.grading, has_known_scale=bool(um_per_px))
    undecided = Verdict.CANNOT_ASSESS, ""
    return add_verdict(
        Reading(shape, um_per_px, *undecided, foci, cancer, prediction, rule, provenance, reasons, borderline, deposits)
    )


def _classify_cells(
    prediction: Prediction, rule: DecisionRule, shape: Shape, um_per_px: float | None, baseline_threshold: float
) -> _CellClasses:
    cancer = find_cancer_cells(prediction, rule, shape, um_per_px)
    if rule.threshold > baseline_threshold:
        baseline_rule = replace(rule, threshold=baseline_threshold)
        baseline = _classify_cells(prediction, baseline_rule, shape, um_per_px, baseline_threshold)
        dropped = baseline.cancer & ~cancer
        # Interpolation carries the baseline's outline up to one cell beyond its cells.
        borderline = baseline.borderline | dilate_mask(dropped, 1)
        return _CellClasses(
            cancer, borderline, (*baseline.reasons, *locate_reasons(Abstention.BORDERLINE, dropped, shape))
        )

    marked = prediction.probability >= rule.level
    cells_per_um2 = _get_cells_per_um2(prediction, shape, um_per_px)
    min_focus_cells = rule.min_focus_um2 * cells_per_um2
    borderline = _find_borderline(prediction, rule, cancer, cells_per_um2)
    reasons = list(prediction.reasons)
    if prediction.unassessed.any():
        hidden = remove_small_components(marked & ~cancer, min_focus_cells)
        reasons += locate_reasons(Abstention.HIDDEN_FOCUS, hidden, shape)
        reasons = reasons or locate_reasons(Abstention.NOT_ASSESSED, prediction.unassessed, shape)
    reasons += locate_reasons(Abstention.BORDERLINE, borderline, shape)
    if rule.keeps_small_components and not cancer.any() and np.count_nonzero(marked & ~borderline) > min_focus_cells:
        reasons.append(Reason(Abstention.SCATTERED_MARKS))
    if rule.exceeds_novelty_limit(prediction):
        reasons.append(Reason(Abstention.NOVEL))
    if prediction.degraded is not None:
        borderline |= prediction.degraded & ~cancer
    return _CellClasses(cancer, borderline, tuple(reasons))


def _get_cells_per_um2(prediction: Prediction, shape: Shape, um_per_px: float | None) -> float:
    return prediction.tissue.size / (shape[0] * shape[1] * um_per_px**2) if um_per_px else 0


def _find_borderline(prediction: Prediction, rule: DecisionRule, cancer: BoolArray, cells_per_um2: float) -> BoolArray:
    """Return the assessed cells outside `cancer` that come close to being a focus."""
    candidates = prediction.probability >= rule.borderline_fraction * rule.level
    candidates &= ~(cancer | prediction.unassessed)
    if not candidates.any():
        return candidates
    rim_cells, gap_cells = (round(um * math.sqrt(cells_per_um2)) for um in (FOCUS_RIM_UM, FOCUS_GAP_UM / 2))
    isolated = candidates
    if cancer.any():
        # Padded, so that the closing does not bridge the gap between a focus and the frame's edge.
        closed = ~open_mask(np.pad(~cancer, gap_cells + 1, constant_values=True), gap_cells)
        interior = np.s_[gap_cells + 1 : -gap_cells - 1]
        isolated = candidates & ~dilate_mask(closed, rim_cells)[interior, interior]
    borderline = remove_small_components(isolated, rule.min_focus_um2 * cells_per_um2)
    marked = isolated & (prediction.probability >= rule.level)
    return borderline | remove_small_components(marked, SMALL_GLAND_UM2 * cells_per_um2)


def _decide_by_patches(
    prediction: Prediction, rule: DecisionRule, shape: Shape, um_per_px: float | None, provenance: Provenance
) -> Reading:
    """Decide by the patches' majority. A negative needs no reasons, and patches give no foci."""
    majority = PatchMajority.from_scores((patch.score for patch in prediction.patches), rule.threshold)
    count = f"{majority.cancer} of {majority.read} {'patch' if majority.read == 1 else 'patches'} scored as cancer"
    reason_text = format_reasons(prediction.reasons)
    if majority.says_cancer:
        verdict, messages = Verdict.SUSPICIOUS, [f"{count}.", reason_text]
    elif reason_text:
        verdict, messages = Verdict.CANNOT_ASSESS, [reason_text, f"{count}." if majority.cancer else ""]
    elif majority.cancer:
        verdict, messages = Verdict.NEGATIVE, [f"Benign by majority, but {count}: check the yellow outline."]
    else:
        verdict, messages = Verdict.NEGATIVE, [f"{count}."]
    cancer = (prediction.probability >= rule.level) & ~prediction.unassessed
    text, borderline = " ".join(filter(None, messages)), np.zeros_like(cancer)
    return Reading(
        shape, um_per_px, verdict, text, (), cancer, prediction, rule, provenance, prediction.reasons, borderline
    )
