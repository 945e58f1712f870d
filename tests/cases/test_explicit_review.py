"""Review is an explicit action, and covers only the reading that was on screen."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frozenread.cases.copies import ImageCopy
from frozenread.cases.image import PATHOLOGIST, CaseImage
from frozenread.cases.records import Finding
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import rasterize_stroke
from frozenread.labels.annotation import Annotation, AnnotationSnapshot, Review
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER, TiledLabels
from frozenread.session.workspace import Workspace
from tests.support.exported_cases import MAP, MARGIN, SHAPE, UM_PER_PX, add_case, add_field, make_box_labels
from tests.support.readings import make_reading

AT_MARGIN = make_box_labels(100, 130, 0, 40)
BLANK = np.zeros(SHAPE, np.uint8)


def make_field(coverage=None):
    field = CaseImage.from_frame(Frame(np.full((*SHAPE, 3), 200, np.uint8), UM_PER_PX, coverage=coverage))
    field.get_annotation().add_margin(MARGIN)
    return field


def read_field(field, cancer=MAP, unassessed=BLANK, reason_text=None):
    assert field.accept_reading(make_reading(field.load_frame(), cancer == CANCER, unassessed == CANCER, reason_text))


def paint_dab(field, point=(190, 140), value=CANCER):
    field.get_annotation().paint_region(rasterize_stroke(point, point, 6, SHAPE), value)


def get_finding(field):
    return field.get_measurement_input(1).get_result().margin.finding


def test_a_dab_does_not_review_a_field_with_an_abstention():
    field = make_field()
    read_field(field, BLANK, reason_text="Unfamiliar tissue.")
    paint_dab(field)
    assert get_finding(field) == "indeterminate"
    assert ImageCopy.from_field(field).get_labels() is None
    field.get_annotation().confirm_review()
    assert get_finding(field) == "clear"


def test_a_dab_before_the_map_arrives_hides_none_of_its_foci():
    field = make_field()
    paint_dab(field)
    assert get_finding(field) == "indeterminate"
    edited = field.get_annotation().take_snapshot()
    read_field(field, AT_MARGIN)
    assert get_finding(field) == "touching"
    assert field.get_annotation().take_snapshot() is edited


@pytest.mark.parametrize("edit", [Annotation.clear_labels, lambda annotation: annotation.reject_focus((20, 110))])
def test_removing_a_focus_clears_the_margin_only_with_a_review(edit):
    field = make_field()
    read_field(field, AT_MARGIN)
    edit(field.get_annotation())
    assert get_finding(field) == "indeterminate"
    field.get_annotation().confirm_review()
    assert get_finding(field) == "clear"


def test_accepting_labels_keeps_their_hatching():
    field = make_field()
    read_field(field, unassessed=AT_MARGIN)
    field.get_annotation().confirm_review()
    assert get_finding(field) == "indeterminate"
    field.get_annotation().clear_unassessed()
    assert get_finding(field) == "clear"


@pytest.mark.parametrize(
    ("later_reading", "expected"),
    [
        ({"cancer": MAP | AT_MARGIN}, "touching"),
        ({"unassessed": AT_MARGIN}, "indeterminate"),
        ({"reason_text": "Unfamiliar tissue."}, "indeterminate"),
    ],
    ids=["cancer", "located doubt", "whole-field doubt"],
)
def test_a_later_reading_outdates_the_review_and_leaves_the_labels(later_reading, expected):
    field = make_field()
    read_field(field)
    field.get_annotation().confirm_review()
    read_field(field, **later_reading)
    assert get_finding(field) == expected
    assert field.get_annotation().review is Review.OUTDATED
    assert field.get_measurement_input(1).get_reviewed_result() is None
    assert np.array_equal(ImageCopy.from_field(field).get_labels(), MAP)
    field.get_annotation().reject_pending_marks()
    assert get_finding(field) == "clear"
    assert np.array_equal(field.get_annotation().to_array(), MAP)


def test_accepting_an_outdated_review_takes_the_pending_cancer_and_can_be_undone():
    field = make_field()
    field.get_annotation().set_labels(MAP)
    read_field(field, AT_MARGIN)
    field.get_annotation().confirm_review()
    assert np.array_equal(field.get_annotation().take_snapshot().get_reviewed_labels(), MAP | AT_MARGIN)
    field.get_annotation().undo()
    assert np.array_equal(field.get_annotation().to_array(), MAP)


def test_an_edit_does_not_renew_an_outdated_review():
    field = make_field()
    field.get_annotation().set_labels(MAP)
    read_field(field, AT_MARGIN)
    paint_dab(field)
    assert (field.get_annotation().review, get_finding(field)) == (Review.PARTLY, "touching")


def test_clearing_reviewed_labels_needs_a_new_review():
    field = make_field()
    read_field(field, AT_MARGIN)
    field.get_annotation().confirm_review()
    field.get_annotation().clear_labels()
    assert get_finding(field) == "indeterminate"


def test_a_blinded_review_does_not_cover_the_concealed_map():
    field = make_field()
    field.set_read_first(True)
    read_field(field, AT_MARGIN)
    paint_dab(field)
    assert get_finding(field) == "indeterminate"
    field.get_annotation().confirm_review()
    assert get_finding(field) == "clear"
    field.record_first_call(Finding.NEGATIVE)
    assert get_finding(field) == "touching"


def test_labels_imported_without_the_map_on_screen_do_not_cover_it():
    field = make_field()
    read_field(field, AT_MARGIN)
    field.get_annotation().set_labels(MAP, map_on_screen=False)
    assert get_finding(field) == "touching"


def test_a_study_reader_counts_only_after_accepting_their_labels():
    field = make_field()
    field.get_annotation("Ana").paint_region(rasterize_stroke((50, 50), (50, 50), 6, SHAPE), CANCER)
    assert ImageCopy.from_field(field).study_readers == []
    field.get_annotation("Ana").confirm_review()
    assert ImageCopy.from_field(field).study_readers == ["Ana"]


@pytest.mark.parametrize("is_read", [False, True])
def test_unscanned_tissue_cannot_be_reviewed_into_a_clear_margin(is_read):
    field = make_field(coverage=AT_MARGIN == 0)
    if is_read:
        read_field(field, unassessed=AT_MARGIN)
    field.get_annotation().clear_labels()
    field.get_annotation().confirm_review()
    assert get_finding(field) == "indeterminate"


def test_a_review_and_its_rejections_survive_reopening_and_an_equal_reading():
    with closing(Workspace()) as workspace:
        field = add_field(workspace, add_case(workspace)[1], MAP | AT_MARGIN)
        field.get_annotation().add_margin(MARGIN)
        field.get_annotation().reject_focus((20, 110))
        field.get_annotation().confirm_review()
    with closing(Workspace()) as workspace:
        (field,) = workspace.open_case.fields
        read_field(field, MAP | AT_MARGIN)
        assert (field.get_annotation().review, get_finding(field)) == (Review.REVIEWED, "clear")


@pytest.mark.parametrize(("value", "expected"), [(255, Review.OUTDATED), (254, Review.PARTLY)])
def test_format_1_labels_open_whole_and_cover_no_reading(value, expected):
    labels = np.where(MAP == CANCER, np.uint8(value), np.uint8(0))
    (tile,) = TiledLabels.from_array(labels).tiles
    header = {"version": 1, "shape": SHAPE, "margin": MARGIN, "rulers": [], "tiles": [[len(tile.data), value == 254]]}
    field = make_field()
    field.add_annotation(
        PATHOLOGIST,
        Annotation.from_snapshot(AnnotationSnapshot.from_bytes(json.dumps(header).encode() + b"\n" + tile.data)),
    )
    read_field(field, MAP | AT_MARGIN)
    assert np.array_equal(field.get_annotation().to_array(), MAP)
    assert (field.get_annotation().review, get_finding(field)) == (expected, "touching")


def test_restoring_a_snapshot_is_one_undoable_edit():
    field = make_field()
    earlier = replace(field.get_annotation().take_snapshot(), labels=TiledLabels.from_array(MAP))
    paint_dab(field)
    latest = field.get_annotation().take_snapshot()
    field.get_annotation().restore_snapshot(earlier)
    assert np.array_equal(field.get_annotation().to_array(), MAP)
    field.get_annotation().undo()
    assert field.get_annotation().take_snapshot() is latest


points = st.tuples(st.integers(0, SHAPE[1]), st.integers(0, SHAPE[0]))
dabs = st.tuples(points, st.sampled_from([NOT_CANCER, NOT_ASSESSED, CANCER]))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(dabs | st.sampled_from(["clear_labels", "clear_unassessed", "undo", "read"]), max_size=8), st.booleans()
)
def test_no_sequence_of_edits_clears_a_marked_margin_without_a_review(steps, is_cancer):
    field = make_field()
    marks = {"cancer" if is_cancer else "unassessed": AT_MARGIN}
    for step in [*steps, "read"]:
        if step == "read":
            read_field(field, **marks)
        elif isinstance(step, str):
            getattr(field.get_annotation(), step)()
            field.get_annotation().add_margin(MARGIN)
        else:
            paint_dab(field, *step)
        assert get_finding(field) not in ("clear", "at_least")
