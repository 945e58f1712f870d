import threading
from dataclasses import replace

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from frozenread.frames.frame import Frame
from frozenread.ui.research import patch_overlays as overlays
from tests.support.stained import make_nuclei_image
from tests.support.window import TIMEOUT_MS, grab_pixels, map_to_widget, press_keys, process_events, show_frame

PIXELS, _ = make_nuclei_image([[None, 12, 30]], 1)
FRAME = Frame(np.maximum(PIXELS, np.array([100, 0, 0], np.uint8)), 1, "field")
"""Nothing in it is dark enough for `StubReader` to outline."""
GLASS, NUCLEUS, BETWEEN, SPARSE = (100, 100), (276, 54), (282, 60), (600, 100)


def get_color_at(window, x, y):
    pane = window.services.map_pane
    position = pane.canvas.mapTo(pane, map_to_widget(pane, x, y))
    return grab_pixels(pane)[position.y(), position.x()].astype(int)


def is_green(window, x, y):
    red, green, blue = get_color_at(window, x, y)
    return green > max(red, blue)


def toggle_overlays(qtbot, window, *keys):
    for key in keys:
        press_keys(window, key)
    process_events(qtbot, window)


def type_into(qtbot, window, box, text):
    QTest.mouseClick(box.lineEdit(), Qt.MouseButton.LeftButton)
    box.selectAll()
    QTest.keyClicks(box, text)
    process_events(qtbot, window)
    return [patch.x for patch in window.patches.coverage.selection.selected]


def test_each_overlay_shows_under_research_and_the_thresholds_move_the_choice(qtbot, window):
    field, panel = show_frame(qtbot, window, FRAME), window.patches
    reading = field.reading
    toggle_overlays(qtbot, window, "Ctrl+7", "F8")
    assert panel.analysis is None and panel.isVisible()

    toggle_overlays(qtbot, window, "Ctrl+7")
    assert is_green(window, *NUCLEUS) and not is_green(window, *BETWEEN)
    toggle_overlays(qtbot, window, "Ctrl+7", "Ctrl+8")
    assert is_green(window, *BETWEEN) and not is_green(window, *SPARSE)
    toggle_overlays(qtbot, window, "Ctrl+8", "Ctrl+9")
    assert get_color_at(window, *GLASS).max() < 150 and get_color_at(window, *BETWEEN).max() > 200
    assert panel.note.text() == "Patches chosen: 2 of 5."

    assert type_into(qtbot, window, panel.min_nuclei, "2") == [210, 315, 420]
    assert type_into(qtbot, window, panel.max_glass, "60") == [105, 210, 315, 420]
    assert type_into(qtbot, window, panel.min_nuclei, "90") == [210]
    assert "densest" in panel.note.text() and field.reading is reading

    toggle_overlays(qtbot, window, "Return", "F8")
    assert get_color_at(window, *GLASS).min() == 255


def test_findings_belong_to_their_frame_and_hide_with_the_map(qtbot, open_window, monkeypatch):
    window = open_window(research=True)
    panel, entered, gate, map_tissue = window.patches, threading.Event(), threading.Event(), overlays.map_tissue

    def compute_when_released(*arguments):
        entered.set()
        gate.wait(TIMEOUT_MS / 1000)
        return map_tissue(*arguments)

    monkeypatch.setattr(overlays, "map_tissue", compute_when_released)
    show_frame(qtbot, window, FRAME)
    press_keys(window, "Ctrl+7")
    qtbot.waitUntil(entered.is_set, timeout=TIMEOUT_MS)
    window.services.add_frame(replace(FRAME, um_per_px=None))
    gate.set()
    process_events(qtbot, window)
    assert panel.analysis is None and "not known" in panel.note.text()

    show_frame(qtbot, window, Frame(np.full((80, 90, 3), 255, np.uint8), 1))
    assert panel.analysis.tissue.shape == (80, 90) and "No tissue" in panel.note.text()
    show_frame(qtbot, window, replace(FRAME, um_per_px=8))
    assert panel.analysis is None and "higher power" in panel.note.text()
    toggle_overlays(qtbot, window, "F7")
    show_frame(qtbot, window, FRAME)
    assert panel.analysis is None and "Hidden" in panel.note.text()
