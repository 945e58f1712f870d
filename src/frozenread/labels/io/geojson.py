"""Label images to and from the GeoJSON that QuPath reads and writes, in full-resolution pixels."""

import gzip
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import numpy as np

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.frames.polygons import Polygon, compute_ring_area, rasterize_polygons, trace_polygons
from frozenread.labels.io.class_map import MAX_CLASS_COUNT, ClassMap, LabelClass, normalize_class_labels
from frozenread.labels.io.qupath_objects import UNCLASSIFIED, QuPathObject, select_objects
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.typing import Shape, UInt8Array

GEOJSON_SUFFIXES = (".geojson", ".json")
ARCHIVE_SUFFIXES = (".gz", ".zip")
FORMAT_VERSION = 1
MAX_MEGABYTES = 50
"""The limit on the decompressed size."""

# QuPath's default names and colors, so that the regions get its built-in classes.
_CLASSIFICATIONS = {
    CANCER: {"name": "Tumor", "color": [200, 0, 0]},
    NOT_ASSESSED: {"name": "Ignore*", "color": [180, 180, 180]},
}
_DETECTION_TYPES = ("detection", "cell", "tile", "pathdetectionobject", "pathcellobject", "pathtileobject")
_MAX_OVERHANG_FRACTION = 0.25
"""The distance by which an outline may extend beyond the image, as a fraction of its width or height."""


class FullResolution(Protocol):
    """The slide of which a label image is a reduced grid. Both have their origin at the top-left corner."""

    @property
    def shape(self) -> Shape:
        """The slide's height and width in pixels."""

    @property
    def downsample(self) -> float:
        """The slide's pixels for each pixel of the label image, along one axis."""


def write_geojson(
    path: Path, labels: UInt8Array, source: str = "Second reader", slide: FullResolution | None = None
) -> None:
    """Save the (H, W) `labels` at `path` as QuPath annotations, each named after their author `source`.

    With `slide`, coordinates are in its full-resolution pixels.
    """
    (height, width), downsample = (slide.shape, slide.downsample) if slide else (labels.shape, 1)
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                # The last row and column of the grid may extend beyond the slide.
                "coordinates": [
                    np.minimum(ring.astype(int) * downsample, (width, height)).tolist() for ring in polygon
                ],
            },
            "properties": {"objectType": "annotation", "name": source, "classification": classification},
        }
        for value, classification in _CLASSIFICATIONS.items()
        for polygon in trace_polygons(labels == value)
    ]
    metadata = {"format_version": FORMAT_VERSION, "height": height, "width": width}
    collection = {"type": "FeatureCollection", "frozenread": metadata, "features": features}
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(collection, separators=(",", ":")), encoding="utf-8")


def read_geojson_classes(
    path: Path, shape: Shape | None, class_labels: Mapping[str, int] | None = None, slide: FullResolution | None = None
) -> ClassMap:
    """Rasterize the GeoJSON file at `path`, which may be in gzip or ZIP.

    See `read_class_map` for `shape`, `class_labels` and `slide`. Where polygons overlap, the smaller takes precedence;
    of two with equal areas, cancer does.
    """
    document = load_geojson_document(path)
    try:
        full_shape = _resolve_shape(document, slide.shape if slide else shape)
        objects, labels, skipped = select_objects(list(_parse_objects(document)), normalize_class_labels(class_labels))
        _validate_objects(objects, full_shape)
    except FrozenReadError as error:
        raise FrozenReadError(f"{path.name} {error}") from None
    except AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError:
        raise FrozenReadError(f"{path.name} is not GeoJSON with polygons, as QuPath exports it.") from None

    shape, downsample = shape or full_shape, slide.downsample if slide else 1
    class_indices = {name: index for index, name in enumerate(labels)}
    indices = np.full(shape, MAX_CLASS_COUNT, np.uint8)
    regions = [(each.name, polygon) for each in objects for polygon in each.polygons]
    for name, polygon in sorted(regions, key=lambda region: (-compute_ring_area(region[1][0]), labels[region[0]] or 0)):
        box, inside = rasterize_polygons([ring / downsample for ring in polygon], shape)
        indices[box][inside] = class_indices[name]
    return ClassMap(path.name, indices, tuple(map(LabelClass, labels, labels.values(), strict=True)), tuple(skipped))


def load_geojson_document(path: Path) -> Any:
    """Parse the plain, gzip or ZIP JSON file at `path`. Raise `FrozenReadError` if it is invalid or too large."""
    try:
        return json.loads(_read_decompressed(path))
    except FrozenReadError as error:
        raise FrozenReadError(f"{path.name} {error}") from None
    except gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError:
        raise FrozenReadError(f"{path.name} is a damaged or incomplete archive.") from None
    except OSError as error:
        raise FrozenReadError(f"{path.name} could not be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise FrozenReadError(f"{path.name} is not valid JSON at line {error.lineno}: {error.msg}.") from None
    except UnicodeDecodeError:
        raise FrozenReadError(f"{path.name} is not UTF-8 text; export it from QuPath again.") from None
    except ValueError, RuntimeError:  # Excessive nesting, an oversized integer, or an encrypted archive.
        raise FrozenReadError(f"{path.name} is not GeoJSON as QuPath exports it.") from None


def _read_decompressed(path: Path) -> bytes:
    max_bytes = MAX_MEGABYTES * 1_000_000
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_find_geojson_member(archive)) as member:
            data = member.read(max_bytes + 1)
    else:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise FrozenReadError(f"is larger than {MAX_MEGABYTES} MB; export only this frame's annotations.")
    return data


