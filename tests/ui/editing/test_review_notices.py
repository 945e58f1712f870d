"""What the window says about provisional measurements, and the actions that resolve them."""

from dataclasses import replace

import numpy as np
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from tests.support.readings import make_reading
from tests.support.window import (
    TIMEOUT_MS,
    click_at,
    drag_mouse,
    drop_files,
    make_frame,
    press_keys,
    process_events,
    show_frame,
)

DISTANT, AT_MARGIN = (340, 40, 40, 40), (30, 200, 60, 40)


def draw_margin(window):
    press_keys(window, "K")
    drag_mouse(window.services.labels_pane, (50, 0), (50, 150), (50, 299))


def get_finding(qtbot, window):
    process_events(qtbot, window)
    return window.measurements.measurements.margin.finding


def click_button(button):
    assert button.isVisible()
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def test_a_dab_while_the_map_is_awaited_is_no_review(qtbot, window, reader):
    reader.gate.clear()
    window.services.add_frame(make_frame(AT_MARGIN, um_per_px=4.0))
    qtbot.waitUntil(reader.entered.is_set, timeout=TIMEOUT_MS)
    QApplication.processEvents()
    press_keys(window, "B")
    click_at(window.services.labels_pane, 380, 20)
    draw_margin(window)
    reader.gate.set()
    assert get_finding(qtbot, window) == "touching"
    assert window.measurements.source.text() == "edited, not reviewed"


def test_the_window_reports_a_later_reading_that_the_review_did_not_cover(qtbot, window):
    field, notices = show_frame(qtbot, window, make_frame(DISTANT, um_per_px=4.0)), window.measurements.notices
    draw_margin(window)
    click_button(notices.accept_button)
    assert (get_finding(qtbot, window), notices.isVisible()) == ("clear", False)
    field.accept_reading(make_reading(field.load_frame(), make_frame(DISTANT, AT_MARGIN).pixels[..., 0] < 100))
    assert get_finding(qtbot, window) == "touching"
    assert "your review did not cover" in notices.review_text.text()
    click_button(notices.keep_button)
    assert (get_finding(qtbot, window), notices.isVisible()) == ("clear", False)


def test_a_placeholder_size_is_confirmed_with_its_button(qtbot, window):
    show_frame(qtbot, window, replace(make_frame(DISTANT, um_per_px=4.0), scale_confirmed=False))
    draw_margin(window)
    press_keys(window, "Ctrl+Return")
    assert get_finding(qtbot, window) == "indeterminate"
    click_button(window.measurements.notices.confirm_scale_button)
    assert get_finding(qtbot, window) == "clear"


def test_a_transparent_hole_near_the_margin_is_not_clear_after_review_or_reopening(qtbot, open_window, tmp_path):
    pixels = np.dstack([make_frame(DISTANT).pixels, np.full((300, 400), 255, np.uint8)])
    pixels[120:180, 100:160, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "stitched.png", dpi=(6350, 6350))  # 4 µm/px
    window = open_window()
    drop_files(window, tmp_path / "stitched.png")
    process_events(qtbot, window)
    draw_margin(window)
    press_keys(window, "Shift+U")
    press_keys(window, "Ctrl+Return")
    assert get_finding(qtbot, window) == "indeterminate"
    window.close()
    reopened = open_window()
    assert get_finding(qtbot, reopened) == "indeterminate"
    assert "not assessed" in reopened.measurements.margins.rows[0].finding.text()
    assert reopened.measurements.notices.coverage_text.isVisible()


def test_a_margin_stroke_mostly_outside_the_image_is_refused_with_the_reason(qtbot, window):
    field = show_frame(qtbot, window, make_frame(DISTANT, shape=(100, 400)))
    press_keys(window, "K")
    drag_mouse(window.services.labels_pane, (50, 5), (50, -40), (300, -40))
    assert field.get_annotation().margins == ()
    assert "outside the image" in window.banner.label.text()
