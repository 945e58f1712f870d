"""The Windows installer, and the hook that signs it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from building.target import PACKAGING_DIRECTORY, SETUP, VERSION, Target, run_command


def build_installer(target: Target) -> list[Path]:
    """Build the NSIS installer of `target`, signed if FROZENREAD_SIGN is set, and return its path in a list."""
    defines = {"VERSION": VERSION, "PROGRAM": target.frozen, "ICON": target.work / "icon.ico", "INSTALLER": SETUP}
    if sign_command := os.environ.get("FROZENREAD_SIGN"):
        for program in sorted(target.frozen.glob("*.exe")):
            subprocess.run(f'{sign_command} "{program}"', shell=True, check=True)
        defines["SIGN"] = sign_command
    run_command(
        *_get_makensis_command(),
        "-V2",
        "-WX",
        *(f"-D{name}={value}" for name, value in defines.items()),
        PACKAGING_DIRECTORY / "windows/installer.nsi",
    )
    return [SETUP]


def _get_makensis_command() -> list[str]:
    if sys.platform == "linux":
        return ["makensis", "-XTarget amd64-unicode"]  # Debian's wine alone cannot run a 32-bit installer
    default_path = Path(os.environ["PROGRAMFILES(X86)"], "NSIS", "makensis.exe")
    program = shutil.which("makensis") or str(default_path)
    if not Path(program).exists():
        run_command("winget", "install", "--exact", "--id", "NSIS.NSIS", "--silent")
    return [program]
