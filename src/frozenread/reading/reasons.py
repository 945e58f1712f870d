"""Structured reasons for which a reading does not exclude cancer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import cv2
import numpy as np

from frozenread.frames.geometry import Box
from frozenread.tissue.quality.faults import Fault
from frozenread.typing import BoolArray, Shape


class Abstention(StrEnum):
    """Reason codes other than image faults. The values are stored in readings and summaries, and must not change."""

    BORDERLINE = "borderline"
    HIDDEN_FOCUS = "hidden_focus"
    SCATTERED_MARKS = "scattered_marks"
    NOVEL = "unfamiliar"
    NOT_ASSESSED = "not_assessed"
    LOWERED_SENSITIVITY = "lowered_sensitivity"
    LOW_POWER = "low_power"
    FIELD_TOO_SMALL = "field_too_small"
    FIELD_TOO_LARGE = "field_too_large"
    NO_STAIN_FIT = "no_stain_fit"
    SCALE_UNKNOWN = "scale_unknown"
    SCALE_TOO_FINE = "scale_too_fine"
    SCALE_TOO_COARSE = "scale_too_coarse"
    SCALE_UNCERTAIN = "scale_uncertain"
    SCALE_CONTRADICTED = "scale_contradicted"
    FOCUS_AT_OTHER_SCALE = "focus_at_other_scale"
    FOCUS_AT_ESTIMATED_SCALE = "focus_at_estimated_scale"
    OTHER = "other"
    """Free text in ``values["text"]``, as releases up to 0.3.0 stored every reason."""


type ReasonCode = Fault | Abstention

_CODES: dict[str, ReasonCode] = {code.value: code for code in (*Fault, *Abstention)}


@dataclass(frozen=True)
class Reason:
    """One reason for which a reading does not exclude cancer.

    Attributes
    ----------
    code : Fault or Abstention
        The kind of reason.
    box : Box or None
        Bounding box of the affected region in full-resolution pixels. None if the whole field is affected.
    values : mapping
        The quantities that the reason's text refers to.
    """

    code: ReasonCode
    box: Box | None = None
    values: Mapping[str, float | str] = field(default_factory=dict)


def locate_reasons(code: ReasonCode, mask: BoolArray, shape: Shape) -> list[Reason]:
    """Return one reason for each 8-connected component of `mask`, largest first.

    Parameters
    ----------
    code : Fault or Abstention
        The code of every returned reason.
    mask : (h, w) bool array
        The affected cells, on a grid that spans the frame.
    shape : (int, int)
        Height and width of the frame in pixels.
    """
    if not mask.any():
        return []
    stats = np.asarray(cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:], np.int64)
    left, top, width, height, _ = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA], kind="stable")].T
    starts = np.column_stack([top, left]) * shape // mask.shape
    stops = -(-np.column_stack([top + height, left + width]) * shape // mask.shape)
    return [Reason(code, Box(*edges)) for edges in np.hstack([starts, stops]).tolist()]


def encode_reason(reason: Reason) -> dict[str, Any]:
    """Return `reason` as JSON values, with its box as ``x``, ``y``, ``width`` and ``height``."""
    box = reason.box
    bounds = None if box is None else {"x": box.left, "y": box.top, "width": box.shape[1], "height": box.shape[0]}
    return {"code": reason.code.value, "box": bounds, "values": dict(reason.values)}


def decode_reason(record: Mapping[str, Any]) -> Reason:
    """Return the reason that `encode_reason` encoded as `record`. Raises KeyError for a missing key or unknown code."""
    box = None
    if (bounds := record["box"]) is not None:
        box = Box(bounds["y"], bounds["x"], bounds["y"] + bounds["height"], bounds["x"] + bounds["width"])
    return Reason(_CODES[record["code"]], box, record["values"])
