"""The real window, on the tests' own display."""

import pytest

from frozenread.session.workspace import Workspace
from frozenread.settings import Settings
from frozenread.ui.app.application import get_qt_application
from frozenread.ui.app.window import Window
from tests.support.window import TIMEOUT_MS, StubReader


@pytest.fixture(scope="session")
def qapp():
    return get_qt_application()


@pytest.fixture
def reader():
    return StubReader()


@pytest.fixture
def open_window(qtbot, reader):
    """Return a function that opens a window on the test's user directory, with its keywords as settings."""
    windows = []

    def open_new_window(make_reader=lambda _: reader, **settings):
        window = Window(Workspace(), Settings(**{"read_first": False} | settings), make_reader)
        windows.append(window)
        window.show()
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow, timeout=TIMEOUT_MS)
        return window

    yield open_new_window
    reader.gate.set()
    for window in windows:
        window.close()
        window.deleteLater()


@pytest.fixture
def window(open_window):
    return open_window()
