"""Application start-up, and the window's self-test.

Heavy modules are imported where they are used, so that the splash screen does not wait for them.
"""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QApplication, QMessageBox

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.ui.app.opengl import require_opengl
from frozenread.ui.app.splash import Splash

if TYPE_CHECKING:
    from frozenread.reading.reader import Reader
    from frozenread.reading.result import Reading
    from frozenread.settings import Settings
    from frozenread.ui.app.window import Window

SCREENSHOT_TIMEOUT_S = 120
SIGNAL_POLL_MS = 500


def run_application(
    paths: Sequence[Path] = (), um_per_px: float | None = None, practice: bool = False, reuse: bool = False
) -> None:
    """Open the window and return when it closes.

    It opens `paths` at the pixel size `um_per_px`, and the practice frame if `practice` is set. With `reuse`, a window
    that is already open receives `paths` instead.
    """
    application = get_qt_application()
    # Python runs a signal handler, such as SIGTERM's, only when Qt's event loop calls into Python.
    signal_timer = QTimer(application, interval=SIGNAL_POLL_MS)
    signal_timer.timeout.connect(lambda: None)
    signal_timer.start()
    with _show_splash():
        from frozenread.ui.app.error_handling import catch_errors, start_logs
        from frozenread.ui.app.single_instance import SingleInstanceServer

        start_logs()
        server = SingleInstanceServer()
        if not server.start_listening() and reuse and server.forward_paths(paths, um_per_px):
            return
        window = open_window()
    catch_errors(window.services)
    window.first_run.show_next_step()
    server.received.connect(partial(_open_forwarded_paths, window))
    window.services.closing.connect(server.close)
    if paths:
        window.services.loader.open_external(paths, um_per_px, is_startup=True)
    if practice:
        window.opening.open_practice()
    application.exec()


@contextmanager
def _show_splash() -> Iterator[None]:
    try:
        with closing(Splash()) as splash:
            splash.show_now()
            yield
    except Exception as cause:
        from frozenread.session.tasks import to_displayable_error

        # A windowed build has no stderr.
        error = to_displayable_error(cause)
        box = QMessageBox(QMessageBox.Icon.Critical, "FrozenRead cannot start", str(error))
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.exec()
        raise error from None


def _open_forwarded_paths(window: Window, paths: list[Path], um_per_px: float | None) -> None:
    window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
    window.raise_()
    window.activateWindow()
    if paths:
        window.services.loader.open_external(paths, um_per_px)


def open_window() -> Window:
    """Create and show the window with the user's settings and cases."""
    from frozenread.settings import Settings

    # Each call from Qt into Python waits this long for the GIL, and one repaint makes many.
    sys.setswitchinterval(0.001)
    notices: list[str] = []
    window = _create_window(Settings.load(on_damage=notices.append), None)
    for notice in notices:
        window.services.show_notification(notice, error=True)
    window.showMaximized()
    window.services.run_task(partial(_warm_up, window.services.scheduler.wait_for_reader), failed=lambda _: None)
    return window


def _warm_up(reader: Callable[[], Reader]) -> None:
    """Allocate the first reading's memory and import the slowest decoder before the first real image arrives."""
    from frozenread.frames.practice import load_practice_frame

    if (loaded_reader := reader()).model.manifest.protocol == "whole":  # the paper's windows would take minutes
        loaded_reader.read(load_practice_frame())
    import_module("frozenread.frames.formats.tiff.series")


def capture_screenshot(path: Path | None) -> Reading:
    """Read the practice frame in a window with a temporary store, and save a screenshot to `path` if given."""
    from frozenread.settings import Settings

    get_qt_application()
    with TemporaryDirectory() as directory:
        window = _create_window(Settings(read_first=False), Path(directory))
        try:
            window.show()
            window.opening.open_practice()
            reading = _wait_for_reading(window)
            image = window.grab()
        finally:
            window.close()
    if path:
        with write_atomically(path) as temporary_path:
            if not image.save(str(temporary_path)):
                raise FrozenReadError(f"{path.name} could not be saved. Give it a name that ends in .png or .jpg.")
    return reading


def describe_cameras() -> str:
    from frozenread.ui.microscope.bar import CAMERA_MISSING, list_camera_names

    names = list_camera_names()
    return CAMERA_MISSING if names is None else ", ".join(names) or "none attached"


def get_qt_application() -> QApplication:
    application = QApplication.instance() or QApplication(["FrozenRead"])
    assert isinstance(application, QApplication)
    application.setStyle("Fusion")
    return application


def _create_window(settings: Settings, store: Path | None) -> Window:
    require_opengl()
    # These objects live as long as the window. Collecting them would slow the start, and each later full collection
    # would block the main thread while it traversed napari's and Qt's objects.
    gc.disable()
    try:
        from frozenread.session.workspace import Workspace
        from frozenread.ui.app.window import Window

        return Window(Workspace(store), settings)
    finally:
        gc.freeze()
        gc.enable()


def _wait_for_reading(window: Window) -> Reading:
    services, loop = window.services, QEventLoop()
    services.scheduler.failed.connect(lambda: loop.quit())
    services.tasks.changed.connect(lambda: loop.quit() if services.state.reading and not services.tasks.jobs else None)
    QTimer.singleShot(1000 * SCREENSHOT_TIMEOUT_S, loop, loop.quit)
    loop.exec()
    if services.state.reading is None:
        raise FrozenReadError(window.banner.label.text() or "The window did not read the practice frame in time.")
    QApplication.processEvents()
    return services.state.reading
