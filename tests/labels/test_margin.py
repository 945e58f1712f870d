"""The margin's finding on constructed geometry, at 2 µm/px, where the 1 mm cut-off is 500 px."""

import json
import math

import numpy as np
import pytest

from frozenread.errors import FrozenReadError
from frozenread.labels.io.margin_file import load_margin
from frozenread.labels.margin import Finding, measure_margin, validate_margin
from frozenread.labels.raster import CANCER, NOT_ASSESSED

SHAPE = 600, 900
LINE = [(100, 0), (100, 600)]
BY_REASSURANCE = ["touching", "within_cut_off", "indeterminate", "no_scale", "at_least", "clear"]


def make_tissue(*column_ranges, shape=SHAPE):
    tissue = np.zeros(shape, bool)
    for start, stop in column_ranges:
        tissue[:, start:stop] = True
    return tissue


def make_labels(value=0, column=0, shape=SHAPE):
    labels = np.zeros(shape, np.uint8)
    labels[280:320, column : column + 20] = value
    return labels


def get_finding(line, tissue, labels=None, **options):
    labels = make_labels(shape=tissue.shape) if labels is None else labels
    return measure_margin(labels, line, 2.0, tissue=tissue, **options).finding


@pytest.mark.parametrize("seed", range(40))
def test_adding_cancer_or_unassessed_area_never_reassures_or_increases_the_distance(seed):
    random = np.random.default_rng(seed)
    shape = 120, 300
    line = np.column_stack([random.uniform(0, 40, 3), [0, random.uniform(20, 100), 120]]).tolist()
    tissue = None if seed % 3 == 0 else make_tissue((random.integers(50), 300), shape=shape)
    um_per_px = None if seed % 10 == 9 else random.uniform(3, 12)
    options = {"tissue": tissue, "scale_confirmed": seed % 8 != 7, "may_miss_cancer": seed % 11 == 10}
    labels = np.zeros(shape, np.uint8)
    previous = measure_margin(labels, line, um_per_px, **options)
    for column in random.integers(0, np.linspace(300, 30, 10)):
        row, size = random.integers(110), random.integers(1, 12)
        block = labels[row : row + size, column : column + size]
        np.maximum(block, np.uint8(random.choice([CANCER, NOT_ASSESSED])), out=block)
        current = measure_margin(labels, line, um_per_px, **options)
        assert BY_REASSURANCE.index(current.finding) <= BY_REASSURANCE.index(previous.finding)
        if previous.distance_mm is not None:
            assert current.distance_mm <= previous.distance_mm
        previous = current


@pytest.mark.parametrize(("column", "expected"), [(599, Finding.INDETERMINATE), (600, Finding.CLEAR)])
def test_only_unassessed_area_within_the_cut_off_prevents_a_clear_margin(column, expected):
    assert get_finding(LINE, make_tissue((100, 900)), make_labels(NOT_ASSESSED, column)) is expected


@pytest.mark.parametrize(
    ("column", "expected"), [(100, Finding.TOUCHING), (400, Finding.WITHIN_CUT_OFF), (700, Finding.INDETERMINATE)]
)
def test_an_unconfirmed_pixel_size_prevents_clear_and_weakens_no_cancer(column, expected):
    assert get_finding(LINE, make_tissue((100, 900)), make_labels(CANCER, column), scale_confirmed=False) is expected


@pytest.mark.parametrize(
    "line",
    [[(900, 0), (900, 600)], [(0, 600), (0, 0)], [(0, 0), (900, 0)], [(0, 600), (900, 600)], [(901, -50), (901, 650)]],
)
def test_a_line_on_the_image_border_has_the_image_behind_it(line):
    validate_margin(line, SHAPE)
    assert get_finding(line, make_tissue((0, 900))) is Finding.CLEAR


def test_the_distance_from_the_right_border_ends_at_the_edge_of_the_nearest_pixel():
    assert measure_margin(make_labels(CANCER, 630), [(900, 0), (900, 600)], 2.0).distance_mm == 0.5


@pytest.mark.parametrize("value", [CANCER, NOT_ASSESSED])
def test_glass_between_the_line_and_the_tissue_is_no_clearance(value):
    tissue = make_tissue((250, 900))
    assert get_finding(LINE, tissue, make_labels(value, 650)) is Finding.INDETERMINATE
    assert get_finding(LINE, tissue, make_labels(value, 760)) is Finding.CLEAR


def test_glass_between_the_line_and_the_tissue_is_no_depth():
    margin = measure_margin(make_labels(), LINE, 2.0, tissue=make_tissue((250, 700)))
    assert margin.finding is Finding.AT_LEAST
    assert margin.sentence.startswith(("Margin at least 0.89", "Margin at least 0.90"))


