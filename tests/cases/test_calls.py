"""Every call keeps its own time: in the record, the history, the report and the quality review."""

import json
from datetime import timedelta

import pytest
from pypdf import PdfReader

from frozenread.cases import open_case as casefile
from frozenread.cases.call_recovery import recover_calls
from frozenread.cases.copies import CaseCopy
from frozenread.cases.history import HistoryEntry, merge_consecutive_entries
from frozenread.cases.records import Call, CallEvent, Case, FinalDiagnosis, Finding, Part, format_local_time
from frozenread.cases.report.content import write_report
from frozenread.cases.store.schemas.case import decode_case, encode_case
from frozenread.errors import FrozenReadError
from frozenread.exports.quality_review import COLUMNS, QualityReview
from tests.support.exported_cases import RECEIVED, add_case

NEGATIVE, POSITIVE = Call(Finding.NEGATIVE, "Benign", "Dr A"), Call(Finding.POSITIVE, "Carcinoma", "Dr B")


def get_time(minutes):
    return RECEIVED + timedelta(minutes=minutes)


@pytest.fixture
def record_calls(workspace, monkeypatch):
    def record(*timed_calls):
        file, part = add_case(workspace, call=None)
        for minutes, call in timed_calls:
            with monkeypatch.context() as patch:
                patch.setattr(casefile, "get_current_time", lambda minutes=minutes: get_time(minutes))
                file.set_call(part.id, call)
        return file, part.id

    return record


def test_the_report_gives_each_call_with_its_own_time(record_calls, tmp_path):
    file, _ = record_calls((8, NEGATIVE), (19, POSITIVE))
    file.sign_out()
    write_report(tmp_path / "report.pdf", CaseCopy.of(file))
    text = " ".join(PdfReader(tmp_path / "report.pdf").pages[0].extract_text().split())
    assert "First call after 8.0 min." in text
    assert f"Reported {format_local_time(get_time(19))}, after 19.0 min. Told: Dr B" in text
    assert f"{format_local_time(get_time(8))} NEGATIVE: Benign (told: Dr A)" in text
    assert f"{format_local_time(get_time(19))} POSITIVE: Carcinoma (told: Dr B)" in text


def test_calls_and_retractions_are_stored_and_stay_separate_in_the_history(workspace, record_calls):
    file, _ = record_calls((8, NEGATIVE), (9, None), (19, POSITIVE))
    workspace.flush()
    (part,) = workspace.store.load(file.id).case.parts
    assert part.calls == (
        CallEvent(get_time(8), NEGATIVE),
        CallEvent(get_time(9), None),
        CallEvent(get_time(19), POSITIVE),
    )
    assert part.turnaround == timedelta(minutes=19)
    assert [entry.what for entry in merge_consecutive_entries(workspace.store.load_history(file.id))][-3:] == [
        "Part 1, call 1: negative; Benign; told Dr A",
        "Part 1, retraction of call 1",
        "Part 1, call 2: positive; Carcinoma; told Dr B",
    ]


@pytest.mark.parametrize("second_call", [POSITIVE, None])
def test_the_quality_review_counts_a_first_call_that_was_wrong(record_calls, second_call):
    file, part_id = record_calls((8, NEGATIVE), (19, second_call))
    file.set_final(part_id, FinalDiagnosis(Finding.POSITIVE))
    review = QualityReview.from_cases([file.case], {})
    row = dict(zip(COLUMNS, review.consultations[0].format_cells(), strict=True))
    second_label = "positive" if second_call else "retracted"
    assert (
        row["calls"] == f"{format_local_time(get_time(8))} negative; {format_local_time(get_time(19))} {second_label}"
    )
    assert row["first_call_outcome"] == "false negative"
    assert dict(review.compute_figures())["Call changed or retracted"] == "1 of 1 (100.0%)"
    assert dict(review.compute_figures())["First call concordant with the final"] == "0 of 1 (0.0%)"


def test_times_can_be_corrected_but_calls_stay_in_order(record_calls):
    file, part_id = record_calls((8, NEGATIVE), (19, POSITIVE))
    with pytest.raises(FrozenReadError, match="in order"):
        file.set_timeline(part_id, RECEIVED, [get_time(8), get_time(7)])
    file.set_timeline(part_id, RECEIVED, [get_time(8), get_time(15)])
    assert [event.at for event in file.case.get_part(part_id).calls] == [get_time(8), get_time(15)]


def test_a_part_with_a_retracted_call_cannot_be_removed(record_calls):
    file, part_id = record_calls((8, NEGATIVE), (9, None))
    file.add_part()
    with pytest.raises(FrozenReadError, match="no call"):
        file.remove_part(part_id)


def test_the_schema_round_trips_through_json(record_calls):
    file, part_id = record_calls((8, NEGATIVE), (9, None), (19, POSITIVE))
    file.sign_out()
    file.set_final(part_id, FinalDiagnosis(Finding.POSITIVE, "Metastasis"))
    file.start_amendment("A slip")
    assert decode_case(json.loads(json.dumps(encode_case(file.case)))) == file.case


def create_old_entries(*changes):
    """Return history entries as release 0.3.0 wrote them, from (minutes, subject, before, after)."""
    return [HistoryEntry(get_time(minutes), "user", *change, amendment=False) for minutes, *change in changes]


OLD_CASE = Case(parts=(Part("", RECEIVED, (CallEvent(get_time(8), Call(Finding.POSITIVE, "Ca")),)),))
"""The last call with the time of the first, as release 0.3.0 stored it."""


def test_an_overwritten_call_is_recovered_after_its_part_was_renumbered():
    entries = create_old_entries(
        (1, "Part 2, received", "", "12:01"),
        (8, "Part 2, call", "", "negative"),
        (10, "Part 1, received", "12:00", ""),
        (19, "Part 1, call", "negative", "positive"),
        (19.1, "Part 1, call in words", "", "C"),
        (19.2, "Part 1, call in words", "C", "Ca"),
    )
    assert recover_calls(OLD_CASE, entries).parts[0].calls == (
        CallEvent(get_time(8), Call(Finding.NEGATIVE)),
        CallEvent(get_time(19), Call(Finding.POSITIVE, "Ca")),
    )


@pytest.mark.parametrize(
    "changes",
    [
        [
            (8, "Part 1, call", "", "negative"),
            (8.1, "Part 1, call", "negative", "positive"),
            (8.2, "Part 1, call in words", "", "Ca"),
        ],
        [(8, "Part 1, call", "", "negative"), (19, "Part 1, call", "negative", "deferred")],
        [(8, "Part 3, call", "", "negative")],
        [],
    ],
    ids=["corrected at once", "ends in another call", "unknown part", "no history"],
)
def test_no_call_is_invented_from_a_mistyped_key_or_an_inconsistent_history(changes):
    assert recover_calls(OLD_CASE, create_old_entries(*changes)) == OLD_CASE
