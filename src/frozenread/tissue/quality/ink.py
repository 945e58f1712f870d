"""Segmentation of margin ink, and reconstruction of the tissue under thin ink."""

from dataclasses import dataclass

import cv2
import numpy as np

from frozenread.tissue.quality.features import (
    CELL_UM,
    QualityFeatures,
    compute_local_mean,
    dilate_mask,
    open_mask,
    remove_small_components,
    select_connected_components,
)
from frozenread.tissue.quality.regions import SHADOW_CELLS, FieldRegions
from frozenread.typing import BoolArray, Float32Array, UInt8Array

MIN_HIDING_WIDTH_UM = 32
"""The smallest focus, 1,000 µm², is 36 µm across. Narrower ink leaves at least one row of its nuclei in view."""
EDGE_ZONE_CELLS = 12
"""Translucent ink is looked for within this distance (60 µm) of bare glass."""
MIN_BLUE_EXCESS = 0.3
"""Blue density beyond what the field's stains explain. Black, red, orange, yellow and green ink all add to it."""
GRAY_INK_BLUE_EXCESS, GRAY_INK_DENSITY = 0.45, 1.1
"""Translucent black ink has this blue excess, and at least this density in every channel."""
DENSE_RED_RATIO, DENSE_RED_OFFSET = 2.0, 0.2
"""Dense tissue has this multiple of the field's median red density, which measures haematoxylin, plus the offset."""
MIN_DENSE_PURPLE = 0.35
"""Green over blue density, as a fraction of green. Tissue that is speckled with black ink has less."""
DENSE_REACH_CELLS = 6
BLUE_DYE_DENSITY, BLUE_DYE_RED_RATIO, BLUE_DYE_BLUE_RATIO = 1.2, 0.8, 0.5
"""Translucent blue ink: the minimum red density, the minimum red over green, and the maximum blue over red."""
RED_DYE_DENSITY, RED_DYE_BLUE_RATIO = 1.2, 1.2
"""Translucent red ink: the minimum blue density, and the minimum blue over red."""
MIN_DYE_CELLS = 24
"""A line 20 µm wide and 30 µm long. Clusters of nuclei or red cells are smaller."""


@dataclass(frozen=True, eq=False)
class InkRegions:
    """Disjoint masks on the grid of cells.

    Attributes
    ----------
    wide : (h, w) bool array
        Ink or dirt on the tissue under which a whole focus would fit.
    thin : (h, w) bool array
        The other ink on the tissue.
    """

    wide: BoolArray
    thin: BoolArray


def classify_ink(features: QualityFeatures, regions: FieldRegions) -> InkRegions:
    """Divide the ink and dirt that touch the tissue by their width.

    Parameters
    ----------
    features : QualityFeatures
        The frame's optical densities.
    regions : FieldRegions
        Its tissue, glass and foreign colours.
    """
    empty = np.zeros(features.cells, bool)
    visible = regions.tissue & ~regions.foreign
    if not (visible.any() and (regions.foreign.any() or regions.wide_glass.any())):
        return InkRegions(empty, empty)
    red, green, blue = (_estimate_median(channel[visible]) for channel in (features.red, features.green, features.blue))
    ink = _add_translucent_ink(features, regions, blue / max(green, 0.1))
    dye = _find_stain_colored_ink(features, regions)
    if not ink.any():
        return InkRegions(empty, dye)
    ink = select_connected_components(ink, dilate_mask(regions.tissue & ~ink, 2))
    # Tumour can be as dark as the ink beside it, and then the boundary between the two cannot be located.
    dense = (
        (features.red > DENSE_RED_RATIO * red + DENSE_RED_OFFSET)
        & dilate_mask(ink, DENSE_REACH_CELLS)
        & ~regions.surround
    )
    dense &= features.green - features.blue > MIN_DENSE_PURPLE * features.green
    wide = _select_wide_parts(select_connected_components(ink | dense, ink))
    return InkRegions(wide, (ink | dye) & ~wide)


