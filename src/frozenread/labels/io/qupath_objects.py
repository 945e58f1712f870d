"""Selection of the QuPath objects that label tissue, and the label values of their class names."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import shapely

from frozenread.errors import FrozenReadError
from frozenread.frames.polygons import Polygon
from frozenread.labels.io.class_map import normalize_class_name
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER

UNCLASSIFIED = "Unclassified"

_CLASS_LABELS = {
    **dict.fromkeys(("tumor", "tumour", "cancer", "carcinoma", "adenocarcinoma", "malignant", "positive"), CANCER),
    **dict.fromkeys(("ignore", "not assessed", "not assessable"), NOT_ASSESSED),
    **dict.fromkeys(("stroma", "immune cells", "necrosis", "negative", "benign", "normal"), NOT_CANCER),
}
_INTENSITY_CLASSES = ("positive", "negative")
"""QuPath's cell detection gives these for a stain's intensity, whatever the tissue."""
_OUTLINE_CLASSES = ("region", "margin")
"""These delimit a working area and do not classify its tissue."""


@dataclass(frozen=True, eq=False)
class QuPathObject:
    name: str
    """The class name; without a class, the object's name or `UNCLASSIFIED`."""
    has_class: bool
    is_detection: bool
    plane: tuple[int, int]
    """The t and z indices."""
    polygons: Sequence[Polygon]
    empty_polygon_count: int
    has_lines: bool
    """Whether the geometry includes lines or points."""


def get_class_label(name: str) -> int | None:
    """Return the label value of a class name such as `Tumor: Positive`, or None if it is unknown or contradictory."""
    base, *derived = _split_class_name(name)
    label = _CLASS_LABELS.get(base)
    derived_labels = {_CLASS_LABELS.get(part, label) for part in derived if part not in _INTENSITY_CLASSES}
    return label if derived_labels <= {label} else None


def _split_class_name(name: str) -> list[str]:
    return [re.sub(r"[\s_*]+", " ", part).strip().casefold() for part in name.split(":")]


def select_objects(
    objects: Sequence[QuPathObject], class_labels: Mapping[str, int]
) -> tuple[list[QuPathObject], dict[str, int | None], list[str]]:
    """Select the objects to rasterize.

    Parameters
    ----------
    objects : sequence of QuPathObject
        Every object of a file.
    class_labels : mapping
        The user's label value for each normalized class name.

    Returns
    -------
    selected : list of QuPathObject
    labels : dict
        The label value of each selected class name; None where the user must specify it.
    skipped : list of str
        What was not selected, with counts.
    """
    names = {each.name for each in objects}
    user_labels = {name: class_labels[key] for name in names if (key := normalize_class_name(name)) in class_labels}
    labels = {name: get_class_label(name) for name in names} | user_labels
    skipped = Counter({"empty polygons": sum(each.empty_polygon_count for each in objects)})
    for each in objects:
        if each.has_lines and not each.polygons:
            if labels[each.name] == CANCER and not each.is_detection:
                raise FrozenReadError(f"marks {each.name} with a line or a point; draw it as an area.")
            skipped["lines and points"] += 1
    selected = [each for each in objects if each.polygons]
    if objects and not selected:
        raise FrozenReadError("holds only lines or points or empty polygons, and no area to label.")

    def skip_objects(description: str, excluded: set[QuPathObject]) -> None:
        skipped[description] += len(excluded)
        selected[:] = [each for each in selected if each not in excluded]

    skip_objects("objects on other z or t planes", _find_other_planes(selected, labels))
    outlines = {
        each for each in selected if _split_class_name(each.name)[0] in _OUTLINE_CLASSES and labels[each.name] is None
    }
    if len(outlines) < len(selected):
        skip_objects("Region* and Margin outlines", outlines)
    parents, detections = _find_redundant_objects(selected, labels)
    skip_objects("unclassified parent annotations", parents)
    skip_objects("detections inside annotations", detections)
    is_plain_outline = names == {UNCLASSIFIED} and not any(each.is_detection for each in objects)
    if is_plain_outline and not user_labels and not _find_nested_pairs(selected, selected):
        labels[UNCLASSIFIED] = CANCER
    selected_labels = {name: labels[name] for name in sorted({each.name for each in selected})}
    return selected, selected_labels, [f"{description} ({count})" for description, count in skipped.items() if count]


def _find_other_planes(objects: Sequence[QuPathObject], labels: Mapping[str, int | None]) -> set[QuPathObject]:
    """Return the objects that are not on the first plane, unless omitting them would lose all of the cancer."""
    first_plane = min((each.plane for each in objects), default=None)
    others = {each for each in objects if each.plane != first_plane}
    first_has_cancer = any(labels[each.name] in (CANCER, None) for each in objects if each not in others)
    if not first_has_cancer and any(labels[each.name] in (CANCER, None) for each in others):
        raise FrozenReadError("has different classes on several z or t planes; export the objects of one plane.")
    return others


def _find_redundant_objects(
    objects: Sequence[QuPathObject], labels: Mapping[str, int | None]
) -> tuple[set[QuPathObject], set[QuPathObject]]:
    """Return the annotations that only contain classified objects, and the detections that an annotation overrides."""
    annotations = [each for each in objects if not each.is_detection]
    pairs = _find_nested_pairs(annotations, objects)
    # An unclassified outline around a Stroma annotation alone may be a tumor with a hole, so it is not a parent.
    parents = {
        parent
        for parent, child in pairs
        if not parent.has_class and labels[parent.name] is None
        if child.has_class and (child.is_detection or labels[child.name] == CANCER)
    }
    detections = {
        child
        for parent, child in pairs
        if child.is_detection and (parent not in parents or not child.has_class)
        if labels[child.name] != CANCER or _split_class_name(child.name)[0] in _INTENSITY_CLASSES
        # An unknown class may be cancer, so it is kept for the user to specify unless its parent is cancer already.
        if not child.has_class or labels[child.name] is not None or labels[parent.name] == CANCER
    }
    return parents, detections


def _find_nested_pairs(
    parents: Sequence[QuPathObject], children: Sequence[QuPathObject]
) -> list[tuple[QuPathObject, QuPathObject]]:
    """Return each (parent, child) whose child is smaller and has its interior point inside the parent."""
    if not parents:
        return []
    geometries = {
        each: shapely.MultiPolygon([(polygon[0], list(polygon[1:])) for polygon in each.polygons]) for each in children
    }
    tree = shapely.STRtree(shapely.point_on_surface([geometries[each] for each in children]))
    index_pairs = tree.query([geometries[each] for each in parents], "intersects").T
    pairs = ((parents[parent_index], children[child_index]) for parent_index, child_index in index_pairs)
    return [
        (parent, child)
        for parent, child in pairs
        if child.is_detection or geometries[child].area < geometries[parent].area
    ]
