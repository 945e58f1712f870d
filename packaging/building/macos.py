"""The disk image for macOS."""

import shutil
from pathlib import Path

from building.target import DISK_IMAGE, Target, run_command


def build_installer(target: Target) -> list[Path]:
    """Build the disk image from the application bundle of `target`, and return its path in a list."""
    image_root = target.work / "image"
    shutil.rmtree(image_root, ignore_errors=True)
    shutil.copytree(target.work / "FrozenRead.app", image_root / "FrozenRead.app", symlinks=True)
    # These stay outside the bundle, because adding a file invalidates its signature.
    for name in ("COMPONENTS.txt", "LICENSE.txt"):
        shutil.copy(target.frozen / name, image_root)
    (image_root / "Applications").symlink_to("/Applications")
    run_command(
        "hdiutil", "create", "-ov", "-format", "ULMO", "-volname", "FrozenRead", "-srcfolder", image_root, DISK_IMAGE
    )
    return [DISK_IMAGE]
