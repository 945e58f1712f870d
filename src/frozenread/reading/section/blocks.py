"""The quality gate on a section: each field-sized block is judged alone, so that a fault costs only its own area."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from frozenread.frames.geometry import Box
from frozenread.frames.source import ImageSource
from frozenread.reading.reasons import Abstention, ReasonCode
from frozenread.reading.section.grid import read_resampled
from frozenread.tissue.quality.assessment import QualityAssessment, assess_quality
from frozenread.tissue.quality.color import NUCLEAR_FAULTS, READABLE_COLOR_FAULTS
from frozenread.tissue.quality.coverage import downsample_missing
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.quality.features import CELL_PX, remove_small_components, select_connected_components
from frozenread.tissue.quality.features import UM_PER_PX as GATE_UM_PER_PX
from frozenread.typing import BoolArray, Float32Array, Shape, UInt8Array

BLOCK_UM = 800
"""About one 20× field, the size at which the gate was calibrated."""
MAX_INK_BLOT_UM2 = 12_000
"""Every real inked edge has short thick blots. Up to this area they are checked as thin ink is, and not hatched."""
MAX_DUST_UM2 = 10_000
"""A smaller object that lies alone on the glass, and has one of `DUST_FAULTS`, is not tissue."""
DUST_FAULTS = (Fault.NOT_H_AND_E, Fault.GRAY, Fault.OBSCURED)
GLASS_FAULTS = frozenset({Fault.NO_TISSUE, Fault.ALL_WHITE})
STAINING_FAULTS = NUCLEAR_FAULTS | READABLE_COLOR_FAULTS
"""Judged for the whole section, which is stained at once: a block may hold only collagen, blood or lymphocytes."""

REASON_CODES: tuple[ReasonCode | None, ...] = (None, *Fault, Abstention.NOVEL)
"""The meaning of each value of `QualityMaps.reason_indices`."""


@dataclass(frozen=True, eq=False)
class QualityMaps:
    """The gate's findings for part of a section, as (h, w) arrays of the model's cells.

    Attributes
    ----------
    tissue, unassessed, never_cancer, thin_ink : bool arrays
        As in `QualityAssessment`.
    missing : bool array
        Where the source has no data.
    novel : bool array
        The unmarked tissue whose novelty exceeds the model's limit.
    reason_indices : uint8 array
        Why cancer cannot be excluded in each cell, as an index into `REASON_CODES`.
    staining_faults : Counter
        The tissue cells in the blocks that have each of `STAINING_FAULTS`.
    """

    tissue: BoolArray
    unassessed: BoolArray
    never_cancer: BoolArray
    thin_ink: BoolArray
    missing: BoolArray
    novel: BoolArray
    reason_indices: UInt8Array
    staining_faults: Counter[Fault] = field(default_factory=Counter)

    @classmethod
    def create_glass(cls, shape: Shape) -> QualityMaps:
        """Return the maps of `shape` for scanned glass."""
        tissue, unassessed, thin_ink, missing, novel = (np.zeros(shape, bool) for _ in range(5))
        return cls(tissue, unassessed, np.ones(shape, bool), thin_ink, missing, novel, np.zeros(shape, np.uint8))

    def mark_region(self, region: BoolArray, code: ReasonCode, *, is_unassessed: bool) -> None:
        """Record `code` in the cells of `region` that have no reason yet. If `is_unassessed`, it hides cancer too."""
        self.reason_indices[region & (self.reason_indices == 0)] = REASON_CODES.index(code)
        if is_unassessed:
            self.unassessed[region] = True
            self.never_cancer[region] = False

    def paste_maps(self, other: QualityMaps, source: tuple[slice, slice], target: tuple[slice, slice]) -> None:
        """Copy the `source` slices of the arrays of `other` to the `target` slices of these."""
        for name in ("tissue", "unassessed", "never_cancer", "thin_ink", "missing", "novel", "reason_indices"):
            values, destination = getattr(other, name)[source], getattr(self, name)[target]
            # Pages of a new array take no memory until they are written, and most of these maps are mostly zero.
            if values.any() or destination.any():
                destination[:] = values


def assess_block(
    source: ImageSource, um_per_px: float, white: Float32Array, window: Box, core: Box, cell_um: float
) -> QualityMaps:
    """Return the quality maps of one block.

    Parameters
    ----------
    source, um_per_px : ImageSource, float
        The section, and its pixel size at full resolution.
    white : (3,) float32 array
        Its RGB white point.
    window, core : Box
        The block with and without its context, in cells. The result covers `window`.
    cell_um : float
        The side of a cell.
    """
    top, left = (round(edge * cell_um / GATE_UM_PER_PX) for edge in window[:2])
    height, width = (CELL_PX * max(1, round(side * cell_um / GATE_UM_PER_PX / CELL_PX)) for side in window.shape)
    pixels, coverage = read_resampled(source, Box(top, left, top + height, left + width), GATE_UM_PER_PX / um_per_px)
    maps = QualityMaps.create_glass(window.shape)
    if coverage is not None:
        pixels[~coverage] = white
        maps.missing[:] = downsample_missing(coverage, window.shape)
    quality = assess_quality(pixels, GATE_UM_PER_PX, white, window.shape, nuclei_resolved=False)
    if GLASS_FAULTS.isdisjoint(quality.faults):
        _record_faults(maps, quality, core.get_slices_in(window), cell_um)
        _remove_dust(maps, cell_um)
    return maps


def _record_faults(maps: QualityMaps, quality: QualityAssessment, core: tuple[slice, slice], cell_um: float) -> None:
    maps.tissue[:] = quality.tissue
    if not quality.readable:
        maps.mark_region(quality.tissue, quality.faults[0], is_unassessed=True)
        return
    maps.unassessed[:], maps.never_cancer[:], maps.thin_ink[:] = (
        quality.unassessed,
        quality.never_cancer,
        quality.thin_ink,
    )
    for fault, region in quality.regions.items():
        blots = np.zeros_like(region)
        if fault is Fault.INK:
            blots = region & ~remove_small_components(region, MAX_INK_BLOT_UM2 / cell_um**2)
            maps.unassessed[blots], maps.thin_ink[blots] = False, True
        maps.mark_region(region & ~blots, fault, is_unassessed=False)
    for fault in quality.faults:
        if fault in STAINING_FAULTS:
            maps.staining_faults[fault] += int(np.count_nonzero(quality.tissue[core]))
        elif fault not in quality.regions and fault is not Fault.LITTLE_TISSUE:
            maps.mark_region(quality.tissue, fault, is_unassessed=False)


def _remove_dust(maps: QualityMaps, cell_um: float) -> None:
    dust = np.isin(maps.reason_indices, [REASON_CODES.index(fault) for fault in DUST_FAULTS])
    if not dust.any():
        return
    objects = maps.tissue | maps.unassessed | maps.thin_ink
    seeds = remove_small_components(objects, MAX_DUST_UM2 / cell_um**2)
    # An object on the window's border may be part of the section.
    seeds[[0, -1]] = seeds[:, [0, -1]] = True
    dust &= ~select_connected_components(objects, seeds)
    maps.tissue[dust], maps.unassessed[dust], maps.never_cancer[dust], maps.reason_indices[dust] = False, False, True, 0
