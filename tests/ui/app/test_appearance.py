"""The window as a whole: it fits, explains itself, and can be read in either theme."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QSlider,
    QWidget,
)

from frozenread.cases.records import Details
from frozenread.ui.commands import ShortcutDialog
from frozenread.ui.verdict.card import BADGES, HIDDEN, POSSIBLE
from frozenread.ui.widgets.theme import THEMES
from tests.support.window import grab_pixels, make_frame, press_keys, show_frame

MAXIMISED = (1366, 697)
"""A 1366 x 768 screen, less Windows' title bar and task bar."""
CONTROLS = (QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QSlider)


@pytest.fixture
def populated_window(qtbot, open_window):
    """Two cases with long names, and every panel on show."""
    window = open_window(research=True, read_first=None)
    window.resize(*MAXIMISED)
    for accession in ("27-0142 O'Brien <b>=SUM(A1) ../Čačić" * 3, "27-0143"):
        window.services.workspace.new_case(Details(accession, theatre="Theatre 4"))
        show_frame(qtbot, window, make_frame((50, 60, 80, 40), name=accession))
    window.services.show_notification("A long sentence that went wrong. " * 20, error=True)
    QApplication.processEvents()
    return window


def find_visible(window, kinds):
    return [each for each in window.findChildren(QWidget) if isinstance(each, kinds) and each.isVisible()]


def test_everything_fits_a_small_screen_and_every_control_has_a_tooltip(populated_window):
    services = populated_window.services
    needed = populated_window.minimumSizeHint()
    assert needed.width() <= MAXIMISED[0] and needed.height() <= MAXIMISED[1]
    assert populated_window.side.widget().width() <= populated_window.side.viewport().width()
    assert services.map_pane.canvas.size() == services.labels_pane.canvas.size()
    buttons = find_visible(populated_window, QAbstractButton)
    assert [each.text() for each in buttons if each.width() < each.minimumSizeHint().width()] == []
    controls = [each for each in find_visible(populated_window, CONTROLS) if not isinstance(each.parent(), CONTROLS)]
    assert len(controls) > 30
    assert [(type(each), getattr(each, "text", str)()) for each in controls if not each.toolTip()] == []
    assert [
        each.text()
        for each in find_visible(populated_window, QLabel)
        if each.textFormat() != Qt.TextFormat.PlainText and each.text()
    ] == []


def test_the_shortcut_dialog_lists_every_key_and_fits_a_small_screen(window):
    press_keys(window, "F1")
    dialog = window.findChild(ShortcutDialog)
    listed = {label.text() for label in dialog.findChildren(QLabel)}
    keys = {action.shortcut().toString() for action in window.actions()} - {""}
    assert len(keys) > 40 and keys <= listed
    assert dialog.width() <= MAXIMISED[0] and dialog.height() <= MAXIMISED[1]
    with pytest.raises(ValueError, match="key of both"):
        window.services.commands.add_command("Clash", print, "F1", category="Window")


def test_the_theme_changes_at_once_down_to_the_canvas(qtbot, window):
    show_frame(qtbot, window, make_frame())
    for name in ("light", "dark"):
        press_keys(window, "Ctrl+T")
        canvas = QColor(*grab_pixels(window.services.map_pane.canvas)[2, 2].tolist())
        assert canvas.name() == THEMES[name].canvas
        assert QColor(*grab_pixels(window)[-1, 0].tolist()).name() == THEMES[name].window


def compute_contrast(first, second):
    """WCAG 2's ratio."""

    def compute_luminance(name):
        channels = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in QColor(name).getRgbF()[:3]]
        return 0.2126 * channels[0] + 0.7152 * channels[1] + 0.0722 * channels[2]

    darker, lighter = sorted(map(compute_luminance, (first, second)))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("theme", THEMES.values(), ids=THEMES)
def test_text_has_enough_contrast(theme):
    foregrounds = theme.text, theme.muted, theme.warning, theme.danger
    backgrounds = theme.window, theme.panel, theme.raised, theme.selected, theme.warning_ground, theme.danger_ground
    pairs = [(foreground, background) for foreground in foregrounds for background in backgrounds]
    pairs += [
        (theme.on_accent, theme.accent),
        *((badge.foreground, badge.background) for badge in (*BADGES.values(), HIDDEN, POSSIBLE)),
    ]
    assert [pair for pair in pairs if compute_contrast(*pair) < 4.5] == []
