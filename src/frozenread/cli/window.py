"""The commands that open the window: `frozenread`, `open` and `demo`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from frozenread.cli.options import PixelSize, require_extra
from frozenread.cli.read import print_result
from frozenread.errors import FrozenReadError
from frozenread.notices import RESEARCH_USE, SYNTHETIC

DEMO_DIRECTORY = Path("frozenread-demo")


def has_display() -> bool:
    """Return True if a window can be opened."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def require_window() -> None:
    """Check for the app extra and a display, and select the Qt binding."""
    require_extra("app")
    if not has_display():
        raise FrozenReadError("The window needs a display. Without one, use frozenread read.")
    os.environ["QT_API"] = "pyside6"


def open_frames(
    images: Annotated[list[Path] | None, typer.Argument(metavar="IMAGE", help="Pictures, or folders of them.")] = None,
    um_per_px: PixelSize = None,
    reuse_window: Annotated[bool, typer.Option("--reuse-window", help="Use a window that is already open.")] = False,
) -> None:
    """Open the application with these frames."""
    require_window()
    from frozenread.ui.app.application import run_application

    run_application(images or (), um_per_px, reuse=reuse_window)


def demo(
    out: Annotated[Path | None, typer.Option(help="Write files here instead of opening the window.")] = None,
) -> None:
    """Read the synthetic practice frame."""
    if out is None and has_display():
        require_window()
        from frozenread.ui.app.application import run_application

        run_application(practice=True)
        return

    from frozenread.exports.results import write_results
    from frozenread.frames.practice import load_practice_frame
    from frozenread.reading.reader import Reader

    frame, directory = load_practice_frame(), out or DEMO_DIRECTORY
    print_result(write_results(directory, "practice-synthetic", SYNTHETIC, frame, Reader().read(frame)))
    typer.echo(f"{SYNTHETIC}. The mask, overlay and summary are in {directory}.\n{RESEARCH_USE}")
