"""One annotator's labels, margins and rulers on one image, with undo history and serialization."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import accumulate, pairwise

from psygnal import Signal

from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Box, Line, Point, Region, find_connected_region
from frozenread.labels.margin import validate_margin
from frozenread.labels.margin_lines import DEFAULT_NAME, MAX_NAME_LENGTH, Color, Margin, make_unique_name, to_polyline
from frozenread.labels.raster import (
    CANCER,
    NOT_ASSESSED,
    NOT_CANCER,
    UNREVIEWED,
    Tile,
    TiledLabels,
    as_cancer,
    is_cancer,
)
from frozenread.typing import Shape, UInt8Array

FORMAT_VERSION = 3
"""Version 1 had no review state, and versions 1 and 2 had one unnamed margin: see `AnnotationSnapshot.from_bytes`."""


@dataclass(frozen=True)
class AnnotationSnapshot:
    """An immutable state of an annotation, which another thread may save or measure."""

    shape: Shape
    labels: TiledLabels | None = None
    """None until the user changes or accepts the labels."""
    margins: tuple[Margin, ...] = ()
    """The resection margins, with distinct names, in the order in which they were added."""
    rulers: tuple[Line, ...] = ()
    reviewed: bool = False
    """True once the user has accepted or imported `labels`. No edit sets it."""
    covered_map: TiledLabels | None = None
    """The union of the model's marks that `labels` were derived from or reviewed against."""
    covered_abstention: str | None = None
    """The identifier of the reading whose whole-field abstention was shown at the review, if it had one."""

    def get_reviewed_labels(self) -> UInt8Array | None:
        """Return the (H, W) labels, or None if they are not reviewed."""
        return self.labels.to_array() if self.labels and self.reviewed else None

    def to_bytes(self) -> bytes:
        """Serialize as one line of JSON, followed by the tiles of `labels` and of `covered_map`."""
        tiles = self.labels.tiles if self.labels else ()
        covered_tiles = self.covered_map.tiles if self.covered_map else ()
        header = {
            "version": FORMAT_VERSION,
            "shape": self.shape,
            "margins": [margin.to_summary() for margin in self.margins],
            "rulers": self.rulers,
            "tiles": [(len(tile.data), tile.unreviewed) for tile in tiles],
            "reviewed": self.reviewed,
            "covered_tiles": [(len(tile.data), tile.unreviewed) for tile in covered_tiles],
            "covered_doubt": self.covered_abstention,
        }
        return b"".join([json.dumps(header).encode(), b"\n", *(tile.data for tile in tiles + covered_tiles)])

    @classmethod
    def from_bytes(cls, encoded: bytes) -> AnnotationSnapshot:
        """Decode the output of `to_bytes`, of this or any earlier format version.

        Version 1 labels without an undecided focus were reported as the user's, and stay reviewed. The reading that
        they were made on was not stored, so their review covers none.
        """
        header_line, _, data = encoded.partition(b"\n")
        try:
            header = json.loads(header_line)
            if header["version"] > FORMAT_VERSION:
                raise FrozenReadError("These labels were saved by a newer FrozenRead; update it to open them.")
            entries = header["tiles"] + header.get("covered_tiles", [])
            ends = [0, *accumulate(size for size, _ in entries)]
            if ends[-1] != len(data):
                raise ValueError(f"the header declares {ends[-1]} bytes of tiles, but {len(data)} follow")
            spans = zip(pairwise(ends), entries, strict=True)
            tiles = tuple(Tile(data[start:end], unreviewed) for (start, end), (_, unreviewed) in spans)
            height, width = header["shape"]
            tile_count = len(header["tiles"])
            labels, covered_map = (
                TiledLabels((height, width), tile_group) if tile_group else None
                for tile_group in (tiles[:tile_count], tiles[tile_count:])
            )
            if header["version"] > 2:
                margins = tuple(map(Margin.from_summary, header["margins"]))
            else:
                margins = (Margin(DEFAULT_NAME, to_polyline(header["margin"])),) if header["margin"] else ()
            rulers = tuple(((x0, y0), (x1, y1)) for (x0, y0), (x1, y1) in header["rulers"])
            reviewed = header["reviewed"] if header["version"] > 1 else labels is not None and not labels.unreviewed
        except (ValueError, KeyError, TypeError) as error:
            raise FrozenReadError("The saved labels are damaged; restore the cases from a backup.") from error
        return cls((height, width), labels, margins, rulers, reviewed, covered_map, header.get("covered_doubt"))


