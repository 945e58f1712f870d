"""The quality gate: which parts of a frame can be assessed, and why the rest cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import cv2
import numpy as np

from frozenread.frames.resampling import resize_mask
from frozenread.tissue.quality.blur import find_blur, measure_detail
from frozenread.tissue.quality.color import (
    NUCLEAR_FAULTS,
    READABLE_COLOR_FAULTS,
    find_color_fault,
    find_gray,
    is_flat_graphic,
)
from frozenread.tissue.quality.exposure import find_glare, find_shade, find_shadow, is_clipped, is_dark, is_overexposed
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.quality.features import (
    CELL_UM,
    compute_features,
    dilate_mask,
    open_mask,
    remove_small_components,
    select_connected_components,
)
from frozenread.tissue.quality.folds import find_folds
from frozenread.tissue.quality.ink import classify_ink
from frozenread.tissue.quality.regions import EDGE_CELLS, MIN_COLOR, segment_regions
from frozenread.typing import BoolArray, Float32Array, Shape, UInt8Array

CELL_UM2 = CELL_UM**2
MIN_READABLE_UM2 = 400.0
"""About one liver cell; less is dust."""
MIN_TISSUE_FRACTION, ENOUGH_TISSUE_UM2 = 0.02, 20_000.0
"""A negative needs tissue in this fraction of the frame or, in a wide one, over this area."""
DOMINANT_FRACTION, DOMINANT_AREA_UM2 = 0.2, 100_000.0
"""A fault over this fraction of the tissue, or in one region this large, can distort the whole field's colours."""


@dataclass(frozen=True, eq=False)
class QualityAssessment:
    """The gate's result, as boolean masks on the requested grid."""

    tissue: BoolArray
    """Tissue, assessed or not; glass, ink and an eyepiece's black surround are none."""
    unassessed: BoolArray
    """Regions in which cancer can be neither detected nor excluded."""
    never_cancer: BoolArray
    """A thin line of margin ink, the black surround and wide stretches of bare glass."""
    thin_ink: BoolArray
    """Ink that is too narrow to hide a whole focus."""
    degraded: BoolArray
    """Regions in which cancer can be detected but not excluded."""
    faults: tuple[Fault, ...]
    """Why the frame cannot be called negative, the principal fault first."""
    regions: Mapping[Fault, BoolArray]
    """The cells that each fault affects. A fault that has no entry affects the whole field."""
    readable: bool = True
    """False if the model is not run on the frame."""


