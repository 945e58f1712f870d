"""An image of a case: its pixels, pixel size, reading, annotations and measurements."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path

from psygnal import Signal

from frozenread.cases.pixels import PixelCache
from frozenread.cases.records import Finding, generate_id, get_current_time, normalize_text
from frozenread.cases.slides import SlideReference, load_slide, read_close_up
from frozenread.errors import FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.labels.annotation import Annotation, AnnotationSnapshot, Review
from frozenread.labels.measurements import Measurements
from frozenread.labels.raster import NOT_ASSESSED, NOT_CANCER, TiledLabels, as_cancer
from frozenread.reading.measuring import measure_labels
from frozenread.reading.result import Reading, Verdict
from frozenread.typing import BoolArray, ProgressCallback, Shape, UInt8Array


@dataclass
class MeasurementInput:
    """The inputs of an image's measurements. The result is computed on first use, on any thread, and cached."""

    drawn: AnnotationSnapshot
    """Its `reviewed` is True only if the review covers `reading`."""
    labels: TiledLabels
    """As they are shown: a copy of the map, or the edited labels with the map's pending marks."""
    review: Review
    map: TiledLabels | None
    """None while there is no map or it is withheld from this reader."""
    um_per_px: float | None
    scale_confirmed: bool
    """`CaseImage.scale_confirmed`, which accounts for the estimate in `reading`."""
    reading: Reading | None
    cut_off_mm: float
    coverage: BoolArray | None = field(compare=False)
    """(H, W), False where the image was not scanned. It is constant for a field."""
    _result: Measurements | None = field(default=None, init=False, compare=False)

    def get_result(self) -> Measurements:
        """Return the measurements, whether or not the labels are reviewed."""
        drawn = self.drawn
        self._result = self._result or measure_labels(
            self._build_labels(),
            # A withheld map neither clears unreviewed labels nor shows through their figures.
            self.reading if drawn.reviewed or self.map is not None else None,
            self.um_per_px,
            margins=drawn.margins,
            rulers=drawn.rulers,
            cut_off_mm=self.cut_off_mm,
            reviewed=drawn.reviewed,
            scale_confirmed=self.scale_confirmed,
            scale_overrides_estimate=self.scale_confirmed,
            coverage=self.coverage,
        )
        return self._result

    def get_reviewed_result(self) -> Measurements | None:
        """Return the result if the labels are reviewed against the present reading, or else None."""
        return self.get_result() if self.drawn.reviewed else None

    def get_reported(self) -> Measurements | None:
        """Return what a report prints: the result of reviewed labels, or of any labels with a drawn margin."""
        return (
            self.get_result() if self.drawn.margins and self.review is not Review.EMPTY else self.get_reviewed_result()
        )

    def _build_labels(self) -> UInt8Array:
        """Return the (H, W) labels to measure, in which marks that were erased without a review are not assessed."""
        labels = as_cancer(self.labels.to_array())
        if self.review is Review.PARTLY and self.map is not None:
            labels[(labels == NOT_CANCER) & (self.map.to_array() != NOT_CANCER)] = NOT_ASSESSED
        return labels


@dataclass(frozen=True)
class SignedImage:
    """An image's annotation and measurements at one sign-out. No amendment, setting or release changes them."""

    sign_out: int
    """The number of the sign-out, starting at 1."""
    field_id: str
    number: str
    """The image's number in the report of that sign-out."""
    um_per_px: float | None
    drawn: AnnotationSnapshot
    measurements: Measurements | None
    """`MeasurementInput.get_reported()` at the sign-out; `drawn.reviewed` says whether the labels were reviewed."""


PATHOLOGIST = ""
"""The reader whose labels belong to the consultation; readers in an agreement study have names."""
THUMBNAIL_SIDE = 160
SIGNED_OUT_MESSAGE = "This case is signed out. Choose Amend to change it."


