"""Checksummed access to the store's tables.

Rows are read in groups, such as all strips of one image. The table `checksums` holds the sum of each group's row
checksums. It is a separate b-tree, so a row that is altered, missing, duplicated or stale changes only one side of
the comparison, whether the damage is in the row, an index or a page header.
"""

import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import imagecodecs

from frozenread.cases.store.connection import CorruptRecordError

type Row = tuple[Any, ...]
type GroupKey = str | None
"""None for the unfiled images, and for the only group of a table without a group column."""

COLUMN_SEPARATOR = "\x1f"
ROW_WEIGHT = 1 << 32
"""Added to each CRC-32, so that every row changes its group's total and an empty group has the total 0."""
INVALID_TOTAL = -(1 << 62)


def compute_checksum(row: Sequence[Any]) -> int:
    """Return `ROW_WEIGHT` plus the CRC-32 of the values of `row` as delimited text, followed by its blobs."""
    texts = [value if isinstance(value, str) else _format_value(value) for value in row]
    checksum = zlib.crc32(COLUMN_SEPARATOR.join(texts).encode())
    for value in row:
        if isinstance(value, bytes):
            checksum = imagecodecs.deflate_crc32(value, checksum)  # The same CRC, up to 30 times faster than zlib's.
    return ROW_WEIGHT + checksum


def sum_checksums(rows: Iterable[Sequence[Any]]) -> int:
    """Return the total of a group that consists of `rows`."""
    return sum(map(compute_checksum, rows))


def set_total(db: sqlite3.Connection, table_name: str, key: GroupKey, total: int) -> None:
    """Store `total` in `db` as the checksum total of the group `key` of `table_name`."""
    if total:
        db.execute("REPLACE INTO checksums VALUES (?, ?, ?)", (key or "", table_name, total))
    else:
        db.execute("DELETE FROM checksums WHERE group_key = ? AND table_name = ?", (key or "", table_name))


@dataclass(frozen=True)
class Table:
    """A table whose rows are tuples in the order of `columns`. Reads raise CorruptRecordError on a mismatch.

    Writes adjust a total by the difference that they make, so earlier damage stays detectable.
    """

    name: str
    description: str
    """What the table holds, for error messages."""
    columns: tuple[str, ...]
    group_column: str | None

    def read_total(self, db: sqlite3.Connection, key: GroupKey) -> int:
        """Return the stored total of the group `key`."""
        query = "SELECT total FROM checksums WHERE group_key = ? AND table_name = ?"
        (total,) = db.execute(query, (key or "", self.name)).fetchone() or (0,)
        if not isinstance(total, int):
            raise CorruptRecordError(self.description)
        return total

    def read_totals(self, db: sqlite3.Connection) -> dict[GroupKey, int]:
        """Return the stored total of every group."""
        rows = db.execute("SELECT group_key, total FROM checksums WHERE table_name = ?", (self.name,))
        return {key or None: total for key, total in rows}

    def read_group(self, db: sqlite3.Connection, key: GroupKey) -> list[Row]:
        """Return the verified rows of the group `key`, in order of insertion."""
        rows = db.execute(f"{self._select} WHERE {self.group_column} IS ? ORDER BY rowid", (key,)).fetchall()
        if sum_checksums(rows) != self.read_total(db, key):
            raise CorruptRecordError(self.description)
        return rows

    def scan_rows(self, db: sqlite3.Connection) -> Iterator[Row]:
        """Yield every row. They are verified only when the iterator is exhausted."""
        totals = Counter[GroupKey]()
        for row in db.execute(self._select):
            totals[self._get_group_key(row)] += compute_checksum(row)
            yield row
        if dict(totals) != self.read_totals(db):
            raise CorruptRecordError(self.description)

    def insert_values(self, db: sqlite3.Connection, **values: Any) -> None:
        """Insert a row with a value for every column."""
        self.insert_row(db, tuple(values[column] for column in self.columns))

    def insert_row(self, db: sqlite3.Connection, row: Row) -> None:
        """Insert `row`."""
        db.execute(self._insert, row)
        self._adjust_total(db, row, 1)

    def update_rows(self, db: sqlite3.Connection, where: dict[str, Any], **values: Any) -> None:
        """Set `values` in the rows whose columns equal those in `where`."""
        condition, assignments = _make_condition(where), ", ".join(f"{column} = ?" for column in values)
        for row in self.find_unverified(db, **where):
            self._adjust_total(db, row, -1)
            self._adjust_total(db, tuple((dict(zip(self.columns, row, strict=True)) | values).values()), 1)
        db.execute(f"UPDATE {self.name} SET {assignments} WHERE {condition}", (*values.values(), *where.values()))

    def delete_rows(self, db: sqlite3.Connection, **where: Any) -> None:
        """Delete the rows whose columns equal those in `where`."""
        for row in self.find_unverified(db, **where):
            self._adjust_total(db, row, -1)
        db.execute(f"DELETE FROM {self.name} WHERE {_make_condition(where)}", tuple(where.values()))

    def replace_group(self, db: sqlite3.Connection, key: str, rows: Sequence[Row]) -> None:
        """Make `rows` the whole group `key`, which also repairs a damaged one."""
        db.execute(f"DELETE FROM {self.name} WHERE {self.group_column} = ?", (key,))
        db.executemany(self._insert, rows)
        set_total(db, self.name, key, sum_checksums(rows))

    def find_unverified(self, db: sqlite3.Connection, **where: Any) -> list[Row]:
        """Return the rows whose columns equal those in `where`, for a write. They may be damaged."""
        return db.execute(f"{self._select} WHERE {_make_condition(where)}", tuple(where.values())).fetchall()

    def has_row(self, db: sqlite3.Connection, **where: Any) -> bool:
        """Return True if the columns of any row equal those in `where`."""
        query = f"SELECT 1 FROM {self.name} WHERE {_make_condition(where)}"
        return db.execute(query, tuple(where.values())).fetchone() is not None

    @cached_property
    def _select(self) -> str:
        return f"SELECT {', '.join(self.columns)} FROM {self.name}"

    @cached_property
    def _insert(self) -> str:
        return f"INSERT INTO {self.name} ({', '.join(self.columns)}) VALUES ({', '.join('?' * len(self.columns))})"

    def _get_group_key(self, row: Row) -> GroupKey:
        return row[self.columns.index(self.group_column)] if self.group_column else None

    def _adjust_total(self, db: sqlite3.Connection, row: Row, sign: int) -> None:
        key = self._get_group_key(row)
        set_total(db, self.name, key, self.read_total(db, key) + sign * compute_checksum(row))