class Review(StrEnum):
    """The review state of an annotation. Each value is the heading that the user sees."""

    EMPTY = "No labels yet"
    COPY = "Copy of the map, not reviewed"
    PARTLY = "Edited, not reviewed"
    OUTDATED = "Reviewed before this reading"
    REVIEWED = "Your labels"


class Decision(StrEnum):
    """The review state of one deposit of the map. It is derived from the labels, so undo and every tool affect it."""

    UNDECIDED = "undecided"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


def get_decision(labels: TiledLabels, region: Region) -> Decision:
    """Return what `labels`, as in `Annotation.tiled`, have made of the deposit whose pixels are `region`."""
    values = labels.to_array(region.box)[region.mask]
    if (values == UNREVIEWED).any():
        return Decision.UNDECIDED
    if (values == CANCER).any():
        return Decision.ACCEPTED
    return Decision.REJECTED if (values == NOT_CANCER).all() else Decision.UNDECIDED


class Annotation:
    """Editable labels, which mirror the model's map until the first edit. No later map modifies them.

    Marks of a later map beyond `AnnotationSnapshot.covered_map` are pending: they are shown and measured with the
    labels, and are merged into them only by the user's next edit or review.
    """

    changed = Signal()
    """Emitted when an edit, undo or redo changes the current snapshot, which then needs saving."""
    shown_changed = Signal()
    """Emitted after `changed`, and by `set_map`."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.map: TiledLabels | None = None
        self.field_abstention: str | None = None
        """The identifier of the reading on screen, if it cannot exclude cancer outside its marks."""
        self._uncovered_key: object = None
        self._uncovered_marks = TiledLabels.make_blank(shape)
        self._merged_key: object = None
        self._merged_labels = self._uncovered_marks
        self.lock_reason: str | None = None
        """The error message for every edit, undo and redo; None while the annotation is editable."""
        self.replacement: str | None = None
        """The case history's text for the latest change, if it replaced all labels; otherwise None."""
        self._history = [AnnotationSnapshot(shape)]
        self._history_index = 0
        self._gesture: object = None

    @classmethod
    def from_snapshot(cls, snapshot: AnnotationSnapshot) -> Annotation:
        annotation = cls(snapshot.shape)
        annotation._history = [snapshot]
        return annotation

    def take_snapshot(self) -> AnnotationSnapshot:
        return self._history[self._history_index]

    @property
    def tiled(self) -> TiledLabels:
        """The labels as shown and measured: pending marks are included, and unreviewed cancer is UNREVIEWED."""
        labels = self.take_snapshot().labels
        if labels is None or self.map is None:
            return labels or self.map or TiledLabels.make_blank(self.shape)
        if (key := (labels, self._find_uncovered_marks())) != self._merged_key:
            self._merged_key, self._merged_labels = key, labels.merge_with(key[1])
        return self._merged_labels

    def to_array(self) -> UInt8Array:
        """Return the (H, W) labels in the three label values, without pending marks. Check `reviewed` before use."""
        return as_cancer((self.take_snapshot().labels or self.tiled).to_array())

    @property
    def margins(self) -> tuple[Margin, ...]:
        return self.take_snapshot().margins

    @property
    def rulers(self) -> tuple[Line, ...]:
        return self.take_snapshot().rulers

    @property
    def reviewed(self) -> bool:
        """True if the user has reviewed the labels, and that review covers the present reading."""
        return self.review is Review.REVIEWED

    @property
    def review(self) -> Review:
        if self.take_snapshot().labels is None:
            return Review.EMPTY if self.map is None else Review.COPY
        if not self.take_snapshot().reviewed:
            return Review.PARTLY
        has_new_abstention = self.field_abstention not in (None, self.take_snapshot().covered_abstention)
        return Review.OUTDATED if has_new_abstention or self.has_pending_marks else Review.REVIEWED

    @property
    def has_pending_marks(self) -> bool:
        """True if the map marks cancer or unassessed area that the edited labels neither hold nor have rejected."""
        return self.take_snapshot().labels not in (None, self.tiled)

    def set_map(self, labels: UInt8Array | TiledLabels | None, field_abstention: str | None = None) -> None:
        """Set the model's map to the (H, W) `labels`, or withhold it with None.

        `TiledLabels.from_model_map` can convert `labels` beforehand on any thread. `field_abstention` identifies the
        reading if it cannot exclude cancer outside its marks.
        """
        if labels is not None:
            self._validate_shape(labels.shape)
        self.map = labels if labels is None or isinstance(labels, TiledLabels) else TiledLabels.from_model_map(labels)
        self.field_abstention = field_abstention
        self.shown_changed.emit()

    def paint_region(self, region: Region, value: int, *, gesture: object = None) -> None:
        """Set `region` to `value`. Successive calls with the same `gesture` token form one undo step."""
        painted = self.tiled.paint_region(region, value)
        # A stroke that changes no pixel, such as one outside the image, adds no history entry.
        if painted != self.tiled:
            amend = gesture is not None and gesture is self._gesture
            self._push_snapshot(self._replace_labels(painted), amend=amend)
            self._gesture = gesture

    def fill_region(self, point: Point, value: int) -> None:
        """Flood-fill with `value` from `point`. Background is 4-connected, so diagonal outlines contain the fill."""
        labels = self.tiled
        if (seed_value := labels.get_value(point)) is not None:
            self.paint_region(
                find_connected_region(
                    point, self.shape, lambda box: labels.to_array(box) == seed_value, diagonal=bool(seed_value)
                ),
                value,
            )

    def accept_focus(self, point: Point) -> bool:
        """Accept the focus at `point`, from the edited labels or else the map. Return False if there is none."""
        return self._label_focus(self.tiled, point, CANCER) or self._label_focus(self.map, point, CANCER)

    def reject_focus(self, point: Point) -> bool:
        """Remove the focus at `point`. Return False if there is none."""
        return self._label_focus(self.tiled, point, NOT_CANCER)

    def accept_deposit(self, region: Region) -> None:
        """Accept the cancer in `region`, a deposit of the map, as the user has corrected it.

        If none is left, as after a rejection, all of `region` becomes cancer again.
        """
        remaining = self._select_cancer(region)
        self.paint_region(remaining if remaining.mask.any() else region, CANCER)

    def reject_deposit(self, region: Region) -> None:
        """Remove the cancer in `region`, a deposit of the map. What the user marked as not assessed stays so."""
        self.paint_region(self._select_cancer(region), NOT_CANCER)

    def confirm_review(self) -> None:
        """Review the labels as they are shown: the edits, and every mark of the map that is left or pending."""
        self._record_review(self.tiled)

    def reject_pending_marks(self) -> None:
        """Review the labels against the present reading, and keep them without its pending marks."""
        self._record_review(self.take_snapshot().labels or self.tiled)

    def accept_map(self) -> None:
        """Replace the labels, including all edits, with the map, and mark them as reviewed."""
        if self.map is None:
            raise FrozenReadError("There is no map to accept on this frame.")
        snapshot = replace(self.take_snapshot(), labels=self.map.accept_unreviewed(), reviewed=True)
        snapshot = replace(snapshot, covered_map=self.map, covered_abstention=self.field_abstention)
        self._push_snapshot(snapshot, replacement="replaced by the map")

    def clear_labels(self) -> None:
        """Label everything as not cancer. The empty labels need a new review."""
        self._push_snapshot(
            replace(self._replace_labels(TiledLabels.make_blank(self.shape)), reviewed=False), replacement="cleared"
        )

    def clear_unassessed(self) -> None:
        """Label all unassessed area as not cancer, as one edit."""
        self.paint_region(Region(Box.from_shape(self.shape), self.tiled.to_array() == NOT_ASSESSED), NOT_CANCER)

    def set_labels(self, labels: UInt8Array, *, map_on_screen: bool = True) -> None:
        """Import the (H, W) `labels` as reviewed. The review covers the reading only if `map_on_screen`."""
        self._validate_shape(labels.shape)
        covered_map, abstention = (self.map, self.field_abstention) if map_on_screen else (None, None)
        snapshot = replace(self.take_snapshot(), labels=TiledLabels.from_array(labels), reviewed=True)
        self._push_snapshot(
            replace(snapshot, covered_map=covered_map, covered_abstention=abstention), replacement="imported"
        )

    def restore_snapshot(self, snapshot: AnnotationSnapshot) -> None:
        """Replace the labels, margins and rulers with those of an earlier `snapshot`, as one undoable edit."""
        self._validate_shape(snapshot.shape)
        self._push_snapshot(snapshot, replacement="restored")

    def add_margin(self, points: Sequence[Point], name: str = DEFAULT_NAME, ink_color: Color | None = None) -> None:
        """Add a margin through `points`, (x, y) in pixels. See `Margin` for `name` and `ink_color`."""
        self.set_margins([*self.margins, Margin(name, to_polyline(points), ink_color)])

    def replace_margin(self, margin: Margin, replacements: Sequence[Margin]) -> None:
        """Put `replacements` in the position of `margin`, or append them if it is not one of `margins`."""
        index = self.margins.index(margin) if margin in self.margins else len(self.margins)
        self.set_margins([*self.margins[:index], *replacements, *self.margins[index + 1 :]])

    def rename_margin(self, margin: Margin, name: str) -> None:
        """Give `margin` the `name`, which must be neither blank nor that of another margin."""
        name = " ".join(name.split())
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise FrozenReadError(f"A margin needs a name of up to {MAX_NAME_LENGTH} characters.")
        if make_unique_name(name, (other for other in self.margins if other != margin)) != name:
            raise FrozenReadError(f"Another margin is already called {name}.")
        self.replace_margin(margin, [replace(margin, name=name)])

    def set_margins(self, margins: Sequence[Margin]) -> None:
        """Replace all margins with `margins`, as one edit. A new margin whose name is taken gets a number."""
        result = [margin for margin in margins if margin in self.margins]
        for index, margin in enumerate(margins):
            if margin not in self.margins:
                validate_margin(margin.points, self.shape)
                result.insert(index, replace(margin, name=make_unique_name(margin.name, result)))
        self._push_snapshot(replace(self.take_snapshot(), margins=tuple(dict.fromkeys(result))))

    def set_rulers(self, rulers: Sequence[Line]) -> None:
        lines = tuple(((float(x0), float(y0)), (float(x1), float(y1))) for (x0, y0), (x1, y1) in rulers)
        self._push_snapshot(replace(self.take_snapshot(), rulers=lines))

    @property
    def can_undo(self) -> bool:
        return self._history_index > 0

    @property
    def can_redo(self) -> bool:
        return self._history_index < len(self._history) - 1

    def undo(self) -> None:
        self.check_unlocked()
        if self.can_undo:
            self._move_history_to(self._history_index - 1)

    def redo(self) -> None:
        self.check_unlocked()
        if self.can_redo:
            self._move_history_to(self._history_index + 1)

    def check_unlocked(self) -> None:
        if self.lock_reason:
            raise FrozenReadError(self.lock_reason)

    def _select_cancer(self, region: Region) -> Region:
        return Region(region.box, region.mask & is_cancer(self.tiled.to_array(region.box)))

    def _label_focus(self, source: TiledLabels | None, point: Point, value: int) -> bool:
        if source is None or source.get_value(point) not in (CANCER, UNREVIEWED):
            return False
        self.paint_region(
            find_connected_region(point, self.shape, lambda box: is_cancer(source.to_array(box)), diagonal=True), value
        )
        return True

    def _find_uncovered_marks(self) -> TiledLabels:
        """Return the map's marks that exceed the snapshot's `covered_map`; cached, since every stroke needs them."""
        blank = TiledLabels.make_blank(self.shape)
        if (key := (self.map or blank, self.take_snapshot().covered_map or blank)) != self._uncovered_key:
            self._uncovered_key, self._uncovered_marks = key, key[0].subtract_covered(key[1])
        return self._uncovered_marks

    def _replace_labels(self, labels: TiledLabels) -> AnnotationSnapshot:
        """Return the snapshot with `labels`, an edit of `tiled`. It stays reviewed only if the review is current."""
        snapshot = self.take_snapshot()
        covered_map = (
            snapshot.covered_map.merge_with(self._find_uncovered_marks()) if snapshot.covered_map else self.map
        )
        return replace(snapshot, labels=labels, covered_map=covered_map, reviewed=self.reviewed)

    def _record_review(self, labels: TiledLabels) -> None:
        snapshot = self._replace_labels(labels.accept_unreviewed())
        self._push_snapshot(
            replace(snapshot, reviewed=True, covered_abstention=self.field_abstention or snapshot.covered_abstention)
        )

    def _push_snapshot(
        self, snapshot: AnnotationSnapshot, *, amend: bool = False, replacement: str | None = None
    ) -> None:
        self.check_unlocked()
        if snapshot != self.take_snapshot():
            self._history[self._history_index if amend else self._history_index + 1 :] = [snapshot]
            self._move_history_to(len(self._history) - 1, replacement)

    def _move_history_to(self, index: int, replacement: str | None = None) -> None:
        self._history_index, self._gesture, self.replacement = index, None, replacement
        self.changed.emit()
        self.shown_changed.emit()

    def _validate_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            height, width = self.shape
            raise FrozenReadError(f"These labels are {shape[1]} x {shape[0]} pixels; the frame is {width} x {height}.")