@dataclass(frozen=True)
class ImageRecord:
    """The metadata of a `CaseImage`. For a slide, `shape` and `um_per_px` are those of its working grid."""

    name: str
    shape: Shape
    um_per_px: float | None
    objective: str | None = None
    """The calibration that gave the pixel size; None when the file or the user did."""
    synthetic: bool = False
    first_call: Finding | None = None
    """What the pathologist said before seeing the map."""
    seen: bool = False
    """Whether the second reader's result has been shown, after which no call is unaided."""
    added: datetime = field(default_factory=get_current_time)
    id: str = field(default_factory=generate_id)
    scale_confirmed: bool = True
    """False while `um_per_px` may be a placeholder that uncalibrated software wrote."""
    scale_overrides_estimate: bool = False
    """True once the user has confirmed `um_per_px` although the estimate from the tissue contradicts it."""
    slide: SlideReference | None = None
    """None for a field."""

    @property
    def downsample(self) -> int:
        """Full-resolution pixels for each pixel of `shape`; 1 for a field."""
        return self.slide.downsample if self.slide else 1

    @property
    def source_um_per_px(self) -> float | None:
        """The pixel size at full resolution, which is the one that the user sees and types."""
        return self.um_per_px and self.um_per_px / self.downsample

    @property
    def exported_um_per_px(self) -> float | None:
        """The pixel size to write into files. They open as confirmed, so an unconfirmed size is left out."""
        return self.um_per_px if self.scale_confirmed else None

    def is_scale_confirmed(self, reading: Reading | None) -> bool:
        """Return False if the pixel size may be a placeholder or `reading` contradicts it, until it is confirmed."""
        is_contradicted = reading is not None and reading.scale_contradicted
        return self.scale_confirmed and (self.scale_overrides_estimate or not is_contradicted)

    def describe_scale(self) -> str:
        """Return the pixel size with its source and confirmation state, as the case's history records it."""
        if self.um_per_px is None:
            return "unknown"
        size = f"{self.source_um_per_px:.4g} µm/px" + (f" ({self.objective})" if self.objective else "")
        if self.scale_overrides_estimate:
            return f"{size}, confirmed against the estimate from the tissue"
        return size if self.scale_confirmed else f"{size}, unconfirmed"


