"""Derivation of a graph that runs the network on only some of a three-view graph's views.

The exported graph stacks the three views of an image into one batch for a shared network. A derived graph gives the
network part of that batch, and repeats its logits so that the output keeps its shape.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

_QUANTIZATION_OPERATORS = ("QuantizeLinear", "DequantizeLinear")
_AS_STAINED_NODES = """
<ir_version: 9, opset_import: ["": 18]>
as_stained (uint8[n, h, w, 3] pixels, float[n, 3] white) => (float[n, 3, h, w] selected_views)
    <int64[2] selected_axes = {2, 3}, float selected_max = {1}> {
    selected_planes = Transpose<perm = [0, 3, 1, 2]>(pixels)
    selected_levels = Cast<to = 1>(selected_planes)
    selected_white = Unsqueeze(white, selected_axes)
    selected_ratio = Div(selected_levels, selected_white)
    selected_views = Min(selected_ratio, selected_max)
}
"""


def derive_view_graph(serialized_graph: bytes, views: range) -> bytes | None:
    """Return a graph for a batch of one image whose output is valid only for `views`, a range within 0 to 3.

    Returns None if `serialized_graph` has no stack of views. The caller must verify the result against the original.
    """
    model = onnx.load_model_from_string(serialized_graph)
    graph = model.graph
    nodes = list(graph.node)
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    if not convolutions or (stack := _find_view_stack(nodes, convolutions[0])) is None:
        return None
    if views == range(1):
        # Computed from the pixels, so that the stain transfer of the other views becomes unused.
        as_stained = onnx.parser.parse_model(_AS_STAINED_NODES).graph
        selection = list(as_stained.node)
        graph.initializer.extend(as_stained.initializer)
    else:
        selection = [_make_gather(graph, stack, "selected_views", list(views))]
    nodes = _redirect_consumers(nodes, stack, selection)

    logits = convolutions[-1].output[0]
    for node in nodes:
        if node.op_type in _QUANTIZATION_OPERATORS and node.input[0] == logits:
            logits = node.output[0]
    indices = np.clip(np.arange(3) - views.start, 0, len(views) - 1).tolist()
    nodes = _redirect_consumers(nodes, logits, [_make_gather(graph, logits, "repeated_logits", indices)])

    used_nodes = _remove_unused_nodes(nodes, {output.name for output in graph.output})
    derived = helper.make_graph(used_nodes, graph.name, graph.input, graph.output, graph.initializer)
    serialized: bytes = helper.make_model(
        derived, ir_version=model.ir_version, opset_imports=model.opset_import
    ).SerializeToString()
    return serialized


def _find_view_stack(nodes: list[onnx.NodeProto], first_convolution: onnx.NodeProto) -> str | None:
    """Return the name of the (3 n, 3, H, W) tensor of views: the last reshape before `first_convolution`."""
    producers = {name: node for node in nodes for name in node.output}
    node: onnx.NodeProto | None = first_convolution
    while node is not None and node.op_type != "Reshape":
        node = producers.get(node.input[0])
    return None if node is None else str(node.output[0])


def _make_gather(graph: onnx.GraphProto, source: str, target: str, indices: list[int]) -> onnx.NodeProto:
    graph.initializer.append(numpy_helper.from_array(np.array(indices, np.int64), f"{target}_indices"))
    return helper.make_node("Gather", [source, f"{target}_indices"], [target], axis=0)


def _redirect_consumers(nodes: list[onnx.NodeProto], name: str, inserted: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Return `nodes` with `inserted` after the producer of tensor `name`, whose consumers take the inserted output."""
    for node in nodes:
        node.input[:] = [inserted[-1].output[0] if each == name else each for each in node.input]
    index = 1 + next(index for index, node in enumerate(nodes) if name in node.output)
    return [*nodes[:index], *inserted, *nodes[index:]]


def _remove_unused_nodes(nodes: list[onnx.NodeProto], required_names: set[str]) -> list[onnx.NodeProto]:
    used_nodes = []
    for node in reversed(nodes):
        if required_names.intersection(node.output):
            required_names.update(node.input)
            used_nodes.append(node)
    return used_nodes[::-1]
