"""Read access to the case store, from any thread or process, concurrently with a writer."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from frozenread.cases.discordance import VerdictCounts
from frozenread.cases.history import HistoryEntry, LabelVersion
from frozenread.cases.image import CaseImage, ImageRecord, SignedImage
from frozenread.cases.open_case import OpenCase
from frozenread.cases.pixels import PixelCache, decode_pixels
from frozenread.cases.records import Case
from frozenread.cases.store import tables
from frozenread.cases.store.catalog import (
    SHORT_ID_LENGTH,
    attribute_damage,
    make_damage_error,
    read_case,
    read_cases,
    search_catalog,
)
from frozenread.cases.store.connection import (
    FILE_NAME,
    Connection,
    CorruptRecordError,
    DamagedStoreError,
    get_store_directory,
    is_damage,
    open_transaction,
    translate_errors,
)
from frozenread.cases.store.opening import open_for_reading, open_for_writing
from frozenread.cases.store.rows import ViewState, decode_view, from_blob, from_text
from frozenread.cases.store.schemas.case import decode_entry
from frozenread.cases.store.schemas.image import decode_coverage, decode_field_record
from frozenread.cases.store.schemas.measurements import decode_measurements
from frozenread.cases.store.verification import raise_for_damaged_cases, verify_store
from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import Annotation, AnnotationSnapshot
from frozenread.reading.archive import deserialize_reading
from frozenread.reading.result import Verdict
from frozenread.typing import ProgressCallback, UInt8Array

CASE_DELETED = "Case deleted"
"""The subject of the only history entry that remains of a deleted case."""


class _FieldRow(NamedTuple):
    id: str
    case_id: str | None
    part_id: str
    """The stored column `place`: the part, or for an unassigned image the session."""
    position: float
    arriving: str | None
    verdict: str | None
    record: str


class FieldReadings(NamedTuple):
    part_id: str
    record: ImageRecord
    readings: list[dict[str, Any]]
    """`Reading.summary()` of each, oldest first, with its time under "at"."""
    verdict: Verdict | None
    """None if there is no reading at the current pixel size."""


class Store:
    """Queries on the store in `directory`. Each call opens its own connection.

    Pending writes are not visible until `Workspace.flush`. Every method verifies what it reads, and raises
    DamagedStoreError rather than return altered or incomplete data.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or get_store_directory()
        self.path = self.directory / FILE_NAME

    def search_cases(
        self, text: str = "", limit: int | None = None, on_damage: Callable[[DamagedStoreError], object] | None = None
    ) -> list[Case]:
        """Return up to `limit` cases that contain every word of `text`, newest first.

        Cases whose accession number is `text` come first, since a barcode scanner opens the first result. If matching
        records are damaged, `on_damage` receives the error that names them and the intact cases are returned; without
        `on_damage` the error is raised.
        """
        with self.open_read_transaction() as db:
            case_ids = [entry.id for entry in search_catalog(db, text, limit)]
            cases = read_cases(db, case_ids)
            if damaged_ids := [case_id for case_id in case_ids if case_id not in cases]:
                error = make_damage_error(db, damaged_ids, tables.CASES.description)
                if on_damage is None:
                    raise error
                on_damage(error)
        return list(cases.values())

    def find(self, name: str) -> Case:
        """Return the only case whose accession number is `name` or whose id starts with it."""
        accession = json.dumps(name)
        with self.open_read_transaction() as db:
            case_ids = [
                entry.id
                for entry in search_catalog(db)
                if entry.accession == accession or (len(name) >= SHORT_ID_LENGTH and entry.id.startswith(name))
            ]
            if len(case_ids) != 1:
                found = f"{len(case_ids)} cases have" if case_ids else "No case has"
                raise FrozenReadError(f"{found} that accession number or id; `frozenread cases list` shows the ids.")
            with attribute_damage(db, case_ids[0]):
                return _read_existing_case(db, case_ids[0])

    def load(self, case_id: str) -> OpenCase:
        """Load the case `case_id` with its images, their latest readings and labels. Pixels are loaded on demand."""
        with self.open_read_transaction() as db, attribute_damage(db, case_id):
            case = _read_existing_case(db, case_id)
            fields = [self._load_field(db, row) for row in _read_field_rows(db, case_id)]
            return OpenCase(case, fields, _read_signed_images(db, case_id))

    def load_unassigned(self, session_id: str) -> list[CaseImage]:
        """Load the images of the session `session_id` that belong to no case."""
        with self.open_read_transaction() as db, attribute_damage(db, None):
            return [self._load_field(db, row) for row in _read_field_rows(db, None) if row.part_id == session_id]

    def list_view_states(self, user: str) -> dict[str, ViewState]:
        """Return the stored view of each session of `user`, by session id."""
        with self.open_read_transaction() as db:
            rows = sorted(tables.SESSIONS.scan_rows(db))
            return {name: from_text(decode_view, view) for name, owner, view in rows if owner == user}

    def load_history(self, case_id: str) -> list[HistoryEntry]:
        """Return the history entries of the case `case_id`, oldest first."""
        with self.open_read_transaction() as db, attribute_damage(db, case_id):
            return [from_text(decode_entry, entry) for _, entry in tables.HISTORY.read_group(db, case_id)]

    def list_deletions(self) -> list[HistoryEntry]:
        """Return the history entry of each deletion of a case, newest first."""
        with self._read_all_cases() as db:
            texts = [text for _, text in tables.HISTORY.scan_rows(db) if CASE_DELETED in str(text)]
            entries = [from_text(decode_entry, text) for text in reversed(texts)]
        return [entry for entry in entries if entry.subject == CASE_DELETED]

    def list_label_versions(self, case_id: str) -> list[LabelVersion]:
        """Return the earlier versions of the labels of the case's images, of every reader, newest first."""
        with self.open_read_transaction() as db, attribute_damage(db, case_id):
            versions = [
                LabelVersion(
                    field_id, json.loads(reader), datetime.fromisoformat(at), user, reason, _decode_snapshot(data)
                )
                for row in _read_field_rows(db, case_id)
                for field_id, reader, at, user, reason, data in tables.LABEL_VERSIONS.read_group(db, row.id)
            ]
        return sorted(versions, key=lambda version: version.replaced_at)[::-1]

    def list_readings(self, case_id: str | None = None) -> list[FieldReadings]:
        """Return the reading summaries of each image of the case `case_id`, or of all cases. No array is decoded."""
        with self._read_all_cases() as db:
            rows = _scan_filed_rows(db) if case_id is None else _read_field_rows(db, case_id)
            return [
                FieldReadings(
                    row.part_id,
                    from_text(decode_field_record, row.record),
                    _read_summaries(db, row.id),
                    _get_verdict(row),
                )
                for row in rows
            ]

    def list_labelled_cases(self) -> set[str]:
        """Return the ids of the cases with at least one non-empty annotation."""
        with self._read_all_cases() as db:
            field_ids = {field_id for field_id, *_ in tables.ANNOTATIONS.scan_rows(db)}
            return {row.case_id for row in _scan_filed_rows(db) if row.case_id and row.id in field_ids}

    def list_practice_parts(self) -> set[str]:
        """Return the ids of the parts that have images, all of them synthetic."""
        with self._read_all_cases() as db:
            rows = _scan_filed_rows(db)
            real_parts = {row.part_id for row in rows if not from_text(decode_field_record, row.record).synthetic}
        return {row.part_id for row in rows} - real_parts

    def count_verdicts(self) -> dict[str, VerdictCounts]:
        """Return the verdict counts of every part that has images, by part id."""
        verdicts = defaultdict(list)
        with self._read_all_cases() as db:
            for row in _scan_filed_rows(db):
                verdicts[row.part_id].append(_get_verdict(row))
        return {part: VerdictCounts.from_verdicts(part_verdicts) for part, part_verdicts in verdicts.items()}

    def load_pixels(self, record: ImageRecord) -> UInt8Array:
        """Load the (H, W, 3) uint8 pixels of the image that `record` describes."""
        with self.open_read_transaction() as db:
            rows = tables.FIELDS.find_unverified(db, id=record.id)
            with attribute_damage(db, _FieldRow(*rows[0]).case_id if rows else None):
                strips = sorted(tables.STRIPS.read_group(db, record.id), key=itemgetter(1))
                if len(strips) == 1:
                    pixels = from_blob(decode_pixels, strips[0][2], record.shape[1])
                    row_count = len(pixels)
                else:
                    pixels, row_count = np.empty((*record.shape, 3), np.uint8), 0
                    for *_, data in strips:
                        strip = from_blob(decode_pixels, data, record.shape[1])
                        pixels[row_count : row_count + len(strip)] = strip
                        row_count += len(strip)
        if row_count != record.shape[0]:
            raise FrozenReadError("That frame is no longer in the case store.")
        return pixels

    def verify_integrity(self, progress: ProgressCallback = lambda _: None) -> None:
        """Check the whole store; raise a DamagedStoreError that names any damaged cases."""
        with self.open_read_transaction() as db:
            verify_store(db, progress)

    @contextmanager
    def edit_splits(self) -> Iterator[dict[str, str]]:
        """Yield the training split of each case by its id, and store the entries that the caller sets."""
        with translate_errors(self.path), closing(open_for_writing(self.path)) as db, open_transaction(db):
            splits: dict[str, str] = dict(tables.SPLITS.scan_rows(db))
            yield splits
            for case_id, split in splits.items():
                if tables.CASES.has_row(db, id=case_id):
                    tables.SPLITS.replace_group(db, case_id, [(case_id, split)])

    def check_outside(self, path: Path) -> None:
        """Raise FrozenReadError if the output `path` is in the store's directory, where it could replace the store."""
        if path.resolve().parent == self.directory.resolve():
            raise FrozenReadError(f"Save {path.name} outside the case store's own folder.")

    @contextmanager
    def open_read_transaction(self) -> Iterator[Connection]:
        """Yield a connection with a consistent snapshot, and convert its errors to FrozenReadError."""
        with translate_errors(self.path):
            if not self.path.exists():
                raise FrozenReadError(f"There is no case store in {self.directory}.")
            with closing(open_for_reading(self.path)) as db:
                db.execute("BEGIN")
                yield db

    @contextmanager
    def _read_all_cases(self) -> Iterator[Connection]:
        """Like `open_read_transaction`, for queries across cases: on damage, it names the affected ones."""
        with self.open_read_transaction() as db:
            try:
                yield db
            except Exception as error:
                if is_damage(error):
                    raise_for_damaged_cases(db)
                raise

    def _load_field(self, db: Connection, row: _FieldRow) -> CaseImage:
        record = from_text(decode_field_record, row.record)
        thumbnails = [
            from_blob(decode_pixels, data, width) for _, width, data in tables.THUMBNAILS.read_group(db, row.id)
        ]
        coverages = [
            from_blob(decode_coverage, data, record.shape) for _, data in tables.COVERAGES.read_group(db, row.id)
        ]
        readings = tables.READINGS.read_group(db, row.id) if row.verdict else []
        if not thumbnails or (row.verdict and not readings):
            raise CorruptRecordError("missing row")
        field = CaseImage(
            record, PixelCache(partial(self.load_pixels, record)), thumbnails[0], next(iter(coverages), None)
        )
        field.part_id = row.part_id if row.case_id else None
        for _, reader, data in tables.ANNOTATIONS.read_group(db, row.id):
            field.add_annotation(from_text(str, reader), Annotation.from_snapshot(_decode_snapshot(data)))
        if readings:
            *_, map_data, data = readings[-1]
            field.accept_reading(from_blob(deserialize_reading, data), _decode_snapshot(map_data).labels)
        return field


