"""Scheduling of readings: which image of the workspace is read next, and with which model."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from psygnal import Signal

from frozenread.cases.image import CaseImage, ImageRecord
from frozenread.cases.slides import SlideReference
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.geometry import Box
from frozenread.inference.selection import DeviceSelector
from frozenread.labels.raster import NOT_ASSESSED, TiledLabels
from frozenread.reading.reader import Reader
from frozenread.reading.result import Reading
from frozenread.reading.section.pipeline import SectionUpdate
from frozenread.session.tasks import Job, TaskRunner, to_displayable_error
from frozenread.session.workspace import Workspace
from frozenread.typing import ProgressCallback, UInt8Array

FIELD_POOL, SLIDE_POOL = "reading", "slide reading"

_FailureKey = tuple[str, float | None, SlideReference | None]


@dataclass(eq=False)
class _ActiveReading:
    field: CaseImage
    record: ImageRecord
    """The field's record when the reading started."""
    reader_future: Future[Reader]
    job: Job = dataclasses.field(init=False)
    partial_map: UInt8Array | None = None

    @property
    def is_outdated(self) -> bool:
        return self.field.is_read_only or self.field.um_per_px != self.record.um_per_px


class ReadingScheduler:
    """Read each image that has no reading, one at a time: the current image, then its part, then the rest.

    Slides have their own queue, and their batches yield to a field's, so that a camera field never waits for one.
    A result is offered to the image that it was computed from, which rejects it if its pixel size has changed.
    """

    changed = Signal()
    reader_changed = Signal()
    """Another model is being loaded."""
    partial_map_changed = Signal()
    failed = Signal(object)
    """With the `FrozenReadError` of a reading."""
    gpu_failed = Signal(str)
    """With a message for the user. No reading is lost, since inference falls back to the CPU."""

    def __init__(self, workspace: Workspace, tasks: TaskRunner) -> None:
        self.reader: Reader | None = None
        """None while the model is loading, or if it failed to load."""
        self._workspace, self._tasks = workspace, tasks
        self._reader_future: Future[Reader] = Future()
        self._active: dict[str, _ActiveReading] = {}
        """By pool name."""
        self._visible: tuple[CaseImage, Box | None] | None = None
        self._requested_ids: set[str] = set()
        self._failures: dict[_FailureKey, str] = {}
        self._is_update_queued = False
        workspace.changed.connect(self._queue_update)
        workspace.field_changed.connect(self._queue_update)

    def load_reader(self, make_reader: Callable[[], Reader]) -> None:
        """Switch to the reader that `make_reader` returns. A reading in progress restarts with it."""
        future: Future[Reader] = Future()
        self._reader_future, self.reader = future, None
        self._failures.clear()

        def load_model(_: ProgressCallback) -> Reader:
            future.set_running_or_notify_cancel()
            try:
                future.set_result(make_reader())
            except Exception as error:
                future.set_exception(to_displayable_error(error))
            return future.result()

        def on_loaded(reader: Reader) -> None:
            if future is self._reader_future:
                self.reader = reader
                self._select_device(reader.device_selector)
                self.changed.emit()

        for active in self._active.values():
            active.job.cancelled = True
        self._tasks.start_job(load_model, on_loaded, pool_name=FIELD_POOL)
        self._queue_update()
        self.reader_changed.emit()
        self.changed.emit()

    def wait_for_reader(self) -> Reader:
        """Return the reader once it has loaded. This blocks, so call it from a worker thread."""
        return self._reader_future.result()

    def queue_field(self, field: CaseImage) -> None:
        """Read `field` again, even if it has a reading or its last reading failed."""
        self._failures.pop(_get_failure_key(field.record), None)
        self._requested_ids.add(field.id)
        self._queue_update()
        self.changed.emit()

    def get_failure(self, field: CaseImage) -> str | None:
        """Return why `field` could not be read at its current pixel size, or None."""
        return self._failures.get(_get_failure_key(field.record))

    def is_pending(self, field: CaseImage) -> bool:
        """Return whether `field` is being read or is waiting to be."""
        needs_reading = field.reading is None or field.id in self._requested_ids
        return needs_reading and not field.is_read_only and self.get_failure(field) is None

    def get_partial_map(self, field: CaseImage) -> UInt8Array | None:
        """Return the (H, W) labels of the slide `field` so far, in which unread area is not assessed, or None."""
        active = self._active.get(SLIDE_POOL)
        return active.partial_map if active and active.field is field and not active.is_outdated else None

    def set_visible_box(self, field: CaseImage, box: Box | None) -> None:
        """Read `box` of the slide `field`, in pixels of its working grid, before the rest of it."""
        self._visible = field, box

    def close(self) -> None:
        """Release the threads that wait for a model whose loading has not started."""
        self._reader_future.cancel()

    def _select_device(self, device_selector: DeviceSelector) -> None:
        """Look for a GPU in the background. The CPU reads meanwhile, so that no image waits for a driver."""

        def report_failure(message: str) -> None:
            self.gpu_failed.emit(message)
            self.changed.emit()

        device_selector.on_failure = lambda message: self._tasks.post_to_main_thread(partial(report_failure, message))
        self._tasks.start_job(
            lambda _: device_selector.select_device("auto"), lambda _: self.changed.emit(), pool_name="device"
        )

    def _queue_update(self) -> None:
        # Deferred, since the caller that adds an image may set its pixel size or reading right afterwards.
        if not self._is_update_queued:
            self._is_update_queued = True
            self._tasks.post_to_main_thread(self._update_schedule)

    def _update_schedule(self) -> None:
        self._is_update_queued = False
        for active in self._active.values():
            active.job.cancelled |= active.is_outdated
        workspace = self._workspace
        for field in (workspace.current, *workspace.list_fields(), *workspace.list_all_fields()):
            if field and _get_pool_name(field) not in self._active and self.is_pending(field):
                self._start_reading(field)

    def _start_reading(self, field: CaseImage) -> None:
        pool_name = _get_pool_name(field)
        active = self._active[pool_name] = _ActiveReading(field, field.record, self._reader_future)
        active.job = self._tasks.start_job(
            partial(self._read_image, active),
            partial(self._on_read, active),
            partial(self._on_failed, active),
            pool_name=pool_name,
            title="Reading the slide" if field.record.slide else "Reading the frame",
        )

    def _read_image(self, active: _ActiveReading, progress: ProgressCallback) -> tuple[Reading, TiledLabels]:
        reader, slide = active.reader_future.result(), active.record.slide
        if slide and slide.downsample > 1:
            reading = self._read_slide(reader, active, slide, progress)
        else:
            reading = reader.read(active.field.load_frame(), progress)
        return reading, TiledLabels.from_model_map(reading.labels())

    def _read_slide(
        self, reader: Reader, active: _ActiveReading, slide: SlideReference, progress: ProgressCallback
    ) -> Reading:
        def get_priority_box() -> Box | None:
            visible = self._visible
            return visible[1] if visible and visible[0] is active.field else None

        with slide.open_slide(active.record.source_um_per_px) as source:
            reading = reader.read(
                source,
                progress,
                on_update=lambda update: self._tasks.post_to_main_thread(partial(self._apply_update, active, update)),
                get_priority_box=get_priority_box,
                working_downsample=slide.downsample,
            )
        # A file that was overwritten meanwhile would put another slide's map on this one.
        slide.verify_file()
        # Dividing the pixel size by `downsample` and multiplying it again may change its last bit.
        return replace(reading.to_working_grid(), um_per_px=active.record.um_per_px)

    def _apply_update(self, active: _ActiveReading, update: SectionUpdate) -> None:
        is_first = active.partial_map is None
        if active.partial_map is None:
            active.partial_map = np.full(active.record.shape, NOT_ASSESSED, np.uint8)
        active.partial_map[update.box.slices] = update.labels
        (self.changed if is_first else self.partial_map_changed).emit()

    def _on_read(self, active: _ActiveReading, result: tuple[Reading, TiledLabels]) -> None:
        self._finish_reading(active)
        active.field.accept_reading(*result)
        self.changed.emit()

    def _on_failed(self, active: _ActiveReading, error: FrozenReadError) -> None:
        self._finish_reading(active)
        if active.reader_future is not self._reader_future:
            self._requested_ids.add(active.field.id)
        elif not active.is_outdated:
            is_cancelled = isinstance(error, CancelledError)
            self._failures[_get_failure_key(active.record)] = (
                "The reading was cancelled." if is_cancelled else str(error)
            )
            if not is_cancelled:
                self.failed.emit(error)
        self.changed.emit()

    def _finish_reading(self, active: _ActiveReading) -> None:
        del self._active[_get_pool_name(active.field)]
        self._requested_ids.discard(active.field.id)
        self._queue_update()


def _get_pool_name(field: CaseImage) -> str:
    return SLIDE_POOL if field.downsample > 1 else FIELD_POOL


def _get_failure_key(record: ImageRecord) -> _FailureKey:
    """Return the inputs whose change makes a failed reading worth repeating."""
    return record.id, record.um_per_px, record.slide
