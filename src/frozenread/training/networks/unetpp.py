"""U-Net++ (Zhou et al. 2018) on the first three stages of ResNet-18 (He et al. 2016)."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

from frozenread.training.networks.layers import add_conv_block, add_stem

IMAGENET = "timm/resnet18.tv_in1k"
ENCODER_WIDTHS = (64, 128, 256)
DECODER_WIDTHS = (24, 32, 48)
RECEPTIVE_RADIUS = 128
"""In pixels, rounded to the network's stride."""
TEXTURE_LAYER = "layer2.1.out"
"""The layer that separates tissue types best; later ones encode little but the class."""


def build_network() -> Any:
    """Return a model from (H, W, 3) transmittance, 0 to 1, to one logit for each 4 × 4 cell."""
    image = keras.Input((None, None, 3))
    return keras.Model(image, add_decoder(add_resnet_encoder(image), DECODER_WIDTHS), name="unetpp")


def add_decoder(features: Sequence[Any], widths: Sequence[int]) -> Any:
    """Return logits at the finest stride of `features`, whose strides double; `widths` are the levels' channels."""
    # nodes[level] is a row of the nested decoder. Each new node takes its whole row and the newest node below it.
    nodes = [[_add_node(x, widths[level], 1, f"x{level}0")] for level, x in enumerate(features)]
    for column in range(1, len(nodes)):
        for level in range(len(nodes) - column):
            below = layers.UpSampling2D(interpolation="bilinear")(nodes[level + 1][column - 1])
            joined = layers.Concatenate()([*nodes[level], below])
            nodes[level].append(_add_node(joined, widths[level], 3, f"x{level}{column}"))
    return layers.Conv2D(1, 1, name="logits", dtype="float32")(nodes[0][-1])


def add_resnet_encoder(image: Any) -> list[Any]:
    """Return features of `image` at strides 4, 8 and 16. Layer names and padding are timm's, so its weights load."""
    _, x = add_stem(image, "conv1", "bn1")
    features = []
    for stage, width in enumerate(ENCODER_WIDTHS, start=1):
        for block in (0, 1):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            inner = layers.ReLU()(add_conv_block(x, width, 3, stride, f"{name}.conv1", f"{name}.bn1"))
            inner = add_conv_block(inner, width, 3, 1, f"{name}.conv2", f"{name}.bn2")
            if stride == 2:
                x = add_conv_block(x, width, 1, 2, f"{name}.downsample.0", f"{name}.downsample.1")
            x = layers.ReLU(name=f"{name}.out")(layers.Add()([x, inner]))
        features.append(x)
    return features


def _add_node(x: Any, width: int, kernel_size: int, name: str) -> Any:
    return layers.ReLU()(add_conv_block(x, width, kernel_size, 1, f"{name}.conv", f"{name}.bn"))
