"""Prediction of a section tile by tile: in priority order, on worker threads, in bounded memory."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np

from frozenread.frames.geometry import Box
from frozenread.frames.resampling import scale_shape
from frozenread.inference.backend import WORKER_COUNT
from frozenread.reading.ink_check import find_suspect_ink
from frozenread.reading.predictor import Predictor
from frozenread.reading.preprocessing import NO_STAIN_FIT_NOTE, SINGLE_VIEW_NOTE
from frozenread.reading.protocols.dense import find_novel_regions
from frozenread.reading.reasons import Abstention, Reason, locate_reasons
from frozenread.reading.result import Prediction, vote_views
from frozenread.reading.section.blocks import BLOCK_UM, REASON_CODES, QualityMaps, assess_block
from frozenread.reading.section.grid import read_resampled
from frozenread.reading.section.screening import ScreeningPredictor
from frozenread.reading.section.survey import Overview, crop_overview_mask
from frozenread.tissue.quality.coverage import CONTACT_CELLS
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.quality.features import (
    dilate_mask,
    open_mask,
    remove_small_components,
    select_connected_components,
)
from frozenread.typing import Shape, UInt8Array

MAX_STAINING_FAULT_FRACTION = 0.5
"""A section is badly stained if blocks with a staining fault hold more than this fraction of its tissue."""
MIN_CONTENT_PX = 3
"""A smaller speck in the overview is under the area of a focus, and does not cause its block to be decoded."""
EDGE_GLASS_PX = 8
"""Glass that is clear for this many overview pixels (130 µm) to every side lies outside the tissue."""
_PROGRESS_INTERVAL_S = 0.1


@dataclass(frozen=True, eq=False)
class TileResult:
    """The (views, h, w) uint8 probabilities and the quality maps of `box`, in cells."""

    box: Box
    probabilities: UInt8Array
    quality: QualityMaps


class SectionTiler:
    """Predicts the section of `overview`, whose pixel size at full resolution is `um_per_px`, with `predictor`."""

    def __init__(self, overview: Overview, um_per_px: float, predictor: Predictor) -> None:
        self._overview, self._um_per_px, self._predictor = overview, um_per_px, predictor
        self._manifest = manifest = predictor.model.manifest
        self._screening = ScreeningPredictor(predictor)
        self._cell_um = manifest.cell * manifest.um_per_px
        self.grid = Box.from_shape(scale_shape(overview.source.shape, um_per_px / self._cell_um))
        self._content = dilate_mask(
            remove_small_components(overview.find_content(predictor.white), MIN_CONTENT_PX) | overview.missing, 1
        )
        alignment = self._screening.alignment_cells
        self._tile_cells = max(1, predictor.backend.tile_px // manifest.cell // alignment) * alignment
        self._block_cells = -(-self._tile_cells // max(1, round(self._tile_cells * self._cell_um / BLOCK_UM)))

    def predict_section(
        self,
        shape: Shape,
        progress: Callable[[float], None],
        on_tile: Callable[[TileResult], None],
        get_priority_box: Callable[[], Box | None],
    ) -> Prediction:
        """Return the prediction for the whole section. All callbacks run on the calling thread.

        Parameters
        ----------
        shape : (int, int)
            The grid in whose pixels reasons are located and the priority box is given.
        progress : callable
            Called with the completed fraction at least ten times a second. It may raise to cancel.
        on_tile : callable
            Called with each finished tile, glass included.
        get_priority_box : callable
            Returns the area to read next, or None.
        """
        probabilities = np.zeros((self._predictor.view_count, *self.grid.shape), np.uint8)
        quality = QualityMaps.create_glass(self.grid.shape)
        queue = self._list_tiles()
        total_weight, completed_weight = sum(queue.values()), 0.0
        running: dict[Future[TileResult], float] = {}
        with ThreadPoolExecutor(WORKER_COUNT, "section") as pool:
            while queue or running:
                progress(completed_weight / total_weight)
                while queue and len(running) < WORKER_COUNT:
                    priority_box = (box := get_priority_box()) and box.rescale(shape, self.grid.shape)
                    tile = next((tile for tile in queue if priority_box and all((tile & priority_box).shape)), None)
                    tile = tile or next(iter(queue))
                    running[pool.submit(self._read_tile, tile)] = queue.pop(tile)
                for future in wait(running, _PROGRESS_INTERVAL_S, FIRST_COMPLETED).done:
                    result = future.result()
                    probabilities[:, *result.box.slices] = result.probabilities
                    quality.paste_maps(result.quality, np.s_[:, :], result.box.slices)
                    quality.staining_faults.update(result.quality.staining_faults)
                    completed_weight += running.pop(future)
                    on_tile(result)
        progress(1.0)
        self._screening.release_graphs()
        return self._make_prediction(probabilities, quality, shape)

    def _list_tiles(self) -> dict[Box, float]:
        """Return each tile with its cost, in order: glass, the inked edge, the other edge, and the rest."""
        content = self._overview.find_content(self._predictor.white)
        edge = content & dilate_mask(open_mask(~content, EDGE_GLASS_PX), 2)
        inked_edge = dilate_mask(edge, 2) & self._overview.find_ink(self._predictor.white)

        def get_rank(tile: Box) -> tuple[bool, int, bool]:
            has_content, ink_count, edge_count = (
                int(np.count_nonzero(crop_overview_mask(mask, tile, self.grid.shape)))
                for mask in (content, inked_edge, edge)
            )
            return has_content > 0, -ink_count, not edge_count

        tiles = sorted(self.grid.split((self._tile_cells,) * 2), key=get_rank)
        return {tile: 0.01 + float(crop_overview_mask(content, tile, self.grid.shape).mean()) for tile in tiles}

    def _read_tile(self, tile: Box) -> TileResult:
        manifest, view_count = self._manifest, self._predictor.view_count
        window = tile.expand(self._screening.context_cells) & self.grid
        core = tile.get_slices_in(window)
        quality = self._assess_blocks(tile, window)
        maps = np.zeros((view_count, *window.shape), np.uint8)
        required = np.zeros(window.shape, bool)
        required[core] = ~quality.never_cancer[core] | quality.thin_ink[core]
        if required.any():
            downsample = manifest.um_per_px / self._um_per_px
            pixels, coverage = read_resampled(self._overview.source, window.scale(manifest.cell), downsample)
            if coverage is not None:
                pixels[~coverage] = self._predictor.white
            maps = self._screening.predict_maps(pixels, required)
            self._mark_suspect_ink(quality, pixels, maps[:view_count])
            maps[:view_count] *= ~quality.never_cancer
            if manifest.max_novelty and len(maps) > view_count:
                unmarked = quality.tissue & ~quality.unassessed & (vote_views(maps[:view_count]) < 128)
                quality.novel[:] = unmarked & (maps[view_count] > 255 * manifest.max_novelty)
        core_quality = QualityMaps.create_glass(tile.shape)
        core_quality.paste_maps(quality, core, np.s_[:, :])
        core_quality.staining_faults.update(quality.staining_faults)
        return TileResult(tile, maps[:view_count, *core], core_quality)

    def _assess_blocks(self, tile: Box, window: Box) -> QualityMaps:
        """Return the quality maps of `window`, which is `tile` with its context."""
        quality = QualityMaps.create_glass(window.shape)
        side, context = self._block_cells, max(self._screening.context_cells, self._block_cells // 12)
        assessed_blocks = []
        for offsets in Box.from_shape(tile.shape).split((side, side)):
            block = Box(*np.add(offsets, tile[:2] * 2).tolist())
            if crop_overview_mask(self._content, block, self.grid.shape).any():
                # A narrow block at the image's far edge is judged with enough of its neighbor to be field-sized.
                full_block = Box(block.bottom - side, block.right - side, block.bottom, block.right)
                block_window = full_block.expand(context) & self.grid
                maps = assess_block(
                    self._overview.source, self._um_per_px, self._predictor.white, block_window, block, self._cell_um
                )
                assessed_blocks.append((block, block_window, maps))
                quality.staining_faults.update(maps.staining_faults)
        # Contexts first, which the cores of neighboring blocks then overwrite.
        for is_core in (False, True):
            for block, block_window, maps in assessed_blocks:
                box = block if is_core else block_window & window
                quality.paste_maps(maps, box.get_slices_in(block_window), box.get_slices_in(window))
        return quality

    def _mark_suspect_ink(self, quality: QualityMaps, pixels: UInt8Array, probabilities: UInt8Array) -> None:
        def predict_crop(crop: UInt8Array) -> UInt8Array:
            cells = np.ones(np.floor_divide(crop.shape[:2], self._manifest.cell), bool)
            return self._screening.predict_maps(crop, cells)[: len(probabilities)]

        if quality.thin_ink.any():
            visible = quality.tissue & ~quality.unassessed
            region = find_suspect_ink(
                self._manifest, pixels, self._manifest.um_per_px, quality.thin_ink, visible, probabilities, predict_crop
            )
            quality.mark_region(region, Fault.INK, is_unassessed=True)

    def _make_prediction(self, probabilities: UInt8Array, quality: QualityMaps, shape: Shape) -> Prediction:
        quality.mark_region(find_novel_regions(quality.novel, self._cell_um), Abstention.NOVEL, is_unassessed=False)
        if quality.missing.any():
            specimen = dilate_mask(quality.tissue | quality.thin_ink | quality.unassessed, CONTACT_CELLS)
            unscanned = select_connected_components(quality.missing, specimen)
            quality.mark_region(unscanned, Fault.NOT_SCANNED, is_unassessed=True)
        reasons = self._list_section_reasons(quality.staining_faults, int(np.count_nonzero(quality.tissue)))
        for index, code in enumerate(REASON_CODES):
            if code:
                reasons += locate_reasons(code, quality.reason_indices == index, shape)
        note = None
        if self._manifest.stain_estimator and self._predictor.stains is None:
            note = SINGLE_VIEW_NOTE if self._manifest.views == 3 else NO_STAIN_FIT_NOTE
        degraded = (quality.reason_indices > 0) & ~quality.unassessed
        return Prediction(
            probabilities, quality.tissue, quality.unassessed, tuple(reasons), note, degraded=degraded, is_section=True
        )

    def _list_section_reasons(self, staining_faults: Counter[Fault], tissue_cell_count: int) -> list[Reason]:
        if not tissue_cell_count:
            return [Reason(Fault.NO_TISSUE)]
        if self._um_per_px > (self._manifest.coarsest_negative_um_per_px or np.inf):
            return [Reason(Abstention.LOW_POWER)]
        if staining_faults.total() > MAX_STAINING_FAULT_FRACTION * tissue_cell_count:
            return [Reason(staining_faults.most_common(1)[0][0])]
        return []
