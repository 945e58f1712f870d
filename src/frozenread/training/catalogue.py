"""The registry of recipes by their `--recipe` name, and of the trainer for each recipe class."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from frozenread.training.recipe import Recipe, TrainingJob
from frozenread.training.recipes.salvi import CLASSIFIERS, Classifier
from frozenread.training.recipes.second_reader import DISTILLED, SecondReader
from frozenread.training.recipes.sitnik import NETWORKS, Knn, PaperNetwork, PixelRecipe, Svm

if TYPE_CHECKING:
    from frozenread.models.manifest import ModelManifest

type Trainer = Callable[[Any, TrainingJob], ModelManifest]
"""Takes a recipe and a job, writes a model to `job.staging_directory` and returns its manifest."""

DEFAULT_RECIPE = "second-reader"
RECIPES: dict[str, Recipe] = {
    DEFAULT_RECIPE: SecondReader(),
    "second-reader-distilled": DISTILLED,
    **NETWORKS,
    "svm": Svm(),
    "knn": Knn(),
    **CLASSIFIERS,
}
TRAINERS: dict[type[Recipe], str] = {
    Classifier: "frozenread.training.papers.salvi.trainer:train",
    SecondReader: "frozenread.training.second_reader.trainer:train_second_reader",
    PixelRecipe: "frozenread.training.papers.sitnik.pixel_trainer:train_pixel_classifier",
    PaperNetwork: "frozenread.training.papers.sitnik.network_trainer:train",
}
"""Trainers are given by name, so that listing the recipes does not import Keras."""


def load_trainer(recipe: Recipe) -> Trainer:
    """Import and return the trainer that is registered for the class of `recipe`, or for its nearest base class."""
    return cast(Trainer, resolve_name(next(TRAINERS[base] for base in type(recipe).__mro__ if base in TRAINERS)))
