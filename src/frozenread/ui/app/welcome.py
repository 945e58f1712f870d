"""The page of an empty window, and the offer of read-first mode."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QFrame, QLabel, QPushButton

from frozenread.settings import Settings
from frozenread.ui.widgets.controls import make_column, make_label, make_row
from frozenread.ui.widgets.theme import load_application_icon

READ_FIRST = "Keep the map and every verdict hidden until you have given your own call on the field"


class Welcome(QFrame):
    def __init__(self, open_frames: QAction, practice: QAction) -> None:
        super().__init__()
        self.setProperty("role", "card")
        logo = QLabel()
        logo.setPixmap(load_application_icon().pixmap(88))
        labels = [
            logo,
            make_label("Drop an H&E frame or slide here", "title"),
            make_label("Or paste one, or choose a watched folder or the camera at the top right.", "muted"),
        ]
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.open, self.practice = (
            _make_button("Open frames…", open_frames),
            _make_button("Try the practice frame", practice),
        )
        self.open.setProperty("role", "primary")
        self.setLayout(
            make_column(None, *labels, make_row(None, self.open, self.practice, None), None, margin=20, gap=14)
        )


class ReadFirstOffer(QFrame):
    """Shown until it is answered. It is no dialog, because a surgeon may already be waiting."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self.setProperty("role", "notice")
        self.accept, self.decline = QPushButton("Read first"), QPushButton("Show the map at once")
        self.accept.setProperty("role", "primary")
        for button, answer in ((self.accept, True), (self.decline, False)):
            button.setToolTip("You can change this at any time in the View menu")
            button.clicked.connect(lambda _=False, answer=answer: setattr(settings, "read_first", answer))
        layout = make_row(margin=6)
        layout.addWidget(make_label(f"{READ_FIRST}? The second reader then cannot sway you."), 1)
        layout.addLayout(make_row(self.accept, self.decline))
        self.setLayout(layout)
        settings.events.read_first.connect(self._update_visibility)
        self._update_visibility()

    def _update_visibility(self) -> None:
        self.setHidden(self._settings.read_first is not None)


def _make_button(text: str, action: QAction) -> QPushButton:
    button = QPushButton(text)
    button.setToolTip(action.toolTip())
    button.setMinimumHeight(34)
    button.clicked.connect(action.trigger)
    return button
