"""Training of a classifier until early stopping, the epoch limit or the time limit."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.training.checkpoints import load_checkpoint, save_checkpoint
from frozenread.training.loop import run_training_loop
from frozenread.training.networks.weights import assign_variables
from frozenread.training.papers.salvi.data import LabeledFrame, PatchDataset
from frozenread.training.papers.salvi.learner import Learner
from frozenread.training.recipe import StageCallback, TrainingState, iterate_with_progress


def fit_classifier(
    learner: Learner,
    training: Sequence[LabeledFrame],
    validation: Sequence[LabeledFrame],
    checkpoint: Path,
    identity: str,
    minutes: float,
    watch: Callable[[TrainingState], None],
    report: StageCallback,
) -> TrainingState:
    """Train `learner`, and leave it with the weights that had the lowest validation loss.

    Parameters
    ----------
    learner : Learner
        The classifier, which is built here.
    training, validation : sequence of LabeledFrame
        Frames of the two splits.
    checkpoint : Path
        File to resume from and save to.
    identity : str
        Hash of the data and the recipe, which the checkpoint must match.
    minutes : float
        Total time budget, including earlier runs.
    watch, report : callable
        Receive the training state, and the progress of patch extraction.
    """
    _check_tissue(training, validation)
    run, saved = load_checkpoint(checkpoint, identity)
    directory = checkpoint.parent
    with (
        tempfile.TemporaryFile(dir=directory) as training_file,
        tempfile.TemporaryFile(dir=directory) as validation_file,
    ):
        examples = PatchDataset(
            iterate_with_progress(training, "Training patches", report), learner.extract_patches, training_file
        )
        held_out = PatchDataset(
            iterate_with_progress(validation, "Validation patches", report), learner.extract_patches, validation_file
        )
        learner.build_network(examples)
        recipe, network = learner.recipe, learner.network
        variables = [*network.weights, *network.optimizer.variables]
        best_weights = saved[len(variables) :]
        if saved:
            assign_variables(variables, saved[: len(variables)])
        del saved
        epoch_steps = examples.count_epoch_steps(recipe.batch)

        def run_step() -> float:
            random = np.random.default_rng(run.steps)
            network.reset_metrics()
            for rows in np.split(examples.get_batch_rows(run.steps, recipe.batch), recipe.pieces):
                inputs = learner.prepare_inputs(examples.load_rows(rows), random)
                loss = network.train_on_batch(inputs, examples.cancer[rows, None].astype("f4"), examples.weights[rows])
            return float(loss)

        def validate_epoch(loss: float) -> None:
            logits = learner.predict_logits(held_out)
            losses = np.logaddexp(0, np.where(held_out.cancer, -logits, logits))
            point = {
                "epoch": run.steps / epoch_steps,
                "loss": loss,
                "val_loss": float(np.average(losses, weights=held_out.weights)),
                "val_accuracy": float(np.mean((logits >= 0) == held_out.cancer)),
            }
            run.history.append(point)
            best_point = min(run.history, key=lambda each: each["val_loss"])
            if best_point is point:
                best_weights[:] = network.get_weights()
            run.finished = point["epoch"] >= min(recipe.epochs, best_point["epoch"] + recipe.patience)
            watch(run)

        def save_state() -> None:
            save_checkpoint(checkpoint, run, [*variables, *best_weights])

        run_training_loop(run, 60 * minutes, run_step, validate_epoch, save_state, watch, epoch_steps)
    network.set_weights(best_weights)
    return run


def _check_tissue(training: Sequence[LabeledFrame], validation: Sequence[LabeledFrame]) -> None:
    groups = {
        "cancer frame for training": [frame for frame in training if frame.cancer],
        "benign frame for training": [frame for frame in training if not frame.cancer],
        "frame for validation": validation,
    }
    for name, frames in groups.items():
        if not any(frame.selection.selected for frame in frames):
            raise FrozenReadError(f"The data set has no {name} that shows any tissue.")
