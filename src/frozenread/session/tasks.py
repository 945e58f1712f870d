"""Background jobs whose callbacks run on the main thread."""

import logging
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from psygnal import Signal

from frozenread.errors import CancelledError, FrozenReadError, to_user_error
from frozenread.typing import ProgressCallback

ErrorCallback = Callable[[FrozenReadError], object]
Dispatcher = Callable[[Callable[[], None]], object]
"""Queues a call for a later iteration of the main thread's event loop. It must be thread-safe."""

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    """Handle of a running or queued job. Set `cancelled` to stop it at its next progress report."""

    title: str | None
    """The text in the status bar, or None for a job that is not displayed."""
    fraction: float = 0
    cancelled: bool = False

    def report_progress(self, fraction: float) -> None:
        """Record `fraction` (0 to 1), or raise `CancelledError` if the job was cancelled."""
        if self.cancelled:
            raise CancelledError("Cancelled.")
        self.fraction = fraction


class TaskRunner:
    """Run jobs in named thread pools. The pools are independent, so that a long export never delays a reading.

    Parameters
    ----------
    on_error : ErrorCallback
        Receives the errors of jobs that have no error callback, and of callbacks.
    dispatch : Dispatcher
        Delivers callbacks to the main thread.
    """

    changed = Signal()
    """A job was added to or removed from `jobs`."""

    def __init__(self, on_error: ErrorCallback, dispatch: Dispatcher) -> None:
        self.jobs: list[Job] = []
        self._on_error, self._dispatch = on_error, dispatch
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self._is_closed = False

    def start_job[T](
        self,
        work: Callable[[ProgressCallback], T],
        done: Callable[[T], object] | None = None,
        failed: ErrorCallback | None = None,
        *,
        pool_name: str,
        title: str | None = None,
        threads: int = 1,
    ) -> Job:
        """Run `work` in a thread pool, and then `done` or `failed` on the main thread.

        Parameters
        ----------
        work : callable
            Receives a progress callback, which raises `CancelledError` after cancellation.
        done, failed : callable, optional
            Receive the result, or the error (`CancelledError` included).
        pool_name : str
            Jobs of one pool start in submission order.
        title : str, optional
            Displays the job in the status bar, with its progress and a Cancel button.
        threads : int
            The size of the pool, if this call creates it.
        """
        job = Job(title)
        if not self._is_closed:
            if pool_name not in self._pools:
                self._pools[pool_name] = ThreadPoolExecutor(threads, pool_name)
            self.jobs.append(job)
            self._pools[pool_name].submit(self._run_job, job, work, done, failed or self._on_error)
            self.changed.emit()
        return job

    def post_to_main_thread(self, callback: Callable[[], object]) -> None:
        """Queue `callback` for the main thread. This method is thread-safe."""
        if not self._is_closed:
            self._dispatch(partial(self._run_callback, callback))

    def close(self) -> None:
        """Cancel all jobs and discard their pending callbacks."""
        self._is_closed = True
        for job in self.jobs:
            job.cancelled = True
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    def _run_job[T](
        self, job: Job, work: Callable[[ProgressCallback], T], done: Callable[[T], object] | None, failed: ErrorCallback
    ) -> None:
        try:
            job.report_progress(0)
            result = work(job.report_progress)
        except Exception as error:
            self.post_to_main_thread(partial(self._finish_job, job, failed, to_displayable_error(error)))
        else:
            self.post_to_main_thread(partial(self._finish_job, job, done, result))

    def _finish_job(self, job: Job, callback: Callable[[Any], object] | None, value: object) -> None:
        try:
            if callback:
                callback(value)
        finally:
            self.jobs.remove(job)
            self.changed.emit()

    def _run_callback(self, callback: Callable[[], object]) -> None:
        if self._is_closed:
            return
        try:
            callback()
        except FrozenReadError as error:
            self._on_error(error)


def to_displayable_error(error: BaseException) -> FrozenReadError:
    """Convert `error` to a message for the user.

    An unexpected error is logged with its traceback but without its text, which may identify a patient.
    """
    if user_error := to_user_error(error):
        return user_error
    _log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return FrozenReadError(f"That step failed unexpectedly ({type(error).__name__}). The details are in the log.")
