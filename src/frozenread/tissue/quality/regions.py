"""Segmentation of a field into tissue, glass, ink and the black area outside the field of view."""

from dataclasses import dataclass

import numpy as np

from frozenread.tissue.quality.blur import DetailEnergy
from frozenread.tissue.quality.features import (
    QualityFeatures,
    compute_local_mean,
    dilate_mask,
    open_mask,
    select_connected_components,
)
from frozenread.typing import BoolArray, Float32Array

CIRCLE_CANDIDATES = 96
RADIUS_TOLERANCE = 0.03
"""Of the radius. A telephone that is held at a slight angle makes the field stop elliptical by about this much."""
FRINGE_CELLS = 2
MIN_INLIER_FRACTION = 0.5
MIN_BLACK_FRACTION = 0.8
"""Of the surround's cells; the rest may hold a caption."""
PAINTED_BLACK_DENSITY = 2.9
"""Under 3% of the white point in every channel, which ink under a microscope's stray light does not reach."""


def find_surround(black: BoolArray, min_density: Float32Array) -> BoolArray:
    """Return the cells that lie outside the field of view.

    Black that has neither the shape of a field stop nor that of a bar may be ink over tissue, and is not returned.

    Parameters
    ----------
    black : (h, w) bool array
        The cells that transmit almost no light.
    min_density : (h, w) float32 array
        The lowest optical density of each cell's three channels.
    """
    if not black[[0, 0, -1, -1], [0, -1, 0, -1]].any():
        return np.zeros_like(black)
    painted = min_density > PAINTED_BLACK_DENSITY
    bars = _find_bar_rows(black, painted)[:, None] | _find_bar_rows(black.T, painted.T)
    return bars | _find_field_stop(black)


def _find_bar_rows(black: BoolArray, painted: BoolArray) -> BoolArray:
    """Return the rows of a letterbox (two equal bars) or of a painted header or footer."""
    top, bottom = _count_bar_rows(black), _count_bar_rows(black[::-1])
    if abs(top - bottom) > 1:
        top, bottom = _count_bar_rows(painted), _count_bar_rows(painted[::-1])
    rows = np.arange(len(black))
    return (rows < top) | (rows >= len(black) - bottom)


def _count_bar_rows(black: BoolArray) -> int:
    return int(np.argmin(black.mean(axis=1) >= MIN_BLACK_FRACTION))


