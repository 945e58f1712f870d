"""Discovery of ONNX Runtime's GPU execution providers, and session creation on them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import onnxruntime_ep_webgpu

from frozenread.inference.cpu import ERROR_LOG_LEVEL, make_session_options, onnxruntime


@dataclass(frozen=True)
class Gpu:
    provider: str
    route: str
    """The provider's display name."""
    hardware: str = ""
    settings: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return f"{self.hardware} ({self.route})" if self.hardware else self.route


WEBGPU = "WebGpuExecutionProvider"
BUILT_IN = (
    # Full float32, and no kernel search for each new input shape.
    Gpu("CUDAExecutionProvider", "CUDA", settings=(("use_tf32", "0"), ("cudnn_conv_algo_search", "HEURISTIC"))),
    Gpu("DmlExecutionProvider", "DirectML", settings=(("performance_preference", "high_performance"),)),
    Gpu("CoreMLExecutionProvider", "Core ML", settings=(("ModelFormat", "MLProgram"), ("MLComputeUnits", "CPUAndGPU"))),
)
"""Each comes with its own build of ONNX Runtime."""


def find_gpus() -> list[Gpu]:
    """Return the GPUs in order of preference. No driver is started, so a listed GPU may still fail."""
    gpus = [gpu for gpu in BUILT_IN if gpu.provider in onnxruntime.get_available_providers()]
    if devices := _list_webgpu_devices():
        hardware = devices[0].device
        on_cpu = hardware.type == onnxruntime.OrtHardwareDeviceType.CPU
        name = "software device" if on_cpu else hardware.metadata.get("Description", hardware.vendor)
        gpus.append(Gpu(WEBGPU, "WebGPU", name, (("powerPreference", "high-performance"),)))
    return gpus


def open_session(gpu: Gpu, graph: bytes) -> Any:
    """Return a session for the serialized `graph` on `gpu`. This starts the driver, which may crash the process."""
    options = make_session_options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    providers = None
    if gpu.provider == WEBGPU:
        options.add_provider_for_devices(_list_webgpu_devices()[:1], dict(gpu.settings))
    else:
        providers = [(gpu.provider, dict(gpu.settings))]
        if gpu.route == "CUDA":
            onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
    # ONNX Runtime's own fallback would run on the CPU while the reading names the GPU.
    return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)


@cache
def _list_webgpu_devices() -> list[Any]:
    """Return the devices, high-performance first: WebGPU selects that one whichever device it is given."""
    onnxruntime.set_default_logger_severity(ERROR_LOG_LEVEL)
    try:
        onnxruntime.register_execution_provider_library("frozenread-webgpu", onnxruntime_ep_webgpu.get_library_path())
        devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == WEBGPU]
    except Exception:  # A system that cannot load the plug-in still reads on the CPU.
        return []

    def get_rank(device: Any) -> tuple[int, bool]:
        metadata = device.device.metadata
        return int(metadata.get("DxgiHighPerformanceIndex", 0)), metadata.get("Discrete") != "1"

    return sorted(devices, key=get_rank)
