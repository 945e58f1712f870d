"""The open cases, the unassigned images and the part that receives new images, with automatic saving."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from psygnal import Signal

from frozenread.cases.image import CaseImage
from frozenread.cases.listing import format_deletion_summary
from frozenread.cases.open_case import CLOSED_MESSAGE, OpenCase
from frozenread.cases.records import Case, Details, get_current_time, normalize_accession
from frozenread.cases.store.rows import ViewState
from frozenread.cases.store.writer import ResumedSession, StoreWriter
from frozenread.errors import FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.labels.margin import CUT_OFF_MM

PartId = str | None
"""The id of a part, or `UNASSIGNED`."""
UNASSIGNED: PartId = None
IDLE_GAP = timedelta(minutes=30)
"""Longer than a consultation: after so long without a frame, the next may well be another patient's."""
MOVED_FRAME_NAME = "Moved frame"
_MAX_DUPLICATES = 20
"""`Store.search` lists exact accession numbers first, so this limit drops only partial matches."""


class Workspace:
    """The cases and images that one window has open.

    Change it on one thread only. No change waits for the disk, and none is lost when a write fails.
    """

    changed = Signal()
    """The open cases, their records or fields, the displayed part or the receiving part."""
    current_changed = Signal()
    added = Signal(object)
    """With a field that is new to the store."""
    field_changed = Signal(object)
    """With any open field whose `changed` was emitted."""

    def __init__(
        self, directory: Path | None = None, clock: Callable[[], datetime] = get_current_time, *, resume: bool = True
    ) -> None:
        """Open the store in `directory` and restore the last session, with no case receiving.

        Store errors go to `notices`. `clock` gives the current time. Without `resume` the workspace starts empty, and
        leaves the last session and its notices to the next window.
        """
        self._writer = StoreWriter(directory)
        self.store, self.write_queue = self._writer.store, self._writer.write_queue
        self.open_cases: list[OpenCase] = []
        self.unassigned: list[CaseImage] = []
        self.part_id = UNASSIGNED
        self.current: CaseImage | None = None
        self._clock, self._receiving, self._read_first = clock, (UNASSIGNED, clock()), False
        self.cut_off_mm = CUT_OFF_MM
        """The site's width of a clear margin, which each new case takes and keeps."""
        self._close_counts = Counter[str]()
        resumed = self._writer.resume_session() if resume else ResumedSession()
        self.notices = resumed.notices
        for field in resumed.unassigned:
            self.unassigned.append(field)
            self._connect_field(field)
        for open_case in resumed.open_cases:
            self._connect_case(open_case)
        self.part_id = resumed.view.part_id if self.find_open_case(resumed.view.part_id) else UNASSIGNED
        self._update_selection(next((field for field in self.list_fields() if field.id == resumed.view.field), None))

    @property
    def open_case(self) -> OpenCase | None:
        """The displayed case, or None while the unassigned images are displayed."""
        return self.find_open_case(self.part_id)

    def find_open_case(self, part_id: PartId) -> OpenCase | None:
        return next(
            (open_case for open_case in self.open_cases if any(part.id == part_id for part in open_case.case.parts)),
            None,
        )

    def list_fields(self) -> list[CaseImage]:
        """Return the images of the displayed part."""
        return self.open_case.list_fields(self.part_id) if self.open_case and self.part_id else list(self.unassigned)

    def list_all_fields(self) -> list[CaseImage]:
        return [*self.unassigned, *(field for open_case in self.open_cases for field in open_case.fields)]

    def show_field(self, field: CaseImage) -> None:
        """Make `field` current and display its part. This never changes the receiving part."""
        if field in self.list_all_fields():
            self.part_id = field.part_id
            self._update_selection(field)

    def show_part(self, part_id: PartId) -> None:
        self.part_id = part_id
        self._update_selection(self.current)

    def set_read_first(self, read_first: bool) -> None:
        self._read_first = read_first
        self._update_selection(self.current)

    def set_receiving_part(self, part_id: PartId) -> None:
        """Send new images to `part_id`."""
        if open_case := self.find_open_case(part_id):
            open_case.check_editable()
        self._receiving = part_id, self._clock()
        self.changed.emit()

    def get_destination(self) -> PartId:
        """Return the part that receives an image that appears now. This method is thread-safe."""
        part_id, since = self._receiving
        return part_id if self._clock() - since < IDLE_GAP else UNASSIGNED

    def get_manual_destination(self) -> PartId:
        """Return the part for an image that the user opens or captures, starting a case if none is open."""
        if not self.open_cases:
            self.new_case()
        return self.get_destination()

    def resolve_part(self, part_id: PartId) -> PartId:
        """Return `part_id`, or `UNASSIGNED` if its case has been signed out or closed."""
        open_case = self.find_open_case(part_id)
        return part_id if open_case and not open_case.case.frozen else UNASSIGNED

    def add_field(self, image: CaseImage | Frame, part_id: PartId, *, show: bool = True) -> CaseImage:
        """Add `image` to `resolve_part(part_id)`, and with `show` make it current."""
        field = CaseImage.from_frame(image) if isinstance(image, Frame) else image
        open_case = self.find_open_case(self.resolve_part(part_id))
        with self.write_queue.batch_lock:
            self._attach_image(field, open_case, part_id)
            self._writer.add_field(field, open_case)
        self._connect_field(field)
        if open_case and part_id == self.get_destination():
            self._receiving = part_id, self._clock()
        self._apply_read_first()
        self.added.emit(field)
        if show:
            self.part_id = field.part_id
        self._update_selection(field if show else self.current)
        return field

    def move_field(self, fields: list[CaseImage], part_id: PartId) -> None:
        """Move `fields` to `part_id` with their readings and labels, and record that in both cases' histories."""
        open_case = self.find_open_case(part_id)
        if open_case:
            open_case.check_editable()
        elif part_id is not UNASSIGNED:
            raise FrozenReadError(CLOSED_MESSAGE)
        with self.write_queue.batch_lock:
            for field in [field for field in fields if field.part_id != part_id]:
                source = self.find_open_case(field.part_id)
                # The other case is not named, or its identifiers would outlive its deletion.
                self._detach_image(field, "moved to another part or case" if open_case else "moved to the unfiled tray")
                self._attach_image(field, open_case, part_id)
                if source not in (None, open_case):
                    # The file name may identify the patient of the case that the frame has left.
                    field.set_name(MOVED_FRAME_NAME)
                self._writer.move_field(field, open_case)
        self._update_selection(self.current)

    def delete_field(self, field: CaseImage) -> None:
        with self.write_queue.batch_lock:
            self._detach_image(field, "deleted")
            self._writer.delete_field(field)
        self._disconnect_field(field)
        self._update_selection(self.current)

    def new_case(self, details: Details | None = None) -> OpenCase:
        """Start a case with `details`, display it, and make it receive new images."""
        open_case = OpenCase(Case(details or Details(), margin_cut_off_mm=self.cut_off_mm))
        with self.write_queue.batch_lock:
            self._writer.lock_new_case(open_case)
            self._writer.save_case(open_case)
            self._writer.add_history_entry(open_case, "Case started", None, "")
        self._receiving = open_case.case.parts[0].id, self._clock()
        return self.show_case(self._connect_case(open_case))

    def find_duplicates(self, accession: str, case_id: str) -> list[Case]:
        """Return the open and stored cases, other than `case_id`, that have the accession number `accession`.

        It waits for the disk, so a window calls it off the UI thread. If the store fails, only open cases count.
        """
        key = normalize_accession(accession)
        candidates = {open_case.id: open_case.case for open_case in list(self.open_cases)}
        with suppress(FrozenReadError):
            self.flush()
        with suppress(FrozenReadError):
            for case in self.store.search_cases(key, _MAX_DUPLICATES):
                candidates.setdefault(case.id, case)
        candidates.pop(case_id, None)
        return [case for case in candidates.values() if key and normalize_accession(case.details.accession) == key]

    def fetch_case(self, case_id: str) -> OpenCase:
        """Load the case `case_id` from the store, on any thread. Pass the result to `show_case`."""
        close_count = self._close_counts[case_id]
        if (open_case := self._get_open_case(case_id)) is None:
            open_case = self._writer.fetch_case(case_id)
            open_case.close_count_at_fetch = close_count
        return open_case

    def show_case(self, fetched: OpenCase, *, show: bool = True) -> OpenCase:
        # A copy from before the case was last closed would be saved over the changes made since.
        is_current = fetched.close_count_at_fetch == self._close_counts[fetched.id]
        open_case = self._get_open_case(fetched.id) or self._connect_case(
            fetched if is_current else self.fetch_case(fetched.id)
        )
        self.show_part(open_case.case.parts[0].id if show else self.part_id)
        return open_case

    def close_case(self, open_case: OpenCase) -> None:
        """Remove `open_case` from the workspace. It stays in the store."""
        self.open_cases.remove(open_case)
        open_case.closed = True
        for field in open_case.fields:
            self._disconnect_field(field)
        open_case.changed.disconnect(self._on_case_changed)
        open_case.history_recorded.disconnect(self._writer.add_history_entry)
        self._writer.release_case(open_case)
        self._close_counts[open_case.id] += 1
        self._update_selection(self.current)

    def delete_case(self, open_case: OpenCase, typed_accession: str = "") -> None:
        """Erase a case. One that was ever signed out needs `typed_accession` to be its accession number."""
        if open_case.case.sign_outs:
            expected = normalize_accession(open_case.case.details.accession)
            if normalize_accession(typed_accession) != expected or not expected:
                raise FrozenReadError("To delete a signed-out case, type its accession number.")
        with self.write_queue.batch_lock:
            self._writer.delete_case(open_case, format_deletion_summary(open_case.case))
            self._writer.save_view(ViewState(tuple(other.id for other in self.open_cases if other is not open_case)))
        self.close_case(open_case)

    def flush(self) -> None:
        """Wait until all changes are on disk, or raise the write error."""
        self.write_queue.flush_writes()

    def close(self, *, discard: bool = False) -> None:
        """Save and release the store. Unless `discard` is set, a write error is raised and the workspace stays open."""
        if not discard:
            self.flush()
        self._writer.close_writer()

    def _get_open_case(self, case_id: str) -> OpenCase | None:
        return next((open_case for open_case in self.open_cases if open_case.id == case_id), None)

    def _connect_case(self, open_case: OpenCase) -> OpenCase:
        self.open_cases.append(open_case)
        open_case.changed.connect(self._on_case_changed)
        open_case.history_recorded.connect(self._writer.add_history_entry)
        for field in open_case.fields:
            self._connect_field(field)
        return open_case

    def _attach_image(self, field: CaseImage, open_case: OpenCase | None, part_id: PartId) -> None:
        if open_case and part_id:
            open_case.add_field(field, part_id)
        else:
            self.unassigned.append(field)

    def _detach_image(self, field: CaseImage, description: str) -> None:
        if open_case := self.find_open_case(field.part_id):
            open_case.check_editable()
            open_case.remove_field(field, description)
        else:
            self.unassigned.remove(field)

    def _connect_field(self, field: CaseImage) -> None:
        field.record_changed.connect(self._writer.save_record)
        field.reading_changed.connect(self._writer.save_reading)
        field.annotation_changed.connect(self._writer.save_annotation)
        field.changed.connect(self._emit_field_changed)

    def _disconnect_field(self, field: CaseImage) -> None:
        # Nothing would save a late reading or edit now.
        field.set_read_only(True)
        for annotation in field.annotations.values():
            annotation.lock_reason = "That frame is no longer open."
        field.record_changed.disconnect(self._writer.save_record)
        field.reading_changed.disconnect(self._writer.save_reading)
        field.annotation_changed.disconnect(self._writer.save_annotation)
        field.changed.disconnect(self._emit_field_changed)

    def _emit_field_changed(self, field: CaseImage) -> None:
        self.field_changed.emit(field)

    def _on_case_changed(self, open_case: OpenCase) -> None:
        self._writer.save_case(open_case)
        if self.part_id and not self.open_case:
            self.part_id = open_case.case.parts[0].id
        self._update_selection(self.current)

    def _apply_read_first(self) -> None:
        for field in self.unassigned:
            field.set_read_first(self._read_first)
        for open_case in self.open_cases:
            open_case.set_read_first(self._read_first)

    def _update_selection(self, preferred: CaseImage | None) -> None:
        """Drop references to removed parts and images, make `preferred` current if possible, and save the view."""
        receiver = self.find_open_case(self._receiving[0])
        if receiver is None or receiver.case.frozen:
            self._receiving = UNASSIGNED, self._clock()
        if self.part_id and not self.open_case:
            self.part_id = self.open_cases[-1].case.parts[0].id if self.open_cases else UNASSIGNED
        self._apply_read_first()
        fields = self.list_fields()
        previous, self.current = self.current, preferred if preferred in fields else next(iter(fields), None)
        self._writer.save_view(
            ViewState(
                tuple(open_case.id for open_case in self.open_cases),
                self.part_id,
                self.current.id if self.current else None,
            )
        )
        if self.current is not previous:
            if previous:
                previous.pixels.set_pinned(False)
            if self.current:
                self.current.pixels.set_pinned(True)
            self.current_changed.emit()
        self.changed.emit()
