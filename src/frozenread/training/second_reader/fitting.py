"""Training of one network in rounds, with mining between rounds and optional distillation."""

import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from frozenread.models.loader import Model
from frozenread.tissue.stains import StainProfile
from frozenread.training.checkpoints import CHECKPOINT, load_checkpoint, save_checkpoint
from frozenread.training.data.batches import Batch, BatchGenerator
from frozenread.training.data.cache import CachedSample
from frozenread.training.data.mining import add_pseudo_labels, iterate_logits, make_graph_predictor, mine_false_alarms
from frozenread.training.loop import compute_learning_rate_factor, generate_in_processes, run_training_loop
from frozenread.training.networks.muon import Muon
from frozenread.training.networks.teacher import TEACHER_IMAGENET, build_teacher
from frozenread.training.networks.unetpp import IMAGENET, build_network
from frozenread.training.networks.weights import assign_variables, load_imagenet, load_weights, use_training_precision
from frozenread.training.recipe import TrainingJob, TrainingState
from frozenread.training.recipes.second_reader import SecondReader
from frozenread.training.second_reader.validation import compute_f1
from frozenread.typing import Float32Array

TEACHER_CHECKPOINT = "checkpoint-teacher.npz"
TEACHER_TIME_FRACTION = 0.4
"""The teacher's part of the time limit."""
TEACHER_ROUND_COUNT = 3
TEACHER_LOSS_FRACTION = 0.5
"""The weight of the teacher's probabilities in the loss; the labels have the rest."""


class TrainingModel(keras.Model):  # type: ignore[misc]
    """`network` on uint8 images, with the loss for `Batch` targets and, optionally, a frozen `teacher`'s outputs."""

    def __init__(self, network: Any, teacher: Any = None) -> None:
        super().__init__()
        self.network, self.teacher, self.built = network, teacher, True
        # JAX needs compilation to be usable; XLA makes TensorFlow slower on a CPU.
        self.uses_jit = keras.backend.backend() == "jax"
        self.compile(None, jit_compile=self.uses_jit)

    def call(self, images: Any, training: bool = False) -> Any:
        return self.network(ops.cast(images, "float32") / 255, training=training)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None, training: bool = True) -> Any:
        loss = ops.mean(y[..., 1:] * ops.binary_crossentropy(y[..., :1], y_pred, from_logits=True))
        if self.teacher is None:
            return loss
        soft_targets = ops.stop_gradient(ops.sigmoid(self.teacher(ops.cast(x, "float32") / 255, training=False)))
        teacher_loss = ops.mean(ops.binary_crossentropy(soft_targets, y_pred, from_logits=True))
        return loss + TEACHER_LOSS_FRACTION * (teacher_loss - loss)

    def iterate_logits(self, samples: Sequence[CachedSample], recipe: SecondReader) -> Iterator[Float32Array]:
        """Yield the (h, w) logits of each of `samples`, at the pixel size of `recipe`."""
        return iterate_logits(self.predict_on_batch, samples, recipe.um_per_px, recipe.batch)


@dataclass(frozen=True)
class TrainingData:
    training: Sequence[CachedSample]
    validation: Sequence[CachedSample]
    stain_targets: Sequence[StainProfile]
    cache_directory: Path


@dataclass(frozen=True)
class _Stage:
    """The training of one network."""

    checkpoint_path: Path
    steps: int
    round_steps: int
    max_seconds: float
    learning_rate: float
    initial_model: Model | None = None
    """The model that is fine-tuned, which mines the first round."""


def fit_network(data: TrainingData, recipe: SecondReader, job: TrainingJob) -> tuple[TrainingState, list[np.ndarray]]:
    """Train by `recipe` on `data`, resuming from `job`'s checkpoints, and return the state and the weights."""
    stage = _Stage(
        job.directory / CHECKPOINT,
        job.steps or recipe.get_step_budget(job.start is not None),
        recipe.round_steps,
        60 * job.minutes * (1 - TEACHER_TIME_FRACTION if recipe.teacher_steps else 1),
        recipe.adapting_learning_rate if job.start else recipe.learning_rate,
        job.start,
    )
    state, arrays = load_checkpoint(stage.checkpoint_path, job.identity)
    teacher = None
    if recipe.teacher_steps and state.steps < stage.steps and state.seconds < stage.max_seconds:
        teacher, data = _fit_teacher(data, recipe, job)
    with use_training_precision(recipe.bfloat16):
        network = build_network()
    if job.start and not arrays:
        load_weights(network, job.start)
    elif not arrays:
        load_imagenet(network, IMAGENET)
    model = TrainingModel(network, teacher)
    return _fit_stage(
        model, Muon(stage.learning_rate, recipe.muon_scale), stage, data, recipe, job
    ), network.get_weights()


