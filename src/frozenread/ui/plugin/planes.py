"""The plane of an image layer that is on screen: its pixels, their size, and where results belong over it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.components import Dims
from napari.layers import Image

from frozenread.cases.slides import SlideReference
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import Samples
from frozenread.frames.formats.container import UnsupportedImageError, check_size
from frozenread.frames.frame import Frame, convert_array_to_frame
from frozenread.frames.pixel_size import convert_spacing, is_scale_confirmed
from frozenread.frames.source import LazyLevel

SYNTHETIC_KEY = "frozenread_synthetic"
CONFIRMED_SCALE_KEY = "frozenread_confirmed_um_per_px"
"""In an image layer's metadata: the pixel size that its file gives and that is no placeholder, or None."""
COVERAGE_KEY = "frozenread_coverage"
"""In an image layer's metadata: `Frame.coverage`."""
UNCONFIRMED_SCALE_KEY = "frozenread_scale_in_doubt"
"""In a result layer's metadata: True while the pixel size may be a placeholder."""
SLIDE_KEY = "frozenread_slide"
"""In the metadata of a slide's layer and of its result layers: the `SlideReference`."""
PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")


def get_layer_pixel_size(attributes: Mapping[str, Any], axes: Sequence[int]) -> float | None:
    """Return the µm/px along `axes`, from the `scale`, `affine` and `units` in a layer's `attributes`.

    A scale without units is taken as µm, except napari's default of 1, which gives None.
    """
    matrix = np.asarray(attributes["affine"])[:-1, :-1] * attributes["scale"]
    down, across = (float(np.linalg.norm(matrix[:, axis])) for axis in axes)
    unit = str(attributes["units"][axes[-1]])
    if unit != "pixel":
        return convert_spacing(across, down, unit)
    return None if math.isclose(across, 1) else convert_spacing(across, down, "µm")


@dataclass(frozen=True)
class Plane:
    layer: Image
    index: tuple[int | None, ...]
    """The position along each of the layer's axes; None for the two that are displayed."""

    @classmethod
    def from_dims(cls, layer: Image, dims: Dims) -> Plane:
        displayed = {axis - (dims.ndim - layer.ndim) for axis in dims.displayed}
        if len(displayed) != 2 or min(displayed) < 0:
            raise FrozenReadError("Show the layer's plane in 2D to read it.")
        position = np.rint(layer.world_to_data(dims.point)).astype(int).tolist()
        index = tuple(None if axis in displayed else at for axis, at in enumerate(position))
        if any(at is not None and not 0 <= at < size for at, size in zip(index, layer.level_shapes[0], strict=False)):
            raise FrozenReadError("The layer has no slice at this position.")
        return cls(layer, index)

    @property
    def name(self) -> str:
        position = ", ".join(str(at) for at in self.index if at is not None)
        return f"{self.layer.name} [{position}]" if position else str(self.layer.name)

    @property
    def slide(self) -> SlideReference | None:
        """The slide file that the layer displays, if the plugin's reader opened it as a section."""
        # napari copies the metadata to derived layers, which have other data.
        is_lazy = self.layer.multiscale and isinstance(self.layer.data[0], LazyLevel)
        return self.layer.metadata.get(SLIDE_KEY) if is_lazy else None

    @property
    def um_per_px(self) -> float | None:
        return get_layer_pixel_size(self._get_grid_placement(1), self._get_axes(displayed=True))

    @property
    def scale_confirmed(self) -> bool:
        """False if the layer's scale may be a placeholder: exactly 1 µm, unless its file confirmed that size."""
        um_per_px = self.um_per_px
        return is_scale_confirmed(um_per_px) or um_per_px == self.layer.metadata.get(CONFIRMED_SCALE_KEY)

    def load_frame(self) -> Frame:
        """Return a full-resolution copy without a pixel size. This loads a lazy layer, so use a worker thread."""
        layer = self.layer
        height, width = (int(layer.level_shapes[0][axis]) for axis in self._get_axes(displayed=True))
        try:
            check_size((height, width))
        except UnsupportedImageError as error:
            raise FrozenReadError(f"{layer.name} {error}.") from None
        data = layer.data[0] if layer.multiscale else layer.data
        samples = np.array(data[tuple(slice(None) if at is None else at for at in self.index)])
        frame = convert_array_to_frame(samples, self.name, synthetic=bool(layer.metadata.get(SYNTHETIC_KEY)))
        coverage = layer.metadata.get(COVERAGE_KEY)
        # napari copies the metadata to layers that are derived from this one, which may have another shape.
        return replace(frame, coverage=coverage) if np.shape(coverage) == frame.shape else frame

    def embed_values(self, values: Samples) -> Samples:
        """Return (H, W) `values` as a stack of one slice, which napari displays on this plane only."""
        return np.expand_dims(values, tuple(self._get_axes(displayed=False)))

    def get_placement(self) -> dict[str, Any]:
        """Return the layer attributes that align the result of `embed_values` with this plane."""
        return self._get_grid_placement(self.slide.downsample if self.slide else 1)

    def _get_grid_placement(self, downsample: int) -> dict[str, Any]:
        layer = self.layer
        first_center = [(downsample - 1) / 2 if at is None else at for at in self.index]
        corner = layer.affine.inverse(layer.data_to_world(first_center))
        attributes = {name: getattr(layer, name) for name in PLACEMENT}
        return attributes | {
            "scale": np.multiply(layer.scale, downsample),
            "translate": corner,
            "affine": layer.affine.affine_matrix,
        }

    def _get_axes(self, displayed: bool) -> list[int]:
        return [axis for axis, at in enumerate(self.index) if (at is None) == displayed]
