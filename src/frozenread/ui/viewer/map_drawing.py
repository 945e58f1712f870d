"""Rendering of the model's map in a pane, in each map style."""

import math
from dataclasses import replace
from enum import StrEnum
from functools import cache, lru_cache

import cv2
import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen

from frozenread.frames.resampling import resize_image
from frozenread.labels.deposits import Focus
from frozenread.labels.raster import NOT_ASSESSED, NOT_CANCER
from frozenread.reading.patch_scores import list_scored_tiles
from frozenread.reading.result import Reading
from frozenread.rendering.overlay import CANCER_COLOR, make_hatching
from frozenread.rendering.patches import (
    BORDER_COLOR,
    PALETTE,
    SCORE_COLORS,
    make_patch_codes,
    make_patch_labels,
    make_stipple,
)
from frozenread.ui.viewer.drawing import Viewport, draw_caption, draw_codes, draw_color_bar, draw_labels, to_qcolor

PATCH_NOTE = "Patches by score; dotted tissue was skipped, hatched is too poor"
BORDER_FROM_PT, FIGURE_FROM_PT = 8, 46
"""How wide a tile must be on screen to get a border, and to get its score as a figure."""


def draw_patch_map(painter: QPainter, viewport: Viewport, reading: Reading) -> None:
    """Draw the patch scores of a classifier's `reading` in `viewport`."""
    codes, shown = viewport.sample_array(make_patch_codes(reading))
    draw_codes(painter, make_stipple(codes, max(1, round(viewport.ratio))), _to_qcolors(PALETTE), shown)
    tiles = [
        (viewport.map_box(left, top, right - left, bottom - top), score)
        for (left, top, right, bottom), score in list_scored_tiles(reading.prediction.patches, reading.shape)
    ]
    tiles = [(box, score) for box, score in tiles if box.width() >= BORDER_FROM_PT and box.intersects(viewport.screen)]
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(QPen(to_qcolor(BORDER_COLOR, 150), 1))
    for box, _ in tiles:
        painter.drawRect(box)
    draw_labels(painter, viewport, make_patch_labels(reading), CANCER_COLOR)
    for box, score in tiles:
        if min(box.width(), box.height()) >= FIGURE_FROM_PT:
            corner = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop
            draw_caption(painter, f"{score:.0%}", box.adjusted(-3, -3, FIGURE_FROM_PT, 0), corner)
    if reading.prediction.patches:
        draw_color_bar(painter, viewport.screen, _to_qcolors(SCORE_COLORS), "benign", "cancer")


def _to_qcolors(rows: np.ndarray) -> list[QColor]:
    return [QColor(*row) for row in rows.tolist()]


ONE_VOTE, TWO_VOTES = "#ffffff", "#ff7a00"
SMALL_FOCUS_PT = 12
"""A focus smaller than this on screen gets a ring, so that none is overlooked in a wide field."""
_CLEAR = QColor(0, 0, 0, 0)
_LEGEND = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom


class MapStyle(StrEnum):
    OUTLINE = "Outline"
    FILL = "Fill"
    PROBABILITY = "Probability"
    DISAGREEMENT = "Disagreement"


def draw_map(
    painter: QPainter, viewport: Viewport, reading: Reading, style: MapStyle = MapStyle.OUTLINE, view: int | None = None
) -> None:
    """Draw `reading` in `style`: the vote, or the map of the single view with the index `view`."""
    if viewport.frame.intersected(viewport.screen).toRect().isEmpty():
        return
    if reading.by_patch:
        draw_patch_map(painter, viewport, reading)
        return
    visible, box = _crop_to_viewport(reading, viewport, view)
    labels = visible.labels()
    if style is MapStyle.PROBABILITY:
        probability = resize_image(visible.prediction.probability, visible.shape) * (labels != NOT_ASSESSED)
        codes, shown = viewport.sample_array(probability, box)
        draw_codes(painter, codes, _get_probability_colors(), shown)
        labels[labels != NOT_ASSESSED] = NOT_CANCER
    elif len(visible.prediction.probabilities) > 1 and style is not MapStyle.FILL:
        votes, shown = viewport.sample_array(visible.votes * (labels != NOT_ASSESSED), box)
        if style is MapStyle.DISAGREEMENT:
            table = [_CLEAR, to_qcolor(ONE_VOTE, 170), to_qcolor(TWO_VOTES, 170), _CLEAR]
        else:
            votes *= make_hatching(votes.shape, max(1, round(viewport.ratio)))[::-1]
            table = [_CLEAR, to_qcolor(CANCER_COLOR, 200), to_qcolor(CANCER_COLOR, 200), _CLEAR]
        draw_codes(painter, votes, table, shown)
    draw_labels(painter, viewport, labels, CANCER_COLOR, style is MapStyle.FILL, box)
    if view is None:
        _ring_small_foci(painter, viewport, reading.deposits if reading.is_section else reading.foci)
    _draw_legend(painter, viewport, style)


