"""Unit conversion and plausibility checks for the pixel sizes in file and layer metadata."""

import math

from frozenread.errors import FrozenReadError

# From a 100× objective on a 2 µm sensor to a 1.25× objective behind a 0.5× adapter. Screen and print resolutions
# (72 to 2400 dpi) are all coarser.
FINEST_UM_PER_PX = 0.02
COARSEST_UM_PER_PX = 10.0
# Relative difference between the axes. Scanners differ by a few parts in a thousand; more would distort lengths.
_MAX_ANISOTROPY = 0.02
# Values outside this range were given in mm or metres, and image headers could not store them.
_USER_UM_PER_PX_RANGE = (0.001, 10_000.0)

PLACEHOLDER_UM_PER_PX = 1.0
"""The pixel size that acquisition software writes when it has no calibration."""
SOFTWARE_NAME = "FrozenRead"
"""The Software tag of a file that FrozenRead wrote with a confirmed pixel size."""

UM_PER_INCH = 25_400.0
_UM_PER_UNIT = {
    **dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"], 1.0),
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["m", "meter"], 1e6),
    **dict.fromkeys(["in", "inch"], UM_PER_INCH),
}


def check_pixel_size(um_per_px: float | None) -> None:
    """Raise `FrozenReadError` unless `um_per_px` is None or between 0.001 and 10,000."""
    low, high = _USER_UM_PER_PX_RANGE
    if um_per_px is not None and not low <= um_per_px <= high:
        raise FrozenReadError(f"The pixel size must be a positive number of µm, such as 0.5, not {um_per_px:g}.")


def is_scale_confirmed(um_per_px: float | None, software: str | None = None) -> bool:
    """Return False if `um_per_px`, taken from metadata written by `software`, may be an uncalibrated placeholder."""
    is_placeholder = um_per_px is not None and math.isclose(um_per_px, PLACEHOLDER_UM_PER_PX, rel_tol=1e-5)
    return not is_placeholder or software == SOFTWARE_NAME


def filter_plausible_size(um_per_px: float) -> float | None:
    """Return `um_per_px` if it is within the range of light microscopes, else None."""
    return um_per_px if FINEST_UM_PER_PX <= um_per_px <= COARSEST_UM_PER_PX else None


def convert_spacing(x_value: float | str, y_value: float | str, unit: str) -> float | None:
    """Convert a pixel's width `x_value` and height `y_value`, both in `unit`, to a pixel size in µm.

    Return None if a value or the unit is invalid, the pixel is not square, or its size is implausible.
    """
    try:
        x_value, y_value = float(x_value), float(y_value)
    except ValueError:
        return None
    if not math.isclose(x_value, y_value, rel_tol=_MAX_ANISOTROPY):
        return None
    um_per_px = (x_value + y_value) / 2 * _UM_PER_UNIT.get(unit.strip().lower(), math.nan)
    # Six significant digits remove the round-off error of conversion to dpi, so all copies of a frame agree.
    return filter_plausible_size(float(f"{um_per_px:.6g}"))


def convert_resolution(x_value: float, y_value: float, unit: str) -> float | None:
    """Convert `x_value` and `y_value`, in pixels per `unit`, to a pixel size in µm as `convert_spacing` does."""
    return convert_spacing(1 / x_value, 1 / y_value, unit) if x_value > 0 and y_value > 0 else None
