"""Background loading of images: files into the workspace, and the current image's pixels into the viewer."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from psygnal import Signal

from frozenread.cases.image import PATHOLOGIST, CaseImage
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.formats.loader import is_image_file, load_frames
from frozenread.frames.formats.slides.reader import is_slide
from frozenread.frames.frame import Frame
from frozenread.session.tasks import Job, TaskRunner, to_displayable_error
from frozenread.session.viewer_state import OVERVIEW_PX, DisplayImage, ViewerState
from frozenread.session.workspace import UNASSIGNED, PartId, Workspace
from frozenread.typing import ProgressCallback

ImageProducer = Callable[[ProgressCallback], Iterable[Frame | CaseImage]]

UNFILED = "A new frame waits in the unfiled tray: no case was known to be receiving when it was saved."


class ImageLoader:
    """Add images to the workspace without changing the view under the user's hands.

    Parameters
    ----------
    workspace, state, tasks
        The window's workspace, viewer state and task runner.
    is_mouse_pressed, is_dialog_open : callable
        Report the input state that only the GUI toolkit knows.
    """

    failed = Signal(object)
    """With the `FrozenReadError` of an image that could not be loaded."""
    deferred = Signal(str)
    """With a message that says where a new image went, if it was not displayed."""
    opened = Signal()
    """An image that the user opened is now current."""

    def __init__(
        self,
        workspace: Workspace,
        state: ViewerState,
        tasks: TaskRunner,
        is_mouse_pressed: Callable[[], bool],
        is_dialog_open: Callable[[], bool],
    ) -> None:
        self._workspace, self._state, self._tasks = workspace, state, tasks
        self._is_mouse_pressed, self._is_dialog_open = is_mouse_pressed, is_dialog_open
        self._started_part_id: PartId = UNASSIGNED
        self._pixel_job: Job | None = None
        workspace.current_changed.connect(self.load_current)

    @property
    def is_editing(self) -> bool:
        """Whether the displayed image was edited since it was shown, or a stroke or shape is in progress."""
        return self._state.is_edited or self._state.is_drafting() or self._is_mouse_pressed()

    def load_current(self) -> None:
        """Display the workspace's current image, at once if it is small and in memory."""
        field, state = self._workspace.current, self._state
        if self._pixel_job:
            self._pixel_job.cancelled = True
        if field and field.pixels.in_memory and max(field.shape) <= OVERVIEW_PX:
            state.set_image(field, DisplayImage.from_frame(field.load_frame()))
            return
        state.set_image(None, None)

        def on_loaded(image: DisplayImage) -> None:
            if field is self._workspace.current and field is not state.field:
                state.set_image(field, image)

        def on_failed(error: FrozenReadError) -> None:
            if not isinstance(error, CancelledError):
                self.failed.emit(error)

        if field:
            self._pixel_job = self._tasks.start_job(
                lambda _: DisplayImage.from_frame(field.load_frame()), on_loaded, on_failed, pool_name="pixels"
            )

    def add_incoming_image(self, field: CaseImage, part_id: PartId) -> None:
        """Add `field`, which arrived without an action in this window, to the part `part_id`.

        It is displayed only if that part is on screen and the user is not working on the current image.
        """
        workspace = self._workspace
        is_busy = self.is_editing or self._is_dialog_open() or self._state.annotator != PATHOLOGIST
        self._add_field(field, part_id, show=not is_busy and workspace.resolve_part(part_id) == workspace.part_id)
        if field is not workspace.current:
            self._report_deferred(field)

    def open_incoming_slide(self, path: Path, part_id: PartId) -> None:
        """Load the slide at `path` in a worker thread, and pass it with `part_id` to `add_incoming_image`."""
        self._tasks.start_job(
            partial(CaseImage.from_slide, path, None),
            lambda field: self.add_incoming_image(field, part_id),
            pool_name="slide arrivals",
            title="Opening a slide",
        )

    def relink_slide(self, field: CaseImage, path: Path) -> None:
        """Link the slide `field` to the file at `path` if their fingerprints match, or else report the mismatch."""
        if reference := field.record.slide:
            self._tasks.start_job(lambda _: reference.relocate(path), field.relink_slide, pool_name="pixels")

    def open_paths(self, paths: Iterable[Path], um_per_px: float | None = None) -> None:
        """Open the files and directories `paths`, with `um_per_px` in place of their own pixel size if given.

        A file that fails is reported, and the others are still opened.
        """
        self.open_frames(partial(self._iterate_images, list(paths), um_per_px))

    def open_external(self, paths: Iterable[Path], um_per_px: float | None, *, is_startup: bool = False) -> None:
        """Open `paths` from the command line or from a second instance, as `open_paths` does.

        The user may not have seen which case is on screen, so the images join it only if it is also receiving, and
        are otherwise unassigned. Except with `is_startup`, they never replace the case or an edited image on screen.
        """
        workspace = self._workspace
        part_id = workspace.part_id if workspace.part_id == workspace.get_destination() else UNASSIGNED
        show = is_startup or (part_id == workspace.part_id and not self.is_editing)
        self._load_frames(partial(self._iterate_images, list(paths), um_per_px), part_id, show)

    def open_frames(self, produce_images: ImageProducer) -> None:
        """Run `produce_images` in a worker thread, add its frames to the part on screen now, and show the first."""
        self._load_frames(produce_images, self._workspace.part_id, show=True)

    def _load_frames(self, produce_images: ImageProducer, part_id: PartId, show: bool) -> None:
        workspace, action_count = self._workspace, self._state.action_count
        # In an empty workspace the case starts with the first valid frame, so that a bad file leaves no empty case.
        starts_case = not workspace.open_cases

        def add_field(field: CaseImage, is_first: bool) -> None:
            nonlocal part_id
            is_shown = is_first and show and self._state.is_idle_since(action_count)
            if is_first and starts_case:
                if is_shown and not workspace.open_cases:
                    with self._state.suspend_tracking():
                        self._started_part_id = workspace.get_manual_destination()
                # A case that the user started meanwhile may be another patient's.
                part_id = self._started_part_id if workspace.part_id == self._started_part_id else UNASSIGNED
            self._add_field(field, part_id, show=is_shown)
            if is_shown:
                self.opened.emit()
            elif is_first:
                self._report_deferred(field)

        def load_images(progress: ProgressCallback) -> None:
            for index, image in enumerate(produce_images(progress)):
                if index:
                    # Files load faster than they are saved, and pixels stay in memory until they are. A write
                    # error has its own banner.
                    with suppress(FrozenReadError):
                        workspace.flush()
                field = CaseImage.from_frame(image) if isinstance(image, Frame) else image
                self._tasks.post_to_main_thread(partial(add_field, field, index == 0))

        self._tasks.start_job(load_images, pool_name="opening", title="Opening")

    def _add_field(self, field: CaseImage, part_id: PartId, show: bool) -> None:
        with self._state.suspend_tracking():
            self._workspace.add_field(field, part_id, show=show)

    def _report_deferred(self, field: CaseImage) -> None:
        open_case = self._workspace.find_open_case(field.part_id)
        self.deferred.emit(f"A new frame waits in {open_case.case.title}." if open_case else UNFILED)

    def _iterate_images(
        self, paths: list[Path], um_per_px: float | None, progress: ProgressCallback
    ) -> Iterator[Frame | CaseImage]:
        files = [
            file
            for path in paths
            for file in (sorted(filter(is_image_file, path.iterdir())) if path.is_dir() else [path])
        ]
        if not files:
            raise FrozenReadError("That folder holds no pictures that FrozenRead can open.")

        def report_progress(index: int, fraction: float) -> None:
            progress((index + fraction) / len(files))

        for index, file in enumerate(files):
            report_progress(index, 0)
            try:
                if is_slide(file):
                    yield CaseImage.from_slide(file, um_per_px, partial(report_progress, index))
                else:
                    yield from load_frames(file, um_per_px, progress=partial(report_progress, index))
            except CancelledError:
                raise
            except Exception as error:
                self._tasks.post_to_main_thread(partial(self.failed.emit, to_displayable_error(error)))
