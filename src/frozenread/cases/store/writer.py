"""Translates a workspace's changes into queued writes, and resumes the sessions of closed windows."""

import dataclasses
import getpass
import json
import time
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from frozenread.cases.history import EDITED, HistoryEntry, VersionTracker
from frozenread.cases.image import CaseImage, SignedImage
from frozenread.cases.open_case import OpenCase
from frozenread.cases.pixels import encode_pixels, iterate_strips
from frozenread.cases.records import generate_id, get_current_time
from frozenread.cases.store import tables
from frozenread.cases.store.backup import suggest_backup
from frozenread.cases.store.catalog import write_case
from frozenread.cases.store.connection import (
    Connection,
    CorruptRecordError,
    DamagedStoreError,
    open_transaction,
    translate_errors,
)
from frozenread.cases.store.locks import CaseLocks
from frozenread.cases.store.opening import erase_from_migration_copies, open_for_writing, replace_empty_store
from frozenread.cases.store.queries import CASE_DELETED, Store
from frozenread.cases.store.rows import ViewState, encode_view, to_text
from frozenread.cases.store.schemas.case import encode_entry
from frozenread.cases.store.schemas.image import encode_coverage, encode_field_record
from frozenread.cases.store.schemas.measurements import encode_measurements
from frozenread.cases.store.write_queue import Write, WriteQueue
from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import Annotation, AnnotationSnapshot
from frozenread.reading.archive import serialize_reading
from frozenread.reading.result import Reading

_INTERRUPTED = "FrozenRead stopped while saving a new frame. Open that frame again."
_CREATION = "creation"
_PLACEMENT = "placement"
IN_USE_MESSAGE = "That case is open in another FrozenRead window. Close it there first."


@dataclasses.dataclass
class ResumedSession:
    view: ViewState = dataclasses.field(default_factory=ViewState)
    open_cases: list[OpenCase] = dataclasses.field(default_factory=list)
    unassigned: list[CaseImage] = dataclasses.field(default_factory=list)
    notices: list[str] = dataclasses.field(default_factory=list)
    """A message for each item that could not be resumed."""


