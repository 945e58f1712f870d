"""The disk image for macOS."""

import os
import shutil

from building.target import DISK_IMAGE, run_command

from checking.harness import CheckContext, Program, check_reading_and_window, require_checksum, require_components


def check_installation(context: CheckContext) -> None:
    """Copy the application from the disk image, and run it."""
    require_checksum(DISK_IMAGE)
    volume, application = context.work_directory / "volume", context.work_directory / "FrozenRead.app"
    run_command("hdiutil", "attach", "-nobrowse", "-readonly", "-mountpoint", volume, DISK_IMAGE)
    try:
        require_components(volume)
        shutil.copytree(volume / application.name, application, symlinks=True)
    finally:
        run_command("hdiutil", "detach", volume)
    options = {"env": os.environ | {"FROZENREAD_HOME": str(context.work_directory / "user")}}
    check_reading_and_window(Program([application / "Contents/MacOS/frozenread"], options), context, "application")
