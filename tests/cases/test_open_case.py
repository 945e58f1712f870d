import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from frozenread.cases.history import list_differences, merge_consecutive_entries
from frozenread.cases.listing import format_elapsed_time
from frozenread.cases.records import Call, CallEvent, Case, FinalDiagnosis, Finding, Part, Primary, get_current_time
from frozenread.errors import FrozenReadError
from frozenread.reading.decision import apply_threshold
from frozenread.session.workspace import UNASSIGNED
from tests.support.consultations import add_reading, make_noise_frame, paint_stroke, sign_out_case, start_case


def test_a_part_is_summed_up_as_a_count_with_unread_fields_not_assessed(workspace):
    file, part = start_case(workspace)
    fields = [workspace.add_field(make_noise_frame(), part) for _ in range(6)]
    add_reading(fields[0])
    add_reading(fields[1], cancer=False, reason_text="Out of focus.")
    for field in fields[2:5]:
        add_reading(field, cancer=False)
    assert file.summarize_part(part) == "1 of 6 fields suspicious, 2 not assessed."
    workspace.flush()
    assert workspace.store.count_verdicts() == {part: file.count_verdicts(part)}


def test_clean_fields_never_make_a_negative_specimen_and_other_primaries_are_qualified(workspace):
    file, part = start_case(workspace, primary=Primary.OTHER, chemotherapy=True)
    add_reading(workspace.add_field(make_noise_frame(), part), cancer=False)
    summary = file.summarize_part(part)
    assert summary.startswith("0 of 1 field suspicious.")
    assert "not colorectal" in summary and "chemotherapy" in summary and "negative" not in summary


def test_the_first_call_stops_the_clock_and_withdrawing_it_lets_the_clock_run(workspace):
    file, part = start_case(workspace)
    file.set_call(part, Call(Finding.DEFERRED))
    reported = file.case.get_part(part).reported
    file.set_call(part, Call(Finding.DEFERRED, told="the registrar"))
    assert file.case.get_part(part).reported == reported is not None
    file.set_call(part, None)
    assert file.case.get_part(part).reported is None


def test_a_case_s_clock_follows_the_part_that_has_waited_longest():
    moment = get_current_time()
    ago = [moment - timedelta(seconds=seconds) for seconds in (3900, 401, 5)]
    done = Part(received=ago[0], calls=(CallEvent(moment, Call(Finding.NEGATIVE)),))
    assert (
        format_elapsed_time(Case(parts=(done, Part(received=ago[1]), Part(received=ago[2]))).get_elapsed_time(moment))
        == "06:41"
    )
    assert format_elapsed_time(Case(parts=(done,)).get_elapsed_time(moment + timedelta(days=1))) == "1 h 05"


def test_impossible_times_and_the_removal_of_a_part_in_use_are_refused(workspace):
    file, part = start_case(workspace)
    workspace.add_field(make_noise_frame(), part)
    spare = file.add_part("second wedge")
    file.set_call(part, Call(Finding.DEFERRED))
    for times in (
        (get_current_time() + timedelta(hours=1), None),
        (get_current_time(), get_current_time() + timedelta(hours=1)),
    ):
        with pytest.raises(FrozenReadError, match="future"):
            file.set_times(part, *times)
    with pytest.raises(FrozenReadError, match="no frames"):
        file.remove_part(part)
    workspace.show_part(spare.id)
    workspace.set_receiving_part(spare.id)
    file.remove_part(spare.id)
    assert (workspace.part_id, workspace.get_destination()) == (part, UNASSIGNED)


def test_sign_out_names_all_that_is_missing(workspace):
    with pytest.raises(FrozenReadError, match=r"accession number, a second identifier, the path.*call for part 1"):
        workspace.new_case().sign_out()


