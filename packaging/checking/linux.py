"""The portable archive and the .deb, used by an ordinary user with no Python on the path."""

import os
import subprocess
from pathlib import Path

from building.target import DEB, PORTABLE, run_command

from checking.consultation import benchmark_startup, run_consultation
from checking.harness import (
    CheckContext,
    Program,
    check_reading_and_window,
    require_checksum,
    require_components,
    require_condition,
    require_unchanged,
)

INSTALLED_PATHS = ("/usr/bin/frozenread", "/opt/frozenread", "/usr/share/applications/frozenread.desktop")
DATA_DIRECTORY = ".local/share/FrozenRead"
STORE_PATH = f"{DATA_DIRECTORY}/cases/cases.sqlite"


def check_installation(context: CheckContext) -> None:
    """Run the portable archive, then install, use, upgrade and remove the .deb."""
    require_checksum(DEB)
    require_condition(
        not any(map(os.path.lexists, INSTALLED_PATHS)), "FrozenRead is installed here, and this check would remove it"
    )
    as_root = () if os.geteuid() == 0 else ("sudo",)

    check_reading_and_window(_unpack_archive(context), context, "portable")
    require_components(context.work_directory / "frozenread")

    def install_deb() -> None:
        subprocess.run([*as_root, "dpkg", "--install", DEB], check=True, stdout=subprocess.DEVNULL)

    install_deb()
    try:
        require_condition(
            all(Path(name).exists() for name in INSTALLED_PATHS), "the .deb lacks its program or its menu entry"
        )
        run_consultation(_make_program(INSTALLED_PATHS[0], context), context, context.work_directory / STORE_PATH)
        with require_unchanged(context.work_directory / DATA_DIRECTORY):
            install_deb()
            run_command(*as_root, "dpkg", "--purge", "frozenread")
        require_condition(not any(map(os.path.lexists, INSTALLED_PATHS)), "removing the .deb left files behind")
    finally:
        subprocess.run([*as_root, "dpkg", "--purge", "frozenread"], check=False, capture_output=True)
    print("Upgrading and removing the .deb left the cases as they were.")


def check_start(context: CheckContext) -> None:
    """Measure the startup time of the portable archive."""
    benchmark_startup(_unpack_archive(context), context, context.work_directory / STORE_PATH)


def _unpack_archive(context: CheckContext) -> Program:
    require_checksum(PORTABLE)
    run_command("tar", "--extract", "--file", PORTABLE, "--directory", context.work_directory)
    return _make_program(context.work_directory / "frozenread/frozenread", context)


def _make_program(path: Path | str, context: CheckContext) -> Program:
    environment = {
        "HOME": str(context.work_directory),
        "PATH": "/nonexistent",
        "DISPLAY": os.environ["DISPLAY"],
        "LANG": "C.UTF-8",
    }
    user = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
    return Program([path], {"env": environment, "cwd": context.work_directory, **user})