def _fit_teacher(data: TrainingData, recipe: SecondReader, job: TrainingJob) -> tuple[Any, TrainingData]:
    """Return the frozen teacher, and `data` with its pseudo-labels."""
    stage = _Stage(
        job.directory / TEACHER_CHECKPOINT,
        recipe.teacher_steps,
        -(-recipe.teacher_steps // TEACHER_ROUND_COUNT),
        60 * job.minutes * TEACHER_TIME_FRACTION,
        recipe.teacher_learning_rate,
    )
    with use_training_precision(recipe.bfloat16):
        teacher = build_teacher()
    load_imagenet(teacher, TEACHER_IMAGENET)
    model = TrainingModel(teacher)
    _fit_stage(model, keras.optimizers.AdamW(stage.learning_rate, 0.05, global_clipnorm=1), stage, data, recipe, job)
    samples = add_pseudo_labels(
        data.training, partial(model.iterate_logits, recipe=recipe), data.cache_directory / "teacher"
    )
    teacher.trainable = False
    return teacher, replace(data, training=[sample for sample in samples if not sample.needs_labels])


def _fit_stage(
    model: TrainingModel, optimizer: Any, stage: _Stage, data: TrainingData, recipe: SecondReader, job: TrainingJob
) -> TrainingState:
    network = model.network
    model.compile(optimizer, jit_compile=model.uses_jit)
    optimizer.build(network.trainable_variables)
    variables = [*network.weights, *optimizer.variables]
    state, arrays = load_checkpoint(stage.checkpoint_path, job.identity)
    # The checkpoint ends with the weights that mined the current round, so that a resumed run has the same batches.
    mining_weights = arrays[len(variables) :] or network.get_weights()
    if arrays:
        assign_variables(variables, arrays[: len(variables)])

    def mine_samples(round_index: int) -> Sequence[CachedSample]:
        if round_index:
            predict = model.predict_on_batch
        elif stage.initial_model:
            predict = make_graph_predictor(stage.initial_model)
        else:
            return data.training
        current_weights = network.get_weights()
        network.set_weights(mining_weights)
        compute_logits = partial(iterate_logits, predict, um_per_px=recipe.um_per_px, batch_size=recipe.batch)
        labels_path = Path(tempfile.mkdtemp(dir=data.cache_directory), "labels")
        samples = add_pseudo_labels(mine_false_alarms(data.training, compute_logits), compute_logits, labels_path)
        network.set_weights(current_weights)
        return samples

    def iterate_batches() -> Generator[Batch]:
        while True:
            round_index, round_step = divmod(state.steps, stage.round_steps)
            if not round_step:
                mining_weights[:] = network.get_weights()
            samples = mine_samples(round_index)
            steps = range(state.steps, min(stage.steps, (round_index + 1) * stage.round_steps))
            yield from generate_in_processes(BatchGenerator(samples, data.stain_targets, recipe).make_batch, steps)

    def run_step() -> float:
        batch = next(batches)
        progress, time_fraction = state.steps / stage.steps, state.seconds / stage.max_seconds
        factor = compute_learning_rate_factor(progress, time_fraction, recipe.warm_up_fraction)
        optimizer.learning_rate.assign(stage.learning_rate * factor)
        model.reset_metrics()
        return float(model.train_on_batch(*batch))

    def record_history(loss: float) -> None:
        f1 = compute_f1(data.validation, model.iterate_logits(data.validation, recipe))
        state.history.append({"crops": state.steps * recipe.batch, "loss": loss, "val_f1": f1})

    def save_state() -> None:
        save_checkpoint(stage.checkpoint_path, state, [*map(ops.convert_to_numpy, variables), *mining_weights])

    with closing(iterate_batches()) as batches:
        run_training_loop(
            state,
            stage.max_seconds,
            run_step,
            record_history,
            save_state,
            job.watch,
            epoch_steps=stage.round_steps,
            max_steps=stage.steps,
        )
    return state
