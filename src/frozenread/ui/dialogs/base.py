"""A read-only table for thousands of rows, and the base class of the application's dialogs."""

from collections.abc import Sequence

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from qtpy.QtWidgets import QDialog, QPushButton, QTableView

from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_label, set_role, show_text

Index = QModelIndex | QPersistentModelIndex
_ROOT_INDEX = QModelIndex()
_SIZE_HINT_ROW_COUNT = 30
_MAX_COLUMN_WIDTH_PT = 260


class _TableModel(QAbstractTableModel):
    heading: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()

    def rowCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(self.heading)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        cell = self.rows[index.row()][index.column()] if role == Qt.ItemDataRole.DisplayRole else None
        return None if cell is None else str(cell)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        is_column_title = (orientation, role) == (Qt.Orientation.Horizontal, Qt.ItemDataRole.DisplayRole)
        return self.heading[section] if is_column_title else None


class Table(QTableView):
    def __init__(self, tip: str) -> None:
        super().__init__()
        self._model = _TableModel(self)
        self.setModel(self._model)
        self.setToolTip(tip)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setHighlightSections(False)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setResizeContentsPrecision(_SIZE_HINT_ROW_COUNT)
        header.setMaximumSectionSize(_MAX_COLUMN_WIDTH_PT)

    def show_rows(self, heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self._model.beginResetModel()
        self._model.heading, self._model.rows = heading, rows
        self._model.endResetModel()
        # The last column takes the rest of the width.
        for column in range(len(heading) - 1):
            self.resizeColumnToContents(column)


class MessageDialog(QDialog):
    """A dialog with its own message line, because it covers the window's banner."""

    def __init__(self, services: AppServices, title: str) -> None:
        super().__init__(services.window)
        self.setWindowTitle(title)
        self.resize(1180, 660)
        self.services = services
        self.is_closed = False
        """True after `done`; callbacks of jobs that finish later must not access the widgets."""
        self.message = make_label()
        self.message.hide()
        self.close_button = self.create_button("Close", "Close this window")
        self.close_button.clicked.connect(self.reject)

    def done(self, result: int) -> None:
        self.is_closed = True
        super().done(result)
        self.deleteLater()

    def create_button(self, text: str, tip: str) -> QPushButton:
        button = QPushButton(text, autoDefault=False)
        button.setToolTip(tip)
        return button

    def show_message(self, text: str, error: bool = False) -> None:
        if not self.is_closed:
            set_role(self.message, "danger" if error else None)
            show_text(self.message, text)
        elif text:
            self.services.show_notification(text, error)

    def show_error(self, error: Exception) -> None:
        self.show_message(str(error), error=True)
