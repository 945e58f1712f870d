"""The Windows installer, for one user and for all, on Windows or under wine."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path

from building.target import SETUP, WINE, Target

from checking.harness import (
    CheckContext,
    Program,
    check_reading_and_window,
    count_rows,
    kill_process_group,
    require_checksum,
    require_components,
    require_condition,
    require_unchanged,
    save_screenshot,
    wait_until,
)

STILL_RUNNING_EXIT_CODE = 3
MENU_ENTRY = "Microsoft/Windows/Start Menu/Programs/FrozenRead.lnk"


def check_installation(context: CheckContext) -> None:
    """Install, use, upgrade and uninstall, for one user and for all users."""
    require_checksum(SETUP)
    drive = Target.load_pinned("windows").work / "wine/drive_c" if WINE else Path(os.environ["SYSTEMDRIVE"] + "/")
    app_data = (drive / "users" / getpass.getuser() if WINE else Path.home()) / "AppData"
    data_directory, user_install, system_install = (
        app_data / "Local/FrozenRead",
        app_data / "Local/Programs/FrozenRead",
        drive / "Program Files/FrozenRead",
    )
    if WINE:
        shutil.rmtree(data_directory, ignore_errors=True)
    require_condition(
        not any(map(Path.exists, (data_directory, user_install, system_install))),
        "FrozenRead is in use here: check on another computer",
    )

    _make_program(SETUP).run_to_completion("/S")
    require_components(user_install)
    check_reading_and_window(_make_program(user_install / "frozenread.exe"), context, "one-user")
    check_reading_and_window(
        _make_program(user_install / "frozenread.exe", QT_OPENGL="software"), context, "software-renderer"
    )
    _check_open_with(user_install, context, data_directory / "cases/cases.sqlite")
    with require_unchanged(data_directory):
        stale_library = user_install / "_internal/from-an-earlier-version.dll"
        stale_library.touch()
        _make_program(SETUP).run_to_completion("/S")
        require_condition(not stale_library.exists(), "an upgrade kept a library of the earlier version")
        _check_uninstall(user_install, app_data / "Roaming" / MENU_ENTRY, "HKCU")
        _make_program(SETUP).run_to_completion("/S", "/AllUsers")
        _make_program(system_install / "frozenread.exe").run_to_completion("--help")
        _check_uninstall(system_install, drive / "ProgramData" / MENU_ENTRY, "HKLM")
    print("Upgrading, installing for all users and uninstalling left the cases as they were.")


def _make_program(path: Path | str, **environment: str) -> Program:
    return Program([*WINE, path], {"env": os.environ | environment})


def _check_open_with(directory: Path, context: CheckContext, store: Path) -> None:
    """Start the windowed executable as Explorer does, and check that a second file opens in the same window."""
    window, arguments = (
        _make_program(directory / "frozenread-window.exe"),
        (context.frame, "--um-per-px", context.um_per_px),
    )
    process = window.start_process(*arguments)
    try:
        wait_until("the window's reading", lambda: count_rows(store, "fields WHERE verdict = 'suspicious'"))
        window.run_to_completion(*arguments)
        wait_until("the second file", lambda: count_rows(store, "fields WHERE verdict = 'suspicious'") == 2)
        require_condition(count_rows(store, "cases") == 1, "the second file opened a second window")
        if WINE:
            save_screenshot(context, "open-with")
        require_condition(
            _make_program(SETUP).start_process("/S").wait() == STILL_RUNNING_EXIT_CODE,
            "the installer replaced a running program",
        )
    finally:
        kill_process_group(process)


def _check_uninstall(directory: Path, menu_entry: Path, hive: str) -> None:
    def is_registered_for_tiff() -> bool:
        query = [*WINE, "reg", "query", rf"{hive}\Software\Classes\.tif\OpenWithProgids", "/v", "FrozenRead.Frame"]
        return subprocess.run(query, capture_output=True, check=False).returncode == 0

    require_condition(
        menu_entry.exists() and is_registered_for_tiff(), 'the Start menu or "Open with" lacks FrozenRead'
    )
    _make_program(directory / "uninstall.exe").run_to_completion("/S")
    # The uninstaller starts a copy of itself and returns immediately.
    wait_until("the uninstaller", lambda: not (directory.exists() or menu_entry.exists() or is_registered_for_tiff()))
