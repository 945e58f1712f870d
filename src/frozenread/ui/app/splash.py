"""The splash screen. It imports no heavy module."""

from qtpy.QtCore import QDeadlineTimer, QEventLoop, Qt
from qtpy.QtWidgets import QApplication, QLabel, QVBoxLayout, QWidget

from frozenread.notices import RESEARCH_USE
from frozenread.ui.widgets.theme import THEMES, load_application_icon

SIZE = (420, 260)
EXPOSURE_TIMEOUT_MS = 500


class Splash(QWidget):
    """Not a QSplashScreen, which under X11 waits a whole second before it shows."""

    def __init__(self) -> None:
        super().__init__(None, Qt.WindowType.SplashScreen)
        theme = THEMES["dark"]
        self.setWindowTitle("Starting FrozenRead")
        self.setStyleSheet(f"background: {theme.panel}; color: {theme.text}")
        layout = QVBoxLayout(self)
        for label in (
            QLabel(pixmap=load_application_icon().pixmap(88)),
            QLabel("<h1>FrozenRead</h1>Starting…"),
            QLabel(RESEARCH_USE, wordWrap=True),
        ):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            layout.addWidget(label)
        self.setFixedSize(*SIZE)
        self.move(self.screen().availableGeometry().center() - self.rect().center())

    def show_now(self) -> None:
        """Return once it is painted, since no event is handled while the window's modules load."""
        self.show()
        deadline = QDeadlineTimer(EXPOSURE_TIMEOUT_MS)
        while not (self.windowHandle().isExposed() or deadline.hasExpired()):
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        self.repaint()
