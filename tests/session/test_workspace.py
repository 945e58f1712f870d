from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from frozenread.cases.image import CaseImage
from frozenread.cases.records import Call, FinalDiagnosis, Finding, get_current_time
from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import Review
from frozenread.labels.raster import TiledLabels
from frozenread.session.importer import edit_stored_case
from frozenread.session.workspace import IDLE_GAP, UNASSIGNED
from tests.support.consultations import add_reading, make_noise_frame, paint_stroke, sign_out_case, start_case
from tests.support.readings import make_reading


def test_reading_can_start_before_anything_is_filled_in(workspace):
    field = workspace.add_field(make_noise_frame(), workspace.get_manual_destination())
    assert add_reading(field)
    assert (workspace.current, workspace.open_case.fields, workspace.open_case.case.details.accession) == (
        field,
        [field],
        "",
    )


def test_looking_at_another_case_does_not_make_it_receive(workspace):
    (_, first), (second, receiving) = start_case(workspace, "A"), start_case(workspace, "B")
    workspace.show_part(first)
    field = workspace.add_field(make_noise_frame(), workspace.get_destination())
    assert (field.part_id, workspace.open_case) == (receiving, second)


def test_a_file_goes_to_the_case_that_was_receiving_when_it_appeared(workspace):
    _, first = start_case(workspace, "A")
    bound = workspace.get_destination()
    _, second = start_case(workspace, "B")
    assert workspace.add_field(make_noise_frame(), bound).part_id == first
    assert workspace.get_destination() == second


@pytest.mark.parametrize("ending", ["sign out", "close_case", "delete_case"])
def test_frames_wait_in_the_unassigned_once_the_receiving_case_has_ended(workspace, ending):
    start_case(workspace, "another patient")
    file, bound = start_case(workspace)
    sign_out_case(file) if ending == "sign out" else getattr(workspace, ending)(file)
    late, new = (
        workspace.add_field(make_noise_frame(), bound),
        workspace.add_field(make_noise_frame(), workspace.get_manual_destination()),
    )
    assert workspace.unassigned == [late, new]


def test_an_amendment_does_not_bring_back_receiving(workspace):
    file, _ = start_case(workspace)
    sign_out_case(file)
    file.start_amendment("a slip")
    assert workspace.get_destination() is UNASSIGNED


def test_only_a_long_gap_between_frames_stops_a_case_receiving(open_workspace):
    time = [get_current_time()]
    workspace = open_workspace(clock=lambda: time[0])
    _, part = start_case(workspace)
    for _ in range(3):
        time[0] += IDLE_GAP - timedelta(seconds=1)
        assert workspace.add_field(make_noise_frame(), workspace.get_destination()).part_id == part
    time[0] += IDLE_GAP
    assert [workspace.add_field(make_noise_frame(), workspace.get_destination()).part_id for _ in range(2)] == [
        UNASSIGNED,
        UNASSIGNED,
    ]
    workspace.set_receiving_part(part)
    assert workspace.get_destination() == part


def test_a_restart_reopens_where_the_user_was_with_no_case_receiving(open_workspace):
    workspace = open_workspace()
    (first, part), (second, _) = start_case(workspace, "A"), start_case(workspace, "B")
    fields = [
        workspace.add_field(make_noise_frame(seed), part_id)
        for seed, part_id in enumerate([part, part, part, UNASSIGNED])
    ]
    workspace.show_field(fields[1])
    workspace.close()
    for _ in range(2):
        workspace = open_workspace()
        assert [file.case for file in workspace.open_cases] == [first.case, second.case]
        assert [field.id for field in workspace.list_fields() + workspace.unassigned] == [field.id for field in fields]
        assert (workspace.current.id, workspace.get_destination(), workspace.notices) == (fields[1].id, UNASSIGNED, [])
        workspace.close()


def test_a_misfiled_frame_moves_with_its_map_and_labels_and_both_histories_say_so(workspace):
    (right, part), (wrong, _) = start_case(workspace, "A"), start_case(workspace, "B")
    field = workspace.add_field(make_noise_frame(), workspace.get_destination())
    add_reading(field)
    paint_stroke(field.get_annotation())
    workspace.move_field([field], part)
    assert workspace.current is None
    workspace.flush()
    (moved,) = workspace.store.load(right.id).fields
    assert (moved.verdict, moved.get_annotation().take_snapshot()) == (
        "suspicious",
        field.get_annotation().take_snapshot(),
    )
    assert workspace.store.load(wrong.id).fields == []
    assert "moved" in workspace.store.load_history(wrong.id)[-1].what
    assert "filed under Part 1" in workspace.store.load_history(right.id)[-1].what


