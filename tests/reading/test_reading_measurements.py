"""Measurements of labels together with their reading."""

from dataclasses import replace

import numpy as np
import pytest

from frozenread import Frame, Reader
from frozenread.frames.practice import load_practice_frame
from frozenread.labels.measurements import measure
from frozenread.reading.decision import decide_reading
from frozenread.reading.measuring import measure_labels
from frozenread.rendering.text import format_findings
from tests.support.readings import make_reading

FRAME = Frame(np.zeros((600, 900, 3), np.uint8), 2.0)
LINE = (100, 0), (100, 600)
EMPTY = np.zeros(FRAME.shape, bool)


def get_finding(reading, **options):
    return measure_labels(np.zeros(FRAME.shape, np.uint8), reading, 2.0, margin=LINE, **options).margin.finding


def make_block(column):
    mask = EMPTY.copy()
    mask[100:200, column : column + 50] = True
    return mask


@pytest.mark.parametrize("reviewed", [False, True])
def test_a_contradicted_or_unconfirmed_pixel_size_prevents_clear_even_after_review(reviewed):
    reading = make_reading(FRAME, EMPTY)
    contradicted = replace(reading, prediction=replace(reading.prediction, estimated_um_per_px=0.8))
    assert get_finding(reading, reviewed=reviewed) == "clear"
    assert get_finding(reading, reviewed=reviewed, scale_confirmed=False) == "indeterminate"
    assert get_finding(contradicted, reviewed=reviewed) == "indeterminate"


def test_the_readings_unassessed_area_counts_until_the_labels_are_reviewed():
    reading = make_reading(FRAME, EMPTY, make_block(300))
    assert [get_finding(reading), get_finding(reading, reviewed=True)] == ["indeterminate", "clear"]


@pytest.mark.parametrize(("column", "expected"), [(300, "indeterminate"), (700, "clear")])
def test_a_review_does_not_apply_to_area_that_was_not_scanned(column, expected):
    assert get_finding(make_reading(FRAME, EMPTY), reviewed=True, coverage=~make_block(column)) == expected


def test_the_reading_and_the_measurements_of_its_mask_give_the_same_figures():
    frame = load_practice_frame()
    reading = Reader().read(frame)
    measurements = measure(reading.labels(), frame.um_per_px, tissue=reading.prediction.tissue)
    assert reading.foci
    assert {replace(focus, confidence=None) for focus in reading.foci} == set(measurements.foci)
    assert reading.cancer_fraction == measurements.cancer_fraction


def test_a_section_is_measured_by_deposit_before_and_after_an_edit():
    frame = Frame(np.zeros((600, 900, 3), np.uint8), 10.0)
    cancer = np.zeros(frame.shape, bool)
    cancer[100:160, 100:130] = cancer[100:160, 150:180] = cancer[400:430, 500:540] = True
    field_reading = make_reading(frame, cancer[::2, ::2])
    prediction = replace(field_reading.prediction, is_section=True)
    reading = decide_reading(prediction, field_reading.rule, frame.shape, 10.0, field_reading.provenance)
    labels = reading.labels()
    unedited = measure_labels(labels, reading, 10.0)
    assert "2 deposits" in unedited.format_cancer_lines()[0]
    assert [focus.diameter_mm for focus in unedited.foci] == pytest.approx([1.0, 0.5], abs=0.01)
    assert f"Largest {unedited.foci[0].diameter_mm:.2f} mm" in format_findings(reading)
    labels[400:430, 500:540], labels[301, 801] = 0, 255
    edited = measure_labels(labels, reading, 10.0)
    assert [focus.diameter_mm for focus in edited.foci] == pytest.approx([unedited.foci[0].diameter_mm, 0.01414], 1e-3)
