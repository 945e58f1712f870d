"""The plugin's reader, label writer and sample data; none needs a window."""

from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path
from threading import Thread
from typing import Any

import dask.array
import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.notifications import show_info, show_warning

from frozenread.cases.slides import SlideReference, load_slide
from frozenread.datasets.loaders.cocahis import (
    ANNOTATORS,
    MAJORITY,
    VIEWS,
    check_facts,
    describe_facts,
    get_stack_shape,
    is_cocahis,
    read_cocahis,
)
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import add_alpha
from frozenread.frames.formats.loader import is_frame_file, load_frames
from frozenread.frames.formats.slides.reader import is_slide
from frozenread.frames.frame import Frame
from frozenread.frames.practice import load_practice_frame
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.source import build_multiscale
from frozenread.labels.io.files import write_labels
from frozenread.labels.raster import NOT_ASSESSED, NOT_CANCER
from frozenread.notices import SYNTHETIC
from frozenread.ui.plugin.planes import (
    CONFIRMED_SCALE_KEY,
    COVERAGE_KEY,
    SLIDE_KEY,
    SYNTHETIC_KEY,
    UNCONFIRMED_SCALE_KEY,
    get_layer_pixel_size,
)
from frozenread.ui.plugin.results import PATCH_SCORES, SOURCE_KEY, convert_label_values

LayerData = tuple[Any, dict[str, Any], str]

_STACK_NAMES = {
    **dict(zip(VIEWS, ("as stained", "normalised 1", "normalised 2"), strict=True)),
    **{stack: f"annotator {number}" for number, stack in enumerate(ANNOTATORS, start=1)},
    MAJORITY: "majority vote",
}


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    return (
        read_layers
        if all(is_frame_file(file) or is_slide(file) or is_cocahis(file) for file in _to_paths(path))
        else None
    )


def make_practice_layers() -> list[LayerData]:
    return [_make_frame_layer(load_practice_frame())]


def add_frame_layers(viewer: ViewerModel, path: str | PathLike[str]) -> list[Layer]:
    """Add a layer to `viewer` for each frame of the file at `path`, with its scale in µm, and return the layers."""
    return [viewer.add_layer(Layer.create(*layer_data)) for layer_data in read_layers(fspath(path))]


def write_layer(path: str, layers: list[LayerData]) -> list[str]:
    """Save one labels layer as GeoJSON or as a mask with its pixel size, by the suffix. Return the written paths."""
    if len(layers) != 1:
        return []
    ((data, attributes, _),) = layers
    metadata = attributes["metadata"]
    axes = [axis for axis, size in enumerate(np.shape(data)) if size > 1]
    if attributes["multiscale"] or len(axes) != 2:
        raise FrozenReadError("Only labels of a single plane can be saved as a FrozenRead mask.")
    source = metadata.get(SOURCE_KEY, attributes["name"])
    if source == PATCH_SCORES:
        raise FrozenReadError("This layer holds scores, and every patch would be saved as cancer. Save the map layer.")
    # napari has no PNG writer for labels, so it calls this one without the user having chosen it.
    is_implicit = Path(path).suffix.lower() == ".png" and SOURCE_KEY not in metadata
    if is_implicit and np.setdiff1d(data, (NOT_CANCER, NOT_ASSESSED)).size > 1:
        show_warning("A FrozenRead mask would merge this layer's labels into one. Save the layer as TIFF.")
        return []
    um_per_px = None if metadata.get(UNCONFIRMED_SCALE_KEY) else get_layer_pixel_size(attributes, axes)
    labels, slide = convert_label_values(np.squeeze(data)), metadata.get(SLIDE_KEY)
    # A layer that was derived from a result layer has its metadata, but may be on another grid.
    is_working_grid = slide is not None and labels.shape == compute_grid_shape(slide.shape, slide.downsample)
    write_labels(Path(path), labels, um_per_px, source, slide if is_working_grid else None)
    return [path]


def _to_paths(path: str | list[str]) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]


def read_layers(path: str | list[str]) -> list[LayerData]:
    """Return napari's layer data for each frame, slide or CoCaHis stack of the files at `path`."""
    return [layer for file in _to_paths(path) for layer in _read_file_layers(file)]


def _read_file_layers(path: Path) -> list[LayerData]:
    if is_cocahis(path):
        return _make_cocahis_layers(path)
    return [_make_slide_layer(path)] if is_slide(path) else list(map(_make_frame_layer, load_frames(path)))


def _make_slide_layer(path: Path) -> LayerData:
    """Return a lazy multiscale layer, or an ordinary one for a slide that is no larger than a field."""
    reference = SlideReference.from_file(path)
    if reference.downsample == 1:
        return _make_frame_layer(load_slide(path)[0])
    # The layer's arrays own the slide, whose file is closed when they are collected.
    slide = reference.open_slide()
    metadata = {SLIDE_KEY: reference, CONFIRMED_SCALE_KEY: slide.um_per_px if slide.scale_confirmed else None}
    options = {"name": slide.name, "metadata": metadata, "rgb": True, "multiscale": True, "contrast_limits": (0, 255)}
    return build_multiscale(slide), options | _make_scale_options(slide.um_per_px), "image"


def _make_scale_options(um_per_px: float | None) -> dict[str, Any]:
    return {"scale": (um_per_px,) * 2, "units": ("µm", "µm")} if um_per_px else {}


def _make_cocahis_layers(path: Path) -> list[LayerData]:
    """CoCaHis's views and labels, of which a frame is read when it comes on screen."""
    samples = read_cocahis(path, None)
    # The facts take every label of every frame, which the viewer should not wait for.
    Thread(target=lambda: show_info(describe_facts(check_facts(samples))), daemon=True).start()
    size = get_stack_shape(path)[1:]
    metadata = {"patient": [sample.patient for sample in samples], "split": [sample.split for sample in samples]}
    placement = {"scale": (1, *(samples[0].um_per_px,) * 2), "units": ("pixel", "µm", "µm")}
    layers: list[LayerData] = []
    for stack, name in _STACK_NAMES.items():
        shape = (*size, 3) if stack in VIEWS else size
        frames = [
            dask.array.from_delayed(dask.delayed(sample.read_stack)(stack), shape, np.uint8) for sample in samples
        ]
        options = {"name": name, "visible": stack in (VIEWS[0], MAJORITY), "metadata": dict(metadata), **placement}
        if stack in VIEWS:
            layers.append((dask.array.stack(frames), {"rgb": True, **options}, "image"))
        else:
            layers.append((dask.array.stack(frames), {"opacity": 0.4, **options}, "labels"))
    return layers


def _make_frame_layer(frame: Frame) -> LayerData:
    metadata = {
        SYNTHETIC_KEY: frame.synthetic,
        CONFIRMED_SCALE_KEY: frame.um_per_px if frame.scale_confirmed else None,
        COVERAGE_KEY: frame.coverage,
    }
    options = {"name": SYNTHETIC if frame.synthetic else frame.name, "metadata": metadata}
    return (
        add_alpha(frame.pixels, frame.coverage),
        {"rgb": True, **options, **_make_scale_options(frame.um_per_px)},
        "image",
    )
