"""Training of one view's network, with learning rate reduction on plateaus and early stopping."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import keras
import numpy as np

from frozenread.datasets.metrics import ConfusionCounts
from frozenread.training.checkpoints import load_checkpoint, save_checkpoint
from frozenread.training.loop import prefetch_batches, run_training_loop
from frozenread.training.networks.weights import assign_variables, load_imagenet, use_training_precision
from frozenread.training.papers.sitnik.architectures import IMAGENET, build_network
from frozenread.training.papers.sitnik.patches import Batch, PatchSampler
from frozenread.training.recipe import TrainingJob, TrainingState
from frozenread.training.recipes.sitnik import Architecture, PaperNetwork

NORM_MOMENTUM = 0.9
"""PyTorch's default, with which the encoders were pretrained."""
RECALIBRATION_STEP_LIMIT, RECALIBRATION_BATCH_COUNT = 300, 4
"""In the first steps the running statistics lag behind the weights, so they are re-estimated before validation."""

Weights = list[np.ndarray]


def fit_view(
    view: str,
    training: PatchSampler,
    validation: PatchSampler,
    recipe: PaperNetwork,
    job: TrainingJob,
    watch: Callable[[TrainingState], None],
) -> tuple[TrainingState, Weights]:
    """Train the network of `view` for its equal part of the time budget, resuming from its checkpoint.

    Parameters
    ----------
    view : str
        A key of `recipe.architecture.channels`.
    training, validation : PatchSampler
        Patches of the two splits.
    recipe : PaperNetwork
        Hyperparameters.
    job : TrainingJob
        Provides the time budget and the checkpoint directory.
    watch : callable
        Receives the training state after each step and validation.

    Returns
    -------
    tuple
        The training state, and the weights with the lowest validation loss.
    """
    channels = recipe.architecture.channels[view]
    seconds, checkpoint = 60 * job.minutes / len(recipe.architecture.channels), job.directory / f"checkpoint-{view}.npz"
    run, saved = load_checkpoint(checkpoint, job.identity)
    network, initial_values = build_compiled_network(recipe.architecture)
    variables = [*network.weights, *network.optimizer.variables]
    best_weights = saved[len(variables) :]
    if run.finished or run.seconds >= seconds:
        return run, best_weights or saved[: len(network.weights)]

    # This step is undone below. It excludes graph tracing from the time budget.
    train_step(network, training.get_unaugmented_batch(0, channels), 0)
    assign_variables(variables, saved[: len(variables)] or initial_values)
    if recipe.pretrained and not saved:
        load_imagenet(network, IMAGENET[recipe.architecture.decoder])
    del saved
    batches = prefetch_batches(partial(training.get_training_batch, channels=channels), run.steps)
    losses: list[float] = []

    def get_schedule() -> tuple[float, bool]:
        ends = [point for point in run.history if point["epoch"].is_integer()]
        return compute_plateau_schedule([point["val_loss"] for point in ends], recipe)

    def record_history(steps: int, val_loss: float | None = None, val_f1: float | None = None) -> None:
        position = {"view": view, "epoch": steps / training.epoch_steps, "patches": steps * recipe.batch}
        run.history.append({**position, "loss": float(np.mean(losses)), "val_loss": val_loss, "val_f1": val_f1})

    def run_step() -> float:
        # An epoch can take hours, so during the first one the training loss is also recorded at steps 1, 2, 4, ...
        if losses and run.steps < training.epoch_steps and run.steps.bit_count() == 1:
            record_history(run.steps)
            losses.clear()
        losses.append(train_step(network, next(batches), get_schedule()[0]))
        return losses[-1]

    def validate_epoch(_: float) -> None:
        if run.steps < RECALIBRATION_STEP_LIMIT:
            recalibrate_batch_norm(network, training, channels)
        val_loss, val_f1 = _validate_network(network, validation, channels, recipe)
        previous_losses = [point["val_loss"] for point in run.history if point["val_loss"] is not None]
        if not best_weights or val_loss < min(previous_losses):
            best_weights[:] = network.get_weights()
        record_history(run.steps, val_loss, val_f1)
        losses.clear()
        run.finished = get_schedule()[1]
        watch(run)

    def save_state() -> None:
        save_checkpoint(checkpoint, run, [*variables, *best_weights])

    run_training_loop(run, seconds, run_step, validate_epoch, save_state, watch, training.epoch_steps)
    return run, best_weights


