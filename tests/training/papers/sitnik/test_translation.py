import keras
import numpy as np
import onnx
import pytest

from frozenread.inference.cpu import onnxruntime
from frozenread.training.papers.sitnik import architectures
from frozenread.training.papers.sitnik.architectures import build_network
from frozenread.training.papers.sitnik.translation import translate_to_onnx
from frozenread.training.recipes.sitnik import Architecture


@pytest.fixture(autouse=True)
def shallow_stages(monkeypatch):
    monkeypatch.setattr(architectures, "DENSE_LAYERS", (2, 2, 2, 2))
    monkeypatch.setattr(architectures, "RESNET_BLOCKS", (1, 1, 1, 2))


def get_concatenated_widths(decoder):
    """The encoder's three levels have 64, 64 and 128 channels here, and decoder nodes on the first two 32 and 64."""
    layers = build_network(Architecture(decoder, stages=2)).layers
    return {layer.name[:3]: layer.kernel.shape[2] for layer in layers if layer.name[3:] == ".1.conv"}


def test_a_unet_node_joins_its_skip_and_the_node_below():
    assert get_concatenated_widths("unet") == {"x11": 64 + 128, "x02": 64 + 64}


def test_a_nested_node_joins_its_whole_row_and_the_node_below():
    assert get_concatenated_widths("unetpp") == {"x01": 64 + 64, "x11": 64 + 128, "x02": 64 + 32 + 64}


@pytest.mark.parametrize("decoder", ["unetpp", "deeplabv3"])
def test_the_translated_graph_gives_what_keras_does_through_all_four_stages(decoder):
    keras.utils.set_random_seed(0)
    network, random = build_network(Architecture(decoder)), np.random.default_rng(0)
    for weight in network.weights:
        if len(weight.shape) == 1:
            weight.assign(weight + random.uniform(-0.3, 0.3, weight.shape))
    views = random.random((1, 9, 128, 128), np.float32)
    graph = translate_to_onnx(network, "views", slice(3, 6), "second")
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 15)], ir_version=8)
    (probabilities,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"views": views})
    expected = np.asarray(keras.ops.sigmoid(network(views[:, 3:6].transpose(0, 2, 3, 1))))
    assert expected.std() > 1e-3
    np.testing.assert_allclose(probabilities[:, 0], expected[..., 0], atol=2e-5)
