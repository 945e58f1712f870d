"""The stain normalization at the start of every exported graph.

The `pixels`, `white`, `unmixing` and `mixing` parameters are the graph inputs that docs/models.md describes.
"""

from typing import Any

import keras
from keras import ops

from frozenread.inference.backend import INPUTS
from frozenread.tissue.stains import compute_optical_density, transfer_stains


def make_graph_signature(channels: int | None = 3, targets: int = 2) -> list[Any]:
    """Return the Keras inputs of a graph with `channels` image channels and `targets` stain targets."""
    shapes = ((None, None, channels), (3,), (4, 3), (3 * targets, 2))
    return [
        keras.Input(shape, dtype="uint8" if name == "pixels" else "float32", name=name)
        for name, shape in zip(INPUTS, shapes, strict=True)
    ]


def compute_three_views(pixels: Any, white: Any, unmixing: Any, mixing: Any) -> Any:
    """Return (batch, 9, H, W) values from 0 to 1: the white-balanced image, then its two normalized views."""
    batch, height, width, _ = ops.shape(pixels)
    channels, white = _flatten_channels(pixels), ops.expand_dims(white, -1)
    normalised = transfer_stains(ops, compute_optical_density(ops, channels, white), unmixing, mixing)
    views = ops.concatenate([ops.minimum(channels / white, 1.0), normalised], axis=1)
    return ops.reshape(views, (batch, 9, height, width))


def compute_nine_channels(pixels: Any, white: Any, unmixing: Any, mixing: Any) -> Any:
    """Return (batch, 9, H, W) values from 0 to 1: the raw image, then its stored or else its normalized views."""
    batch, height, width, _ = ops.shape(pixels)
    channels = _flatten_channels(pixels)
    normalised = transfer_stains(
        ops, compute_optical_density(ops, channels[:, :3], ops.expand_dims(white, -1)), unmixing, mixing
    )
    return ops.reshape(ops.concatenate([channels / 255, normalised], axis=1)[:, :9], (batch, 9, height, width))


def compute_normalized_view(pixels: Any, white: Any, unmixing: Any, mixing: Any) -> Any:
    """Return the (batch, H, W, 3) image, from 0 to 1, normalized to one target."""
    normalised = transfer_stains(
        ops, compute_optical_density(ops, _flatten_channels(pixels), ops.expand_dims(white, -1)), unmixing, mixing
    )
    return ops.reshape(ops.transpose(normalised, (0, 2, 1)), ops.shape(pixels))


def _flatten_channels(pixels: Any) -> Any:
    """Return `pixels` as (batch, channels, H × W) float32."""
    batch, _, _, depth = ops.shape(pixels)
    return ops.cast(ops.transpose(ops.reshape(pixels, (batch, -1, depth)), (0, 2, 1)), "float32")
