"""The panel of unassigned images, and the dialog that moves images to another case."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QListWidget, QPushButton

from frozenread.cases.image import CaseImage, validate_practice_move
from frozenread.cases.records import format_local_time
from frozenread.errors import FrozenReadError
from frozenread.session.workspace import UNASSIGNED, PartId
from frozenread.ui.dialogs.base import MessageDialog
from frozenread.ui.dialogs.forms import elide_text
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row

NEW_CASE = "A new case"
RENAME_NOTE = "A frame that leaves its case loses its file name, which may name that patient."


class FilingDialog(MessageDialog):
    """Preselects only the current image and no destination, because unassigned images may be of two patients."""

    def __init__(self, services: AppServices, fields: list[CaseImage]) -> None:
        super().__init__(services, "File frames")
        self.resize(820, 380)
        workspace, self._fields = services.workspace, fields
        self.frames = QListWidget()
        self.frames.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.frames.setToolTip("Choose several with Shift or Ctrl, or all with Ctrl+A")
        self.frames.addItems(
            [
                f"{number}  {format_local_time(field.record.added)}  {field.name}"
                for number, field in enumerate(fields, 1)
            ]
        )
        self.frames.setCurrentRow(fields.index(workspace.current) if workspace.current in fields else 0)
        self.destinations = QListWidget()
        self.destinations.setToolTip("The parts of the open cases that are not signed out")
        self._part_ids: list[PartId] = []
        for case in (open_case.case for open_case in workspace.open_cases if not open_case.case.frozen):
            for part in (part for part in case.parts if part.id != fields[0].part_id):
                texts = case.title, case.details.second_identifier, case.details.theatre, case.get_part_title(part.id)
                self.destinations.addItem(" · ".join(elide_text(text, 40) for text in texts if text))
                self._part_ids.append(part.id)
        if fields[0].part_id:
            self.destinations.addItem("The unfiled tray")
            self._part_ids.append(UNASSIGNED)
        self.destinations.addItem(NEW_CASE)
        self.file_button = self.create_button("File", "Move the chosen frames, with their maps and labels")
        self.file_button.setDefault(True)
        self.file_button.clicked.connect(self._move_selected)
        self.close_button.setText("Cancel")
        for each in (self.frames, self.destinations):
            each.itemSelectionChanged.connect(self._update_state)
        lists = make_row(
            make_column(make_label("These frames", "heading"), self.frames),
            make_column(make_label("go to", "heading"), self.destinations),
        )
        notes = [make_label(RENAME_NOTE, "muted")] if fields[0].part_id else []
        self.setLayout(
            make_column(lists, *notes, self.message, make_row(None, self.file_button, self.close_button), margin=10)
        )
        self._update_state()

    def _update_state(self) -> None:
        self.file_button.setEnabled(bool(self.frames.selectedItems() and self.destinations.selectedItems()))

    def _is_case_row(self, row: int) -> bool:
        return row < len(self._part_ids) and self._part_ids[row] is not UNASSIGNED

    def _move_selected(self) -> None:
        workspace, destination_row = self.services.workspace, self.destinations.selectedIndexes()[0].row()
        fields = [self._fields[row] for row in sorted(index.row() for index in self.frames.selectedIndexes())]
        try:
            validate_practice_move(fields, joins_case=self._is_case_row(destination_row))
            part_id = (
                self._part_ids[destination_row]
                if destination_row < len(self._part_ids)
                else workspace.new_case().case.parts[0].id
            )
            workspace.move_field(fields, part_id)
        except FrozenReadError as error:
            self.show_error(error)
        else:
            workspace.show_field(fields[0])
            self.accept()


class UnassignedPanel(QFrame):
    """Shows the number of unassigned images; hidden while there are none."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self.setProperty("role", "warning")
        self.label = make_label(role="heading")
        self.show_button, self.file_button = QPushButton("Show"), QPushButton("File…")
        self.show_button.setToolTip("Look at the frames that belong to no case yet")
        self.file_button.setToolTip("Put unfiled frames under a case")
        self.show_button.clicked.connect(self._show_unassigned)
        self.file_button.clicked.connect(lambda: FilingDialog(services, list(services.workspace.unassigned)).open())
        for button in (self.show_button, self.file_button):
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setLayout(make_column(self.label, make_row(self.show_button, self.file_button, gap=4), margin=6))
        services.workspace.changed.connect(self._update_state)
        self.hide()
        services.tasks.post_to_main_thread(self._update_state)

    def _show_unassigned(self) -> None:
        self._services.replace_panes(None)
        self._services.workspace.show_part(UNASSIGNED)

    def _update_state(self) -> None:
        workspace = self._services.workspace
        self.label.setText(
            "1 unfiled frame" if len(workspace.unassigned) == 1 else f"{len(workspace.unassigned)} unfiled frames"
        )
        self.show_button.setEnabled(workspace.part_id is not UNASSIGNED)
        self.setVisible(bool(workspace.unassigned))
