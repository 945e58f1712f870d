"""A classifier's reading in a case: saved, reported and exported, and never measured."""

import json

import numpy as np
import pytest
from pypdf import PdfReader

from frozenread.cases.copies import CaseCopy
from frozenread.cases.report.content import write_report
from frozenread.errors import FrozenReadError
from frozenread.exports.case_files import export_frames
from frozenread.exports.tables import write_readings
from frozenread.labels.annotation import Review
from tests.support.classified import patch_reading
from tests.support.exported_cases import MARGIN, OWN, add_case, add_field


@pytest.fixture
def case(workspace):
    """The frame has had a map of outlines, which the classifier's reading replaces."""
    file, part = add_case(workspace)
    field = add_field(workspace, part)
    field.accept_reading(patch_reading(field, [[0.9, 0.9, None], [0.9, 0.1, None]]))
    return file, field


def test_patches_never_become_labels_but_the_pathologists_own_are_measured(case):
    _, field = case
    annotation = field.get_annotation()
    annotation.add_margin(MARGIN)
    assert annotation.review is Review.EMPTY and not annotation.to_array().any()
    with pytest.raises(FrozenReadError, match="no map to accept"):
        annotation.accept_map()
    annotation.set_labels(OWN)
    assert field.get_measurement_input(1).get_result().cancer_mm2 == pytest.approx(0.25)


def test_a_reopened_case_has_the_patches_and_still_no_labels(workspace, case):
    file, field = case
    workspace.flush()
    (again,) = workspace.store.load(file.case.id).fields
    assert again.reading.prediction.patches == field.reading.prediction.patches
    assert again.get_annotation().review is Review.EMPTY


def test_the_report_and_the_exports_give_patches_and_no_area(workspace, case, tmp_path):
    file, _ = case
    write_report(tmp_path / "report.pdf", CaseCopy.of(file))
    (page,) = PdfReader(tmp_path / "report.pdf").pages
    text = " ".join(page.extract_text().split())
    for said in ("3 of 4 patches scored as cancer", "2 skipped", "Tissue: breast", "dotted tissue was skipped"):
        assert said in text
    assert "mm²" not in text and "Largest" not in text
    image = np.asarray(page.images[0].image).astype(int)
    blueness = image[..., 2] - image[..., 0]
    assert blueness[20:60, 20:60].mean() < -40 and blueness[90:120, 90:120].mean() > 40

    export_frames(tmp_path / "frames", CaseCopy.of(file))
    (summary,) = (tmp_path / "frames").glob("*.json")
    model = json.loads(summary.read_bytes())["model"]
    assert (model["cancer_fraction"], model["foci"], len(model["patches"])) == (None, [], 6)
    workspace.flush()
    write_readings(tmp_path / "readings.csv", workspace.store)
    assert "3 of 4 patches" in (tmp_path / "readings.csv").read_text(encoding="utf-8-sig")
