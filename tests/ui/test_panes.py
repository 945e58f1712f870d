"""Seeing why: the map's styles, the foci, the camera, and the research tools."""

from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from frozenread.frames.frame import Frame
from frozenread.reading.decision import apply_threshold
from frozenread.rendering.overlay import CANCER_COLOR
from tests.support.readings import make_reading
from tests.support.window import (
    LIVER,
    TIMEOUT_MS,
    TUMOUR,
    contains_color,
    drag_mouse,
    grab_pixels,
    make_frame,
    map_to_widget,
    press_keys,
    process_events,
    show_frame,
)


def get_color_at(pane, x, y):
    position = map_to_widget(pane, x, y)
    return tuple(grab_pixels(pane.canvas)[position.y(), position.x()].tolist())


def set_view_levels(field, frame, levels):
    """A reading in which each view is sure to its own level of the block from (200, 100) to (300, 200)."""
    reading = make_reading(frame, np.zeros(frame.shape, bool))
    views = reading.prediction.probabilities.copy()
    views[:, 100:200, 200:300] = np.reshape(levels, (3, 1, 1))
    field.accept_reading(
        apply_threshold(replace(reading, prediction=replace(reading.prediction, probabilities=views)), 0.5)
    )


def test_each_style_draws_the_map_its_own_way_and_a_held_key_hides_it(qtbot, window):
    show_frame(qtbot, window, make_frame((50, 60, 80, 40)))
    pane = window.services.map_pane
    inside = {}
    for key in "2341":
        press_keys(window, key)
        inside[key] = get_color_at(pane, 90, 80)
    assert inside["1"] == inside["4"] == TUMOUR and len({TUMOUR, inside["2"], inside["3"]}) == 3

    pane.canvas.setFocus()
    QTest.keyPress(pane.canvas, Qt.Key.Key_H)
    assert not contains_color(window.panes, CANCER_COLOR) and contains_color(window.panes, TUMOUR)
    QTest.keyRelease(pane.canvas, Qt.Key.Key_H)
    assert contains_color(pane.canvas, CANCER_COLOR)


def test_the_deposits_are_visited_most_suspicious_first_in_both_panes(qtbot, window):
    show_frame(qtbot, window, make_frame((20, 20, 21, 21), (300, 200, 61, 41), (150, 100, 31, 31), um_per_px=10.0))
    for key, (x, y) in [
        ("N", (330, 220)),
        ("N", (165, 115)),
        ("N", (30, 30)),
        ("N", (330, 220)),
        ("Shift+N", (30, 30)),
    ]:
        press_keys(window, key)
        for pane in (window.services.map_pane, window.services.labels_pane):
            assert (map_to_widget(pane, x, y) - pane.canvas.rect().center()).manhattanLength() <= 3
            assert get_color_at(pane, x, y) == TUMOUR


def test_the_panes_move_together_and_naparis_keys_do_nothing(qtbot, window):
    show_frame(qtbot, window, make_frame((50, 60, 80, 40)))
    left, right = window.services.map_pane, window.services.labels_pane
    whole = left.viewport.zoom
    wheel = QWheelEvent(
        *(QPointF(100, 200), QPointF(), QPoint(), QPoint(0, 360)),
        *(Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False),
    )
    QApplication.sendEvent(right.canvas, wheel)
    qtbot.waitUntil(lambda: left.viewport.zoom > 1.1 * whole, timeout=TIMEOUT_MS)
    before = map_to_widget(right, 90, 80)
    drag_mouse(left, (150, 150), (170, 160), (190, 170))
    qtbot.waitUntil(lambda: map_to_widget(right, 90, 80).x() > before.x() + 20, timeout=TIMEOUT_MS)
    assert (map_to_widget(left, 90, 80) - map_to_widget(right, 90, 80)).manhattanLength() <= 1
    assert get_color_at(right, 90, 80) == get_color_at(left, 90, 80) == TUMOUR

    layers = list(right.viewer.layers)
    right.canvas.setFocus()
    for key in ("Ctrl+Y", "Ctrl+G", "Ctrl+Backspace", "Delete", "0"):
        press_keys(window, key)
    assert right.viewer.dims.ndisplay == 2 and not right.viewer.canvas.grid.enabled
    assert list(right.viewer.layers) == layers
    assert left.viewport.zoom == pytest.approx(whole, rel=0.01)