def assess_quality(
    pixels: UInt8Array, um_per_px: float, white: Float32Array, grid: Shape, *, nuclei_resolved: bool = True
) -> QualityAssessment:
    """Segment a field and find the regions that cannot be assessed.

    Parameters
    ----------
    pixels : (H, W, 3) uint8 array
        The field, at the gate's pixel size of 1.3 µm or finer.
    um_per_px : float
        The pixel size of `pixels`.
    white : (3,) float32 array
        The RGB white point, from 1 to 255.
    grid : (int, int)
        The shape of the returned masks.
    nuclei_resolved : bool
        If False, as at low power, a fault in the colour of nuclei prevents a negative but the field is still read.
    """
    if is_dark(white):
        return _make_unreadable_assessment(Fault.DARK, np.zeros(grid, bool))
    features = compute_features(pixels, um_per_px, white)
    detail = measure_detail(features.gray)
    segments = segment_regions(features, detail)
    glare = find_glare(features)
    tissue = segments.tissue | (glare & ~segments.ink)
    if segments.too_colorful:
        return _make_unreadable_assessment(Fault.NOT_H_AND_E, resize_mask(tissue, grid))
    tissue_um2 = np.count_nonzero(tissue) * CELL_UM2
    if tissue_um2 < MIN_READABLE_UM2:
        return _make_unreadable_assessment(
            Fault.ALL_WHITE if is_clipped(white) else Fault.NO_TISSUE, resize_mask(tissue, grid)
        )

    ink = classify_ink(features, segments)
    unobscured = tissue & ~dilate_mask(segments.ink | segments.obscured | ink.thin | ink.wide, EDGE_CELLS)
    blur = find_blur(detail, unobscured)
    margin_ink = select_connected_components(ink.wide, dilate_mask(segments.wide_glass, EDGE_CELLS) | segments.ink)
    # A cell with several faults is assigned to the first, which is the likeliest cause of the others.
    regions = {
        Fault.BRIGHT: glare,
        Fault.DARK: find_shadow(features, unobscured),
        Fault.INK: margin_ink,
        Fault.OBSCURED: ink.wide,
        Fault.GRAY: find_gray(features, unobscured),
        Fault.FOLD: find_folds(features, tissue & ~ink.thin),
        Fault.MOTION: blur.motion,
        Fault.DEFOCUS: blur.defocus,
    }
    never_cancer = (segments.ink | ~dilate_mask(tissue | ~segments.wide_glass, 1)) & ~ink.wide
    regions = _partition_regions(
        regions, (unobscured & (features.max_density > MIN_COLOR)) | glare | ink.wide, never_cancer
    )
    unassessed = _merge_masks(regions.values(), tissue.shape)
    dominant = next(iter(regions)) if _is_dominant(unassessed, tissue) else None
    shade, uninked = find_shade(features), tissue & ~dilate_mask(segments.ink, 1)
    if (shaded := open_mask(shade & unobscured & ~unassessed, EDGE_CELLS)).any():
        regions[Fault.UNEVEN] = shaded
    # Shade greys the stains, and must not cause the illuminated part to be rejected.
    illuminated = uninked & ~shade
    color = find_color_fault(features, illuminated if illuminated.any() else uninked)
    if not (dominant or _is_dominant(shaded, tissue)) and is_flat_graphic(features, tissue):
        color = Fault.NOT_H_AND_E
    if color and color not in READABLE_COLOR_FAULTS and (nuclei_resolved or color not in NUCLEAR_FAULTS):
        # Blur and glare also desaturate nuclei, and are then the fault to report.
        hidden = dominant in (Fault.BRIGHT, Fault.MOTION, Fault.DEFOCUS) and color in NUCLEAR_FAULTS
        return _make_unreadable_assessment(dominant if dominant and hidden else color, resize_mask(tissue, grid))

    faults = list(regions)
    if tissue_um2 < min(MIN_TISSUE_FRACTION * tissue.size * CELL_UM2, ENOUGH_TISSUE_UM2):
        faults.insert(0, Fault.LITTLE_TISSUE)
    if blur.soft:
        faults.insert(len(faults) if dominant else 0, Fault.SOFT)
    if color:
        faults.append(color)
    if is_overexposed(features):
        regions.pop(Fault.BRIGHT, None)
        faults = list(dict.fromkeys([Fault.BRIGHT, *faults]))
    regions = {fault: resize_mask(region, grid) for fault, region in regions.items()}
    return QualityAssessment(
        resize_mask(tissue, grid),
        resize_mask(unassessed, grid),
        resize_mask(never_cancer, grid),
        resize_mask(ink.thin, grid),
        resize_mask(shaded, grid),
        tuple(faults),
        regions,
    )


def add_unassessed_region(quality: QualityAssessment, fault: Fault, region: BoolArray) -> QualityAssessment:
    """Return `quality` with `region`, a mask on its grid, marked as unassessed because of `fault`."""
    if not region.any():
        return quality
    return replace(
        quality,
        unassessed=quality.unassessed | region,
        never_cancer=quality.never_cancer & ~region,
        faults=tuple(dict.fromkeys([*quality.faults, fault])),
        regions={**quality.regions, fault: region | quality.regions.get(fault, False)},
    )


def _make_unreadable_assessment(fault: Fault, tissue: BoolArray) -> QualityAssessment:
    empty = np.zeros_like(tissue)
    return QualityAssessment(tissue, ~empty, empty, empty, empty, (fault,), {}, readable=False)


def _partition_regions(
    regions: Mapping[Fault, BoolArray], tissue: BoolArray, never_cancer: BoolArray
) -> dict[Fault, BoolArray]:
    """Assign each affected cell to its first fault, and order the faults by the tissue area that they affect."""
    remaining = open_mask(_merge_masks(regions.values(), tissue.shape) & ~never_cancer, 1)
    if not remaining.any():
        return {}
    # Faults are measured over windows, which reach into the glass beside the tissue.
    remaining = select_connected_components(
        remaining, remove_small_components(remaining & tissue, MIN_READABLE_UM2 / CELL_UM2)
    )
    partition = {}
    for fault, region in regions.items():
        if (assigned := region & remaining).any():
            partition[fault] = assigned
            remaining &= ~assigned
    return dict(sorted(partition.items(), key=lambda item: -np.count_nonzero(item[1] & tissue)))


def _merge_masks(masks: Iterable[BoolArray], shape: tuple[int, ...]) -> BoolArray:
    return reduce(np.logical_or, masks, np.zeros(shape, bool))


def _is_dominant(affected: BoolArray, tissue: BoolArray) -> bool:
    if not affected.any():
        return False
    _, _, stats, _ = cv2.connectedComponentsWithStats(affected.view(np.uint8))
    wide = np.count_nonzero(affected & tissue) > DOMINANT_FRACTION * np.count_nonzero(tissue)
    return bool(wide or stats[1:, cv2.CC_STAT_AREA].max() * CELL_UM2 > DOMINANT_AREA_UM2)
