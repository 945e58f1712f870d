from datetime import timedelta

import pytest

from frozenread.cases.discordance import VerdictCounts
from frozenread.cases.records import Call, CallEvent, Case, FinalDiagnosis, Finding, Part
from frozenread.exports.quality_review import COLUMNS, QualityReview
from tests.support.exported_cases import RECEIVED, add_case, add_field

SUSPICIOUS, NOTHING, PARTLY_SEEN, NO_FIELDS = (
    VerdictCounts(3, 1, 1),
    VerdictCounts(3),
    VerdictCounts(3, 0, 1),
    VerdictCounts(),
)
# The call, the final diagnosis, the second reader, the minutes taken; then the outcome and the disagreement.
PARTS = [
    ("positive", "positive", SUSPICIOUS, 10, "concordant", None),
    ("negative", "negative", NOTHING, 11, "concordant", None),
    ("negative", "positive", SUSPICIOUS, 12, "false negative", "and was right"),
    ("negative", "negative", SUSPICIOUS, 13, "concordant", "and was wrong"),
    ("positive", "positive", NOTHING, 14, "concordant", "and was wrong"),
    ("positive", "negative", PARTLY_SEEN, 16, "false positive", None),
    ("positive", "positive", NO_FIELDS, 20, "concordant", None),
    ("negative", "positive", NOTHING, 20.1, "false negative", None),
    ("deferred", "positive", SUSPICIOUS, 25, "deferred", None),
    ("negative", None, SUSPICIOUS, 40, "awaiting final", "awaiting final"),
]


@pytest.fixture
def collected():
    parts = [
        Part(
            "",
            RECEIVED,
            (CallEvent(RECEIVED + timedelta(minutes=minutes), Call(Finding(call))),),
            final and FinalDiagnosis(Finding(final)),
        )
        for call, final, _, minutes, *_ in PARTS
    ]
    tallies = {part.id: row[2] for part, row in zip(parts, PARTS, strict=True)}
    return [Case(parts=(*parts, Part("not called yet", RECEIVED)))], tallies


def test_each_part_is_judged_against_its_final_diagnosis(collected):
    judged = [(one.outcome, one.discordance) for one in QualityReview.from_cases(*collected).consultations]
    assert judged == [row[4:] for row in PARTS]


def test_the_figures_are_those_counted_from_the_table(collected):
    assert dict(QualityReview.from_cases(*collected).compute_figures()) == {
        "Parts with a call": "10",
        "Awaiting a final diagnosis": "1",
        "Frozen call concordant with the final": "5 of 8 (62.5%)",
        "False negative": "2 of 8 (25.0%)",
        "False positive": "1 of 8 (12.5%)",
        "Deferred": "1 of 10 (10.0%)",
        "Median turnaround": "15.0 min",
        "Longest turnaround": "40.0 min",
        "Reported within 20 min": "7 of 10 (70.0%)",
        "Second reader right when it disagreed": "1 of 3 (33.3%)",
        "Call changed or retracted": "0 of 10 (0.0%)",
        "First call concordant with the final": "5 of 8 (62.5%)",
    }


def test_a_period_includes_both_its_days_and_an_empty_one_claims_nothing(collected):
    day = RECEIVED.astimezone().date()
    assert len(QualityReview.from_cases(*collected, day, day).consultations) == len(PARTS)
    assert set(dict(QualityReview.from_cases(*collected, day + timedelta(1)).compute_figures()).values()) == {
        "0",
        "none",
    }


def test_a_call_amended_to_match_the_final_diagnosis_stays_discordant(workspace):
    file, part = add_case(workspace, call=Finding.NEGATIVE)
    file.sign_out()
    file.set_final(part.id, FinalDiagnosis(Finding.POSITIVE))
    file.start_amendment("Cancer on paraffin")
    for call, amended in ((None, None), (Call(Finding.POSITIVE), "positive")):
        file.set_call(part.id, call)
        (one,) = QualityReview.from_cases([file.case], {}).consultations
        row = dict(zip(COLUMNS, one.format_cells(), strict=True))
        assert (row["frozen_call"], row["amended_call"], row["outcome"]) == ("negative", amended, "false negative")


def test_a_rehearsal_on_the_practice_frame_is_not_counted(workspace):
    for accession, synthetic in (("practice", True), ("27-1", False)):
        add_field(workspace, add_case(workspace, accession)[1], synthetic=synthetic)
    workspace.flush()
    assert [one.case.title for one in QualityReview.from_store(workspace.store).consultations] == ["27-1"]
