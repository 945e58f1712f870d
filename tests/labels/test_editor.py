"""Gestures, without a window."""

import numpy as np
import pytest

from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import Annotation
from frozenread.labels.editor import Editor, Tool
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.labels.superpixels import Superpixels

SHAPE = 300, 1000
SQUARE = (50, 50), (150, 50), (150, 150), (50, 150)
COLUMNS = Superpixels(SHAPE, (np.indices(SHAPE)[1] // 100).astype(np.int32), 1)


def make_editor(tool):
    return Editor(Annotation(SHAPE), tool)


def drag_pointer(editor, *points, remove=False):
    editor.handle_press(points[0], remove=remove)
    for point in points[1:]:
        editor.handle_drag(point)
    editor.handle_release(points[-1])


def click_points(editor, *points, remove=False):
    for point in points:
        drag_pointer(editor, point, remove=remove)


def count_labelled_pixels(editor, value=CANCER):
    return np.count_nonzero(editor.annotation.to_array() == value)


def test_a_quick_drag_leaves_no_gap_and_is_one_step_to_undo():
    editor = make_editor(Tool.BRUSH)
    editor.zoom = 2
    drag_pointer(editor, (0, 100), (20, 100), (1000, 100))
    click_points(editor, (200, 200))
    editor.undo()
    assert count_labelled_pixels(editor) == 1000 * editor.brush_px / 2
    editor.undo()
    assert not editor.annotation.can_undo


@pytest.mark.parametrize(("tool", "value"), [(Tool.POLYGON, CANCER), (Tool.UNASSESSABLE, NOT_ASSESSED)])
@pytest.mark.parametrize("draw", [click_points, drag_pointer])
def test_an_outline_is_clicked_or_dragged_and_shift_removes_it(tool, value, draw):
    editor = make_editor(tool)
    draw(editor, *SQUARE, SQUARE[0])
    assert count_labelled_pixels(editor, value) == 100 * 100
    draw(editor, *SQUARE, SQUARE[0], remove=True)
    assert count_labelled_pixels(editor, value) == 0


def test_undo_removes_a_vertex_and_another_tool_finishes_the_shape():
    editor = make_editor(Tool.POLYGON)
    click_points(editor, *SQUARE, (0, 299))
    editor.undo()
    editor.select_tool(Tool.BRUSH)
    assert count_labelled_pixels(editor) == 100 * 100


@pytest.mark.parametrize("draw", [click_points, drag_pointer])
def test_rulers_add_up_and_one_is_removed_with_a_shift_click(draw):
    editor = make_editor(Tool.RULER)
    draw(editor, (10, 10), (110, 10))
    draw(editor, (10, 90), (110, 90))
    click_points(editor, (60, 13), remove=True)
    assert editor.annotation.rulers == (((10, 90), (110, 90)),)


def test_a_margin_may_overshoot_the_frame_and_a_lone_click_draws_none():
    editor = make_editor(Tool.MARGIN)
    click_points(editor, (5, 5))
    editor.finish_shape()
    assert not editor.annotation.can_undo
    drag_pointer(editor, (40, -30), (40, 150), (40, 400))
    points = editor.annotation.margins[0].points
    assert (points[0], points[-1]) == ((40, -30), (40, 400))
    click_points(editor, (42, 99), remove=True)
    assert not editor.annotation.margins


@pytest.mark.parametrize(
    "stroke", [[(-200, -200), (5, 5)], [(-40, 0), (-40, 150), (-40, 300)], [(990, 100), (1400, 100), (1400, 290)]]
)
def test_a_margin_mostly_outside_the_frame_is_refused_and_keeps_the_previous_one(stroke):
    editor = make_editor(Tool.MARGIN)
    drag_pointer(editor, (40, 0), (40, 300))
    previous_margin = editor.annotation.margins
    with pytest.raises(FrozenReadError, match="outside"):
        drag_pointer(editor, *stroke)
    assert editor.annotation.margins == previous_margin


def test_the_tool_changes_although_the_unfinished_shape_is_refused():
    editor = make_editor(Tool.MARGIN)
    click_points(editor, (-200, -200), (5, 5))
    with pytest.raises(FrozenReadError, match="outside"):
        editor.select_tool(Tool.BRUSH)
    assert editor.tool is Tool.BRUSH


def test_clicks_made_before_the_superpixels_are_ready_are_kept():
    editor = make_editor(Tool.SUPERPIXELS)
    drag_pointer(editor, (50, 50), (250, 50))
    click_points(editor, (150, 9), remove=True)
    assert count_labelled_pixels(editor) == 0
    editor.set_superpixels(COLUMNS)
    assert count_labelled_pixels(editor) == 2 * 100 * 300
    editor.undo()
    assert count_labelled_pixels(editor) == 3 * 100 * 300
