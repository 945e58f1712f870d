"""The CPU backend, and the ONNX Runtime settings that all backends share."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.inference.backend import INPUTS, WORKER_COUNT, Inputs, Outputs
from frozenread.models.loader import make_model_error
from frozenread.typing import Float32Array, UInt8Array

# ONNX Runtime sends telemetry unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as onnxruntime

onnxruntime.disable_telemetry_events()

CPU = "cpu"
ERROR_LOG_LEVEL = 3
MAX_THREAD_COUNT = 16
VIEW_GRAPH_TOLERANCE = 1e-3


def make_graph_inputs(pixels: UInt8Array, white: Float32Array, unmixing: Float32Array, mixing: Float32Array) -> Inputs:
    """Return a batch of one: (H, W, 3) `pixels`, (3,) `white`, (4, 3) `unmixing` and (6, 2) `mixing`."""
    return dict(zip(INPUTS, (pixels[None], white[None], unmixing[None], mixing[None]), strict=True))


def make_session_options() -> Any:
    """Return the `onnxruntime.SessionOptions` of every session."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERROR_LOG_LEVEL
    # A memory pattern is cached for each input shape, and the shapes of frames and tiles vary.
    options.enable_mem_pattern = False
    # Idle workers would otherwise spin on the cores that resampling and the window need next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class CpuGraph:
    """An `InferenceBackend` that runs the ONNX file at `path`, or `derived_graph` in its place, on the CPU."""

    device = CPU
    batch_size = 4
    tile_px = 1024

    def __init__(self, path: Path, derived_graph: bytes | None = None) -> None:
        self._path = path
        options = make_session_options()
        if derived_graph:
            # Several tiles run at once, which uses the cores better than one tile on all of them.
            options.intra_op_num_threads = max(1, min(MAX_THREAD_COUNT, os.process_cpu_count() or 1) // WORKER_COUNT)
        try:
            self._session = onnxruntime.InferenceSession(
                derived_graph or path.read_bytes(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            raise make_model_error(path.parent, f"{path.name} is not a graph that ONNX Runtime can load") from error
        if {graph_input.name for graph_input in self._session.get_inputs()} != set(INPUTS):
            raise make_model_error(path.parent, f"{path.name} does not take {', '.join(INPUTS)}")

    def run_batches(self, batches: Iterable[Inputs]) -> Iterator[Outputs]:
        return map(self.compute_outputs, batches)

    def select_views(self, views: range) -> CpuGraph | None:
        """Return the graph that `derive_view_graph` makes for `views`, if it matches this one on a random input."""
        # Imported here: only a section needs ONNX's graph editing, which is slow to load.
        from frozenread.inference.view_graphs import derive_view_graph

        if (derived_graph := derive_view_graph(self._path.read_bytes(), views)) is None:
            return None
        random = np.random.default_rng(0)
        pixels = random.integers(256, size=(16, 24, 3), dtype=np.uint8).repeat(4, axis=0).repeat(4, axis=1)
        white = np.array([250, 240, 230], np.float32)
        inputs = make_graph_inputs(pixels, white, *(random.random(shape, np.float32) for shape in ((4, 3), (6, 2))))
        try:
            graph = CpuGraph(self._path, derived_graph)
            pairs = list(zip(graph.compute_outputs(inputs), self.compute_outputs(inputs), strict=True))
        except FrozenReadError:
            return None
        if any(actual.shape != expected.shape for actual, expected in pairs):
            return None
        compared = [(pairs[0][0][:, views], pairs[0][1][:, views]), *(pairs[1:] if views.start == 0 else [])]
        return graph if all(np.allclose(*pair, rtol=VIEW_GRAPH_TOLERANCE) for pair in compared) else None

    def compute_outputs(self, inputs: Inputs) -> Outputs:
        """Return all of the graph's outputs for one batch of `inputs`."""
        try:
            outputs: Outputs = self._session.run(None, inputs)
        except Exception as error:
            reason = f"{self._path.name} does not fit model.json, or needs more memory than is free"
            raise make_model_error(self._path.parent, reason) from error
        return outputs

    def run(self, inputs: Inputs) -> Float32Array:
        """Return the (n, views, h, w) probabilities for one batch of `inputs`."""
        return self.compute_outputs(inputs)[0]
