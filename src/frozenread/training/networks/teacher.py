"""The distillation teacher: U-Net++ on the first three stages of ConvNeXt-T (Liu et al. 2022), at twice the size."""

from typing import Any

import keras
from keras import layers

from frozenread.training.networks.layers import standardize_input
from frozenread.training.networks.unetpp import add_decoder

TEACHER_IMAGENET = "timm/convnext_tiny.fb_in22k"
STAGES = ((96, 3), (192, 3), (384, 9))
"""The width and the block count of each stage."""
DECODER_WIDTHS = (64, 128)


class LayerScale(layers.Layer):  # type: ignore[misc]
    """A learned factor for each channel."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.gamma = self.add_weight((input_shape[-1],), "ones", name="gamma")

    def call(self, x: Any) -> Any:
        return x * self.gamma


def build_teacher() -> Any:
    """Return a model with the input and output of `unetpp.build_network`. Layer names are timm's."""
    image = keras.Input((None, None, 3))
    x = layers.UpSampling2D(interpolation="bilinear")(standardize_input(image))
    x = _add_layer_norm(layers.Conv2D(STAGES[0][0], 4, 4, name="stem.0")(x), "stem.1")
    features = []
    for stage, (width, block_count) in enumerate(STAGES):
        if stage:
            name = f"stages.{stage}.downsample"
            x = layers.Conv2D(width, 2, 2, name=f"{name}.1")(_add_layer_norm(x, f"{name}.0"))
        for block in range(block_count):
            name = f"stages.{stage}.blocks.{block}"
            inner = _add_layer_norm(
                layers.DepthwiseConv2D(7, padding="same", name=f"{name}.conv_dw")(x), f"{name}.norm"
            )
            inner = layers.Dense(4 * width, "gelu", name=f"{name}.mlp.fc1")(inner)
            x = layers.Add()([x, LayerScale(name=name)(layers.Dense(width, name=f"{name}.mlp.fc2")(inner))])
        features.append(x)
    return keras.Model(image, add_decoder(features[1:], DECODER_WIDTHS), name="teacher")


def _add_layer_norm(x: Any, name: str) -> Any:
    return layers.LayerNormalization(epsilon=1e-6, name=name)(x)