def _read_existing_case(db: Connection, case_id: str) -> Case:
    if (case := read_case(db, case_id)) is None:
        raise FrozenReadError("That case has been deleted.")
    return case


def _read_field_rows(db: Connection, case_id: str | None) -> list[_FieldRow]:
    return _sort_complete_rows(tables.FIELDS.read_group(db, case_id))


def _scan_filed_rows(db: Connection) -> list[_FieldRow]:
    return [row for row in _sort_complete_rows(list(tables.FIELDS.scan_rows(db))) if row.case_id]


def _sort_complete_rows(rows: list[tables.Row]) -> list[_FieldRow]:
    """Return the rows of the images whose pixels are all stored, in display order."""
    return sorted((row for row in map(_FieldRow._make, rows) if row.arriving is None), key=lambda row: row.position)


def _get_verdict(row: _FieldRow) -> Verdict | None:
    return Verdict(row.verdict) if row.verdict else None


def _decode_snapshot(data: bytes) -> AnnotationSnapshot:
    return from_blob(AnnotationSnapshot.from_bytes, data)


def _read_summaries(db: Connection, field_id: str) -> list[dict[str, Any]]:
    return [
        {"at": at, **from_text(dict, summary)} for _, _, at, summary, *_ in tables.READINGS.read_group(db, field_id)
    ]


def _read_signed_images(db: Connection, case_id: str) -> list[SignedImage]:
    return [
        SignedImage(
            sign_out=sign_out,
            field_id=field_id,
            number=number,
            um_per_px=um_per_px,
            drawn=_decode_snapshot(drawn),
            measurements=text and from_text(decode_measurements, text),
        )
        for _, sign_out, field_id, number, um_per_px, drawn, text in tables.SIGNED_FRAMES.read_group(db, case_id)
    ]
