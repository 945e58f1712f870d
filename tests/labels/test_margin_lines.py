"""Several named margins: their storage, their correction by a drag, and their separate findings."""

import math

import numpy as np
import pytest
import shapely

from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import Annotation, AnnotationSnapshot
from frozenread.labels.editor import Editor, Tool
from frozenread.labels.margin import Finding, measure_margin
from frozenread.labels.margin_lines import Margin, is_closed
from frozenread.labels.measurements import measure
from frozenread.labels.raster import CANCER, NOT_ASSESSED

SHAPE = 600, 1000
LEFT, RIGHT = ((100, 0), (100, 600)), ((900, 0), (900, 600))
RING = (100, 100), (500, 100), (500, 500), (100, 500), (100, 100)


def make_editor(*lines):
    editor = Editor(Annotation(SHAPE), Tool.MARGIN)
    for line in lines:
        editor.annotation.add_margin(line)
    return editor


def drag_pointer(editor, *points, remove=False):
    """Drag through `points`, and return the lines of the margins."""
    editor.handle_press(points[0], remove=remove)
    for point in points[1:]:
        editor.handle_drag(point)
    editor.handle_release(points[-1])
    return [shapely.LineString(margin.points) for margin in editor.annotation.margins]


def get_names(annotation):
    return [margin.name for margin in annotation.margins]


def test_a_second_line_adds_a_margin_with_another_name_and_is_undone_alone():
    editor = make_editor(LEFT)
    drag_pointer(editor, *RIGHT)
    assert get_names(editor.annotation) == ["Margin", "Margin 2"]
    editor.undo()
    assert editor.annotation.margins == (Margin("Margin", LEFT),)


@pytest.mark.parametrize("name", ["", "  ", "MARGIN 2", "x" * 41])
def test_a_blank_duplicate_or_overlong_name_is_refused(name):
    annotation = make_editor(LEFT, RIGHT).annotation
    with pytest.raises(FrozenReadError):
        annotation.rename_margin(annotation.margins[0], name)
    assert get_names(annotation) == ["Margin", "Margin 2"]


def test_names_order_and_ink_colors_are_stored():
    annotation = make_editor(LEFT).annotation
    annotation.add_margin(RIGHT, "Blue ink", (20, 40, 160))
    annotation.rename_margin(annotation.margins[0], ' Hilar\n"Č" ')
    restored = AnnotationSnapshot.from_bytes(annotation.take_snapshot().to_bytes())
    assert restored.margins == (Margin('Hilar "Č"', LEFT), Margin("Blue ink", RIGHT, (20, 40, 160)))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("stored", "expected"), [("[]", ()), ("[[100, 0], [100, 600]]", (Margin("Margin", LEFT),))])
def test_the_single_margin_of_earlier_versions_is_loaded(version, stored, expected):
    header = f'"version": {version}, "shape": [600, 1000], "rulers": [], "tiles": [], "reviewed": false'
    assert AnnotationSnapshot.from_bytes(f'{{{header}, "margin": {stored}}}\n'.encode()).margins == expected


@pytest.mark.parametrize("direction", [1, -1])
def test_a_stroke_from_the_margin_back_to_it_redraws_that_stretch(direction):
    (line,) = drag_pointer(make_editor(LEFT), *[(100, 200), (160, 280), (100, 360)][::direction])
    assert line.equals(shapely.LineString([(100, 0), (100, 200), (160, 280), (100, 360), (100, 600)]))
    assert line.length == pytest.approx(200 + 100 + 100 + 240)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_stroke_across_the_start_of_a_ring_redraws_the_nearer_stretch(direction):
    (line,) = drag_pointer(make_editor(RING), *[(100, 200), (150, 150), (200, 100)][::direction])
    assert line.is_ring
    assert shapely.Polygon(line).area == pytest.approx(400 * 400 - 100 * 100 / 2)


def test_a_drag_off_the_margin_moves_its_neighbourhood_only():
    (line,) = drag_pointer(make_editor(LEFT), (103, 300), (140, 300))
    assert line.distance(shapely.Point(140, 300)) == pytest.approx(0)
    assert {x for x, y in line.coords if abs(y - 300) >= 80} == {100}


def test_a_ring_stays_closed_when_its_start_is_dragged():
    editor = make_editor(RING)
    (line,) = drag_pointer(editor, (100, 100), (70, 70))
    assert is_closed(editor.annotation.margins[0].points)
    assert line.distance(shapely.Point(70, 70)) == pytest.approx(0)


