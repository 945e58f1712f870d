"""The stored schema of `Measurements`."""

from collections.abc import Mapping
from typing import Any

from frozenread.frames.geometry import Line
from frozenread.labels.deposits import Focus
from frozenread.labels.margin import Finding, MarginDistance
from frozenread.labels.margin_lines import DEFAULT_NAME, to_polyline
from frozenread.labels.measurements import Measurements


def encode_measurements(measurements: Measurements) -> dict[str, Any]:
    """Return `measurements` as a record of JSON values."""
    return {
        "um_per_px": measurements.um_per_px,
        "cancer_mm2": measurements.cancer_mm2,
        "cancer_share": measurements.cancer_fraction,
        "foci": [_encode_focus(focus) for focus in measurements.foci],
        "rulers": measurements.rulers,
        "margins": [_encode_margin(margin) for margin in measurements.margins],
        "incomplete": measurements.incomplete,
        "is_grouped": measurements.is_grouped,
    }


def decode_measurements(record: Mapping[str, Any]) -> Measurements:
    """Invert `encode_measurements`. A malformed `record` raises ValueError, KeyError or TypeError."""
    # Releases up to 0.3.0 stored one unnamed margin, or null.
    margins = record["margins"] if "margins" in record else filter(None, [record["margin"]])
    return Measurements(
        um_per_px=_decode_optional_float(record["um_per_px"]),
        cancer_mm2=_decode_optional_float(record["cancer_mm2"]),
        cancer_fraction=_decode_optional_float(record["cancer_share"]),
        foci=tuple(_decode_focus(focus) for focus in record["foci"]),
        rulers=tuple(_decode_line(line) for line in record["rulers"]),
        margins=tuple(map(_decode_margin, margins)),
        incomplete=bool(record.get("incomplete", False)),
        is_grouped=bool(record.get("is_grouped", False)),
    )


def _encode_focus(focus: Focus) -> dict[str, Any]:
    return {
        "x": focus.x,
        "y": focus.y,
        "width": focus.width,
        "height": focus.height,
        "area_mm2": focus.area_mm2,
        "diameter_mm": focus.diameter_mm,
        "confidence": focus.confidence,
    }


def _decode_focus(record: Mapping[str, Any]) -> Focus:
    return Focus(
        x=int(record["x"]),
        y=int(record["y"]),
        width=int(record["width"]),
        height=int(record["height"]),
        area_mm2=_decode_optional_float(record["area_mm2"]),
        diameter_mm=_decode_optional_float(record["diameter_mm"]),
        confidence=_decode_optional_float(record["confidence"]),
    )


def _encode_margin(margin: MarginDistance) -> dict[str, Any]:
    return {
        "finding": margin.finding.value,
        "sentence": margin.sentence,
        "distance_mm": margin.distance_mm,
        "shortest": margin.shortest,
        "cut_off_mm": margin.cut_off_mm,
        "name": margin.name,
        "unassessed_stretches": margin.unassessed_stretches,
    }


def _decode_margin(record: Mapping[str, Any]) -> MarginDistance:
    return MarginDistance(
        finding=Finding(record["finding"]),
        sentence=str(record["sentence"]),
        distance_mm=_decode_optional_float(record["distance_mm"]),
        shortest=None if record["shortest"] is None else _decode_line(record["shortest"]),
        cut_off_mm=float(record["cut_off_mm"]),
        name=str(record.get("name", DEFAULT_NAME)),
        unassessed_stretches=tuple(map(to_polyline, record.get("unassessed_stretches", []))),
    )


def _decode_line(points: Any) -> Line:
    (start_x, start_y), (end_x, end_y) = points
    return (float(start_x), float(start_y)), (float(end_x), float(end_y))


def _decode_optional_float(value: Any) -> float | None:
    return None if value is None else float(value)