def test_either_pane_can_take_the_whole_room(qtbot, window):
    show_frame(qtbot, window, make_frame((50, 60, 80, 40)))
    left, right = window.services.map_pane, window.services.labels_pane
    shared, shared_width = left.viewport.zoom, left.canvas.width()
    for key, large, hidden in (("F", left, right), ("Shift+F", right, left)):
        press_keys(window, key)
        process_events(qtbot, window)
        qtbot.waitUntil(
            lambda large=large: large.viewport.frame.height() == pytest.approx(large.canvas.height()),
            timeout=TIMEOUT_MS,
        )
        assert large.canvas.width() >= 2 * shared_width
        assert not hidden.isVisible() and get_color_at(large, 90, 80) == TUMOUR
    press_keys(window, "Shift+F")
    qtbot.waitUntil(lambda: left.viewport.zoom == pytest.approx(shared, rel=0.01), timeout=TIMEOUT_MS)
    assert get_color_at(left, 90, 80) == get_color_at(right, 90, 80) == TUMOUR


def test_a_large_frame_rings_a_tiny_focus_and_shows_single_pixels_close_up(qtbot, window):
    pixels = np.full((600, 9000, 3), LIVER, np.uint8)
    pixels[300, 7000] = TUMOUR
    show_frame(qtbot, window, Frame(pixels, 1.0))
    pane = window.services.map_pane
    assert contains_color(pane.canvas, CANCER_COLOR, tolerance=40)
    press_keys(window, "N")
    for _ in range(7):
        press_keys(window, "+")
    qtbot.waitUntil(lambda: get_color_at(pane, 7000, 300) == pytest.approx(TUMOUR, abs=12), timeout=TIMEOUT_MS)


def test_sensitivity_votes_again_without_reading_and_is_shown_and_recorded(qtbot, open_window, reader):
    window = open_window()
    frame = make_frame()
    field = show_frame(qtbot, window, frame)
    set_view_levels(field, frame, (120, 120, 120))
    press_keys(window, "Ctrl+Up")
    process_events(qtbot, window)
    assert not window.research.isVisible() and not window.services.state.reading.adjusted

    press_keys(window, "F8")
    press_keys(window, "Ctrl+Up")
    process_events(qtbot, window)
    assert window.verdict.verdict.text() == "Suspicious" and len(reader.scales) == 1
    window.close()
    window = open_window(research=False)
    process_events(qtbot, window)
    assert "threshold 0.45, not 0.50" in window.verdict.cautions.text()

    press_keys(window, "F8")
    press_keys(window, "Ctrl+0")
    qtbot.waitUntil(lambda: not window.services.state.field.reading.adjusted, timeout=TIMEOUT_MS)
    assert not window.services.state.reading.foci and not window.verdict.cautions.isVisible()


def test_each_view_shows_its_own_image_and_map_and_a_lone_vote_shows_as_abstention(qtbot, open_window):
    window = open_window(research=True)
    frame = make_frame()
    set_view_levels(show_frame(qtbot, window, frame), frame, (10, 230, 10))
    pane = window.services.map_pane
    press_keys(window, "4")
    assert get_color_at(pane, 250, 150) != LIVER == get_color_at(pane, 100, 150)

    seen = []
    for _ in range(4):
        press_keys(window, "F6")
        process_events(qtbot, window)
        seen.append((pane.title.text(), get_color_at(pane, 100, 150), contains_color(pane.canvas, CANCER_COLOR)))
    assert seen == [
        ("As stained", LIVER, False),
        ("Normalised 1", (112, 75, 100), True),
        ("Normalised 2", (30, 105, 55), False),
        ("Second reader", LIVER, False),
    ]


def test_neither_the_wheel_nor_the_arrows_after_a_click_change_the_sensitivity(qtbot, open_window):
    window = open_window(research=True)
    show_frame(qtbot, window, make_frame((100, 100, 60, 40)))
    slider = window.research.sensitivity
    before, middle = slider.value(), slider.rect().center()
    QTest.mouseClick(slider, Qt.MouseButton.LeftButton, pos=middle)
    press_keys(window, "Down")
    QTest.wheelEvent(window.windowHandle(), slider.mapTo(window, middle), QPoint(0, -120))
    process_events(qtbot, window)
    assert slider.value() == before and not window.services.state.reading.adjusted
