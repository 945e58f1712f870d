"""The window's controller and status line for the watched directory."""

import threading
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFrame, QPushButton

from frozenread.acquisition.calibration import CalibrationStore
from frozenread.acquisition.directory_watcher import POLL_INTERVAL_S, DirectoryWatcher
from frozenread.cases.image import CaseImage
from frozenread.cases.objectives import make_camera_field
from frozenread.frames.frame import Frame
from frozenread.session.workspace import UNASSIGNED, PartId
from frozenread.ui.dialogs.files import choose_directory, choose_images
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import escape_tooltip, make_label, make_row, set_role

TOOLTIP = "Read each picture that the camera's software saves in a folder (W)"


class Binding(NamedTuple):
    """The receiving part and the objective at the time when a file first appeared."""

    part_id: PartId
    objective: str | None


class WatchController(QFrame):
    """As a widget, reports an unavailable directory and offers the images that it already contained."""

    _posted = Signal(object, object)

    def __init__(self, services: AppServices, calibrations: CalibrationStore) -> None:
        super().__init__()
        self._services, self._calibrations = services, calibrations
        self._watcher: DirectoryWatcher[Binding] | None = None
        self._error_message = ""
        self._is_closed = False
        self._existing_count = 0
        self.action = services.commands.add_command(
            "Watch folder",
            self._toggle_watching,
            "W",
            "mdi6.folder-eye",
            category="Microscope",
            menu="Microscope/sources",
            checkable=True,
        )
        self.label = make_label()
        self.choose, self.dismiss = QPushButton("Choose…"), QPushButton("Leave them")
        self.choose.setToolTip("Pick the pictures to open")
        self.dismiss.setToolTip("Open none of them; the files stay in the folder")
        self.choose.clicked.connect(self._choose_existing)
        self.dismiss.clicked.connect(lambda: self._show_existing([]))
        layout = make_row(self.label, self.choose, self.dismiss, margin=4)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self._posted.connect(self._run_posted)
        services.closing.connect(self._shut_down)
        self._update_widgets()
        if services.settings.watched_directory:
            self.start(Path(services.settings.watched_directory))

    def _toggle_watching(self, is_checked: bool) -> None:
        if not is_checked:
            self.stop()
            # Its shortcut is next to the eraser's, so it may be pressed by accident.
            self._services.show_notification("The folder is no longer watched.")
        elif directory := choose_directory(self._services):
            self.start(directory)
        self._update_widgets()

    def start(self, directory: Path) -> None:
        self._stop_watcher()
        self._services.settings.watched_directory = str(directory)
        watcher = self._watcher = DirectoryWatcher(directory, self._get_binding)
        watcher.existing_files_found.connect(
            lambda paths: self._posted.emit(watcher, partial(self._show_existing, paths))
        )
        watcher.error_changed.connect(lambda text: self._posted.emit(watcher, partial(self._show_error, text)))
        watcher.file_rejected.connect(
            lambda text: self._posted.emit(None, partial(self._services.show_notification, text, error=True))
        )
        watcher.frame_loaded.connect(lambda frame, binding: self._post_frame(frame, binding))
        watcher.slide_found.connect(lambda path, binding: self._post_slide(path, binding))
        watcher.start()
        self._update_widgets()

    def stop(self) -> None:
        self._stop_watcher()
        self._services.settings.watched_directory = ""
        self._update_widgets()

    def _shut_down(self) -> None:
        self._is_closed = True
        self._stop_watcher()

    def _stop_watcher(self) -> None:
        if self._watcher:
            self._watcher.stop()
        self._watcher, self._error_message, self._existing_count = None, "", 0

    def _get_binding(self) -> Binding:
        return Binding(self._services.workspace.get_destination(), self._calibrations.objective)

    def _post_frame(self, frame: Frame, binding: Binding | None) -> None:
        """Post `frame` from the watcher thread and block until it is added, which bounds the backlog in a burst."""
        part_id, objective = binding or Binding(UNASSIGNED, self._calibrations.objective)
        added = threading.Event()
        field = make_camera_field(frame, self._calibrations, objective)
        self._posted.emit(None, partial(self._add_image, field, part_id, added))
        while not added.wait(POLL_INTERVAL_S) and not self._is_closed:
            pass

    def _post_slide(self, path: Path, binding: Binding | None) -> None:
        part_id = binding.part_id if binding else UNASSIGNED
        self._posted.emit(None, partial(self._services.loader.open_incoming_slide, path, part_id))

    def _run_posted(self, watcher: DirectoryWatcher[Binding] | None, callback: partial[None]) -> None:
        """Run `callback` unless `watcher` has been stopped. Frames are posted with None, so that a stop drops none."""
        if not self._is_closed and watcher in (None, self._watcher):
            callback()

    def _add_image(self, field: CaseImage, part_id: PartId, added: threading.Event) -> None:
        added.set()
        self._services.loader.add_incoming_image(field, part_id)

    def _show_existing(self, paths: list[Path]) -> None:
        self._existing_count = len(paths)
        self._update_widgets()

    def _show_error(self, message: str) -> None:
        self._error_message = message
        self._update_widgets()

    def _choose_existing(self) -> None:
        directory = self._services.settings.watched_directory
        if paths := choose_images(self._services, "Pictures that were already in the folder", directory):
            self._show_existing([])
            self._services.loader.open_paths(paths)

    def _update_widgets(self) -> None:
        watcher, count = self._watcher, self._existing_count
        self.action.setChecked(watcher is not None)
        self.action.setIconText("Watching" if watcher else "Watch folder")
        self.action.setToolTip(escape_tooltip(f"Stop watching {watcher.directory} (W)") if watcher else TOOLTIP)
        count_text = "1 picture was" if count == 1 else f"{count:,} pictures were"
        self.label.setText(
            self._error_message or f"{count_text} already in the watched folder. Only new ones are filed."
        )
        for button in (self.choose, self.dismiss):
            button.setVisible(not self._error_message)
        set_role(self, "danger" if self._error_message else "notice")
        self.setVisible(bool(self._error_message or count))
