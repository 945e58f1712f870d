"""InceptionV3 (Szegedy et al. 2016), with PyTorch's layer names and padding so that its ImageNet weights fit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
from keras import layers

IMAGENET = "timm/inception_v3.tv_in1k"


def build_backbone(side: int, pooled: Sequence[str]) -> Any:
    """Build InceptionV3 up to the last of the blocks named in `pooled`.

    The model maps (side, side, 3) transmittance from 0 to 1 to the concatenated global averages of those blocks.
    """
    image = keras.Input((side, side, 3))
    x = _add_stem(layers.Rescaling(2, -1, dtype="float32")(image))
    means = []
    for name in list(BLOCKS)[: 1 + max(map(list(BLOCKS).index, pooled))]:
        x = layers.Concatenate()(BLOCKS[name](x, name))
        if name in pooled:
            means.append(layers.GlobalAveragePooling2D(dtype="float32")(x))
    return keras.Model(image, layers.Concatenate(dtype="float32")(means), name="inception")


def _add_stem(x: Any) -> Any:
    x = _add_conv_unit(x, "Conv2d_1a_3x3", 32, 3, stride=2)
    x = _add_conv_unit(x, "Conv2d_2a_3x3", 32, 3, padding="valid")
    x = layers.MaxPooling2D(3, 2)(_add_conv_unit(x, "Conv2d_2b_3x3", 64, 3))
    x = _add_conv_unit(x, "Conv2d_3b_1x1", 80, 1)
    return layers.MaxPooling2D(3, 2)(_add_conv_unit(x, "Conv2d_4a_3x3", 192, 3, padding="valid"))


def _add_block_a(x: Any, name: str, pool_width: int) -> list[Any]:
    return [
        _add_conv_unit(x, f"{name}.branch1x1", 64, 1),
        _add_conv_sequence(x, f"{name}.branch5x5", (48, 1), (64, 5)),
        _add_conv_sequence(x, f"{name}.branch3x3dbl", (64, 1), (96, 3), (96, 3)),
        _add_pool_branch(x, name, pool_width),
    ]


def _add_block_b(x: Any, name: str) -> list[Any]:
    return [
        _add_conv_unit(x, f"{name}.branch3x3", 384, 3, stride=2),
        _add_conv_sequence(x, f"{name}.branch3x3dbl", (64, 1), (96, 3), (96, 3, 2)),
        layers.MaxPooling2D(3, 2)(x),
    ]


def _add_block_c(x: Any, name: str, width: int) -> list[Any]:
    horizontal, vertical = (1, 7), (7, 1)
    return [
        _add_conv_unit(x, f"{name}.branch1x1", 192, 1),
        _add_conv_sequence(x, f"{name}.branch7x7", (width, 1), (width, horizontal), (192, vertical)),
        _add_conv_sequence(
            x,
            f"{name}.branch7x7dbl",
            (width, 1),
            (width, vertical),
            (width, horizontal),
            (width, vertical),
            (192, horizontal),
        ),
        _add_pool_branch(x, name, 192),
    ]


def _add_block_d(x: Any, name: str) -> list[Any]:
    return [
        _add_conv_sequence(x, f"{name}.branch3x3", (192, 1), (320, 3, 2)),
        _add_conv_sequence(x, f"{name}.branch7x7x3", (192, 1), (192, (1, 7)), (192, (7, 1)), (192, 3, 2)),
        layers.MaxPooling2D(3, 2)(x),
    ]


def _add_block_e(x: Any, name: str) -> list[Any]:
    def add_parallel_convs(inputs: Any, branch: str) -> list[Any]:
        return [
            _add_conv_unit(inputs, f"{name}.{branch}a", 384, (1, 3)),
            _add_conv_unit(inputs, f"{name}.{branch}b", 384, (3, 1)),
        ]

    return [
        _add_conv_unit(x, f"{name}.branch1x1", 320, 1),
        *add_parallel_convs(_add_conv_sequence(x, f"{name}.branch3x3", (384, 1)), "branch3x3_2"),
        *add_parallel_convs(_add_conv_sequence(x, f"{name}.branch3x3dbl", (448, 1), (384, 3)), "branch3x3dbl_3"),
        _add_pool_branch(x, name, 192),
    ]


BLOCKS: dict[str, Callable[[Any, str], list[Any]]] = {
    "Mixed_5b": partial(_add_block_a, pool_width=32),
    "Mixed_5c": partial(_add_block_a, pool_width=64),
    "Mixed_5d": partial(_add_block_a, pool_width=64),
    "Mixed_6a": _add_block_b,
    "Mixed_6b": partial(_add_block_c, width=128),
    "Mixed_6c": partial(_add_block_c, width=160),
    "Mixed_6d": partial(_add_block_c, width=160),
    "Mixed_6e": partial(_add_block_c, width=192),
    "Mixed_7a": _add_block_d,
    "Mixed_7b": _add_block_e,
    "Mixed_7c": _add_block_e,
}
"""Each function returns its block's branches, in concatenation order."""


def _add_pool_branch(x: Any, name: str, width: int) -> Any:
    # PyTorch counts the padding in the mean, and Keras's own "same" does not.
    return _add_conv_unit(layers.AveragePooling2D(3, 1)(layers.ZeroPadding2D(1)(x)), f"{name}.branch_pool", width, 1)


def _add_conv_sequence(x: Any, name: str, *units: tuple[Any, ...]) -> Any:
    """Add `units` in sequence, each given as (width, kernel) or (width, kernel, stride)."""
    for number, unit in enumerate(units, start=1):
        x = _add_conv_unit(x, f"{name}_{number}", *unit)
    return x


def _add_conv_unit(
    x: Any, name: str, width: int, kernel: int | tuple[int, int], stride: int = 1, padding: str = "same"
) -> Any:
    x = layers.Conv2D(width, kernel, stride, padding if stride == 1 else "valid", use_bias=False, name=f"{name}.conv")(
        x
    )
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9, epsilon=1e-3, name=f"{name}.bn")(x))
