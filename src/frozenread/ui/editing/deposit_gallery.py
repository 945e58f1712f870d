"""The gallery of the current reading's deposits, with their grades and review states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qtpy.QtCore import QRect, QSize, Qt
from qtpy.QtGui import QAction, QColor, QIcon, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box, Region
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.labels.annotation import Decision, get_decision
from frozenread.labels.measurements import format_size
from frozenread.labels.raster import TiledLabels
from frozenread.reading.deposits import Deposit
from frozenread.reading.grading import Grade
from frozenread.reading.result import Reading, Verdict
from frozenread.rendering.overlay import USER_LABEL_COLOR
from frozenread.session.tasks import Job
from frozenread.typing import ProgressCallback, UInt8Array
from frozenread.ui.editing.canvas import LabelsCanvas
from frozenread.ui.services import AppServices
from frozenread.ui.verdict.card import BADGES, POSSIBLE, UNREAD
from frozenread.ui.viewer.drawing import to_qcolor
from frozenread.ui.widgets.controls import make_card, make_column, make_label, make_row, make_tool_button
from frozenread.ui.widgets.qimage import convert_array_to_qimage

THUMBNAIL_PT = 76
_THUMBNAIL_PX = 2 * THUMBNAIL_PT
_CONTEXT_FACTOR = 1.3
"""The side of a thumbnail's area as a multiple of the deposit's longer side."""
_MIN_CONTEXT_PX = 80
_BAND_PX = 34
"""The height of the band that names a thumbnail's grade or decision."""
_GRADE_BADGES = {Grade.LIKELY: BADGES[Verdict.SUSPICIOUS], Grade.POSSIBLE: POSSIBLE}


@dataclass(frozen=True, eq=False)
class _Entry:
    """What does not change with the labels: a deposit's pixels in the map, and its RGB thumbnail."""

    region: Region
    thumbnail: UInt8Array


class DepositGallery(QWidget):
    """Most suspicious first. Thumbnails and decisions are computed in a worker thread."""

    def __init__(self, services: AppServices, canvas: LabelsCanvas, actions: Sequence[QAction]) -> None:
        """`actions` decide the selected deposit, and `canvas` signals each change of the labels."""
        super().__init__()
        self._services = services
        self._reading: Reading | None = None
        self._labels: TiledLabels | None = None
        self._entries: list[_Entry] = []
        self._job: Job | None = None
        self.decisions: list[Decision] = []
        """One for each deposit, once they have been computed."""
        self.summary = make_label(role="small", wrap=False)
        self.items = QListWidget()
        self.items.setViewMode(QListWidget.ViewMode.IconMode)
        self.items.setMovement(QListWidget.Movement.Static)
        self.items.setWrapping(False)
        self.items.setIconSize(QSize(THUMBNAIL_PT, THUMBNAIL_PT))
        self.items.setFrameShape(QListWidget.Shape.NoFrame)
        self.items.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # With the focus, it would consume letters for its keyboard search and the arrows that change the image.
        self.items.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._item_size = QSize(THUMBNAIL_PT + 8, THUMBNAIL_PT + self.fontMetrics().height() + 10)
        self.items.setFixedHeight(self._item_size.height() + 10)
        self.items.itemPressed.connect(self._select_deposit)
        heading = make_row(make_label("Deposits", "heading", wrap=False), None, self.summary)
        buttons = make_row(*(make_tool_button(action, text=True) for action in actions), None, gap=2)
        self.setLayout(make_column(make_card(heading, self.items, buttons)))
        services.state.changed.connect(self._update_state)
        services.state.deposit_changed.connect(self._show_selection)
        canvas.changed.connect(self._update_state)
        self.hide()

    def _update_state(self) -> None:
        state = self._services.state
        reading = state.reading if state.reading and state.reading.deposits else None
        # Labels that are not derived from this reading, as during a sensitivity preview, decide nothing about it.
        is_current = reading and state.field and reading is state.field.reading and state.annotation
        labels = state.annotation.tiled if is_current and state.annotation and state.annotation.map else None
        if reading is self._reading and labels is self._labels:
            return
        if reading is not self._reading:
            self._reading, self._entries, self.decisions = reading, [], []
            self._create_items(reading.deposits if reading else ())
        self._labels = labels
        if self._job:
            self._job.cancelled = True
        if reading and state.frame:
            self._start_job(reading, state.frame, labels)

    def _create_items(self, deposits: Sequence[Deposit]) -> None:
        self.items.clear()
        for deposit in deposits:
            item = QListWidgetItem(f"{format_size(deposit.diameter_mm)} mm" if deposit.diameter_mm else "", self.items)
            item.setSizeHint(self._item_size)
            item.setToolTip(f"{deposit.grade.capitalize()} cancer. Click to show it; N goes to the next")
        self.summary.clear()
        self.setVisible(bool(deposits))
        self._show_selection()

    def _start_job(self, reading: Reading, frame: Frame, labels: TiledLabels | None) -> None:
        # Only the worker appends to it, so a cancelled job's entries are kept for the next.
        entries = self._entries

        def compute_decisions(progress: ProgressCallback) -> list[Decision]:
            decisions = []
            for index in range(len(reading.deposits)):
                progress(index / len(reading.deposits))
                if index == len(entries):
                    region = reading.get_deposit_region(index)
                    entries.append(_Entry(region, _crop_thumbnail(frame, region.box)))
                decisions.append(get_decision(labels, entries[index].region) if labels else Decision.UNDECIDED)
            return decisions

        def show_result(decisions: list[Decision]) -> None:
            if not job.cancelled:
                self._show_decisions(reading.deposits, decisions)

        def report_failure(error: FrozenReadError) -> None:
            if not isinstance(error, CancelledError):
                self._services.report_error(error)

        job = self._job = self._services.tasks.start_job(
            compute_decisions, show_result, report_failure, pool_name="deposits"
        )

    def _show_decisions(self, deposits: Sequence[Deposit], decisions: list[Decision]) -> None:
        for index, decision in enumerate(decisions):
            if self.decisions[index : index + 1] != [decision]:
                icon = _make_icon(self._entries[index].thumbnail, deposits[index].grade, decision)
                self.items.item(index).setIcon(icon)
        self.decisions = decisions
        undecided_count = decisions.count(Decision.UNDECIDED)
        self.summary.setText(f"{undecided_count} of {len(decisions)} to decide" if undecided_count else "all decided")

    def _select_deposit(self, item: QListWidgetItem) -> None:
        if self._reading:
            self._services.state.select_deposit(self._reading.deposits[self.items.row(item)])

    def _show_selection(self) -> None:
        deposits, focus = self._reading.deposits if self._reading else (), self._services.state.selected_deposit
        self.items.setCurrentRow(next((index for index, deposit in enumerate(deposits) if deposit is focus), -1))


