"""Hyperparameters of the `inception` and `inception-quick` recipes.

Class and field names are hashed into a checkpoint's identity and stored in manifests, so they must not change.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from frozenread.training.recipe import Recipe

if TYPE_CHECKING:
    from frozenread.tissue.patches import PatchRule
    from frozenread.tissue.tissue_map import GlassMethod


@dataclass(frozen=True)
class Classifier(Recipe):
    """An InceptionV3 patch classifier. The defaults are the paper's values, where it gives them."""

    needs_masks = False

    glass: GlassMethod = "gabor"
    side: int = 299
    """Side of the network's input, in pixels."""
    pooled: tuple[str, ...] = ("Mixed_7c",)
    """The blocks whose globally averaged outputs feed the last layer."""
    frozen: bool = False
    """Train only the last layer, on cached features, which rules out augmentation."""
    max_shift: float = 0.1
    """Maximum translation in augmentation, as a fraction of `side`."""
    learning_rate: float = 1e-3
    penalty: float = 0
    """L2 regularisation factor for the last layer's weights."""
    batch: int = 256
    pieces: int = 16
    """Number of gradient accumulation steps for each batch, so that it fits in memory."""
    epochs: int = 50
    patience: int = 10

    @property
    def rule(self) -> PatchRule:
        from frozenread.tissue.patches import PatchRule

        return PatchRule(glass=self.glass)

    @property
    def um_per_px(self) -> float:
        return self.rule.size_um / self.side


QUICK_RECIPE = "inception-quick"
CLASSIFIERS = {
    "inception": Classifier(),
    # Chosen by cross-validation on BACH's training frames: the middle blocks discriminate as well as the last.
    QUICK_RECIPE: Classifier(
        glass="gate",
        side=250,
        pooled=("Mixed_5d", "Mixed_6a", "Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"),
        frozen=True,
        penalty=0.01,
        pieces=1,
    ),
}
