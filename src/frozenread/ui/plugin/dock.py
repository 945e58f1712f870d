"""The dock widget: choose an image layer, read the plane on screen, and see the verdict and the measurements."""

import inspect
from functools import partial

import numpy as np
from napari.layers import Image
from napari.utils.events import Event
from napari.viewer import Viewer
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QFrame, QPushButton, QScrollArea

from frozenread.cases.image import CaseImage
from frozenread.errors import FrozenReadError
from frozenread.frames.pixel_size import COARSEST_UM_PER_PX
from frozenread.notices import RESEARCH_USE
from frozenread.ui.editing.measurement_panel import MeasurementPanel
from frozenread.ui.key_guard import KeyGuard
from frozenread.ui.plugin.planes import PLACEMENT, Plane
from frozenread.ui.plugin.results import SOURCE_KEY, ResultLayers
from frozenread.ui.plugin.review import CaselessWorkspace, ReviewWindow
from frozenread.ui.research.views import SensitivitySlider
from frozenread.ui.services import make_cpu_reader
from frozenread.ui.verdict.card import READING, UNREAD, VerdictCard
from frozenread.ui.widgets.controls import NumberBox, make_column, make_label, make_row, show_text, wrap_layout

NO_SCALE = "The layer's pixel size is not known. Type it under Pixel size, or set the layer's scale in µm."

# The host's theme knows nothing of our roles; these hold on a light and a dark one.
_ROLES = """
QLabel[role="heading"] { font-weight: 600; }
QLabel[role="small"] { font-size: 8pt; }
QLabel[role="warning"] { color: #b87a00; }
QLabel[role="danger"] { color: #e5533d; font-weight: 600; }
QToolButton:checked { background: rgba(90, 170, 255, 110); }
"""


