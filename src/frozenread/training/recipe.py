"""The recipe base class, and the job and state that every trainer works with."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from frozenread.datasets.sample import Sample
    from frozenread.models.loader import Model
    from frozenread.models.manifest import ModelManifest
    from frozenread.tissue.stains import StainProfile

StageCallback = Callable[[str, float], None]
"""Receives the name and the completed fraction of a long stage other than training."""


@dataclass(frozen=True)
class Recipe:
    """Hyperparameters. The command line lists recipes, so their modules import nothing heavy."""

    needs_masks: ClassVar[bool] = True
    """False where a frame's label alone is enough to learn from."""
    adapts: ClassVar[bool] = False
    """Whether it can start from a model's weights."""
    takes_slides: ClassVar[bool] = False
    """Whether the data set may include whole slides."""

    def get_step_budget(self, is_adapting: bool) -> int | None:
        """Return the default number of steps, or None for a recipe that trains until early stopping."""
        return None


@dataclass
class TrainingState:
    """The progress of a run, as stored in its checkpoint."""

    identity: str
    """A hash of the data and the recipe, so that a checkpoint resumes only its own run."""
    steps: int = 0
    seconds: float = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    """The learning curve."""
    finished: bool = False
    """Set by early stopping."""


@dataclass(frozen=True)
class TrainingJob:
    """One call of `train`, with its data checked."""

    recipe: Recipe
    training: list[Sample]
    validation: list[Sample]
    identity: str
    directory: Path
    """Where checkpoints and scratch files go."""
    staging_directory: Path
    """Receives the model, which replaces the one in `directory` only once it is complete."""
    minutes: float
    """The time limit, over all resumed runs."""
    tissue: str | None
    looks_for: str
    limits: Sequence[str]
    start: Model | None
    """The model to fine-tune."""
    stain_targets: tuple[StainProfile, StainProfile] | None
    """The user's own choice, if any."""
    watch: Callable[[TrainingState], None]
    report: StageCallback
    steps: int | None = None
    """The step budget; None for a recipe that trains until early stopping."""

    def write_manifest(self, state: TrainingState, training: dict[str, Any], **settings: Any) -> ModelManifest:
        """Write and return the manifest of the files in the staging directory, which a `Reader` can then open.

        `state` and `training` describe the run, and `settings` are the manifest's other fields.
        """
        from frozenread.models.loader import MANIFEST_NAME, compute_file_hash, save_manifest
        from frozenread.models.manifest import ModelManifest

        manifest = ModelManifest(
            name=self.directory.resolve().name,
            tissue=self.tissue,
            looks_for=self.looks_for,
            limits=tuple(self.limits),
            sha256={
                file.name: compute_file_hash(file)
                for file in sorted(self.staging_directory.iterdir())
                if file.name != MANIFEST_NAME
            },
            training={
                "frames": Counter(sample.source for sample in self.training),
                "patients": len({sample.patient for sample in self.training}),
                "recipe": asdict(self.recipe),
                "minutes": round(state.seconds / 60, 1),
                "steps": state.steps,
                "history": state.history,
                **training,
            },
            **settings,
        )
        save_manifest(self.staging_directory, manifest)
        return manifest


def format_history_entry(entry: dict[str, Any]) -> str:
    """Return the known values of `entry`, one point of the learning curve, as text."""
    parts = (
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in entry.items()
        if value is not None
    )
    return ", ".join(parts)


def iterate_with_progress[Item](items: Sequence[Item], stage: str, report: StageCallback) -> Iterator[Item]:
    """Yield `items`, and give `report` the completed fraction of `stage` before each."""
    for index, item in enumerate(items):
        report(stage, index / len(items))
        yield item


def select_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` of `items`, evenly spaced from the first to the last."""
    count = min(count, len(items))
    return [items[index * (len(items) - 1) // max(1, count - 1)] for index in range(count)]
