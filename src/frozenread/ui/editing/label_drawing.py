"""Rendering of an annotation's labels, their differences from the map, and superpixel borders."""

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter

from frozenread.frames.geometry import Box
from frozenread.labels.raster import CANCER, UNREVIEWED, TiledLabels, is_cancer
from frozenread.labels.superpixels import Superpixels
from frozenread.rendering.overlay import CANCER_COLOR, USER_LABEL_COLOR
from frozenread.typing import UInt8Array
from frozenread.ui.viewer.drawing import Viewport, draw_caption, draw_codes, draw_labels, to_qcolor

_DIFFERENCES_LEGEND = "Differences: yellow in the map alone, cyan in your labels alone"
_TRANSPARENT = QColor(0, 0, 0, 0)
_DIFFERENCE_ALPHA = 190
_BORDER = QColor(255, 255, 255, 190)


class LabelsImage:
    """Caches the rendered labels, so that a pointer move does not render them again."""

    def __init__(self) -> None:
        self._image = QImage()
        self._cache_key: object = None

    def paint(
        self,
        painter: QPainter,
        viewport: Viewport,
        labels: TiledLabels,
        reference: TiledLabels | None,
        superpixels: Superpixels | None,
    ) -> None:
        """Draw `labels` and the borders of `superpixels`; with `reference`, fill only where they disagree."""
        if self._cache_key != (cache_key := (viewport, labels, reference, superpixels)):
            size = (viewport.screen.size() * viewport.ratio).toSize()
            self._cache_key, self._image = cache_key, QImage(size, QImage.Format.Format_ARGB32_Premultiplied)
            self._image.setDevicePixelRatio(viewport.ratio)
            self._image.fill(_TRANSPARENT)
            if viewport.frame.intersects(viewport.screen.adjusted(1, 1, -1, -1)):
                with QPainter(self._image) as image_painter:
                    _render_labels(image_painter, *cache_key)
        painter.drawImage(0, 0, self._image)
        if reference:
            corner = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom
            draw_caption(painter, _DIFFERENCES_LEGEND, viewport.screen.adjusted(0, 0, 0, -26), corner)


def _render_labels(
    painter: QPainter,
    viewport: Viewport,
    labels: TiledLabels,
    reference: TiledLabels | None,
    superpixels: Superpixels | None,
) -> None:
    rows, columns = viewport.get_visible_box(labels.shape)
    step = max(1, int(1 / (viewport.zoom * viewport.ratio)))
    # Sample on a fixed grid, or outlines would flicker while panning.
    box = Box(rows.start - rows.start % step, columns.start - columns.start % step, rows.stop, columns.stop)
    screen_box = viewport.map_box(box.left, box.top, *box.shape[::-1])
    visible_labels = labels.to_array(box, step)
    if superpixels:
        borders = superpixels.find_borders(box, max(1, round(1 / (viewport.zoom * viewport.ratio))))
        _fill_codes(painter, viewport, borders.view(np.uint8), [_BORDER], screen_box)
    if reference:
        in_labels, in_reference = is_cancer(visible_labels), is_cancer(reference.to_array(box, step))
        codes = (in_labels != in_reference).view(np.uint8) << in_labels.view(np.uint8)
        _fill_codes(
            painter,
            viewport,
            codes,
            [to_qcolor(c, _DIFFERENCE_ALPHA) for c in (CANCER_COLOR, USER_LABEL_COLOR)],
            screen_box,
        )
    if labels.unreviewed:
        draw_labels(
            painter,
            viewport,
            (visible_labels == UNREVIEWED).view(np.uint8) * np.uint8(CANCER),
            CANCER_COLOR,
            box=screen_box,
        )
    draw_labels(painter, viewport, visible_labels, USER_LABEL_COLOR, fill=reference is None, box=screen_box)


def _fill_codes(
    painter: QPainter, viewport: Viewport, codes: UInt8Array, colors: list[QColor], screen_box: QRectF
) -> None:
    sampled, on_screen = viewport.sample_array(codes, screen_box)
    draw_codes(painter, sampled, [_TRANSPARENT, *colors], on_screen)
