"""The methods that the study compares, their training budget, and the paper's published results."""

import math
from dataclasses import dataclass, replace

from frozenread.training.catalogue import RECIPES
from frozenread.training.recipe import Recipe
from frozenread.training.recipes.sitnik import PaperNetwork

STRIDES, PAPER_STRIDE = (32, 64, 128), 32
VALIDATION_PATCHES_PER_MINUTE, TUNING_FRAMES_PER_MINUTE = 32, 8
"""Validation and tuning are outside the time budget, so they scale with it; otherwise they would dominate."""
BUNDLED = "bundled"
METHOD_TITLES = {
    "svm": "Incremental linear SVM",
    "knn": "kNN with an ADWIN window",
    "unet-scratch": "U-Net from scratch",
    "unet": "U-Net, pretrained",
    "unetpp-scratch": "U-Net++ from scratch",
    "unetpp": "U-Net++, pretrained",
    "deeplabv3-scratch": "DeepLabv3 from scratch",
    "deeplabv3": "DeepLabv3, pretrained",
    "unetpp-stacked": "U-Net++ on the three views stacked",
    BUNDLED: "The bundled model",
}
"""Recipes in the order of the paper's tables, with their titles. The bundled model is scored and not trained."""


@dataclass(frozen=True)
class Plan:
    minutes: float
    """Training time for each recipe, summed over its views."""
    stride: int = PAPER_STRIDE
    frames: int | None = None
    """The size of a seeded sample of the test frames; None scores them all."""

    def make_recipe(self, name: str) -> Recipe:
        """Return the recipe called `name`, with this plan's stride and its validation scaled to the time budget."""
        recipe = RECIPES[name]
        if not isinstance(recipe, PaperNetwork):
            return recipe
        return replace(
            recipe,
            window_stride=self.stride,
            validation_patches=min(recipe.validation_patches, math.ceil(VALIDATION_PATCHES_PER_MINUTE * self.minutes)),
            tuning_frames=min(recipe.tuning_frames, math.ceil(TUNING_FRAMES_PER_MINUTE * self.minutes)),
        )


@dataclass(frozen=True)
class PublishedTable:
    """One of the paper's tables of results on the CoCaHis test split."""

    number: int
    rows: tuple[tuple[float, float, float, float], ...]
    """TPR, TNR, PPV, F1 and BACC, each for the three views and then the vote."""


# As published, although some F1 values in Tables 3, 5 and 7 are inconsistent with their TPR and PPV.
PUBLISHED_TABLES = {
    "svm": PublishedTable(
        3,
        (
            (0.9151, 0.8031, 0.7379, 0.7969),
            (0.4588, 0.7248, 0.7656, 0.7220),
            (0.3931, 0.5279, 0.5467, 0.5234),
            (0.4235, 0.6830, 0.7035, 0.6698),
            (0.6869, 0.7640, 0.7516, 0.7594),
        ),
    ),
    "knn": PublishedTable(
        4,
        (
            (0.7830, 0.7707, 0.8917, 0.8245),
            (0.6111, 0.7606, 0.4853, 0.6345),
            (0.4355, 0.5523, 0.3990, 0.4636),
            (0.5597, 0.6434, 0.5513, 0.5935),
            (0.6971, 0.7657, 0.6885, 0.7295),
        ),
    ),
    "unet-scratch": PublishedTable(
        5,
        (
            (0.8408, 0.8974, 0.7611, 0.8250),
            (0.8851, 0.8221, 0.9209, 0.9241),
            (0.7371, 0.8103, 0.7867, 0.8063),
            (0.7855, 0.8161, 0.7737, 0.8155),
            (0.8630, 0.8598, 0.8410, 0.8746),
        ),
    ),
    "unet": PublishedTable(
        6,
        (
            (0.8492, 0.8159, 0.8051, 0.8534),
            (0.8742, 0.9186, 0.9217, 0.9237),
            (0.7212, 0.7934, 0.7976, 0.8108),
            (0.7780, 0.8045, 0.8013, 0.8316),
            (0.8617, 0.8673, 0.8634, 0.8886),
        ),
    ),
    "unetpp-scratch": PublishedTable(
        7,
        (
            (0.8760, 0.8336, 0.7995, 0.8423),
            (0.8942, 0.9247, 0.9199, 0.9258),
            (0.7500, 0.8091, 0.7928, 0.8131),
            (0.7874, 0.8211, 0.7961, 0.8274),
            (0.8851, 0.8792, 0.8597, 0.8841),
        ),
    ),
    "unetpp": PublishedTable(
        8,
        (
            (0.8886, 0.8033, 0.8145, 0.8639),
            (0.8838, 0.9231, 0.9167, 0.9229),
            (0.7451, 0.8001, 0.7893, 0.8111),
            (0.8097, 0.8018, 0.8017, 0.8367),
            (0.8862, 0.8632, 0.8656, 0.8934),
        ),
    ),
    "deeplabv3-scratch": PublishedTable(
        9,
        (
            (0.8239, 0.8032, 0.8028, 0.8247),
            (0.8980, 0.9317, 0.9228, 0.9303),
            (0.7559, 0.8183, 0.7993, 0.8193),
            (0.7884, 0.8107, 0.8011, 0.8219),
            (0.8610, 0.8675, 0.8628, 0.8775),
        ),
    ),
    "deeplabv3": PublishedTable(
        10,
        (
            (0.8824, 0.8155, 0.7810, 0.8457),
            (0.8879, 0.9123, 0.9172, 0.9193),
            (0.7510, 0.7809, 0.7833, 0.8006),
            (0.8114, 0.7978, 0.7822, 0.8225),
            (0.8852, 0.8639, 0.8491, 0.8825),
        ),
    ),
}
