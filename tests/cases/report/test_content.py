from dataclasses import replace
from functools import partial
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from frozenread.cases import image as measuring
from frozenread.cases.copies import CaseCopy
from frozenread.cases.records import Call, FinalDiagnosis, Finding, Primary
from frozenread.cases.report.content import write_report
from frozenread.cases.report.figures import make_figures
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import rasterize_stroke
from frozenread.labels.measurements import measure
from frozenread.notices import RESEARCH_USE, SYNTHETIC
from frozenread.rendering.overlay import CANCER_COLOR, USER_LABEL_COLOR
from tests.support.exported_cases import HOSTILE, MAP, MARGIN, OWN, SHAPE, UM_PER_PX, add_case, add_field
from tests.support.readings import make_reading


@pytest.fixture
def report(tmp_path):
    def report(file):
        write_report(tmp_path / "report.pdf", CaseCopy.of(file))
        pages = PdfReader(BytesIO((tmp_path / "report.pdf").read_bytes())).pages
        return pages, " ".join(" ".join(page.extract_text() for page in pages).split())

    return report


def pathologists_part(text):
    return text[text.index("Pathologist’s call") : text.index("Second reader: computer output")]


def test_the_call_and_measurements_come_first_and_the_second_reader_apart(workspace, report):
    file, part = add_case(workspace)
    add_field(workspace, part, own=OWN).get_annotation().add_margin(MARGIN)
    file.set_details(replace(file.case.details, primary=Primary.OTHER))
    file.set_cut_off(2)
    file.sign_out()
    (page,), text = report(file)
    own = pathologists_part(text)
    for said in ("POSITIVE: Adenocarcinoma", "after 12.0 min", "Mr Ōtsuka", "0.25 mm²", "0.60 mm", "2 mm cut-off"):
        assert said in own
    assert "uspicious" not in own
    for said in ("Signed out by Dr Đurić", "1 of 1 field suspicious", "not trained to find this cancer", RESEARCH_USE):
        assert said in text
    assert "constructed (000000000000) on cpu" in text and "Not validated on frozen liver." in text
    assert "PRELIMINARY" not in text and len(page.images) == 2


def test_the_second_readers_figure_outlines_its_map(workspace, report):
    file, part = add_case(workspace)
    add_field(workspace, part)
    (page,), _ = report(file)
    image = np.asarray(Image.open(BytesIO(page.images[0].data)), int)
    rows, columns = np.nonzero(np.abs(image - CANCER_COLOR).sum(axis=2) < 120)
    box = np.array([rows.min(), rows.max(), columns.min(), columns.max()]) * SHAPE[0] / len(image)
    assert box == pytest.approx([20, 60, 120, 180], abs=3)


@pytest.mark.parametrize("partly", [False, True])
def test_unreviewed_labels_are_never_the_pathologists(workspace, report, partly):
    file, part = add_case(workspace)
    annotation = add_field(workspace, part).get_annotation()
    annotation.add_margin(MARGIN)
    annotation.set_rulers([((0, 0), (30, 40))])
    if partly:
        annotation.paint_region(rasterize_stroke((30, 120), (40, 120), 9, SHAPE), 255)
    _, text = report(file)
    assert "Labels not reviewed" in pathologists_part(text) and "Ruler: 0.50 mm" in pathologists_part(text)
    assert "Pathologist’s labels" not in text and "mm²" not in text
    assert "from the margin" not in pathologists_part(text)


def test_read_first_keeps_the_second_reader_out_of_the_report(workspace, report):
    workspace.set_read_first(True)
    file, part = add_case(workspace, call=None)
    add_field(workspace, part)
    _, text = report(file)
    assert "suspicious" not in text.lower() and "Hidden until" in text and "No call has been made" in text


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        (HOSTILE, HOSTILE),
        ('<img src="x"/> &amp; </para>', '<img src="x"/> &amp; </para>'),
        ("Иванов Παπάς Nguyễn Łódź 山田", "Иванов Παπάς Nguyễn Łódź 山田"),
        ("C\u030cac\u030cic\u0301", "Čačić"),
        ("A\x00\udcff", "A[U+0000][U+DCFF]"),
    ],
    ids=range(5),
)
def test_names_stay_text_wherever_they_are_typed(workspace, report, typed, printed):
    file, part = add_case(workspace, typed, typed)
    file.set_details(replace(file.case.details, theatre=typed, question=typed, primary_text=typed, pathologist=typed))
    file.rename_part(part.id, typed)
    file.set_call(part.id, Call(Finding.DEFERRED, typed, typed))
    file.set_final(part.id, FinalDiagnosis(Finding.NEGATIVE, typed))
    _, text = report(file)
    assert "".join(text.split()).count("".join(printed.split())) >= 13


