"""The editing toolbar and the commands of the Edit menu."""

from collections.abc import Callable, Sequence
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QAction, QActionGroup
from qtpy.QtWidgets import QComboBox, QMenu, QSlider, QWidget

from frozenread.frames.geometry import Region
from frozenread.labels.annotation import Annotation, Review
from frozenread.labels.editor import BRUSHES, Editor, Tool
from frozenread.labels.superpixels import Method
from frozenread.ui.commands import format_shortcut
from frozenread.ui.editing.canvas import LabelsCanvas
from frozenread.ui.services import AppServices
from frozenread.ui.widgets.controls import make_label, make_row, make_tool_button

_SHAPE_HINT = "Drag round it, or click its corners and press Enter"
_TOOLS = {
    Tool.MOVE: ("Move", "V", "hand-back-right-outline", "Drag to move; with any tool, the right button does too"),
    Tool.BRUSH: ("Brush", "B", "brush", "Drag to label cancer; hold Shift to erase"),
    Tool.ERASER: ("Eraser", "E", "eraser", "Drag to remove labels"),
    Tool.POLYGON: ("Polygon", "P", "vector-polygon", f"Label a region. {_SHAPE_HINT}; Shift erases"),
    Tool.FILL: ("Fill", "G", "format-color-fill", "Click inside a closed outline to label it; Shift erases"),
    Tool.SUPERPIXELS: ("Superpixels", "S", "hexagon-multiple-outline", "Click or drag to label them; Shift erases"),
    Tool.UNASSESSABLE: ("Not assessable", "U", "texture-box", f"Mark a region. {_SHAPE_HINT}; Shift erases"),
    Tool.ACCEPT: ("Accept a focus", "A", "check-circle-outline", "Click a focus to make it yours"),
    Tool.REJECT: ("Reject a focus", "R", "close-circle-outline", "Click a focus to remove it"),
    Tool.RULER: ("Ruler", "L", "ruler", "Drag from end to end; Shift-click removes one"),
    Tool.MARGIN: (
        "Margin",
        "K",
        "vector-polyline",
        "Drag along the edge, or correct a margin; Shift erases",
    ),
}
_REVIEW_HINT = "Yellow foci are the map's: accept or reject them"
_CONFIRM_HINT = "Edits are no review: finish with Accept labels"
_SIZES_PX = 4, 6, 8, 12, 16, 24, 32, 40, 56, 80, 112, 160, 224
_MIN_SUPERPIXEL_SIZE_INDEX = _SIZES_PX.index(16)