class SecondReader(QScrollArea):
    """The plugin's dock widget. All that it shows refers to the displayed plane of the selected layer."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        KeyGuard(self)
        # napari hands over a proxy, through which a layer is never the same object twice.
        viewer = inspect.unwrap(napari_viewer)
        self._viewer, self._workspace = viewer, CaselessWorkspace()
        self._selected: Image | None = None
        self._images: list[Image] = []
        self._results: dict[Plane, ResultLayers] = {}
        self._typed_um_per_px: dict[Image, float] = {}
        self._data_version = 0
        """Counts changes to the images' data, so that pixels fetched before one are not used after it."""
        self.review = ReviewWindow(self._workspace, viewer, self)
        self.services = services = self.review.services
        self._add_controls()
        services.state.changed.connect(self._show_verdict)
        services.scheduler.changed.connect(self._show_verdict)
        services.notified.connect(lambda text, _: show_text(self.error_label, text))
        viewer.layers.events.inserted.connect(self._list_images)
        viewer.layers.events.removed.connect(self._list_images)
        viewer.layers.selection.events.active.connect(self._follow_selection)
        for event in ("point", "order", "ndisplay"):
            getattr(viewer.dims.events, event).connect(self._follow_plane)
        self._list_images()
        self._follow_selection()
        services.load_model(make_cpu_reader)

    def read_plane(self) -> None:
        """Read the displayed plane. If its pixels were read before, it keeps its labels."""
        self.error_label.hide()
        try:
            plane = self._get_plane()
        except FrozenReadError as error:
            self.services.report_error(error)
            return
        previous = self._results[plane].field if plane in self._results else None

        def load_image() -> CaseImage:
            if slide := plane.slide:
                slide.verify_file()
                return previous or CaseImage.from_slide(slide.path)
            frame = plane.load_frame()
            if previous is None or not np.array_equal(previous.load_frame().pixels, frame.pixels):
                return CaseImage.from_frame(frame)
            # Unscanned area is white, so equal pixels may differ in coverage.
            has_same_coverage = np.array_equal(np.asarray(previous.coverage), np.asarray(frame.coverage))
            return previous if has_same_coverage else CaseImage.from_frame(frame)

        add_results = partial(self._add_results, plane, self._data_version)
        self.services.tasks.start_job(lambda _: load_image(), add_results, pool_name="opening", title="Opening")

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking its widget out.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.review.hide()
            self.services.tasks.close()
        super().changeEvent(event)

    def _add_controls(self) -> None:
        self.layer_box = QComboBox()
        self.layer_box.setToolTip("The image layer to read; of a stack, the slice on screen is read")
        self.layer_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.layer_box.currentIndexChanged.connect(self._follow_plane)
        self.pixel_size = NumberBox()
        self.pixel_size.setRange(0, COARSEST_UM_PER_PX)
        self.pixel_size.setDecimals(4)
        self.pixel_size.setSingleStep(0.05)
        self.pixel_size.setSuffix(" µm/px")
        self.pixel_size.setKeyboardTracking(False)
        self.pixel_size.setToolTip("Type a size for this layer, or 0 to use its own scale, or else an estimate")
        self.pixel_size.valueChanged.connect(self._on_pixel_size_typed)
        self.read_button, self.review_button = QPushButton("Read"), QPushButton("Review…")
        self.read_button.setToolTip("Add the map, probabilities, votes and editable labels as layers")
        self.read_button.clicked.connect(self.read_plane)
        self.review_button.setToolTip("Edit with superpixels, accept or reject foci, and draw the margin and rulers")
        self.review_button.clicked.connect(self._open_review)
        self.error_label, self.card = make_label(role="danger"), VerdictCard(NO_SCALE)
        self.error_label.hide()
        self.sensitivity = SensitivitySlider(self.services)
        self.measurements = MeasurementPanel(self.services, self.review.editing.canvas)
        form = QFormLayout()
        form.addRow("Image", self.layer_box)
        form.addRow("Pixel size", self.pixel_size)
        form.addRow("Sensitivity", self.sensitivity)
        buttons, notice = make_row(self.read_button, self.review_button), make_label(RESEARCH_USE, "small")
        progress = make_row(self.review.status.bar, self.review.status.cancel, None)
        body = make_column(
            form, buttons, progress, self.error_label, self.card, self.measurements, None, notice, margin=6
        )
        self.setWidget(wrap_layout(body))
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(300)
        self.setStyleSheet(_ROLES)

    def _open_review(self) -> None:
        self.review.show()
        self.review.activateWindow()

    def _get_plane(self) -> Plane:
        if (index := self.layer_box.currentIndex()) < 0:
            raise FrozenReadError("Open an image, or the practice frame under File, Open Sample, FrozenRead.")
        return Plane.from_dims(self._images[index], self._viewer.dims)

    def _get_pixel_size(self, plane: Plane) -> float | None:
        return self._typed_um_per_px.get(plane.layer) or plane.um_per_px

    def _add_results(self, plane: Plane, data_version: int, field: CaseImage) -> None:
        if plane.layer not in self._images:
            return
        if data_version != self._data_version:
            raise FrozenReadError("An image changed while it was being fetched; press Read again.")
        if field not in self._workspace.unassigned:
            self._remove_results([plane] if plane in self._results else [])
            self._results[plane] = ResultLayers(self._viewer, plane, field, self.services.tasks, self)
            self._workspace.add_plane(field)
        self._update_scales()
        self.services.scheduler.queue_field(field)

    def _remove_results(self, planes: list[Plane]) -> None:
        for results in [self._results.pop(plane) for plane in planes]:
            results.detach()
            self._workspace.remove_plane(results.field)
            results.deleteLater()

    def _list_images(self) -> None:
        images = [
            layer for layer in self._viewer.layers if isinstance(layer, Image) and SOURCE_KEY not in layer.metadata
        ]
        selected = self._images[self.layer_box.currentIndex()] if self._images else None
        for layer in set(images) - set(self._images):
            layer.events.name.connect(self._list_images)
            layer.events.data.connect(self._on_data_changed)
            for name in PLACEMENT:
                getattr(layer.events, name).connect(self._update_scales)
        self._images = images
        self._typed_um_per_px = {layer: size for layer, size in self._typed_um_per_px.items() if layer in images}
        top = max(range(len(images)), key=lambda index: (images[index].visible, index), default=-1)
        self.layer_box.blockSignals(True)
        self.layer_box.clear()
        self.layer_box.addItems([layer.name for layer in images])
        self.layer_box.setCurrentIndex(images.index(selected) if selected in images else top)
        self.layer_box.blockSignals(False)
        self._follow_plane()
        # napari is still telling its views of this change to the list, and must not meet another.
        self.services.tasks.post_to_main_thread(self._remove_orphaned_results)

    def _remove_orphaned_results(self) -> None:
        self._remove_results([plane for plane in self._results if plane.layer not in self._images])

    def _on_data_changed(self, event: Event) -> None:
        self._data_version += 1
        self._remove_results([plane for plane in self._results if plane.layer is event.source])

    def _follow_selection(self) -> None:
        active = self._viewer.layers.selection.active
        owners = (plane.layer for plane, results in self._results.items() if active in results.layers)
        # Adding result layers selects the same image anew, which must not undo a choice made in the box.
        if (image := next(owners, active)) in self._images and image is not self._selected:
            self._selected = image
            self.layer_box.setCurrentIndex(self._images.index(image))

    def _on_pixel_size_typed(self, um_per_px: float) -> None:
        self._typed_um_per_px[self._images[self.layer_box.currentIndex()]] = um_per_px
        self.error_label.hide()
        self._update_scales()

    def _update_scales(self) -> None:
        """Apply each plane's pixel size, which reads it again if that has changed."""
        for plane, results in self._results.items():
            results.update_placement()
            field, um_per_px = results.field, self._get_pixel_size(plane)
            is_typed = bool(self._typed_um_per_px.get(plane.layer))
            # A size that the user has confirmed stays confirmed until it changes.
            was_confirmed = (
                um_per_px and um_per_px * field.downsample
            ) == field.um_per_px and field.record.scale_confirmed
            field.set_scale(um_per_px, confirmed=is_typed or was_confirmed or plane.scale_confirmed)
        self._follow_plane()

    def _follow_plane(self) -> None:
        try:
            plane = self._get_plane()
        except FrozenReadError:
            plane = None
        layer_um_per_px = plane.um_per_px if plane else None
        self.pixel_size.blockSignals(True)
        self.pixel_size.setSpecialValueText(f"{layer_um_per_px:.4g} µm/px (layer)" if layer_um_per_px else "unknown")
        self.pixel_size.setValue(self._typed_um_per_px.get(plane.layer, 0) if plane else 0)
        self.pixel_size.setEnabled(plane is not None)
        self.pixel_size.blockSignals(False)
        self._workspace.select_plane(self._results[plane].field if plane in self._results else None)
        self._show_verdict()

    def _show_verdict(self) -> None:
        services, field = self.services, self._workspace.current
        self.review_button.setEnabled(field is not None)
        if reader := services.scheduler.reader:
            card = reader.model.manifest
            self.card.show_model(card.looks_for, card.limits, card.tissue)
        if field and services.state.field is field and services.state.reading:
            self.card.show_reading(services.state.reading, field.record.synthetic)
        elif field and (failure := services.scheduler.get_failure(field)):
            self.card.show_state(UNREAD, failure)
        else:
            self.card.show_state(READING if field else UNREAD)