def test_many_frames_fit_two_pages_and_the_urgent_ones_are_pictured(workspace, report):
    file, part = add_case(workspace)
    for _ in range(24):
        add_field(workspace, part, MAP * 0)
    add_field(workspace, part)
    add_field(workspace, part, None)
    pages, text = report(file)
    assert len(pages) == 2 and "1 of 26 fields suspicious, 1 not assessed" in text
    assert "Frame 25 · Second reader: suspicious" in text and "Frame 26 · Second reader: not read" in text
    assert "23, 24." in text[text.index("Not pictured") :]
    for page in pages:
        assert RESEARCH_USE in page.extract_text() and f"27-0142 · {HOSTILE}" in page.extract_text()


def test_a_long_call_is_never_cut(workspace, report):
    file, part = add_case(workspace, call=None)
    add_field(workspace, part)
    file.set_details(replace(file.case.details, question="why " * 1500))
    file.set_call(part.id, Call(Finding.DEFERRED, "atypical " * 1500 + "x" * 400 + " END"))
    _, text = report(file)
    assert text.count("atypical") == text.count("why") == 1500 and " END" in text


def test_an_amendment_and_a_practice_frame_are_reported(workspace, report):
    file, part = add_case(workspace)
    add_field(workspace, part, own=OWN, um_per_px=None, synthetic=True)
    file.sign_out()
    file.start_amendment("Wrong segment")
    _, text = report(file)
    assert "PRELIMINARY: being amended (Wrong segment)" in text and SYNTHETIC in pathologists_part(text)
    assert " mm" not in text
    assert "First signed out" not in text
    file.set_call(part.id, Call(Finding.NEGATIVE))
    file.sign_out()
    _, text = report(file)
    assert "AMENDED by Dr Đurić" in text and "(Wrong segment)" in text and "First signed out as POSITIVE" in text


def test_a_signed_out_case_reports_the_measurements_that_were_signed(workspace, report, monkeypatch):
    file, part = add_case(workspace)
    add_field(workspace, part, own=OWN).get_annotation().add_margin(MARGIN)
    file.sign_out()
    workspace.flush()
    signed = pathologists_part(report(file)[1])
    later_rule = partial(measure, OWN * 0, UM_PER_PX)
    monkeypatch.setattr(measuring, "measure_labels", lambda *_, **__: later_rule())
    assert pathologists_part(report(workspace.store.load(file.id))[1]) == signed and "0.60 mm from the margin" in signed


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_margin_distance_on_an_unreviewed_map_is_in_the_report(workspace, report, is_signed):
    file, part = add_case(workspace)
    add_field(workspace, part, OWN).get_annotation().add_margin(MARGIN)
    if is_signed:
        file.sign_out()
    workspace.flush()
    _, text = report(workspace.store.load(file.id))
    assert "Not reviewed by the pathologist: Cancer is 0.60 mm from the margin" in text
    assert "0.60 mm" not in pathologists_part(text)


@pytest.mark.parametrize("is_reviewed", [False, True])
def test_every_margin_is_reported_by_name_with_a_close_up_of_the_closest(workspace, report, is_reviewed):
    open_case, part = add_case(workspace)
    labels = np.zeros((600, 1000), np.uint8)
    labels[250:350, 700:800] = 255
    frame = Frame(np.full((600, 1000, 3), 200, np.uint8), 5.0)
    field = workspace.add_field(frame, part.id)
    field.accept_reading(make_reading(frame, labels == 255))
    field.get_annotation().add_margin([(0, 0), (0, 600)], HOSTILE)
    field.get_annotation().add_margin([(900, 0), (900, 600)], "Parenchymal")
    if is_reviewed:
        field.get_annotation().confirm_review()
    open_case.sign_out()
    pages, text = report(open_case)
    assert "Parenchymal: Cancer is 0.50 mm from the margin" in text
    assert f"{HOSTILE}: Margin clear" in text
    assert ("Parenchymal: Cancer" in pathologists_part(text)) == is_reviewed
    assert f"Closest margin: Parenchymal · {'Pathologist’s labels' if is_reviewed else 'Not reviewed'}" in text
    assert sum(len(page.images) for page in pages) == 2 + is_reviewed
    copy = CaseCopy.of(open_case)
    close_up = make_figures("Frame 1", copy, copy.fields[0], "Suspicious")[1]
    assert (close_up.box.left, close_up.box.right) == (750, 950)
    outline = np.abs(
        np.asarray(Image.open(BytesIO(close_up.jpeg)), int) - (USER_LABEL_COLOR if is_reviewed else CANCER_COLOR)
    )
    columns = np.nonzero(outline.sum(axis=2) < 120)[1]
    assert columns.max() / outline.shape[1] == pytest.approx((800 - 750) / 200, abs=0.01)
