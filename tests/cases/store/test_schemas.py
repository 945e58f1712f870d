"""The stored form of measurements."""

import json

import pytest

from frozenread.cases.image import ImageRecord
from frozenread.cases.records import Finding
from frozenread.cases.store.schemas.image import decode_field_record, encode_field_record
from frozenread.cases.store.schemas.measurements import decode_measurements, encode_measurements

RELEASED_RECORD = {
    "name": "a.png",
    "shape": [20, 30],
    "um_per_px": 0.5,
    "objective": None,
    "synthetic": False,
    "first_call": None,
    "seen": True,
    "added": "2026-05-01T10:00:00+00:00",
    "id": "abc",
}


def test_every_attribute_survives_json():
    record = ImageRecord(
        "a.png",
        (20, 30),
        0.5,
        "20×",
        True,
        Finding.POSITIVE,
        True,
        scale_confirmed=False,
        scale_overrides_estimate=True,
    )
    assert decode_field_record(json.loads(json.dumps(encode_field_record(record)))) == record


@pytest.mark.parametrize(
    ("um_per_px", "objective", "expected"), [(0.5, None, True), (1.0, None, False), (1.0, "10×", True)]
)
def test_released_record_is_unconfirmed_only_at_the_placeholder_size(um_per_px, objective, expected):
    record = decode_field_record(RELEASED_RECORD | {"um_per_px": um_per_px, "objective": objective})
    assert record.scale_confirmed is expected


RECORD = {
    "um_per_px": 2.0,
    "cancer_mm2": 0.02,
    "cancer_share": 0.01,
    "foci": [{"x": 4, "y": 1, "width": 5, "height": 9, "area_mm2": 0.02, "diameter_mm": 0.22, "confidence": None}],
    "rulers": [[[0.0, 0.0], [30.0, 40.0]]],
    "margin": {
        "finding": "within_cut_off",
        "sentence": "Cancer is 0.62 mm from the margin, within the 1 mm cut-off.",
        "distance_mm": 0.62,
        "shortest": [[410.0, 100.5], [100.0, 100.5]],
        "cut_off_mm": 1.0,
    },
    "incomplete": True,
}


def test_a_released_record_gets_a_list_of_one_margin():
    expected = {key: value for key, value in RECORD.items() if key != "margin"} | {"is_grouped": False}
    expected["margins"] = [RECORD["margin"] | {"name": "Margin", "unassessed_stretches": []}]
    assert json.loads(json.dumps(encode_measurements(decode_measurements(RECORD)))) == expected


def test_named_margins_survive_decoding_and_encoding():
    record = {key: value for key, value in RECORD.items() if key != "margin"} | {"is_grouped": True}
    stretches = [[[100.0, 0.0], [100.0, 50.0]]]
    record["margins"] = [RECORD["margin"] | {"name": name, "unassessed_stretches": stretches} for name in "AB"]
    assert json.loads(json.dumps(encode_measurements(decode_measurements(record)))) == record


@pytest.mark.parametrize("damage", [{"foci": [{}]}, {"rulers": [[1, 2]]}, {"cancer_mm2": "wide"}])
def test_a_malformed_record_is_refused(damage):
    with pytest.raises((KeyError, TypeError, ValueError)):
        decode_measurements(RECORD | damage)
