"""Overlays of nuclei, nuclear density and selected patches: computed in a worker thread, drawn on the map pane."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QPainter, QPen

from frozenread.exports.patch_selection import NUCLEI_COLOR, SKIPPED_BRIGHTNESS
from frozenread.frames.resampling import scale_shape
from frozenread.session.viewer_state import OVERVIEW_PX
from frozenread.tissue.patches import PatchRule, Selection, compute_patch_coverage, select_patches
from frozenread.tissue.tissue_map import TissueMap, map_tissue
from frozenread.typing import UInt8Array
from frozenread.ui.viewer.drawing import Viewport, draw_caption, draw_codes, draw_color_bar, to_qcolor

FULL_DENSITY = 0.5
"""The maximum of the colour scale, as an area fraction of nuclei; even lymphoid tissue is hardly denser."""
MIN_OUTLINED_PT = 24
"""The minimum side of an outlined patch; smaller outlines would hide the tissue."""
LEGEND_LINE_HEIGHT_PT = 26
"""The distance between legend lines; the bottom line is the map's legend."""
_TRANSPARENT = QColor(0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class NucleiAnalysis:
    tissue: TissueMap
    density: UInt8Array
    """255 is `FULL_DENSITY`."""

    @classmethod
    def compute_from(cls, pixels: UInt8Array, um_per_px: float) -> NucleiAnalysis:
        tissue = map_tissue(pixels, um_per_px)
        return cls(tissue, np.asarray(cv2.convertScaleAbs(tissue.density(), alpha=255 / FULL_DENSITY), np.uint8))


@dataclass(frozen=True, eq=False)
class PatchCoverage:
    selection: Selection
    covered: UInt8Array

    @classmethod
    def compute_from(cls, tissue: TissueMap, rule: PatchRule) -> PatchCoverage:
        selection = select_patches(tissue, rule)
        grid = scale_shape(tissue.shape, min(1, OVERVIEW_PX / max(tissue.shape)))
        return cls(selection, compute_patch_coverage(selection.selected, tissue.shape, grid).view(np.uint8))


def draw_nuclei(painter: QPainter, viewport: Viewport, analysis: NucleiAnalysis) -> None:
    """Draw the nuclei mask of `analysis` with `painter` in `viewport`."""
    _draw_indexed(
        painter, viewport, analysis.tissue.nuclei.view(np.uint8), [_TRANSPARENT, to_qcolor(NUCLEI_COLOR, 170)]
    )


def draw_density(painter: QPainter, viewport: Viewport, analysis: NucleiAnalysis) -> None:
    """Draw the nuclear density of `analysis` with `painter` in `viewport`."""
    _draw_indexed(painter, viewport, analysis.density, _get_density_colors())


def draw_legend(painter: QPainter, viewport: Viewport, density: bool, patches: bool) -> None:
    """Draw the legends of the `density` and `patches` overlays, where True, with `painter` in `viewport`."""
    legend_area = viewport.screen.adjusted(0, 0, 0, -LEGEND_LINE_HEIGHT_PT)
    if density:
        draw_color_bar(painter, legend_area, _get_density_colors(), "Nuclei 0", f"{FULL_DENSITY:.0%}")
        legend_area.adjust(0, 0, 0, -LEGEND_LINE_HEIGHT_PT)
    if patches:
        corner = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom
        draw_caption(painter, "Dimmed: in no chosen patch", legend_area, corner)


def draw_patch_selection(painter: QPainter, viewport: Viewport, coverage: PatchCoverage) -> None:
    """Dim the area outside `coverage` with `painter` in `viewport`.

    Patches overlap, so each gets a centre dot as well as an outline.
    """
    _draw_indexed(
        painter, viewport, coverage.covered, [to_qcolor("black", round(255 * (1 - SKIPPED_BRIGHTNESS))), _TRANSPARENT]
    )
    if coverage.selection.patches[0].size * viewport.zoom < MIN_OUTLINED_PT:
        return
    all_boxes = (viewport.map_box(patch.x, patch.y, patch.size, patch.size) for patch in coverage.selection.selected)
    boxes = list(filter(viewport.screen.intersects, all_boxes))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor("black"), 3), QPen(QColor("white"), 1.2)):
        painter.setPen(pen)
        for box in boxes:
            painter.drawRect(box)
    painter.setPen(QColor("black"))
    painter.setBrush(QColor("white"))
    for box in boxes:
        painter.drawEllipse(box.center(), 4, 4)


def _draw_indexed(painter: QPainter, viewport: Viewport, values: UInt8Array, colors: list[QColor]) -> None:
    codes, shown = viewport.sample_array(values)
    if codes.size:
        draw_codes(painter, codes, colors, shown)


@cache
def _get_density_colors() -> list[QColor]:
    """Return 256 shades of the nuclei's green, which cannot be mistaken for the cancer probability colour map."""
    return [QColor(0, 255 - 160 * level // 255, 150 - 110 * level // 255, min(170, level)) for level in range(256)]
