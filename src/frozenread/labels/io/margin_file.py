"""Margin lines in GeoJSON files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Point
from frozenread.labels.io.geojson import load_geojson_document
from frozenread.labels.margin_lines import Margin

MAX_COORDINATE = 2**31
"""In pixels; no image is this large. The comparison also rejects NaN and infinity."""
_CLASSIFICATION = {"name": "Margin", "color": [0, 230, 118]}


def load_margin(path: Path) -> tuple[Point, ...]:
    """Return the points, x and y in pixels, of the only line in the GeoJSON file at `path`.

    Other geometries are ignored, so a QuPath export may also hold regions and points. Lines that join end to end
    count as one. A file with no line, several lines or invalid content raises FrozenReadError.
    """
    import shapely

    document = load_geojson_document(path)
    try:
        lines = [shapely.LineString([_parse_point(point) for point in line]) for line in _iter_lines(document) if line]
    except KeyError, TypeError, ValueError, OverflowError, RecursionError, shapely.GEOSException:
        raise FrozenReadError(
            f"{path.name} is not valid GeoJSON: a margin is a LineString of at least two [x, y] pixel coordinates."
        ) from None
    if not lines:
        raise FrozenReadError(f"{path.name} holds no line. Draw the margin as a line or polyline (LineString).")
    line = lines[0] if len(lines) == 1 else shapely.line_merge(shapely.MultiLineString(lines))
    if line.geom_type != "LineString":
        raise FrozenReadError(f"{path.name} holds {len(lines)} separate lines. Export the margin's line alone.")
    return tuple((x, y) for x, y in line.coords)


def write_margins(path: Path, margins: Sequence[Margin], downsample: int = 1) -> None:
    """Save `margins` at `path` as named QuPath polylines, with their coordinates multiplied by `downsample`."""
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "LineString",
                "coordinates": [(x * downsample, y * downsample) for x, y in margin.points],
            },
            "properties": {"objectType": "annotation", "name": margin.name, "classification": _CLASSIFICATION},
        }
        for margin in margins
    ]
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


def _iter_lines(node: Any) -> Iterator[Any]:
    """Yield the coordinates of each LineString under `node`. QuPath can export a bare list of features."""
    match node:
        case [*children] | {"features": [*children]} | {"geometries": [*children]}:
            for child in children:
                yield from _iter_lines(child)
        case {"geometry": geometry}:
            yield from _iter_lines(geometry)
        case {"type": "LineString"}:
            yield node["coordinates"]
        case {"type": "MultiLineString"}:
            yield from node["coordinates"]


def _parse_point(position: Any) -> Point:
    match position:
        case [int() | float() as x, int() | float() as y, *_] if all(abs(value) < MAX_COORDINATE for value in (x, y)):
            return float(x), float(y)
    raise ValueError("position is not a pair of finite numbers")
