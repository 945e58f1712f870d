"""Export of a trained `second-reader` network, with the stain steps for its three views."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from keras import ops

from frozenread.training.export.graph_edits import fold_padding_into_pool, widen_stem
from frozenread.training.export.graphs import Inputs, export_graphs
from frozenread.training.networks.novelty import NoveltyDetector
from frozenread.training.networks.unetpp import TEXTURE_LAYER
from frozenread.training.networks.views import compute_three_views, make_graph_signature
from frozenread.training.recipes.second_reader import CELL, STRIDE


class ThreeViews(keras.layers.Layer):  # type: ignore[misc]
    """Maps pixels, a white point and stain coefficients to each view's probabilities, (batch, 3, h, w).

    With `novelty_detector`, a second output (batch, 1, h, w) is the novelty of the as-stained view.
    """

    def __init__(self, network: Any, temperature: float, novelty_detector: NoveltyDetector | None) -> None:
        super().__init__()
        self.network = keras.Model(network.input, [network.output, network.get_layer(TEXTURE_LAYER).output])
        self.temperature, self.novelty_detector = temperature, novelty_detector
        self.to_cells = keras.layers.UpSampling2D(STRIDE // CELL, interpolation="bilinear")

    def call(self, pixels: Any, white: Any, unmixing: Any, mixing: Any) -> Any:
        batch, height, width, _ = ops.shape(pixels)
        views = _flip_views(compute_three_views(pixels, white, unmixing, mixing), 3)
        logits, features = self.network(ops.transpose(ops.reshape(views, (-1, 3, height, width)), (0, 2, 3, 1)))
        logits = _flip_views(ops.reshape(logits, (batch, 3, *ops.shape(logits)[1:3])), 1)
        probabilities = ops.sigmoid(logits / self.temperature)
        if self.novelty_detector is None:
            return probabilities
        novelty = self.to_cells(self.novelty_detector.compute_distance(features[::3]))
        return [probabilities, ops.transpose(novelty, (0, 3, 1, 2))]

    def compute_output_spec(self, *_: Any) -> Any:
        probabilities = keras.KerasTensor((None, 3, None, None))
        return [probabilities, keras.KerasTensor((None, 1, None, None))] if self.novelty_detector else probabilities


def _flip_views(views: Any, depth: int) -> Any:
    """Flip the second view of (batch, 3 × depth, H, W) `views` vertically, and the third horizontally.

    One network serves all three views, and the flips decorrelate its errors. The function is its own inverse.
    """
    return ops.concatenate(
        [views[:, :depth], views[:, depth : 2 * depth, ::-1], views[:, 2 * depth :, :, ::-1]], axis=1
    )


def export_network(
    views: ThreeViews, directory: Path, calibration: Sequence[Inputs], checks: Sequence[Inputs]
) -> dict[str, float]:
    """Write both graphs of `views` to `directory`; see `export_graphs` for `calibration`, `checks` and the result."""
    inputs = make_graph_signature()
    model = keras.Model(inputs, views(*inputs))
    return export_graphs(model, directory, calibration, checks, [fold_padding_into_pool, widen_stem])
