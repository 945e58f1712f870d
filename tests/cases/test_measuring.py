"""What a field's margin may say when the second reader has doubts."""

from dataclasses import replace

import pytest
from pypdf import PdfReader

from frozenread.cases.copies import CaseCopy
from frozenread.cases.report.content import write_report
from frozenread.reading.decision import apply_threshold
from tests.support.exported_cases import MAP, MARGIN, OWN, add_case, add_field, make_box_labels
from tests.support.readings import make_reading

TWO_FOCI = MAP | make_box_labels(120, 140, 160, 180)


def revise_prediction(reading, **findings):
    prediction, rule = replace(reading.prediction, **findings), replace(reading.rule, max_novelty=0.5)
    return apply_threshold(replace(reading, prediction=prediction, rule=rule), rule.threshold)


@pytest.mark.parametrize(("cancer", "abstention"), [(False, "borderline"), (False, "unfamiliar"), (True, "unfamiliar")])
def test_an_abstention_keeps_the_unreviewed_map_from_clearing_a_margin(workspace, cancer, abstention):
    field = add_field(workspace, add_case(workspace)[1], MAP * cancer)
    field.get_annotation().add_margin(MARGIN)
    assert field.get_measurement_input(1).get_result().margin.finding == "clear"
    faint = field.reading.prediction.probabilities * 10
    abstentions = {"borderline": {"probabilities": faint}, "unfamiliar": {"novelty": 0.9}}
    field.accept_reading(revise_prediction(field.reading, **abstentions[abstention]))
    assert field.verdict == ("suspicious" if cancer else "cannot_assess")
    assert field.get_measurement_input(1).get_result().margin.finding == "indeterminate"
    field.get_annotation().clear_unassessed()
    assert field.get_measurement_input(1).get_result().margin.finding == "indeterminate"
    field.get_annotation().confirm_review()
    assert field.get_measurement_input(1).get_result().margin.finding == "clear"


def test_the_report_warns_beside_sizes_that_rest_on_a_contradicted_objective(workspace, tmp_path):
    def reported():
        write_report(tmp_path / "report.pdf", CaseCopy.of(file))
        return " ".join(PdfReader(tmp_path / "report.pdf").pages[0].extract_text().split())

    file, part = add_case(workspace)
    field = add_field(workspace, part, own=OWN)
    assert "0.25 mm²" in reported() and "may be wrong" not in reported()
    field.accept_reading(revise_prediction(make_reading(field.load_frame(), MAP == 255), estimated_um_per_px=5.0))
    assert "so these sizes may be wrong" in reported()


@pytest.mark.parametrize(
    ("later", "finding"),
    [(TWO_FOCI, "clear"), (MAP * 0, "clear"), (MAP | OWN, "within_cut_off"), (None, "indeterminate")],
    ids=["the same", "marks less", "marks more", "unread"],
)
def test_labels_begun_on_one_map_clear_no_margin_that_a_later_reading_leaves_open(workspace, later, finding):
    field = add_field(workspace, add_case(workspace)[1], TWO_FOCI)
    field.get_annotation().add_margin(MARGIN)
    assert (
        field.get_annotation().reject_focus((170, 130))
        and field.get_measurement_input(1).get_result().margin.finding == "clear"
    )
    field.set_scale(10.5)
    if later is not None:
        field.accept_reading(make_reading(field.load_frame(), later == 255))
    assert field.get_measurement_input(1).get_result().margin.finding == finding