def test_a_line_on_glass_far_from_the_tissue_is_not_clear():
    assert get_finding(LINE, make_tissue((700, 1500), shape=(600, 1500))) is Finding.AT_LEAST


def test_a_larger_fragment_across_the_glass_does_not_stand_for_the_specimen():
    assert get_finding(LINE, make_tissue((0, 100), (200, 900))) is Finding.AT_LEAST


def test_a_line_through_the_tissue_needs_the_cut_off_in_view_on_both_sides():
    assert get_finding([(350, 0), (350, 600)], make_tissue((0, 900))) is Finding.AT_LEAST
    assert get_finding([(550, 0), (550, 600)], make_tissue((0, 1100), shape=(600, 1100))) is Finding.CLEAR


def test_a_line_whose_end_runs_along_the_border_with_the_specimen_outside_is_not_clear():
    tissue = make_tissue((100, 1500), shape=(1200, 1500))
    tissue[:50, :] = True
    assert get_finding([(0, 50), (100, 50), (100, 1200)], tissue) is Finding.AT_LEAST


def test_a_curved_line_around_a_round_specimen_is_judged_along_its_normals():
    shape = 1400, 1400
    rows, columns = np.indices(shape) + 0.5
    radii = np.hypot(rows - 700, columns - 700)
    arc = [(700 + 650 * math.cos(angle), 700 + 650 * math.sin(angle)) for angle in np.linspace(0, 1.5 * math.pi, 200)]
    results = [
        measure_margin((radii < radius) * np.uint8(CANCER), arc, 2.0, tissue=radii < 650) for radius in (100, 200)
    ]
    assert [result.finding for result in results] == [Finding.CLEAR, Finding.WITHIN_CUT_OFF]
    assert [result.distance_mm for result in results] == pytest.approx([1.1, 0.9], abs=0.003)


def test_a_short_line_is_not_clear():
    assert get_finding([(100, 280), (100, 320)], make_tissue((100, 900))) is Finding.INDETERMINATE


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([(1000, 0), (1000, 600)], "lies outside the image, which is 900 x 600 px"),
        ([(890, 300), (1500, 320)], "mostly outside"),
        ([(5, 5), (8, 8), (5, 5), (8, 8)], "shorter than 10 px"),
        ([(5, 5), (5, 5)], "two different points"),
        ([(5, 5), (math.nan, 5)], "finite"),
    ],
)
def test_an_unusable_line_is_refused_with_the_reason(points, message):
    with pytest.raises(FrozenReadError, match=message):
        validate_margin(points, SHAPE)


GEOMETRY = {"type": "LineString", "coordinates": [[100, 0], [100, 300], [100.5, 600]]}
FEATURE = {"type": "Feature", "geometry": GEOMETRY, "properties": {"objectType": "annotation"}}
REGION = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}}
RULER = {"type": "Feature", "geometry": {"type": "LineString", "coordinates": [[300, 10], [400, 10]]}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "document",
    [
        GEOMETRY,
        FEATURE,
        [REGION, FEATURE],
        {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": None}, FEATURE, REGION]},
        {"type": "MultiLineString", "coordinates": [[[100, 0, 0], [100, 300, 0]], [[100, 300], [100.5, 600]]]},
    ],
    ids=["geometry", "feature", "list", "collection", "joined"],
)
def test_the_line_is_loaded_from_each_form_of_geojson(tmp_path, document, encoding):
    (tmp_path / "margin.geojson").write_text(json.dumps(document), encoding)
    assert load_margin(tmp_path / "margin.geojson") == ((100, 0), (100, 300), (100.5, 600))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([REGION]), "holds no line"),
        (json.dumps([FEATURE, RULER]), "2 separate lines"),
        ('{"type": "LineString", "coordinates": [[1, 2]]}', "not valid GeoJSON"),
        ('{"type": "LineString", "coordinates": [[1, 2], [NaN, 3]]}', "not valid GeoJSON"),
        ('{"type": "LineString", "coordinates": [[1, 2], ["a", 3]]}', "not valid GeoJSON"),
        (json.dumps(FEATURE)[:-20], "margin.geojson"),
        ("", "margin.geojson"),
    ],
)
def test_a_file_without_exactly_one_valid_line_is_refused(tmp_path, text, message):
    (tmp_path / "margin.geojson").write_text(text)
    with pytest.raises(FrozenReadError, match=message):
        load_margin(tmp_path / "margin.geojson")
