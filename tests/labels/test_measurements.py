"""Areas, diameters and margins of constructed shapes."""

import json
import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from frozenread.labels.margin import Finding, measure_margin
from frozenread.labels.measurements import measure
from frozenread.labels.raster import CANCER, NOT_ASSESSED

EDGE = [(100, 0), (100, 600)]
TISSUE = np.ones((6, 9), bool)


def make_labels(cancer_from=None, unassessed_from=None):
    """600 x 900 pixels, with blocks that begin at the given columns."""
    labels = np.zeros((600, 900), np.uint8)
    if cancer_from is not None:
        labels[100:200, cancer_from : cancer_from + 50] = CANCER
    if unassessed_from is not None:
        labels[400:500, unassessed_from : unassessed_from + 50] = NOT_ASSESSED
    return labels


def test_areas_diameters_and_rulers_are_those_of_the_shapes():
    rows, columns = np.indices((600, 900)) + 0.5
    labels = (np.hypot(rows - 300, columns - 600) < 200).astype(np.uint8) * CANCER
    labels[10:40, 10:50] = CANCER
    tissue = np.ones((6, 9), bool)
    tissue[:, 1:3] = False
    measured = measure(labels, 2.0, rulers=[((0, 0), (300, 400))], tissue=tissue)
    assert measured.cancer_mm2 == pytest.approx(math.pi * 0.4**2 + 0.06 * 0.08, 0.001)
    assert measured.cancer_fraction == pytest.approx((math.pi * 200**2 + 1200) / (600 * 700), 0.001)
    assert [focus.diameter_mm for focus in measured.foci] == pytest.approx([0.8, 0.1], 0.005)
    assert measured.format_lines() == [
        "Cancer: 2 foci, 0.51 mm², 30% of the tissue.",
        "Longest diameter: 0.80, 0.10 mm.",
        "Ruler: 1.00 mm.",
    ]
    assert json.loads(json.dumps(measured.to_summary()))["rulers_mm"] == [1.0]


def test_nothing_is_given_in_mm_without_a_pixel_size():
    measured = measure(make_labels(300), None, margin=EDGE, rulers=[((0, 0), (30, 40))])
    assert (measured.cancer_mm2, measured.rulers_mm, measured.margin.finding) == (None, (), Finding.NO_SCALE)
    assert "mm" not in " ".join(measured.format_lines())
    assert measured.format_lines()[-1] == "Ruler: 50 px."


@pytest.mark.parametrize(
    ("labels", "um_per_px", "finding", "expected_text"),
    [
        (make_labels(410), 2.0, Finding.WITHIN_CUT_OFF, "0.62 mm from the margin, within the 1 mm cut-off"),
        (make_labels(599), 2.0, Finding.WITHIN_CUT_OFF, "0.99 mm"),
        (make_labels(600), 2.0, Finding.CLEAR, "1.00 mm"),
        (make_labels(), 2.0, Finding.CLEAR, "in this field. No cancer for 1.60 mm"),
        (make_labels(), 0.5, Finding.AT_LEAST, "at least 0.40 mm in this field"),
        (make_labels(100), 2.0, Finding.TOUCHING, "touches"),
        (make_labels(80), None, Finding.TOUCHING, "touches"),
        (make_labels(100, 80), 2.0, Finding.TOUCHING, "touches"),
        (make_labels(700, 599), 2.0, Finding.INDETERMINATE, "1.20 mm"),
        (make_labels(700, 650), 2.0, Finding.CLEAR, "not assessed begins at 1.10 mm"),
        (make_labels(None, 600), 2.0, Finding.CLEAR, "No cancer for 1.00 mm"),
        (make_labels(410, 200), 2.0, Finding.WITHIN_CUT_OFF, "It may be nearer"),
        (make_labels(None, 200), 2.0, Finding.INDETERMINATE, "not assessed"),
        (make_labels(410, 411), 2.0, Finding.WITHIN_CUT_OFF, "0.62 mm"),
        (np.full((600, 900), NOT_ASSESSED, np.uint8), 2.0, Finding.INDETERMINATE, "not assessed"),
    ],
)
def test_the_margin_rule(labels, um_per_px, finding, expected_text):
    margin = measure_margin(labels, EDGE, um_per_px, tissue=TISSUE)
    assert margin.finding is finding
    assert expected_text in margin.sentence
    assert ("clear" in margin.sentence) == (finding is Finding.CLEAR)


