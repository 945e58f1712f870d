"""Background loading of the visible part of a slide, in more detail than its working grid has."""

from dataclasses import dataclass
from functools import partial

from psygnal import Signal

from frozenread.cases.slides import SlideReference
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.formats.slides.reader import Slide
from frozenread.frames.geometry import Box
from frozenread.session.tasks import Job, TaskRunner
from frozenread.session.viewer_state import ViewerState
from frozenread.typing import ProgressCallback, UInt8Array

POOL_NAME = "slide detail"


@dataclass(frozen=True, eq=False)
class SlideDetail:
    """RGB `pixels` that span `box` of the working grid, with `factor` pixels a side for each of its pixels."""

    box: Box
    factor: int
    pixels: UInt8Array


class SlideDetailLoader:
    """Keep the displayed slide's file open, and read regions of it in one worker thread."""

    loaded = Signal(object)
    """With the `SlideDetail` of the latest request, only while its slide is still displayed."""
    failed = Signal(object)
    """With a `FrozenReadError`, such as `MissingSlideError`."""
    availability_changed = Signal()

    def __init__(self, state: ViewerState, tasks: TaskRunner) -> None:
        self._state, self._tasks = state, tasks
        self.is_missing = False
        """Whether the displayed slide's file could not be opened."""
        self._reference: SlideReference | None = None
        self._job: Job | None = None
        # Only the worker thread uses it, so it is never closed during a read.
        self._slide: Slide | None = None
        state.changed.connect(self._follow_image)

    def request_detail(self, box: Box, factor: int) -> None:
        """Load `box` of the working grid, enlarged by `factor` or to full resolution, in place of earlier requests."""
        self._cancel_request()
        if reference := self._reference:
            factor = min(factor, reference.downsample)
            if factor > 1 and not self.is_missing:
                read_detail = partial(self._read_detail, box, factor, reference.downsample / factor)
                job = self._job = self._tasks.start_job(
                    read_detail,
                    lambda detail: self.loaded.emit(detail) if detail and not job.cancelled else None,
                    lambda error: None if isinstance(error, CancelledError) else self.failed.emit(error),
                    pool_name=POOL_NAME,
                )

    def reopen_slide(self) -> None:
        """Open the displayed slide's file again, which may have returned to its path."""
        self._cancel_request()
        reference = self._reference = self._state.field.record.slide if self._state.field else None

        def on_failed(error: FrozenReadError) -> None:
            if reference is self._reference:
                self._set_missing(True)
                self.failed.emit(error)

        self._tasks.start_job(partial(self._switch_slide, reference), failed=on_failed, pool_name=POOL_NAME)
        self._set_missing(False)

    def _follow_image(self) -> None:
        if (self._state.field.record.slide if self._state.field else None) is not self._reference:
            self.reopen_slide()

    def _cancel_request(self) -> None:
        if self._job:
            self._job.cancelled = True

    def _set_missing(self, is_missing: bool) -> None:
        self.is_missing = is_missing
        self.availability_changed.emit()

    def _switch_slide(self, reference: SlideReference | None, _: ProgressCallback) -> None:
        previous, self._slide = self._slide, None
        if previous:
            previous.close()
        if reference and reference.downsample > 1:
            self._slide = reference.open_slide()

    def _read_detail(self, box: Box, factor: int, downsample: float, _: ProgressCallback) -> SlideDetail | None:
        if self._slide is None:
            return None
        return SlideDetail(box, factor, self._slide.read_region(box.scale(factor), downsample).pixels)
