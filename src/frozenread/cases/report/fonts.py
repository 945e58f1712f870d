"""Fonts for the report: the bundled ones, and the system's for other scripts."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import uharfbuzz
from reportlab import rl_config

REGULAR, BOLD, _JAPANESE = "OpenSans", "OpenSans-Bold", "MPLUS1p"
# PDF's built-in fonts stop at Latin-1. These come with napari, so a report looks the same on every computer.
_BUNDLED_FILES = {
    REGULAR: ("vispy", "vispy/util/fonts/data/OpenSans-Regular.ttf"),
    BOLD: ("vispy", "vispy/util/fonts/data/OpenSans-Bold.ttf"),
    _JAPANESE: ("napari-resources", "napari_resources/resources/fonts/M_PLUS_1p/MPLUS1p-Regular.ttf"),
}
SYSTEM_FONT_PATTERNS = (
    # Windows
    *("msyh.ttc", "msjh.ttc", "malgun.ttf", "segoeui.ttf", "nirmala.tt[cf]", "leelawui.ttf", "ebrima.ttf"),
    *("mmrtext.ttf", "himalaya.ttf", "sylfaen.ttf", "simsunb.ttf"),
    # macOS
    *("arial unicode.ttf", "hiragino sans gb.ttc", "applesdgothicneo.ttc", "geezapro.ttc", "arialhb.ttc"),
    *("kohinoor*.ttc", "thonburi.ttc", "* sangam mn.tt[cf]"),
    # Linux
    *("notosanscjk*-regular.*", "notosanscjk-vf.*", "nanumgothic.ttf", "wqy-*.ttc", "notosans*-regular.[ot]tf"),
    *("dejavusans.ttf", "lohit-*.ttf", "loma.[ot]tf", "freeserif.[ot]tf"),
)
"""Lower-case file names, in order of preference. Other installed fonts may draw symbols or boxes for letters."""


@dataclass(frozen=True, eq=False)
class Font:
    """A font file, opened for shaping."""

    path: Path
    shaper: uharfbuzz.Font
    code_points: frozenset[int]
    units_per_em: int


def get_bundled_path(name: str) -> Path:
    """Return the file of the bundled font `name`, such as `REGULAR`."""
    package, file = _BUNDLED_FILES[name]
    return Path(str(distribution(package).locate_file(file)))


@cache
def load_bundled_font(name: str) -> Font:
    """Open the bundled font `name`, such as `REGULAR`."""
    return _load_font(get_bundled_path(name))


def find_font(text: str, preferred: str) -> Font | None:
    """Return the first font with a glyph for each character of `text`, starting with the bundled font `preferred`."""
    required = set(map(ord, text))
    return next((font for font in _iterate_fonts(preferred) if required <= font.code_points), None)


def _iterate_fonts(preferred: str) -> Iterator[Font]:
    yield load_bundled_font(preferred)
    yield load_bundled_font(_JAPANESE)
    yield from map(_load_font, _list_system_fonts(SYSTEM_FONT_PATTERNS))


@cache
def _list_system_fonts(patterns: tuple[str, ...]) -> list[Path]:
    # ReportLab's search path assumes that Windows is on drive C.
    directories = {Path(os.path.expandvars("%WINDIR%/Fonts")), *map(Path, rl_config.TTFSearchPath)}
    paths = sorted({path for directory in directories for path in directory.rglob("*.*") if path.is_file()})
    return [path for pattern in patterns for path in paths if fnmatch(path.name.lower(), pattern)]


@cache
def _load_font(path: Path) -> Font:
    face = uharfbuzz.Face(uharfbuzz.Blob.from_file_path(path))
    return Font(path, uharfbuzz.Font(face), frozenset(face.unicodes), face.upem)
