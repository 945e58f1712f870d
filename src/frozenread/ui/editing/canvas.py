"""Forwards mouse events on the labels pane to the editor of the current annotation, and draws that annotation."""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from qtpy.QtCore import QEvent, QObject, QPointF, Qt, Signal
from qtpy.QtGui import QMouseEvent, QPainter

from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Point
from frozenread.labels.annotation import Annotation
from frozenread.labels.editor import Editor, Tool
from frozenread.labels.superpixels import Method, Superpixels, find_superpixels
from frozenread.ui.editing.label_drawing import LabelsImage
from frozenread.ui.editing.line_drawing import draw_tool, to_frame
from frozenread.ui.services import AppServices
from frozenread.ui.viewer.drawing import Viewport


class LabelsCanvas(QObject):
    changed = Signal()
    """Emitted when the tool, the annotation or the unfinished shape changes."""

    def __init__(self, services: AppServices, parent: QObject) -> None:
        super().__init__(parent)
        self.tool = Tool.MOVE
        """The default tool does not edit, so an accidental click changes nothing."""
        self.editor: Editor | None = None
        self.brush_px = 24
        self.superpixel_px = 40
        self.method = Method.SLIC
        self.differences = False
        self._services, self._pane = services, services.labels_pane
        self._image = LabelsImage()
        self._unfinished_shapes: WeakKeyDictionary[Annotation, tuple[Tool, list[Point]]] = WeakKeyDictionary()
        self._pointer: QPointF | None = None
        self._superpixel_request: object = None
        self._pane.drawings.append(self._draw_overlay)
        self._pane.canvas.setMouseTracking(True)
        self._pane.canvas.installEventFilter(self)
        services.state.image_changed.connect(self._bind_annotation)

    def select_tool(self, tool: Tool) -> None:
        self.tool = tool
        self.apply_edit(lambda editor: editor.select_tool(tool))

    def apply_edit(self, callback: Callable[[Editor], object]) -> None:
        """Call `callback` with the current editor, if any, and show a `FrozenReadError` as a notification."""
        if self.editor and self._pane.isVisible() and (viewport := self._pane.viewport):
            self.editor.zoom, self.editor.brush_px = viewport.zoom, self.brush_px
            try:
                callback(self.editor)
            except FrozenReadError as error:
                self._services.show_notification(str(error))
        self.update_state()

    def click_center(self) -> None:
        """Simulate a click at the centre of the pane, for keyboard use."""
        if viewport := self._pane.viewport:
            self._pointer, center = None, to_frame(viewport, viewport.screen.center())
            self.apply_edit(lambda editor: editor.handle_press(center))
            self.apply_edit(lambda editor: editor.handle_release(center))

    def update_state(self) -> None:
        """Update the pane after a change to a public attribute."""
        is_move_tool = self.tool is Tool.MOVE
        self._pane.canvas.setCursor(Qt.CursorShape.OpenHandCursor if is_move_tool else Qt.CursorShape.CrossCursor)
        if self.editor:
            self.editor.brush_px = self.brush_px
        self._request_superpixels()
        self._pane.redraw()
        self.changed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._pointer = None
            self._pane.redraw()
        if not isinstance(event, QMouseEvent) or self.tool is Tool.MOVE or not (viewport := self._pane.viewport):
            return False
        previous, self._pointer = self._pointer, event.position()
        point, left = to_frame(viewport, self._pointer), Qt.MouseButton.LeftButton
        if event.type() == QEvent.Type.MouseMove:
            if event.buttons() & left:
                self.apply_edit(lambda editor: editor.handle_drag(point))
            elif event.buttons() and previous is not None:
                moved = previous - self._pointer
                self._services.camera.pan_by(moved.x() / viewport.screen.width(), moved.y() / viewport.screen.height())
            self._pane.redraw()
        elif event.button() == left:
            self.apply_edit(partial(self._handle_click, event, point))
        return True

    def _handle_click(self, event: QMouseEvent, point: Point, editor: Editor) -> None:
        remove = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if event.type() == QEvent.Type.MouseButtonRelease:
            editor.handle_release(point)
        elif event.type() == QEvent.Type.MouseButtonPress:
            self._pane.canvas.setFocus()
            editor.handle_press(point, remove=remove)
        else:
            editor.handle_double_click(point, remove=remove)

    def _bind_annotation(self) -> None:
        annotation = self._services.state.annotation
        if self.editor and self.editor.annotation is annotation:
            return
        if self.editor:
            self.editor.annotation.shown_changed.disconnect(self.update_state)
            # An image can arrive without a user action, so an unfinished shape is kept until its image is shown again.
            self._unfinished_shapes[self.editor.annotation] = self.editor.tool, self.editor.cancel_shape()
        self.editor = None
        if annotation:
            tool, vertices = self._unfinished_shapes.pop(annotation, (self.tool, []))
            self.tool = tool if vertices else self.tool
            self.editor = Editor(annotation, self.tool)
            self.editor.vertices = vertices
            annotation.shown_changed.connect(self.update_state)
        self.update_state()

    def _request_superpixels(self) -> None:
        editor, frame, size, method = self.editor, self._services.state.frame, self.superpixel_px, self.method
        request = editor, size, method
        if self.tool is not Tool.SUPERPIXELS or not editor or not frame or request == self._superpixel_request:
            return
        self._superpixel_request = request
        editor.set_superpixels(None)

        def is_still_requested() -> bool:
            """Return True also for an image that is no longer shown, if its editor has queued clicks."""
            return request == self._superpixel_request or (editor is not self.editor and editor.has_pending_clicks)

        def apply_superpixels(superpixels: Superpixels | None) -> None:
            if superpixels and is_still_requested():
                editor.set_superpixels(superpixels)
                self.update_state()

        self._services.tasks.start_job(
            lambda _: find_superpixels(frame.pixels, size, method) if is_still_requested() else None,
            apply_superpixels,
            pool_name="superpixels",
            title="Finding superpixels",
        )

    def _draw_overlay(self, painter: QPainter, viewport: Viewport) -> None:
        editor, frame = self.editor, self._services.state.frame
        if editor and frame:
            reference = editor.annotation.map if self.differences else None
            superpixels = editor.superpixels if self.tool is Tool.SUPERPIXELS else None
            self._image.paint(painter, viewport, editor.annotation.tiled, reference, superpixels)
            draw_tool(painter, viewport, editor, self._pointer, frame.um_per_px)
