"""Entry point of the installed `frozenread`, and of `frozenread-window`, which has no console."""

import ctypes
import os
import runpy
import sys
from pathlib import Path

from frozenread.cli.main import main

if sys.platform == "linux":
    # The bundle draws through X11 or XWayland, and PyOpenGL would otherwise choose by the kind of session.
    os.environ.update(QT_QPA_PLATFORM="xcb", PYOPENGL_PLATFORM="glx")
if sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"):
    from qtpy.QtGui import QGuiApplication

    QGuiApplication.setDesktopSettingsAware(False)  # wine 8 aborts when Qt asks for them

if sys.argv[1:2] == ["-m"] and "".join(sys.argv[2:3]).startswith("frozenread."):
    # Here sys.executable is this program, so it implements `python -m` in FrozenRead's child processes.
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__")
else:
    if Path(sys.executable).stem == "frozenread-window":
        sys.argv[1:1] = ["open", "--reuse-window"]  # "Open with" and drag and drop pass only file paths.
    main()
