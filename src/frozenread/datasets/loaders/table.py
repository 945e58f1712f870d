"""Data set tables, as spreadsheets save them."""

import csv
import io
import locale
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from frozenread.datasets.loaders.spellings import (
    COLUMN_SPELLINGS,
    LABEL_SPELLINGS,
    find_similar_column,
    is_missing_value,
    normalize_spelling,
    parse_column,
    parse_pixel_size,
    parse_split,
)
from frozenread.datasets.sample import SPLITS, Sample
from frozenread.errors import FrozenReadError

_SEPARATORS = ",;\t|"
_ANSI_CODE_PAGE = locale.getencoding() if sys.platform == "win32" else "cp1252"
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", _ANSI_CODE_PAGE]
"""The encodings of spreadsheets. A short table has too little text to distinguish legacy code pages."""
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_table(path: Path, um_per_px: float | None) -> list[Sample]:
    """List the samples in the CSV table at `path`. `um_per_px` is the pixel size in µm for rows that give none."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise FrozenReadError(f"{path.name} is a workbook; save its sheet as CSV.")
    try:
        match = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1).best()
        if match is None:
            raise FrozenReadError(f"{path.name} is not text in a known encoding; save it as CSV UTF-8.")
        return [
            _parse_sample(path, location, cells, um_per_px) for location, cells in _iter_rows(path.name, str(match))
        ]
    except OSError as error:
        raise FrozenReadError(f"{path} cannot be opened: {error.strerror}.") from error
    except csv.Error as error:
        raise FrozenReadError(f"{path.name} is not a CSV table: {error}.") from error


def _iter_rows(file_name: str, text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield (location, cells) for each row after the header: the first row with image and mask or label columns."""
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        header = next(filter(_is_header, rows), None)
        if header:
            break
    else:
        raise FrozenReadError(f"{file_name} has no header with an image column and a mask or label column.")
    column_indices = _find_columns(file_name, header)
    for row in rows:
        location, cells = f"{file_name}, row {rows.line_num}", [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise FrozenReadError(f"{location}: it has more cells than the header.")
        if any(cells) and not _is_header(row):
            values = {column: cells[index] for column, index in column_indices.items() if index < len(cells)}
            present = {
                column: value for column, value in values.items() if column == "patient" or not is_missing_value(value)
            }
            yield location, dict.fromkeys(COLUMN_SPELLINGS, "") | present


def _is_header(row: list[str]) -> bool:
    columns = set(map(parse_column, row))
    return "image" in columns and not columns.isdisjoint({"mask", "label"})


def _find_columns(file_name: str, header: list[str]) -> dict[str, int]:
    """Return the index in `header` of each column. Refuse a header that would otherwise be silently ignored."""
    column_indices = {}
    for column in COLUMN_SPELLINGS:
        synonyms = [index for index, cell in enumerate(header) if parse_column(cell) == column]
        matches = [
            index for index in synonyms if normalize_spelling(header[index]) == normalize_spelling(column)
        ] or synonyms
        if len(matches) > 1:
            first, second = (header[index].strip() for index in matches[:2])
            raise FrozenReadError(
                f"{file_name} has two {column} columns, {first!r} and {second!r}; rename or remove one."
            )
        if matches:
            column_indices[column] = matches[0]
    for cell in header:
        similar = None if parse_column(cell) else find_similar_column(cell)
        if similar and similar not in column_indices:
            raise FrozenReadError(
                f"{file_name} has no {similar} column, but has {cell.strip()!r}. Rename that column to {similar}, "
                f"or add an empty {similar} column to ignore it."
            )
    return column_indices


def _parse_sample(table_path: Path, location: str, cells: dict[str, str], um_per_px: float | None) -> Sample:
    label, split = normalize_spelling(cells["label"]), parse_split(cells["split"])
    if cells["label"] and label not in LABEL_SPELLINGS:
        raise FrozenReadError(f"{location}: the label {cells['label']!r} is neither cancer nor benign.")
    if cells["split"] and not split:
        raise FrozenReadError(f"{location}: the split {cells['split']!r} is not one of {', '.join(SPLITS)}.")
    if not label and not cells["mask"]:
        raise FrozenReadError(f"{location}: it has neither a mask nor a label.")

    def resolve_path(column: str) -> Path:
        name = cells[column].replace("\\", "/")
        # macOS decomposes accents in file names, and other file systems compare names by code point.
        spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        path = next(filter(Path.is_file, map(table_path.parent.joinpath, spellings)), None)
        if path is None:
            raise FrozenReadError(f"{location}: the {column} {cells[column]!r} is missing.")
        return path

    return Sample(
        location,
        resolve_path("image"),
        resolve_path("mask") if cells["mask"] else None,
        LABEL_SPELLINGS.get(label),
        cells["patient"].casefold() or cells["image"],
        split,
        _parse_pixel_size_cell(location, cells["um_per_px"]) if cells["um_per_px"] else um_per_px,
        cells["source"].casefold() or "unnamed",
    )


def _parse_pixel_size_cell(location: str, cell: str) -> float:
    try:
        return parse_pixel_size(cell)
    except FrozenReadError as error:
        raise FrozenReadError(f"{location}: the um_per_px {cell!r} is invalid. {error}") from None
