"""Install the target's toolchain, freeze the program, list its components and build the installers."""

import os
import sys

from building import linux, macos, windows
from building.components import write_components
from building.target import (
    DIST,
    PACKAGING_DIRECTORY,
    WINE,
    Target,
    compute_checksum_line,
    get_checksum_path,
    run_command,
)
from building.toolchain import install_toolchain

MAX_INSTALLER_BYTES = 200_000_000
PACKERS = {"linux": linux.build_installer, "macos": macos.build_installer, "windows": windows.build_installer}


def freeze_program(target: Target) -> None:
    """Run PyInstaller in the Python of `target`."""
    wine = WINE if target.name == "windows" else []
    # conda's Python keeps its libraries in a directory that is not on Windows's DLL search path.
    library_directory = str(target.prefix / "Library" / "bin")
    os.environ.update(
        WINEPATH=library_directory, PATH=os.pathsep.join([library_directory, os.environ["PATH"]]), QT_API="pyside6"
    )
    os.environ.update(ORT_DISABLE_TELEMETRY="1", PYTHONHASHSEED="0", PYTHONNOUSERSITE="1", PYTHONPATH="")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # PyInstaller imports the same packages in many child processes
    run_command(
        *(*wine, target.interpreter, "-m", "PyInstaller", "--noconfirm", "--clean", "--log-level", "WARN"),
        *(
            "--workpath",
            target.work / "pyinstaller",
            "--distpath",
            target.work,
            PACKAGING_DIRECTORY / "frozenread.spec",
        ),
    )


def build_installers(name: str) -> None:
    """Write the installers and checksums of the target `name` (linux, macos or windows) to dist/."""
    target = Target.load_pinned(name)
    DIST.mkdir(exist_ok=True)
    os.umask(0o022)  # every user must be able to read what is installed
    install_toolchain(target)
    freeze_program(target)
    write_components(target)
    for path in PACKERS[name](target):
        get_checksum_path(path).write_bytes(compute_checksum_line(path))
        print(f"dist/{path.name}  {path.stat().st_size / 1e6:.0f} MB")
        if path.stat().st_size > MAX_INSTALLER_BYTES:
            sys.exit(f"{path.name} is over {MAX_INSTALLER_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    build_installers(sys.argv[1])
