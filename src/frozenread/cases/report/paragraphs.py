"""Users' text in a PDF: never markup, and no letter silently dropped."""

import re
import unicodedata
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Paragraph

from frozenread.cases.report.fonts import get_bundled_path, load_bundled_font
from frozenread.cases.report.shaped_text import ShapedParagraph, is_printable

# Direction marks, zero-width spaces and variation selectors come along when a name is pasted, and have no glyph.
_IGNORABLE = re.compile("[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]")


@cache
def load_font(name: str) -> None:
    """Register the bundled font `name` with ReportLab."""
    pdfmetrics.registerFont(TTFont(name, str(get_bundled_path(name))))


def has_unprintable_characters(text: str) -> bool:
    """Return whether `create_paragraph` prints any character of `text` as its code point."""
    return not all(map(is_printable, set("".join(_split_lines(text)))))


def create_paragraph(text: str, font_name: str, font_size: float, color: Any) -> Flowable:
    """Return a paragraph of plain text in any script.

    Parameters
    ----------
    text : str
        A character that no font has is printed as its code point, such as [U+0639].
    font_name : str
        A bundled font that `load_font` has registered. Characters that it lacks come from other fonts.
    font_size : float
        In points.
    color : reportlab.lib.colors.Color
        The text's colour.
    """
    lines = [
        "".join(character if is_printable(character) else f"[U+{ord(character):04X}]" for character in line)
        for line in _split_lines(text)
    ]
    if not set(map(ord, "".join(lines))) <= load_bundled_font(font_name).code_points:
        return ShapedParagraph(lines, font_name, font_size, color)
    style = ParagraphStyle("", fontName=font_name, fontSize=font_size, leading=1.3 * font_size, textColor=color)
    return Paragraph("<br/>".join(map(escape, lines)), style)


def _split_lines(text: str) -> list[str]:
    lines = (" ".join(line.split()) for line in unicodedata.normalize("NFC", _IGNORABLE.sub("", text)).splitlines())
    return [line for line in lines if line]
