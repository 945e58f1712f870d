"""Patch selection (Salvi et al. 2021): the square regions of an image with many nuclei and little glass."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.resampling import resize_image
from frozenread.tissue.quality.assessment import MIN_READABLE_UM2
from frozenread.tissue.tissue_map import GlassMethod, TissueMap
from frozenread.typing import BoolArray, Shape, UInt8Array

DENSEST_FRACTION = 0.25
"""The fraction of the eligible patches that is selected as a fallback when none passes both rules."""


@dataclass(frozen=True)
class PatchRule:
    """The selection parameters. The defaults are the paper's, whose 500 px are 210 µm at BACH's 0.42 µm/px."""

    size_um: float = 210
    overlap: float = 0.5
    min_nuclei: float = 0.15
    max_glass: float = 0.4
    glass: GlassMethod = "gate"

    def __post_init__(self) -> None:
        if not (0 < self.size_um < math.inf and 0 <= self.overlap < 1):
            raise FrozenReadError("Patches need a positive size, and an overlap from 0 to under 1.")
        if not (0 <= self.min_nuclei <= 1 and 0 <= self.max_glass <= 1):
            raise FrozenReadError("The shares of nuclei and of glass must each be from 0 to 1.")

    def get_size_px(self, um_per_px: float) -> int:
        return max(1, round(self.size_um / um_per_px))


@dataclass(frozen=True)
class Patch:
    """A square with top-left corner (`x`, `y`), in image pixels; `nuclei` and `glass` are fractions of its area."""

    x: int
    y: int
    size: int
    nuclei: float
    glass: float
    selected: bool


class Outcome(StrEnum):
    RULE = "rule"
    DENSEST = "densest"
    """No patch has enough nuclei; the densest that pass the glass rule are selected."""
    MOSTLY_GLASS = "mostly_glass"
    """No patch passes the glass rule; the densest that contain tissue are selected."""
    NO_TISSUE = "no_tissue"


@dataclass(frozen=True)
class Selection:
    patches: tuple[Patch, ...]
    """Every patch of the grid, in row-major order."""
    outcome: Outcome

    @property
    def selected(self) -> tuple[Patch, ...]:
        return tuple(patch for patch in self.patches if patch.selected)

    @property
    def summary(self) -> str:
        count = f"{len(self.selected)} of {len(self.patches)}"
        return {
            Outcome.RULE: f"Patches chosen: {count}.",
            Outcome.DENSEST: f"No patch passes both rules; the densest stand in ({count}).",
            Outcome.MOSTLY_GLASS: f"Every patch has too much glass; the densest stand in ({count}).",
            Outcome.NO_TISSUE: "No tissue is in view, so the frame cannot be assessed.",
        }[self.outcome]


def make_patch_grid(shape: Shape, um_per_px: float, rule: PatchRule) -> tuple[list[int], list[int], int]:
    """Return the left edges, top edges and size, in pixels, of the patches of `rule` that cover an image.

    The image has `shape` and `um_per_px`. The size is limited to its shorter side.
    """
    size = min(rule.get_size_px(um_per_px), *shape)
    stride = max(1, round(size * (1 - rule.overlap)))
    tops, lefts = ([*range(0, length - size, stride), length - size] for length in shape)
    return lefts, tops, size


def select_patches(tissue: TissueMap, rule: PatchRule) -> Selection:
    """Apply `rule` to the patch grid of `tissue`. At least one patch is selected if there is any tissue."""
    lefts, tops, size = make_patch_grid(tissue.shape, tissue.frame_um_per_px, rule)
    nuclei, glass = (
        _compute_patch_fractions(mask, tissue.shape, lefts, tops, size) for mask in (tissue.nuclei, tissue.glass)
    )
    outcome, selected_mask = _apply_rule(tissue, nuclei, glass, rule)
    corners = ((left, top) for top in tops for left in lefts)
    rows = zip(corners, nuclei.tolist(), glass.tolist(), selected_mask.tolist(), strict=True)
    return Selection(
        tuple(
            Patch(x, y, size, nuclear_fraction, glass_fraction, is_selected)
            for (x, y), nuclear_fraction, glass_fraction, is_selected in rows
        ),
        outcome,
    )


def cut_patch(pixels: UInt8Array, patch: Patch, um_per_px: float, rule: PatchRule, side_px: int) -> UInt8Array:
    """Crop `patch` from (H, W, 3) `pixels` at `um_per_px`, and resize it to (`side_px`, `side_px`, 3).

    A patch smaller than the size in `rule` is padded by reflection, which preserves its scale.
    """
    content_px = max(1, min(side_px, round(side_px * patch.size / rule.get_size_px(um_per_px))))
    square = resize_image(
        pixels[patch.y : patch.y + patch.size, patch.x : patch.x + patch.size], (content_px, content_px)
    )
    return np.pad(square, ((0, side_px - content_px), (0, side_px - content_px), (0, 0)), mode="symmetric")


def compute_patch_coverage(patches: Iterable[Patch], shape: Shape, grid: Shape) -> BoolArray:
    """Return the mask that `patches` cover in an image of `shape`, on a grid of shape `grid` that spans it."""
    covered = np.zeros(grid, bool)
    row_scale, column_scale = grid[0] / shape[0], grid[1] / shape[1]
    for patch in patches:
        top, left, bottom, right = patch.y, patch.x, patch.y + patch.size, patch.x + patch.size
        covered[
            round(top * row_scale) : round(bottom * row_scale), round(left * column_scale) : round(right * column_scale)
        ] = True
    return covered


def _apply_rule(tissue: TissueMap, nuclei: np.ndarray, glass: np.ndarray, rule: PatchRule) -> tuple[Outcome, BoolArray]:
    if (tissue.glass.size - np.count_nonzero(tissue.glass)) * tissue.um_per_px**2 < MIN_READABLE_UM2:
        return Outcome.NO_TISSUE, np.zeros(len(glass), bool)
    passes_glass_rule = (glass <= rule.max_glass) & (glass < 1)
    if (selected_mask := passes_glass_rule & (nuclei >= rule.min_nuclei)).any():
        return Outcome.RULE, selected_mask
    outcome, eligible = (
        (Outcome.DENSEST, passes_glass_rule) if passes_glass_rule.any() else (Outcome.MOSTLY_GLASS, glass < 1)
    )
    order = np.lexsort((glass, -nuclei, ~eligible))
    selected_mask[order[: math.ceil(DENSEST_FRACTION * np.count_nonzero(eligible))]] = True
    return outcome, selected_mask


def _compute_patch_fractions(mask: BoolArray, shape: Shape, lefts: list[int], tops: list[int], size: int) -> np.ndarray:
    """Return each patch's fraction of `mask`, in row-major order; `mask` spans an image of `shape`."""

    def compute_bounds(starts: list[int], axis: int) -> tuple[np.ndarray, np.ndarray]:
        scale = mask.shape[axis] / shape[axis]
        first = np.rint(np.multiply(starts, scale)).astype(int).clip(max=mask.shape[axis] - 1)
        return first, np.maximum(np.rint(np.add(starts, size) * scale).astype(int), first + 1)

    left, right = compute_bounds(lefts, 1)
    fractions = []
    for top, bottom in zip(*compute_bounds(tops, 0), strict=True):
        columns = cv2.reduce(mask[top:bottom].view(np.uint8), 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
        sums = np.concatenate([[0], columns.cumsum()])
        fractions.append((sums[right] - sums[left]) / ((bottom - top) * (right - left)))
    return np.concatenate(fractions)
