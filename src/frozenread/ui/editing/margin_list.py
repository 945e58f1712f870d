"""The list of an image's margins, each with its name, its finding and buttons to show or remove it."""

from collections.abc import Callable, Sequence

from qtpy.QtGui import QAction, QPixmap
from qtpy.QtWidgets import QLabel, QLineEdit, QWidget

from frozenread.frames.geometry import Box
from frozenread.labels.annotation import Annotation
from frozenread.labels.margin import Finding, MarginDistance
from frozenread.labels.margin_lines import MAX_NAME_LENGTH, Color, Margin
from frozenread.ui.dialogs.forms import run_or_report
from frozenread.ui.editing.line_drawing import MARGIN_COLOR
from frozenread.ui.services import AppServices
from frozenread.ui.viewer.drawing import to_qcolor
from frozenread.ui.widgets.controls import (
    make_column,
    make_icon,
    make_label,
    make_row,
    make_tool_button,
    set_role,
    show_text,
)

_ROLES = {Finding.TOUCHING: "danger", Finding.WITHIN_CUT_OFF: "danger", Finding.CLEAR: None}
_SWATCH_PT = 12
_CONTEXT_PX = 60
"""The image pixels that are shown around a distance line."""


def make_swatch(ink_color: Color | None) -> QLabel:
    """Return a small square of `ink_color`, or of the margin line's colour if it is None."""
    pixmap, swatch = QPixmap(_SWATCH_PT, _SWATCH_PT), QLabel()
    pixmap.fill(to_qcolor(ink_color or MARGIN_COLOR))
    swatch.setPixmap(pixmap)
    # The border keeps black ink visible in the dark theme.
    swatch.setStyleSheet("QLabel { border: 1px solid gray; }")
    swatch.setFixedSize(_SWATCH_PT + 2, _SWATCH_PT + 2)
    return swatch


class MarginRow(QWidget):
    """One `margin` of one `annotation`. A changed margin gets a new row."""

    def __init__(self, services: AppServices, annotation: Annotation, margin: Margin) -> None:
        super().__init__()
        self._services, self._annotation, self._margin = services, annotation, margin
        self._distance: MarginDistance | None = None
        self.name = QLineEdit(margin.name, maxLength=MAX_NAME_LENGTH)
        self.name.setToolTip("The margin's name in the report, such as “parenchymal” or “hilar”")
        # The focused box would consume the tools' shortcuts.
        self.name.returnPressed.connect(services.labels_pane.canvas.setFocus)
        self.name.editingFinished.connect(self._rename_margin)
        self.show_button = self._create_button("mdi6.crosshairs-gps", "Show the closest cancer", self._show_closest)
        self.remove_button = self._create_button("mdi6.close", "Remove this margin", self._remove_margin)
        self.finding = make_label()
        header = make_row(make_swatch(margin.ink_color), self.name, self.show_button, self.remove_button, gap=3)
        self.setLayout(make_column(header, self.finding, gap=2))

    def show_distance(self, distance: MarginDistance | None, placeholder: str) -> None:
        """Show the finding of `distance`, or `placeholder` if it is None."""
        self._distance = distance
        self.finding.setText(distance.sentence if distance else placeholder)
        set_role(self.finding, _ROLES.get(distance.finding, "warning") if distance else "muted")
        self.show_button.setEnabled(bool(distance and distance.shortest))
        for widget in (self.name, self.remove_button):
            widget.setEnabled(not self._annotation.lock_reason)

    def _create_button(self, icon: str, tooltip: str, callback: Callable[[], None]) -> QWidget:
        action = QAction(make_icon(icon), tooltip, self)
        action.triggered.connect(lambda: run_or_report(self._services, callback))
        return make_tool_button(action)

    def _rename_margin(self) -> None:
        name = self.name.text()
        # On success this row is replaced; on failure it must show the stored name again.
        self.name.setText(self._margin.name)
        if name != self._margin.name and self._margin in self._annotation.margins:
            run_or_report(self._services, lambda: self._annotation.rename_margin(self._margin, name))

    def _remove_margin(self) -> None:
        self._annotation.replace_margin(self._margin, [])

    def _show_closest(self) -> None:
        if self._distance and self._distance.shortest:
            box = Box.from_points(self._distance.shortest, _CONTEXT_PX)
            field = self._services.state.field
            self._services.camera.center_on_box(box, field.downsample if field else 1)


class MarginList(QWidget):
    """A `MarginRow` for each margin of the current annotation."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self._shown_key: object = None
        self.rows: list[MarginRow] = []
        self.headline = make_label()
        """The most concerning finding, if its row is not the first and so may be scrolled out of view."""
        self._layout = make_column(self.headline)
        self.setLayout(self._layout)

    def show_margins(
        self, annotation: Annotation | None, distances: Sequence[MarginDistance], placeholder: str
    ) -> None:
        """Show the margins of `annotation` with their `distances`, and `placeholder` for one that has none."""
        margins = annotation.margins if annotation else ()
        if (annotation, margins) != self._shown_key:
            self._shown_key, previous_rows = (annotation, margins), self.rows
            self.rows = [MarginRow(self._services, annotation, margin) for margin in margins] if annotation else []
            for row in self.rows:
                self._layout.addWidget(row)
            # Last, because hiding a focused name box commits its text, which calls this method again.
            for row in previous_rows:
                row.hide()
                row.deleteLater()
            if (annotation, margins) != self._shown_key:
                return
        distances_by_name = {distance.name: distance for distance in distances}
        for row, margin in zip(self.rows, margins, strict=True):
            row.show_distance(distances_by_name.get(margin.name), placeholder)
        worst = min(distances, key=lambda distance: distance.sort_key, default=None)
        if worst and worst is not distances[0] and worst.finding is not Finding.CLEAR:
            show_text(self.headline, f"{worst.name}: {worst.sentence}")
            set_role(self.headline, _ROLES.get(worst.finding, "warning"))
        else:
            show_text(self.headline, None)
        self.setVisible(bool(margins))
