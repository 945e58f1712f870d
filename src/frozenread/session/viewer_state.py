"""Evented state of the viewer: the displayed image, its visible reading, the selected deposit and the annotator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from psygnal import Signal

from frozenread.cases.image import PATHOLOGIST, CaseImage
from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.labels.annotation import Annotation
from frozenread.reading.deposits import Deposit
from frozenread.reading.result import Reading
from frozenread.session.workspace import Workspace
from frozenread.settings import Settings
from frozenread.typing import UInt8Array

OVERVIEW_PX = 2048
"""The longest side of an image that is uploaded to the GPU whole."""


@dataclass(frozen=True, eq=False)
class DisplayImage:
    """A frame with its (H, W, 3) `overview`, which is at most `OVERVIEW_PX` a side."""

    frame: Frame
    overview: UInt8Array
    as_captured: bool = True
    """False if the overview is a recoloured view, for which the frame has no matching detail."""

    @classmethod
    def from_frame(cls, frame: Frame) -> DisplayImage:
        """Compute the overview of `frame`. For a large frame, call this from a worker thread."""
        factor = OVERVIEW_PX / max(frame.shape)
        return cls(frame, frame.pixels if factor >= 1 else resize_image(frame.pixels, scale_shape(frame.shape, factor)))


class ViewerState:
    """What the panels display. It is changed on the main thread only."""

    image_changed = Signal()
    """`field`, `frame` or `annotation` was replaced, or the pixel size changed."""
    changed = Signal()
    """Follows `image_changed`, and any change of `reading`, of the field's record or of what is concealed."""
    annotator_changed = Signal()
    deposit_changed = Signal()
    overlays_toggled = Signal()

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace, self._settings = workspace, settings
        self.field: CaseImage | None = None
        """The workspace's current image, once its pixels have been loaded."""
        self.display_image: DisplayImage | None = None
        self.selected_deposit: Deposit | None = None
        """The selected deposit of `reading`."""
        self.annotator = PATHOLOGIST
        """The name of the person whose labels are being edited."""
        self.overlays_hidden = False
        self.is_drafting: Callable[[], bool] = lambda: False
        """Returns whether a shape is being drawn. The editing tools supply it."""
        self.is_edited = False
        """Whether the displayed image was edited since it was shown, or since `finish_editing`."""
        self.action_count = 0
        """Counts the user's edits and changes of image or part. See `is_idle_since`."""
        self._is_tracking = True
        self._selection = workspace.part_id, workspace.current
        self._preview: Reading | None = None
        self._pending_deposit_field: CaseImage | None = None

        workspace.set_read_first(bool(settings.read_first))
        workspace.changed.connect(self._track_selection)
        workspace.field_changed.connect(self._on_field_changed)
        settings.events.read_first.connect(self._apply_read_first)

    @property
    def frame(self) -> Frame | None:
        return self.display_image.frame if self.display_image else None

    @property
    def annotation(self) -> Annotation | None:
        return self.field.get_annotation(self.annotator) if self.field else None

    @property
    def reading(self) -> Reading | None:
        """The reading of `field`, or None if there is none or it is concealed."""
        if self.field is None or self.field.reading is None or self.is_concealed(self.field):
            return None
        has_preview = self._preview and self._preview.prediction is self.field.reading.prediction
        return self._preview if has_preview else self.field.reading

    def is_concealed(self, field: CaseImage | None) -> bool:
        """Return whether the model's output for `field` must be hidden. Pass None for a live image."""
        return self.annotator != PATHOLOGIST or (field.concealed if field else bool(self._settings.read_first))

    def is_idle_since(self, action_count: int) -> bool:
        """Return whether the user has done nothing since `action_count` was read.

        A slow job checks this before it changes the view.
        """
        return action_count == self.action_count and not self.is_drafting()

    def set_image(self, field: CaseImage | None, image: DisplayImage | None) -> None:
        """Display `field` with its pixels `image`, or nothing."""
        if field and image and image.frame.um_per_px != field.um_per_px:
            image = replace(image, frame=replace(image.frame, um_per_px=field.um_per_px))
        if field is not self.field:
            self.is_edited = False
            if self.field:
                self.field.annotation_changed.disconnect(self._track_edit)
            if field:
                field.annotation_changed.connect(self._track_edit, max_args=0)
        self.field, self.display_image, self._preview = field, image, None
        self.image_changed.emit()
        self._emit_changed()

    def set_annotator(self, annotator: str) -> None:
        """Edit the labels of `annotator`. Anyone but `PATHOLOGIST` is blinded to the map and the verdict."""
        if annotator != self.annotator:
            self.annotator = annotator
            self.set_image(self.field, self.display_image)
            self.annotator_changed.emit()

    def set_overlays_hidden(self, hidden: bool) -> None:
        if hidden != self.overlays_hidden:
            self.overlays_hidden = hidden
            self.overlays_toggled.emit()

    def preview_reading(self, reading: Reading | None) -> None:
        """Display `reading`, the field's reading at another sensitivity, without storing it. None ends the preview."""
        self._preview = reading
        self._emit_changed()

    def select_deposit(self, deposit: Deposit | None) -> None:
        self.selected_deposit = deposit
        self.deposit_changed.emit()

    def show_worst_deposit(self, field: CaseImage) -> None:
        """Make `field` current, and select its most suspicious deposit once it is displayed."""
        self._workspace.show_field(field)
        self._pending_deposit_field = field
        self._emit_changed()

    def finish_editing(self) -> None:
        """Allow a new image of this part to replace the displayed one, until the next edit."""
        self.is_edited = False

    @contextmanager
    def suspend_tracking(self) -> Iterator[None]:
        """Exclude the selection changes within the block from `action_count`."""
        self._is_tracking = False
        try:
            yield
        finally:
            self._is_tracking = True

    def _track_selection(self) -> None:
        previous, self._selection = self._selection, (self._workspace.part_id, self._workspace.current)
        if previous != self._selection and self._is_tracking:
            self.action_count += 1

    def _track_edit(self) -> None:
        self.is_edited = True
        self.action_count += 1

    def _on_field_changed(self, field: CaseImage) -> None:
        if field is self.field and self.frame:
            if field.um_per_px == self.frame.um_per_px:
                self._emit_changed()
            else:
                self.set_image(field, self.display_image)

    def _emit_changed(self) -> None:
        if self.selected_deposit and not (
            self.reading and any(self.selected_deposit is deposit for deposit in self.reading.deposits)
        ):
            self.select_deposit(None)
        if self.field and self._pending_deposit_field:
            requested, self._pending_deposit_field = self._pending_deposit_field, None
            if requested is self.field and self.reading and self.reading.deposits:
                self.select_deposit(self.reading.deposits[0])
        self.changed.emit()

    def _apply_read_first(self) -> None:
        self._workspace.set_read_first(bool(self._settings.read_first))
        self._emit_changed()
