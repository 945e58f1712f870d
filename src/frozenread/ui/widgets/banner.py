"""The floating banner for errors and notices."""

from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QFrame, QStackedWidget

from frozenread.ui.widgets.controls import make_icon, make_label, make_row, make_tool_button, set_role

NOTICE_MS = 8000
MAX_LINES = 4
INSET = 56
MAX_WIDTH = 900


class Banner(QFrame):
    """Errors add up and stay until dismissed, so that one bad file in a batch is not missed. Notices fade."""

    def __init__(self) -> None:
        super().__init__()
        self._errors: list[str] = []
        self._notice = ""
        self.label = make_label()
        dismiss = QAction(make_icon("mdi6.close"), "Dismiss this message", self)
        dismiss.triggered.connect(self.dismiss)
        self.button = make_tool_button(dismiss)
        layout = make_row(margin=3)
        layout.addSpacing(6)
        layout.addWidget(self.label, 1)
        layout.addWidget(self.button)
        self.setLayout(layout)
        self._notice_timer = QTimer(self, singleShot=True, interval=NOTICE_MS)
        self._notice_timer.timeout.connect(lambda: self.show_message(""))
        self.hide()

    def show_message(self, text: str, error: bool = False) -> None:
        if not error:
            self._notice = text
            if text:
                self._notice_timer.start()
        elif text not in self._errors:
            self._errors.append(text)
        lines = self._errors[-MAX_LINES:]
        if earlier := len(self._errors) - len(lines):
            lines.append(f"And {earlier} more before these.")
        self.label.setText("\n".join(filter(None, [*lines, self._notice])))
        set_role(self, "danger" if self._errors else "notice")
        self.setVisible(bool(self.label.text()))
        self._update_geometry()

    def float_over(self, host: QStackedWidget) -> None:
        self.setParent(host)
        host.installEventFilter(self)
        host.currentChanged.connect(self.raise_)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_geometry()
        return False

    def dismiss(self) -> None:
        self._errors.clear()
        self.show_message("")

    def _update_geometry(self) -> None:
        if host := self.parentWidget():
            width = min(host.width() - 2 * INSET, MAX_WIDTH)
            height = min(self.heightForWidth(width), host.height() // 2)
            self.setGeometry((host.width() - width) // 2, host.height() - height - INSET, width, height)
            self.raise_()
