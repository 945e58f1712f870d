"""`frozenread doctor`: diagnostics of the installation."""

import json
import platform
from pathlib import Path
from typing import Annotated, Any

import typer

from frozenread.cli.options import Device, Json
from frozenread.cli.output import print_table
from frozenread.cli.window import require_window
from frozenread.errors import FrozenReadError

_PACKAGES = (
    "frozenread",
    "onnxruntime",
    "onnxruntime-ep-webgpu",
    "numpy",
    "napari",
    "PySide6-Essentials",
    "tensorflow",
)


def doctor(
    as_json: Json = False,
    screenshot: Annotated[Path | None, typer.Option(help="Save what the window shows here.")] = None,
    device: Device = "auto",
) -> None:
    """Show versions and the model, try the GPU afresh, and read the practice frame in a real window."""
    from importlib.metadata import distributions

    from frozenread.frames.practice import load_practice_frame
    from frozenread.inference import trials
    from frozenread.reading.reader import Reader
    from frozenread.reading.result import Verdict

    versions = {
        name: next((distribution.version for distribution in distributions(name=name)), None) for name in _PACKAGES
    }
    diagnostics: dict[str, Any] = {"python": platform.python_version(), "system": platform.platform(), **versions}
    errors = []
    try:
        if device == "auto":
            trials.clear_trials()
        reader = Reader(device=device)
        readings = [reader.read(load_practice_frame())]
        try:
            require_window()
        except FrozenReadError as error:
            if screenshot:
                raise
            diagnostics["window"] = f"not tried. {error}"
        else:
            from frozenread.ui.app import application

            readings.append(application.capture_screenshot(screenshot))
            diagnostics["window"] = "works"
            diagnostics["cameras"] = application.describe_cameras()
        summary = readings[0].summary()
        diagnostics |= {key: summary[key] for key in ("model", "model_hash", "device", "verdict")}
        diagnostics["milliseconds"] = round(summary["milliseconds"])
        if device == "auto" or reader.device_selector.trials:
            trial_descriptions = (f"{trial.message} {trial.detail}".strip() for trial in reader.device_selector.trials)
            diagnostics["gpu"] = " ".join(trial_descriptions) or "none found"
        if any(reading.verdict != Verdict.SUSPICIOUS for reading in readings):
            errors.append("The model did not find the tumour in the synthetic practice frame.")
    except FrozenReadError as error:
        errors.append(str(error))

    if as_json:
        typer.echo(json.dumps({**diagnostics, "ok": not errors, "problems": errors}, indent=2))
    else:
        print_table([[name, "not installed" if value is None else str(value)] for name, value in diagnostics.items()])
    if errors:
        raise FrozenReadError(" ".join(errors))
