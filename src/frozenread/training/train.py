"""Training of a model directory from a data set, by any recipe."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from frozenread.atomic_io import make_directory, write_atomically
from frozenread.datasets.comparison import compare_models
from frozenread.datasets.dataset import split_for_training
from frozenread.datasets.evaluation import evaluate_reader
from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.models.loader import MANIFEST_NAME, Model, save_manifest
from frozenread.models.manifest import ModelManifest
from frozenread.reading.reader import Reader
from frozenread.tissue.stains import StainProfile
from frozenread.training import processor  # noqa: F401
from frozenread.training.catalogue import load_trainer
from frozenread.training.checkpoints import has_checkpoint
from frozenread.training.data.checks import check_frames
from frozenread.training.data.slides import SlideTile, expand_slides
from frozenread.training.recipe import Recipe, StageCallback, TrainingJob, TrainingState

DEFAULT_LOOKS_FOR = "the cancer that was labelled in its training data"
DEFAULT_LIMITS = ("Not validated beyond the patients held out of its own training data.",)
ADAPTED_LIMIT = "Adapted to a laboratory's own frames, and tested since only on patients held out of those."


def train(
    samples: list[Sample],
    directory: Path,
    recipe: Recipe,
    minutes: float,
    *,
    steps: int | None = None,
    tissue: str | None = None,
    looks_for: str | None = None,
    limits: Sequence[str] = (),
    start: Model | None = None,
    stain_targets: tuple[StainProfile, StainProfile] | None = None,
    score: bool = True,
    watch: Callable[[TrainingState], None] = lambda state: None,
    report: StageCallback = lambda stage, fraction: None,
) -> ModelManifest:
    """Train a model and return its manifest. Test samples are never opened.

    Parameters
    ----------
    samples : list of Sample
        The data set.
    directory : Path
        Receives the model and the checkpoints. A run resumes from its own checkpoint there.
    recipe : Recipe
        The network and hyperparameters.
    minutes : float
        The limit on the time spent in training steps, over all resumed runs.
    steps : int, optional
        Overrides the step budget of a `second-reader` recipe.
    tissue, looks_for, limits : str, str, sequence of str
        The text on the verdict card.
    start : Model, optional
        The model to fine-tune.
    stain_targets : (StainProfile, StainProfile), optional
        By default those of `start`, or two that are typical of the training samples.
    score : bool
        Whether the manifest gets the validation scores of the model, and of `start`.
    watch, report : callable
        Receive the state after each step, and the progress of the other stages.
    """
    if start and not recipe.adapts:
        raise FrozenReadError("This recipe cannot start from another model; leave out --from or --recipe.")
    if steps and not recipe.get_step_budget(start is not None):
        raise FrozenReadError("This recipe trains until it stops improving; leave out --steps.")
    training, validation = split_for_training(samples)
    if recipe.takes_slides:
        training = expand_slides(training)
        # A tile of a cancer region need not contain cancer, so it cannot be scored.
        validation = [each for each in expand_slides(validation) if not (isinstance(each, SlideTile) and each.cancer)]
    checksum = check_frames(training, validation, recipe.needs_masks, report)
    identity = hashlib.sha256(repr((recipe, checksum, start and start.hash, stain_targets)).encode()).hexdigest()
    if not has_checkpoint(directory, identity) and (directory / MANIFEST_NAME).exists():
        raise FrozenReadError(f"{directory} already holds a model; choose another --out.")
    make_directory(directory)
    with tempfile.TemporaryDirectory(dir=directory) as staging_directory:
        job = TrainingJob(
            recipe,
            training,
            validation,
            identity,
            directory,
            Path(staging_directory),
            minutes,
            tissue or (start.manifest.tissue if start else None),
            looks_for or (start.manifest.looks_for if start else DEFAULT_LOOKS_FOR),
            limits or (tuple(dict.fromkeys((ADAPTED_LIMIT, *start.manifest.limits))) if start else DEFAULT_LIMITS),
            start,
            stain_targets,
            watch,
            report,
            steps or recipe.get_step_budget(start is not None),
        )
        manifest = load_trainer(recipe)(recipe, job)
        if start:
            parent = {"model": start.manifest.name, "model_hash": start.hash}
            manifest = manifest.model_copy(update={"training": {**manifest.training, "adapted_from": parent}})
        save_manifest(job.staging_directory, manifest)
        if score:
            manifest = manifest.model_copy(update={"scores": {**manifest.scores, **_compute_scores(job)}})
            save_manifest(job.staging_directory, manifest)
        for name in (*manifest.sha256, MANIFEST_NAME):
            # Copied, because on Windows a moved file keeps the temporary directory's private permissions.
            with write_atomically(directory / name) as temporary_path:
                shutil.copyfile(job.staging_directory / name, temporary_path)
    return manifest


def _compute_scores(job: TrainingJob) -> dict[str, Any]:
    reader, progress = Reader(job.staging_directory, "cpu"), partial(job.report, "Scoring")
    if job.start is None:
        return {"val": evaluate_reader(reader, job.validation, progress)}
    before, after = compare_models(Reader(job.start.directory, "cpu"), reader, job.validation, progress)
    return {"val": after, "val_before": before}
