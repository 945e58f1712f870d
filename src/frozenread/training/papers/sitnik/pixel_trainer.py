"""Training of a colour classifier for each view by grid search, and its export as a look-up table.

Each colour is predicted once, during training, so that the model contains no pickled estimator.
"""

from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

import keras
import numpy as np
from keras import ops
from sklearn.model_selection import GroupKFold

from frozenread.datasets.evaluation import VIEWS
from frozenread.datasets.metrics import ConfusionCounts
from frozenread.models.manifest import Graphs, ModelManifest, Tiling
from frozenread.training.export.graphs import write_graph
from frozenread.training.networks.views import compute_nine_channels, make_graph_signature
from frozenread.training.papers.sitnik.pixel_classifiers import AdwinKnn, LinearSvm
from frozenread.training.papers.sitnik.pixel_stream import PixelStream, sample_pixel_stream
from frozenread.training.papers.sitnik.views import select_stain_targets, write_paper_manifest
from frozenread.training.recipe import TrainingJob, TrainingState
from frozenread.training.recipes.sitnik import PixelRecipe, Settings, Svm
from frozenread.typing import Float32Array

SEARCH_FRACTION = 0.75
"""The largest fraction of a view's time budget that the grid search may use."""
CHUNK_SIZE = 10_000
GRAPHS = Graphs(float32="colours.onnx")
TILING = Tiling(cell=1, stride=1, tile=256, margin=0)
"""Tiles of this size fit in the CPU cache."""

Folds = list[tuple[PixelStream, PixelStream]]


def train_pixel_classifier(recipe: PixelRecipe, job: TrainingJob) -> ModelManifest:
    """Train `recipe` on `job`, write the model, and return its manifest.

    Training usually ends well within the time budget. The manifest records how many grid points and pixels were used.
    """
    targets = select_stain_targets(job)
    stream = sample_pixel_stream(job.training, targets, recipe.pixels, job.report)
    searched = stream[: recipe.search_pixels]
    if recipe.folds and (count := min(recipe.folds, len(set(searched.patients)))) > 1:
        splits = GroupKFold(count).split(searched.cancer, groups=searched.patients)
        folds = [(searched[training_part].balance_classes(), searched[held_out]) for training_part, held_out in splits]
    else:
        folds = [(searched, sample_pixel_stream(job.validation, targets, recipe.search_pixels, job.report))]

    run, started = TrainingState(job.identity), monotonic()

    def update_elapsed() -> float:
        """Return the elapsed time in units of one view's budget, so that unused time carries over."""
        run.seconds = monotonic() - started
        job.watch(run)
        return 3 * run.seconds / (60 * job.minutes)

    tables = [_fit_view(recipe, view, stream, folds, run, update_elapsed) for view in range(3)]
    update_elapsed()
    write_color_graph(np.stack(tables), job.staging_directory / GRAPHS.float32)
    return write_paper_manifest(job, run, {"folds": len(folds)}, targets, tiling=TILING, graphs=GRAPHS)


def _fit_view(
    recipe: PixelRecipe,
    view: int,
    stream: PixelStream,
    folds: Folds,
    run: TrainingState,
    update_elapsed: Callable[[], float],
) -> Float32Array:
    list_grid_points, scores = recipe.list_grid_points(), []
    for settings in list_grid_points:
        scores.append(_compute_balanced_accuracy(recipe, settings, view, folds))
        if update_elapsed() > view + SEARCH_FRACTION:
            break
    chosen = list_grid_points[int(np.argmax(scores))]
    classifier, streamed = _create_classifier(recipe, chosen), 0
    while streamed < len(stream) and not (streamed and update_elapsed() > view + 1):
        chunk = stream[streamed : streamed + CHUNK_SIZE]
        classifier.partial_fit(chunk.get_colors(view), chunk.cancer)
        streamed += len(chunk)
    tried = f"{len(scores)} of {len(list_grid_points)}"
    run.history.append({"view": VIEWS[view], **chosen, "tried": tried, "val_bacc": max(scores), "pixels": streamed})
    colors = make_table_colors(recipe.levels)
    return classifier.predict_probability(colors.reshape(-1, 3)).reshape(colors.shape[:3])


def _create_classifier(recipe: PixelRecipe, settings: Settings) -> LinearSvm | AdwinKnn:
    return LinearSvm(**settings) if isinstance(recipe, Svm) else AdwinKnn(**settings)


def _compute_balanced_accuracy(recipe: PixelRecipe, settings: Settings, view: int, folds: Folds) -> float:
    """Return the paper's criterion on the held-out pixels of all folds, or the recall if they are of one class."""
    counts = ConfusionCounts()
    for training_part, held_out in folds:
        if len(held_out):
            classifier = _create_classifier(recipe, settings)
            classifier.partial_fit(training_part.get_colors(view), training_part.cancer)
            counts += ConfusionCounts.from_masks(
                classifier.predict_probability(held_out.get_colors(view)) >= 0.5, held_out.cancer
            )
    return counts.bacc or counts.tpr or counts.tnr or 0


class LookUpTable(keras.layers.Layer):  # type: ignore[misc]
    """Maps the graph's inputs to each view's probabilities, (batch, 3, H, W)."""

    def __init__(self, tables: Float32Array) -> None:
        super().__init__()
        self.levels, self.entries = tables.shape[1], tables.ravel()

    def call(self, *inputs: Any) -> Any:
        # Adding 0.5 keeps integer values away from bin edges, where round-off could select either bin.
        bins = ops.floor((compute_nine_channels(*inputs) * 255 + 0.5) * (self.levels / 256))
        index = np.arange(3, dtype=np.float32)[:, None, None]
        for channel in range(3):
            index = bins[:, channel::3] + index * self.levels
        return ops.take(self.entries, ops.cast(index, "int32"), axis=0)

    def compute_output_spec(self, *_: Any) -> Any:
        return keras.KerasTensor((None, 3, None, None))


def make_table_colors(levels: int) -> Float32Array:
    """Return the (levels, levels, levels, 3) RGB values, from 0 to 1, at the centres of a table with `levels` bins."""
    bin_centers = ((np.arange(levels, dtype=np.float32) + 0.5) * (256 / levels) - 0.5) / 255
    return np.stack(np.meshgrid(bin_centers, bin_centers, bin_centers, indexing="ij"), axis=-1)


def write_color_graph(tables: Float32Array, path: Path) -> None:
    """Write an ONNX graph to `path` from `tables`, the (3, levels, levels, levels) probabilities of each view."""
    inputs = make_graph_signature(None)
    model = keras.Model(inputs, LookUpTable(tables)(*inputs))
    write_graph(model, path)
