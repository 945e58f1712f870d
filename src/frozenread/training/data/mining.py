"""Inference on cached samples, hard-negative mining and pseudo-labelling."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

from frozenread.frames.resampling import resize_image, resize_labels, scale_shape
from frozenread.inference.cpu import CpuGraph, make_graph_inputs
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.models.loader import Model
from frozenread.tissue.stains import coefficients
from frozenread.training.data.cache import CachedSample, StoredArray, resize_to_grid
from frozenread.training.loop import map_in_threads
from frozenread.training.recipes.second_reader import CELL
from frozenread.typing import Float32Array, UInt8Array

WINDOW_PX = 240
"""Every inference batch has one shape, because JAX compiles the network again for each new shape."""
RANK_OFFSET = 0.03
"""A grid cell's weight is 1 / (rank + offset), so the hardest 10% of a source's cells get 41% of its crops."""
MIN_PSEUDO_LABEL_PROBABILITY = 0.7

type Predictor = Callable[[UInt8Array], Float32Array]
"""Maps (N, S, S, 3) white-balanced images to (N, S / CELL, S / CELL, 1) logits."""


def iterate_logits(
    predict: Predictor, samples: Sequence[CachedSample], um_per_px: float, batch_size: int
) -> Iterator[Float32Array]:
    """Yield the (h, w) logits of each of `samples`, resampled to `um_per_px` and passed to `predict` in batches."""
    layouts: deque[tuple[int, int, int, int]] = deque()

    def iterate_windows() -> Iterator[UInt8Array]:
        for windows, height, width in map_in_threads(partial(_split_into_windows, um_per_px=um_per_px), samples):
            layouts.append((len(windows), windows.shape[1], height, width))
            for row in windows:
                yield from row

    outputs: list[Float32Array] = []
    for windows in batched(iterate_windows(), batch_size, strict=False):
        batch = np.stack([*windows, *windows[:1] * (batch_size - len(windows))])
        outputs += list(predict(batch)[: len(windows), ..., 0])
        while layouts and len(outputs) >= layouts[0][0] * layouts[0][1]:
            rows, columns, height, width = layouts.popleft()
            logits = np.block([outputs[row * columns : (row + 1) * columns] for row in range(rows)])
            del outputs[: rows * columns]
            yield logits[: -(-height // CELL), : -(-width // CELL)]


def make_graph_predictor(model: Model) -> Predictor:
    """Return the as-stained view of the CPU graph of `model`, which is several times faster than Keras on a CPU."""
    graph = CpuGraph(model.directory / model.manifest.graphs.cpu)
    graph = graph.select_views(range(1)) or graph
    targets = model.manifest.stain_targets
    colors = np.full(3, 255, np.float32), *coefficients(targets[0], targets)

    def predict_logits(images: UInt8Array) -> Float32Array:
        probabilities = np.stack([graph.run(make_graph_inputs(image, *colors))[0, 0] for image in images])
        return np.asarray(logit(probabilities.clip(1e-7, 1 - 1e-7))[..., None], np.float32)

    return predict_logits


def _split_into_windows(sample: CachedSample, um_per_px: float) -> tuple[UInt8Array, int, int]:
    """Return (rows, columns, S, S, 3) windows, and the image's height and width before padding."""
    height, width = scale_shape(sample.pixels.load().shape[:2], sample.um_per_px / um_per_px)
    pixels = balance_white(resize_image(sample.pixels.load(), (height, width)), sample.white)
    padded = cv2.copyMakeBorder(pixels, 0, -height % WINDOW_PX, 0, -width % WINDOW_PX, cv2.BORDER_REFLECT)
    windows = padded.reshape(len(padded) // WINDOW_PX, WINDOW_PX, -1, WINDOW_PX, 3).swapaxes(1, 2)
    return np.asarray(windows, np.uint8), height, width


def balance_white(pixels: UInt8Array, white: Float32Array) -> UInt8Array:
    """Return the (H, W, 3) `pixels` scaled so that the color `white` becomes 255."""
    return np.asarray(cv2.transform(pixels, np.diag(255 / white)), np.uint8)


def mine_false_alarms(
    samples: Sequence[CachedSample], compute_logits: Callable[[Sequence[CachedSample]], Iterator[Float32Array]]
) -> list[CachedSample]:
    """Return `samples` with each benign one's weights multiplied by a function of its `compute_logits` ranks.

    Ranks within a source are used, because probabilities on training data fall towards 0 as training goes on.
    """
    benign = [sample for sample in samples if not sample.cancer]
    scores: dict[str, dict[CachedSample, Float32Array]] = defaultdict(dict)
    for sample, logits in zip(benign, compute_logits(benign), strict=True):
        is_labelled = resize_labels(sample.labels.load(), logits.shape) == NOT_CANCER
        scores[sample.source][sample] = resize_to_grid(np.asarray(expit(logits) * is_labelled, np.float32))
    factors: dict[CachedSample, Float32Array] = {}
    for grids in scores.values():
        stacked = np.stack(list(grids.values()))
        ranks = rankdata(-stacked).reshape(stacked.shape) / stacked.size
        factors.update(zip(grids, (1 / (ranks + RANK_OFFSET)).astype(np.float32), strict=True))
    return [
        sample if sample.cancer else replace(sample, weights=sample.weights * factors[sample]) for sample in samples
    ]


def add_pseudo_labels(
    samples: Sequence[CachedSample],
    compute_logits: Callable[[Sequence[CachedSample]], Iterator[Float32Array]],
    path: Path,
) -> list[CachedSample]:
    """Return `samples` with confident cancer from `compute_logits` added to those that need labels.

    No pixel is pseudo-labelled benign, since that would reinforce the network's misses. The labels go to the new file
    at `path`.
    """
    unlabelled = [sample for sample in samples if sample.needs_labels]
    labelled = {}
    for sample, logits in zip(unlabelled, compute_logits(unlabelled), strict=True):
        labels = sample.labels.load().copy()
        is_confident = cv2.resize(logits, labels.shape[::-1]) > logit(MIN_PSEUDO_LABEL_PROBABILITY)
        labels[is_confident & (labels == NOT_ASSESSED)] = CANCER
        if (labels == CANCER).any():
            weights = np.sqrt(resize_to_grid((labels == CANCER).astype(np.float32)) / 4, dtype=np.float32)
            stored = StoredArray.append(path, labels)
            labelled[sample] = replace(sample, labels=stored, needs_labels=False, weights=sample.weights * weights)
    return [labelled.get(sample, sample) for sample in samples]
