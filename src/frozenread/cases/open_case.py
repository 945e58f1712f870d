"""A loaded case with its images, and the rules for edits, sign-out, amendments and history entries."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from psygnal import Signal

from frozenread.cases.discordance import VerdictCounts, summarize_fields
from frozenread.cases.history import list_differences
from frozenread.cases.image import (
    PATHOLOGIST,
    SIGNED_OUT_MESSAGE,
    CaseImage,
    ImageRecord,
    MeasurementInput,
    SignedImage,
)
from frozenread.cases.records import (
    Call,
    CallEvent,
    Case,
    Details,
    FinalDiagnosis,
    Finding,
    Part,
    SignOut,
    get_current_time,
)
from frozenread.errors import FrozenReadError
from frozenread.reading.result import Reading

CLOSED_MESSAGE = "That case is no longer open."


class OpenCase:
    """A mutable case. Changes are saved only while it is in a `Workspace`; one from `Store.load` is not saved."""

    changed = Signal(object)
    """Emits (self) after `case` is replaced."""
    history_recorded = Signal(object, str, object, str)
    """Emits (self, subject, before, after) for each history entry; before is None for an event."""

    def __init__(self, case: Case, fields: Iterable[CaseImage] = (), signed: Iterable[SignedImage] = ()) -> None:
        self.case, self.id = case, case.id
        self.closed = False
        """Whether it has been removed from its workspace, after which it may be stale."""
        self.close_count_at_fetch: int | None = None
        """The number of times that the workspace had closed this case when it loaded this instance."""
        self.signed = tuple(signed)
        """The frames of every sign-out."""
        self.fields: list[CaseImage] = []
        for field in fields:
            self._attach_field(field)

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been entered or filed since the case was started."""
        has_part_data = any(part.name or part.calls or part.final for part in self.case.parts)
        return not (self.fields or has_part_data) and self.case.details == Details()

    def list_fields(self, part_id: str) -> list[CaseImage]:
        """Return the images of the part `part_id`, in display order."""
        return [field for field in self.fields if field.part_id == part_id]

    def count_verdicts(self, part_id: str) -> VerdictCounts:
        """Count the verdicts of the part `part_id`, including concealed ones."""
        return VerdictCounts.from_verdicts(field.verdict for field in self.list_fields(part_id))

    def summarize_part(self, part_id: str) -> str:
        """Return the verdicts of the part `part_id` as display text, unless any of them is concealed."""
        if any(field.concealed for field in self.list_fields(part_id)):
            return "Hidden until you have made your own call."
        return summarize_fields(self.count_verdicts(part_id), self.case.details)

    def get_measurement_inputs(self) -> dict[str, MeasurementInput]:
        """Return the measurement input for the pathologist's labels, by image id."""
        return {field.id: field.get_measurement_input(self.case.margin_cut_off_mm) for field in self.fields}

    def set_read_first(self, read_first: bool) -> None:
        """Apply `read_first` to the images of each part that has no call; reveal all others."""
        called_part_ids = {part.id for part in self.case.parts if part.calls}
        for field in self.fields:
            field.set_read_first(read_first and field.part_id not in called_part_ids)

    def set_details(self, details: Details) -> None:
        self._apply_edit(replace(self.case, details=details))

    def set_cut_off(self, cut_off_mm: float) -> None:
        self._apply_edit(replace(self.case, margin_cut_off_mm=cut_off_mm))

    def add_part(self, name: str = "") -> Part:
        part = Part(name)
        self._apply_edit(replace(self.case, parts=(*self.case.parts, part)))
        return part

    def remove_part(self, part_id: str) -> None:
        """Remove the part `part_id`, which must be empty, never signed out and not the only part."""
        part = self.case.get_part(part_id)
        if part.first_signed:
            raise FrozenReadError("A part that has been signed out stays in the case; amend its call instead.")
        if len(self.case.parts) == 1 or self.list_fields(part_id) or part.calls:
            raise FrozenReadError("A part can be removed only when it has no frames and no call, and is not the last.")
        self._apply_edit(replace(self.case, parts=tuple(part for part in self.case.parts if part.id != part_id)))

    def rename_part(self, part_id: str, name: str) -> None:
        self._apply_edit(self._with_part(part_id, name=name))

    def set_times(self, part_id: str, received: datetime, reported: datetime | None) -> None:
        """Correct `received` and, unless it is None, the time `reported` of the first standing call of `part_id`."""
        part = self.case.get_part(part_id)
        if reported is not None:
            if part.reported_index is None:
                raise FrozenReadError("A part has no time of report until a call is recorded.")
            part = part.with_call_time(part.reported_index, reported)
        self.set_timeline(part_id, received, [event.at for event in part.calls])

    def set_timeline(self, part_id: str, received: datetime, call_times: Sequence[datetime]) -> None:
        """Correct `received` and the `call_times` of the part `part_id`. The history keeps the previous times."""
        part = self.case.get_part(part_id).with_timeline(received, call_times)
        self._apply_edit(self._with_part(part_id, received=part.received, calls=part.calls))

    def set_call(self, part_id: str, call: Call | None) -> None:
        """Append `call`, or a retraction if it is None, with the current time. Earlier calls stay in the record.

        The first call stops the part's clock, and a retraction restarts it. Repeating the current call does nothing.
        """
        part = self.case.get_part(part_id)
        if call != part.call:
            self._apply_edit(self._with_part(part_id, calls=(*part.calls, CallEvent(get_current_time(), call))))

    def set_final(self, part_id: str, final: FinalDiagnosis | None) -> None:
        """Set the paraffin diagnosis `final` of `part_id`. It comes days later, so a signed-out case accepts it."""
        if final and final.finding is Finding.DEFERRED:
            raise FrozenReadError("A final diagnosis is positive or negative.")
        self._update_case(self._with_part(part_id, final=final))

    def check_complete(self) -> None:
        """Raise FrozenReadError, listing what is missing, unless the case can be signed out."""
        self.check_editable()
        details = self.case.details
        required_values = {
            "the accession number": details.accession,
            "a second identifier": details.second_identifier,
            "the pathologist’s name": details.pathologist,
        }
        missing = [description for description, text in required_values.items() if not text.strip()]
        missing += [f"a call for part {number}" for number, part in enumerate(self.case.parts, 1) if not part.call]
        if missing:
            raise FrozenReadError(f"Before signing out, enter {', '.join(missing)}.")

    def sign_out(self) -> None:
        """Store each image's measurements and lock the case.

        Uncached measurements are computed here, so a window first evaluates `get_measurement_inputs` on a worker
        thread.
        """
        self.check_complete()
        case, inputs = self.case, self.get_measurement_inputs()
        sign_outs = (*case.sign_outs, SignOut(case.details.pathologist, get_current_time(), case.amending))
        self.signed += tuple(
            SignedImage(len(sign_outs), field.id, number, field.um_per_px, item.drawn, item.get_reported())
            for number, field in case.number_fields(self.fields)
            for item in [inputs[field.id]]
        )
        parts = tuple(
            replace(part, first_signed=part.first_signed or part.call.finding) for part in case.parts if part.call
        )
        self.history_recorded.emit(self, "Signed out", None, sign_outs[-1].by)
        self._update_case(replace(case, parts=parts, sign_outs=sign_outs, amending=None))

    def start_amendment(self, reason: str) -> None:
        """Unlock a signed-out case until its next sign-out. `reason` must not be blank."""
        if not self.case.frozen:
            raise FrozenReadError("Only a signed-out case needs an amendment.")
        if not reason.strip():
            raise FrozenReadError("An amendment needs a reason.")
        self.history_recorded.emit(self, "Amendment begun", None, reason)
        self._update_case(replace(self.case, amending=reason))

    def check_editable(self) -> None:
        """Raise FrozenReadError if the case is closed or signed out."""
        if self.closed:
            raise FrozenReadError(CLOSED_MESSAGE)
        if self.case.frozen:
            raise FrozenReadError(SIGNED_OUT_MESSAGE)

    def add_field(self, field: CaseImage, part_id: str) -> None:
        """Attach `field` to the part `part_id`. Only `Workspace`, which saves the assignment, calls this."""
        field.part_id = part_id
        self._attach_field(field)
        self.history_recorded.emit(
            self, self._format_field_title(field), None, f"filed under {self.case.get_part_title(part_id)}"
        )

    def remove_field(self, field: CaseImage, description: str) -> None:
        """Detach `field`, with `description` as its history entry. Only `Workspace` calls this."""
        self.history_recorded.emit(self, self._format_field_title(field), None, description)
        self.fields.remove(field)
        field.part_id = None
        field.record_changed.disconnect(self._log_record_change)
        field.reading_changed.disconnect(self._log_reading_change)
        field.annotation_changed.disconnect(self._log_annotation_change)

    def _attach_field(self, field: CaseImage) -> None:
        self.fields.append(field)
        field.set_read_only(self.case.frozen)
        field.record_changed.connect(self._log_record_change)
        field.reading_changed.connect(self._log_reading_change)
        field.annotation_changed.connect(self._log_annotation_change)

    def _with_part(self, part_id: str, **changes: Any) -> Case:
        parts = tuple(replace(part, **changes) if part.id == part_id else part for part in self.case.parts)
        return replace(self.case, parts=parts)

    def _apply_edit(self, case: Case) -> None:
        if case != self.case:
            self.check_editable()
            self._update_case(case)

    def _update_case(self, case: Case) -> None:
        if case == self.case:
            return
        if self.closed:
            raise FrozenReadError(CLOSED_MESSAGE)
        previous, self.case = self.case, case
        for subject, before, after in list_differences(previous, case):
            self.history_recorded.emit(self, subject, before, after)
        for field in self.fields:
            field.set_read_only(case.frozen)
        self.changed.emit(self)

    def _format_field_title(self, field: CaseImage) -> str:
        """Omit the file name: that of a misfiled image may identify another patient, and history is permanent."""
        return next(f"Frame {number}" for number, item in self.case.number_fields(self.fields) if item is field)

    def _log_record_change(self, field: CaseImage, previous: ImageRecord) -> None:
        before, after = previous.describe_scale(), field.record.describe_scale()
        if before != after:
            self.history_recorded.emit(self, f"{self._format_field_title(field)}, pixel size", before, after)
        if field.record.first_call != previous.first_call:
            self.history_recorded.emit(
                self, f"{self._format_field_title(field)}, call before seeing the map", None, field.record.first_call
            )

    def _log_reading_change(self, field: CaseImage, previous: Reading | None) -> None:
        # The verdict is left out, since the history can be opened while the second reader is concealed.
        if previous or self.case.sign_outs:
            self.history_recorded.emit(self, self._format_field_title(field), None, "read again")

    def _log_annotation_change(self, field: CaseImage, reader: str) -> None:
        # Before sign-out, individual edits are not logged; a replacement of all labels is.
        if replacement := field.annotations[reader].replacement:
            subject = "labels" if reader == PATHOLOGIST else f"study labels of {reader}"
            self.history_recorded.emit(
                self, self._format_field_title(field), None, f"{subject} {replacement}; the earlier version is kept"
            )
        elif self.case.sign_outs:
            description = (
                "labels or measurements changed" if reader == PATHOLOGIST else f"study labels of {reader} changed"
            )
            self.history_recorded.emit(self, self._format_field_title(field), None, description)
