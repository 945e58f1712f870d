"""Writing of label images as PNG and OME-TIFF, and reading of mask files from any program."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.labels.io.class_map import ClassMap, normalize_class_labels
from frozenread.labels.io.mask_classes import classify_mask, classify_standard_mask
from frozenread.labels.io.mask_decoding import decode_mask
from frozenread.typing import Shape, UInt8Array

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg", ".npy", ".h5")
FORMAT_VERSION = 1

_SOFTWARE_PREFIX = "FrozenRead format "
_TILE_PX = 512


def write_mask(path: Path, labels: UInt8Array, um_per_px: float | None) -> None:
    """Save the (H, W) `labels` as PNG or OME-TIFF, by the suffix of `path`. `um_per_px` is in µm, or None."""
    write_image = {".png": _write_png, ".tif": write_ome_tiff, ".tiff": write_ome_tiff}.get(path.suffix.lower())
    if write_image is None:
        raise FrozenReadError(f"A mask is saved as .png or .ome.tif, and {path.name} is neither.")
    with write_atomically(path) as temporary_path:
        write_image(temporary_path, labels, um_per_px)


def _write_png(path: Path, labels: UInt8Array, um_per_px: float | None) -> None:
    png_info = PngInfo()
    png_info.add_text("Software", f"{_SOFTWARE_PREFIX}{FORMAT_VERSION}")
    dpi = None if um_per_px is None else (25_400 / um_per_px,) * 2
    Image.fromarray(labels).save(path, "PNG", pnginfo=png_info, dpi=dpi, compress_level=1)


def write_ome_tiff(path: Path, image: UInt8Array, um_per_px: float | None) -> None:
    """Write `image`, (H, W) labels or (H, W, 3) RGB, to `path`. `um_per_px` is the pixel size in µm, or None."""
    import tifffile

    size_metadata = {} if um_per_px is None else {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px}
    tifffile.imwrite(
        path,
        image,
        ome=True,
        photometric="rgb" if image.ndim == 3 else "minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        software=f"{_SOFTWARE_PREFIX}{FORMAT_VERSION}",
        resolution=None if um_per_px is None else (10_000 / um_per_px,) * 2,
        resolutionunit=None if um_per_px is None else "CENTIMETER",
        metadata={"axes": "YXS"[: image.ndim], **size_metadata},
    )


def write_pyramidal_mask(path: Path, labels: UInt8Array, um_per_px: float | None) -> None:
    """Write the (H, W) `labels` to `path` as a tiled OME-TIFF pyramid. `um_per_px` is in µm, or None.

    Each level halves the one before by its maximum, so that no cancer vanishes when a viewer zooms out.
    """
    import tifffile

    levels = [labels]
    while max(levels[-1].shape) > 2 * _TILE_PX:
        reduced = levels[-1][::2, ::2].copy()
        for part in (levels[-1][1::2, ::2], levels[-1][::2, 1::2], levels[-1][1::2, 1::2]):
            overlap = reduced[: part.shape[0], : part.shape[1]]
            np.maximum(overlap, part, out=overlap)
        levels.append(reduced)
    size_metadata = {} if um_per_px is None else {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px}
    with write_atomically(path) as temporary_path, tifffile.TiffWriter(temporary_path, ome=True) as writer:
        write_level = partial(writer.write, tile=(_TILE_PX, _TILE_PX), compression="zlib", compressionargs={"level": 1})
        software = f"{_SOFTWARE_PREFIX}{FORMAT_VERSION}"
        write_level(labels, subifds=len(levels) - 1, software=software, metadata={"axes": "YX", **size_metadata})
        for level in levels[1:]:
            write_level(level, subfiletype=tifffile.FILETYPE.REDUCEDIMAGE)


def read_mask_classes(
    path: Path, shape: Shape | None, class_labels: Mapping[str, int] | None = None, in_dataset: bool = False
) -> ClassMap:
    """Decode the mask file at `path`. See `read_class_map` for `shape`, `class_labels` and `in_dataset`.

    Masks that FrozenRead wrote ignore `class_labels`.
    """
    try:
        mask = decode_mask(path, shape)
        version = mask.software.removeprefix(_SOFTWARE_PREFIX)
        if mask.software.startswith(_SOFTWARE_PREFIX) and version.isdecimal():
            if int(version) > FORMAT_VERSION:
                raise FrozenReadError("was saved by a newer FrozenRead; update FrozenRead to open it.")
            # An image editor may keep the tag while it changes the mode.
            if mask.values.ndim == 2 and mask.values.dtype == "uint8" and mask.palette is None:
                return classify_standard_mask(mask.values, path.name)
        return classify_mask(mask, path, normalize_class_labels(class_labels), in_dataset)
    except FrozenReadError as error:
        raise FrozenReadError(f"{path.name} {error}") from None
