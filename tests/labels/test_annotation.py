"""The annotation's review state, undo history and serialization."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.segmentation import flood

from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Box, Region, rasterize_polygon, rasterize_stroke
from frozenread.labels.annotation import Annotation, AnnotationSnapshot, Decision, Review, get_decision
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER, TiledLabels

SHAPE = 513, 769
points = st.tuples(st.floats(-50, 820), st.floats(-50, 560))
values = st.sampled_from([NOT_CANCER, NOT_ASSESSED, CANCER])


def make_two_foci():
    labels = np.zeros(SHAPE, np.uint8)
    labels[200:300, 200:700] = labels[20:40, 20:40] = CANCER
    return labels


@pytest.fixture
def annotation():
    annotation = Annotation(SHAPE)
    annotation.set_map(make_two_foci())
    return annotation


def paint_dot(annotation, point, value=CANCER):
    annotation.paint_region(rasterize_stroke(point, point, 10, SHAPE), value)


def test_labels_are_empty_and_unreviewed_until_a_map_is_set():
    annotation = Annotation(SHAPE)
    assert (annotation.review, annotation.reviewed, annotation.to_array().any()) == (Review.EMPTY, False, False)
    with pytest.raises(FrozenReadError, match="no map"):
        annotation.accept_map()
    paint_dot(annotation, (50, 50))
    assert annotation.review is Review.PARTLY


def test_a_copy_of_the_map_is_not_the_users_and_is_not_saved_as_theirs(annotation):
    annotation.add_margin([(0, 0), (0, 500)])
    paint_dot(annotation, (500, 450), NOT_CANCER)
    paint_dot(annotation, (-99, -99))
    assert np.array_equal(annotation.to_array(), make_two_foci())
    assert (annotation.review, annotation.reviewed, annotation.take_snapshot().labels) == (Review.COPY, False, None)


def test_deciding_every_focus_edits_the_labels_and_is_no_review(annotation):
    assert annotation.reject_focus((30, 30))
    assert (annotation.review, annotation.reviewed) == (Review.PARTLY, False)
    assert not annotation.accept_focus((5, 5))
    assert annotation.accept_focus((210, 210))
    expected = make_two_foci()
    expected[:100] = 0
    assert not annotation.reviewed
    assert np.array_equal(annotation.to_array(), expected)


def test_a_rejected_focus_can_be_accepted_from_the_map_after_all(annotation):
    annotation.reject_focus((210, 210))
    annotation.accept_focus((690, 290))
    assert np.array_equal(annotation.to_array(), make_two_foci())


def test_confirming_keeps_edits_and_accepting_the_map_replaces_them(annotation):
    paint_dot(annotation, (500, 450))
    edited = annotation.to_array()
    annotation.confirm_review()
    assert annotation.reviewed
    assert np.array_equal(annotation.to_array(), edited)
    annotation.accept_map()
    assert annotation.reviewed
    assert np.array_equal(annotation.to_array(), make_two_foci())


def test_another_map_replaces_a_copy_but_never_edited_labels(annotation):
    other = make_two_foci()[::-1]
    annotation.set_rulers([((0, 0), (9, 9))])
    annotation.set_map(other)
    annotation.undo()
    assert np.array_equal(annotation.to_array(), other)
    paint_dot(annotation, (500, 50))
    edited = annotation.to_array()
    for new_map in (make_two_foci(), None):
        annotation.set_map(new_map)
        assert np.array_equal(annotation.to_array(), edited)


def test_a_deposit_is_decided_as_corrected_and_without_its_neighbours():
    labels = np.zeros(SHAPE, np.uint8)
    labels[100:300, 280:300] = labels[280:300, 100:300] = CANCER
    deposit = Region(Box(100, 100, 300, 300), labels[100:300, 100:300] == CANCER)
    labels[100:200, 100:200] = CANCER
    annotation = Annotation(SHAPE)
    annotation.set_map(labels)
    annotation.paint_region(Region(Box(100, 280, 110, 300), np.ones((10, 20), bool)), NOT_ASSESSED)
    assert get_decision(annotation.tiled, deposit) is Decision.UNDECIDED
    annotation.accept_deposit(deposit)
    assert get_decision(annotation.tiled, deposit) is Decision.ACCEPTED
    assert annotation.tiled.get_value((290, 105)) == NOT_ASSESSED
    annotation.reject_deposit(deposit)
    assert np.count_nonzero(annotation.to_array() == CANCER) == 100 * 100
    assert get_decision(annotation.tiled, deposit) is Decision.UNDECIDED
    annotation.clear_unassessed()
    assert get_decision(annotation.tiled, deposit) is Decision.REJECTED


@given(st.lists(st.tuples(points, points, st.floats(1, 90), values), min_size=1, max_size=6))
def test_strokes_match_a_plain_array_and_undo_and_redo_retrace_them(strokes):
    annotation, expected_states = Annotation(SHAPE), [make_two_foci()]
    annotation.set_labels(expected_states[0])
    for start, end, diameter, value in strokes:
        region, painted = rasterize_stroke(start, end, diameter, SHAPE), expected_states[-1].copy()
        painted[region.box.slices][region.mask] = value
        annotation.paint_region(region, value)
        if not np.array_equal(painted, expected_states[-1]):
            expected_states.append(painted)
    for expected in expected_states[::-1]:
        assert np.array_equal(annotation.to_array(), expected)
        annotation.undo()
    assert not annotation.can_undo
    for expected in expected_states:
        annotation.redo()
        assert np.array_equal(annotation.to_array(), expected)
    assert not annotation.can_redo


@given(st.integers(0, 500), st.integers(0, 700), st.integers(1, 600), st.integers(1, 300))
def test_any_part_at_any_step_matches_slicing(top, left, side, step):
    labels = np.random.default_rng(0).choice(np.uint8([0, 128, 255]), SHAPE)
    box = Box(top, left, top + side, left + side) & Box.from_shape(SHAPE)
    assert np.array_equal(TiledLabels.from_array(labels).to_array(box, step), labels[box.slices][::step, ::step])


def test_brush_and_polygon_cover_their_geometric_area():
    assert rasterize_stroke((100, 100), (400, 400), 60, SHAPE).mask.sum() == pytest.approx(
        60 * 300 * 2**0.5 + 900 * np.pi, 0.01
    )
    assert rasterize_stroke((7, 7), (7, 7), 0.1, SHAPE).contains_point((7, 7))
    assert rasterize_polygon([(10, 10), (110, 10), (110, 60), (10, 60)], SHAPE).mask.sum() == 5000


@given(st.tuples(st.floats(0, 768), st.floats(0, 512)))
def test_fill_matches_scikit_image(point):
    labels = np.kron(np.random.default_rng(1).random((57, 86)) < 0.42, np.full((9, 9), CANCER, np.uint8))[:, :769]
    annotation, seed = Annotation(SHAPE), (int(point[1]), int(point[0]))
    annotation.set_labels(labels)
    annotation.fill_region(point, NOT_ASSESSED)
    assert np.array_equal(
        annotation.to_array() == NOT_ASSESSED, flood(labels, seed, connectivity=2 if labels[seed] else 1)
    )


def test_a_saved_annotation_round_trips_and_stays_editable(annotation):
    paint_dot(annotation, (500, 450), NOT_ASSESSED)
    annotation.add_margin([(0.5, 0), (3, 500)])
    annotation.set_rulers([((1, 2), (3, 4))])
    restored = Annotation.from_snapshot(AnnotationSnapshot.from_bytes(annotation.take_snapshot().to_bytes()))
    assert restored.take_snapshot() == annotation.take_snapshot()
    assert restored.review is Review.PARTLY
    paint_dot(restored, (600, 50))
    assert restored.to_array()[50, 600] == CANCER


def test_newer_or_damaged_saved_labels_are_refused(annotation):
    annotation.confirm_review()
    saved = annotation.take_snapshot().to_bytes()
    with pytest.raises(FrozenReadError, match="newer"):
        AnnotationSnapshot.from_bytes(saved.replace(b'"version": 3', b'"version": 4'))
    for damaged in (saved[:-1], saved[:20], b"", b"[]"):
        with pytest.raises(FrozenReadError, match="damaged"):
            AnnotationSnapshot.from_bytes(damaged)


def test_labels_of_another_size_are_refused(annotation):
    with pytest.raises(FrozenReadError, match="513 x 769 pixels; the frame is 769 x 513"):
        annotation.set_labels(make_two_foci().T)


def test_a_locked_annotation_refuses_every_change(annotation):
    paint_dot(annotation, (500, 450))
    annotation.lock_reason, before = "This case is signed out.", annotation.take_snapshot()
    for change in (
        annotation.undo,
        annotation.redo,
        annotation.confirm_review,
        annotation.clear_labels,
        lambda: paint_dot(annotation, (9, 400)),
    ):
        with pytest.raises(FrozenReadError, match="signed out"):
            change()
    assert annotation.take_snapshot() is before


def test_a_long_history_takes_less_memory_than_one_label_image(annotation):
    tracemalloc.start()
    for x, y in np.random.default_rng(0).uniform(0, 500, (100, 2)):
        paint_dot(annotation, (x, y))
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < SHAPE[0] * SHAPE[1] / 2
