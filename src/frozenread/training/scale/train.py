"""The network that predicts a distribution over pixel sizes for one tissue square: definition, training and export."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.reading.scale_estimator import ScaleEstimator
from frozenread.tissue.grain import OCTAVES, SIDE
from frozenread.training.export.graphs import FLOAT_TOLERANCE, write_graph
from frozenread.training.networks.weights import use_training_precision
from frozenread.training.scale.squares import SquareSampler

CONVOLUTIONS = ((32, 4, 2), (48, 3, 2), (48, 3, 1), (80, 3, 2), (80, 3, 1), (128, 3, 2))
"""Channel count, kernel size and stride of each convolution."""
BATCH = 64
LEARNING_RATE, WEIGHT_DECAY, WARM_UP_FRACTION = 4e-3, 0.05, 0.03


def build_network() -> Any:
    """Build the model from standardised (3, SIDE, SIDE) squares to log-probabilities over `OCTAVES`."""
    squares = keras.Input((3, SIDE, SIDE), name="squares")
    x = layers.Permute((2, 3, 1))(squares)
    for width, kernel, stride in CONVOLUTIONS:
        x = layers.Conv2D(width, kernel, stride, "same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.97)(x))
    x = layers.Dense(CONVOLUTIONS[-1][0], activation="relu")(layers.GlobalAveragePooling2D()(x))
    return keras.Model(squares, layers.Dense(len(OCTAVES), activation="log_softmax", dtype="float32")(x))


def fit_estimator(squares: SquareSampler, steps: int, on_step: Callable[[int, float], None]) -> list[np.ndarray]:
    """Train on `steps` batches of `squares` and return the weights. `on_step` receives each step and its loss."""
    with use_training_precision():
        network = build_network()
    warm_up = round(WARM_UP_FRACTION * steps)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warm_up, warmup_target=LEARNING_RATE, warmup_steps=warm_up
    )
    optimizer = keras.optimizers.AdamW(rate, WEIGHT_DECAY)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    network.compile(optimizer, keras.losses.CategoricalCrossentropy(from_logits=True), jit_compile=False)
    for step in range(steps):
        network.reset_metrics()
        on_step(step, float(network.train_on_batch(*squares.get_batch(step, BATCH))))
    return list(network.get_weights())


def export_estimator(weights: Sequence[np.ndarray], squares: SquareSampler, path: Path) -> None:
    """Write the float32 graph with `weights` to `path`, if its output on `squares` matches that of Keras."""
    trained = build_network()
    trained.set_weights(weights)
    inputs, _ = squares.get_batch(0, BATCH)
    expected = keras.ops.convert_to_numpy(trained(inputs))
    with write_atomically(path) as temporary_path:
        write_graph(trained, temporary_path)
        if not np.allclose(
            np.exp(ScaleEstimator(temporary_path).compute_log_odds(inputs)), np.exp(expected), atol=FLOAT_TOLERANCE
        ):
            raise FrozenReadError("The export does not match Keras, so no estimator was made.")
