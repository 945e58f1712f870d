"""The report format that both studies use: one self-contained HTML file with embedded images and escaped text."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from frozenread import paths
from frozenread.atomic_io import write_atomically
from frozenread.datasets.metrics import Estimate
from frozenread.notices import RESEARCH_USE
from frozenread.typing import UInt8Array

REPORT_FILENAME = "report.html"
TEMPLATE = "study.html"

Cell = str | int | float | Estimate | None
"""None is rendered as a dash, and a float with three decimals."""


@dataclass(frozen=True)
class Table:
    """A table whose first column holds the row headers."""

    caption: str
    heading: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def to_text_rows(self) -> list[Sequence[str]]:
        """Return the heading and the rows as strings, for printing in a terminal."""
        return [self.heading, *(["-" if cell is None else str(cell) for cell in row] for row in self.rows)]


@dataclass(frozen=True)
class ReportImage:
    """An embedded image. Consecutive images are laid out side by side."""

    caption: str
    uri: str

    @classmethod
    def from_pixels(cls, caption: str, pixels: UInt8Array) -> ReportImage:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=88, subsampling=0)
        return cls(caption, _make_data_uri("image/jpeg", file))

    @classmethod
    def from_chart(cls, caption: str, chart: Figure) -> ReportImage:
        file = io.BytesIO()
        chart.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return cls(caption, _make_data_uri("image/svg+xml", file))


Block = str | Table | ReportImage
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def create_chart(x_label: str, y_label: str) -> Figure:
    """Create a figure of the report's size with one pair of axes, labelled `x_label` and `y_label`."""
    chart = Figure((4.6, 3.3), layout="constrained")
    axes = chart.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return chart


def write_report(directory: Path, title: str, sections: Sequence[Section]) -> Path:
    """Render `title` and `sections` to `REPORT_FILENAME` in `directory`, and return the file's path."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(paths.RESOURCES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template(TEMPLATE).render(
        title=title, sections=sections, notice=RESEARCH_USE, version=version("frozenread")
    )
    with write_atomically(directory / REPORT_FILENAME) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")
    return directory / REPORT_FILENAME


def _make_data_uri(media_type: str, file: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(file.getvalue()).decode()}"
