"""The napari layers that display an image of any size."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from frozenread.session.slide_detail import SlideDetail
from frozenread.session.viewer_state import DisplayImage
from frozenread.typing import UInt8Array
from frozenread.ui.viewer.drawing import Viewport

_BLANK = np.zeros((2, 2, 3), np.uint8)


class TissueLayers:
    """An overview, and over it the part on screen in full detail once the zoom requires it.

    A slide has a third layer, for pixels from its file that are finer than its working grid.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        self.overview, self.detail, self.slide_detail = (
            viewer.add_image(_BLANK, name=name, rgb=True, interpolation2d="linear", contrast_limits=(0, 255))
            for name in ("Tissue", "Tissue in detail", "Slide in detail")
        )
        self.image: DisplayImage | None = None
        self.set_image(None)

    def set_image(self, image: DisplayImage | None) -> None:
        previous, self.image = self.image, image
        if previous and image and previous.overview is image.overview:
            return
        _set_visible(self.detail, False)
        self.set_slide_detail(None)
        if image is None:
            self.overview.data = _BLANK
        else:
            _set_layer_data(
                self.overview, image.overview, np.divide(image.frame.shape, image.overview.shape[:2]), (0, 0)
            )
        _set_visible(self.overview, image is not None)

    def set_slide_detail(self, detail: SlideDetail | None) -> None:
        """Display `detail` over the current image, or with None remove it."""
        if is_shown := bool(detail and self.image and self.image.as_captured):
            assert detail
            _set_layer_data(self.slide_detail, detail.pixels, np.full(2, 1 / detail.factor), detail.box[:2])
        _set_visible(self.slide_detail, is_shown)

    def update_detail(self, viewport: Viewport) -> None:
        if self.image is None or self.image.overview is self.image.frame.pixels or not self.image.as_captured:
            return
        step = max(1, int(1 / (viewport.zoom * viewport.ratio)))
        needed = step < self.overview.scale[0] and viewport.zoom * viewport.ratio * self.overview.scale[0] > 1
        if needed:
            rows, columns = viewport.get_visible_box(viewport.shape)
            crop = np.ascontiguousarray(self.image.frame.pixels[rows, columns][::step, ::step])
            _set_layer_data(self.detail, crop, np.array([step, step]), (rows.start, columns.start))
        _set_visible(self.detail, bool(needed))


def _set_visible(layer: Image, visible: bool) -> None:
    # napari rebuilds its scene on every assignment, changed or not.
    if layer.visible != visible:
        layer.visible = visible


def _set_layer_data(layer: Image, pixels: UInt8Array, scale: np.ndarray, corner: tuple[int, int]) -> None:
    translate = corner + (scale - 1) / 2
    if not (np.array_equal(layer.scale, scale) and np.array_equal(layer.translate, translate)):
        layer.scale, layer.translate = scale, translate
    layer.data = pixels