@pytest.mark.parametrize("start", [(100, 100), (100, 400)])
def test_a_drag_from_an_end_extends_the_margin(start):
    (line,) = drag_pointer(make_editor([(100, 100), (100, 400)]), start, (300, start[1]))
    assert line.length == pytest.approx(500)


def test_a_shift_drag_cuts_a_stretch_out_of_a_line():
    editor = make_editor(LEFT)
    lines = drag_pointer(editor, (100, 200), (100, 350), remove=True)
    assert [line.length for line in lines] == pytest.approx([200, 250])
    assert get_names(editor.annotation) == ["Margin", "Margin 2"]


def test_a_shift_drag_opens_a_ring_even_along_its_longer_side():
    (line,) = drag_pointer(make_editor(RING), *RING[:4], remove=True)
    assert line.equals(shapely.LineString([(100, 500), (100, 100)]))


def test_a_shift_drag_beside_the_margins_changes_nothing():
    editor = make_editor(LEFT)
    drag_pointer(editor, *RIGHT, remove=True)
    assert editor.annotation.margins == (Margin("Margin", LEFT),)


def test_correcting_a_proposal_confirms_it_with_its_name_and_color():
    editor = make_editor()
    editor.proposed_margins = [Margin("Blue ink", LEFT, (20, 40, 160))]
    (line,) = drag_pointer(editor, (100, 300), (140, 300))
    assert (editor.annotation.margins[0].name, editor.annotation.margins[0].ink_color) == ("Blue ink", (20, 40, 160))
    assert line.bounds == pytest.approx((100, 0, 140, 600))


def test_each_margin_has_its_own_finding_and_the_most_concerning_comes_first():
    labels = np.zeros(SHAPE, np.uint8)
    labels[250:350, 700:800] = CANCER
    measurements = measure(labels, 5.0, margins=[Margin("Hilar", LEFT), Margin("Parenchymal", RIGHT)])
    assert [margin.distance_mm for margin in measurements.margins] == pytest.approx([3.0, 0.5])
    assert (measurements.margin.name, measurements.margin.finding) == ("Parenchymal", Finding.WITHIN_CUT_OFF)
    assert measurements.format_lines()[0].startswith("Parenchymal: Cancer is 0.50 mm")
    assert measurements.format_lines()[1].startswith("Hilar: ")


def test_an_indeterminate_margin_outranks_a_closer_clear_one():
    labels = np.zeros(SHAPE, np.uint8)
    labels[250:350, 550:600], labels[300:310, 120:130] = CANCER, NOT_ASSESSED
    margins = [Margin("Hilar", LEFT), Margin("Parenchymal", ((1000, 0), (1000, 600)))]
    measurements = measure(labels, 5.0, margins=margins)
    assert [margin.finding for margin in measurements.margins] == [Finding.INDETERMINATE, Finding.CLEAR]
    assert (measurements.margin.name, measurements.closest_margin.name) == ("Hilar", "Parenchymal")


def test_the_unassessed_stretch_is_the_chord_within_the_cut_off():
    labels = np.zeros(SHAPE, np.uint8)
    labels[280:320, 160:200] = NOT_ASSESSED
    (stretch,) = measure_margin(labels, LEFT, 10.0).unassessed_stretches
    # The cut-off is 100 px and the region lies 60 px from the line, which leaves 80 px beyond each corner.
    np.testing.assert_allclose(stretch, [(100, 200), (100, 400)], atol=3)


def test_a_margin_deep_inside_unassessed_tissue_is_unassessed_throughout():
    (stretch,) = measure_margin(np.full(SHAPE, NOT_ASSESSED, np.uint8), RING, 50.0).unassessed_stretches
    assert shapely.LineString(stretch).length == pytest.approx(1600)


@pytest.mark.parametrize("seed", range(20))
def test_stretches_are_shown_exactly_when_unassessed_tissue_is_within_the_cut_off(seed):
    random = np.random.default_rng(seed)
    labels = np.zeros(SHAPE, np.uint8)
    x, y = random.integers(195, 205), random.integers(600)
    labels[y, x] = NOT_ASSESSED
    result = measure_margin(labels, LEFT, 10.0)
    assert bool(result.unassessed_stretches) == (x < 200)
    assert all(math.dist(point, (x, y)) < 103 for line in result.unassessed_stretches for point in line)
