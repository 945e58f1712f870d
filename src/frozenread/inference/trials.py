"""A cache of GPU trial results for each model, in the user's directory."""

import json
from contextlib import suppress
from datetime import date, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.inference.cpu import onnxruntime
from frozenread.inference.gpu_process import GpuError
from frozenread.inference.providers import Gpu
from frozenread.models.loader import Model
from frozenread.settings import get_user_directory

FORMAT_VERSION = 1
MAX_AGE = timedelta(days=30)
"""ONNX Runtime does not report the driver version, so results expire instead."""


class GpuTrial(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The outcome of verifying and timing one GPU with one model."""

    gpu: str
    failure: Annotated[str | None, Field(alias="problem")] = None
    """What went wrong, as the end of the sentence "The GPU…"."""
    detail: str = ""
    gpu_ms: float | None = None
    cpu_ms: float | None = None
    day: date = Field(default_factory=date.today)
    is_cached: bool = Field(default=False, exclude=True)

    @classmethod
    def from_failure(cls, gpu: Gpu, error: GpuError) -> GpuTrial:
        return cls(gpu=gpu.name, failure=error.failure, detail=error.detail)

    @property
    def is_gpu_faster(self) -> bool:
        return self.gpu_ms is not None and self.cpu_ms is not None and self.gpu_ms < self.cpu_ms

    @property
    def message(self) -> str:
        if self.failure:
            return f"The GPU, {self.gpu}, {self.failure}."
        times = f"{self.gpu_ms:.0f} ms against the CPU's" if self.gpu_ms is not None else "longer than the CPU's"
        return f"The GPU, {self.gpu}, agrees with the CPU, and takes {times} {self.cpu_ms:.0f} ms."


class _TrialFile(BaseModel):
    version: int = FORMAT_VERSION
    trials: dict[str, GpuTrial] = {}


def load_trial(gpu: Gpu, model: Model) -> GpuTrial | None:
    """Return the cached trial of `gpu` with `model`, or None if there is none or it has expired."""
    stored = _load_trials()
    trial = stored.trials.get(_make_key(gpu, model)) if stored else None
    return trial.model_copy(update={"is_cached": True}) if trial else None


def save_trial(gpu: Gpu, model: Model, trial: GpuTrial) -> None:
    """Cache `trial` for `gpu` and `model`. A write error is ignored: the trial then runs again at the next start."""
    if stored := _load_trials():
        stored.trials[_make_key(gpu, model)] = trial
        with suppress(OSError, FrozenReadError), write_atomically(_get_path()) as temporary_path:
            temporary_path.write_text(stored.model_dump_json(indent=2), encoding="utf-8")


def clear_trials() -> None:
    """Delete the cache, unless a newer release wrote it."""
    if _load_trials():
        with suppress(OSError):
            _get_path().unlink()


def _make_key(gpu: Gpu, model: Model) -> str:
    graph = model.manifest.sha256[model.manifest.graphs.float32]
    return f"{gpu.name} | {onnxruntime.__version__} | {version('onnxruntime-ep-webgpu')} | {graph[:16]}"


def _load_trials() -> _TrialFile | None:
    """Return the unexpired trials, or None for a newer release's file, which must not be changed."""
    try:
        fields = json.loads(_get_path().read_bytes())
        if fields["version"] > FORMAT_VERSION:
            return None
        trials = _TrialFile.model_validate(fields).trials
    except OSError, ValueError, KeyError, TypeError:
        return _TrialFile()
    return _TrialFile(trials={key: trial for key, trial in trials.items() if abs(date.today() - trial.day) < MAX_AGE})


def _get_path() -> Path:
    return get_user_directory() / "devices.json"
