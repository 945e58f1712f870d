"""The gallery of deposits, their review by key, and the margin distance that follows it."""

from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtTest import QTest

from frozenread.labels.annotation import Decision
from frozenread.labels.margin import Finding
from frozenread.models.manifest import Grading
from frozenread.reading.decision import decide_reading
from frozenread.reading.result import Verdict
from frozenread.ui.verdict.card import BADGES, POSSIBLE
from tests.support.window import contains_color, make_frame, press_keys, process_events, show_frame

ALARM_COLOR = QColor(BADGES[Verdict.SUSPICIOUS].background).getRgb()[:3]
POSSIBLE_COLOR = QColor(POSSIBLE.background).getRgb()[:3]
LARGE_GLANDS = (250, 100, 40, 60), (300, 100, 40, 60)
"""One deposit at 10 µm/px: two foci that are 0.1 mm apart, and 2.5 mm from the left border."""
SMALL_GLAND = 50, 200, 10, 10
UNDECIDED, ACCEPTED, REJECTED = Decision


def show_graded(qtbot, window, *boxes):
    """Show an image whose deposits are likely from a weighted area of 0.1 mm²."""
    field = show_frame(qtbot, window, make_frame(*boxes, um_per_px=10.0))
    reading = field.reading
    rule = replace(reading.rule, grading=Grading(midpoint_um2=1e5, slope=1, likely_um2=1e5))
    field.accept_reading(decide_reading(reading.prediction, rule, field.shape, 10.0, reading.provenance))
    process_events(qtbot, window)
    return field


def press_and_wait(qtbot, window, *keys):
    for key in keys:
        press_keys(window, key)
    process_events(qtbot, window)


def test_one_key_decides_every_focus_of_a_deposit_and_undo_reverts_it(qtbot, window):
    annotation = show_graded(qtbot, window, *LARGE_GLANDS, SMALL_GLAND).get_annotation()
    assert [window.deposits.items.item(row).text() for row in range(2)] == ["1.08 mm", "0.14 mm"]
    press_and_wait(qtbot, window, "N", "J", "N", "Y")
    assert window.deposits.decisions == [REJECTED, ACCEPTED]
    assert (window.deposits.items.currentRow(), window.deposits.summary.text()) == (1, "all decided")
    assert np.count_nonzero(annotation.to_array()) == 10 * 10
    press_and_wait(qtbot, window, "Ctrl+Z", "Ctrl+Z")
    assert window.deposits.decisions == [UNDECIDED, UNDECIDED]


def test_the_margin_distance_follows_the_deposits_that_were_not_rejected(qtbot, window):
    show_graded(qtbot, window, *LARGE_GLANDS, SMALL_GLAND).get_annotation().add_margin([(0, 0), (0, 300)])

    def get_margin(*keys):
        press_and_wait(qtbot, window, *keys)
        margin = window.measurements.measurements.margin
        return margin.finding, margin.distance_mm

    assert get_margin() == (Finding.WITHIN_CUT_OFF, 0.5)
    items = window.deposits.items
    QTest.mouseClick(items.viewport(), Qt.MouseButton.LeftButton, pos=items.visualItemRect(items.item(1)).center())
    assert get_margin("J") == (Finding.INDETERMINATE, 2.5)
    assert get_margin("Ctrl+Return") == (Finding.CLEAR, 2.5)
    assert get_margin("Y") == (Finding.WITHIN_CUT_OFF, 0.5)


@pytest.mark.parametrize(("boxes", "is_likely"), [(LARGE_GLANDS, True), ((SMALL_GLAND,), False)])
def test_only_a_likely_deposit_has_the_alarm_color_and_neither_grade_is_negative(qtbot, window, boxes, is_likely):
    assert show_graded(qtbot, window, *boxes).verdict is Verdict.SUSPICIOUS
    for widget in (window.verdict, window.deposits, window.strip):
        assert contains_color(widget, ALARM_COLOR) == is_likely
        assert contains_color(widget, POSSIBLE_COLOR) != is_likely


def test_the_gallery_is_empty_until_the_first_call_and_for_a_study_reader(qtbot, open_window):
    window = open_window(read_first=True)
    show_graded(qtbot, window, *LARGE_GLANDS)
    assert window.deposits.items.count() == 0
    press_and_wait(qtbot, window, "Ctrl+1")
    assert window.deposits.items.count() == 1
    window.services.state.set_annotator("Dr A")
    assert (window.deposits.items.count(), window.deposits.isVisible()) == (0, False)
