"""Layer-by-layer translation of the paper's Keras networks to ONNX.

Keras's exporter traces and rewrites the whole network, which for three DenseNets takes longer than a short training
run. These networks have only ten layer types, and every export is verified against Keras.
"""

from typing import Any

import numpy as np
from keras import layers, tree
from onnx import TensorProto, helper, numpy_helper


def translate_to_onnx(network: Any, views: str, channels: slice, prefix: str) -> Any:
    """Translate `network` to a graph that maps `channels` of the (n, 9, side, side) tensor `views` to probabilities.

    The names of its nodes and constants start with `prefix`.
    """
    graph = _GraphBuilder(prefix)
    names = {id(network.input): graph.add_node("Gather", "picture", [views, np.arange(9)[channels]], axis=1)}
    producers = {id(layer.output): layer for layer in network.layers}
    # Batch normalisation after a convolution, and padding before one, are folded into the convolution.
    norms = [layer for layer in network.layers if isinstance(layer, layers.BatchNormalization)]
    folded = {producers[id(norm.input)]: norm for norm in norms if isinstance(producers[id(norm.input)], layers.Conv2D)}
    absorbed = set(folded.values())
    for layer in network.layers[1:]:
        sources = tree.flatten(layer.input)
        inputs, producer = [names[id(source)] for source in sources], producers[id(sources[0])]
        pad = producer.padding[0][0] if isinstance(producer, layers.ZeroPadding2D) else 0
        if layer in absorbed or isinstance(layer, layers.ZeroPadding2D):
            names[id(layer.output)] = inputs[0]
        elif isinstance(layer, layers.Conv2D):
            names[id(layer.output)] = _translate_convolution(graph, layer, inputs[0], pad, folded.get(layer))
        else:
            names[id(layer.output)] = _translate_layer(graph, layer, inputs, pad)
    output, side = graph.add_node("Sigmoid", "probability", [names[id(network.output)]]), network.input.shape[1]
    inputs_and_outputs = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", depth, side, side])]
        for name, depth in ((views, 9), (output, 1))
    ]
    return helper.make_graph(graph.nodes, prefix, *inputs_and_outputs, graph.constants)


class _GraphBuilder:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(self, operation: str, name: str, inputs: list[str | np.ndarray], **attributes: Any) -> str:
        """Add an `operation` node with `inputs` (names or constants) and `attributes`; return its prefixed `name`."""
        name = f"{self._prefix}/{name}"
        names = [value if isinstance(value, str) else f"{name}/{index}" for index, value in enumerate(inputs)]
        constants = ((value, label) for value, label in zip(inputs, names, strict=True) if not isinstance(value, str))
        self.constants += [numpy_helper.from_array(value, label) for value, label in constants]
        self.nodes.append(helper.make_node(operation, names, [name], name, **attributes))
        return name

    def add_affine(self, name: str, x: str, scale: Any, offset: Any) -> str:
        # Mul and Add work in any axis order, whereas BatchNormalization would add transposes around int8 tensors.
        scale, offset = (np.array(values, np.float32).reshape(1, -1, 1, 1) for values in (scale, offset))
        return self.add_node("Add", name, [self.add_node("Mul", f"{name}.scaled", [x, scale]), offset])


def _translate_convolution(graph: _GraphBuilder, layer: Any, x: str, pad: int, norm: Any) -> str:
    kernel, *bias = layer.get_weights()
    if norm is not None:
        scale, offset = _fold_batch_norm(norm)
        kernel, bias = kernel * scale, [offset]
    if layer.padding == "same":
        pad = layer.kernel_size[0] // 2 * layer.dilation_rate[0]
    geometry = {"kernel_shape": layer.kernel_size, "strides": layer.strides, "dilations": layer.dilation_rate}
    return graph.add_node("Conv", layer.name, [x, kernel.transpose(3, 2, 0, 1), *bias], pads=[pad] * 4, **geometry)


def _translate_layer(graph: _GraphBuilder, layer: Any, inputs: list[Any], pad: int) -> str:
    match layer:
        case layers.Rescaling():
            return graph.add_affine(layer.name, inputs[0], layer.scale, layer.offset)
        case layers.BatchNormalization():
            return graph.add_affine(layer.name, inputs[0], *_fold_batch_norm(layer))
        case layers.ReLU():
            return graph.add_node("Relu", layer.name, inputs)
        case layers.Add():
            return graph.add_node("Add", layer.name, inputs)
        case layers.Concatenate():
            return graph.add_node("Concat", layer.name, inputs, axis=1)
        case layers.GlobalAveragePooling2D():
            return graph.add_node("GlobalAveragePool", layer.name, inputs)
        case layers.MaxPooling2D() | layers.AveragePooling2D():
            kind = "MaxPool" if isinstance(layer, layers.MaxPooling2D) else "AveragePool"
            return graph.add_node(
                kind, layer.name, inputs, kernel_shape=layer.pool_size, strides=layer.strides, pads=[pad] * 4
            )
        case layers.UpSampling2D():
            mode = {"nearest": "nearest", "bilinear": "linear"}[layer.interpolation]
            return graph.add_node(
                "Resize", layer.name, [*inputs, "", np.array([1, 1, *layer.size], np.float32)], mode=mode
            )
    raise NotImplementedError(type(layer).__name__)


def _fold_batch_norm(norm: Any) -> tuple[np.ndarray, np.ndarray]:
    gamma, beta, mean, variance = norm.get_weights()
    scale = gamma / np.sqrt(variance + np.float32(norm.epsilon))
    return scale, beta - mean * scale
