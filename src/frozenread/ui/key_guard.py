"""Isolation of text boxes and dialogs from the shortcuts and key handlers of their window."""

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QAbstractButton, QApplication, QDialog, QDoubleSpinBox, QWidget

_EXIT_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape)


class KeyGuard(QObject):
    """Confine key presses to the text box or dialog that has the focus.

    Qt offers every key that a text box does not use (Enter, Up, F4, Ctrl+Enter) to the window's shortcuts and then
    to the box's ancestors. Outside dialogs, Enter and Esc leave the box, which enables the shortcuts again.

    Parameters
    ----------
    root : QWidget
        The window or dock whose descendants are guarded, including those created later. It owns the guard.
    """

    def __init__(self, root: QWidget) -> None:
        super().__init__(root)
        self._is_typing = False
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        # An application-wide event filter would call into Python for every paint and mouse event.
        application.focusChanged.connect(self._watch_focus_widget)

    def _watch_focus_widget(self, _previous: QWidget | None, widget: QWidget | None) -> None:
        self._is_typing = False
        if widget is None or not (isinstance(widget.window(), QDialog) or _is_text_box(widget)):
            return
        ancestor: QWidget | None = widget
        while ancestor is not None and ancestor is not self.parent():
            ancestor = ancestor.parentWidget()
        if ancestor is not None:
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and isinstance(watched, QWidget)):
            return False
        is_in_dialog = isinstance(watched.window(), QDialog)
        if event.type() == QEvent.Type.ShortcutOverride:
            # Alt is left to the dialog's own mnemonics.
            if is_in_dialog and event.modifiers() & Qt.KeyboardModifier.AltModifier:
                return False
        elif is_in_dialog:
            return self._is_space_within_text(watched, event)
        else:
            _deliver_key_event(watched, event)
        event.accept()
        return True

    def _is_space_within_text(self, widget: QWidget, event: QKeyEvent) -> bool:
        """Return whether `event` is a space after a letter on a button.

        It would click the button and close the dialog, and the rest of the text would reach the window's shortcuts.
        """
        if event.key() == Qt.Key.Key_Space:
            return self._is_typing and isinstance(widget, QAbstractButton)
        self._is_typing |= event.type() == QEvent.Type.KeyPress and event.text().isalnum()
        return False


def _is_text_box(widget: QWidget) -> bool:
    return widget.testAttribute(Qt.WidgetAttribute.WA_InputMethodEnabled)


def _deliver_key_event(box: QWidget, event: QKeyEvent) -> None:
    """Deliver `event` to `box` alone, without propagation to its ancestors."""
    is_press = event.type() == QEvent.Type.KeyPress
    if is_press and event.key() == Qt.Key.Key_Escape and isinstance(box, QDoubleSpinBox):
        # Discards the typed text, which losing the focus would commit.
        box.setValue(box.value())
    box.event(event)
    if is_press and event.key() in _EXIT_KEYS:
        box.clearFocus()
