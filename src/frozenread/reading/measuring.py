"""Measurements of a frame's labels, qualified by what its reading can and cannot rule out."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from frozenread.frames.geometry import Line, Point
from frozenread.frames.resampling import resize_mask
from frozenread.labels.deposits import Focus
from frozenread.labels.margin import CUT_OFF_MM
from frozenread.labels.margin_lines import Margin
from frozenread.labels.measurements import Measurements, measure
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.reading.deposits import DepositMap
from frozenread.reading.result import Reading
from frozenread.typing import BoolArray, UInt8Array


def measure_labels(
    labels: UInt8Array,
    reading: Reading | None,
    um_per_px: float | None,
    *,
    margin: Sequence[Point] = (),
    margins: Sequence[Margin] = (),
    rulers: Sequence[Line] = (),
    cut_off_mm: float = CUT_OFF_MM,
    reviewed: bool = False,
    may_miss_cancer: bool = False,
    scale_confirmed: bool = True,
    scale_overrides_estimate: bool = False,
    coverage: BoolArray | None = None,
) -> Measurements:
    """Measure `labels` for the window, the plugin, the report and the command line.

    Parameters
    ----------
    labels : (H, W) uint8
        `reading.labels()`, or the user's labels, in the three label values.
    reading : Reading or None
        The frame's current reading. Unless `reviewed`, its unassessed area counts as not assessed in `labels` too,
        and no margin is clear without a reading that rules out cancer outside its map.
    um_per_px : float or None
        The frame's known pixel size.
    margin, margins, rulers, cut_off_mm
        As for `frozenread.labels.measurements.measure`.
    reviewed : bool
        Whether the user has explicitly reviewed `labels`.
    may_miss_cancer : bool
        Whether the caller knows of cancer that unreviewed `labels` may lack.
    scale_confirmed : bool
        `Frame.scale_confirmed`.
    scale_overrides_estimate : bool
        Whether the user confirmed `um_per_px` against the estimate. Otherwise a size that `reading` doubts is
        unconfirmed.
    coverage : (H, W) bool or None
        `Frame.coverage`. A review does not apply to area that was not scanned.

    Returns
    -------
    Measurements
        Where `labels` mark exactly the map's cancer, the foci, the area and the fraction are those of `reading`.
        A section's foci are grouped into deposits.
    """
    if reading and reading.shape != labels.shape:
        raise ValueError(f"labels have shape {labels.shape}, not {reading.shape}: use reading.to_working_grid()")
    if reading and not reviewed:
        labels = _mark_unassessed(labels, reading.unassessed)
    if coverage is not None:
        # A reading tells the unscanned area that may hold tissue from that which lies in glass.
        relevant = reading.unassessed | resize_mask(reading.prediction.tissue, reading.shape) if reading else True
        labels = _mark_unassessed(labels, ~coverage & relevant)
    measurements = measure(
        labels,
        um_per_px,
        margin=margin,
        margins=margins,
        rulers=rulers,
        tissue=reading.prediction.tissue if reading else None,
        cut_off_mm=cut_off_mm,
        may_miss_cancer=not reviewed and (may_miss_cancer or not (reading and reading.has_only_local_reasons)),
        scale_confirmed=scale_confirmed and (scale_overrides_estimate or not (reading and reading.scale_contradicted)),
        is_section=bool(reading and reading.is_section),
    )
    if not reading or reading.by_patch or reading.um_per_px != um_per_px:
        return measurements
    cancer = labels == CANCER
    if reading.foci and np.array_equal(cancer, reading.mask):
        foci = reading.measured_findings
        cancer_mm2 = sum(focus.area_mm2 or 0 for focus in foci) if um_per_px else None
        measurements = replace(measurements, cancer_mm2=cancer_mm2, cancer_fraction=reading.cancer_fraction)
    elif reading.is_section and um_per_px and measurements.foci:
        foci = _group_into_deposits(cancer, reading, um_per_px)
    else:
        return measurements
    foci = tuple(sorted(foci, key=lambda focus: -(focus.area_mm2 or 0)))
    return replace(measurements, foci=foci, is_grouped=reading.is_section)


def _group_into_deposits(cancer: BoolArray, reading: Reading, um_per_px: float) -> tuple[Focus, ...]:
    """Group the (H, W) edited `cancer` as `reading` groups its foci. Labels have no confidence and no grade."""
    # Any labelled pixel marks its cell, so that no small focus is lost on the coarser grid.
    cells = (
        cv2.resize(cancer.view(np.uint8) * np.uint8(255), reading.cancer.shape[::-1], interpolation=cv2.INTER_AREA) > 0
    )
    deposits = DepositMap(cancer, cells, reading.prediction.probability, um_per_px).find_deposits(
        None, has_known_scale=True
    )
    return tuple(
        Focus(each.x, each.y, each.width, each.height, each.area_mm2, each.diameter_mm, None) for each in deposits
    )


def _mark_unassessed(labels: UInt8Array, unassessed: BoolArray) -> UInt8Array:
    """Return a copy of `labels` that is NOT_ASSESSED in `unassessed`, except where it marks cancer."""
    return np.where(unassessed & (labels == NOT_CANCER), np.uint8(NOT_ASSESSED), labels)