class StoreWriter:
    """The write access of one session. Each session has its own unassigned images and list of open cases."""

    def __init__(self, directory: Path | None) -> None:
        self.store = Store(directory)
        self.user = getpass.getuser()
        self.write_queue = WriteQueue(self.store.path, self._open_connection)
        self._locks = CaseLocks(self.store.directory)
        self._session_id = f"{self.user}/{generate_id()}"
        self._rethreshold_keys: dict[str, str] = {}
        self._version_trackers = WeakKeyDictionary[Annotation, VersionTracker]()
        self._field_ids_by_case: dict[str, set[str]] = {}
        """Every image that each case has held in this session. A case's lock is kept until their writes succeed."""

    def resume_session(self) -> ResumedSession:
        """Take over the open cases and unassigned images of the user's sessions that are no longer running."""
        resumed = ResumedSession()
        try:
            with translate_errors(self.store.path):
                if replace_empty_store(self.store.path):
                    resumed.notices.append(
                        f"The case store {self.store.path} was damaged: the file was empty. "
                        f"A new one has been started. {suggest_backup(self.store)}"
                    )
                orphaned_views = self._take_over_sessions(resumed)
        except FrozenReadError as error:
            suggestion = f" {suggest_backup(self.store)}" if isinstance(error, DamagedStoreError) else ""
            resumed.notices.append(f"Open cases and unfiled frames could not be brought back. {error}{suggestion}")
            return resumed
        try:
            resumed.unassigned = self.store.load_unassigned(self._session_id)
            self._track_versions(resumed.unassigned)
        except FrozenReadError as error:
            resumed.notices.append(f"Unfiled frames could not be brought back. {error}")
        for view in orphaned_views:
            resumed.view = view if view.part_id or view.field else resumed.view
        for case_id in dict.fromkeys(case_id for view in orphaned_views for case_id in view.open_cases):
            try:
                resumed.open_cases.append(self.fetch_case(case_id))
            except FrozenReadError as error:
                resumed.notices.append(f"A case could not be reopened. {error}")
        return resumed

    def fetch_case(self, case_id: str) -> OpenCase:
        """Lock and load the case `case_id`; raise FrozenReadError if another session has it."""
        self.write_queue.flush_writes(case_id)
        with translate_errors(self.store.path):
            if not self._locks.acquire_lock(case_id):
                raise FrozenReadError(IN_USE_MESSAGE)
        try:
            open_case = self.store.load(case_id)
        except FrozenReadError:
            self._locks.release_lock(case_id)
            raise
        self._track_versions(open_case.fields)
        self._field_ids_by_case[case_id] = {field.id for field in open_case.fields}
        return open_case

    def close_writer(self) -> None:
        self.write_queue.stop_thread()
        self._locks.release_all()

    def save_view(self, view: ViewState) -> None:
        self._enqueue_write(self._session_id, "view", partial(self._write_view, view), key="view")

    def lock_new_case(self, open_case: OpenCase) -> None:
        self._enqueue_write(open_case.id, "lock", lambda _: self._locks.acquire_lock(open_case.id))

    def release_case(self, open_case: OpenCase) -> None:
        """Release the lock on `open_case` after all of its writes are committed."""
        requires = {open_case.id, *self._field_ids_by_case.pop(open_case.id, ())}
        write = Write(
            lambda _: None, partial(self._locks.release_lock, open_case.id), owner=open_case.id, requires=requires
        )
        self.write_queue.enqueue_write(object(), write, bulk=True)

    def save_case(self, open_case: OpenCase) -> None:
        case, signed_frames = open_case.case, open_case.signed

        def write_rows(db: Connection) -> None:
            write_case(db, case)
            for frame in signed_frames:
                _write_signed_frame(db, case.id, frame)

        self._enqueue_write(case.id, "record", write_rows, key=case.id)
        if case.frozen:
            # A reading thresholded during an amendment must not replace the signed-out one.
            for field in open_case.fields:
                self._rethreshold_keys.pop(field.id, None)

    def add_history_entry(self, open_case: OpenCase, subject: str, before: str | None, after: str) -> None:
        entry = HistoryEntry(
            get_current_time(), self.user, subject, before, after, amendment=bool(open_case.case.sign_outs)
        )
        self._enqueue_write(
            open_case.id,
            "history",
            lambda db: tables.HISTORY.insert_row(db, (open_case.id, to_text(encode_entry(entry)))),
        )

    def delete_case(self, open_case: OpenCase, summary: str = "") -> None:
        """Delete `open_case` and its history, which identifies the patient, leaving one entry with `summary`."""

        def delete_rows(db: Connection) -> None:
            for field_id, *_ in tables.FIELDS.find_unverified(db, case_id=open_case.id):
                _delete_field(db, field_id)
            tables.CATALOG.delete_rows(db, id=open_case.id)
            db.execute("DELETE FROM cases WHERE id = ?", (open_case.id,))
            db.execute("DELETE FROM history WHERE case_id = ?", (open_case.id,))
            db.execute("DELETE FROM checksums WHERE group_key = ?", (open_case.id,))

        # The deletion would cascade to an image whose move out of the case has not been stored.
        placements = [(field_id, _PLACEMENT) for field_id in self._field_ids_by_case.get(open_case.id, ())]
        self._enqueue_write(
            open_case.id, "history", delete_rows, requires=[(open_case.id, "record"), *placements], erases=True
        )
        self.add_history_entry(open_case, CASE_DELETED, None, summary)
        self._erase_from_copies(
            ["DELETE FROM cases WHERE id = ?", "DELETE FROM history WHERE case_id = ?"], open_case.id
        )

    def add_field(self, field: CaseImage, open_case: OpenCase | None) -> None:
        """Store the new image `field` in `open_case`, or unassigned for None.

        Queries see it only after the last strip of its pixels is committed.
        """
        placement, thumbnail, coverage = self._make_placement(field, open_case), field.thumbnail, field.coverage
        record, thumbnail_data = to_text(encode_field_record(field.record)), encode_pixels(thumbnail)

        def insert_rows(db: Connection) -> None:
            _check_case_is_stored(db, open_case)
            tables.FIELDS.insert_values(
                db, id=field.id, arriving=self._session_id, verdict=None, record=record, **placement
            )
            tables.THUMBNAILS.insert_values(db, field_id=field.id, width=thumbnail.shape[1], data=thumbnail_data)
            if coverage is not None:
                tables.COVERAGES.insert_values(db, field_id=field.id, data=encode_coverage(coverage))

        self._enqueue_write(field.id, _CREATION, insert_rows)
        self._track_versions([field])
        if any(
            annotation.take_snapshot() != AnnotationSnapshot(field.shape) for annotation in field.annotations.values()
        ):
            self._save_annotations(field)
        if field.reading:
            self.save_reading(field, None)
        pixels = field.pixels.get_pixels()

        def write_strip(rows: slice, db: Connection) -> None:
            tables.STRIPS.insert_values(db, field_id=field.id, top=rows.start, data=encode_pixels(pixels[rows]))
            if rows.stop == len(pixels):
                tables.FIELDS.update_rows(db, {"id": field.id}, arriving=None)

        *first, last = (
            _make_field_write(field, "pixels", partial(write_strip, rows)) for rows in iterate_strips(field.shape)
        )
        stored = partial(field.pixels.mark_stored, partial(self.store.load_pixels, field.record))
        for write in (*first, dataclasses.replace(last, done=stored)):
            self.write_queue.enqueue_write(object(), write, bulk=True)

    def move_field(self, field: CaseImage, open_case: OpenCase | None) -> None:
        """Store the new placement and the record, whose previous name is erased."""
        placement, record = self._make_placement(field, open_case), to_text(encode_field_record(field.record))

        def update_placement(db: Connection) -> None:
            _check_case_is_stored(db, open_case)
            tables.FIELDS.update_rows(db, {"id": field.id}, **placement)

        self._save_field_record(field)
        # Had the record not been rewritten first, the move could give a damaged one a valid checksum in the new case.
        self.write_queue.enqueue_write(
            object(), dataclasses.replace(_make_field_write(field, _PLACEMENT, update_placement), erases=True)
        )
        renamed = "json_extract(record, '$.name') IS NOT json_extract(?, '$.name')"
        self._erase_from_copies([f"DELETE FROM fields WHERE id = ? AND {renamed}"], field.id, record)

    def delete_field(self, field: CaseImage) -> None:
        write = _make_field_write(field, "deletion", lambda db: _delete_field(db, field.id))
        self.write_queue.enqueue_write(object(), dataclasses.replace(write, erases=True))
        self._erase_from_copies(["DELETE FROM fields WHERE id = ?"], field.id)

    def save_record(self, field: CaseImage) -> None:
        with self.write_queue.batch_lock:
            self._save_field_record(field)
            if field.reading is None:
                self._rethreshold_keys.pop(field.id, None)
                write = _make_field_write(
                    field, "readings", lambda db: tables.FIELDS.update_rows(db, {"id": field.id}, verdict=None)
                )
                self.write_queue.enqueue_write(object(), write)

    def save_annotation(self, field: CaseImage, reader: str) -> None:
        annotation, at = field.annotations[reader], get_current_time()
        if annotation not in self._version_trackers:
            self._version_trackers[annotation] = VersionTracker(AnnotationSnapshot(field.shape))
        previous = self._version_trackers[annotation].record_change(
            annotation.take_snapshot(), annotation.replacement, at
        )
        with self.write_queue.batch_lock:
            if previous is not None:
                row = field.id, json.dumps(reader), at.isoformat(), self.user, annotation.replacement or EDITED
                write = _make_field_write(
                    field,
                    "label versions",
                    lambda db: tables.LABEL_VERSIONS.insert_row(db, (*row, previous.to_bytes())),
                )
                self.write_queue.enqueue_write(object(), write)
            self._save_annotations(field)

    def save_reading(self, field: CaseImage, previous: Reading | None) -> None:
        """Store the reading of `field`. Of consecutive thresholdings of the `previous` prediction, keep the last."""
        reading, map_snapshot, at = (
            field.reading,
            AnnotationSnapshot(field.shape, field.map),
            get_current_time().isoformat(),
        )
        assert reading is not None
        if previous and previous.prediction is reading.prediction:
            key = self._rethreshold_keys.setdefault(field.id, generate_id())
        else:
            key = generate_id()
            self._rethreshold_keys.pop(field.id, None)

        def write_rows(db: Connection) -> None:
            summary, data = json.dumps(reading.summary()), serialize_reading(reading)
            tables.READINGS.delete_rows(db, id=key)
            tables.READINGS.insert_values(
                db, id=key, field_id=field.id, at=at, summary=summary, map=map_snapshot.to_bytes(), data=data
            )
            tables.FIELDS.update_rows(db, {"id": field.id}, verdict=reading.verdict.value)

        with self.write_queue.batch_lock:
            self._save_field_record(field)
            self.write_queue.enqueue_write(key, _make_field_write(field, "readings", write_rows))

    def _save_field_record(self, field: CaseImage) -> None:
        record = to_text(encode_field_record(field.record))
        write = _make_field_write(
            field, _PLACEMENT, lambda db: tables.FIELDS.update_rows(db, {"id": field.id}, record=record)
        )
        self.write_queue.enqueue_write((field.id, "record"), write)

    def _save_annotations(self, field: CaseImage) -> None:
        snapshots = {reader: annotation.take_snapshot() for reader, annotation in field.annotations.items()}

        def write_rows(db: Connection) -> None:
            empty = AnnotationSnapshot(field.shape)
            rows = [
                (field.id, json.dumps(reader), snapshot.to_bytes())
                for reader, snapshot in snapshots.items()
                if snapshot != empty
            ]
            tables.ANNOTATIONS.replace_group(db, field.id, rows)

        self.write_queue.enqueue_write((field.id, "sheets"), _make_field_write(field, "sheets", write_rows))

    def _track_versions(self, fields: Iterable[CaseImage]) -> None:
        for field in fields:
            for annotation in field.annotations.values():
                self._version_trackers[annotation] = VersionTracker(annotation.take_snapshot())

    def _make_placement(self, field: CaseImage, open_case: OpenCase | None) -> dict[str, object]:
        if open_case:
            self._field_ids_by_case.setdefault(open_case.id, set()).add(field.id)
        return {
            "case_id": open_case and open_case.id,
            "place": field.part_id or self._session_id,
            "position": time.time(),
        }

    def _erase_from_copies(self, statements: list[str], *values: str) -> None:
        self.write_queue.enqueue_write(
            object(), Write(lambda _: erase_from_migration_copies(self.store.path, statements, values))
        )

    def _enqueue_write(
        self,
        owner: str,
        channel: str,
        apply: Callable[[Connection], object],
        *,
        key: Hashable = None,
        requires: Collection[Hashable] = (),
        erases: bool = False,
    ) -> None:
        """Queue a write. It replaces a pending one only if both have the same `key`."""
        self.write_queue.enqueue_write(
            key or object(), Write(apply, erases=erases, owner=owner, channel=channel, requires=requires)
        )

    def _write_view(self, view: ViewState, db: Connection) -> None:
        tables.SESSIONS.replace_group(db, self._session_id, [(self._session_id, self.user, to_text(encode_view(view)))])

    def _open_connection(self) -> Connection:
        db = open_for_writing(self.store.path)
        self._locks.acquire_lock(self._session_id)
        return db

    def _take_over_sessions(self, resumed: ResumedSession) -> list[ViewState]:
        with closing(self._open_connection()) as db:
            orphaned_views = {
                session_id: view
                for session_id, view in self.store.list_view_states(self.user).items()
                if self._locks.acquire_lock(session_id)
            }
            with open_transaction(db):
                for session_id in orphaned_views:
                    for (field_id,) in db.execute("SELECT id FROM fields WHERE arriving = ?", (session_id,)).fetchall():
                        _delete_field(db, field_id)
                        if _INTERRUPTED not in resumed.notices:
                            resumed.notices.append(_INTERRUPTED)
                    tables.FIELDS.update_rows(db, {"case_id": None, "place": session_id}, place=self._session_id)
                    tables.SESSIONS.replace_group(db, session_id, [])
                # In the same transaction, so that a crash cannot lose the list of open cases.
                self._write_view(
                    ViewState(tuple(case for view in orphaned_views.values() for case in view.open_cases)), db
                )
        for session_id in orphaned_views:
            self._locks.release_lock(session_id)
        return list(orphaned_views.values())


