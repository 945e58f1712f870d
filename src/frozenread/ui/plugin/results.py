"""One plane's map, probabilities, votes and labels, as layers of the host's viewer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, QTimer

from frozenread.cases.image import CaseImage
from frozenread.frames.conversion import Samples
from frozenread.frames.geometry import Box, Region
from frozenread.frames.resampling import resize_image, resize_labels
from frozenread.labels.annotation import Review
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.reading.result import Reading
from frozenread.rendering.overlay import CANCER_COLOR, UNASSESSED_COLOR, USER_LABEL_COLOR, get_line_width
from frozenread.rendering.patches import PALETTE, make_patch_codes, make_stipple
from frozenread.rendering.text import format_map_source
from frozenread.session.tasks import TaskRunner
from frozenread.typing import UInt8Array
from frozenread.ui.plugin.planes import SLIDE_KEY, UNCONFIRMED_SCALE_KEY, Plane

SOURCE_KEY = "frozenread_source"
"""In the metadata of each of these layers: whose work it shows."""
READING_KEY = "frozenread_reading"
PATCH_SCORES = "Second reader's patch scores"
"""The source of a layer whose values are colours for scores, and not labels."""

_SYNC_MS = 30
_OUTLINE_PX = 3
_PATCH_COLORS = dict(enumerate(PALETTE / 255)) | {None: "transparent"}


def convert_label_values(values: Samples) -> UInt8Array:
    """Convert a layer's `values` as a mask file's are: any label but 0 and 128 is cancer."""
    labels: UInt8Array = (values != NOT_CANCER).astype(np.uint8) * np.uint8(CANCER)
    labels[values == NOT_ASSESSED] = NOT_ASSESSED
    return labels


class ResultLayers(QObject):
    """The layers of one field. The model's are read-only, and the labels layer is synchronised with the annotation."""

    def __init__(self, viewer: ViewerModel, plane: Plane, field: CaseImage, tasks: TaskRunner, parent: QObject) -> None:
        super().__init__(parent)
        self.plane, self.field = plane, field
        self._viewer, self._tasks = viewer, tasks
        self._model_layers: dict[str, Layer] = {}
        self._labels: Labels | None = None
        self._synced = field.get_annotation().to_array()
        self._reading: Reading | None = None
        self._sync_timer = QTimer(self)
        self._sync_timer.setSingleShot(True)
        self._sync_timer.timeout.connect(self._sync_labels)
        field.changed.connect(self._follow_reading)
        field.record_changed.connect(self._update_scale_metadata)
        field.get_annotation().shown_changed.connect(self._queue_sync)

    @property
    def layers(self) -> list[Layer]:
        """Those that the user has not deleted."""
        return [layer for layer in (*self._model_layers.values(), self._labels) if layer in self._viewer.layers]

    def update_placement(self) -> None:
        """Follow the image layer's scale and position."""
        for layer in self.layers:
            for name, value in self.plane.get_placement().items():
                setattr(layer, name, value)

    def detach(self) -> None:
        """Remove the model's layers, since their image has gone. Edited labels stay as a plain layer."""
        self._sync_labels()
        self._reading = None
        self.field.changed.disconnect(self._follow_reading)
        self.field.record_changed.disconnect(self._update_scale_metadata)
        self.field.get_annotation().shown_changed.disconnect(self._queue_sync)
        self._remove_model_layers()
        if self._labels in self._viewer.layers and self.field.get_annotation().review in (Review.EMPTY, Review.COPY):
            self._viewer.layers.remove(self._labels)
        self._labels = None

    def _remove_model_layers(self) -> None:
        while self._model_layers:
            if (layer := self._model_layers.popitem()[1]) in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def _follow_reading(self) -> None:
        if self.field.reading is self._reading:
            return
        self._reading = reading = self.field.reading
        if reading is None:
            self._remove_model_layers()
        else:
            self._tasks.start_job(
                lambda _: _compute_layer_arrays(reading), partial(self._show_layers, reading), pool_name="layers"
            )

    def _show_layers(self, reading: Reading, arrays: dict[str, Samples]) -> None:
        if reading is not self._reading:
            return
        viewer, views = self._viewer, len(reading.prediction.probabilities)
        selection, point = list(viewer.layers.selection), viewer.dims.point
        image = partial(viewer.add_image, rgb=False, visible=False, opacity=0.6)
        makers: dict[str, Callable[..., Layer]] = {
            "probability": partial(image, colormap="inferno", contrast_limits=(0, 1)),
            "votes": partial(image, colormap="viridis", contrast_limits=(0, views)),
            "patches": partial(self._add_read_only_labels, colormap=_PATCH_COLORS, opacity=1),
            "map": self._add_map,
        }
        if arrays.keys() != self._model_layers.keys():
            self._remove_model_layers()
            selection = [layer for layer in selection if layer in viewer.layers]
        for kind, array in arrays.items():
            data, add = self.plane.embed_values(array), makers[kind]
            if self._model_layers.get(kind) in viewer.layers:
                self._model_layers[kind].data = data
            else:
                source = PATCH_SCORES if kind == "patches" else format_map_source(reading)
                options = {"name": f"{self.plane.name} {kind}", "metadata": {SOURCE_KEY: source}}
                self._model_layers[kind] = add(data, **options, **self.plane.get_placement())
            self._model_layers[kind].metadata[READING_KEY] = reading.summary()
        if self._labels not in viewer.layers:
            self._add_labels()
        self._update_scale_metadata()
        viewer.layers.selection, viewer.dims.point = selection, point

    def _update_scale_metadata(self) -> None:
        for layer in self.layers:
            layer.metadata[UNCONFIRMED_SCALE_KEY] = not self.field.record.scale_confirmed
            if self.field.record.slide:
                layer.metadata[SLIDE_KEY] = self.field.record.slide

    def _add_map(self, data: UInt8Array, **options: Any) -> Labels:
        layer = self._add_read_only_labels(data, colormap=_make_colormap(CANCER_COLOR), opacity=0.9, **options)
        layer.contour = _OUTLINE_PX
        return layer

    def _add_read_only_labels(self, data: UInt8Array, **options: Any) -> Labels:
        layer = self._viewer.add_labels(data, **options)
        layer.editable = False
        # napari unlocks a layer whenever its data or the number of displayed axes changes.
        layer.events.editable.connect(lambda: setattr(layer, "editable", False))
        return layer

    def _add_labels(self) -> None:
        self._sync_labels()
        data = self.plane.embed_values(self._synced.copy())
        self._labels = layer = self._viewer.add_labels(data, name="labels", opacity=0.2, **self.plane.get_placement())
        layer.selected_label = CANCER
        # napari's own undo emits no `paint`.
        for event in (layer.events.paint, layer.events.set_data):
            event.connect(self._queue_sync)
        self._sync_labels()

    def _queue_sync(self) -> None:
        if not self._sync_timer.isActive():
            self._sync_timer.start(_SYNC_MS)

    def _sync_labels(self) -> None:
        """Apply napari's edits to the annotation first, so that neither side's edit overwrites the other's."""
        layer, annotation = self._labels, self.field.get_annotation()
        if layer is None or np.size(layer.data) != self._synced.size:
            self._synced = annotation.to_array()
            return
        shown = np.reshape(layer.data, annotation.shape)
        if (painted := shown != self._synced).any():
            values, gesture = convert_label_values(shown), object()
            for value in (NOT_CANCER, NOT_ASSESSED, CANCER):
                annotation.paint_region(
                    Region(Box.from_shape(annotation.shape), painted & (values == value)), value, gesture=gesture
                )
        self._synced = annotation.to_array()
        if not np.array_equal(shown, self._synced):
            layer.data[...] = self.plane.embed_values(self._synced)
            layer.refresh()
        if layer.metadata.get(SOURCE_KEY) != annotation.review:
            layer.metadata[SOURCE_KEY] = str(annotation.review)
            layer.name = f"{self.plane.name}: {annotation.review}"
            layer.colormap = _make_colormap(USER_LABEL_COLOR if annotation.reviewed else CANCER_COLOR)
        self._sync_timer.stop()


def _compute_layer_arrays(reading: Reading) -> dict[str, Samples]:
    if reading.by_patch:
        codes = resize_labels(make_patch_codes(reading), reading.shape)
        return {"patches": make_stipple(codes, get_line_width(reading.shape)), "map": reading.labels()}
    probability = resize_image(reading.prediction.probability, reading.shape) / np.float32(255)
    return {"probability": probability, "votes": reading.votes, "map": reading.labels()}


def _make_colormap(cancer: tuple[int, int, int]) -> dict[int | None, Any]:
    marked, unassessed = (np.array([*color, 255]) / 255 for color in (cancer, UNASSESSED_COLOR))
    return {None: marked, NOT_CANCER: "transparent", NOT_ASSESSED: unassessed, CANCER: marked}
