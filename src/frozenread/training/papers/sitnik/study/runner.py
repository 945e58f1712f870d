"""Resumable training and scoring of every method, with equal time budgets and the same test frames."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from frozenread import paths
from frozenread.atomic_io import make_directory, save_json, write_atomically
from frozenread.datasets.dataset import get_test_samples, split_for_training
from frozenread.datasets.evaluation import EvaluationCounts, read_sample
from frozenread.datasets.metrics import ConfusionCounts
from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.models.loader import MANIFEST_NAME, load_model
from frozenread.models.manifest import ModelManifest
from frozenread.reading.reader import Reader
from frozenread.reading.result import Verdict
from frozenread.training.checkpoints import CHECKPOINTS, NPZ_ERRORS
from frozenread.training.data.checks import check_frames
from frozenread.training.papers.sitnik.study.plan import BUNDLED, METHOD_TITLES, Plan
from frozenread.training.recipe import Recipe, StageCallback, TrainingState, iterate_with_progress
from frozenread.training.recipes.sitnik import PaperNetwork
from frozenread.training.train import train
from frozenread.typing import UInt8Array

FORMAT_VERSION = 1
RECORD_FILENAME = "study.json"

# Constants for `estimate_seconds`, measured on two CPU cores.
_PREPARING_S_PER_MEGAPIXEL, _WHOLE_S_PER_MEGAPIXEL = 0.15, 0.3
_TRACING_AND_EXPORT_S, _COLOR_SEARCH_S, _WINDOW_S = 140, 25, 0.035


@dataclass(frozen=True)
class Result:
    name: str
    manifest: ModelManifest
    frames: list[ScoredFrame]


class Study:
    """A directory with each recipe's model and its reading of each test frame. Completed work is not repeated."""

    def __init__(self, samples: list[Sample], directory: Path, plan: Plan, report: StageCallback) -> None:
        """Open every frame, so that invalid data is reported before training starts."""
        self.samples, self.directory, self.plan = samples, directory, plan
        self.test = get_test_samples(samples)
        self.training, self.validation = split_for_training(samples)
        order = np.random.default_rng(0).permutation(len(self.test))
        self.chosen = {index: self.test[index] for index in sorted(order[: plan.frames].tolist())}
        """The test frames to score, by index. A larger sample contains every smaller one."""
        pixels = check_frames(self.training, [*self.validation, *self.test], needs_masks=True, report=report)
        data = hashlib.sha256(
            repr((pixels, [(sample.patient, sample.split) for sample in samples])).encode()
        ).hexdigest()
        self._create_or_verify_record(
            {"format_version": FORMAT_VERSION, "data": data, "minutes": plan.minutes, "stride": plan.stride}
        )

    def estimate_seconds(self, names: Sequence[str]) -> float:
        """Estimate the time that two CPU cores need for the remaining work on the methods `names`."""
        shapes = {index: sample.load()[0].shape for index, sample in self.chosen.items()}
        mean_megapixels = fmean(map(math.prod, shapes.values())) / 1e6
        total = 0.0
        for name in names:
            recipe = None if name == BUNDLED else self.plan.make_recipe(name)
            costs = {index: _estimate_reading_seconds(recipe, *shape) for index, shape in shapes.items()}
            if self._is_trained(name):
                total += sum(costs[index] for index in self._list_unscored(name))
                continue
            total += sum(costs.values()) + _PREPARING_S_PER_MEGAPIXEL * mean_megapixels * len(self.training)
            if isinstance(recipe, PaperNetwork):
                tuning = min(len(self.training), recipe.tuning_frames) * fmean(costs.values())
                total += 60 * self.plan.minutes + _TRACING_AND_EXPORT_S + tuning
            else:
                total += min(60 * self.plan.minutes, _COLOR_SEARCH_S)
        return total

    def train_method(self, name: str, report: StageCallback) -> None:
        """Train the method `name`, resuming from its checkpoint, and send progress to `report`."""

        def report_state(run: TrainingState) -> None:
            report("Training", run.seconds / (60 * self.plan.minutes))

        if not self._is_trained(name):
            directory, recipe = self._get_model_directory(name), self.plan.make_recipe(name)
            train(self.samples, directory, recipe, self.plan.minutes, score=False, watch=report_state, report=report)
            # Checkpoints take gigabytes, and a study never resumes a finished model.
            for checkpoint in directory.glob(CHECKPOINTS):
                checkpoint.unlink()

    def score_method(self, name: str, device: str, report: StageCallback) -> None:
        """Read the selected test frames that the method `name` has not yet read, on `device`, with progress to
        `report`.
        """
        if remaining := self._list_unscored(name):
            reader = Reader(self._get_model_directory(name), device)
            for index, path in iterate_with_progress([*remaining.items()], "Reading the test frames", report):
                make_directory(path.parent)
                score_frame(reader, self.chosen[index], path)

    def load_results(self) -> list[Result]:
        """Return the result of every method that has read all selected frames, in this run or an earlier one."""
        results = []
        for name in filter(self._is_trained, METHOD_TITLES):
            manifest, paths = self._list_reading_paths(name)
            if all(path.exists() for path in paths.values()):
                results.append(
                    Result(
                        name, manifest, [load_scored_frame(self.chosen[index], path) for index, path in paths.items()]
                    )
                )
        return results

    def _get_model_directory(self, name: str) -> Path:
        return paths.MODEL if name == BUNDLED else self.directory / name

    def _is_trained(self, name: str) -> bool:
        return (self._get_model_directory(name) / MANIFEST_NAME).exists()

    def _list_reading_paths(self, name: str) -> tuple[ModelManifest, dict[int, Path]]:
        """Return the manifest and the readings' paths, which hold the model's hash so that a new model is rescored."""
        model = load_model(self._get_model_directory(name))
        directory = self.directory / "readings" / f"{name}-{model.hash[:12]}"
        return model.manifest, {index: directory / f"{index}.npz" for index in self.chosen}

    def _list_unscored(self, name: str) -> dict[int, Path]:
        return {index: path for index, path in self._list_reading_paths(name)[1].items() if not path.exists()}

    def _create_or_verify_record(self, record: dict[str, object]) -> None:
        """Write `record` to an empty directory, or raise if the existing study's record differs from it."""
        path = self.directory / RECORD_FILENAME
        make_directory(self.directory)
        if not path.exists():
            if any(self.directory.glob("[!.]*")):
                raise FrozenReadError(f"{self.directory} already holds other files; choose another --out.")
            save_json(path, record)
            return
        try:
            previous = json.loads(path.read_bytes())
            if previous["format_version"] > FORMAT_VERSION:
                raise FrozenReadError(f"The study in {self.directory} was made by a newer FrozenRead.")
            changed = next((key for key, value in record.items() if previous[key] != value), None)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise FrozenReadError(f"{path} is damaged or belongs to another study; choose another --out.") from error
        if changed == "data":
            raise FrozenReadError(f"The study in {self.directory} was begun on other data; choose another --out.")
        if changed:
            previous_option = f"with --{changed} {previous[changed]}"
            raise FrozenReadError(
                f"The study in {self.directory} was begun {previous_option}; do the same, or choose another --out."
            )