def test_a_reading_for_a_previous_scale_is_refused_and_labels_outlive_the_change():
    field = CaseImage.from_frame(make_noise_frame())
    add_reading(field)
    paint_stroke(field.get_annotation())
    stale, labels = make_reading(field, np.ones(field.shape, bool)), field.get_annotation().to_array()
    field.set_scale(0.25, "40×")
    assert (field.reading, field.accept_reading(stale)) == (None, False)
    assert add_reading(field, cancer=False)
    assert np.array_equal(field.get_annotation().to_array(), labels)


def test_read_first_conceals_map_and_summary_until_a_call_and_keeps_the_first_call(workspace):
    workspace.set_read_first(True)
    file, part = start_case(workspace)
    first, second = workspace.add_field(make_noise_frame(), part), workspace.add_field(make_noise_frame(), part)
    add_reading(first), add_reading(second)
    assert first.get_annotation().review is Review.EMPTY
    first.record_first_call(Finding.NEGATIVE)
    first.record_first_call(Finding.POSITIVE)
    assert (first.get_annotation().review, second.concealed) == (Review.COPY, True)
    assert "suspicious" not in file.summarize_part(part)
    file.set_call(part, Call(Finding.POSITIVE))
    assert file.summarize_part(part) == "2 of 2 fields suspicious."
    assert first.get_annotation("a study reader").review is Review.EMPTY
    workspace.flush()
    assert workspace.store.load(file.id).fields[0].record.first_call is Finding.NEGATIVE


def test_a_call_made_after_the_map_was_seen_is_not_kept_as_unaided_even_after_a_restart(open_workspace):
    workspace = open_workspace()
    add_reading(field := workspace.add_field(make_noise_frame(), UNASSIGNED))
    field.mark_seen()
    workspace.close()
    workspace = open_workspace()
    workspace.set_read_first(True)
    workspace.current.record_first_call(Finding.POSITIVE)
    assert (workspace.current.concealed, workspace.current.record.first_call) == (False, None)


def test_only_the_current_frame_keeps_its_pixels_in_memory(workspace):
    fields = [workspace.add_field(make_noise_frame(seed), UNASSIGNED) for seed in range(5)]
    workspace.flush()
    assert np.array_equal(fields[0].load_frame().pixels, make_noise_frame(0).pixels)
    assert [field.pixels.in_memory for field in fields] == [False] * 4 + [True]


def test_a_closed_case_refuses_changes_that_nothing_would_save_and_reopens_editable(workspace):
    file, part = start_case(workspace)
    field = workspace.add_field(make_noise_frame(), part)
    stale, study = workspace.fetch_case(file.id), field.get_annotation("A reader")
    workspace.close_case(file)
    for change in (
        lambda: paint_stroke(field.get_annotation()),
        lambda: paint_stroke(study),
        lambda: file.set_call(part, Call(Finding.NEGATIVE)),
        lambda: file.set_final(part, FinalDiagnosis(Finding.NEGATIVE)),
    ):
        with pytest.raises(FrozenReadError, match="no longer open"):
            change()
    paint_stroke(workspace.show_case(stale).fields[0].get_annotation())
    workspace.flush()
    assert workspace.store.load(file.id).fields[0].get_annotation().to_array().any()


def test_a_copy_fetched_before_another_visit_is_not_saved_over_that_visit(workspace, open_workspace):
    file, part = start_case(workspace)
    workspace.close_case(file)
    slow = workspace.fetch_case(file.id)
    with edit_stored_case(workspace, workspace.fetch_case(file.id)) as visited:
        visited.set_final(part, FinalDiagnosis(Finding.POSITIVE))
    workspace.show_case(slow).rename_part(part, "wedge")
    workspace.flush()
    assert workspace.store.load(file.id).case.get_part(part).final == FinalDiagnosis(Finding.POSITIVE)
    with pytest.raises(FrozenReadError, match="another FrozenRead window"):
        open_workspace().fetch_case(file.id)


def test_the_unreviewed_map_of_a_field_that_cannot_be_assessed_clears_no_margin():
    field = CaseImage.from_frame(make_noise_frame())
    field.set_scale(50.0)
    add_reading(field, cancer=False, reason_text="Slightly out of focus.")
    field.get_annotation().add_margin([(10, 0), (10, 60)])
    assert field.get_measurement_input(1).get_result().margin.finding == "indeterminate"
    field.get_annotation().confirm_review()
    assert field.get_measurement_input(1).get_result().margin.finding == "clear"


def test_labels_begun_before_calibration_carry_no_hatching(workspace):
    field = workspace.add_field(replace(make_noise_frame(), um_per_px=None), workspace.get_manual_destination())
    everywhere = np.ones(field.shape, bool)
    declined = make_reading(field.load_frame(), ~everywhere, everywhere, "No pixel size.")
    assert field.accept_reading(declined, TiledLabels.from_model_map(declined.labels()))
    paint_stroke(field.get_annotation())
    assert set(np.unique(field.get_annotation().to_array())) == {0, 255}
