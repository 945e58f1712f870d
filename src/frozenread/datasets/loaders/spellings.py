"""The accepted spellings of a data set's column names, splits, labels and pixel sizes."""

import difflib
import re
import unicodedata

from frozenread.errors import FrozenReadError
from frozenread.frames.pixel_size import check_pixel_size

_FILE = r"(file)?(path|name|filename)?"
_IDENTIFIER = r"(id|identifier|no|nr|num|number|code)?"
_MICROMETERS = r"(um|microns?|micromet(er|re)s?)"
_PER_PIXEL = r"(per)?(px|pixel)"
COLUMN_SPELLINGS = {
    "image": rf"(images?|img){_FILE}|file(name|path)",
    "mask": rf"masks?{_FILE}",
    "label": r"labels?|class|diagnosis",
    "patient": rf"(patients?|subject){_IDENTIFIER}|patientname|patid|pid|mrn",
    "split": r"(data|traintest)?(splits?|set|subset|partition)",
    "um_per_px": rf"mpp|(pixelsize|resolution|scale)?(in)?{_MICROMETERS}{_PER_PIXEL}|pixelsize(in)?{_MICROMETERS}",
    "source": r"sources?|lab|laboratory",
}
"""Regular expressions for normalized header cells. A pixel size must state its unit."""

_SIMILAR_COLUMNS = {
    "patient": r"patient|pacient|paziente|subject|donor|participant|person|^(case|slide|accession|specimen|pat|pt)"
    + _IDENTIFIER
    + "$",
    "split": r"split|partition|subset|^(fold|phase|usage|dataset|group)$|train",
    "um_per_px": r"mpp|micron|(pixel|px)(size|width|spacing)|(per|m)p(x|ixel)|^(resolution|spacing|scale)",
    "mask": r"mask|annotation|segmentation|groundtruth|^gt$",
}
"""Headers that may be one of the columns whose absence silently changes a result."""

SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LABEL_SPELLINGS = {
    **dict.fromkeys(("cancer", "tumor", "tumour", "malignant", "carcinoma", "adenocarcinoma", "positive"), True),
    **dict.fromkeys(("benign", "normal", "negative", "notcancer", "nocancer", "noncancer"), False),
}
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–")


def normalize_spelling(text: str) -> str:
    """Return `text` in lower case, with µ as u and without whitespace or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()).replace("μ", "u")


def is_missing_value(cell: str) -> bool:
    """Return True if `cell` is empty, or is how R, pandas or a spreadsheet writes an empty cell."""
    return cell.casefold() in _MISSING_VALUES


def parse_column(header_cell: str) -> str | None:
    """Return the column that `header_cell` names, or None."""
    name = normalize_spelling(header_cell)
    return next((column for column, pattern in COLUMN_SPELLINGS.items() if re.fullmatch(pattern, name)), None)


def find_similar_column(header_cell: str) -> str | None:
    """Return the column that the unrecognized `header_cell` may have been intended as, or None."""
    name = normalize_spelling(header_cell)
    related = [column for column, pattern in _SIMILAR_COLUMNS.items() if re.search(pattern, name)]
    return next(iter(related or difflib.get_close_matches(name, _SIMILAR_COLUMNS, cutoff=0.8)), None)


def parse_split(text: str) -> str | None:
    """Return the split that `text` names (`train`, `val` or `test`), or None."""
    return SPLIT_SPELLINGS.get(normalize_spelling(text).removesuffix("set"))


def parse_pixel_size(text: str) -> float:
    """Return the pixel size in µm that `text` gives, with a decimal point or comma and optionally the unit.

    No microscope has pixels of 1,000 µm, so a comma is never a thousands separator.
    """
    number = re.sub(r"\s*[uμ]m(/px|/pixel)?$", "", unicodedata.normalize("NFKC", text).strip().casefold())
    try:
        um_per_px = float(number.replace(",", "."))
    except ValueError:
        raise FrozenReadError("The pixel size must be a number of µm, such as 0.5.") from None
    check_pixel_size(um_per_px)
    return um_per_px
