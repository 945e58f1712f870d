"""One camera for both panes."""

from functools import partial

from frozenread.frames.geometry import Box
from frozenread.ui.viewer.pane import Pane

FOCUS_FRACTION = 0.6
"""How much of the pane a focus fills when it is visited, which leaves its surroundings in view."""
MAX_FOCUS_ZOOM = 2.0
"""The largest zoom at which a small focus is visited; beyond it, pixels show and structure does not."""
ZOOM_RANGE = (0.5, 40.0)
"""The minimum, as a fraction of the zoom that fits the frame; and the maximum, in screen points for each pixel."""


class LinkedCamera:
    def __init__(self, first: Pane, second: Pane) -> None:
        self._panes = first, second
        self._camera = first.viewer.scene.camera
        self._is_copying = False
        self._is_fitted = True
        for leader, follower in ((first, second), (second, first)):
            follow = partial(self._copy_camera, leader, follower)
            leader.viewer.scene.camera.events.zoom.connect(follow)
            leader.viewer.scene.camera.events.center.connect(follow)
            leader.resized.connect(self._restore_fit)
            leader.viewer.mouse_wheel_callbacks.append(self._disable_fit)

    @property
    def _pane(self) -> Pane:
        return self._panes[self._panes[0].isHidden()]

    def fit_image(self) -> None:
        """Show the whole frame, and keep it so when the window changes size."""
        if viewport := self._pane.viewport:
            height, width = viewport.shape
            self._set_view((width - 1) / 2, (height - 1) / 2, self._compute_fit_zoom(width, height))
        self._is_fitted = True

    def center_on_box(self, box: Box, downsample: int = 1) -> None:
        """Zoom to `box`. A slide has detail up to the zoom `downsample`, the reduction of its working grid."""
        if viewport := self._pane.viewport:
            height, width = box.shape
            fit_zoom = self._compute_fit_zoom(*viewport.shape[::-1])
            max_zoom = max(MAX_FOCUS_ZOOM, downsample)
            zoom = max(fit_zoom, min(max_zoom, FOCUS_FRACTION * self._compute_fit_zoom(width, height)))
            self._set_view(box.left + (width - 1) / 2, box.top + (height - 1) / 2, zoom)

    def center_on_point(self, x: float, y: float) -> None:
        """Move the frame's pixel (`x`, `y`) to the centre of the panes, at the current zoom."""
        self._set_view(x, y, self._camera.zoom)

    def zoom_by(self, factor: float) -> None:
        if viewport := self._pane.viewport:
            min_zoom = ZOOM_RANGE[0] * self._compute_fit_zoom(*viewport.shape[::-1])
            y, x = self._camera.center[-2:]
            self._set_view(x, y, min(max(self._camera.zoom * factor, min_zoom), ZOOM_RANGE[1]))

    def pan_by(self, right: float, down: float) -> None:
        """Move the view by `right` and `down`, in fractions of the pane's size."""
        canvas, zoom = self._pane.canvas, self._camera.zoom
        y, x = self._camera.center[-2:]
        self._set_view(x + right * canvas.width() / zoom, y + down * canvas.height() / zoom, zoom)

    def _compute_fit_zoom(self, width: float, height: float) -> float:
        return min(self._pane.canvas.width() / width, self._pane.canvas.height() / height)

    def _set_view(self, x: float, y: float, zoom: float) -> None:
        self._camera.zoom, self._camera.center = zoom, (0, y, x)
        self._is_fitted = False

    def _disable_fit(self, *_: object) -> None:
        self._is_fitted = False

    def _restore_fit(self) -> None:
        if self._is_fitted:
            self.fit_image()

    def _copy_camera(self, leader: Pane, follower: Pane, _: object) -> None:
        if self._is_copying:
            return
        self._is_copying = True
        try:
            source, target = leader.viewer.scene.camera, follower.viewer.scene.camera
            target.zoom, target.center = source.zoom, source.center
        finally:
            self._is_copying = False
