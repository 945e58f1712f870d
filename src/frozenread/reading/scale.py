"""Estimation and checking of a frame's pixel size, so that a missing or wrong one cannot give a negative."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from frozenread.frames.frame import Frame
from frozenread.models.manifest import ModelManifest
from frozenread.reading.decision import apply_threshold
from frozenread.reading.reasons import Abstention, Reason
from frozenread.reading.result import Reading, Verdict
from frozenread.reading.scale_estimator import ScaleEstimate, ScaleEstimator
from frozenread.typing import Shape

RECHECK_SCALE_FACTORS = (1 / 1.5, 1.5)
"""A negative at an estimated pixel size must also show no focus at these multiples of it."""
MAX_OVERESTIMATE = 2
"""Low-power fields are estimated up to this factor too coarse, so an estimate that close to the range is still read."""


def check_scale_range(
    manifest: ModelManifest, shape: Shape, um_per_px: float | None, max_area_mm2: float
) -> Reason | None:
    """Return why the model of `manifest` cannot read `shape` pixels of `um_per_px` within `max_area_mm2`, or None."""
    finest, coarsest = manifest.um_per_px_range
    if um_per_px is None:
        return Reason(Abstention.SCALE_UNKNOWN)
    if not finest <= um_per_px <= coarsest:
        code = Abstention.SCALE_TOO_FINE if um_per_px < finest else Abstention.SCALE_TOO_COARSE
        return Reason(code, values={"min_um_per_px": finest, "max_um_per_px": coarsest, "um_per_px": um_per_px})
    if math.prod(shape) * (um_per_px / 1000) ** 2 > max_area_mm2:
        return Reason(Abstention.FIELD_TOO_LARGE, values={"limit_mm2": max_area_mm2})
    return None


def read_with_scale_check(
    frame: Frame,
    read: Callable[[Frame], Reading],
    estimator: ScaleEstimator,
    recheck_factors: Sequence[float],
    max_um_per_px: float = math.inf,
) -> Reading:
    """Read `frame`, checking its pixel size if it has one and estimating it otherwise.

    Parameters
    ----------
    frame : Frame
        The image.
    read : callable
        Reads a frame at its stated pixel size.
    estimator : ScaleEstimator
        Estimates the pixel size from the tissue.
    recheck_factors : sequence of float
        Multiples of an estimated size at which a negative is read again. If empty, no frame is read twice.
    max_um_per_px : float
        The coarsest pixel size that the model reads.
    """
    if frame.um_per_px is not None:
        return _check_given_scale(read(frame), frame, estimator, read if recheck_factors else None)
    estimate = estimator.estimate_scale(frame.pixels)
    if estimate is None:
        return read(frame)
    frame = _apply_estimate(frame, estimate, max_um_per_px)
    assert frame.um_per_px is not None
    reading = read(frame)
    reasons = reading.prediction.reasons
    if not (estimate.is_confident and frame.um_per_px == estimate.um_per_px) and all(reason.box for reason in reasons):
        reasons += (Reason(Abstention.SCALE_UNCERTAIN),)
    elif reading.verdict is Verdict.NEGATIVE:
        others = (read(replace(frame, um_per_px=estimate.um_per_px * factor)) for factor in recheck_factors)
        if any(other.verdict is Verdict.SUSPICIOUS for other in others):
            reasons += (Reason(Abstention.FOCUS_AT_OTHER_SCALE),)
    return _replace_scale_reasons(replace(reading, um_per_px=None), frame.um_per_px, reasons)


def estimate_missing_pixel_size(frame: Frame, estimator: ScaleEstimator, max_um_per_px: float = math.inf) -> Frame:
    """Return `frame`, with the pixel size from `estimator` if it has none. An estimate must not be used to measure.

    An estimate up to `MAX_OVERESTIMATE` times `max_um_per_px` is clamped to `max_um_per_px`.
    """
    estimate = estimator.estimate_scale(frame.pixels) if frame.um_per_px is None else None
    return _apply_estimate(frame, estimate, max_um_per_px) if estimate else frame


def _apply_estimate(frame: Frame, estimate: ScaleEstimate, max_um_per_px: float) -> Frame:
    um_per_px = estimate.um_per_px
    if max_um_per_px < um_per_px <= MAX_OVERESTIMATE * max_um_per_px:
        um_per_px = max_um_per_px
    return replace(frame, um_per_px=um_per_px, scale_confirmed=False)


def _check_given_scale(
    reading: Reading, frame: Frame, estimator: ScaleEstimator, read: Callable[[Frame], Reading] | None
) -> Reading:
    assert frame.um_per_px is not None
    # The practice frame is a drawing, whose size is known exactly.
    estimate = None if frame.synthetic else estimator.estimate_if_different(frame.pixels, frame.um_per_px)
    if estimate is None:
        return reading
    values = {"estimated_um_per_px": estimate.um_per_px, "um_per_px": frame.um_per_px}
    if estimate.excludes_size(frame.um_per_px):
        reasons = Reason(Abstention.SCALE_CONTRADICTED, values=values), *reading.prediction.reasons
        return _replace_scale_reasons(reading, estimate.um_per_px, reasons)
    # The estimate is too uncertain to contradict the given size, but a size that is too small can hide a cancer.
    could_clear = not reading.foci and reading.has_only_local_reasons
    if read and could_clear and read(replace(frame, um_per_px=estimate.um_per_px)).verdict is Verdict.SUSPICIOUS:
        reasons = Reason(Abstention.FOCUS_AT_ESTIMATED_SCALE, values=values), *reading.prediction.reasons
        return _replace_scale_reasons(reading, None, reasons)
    return reading


def _replace_scale_reasons(reading: Reading, estimated_um_per_px: float | None, reasons: tuple[Reason, ...]) -> Reading:
    prediction = replace(reading.prediction, estimated_um_per_px=estimated_um_per_px, reasons=reasons)
    return apply_threshold(replace(reading, prediction=prediction), reading.rule.threshold)
