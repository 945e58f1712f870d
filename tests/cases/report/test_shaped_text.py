"""Names in any script, in the PDF. Needs pdftoppm, Noto Sans and a CJK font; Pillow's Raqm layout is the reference."""

import subprocess
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from pypdf import PdfReader
from reportlab.lib import colors
from reportlab.pdfgen.canvas import Canvas

from frozenread.cases.copies import CaseCopy
from frozenread.cases.records import Call, Finding
from frozenread.cases.report import fonts
from frozenread.cases.report.content import write_report
from frozenread.cases.report.paragraphs import create_paragraph
from frozenread.cases.report.shaped_text import shape_line
from tests.support.exported_cases import add_case

NAMES = {
    "Chinese": "张伟",
    "Korean": "김민준",
    "Arabic": "محمد عبد الله",
    "Arabic with marks": "مُحَمَّد",
    "Persian with a non-joiner": "\u200c".join(["علی", "زاده"]),
    "Hebrew": "שָׂרָה כהן",
    "Hindi": "प्रिया द्विवेदी",
    "Thai": "สมศักดิ์ น้ำทิพย์",
}
FONT_SIZE_PX = 96


def crop_to_ink(image):
    return image.crop(image.point(lambda level: 255 * (level < 128)).getbbox())


def render_paragraph(text):
    output = BytesIO()
    canvas = Canvas(output, pagesize=(1000, 300))
    paragraph = create_paragraph(text, fonts.REGULAR, FONT_SIZE_PX, colors.black)
    paragraph.wrap(950, 300)
    paragraph.drawOn(canvas, 30, 80)
    canvas.save()
    result = subprocess.run(["pdftoppm", "-r", "72", "-gray"], input=output.getvalue(), capture_output=True, check=True)
    return crop_to_ink(Image.open(BytesIO(result.stdout)))


def render_reference(text):
    path = fonts.find_font(text.replace("\u200c", ""), fonts.REGULAR).path
    image = Image.new("L", (1000, 300), 255)
    ImageDraw.Draw(image).text(
        (30, 60), text, 0, ImageFont.truetype(path, FONT_SIZE_PX, layout_engine=ImageFont.Layout.RAQM)
    )
    return crop_to_ink(image)


@pytest.mark.parametrize("word", [word for name in NAMES.values() for word in name.split()], ids=ascii)
def test_a_word_is_drawn_as_an_independent_layout_engine_draws_it(word):
    actual, expected = render_paragraph(word), render_reference(word)
    assert actual.size == pytest.approx(expected.size, abs=3)
    actual_ink, expected_ink = (np.asarray(image.resize(expected.size)) < 128 for image in (actual, expected))
    assert (actual_ink & expected_ink).sum() / (actual_ink | expected_ink).sum() > 0.7


def test_right_to_left_words_are_ordered_within_a_latin_line():
    assert "".join(run.text for run in shape_line("Told: אב (גד) at 12")) == "Told: (דג) בא at 12"


@pytest.mark.parametrize("script", ["Chinese", "Korean", "Arabic", "Hindi", "Thai"])
def test_the_name_can_be_searched_for_in_the_report(workspace, tmp_path, script):
    file, _ = add_case(workspace, second=NAMES[script])
    warning = write_report(tmp_path / "report.pdf", CaseCopy.of(file))
    text = subprocess.run(["pdftotext", tmp_path / "report.pdf", "-"], capture_output=True, check=True).stdout.decode()
    assert "".join(text.split()).count("".join(NAMES[script].split())) == 2
    assert "[U+" not in text
    assert warning == ""


def test_a_long_call_without_spaces_wraps_across_pages_whole(workspace, tmp_path):
    file, part = add_case(workspace)
    file.set_call(part.id, Call(Finding.POSITIVE, "腺癌" * 1200))
    write_report(tmp_path / "report.pdf", CaseCopy.of(file))
    pages = PdfReader(tmp_path / "report.pdf").pages
    assert len(pages) > 1
    # The call is printed as the current one, and in the list of all calls.
    assert sum(page.extract_text().count("癌") for page in pages) == 2400


def test_without_a_font_the_report_prints_code_points_and_warns(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "SYSTEM_FONT_PATTERNS", ())
    warning = write_report(tmp_path / "report.pdf", CaseCopy.of(add_case(workspace, second="A한Z")[0]))
    text = " ".join(PdfReader(tmp_path / "report.pdf").pages[0].extract_text().split())
    assert "A[U+D55C]Z" in text
    assert "no font on this computer" in warning
    assert warning in text
