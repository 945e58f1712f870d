"""The application's panes and editing tools in a separate window, on a workspace without cases or a store."""

from napari.qt import QtViewer
from napari.viewer import Viewer
from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QApplication, QMainWindow, QWidget

from frozenread.cases.image import CaseImage
from frozenread.session.workspace import UNASSIGNED, Workspace
from frozenread.settings import Settings
from frozenread.ui.app.status_line import StatusLine
from frozenread.ui.editing.tools import EditingTools
from frozenread.ui.panes import Panes
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, show_text, wrap_layout


class CaselessWorkspace(Workspace):
    """A workspace of unassigned images without a store: the user saves the host's layers instead."""

    def __init__(self) -> None:
        self.open_cases, self.unassigned, self.part_id, self.current = [], [], UNASSIGNED, None

    def set_read_first(self, read_first: bool) -> None:
        """Do nothing, since the host's layers cannot be concealed."""

    def add_plane(self, field: CaseImage) -> None:
        self.unassigned.append(field)
        field.changed.connect(self._emit_field_changed)
        self.changed.emit()

    def remove_plane(self, field: CaseImage) -> None:
        field.set_read_only(True)
        self.unassigned.remove(field)
        self.select_plane(self.current)

    def select_plane(self, field: CaseImage | None) -> None:
        previous, self.current = self.current, field if field in self.unassigned else None
        if self.current is not previous:
            self.current_changed.emit()


class ReviewWindow(QMainWindow):
    """A window, since the tools' keys would clash with napari's in a dock. Closing it only hides it."""

    def __init__(self, workspace: CaselessWorkspace, host: Viewer, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowFlag(Qt.WindowType.Window)
        self.setWindowTitle("FrozenRead review")
        notices: list[str] = []
        self.services = services = AppServices(self, workspace, Settings.load(on_damage=notices.append))
        self.editing, self.panes = EditingTools(services), Panes(services)
        self.error_label = make_label(role="danger")
        self.error_label.hide()
        layout = make_column(self.error_label, self.editing, margin=6)
        layout.addWidget(self.panes, 1)
        self.setCentralWidget(wrap_layout(layout))
        self.status = StatusLine(services)
        self.setStatusBar(self.status)
        services.commands.build_menu_bar(("Edit", "View"))
        services.notified.connect(lambda text, _: show_text(self.error_label, text))
        services.state.image_changed.connect(lambda: self.error_label.hide())
        for notice in notices:
            services.show_notification(notice, error=True)
        self.resize(1100, 600)
        self._host = host
        host.layers.events.removing.connect(self._restore_host_context)

    def _restore_host_context(self) -> None:
        """napari frees a removed layer in whichever OpenGL context drew last; in one of the panes' that crashes it."""
        for widget in QApplication.allWidgets():
            if isinstance(widget, QtViewer) and widget.viewer is self._host:
                widget.canvas.native.makeCurrent()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        event.accept()
