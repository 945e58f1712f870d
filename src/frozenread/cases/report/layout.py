"""The layout of a report's text and figures on A4 pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import zip_longest
from typing import Any

from reportlab import rl_config
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.units import mm
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import BaseDocTemplate, CondPageBreak, Flowable, Frame, PageTemplate, Spacer, Table

from frozenread.cases.report.figures import FIGURE_SIZE_MM, LEGEND, ReportFigure
from frozenread.cases.report.fonts import BOLD, REGULAR
from frozenread.cases.report.paragraphs import create_paragraph, has_unprintable_characters, load_font
from frozenread.notices import RESEARCH_USE

FORMAT_VERSION = 1
FIGURES_PER_ROW = 2
FONT_WARNING = (
    "Some characters are printed as codes in square brackets, because no font on this computer has them. "
    "Install a font for that script, and save the report again."
)
_SIDE_MARGIN, _FOOTER_HEIGHT = 15 * mm, 22 * mm
_WIDTH = A4[0] - 2 * _SIDE_MARGIN
_LABEL_WIDTH = 30 * mm
_IMAGE_WIDTH, _IMAGE_HEIGHT = FIGURE_SIZE_MM[0] * mm, FIGURE_SIZE_MM[1] * mm
_MAX_FOOTER_LENGTH = 110
_PRIMARY_COLOR, _BACKGROUND_COLOR, _MUTED_COLOR = (
    colors.HexColor("#12344d"),
    colors.HexColor("#eceff2"),
    colors.HexColor("#4d5761"),
)

# Otherwise ReportLab rewrites every JPEG as ASCII, in Python, which takes longer than all the rest.
rl_config.useA85 = False


@dataclass(frozen=True)
class Row:
    label: str
    text: str
    strong: bool = False


@dataclass(frozen=True)
class ReportContent:
    """The text of a report. No value is interpreted as markup."""

    status: str
    identifiers: Sequence[Row]
    pathologist: Sequence[Row]
    second_reader: Sequence[Row]
    patient: str
    """Repeated on each page."""
    printed: str

    @property
    def font_warning(self) -> str:
        """`FONT_WARNING` if a character is printed as its code point; otherwise empty."""
        rows = [*self.identifiers, *self.pathologist, *self.second_reader]
        text = " ".join([self.status, *(f"{row.label} {row.text}" for row in rows)])
        return FONT_WARNING if has_unprintable_characters(text) else ""


def write_pdf(content: ReportContent, figures: Sequence[ReportFigure], omission_note: str) -> tuple[bytes, int]:
    """Lay out `content`, `figures` and `omission_note`, and return the PDF and its page count."""
    for font in (REGULAR, BOLD):
        load_font(font)
    half = (len(content.identifiers) + 1) // 2
    pairs = zip_longest(content.identifiers[:half], content.identifiers[half:], fillvalue=Row("", ""))
    story = [
        _make_paragraph("Frozen section report", 16, BOLD, _PRIMARY_COLOR),
        _make_paragraph(f"{content.status}\n{content.font_warning}", 9, BOLD),
        Spacer(0, 2 * mm),
        _make_table(
            [[*_make_cells(left), *_make_cells(right)] for left, right in pairs],
            [_LABEL_WIDTH, _WIDTH / 2 - _LABEL_WIDTH] * 2,
        ),
        *_make_section(
            "Pathologist’s call",
            content.pathologist,
            _PRIMARY_COLOR,
            colors.white,
            ("BOX", (0, 0), (-1, -1), 1.2, _PRIMARY_COLOR),
        ),
        *_make_section(
            "Second reader: computer output for research, not a diagnosis",
            content.second_reader,
            _BACKGROUND_COLOR,
            _MUTED_COLOR,
            ("BOX", (0, 0), (-1, -1), 0.6, _MUTED_COLOR, None, (2, 2)),
        ),
        Spacer(0, 3 * mm),
    ]
    for start in range(0, len(figures), FIGURES_PER_ROW):
        cells = [_make_captioned_figure(figure) for figure in figures[start : start + FIGURES_PER_ROW]]
        style = [("LEFTPADDING", (0, 0), (-1, -1), 0), ("VALIGN", (0, 0), (-1, -1), "TOP")]
        story.append(Table([cells], _WIDTH / FIGURES_PER_ROW, style=style, hAlign="LEFT"))
    story.append(_make_paragraph(f"{LEGEND if figures else ''} {omission_note}", 7, color=_MUTED_COLOR))

    buffer = BytesIO()
    body = Frame(_SIDE_MARGIN, _FOOTER_HEIGHT, _WIDTH, A4[1] - _FOOTER_HEIGHT - 12 * mm, 0, 0, 0, 0)
    document = BaseDocTemplate(
        buffer,
        pageTemplates=[PageTemplate(frames=[body], onPage=partial(_draw_footer, content), pagesize=A4)],
        title="Frozen section report",
        author="",
        subject="",
        creator=f"FrozenRead report {FORMAT_VERSION}",
        initialFontName=REGULAR,
    )
    document.build(story, canvasmaker=_CountingCanvas)
    return buffer.getvalue(), document.page


def _make_paragraph(text: str, size: float, font: str = REGULAR, color: Any = colors.black) -> Flowable:
    return create_paragraph(text, font, size, color)


def _make_cells(row: Row) -> list[Flowable]:
    return [
        _make_paragraph(row.label, 8, color=_MUTED_COLOR),
        _make_paragraph(row.text, *((10, BOLD) if row.strong else (8, REGULAR))),
    ]


def _make_table(cells: list[list[Any]], widths: list[float], *style: tuple[Any, ...]) -> Table:
    all_cells = (0, 0), (-1, -1)
    base_style = [("VALIGN", *all_cells, "TOP"), ("TOPPADDING", *all_cells, 1.5), ("BOTTOMPADDING", *all_cells, 1.5)]
    return Table(cells, widths, style=[*base_style, *style], splitInRow=1)


def _make_section(
    title: str, rows: Sequence[Row], background_color: Any, text_color: Any, box: tuple[Any, ...]
) -> list[Any]:
    heading = [
        ("SPAN", (0, 0), (-1, 0)),
        ("BACKGROUND", (0, 0), (-1, 0), background_color),
        ("BOTTOMPADDING", (0, 0), (-1, 0), 4),
    ]
    cells = [[_make_paragraph(title, 10, BOLD, text_color), ""], *map(_make_cells, rows)]
    table = _make_table(
        cells, [_LABEL_WIDTH, _WIDTH - _LABEL_WIDTH], box, *heading, ("BOTTOMPADDING", (0, -1), (-1, -1), 4)
    )
    # Repeat the heading on each page, so that model output is never mistaken for the pathologist's text.
    table.repeatRows = 1
    return [Spacer(0, 3 * mm), CondPageBreak(20 * mm), table]


class _FigureFlowable(Flowable):  # type: ignore[misc]
    def __init__(self, figure: ReportFigure) -> None:
        super().__init__()
        self._figure = figure
        self.width = _IMAGE_WIDTH
        self.height = min(_IMAGE_HEIGHT, _IMAGE_WIDTH * figure.box.shape[0] / figure.box.shape[1])

    def draw(self) -> None:
        self._figure.draw_on_canvas(self.canv, self.width, self.height)


def _make_captioned_figure(figure: ReportFigure) -> Table:
    background_color, text_color = (
        (_PRIMARY_COLOR, colors.white) if figure.by_pathologist else (_BACKGROUND_COLOR, colors.black)
    )
    style = ("BACKGROUND", (0, 0), (0, 0), background_color), ("LEFTPADDING", (0, 1), (0, 1), 0)
    return _make_table(
        [[_make_paragraph(figure.caption, 7, BOLD, text_color)], [_FigureFlowable(figure)]], [_IMAGE_WIDTH], *style
    )


def _draw_footer(content: ReportContent, canvas: Canvas, document: BaseDocTemplate) -> None:
    patient = " ".join(content.patient.split())
    patient = patient if len(patient) <= _MAX_FOOTER_LENGTH else f"{patient[:_MAX_FOOTER_LENGTH]}…"
    for text, font, height in ((patient, REGULAR, 14), (RESEARCH_USE, BOLD, 10.2), (content.printed, REGULAR, 6.4)):
        line = _make_paragraph(text, 7, font)
        line.wrap(10 * _WIDTH, _FOOTER_HEIGHT)
        line.drawOn(canvas, _SIDE_MARGIN, height * mm)
    canvas.setStrokeColor(_MUTED_COLOR)
    canvas.line(_SIDE_MARGIN, 18.5 * mm, _SIDE_MARGIN + _WIDTH, 18.5 * mm)
    canvas.setFont(REGULAR, 7)
    canvas.drawRightString(_SIDE_MARGIN + _WIDTH - 2 * mm, 7 * mm, f"Page {document.page} of")
    canvas.doForm("pages")


class _CountingCanvas(Canvas):  # type: ignore[misc]
    def save(self) -> None:
        """Define the form with the page count, which every footer references and which is known only now."""
        self.beginForm("pages")
        self.setFont(REGULAR, 7)
        self.drawString(_SIDE_MARGIN + _WIDTH - 2 * mm, 7 * mm, f" {self.getPageNumber() - 1}")
        self.endForm()
        super().save()