def test_sign_out_freezes_everything_even_after_a_restart(open_workspace):
    workspace = open_workspace()
    file, part = start_case(workspace)
    paint_stroke(workspace.add_field(make_noise_frame(), part).get_annotation())
    workspace.add_field(make_noise_frame(), UNASSIGNED)
    sign_out_case(file)
    workspace.close()
    workspace = open_workspace()
    (file,), (unfiled,) = workspace.open_cases, workspace.unassigned
    (field,) = file.fields
    for change in (
        lambda: file.set_details(replace(file.case.details, accession="other")),
        lambda: file.set_call(part, Call(Finding.NEGATIVE)),
        file.add_part,
        lambda: file.set_cut_off(5),
        lambda: paint_stroke(field.get_annotation(), y=5),
        lambda: field.get_annotation().add_margin([(0, 0), (9, 9)]),
        lambda: field.set_scale(1.0),
        lambda: workspace.move_field([field], UNASSIGNED),
        lambda: workspace.move_field([unfiled], part),
        lambda: workspace.delete_field(field),
        lambda: workspace.set_receiving_part(part),
    ):
        with pytest.raises(FrozenReadError, match="signed out"):
            change()
    assert not add_reading(field)
    assert (file.fields, workspace.unassigned) == ([field], [unfiled])


def test_amendments_need_a_reason_and_say_who_changed_what(open_workspace, monkeypatch):
    monkeypatch.setenv("LOGNAME", "second-pathologist")
    workspace = open_workspace()
    file, part = start_case(workspace)
    field = workspace.add_field(make_noise_frame(), part)
    sign_out_case(file)
    file.set_final(part, FinalDiagnosis(Finding.NEGATIVE))
    with pytest.raises(FrozenReadError, match="reason"):
        file.start_amendment(" ")
    file.start_amendment("Bile duct adenoma on review")
    file.set_call(part, Call(Finding.NEGATIVE, "Benign", "the surgeon"))
    paint_stroke(field.get_annotation()), field.get_annotation().undo()
    file.sign_out()
    workspace.flush()
    amendments = [
        entry for entry in merge_consecutive_entries(workspace.store.load_history(file.id)) if entry.amendment
    ]
    assert [entry.what for entry in amendments] == [
        "Part 1, final diagnosis: from “” to “negative”",
        "Amendment begun: Bile duct adenoma on review",
        "Part 1, call 2: negative; Benign; told the surgeon",
        "Frame 1: labels or measurements changed",
        "Signed out: P",
    ]
    assert {entry.who for entry in amendments} == {"second-pathologist"}
    assert file.case.frozen and len(file.case.sign_outs) == 2


def test_removing_a_part_notes_no_change_to_the_parts_after_it(workspace):
    file, first = start_case(workspace)
    file.set_call(file.add_part().id, Call(Finding.POSITIVE))
    previous = file.case
    file.remove_part(first)
    assert [subject for subject, *_ in list_differences(previous, file.case)] == ["Part 1, received"]


def test_an_amendment_cannot_remove_a_part_that_was_signed_out(workspace):
    file, _ = start_case(workspace)
    part = file.add_part().id
    sign_out_case(file)
    file.start_amendment("a slip")
    file.set_call(part, None)
    with pytest.raises(FrozenReadError, match="stays in the case"):
        file.remove_part(part)


def test_an_amendment_s_vote_does_not_replace_the_one_that_was_signed_out(workspace):
    file, part = start_case(workspace)
    add_reading(field := workspace.add_field(make_noise_frame(), part))
    field.accept_reading(apply_threshold(field.reading, 0.4))
    sign_out_case(file)
    file.start_amendment("a second look")
    field.accept_reading(apply_threshold(field.reading, 0.3))
    workspace.flush()
    assert [each["threshold"] for each in workspace.store.list_readings()[0].readings] == [0.5, 0.4, 0.3]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE history SET entry = ''",
        "DELETE FROM history",
        "UPDATE signed_frames SET drawn = ''",
        "DELETE FROM signed_frames",
    ],
)
def test_the_database_itself_keeps_the_history_append_only(workspace, statement):
    file, part = start_case(workspace)
    workspace.add_field(make_noise_frame(), part)
    sign_out_case(file)
    workspace.flush()
    with (
        closing(sqlite3.connect(workspace.store.path)) as db,
        pytest.raises(sqlite3.IntegrityError, match="append-only"),
    ):
        db.execute(statement)
