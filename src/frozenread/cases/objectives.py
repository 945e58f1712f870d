"""Applying an objective's calibration to an image, and inferring the objective from a reading."""

import math
from dataclasses import replace

from frozenread.acquisition.calibration import CalibrationStore, format_resolution
from frozenread.cases.image import CaseImage
from frozenread.frames.frame import Frame
from frozenread.reading.result import Reading

_AGREEMENT_TOLERANCE = 0.1
"""Relative. Nominal and calibrated sizes differ by a few percent, and neighbouring objectives by 25% or more."""


def make_camera_field(frame: Frame, calibrations: CalibrationStore, objective: str | None) -> CaseImage:
    """Return `frame` as a case image, with the entry of `calibrations` for `objective` applied if there is one.

    The calibration overrides the file's pixel size. If the two differ and the file's is not a placeholder, either may
    be wrong, so the result is unconfirmed.
    """
    calibration = calibrations.find_calibration(objective, frame.shape)
    if calibration is None:
        return CaseImage.from_frame(frame)
    file_um_per_px = frame.um_per_px if frame.scale_confirmed else None
    is_consistent = file_um_per_px is None or math.isclose(
        file_um_per_px, calibration.um_per_px, rel_tol=_AGREEMENT_TOLERANCE
    )
    return CaseImage.from_frame(replace(calibration.apply_to_frame(frame), scale_confirmed=is_consistent), objective)


def describe_objective_change(field: CaseImage, calibrations: CalibrationStore, objective: str) -> str:
    """Return the notice that the entry of `calibrations` for `objective` applies to new frames, not to `field`."""
    if field.record.slide:
        return f"New frames are taken at {objective}. The slide on screen keeps its own pixel size."
    calibration = calibrations.find_calibration(objective, field.shape)
    if calibration is None:
        return (
            f"{objective} has no calibration for {format_resolution(field.shape)} pixels. Calibrate it on this frame."
        )
    notice = f"New frames are taken at {objective}: {calibration.um_per_px:.4g} µm/px."
    if field.is_read_only or field.um_per_px == calibration.um_per_px:
        return notice
    return f"{notice} The frame on screen is unchanged; Shift+M corrects its pixel size."


def suggest_objective(reading: Reading, calibrations: CalibrationStore) -> str | None:
    """Return the objective in `calibrations` that matches the pixel size estimated in `reading`.

    Return None if there is no estimate or no match, or if `reading` already has that objective's pixel size.
    """
    estimate = reading.prediction.estimated_um_per_px
    match = calibrations.find_nearest_calibration(estimate, reading.shape) if estimate else None
    return match.objective if match and match.um_per_px != reading.um_per_px else None


def apply_default_scale(field: CaseImage, calibrations: CalibrationStore) -> str | None:
    """Give `field`, if it has no pixel size, that of the current objective in `calibrations`, unconfirmed.

    Return a notice for the user, or None if nothing was changed.
    """
    calibration = calibrations.find_calibration(calibrations.objective, field.shape)
    if field.um_per_px is not None or field.record.slide or calibration is None:
        return None
    # An opened file may have been captured at any time, through any objective.
    field.set_scale(calibration.um_per_px, calibration.objective, confirmed=False)
    return f"The frame gives no pixel size, so it is taken at {calibration.objective}, the objective in use."
