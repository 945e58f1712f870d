"""Proposed margins in the window: none counts until the user confirms it."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from frozenread.frames.frame import Frame
from tests.support.window import drag_mouse, make_frame, press_keys, process_events, show_frame

BLUE_INK = 110, 170, 240
"""Too pale for the stub reader to call it cancer."""


def make_section(ink=None):
    """Tissue from x = 60 to 360 on glass at 10 µm/px, with a focus 0.8 mm from its left edge, which may have `ink`."""
    pixels = np.full((300, 400, 3), 250, np.uint8)
    pixels[30:270, 60:360] = make_frame((140, 130, 40, 40)).pixels[30:270, 60:360]
    if ink:
        pixels[30:270, 60:63] = ink
    return Frame(pixels, 10.0)


def click_button(qtbot, window, button):
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    process_events(qtbot, window)


def test_one_click_confirms_the_inked_edge_and_undo_proposes_it_again(qtbot, window):
    annotation = show_frame(qtbot, window, make_section(BLUE_INK)).get_annotation()
    proposals = window.measurements.proposals
    assert (annotation.margins, window.measurements.measurements.margin) == ((), None)
    assert not proposals.edge_button.isVisible()
    (row,) = proposals.rows
    click_button(qtbot, window, row.confirm_button)
    margin = window.measurements.measurements.margin
    assert (margin.name, margin.distance_mm) == ("Blue ink", pytest.approx(0.8, abs=0.01))
    assert not proposals.isVisible()
    annotation.rename_margin(annotation.margins[0], "Parenchymal")
    assert not proposals.isVisible()
    for key in ("Ctrl+Z", "Ctrl+Z"):
        press_keys(window, key)
    assert [row.label.text() for row in proposals.rows] == ["Blue ink"]
    press_keys(window, "I")
    assert [margin.name for margin in annotation.margins] == ["Blue ink"]


def test_a_drag_corrects_the_proposal(qtbot, window):
    show_frame(qtbot, window, make_section(BLUE_INK))
    press_keys(window, "K")
    drag_mouse(window.services.labels_pane, (60, 150), (80, 150), (100, 150))
    process_events(qtbot, window)
    (margin,) = window.measurements.measurements.margins
    assert (margin.name, margin.distance_mm) == ("Blue ink", pytest.approx(0.4, abs=0.02))


def test_ignored_ink_stays_ignored_and_another_image_gets_its_own_proposal(qtbot, window):
    first = show_frame(qtbot, window, make_section(BLUE_INK))
    proposals = window.measurements.proposals
    click_button(qtbot, window, proposals.rows[0].dismiss_button)
    show_frame(qtbot, window, make_section(BLUE_INK))
    assert len(proposals.rows) == 1
    window.services.workspace.show_field(first)
    process_events(qtbot, window)
    press_keys(window, "I")
    assert (proposals.rows, first.get_annotation().margins) == ([], ())


def test_without_ink_the_edge_is_offered_but_neither_a_key_nor_a_stroke_confirms_it(qtbot, window):
    annotation = show_frame(qtbot, window, make_section()).get_annotation()
    for key in ("I", "K"):
        press_keys(window, key)
    drag_mouse(window.services.labels_pane, (360, 50), (360, 150), (360, 250))
    process_events(qtbot, window)
    assert window.measurements.measurements.margin.distance_mm == pytest.approx(1.8, abs=0.02)
    annotation.undo()
    click_button(qtbot, window, window.measurements.proposals.edge_button)
    margin = window.measurements.measurements.margin
    assert (margin.name, margin.distance_mm) == ("Tissue edge", pytest.approx(0.8, abs=0.01))