def _crop_thumbnail(frame: Frame, box: Box) -> UInt8Array:
    """Return the pixels of `frame` in a square around `box`, resized to `_THUMBNAIL_PX`."""
    shape = np.array(frame.shape)
    size = np.minimum(round(max(_CONTEXT_FACTOR * max(box.shape), _MIN_CONTEXT_PX)), shape)
    corner = (np.add(box[:2], box[2:]) - size) // 2
    top, left = corner.clip(0, shape - size).tolist()
    pixels = frame.pixels[top : top + size[0], left : left + size[1]]
    return resize_image(pixels, scale_shape((size[0], size[1]), _THUMBNAIL_PX / size.max()))


def _make_icon(thumbnail: UInt8Array, grade: Grade, decision: Decision) -> QIcon:
    """Return `thumbnail` above a band that gives `decision`, or `grade` while it is undecided, in text and colour."""
    badge = UNREAD if decision is Decision.REJECTED else _GRADE_BADGES[grade]
    background, foreground = QColor(badge.background), QColor(badge.foreground)
    if decision is Decision.ACCEPTED:
        background, foreground = to_qcolor(USER_LABEL_COLOR), QColor("black")
    pixmap = QPixmap(_THUMBNAIL_PX, _THUMBNAIL_PX)
    pixmap.fill(QColor("white"))
    with QPainter(pixmap) as painter:
        height, width = thumbnail.shape[:2]
        painter.setOpacity(0.35 if decision is Decision.REJECTED else 1)
        painter.drawImage(
            (_THUMBNAIL_PX - width) // 2, (_THUMBNAIL_PX - height) // 2, convert_array_to_qimage(thumbnail)
        )
        painter.setOpacity(1)
        band = QRect(0, _THUMBNAIL_PX - _BAND_PX, _THUMBNAIL_PX, _BAND_PX)
        painter.fillRect(band, background)
        font = painter.font()
        font.setPixelSize(round(0.7 * _BAND_PX))
        font.setBold(True)
        painter.setFont(font)
        painter.setPen(QPen(foreground))
        painter.drawText(band, Qt.AlignmentFlag.AlignCenter, grade if decision is Decision.UNDECIDED else decision)
    icon = QIcon(pixmap)
    # Qt would tint the selected thumbnail, which changes the stain's colours.
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon
