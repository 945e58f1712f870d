import os
import subprocess
import sys

import numpy as np
from PIL import Image

from frozenread.reading.result import Verdict
from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.ui.app.application import capture_screenshot
from frozenread.ui.app.opengl import NO_OPENGL
from tests.support.window import make_frame


def test_a_screenshot_shows_the_bundled_model_at_work_and_leaves_the_users_cases_alone(qapp, tmp_path, user_directory):
    reading = capture_screenshot(tmp_path / "window.png")
    image = np.asarray(Image.open(tmp_path / "window.png").convert("RGB"))
    assert reading.verdict is Verdict.SUSPICIOUS
    assert image.shape == (768, 1366, 3) and (image == CANCER_COLOR).all(axis=2).sum() > 500
    assert not (user_directory / "cases").exists() and not (user_directory / "settings.json").exists()


def run_python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | environment)


# One start serves several checks, since each costs seconds. `steps` yields what it waits for.
WINDOWED = """
import subprocess, sys, threading
from qtpy.QtCore import QTimer
from frozenread.ui.app.application import get_qt_application, run_application

sys.stdout = sys.stderr = None
application = get_qt_application()

def say(*words):
    print(*words, file=sys.__stdout__)

def fail(kind):
    # The logged traceback quotes this source line, so only the exception's message may contain the whole name.
    raise kind("O'Br" + "ien")

def steps():
    window = next(each for each in application.topLevelWidgets() if hasattr(each, "services"))
    say([each.windowTitle() for each in application.topLevelWidgets() if each.isVisible()])
    say(window.first_run.isVisible(), window.first_run.heading.text())
    yield lambda: window.services.state.reading
    say(window.verdict.verdict.text())

    workspace = window.services.workspace
    second = subprocess.Popen([sys.executable, "-m", "frozenread", "open", "--reuse-window", sys.argv[1]])
    yield lambda: second.poll() is not None and workspace.open_cases and workspace.open_cases[0].fields
    say(second.returncode, len(workspace.open_cases[0].fields))
    # A reading that came in after the errors would be work not yet saved.
    yield lambda: all(each.reading for each in workspace.list_all_fields()) and not window.services.tasks.jobs

    threading.Thread(target=fail, args=[IndexError]).start()
    QTimer.singleShot(0, lambda: fail(KeyError))
    yield lambda: window.banner.label.text().count("saved") and window.banner.label.text().count("failed") == 2
    say(*sorted(window.banner.label.text().splitlines()), workspace.write_queue.is_saved)
    window.close()
    yield lambda: False

script, awaited = steps(), lambda: any(hasattr(each, "services") for each in application.topLevelWidgets())

def look():
    global awaited
    if awaited():
        awaited = next(script)

timer = QTimer(interval=100)
timer.timeout.connect(look)
timer.start()
run_application(practice=True)
"""


def test_with_no_terminal_it_gives_the_notice_takes_a_later_starts_file_and_survives_errors(tmp_path, user_directory):
    Image.fromarray(make_frame().pixels).save(tmp_path / "Müller field.png")
    shown, first_run, verdict, handed_over, errors = run_python(
        WINDOWED, tmp_path / "Müller field.png"
    ).stdout.splitlines()
    assert (shown, first_run, verdict, handed_over) == ("['FrozenRead']", "True Before you begin", "Suspicious", "0 1")
    assert "unexpectedly (IndexError)" in errors and "unexpectedly (KeyError)" in errors
    assert errors.endswith("Your work is saved. True")
    log = (user_directory / "frozenread.log").read_text()
    assert "KeyError" in log and "IndexError" in log and "in fail" in log
    assert "Brien" not in log and "ller field" not in log


REFUSED = """
import sys
from qtpy.QtWidgets import QMessageBox
from frozenread.cli.main import main

QMessageBox.exec = lambda box: print(box.text(), "napari" in sys.modules)
main()
"""


def test_a_display_without_opengl_gets_a_plain_message_before_napari_loads():
    result = run_python(REFUSED, QT_XCB_GL_INTEGRATION="none")
    assert (result.returncode, result.stdout) == (1, f"{NO_OPENGL} False\n")
    assert "Traceback" not in result.stderr


SPLASH = """
import os, sys
from frozenread.cli.main import main
from frozenread.ui.app.splash import Splash

def painted(splash, event):
    print(splash.windowHandle().isExposed(), {"numpy", "cv2", "napari"} & set(sys.modules), flush=True)
    os._exit(0)

Splash.paintEvent = painted
main()
"""


def test_the_splash_is_painted_before_anything_heavy_is_imported():
    assert run_python(SPLASH).stdout == "True set()\n"


CRASH = """
import faulthandler
from frozenread.ui.app.error_handling import start_logs

def draw(patient):
    faulthandler._sigsegv()

start_logs()
draw("O'Brien")
"""


def test_a_hard_crash_logs_its_traceback_and_no_value(user_directory):
    assert run_python(CRASH).returncode
    log = (user_directory / "crashes.log").read_text()
    assert "in draw" in log and "Brien" not in log
