"""Classes of a decoded mask, and the label values that its convention assigns to them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frozenread.errors import FrozenReadError
from frozenread.labels.io.class_map import ClassMap, Color, LabelClass, normalize_class_name
from frozenread.labels.io.mask_decoding import DecodedMask, decode_mask, remove_edge_band
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.typing import BoolArray, UInt8Array

_MASK_NAME_ENDING = re.compile(r"[._-]mask\.\w+$", re.IGNORECASE)
_MIN_BACKGROUND_BORDER_FRACTION = 0.75
"""A background still covers this fraction of the border when a region occupies a whole quadrant."""
_MAX_PEER_COUNT = 64
_MIN_PEER_COUNT = 10
"""The number of masks with a black background that establishes a directory's convention."""
_MIN_CONTRADICTION_COUNT = 3


def compute_border_fraction(region: BoolArray) -> float:
    """Return the fraction of the image's border pixels that the (H, W) `region` covers."""
    return float(np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]]).mean())


def may_be_background(foreground: BoolArray, path: Path, in_dataset: bool) -> bool:
    """Return True if the region that would be read as cancer may be the mask's background.

    Parameters
    ----------
    foreground : (H, W) bool
        The region, which is not the whole image.
    path : Path
        The mask file.
    in_dataset : bool
        Whether a data set lists the file. That, or a name such as `NAME.mask.png`, declares that 0 is not cancer;
        the other masks in the directory then confirm or contradict the declaration.
    """
    border_fraction = compute_border_fraction(foreground)
    if border_fraction < _MIN_BACKGROUND_BORDER_FRACTION:
        return False
    name_ending = _MASK_NAME_ENDING.search(path.name)
    if not (name_ending or in_dataset):
        return True
    directory = path.parent.resolve()
    black_count, white_count = _count_backgrounds(
        directory, name_ending[0] if name_ending else path.suffix, directory.stat().st_mtime_ns
    )
    if border_fraction < 1:
        return white_count - black_count >= _MIN_CONTRADICTION_COUNT
    # If no other mask is mostly cancer, this one is an outlier and the convention does not explain it.
    return not (black_count >= _MIN_PEER_COUNT and black_count > white_count > 1)


@lru_cache(maxsize=64)
def _count_backgrounds(directory: Path, name_ending: str, _modification_time_ns: int) -> tuple[int, int]:
    """Return how many of an evenly spaced sample of the directory's masks have a black and a white border."""
    paths = sorted(path for path in directory.iterdir() if path.name.endswith(name_ending))
    fractions = []
    for path in paths[:: len(paths) // _MAX_PEER_COUNT + 1]:
        with suppress(FrozenReadError):  # An unreadable mask is reported when it is loaded itself.
            mask = decode_mask(path, None)
            if mask.values.ndim == 2 and mask.palette is None:
                fractions.append(compute_border_fraction(mask.values != 0))
    return sum(value < 0.5 for value in fractions), sum(value >= _MIN_BACKGROUND_BORDER_FRACTION for value in fractions)


_MAX_MASK_CLASS_COUNT = 16
"""More distinct values than this are object numbers, antialiasing or a photograph."""
_MID_GRAYS = (128, 128 * 256, 128 * 257)
_BLACK, _GRAY, _WHITE = (0, 0, 0), (128, 128, 128), (255, 255, 255)
_STANDARD_LABELS = {_BLACK: NOT_CANCER, _GRAY: NOT_ASSESSED, _WHITE: CANCER}
_VOC_FIRST_CLASS_COLOR = (128, 0, 0)
_VOC_IGNORE_INDEX = 255
_QUPATH_TUMOR_COLOR = (200, 0, 0)
_QUPATH_OTHER_COLORS = np.array(
    [(150, 200, 150), (160, 90, 160), (50, 50, 50), (255, 200, 0), (0, 0, 180), (180, 180, 180), (112, 112, 225)]
)
"""The default colors of Stroma, Immune cells, Necrosis, Other, Region*, Ignore* and Negative."""
_COLOR_TOLERANCE = 8
"""The shift of a flat color in a JPEG, in 8-bit levels."""
_NONZERO, _TRANSPARENT = "nonzero", "transparent"
_MASK_CLASS_NAME = re.compile(rf"-?\d+|[0-9a-f]{{6}}|{_NONZERO}|{_TRANSPARENT}")

type _Classification = tuple[UInt8Array, list[LabelClass]]
"""(H, W) class indices and the classes."""


def classify_mask(mask: DecodedMask, path: Path, class_labels: Mapping[str, int], in_dataset: bool) -> ClassMap:
    """Find the classes of a mask written by another program.

    Parameters
    ----------
    mask : DecodedMask
        The content of the file at `path`.
    path : Path
        The mask file.
    class_labels : mapping
        The user's label value for each normalized class name; it overrides the file's conventions.
    in_dataset : bool
        See `may_be_background`.
    """
    if mask.palette is not None:
        indices, classes = _classify_palette(mask.values.astype(np.uint16, copy=False), mask.palette)
    elif mask.values.ndim == 3:
        indices, classes = _classify_rgba(mask.values)
    else:
        indices, classes = _classify_numbers(mask.values)
    labels = [label_class.label for label_class in classes]
    if mask.is_inverted:
        classes = _clear_labels(classes)
    elif CANCER in labels and NOT_CANCER in labels and None not in labels:
        index = labels.index(CANCER)
        is_explicit = classes[index].color == _QUPATH_TUMOR_COLOR or classes[index].name == _NONZERO
        if not is_explicit and may_be_background(indices == index, path, in_dataset):
            classes = _clear_labels(classes)
    return ClassMap(path.name, indices, _apply_class_labels(classes, class_labels))


def classify_standard_mask(values: NDArray[Any], file_name: str) -> ClassMap:
    """Find the classes in the (H, W) `values` of the FrozenRead mask named `file_name`.

    0 is not cancer, 128 is not assessed, and any other value is cancer.
    """
    indices = (values != NOT_CANCER).view(np.uint8) + (values == NOT_ASSESSED).view(np.uint8)
    classes = tuple(LabelClass(str(label), label) for label in (NOT_CANCER, CANCER, NOT_ASSESSED))
    return ClassMap(file_name, indices, classes)


def _clear_labels(classes: Sequence[LabelClass]) -> list[LabelClass]:
    return [each if each.label == NOT_ASSESSED else replace(each, label=None) for each in classes]


def _apply_class_labels(classes: Sequence[LabelClass], class_labels: Mapping[str, int]) -> tuple[LabelClass, ...]:
    cancer_names = {name for name, label in class_labels.items() if label == CANCER}
    # With `--cancer 2`, a mask of the same data set that holds only 0 and 1 must not be read as a binary mask.
    names_mask_class = any(map(_MASK_CLASS_NAME.fullmatch, cancer_names))
    names = [normalize_class_name(each.name) for each in classes]
    is_binary = sum(each.label != NOT_ASSESSED for each in classes) == 2

    def get_label(name: str, default: int | None) -> int | None:
        if name in class_labels:
            return class_labels[name]
        if is_binary and default != NOT_ASSESSED and cancer_names.intersection(names):
            return NOT_CANCER
        return None if names_mask_class and default == CANCER else default

    return tuple(replace(each, label=get_label(name, each.label)) for name, each in zip(names, classes, strict=True))


def _find_distinct_values(values: NDArray[Any]) -> NDArray[Any]:
    """Return `np.unique(values)`, sorting only the first value of each run."""
    flat = values.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))


