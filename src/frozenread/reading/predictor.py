"""A model's graph bound to one image's colors: pixels in, validated probabilities out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from frozenread.inference.backend import INPUTS, InferenceBackend, Inputs, Outputs, are_probabilities
from frozenread.models.loader import Model, make_model_error
from frozenread.tissue.stains import StainProfile, coefficients
from frozenread.typing import Float32Array, UInt8Array


@dataclass(frozen=True, eq=False)
class Predictor:
    """Runs `model` on `backend` for crops of one image.

    Attributes
    ----------
    white : (3,) float32 array
        The image's white point, from 1 to 255.
    stains : StainProfile or None
        The image's stains, if they were fitted.
    view_count : int
        How many of the graph's views may vote: 1 if the stain fit failed.
    """

    model: Model
    backend: InferenceBackend
    white: Float32Array
    stains: StainProfile | None
    view_count: int

    def make_inputs(self, batch: UInt8Array) -> Inputs:
        """Return the graph's inputs for `batch`, (n, H, W, channels) crops at the model's pixel size."""
        targets = self.model.manifest.stain_targets
        constants = self.white, *coefficients(self.stains or targets[0], targets)
        return dict(zip(INPUTS, (batch, *(np.stack([array] * len(batch)) for array in constants)), strict=True))

    def predict_batches(self, batches: Iterable[UInt8Array]) -> Iterator[Outputs]:
        """Yield the graph's outputs for each of `batches`, without the views that may not vote.

        Raises FrozenReadError if an output contradicts the manifest.
        """
        for batch in batches:
            (outputs,) = self.backend.run_batches([self.make_inputs(batch)])
            self._validate_outputs(outputs, batch)
            yield [outputs[0][:, : self.view_count], *outputs[1:]]

    def predict_views(self, batch: UInt8Array) -> Float32Array:
        """Return (n, `view_count`, ...) probabilities for `batch`, (n, H, W, channels)."""
        return next(self.predict_batches([batch]))[0]

    def predict_maps(self, tile: UInt8Array) -> Float32Array:
        """Return (maps, h, w) for `tile`, (H, W, channels): each voting view, then novelty if the graph gives it."""
        return np.concatenate([output[0] for output in next(self.predict_batches([tile[None]]))])

    def _validate_outputs(self, outputs: Outputs, batch: UInt8Array) -> None:
        manifest, directory = self.model.manifest, self.model.directory
        views, *others = outputs
        if views.shape[:2] != (len(batch), manifest.views) or not are_probabilities(outputs):
            raise make_model_error(directory, "its output is not a probability for each view")
        grid_shape = tuple(side // manifest.cell for side in batch.shape[1:3])
        if manifest.protocol != "patches" and views.shape[2:] != grid_shape:
            raise make_model_error(directory, "its map is not the size that model.json gives")
        if manifest.max_novelty and [other.shape for other in others] != [(len(batch), 1, *grid_shape)]:
            raise make_model_error(directory, "its graph gives no map of unfamiliar tissue, which model.json asks for")
