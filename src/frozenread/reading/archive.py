"""Serialization of a reading for the case store."""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.labels.deposits import Focus
from frozenread.models.manifest import Grading
from frozenread.reading.decision import list_current_reasons
from frozenread.reading.deposits import Deposit
from frozenread.reading.grading import Grade
from frozenread.reading.patch_scores import ScoredPatch
from frozenread.reading.reasons import Abstention, Reason, decode_reason, encode_reason
from frozenread.reading.result import DecisionRule, Prediction, Provenance, Reading, Verdict
from frozenread.reading.working_grid import WorkingGrid

FORMAT_VERSION = 3
"""Version 3 replaces the text `problem` with structured reasons, and adds borderline cells, deposits and sections."""

_DEFAULTS: dict[str, Any] = {
    "scale_source": "given",
    "estimated_um_per_px": None,
    "unfamiliarity": None,
    "patches": (),
    "patch_choice": None,
    "keeps_specks": False,
    "max_unfamiliarity": None,
    "borderline_share": 0.6,
    "tissue": None,
    "protocol": "whole",
    "deposits": None,
    "grading": None,
    "is_section": False,
    "working_downsample": 1,
    "on_working_grid": False,
}
"""The meaning of each key that an earlier version, or a reading without patches, omits."""


def serialize_reading(reading: Reading) -> bytes:
    """Return `reading` as a compressed `.npz`. The verdict is stored, so that no later rule can change it."""
    full, grading = reading.to_full_resolution(), reading.rule.grading
    prediction = full.prediction
    summary = {
        "format_version": FORMAT_VERSION,
        "evidence_reasons": [encode_reason(reason) for reason in prediction.reasons],
        "unfamiliarity": prediction.novelty,
        "grading": grading and grading.model_dump(),
        "working_downsample": reading.working_grid.downsample if reading.working_grid else 1,
        "on_working_grid": full is not reading,
        **full.summary(),
    }
    arrays: dict[str, Any] = {
        "summary": np.frombuffer(json.dumps(summary).encode(), np.uint8),
        "cancer": reading.cancer,
        "borderline": reading.borderline,
        "probabilities": prediction.probabilities,
        "tissue": prediction.tissue,
        "unassessed": prediction.unassessed,
        "degraded": prediction.degraded,
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **{key: array for key, array in arrays.items() if array is not None})
    return buffer.getvalue()


def deserialize_reading(data: bytes) -> Reading:
    """Load the reading in `data`, which `serialize_reading` of this or any earlier release returned."""
    with np.load(io.BytesIO(data)) as stored:
        arrays = dict(stored)
    summary = _DEFAULTS | json.loads(arrays["summary"].tobytes())
    if summary["format_version"] > FORMAT_VERSION:
        raise FrozenReadError("This reading was saved by a newer FrozenRead. Install that version.")
    if summary["format_version"] >= 3:
        reading = _decode_reading(summary, arrays)
        return reading.to_working_grid() if summary["on_working_grid"] else reading
    return _migrate_text_reasons(summary, arrays)


def _migrate_text_reasons(summary: dict[str, Any], arrays: dict[str, Any]) -> Reading:
    """Load version 1 or 2 with its verdict, text and map unchanged.

    Those maps do not show borderline tissue, so a borderline reason applies to the whole field.
    """
    text_reason = {"code": Abstention.OTHER.value, "box": None, "values": {"text": summary["problem"]}}
    reading = _decode_reading(
        summary | {"evidence_reasons": [text_reason] if summary["problem"] else [], "reasons": []},
        arrays | {"borderline": np.zeros_like(arrays["cancer"])},
    )
    if reading.verdict is Verdict.CANNOT_ASSESS:
        return replace(reading, reasons=(Reason(Abstention.OTHER, values={"text": reading.reason}),))
    current = list_current_reasons(reading)
    reasons = [reason for reason in current if reason.code is not Abstention.BORDERLINE]
    if len(reasons) < len(current):
        reasons.append(Reason(Abstention.BORDERLINE))
    return replace(reading, reasons=tuple(reasons))


def _decode_reading(summary: Mapping[str, Any], arrays: Mapping[str, Any]) -> Reading:
    prediction = Prediction(
        probabilities=arrays["probabilities"],
        tissue=arrays["tissue"],
        unassessed=arrays["unassessed"],
        degraded=arrays.get("degraded"),
        reasons=tuple(map(decode_reason, summary["evidence_reasons"])),
        note=summary["note"],
        estimated_um_per_px=summary["estimated_um_per_px"],
        patches=tuple(
            ScoredPatch(x=patch["x"], y=patch["y"], size=patch["size"], score=patch["score"])
            for patch in summary["patches"]
        ),
        patch_choice=summary["patch_choice"],
        novelty=summary["unfamiliarity"],
        is_section=summary["is_section"],
    )
    rule = DecisionRule(
        threshold=summary["threshold"],
        min_focus_um2=summary["min_focus_um2"],
        keeps_small_components=summary["keeps_specks"],
        max_novelty=summary["max_unfamiliarity"],
        borderline_fraction=summary["borderline_share"],
        grading=summary["grading"] and Grading.model_validate(summary["grading"]),
    )
    provenance = Provenance(
        model=summary["model"],
        model_hash=summary["model_hash"],
        device=summary["device"],
        default_threshold=summary["default_threshold"],
        looks_for=summary["looks_for"],
        limits=tuple(summary["limits"]),
        milliseconds=summary["milliseconds"],
        tissue=summary["tissue"],
        protocol=summary["protocol"],
    )
    shape, deposits, downsample = (
        (summary["height"], summary["width"]),
        summary["deposits"],
        summary["working_downsample"],
    )
    um_per_px = None if summary["scale_source"] == "estimated" else summary["um_per_px"]
    return Reading(
        shape=shape,
        um_per_px=um_per_px,
        measured_deposits=None if deposits is None else tuple(map(_decode_deposit, deposits)),
        working_grid=WorkingGrid(shape, um_per_px, downsample) if downsample > 1 else None,
        verdict=Verdict(summary["verdict"]),
        reason=summary["reason"],
        reasons=tuple(map(decode_reason, summary["reasons"])),
        foci=tuple(map(_decode_focus, summary["foci"])),
        cancer=arrays["cancer"],
        borderline=arrays["borderline"],
        prediction=prediction,
        rule=rule,
        provenance=provenance,
    )


def _decode_focus(record: Mapping[str, Any]) -> Focus:
    return Focus(
        x=record["x"],
        y=record["y"],
        width=record["width"],
        height=record["height"],
        area_mm2=record["area_mm2"],
        diameter_mm=record["diameter_mm"],
        confidence=record["confidence"],
    )


def _decode_deposit(record: Mapping[str, Any]) -> Deposit:
    return Deposit(**vars(_decode_focus(record)), grade=Grade(record["grade"]))