class CaseImage:
    """An image with its reading and annotations, in a case or in none.

    Any thread may construct it; afterwards only one thread may modify it.
    """

    changed = Signal(object)
    """Emits (image) after a change to `record`, `reading`, `concealed` or `is_read_only`."""
    record_changed = Signal(object, object)
    """Emits (image, previous record)."""
    reading_changed = Signal(object, object)
    """Emits (image, previous reading or None)."""
    annotation_changed = Signal(object, str)
    """Emits (image, reader name)."""

    def __init__(
        self, record: ImageRecord, pixels: PixelCache, thumbnail: UInt8Array, coverage: BoolArray | None = None
    ) -> None:
        self.record, self.pixels, self.thumbnail = record, pixels, thumbnail
        self.coverage = coverage
        """(H, W), False where the image was not scanned; None when all of it was."""
        self.id, self.name, self.shape = record.id, record.name, record.shape
        self.part_id: str | None = None
        """None while the image is in no case."""
        self.reading: Reading | None = None
        """The latest reading at the current pixel size. Check `concealed` before displaying it."""
        self.map: TiledLabels | None = None
        self.annotations: dict[str, Annotation] = {}
        self.is_read_only = False
        """True while its case is signed out, and once the image has been closed or deleted."""
        self._read_first = False
        self._measurement_input: MeasurementInput | None = None
        self.add_annotation(PATHOLOGIST, Annotation(record.shape))

    @classmethod
    def from_frame(cls, frame: Frame, objective: str | None = None, slide: SlideReference | None = None) -> CaseImage:
        """Create an image from `frame`. `objective` names the calibration that supplied its pixel size, if any.

        With `slide`, `frame` is that slide's working frame.
        """
        record = ImageRecord(
            frame.name,
            frame.shape,
            frame.um_per_px,
            objective,
            frame.synthetic,
            scale_confirmed=frame.scale_confirmed,
            slide=slide,
        )
        thumbnail_shape = scale_shape(frame.shape, min(1, THUMBNAIL_SIDE / max(frame.shape)))
        return cls(record, PixelCache(frame.pixels), resize_image(frame.pixels, thumbnail_shape), frame.coverage)

    @classmethod
    def from_slide(
        cls, path: Path, um_per_px: float | None = None, progress: ProgressCallback | None = None
    ) -> CaseImage:
        """Create an image from the slide file at `path`. `um_per_px` and `progress` are those of `load_slide`."""
        frame, reference = load_slide(path, um_per_px, progress)
        return cls.from_frame(frame, slide=reference)

    @property
    def um_per_px(self) -> float | None:
        return self.record.um_per_px

    @property
    def downsample(self) -> int:
        return self.record.downsample

    @property
    def scale_confirmed(self) -> bool:
        """Whether a margin may be clear at this pixel size. It does not depend on `concealed`."""
        return self.record.is_scale_confirmed(self.reading)

    @property
    def verdict(self) -> Verdict | None:
        return self.reading.verdict if self.reading else None

    @property
    def concealed(self) -> bool:
        """Whether the second reader must stay hidden until the pathologist has made a call."""
        return self._read_first and self._is_unaided

    @property
    def _is_unaided(self) -> bool:
        return self.record.first_call is None and not self.record.seen

    @property
    def _needs_calibration(self) -> bool:
        """Whether a missing or contradicted pixel size may be why the whole map is unassessed.

        Labels copied from such a map would stay unassessed after calibration.
        """
        prediction = self.reading.prediction if self.reading else None
        if prediction is None or self.record.scale_overrides_estimate:
            return False
        return bool((self.um_per_px is None or prediction.estimated_um_per_px) and prediction.unassessed.all())

    def load_frame(self) -> Frame:
        """Return the image as a `Frame`. Unless `pixels.in_memory` it reads the store, so call it off the UI thread."""
        return Frame(
            self.pixels.get_pixels(),
            self.um_per_px,
            self.name,
            self.record.synthetic,
            coverage=self.coverage,
            scale_confirmed=self.record.scale_confirmed,
        )

    def read_close_up(self, box: Box) -> UInt8Array:
        """Return the pixels of `box`, as `slides.read_close_up` does. Call it off the UI thread."""
        return read_close_up(self.pixels, self.record.slide, box)

    def get_annotation(self, reader: str = PATHOLOGIST) -> Annotation:
        """Return the annotation of `reader`, creating it if necessary.

        Names are compared after `normalize_text`. A study reader's annotation starts empty and never receives the map.
        """
        reader = next(
            (known for known in self.annotations if known and normalize_text(known) == normalize_text(reader)), reader
        )
        if reader not in self.annotations:
            self.add_annotation(reader, Annotation(self.shape))
        return self.annotations[reader]

    def add_annotation(self, reader: str, annotation: Annotation) -> None:
        """Register `annotation` as that of `reader`, and forward its changes to `annotation_changed`."""
        self.annotations[reader] = annotation
        annotation.changed.connect(partial(self._emit_annotation_changed, reader))

    def get_measurement_input(self, cut_off_mm: float, reader: str = PATHOLOGIST) -> MeasurementInput:
        """Return the measurement input for the labels of `reader` and the clear margin width `cut_off_mm`.

        The same object is returned while its inputs are unchanged, so that its cached result is reused.
        """
        annotation = self.get_annotation(reader)
        current = MeasurementInput(
            drawn=replace(annotation.take_snapshot(), reviewed=annotation.reviewed),
            labels=annotation.tiled,
            review=annotation.review,
            map=annotation.map,
            um_per_px=self.um_per_px,
            scale_confirmed=self.scale_confirmed,
            reading=self.reading,
            cut_off_mm=cut_off_mm,
            coverage=self.coverage,
        )
        if self._measurement_input is None or self._measurement_input != current:
            self._measurement_input = current
        return self._measurement_input

    def accept_reading(self, reading: Reading, model_map: TiledLabels | None = None) -> bool:
        """Set `reading` and return True, unless its shape or pixel size differs or the case is signed out.

        `model_map` is `TiledLabels.from_model_map(reading.labels())`, if the caller has computed it on another thread.
        """
        if self.is_read_only or (reading.shape, reading.um_per_px) != (self.shape, self.um_per_px):
            return False
        previous, self.reading, self.map = (
            self.reading,
            reading,
            model_map or TiledLabels.from_model_map(reading.labels()),
        )
        self.reading_changed.emit(self, previous)
        self._publish_state()
        return True

    def set_scale(self, um_per_px: float | None, objective: str | None = None, *, confirmed: bool = True) -> None:
        """Set the pixel size. A different value discards the reading and keeps the labels.

        Parameters
        ----------
        um_per_px : float or None
            Micrometres per full-resolution pixel, or None if unknown.
        objective : str, optional
            The calibration that supplied `um_per_px`.
        confirmed : bool
            False if `um_per_px` is only assumed.
        """
        Frame(self.thumbnail, um_per_px)  # Validates `um_per_px`.
        is_unchanged = um_per_px == self.record.source_um_per_px
        um_per_px = self.um_per_px if is_unchanged else um_per_px and um_per_px * self.downsample
        overrides_estimate = self.record.scale_overrides_estimate and um_per_px == self.um_per_px
        self._update_record(
            replace(
                self.record,
                um_per_px=um_per_px,
                objective=objective,
                scale_confirmed=confirmed,
                scale_overrides_estimate=overrides_estimate,
            )
        )

    def confirm_scale(self) -> None:
        """Record that the user has checked the pixel size. Only a contradiction that is known now is overridden."""
        if self.um_per_px is None:
            raise FrozenReadError("This frame has no pixel size to confirm.")
        is_contradicted = self.reading is not None and self.reading.scale_contradicted
        self._update_record(replace(self.record, scale_confirmed=True, scale_overrides_estimate=is_contradicted))

    def set_name(self, name: str) -> None:
        """Replace the name that was derived from the image's file with `name`."""
        if self.is_read_only:
            raise FrozenReadError(SIGNED_OUT_MESSAGE)
        self.name = name
        self._update_record(replace(self.record, name=name))

    def relink_slide(self, slide: SlideReference) -> None:
        """Record `slide`, a result of `SlideReference.relocate`. A signed-out case allows it too."""
        previous, self.record = self.record, replace(self.record, slide=slide)
        self.record_changed.emit(self, previous)
        self.changed.emit(self)

    def record_first_call(self, finding: Finding) -> None:
        """Record `finding` as the unaided call and reveal the map. Do nothing if a call would no longer be unaided."""
        if self._is_unaided:
            self._update_record(replace(self.record, first_call=finding))

    def mark_seen(self) -> None:
        """Record that the verdict or map was displayed. Read-first mode cannot conceal them afterwards."""
        if not (self.is_read_only or self.record.seen):
            previous, self.record = self.record, replace(self.record, seen=True)
            self.record_changed.emit(self, previous)

    def set_read_first(self, read_first: bool) -> None:
        """Set whether the reading is concealed until the first call; see `concealed`."""
        if read_first != self._read_first:
            self._read_first = read_first
            self._publish_state()

    def set_read_only(self, read_only: bool) -> None:
        """Lock the record and the pathologist's annotation if `read_only`, or else unlock them."""
        if read_only != self.is_read_only:
            self.is_read_only = read_only
            self.get_annotation().lock_reason = SIGNED_OUT_MESSAGE if read_only else None
            self.changed.emit(self)

    def _update_record(self, record: ImageRecord) -> None:
        if record == self.record:
            return
        if self.is_read_only:
            raise FrozenReadError(SIGNED_OUT_MESSAGE)
        previous, self.record = self.record, record
        if record.um_per_px != previous.um_per_px:
            self.reading = self.map = None
        self.record_changed.emit(self, previous)
        self._publish_state()

    def _publish_state(self) -> None:
        # A classifier's patches are not a segmentation, and as labels they would be measured like one.
        is_withheld = self.concealed or self._needs_calibration or (self.reading and self.reading.by_patch)
        has_abstention = self.reading is not None and not self.concealed and not self.reading.has_only_local_reasons
        field_abstention = _identify_reading(self.reading) if self.reading and has_abstention else None
        self.get_annotation().set_map(None if is_withheld else self.map, field_abstention)
        self.changed.emit(self)

    def _emit_annotation_changed(self, reader: str) -> None:
        self.annotation_changed.emit(self, reader)


def validate_practice_move(images: Sequence[CaseImage], *, joins_case: bool) -> None:
    """Raise `FrozenReadError` if moving `images` would mix a synthetic image with a patient's.

    `joins_case` is True if the destination is an existing case.
    """
    if any(image.record.synthetic for image in images) and (len(images) > 1 or joins_case):
        raise FrozenReadError("The practice frame is no patient's. It can only start a new case, by itself.")


def _identify_reading(reading: Reading) -> str:
    """Return a key that is equal for readings of one image by one model, at one pixel size and threshold."""
    return f"{reading.provenance.model_hash} {reading.read_um_per_px} {reading.rule.threshold} {reading.verdict.value}"