@lru_cache(maxsize=1)
def build_compiled_network(architecture: Architecture) -> tuple[Any, Weights]:
    """Return the compiled network of `architecture` and the initial values of its weights and optimizer variables.

    The result is cached, because tracing is slow and all views use the same architecture.
    """
    with use_training_precision():
        network = build_network(architecture)
    for layer in _list_batch_norm_layers(network):
        layer.momentum = NORM_MOMENTUM
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    network.compile(keras.optimizers.Adam(), loss, jit_compile=False, auto_scale_loss=False)
    network.optimizer.build(network.trainable_variables)
    return network, [variable.numpy() for variable in (*network.weights, *network.optimizer.variables)]


def train_step(network: Any, batch: Batch, learning_rate: float) -> float:
    """Update `network` on one `batch` at `learning_rate`, and return the loss."""
    network.optimizer.learning_rate.assign(learning_rate)
    network.reset_metrics()
    return float(network.train_on_batch(*batch))


def recalibrate_batch_norm(network: Any, patches: PatchSampler, channels: slice) -> None:
    """Re-estimate the batch normalisation statistics of `network` on `channels` of `patches`, with fixed weights."""
    statistics = [
        weight for layer in _list_batch_norm_layers(network) for weight in (layer.moving_mean, layer.moving_variance)
    ]
    assign_variables(statistics, [np.zeros(weight.shape, np.float32) for weight in statistics])
    for call in range(RECALIBRATION_BATCH_COUNT):
        images = [patches.get_training_batch(2 * call + half, channels)[0] for half in (0, 1)]
        network(np.concatenate(images), training=True)
    assign_variables(
        statistics, [weight.numpy() / (1 - NORM_MOMENTUM**RECALIBRATION_BATCH_COUNT) for weight in statistics]
    )


def _list_batch_norm_layers(network: Any) -> list[Any]:
    return [layer for layer in network.layers if isinstance(layer, keras.layers.BatchNormalization)]


def _validate_network(
    network: Any, patches: PatchSampler, channels: slice, recipe: PaperNetwork
) -> tuple[float, float | None]:
    """Return the mean cross-entropy and the F1 score over labelled pixels."""
    loss, pixels, counts = 0.0, 0, ConfusionCounts()
    for step in range(min(patches.epoch_steps, math.ceil(recipe.validation_patches / recipe.batch))):
        images, cancer, labelled = patches.get_unaugmented_batch(step, channels)
        logits, truth = network.predict_on_batch(images)[labelled > 0], cancer[labelled > 0] > 0
        loss += float(np.logaddexp(0, np.where(truth, -logits, logits)).sum())
        pixels += truth.size
        counts += ConfusionCounts.from_masks(logits >= 0, truth)
    return loss / max(1, pixels), counts.f1


def compute_plateau_schedule(losses: Sequence[float], recipe: PaperNetwork) -> tuple[float, bool]:
    """Return the next learning rate of `recipe`, and whether to stop, from each epoch's validation `losses`."""
    rate, best, stale_epochs = recipe.learning_rate, math.inf, 0
    for loss in losses:
        best, stale_epochs = (loss, 0) if loss < best else (best, stale_epochs + 1)
        if stale_epochs and stale_epochs % recipe.plateau_epochs == 0:
            rate *= recipe.plateau_factor
    return rate, stale_epochs >= recipe.stopping_epochs
