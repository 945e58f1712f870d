"""Outlines, hatching and captions over a frame, drawn at the screen's resolution whatever the frame's size."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QLinearGradient, QPainter

from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.rendering.overlay import choose_scale_bar_um, make_hatching
from frozenread.typing import Shape, UInt8Array

Color = QColor | str | tuple[int, int, int]

FILL_ALPHA = 75
_HALO = QColor(0, 0, 0, 190)
_HATCH = QColor(30, 34, 40, 210)
_UNASSESSED_FILL = QColor(200, 205, 212, 110)
_CAPTION_BACKGROUND = QColor(12, 15, 18, 200)


@dataclass(frozen=True)
class Viewport:
    """The mapping from frame pixels to a pane's screen points. As in napari, pixel centres have integer coordinates."""

    shape: Shape
    zoom: float
    """Screen points to a frame pixel."""
    origin: QPointF
    """Where the centre of the frame's first pixel is."""
    screen: QRectF
    ratio: float = 1
    """Device pixels to a screen point."""

    def map_point(self, x: float, y: float) -> QPointF:
        return QPointF(self.origin.x() + x * self.zoom, self.origin.y() + y * self.zoom)

    def map_box(self, x: float, y: float, width: float, height: float) -> QRectF:
        """Return the screen rectangle of the `width` × `height` frame pixels at (`x`, `y`), out to their edges."""
        return QRectF(self.map_point(x - 0.5, y - 0.5), self.map_point(x + width - 0.5, y + height - 0.5))

    @cached_property
    def frame(self) -> QRectF:
        """The screen rectangle of the whole frame. It is shared, so do not modify it."""
        return self.map_box(0, 0, self.shape[1], self.shape[0])

    def get_visible_box(self, grid: Shape) -> tuple[slice, slice]:
        """Return the visible rows and columns of a `grid` that spans the frame, padded by one cell."""
        frame, screen = self.frame, self.screen

        def get_cell_range(start: float, length: float, extent: float, count: int) -> slice:
            first, last = -start / length * count, (extent - start) / length * count
            return slice(min(max(math.floor(first) - 1, 0), count - 1), min(max(math.ceil(last) + 1, 1), count))

        return (
            get_cell_range(frame.top(), frame.height(), screen.height(), grid[0]),
            get_cell_range(frame.left(), frame.width(), screen.width(), grid[1]),
        )

    def sample_array(self, values: UInt8Array, box: QRectF | None = None) -> tuple[UInt8Array, QRectF]:
        """Sample `values`, which span the screen rectangle `box` (by default the frame), at each device pixel.

        Return the samples and the screen rectangle that they cover.
        """
        box = box or self.frame
        shown = QRectF(box.intersected(self.screen).toRect())

        def get_nearest_indices(
            start: float, length: float, box_start: float, box_length: float, count: int
        ) -> np.ndarray:
            centers = start + (np.arange(round(length * self.ratio)) + 0.5) / self.ratio
            return ((centers - box_start) * count / box_length).astype(np.intp).clip(0, count - 1)

        rows = get_nearest_indices(shown.top(), shown.height(), box.top(), box.height(), values.shape[0])
        columns = get_nearest_indices(shown.left(), shown.width(), box.left(), box.width(), values.shape[1])
        return values[rows].take(columns, axis=1), shown


def to_qcolor(color: Color, alpha: int = 255) -> QColor:
    qcolor = QColor(*color) if isinstance(color, tuple) else QColor(color)
    qcolor.setAlpha(alpha)
    return qcolor


def draw_labels(
    painter: QPainter,
    viewport: Viewport,
    labels: UInt8Array,
    color: Color,
    fill: bool = False,
    box: QRectF | None = None,
) -> None:
    """Outline the cancer of (H, W) `labels` in `color`, optionally with a `fill`, and hatch what is not assessed.

    `labels` span the screen rectangle `box`, or by default the frame in `viewport`.
    """
    labels, shown = viewport.sample_array(labels, box)
    if not labels.any():
        return
    cancer, unassessed = labels == CANCER, labels == NOT_ASSESSED
    width = max(1, round(viewport.ratio))
    codes = cancer.astype(np.uint8)
    if unassessed.any():
        codes[unassessed] = 2
        codes[unassessed & make_hatching(labels.shape, width)] = 3
    # A dark rim keeps the line visible on pale glass and on dense nuclei alike.
    outline = cv2.morphologyEx(cancer.view(np.uint8), cv2.MORPH_GRADIENT, _make_disc_kernel(width))
    codes = cv2.max(codes, cv2.dilate(outline, _make_disc_kernel(width)) * 4)
    codes = cv2.max(codes, outline * 5)
    table = [QColor(0, 0, 0, 0), to_qcolor(color, FILL_ALPHA * fill), _UNASSESSED_FILL, _HATCH, _HALO, to_qcolor(color)]
    draw_codes(painter, codes, table, shown)


def draw_codes(painter: QPainter, codes: np.ndarray, table: list[QColor], target: QRectF) -> None:
    """Paint (H, W) uint8 `codes` into the rectangle `target`, with `table` as their palette."""
    height, width = codes.shape
    image = QImage(np.ascontiguousarray(codes).data, width, height, width, QImage.Format.Format_Indexed8)
    image.setColorTable([color.rgba() for color in table])
    painter.drawImage(target, image)


def draw_caption(painter: QPainter, text: str, bounds: QRectF, corner: Qt.AlignmentFlag) -> QRectF:
    """Draw `text` on a dark background in `corner` of `bounds`, and return the background's rectangle."""
    flags = int(corner) | int(Qt.TextFlag.TextWordWrap)
    text_rect = painter.boundingRect(bounds.adjusted(12, 9, -12, -9), flags, text)
    background = text_rect.adjusted(-6, -3, 6, 3)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(_CAPTION_BACKGROUND)
    painter.drawRoundedRect(background, 4, 4)
    painter.setPen(QColor("white"))
    painter.drawText(text_rect, flags, text)
    return background


def draw_color_bar(painter: QPainter, bounds: QRectF, table: list[QColor], low: str, high: str) -> None:
    """Draw the 256 colours of `table` between the captions `low` and `high`, at the lower right of `bounds`."""
    corner = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignBottom
    right = draw_caption(painter, high, bounds, corner)
    bar = QRectF(right.left() - 84, right.top() + 5, 80, right.height() - 10)
    gradient = QLinearGradient(bar.topLeft(), bar.topRight())
    gradient.setStops([(level / 255, table[level]) for level in range(0, 256, 15)])
    painter.fillRect(bar, QColor("white"))
    painter.fillRect(bar, gradient)
    draw_caption(painter, low, bounds.adjusted(0, 0, bar.left() - bounds.right() + 2, 0), corner)


def draw_scale_bar(painter: QPainter, viewport: Viewport, um_per_px: float | None) -> None:
    """Draw a bar of a round length for the pixel size `um_per_px`, at the lower left of `viewport`."""
    corner = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignBottom
    if um_per_px is None:
        draw_caption(painter, "Pixel size unknown", viewport.screen, corner)
        return
    length_um = choose_scale_bar_um(viewport.screen.width() / 4 / viewport.zoom * um_per_px)
    length = length_um / um_per_px * viewport.zoom
    text = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    background = draw_caption(painter, text, viewport.screen.adjusted(length + 6, 0, 0, 0), corner)
    bar = QRectF(background.left() - length - 5, background.center().y() - 2, length, 4)
    painter.fillRect(bar.adjusted(-1, -1, 1, 1), _HALO)
    painter.fillRect(bar, QColor("white"))


def _make_disc_kernel(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