class EditingTools(QWidget):
    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self.canvas = LabelsCanvas(services, self)
        self._update_context()
        self._add_history_commands()
        self._add_tool_commands()
        self._add_review_commands()
        self._add_shape_commands()
        self.size_slider = QSlider(Qt.Orientation.Horizontal)
        self.size_slider.setMaximum(len(_SIZES_PX) - 1)
        self.size_slider.setPageStep(1)
        self.size_slider.setFixedWidth(80)
        self.size_slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.size_slider.setToolTip("The size of the brush, the eraser or the superpixels ([ and ])")
        self.size_slider.valueChanged.connect(self._set_tool_size)
        self.method_box = QComboBox()
        self.method_box.addItems(list(Method))
        self.method_box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.method_box.setToolTip("How superpixels are found")
        self.method_box.currentTextChanged.connect(self._choose_method)
        confirm = make_tool_button(self.confirm, text=True)
        tools = map(make_tool_button, self.tools.values())
        others = map(make_tool_button, (self.undo, self.redo, self.differences, self.accept_map))
        size = make_row(make_label("Size", "muted", wrap=False), self.size_slider, self.method_box)
        self.setLayout(make_row(make_row(*tools, gap=1), size, None, make_row(*others, confirm, gap=1), gap=6))
        self.canvas.changed.connect(self._update_state)
        services.state.changed.connect(self._update_state)
        services.settings.events.research.connect(self._choose_method)
        self._choose_method()

    def _add_edit_command(
        self,
        title: str,
        keys: Sequence[str],
        edit: Callable[[Editor], object],
        icon: str | None = None,
        tooltip: str = "",
        *,
        menu: str = "Edit/review",
        condition: str | None = None,
    ) -> QAction:
        """Declare a command that applies `edit`, and is enabled while the labels are editable and `condition` holds."""
        return self._services.commands.add_command(
            title,
            partial(self.canvas.apply_edit, edit),
            keys,
            icon and f"mdi6.{icon}",
            tooltip,
            category="Labels",
            menu=menu,
            enablement=f"can_edit_labels and {condition}" if condition else "can_edit_labels",
        )

    def _add_history_commands(self) -> None:
        add = partial(self._add_edit_command, menu="Edit/history")
        self.undo = add("Undo", "Ctrl+Z", Editor.undo, "undo", condition="can_undo")
        self.redo = add(
            "Redo", ("Ctrl+Y", "Ctrl+Shift+Z"), lambda editor: editor.annotation.redo(), "redo", condition="can_redo"
        )

    def _add_tool_commands(self) -> None:
        self.tools: dict[Tool, QAction] = {}
        commands, group = self._services.commands, QActionGroup(self)
        commands.add_submenu(QMenu("Tool", self), "Edit/review")
        add = partial(commands.add_command, category="Tools")
        for tool, (text, key, icon, hint) in _TOOLS.items():
            choose = partial(self._choose_tool, tool)
            self.tools[tool] = add(
                text, choose, key, f"mdi6.{icon}", f"{text}. {hint}", menu="Tool/tools", checkable=True
            )
            group.addAction(self.tools[tool])
        for text, key, step in (("Smaller size", "[", -1), ("Larger size", "]", 1)):
            add(text, partial(self._step_size, step), key, menu="Tool/options")
        add("Click mid-pane", self.canvas.click_center, ".", menu="Tool/options")

    def _add_review_commands(self) -> None:
        add = partial(self._add_edit_command, condition="has_map and has_selected_deposit")
        self.decisions = [
            add("Accept this deposit", "Y", partial(self._decide_deposit, Annotation.accept_deposit), "check"),
            add("Reject this deposit", "J", partial(self._decide_deposit, Annotation.reject_deposit), "close"),
        ]
        for action, verb in zip(self.decisions, ("Accept", "Reject"), strict=True):
            action.setIconText(f"{verb} ({format_shortcut(action)})")
        self.confirm = self._add_edit_command(
            "Accept labels",
            "Ctrl+Return",
            lambda editor: editor.annotation.confirm_review(),
            "check-bold",
            "Make the labels yours as they stand: your edits, and the foci of the map that are left",
            condition="can_confirm_review",
        )
        self.accept_map = self._add_edit_command(
            "Accept the whole map",
            "Ctrl+Shift+Return",
            lambda editor: editor.annotation.accept_map(),
            "check-all",
            "Accept the whole map as your labels, in place of your edits",
            condition="has_map",
        )
        self._add_edit_command("Clear the labels", "Ctrl+Delete", lambda editor: editor.annotation.clear_labels())
        self._add_edit_command("Clear the hatching", "Shift+U", lambda editor: editor.annotation.clear_unassessed())
        self._add_edit_command("Remove the margins", "Shift+K", lambda editor: editor.annotation.set_margins([]))
        self._add_edit_command("Remove the rulers", "Shift+L", lambda editor: editor.annotation.set_rulers([]))
        tip = "Show where your labels and the map differ"
        self.differences = self._services.commands.add_command(
            "Differences from the map",
            self._show_differences,
            "D",
            "mdi6.compare",
            tip,
            category="Labels",
            menu="Edit/review",
            enablement="has_map",
            checkable=True,
        )

    def _add_shape_commands(self) -> None:
        """Add commands that are enabled only while a shape is unfinished, which leaves Enter and Esc to forms."""
        add = partial(self._add_edit_command, menu="Edit/draft", condition="has_unfinished_shape")
        finish_shape = add("Finish the shape", ("Return", "Enter"), Editor.finish_shape)
        add("Drop the shape", "Escape", Editor.cancel_shape)
        self._services.state.is_drafting = finish_shape.isEnabled

    def _choose_tool(self, tool: Tool, _: bool) -> None:
        self.canvas.select_tool(tool)

    def _choose_method(self) -> None:
        research = self._services.settings.research
        self.method_box.setVisible(research)
        self.canvas.method = Method(self.method_box.currentText()) if research else Method.SLIC
        self.canvas.update_state()

    def _step_size(self, step: int) -> None:
        self.size_slider.setValue(self.size_slider.value() + step)

    def _set_tool_size(self, size_index: int) -> None:
        if self.canvas.tool is Tool.SUPERPIXELS:
            self.canvas.superpixel_px = _SIZES_PX[max(size_index, _MIN_SUPERPIXEL_SIZE_INDEX)]
        else:
            self.canvas.brush_px = _SIZES_PX[size_index]
        self.canvas.update_state()

    def _show_differences(self, is_checked: bool) -> None:
        self.canvas.differences = is_checked
        self.canvas.update_state()

    def _decide_deposit(self, decide: Callable[[Annotation, Region], None], editor: Editor) -> None:
        reading, deposit = self._services.state.reading, self._services.state.selected_deposit
        if reading and deposit:
            decide(editor.annotation, reading.get_deposit_region(reading.deposits.index(deposit)))

    def _update_context(self) -> None:
        state, editor = self._services.state, self.canvas.editor
        annotation = editor.annotation if editor else None
        # Empty labels are a valid answer from a blinded reader, but a mistake while the map is still pending.
        has_labels = annotation and (annotation.review is not Review.EMPTY or state.is_concealed(state.field))
        self._services.commands.update_context(
            can_edit_labels=bool(annotation and not annotation.lock_reason),
            can_undo=bool(editor and editor.can_undo),
            can_redo=bool(annotation and annotation.can_redo),
            can_confirm_review=bool(annotation and has_labels and not annotation.reviewed),
            has_map=bool(annotation and annotation.map),
            has_unfinished_shape=bool(editor and editor.vertices),
        )

    def _update_state(self) -> None:
        self._update_context()
        canvas = self.canvas
        annotation = canvas.editor.annotation if canvas.editor else None
        self.tools[canvas.tool].setChecked(True)
        size_px = canvas.superpixel_px if canvas.tool is Tool.SUPERPIXELS else canvas.brush_px
        self.size_slider.setValue(_SIZES_PX.index(size_px))
        self.size_slider.setEnabled(canvas.tool in (*BRUSHES, Tool.SUPERPIXELS))

        pane, review = self._services.labels_pane, annotation.review if annotation else Review.EMPTY
        annotator = self._services.state.annotator
        pane.title.setText(
            pane.fontMetrics().elidedText(f"Labels of {annotator}", Qt.TextElideMode.ElideRight, 240)
            if annotator
            else review
        )
        if canvas.tool is not Tool.MOVE:
            pane.set_note(_TOOLS[canvas.tool][3])
        elif annotation and annotation.tiled.unreviewed:
            pane.set_note(_REVIEW_HINT)
        else:
            pane.set_note(_CONFIRM_HINT if review is Review.PARTLY else "")
