"""The model picker dialog: the purpose and scores of each model. Only its Use button changes the active model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from frozenread import paths
from frozenread.errors import FrozenReadError
from frozenread.rendering.text import METHODS, format_model_limits, format_score_table
from frozenread.session.model_registry import (
    RegistryEntry,
    import_model,
    list_models,
    load_and_check_model,
    remove_model,
)
from frozenread.typing import ProgressCallback
from frozenread.ui.dialogs.base import MessageDialog, Table
from frozenread.ui.dialogs.forms import ask_confirmation
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_column, make_label, make_row

HEADING = ("Model", "Status", "Tissue", "What it does", "Looks for")
SCORED = "Scores, as the model’s own folder states them. Two models compare fairly only on the same frames."
UNSCORED = "This model’s folder gives no scores."


class ModelPicker(MessageDialog):
    def __init__(self, services: AppServices) -> None:
        super().__init__(services, "Models")
        self.resize(980, 520)
        self.entries: list[RegistryEntry] = []
        self._is_busy = False
        self.models = Table("Select a model to see its scores")
        self.about, self._score_note = make_label(), make_label(role="muted")
        self.scores = Table("An outlining model is scored by pixel, and a classifier by frame")
        self.import_button = self.create_button("&Import…", "Copy a model folder into this list, without using it yet")
        self.remove_button = self.create_button("&Remove…", "Delete the imported copy of this model")
        self.use_button = self.create_button(
            "&Use this model", "Read new frames with it; earlier readings stay as they are"
        )
        buttons = make_row(self.import_button, self.remove_button, None, self.use_button, self.close_button)
        self.setLayout(
            make_column(self.models, self.about, self._score_note, self.scores, self.message, buttons, margin=10)
        )
        self.models.selectionModel().selectionChanged.connect(self._show_selection)
        self.import_button.clicked.connect(self._import_model)
        self.remove_button.clicked.connect(self._remove_model)
        self.use_button.clicked.connect(self._use_model)
        self._show_selection()
        self._run_and_reload("Listing the models", lambda _: services.model_directory)

    @property
    def selected(self) -> RegistryEntry | None:
        rows = self.models.selectionModel().selectedRows()
        return self.entries[rows[0].row()] if rows else None

    def _import_model(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a model folder"):
            outcome = "Imported. It reads nothing until you press Use this model."
            self._run_and_reload(
                "Importing the model", partial(import_model, Path(directory)), lambda: self.show_message(outcome)
            )

    def _use_model(self) -> None:
        services, entry, previous = self.services, self.selected, self.services.model_directory
        assert entry

        def check_model(_: ProgressCallback) -> Path:
            load_and_check_model(entry.directory, previous)
            return entry.directory

        def switch_model() -> None:
            services.settings.model_directory = None if entry.directory == paths.MODEL else str(entry.directory)
            self.show_message(f"{entry.name} reads new frames from now on. F5 reads the frame on screen again.")

        self._run_and_reload("Loading the model", check_model, switch_model)

    def _remove_model(self) -> None:
        entry, in_use = self.selected, self.services.model_directory
        assert entry

        def remove_entry(_: ProgressCallback) -> Path:
            remove_model(entry)
            return in_use

        question = f"Delete the imported copy of {entry.name}? Readings that it made are kept."
        ask_confirmation(
            self.services,
            question,
            "Remove",
            partial(self._run_and_reload, "Removing the model", remove_entry),
            parent=self,
        )

    def _run_and_reload(
        self, title: str, work: Callable[[ProgressCallback], Path], on_success: Callable[[], None] | None = None
    ) -> None:
        """Run `work` in a worker thread, call `on_success`, reload the list and select the directory returned."""
        services = self.services

        def handle_result(directory: Path) -> None:
            self.show_message("")
            if on_success:
                on_success()
            services.run_task(
                partial(list_models, services.model_directory), partial(self._show_entries, directory), handle_error
            )

        def handle_error(error: FrozenReadError) -> None:
            self.show_error(error)
            self._set_busy(False)

        self._set_busy(True)
        self.show_message(f"{title}…")
        services.run_long_task(title, work, handle_result, handle_error)

    def _set_busy(self, is_busy: bool) -> None:
        self._is_busy = is_busy
        if not self.is_closed:
            self._show_selection()

    def _show_entries(self, selected_directory: Path, entries: list[RegistryEntry]) -> None:
        if not self.is_closed:
            self.models.show_rows(HEADING, [self._format_row(entry) for entry in entries])
            self.entries = entries
            self.models.selectRow(
                next((index for index, each in enumerate(entries) if each.directory == selected_directory), 0)
            )
            self._set_busy(False)

    def _format_row(self, entry: RegistryEntry) -> list[str]:
        manifest = entry.manifest
        flags = {"In use": entry.directory == self.services.model_directory, "Bundled": entry.directory == paths.MODEL}
        status = ", ".join(flag for flag, applies in (flags | {"Unusable": manifest is None}).items() if applies)
        details = (
            [manifest.tissue or "Not stated", METHODS[manifest.protocol], manifest.looks_for] if manifest else [""] * 3
        )
        return [entry.name, status, *details]

    def _show_selection(self) -> None:
        entry = self.selected
        manifest = entry.manifest if entry else None
        is_unused = bool(entry and entry.directory != self.services.model_directory and not self._is_busy)
        self.import_button.setEnabled(not self._is_busy)
        self.use_button.setEnabled(is_unused and manifest is not None)
        self.remove_button.setEnabled(bool(is_unused and entry and entry.imported))
        heading, rows = format_score_table(manifest) if manifest else ([], [])
        self.scores.show_rows(heading if rows else [], rows)
        if manifest:
            scales = "Reads {:g} to {:g} µm/px.".format(*manifest.um_per_px_range)
            self.about.setText(f"{format_model_limits(manifest.looks_for, manifest.limits, manifest.tissue)} {scales}")
            self._score_note.setText(SCORED if rows else UNSCORED)
        else:
            self.about.setText(entry.error_message if entry else "")
            self._score_note.clear()
