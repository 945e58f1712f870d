"""U-Net, U-Net++ and DeepLabv3, on DenseNet201 and ResNet-50 encoders that use timm's layer names."""

from typing import Any

import keras
from keras import layers

from frozenread.training.networks.layers import add_batch_norm, add_conv_block, add_stem
from frozenread.training.recipes.sitnik import Architecture

DENSENET, RESNET = "timm/densenet201.tv_in1k", "timm/resnet50.tv_in1k"
DENSE_LAYERS, GROWTH = (6, 12, 48, 32), 32
RESNET_BLOCKS = (3, 4, 6, 3)


def build_densenet201(image: Any, stages: int) -> list[Any]:
    """Return the feature maps of `image` at strides 2, 4, ..., one more than `stages` (Huang et al. 2017)."""
    finest, x = add_stem(image, "features.conv0", "features.norm0")
    features = [finest]
    for stage, count in enumerate(DENSE_LAYERS[:stages], start=1):
        for layer in range(1, count + 1):
            name = f"features.denseblock{stage}.denselayer{layer}"
            inner = layers.ReLU()(add_batch_norm(x, f"{name}.norm1"))
            inner = layers.ReLU()(add_conv_block(inner, 4 * GROWTH, 1, 1, f"{name}.conv1", f"{name}.norm2"))
            inner = layers.Conv2D(GROWTH, 3, padding="same", use_bias=False, name=f"{name}.conv2")(inner)
            x = layers.Concatenate()([x, inner])
        name = f"features.transition{stage}"
        x = layers.ReLU()(add_batch_norm(x, f"{name}.norm" if stage < len(DENSE_LAYERS) else "features.norm5"))
        if stage < stages:
            x = layers.Conv2D(x.shape[-1] // 2, 1, use_bias=False, name=f"{name}.conv")(x)
        features.append(x)
        x = layers.AveragePooling2D(2)(x)
    return features


def build_resnet50(image: Any, stages: int) -> Any:
    """Return the feature map of `image` after `stages` stages (He et al. 2016).

    The fourth stage is dilated instead of strided, so the output stride is at most 16.
    """
    _, x = add_stem(image, "conv1", "bn1")
    for stage, count in enumerate(RESNET_BLOCKS[:stages], start=1):
        width = 32 * 2**stage
        for block in range(count):
            name = f"layer{stage}.{block}"
            stride, rate = 2 if stage in (2, 3) and block == 0 else 1, 2 if stage == 4 and block > 0 else 1
            inner = layers.ReLU()(add_conv_block(x, width, 1, 1, f"{name}.conv1", f"{name}.bn1"))
            inner = layers.ReLU()(add_conv_block(inner, width, 3, stride, f"{name}.conv2", f"{name}.bn2", rate))
            inner = add_conv_block(inner, 4 * width, 1, 1, f"{name}.conv3", f"{name}.bn3")
            if block == 0:
                x = add_conv_block(x, 4 * width, 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
            x = layers.ReLU()(layers.Add()([x, inner]))
    return x


IMAGENET = {"unet": DENSENET, "unetpp": DENSENET, "deeplabv3": RESNET}
FULL_SIZE_WIDTH = 16
"""Channel count at stride 1. It doubles at each coarser level."""
ATROUS_RATES, PYRAMID_WIDTH = (6, 12, 18), 256
LOGITS = "logits"


def build_network(architecture: Architecture) -> Any:
    """Add the decoder of U-Net++ (Zhou et al. 2018) if `nested`, else of U-Net (Ronneberger et al. 2015)."""
    side = architecture.window
    image = keras.Input((side, side, 9 if architecture.stacked else 3))
    logits = layers.Conv2D(1, 1, name=LOGITS, dtype="float32")
    if architecture.decoder == "deeplabv3":
        coarse = logits(_add_atrous_pyramid(build_resnet50(image, architecture.stages)))
        upsample = layers.UpSampling2D(side // coarse.shape[1], interpolation="bilinear", dtype="float32")
        return keras.Model(image, upsample(coarse))
    features = build_densenet201(image, architecture.stages)
    return keras.Model(image, logits(_add_unet_decoder(features, nested=architecture.decoder == "unetpp")))


def _add_unet_decoder(features: list[Any], nested: bool) -> Any:
    """Add all nodes of U-Net++ (Zhou et al. 2018) if `nested`, else of U-Net (Ronneberger et al. 2015)."""
    rows = [[x] for x in features]
    for depth in range(1, len(rows)) if nested else [len(rows) - 1]:
        for level in reversed(range(depth)):
            concatenated = layers.Concatenate()([*rows[level], layers.UpSampling2D()(rows[level + 1][-1])])
            rows[level].append(
                _add_decoder_node(concatenated, FULL_SIZE_WIDTH * 2 ** (level + 1), f"x{level}{depth - level}")
            )
    return _add_decoder_node(layers.UpSampling2D()(rows[0][-1]), FULL_SIZE_WIDTH, "full")


def _add_atrous_pyramid(x: Any) -> Any:
    """Add atrous spatial pyramid pooling (Chen et al. 2017)."""
    side = x.shape[1]
    pooled = _add_conv_relu(layers.GlobalAveragePooling2D(keepdims=True)(x), PYRAMID_WIDTH, 1, "pyramid.pooled")
    branches = [_add_conv_relu(x, PYRAMID_WIDTH, 1, "pyramid.point"), layers.UpSampling2D(side)(pooled)]
    for rate in ATROUS_RATES:
        # If the dilation rate is at least the map's size, only the kernel's centre overlaps the map.
        size, dilation = (3, rate) if rate < side else (1, 1)
        branches.append(_add_conv_relu(x, PYRAMID_WIDTH, size, f"pyramid.rate{rate}", dilation))
    return _add_conv_relu(layers.Concatenate()(branches), PYRAMID_WIDTH, 1, "pyramid.joined")


def _add_decoder_node(x: Any, width: int, name: str) -> Any:
    return _add_conv_relu(_add_conv_relu(x, width, 3, f"{name}.1"), width, 3, f"{name}.2")


def _add_conv_relu(x: Any, width: int, size: int, name: str, rate: int = 1) -> Any:
    return layers.ReLU()(add_conv_block(x, width, size, 1, f"{name}.conv", f"{name}.bn", rate))
