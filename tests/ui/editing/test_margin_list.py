"""Several margins in the window."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from tests.support.window import drag_mouse, make_frame, press_keys, process_events, show_frame


@pytest.fixture
def field(qtbot, window):
    """A focus that lies 2 mm from the first margin and 0.5 mm from the second."""
    field = show_frame(qtbot, window, make_frame((250, 120, 50, 60), um_per_px=10.0))
    press_keys(window, "K")
    for x in (50, 350):
        drag_mouse(window.services.labels_pane, (x, 5), (x, 150), (x, 295))
    process_events(qtbot, window)
    return field


def type_name(row, name):
    row.name.setFocus()
    row.name.selectAll()
    QTest.keyClicks(row.name, name)


def get_names(field):
    return [margin.name for margin in field.get_annotation().margins]


def test_each_drawn_margin_has_a_row_with_its_own_finding(window, field):
    first, second = window.measurements.margins.rows
    assert "within the 1 mm cut-off" not in first.finding.text()
    assert "within the 1 mm cut-off" in second.finding.text()
    assert window.measurements.margins.headline.text() == f"Margin 2: {second.finding.text()}"
    distances_mm = [margin.distance_mm for margin in window.measurements.measurements.margins]
    assert distances_mm == pytest.approx([2, 0.5], abs=0.02)


def test_a_typed_name_is_stored_and_triggers_no_tool(qtbot, window, field):
    row = window.measurements.margins.rows[1]
    type_name(row, "bare area")
    QTest.keyClick(row.name, Qt.Key.Key_Return)
    process_events(qtbot, window)
    assert get_names(field) == ["Margin", "bare area"]
    assert window.editing.canvas.tool.name == "MARGIN"
    press_keys(window, "Ctrl+Z")
    assert [row.name.text() for row in window.measurements.margins.rows] == ["Margin", "Margin 2"]


def test_a_name_that_is_being_typed_stays_with_its_image_when_another_is_shown(qtbot, window, field):
    type_name(window.measurements.margins.rows[0], "Hilar")
    other = show_frame(qtbot, window, make_frame())
    assert (get_names(field), get_names(other)) == (["Hilar", "Margin 2"], [])
    assert window.measurements.margins.rows == []


def test_a_margin_is_removed_by_its_button_and_restored_by_undo(qtbot, window, field):
    QTest.mouseClick(window.measurements.margins.rows[1].remove_button, Qt.MouseButton.LeftButton)
    process_events(qtbot, window)
    assert window.measurements.measurements.margin.distance_mm == pytest.approx(2, abs=0.02)
    press_keys(window, "Ctrl+Z")
    assert get_names(field) == ["Margin", "Margin 2"]
