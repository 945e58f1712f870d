"""GPUs for machines that have none."""

import os
import sys
from pathlib import Path

import pytest

from frozenread.inference import selection, verification
from frozenread.inference.providers import Gpu, find_gpus

STAND_IN = Gpu("CPUExecutionProvider", "Stand-in", "Acme 9")
"""It runs the float graph in a real worker process."""
NAME = "gpu: Acme 9 (Stand-in)"


def install_gpus(monkeypatch, *gpus, gpu_ms=5, cpu_ms=40):
    """List these GPUs. Their benchmarks run, but report these times."""

    def measure_best_ms(work):
        work()
        return next(times)

    def generate_times():
        while True:
            yield cpu_ms
            yield from (1, gpu_ms)

    times = generate_times()
    monkeypatch.setattr(verification, "_measure_best_ms", measure_best_ms)
    monkeypatch.setattr(selection, "find_gpus", lambda: list(gpus))


def use_webgpu(monkeypatch, directory):
    """Give child processes the software Vulkan device that `./run tests` installs; without it, need a real GPU."""
    if driver := next(Path(sys.prefix).glob("vulkan/share/vulkan/icd.d/lvp_icd*.json"), None):
        monkeypatch.setenv("VK_ICD_FILENAMES", str(driver))
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(directory))
        monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    elif not any(gpu.route == "WebGPU" for gpu in find_gpus()):
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("needs a GPU, or micromamba, with which ./run tests installs a software one")
