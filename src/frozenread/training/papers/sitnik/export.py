"""Export of the views' networks, preceded by stain normalisation, as float32 and int8 ONNX graphs."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx

from frozenread.inference.cpu import make_graph_inputs
from frozenread.models.manifest import Graphs
from frozenread.tissue.stains import StainProfile, coefficients
from frozenread.training.export.graph_edits import list_float_nodes
from frozenread.training.export.graphs import GRAPHS, INT8_TOLERANCE, check_graphs, write_graph, write_int8
from frozenread.training.networks.views import compute_nine_channels, make_graph_signature
from frozenread.training.networks.weights import save_weights
from frozenread.training.papers.sitnik.architectures import LOGITS, build_network
from frozenread.training.papers.sitnik.translation import translate_to_onnx
from frozenread.training.papers.sitnik.views import PURE_WHITE
from frozenread.training.recipe import TrainingJob, iterate_with_progress
from frozenread.training.recipes.sitnik import Architecture
from frozenread.typing import Float32Array

QUANTIZED_OPERATORS = ("Conv", "Relu", "MaxPool", "AveragePool", "Resize")
"""Other operators stay in float: a dense block's channels differ too much in magnitude to share one int8 scale."""


class NineChannels(keras.layers.Layer):  # type: ignore[misc]
    def call(self, *inputs: Any) -> Any:
        return compute_nine_channels(*inputs)

    def compute_output_spec(self, *_: Any) -> Any:
        return keras.KerasTensor((None, 9, None, None))


def export_networks(
    architecture: Architecture,
    weights: Mapping[str, list[np.ndarray]],
    targets: Sequence[StainProfile],
    calibration: Float32Array,
    checks: Float32Array,
    job: TrainingJob,
) -> tuple[Graphs, dict[str, float]]:
    """Write the graphs and each view's weights, and verify the graphs against Keras.

    Parameters
    ----------
    architecture : Architecture
        The networks' architecture.
    weights : mapping
        Each view's weights, keyed as `architecture.channels`.
    targets : sequence of StainProfile
        The two stain targets.
    calibration, checks : (n, side, side, 9) float32 array
        Patches from 0 to 1, for int8 calibration and for verification.
    job : TrainingJob
        Provides the staging directory.

    Returns
    -------
    tuple
        The graphs' file names, and their differences from Keras.
    """
    network, normalization = build_network(architecture), _build_normalization_graph(job.staging_directory)
    views = normalization.graph.output[0].name
    float_graphs, int8_graphs, expected = [], [], []
    for view, channels in iterate_with_progress(list(architecture.channels.items()), "Exporting", job.report):
        network.set_weights(weights[view])
        save_weights(network, job.staging_directory, f"{view}.safetensors")
        expected.append(keras.ops.convert_to_numpy(keras.ops.sigmoid(network(checks[..., channels])))[..., 0])
        float_graphs.append(translate_to_onnx(network, views, channels, view))
        int8_graphs.append(_quantize_network(float_graphs[-1], normalization, calibration, job.staging_directory))
    onnx.save(_merge_graphs(normalization, float_graphs), job.staging_directory / GRAPHS.float32)
    onnx.save(_merge_graphs(normalization, int8_graphs), job.staging_directory / GRAPHS.cpu)
    del float_graphs, int8_graphs

    stains = PURE_WHITE, *coefficients(targets[0], targets)
    examples = [make_graph_inputs(np.rint(255 * patch).astype(np.uint8), *stains) for patch in checks]
    agreement = check_graphs(job.staging_directory, examples, list(np.stack(expected, axis=1)), int8_tolerance=math.inf)
    if agreement["int8_mean_difference"] <= INT8_TOLERANCE:
        return GRAPHS, agreement
    # If int8 is too inaccurate for these weights, the model is kept with only the slower float32 graph.
    (job.staging_directory / GRAPHS.cpu).unlink()
    return Graphs(float32=GRAPHS.float32), agreement


def _build_normalization_graph(directory: Path) -> Any:
    inputs = make_graph_signature(channels=None)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        write_graph(keras.Model(inputs, NineChannels()(*inputs)), Path(temporary_directory) / "head.onnx")
        return onnx.load(Path(temporary_directory) / "head.onnx")


def _quantize_network(graph: Any, normalization: Any, calibration: Float32Array, directory: Path) -> Any:
    model = onnx.helper.make_model(graph, opset_imports=normalization.opset_import, ir_version=normalization.ir_version)
    # The translation has already folded what ONNX Runtime's pre-processing would.
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
    # Some stem channels are nearly constant, and the next normalisation would amplify their quantisation error.
    # Quantised logits would round to exactly 0, which counts as a vote for cancer.
    stem = [node.op_type for node in graph.node].index("MaxPool")
    float_nodes = [
        node.name
        for index, node in enumerate(graph.node)
        if index <= stem or node.op_type not in QUANTIZED_OPERATORS or node.name.endswith(LOGITS)
    ]
    examples = ({graph.input[0].name: patch.transpose(2, 0, 1)[None]} for patch in calibration)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        source, target = Path(temporary_directory) / GRAPHS.float32, Path(temporary_directory) / GRAPHS.cpu
        onnx.save(model, source)
        write_int8(source, target, examples, [*float_nodes, *list_float_nodes(graph)])
        return onnx.load(target).graph


def _merge_graphs(normalization: Any, graphs: Sequence[Any]) -> Any:
    model = onnx.ModelProto()
    model.CopyFrom(normalization)
    for graph in graphs:
        model.graph.node.extend(graph.node)
        model.graph.initializer.extend(graph.initializer)
    outputs = [graph.output[0].name for graph in graphs]
    model.graph.node.append(onnx.helper.make_node("Concat", outputs, ["probabilities"], "probabilities", axis=1))
    shape = ["batch", len(graphs), "rows", "columns"]
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, shape))
    return model
