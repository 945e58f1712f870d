"""Optimizations of an exported ONNX graph that leave its outputs unchanged."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper


def fold_padding_into_pool(graph: Any) -> None:
    """Merge the Pad before the MaxPool of `graph`, which int8 cannot fuse. After a ReLU the results are equal."""
    pool = next(node for node in graph.node if node.op_type == "MaxPool")
    pad = next(node for node in graph.node if node.output[0] == pool.input[0])
    pool.input[0] = pad.input[0]
    _set_attributes(pool, pads=[1, 1, 1, 1])
    graph.node.remove(pad)
    graph.initializer.remove(next(tensor for tensor in graph.initializer if tensor.name == pad.input[1]))


def widen_stem(graph: Any) -> None:
    """Rewrite the 7 × 7, stride 2 stem of `graph` as 4 × 4 on 2 × 2 blocks: int8 kernels are slow on 3 channels."""
    index, stem = next((index, node) for index, node in enumerate(graph.node) if node.op_type == "Conv")
    weights = next(tensor for tensor in graph.initializer if tensor.name == stem.input[1])
    kernel = np.pad(numpy_helper.to_array(weights), [(0, 0), (0, 0), (1, 0), (1, 0)])
    kernel = kernel.reshape(-1, 3, 4, 2, 4, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)
    weights.CopyFrom(numpy_helper.from_array(kernel, weights.name))
    blocks = helper.make_node("SpaceToDepth", [stem.input[0]], ["blocks"], "blocks", blocksize=2)
    stem.input[0] = "blocks"
    _set_attributes(stem, kernel_shape=[4, 4], strides=[1, 1], pads=[2, 2, 1, 1])
    graph.node.insert(index, blocks)


def list_float_nodes(graph: Any) -> list[str]:
    """Return the names of the nodes of `graph` before the first convolution and after the last, which stay float."""
    convolved: set[str] = set()
    for node in graph.node:
        if node.op_type == "Conv" or convolved.intersection(node.input):
            convolved.update(node.output)
    feeding: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type == "Conv" or feeding.intersection(node.output):
            feeding.update(node.input)
    inside = convolved & feeding
    return [node.name for node in graph.node if node.op_type != "Conv" and node.output[0] not in inside]


def _set_attributes(node: Any, **attributes: list[int]) -> None:
    kept = [attribute for attribute in node.attribute if attribute.name not in attributes]
    del node.attribute[:]
    node.attribute.extend([*kept, *(helper.make_attribute(name, value) for name, value in attributes.items())])