def _estimate_reading_seconds(recipe: Recipe | None, height: int, width: int) -> float:
    if not isinstance(recipe, PaperNetwork):
        return _WHOLE_S_PER_MEGAPIXEL * height * width / 1e6
    size, stride = recipe.architecture.window, recipe.window_stride
    return _WINDOW_S * math.prod(math.ceil((side + size - stride) / stride) for side in (height, width))


@dataclass(frozen=True)
class ScoredFrame:
    """One model's result on one frame, stored in its own file so that scoring can resume."""

    sample: Sample
    path: Path
    views: tuple[ConfusionCounts, ...]
    vote: ConfusionCounts
    holds_cancer: bool
    verdict: Verdict
    seconds: float

    def load_vote_map(self) -> UInt8Array:
        """Load the majority vote as an (H, W) label image."""
        with np.load(self.path) as file:
            return np.asarray(file["marked"])


def score_frame(reader: Reader, sample: Sample, path: Path) -> None:
    """Read `sample` with `reader`, and save the confusion counts, verdict and map to `path`."""
    reading, labels = read_sample(reader, sample)
    holds_cancer = sample.contains_cancer(labels)
    evaluation = EvaluationCounts.from_reading(reading, labels, holds_cancer)
    with write_atomically(path) as temporary_path:
        np.savez_compressed(
            temporary_path,
            counts=[astuple(counts) for counts in (*evaluation.views, evaluation.vote)],
            holds_cancer=holds_cancer,
            verdict=reading.verdict.value,
            seconds=reading.provenance.milliseconds / 1000,
            marked=reading.labels(),
        )


def load_scored_frame(sample: Sample, path: Path) -> ScoredFrame:
    """Load the result for `sample` that `score_frame` saved at `path`."""
    try:
        with np.load(path) as file:
            *views, vote = (ConfusionCounts(*row) for row in file["counts"].tolist())
            holds_cancer, verdict, seconds = (file[name].item() for name in ("holds_cancer", "verdict", "seconds"))
        return ScoredFrame(sample, path, tuple(views), vote, holds_cancer, Verdict(verdict), seconds)
    except NPZ_ERRORS as error:
        raise FrozenReadError(f"{path} is damaged; delete it to read that frame again.") from error
