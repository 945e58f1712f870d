"""Immutable copies of a case for reports and exports, without any reading that read-first mode conceals."""

from collections.abc import Mapping
from dataclasses import dataclass

from frozenread.cases.image import PATHOLOGIST, CaseImage, ImageRecord, MeasurementInput, SignedImage
from frozenread.cases.open_case import OpenCase
from frozenread.cases.pixels import PixelCache
from frozenread.cases.records import Case
from frozenread.cases.slides import read_close_up
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.labels.annotation import AnnotationSnapshot
from frozenread.labels.measurements import Measurements
from frozenread.reading.result import Reading
from frozenread.typing import BoolArray, UInt8Array


@dataclass(frozen=True, eq=False)
class ImageCopy:
    """An immutable copy of a `CaseImage` that shares its arrays. Any thread may read it."""

    record: ImageRecord
    part_id: str | None
    pixels: PixelCache
    reading: Reading | None
    """None while read-first conceals it."""
    concealed: bool
    annotations: Mapping[str, AnnotationSnapshot]
    coverage: BoolArray | None = None
    """(H, W), False where the image was not scanned; None when all of it was."""

    @classmethod
    def from_field(cls, field: CaseImage) -> ImageCopy:
        annotations = {reader: annotation.take_snapshot() for reader, annotation in field.annotations.items()}
        reading = None if field.concealed else field.reading
        return cls(field.record, field.part_id, field.pixels, reading, field.concealed, annotations, field.coverage)

    @property
    def drawn(self) -> AnnotationSnapshot:
        """The pathologist's annotation. Its margin and rulers are valid even while its labels are unreviewed."""
        return self.annotations[PATHOLOGIST]

    @property
    def study_readers(self) -> list[str]:
        """The sorted names of the study readers who have reviewed labels on this image."""
        return sorted(
            reader for reader, annotation in self.annotations.items() if reader != PATHOLOGIST and annotation.reviewed
        )

    def load_frame(self) -> Frame:
        """Return the image as a `Frame`. It may read the store."""
        return Frame(
            self.pixels.get_pixels(),
            self.record.um_per_px,
            self.record.name,
            self.record.synthetic,
            coverage=self.coverage,
            scale_confirmed=self.record.scale_confirmed,
        )

    def read_close_up(self, box: Box) -> UInt8Array:
        """Return the pixels of `box`, as `slides.read_close_up` does."""
        return read_close_up(self.pixels, self.record.slide, box)

    def get_labels(self, reader: str = PATHOLOGIST) -> UInt8Array | None:
        """Return the (H, W) uint8 labels of `reader`, or None if they are not reviewed."""
        annotation = self.annotations.get(reader)
        return annotation.get_reviewed_labels() if annotation else None


@dataclass(frozen=True, eq=False)
class CaseCopy:
    """An immutable copy of an `OpenCase`. Any thread may read it."""

    case: Case
    fields: tuple[ImageCopy, ...]
    summaries: Mapping[str, str]
    """The summary of the model's verdicts, by part id."""
    measurement_inputs: Mapping[str, MeasurementInput]
    signed: tuple[SignedImage, ...]

    @classmethod
    def of(cls, open_case: OpenCase) -> CaseCopy:
        """Copy `open_case`. Call it on the thread that modifies the case."""
        summaries = {part.id: open_case.summarize_part(part.id) for part in open_case.case.parts}
        return cls(
            open_case.case,
            tuple(map(ImageCopy.from_field, open_case.fields)),
            summaries,
            open_case.get_measurement_inputs(),
            open_case.signed,
        )

    def list_numbered_fields(self) -> list[tuple[str, ImageCopy]]:
        """Return (number, image) pairs, as `Case.number_fields` does."""
        return self.case.number_fields(self.fields)

    def get_measurements(self, field: ImageCopy) -> Measurements | None:
        """Return the measurements of the pathologist's labels on `field`, or None if they are not reviewed.

        A signed-out case returns the measurements that were stored at the sign-out.
        """
        if not self.case.frozen:
            return self.measurement_inputs[field.record.id].get_reviewed_result()
        frame = {frame.field_id: frame for frame in self.signed}[field.record.id]
        return frame.measurements if frame.drawn.reviewed else None

    def get_reported_measurements(self, field: ImageCopy) -> Measurements | None:
        """Return `get_measurements(field)`, or those of unreviewed labels if `field` has a margin."""
        if not self.case.frozen:
            return self.measurement_inputs[field.record.id].get_reported()
        return {frame.field_id: frame for frame in self.signed}[field.record.id].measurements

    def list_superseded(self) -> list[SignedImage]:
        """Return the images of every sign-out that was followed by an amendment."""
        return [frame for frame in self.signed if not self.case.frozen or frame.sign_out < len(self.case.sign_outs)]