def _find_geojson_member(archive: zipfile.ZipFile) -> str:
    members = {name: PurePosixPath(name.lower()) for name in archive.namelist()}
    names = [name for name, path in members.items() if path.suffix in GEOJSON_SUFFIXES and path.name[0] != "."]
    if not names and any(path.suffix == ".roi" for path in members.values()):
        raise FrozenReadError("holds ImageJ ROIs; use Edit > Selection > Create Mask and save the mask as TIFF.")
    if len(names) != 1:
        raise FrozenReadError(f"holds {len(names)} GeoJSON files instead of one; extract this frame's file.")
    return names[0]


def _resolve_shape(document: Any, shape: Shape | None) -> Shape:
    """Return `shape`, checked against the size that FrozenRead's own files record."""
    metadata = document.get("frozenread") if isinstance(document, dict) else None
    if metadata and metadata["format_version"] > FORMAT_VERSION:
        raise FrozenReadError("was saved by a newer FrozenRead; update FrozenRead to open it.")
    if shape is None:
        raise FrozenReadError("is GeoJSON, which needs the image's size; give a mask of the same frame as well.")
    if metadata and (metadata["height"], metadata["width"]) != shape:
        recorded_size = f"{metadata['width']} × {metadata['height']}"
        raise FrozenReadError(f"was drawn on {recorded_size} pixels, but the frame is {shape[1]} × {shape[0]}.")
    return shape


def _validate_objects(objects: Sequence[QuPathObject], shape: Shape) -> None:
    if len({each.name for each in objects}) > MAX_CLASS_COUNT:
        raise FrozenReadError(f"has more than {MAX_CLASS_COUNT} classes or names; classify its objects in QuPath.")
    size = np.array(shape[::-1])
    for polygon in (polygon for each in objects for polygon in each.polygons):
        if not (np.abs(np.concatenate(polygon) - size / 2) <= (0.5 + _MAX_OVERHANG_FRACTION) * size).all():
            raise FrozenReadError(
                f"has regions outside this frame's {shape[1]} × {shape[0]} pixels; it was drawn on another picture."
            )


def _parse_objects(document: Any) -> Iterator[QuPathObject]:
    """Yield every feature of `document`, including the children of an exported hierarchy."""
    for feature in document if isinstance(document, list) else document.get("features", [document]):
        properties = feature.get("properties") or {}
        geometry = feature["geometry"] if feature["type"] == "Feature" else feature
        object_type = str(properties.get("objectType") or properties.get("object_type") or feature.get("id")).lower()
        if object_type != "root":
            parts = list(_iter_polygons(geometry))
            class_name = _get_class_name(properties)
            object_name = next(filter(None, map(properties.get, ("class", "label", "name"))), "")
            plane = (geometry or {}).get("plane") or {}
            yield QuPathObject(
                name=class_name or str(object_name).strip() or UNCLASSIFIED,
                has_class=bool(class_name),
                is_detection=object_type in _DETECTION_TYPES,
                plane=(int(plane.get("t", 0)), int(plane.get("z", 0))),
                polygons=[part for part in parts if part],
                empty_polygon_count=sum(part is not None and not part for part in parts),
                has_lines=any(part is None for part in parts),
            )
        yield from _parse_objects(properties.get("childObjects") or [])


def _get_class_name(properties: Any) -> str:
    classification = properties.get("classification")
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    return (": ".join(classification) if isinstance(classification, list) else str(classification or "")).strip()


def _iter_polygons(geometry: Any) -> Iterator[Polygon | None]:
    """Yield each polygon of `geometry`, an empty list for one without area, and None for a line or point."""
    match geometry and geometry["type"]:
        case "GeometryCollection":
            for member in geometry["geometries"]:
                yield from _iter_polygons(member)
        case "MultiPolygon":
            yield from map(_parse_polygon, geometry["coordinates"] or [[]])
        case "Polygon":
            yield _parse_polygon(geometry["coordinates"])
        case None:
            yield []
        case "Point" | "MultiPoint" | "LineString" | "MultiLineString":
            yield None
        case other:
            raise FrozenReadError(f"has an object of type {other!r}, which GeoJSON does not define.")


def _parse_polygon(rings: Any) -> Polygon:
    for ring in rings:
        for point in ring:
            if not all(isinstance(number, int | float) and math.isfinite(number) for number in point):
                raise FrozenReadError(f"has a point that is not two numbers: {json.dumps(point)[:60]}.")
    if not rings or len(rings[0]) < 3:
        return []
    return [np.array(ring, np.float64)[:, [0, 1]] for ring in rings if len(ring) >= 3]
