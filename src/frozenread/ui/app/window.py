"""The main window: the layout of its panels, its own commands, and closing."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QResizeEvent
from qtpy.QtWidgets import QMainWindow, QMessageBox, QScrollArea, QStackedWidget, QToolButton, QWidget

from frozenread.cases.image import SIGNED_OUT_MESSAGE
from frozenread.errors import FrozenReadError
from frozenread.notices import RESEARCH_USE
from frozenread.reading.reader import Reader
from frozenread.session.workspace import Workspace
from frozenread.settings import Settings, get_user_directory
from frozenread.ui.app.first_run import FirstRun
from frozenread.ui.app.opening import OpenCommands
from frozenread.ui.app.status_line import StatusLine
from frozenread.ui.app.welcome import READ_FIRST, ReadFirstOffer, Welcome
from frozenread.ui.cases.bar import CaseBar, SaveBanner
from frozenread.ui.cases.commands import CaseCommands
from frozenread.ui.cases.filing import UnassignedPanel
from frozenread.ui.cases.panel import CasePanel
from frozenread.ui.commands import ShortcutDialog
from frozenread.ui.editing.deposit_gallery import DepositGallery
from frozenread.ui.editing.measurement_panel import MeasurementPanel
from frozenread.ui.editing.tools import EditingTools
from frozenread.ui.exports.menus import ExportMenus
from frozenread.ui.exports.readers import ReadersPanel
from frozenread.ui.microscope.bar import MicroscopeBar
from frozenread.ui.panes import Panes
from frozenread.ui.research.patch_panel import PatchPanel
from frozenread.ui.research.views import ResearchPanel
from frozenread.ui.services import AppServices, make_cpu_reader
from frozenread.ui.verdict import strip
from frozenread.ui.verdict.panel import VerdictPanel
from frozenread.ui.widgets.banner import Banner
from frozenread.ui.widgets.controls import GAP, make_column, make_row, make_tool_button, wrap_layout
from frozenread.ui.widgets.theme import THEMES, apply_theme, load_application_icon

INITIAL_SIZE = (1366, 768)
MINIMUM_SIZE = (1276, 600)
WIDE_LAYOUT_WIDTH = 2400
"""From this width on, the tools carry their names and the cards are wider."""
SIDE_WIDTHS = {False: 292, True: 380}


class Window(QMainWindow):
    """The main window on `workspace` and `settings`. `make_reader` loads the model, and tests replace it."""

    def __init__(
        self, workspace: Workspace, settings: Settings, make_reader: Callable[[Path | None], Reader] = make_cpu_reader
    ) -> None:
        apply_theme(THEMES[settings.theme])
        super().__init__()
        self.setWindowTitle("FrozenRead")
        self.setWindowIcon(load_application_icon())
        self.setAcceptDrops(True)
        self.setMinimumSize(*MINIMUM_SIZE)
        self.resize(*INITIAL_SIZE)
        self._make_reader = make_reader
        self._replacement: QWidget | None = None
        self._is_closed = False
        self.services = services = AppServices(self, workspace, settings)
        self._load_model()
        self.banner = Banner()
        services.notified.connect(self.banner.show_message)
        services.state.annotator_changed.connect(self.banner.dismiss)
        services.panes_replaced.connect(self._replace_panes)

        self._add_panels()
        self._add_commands()
        self._lay_out()

        workspace.changed.connect(self._update_page)
        settings.events.theme.connect(self._apply_theme)
        settings.events.research.connect(self._apply_research)
        settings.events.model_directory.connect(self._load_model)
        self._color_canvases()
        self._apply_research()
        self._update_page()
        services.loader.load_current()
        self._pages.setFocus()

    def _add_panels(self) -> None:
        services = self.services
        self.opening = OpenCommands(services)
        self.read_again = services.commands.add_command(
            "Read again", self._read_again, "F5", "mdi6.refresh", category="Frames", menu="File/open"
        )
        self.research_switch = self._add_setting_toggle(
            "research", "Research", "F8", "mdi6.flask-outline", "Show the research tools", "Research/mode"
        )
        self.read_first_switch = self._add_setting_toggle(
            "read_first", "Read first", "F7", "mdi6.eye-off-outline", READ_FIRST, "View/options"
        )
        self.strip = strip.ThumbnailList(services)
        self.panes = Panes(services)
        self.verdict = VerdictPanel(services)
        self.editing = EditingTools(services)
        self.measurements = MeasurementPanel(services, self.editing.canvas)
        self.deposits = DepositGallery(services, self.editing.canvas, self.editing.decisions)
        self.research = ResearchPanel(services, self.panes)
        self.patches = PatchPanel(services)
        self.microscope = MicroscopeBar(services)
        self.verdict.body.addWidget(self.microscope.objectives.offer.create_widget())
        self.cases = CaseCommands(services)
        self.strip.addActions([self.cases.move, self.cases.delete_frame])
        self.case_bar, self.case_panel = CaseBar(services, self.cases), CasePanel(services, self.cases)
        self.unassigned, self.save_banner = UnassignedPanel(services), SaveBanner(services)
        self.exports = ExportMenus(services)
        self.readers = ReadersPanel(services)
        self.first_run = FirstRun(services, self.microscope)
        self.offer = ReadFirstOffer(services.settings)
        self.welcome = Welcome(self.opening.open, self.opening.practice)
        self.status = StatusLine(services)

    def _lay_out(self) -> None:
        self._review = wrap_layout(make_column(self.editing, self.panes, gap=0))
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(self._review)
        self._research = wrap_layout(make_column(self.research, self.patches, self.readers))
        self.side = QScrollArea(widgetResizable=True)
        self.side.setWidget(
            wrap_layout(make_column(self.verdict, self.deposits, self.measurements, self._research, None))
        )
        self.side.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.side.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        icon_only = Qt.ToolButtonStyle.ToolButtonIconOnly
        self._icons = [each for each in self._review.findChildren(QToolButton) if each.toolButtonStyle() == icon_only]
        frames = wrap_layout(make_column(self.strip, self.unassigned))
        frames.setFixedWidth(strip.WIDTH)

        sources = make_row(make_tool_button(self.opening.open, text=True), self.microscope)
        switches = [make_tool_button(action, text=True) for action in (self.read_first_switch, self.research_switch)]
        # The menus share their row, which leaves the next one to the cases' tabs.
        top = make_row(self.menuBar(), None, sources, make_row(*switches, gap=2), gap=16)
        cases = make_row(self.case_bar, make_tool_button(self.exports.report, text=True))
        cases.setStretch(0, 1)
        middle = make_column(self.save_banner, self.first_run, self.offer, self.case_panel, self.microscope.notice)
        middle.addWidget(self._pages, 1)
        # Over the panes and clear of their scale bars: a message that took room would shift the tissue mid-stroke.
        self.banner.float_over(self._pages)
        page = make_column(make_column(top, cases, gap=2), make_row(frames, middle, self.side))
        page.setContentsMargins(GAP, 2, GAP, 0)
        self.setCentralWidget(wrap_layout(page))
        self.setStatusBar(self.status)

    def _add_commands(self) -> None:
        add = partial(self.services.commands.add_command, category="Window")
        add("Light or dark", self._toggle_theme, "Ctrl+T", "mdi6.theme-light-dark", menu="View/options")
        add("Keys", self._show_keys, "F1", "mdi6.keyboard-outline", menu="Help/help")
        add("About FrozenRead", self._show_about, menu="Help/help")
        add("Dismiss the message", self.banner.dismiss, "Shift+Esc")
        add("Quit", self.close, "Ctrl+Q", menu="File/quit")
        self.services.commands.build_menu_bar()

    def _add_setting_toggle(self, setting: str, text: str, key: str, icon: str, tip: str, menu: str) -> QAction:
        settings = self.services.settings
        action = self.services.commands.add_command(
            text, partial(setattr, settings, setting), key, icon, tip, category="Window", menu=menu, checkable=True
        )
        action.setChecked(bool(getattr(settings, setting)))
        settings.events[setting].connect(action.setChecked, max_args=1, check_nargs=False)
        return action

    def _load_model(self) -> None:
        self.services.load_model(self._make_reader)

    def _read_again(self) -> None:
        if field := self.services.state.field:
            if field.is_read_only:
                self.services.show_notification(SIGNED_OUT_MESSAGE, error=True)
                return
            if self.services.scheduler.reader is None:
                self._load_model()
            if self.services.slide_detail.is_missing:
                self.services.slide_detail.reopen_slide()
            self.services.scheduler.queue_field(field)

    def _show_keys(self) -> None:
        ShortcutDialog(self.services.commands, self).show()

    def _show_about(self) -> None:
        about = (
            f"FrozenRead {version('frozenread')}\n\n{RESEARCH_USE}\n\nSettings and logs are in {get_user_directory()}"
        )
        QMessageBox.about(self, "About FrozenRead", about)

    def _toggle_theme(self) -> None:
        settings = self.services.settings
        settings.theme = "light" if settings.theme == "dark" else "dark"

    def _apply_theme(self) -> None:
        apply_theme(THEMES[self.services.settings.theme])
        self._color_canvases()

    def _color_canvases(self) -> None:
        for pane in (self.services.map_pane, self.services.labels_pane):
            pane.viewer.canvas.background_color_override = THEMES[self.services.settings.theme].canvas

    def _apply_research(self) -> None:
        self._research.setVisible(self.services.settings.research)

    def _replace_panes(self, widget: QWidget | None) -> None:
        if widget and self._pages.indexOf(widget) < 0:
            self._pages.addWidget(widget)
        if widget is not self._replacement:
            # Or the focus would pass to whichever button is next, for the space bar to press.
            self._pages.setFocus()
        self._replacement = widget
        self._update_page()

    def _update_page(self) -> None:
        self._pages.setCurrentWidget(
            self._replacement or (self._review if self.services.workspace.current else self.welcome)
        )
        # These describe the image in the panes, and must not be mistaken for results on a live image.
        for widget in (self.side, self.status.facts):
            widget.setVisible(self._replacement is None)

    def resizeEvent(self, event: QResizeEvent) -> None:
        is_wide, styles = self.width() >= WIDE_LAYOUT_WIDTH, Qt.ToolButtonStyle
        self.side.setFixedWidth(SIDE_WIDTHS[is_wide])
        for button in self._icons:
            button.setToolButtonStyle(styles.ToolButtonTextBesideIcon if is_wide else styles.ToolButtonIconOnly)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls() or event.mimeData().hasImage())

    def dropEvent(self, event: QDropEvent) -> None:
        # Never a move, after which the file manager would delete the file.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        if not self.opening.open_mime_data(event.mimeData()):
            self.services.show_notification("Only files on this computer and pictures can be dropped here.", error=True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        # As shortcuts, the arrows would be taken away from lists and number boxes.
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.strip.step_image(1 if event.key() == Qt.Key.Key_Down else -1)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._is_closed:
            return
        services = self.services
        try:
            services.workspace.flush()
            discard = False
        except FrozenReadError as error:
            if not (discard := self._confirm_loss(error)):
                event.ignore()
                return
        self._is_closed = True
        services.closing.emit()
        services.tasks.close()
        services.scheduler.close()
        services.workspace.close(discard=discard)

    def _confirm_loss(self, error: FrozenReadError) -> bool:
        box = QMessageBox(QMessageBox.Icon.Warning, "FrozenRead", f"Some work is not saved. {error}", parent=self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setDefaultButton(box.addButton("Keep working", QMessageBox.ButtonRole.RejectRole))
        lose = box.addButton("Quit and lose it", QMessageBox.ButtonRole.DestructiveRole)
        box.exec()
        return box.clickedButton() is lose