def _estimate_median(values: np.ndarray) -> float:
    return float(np.median(values[:: 1 + len(values) // 2000]))


def _add_translucent_ink(features: QualityFeatures, regions: FieldRegions, blue_over_green: float) -> BoolArray:
    """Return the foreign colours together with the ink on the section's edge through which the tissue shows."""
    excess = features.blue - blue_over_green * features.green
    tinted = excess > MIN_BLUE_EXCESS
    if not tinted.any():
        return regions.foreign
    # Shade adds blue density too, but over a wide area.
    tinted &= ~dilate_mask(open_mask(tinted, SHADOW_CELLS) | regions.surround, 2)
    tinted &= dilate_mask(regions.wide_glass, EDGE_ZONE_CELLS)
    gray = open_mask(tinted & (excess > GRAY_INK_BLUE_EXCESS) & (features.min_density > GRAY_INK_DENSITY), 1)
    return select_connected_components(regions.foreign | tinted, regions.foreign | gray)


def _find_stain_colored_ink(features: QualityFeatures, regions: FieldRegions) -> BoolArray:
    """Return the cells on the section's edge that may lie under translucent blue or red ink.

    Over H&E these inks resemble haematoxylin and blood. They therefore count as thin ink at any width, which adds a
    second pass of the model and excludes no tissue by itself.
    """
    red, green, blue = features.red, features.green, features.blue
    dye = (red > BLUE_DYE_DENSITY) & (red > BLUE_DYE_RED_RATIO * green) & (blue < BLUE_DYE_BLUE_RATIO * red)
    dye |= (blue > RED_DYE_DENSITY) & (blue > RED_DYE_BLUE_RATIO * red) & (green > blue)
    dye &= dilate_mask(regions.wide_glass, EDGE_ZONE_CELLS) & ~regions.surround
    if not dye.any():
        return dye
    dye = remove_small_components(dye, MIN_DYE_CELLS)
    return select_connected_components(dye, dilate_mask(regions.wide_glass, 2))


def _select_wide_parts(mask: BoolArray) -> BoolArray:
    """Return the parts of `mask` that hold a disc of `MIN_HIDING_WIDTH_UM`, with a rim of one cell."""
    # The outline is smoothed and enlarged, since whole cells would give a width that depends on the ink's direction.
    enlarged = (
        cv2.resize(compute_local_mean(np.pad(mask, 2), 3), None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR) > 0.5
    )
    distance = cv2.distanceTransform(enlarged.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[4:-4, 4:-4]
    radius_cells = MIN_HIDING_WIDTH_UM / CELL_UM / 2
    centers = distance > 2 * radius_cells
    centers = centers[::2, ::2] | centers[1::2, ::2] | centers[::2, 1::2] | centers[1::2, 1::2]
    return dilate_mask(centers, round(radius_cells) + 2) & dilate_mask(mask, 1)


FRINGE_UM = 6
"""How far the ink's true boundary may lie from that of its cells."""
REFERENCE_PERCENTILE = 75
"""Ink and tissue are compared at the brightness of cytoplasm, which depends little on the number of nuclei."""
MIN_INK_FRACTION = 0.5
"""A fringe pixel is inked if it has this fraction of the ink's optical density."""
MIN_TRANSLUCENT_CONTRAST = 3.0
"""In 8-bit levels, between the 30th and 70th percentiles of the ink's brightest channel. Camera noise gives less."""
MIRROR_DEPTH_UM = 12
"""About one layer of epithelial cells."""
_STRAY_LIGHT_LEVELS = 8


def remove_ink(pixels: UInt8Array, ink: BoolArray, tissue: BoolArray, um_per_px: float) -> UInt8Array:
    """Return `pixels` with the ink replaced by an estimate of the tissue under it.

    Translucent ink is divided out. Opaque ink is filled with reflections of the tissue that borders it, so that a rim
    of tumour too narrow to recognise continues under the ink. The result may justify an abstention, never a focus.

    Parameters
    ----------
    pixels : (H, W, 3) uint8 array
        An image with ink of one colour.
    ink, tissue : (H, W) bool array
        The approximate extent of each.
    um_per_px : float
        The pixel size of `pixels`.
    """
    fringe_px = max(1, round(FRINGE_UM / um_per_px))
    near = dilate_mask(ink, fringe_px)
    reference = tissue & ~near
    if not (reference.any() and ink.any()):
        return pixels
    log_pixels = np.log(pixels + np.float32(_STRAY_LIGHT_LEVELS))
    tissue_level = _estimate_level(log_pixels[reference])
    inked = ~dilate_mask(~ink, fringe_px)
    inked[near] |= _select_inked_pixels(log_pixels[near] - tissue_level, ink[near])
    inked = dilate_mask(inked, 1)
    interior = ~dilate_mask(~inked, 2)

    restored = pixels.copy()
    if interior.any() and _is_translucent(cv2.blur(pixels, (2, 2))[interior]):
        shift = _estimate_level(log_pixels[interior]) - tissue_level
        restored[interior] = (np.exp(log_pixels[interior] - shift) - _STRAY_LIGHT_LEVELS).clip(0, 255)
        missing = inked & ~interior
        source = ~missing
    else:
        missing, source = inked, dilate_mask(reference, 2 * fringe_px) & ~inked
    return _fill_by_reflection(restored, missing, source, MIRROR_DEPTH_UM / um_per_px)


def _estimate_level(log_pixels: Float32Array) -> Float32Array:
    level: Float32Array = np.percentile(log_pixels[:: 1 + len(log_pixels) // 2000], REFERENCE_PERCENTILE, axis=0)
    return level


def _select_inked_pixels(offsets: Float32Array, in_ink_cells: BoolArray) -> BoolArray:
    """Return which of the (N, 3) log-intensity `offsets` from the tissue's colour are those of ink."""
    # The cells of a thin line also hold tissue and glass, so only their more absorbing half gives the ink's colour.
    candidates = offsets[in_ink_cells]
    absorption = -candidates.min(axis=1)
    shift = _estimate_level(candidates[absorption >= np.median(absorption)])
    inked: BoolArray = offsets @ shift > MIN_INK_FRACTION * shift @ shift
    return inked


def _is_translucent(ink_pixels: np.ndarray) -> bool:
    lower, upper = np.percentile(ink_pixels, (30, 70), axis=0)
    return bool((upper - lower)[upper.argmax()] > MIN_TRANSLUCENT_CONTRAST)


def _fill_by_reflection(pixels: UInt8Array, missing: BoolArray, source: BoolArray, depth_px: float) -> UInt8Array:
    """Fill `missing` in place with repeated reflections of the nearest `depth_px` of `source`."""
    # Imported here: SciPy takes longer to load than a field without ink takes to read.
    from scipy.ndimage import distance_transform_edt

    if not source.any():
        return pixels
    nearest = distance_transform_edt(~source, return_distances=False, return_indices=True)[:, missing]
    offsets = nearest - np.argwhere(missing).T
    distances = np.hypot(*offsets)
    depths = depth_px - np.abs((distances - 1) % (2 * depth_px) - depth_px)
    rows, columns = np.rint(nearest + offsets * depths / distances).astype(int)
    pixels[missing] = pixels[rows.clip(0, missing.shape[0] - 1), columns.clip(0, missing.shape[1] - 1)]
    return pixels
