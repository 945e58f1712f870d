"""Export of a Keras model to ONNX, its quantization, and its verification against Keras."""

import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
import onnx

from frozenread.errors import FrozenReadError
from frozenread.inference.cpu import CpuGraph
from frozenread.models.manifest import Graphs
from frozenread.training.export.graph_edits import list_float_nodes

# isort: split
# Only after `reading.runtime`, which switches ONNX Runtime's telemetry off.
from onnxruntime import quantization

GRAPHS = Graphs(int8="int8.onnx", float32="float32.onnx")
FLOAT_TOLERANCE = 1e-3
"""The largest difference from Keras that any probability of the float graph may show."""
INT8_TOLERANCE = 0.04
"""The largest mean difference for the int8 graph."""

Inputs = dict[str, np.ndarray]
GraphEdit = Callable[[Any], None]


def export_graphs(
    model: Any,
    directory: Path,
    calibration: Iterable[Inputs],
    checks: Sequence[Inputs],
    edits: Sequence[GraphEdit] = (),
) -> dict[str, float]:
    """Write the float32 and int8 graphs of `model`, and return their differences from Keras.

    Parameters
    ----------
    model : keras.Model
        In float32, with the inputs of `make_graph_signature`.
    directory : Path
        Receives the files that `GRAPHS` names.
    calibration, checks : iterable of dict
        Graph inputs, which set the quantization ranges and verify the first output.
    edits : sequence of callable
        Optimizations of the int8 graph.
    """
    expected = compute_first_outputs(model, checks)
    write_graph(model, directory / GRAPHS.float32)
    quantize_graph(directory / GRAPHS.float32, directory / GRAPHS.cpu, calibration, edits)
    return check_graphs(directory, checks, expected)


def compute_first_outputs(model: Any, examples: Sequence[Inputs]) -> list[np.ndarray]:
    """Return the first output of `model` for each of the graph inputs in `examples`."""
    outputs = (model([example[given.name] for given in model.inputs]) for example in examples)
    return [keras.ops.convert_to_numpy(keras.tree.flatten(output)[0]) for output in outputs]


def write_graph(model: Any, path: Path) -> None:
    """Export the Keras `model` to `path` as ONNX."""
    with warnings.catch_warnings(action="ignore"):
        signature = [keras.InputSpec(dtype=given.dtype, shape=given.shape, name=given.name) for given in model.inputs]
        model.export(path, format="onnx", verbose=False, input_signature=[signature])


def quantize_graph(source: Path, target: Path, calibration: Iterable[Inputs], edits: Sequence[GraphEdit] = ()) -> None:
    """Quantize the graph at `source` to `target` on `calibration`, applying `edits` after constant folding."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        prepared = Path(temporary_directory) / "prepared.onnx"
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        model = onnx.load(prepared)
        for edit in edits:
            edit(model.graph)
        onnx.save(model, prepared)
        write_int8(prepared, target, calibration, list_float_nodes(model.graph))


def write_int8(source: Path, target: Path, calibration: Iterable[Inputs], float_nodes: list[str]) -> None:
    """Quantize the constant-folded graph at `source` to `target` on `calibration`, except for `float_nodes`."""
    examples = iter(calibration)
    quantization.quantize_static(
        source,
        target,
        SimpleNamespace(get_next=lambda: next(examples, None)),
        per_channel=True,
        # Unsigned activations take the fast kernels; 7-bit weights cannot saturate on processors without VNNI.
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,
        nodes_to_exclude=float_nodes,
    )


def check_graphs(
    directory: Path, checks: Sequence[Inputs], expected: Sequence[np.ndarray], int8_tolerance: float = INT8_TOLERANCE
) -> dict[str, float]:
    """Return the difference of each graph in `directory` from the `expected` probabilities for `checks`.

    Raises `FrozenReadError` beyond `FLOAT_TOLERANCE`, or a mean of `int8_tolerance`.
    """

    def compute_differences(name: str) -> np.ndarray:
        graph = CpuGraph(directory / name)
        return np.concatenate(
            [np.abs(graph.run(example) - truth).ravel() for example, truth in zip(checks, expected, strict=True)]
        )

    differences = {"float32_max_difference": float(compute_differences(GRAPHS.float32).max())}
    if (directory / GRAPHS.cpu).exists():
        differences["int8_mean_difference"] = float(compute_differences(GRAPHS.cpu).mean())
    if not all(
        gap <= tolerance
        for gap, tolerance in zip(differences.values(), (FLOAT_TOLERANCE, int8_tolerance), strict=False)
    ):
        gaps = ", ".join(f"{name.partition('_')[0]} by {gap:.2g}" for name, gap in differences.items())
        raise FrozenReadError(
            f"The export does not match Keras ({gaps}), so no model was made. The checkpoint is kept."
        )
    return differences