def test_the_sites_cut_off_decides():
    findings = [measure_margin(make_labels(410), EDGE, 2.0, tissue=TISSUE, cut_off_mm=mm).finding for mm in (0.5, 2)]
    assert findings == [Finding.CLEAR, Finding.WITHIN_CUT_OFF]


def test_a_margin_wholly_inside_cancer_touches_it():
    assert measure_margin(make_labels(300), [(310, 120), (330, 180)], 2.0).finding is Finding.TOUCHING


def test_far_cancer_along_a_shallow_field_does_not_make_the_margin_clear():
    margin = measure_margin(make_labels(800), [(0, 300), (200, 300)], 2.0)
    assert margin.finding is Finding.AT_LEAST
    assert margin.distance_mm == pytest.approx(math.hypot(1.2, 0.2), abs=0.002)


def test_glass_beyond_the_margin_does_not_count_as_depth():
    tissue = np.zeros((6, 9), bool)
    tissue[:, :2] = True
    margin = measure_margin(make_labels(), [(200, 0), (200, 600)], 2.0, tissue=tissue)
    assert "at least 0.40 mm in this field" in margin.sentence


@pytest.mark.parametrize("line", [EDGE, EDGE[::-1]])
@pytest.mark.parametrize("tissue", [None, np.ones((1, 1), bool)], ids=["unread", "declined"])
def test_where_the_tissue_is_not_known_the_wider_side_may_be_glass(tissue, line):
    assert "at least 0.20 mm" in measure(make_labels(), 2.0, margin=line, tissue=tissue).margin.sentence
    assert measure(make_labels(700), 2.0, margin=line, tissue=tissue).margin.finding is Finding.AT_LEAST


def test_a_margin_on_bare_glass_is_never_clear():
    measured = measure(make_labels(), 2.0, margin=EDGE, tissue=np.zeros((6, 9), bool))
    assert (measured.margin.finding, measured.cancer_fraction) == (Finding.AT_LEAST, None)


def test_a_slanting_or_shaky_margin_keeps_its_depth():
    shaky = [(100 + 6 * (y % 20 == 0), y) for y in range(0, 601, 10)]
    for line in (shaky, [(60, 0), (140, 600)]):
        assert measure_margin(make_labels(), line, 2.0, tissue=TISSUE).finding is Finding.CLEAR


points = st.tuples(st.integers(0, 899), st.integers(0, 599))


@given(
    st.lists(points, min_size=2, max_size=4, unique=True), st.lists(points, min_size=1, max_size=5), st.integers(1, 80)
)
def test_the_distance_is_that_to_the_nearest_square(line, corners, side):
    labels = make_labels()
    for x, y in corners:
        labels[y : y + side, x : x + side] = CANCER
    squares = shapely.union_all([shapely.box(x, y, min(x + side, 900), min(y + side, 600)) for x, y in corners])
    margin = measure_margin(labels, line, 1000.0)
    assert margin.distance_mm == pytest.approx(squares.distance(shapely.LineString(line)), abs=1e-6)
    assert shapely.Point(margin.shortest[0]).distance(squares) < 1e-6
    assert shapely.Point(margin.shortest[1]).distance(shapely.LineString(line)) < 1e-6


def test_labels_without_cancer_do_not_read_as_negative_when_tissue_was_not_assessed():
    labels = np.zeros((40, 60), np.uint8)
    assert measure(labels, 1.0).format_lines() == ["No cancer is labelled."]
    qualified = ["No cancer is labelled, but the field was not fully assessed."]
    assert measure(labels, 1.0, may_miss_cancer=True).format_lines() == qualified
    labels[:10] = 128
    assert measure(labels, 1.0).format_lines() == qualified
