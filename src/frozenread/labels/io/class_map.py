"""Classes in a label file, their assignment to label values, and their preview."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.typing import UInt8Array

LABEL_NAMES = {CANCER: "cancer", NOT_CANCER: "not cancer", NOT_ASSESSED: "not assessed"}
MAX_CLASS_COUNT = 255
"""Class indices are 8-bit, and GeoJSON needs one for the area outside every polygon."""

type Color = tuple[int, int, int]


@dataclass(frozen=True)
class LabelClass:
    """One GeoJSON class, or one value, palette index or color of a mask."""

    name: str
    label: int | None
    """The label value, or None if neither the file nor the user has specified it."""
    color: Color | None = None
    """The color in which other programs display the class, if the file specifies it."""


@dataclass(frozen=True, eq=False)
class ClassMap:
    """A decoded label file."""

    file_name: str
    indices: UInt8Array
    """(H, W) indices into `classes`. Larger indices are outside every class, and not cancer."""
    classes: tuple[LabelClass, ...]
    skipped: tuple[str, ...] = ()
    """Descriptions of the file's objects that are not in `indices`."""

    def to_labels(self) -> UInt8Array:
        """Return the (H, W) label image. Raise `UnknownClassesError` if a class has no label value."""
        if any(label_class.label is None for label_class in self.classes):
            raise UnknownClassesError(self)
        lookup_table = np.full(256, NOT_CANCER, np.uint8)
        lookup_table[: len(self.classes)] = np.array([label_class.label for label_class in self.classes])
        return np.asarray(cv2.LUT(self.indices, lookup_table), np.uint8)

    def compute_area_fraction(self, class_index: int) -> float:
        """Return the fraction of the image that `classes[class_index]` covers."""
        return int(np.count_nonzero(self.indices == class_index)) / self.indices.size

    def format_summary(self) -> str:
        """Return the label value and area of each class, and the skipped objects, as text for the user."""
        imported = "; ".join(
            f"{label_class.name} as {LABEL_NAMES[label_class.label]} ({self.compute_area_fraction(index):.2%})"
            for index, label_class in enumerate(self.classes)
            if label_class.label is not None
        )
        skipped = f" Skipped: {'; '.join(self.skipped)}." if self.skipped else ""
        return f"Imported {imported or 'no regions, so the whole image is not cancer'}.{skipped}"


class UnknownClassesError(FrozenReadError):
    """The file does not specify the label value of `classes`. `class_map` holds the data for a preview."""

    def __init__(self, class_map: ClassMap) -> None:
        self.class_map = class_map
        self.classes = tuple(label_class.name for label_class in class_map.classes if label_class.label is None)
        super().__init__(
            f"{class_map.file_name} does not specify which is cancer among its classes: {', '.join(self.classes)}. "
            "Name each with --cancer, --not-cancer or --not-assessed."
        )


def normalize_class_name(name: str) -> str:
    """Return the key by which class names are compared: no case, surrounding whitespace or color prefix `#`."""
    return name.strip().casefold().removeprefix("#")


def make_class_labels(
    cancer: Iterable[str | int] | None = None,
    not_cancer: Iterable[str | int] | None = None,
    not_assessed: Iterable[str | int] | None = None,
) -> dict[str, int]:
    """Return the label value of each normalized class name in `cancer`, `not_cancer` and `not_assessed`.

    Raise `FrozenReadError` if a class is given two values.
    """
    class_labels: dict[str, int] = {}
    for label, names in ((CANCER, cancer), (NOT_CANCER, not_cancer), (NOT_ASSESSED, not_assessed)):
        for name in [names] if isinstance(names, str | int) else names or ():
            previous = class_labels.setdefault(normalize_class_name(str(name)), label)
            if previous != label:
                raise FrozenReadError(
                    f"Class {name} is given as both {LABEL_NAMES[previous]} and {LABEL_NAMES[label]}."
                )
    return class_labels


def normalize_class_labels(class_labels: Mapping[str, int] | None) -> dict[str, int]:
    """Return `class_labels` with normalized class names as keys."""
    return {normalize_class_name(name): label for name, label in (class_labels or {}).items()}


_THUMBNAIL_PX = 400
_OPACITY = 0.55
_CLASS_COLORS = ((0, 114, 178), (230, 159, 0), (0, 158, 115), (213, 94, 0), (240, 228, 66), (86, 180, 233), (0, 0, 0))
"""From Okabe and Ito's palette for color vision deficiency, without its pink, which resembles eosin."""


@dataclass(frozen=True, eq=False)
class ClassPreview:
    file_name: str
    classes: tuple[LabelClass, ...]
    area_fractions: tuple[float, ...]
    """The fraction of the full-resolution image that each class covers."""
    pixels: UInt8Array
    """(h, w, 3) RGB thumbnail."""
    indices: UInt8Array
    """(h, w) indices into `classes`."""

    @classmethod
    def from_class_map(cls, class_map: ClassMap, pixels: UInt8Array) -> ClassPreview:
        """Resize `class_map` and the (H, W, 3) `pixels` that it labels to a thumbnail."""
        height, width = class_map.indices.shape
        size = [max(1, round(side * _THUMBNAIL_PX / max(height, width))) for side in (width, height)]
        return cls(
            class_map.file_name,
            class_map.classes,
            tuple(map(class_map.compute_area_fraction, range(len(class_map.classes)))),
            np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8),
            np.asarray(cv2.resize(class_map.indices, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8),
        )

    @property
    def colors(self) -> list[Color]:
        """The display color of each class."""
        return [each.color or _CLASS_COLORS[index % len(_CLASS_COLORS)] for index, each in enumerate(self.classes)]

    def draw_overlay(self, colors: Sequence[Color | None]) -> UInt8Array:
        """Return the (h, w, 3) thumbnail with each class tinted in its entry of `colors`; None leaves it untinted."""
        overlay = self.pixels.copy()
        for index, color in enumerate(colors):
            if color is not None:
                region = self.indices == index
                overlay[region] = (1 - _OPACITY) * overlay[region] + _OPACITY * np.array(color)
        return overlay
