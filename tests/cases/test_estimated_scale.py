"""A frame that was read at an estimated pixel size, on its way through the store, the report and the exports."""

import csv
import json
from contextlib import closing
from dataclasses import replace

import numpy as np
from pypdf import PdfReader

from frozenread import load_frame
from frozenread.cases.copies import CaseCopy
from frozenread.cases.report.content import write_report
from frozenread.exports.case_files import export_frames
from frozenread.exports.tables import write_readings
from frozenread.session.workspace import Workspace
from tests.support.exported_cases import MAP, MARGIN, OWN, add_case, add_field
from tests.support.readings import make_reading


def estimated(field, cancer, **findings):
    reading = make_reading(field.load_frame(), cancer, **findings)
    return replace(reading, prediction=replace(reading.prediction, estimated_um_per_px=0.73))


def test_a_reopened_case_says_that_the_size_was_estimated_and_measures_nothing_by_it(tmp_path):
    with closing(Workspace()) as workspace:
        field = add_field(workspace, add_case(workspace)[1], None, OWN, um_per_px=None)
        field.accept_reading(estimated(field, MAP == 255))
        field.get_annotation().add_margin(MARGIN)
    with closing(Workspace()) as workspace:
        case = CaseCopy.of(workspace.open_case)
        write_report(tmp_path / "report.pdf", case)
        export_frames(tmp_path / "frames", case)
        write_readings(tmp_path / "readings.csv", workspace.store)

    text = " ".join(PdfReader(tmp_path / "report.pdf").pages[0].extract_text().split())
    assert "estimated from the tissue (about 0.73 µm/px), so nothing is given in mm" in text and text.count(" mm") == 1
    about = json.loads((tmp_path / "frames/frame-1.json").read_bytes())
    assert (about["um_per_px"], about["model"]["um_per_px"], about["model"]["scale_source"]) == (
        None,
        0.73,
        "estimated",
    )
    assert load_frame(tmp_path / "frames/frame-1.ome.tif").um_per_px is None
    (row,) = csv.DictReader((tmp_path / "readings.csv").read_text("utf-8-sig").splitlines())
    assert (row["verdict"], row["scale_source"], row["largest_focus_mm"]) == ("suspicious", "estimated", "")


def test_a_map_at_an_estimated_size_is_offered_as_labels_unless_it_is_all_hatching(workspace):
    field = add_field(workspace, add_case(workspace)[1], None, um_per_px=None)
    field.accept_reading(estimated(field, MAP == 255))
    assert np.array_equal(field.get_annotation().tiled.to_array() > 0, MAP > 0)
    field.accept_reading(estimated(field, MAP == 1, unassessed=MAP >= 0, reason_text="Go to a higher power."))
    assert not field.get_annotation().tiled.to_array().any()
