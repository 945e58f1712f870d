"""Hyperparameters of the paper's networks and colour classifiers.

Class and field names are hashed into a checkpoint's identity and stored in manifests, so they must not change.
"""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from frozenread.training.recipe import Recipe


@dataclass(frozen=True)
class Architecture:
    decoder: Literal["unet", "unetpp", "deeplabv3"]
    """U-Net and U-Net++ use a DenseNet201 encoder, and DeepLabv3 uses ResNet-50."""
    stacked: bool = False
    """If True, one network takes all three views as nine channels; otherwise each view has its own network."""
    stages: int = 4
    """How many of the encoder's four stages are used."""
    window: int = 128

    @property
    def channels(self) -> dict[str, slice]:
        """The slice of the nine input channels that each network takes, keyed by the network's name."""
        if self.stacked:
            return {"stacked": slice(0, 9)}
        return {"as_stained": slice(0, 3), "normalised_1": slice(3, 6), "normalised_2": slice(6, 9)}


@dataclass(frozen=True)
class PaperNetwork(Recipe):
    architecture: Architecture
    pretrained: bool = True
    patch_stride: int = 64
    window_stride: int = 32

    # The paper does not specify the remaining values.
    max_zoom: float = 1.2
    max_shear_degrees: float = 10
    batch: int = 8
    learning_rate: float = 3e-4
    plateau_epochs: int = 3
    """The learning rate is multiplied by `plateau_factor` after this many epochs without a lower validation loss."""
    plateau_factor: float = 0.2
    stopping_epochs: int = 8
    validation_patches: int = 1024
    """Size of the fixed random sample of patches that is scored after each epoch."""
    tuning_frames: int = 64
    """Maximum number of training frames for tuning the minimum vote counts. CoCaHis has fewer."""


NETWORKS = {
    f"{decoder}{suffix}": PaperNetwork(Architecture(decoder), pretrained)
    for decoder in ("unet", "unetpp", "deeplabv3")
    for suffix, pretrained in (("", True), ("-scratch", False))
} | {"unetpp-stacked": PaperNetwork(Architecture("unetpp", stacked=True))}


Settings = dict[str, Any]


@dataclass(frozen=True)
class PixelRecipe(Recipe):
    """A classifier that sees only each pixel's colour, chosen by a grid search."""

    pixels: int = 1_000_000
    """Number of training pixels for the selected settings, half of them cancer."""
    search_pixels: int = 20_000
    """Number of training pixels for each grid point."""
    folds: int | None = None
    """Number of cross-validation folds over training patients. If None, the validation patients are used."""
    levels: int = 64
    """Quantisation levels for each channel of the look-up table."""

    @abstractmethod
    def list_grid_points(self) -> list[Settings]: ...


@dataclass(frozen=True)
class Svm(PixelRecipe):
    folds: int | None = 10
    standardised: tuple[bool, ...] = (True, False)
    batches: tuple[int, ...] = (2, 3, 5, 7, 10, 15, 20)
    ridges: tuple[float, ...] = (1e-6, 5e-6, 1e-5, 5e-5, 1e-4)

    def list_grid_points(self) -> list[Settings]:
        descents = product(("asgd", "sgd"), self.batches, self.ridges)
        solvers: list[Settings] = [
            {"solver": solver, "batch": batch, "ridge": ridge} for solver, batch, ridge in descents
        ]
        pairs = product([{"solver": "scale-invariant"}, *solvers], self.standardised)
        return [{**solver, "standardised": standardised} for solver, standardised in pairs]


@dataclass(frozen=True)
class Knn(PixelRecipe):
    pixels: int = 100_000
    search_pixels: int = 6000
    neighbours: tuple[int, ...] = (3, 5, 7)
    leaf_sizes: tuple[int, ...] = (30, 40, 50)
    windows: tuple[int, ...] = (1000, 2000, 3000)

    def list_grid_points(self) -> list[Settings]:
        points = product(self.leaf_sizes, self.windows, self.neighbours)
        return [{"neighbours": count, "leaf_size": leaf, "window": window} for leaf, window, count in points]
