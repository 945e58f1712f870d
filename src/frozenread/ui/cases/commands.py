"""The commands of the Case menu."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction
from qtpy.QtWidgets import QFileDialog, QInputDialog, QLineEdit

from frozenread.cases.open_case import OpenCase
from frozenread.cases.store import backup
from frozenread.errors import FrozenReadError
from frozenread.session.workspace import UNASSIGNED, PartId
from frozenread.typing import ProgressCallback
from frozenread.ui.cases.call import CallForm
from frozenread.ui.cases.details import DetailsForm
from frozenread.ui.cases.filing import FilingDialog
from frozenread.ui.cases.lists import CaseList, DeletionList, HistoryList
from frozenread.ui.cases.sign_out import SignOutDialog
from frozenread.ui.dialogs.forms import (
    ConfirmationDialog,
    ask_confirmation,
    elide_text,
    format_case_name,
    run_or_report,
)
from frozenread.ui.dialogs.saving import create_file_dialog, save_file
from frozenread.ui.services import AppServices

_BACKUP_FORMATS = {backup.SUFFIX: "FrozenRead backup"}


# Study readers must not see the pathologist's call, nor move or delete the pathologist's work.
_CAN_VIEW_CASE = "has_case and is_pathologist"
_CAN_EDIT_CASE = "is_case_editable and is_pathologist"
_CAN_EDIT_IMAGE = "has_editable_image and is_pathologist"


class CaseCommands:
    """Declares the commands, and keeps the actions that also appear as buttons."""

    def __init__(self, services: AppServices) -> None:
        self._services, self._workspace = services, services.workspace
        self.update_context()
        self._add_navigation_commands()
        self._add_case_commands()
        self._add_storage_commands()
        self._workspace.changed.connect(self.update_context)
        services.state.image_changed.connect(self.update_context)
        for notice in self._workspace.notices:
            services.show_notification(notice, error=True)

    def update_context(self) -> None:
        """Update the context keys. `is_part_receiving` also changes without a signal, when an idle case times out."""
        workspace, open_case = self._workspace, self._workspace.open_case
        self._services.commands.update_context(
            has_editable_image=workspace.current is not None and not workspace.current.is_read_only,
            is_part_removable=open_case is not None and len(open_case.case.parts) > 1 and not workspace.current,
            is_part_receiving=workspace.get_destination() == workspace.part_id,
        )

    @property
    def _part_id(self) -> str:
        assert self._workspace.part_id is not None
        return self._workspace.part_id

    def _add_navigation_commands(self) -> None:
        add = partial(self._add_command, "Case/navigation")
        tooltip = "Start a case: its clock runs, and it receives"
        self.new = add(None, "New case", self._create_case, "Ctrl+N", "mdi6.plus", tooltip)
        self.find = add(None, "Find a case…", lambda: CaseList(self._services).open(), "Ctrl+F", "mdi6.magnify")
        self.next = add(None, "Next case or part", self._show_next_part, "Ctrl+Tab")
        self.receive = add(
            "(is_case_editable or not has_case) and not is_part_receiving",
            "Receive here",
            self._set_receiving_part,
            "Ctrl+R",
            "mdi6.tray-arrow-down",
            "Send new frames to the part on screen",
        )

    def _add_case_commands(self) -> None:
        add, bind = partial(self._add_command, "Case/case"), self._bind_open_case
        add_view, add_edit = partial(add, _CAN_VIEW_CASE), partial(add, _CAN_EDIT_CASE)
        self.details = add_view(
            "Details…", bind(self._open_details_form), "F2", "mdi6.card-text-outline", "Identifiers and times"
        )
        self.add_part = add_edit(
            "Add a part", bind(self._add_part), "Ctrl+Shift+N", tooltip="Another specimen, which receives"
        )
        self.remove_part = add(
            "is_case_editable and is_part_removable", "Remove this empty part", bind(self._remove_part)
        )
        self.call = add_edit(
            "Call…", bind(self._open_call_form), "F3", "mdi6.phone", "Record what you told the surgeon"
        )
        self.sign_out = add_edit("Sign out…", bind(self._sign_out), "F4", "mdi6.signature-freehand", "Freeze this case")
        self.amend = add(
            f"{_CAN_VIEW_CASE} and not is_case_editable",
            "Amend…",
            bind(self._start_amendment),
            "Shift+F4",
            "mdi6.pencil-lock",
            "Change a signed-out case",
        )
        self.history = add_view("History…", bind(self._open_history), "Ctrl+H")
        self.close = add(
            "has_case", "Close the case", bind(self._workspace.close_case), "Ctrl+W", tooltip="It stays in the store"
        )

    def _add_storage_commands(self) -> None:
        add = partial(self._add_command, "Case/filing")
        self.move = add(
            _CAN_EDIT_IMAGE, "File or move frames…", self._open_filing_dialog, "Ctrl+M", "mdi6.folder-move-outline"
        )
        self.delete_frame = add(_CAN_EDIT_IMAGE, "Delete this frame…", self._delete_frame)
        self.delete = add(_CAN_VIEW_CASE, "Delete this case…", self._bind_open_case(self._delete_case))
        self.deletions = add("is_pathologist", "Deleted cases…", self._open_deletions, tooltip="Who deleted, and when")
        add = partial(self._add_command, "Case/backup", None)
        self.back_up = add("Back up all cases…", self._back_up, tooltip="To one file, while you work on")
        self.restore = add(
            "Restore from a backup…", self._restore_backup, tooltip="Adds the cases that are missing here"
        )

    def _add_command(
        self,
        menu: str,
        enablement: str | None,
        title: str,
        callback: Callable[[], object],
        keys: Sequence[str] = (),
        icon: str | None = None,
        tooltip: str = "",
    ) -> QAction:
        callback = partial(run_or_report, self._services, callback)
        return self._services.commands.add_command(
            title, callback, keys, icon, tooltip, category="Cases", menu=menu, enablement=enablement
        )

    def _bind_open_case(self, callback: Callable[[OpenCase], object]) -> Callable[[], object]:
        return lambda: self._workspace.open_case and callback(self._workspace.open_case)

    def _remove_part(self, open_case: OpenCase) -> None:
        open_case.remove_part(self._part_id)

    def _open_history(self, open_case: OpenCase) -> None:
        HistoryList(self._services, open_case).open()

    def _open_deletions(self) -> None:
        DeletionList(self._services).open()

    def _create_case(self) -> None:
        self._open_details_form(self._workspace.new_case())

    def _show_next_part(self) -> None:
        workspace = self._workspace
        part_ids: list[PartId] = [part.id for open_case in workspace.open_cases for part in open_case.case.parts]
        if workspace.unassigned:
            part_ids.append(UNASSIGNED)
        if part_ids:
            index = part_ids.index(workspace.part_id) + 1 if workspace.part_id in part_ids else 0
            workspace.show_part(part_ids[index % len(part_ids)])

    def _set_receiving_part(self) -> None:
        self._workspace.set_receiving_part(self._workspace.part_id)

    def _open_details_form(self, open_case: OpenCase) -> None:
        DetailsForm(self._services, open_case).open()

    def _add_part(self, open_case: OpenCase) -> None:
        self._workspace.show_part(open_case.add_part().id)
        self._set_receiving_part()

    def _open_call_form(self, open_case: OpenCase) -> None:
        CallForm(self._services, open_case, self._part_id).open()

    def _sign_out(self, open_case: OpenCase) -> None:
        try:
            open_case.check_complete()
        except FrozenReadError as missing:
            # Not an error message: that would persist after sign-out and over the next patient's images.
            self._services.show_notification(str(missing))
            return
        SignOutDialog(self._services, open_case).open()

    def _start_amendment(self, open_case: OpenCase) -> None:
        dialog = QInputDialog(self._services.window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("Amend")
        dialog.setLabelText("Why is this case being changed? The reason and every change go into its history.")
        dialog.textValueSelected.connect(
            lambda reason: run_or_report(self._services, partial(open_case.start_amendment, reason))
        )
        dialog.open()

    def _open_filing_dialog(self) -> None:
        FilingDialog(self._services, self._workspace.list_fields()).open()

    def _delete_frame(self) -> None:
        if field := self._workspace.current:
            frame = f"frame {self._workspace.list_fields().index(field) + 1} {elide_text(field.name, 80)}".strip()
            question = f"Delete {frame}, with its map and labels? This cannot be undone."
            ask_confirmation(self._services, question, "Delete", partial(self._workspace.delete_field, field))

    def _delete_case(self, open_case: OpenCase) -> None:
        question = (
            f"Delete {format_case_name(open_case.case)}, with its calls, its history and its frames "
            f"({len(open_case.fields)})? Only a backup can bring it back."
        )
        if not open_case.case.sign_outs:
            ask_confirmation(self._services, question, "Delete", partial(self._workspace.delete_case, open_case))
            return
        accession = QLineEdit(placeholderText="Accession number")
        accession.setToolTip("The accession number of the case to delete")
        question += "\n\nIt has been signed out, so the deletion is recorded. Type its accession number to confirm."
        dialog = ConfirmationDialog(
            self._services,
            question,
            "Delete",
            lambda: self._workspace.delete_case(open_case, accession.text()),
            accession,
        )
        accession.setFocus()
        dialog.open()

    def _back_up(self) -> None:
        def write_backup(path: Path, progress: ProgressCallback) -> None:
            # A write that keeps failing has its own banner, and must not prevent a backup of what is stored.
            with suppress(FrozenReadError):
                self._workspace.flush()
            backup.back_up_store(self._workspace.store, path, progress)

        save_file(self._services, "Back up all cases", f"cases {date.today()}", _BACKUP_FORMATS, write_backup)

    def _restore_backup(self) -> None:
        def restore_backup(path: Path, progress: ProgressCallback) -> str:
            with suppress(FrozenReadError):
                self._workspace.flush()
            return backup.restore_backup(self._workspace.store, path, progress)

        services = self._services
        dialog = create_file_dialog(
            services,
            "Restore",
            lambda path: services.run_long_task("Restoring", partial(restore_backup, path), services.show_notification),
        )
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.setNameFilters([f"FrozenRead backup (*{backup.SUFFIX})", "All files (*)"])
        dialog.open()