def _make_field_write(field: CaseImage, channel: str, apply: Callable[[Connection], object]) -> Write:
    """Return a write that waits for the creation of `field`, and does nothing once `field` has been deleted."""

    def apply_unless_deleted(db: Connection) -> None:
        if tables.FIELDS.has_row(db, id=field.id):
            apply(db)
        elif tables.THUMBNAILS.read_total(db, field.id):
            raise CorruptRecordError(tables.FIELDS.description)

    return Write(apply_unless_deleted, owner=field.id, channel=channel, requires=[(field.id, _CREATION)])


def _check_case_is_stored(db: Connection, open_case: OpenCase | None) -> None:
    # The foreign key is deferred, so its violation would fail the whole transaction.
    if open_case and not tables.CASES.has_row(db, id=open_case.id):
        raise FrozenReadError("A frame cannot be saved until its case has been saved.")


def _delete_field(db: Connection, field_id: str) -> None:
    tables.FIELDS.delete_rows(db, id=field_id)
    db.execute("DELETE FROM checksums WHERE group_key = ?", (field_id,))


def _write_signed_frame(db: Connection, case_id: str, frame: SignedImage) -> None:
    key = {"case_id": case_id, "sign_out": frame.sign_out, "field_id": frame.field_id}
    if not tables.SIGNED_FRAMES.has_row(db, **key):
        tables.SIGNED_FRAMES.insert_values(
            db,
            **key,
            number=frame.number,
            um_per_px=frame.um_per_px,
            drawn=frame.drawn.to_bytes(),
            measurements=frame.measurements and to_text(encode_measurements(frame.measurements)),
        )
