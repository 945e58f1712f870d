"""What every test shares: a display, private user folders, the command line, and the real images."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from frozenread.cli.main import main
from frozenread.session.workspace import Workspace

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """napari needs real OpenGL, so Linux runs get an X server of their own, which also keeps the focus steady."""
    if sys.platform != "linux":
        return
    # Qt crashes if its server goes first, so the server ends only when this process's exit closes its input.
    script = "Xvfb -displayfd 1 -screen 0 2560x1440x24 -nolisten tcp -noreset 2>/dev/null & read _; kill $!"
    lifeline, _held_until_exit = os.pipe()
    config.x_server = subprocess.Popen(["sh", "-c", script], stdin=lifeline, stdout=subprocess.PIPE, text=True)
    os.environ.update(DISPLAY=f":{config.x_server.stdout.readline().strip()}", QT_QPA_PLATFORM="xcb")


@pytest.fixture(autouse=True)
def user_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("FROZENREAD_HOME", str(directory))
    monkeypatch.delenv("FROZENREAD_STORE", raising=False)
    return directory


@pytest.fixture(scope="session")
def data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the real images in ../shared/data")
    return directory


@pytest.fixture
def frozenread(monkeypatch, capsys, tmp_path):
    """The command line, run in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["frozenread", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def open_workspace():
    """Open a workspace, as another start of the application does."""
    workspaces = []

    def open_one(*arguments, **options):
        workspaces.append(Workspace(*arguments, **options))
        return workspaces[-1]

    yield open_one
    for workspace in workspaces:
        workspace.close(discard=True)


@pytest.fixture
def workspace(open_workspace):
    return open_workspace()
