"""The window's cards and the report give one set of figures for an unedited map."""

import re

from pypdf import PdfReader
from qtpy.QtWidgets import QLabel

from frozenread.cases.copies import CaseCopy
from frozenread.cases.report.content import write_report
from frozenread.frames.practice import load_practice_frame
from frozenread.ui.services import make_cpu_reader
from tests.support.consultations import start_case
from tests.support.window import press_keys, process_events, show_frame

FIGURE_PATTERNS = (
    r"(\d+) (?:suspicious )?foc(?:i|us)",
    r"(\d+)% of the tissue",
    r"(?:Largest|Longest diameter:) (\d+\.\d+)",
)


def test_both_cards_and_both_sections_of_the_report_agree(qtbot, open_window, tmp_path):
    window = open_window(make_cpu_reader)
    open_case, _ = start_case(window.services.workspace)
    show_frame(qtbot, window, load_practice_frame())
    texts = [label.text() for label in window.side.findChildren(QLabel) if label.isVisible()]
    press_keys(window, "Ctrl+Return")
    process_events(qtbot, window)
    write_report(tmp_path / "report.pdf", CaseCopy.of(open_case))
    texts += [page.extract_text() for page in PdfReader(tmp_path / "report.pdf").pages]
    text = " ".join(" ".join(texts).split())
    for pattern in FIGURE_PATTERNS:
        figures = re.findall(pattern, text)
        assert figures == figures[:1] * 4 and figures, pattern
