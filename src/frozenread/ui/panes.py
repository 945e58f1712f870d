"""The map pane and the labels pane, with the commands for map styles, deposits and the camera."""

import math
from functools import partial

from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QActionGroup, QKeyEvent, QPainter
from qtpy.QtWidgets import QWidget

from frozenread.cases.image import CaseImage
from frozenread.frames.geometry import Box
from frozenread.labels.measurements import format_size
from frozenread.rendering.overlay import CANCER_COLOR
from frozenread.session.slide_detail import SlideDetail
from frozenread.session.viewer_state import DisplayImage
from frozenread.typing import UInt8Array
from frozenread.ui.services import AppServices
from frozenread.ui.viewer.drawing import Viewport, draw_caption, draw_labels
from frozenread.ui.viewer.map_drawing import PATCH_NOTE, MapStyle, draw_focus, draw_map
from frozenread.ui.viewer.navigator import Navigator
from frozenread.ui.widgets.controls import make_row, make_tool_button

CATEGORY = "Seeing"
ZOOM_STEP = 1.5
PAN_FRACTION = 0.25
BLANK_AFTER_MS = 120
"""While the next frame is fetched, the last one's bare tissue stays this long, so that the panes do not flash."""
PARTIAL_MAP_INTERVAL_MS = 200
PARTIAL_MAP_NOTE = "Still reading: hatched area is not assessed yet"
STYLES = {
    MapStyle.OUTLINE: ("mdi6.shape-outline", "Cancer is outlined; yellow hatching is doubt, grey is not assessed"),
    MapStyle.FILL: ("mdi6.shape", "Cancer is filled; grey hatching is not assessed"),
    MapStyle.PROBABILITY: ("mdi6.gradient-horizontal", "The probability of cancer"),
    MapStyle.DISAGREEMENT: ("mdi6.set-split", "Where the three views disagree"),
}


