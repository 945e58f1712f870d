"""Resumable training and scoring of three strategies, to measure the effect of normalisation and patch selection."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from frozenread.atomic_io import make_directory
from frozenread.datasets.dataset import get_test_samples, split_for_training
from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.training import processor  # noqa: F401
from frozenread.training.checkpoints import CHECKPOINTS
from frozenread.training.papers.report import REPORT_FILENAME
from frozenread.training.papers.salvi.data import LabeledFrame, Strategy, analyze_frames
from frozenread.training.papers.salvi.features import DIRECTORY, FeatureCache
from frozenread.training.papers.salvi.fitting import fit_classifier
from frozenread.training.papers.salvi.learner import Learner
from frozenread.training.papers.salvi.study.scores import SCORES_FILENAME, FramePrediction
from frozenread.training.recipe import StageCallback, TrainingState, iterate_with_progress
from frozenread.training.recipes.salvi import Classifier

STRATEGIES = {
    "original + grid": Strategy(normalised=False, smart=False),
    "normalised + grid": Strategy(smart=False),
    "normalised + smart": Strategy(),
}


@dataclass(frozen=True)
class Result:
    """One strategy's training, and its scores for the frames of each split."""

    run: TrainingState
    splits: dict[str, list[FramePrediction]]


def split_samples(samples: list[Sample]) -> dict[str, list[Sample]]:
    """Split `samples` into train, validation and test.

    Without predefined splits, a fifth of the patients go to test, and a fifth of the rest to validation.
    """
    if samples[0].split is None:
        samples, test = split_for_training(samples)
    else:
        test = get_test_samples(samples)
    training, validation = split_for_training(samples)
    return {"train": training, "validation": validation, "test": test}


class Study:
    """A directory with each strategy's checkpoint and the shared feature cache, from which the study resumes."""

    def __init__(
        self, samples: list[Sample], directory: Path, recipe: Classifier, minutes: float, report: StageCallback
    ) -> None:
        """Open every frame, so that invalid data is reported before training starts."""
        own_patterns = DIRECTORY, CHECKPOINTS, REPORT_FILENAME, SCORES_FILENAME
        if not all(any(map(file.match, own_patterns)) for file in directory.glob("[!.]*")):
            raise FrozenReadError(f"{directory} already holds other files; choose another --out.")
        self.directory, self.recipe, self.minutes = directory, recipe, minutes
        self.frames = {name: analyze_frames(split, recipe, report) for name, split in split_samples(samples).items()}
        self._features = FeatureCache(recipe, directory)
        make_directory(directory)

    def run_strategy(self, name: str, report: StageCallback) -> Result:
        """Train the strategy `name`, and only then score every split, with progress to `report`."""
        strategy, training, validation = STRATEGIES[name], self.frames["train"], self.frames["validation"]
        frame_keys = [
            [(frame.checksum, frame.um_per_px, frame.cancer) for frame in each] for each in (training, validation)
        ]
        identity = hashlib.sha256(repr((self.recipe, strategy, frame_keys)).encode()).hexdigest()
        checkpoint = self.directory / CHECKPOINTS.replace("*", f"-{name.replace(' + ', '-')}")
        learner = Learner(self.recipe, strategy, self._features)

        def report_state(run: TrainingState) -> None:
            report("Training", run.seconds / (60 * self.minutes))

        run = fit_classifier(learner, training, validation, checkpoint, identity, self.minutes, report_state, report)
        score = partial(_predict_split, learner, report)
        return Result(run, {split: score(split, frames) for split, frames in self.frames.items()})


def _predict_split(
    learner: Learner, report: StageCallback, split: str, frames: Sequence[LabeledFrame]
) -> list[FramePrediction]:
    return [
        # The grid also covers background, but a frame with no tissue cannot be assessed by any strategy.
        FramePrediction(
            frame.sample.patient,
            frame.cancer,
            learner.predict_scores(frame).tolist() if frame.selection.selected else [],
        )
        for frame in iterate_with_progress(frames, f"Scoring the {split} split", report)
    ]
