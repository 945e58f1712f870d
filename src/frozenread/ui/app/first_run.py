"""The research-use notice and the short set-up of the first start."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QPushButton, QWidget

from frozenread.notices import RESEARCH_USE
from frozenread.ui.dialogs.files import choose_directory
from frozenread.ui.microscope.bar import MicroscopeBar
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row, wrap_layout

NOTICE = (
    f"{RESEARCH_USE} Its bundled model looks for colorectal adenocarcinoma. It learned from paraffin sections and has "
    "not been validated on frozen liver. It can miss cancer, and it speaks of one field, never of the specimen."
)
SOURCE = "FrozenRead can read each picture that the camera's software saves, or a live picture as the slide moves."
OBJECTIVES = (
    "Millimetres need the size of a pixel. Unless your camera's files state it, calibrate each objective once: "
    "type the size, or draw a line on a picture of a stage micrometer."
)


class FirstRun(QFrame):
    """A step-by-step strip above the panes. It is not modal, because a surgeon may already be waiting."""

    def __init__(self, services: AppServices, microscope: MicroscopeBar) -> None:
        super().__init__()
        self._services, self._microscope = services, microscope
        self.setProperty("role", "notice")
        self.heading, self.text = make_label(role="heading", wrap=False), make_label()
        self.understood = _make_button("I understand", self._accept_notice, primary=True)
        self.directory = _make_button("The camera's folder…", self._watch_directory, primary=True)
        self.live = QPushButton("A camera or the screen")
        self.live.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.live.setMenu(microscope.sources)
        self.files = _make_button("Files that I open", self._ask_objectives)
        self.calibrate = _make_button("Calibrate an objective…", microscope.objectives.open_calibration, primary=True)
        self.done = _make_button("Finish", self._finish_setup)
        self._notice, self._source, self._objectives = self._steps = [
            wrap_layout(make_row(*buttons))
            for buttons in ([self.understood], [self.directory, self.live, self.files], [self.calibrate, self.done])
        ]
        self.setLayout(make_column(make_row(self.heading, None, *self._steps), self.text, margin=6, gap=2))
        self.hide()
        microscope.live.toggled.connect(self._on_live_toggled)
        microscope.calibrations.changed.connect(self._on_calibrated)
        services.commands.add_command(
            "Set up the source and objectives", self._ask_source, category="Microscope", menu="Microscope/setup"
        )

    def show_next_step(self) -> None:
        """Show the first step that this user has not answered, if any."""
        settings = self._services.settings
        if not settings.research_use_accepted:
            self._show_step(self._notice, "Before you begin", NOTICE)
        elif not settings.set_up_offered:
            self._ask_source()
        else:
            self.hide()

    def _show_step(self, step: QWidget, heading: str, text: str) -> None:
        self.heading.setText(heading)
        self.text.setText(text)
        for each in self._steps:
            each.setVisible(each is step)
        self.show()

    def _accept_notice(self) -> None:
        self._services.settings.research_use_accepted = True
        self.show_next_step()

    def _ask_source(self) -> None:
        self._show_step(self._source, "Set-up, 1 of 2: your source of frames", SOURCE)

    def _watch_directory(self) -> None:
        if directory := choose_directory(self._services):
            self._microscope.notice.start(directory)
            self._ask_objectives()

    def _on_live_toggled(self) -> None:
        if self._source.isVisible() and self._microscope.live.running:
            self._ask_objectives()

    def _ask_objectives(self) -> None:
        known = ", ".join(self._microscope.calibrations.objectives) or "none yet"
        self._show_step(self._objectives, "Set-up, 2 of 2: your objectives", f"{OBJECTIVES} Calibrated: {known}.")

    def _on_calibrated(self) -> None:
        if self._objectives.isVisible():
            self._ask_objectives()

    def _finish_setup(self) -> None:
        self._services.settings.set_up_offered = True
        self.show_next_step()


def _make_button(text: str, clicked: Callable[[], object], primary: bool = False) -> QPushButton:
    button = QPushButton(text)
    button.setProperty("role", "primary" if primary else None)
    # With the focus after a click, it would pass it to the next step's button, for the space bar to press.
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    button.clicked.connect(lambda: clicked())
    return button
