"""Reading and writing of label files, as masks or GeoJSON according to the suffix."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from frozenread.labels.io.class_map import ClassMap, make_class_labels
from frozenread.labels.io.geojson import (
    ARCHIVE_SUFFIXES,
    GEOJSON_SUFFIXES,
    FullResolution,
    read_geojson_classes,
    write_geojson,
)
from frozenread.labels.io.masks import MASK_SUFFIXES, read_mask_classes, write_mask
from frozenread.typing import Shape, UInt8Array

POLYGON_SUFFIXES = (*GEOJSON_SUFFIXES, *ARCHIVE_SUFFIXES)
LABEL_SUFFIXES = (*MASK_SUFFIXES, *POLYGON_SUFFIXES)
FORMATS = {".png": "PNG mask", ".ome.tif": "OME-TIFF mask", ".geojson": "QuPath GeoJSON"}


def write_labels(
    path: Path, labels: UInt8Array, um_per_px: float | None, source: str, slide: FullResolution | None = None
) -> None:
    """Save the (H, W) `labels` at `path`, in the format that its suffix names.

    A mask records the pixel size `um_per_px`, in µm, if it is not None. GeoJSON records `source`, the labels' author.
    With `slide`, GeoJSON is in its full-resolution pixels; a mask stays on the grid of `labels`.
    """
    if path.suffix.lower() in GEOJSON_SUFFIXES:
        write_geojson(path, labels, source, slide)
    else:
        write_mask(path, labels, um_per_px)


def load_labels(
    path: str | PathLike[str],
    shape: tuple[int, ...],
    *,
    cancer: Iterable[str | int] = (),
    not_cancer: Iterable[str | int] = (),
    not_assessed: Iterable[str | int] = (),
) -> UInt8Array:
    """Load a mask or a GeoJSON file, as FrozenRead, QuPath, ImageJ, ilastik and napari write them.

    Parameters
    ----------
    path : str or path-like
        The label file.
    shape : tuple of int
        The height and width of the labelled image, in pixels. A trailing channel count is ignored.
    cancer, not_cancer, not_assessed : iterable of str or int, optional
        Classes with that label: GeoJSON class names, or a mask's values, palette indices or `#rrggbb` colors.

    Returns
    -------
    labels : (H, W) uint8
        0 is not cancer, 128 is not assessed and 255 is cancer.

    Raises
    ------
    FrozenReadError
        If the file is unreadable, has another size, or does not specify which class is cancer.
    """
    return read_labels(Path(path), (shape[0], shape[1]), make_class_labels(cancer, not_cancer, not_assessed))


def read_labels(
    path: Path, shape: Shape | None = None, class_labels: Mapping[str, int] | None = None, *, in_dataset: bool = False
) -> UInt8Array:
    """Return the (H, W) label image of `read_class_map(path, shape, class_labels, in_dataset=in_dataset)`."""
    return read_class_map(path, shape, class_labels, in_dataset=in_dataset).to_labels()


def read_class_map(
    path: Path,
    shape: Shape | None,
    class_labels: Mapping[str, int] | None = None,
    *,
    in_dataset: bool = False,
    slide: FullResolution | None = None,
) -> ClassMap:
    """Decode a label file to its classes, of which some may have no label value.

    Parameters
    ----------
    path : Path
        The label file.
    shape : (int, int) or None
        The height and width of the labelled image. With None, a mask may have any size and GeoJSON is refused.
    class_labels : mapping, optional
        The user's label value for each class name.
    in_dataset : bool
        Whether the other masks in the file's directory share its conventions.
    slide : FullResolution, optional
        The slide of which `shape` is a reduced grid. GeoJSON is then in its full-resolution pixels.
    """
    if path.suffix.lower() in POLYGON_SUFFIXES:
        return read_geojson_classes(path, shape, class_labels, slide)
    return read_mask_classes(path, shape, class_labels, in_dataset)
