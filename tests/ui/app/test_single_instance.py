import subprocess
import sys

import pytest

from frozenread.ui.app.single_instance import SingleInstanceServer
from tests.support.window import TIMEOUT_MS

FORWARD_SCRIPT = """
import sys
from pathlib import Path
from frozenread.ui.app import single_instance

single_instance.TIMEOUT_S = int(sys.argv[1])
print(single_instance.SingleInstanceServer().forward_paths([Path("Müller, 1.tif")], 0.25))
"""


@pytest.fixture
def first(qapp):
    server = SingleInstanceServer()
    server.requests = []
    server.received.connect(lambda *request: server.requests.append(request))
    assert server.start_listening()
    yield server
    server.close()


def start_instance(directory, timeout_s):
    return subprocess.Popen(
        [sys.executable, "-c", FORWARD_SCRIPT, str(timeout_s)], cwd=directory, stdout=subprocess.PIPE, text=True
    )


def test_the_first_window_gets_a_later_starts_files_by_their_whole_paths(qtbot, first, tmp_path):
    later = start_instance(tmp_path, 60)
    qtbot.waitUntil(lambda: later.poll() is not None, timeout=TIMEOUT_MS)
    assert later.communicate()[0] == "True\n"
    assert first.requests == [([tmp_path / "Müller, 1.tif"], 0.25)]


def test_files_that_a_stuck_window_did_not_take_in_time_are_not_filed_twice(qtbot, first, tmp_path):
    assert start_instance(tmp_path, 1).communicate(timeout=120)[0] == "False\n"
    # Connections are served in order, so the abandoned request has been handled once this one has.
    (tmp_path / "later").mkdir()
    later = start_instance(tmp_path / "later", 60)
    qtbot.waitUntil(lambda: later.poll() is not None, timeout=TIMEOUT_MS)
    assert later.communicate()[0] == "True\n"
    assert first.requests == [([tmp_path / "later" / "Müller, 1.tif"], 0.25)]


def test_the_next_instance_listens_once_the_first_has_closed(first):
    second = SingleInstanceServer()
    assert not second.start_listening()
    first.close()
    assert not second.forward_paths([], None)
    assert not first.start_listening()
    second.close()
