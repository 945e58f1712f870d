"""The OpenGL check that runs before napari is imported."""

import ctypes
import sys

from qtpy.QtGui import QOffscreenSurface, QOpenGLContext

from frozenread.errors import FrozenReadError

MINIMUM_VERSION = (2, 1)
NO_OPENGL = (
    "FrozenRead needs OpenGL 2.1 to draw frames, and this display does not offer it, as happens on some remote "
    "desktops. Work at the computer itself, or ask IT to install its graphics driver (on Linux, Mesa). "
    "Your cases are untouched, and the command frozenread read works without a display."
)
SOFTWARE_RENDERER = "opengl32sw.dll"


def require_opengl() -> None:
    """Raise unless OpenGL 2.1 is available. Without a driver, Qt (Windows) and Mesa (Linux) render in software."""
    context, surface = QOpenGLContext(), QOffscreenSurface()
    surface.create()
    if not (context.create() and context.makeCurrent(surface)):
        raise FrozenReadError(NO_OPENGL)
    context.doneCurrent()
    if (context.format().majorVersion(), context.format().minorVersion()) < MINIMUM_VERSION:
        raise FrozenReadError(NO_OPENGL)
    if sys.platform == "win32" and ctypes.windll.kernel32.GetModuleHandleW(SOFTWARE_RENDERER):
        # napari draws through vispy and PyOpenGL, which would go on calling the system's library.
        from OpenGL import platform

        vars(platform.PLATFORM).clear()
        platform.PLATFORM.GL = ctypes.windll.opengl32 = ctypes.WinDLL(SOFTWARE_RENDERER)
        platform.PLATFORM.install(vars(platform))