def _compute_indices(values: NDArray[Any], distinct_values: NDArray[Any]) -> UInt8Array:
    """Return the position of each of `values` in the sorted `distinct_values`, without a 64-bit temporary."""
    indices = np.zeros(values.shape, np.uint8)
    for value in distinct_values[1:]:
        indices += values >= value
    return indices


def _classify_numbers(values: NDArray[Any]) -> _Classification:
    if values.dtype == np.bool_:
        values = values * np.uint8(255)
    distinct_values = _find_distinct_values(values)
    if not np.isfinite(distinct_values).all() or (values.dtype.kind == "f" and (distinct_values % 1).any()):
        raise FrozenReadError("holds fractions or NaN, as probabilities do; a mask holds whole numbers.")
    # Three intermediate values at most may be classes, however thin their regions are.
    if len(distinct_values) > 5 and distinct_values[0] == 0 and distinct_values[-1] == 255:
        is_mid_gray = remove_edge_band(values == NOT_ASSESSED)
        is_edge = (values != 0) & (values != 255) & ~is_mid_gray
        is_antialiased = is_edge.mean() < 0.25 and not remove_edge_band(is_edge).any()
        if is_antialiased:
            return _classify_numbers(np.where(is_mid_gray, np.uint8(128), (values >= 128) * np.uint8(255)))
    if len(distinct_values) > _MAX_MASK_CLASS_COUNT:
        return _classify_many_numbers(values, distinct_values)
    numbers = [int(value) for value in distinct_values]
    foreground = [number for number in numbers if number != 0 and number not in _MID_GRAYS]
    labels: dict[int, int] = {0: NOT_CANCER} | dict.fromkeys(_MID_GRAYS, NOT_ASSESSED)
    # Without a 0, a small number is a class number, such as ilastik's 1, which is usually the background.
    if len(foreground) == 1 and foreground[0] > 0 and (0 in numbers or foreground[0] in (255, 65535)):
        labels[foreground[0]] = CANCER
    return _compute_indices(values, distinct_values), [LabelClass(str(each), labels.get(each)) for each in numbers]