def _find_field_stop(black: BoolArray) -> BoolArray:
    """Fit a circle to the outline of `black` by RANSAC, and return its exterior if that is black."""
    solid = open_mask(black, FRINGE_CELLS)
    points = np.argwhere(solid & dilate_mask(~solid, 1)).astype(np.float64)
    if len(points) < 3:
        return np.zeros_like(black)
    points = points[:: 1 + len(points) // 500]
    samples = points[np.random.default_rng(0).integers(len(points), size=(CIRCLE_CANDIDATES, 3))]
    # A circle is linear in its centre and one constant: 2 p . c + k = |p|^2.
    design = np.concatenate([2 * samples, np.ones((CIRCLE_CANDIDATES, 3, 1))], axis=2)
    centers = (np.linalg.pinv(design) @ np.square(samples).sum(axis=2, keepdims=True))[:, :2, 0]
    radii = np.linalg.norm(samples[:, 0] - centers, axis=1)
    tolerances = FRINGE_CELLS + RADIUS_TOLERANCE * radii
    errors = np.abs(np.linalg.norm(points - centers[:, None], axis=2) - radii[:, None]) / tolerances[:, None]
    is_central = (np.abs(centers / black.shape - 0.5) < 0.25).all(axis=1)
    best = np.argmax(is_central * np.maximum(1 - errors, 0).sum(axis=1))

    rows, columns = np.ogrid[: black.shape[0], : black.shape[1]]
    offsets = np.hypot(rows - centers[best, 0], columns - centers[best, 1]) - radii[best]
    exterior = offsets > 0
    if (
        is_central[best]
        and np.mean(errors[best] < 1) >= MIN_INLIER_FRACTION
        and np.count_nonzero(black & exterior) >= MIN_BLACK_FRACTION * np.count_nonzero(exterior)
    ):
        surround: BoolArray = offsets > -tolerances[best]
        return surround
    return np.zeros_like(black)


MIN_DENSITY = 0.08
MIN_COLOR = 0.13
"""The spread of a cell's three densities that makes it stained; a camera's colour shading stays below it."""
SHADE_DENSITY = 0.8
"""Uneven light leaves bare glass paler than this, which is 45% of the white point."""
BLACK_DENSITY, BLACK_MAGENTA = 1.6, 0.1
"""Black passes under a fifth of every channel and, unlike the densest nuclei, takes hardly more green than the rest."""
BROWNISH_BLACK = 0.18
"""Green over blue density, as a fraction of green; the densest nuclei have a third."""
OPAQUE_DENSITY = 2.1
"""No stain absorbs nine tenths of every channel."""
INK_HUE = 0.25
"""How much more red or blue than green a coloured ink takes; H&E absorbs green most."""
RED_INK_DENSITY, RED_INK_BLUE, RED_INK_RED = 1.0, 0.8, 0.5
"""Red ink: the least green density, and the bounds of blue and red density over it. Eosin and blood take less blue."""
MIN_FOREIGN_FRACTION = 0.35
"""Of the cells within 13 µm; less is a speck of pigment or one dark nucleus."""
WIDE_GLASS_CELLS = 4
"""Glass that is clear this far to every side (47 µm across) is no slit between tumour cells."""
EDGE_CELLS = 3
"""How far the dim fringe of ink or of a field stop reaches."""
MAX_INK_CELLS = 25
"""Colour this deep to every side (270 µm across) may hide tissue, and is not taken for a line of ink."""
MAX_INK_FRACTION = 0.25
SHADOW_CELLS = 12
"""Darkness this deep to every side (130 µm across) is a shadow or the surround, not a line of ink."""
MIN_PATTERNED_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class FieldRegions:
    """Boolean masks on the (h, w) grid of cells."""

    tissue: BoolArray
    obscured: BoolArray
    """The part of `tissue` that lies under something dark or foreign in colour."""
    wide_glass: BoolArray
    ink: BoolArray
    """Margin ink and the black surround."""
    foreign: BoolArray
    """Black or a colour that H&E does not have, inside the field of view."""
    surround: BoolArray
    """Outside the field of view."""
    too_colorful: bool = False
    """More of the frame has the colours of ink than an inked edge would explain."""


def segment_regions(features: QualityFeatures, detail: DetailEnergy) -> FieldRegions:
    """Classify each cell as tissue, glass, ink or surround from its densities in `features` and texture in `detail`."""
    color = features.max_density - features.min_density
    magenta = features.green - np.maximum(features.red, features.blue)
    stained = (color > MIN_COLOR) & (features.green - features.min_density > color / 3)
    black = _find_black(features, detail)
    colored = ~black & ((magenta < -INK_HUE) | _find_red_ink(features))
    glass = ~(
        stained
        | colored
        | (detail.textured & (features.max_density > MIN_DENSITY))
        | (features.max_density > SHADE_DENSITY)
    )
    # Without bare glass the white point comes from the palest cytoplasm, which lies between the nuclei.
    glass &= open_mask(glass, 2) | (features.max_density < MIN_DENSITY / 2)
    wide_glass = open_mask(glass, WIDE_GLASS_CELLS)

    foreign = black | colored
    foreign &= dilate_mask(compute_local_mean(foreign, 5) > MIN_FOREIGN_FRACTION, 2)
    if not foreign.any():
        return FieldRegions(~glass, foreign, wide_glass, foreign, foreign, foreign)

    # Ink lies on the section's edge, and the surround on the frame's; anything else dark lies over tissue.
    outside = dilate_mask(wide_glass, EDGE_CELLS)
    outside[[0, -1]] = outside[:, [0, -1]] = True
    ink = select_connected_components(foreign, outside) & ~open_mask(colored, MAX_INK_CELLS)
    ink |= dilate_mask(ink, EDGE_CELLS) & (magenta < MIN_COLOR / 2) & ~foreign
    surround = find_surround(black, features.min_density)
    too_colorful = bool(colored.mean() > MAX_INK_FRACTION)
    return FieldRegions(~glass & ~ink, foreign & ~ink, wide_glass, ink, foreign & ~surround, surround, too_colorful)


def _find_red_ink(features: QualityFeatures) -> BoolArray:
    green = features.green
    return (green > RED_INK_DENSITY) & (features.blue > RED_INK_BLUE * green) & (features.red < RED_INK_RED * green)


def _find_black(features: QualityFeatures, detail: DetailEnergy) -> BoolArray:
    dark = features.min_density > BLACK_DENSITY
    if not dark.any():
        return dark
    neutral = features.green - (features.red + features.blue) / 2 < BLACK_MAGENTA * features.green
    # Black ink over eosin is brownish. So is tissue in a shadow, but a shadow is wide, and cells show in it.
    brownish = (features.green - features.blue < BROWNISH_BLACK * features.green) | (
        features.min_density > OPAQUE_DENSITY
    )
    black = dark & (neutral | (brownish & ~open_mask(dark, SHADOW_CELLS)))
    deep = ~dilate_mask(features.min_density < SHADE_DENSITY, SHADOW_CELLS)
    shadow = (
        compute_local_mean(deep & detail.patterned, SHADOW_CELLS)
        > MIN_PATTERNED_FRACTION * compute_local_mean(deep, SHADOW_CELLS) + 0.01
    )
    return black & ~dilate_mask(deep & shadow, SHADOW_CELLS)
