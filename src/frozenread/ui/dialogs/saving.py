"""File dialogs for exports, which are then written in a worker thread."""

from collections.abc import Callable, Mapping
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog

from frozenread.exports.tables import find_unused_directory, sanitize_file_stem
from frozenread.session.tasks import ErrorCallback
from frozenread.typing import ProgressCallback
from frozenread.ui.services import AppServices

CSV = {".csv": "CSV table"}
WriteCallback = Callable[[Path, ProgressCallback], object]
"""Writes to the path. A result other than None is appended to the success message."""


def create_file_dialog(services: AppServices, title: str, on_selected: Callable[[Path], object]) -> QFileDialog:
    """Return an unopened file dialog with `title`, in the last export directory of `services`.

    `on_selected` is called with the accepted path.
    """
    parent = QApplication.activeModalWidget() or services.window
    dialog = QFileDialog(parent, title, services.settings.export_directory or str(Path.home()))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def handle_accepted() -> None:
        path = Path(dialog.selectedFiles()[0])
        services.settings.export_directory = str(
            path if dialog.fileMode() == dialog.FileMode.Directory else path.parent
        )
        on_selected(path)

    dialog.accepted.connect(handle_accepted)
    return dialog


def save_file(
    services: AppServices,
    title: str,
    name: str,
    formats: Mapping[str, str],
    write: WriteCallback,
    show_message: Callable[[str, bool], object] | None = None,
) -> None:
    """Ask for a file path, and write to it in a worker thread.

    Parameters
    ----------
    services
        The window's services.
    title
        The title of the dialog and of the progress indicator.
    name
        The suggested file name, without suffix.
    formats
        The display name of each suffix; the first is the default.
    write
        Called with the path and a progress callback.
    show_message
        Receives the outcome and whether it is an error. By default the window's banner does.
    """
    suffixes = {f"{kind} (*{suffix})": suffix for suffix, kind in formats.items()}
    dialog = create_file_dialog(
        services,
        title,
        lambda path: _start_export(services, title, path, write, show_message or services.show_notification),
    )
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(list(suffixes))
    dialog.setDefaultSuffix(next(iter(formats)))
    dialog.filterSelected.connect(lambda on_selected: dialog.setDefaultSuffix(suffixes[on_selected]))
    # The dialog adds the chosen format's suffix only to a name that has no dot.
    dialog.selectFile(sanitize_file_stem(name).replace(".", "_"))
    dialog.open()


def save_directory(services: AppServices, title: str, name: str, write: WriteCallback) -> None:
    """Ask for a parent directory, and call `write` in a worker thread on a new subdirectory based on `name`.

    `services` and `title` are as for `save_file`.
    """
    dialog = create_file_dialog(
        services,
        title,
        lambda parent: _start_export(
            services, title, find_unused_directory(parent, name), write, services.show_notification
        ),
    )
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.open()


def _start_export(
    services: AppServices, title: str, path: Path, write: WriteCallback, show_message: Callable[[str, bool], object]
) -> None:
    on_error: ErrorCallback | None = (
        None if show_message == services.show_notification else lambda error: show_message(str(error), True)
    )
    services.run_long_task(
        title,
        lambda progress: write(path, progress),
        lambda details: show_message(f"Saved {path}. {details or ''}".strip(), False),
        on_error,
    )