def _format_value(value: float | bytes | None) -> str:
    if value is None:
        return "\0"
    # A REAL column returns an integer as a float.
    return f"\0{len(value)}" if isinstance(value, bytes) else repr(float(value))


def _make_condition(where: dict[str, Any]) -> str:
    return " AND ".join(f"{column} IS ?" for column in where)


CASES = Table("cases", "case record", ("id", "record"), "id")
CATALOG = Table("catalog", "list of cases", ("created", "id", "accession", "words"), None)
SESSIONS = Table("seats", "list of open cases", ("name", "user", "view"), "name")
FIELDS = Table(
    "fields", "list of frames", ("id", "case_id", "place", "position", "arriving", "verdict", "record"), "case_id"
)
HISTORY = Table("history", "history", ("case_id", "entry"), "case_id")
SIGNED_FRAMES = Table(
    "signed_frames",
    "signed-out measurements",
    ("case_id", "sign_out", "field_id", "number", "um_per_px", "drawn", "measurements"),
    "case_id",
)
SPLITS = Table("splits", "training split", ("case_id", "split"), "case_id")
THUMBNAILS = Table("thumbnails", "thumbnail", ("field_id", "width", "data"), "field_id")
STRIPS = Table("strips", "pixels", ("field_id", "top", "data"), "field_id")
COVERAGES = Table("coverages", "scanned area", ("field_id", "data"), "field_id")
READINGS = Table("readings", "readings", ("id", "field_id", "at", "summary", "map", "data"), "field_id")
ANNOTATIONS = Table("sheets", "labels", ("field_id", "reader", "data"), "field_id")
LABEL_VERSIONS = Table(
    "label_versions", "earlier labels", ("field_id", "reader", "replaced_at", "user", "reason", "data"), "field_id"
)

CASE_TABLES = (HISTORY, SIGNED_FRAMES, SPLITS)
"""Grouped by case, as `CASES` and `FIELDS` are."""
FIELD_TABLES = (THUMBNAILS, STRIPS, COVERAGES, READINGS, ANNOTATIONS, LABEL_VERSIONS)
ALL_TABLES = (CASES, CATALOG, SESSIONS, FIELDS, *CASE_TABLES, *FIELD_TABLES)
