"""Process control and assertions shared by the installation checks of every platform."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from building.target import compute_checksum_line, get_checksum_path

TIMEOUT_S = 600
RETRY_INTERVAL_S = 0.05


@dataclass(frozen=True)
class CheckContext:
    """The directories and the input frame of one check."""

    work_directory: Path
    """A temporary directory outside the checkout."""
    results: Path
    frame: Path
    um_per_px: str


@dataclass(frozen=True)
class Program:
    """An installed executable."""

    command: list[str | Path]
    options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for `subprocess`, such as the user and the environment."""

    def run_to_completion(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Run with `arguments` and capture the output. A nonzero exit status fails the check."""
        command = [*self.command, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, **self.options)
        require_condition(result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}")
        return result

    def start_process(self, *arguments: str | Path) -> subprocess.Popen[bytes]:
        """Start with `arguments` in a new process group."""
        return subprocess.Popen([*self.command, *arguments], start_new_session=True, **self.options)


def kill_process_group(process: subprocess.Popen[bytes]) -> None:
    """Kill a `process` from `Program.start_process`, with its children except on Windows."""
    if sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def require_condition(condition: object, failure_message: str) -> None:
    """Exit with `failure_message` unless `condition` is true."""
    if not condition:
        sys.exit(f"FAILED: {failure_message}")


def wait_until(description: str, condition: Callable[[], object]) -> None:
    """Poll `condition` until it is true. After `TIMEOUT_S`, fail the check, naming `description`."""
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        require_condition(time.monotonic() < deadline, f"timed out waiting for {description}")
        time.sleep(RETRY_INTERVAL_S)


def require_checksum(path: Path) -> None:
    require_condition(path.exists(), f"{path} is missing: run packaging/build first")
    require_condition(
        get_checksum_path(path).read_bytes() == compute_checksum_line(path), f"{path.name} does not match its checksum"
    )


def require_components(directory: Path) -> None:
    table = (directory / "COMPONENTS.txt").read_text("utf-8").split("===")[0]
    require_condition(
        all(f"\n{name} " in table for name in ("napari", "python", "PySide6_Essentials")), "a component is unlisted"
    )


def check_reading_and_window(program: Program, context: CheckContext, name: str) -> dict[str, Any]:
    """Read the frame on the command line, and the practice frame in a window. Return the output of `doctor`.

    `name` identifies `program` in messages and in the files written to `context.results`.
    """
    out, screenshot = context.work_directory / f"{name} results", context.work_directory / f"{name}.png"
    program.run_to_completion("read", context.frame, "--um-per-px", context.um_per_px, "--out", out, "--geojson")
    summary = json.loads((out / f"{context.frame.stem}.json").read_bytes())
    require_condition(summary["verdict"] == "suspicious", f"{name} read the frame as {summary['verdict']}")

    doctor = program.run_to_completion("doctor", "--json", "--screenshot", screenshot)
    diagnostics: dict[str, Any] = json.loads(doctor.stdout)
    (context.results / f"{name}.json").write_text(doctor.stdout)
    shutil.copy(screenshot, context.results)
    require_condition(diagnostics["tensorflow"] is None, f"{name} holds TensorFlow")
    require_condition("cannot be used" not in diagnostics["cameras"], diagnostics["cameras"])
    require_condition("No QtMultimedia backends" not in doctor.stderr, "Qt Multimedia has no back end")
    print(f"{name}: reads on {diagnostics['device']}; its window works; cameras: {diagnostics['cameras']}")
    return diagnostics


def count_rows(store: Path, from_clause: str) -> int:
    """Count the rows of `from_clause`, a table with an optional WHERE, in the `store` of a running program."""
    # Opening the store before its write-ahead log exists would create that file with the wrong owner.
    if Path(f"{store}-shm").exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as database:
            return int(database.execute(f"SELECT count(*) FROM {from_clause}").fetchone()[0])
    return 0


@contextmanager
def require_unchanged(directory: Path) -> Iterator[None]:
    """Fail the check if the block changes any file under `directory`, which must contain a case store."""

    def compute_checksums() -> dict[Path, bytes]:
        return {path: compute_checksum_line(path) for path in directory.rglob("*") if path.is_file()}

    before = compute_checksums()
    require_condition(any(path.name == "cases.sqlite" for path in before), f"{directory} contains no case store")
    yield
    require_condition(compute_checksums() == before, "the user's cases or settings were changed")


def save_screenshot(context: CheckContext, name: str) -> None:
    """Save the X display as `name`.png in `context.results`, after a delay for repainting."""
    time.sleep(3)
    subprocess.run(["scrot", "--overwrite", context.results / f"{name}.png"], check=True)