def _classify_many_numbers(values: NDArray[Any], distinct_values: NDArray[Any]) -> _Classification:
    """Classify a mask with one number for each object."""
    is_nonzero = values != 0
    is_8_bit = values.dtype.itemsize == 1
    has_background = np.count_nonzero(is_nonzero) <= 0.75 * values.size
    is_piecewise_constant = (values[:, 1:] == values[:, :-1])[is_nonzero[:, 1:]].mean() > 0.75
    if not is_piecewise_constant and (is_8_bit or not has_background):
        raise FrozenReadError("has many shades of gray, as a photograph or a probability map has; it is not a mask.")
    is_numbering = has_background and distinct_values[0] == 0 and distinct_values[-1] < 2 * len(distinct_values)
    classes = [LabelClass("0", NOT_CANCER), LabelClass(_NONZERO, CANCER if is_numbering else None)]
    return is_nonzero.view(np.uint8), classes


def _classify_rgba(rgba: UInt8Array) -> _Classification:
    is_opaque = rgba[..., 3] > 0
    red, green, blue = (rgba[..., channel] for channel in range(3))
    if np.array_equal(red, green) and np.array_equal(red, blue):
        is_black_on_transparent = not is_opaque.all() and not red[is_opaque].any()
        indices, classes = _classify_numbers(is_opaque if is_black_on_transparent else red * is_opaque)
        # A blank white color image is more often an empty drawing than a tile of cancer.
        return indices, _clear_labels(classes) if [each.label for each in classes] == [CANCER] else classes
    packed = np.where(is_opaque, red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue, np.int32(-1))
    distinct_values = _find_distinct_values(packed)
    if len(distinct_values) > _MAX_MASK_CLASS_COUNT:
        raise FrozenReadError("has many colors, as a photograph has; it is not a mask.")
    colors = [None if each < 0 else (each >> 16, each >> 8 & 255, each & 255) for each in distinct_values.tolist()]
    labels = _infer_color_labels(colors, [each for each in (None, _BLACK, _WHITE) if each in colors][:1], colors)
    classes = [
        LabelClass("#" + bytes(color).hex() if color else _TRANSPARENT, label, color)
        for color, label in zip(colors, labels, strict=True)
    ]
    return _compute_indices(packed, distinct_values), classes


def _classify_palette(values: NDArray[np.uint16], palette: UInt8Array) -> _Classification:
    distinct_values = _find_distinct_values(values)
    used: list[int] = distinct_values.tolist()
    palette_colors = [(red, green, blue) if alpha else None for red, green, blue, alpha in palette.tolist()]
    if all(palette_colors[index] == (index,) * 3 for index in used):
        return _classify_numbers(values.astype(np.uint8))
    if len(used) > _MAX_MASK_CLASS_COUNT:
        indices, classes = _classify_many_numbers(values.astype(np.uint8), distinct_values)
        return indices, _clear_labels(classes)
    colors = [palette_colors[index] for index in used]
    is_grayscale = all(color is None or len(set(color)) == 1 for color in palette_colors)
    # Index 0 is the background in QuPath and ImageJ even when it is white; only a mid-gray identifies our own values.
    is_standard = is_grayscale and (palette_colors[0] != _WHITE or _GRAY in colors)
    if is_standard and len(_STANDARD_LABELS.keys() & colors) == len(colors):
        labels: list[int | None] = [_STANDARD_LABELS[color] for color in colors if color]
    else:
        background = [palette_colors[0]] if palette_colors[0] in (None, _BLACK, _WHITE) else []
        declared = palette_colors[:2] if palette_colors[1] == _VOC_FIRST_CLASS_COLOR else palette_colors
        # Unused entries are padded with black.
        labels = _infer_color_labels(colors, background, [*colors, *(each for each in declared if each != _BLACK)])
        for position, index in enumerate(used):
            is_blank_white = is_grayscale and colors == [_WHITE]
            is_duplicate_background = index != 0 and colors[position] is not None and labels[position] == NOT_CANCER
            is_class_color = colors[position] == _GRAY and len(set(palette_colors)) > _MAX_MASK_CLASS_COUNT
            if index == _VOC_IGNORE_INDEX or is_blank_white or is_duplicate_background or is_class_color:
                labels[position] = None
    classes = list(map(LabelClass, map(str, used), labels, colors, strict=True))
    return _compute_indices(values, distinct_values), classes


def _infer_color_labels(
    colors: Sequence[Color | None], background: Sequence[Color | None], declared_colors: Sequence[Color | None]
) -> list[int | None]:
    """Return the label value of each of `colors` (None is transparent), or None where the file does not specify it.

    `background` holds the background color, if there is one. `declared_colors` includes unused palette entries: a
    color is cancer only if it is QuPath's Tumor color, or the only class that the file declares.
    """
    class_colors = set(declared_colors) - {*background, _GRAY, None}
    has_background = any(color in background for color in colors)

    def infer_label(color: Color | None) -> int | None:
        if color is None or color in background:
            return NOT_CANCER
        if color in (_GRAY, _QUPATH_TUMOR_COLOR):
            return NOT_ASSESSED if color == _GRAY else CANCER
        is_other_class = np.abs(_QUPATH_OTHER_COLORS - color).max(axis=1).min() <= _COLOR_TOLERANCE
        is_only_class = class_colors == {color} and has_background and color != _BLACK
        return CANCER if is_only_class and not is_other_class else None

    return [infer_label(color) for color in colors]