def draw_focus(painter: QPainter, viewport: Viewport, focus: Focus) -> None:
    """Draw a dashed box around the selected `focus`."""
    box = viewport.map_box(focus.x, focus.y, focus.width, focus.height).adjusted(-8, -8, 8, 8)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor("black"), 3), QPen(QColor("white"), 1.5, Qt.PenStyle.DashLine)):
        painter.setPen(pen)
        painter.drawRect(box.intersected(viewport.screen.adjusted(-5, -5, 5, 5)))


def _crop_to_viewport(reading: Reading, viewport: Viewport, view: int | None) -> tuple[Reading, QRectF]:
    """Return the visible part of `reading`, no finer than the screen or the frame, and its screen rectangle."""
    frame = viewport.frame
    cells_per_pixel = reading.cancer.shape[1] / (frame.width() * viewport.ratio)
    if cells_per_pixel >= 2:
        reading = _reduce_reading(reading, 2 ** int(math.log2(cells_per_pixel)))
    prediction = reading.prediction
    grid = reading.cancer.shape
    cells = rows, columns = viewport.get_visible_box(grid)
    across, down = frame.width() / grid[1], frame.height() / grid[0]
    box = QRectF(
        frame.left() + columns.start * across,
        frame.top() + rows.start * down,
        (columns.stop - columns.start) * across,
        (rows.stop - rows.start) * down,
    )
    # One cell can span the frame, as when it was declined, so the screen's size is a limit too.
    density = min(viewport.ratio, 1 / viewport.zoom)
    limit = 2 * viewport.ratio * max(viewport.screen.width(), viewport.screen.height())
    shape = math.ceil(min(box.height() * density, limit)), math.ceil(min(box.width() * density, limit))
    views = prediction.probabilities[slice(None) if view is None else slice(view, view + 1), rows, columns]
    cancer = reading.cancer[cells] if view is None else views[0] >= reading.rule.level
    prediction = replace(prediction, probabilities=views, unassessed=prediction.unassessed[cells])
    return replace(
        reading,
        shape=shape,
        cancer=cancer,
        borderline=reading.borderline[cells],
        prediction=prediction,
        working_grid=None,
    ), box


@lru_cache(maxsize=4)
def _reduce_reading(reading: Reading, factor: int) -> Reading:
    """Return `reading` with its grid max-pooled by `factor`, which is fast to draw and loses no marked cell."""

    def pool_cells(cells: np.ndarray) -> np.ndarray:
        dilated = cv2.dilate(cells.astype(np.uint8, copy=False), np.ones((factor, factor), np.uint8), anchor=(0, 0))
        return dilated[::factor, ::factor].astype(cells.dtype)

    prediction, cancer = reading.prediction, pool_cells(reading.cancer)
    probabilities = np.stack([pool_cells(view) for view in prediction.probabilities])
    prediction = replace(
        prediction, probabilities=probabilities, unassessed=pool_cells(prediction.unassessed) & ~cancer
    )
    return replace(reading, cancer=cancer, borderline=pool_cells(reading.borderline), prediction=prediction)


def _ring_small_foci(painter: QPainter, viewport: Viewport, foci: tuple[Focus, ...]) -> None:
    small = [focus for focus in foci if max(focus.width, focus.height) * viewport.zoom < SMALL_FOCUS_PT]
    centers = [viewport.map_box(focus.x, focus.y, focus.width, focus.height).center() for focus in small]
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for pen in (QPen(QColor("black"), 3.5), QPen(to_qcolor(CANCER_COLOR), 1.5)):
        painter.setPen(pen)
        for center in filter(viewport.screen.contains, centers):
            painter.drawEllipse(center, SMALL_FOCUS_PT, SMALL_FOCUS_PT)


def _draw_legend(painter: QPainter, viewport: Viewport, style: MapStyle) -> None:
    bounds = viewport.screen
    if style is MapStyle.PROBABILITY:
        draw_color_bar(painter, bounds, _get_probability_colors(), "0", "100%")
    elif style is MapStyle.DISAGREEMENT:
        for text, color in (("2 of 3 views", TWO_VOTES), ("1 of 3", ONE_VOTE)):
            background = draw_caption(painter, text, bounds, _LEGEND)
            painter.setPen(QColor("black"))
            painter.setBrush(QColor(color))
            painter.drawRect(QRectF(background.left() - 15, background.center().y() - 6, 12, 12))
            bounds = bounds.adjusted(0, 0, -background.width() - 22, 0)


@cache
def _get_probability_colors() -> list[QColor]:
    """Viridis, which reads the same to colour-blind eyes, fading out where cancer is improbable."""
    colors = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(256, 3)
    return [QColor(r, g, b, min(190, 2 * level)) for level, (b, g, r) in enumerate(colors.astype(int).tolist())]
