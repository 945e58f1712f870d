"""The practice frame as graph inputs, on which a GPU is verified and timed."""

import numpy as np

from frozenread.frames.practice import load_practice_frame
from frozenread.inference.backend import InferenceBackend, Inputs
from frozenread.models.loader import Model
from frozenread.reading.preprocessing import preprocess_frame
from frozenread.reading.tiling import MIN_SIDE, pad_to_stride
from frozenread.typing import UInt8Array

GLAND_WALL_POSITION = (0.39, 0.62)
"""Where tumour meets stroma, as fractions of the frame's height and width."""


def make_reference_inputs(model: Model, backend: InferenceBackend) -> tuple[Inputs, Inputs]:
    """Return the smallest input that `model` takes, and one batch as large as a reading gives to `backend`."""
    manifest, preprocessed = model.manifest, preprocess_frame(model, load_practice_frame())

    def crop_square(side: int) -> UInt8Array:
        rows, columns = (
            np.arange(side) + round(fraction * length) - side // 2
            for fraction, length in zip(GLAND_WALL_POSITION, preprocessed.pixels.shape, strict=False)
        )
        pixels: UInt8Array = preprocessed.pixels.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
        return pixels

    if tiling := manifest.tiling:
        sample = pad_to_stride(crop_square(MIN_SIDE), tiling.stride)
        step = [pad_to_stride(preprocessed.pixels[: tiling.tile, : tiling.tile], tiling.stride)]
    else:
        size = (
            manifest.patching.get_size_px(manifest.um_per_px)
            if manifest.patching
            else manifest.windows and manifest.windows.size
        )
        assert size
        sample = crop_square(size)
        step = [np.rot90(sample, turns) for turns in range(backend.batch_size)]
    predictor = preprocessed.make_predictor(backend)
    return predictor.make_inputs(sample[None]), predictor.make_inputs(np.stack(step))