class Panes(QWidget):
    """The map pane beside the labels pane, with the map's drawing and a slide's detail and navigator."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self._panes = services.map_pane, services.labels_pane
        self._displayed_field: CaseImage | None = None
        self.map_style = MapStyle.OUTLINE
        self._view: tuple[int, DisplayImage] | None = None
        self.setLayout(make_row(*self._panes))
        self._blank_timer = QTimer(self, singleShot=True, interval=BLANK_AFTER_MS)
        self._blank_timer.timeout.connect(self._show_images)
        self._partial_map_timer = QTimer(self, singleShot=True, interval=PARTIAL_MAP_INTERVAL_MS)
        self._partial_map_timer.timeout.connect(self._update_map)
        self.navigators = [Navigator(pane, services.state, services.camera) for pane in self._panes]
        self.navigators[1].set_allowed(False)
        self._add_map_commands()
        self._add_camera_commands()
        self._add_enlarge_commands()
        services.map_pane.drawings.append(self._draw_map)
        for pane in self._panes:
            pane.drawings.append(self._draw_selection)
            pane.view_settled.connect(self._follow_viewport)
        services.slide_detail.loaded.connect(self._show_slide_detail)
        services.slide_detail.availability_changed.connect(self._follow_viewport)
        services.scheduler.partial_map_changed.connect(self._queue_map_update)
        services.scheduler.changed.connect(self._queue_map_update)
        services.state.image_changed.connect(self._on_image_changed)
        services.state.changed.connect(self._update_map)
        services.state.deposit_changed.connect(self._update_map)
        services.window.installEventFilter(self)
        self._update_map()

    def show_view(self, view: tuple[int, DisplayImage] | None, name: str = "") -> None:
        """Display `view` (its index and image) under the title `name` in the map pane. None restores the vote."""
        self._view = view
        self._services.map_pane.title.setText(name if view else "Second reader")
        self._show_images()

    def step_deposit(self, offset: int) -> None:
        """Select the deposit `offset` positions from the selected one. They are ordered by suspicion."""
        services = self._services
        if services.state.reading and (deposits := services.state.reading.deposits):
            index = (
                deposits.index(services.state.selected_deposit)
                if services.state.selected_deposit
                else (-1 if offset > 0 else 0)
            )
            services.state.select_deposit(deposits[(index + offset) % len(deposits)])

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        released = isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyRelease and not event.isAutoRepeat()
        # A key that is let go in another window must not leave the map hidden either.
        if released or event.type() == QEvent.Type.ActivationChange:
            self._services.state.set_overlays_hidden(False)
        return False

    def _add_map_commands(self) -> None:
        services = self._services
        add, header = partial(services.commands.add_command, category=CATEGORY), services.map_pane.header
        self._styles = QActionGroup(self)
        for key, (style, (icon, tip)) in enumerate(STYLES.items(), start=1):
            action = add(
                style,
                partial(self._set_style, style),
                str(key),
                icon,
                f"{style}. {tip}",
                menu="View/map",
                checkable=True,
            )
            action.setChecked(style is self.map_style)
            self._styles.addAction(action)
        add_step = partial(add, menu="View/deposits", enablement="has_deposits")
        steps = [
            add_step("Previous deposit", partial(self.step_deposit, -1), "Shift+N", "mdi6.chevron-left"),
            add_step(
                "Next deposit", partial(self.step_deposit, 1), "N", "mdi6.chevron-right", "Next deposit, worst first"
            ),
        ]
        self.hold = add("Bare tissue, while held", partial(services.state.set_overlays_hidden, True), "H")
        self.hold.setAutoRepeat(False)
        for actions in (self._styles.actions(), steps):
            header.addSpacing(4)
            for action in actions:
                header.addWidget(make_tool_button(action))

    def _add_camera_commands(self) -> None:
        services = self._services
        add, camera = partial(services.commands.add_command, category=CATEGORY), services.camera
        add_zoom = partial(add, menu="View/camera")
        fit = add_zoom("Whole frame", camera.fit_image, "0", "mdi6.fit-to-screen-outline")
        add_zoom("Zoom in", partial(camera.zoom_by, ZOOM_STEP), ("+", "="), "mdi6.magnify-plus-outline")
        add_zoom("Zoom out", partial(camera.zoom_by, 1 / ZOOM_STEP), "-", "mdi6.magnify-minus-outline")
        services.labels_pane.header.addWidget(make_tool_button(fit))
        for direction, right, down in (("Left", -1, 0), ("Right", 1, 0), ("Up", 0, -1), ("Down", 0, 1)):
            pan = partial(camera.pan_by, right * PAN_FRACTION, down * PAN_FRACTION)
            add(f"Move {direction.lower()}", pan, f"Shift+{direction}")

    def _add_enlarge_commands(self) -> None:
        services = self._services
        group = QActionGroup(self)
        group.setExclusionPolicy(QActionGroup.ExclusionPolicy.ExclusiveOptional)

        def update_visibility(_: bool) -> None:
            for action, other in zip(group.actions(), reversed(self._panes), strict=True):
                other.setHidden(action.isChecked())
            self.navigators[1].set_allowed(services.map_pane.isHidden())

        for pane, text, key in zip(self._panes, ("Map alone", "Labels alone"), ("F", "Shift+F"), strict=True):
            action = services.commands.add_command(
                text,
                update_visibility,
                key,
                "mdi6.arrow-expand",
                "Enlarge this pane",
                category=CATEGORY,
                menu="View/panes",
                checkable=True,
            )
            pane.header.addWidget(make_tool_button(group.addAction(action)))

    def _set_style(self, style: MapStyle, _: bool) -> None:
        self.map_style = style
        self._update_map()

    def _on_image_changed(self) -> None:
        if self._view:
            self.show_view(None)
        elif self._services.state.field is None and self._services.workspace.current:
            self._blank_timer.start()
        else:
            self._show_images()

    def _show_images(self) -> None:
        services = self._services
        self._blank_timer.stop()
        services.map_pane.show_image(self._view[1] if self._view else services.state.display_image)
        services.labels_pane.show_image(services.state.display_image)
        if services.state.field is not self._displayed_field:
            self._displayed_field = services.state.field
            services.camera.fit_image()

    def _follow_viewport(self) -> None:
        """Give the visible part of a slide priority for reading, and load it in detail."""
        services, field = self._services, self._services.state.field
        viewport = self._panes[self._panes[0].isHidden()].viewport
        if not (field and field is self._displayed_field and field.record.slide and viewport):
            return
        rows, columns = viewport.get_visible_box(field.shape)
        box = Box(rows.start, columns.start, rows.stop, columns.stop)
        services.scheduler.set_visible_box(field, None if box.shape == field.shape else box)
        factor = math.ceil(viewport.zoom * viewport.ratio)
        services.slide_detail.request_detail(box, factor)
        if factor <= 1:
            self._show_slide_detail(None)

    def _show_slide_detail(self, detail: SlideDetail | None) -> None:
        for pane in self._panes:
            pane.tissue.set_slide_detail(detail)

    def _queue_map_update(self) -> None:
        if not self._partial_map_timer.isActive():
            self._partial_map_timer.start()

    def _get_partial_map(self) -> UInt8Array | None:
        state = self._services.state
        if state.field is None or state.field.reading or state.is_concealed(state.field):
            return None
        return self._services.scheduler.get_partial_map(state.field)

    def _update_map(self) -> None:
        services = self._services
        hidden = services.state.field and services.state.is_concealed(services.state.field)
        by_patch = bool(services.state.reading and services.state.reading.by_patch)
        self._styles.setEnabled(not by_patch)
        note = PATCH_NOTE if by_patch else STYLES[self.map_style][1]
        if self._get_partial_map() is not None:
            note = PARTIAL_MAP_NOTE
        services.map_pane.set_note("The map is hidden" if hidden else note)
        for pane in self._panes:
            pane.redraw()

    def _draw_map(self, painter: QPainter, viewport: Viewport) -> None:
        frame = self._services.state.frame
        if (partial_map := self._get_partial_map()) is not None:
            draw_labels(painter, viewport, partial_map, CANCER_COLOR)
        elif reading := self._services.state.reading:
            draw_map(painter, viewport, reading, self.map_style, self._view[0] if self._view else None)
            if deposit := self._services.state.selected_deposit:
                size = "" if deposit.diameter_mm is None else f" · {format_size(deposit.diameter_mm)} mm"
                position = f"Deposit {reading.deposits.index(deposit) + 1} of {len(reading.deposits)}"
                corner = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignTop
                # Messages cover the foot of the pane, and the synthetic frame's mark has the first line.
                bounds = viewport.screen.adjusted(0, 26 if frame and frame.synthetic else 0, 0, 0)
                draw_caption(
                    painter,
                    f"{position}{size} · {deposit.grade} · probability {deposit.confidence:.0%}",
                    bounds,
                    corner,
                )

    def _draw_selection(self, painter: QPainter, viewport: Viewport) -> None:
        if self._services.state.selected_deposit:
            draw_focus(painter, viewport, self._services.state.selected_deposit)
