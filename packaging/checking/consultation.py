"""A whole consultation by keyboard and mouse under X11, with every network call of the program traced."""

import re
import shutil
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from checking.harness import (
    CheckContext,
    Program,
    count_rows,
    kill_process_group,
    require_condition,
    save_screenshot,
    wait_until,
)

MAIN_WINDOW_TITLE = "FrozenRead"
ACCESSION, PATIENT = "27-0142", "H-889911"
START_COUNT = 5


def run_consultation(program: Program, context: CheckContext, store: Path) -> None:
    """Drive `program` from opening a frame to saving the report, and check that it makes no network call."""
    trace, camera, report = (context.work_directory / name for name in ("trace", "camera", "report.pdf"))
    camera.mkdir()
    strace = [str(shutil.which("strace")), "--follow-forks", "--seccomp-bpf", "--trace=%network", f"--output={trace}"]
    process = replace(program, command=[*strace, *program.command]).start_process(
        "open", context.frame, "--um-per-px", context.um_per_px
    )
    try:
        wait_until("the first reading", lambda: count_rows(store, "readings"))
        save_screenshot(context, "first-run")
        _send_input(MAIN_WINDOW_TITLE, "key F2")
        _send_input(
            "Case details", f"type {ACCESSION}", "key Tab", f"type {PATIENT}", "key alt+p", "type Okafor", "key Return"
        )
        # Accept the first focus, paint, add a superpixel, and draw the margin.
        _send_input(
            MAIN_WINDOW_TITLE,
            "key n y 0 b",
            *_make_drag_steps(800, 480),
            "key s",
            *_make_drag_steps(850, 520),
            "key k",
            *_make_drag_steps(700, 440),
        )
        wait_until("the labels", lambda: count_rows(store, "sheets"))
        _send_input(MAIN_WINDOW_TITLE, "key ctrl+Return")
        save_screenshot(context, "labelled")
        _send_input(MAIN_WINDOW_TITLE, "key w")
        _send_input("The folder where the camera's software saves", f"type {camera}", "key Return")
        _send_input(MAIN_WINDOW_TITLE, "key c", "sleep 2", "key Escape")  # lists the cameras
        shutil.copyfile(context.frame, camera / f"second{context.frame.suffix}")
        wait_until("the watched folder's frame", lambda: count_rows(store, "fields WHERE verdict IS NOT NULL") == 2)
        _send_input(MAIN_WINDOW_TITLE, "key F3")
        _send_input("Call to the surgeon", "type Adenocarcinoma", "key alt+p", "key Return")
        _send_input(MAIN_WINDOW_TITLE, "key F4")
        _send_input("Sign out", "sleep 3", "key alt+s")  # the button is disabled until the preview has loaded
        wait_until("the sign-out", lambda: count_rows(store, "signed_frames"))
        _send_input(MAIN_WINDOW_TITLE, "key ctrl+p")
        _send_input("Save the report", "key ctrl+a", f"type {report}", "key Return")
        wait_until("the report", report.exists)
        save_screenshot(context, "signed-out")
        _quit_program(process)
    finally:
        _kill_if_running(process, context)
    shutil.copy(report, context.results)
    shutil.copy(trace, context.results)
    logs = "".join(path.read_text() for path in store.parents[1].glob("*.log"))
    require_condition("File " not in logs, f"the consultation met an unexpected error:\n{logs}")
    calls = trace.read_text("utf-8", "replace")
    require_condition(re.search(r"connect\(.*X11", calls), "the trace lacks even the connection to the display")
    require_condition(
        not (detected_calls := find_network_calls(calls)), f"the consultation used the network: {detected_calls}"
    )
    print("A whole consultation opened no network connection.")


def find_network_calls(trace: str) -> list[str]:
    """Return the lines of the strace output `trace` with an IPv4 or IPv6 address, including loopback."""
    return re.findall(r"^.*sa_family=AF_INET.*$", trace, re.MULTILINE)


def benchmark_startup(program: Program, context: CheckContext, store: Path) -> None:
    """Print the median time from a warm start of `program` to the splash screen and to the first stored reading."""

    def time_start() -> tuple[float, float]:
        shutil.rmtree(store.parent, ignore_errors=True)
        start_time = time.perf_counter()
        process = program.start_process("open", context.frame, "--um-per-px", context.um_per_px)
        try:
            wait_until(
                "the splash screen", lambda: _run_xdotool("search", "--onlyvisible", "--name", MAIN_WINDOW_TITLE)
            )
            splash_time = time.perf_counter()
            wait_until("a reading", lambda: count_rows(store, "readings"))
            reading_time = time.perf_counter()
            _quit_program(process)
        finally:
            _kill_if_running(process, context)
        return splash_time - start_time, reading_time - start_time

    time_start()  # fills the caches
    splash_s, reading_s = map(statistics.median, zip(*(time_start() for _ in range(START_COUNT)), strict=True))
    print(f"On screen after {splash_s:.2f} s (target 1); first frame read after {reading_s:.2f} s (target 4).")


def _send_input(title: str, *steps: str) -> None:
    """Wait until the window named `title` has the focus, then pass each of `steps` to xdotool."""
    wait_until(f"the window {title!r}", lambda: _run_xdotool("getactivewindow", "getwindowname") == title)
    for step in steps:
        time.sleep(0.3)
        _run_xdotool(*(step.split(" ", 1) if step.startswith("type") else step.split()))


def _make_drag_steps(x: int, y: int) -> list[str]:
    return [f"mousemove {x} {y} mousedown 1", f"mousemove {x + 20} {y + 30}", f"mousemove {x + 30} {y + 80} mouseup 1"]


def _run_xdotool(*arguments: str) -> str:
    return subprocess.run(["xdotool", *arguments], capture_output=True, text=True, check=False).stdout.strip()


def _quit_program(process: subprocess.Popen[bytes]) -> None:
    _send_input(MAIN_WINDOW_TITLE, "key ctrl+q")
    wait_until("the program to end", lambda: process.poll() is not None)
    require_condition(process.returncode == 0, f"the program ended with status {process.returncode}")


def _kill_if_running(process: subprocess.Popen[bytes], context: CheckContext) -> None:
    if process.poll() is None:
        save_screenshot(context, "failure")
        kill_process_group(process)
