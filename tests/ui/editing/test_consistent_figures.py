"""The verdict card and the measurements card give one set of figures."""

import re

import numpy as np
import pytest

from tests.support.readings import make_reading
from tests.support.window import click_at, make_frame, press_keys, process_events, show_frame


def show_diagonal_focus(qtbot, window, *, is_mirrored=False):
    """Show a 1.6 x 1.2 mm field whose cancer is two 0.2 mm squares of the model's grid that touch at a corner."""
    field = show_frame(qtbot, window, make_frame(um_per_px=4.0))
    cells = np.zeros((30, 40), bool)
    cells[10:15, 15:20] = cells[15:20, 20:25] = True
    reading = make_reading(field.load_frame(), cells[:, ::-1].copy() if is_mirrored else cells)
    field.accept_reading(reading)
    process_events(qtbot, window)
    return field


def test_both_cards_give_the_same_count_diameter_and_fraction(qtbot, window):
    show_diagonal_focus(qtbot, window)
    assert window.verdict.reason.text() == "2 suspicious foci. Largest 0.27 mm; 4% of the tissue."
    expected = "Cancer: 2 foci, 0.079 mm², 4% of the tissue.\nLongest diameter: 0.27, 0.27 mm."
    assert window.measurements.sizes.text() == expected


def test_both_cards_round_a_small_diameter_alike(qtbot, window):
    show_frame(qtbot, window, make_frame((100, 100, 30, 40)))
    assert "Largest 0.050 mm" in window.verdict.reason.text()
    assert "Longest diameter: 0.050 mm" in window.measurements.sizes.text()


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_an_edit_elsewhere_changes_no_other_focus(qtbot, window, is_mirrored):
    show_diagonal_focus(qtbot, window, is_mirrored=is_mirrored)
    press_keys(window, "B")
    click_at(window.services.labels_pane, 360, 40)
    process_events(qtbot, window)
    text = window.measurements.sizes.text()
    assert "3 foci" in text
    # Interpolation rounds the outer corners by less than one 0.04 mm cell; merged foci would measure 0.57 mm.
    assert float(re.search(r"diameter: ([\d.]+)", text)[1]) == pytest.approx(0.2 * 2**0.5, abs=0.04)
