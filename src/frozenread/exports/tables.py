"""CSV export with formula escaping, and safe file names."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from frozenread.atomic_io import write_atomically
from frozenread.cases.store.queries import Store

Cell = str | int | float | None

CSV_FORMAT_VERSION = 1
_MAX_NAME_BYTES = 80
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


def write_csv(path: Path, heading: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write `heading` and `rows` to `path` as UTF-8 with a BOM, escaping text that a spreadsheet would evaluate."""
    with (
        write_atomically(path, private=True) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        # Quoting all text also holds a cell together where the spreadsheet splits on semicolons.
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow([*map(_escape_formula, heading), "format_version"])
        table.writerows([*map(_escape_formula, row), CSV_FORMAT_VERSION] for row in rows)


def _escape_formula(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def sanitize_file_stem(text: str) -> str:
    """Return `text` as one valid file name on Windows, macOS and Linux, keeping non-ASCII letters."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    stem = re.sub(r'[<>:"/\\|?*]|\.{2,}', "_", printable).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    stem = stem.strip(" .-") or "case"
    return f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem


def find_unused_directory(parent: Path, name: str) -> Path:
    """Return a path in `parent` that does not exist: `name`, or else "name (2)" and so on."""
    stem = sanitize_file_stem(name)
    directories = (parent / (stem if number == 1 else f"{stem} ({number})") for number in count(1))
    return next(directory for directory in directories if not directory.exists())


_IMAGE_COLUMNS = ("accession", "part", "frame", "file", "synthetic", "first_call", "frozen_call")
_READING_COLUMNS = (
    *("verdict", "reason", "note", "cancer_fraction", "um_per_px", "threshold", "default_threshold"),
    *("model", "model_hash", "device", "milliseconds", "at"),
)
COLUMNS = (*_IMAGE_COLUMNS, "current", *_READING_COLUMNS, "foci", "largest_focus_mm", "scale_source")


def write_readings(path: Path, store: Store, case_id: str | None = None, *, read_first: bool = False) -> None:
    """Write a CSV row to `path` for each reading in `store`, of the case `case_id` or of all cases.

    The column `current` marks each image's valid row. An image without a reading at its current pixel size gets a row
    too, and so does one that `read_first` conceals.
    """
    write_csv(path, COLUMNS, _iterate_reading_rows(store, case_id, read_first))


def _iterate_reading_rows(store: Store, case_id: str | None, read_first: bool) -> Iterator[list[Cell]]:
    fields = store.list_readings(case_id)
    parts = {part.id: (case, part) for case in store.search_cases() for part in case.parts}
    numbers = Counter[str]()
    # A window may have deleted a case between the two queries.
    for part_id, record, readings, verdict in (field for field in fields if field.part_id in parts):
        case, part = parts[part_id]
        numbers[part_id] += 1
        if read_first and not (part.calls or record.first_call or record.seen):
            readings = [{"verdict": "hidden"}]
        elif verdict is None:
            readings = [*readings, {"verdict": "not_read"}]
        image_cells: list[Cell] = [case.title, case.get_part_title(part_id), numbers[part_id], record.name]
        image_cells += [int(record.synthetic), record.first_call, part.frozen_call]
        for reading in readings:
            foci = reading.get("foci")
            largest = max(filter(None, (focus["diameter_mm"] for focus in foci or ())), default=None)
            focus_cells = [None if foci is None else len(foci), largest, reading.get("scale_source")]
            yield [*image_cells, int(reading is readings[-1]), *map(reading.get, _READING_COLUMNS), *focus_cells]
