"""GeoJSON is checked with shapely, whose GEOS is a port of the JTS library that QuPath validates with."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from shapely.geometry import shape

from frozenread.errors import FrozenReadError
from frozenread.labels.io import geojson
from frozenread.labels.io.class_map import UnknownClassesError
from frozenread.labels.io.files import read_labels
from frozenread.labels.io.geojson import write_geojson

SHAPE = (40, 60)


def parse_ascii_labels(*rows):
    return np.array([[{".": 0, "?": 128, "#": 255}[mark] for mark in row] for row in rows], np.uint8)


def export_features(path, labels):
    write_geojson(path, labels)
    return json.loads(path.read_text())["features"]


def make_feature(left, top, right, bottom, name="Tumor", **properties):
    classification = {"classification": {"name": name, "color": [1, 2, 3]}} if name else {}
    geometry = shapely.box(left, top, right, bottom).__geo_interface__
    return {"type": "Feature", "geometry": geometry, "properties": {**classification, **properties}}


@pytest.fixture
def read_document(tmp_path):
    def read_document(document, class_labels=None, encoding="utf-8"):
        path = tmp_path / "drawn.geojson"
        path.write_text(document if isinstance(document, str) else json.dumps(document), encoding=encoding)
        return read_labels(path, SHAPE, class_labels)

    return read_document


def test_single_pixel_is_a_unit_square_with_qupath_properties(tmp_path):
    (feature,) = export_features(tmp_path / "a.geojson", parse_ascii_labels("...", "..#"))
    assert shape(feature["geometry"]).equals(shapely.box(2, 1, 3, 2))
    assert feature["properties"]["objectType"] == "annotation"
    assert feature["properties"]["classification"] == {"name": "Tumor", "color": [200, 0, 0]}


@pytest.mark.parametrize(
    ("rows", "holes"),
    [
        (("###", "#.#", "###"), [1]),
        (("#.", ".#"), [0, 0]),
        (("##.", "#.#", "###"), [1]),
        (("####", "#.##", "##.#", "####"), [2]),
        (("#####", "#...#", "#.#.#", "#...#", "#####"), [1, 0]),
        (("..", ".."), []),
    ],
)
def test_rings_islands_and_diagonal_touches_are_valid_polygons(tmp_path, rows, holes):
    polygons = [
        shape(feature["geometry"]) for feature in export_features(tmp_path / "a.geojson", parse_ascii_labels(*rows))
    ]
    assert [len(polygon.interiors) for polygon in polygons] == holes
    assert all(polygon.is_valid for polygon in polygons)


def assert_exact(path, labels):
    covered = np.zeros_like(labels)
    y, x = np.indices(labels.shape) + 0.5
    total = 0
    for feature in export_features(path, labels):
        polygon = shape(feature["geometry"])
        assert polygon.is_valid and polygon.exterior.is_ccw
        value = {"Tumor": 255, "Ignore*": 128}[feature["properties"]["classification"]["name"]]
        covered[shapely.contains_xy(polygon, x, y)] = value
        total += polygon.area
    assert total == np.count_nonzero(labels)
    assert np.array_equal(covered, labels)
    assert np.array_equal(read_labels(path, labels.shape), labels)


@settings(max_examples=100)
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.sampled_from([0, 128, 255])))
def test_any_label_image_round_trips_exactly(tmp_path_factory, labels):
    assert_exact(tmp_path_factory.getbasetemp() / "any.geojson", labels)


@pytest.mark.parametrize("fraction", [0.3, 0.5, 0.62, 0.8])
def test_noise_full_of_diagonal_touches_stays_valid(tmp_path, fraction):
    assert_exact(tmp_path / "a.geojson", (np.random.default_rng(0).random(SHAPE) < fraction) * np.uint8(255))


def test_curved_outline_covers_the_pixels_whose_centers_it_contains(read_document):
    ring = shapely.Point(50.3, 20.2).buffer(17.1) - shapely.Point(48, 18.7).buffer(6.2)
    y, x = np.indices(SHAPE) + 0.5
    assert np.array_equal(read_document(ring.__geo_interface__) == 255, shapely.contains_xy(ring, x, y))


@pytest.mark.parametrize(
    "document",
    [
        {"type": "FeatureCollection", "features": [make_feature(5, 10, 15, 30)]},
        [make_feature(5, 10, 15, 30)],
        make_feature(5, 10, 15, 30, None),
        make_feature(5, 10, 15, 30, " TUMOUR "),
        make_feature(5, 10, 15, 30, None, classification={"names": ["Tumor", "Positive"]}),
        make_feature(
            5, 10, 15, 30, None, classification={"name": "Tumor", "colorRGB": -3670016}, object_type="annotation"
        ),
        [
            make_feature(0, 0, 60, 40, "Region*"),
            make_feature(5, 10, 15, 30),
            make_feature(6, 11, 8, 13, "Negative", objectType="cell"),
        ],
        [make_feature(0, 0, 60, 40, "Region*"), make_feature(5, 10, 15, 30, objectType="detection")],
        [make_feature(5, 10, 15, 30), make_feature(0, 0, 60, 40, "Stroma")],
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_forms_that_qupath_exports_give_the_same_labels(read_document, document, encoding):
    expected = np.zeros(SHAPE, np.uint8)
    expected[10:30, 5:15] = 255
    assert np.array_equal(read_document(document, encoding=encoding), expected)


def test_stroma_drawn_inside_a_tumour_is_not_cancer(read_document):
    assert np.count_nonzero(read_document([make_feature(2, 2, 4, 4, "Stroma"), make_feature(0, 0, 10, 10)])) == 96


def test_unknown_class_raises_until_its_label_is_given(read_document):
    document = [make_feature(0, 0, 5, 5, "Metastaza"), make_feature(10, 0, 12, 2, None), make_feature(20, 0, 21, 1)]
    with pytest.raises(UnknownClassesError) as raised:
        read_document(document)
    assert raised.value.classes == ("Metastaza", "Unclassified")
    assert np.count_nonzero(read_document(document, {"Metastaza": 255, "Unclassified": 0})) == 26


LINE = {"type": "LineString", "coordinates": [[0, 0], [5, 5]]}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "not valid JSON at line 1"),
        ({"verdict": "negative"}, "not GeoJSON"),
        ({"type": "Polygon", "coordinates": [[1, 2, 3]]}, "not GeoJSON"),
        ("[" * 100_000, "not GeoJSON"),
        (make_feature(9000, 9000, 9100, 9100), "drawn on another picture"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [NaN, 5], [5, 5]]]}', "not two numbers: .NaN, 5"),
        ({"type": "polygon"}, "type 'polygon'"),
        (LINE, "only lines or points"),
        ([make_feature(0, 0, 5, 5), {**make_feature(0, 0, 1, 1), "geometry": LINE}], "marks Tumor with a line"),
        ({"frozenread": {"format_version": 2}, "features": []}, "newer FrozenRead"),
        ({"frozenread": {"format_version": 1, "height": 20, "width": 30}, "features": []}, "drawn on 30 × 20"),
    ],
    ids=range(11),
)
def test_invalid_file_is_refused_with_its_cause(read_document, document, cause):
    with pytest.raises(FrozenReadError, match=f"^drawn.geojson .*{cause}"):
        read_document(document)


def test_oversized_file_is_refused_before_parsing(read_document, monkeypatch):
    monkeypatch.setattr(geojson, "MAX_MEGABYTES", 0)
    with pytest.raises(FrozenReadError, match="larger than"):
        read_document("not even JSON")
