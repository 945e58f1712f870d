"""The trainer of the paper's networks: fitting each view, export, and tuning of the minimum vote counts."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from frozenread.datasets.evaluation import read_sample
from frozenread.datasets.metrics import ConfusionCounts
from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.labels.raster import CANCER, NOT_CANCER
from frozenread.models.manifest import ModelManifest, Windows
from frozenread.reading.protocols.sliding_window import count_context_votes
from frozenread.reading.reader import Reader
from frozenread.training.papers.sitnik.architectures import IMAGENET
from frozenread.training.papers.sitnik.export import export_networks
from frozenread.training.papers.sitnik.fitting import fit_view
from frozenread.training.papers.sitnik.patches import ALL_VIEWS, PatchSampler, store_frames
from frozenread.training.papers.sitnik.views import select_stain_targets, write_paper_manifest
from frozenread.training.recipe import TrainingJob, TrainingState, iterate_with_progress, select_evenly
from frozenread.training.recipes.sitnik import PaperNetwork
from frozenread.typing import Float32Array, UInt8Array

CALIBRATION_PATCHES, CHECKED_PATCHES = 32, 8


def train(recipe: PaperNetwork, job: TrainingJob) -> ModelManifest:
    """Train the networks of `recipe` on `job`, write the model, and return its manifest."""
    architecture, targets = recipe.architecture, select_stain_targets(job)
    views = len(architecture.channels)
    windows = Windows(size=architecture.window, stride=recipe.window_stride, min_votes=(1,) * views)
    total, weights = TrainingState(job.identity), {}
    with tempfile.TemporaryFile(dir=job.directory) as file:
        frames = store_frames(iterate_with_progress(job.training, "Preparing", job.report), file)
        if not (held_out := store_frames(job.validation, file)):
            raise FrozenReadError(
                f"{job.validation[0].location}: no validation frame has a labelled pixel; give masks."
            )
        training, validation = PatchSampler(frames, targets, recipe), PatchSampler(held_out, targets, recipe)
        for view in architecture.channels:
            run, weights[view] = fit_view(view, training, validation, recipe, job, partial(_report_state, job, total))
            total = _concatenate_states(total, run)
        calibration = _sample_patches(training, CALIBRATION_PATCHES, recipe)
        checks = _sample_patches(validation, CHECKED_PATCHES, recipe)

    graphs, agreement = export_networks(architecture, weights, targets, calibration, checks, job)
    training_metadata = {"encoder": IMAGENET[architecture.decoder] if recipe.pretrained else None, "export": agreement}
    manifest = write_paper_manifest(
        job, total, training_metadata, targets, views=views, protocol="windows", windows=windows, graphs=graphs
    )
    # With cancer frames first, an evenly spaced sample keeps their proportion and always includes one.
    ordered = [frame.sample for frame in sorted(frames, key=lambda frame: not frame.cancer)]
    vote_counts = _iterate_vote_counts(select_evenly(ordered, recipe.tuning_frames), windows, job)
    tuned = windows.model_copy(update={"min_votes": tune_min_votes(vote_counts, views, windows.contexts)})
    return manifest.model_copy(update={"windows": tuned})


def _concatenate_states(previous: TrainingState, run: TrainingState) -> TrainingState:
    return TrainingState(
        run.identity, previous.steps + run.steps, previous.seconds + run.seconds, previous.history + run.history
    )


def _report_state(job: TrainingJob, previous: TrainingState, run: TrainingState) -> None:
    job.watch(_concatenate_states(previous, run))


def _sample_patches(patches: PatchSampler, count: int, recipe: PaperNetwork) -> Float32Array:
    steps = range(math.ceil(count / recipe.batch))
    return np.concatenate([patches.get_unaugmented_batch(step, ALL_VIEWS)[0] for step in steps])


def _iterate_vote_counts(
    samples: Sequence[Sample], windows: Windows, job: TrainingJob
) -> Iterator[tuple[UInt8Array, UInt8Array]]:
    reader = Reader(job.staging_directory, "cpu")
    for sample in iterate_with_progress(samples, "Tuning the minimum counts", job.report):
        reading, labels = read_sample(reader, sample)
        # A frame that is too large to read has no counts.
        if reading.prediction.probabilities.shape[1:] == labels.shape:
            yield count_context_votes(reading.prediction, windows), labels


def tune_min_votes(frames: Iterable[tuple[UInt8Array, UInt8Array]], views: int, contexts: int) -> tuple[int, ...]:
    """Return, for each view, the smallest number of cancer votes that maximises pixel F1.

    Parameters
    ----------
    frames : iterable of (counts, labels)
        The (views, H, W) vote counts and (H, W) labels of each frame. A frame whose stains could not be estimated has
        only the first view.
    views : int
        Number of views.
    contexts : int
        Number of windows that cover a pixel. A view with no cancer pixels gets half of it.
    """
    pixels = np.zeros((views, 2, contexts + 1), np.int64)
    for counts, labels in frames:
        for view, votes in enumerate(counts):
            pixels[view] += [
                np.bincount(votes[labels == label], minlength=contexts + 1) for label in (NOT_CANCER, CANCER)
            ]
    return tuple(
        _find_best_min_votes(benign, cancer) if cancer.any() else (contexts + 1) // 2 for benign, cancer in pixels
    )


def _find_best_min_votes(benign: np.ndarray, cancer: np.ndarray) -> int:
    def compute_f1(min_votes: int) -> float:
        return (
            ConfusionCounts(tp=cancer[min_votes:].sum(), fp=benign[min_votes:].sum(), fn=cancer[:min_votes].sum()).f1
            or 0
        )

    return max(range(1, len(cancer)), key=compute_f1)
