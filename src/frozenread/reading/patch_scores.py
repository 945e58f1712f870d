"""A patch classifier's scores for one frame: their majority vote and their map."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from frozenread.typing import Shape, UInt8Array

Tile = tuple[float, float, float, float]
"""Left, top, right and bottom, in the frame's pixels."""


@dataclass(frozen=True)
class ScoredPatch:
    """A square by its top-left corner, in the frame's pixels."""

    x: int
    y: int
    size: int
    score: float | None
    """The probability of cancer; None for a patch that was skipped."""


@dataclass(frozen=True)
class PatchMajority:
    """How many of the patches that were read score as cancer."""

    cancer: int
    read: int

    @classmethod
    def from_scores(cls, scores: Iterable[float | None], threshold: float) -> Self:
        calls = [bool(score >= threshold) for score in scores if score is not None]
        return cls(sum(calls), len(calls))

    @property
    def fraction(self) -> float:
        return self.cancer / max(1, self.read)

    @property
    def says_cancer(self) -> bool:
        """A tie counts as cancer, since a false negative is the worse error."""
        return self.fraction >= 0.5


def list_scored_tiles(patches: Sequence[ScoredPatch], shape: Shape) -> list[tuple[Tile, float]]:
    """Return the Voronoi cell and the score of each scored patch among `patches`, in a frame of `shape`.

    Patches overlap, so their whole squares could not each show a score.
    """

    def compute_spans(centers: set[float], length: int) -> dict[float, tuple[float, float]]:
        ordered = sorted(centers)
        boundaries = [0, *((first + second) / 2 for first, second in pairwise(ordered)), length]
        return dict(zip(ordered, pairwise(boundaries), strict=False))

    across = compute_spans({patch.x + patch.size / 2 for patch in patches}, shape[1])
    down = compute_spans({patch.y + patch.size / 2 for patch in patches}, shape[0])
    tiles = []
    for patch in patches:
        if patch.score is not None:
            (left, right), (top, bottom) = across[patch.x + patch.size / 2], down[patch.y + patch.size / 2]
            tiles.append(((left, top, right, bottom), patch.score))
    return tiles


def paint_scores(patches: Sequence[ScoredPatch], shape: Shape, grid: Shape) -> UInt8Array:
    """Return the 8-bit scores of `patches` on a `grid` that spans a frame of `shape`; 0 where none was scored.

    A cell outside the scored patches' Voronoi cells takes the highest score of the patches that cover it.
    """
    squares = [
        ((patch.x, patch.y, patch.x + patch.size, patch.y + patch.size), patch.score)
        for patch in patches
        if patch.score is not None
    ]
    levels = np.zeros(grid, np.uint8)
    down, across = grid[0] / shape[0], grid[1] / shape[1]
    for (left, top, right, bottom), score in (
        *sorted(squares, key=lambda square: square[1]),
        *list_scored_tiles(patches, shape),
    ):
        slices = np.s_[round(top * down) : round(bottom * down), round(left * across) : round(right * across)]
        levels[slices] = max(1, round(255 * score))
    return levels
