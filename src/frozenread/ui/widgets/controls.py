"""The labels, buttons, icons and boxes that every panel is made of."""

from html import escape
from typing import cast

import qtawesome
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtGui import QAction, QFocusEvent, QIcon, QWheelEvent
from qtpy.QtWidgets import (
    QBoxLayout,
    QDoubleSpinBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from frozenread.ui.widgets.theme import DISABLED_ICON, ICON

GAP = 6


class NumberBox(QDoubleSpinBox):
    """Typing after a click replaces the number, and the wheel on its way down a column does not change it."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        if event.reason() == Qt.FocusReason.MouseFocusReason:
            # After the click has placed the cursor.
            QTimer.singleShot(0, self.selectAll)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


def make_icon(name: str) -> QIcon:
    """Return the qtawesome icon `name`, in colours that follow the theme."""
    return cast(QIcon, qtawesome.icon(name, color=ICON, color_disabled=DISABLED_ICON))


def make_label(text: str = "", role: str | None = None, *, wrap: bool = True) -> QLabel:
    """Return a label that shows `text` as plain text, never as markup. Each `role` is styled in resources/theme.qss."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setWordWrap(wrap)
    label.setProperty("role", role)
    return label


def show_text(label: QLabel, text: str | None) -> None:
    """Set the `text` of `label`, and hide it if there is none."""
    label.setText(text or "")
    label.setVisible(bool(text))


def escape_tooltip(text: str) -> str:
    """Escape `text` for a tooltip, which Qt would otherwise parse as markup."""
    return f'<p style="white-space: pre-wrap">{escape(text)}</p>'


def set_role(widget: QWidget, role: str | None) -> None:
    """Change the `role` of a visible `widget`, and restyle it."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def make_tool_button(action: QAction, text: bool = False) -> QToolButton:
    """Return a button for `action` that a click does not focus. With `text`, it shows the title beside the icon."""
    button = QToolButton()
    button.setDefaultAction(action)
    button.setIconSize(QSize(20, 20))
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def make_row(*items: QWidget | QLayout | None, margin: int = 0, gap: int = GAP) -> QBoxLayout:
    """Lay out `items` horizontally, with `margin` and `gap` in points. None adds a stretch."""
    return _fill_layout(QHBoxLayout(), items, margin, gap)


def make_column(*items: QWidget | QLayout | None, margin: int = 0, gap: int = GAP) -> QBoxLayout:
    """Lay out `items` vertically, with `margin` and `gap` in points. None adds a stretch."""
    return _fill_layout(QVBoxLayout(), items, margin, gap)


def wrap_layout(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def make_card(*items: QWidget | QLayout | None, role: str = "card") -> QFrame:
    frame = QFrame()
    frame.setProperty("role", role)
    frame.setLayout(make_column(*items, margin=8))
    return frame


def _fill_layout(box: QBoxLayout, items: tuple[QWidget | QLayout | None, ...], margin: int, gap: int) -> QBoxLayout:
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(gap)
    for item in items:
        if item is None:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item)
        else:
            box.addWidget(item)
    return box
