"""The wheel and a git URL, each installed in a new environment outside the checkout."""

import json
import os
import sys
from itertools import product

from building.target import ROOT, run_command

from checking.harness import CheckContext, Program, check_reading_and_window, require_condition

NAPARI_SCRIPT = """
import os, sys, time
import napari
from qtpy.QtWidgets import QApplication

viewer = napari.Viewer()
viewer.open_sample("frozenread", "practice")
_, reader = viewer.window.add_plugin_dock_widget("frozenread", "Second reader")
reader.read_button.click()
deadline = time.monotonic() + 120
while not any(layer.name.endswith(" map") and (layer.data == 255).any() for layer in viewer.layers):
    assert time.monotonic() < deadline, "the plugin mapped no cancer"
    QApplication.processEvents()
    time.sleep(0.05)
viewer.screenshot(sys.argv[1], canvas_only=False, flash=False)
viewer.close()
"""


def check_installation(context: CheckContext) -> None:
    """Install the last commit with pip, unpinned, from each kind of source and with each extra."""
    clone = context.work_directory / "clone"
    run_command("git", "clone", "--quiet", ROOT, clone)
    run_command(
        sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", context.work_directory, clone
    )
    sources = {"wheel": next(context.work_directory.glob("*.whl")).as_uri(), "git": f"git+{clone.as_uri()}"}
    environment = os.environ | {
        "PYTHONPATH": "",
        "FROZENREAD_HOME": str(context.work_directory / "user"),
        "NAPARI_CONFIG": str(context.work_directory / "napari.yaml"),
    }
    options = {"cwd": context.work_directory, "env": environment}
    for (source, url), extra in product(sources.items(), ("", "app", "train")):
        name = f"{source}-{extra or 'plain'}"
        python = context.work_directory / name / ("Scripts" if sys.platform == "win32" else "bin") / "python"
        run_command(sys.executable, "-m", "venv", context.work_directory / name)
        run_command(python, "-m", "pip", "install", "--quiet", "--no-compile", f"frozenread[{extra}] @ {url}")
        program = Program([python.with_name("frozenread")], options)
        result = program.run_to_completion(
            "read", context.frame, "--um-per-px", context.um_per_px, "--out", f"{name}-out", "--json"
        )
        (summary,) = json.loads(result.stdout)
        require_condition(summary["verdict"] == "suspicious", f"{name} read the frame as {summary['verdict']}")
        if extra == "app":
            check_reading_and_window(program, context, name)
            Program([python], options).run_to_completion("-c", NAPARI_SCRIPT, context.results / f"{name}-in-napari.png")
        if extra == "train":
            Program([python], options).run_to_completion("-c", "import tensorflow, frozenread.training.train")
        print(f"{name}: passed")
