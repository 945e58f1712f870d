"""The objects that every panel of a window shares, wired together."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QApplication, QMainWindow, QWidget

from frozenread import paths
from frozenread.cases.image import PATHOLOGIST, CaseImage
from frozenread.cases.slides import MissingSlideError
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.reading.reader import Reader
from frozenread.session.image_loader import ImageLoader
from frozenread.session.scheduler import ReadingScheduler
from frozenread.session.slide_detail import SlideDetailLoader
from frozenread.session.tasks import ErrorCallback, Job, TaskRunner, to_displayable_error
from frozenread.session.viewer_state import ViewerState
from frozenread.session.workspace import Workspace
from frozenread.settings import Settings
from frozenread.typing import ProgressCallback
from frozenread.ui.commands import CommandRegistry
from frozenread.ui.viewer.camera import LinkedCamera
from frozenread.ui.viewer.pane import Pane

ReaderFactory = Callable[[Path | None], Reader]


def make_cpu_reader(model_directory: Path | None) -> Reader:
    """Load the model in `model_directory` on the CPU, which is fast. The scheduler then looks for a GPU."""
    return Reader(model_directory, "cpu")


class AppServices(QObject):
    """The state, commands, background work, panes and notifications of one window.

    Attributes
    ----------
    workspace : Workspace
        The open cases and the current image.
    state : ViewerState
        What is displayed.
    commands : CommandRegistry
        The commands, with their menus, keys and enablement.
    tasks, scheduler, loader, slide_detail
        Background jobs in general, readings, the opening of images, and the visible part of a slide.
    """

    notified = Signal(str, bool)
    """With a message for the user, and whether it is an error."""
    panes_replaced = Signal(object)
    """With the argument of `replace_panes`."""
    closing = Signal()
    _callback_posted = Signal(object)

    def __init__(self, window: QMainWindow, workspace: Workspace, settings: Settings) -> None:
        super().__init__(window)
        self.window, self.workspace, self.settings = window, workspace, settings
        self._callback_posted.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)
        self.tasks = TaskRunner(self.report_error, self._callback_posted.emit)
        self.scheduler = ReadingScheduler(workspace, self.tasks)
        self.state = ViewerState(workspace, settings)
        self.loader = ImageLoader(
            workspace,
            self.state,
            self.tasks,
            is_mouse_pressed=lambda: bool(QApplication.mouseButtons()),
            is_dialog_open=lambda: QApplication.activeModalWidget() is not None,
        )
        self.slide_detail = SlideDetailLoader(self.state, self.tasks)
        self.commands = CommandRegistry(window)
        self.map_pane, self.labels_pane = Pane("Second reader", self.state), Pane("Your labels", self.state)
        self.camera = LinkedCamera(self.map_pane, self.labels_pane)

        workspace.cut_off_mm = settings.margin_cut_off_mm
        settings.events.margin_cut_off_mm.connect_setattr(workspace, "cut_off_mm", maxargs=1)
        settings.events.connect(self._save_settings)
        self.scheduler.failed.connect(self.report_error)
        self.scheduler.gpu_failed.connect(lambda message: self.show_notification(message, error=True))
        self.slide_detail.failed.connect(
            lambda error: self.show_notification(str(error), not isinstance(error, MissingSlideError))
        )
        self.loader.failed.connect(self.report_error)
        self.loader.deferred.connect(self.show_notification)
        self.loader.opened.connect(lambda: self.replace_panes(None))
        self.state.deposit_changed.connect(self._center_on_deposit)
        # The previous annotator's viewport would reveal a deposit.
        self.state.annotator_changed.connect(self.camera.fit_image)
        for signal in (self.state.changed, self.state.deposit_changed, workspace.changed, settings.events.research):
            signal.connect(self._update_command_context)
        self._update_command_context()

    @property
    def model_directory(self) -> Path:
        return Path(self.settings.model_directory or paths.MODEL)

    @property
    def is_reading_from_active_model(self) -> bool:
        reader, reading = self.scheduler.reader, self.state.reading
        return bool(reader and reading and reading.provenance.model_hash == reader.model.hash)

    def load_model(self, make_reader: ReaderFactory) -> None:
        """Switch to the model that the settings name, which `make_reader` loads."""
        self.scheduler.load_reader(partial(make_reader, self.model_directory))

    def add_frame(self, frame: Frame) -> CaseImage:
        """Add `frame` to the receiving case, and display it."""
        return self.workspace.add_field(frame, self.workspace.get_manual_destination())

    def go_to_worst_deposit(self, field: CaseImage) -> None:
        """Display `field` at its worst deposit, if its part is on screen and no other image is being edited."""
        fields = self.workspace.list_fields()
        if field not in fields:
            return
        if field is not self.workspace.current and self.loader.is_editing:
            number = fields.index(field) + 1
            self.show_notification(f"Look at frame {number}: the second reader differs from your call.", error=True)
        else:
            self.state.show_worst_deposit(field)

    def replace_panes(self, widget: QWidget | None) -> None:
        """Display `widget` instead of the two panes, or with None restore them."""
        self.panes_replaced.emit(widget)

    def show_notification(self, text: str, error: bool = False) -> None:
        """Show `text` in the banner. With `error` it stays until it is dismissed."""
        self.notified.emit(text, error)

    def report_error(self, error: BaseException) -> None:
        """Show the user's message for `error` in the banner."""
        self.show_notification(str(to_displayable_error(error)), not isinstance(error, CancelledError))

    def run_task[T](
        self, work: Callable[[], T], done: Callable[[T], object] | None = None, failed: ErrorCallback | None = None
    ) -> Job:
        """Run short `work` in a worker thread, then `done` or `failed`. Without `failed`, errors go to the banner."""
        return self.tasks.start_job(lambda _: work(), done, failed, pool_name="short", threads=3)

    def run_long_task[T](
        self,
        title: str,
        work: Callable[[ProgressCallback], T],
        done: Callable[[T], object] | None = None,
        failed: ErrorCallback | None = None,
    ) -> Job:
        """Run `work`, `done` and `failed` as `run_task` does, with `title`, progress and Cancel in the status bar."""
        return self.tasks.start_job(work, done, failed, pool_name="long", title=title, threads=2)

    def _run_callback(self, callback: Callable[[], None]) -> None:
        callback()

    def _center_on_deposit(self) -> None:
        if self.state.field and (deposit := self.state.selected_deposit):
            box = Box(deposit.y, deposit.x, deposit.y + deposit.height, deposit.x + deposit.width)
            self.camera.center_on_box(box, self.state.field.downsample)

    def _update_command_context(self) -> None:
        state, open_case = self.state, self.workspace.open_case
        self.commands.update_context(
            is_pathologist=state.annotator == PATHOLOGIST,
            is_research=self.settings.research,
            has_case=open_case is not None,
            is_case_editable=open_case is not None and not open_case.case.frozen,
            has_field=state.field is not None,
            has_slide=state.field is not None and state.field.record.slide is not None,
            has_reading=state.reading is not None,
            has_deposits=bool(state.reading and state.reading.deposits),
            has_selected_deposit=state.selected_deposit is not None,
        )

    def _save_settings(self) -> None:
        try:
            self.settings.save()
        except FrozenReadError as error:
            self.report_error(error)
