"""The dialog that lists and restores the earlier versions of a case's labels."""

from contextlib import suppress

import numpy as np

from frozenread.cases.history import LabelVersion
from frozenread.cases.open_case import OpenCase
from frozenread.cases.records import format_local_time
from frozenread.errors import FrozenReadError
from frozenread.labels.annotation import AnnotationSnapshot
from frozenread.labels.raster import CANCER, UNREVIEWED
from frozenread.ui.dialogs.base import MessageDialog, Table
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_row

_COLUMNS = ("Frame", "Labels of", "Replaced", "By", "How", "Content")


class LabelVersionList(MessageDialog):
    """Restoring is one undoable edit, and the labels that it replaces become a version too."""

    def __init__(self, services: AppServices, file: OpenCase) -> None:
        super().__init__(services, "Earlier labels")
        self._file = file
        self._versions: list[LabelVersion] = []
        self.table = Table("The labels, margin and rulers as they were before each change, newest first")
        self.restore_button = self.create_button("&Restore", "Put this version back on its frame (Alt+R)")
        self.restore_button.setEnabled(False)
        self.restore_button.clicked.connect(self._restore_selected)
        self.setLayout(
            make_column(self.table, self.message, make_row(None, self.restore_button, self.close_button), margin=10)
        )
        services.run_task(self._fetch_versions, self._show_versions, self.show_error)

    def _fetch_versions(self) -> list[tuple[LabelVersion, str]]:
        workspace = self.services.workspace
        # A failed write has its own banner, and the stored versions are still valid.
        with suppress(FrozenReadError):
            workspace.flush()
        versions = workspace.store.list_label_versions(self._file.id)
        return [(version, _describe_snapshot(version.snapshot)) for version in versions]

    def _show_versions(self, versions: list[tuple[LabelVersion, str]]) -> None:
        if self.is_closed:
            return
        numbers = {field.id: number for number, field in self._file.case.number_fields(self._file.fields)}
        rows = []
        for version, content in versions:
            if version.field_id in numbers:
                self._versions.append(version)
                reader, replaced_at = version.reader or "the pathologist", format_local_time(version.replaced_at)
                rows.append([numbers[version.field_id], reader, replaced_at, version.user, version.reason, content])
        self.table.show_rows(_COLUMNS, rows)
        self.table.selectRow(0)
        self.restore_button.setEnabled(bool(rows))
        self.show_message("" if rows else "No labels have been replaced in this case.")

    def _restore_selected(self) -> None:
        # A mnemonic clicks 100 ms late, by when Esc may have closed the dialog.
        if self.is_closed:
            return
        version = self._versions[self.table.currentIndex().row()]
        field = next(field for field in self._file.fields if field.id == version.field_id)
        try:
            field.get_annotation(version.reader).restore_snapshot(version.snapshot)
        except FrozenReadError as error:
            self.show_error(error)
            return
        self.services.workspace.show_field(field)
        self.services.show_notification("The earlier labels are restored.")
        self.accept()


def _describe_snapshot(snapshot: AnnotationSnapshot) -> str:
    """Return what distinguishes `snapshot` in a list: its labelled cancer, review state, margin and rulers."""
    terms = ["reviewed" if snapshot.reviewed else "unreviewed"]
    if snapshot.labels is not None:
        cancer_px = np.count_nonzero(np.isin(snapshot.labels.to_array(), (CANCER, UNREVIEWED)))
        terms.append(f"{cancer_px:,} px of cancer")
    if snapshot.margins:
        terms.append(f"margins: {len(snapshot.margins)}")
    if snapshot.rulers:
        terms.append(f"rulers: {len(snapshot.rulers)}")
    return "; ".join(terms)
