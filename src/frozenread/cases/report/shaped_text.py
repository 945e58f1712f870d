"""A paragraph for scripts that need other fonts, shaping or right-to-left order.

ReportLab reorders text only with an extension that is not on PyPI, and cannot embed CFF fonts such as Noto Sans CJK.
Here python-bidi orders each line, HarfBuzz shapes each run, and the glyphs are drawn as outlines. An invisible layer
of text keeps the paragraph searchable.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

import uharfbuzz
from bidi import get_display
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import FILL_NON_ZERO, Canvas
from reportlab.platypus import Flowable

from frozenread.cases.report.fonts import BOLD, REGULAR, Font, find_font, get_bundled_path, load_bundled_font

_JOINERS = "\u200c\u200d"
_INVISIBLE_RENDER_MODE = 3
_LEADING_EM = 1.5
"""Thai and Devanagari stack marks higher than Latin accents."""
_BOLD_STROKE_EM = 0.025


@dataclass(frozen=True)
class GlyphRun:
    """Text in one font and direction. `glyphs` holds (glyph id, x, y) from left to right, in font units."""

    text: str
    """In visual order."""
    font: Font
    glyphs: tuple[tuple[int, int, int], ...]
    width_em: float


def shape_line(line: str, font_name: str = REGULAR) -> list[GlyphRun]:
    """Return the runs of `line`, which is in logical order, from left to right. Each character needs a font."""
    runs = []
    for (is_rtl, _), group in groupby(map(_move_rtl_joiner, _split_clusters(get_display(line))), _classify_cluster):
        clusters = list(group)
        # One font for a whole word if possible, since shaping does not cross fonts.
        word_font = find_font(_remove_joiners("".join(clusters)), font_name)
        fonts = [word_font or find_font(cluster[0], font_name) for cluster in clusters]
        for font, pairs in groupby(zip(fonts, clusters, strict=True), lambda pair: pair[0]):
            runs.append(_shape_run([cluster for _, cluster in pairs], font or load_bundled_font(font_name), is_rtl))
    return runs


def is_printable(character: str) -> bool:
    """Return whether `character` is a joiner, or is visible and has a glyph in an available font."""
    if unicodedata.category(character).startswith("C"):
        return character in _JOINERS
    return find_font(character, REGULAR) is not None


def _remove_joiners(text: str) -> str:
    return re.sub(f"[{_JOINERS}]", "", text)


def _split_clusters(text: str) -> list[str]:
    """Split `text` into base characters, each with its marks and joiners."""
    clusters: list[str] = []
    for character in text:
        if clusters and (character in _JOINERS or unicodedata.category(character).startswith("M")):
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


def _move_rtl_joiner(cluster: str) -> str:
    """Restore the logical order within a right-to-left cluster, whose trailing joiner precedes it in logical order."""
    return cluster[-1] + cluster[:-1] if cluster[-1] in _JOINERS and _classify_cluster(cluster)[0] else cluster


def _classify_cluster(cluster: str) -> tuple[bool, str]:
    """Return whether `cluster` is right-to-left, and its script."""
    buffer = uharfbuzz.Buffer()
    buffer.add_str(cluster)
    buffer.guess_segment_properties()
    return any(unicodedata.bidirectional(character) in ("R", "AL") for character in cluster), buffer.script


def _shape_run(clusters: list[str], font: Font, is_rtl: bool) -> GlyphRun:
    buffer = uharfbuzz.Buffer()
    buffer.add_str("".join(reversed(clusters) if is_rtl else clusters))
    buffer.guess_segment_properties()
    buffer.direction = "rtl" if is_rtl else "ltr"
    uharfbuzz.shape(font.shaper, buffer)
    glyphs, x = [], 0
    for info, position in zip(buffer.glyph_infos, buffer.glyph_positions, strict=True):
        glyphs.append((info.codepoint, x + position.x_offset, position.y_offset))
        x += position.x_advance
    return GlyphRun("".join(clusters), font, tuple(glyphs), x / font.units_per_em)


class ShapedParagraph(Flowable):  # type: ignore[misc]
    """Left-aligned plain text that wraps, and splits across pages.

    Parameters
    ----------
    lines : list of str
        In logical order. Every character satisfies `is_printable`.
    font_name : str
        `REGULAR` or `BOLD`.
    font_size : float
        In points.
    color : reportlab.lib.colors.Color
        The text's colour.
    """

    def __init__(self, lines: list[str], font_name: str, font_size: float, color: Any) -> None:
        super().__init__()
        self._lines, self._font_name, self._font_size, self._color = lines, font_name, font_size, color
        self._leading = _LEADING_EM * font_size
        self._wrapped_lines: list[str] = []
        self.width: float | None = None

    def wrap(self, available_width: float, available_height: float) -> tuple[float, float]:
        if available_width != self.width:
            self.width = available_width
            self._wrapped_lines = [part for line in self._lines for part in self._wrap_line(line, available_width)]
        self.height = len(self._wrapped_lines) * self._leading
        return available_width, self.height

    def split(self, available_width: float, available_height: float) -> list[ShapedParagraph]:
        # A table passes the cell's width with its padding here, so the width of the last `wrap` takes precedence.
        self.wrap(self.width or available_width, available_height)
        count = min(int(available_height / self._leading), len(self._wrapped_lines) - 1)
        parts = (self._wrapped_lines[:count], self._wrapped_lines[count:]) if count > 0 else ()
        return [ShapedParagraph(lines, self._font_name, self._font_size, self._color) for lines in parts]

    def draw(self) -> None:
        self.canv.setFillColor(self._color)
        self.canv.setStrokeColor(self._color)
        for index, line in enumerate(self._wrapped_lines):
            x, y = 0.0, self.height - index * self._leading - self._font_size
            for run in shape_line(line, self._font_name):
                self._draw_outlines(run, x, y)
                _draw_invisible_text(self.canv, run, x, y, self._font_size)
                x += run.width_em * self._font_size

    def _measure_width(self, text: str) -> float:
        return self._font_size * sum(run.width_em for run in shape_line(text, self._font_name))

    def _wrap_line(self, line: str, max_width: float) -> Iterator[str]:
        current, used_width = "", 0.0
        for word in re.findall(r" ?[^ ]+", line):
            # Chinese and Thai have no spaces between words.
            for piece in [word] if self._measure_width(word) <= max_width else _split_clusters(word):
                width = self._measure_width(piece)
                if current and used_width + width > max_width:
                    yield current.strip()
                    current, used_width = "", 0.0
                current, used_width = current + piece, used_width + width
        yield current.strip()

    def _draw_outlines(self, run: GlyphRun, x: float, y: float) -> None:
        canvas, scale = self.canv, self._font_size / run.font.units_per_em
        is_emboldened = self._font_name == BOLD and run.font is not load_bundled_font(BOLD)
        for glyph_id, glyph_x, glyph_y in run.glyphs:
            pen = _PathPen(canvas)
            run.font.shaper.draw_glyph_with_pen(glyph_id, pen)
            if pen.current_point is not None:
                canvas.saveState()
                canvas.transform(scale, 0, 0, scale, x + glyph_x * scale, y + glyph_y * scale)
                canvas.setLineWidth(_BOLD_STROKE_EM * run.font.units_per_em)
                canvas.drawPath(pen.path, stroke=is_emboldened, fill=True, fillMode=FILL_NON_ZERO)
                canvas.restoreState()


class _PathPen:
    """Adapts the fontTools pen protocol, which HarfBuzz draws with, to a ReportLab path."""

    def __init__(self, canvas: Canvas) -> None:
        self.path = canvas.beginPath()
        self.current_point: tuple[float, float] | None = None

    def moveTo(self, point: tuple[float, float]) -> None:
        self.path.moveTo(*point)
        self.current_point = point

    def lineTo(self, point: tuple[float, float]) -> None:
        self.path.lineTo(*point)
        self.current_point = point

    def curveTo(self, first: tuple[float, float], second: tuple[float, float], end: tuple[float, float]) -> None:
        self.path.curveTo(*first, *second, *end)
        self.current_point = end

    def qCurveTo(self, control: tuple[float, float], end: tuple[float, float]) -> None:
        # PDF has only cubic curves; this degree elevation is exact.
        assert self.current_point is not None
        first, second = (((x + 2 * control[0]) / 3, (y + 2 * control[1]) / 3) for x, y in (self.current_point, end))
        self.curveTo(first, second, end)

    def closePath(self) -> None:
        self.path.close()


@cache
def _load_invisible_font() -> TTFont:
    font = TTFont("Invisible", str(get_bundled_path(REGULAR)))
    # ReportLab would otherwise substitute the visible font that has the same face name.
    font.face.name = b"Invisible"
    pdfmetrics.registerFont(font)
    return font


def _draw_invisible_text(canvas: Canvas, run: GlyphRun, x: float, y: float, font_size: float) -> None:
    """Write `run.text` under its outlines, with a blank glyph for each character, as OCR software does."""
    font = _load_invisible_font()
    # ReportLab's ToUnicode maps hold only the Basic Multilingual Plane.
    text = re.sub("[^\0-\uffff]", "\ufffd", run.text)
    for code_point in map(ord, text):
        font.face.charToGlyph.setdefault(code_point, font.face.charToGlyph[ord(" ")])
        font.face.charWidths.setdefault(code_point, font.face.charWidths[ord(" ")])
    canvas.saveState()
    text_object = canvas.beginText(x, y)
    text_object.setFont(font.fontName, font_size)
    text_object.setTextRenderMode(_INVISIBLE_RENDER_MODE)
    text_object.setHorizScale(100 * run.width_em / (font.stringWidth(text, 1) or 1))
    text_object.textOut(text)
    canvas.drawText(text_object)
    canvas.restoreState()
