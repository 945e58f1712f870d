"""The images of the displayed part, each with its thumbnail and verdict."""

from functools import cache, partial

import qtawesome
from qtpy.QtCore import QModelIndex, QPersistentModelIndex, QRect, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen
from qtpy.QtWidgets import QListWidget, QStyledItemDelegate, QStyleOptionViewItem

from frozenread.cases.image import CaseImage
from frozenread.ui.services import AppServices
from frozenread.ui.verdict.card import HIDDEN, READING, UNREAD, Badge, make_verdict_badge
from frozenread.ui.widgets.controls import escape_tooltip
from frozenread.ui.widgets.qimage import convert_array_to_qimage

WIDTH = 150
TILE = QSize(WIDTH - 10, 124)
BADGE_HEIGHT = 22


def get_image_badge(services: AppServices, field: CaseImage) -> Badge:
    if services.state.is_concealed(field):
        return HIDDEN
    if field.reading:
        return make_verdict_badge(field.reading)
    return READING if services.scheduler.is_pending(field) else UNREAD


class ThumbnailList(QListWidget):
    """One thumbnail and verdict badge for each image of the displayed part. A click makes that image current."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._services = services
        self.fields: list[CaseImage] = []
        self.setObjectName("strip")
        self.setAccessibleName("Frames")
        self.setToolTip("The frames of this part")
        self.setItemDelegate(_TileDelegate(self, services))
        self.setUniformItemSizes(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        # The keys step through the frames from anywhere, and a list with the focus would take letters as a search.
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.currentRowChanged.connect(self._select_row)
        self.clicked.connect(lambda index: self._select_row(index.row()))
        add = partial(services.commands.add_command, category="Frames", menu="View/frames")
        add("Previous frame", partial(self.step_image, -1), "PgUp")
        add("Next frame", partial(self.step_image, 1), "PgDown")
        services.workspace.changed.connect(self._update_items)
        services.workspace.field_changed.connect(self._update_badges)
        services.state.changed.connect(self._update_badges)
        services.scheduler.changed.connect(self._update_badges)
        self._update_items()

    def step_image(self, offset: int) -> None:
        self._select_row(self.currentRow() + offset)

    def _select_row(self, row: int) -> None:
        if 0 <= row < len(self.fields):
            self._services.replace_panes(None)
            self._services.workspace.show_field(self.fields[row])

    def _update_items(self) -> None:
        workspace = self._services.workspace
        fields = workspace.list_fields()
        self.blockSignals(True)
        if fields[: len(self.fields)] != self.fields:
            self.clear()
        self.fields = fields
        for field in fields[self.count() :]:
            self.addItem(field.name)
            self.item(self.count() - 1).setToolTip(escape_tooltip(field.name))
        self.setCurrentRow(fields.index(workspace.current) if workspace.current else -1)
        self.blockSignals(False)
        self._update_badges()

    def _update_badges(self) -> None:
        # No other widget shows a verdict that the strip does not. A call made after it would not be unaided,
        # unless all it said was that the pixel size is missing.
        for field in self.fields:
            has_result = field.reading and field.reading.read_um_per_px
            has_preview = self._services.scheduler.get_partial_map(field) is not None
            if (has_result or has_preview) and not self._services.state.is_concealed(field):
                field.mark_seen()
        self.viewport().update()


class _TileDelegate(QStyledItemDelegate):
    def __init__(self, strip: ThumbnailList, services: AppServices) -> None:
        super().__init__(strip)
        self._strip, self._services = strip, services

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return TILE

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        field = self._strip.fields[index.row()]
        badge = get_image_badge(self._services, field)
        tile = option.rect.adjusted(4, 4, -4, -4)
        image, label = tile.adjusted(0, 0, 0, -BADGE_HEIGHT), tile.adjusted(0, tile.height() - BADGE_HEIGHT, 0, 0)
        height, width = field.thumbnail.shape[:2]
        fitted = QRect(image.topLeft(), QSize(width, height).scaled(image.size(), Qt.AspectRatioMode.KeepAspectRatio))
        fitted.moveCenter(image.center())
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        painter.fillRect(image, option.palette.base())
        painter.drawImage(fitted, convert_array_to_qimage(field.thumbnail))
        painter.fillRect(label, QColor(badge.background))
        _get_badge_icon(badge).paint(painter, QRect(label.left() + 4, label.top() + 4, 14, 14))
        painter.setPen(QColor(badge.foreground))
        painter.drawText(label.adjusted(22, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, badge.word)
        title = f" {index.row() + 1}{' · synthetic' * field.record.synthetic} "
        background = painter.boundingRect(image, Qt.AlignmentFlag.AlignTop, title)
        painter.fillRect(background, QColor(0, 0, 0, 190))
        painter.setPen(QColor("white"))
        painter.drawText(background, Qt.AlignmentFlag.AlignTop, title)
        if field is self._services.workspace.current:
            painter.setPen(QPen(option.palette.highlight(), 3))
            painter.drawRoundedRect(QRectF(tile).adjusted(-2, -2, 2, 2), 3, 3)
        painter.restore()


@cache
def _get_badge_icon(badge: Badge) -> QIcon:
    return QIcon(qtawesome.icon(badge.icon, color=badge.foreground))
