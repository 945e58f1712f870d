"""What is drawn over the tissue, checked against constructed geometry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qtpy.QtCore import QPointF, QRectF
from qtpy.QtGui import QImage, QPainter

from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.ui.viewer.drawing import Viewport, draw_scale_bar
from frozenread.ui.viewer.map_drawing import MapStyle, draw_map
from frozenread.ui.widgets.qimage import convert_qimage_to_array
from tests.support.readings import make_reading
from tests.support.window import make_frame

SCREEN = QRectF(0, 0, 400, 300)
FRAME = make_frame(shape=(300, 400))
PINK = (225, 150, 200)


def render_drawing(draw, viewport, *arguments):
    image = QImage((SCREEN.size() * viewport.ratio).toSize(), QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(viewport.ratio)
    image.fill("#e196c8")
    with QPainter(image) as painter:
        draw(painter, viewport, *arguments)
    return convert_qimage_to_array(image)


@given(zoom=st.floats(0.5, 2.5), x=st.floats(20, 180), y=st.floats(20, 120), ratio=st.sampled_from([1, 1.25, 2]))
def test_the_outline_lies_on_the_focus_at_any_zoom_position_and_screen_density(qapp, zoom, x, y, ratio):
    cancer = np.zeros((75, 100), bool)
    cancer[25:40, 50:70] = True  # Pixels 200 to 280 across, and 100 to 160 down.
    viewport = Viewport(FRAME.shape, zoom, QPointF(x - 199.5 * zoom, y - 99.5 * zoom), SCREEN, ratio)
    rows, columns = np.nonzero(
        (render_drawing(draw_map, viewport, make_reading(FRAME, cancer)) == CANCER_COLOR).all(axis=2)
    )
    outline = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / ratio
    assert outline == pytest.approx([x, y, x + 80 * zoom, y + 60 * zoom], abs=3)


@pytest.mark.parametrize("style", MapStyle)
@pytest.mark.parametrize("zoom", [0.5, 40, 5000])
def test_a_declined_frame_is_hatched_in_every_style_at_every_zoom(qapp, style, zoom):
    declined = make_reading(FRAME, np.zeros((1, 1), bool), np.ones((1, 1), bool), "Out of focus.")
    image = render_drawing(draw_map, Viewport(FRAME.shape, zoom, QPointF(0, 0), SCREEN), declined, style)[2:140, 2:190]
    assert not (image == PINK).all(axis=2).any() and len(np.unique(image[..., 0])) == 2


@pytest.mark.parametrize("origin", [QPointF(-900, 0), QPointF(0, 900), QPointF(400.3, 0)])
def test_a_frame_moved_out_of_the_pane_draws_nothing(qapp, origin):
    everywhere = make_reading(FRAME, np.ones((75, 100), bool))
    assert (render_drawing(draw_map, Viewport(FRAME.shape, 1, origin, SCREEN), everywhere) == PINK).all()


@pytest.mark.parametrize(("um_per_px", "zoom", "points"), [(0.5, 0.4, 80), (0.25, 4, 80), (8, 0.3, 75)])
def test_the_scale_bar_is_as_long_as_it_says(qapp, um_per_px, zoom, points):
    # 100 µm, 5 µm and 2 mm: the longest round lengths within a quarter of the pane.
    image = render_drawing(draw_scale_bar, Viewport(FRAME.shape, zoom, QPointF(), SCREEN), um_per_px)
    assert (image[:, : points + 9] == 255).all(axis=2).sum(axis=1).max() == pytest.approx(points, abs=1)
