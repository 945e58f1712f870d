"""The background thread that writes to the store, and retries failed writes until they succeed."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from traceback import format_tb

from psygnal import Signal

from frozenread.cases.store.connection import (
    Connection,
    StoreUnavailableError,
    open_transaction,
    translate_errors,
    truncate_wal,
)
from frozenread.errors import FrozenReadError

BATCH_DELAY_S = 0.1
"""Changes within this delay, such as those of one brush stroke, share a transaction."""
RETRY_INTERVAL_S = 1.0


@dataclass(frozen=True, eq=False)
class Write:
    """One queued change. `apply` must capture only immutable values, and may run repeatedly until it is committed."""

    apply: Callable[[Connection], object]
    done: Callable[[], object] = lambda: None
    erases: bool = False
    """Whether it deletes data that must also be removed from the write-ahead log."""
    owner: str | None = None
    """The id of the case or image that it changes."""
    channel: str = ""
    """The part of `owner` that it changes. Writes with the same owner and channel reach the disk in order."""
    requires: Collection[Hashable] = ()
    """It waits while an earlier write has failed for any of these owners or (owner, channel) pairs."""


class _WriteFailedError(Exception):
    """The `apply` of `write` raised, for a reason that need not affect other writes."""

    def __init__(self, write: Write, message: str) -> None:
        self.write, self.message = write, message


class _Attempt:
    """The failures of one pass over the queues."""

    def __init__(self) -> None:
        self.failures: dict[Write, str] = {}

    def select_runnable(self, writes: dict[Hashable, Write]) -> Iterator[tuple[Hashable, Write]]:
        """Yield the `writes` that have not failed and do not depend on an earlier one that has."""
        blocked: set[Hashable] = set()
        for key, write in writes.items():
            resource = write.owner, write.channel
            if write in self.failures or resource in blocked or not blocked.isdisjoint(write.requires):
                if write.owner is not None:
                    blocked |= {write.owner, resource}
            else:
                yield key, write


class WriteQueue:
    """Commits all pending changes in one transaction, in the order in which they were first enqueued.

    A write that fails is excluded from the transaction and retried, together with the writes that depend on it.
    """

    changed = Signal()
    """Emitted on the writer thread when `error_message` changes or the queue becomes empty."""

    def __init__(self, path: Path, connect: Callable[[], Connection]) -> None:
        self.error_message: str | None = None
        """Why the last attempt failed."""
        self.batch_lock = threading.RLock()
        """Writes that are enqueued while this lock is held share a transaction."""
        self._path, self._connect = path, connect
        self._db: Connection | None = None
        self._changes: dict[Hashable, Write] = {}
        self._bulk: dict[Hashable, Write] = {}
        self._condition = threading.Condition(self.batch_lock)
        self._failure_count = self._waiter_count = 0
        self._stopping = self._needs_wal_truncation = self._has_new_work = False
        self._thread = threading.Thread(target=self._run_loop, name="autosave", daemon=True)
        self._thread.start()

    @property
    def is_saved(self) -> bool:
        """Whether every enqueued write has been committed."""
        with self._condition:
            return not self._changes and not self._bulk

    def enqueue_write(self, key: Hashable, write: Write, *, bulk: bool = False) -> None:
        """Enqueue `write`, replacing a pending one with the same `key`.

        A `bulk` write has its own transaction and a lower priority than other writes.
        """
        with self._condition:
            (self._bulk if bulk else self._changes)[key] = write
            self._has_new_work = True
            self._condition.notify_all()

    def flush_writes(self, owner: str | None = None) -> None:
        """Wait until all writes are committed, or raise FrozenReadError. With `owner`, only its writes must succeed."""
        with self._condition:
            # The current attempt may have started before the fault was fixed, so require two failures.
            failure_limit = self._failure_count + 2
            self._waiter_count += 1
            self._condition.notify_all()
            self._condition.wait_for(lambda: self.is_saved or self._failure_count >= failure_limit or self._stopping)
            self._waiter_count -= 1
            if any(owner in (None, write.owner) for write in (*self._changes.values(), *self._bulk.values())):
                raise FrozenReadError(self.error_message or "The case store has been closed.")

    def stop_thread(self) -> None:
        """Stop the thread and discard pending writes."""
        with self._condition:
            self._stopping = True
            self._condition.notify_all()
        self._thread.join()

    def _run_loop(self) -> None:
        while self._wait_for_work():
            previous = self.error_message
            self._attempt_writes()
            if self.error_message != previous or self.is_saved:
                self.changed.emit()
        self._close_connection()

    def _wait_for_work(self) -> bool:
        with self._condition:
            self._condition.wait_for(lambda: self._stopping or not self.is_saved)
            if self.error_message:
                self._condition.wait_for(
                    lambda: self._stopping or self._waiter_count or self._has_new_work, RETRY_INTERVAL_S
                )
            delay_s = 0 if self._bulk and not self.error_message else BATCH_DELAY_S
            self._condition.wait_for(lambda: self._stopping or self._waiter_count, delay_s)
            return not self._stopping

    def _attempt_writes(self) -> None:
        """Commit the runnable changes in one transaction, then the first bulk write that succeeds."""
        with self._condition:
            changes, bulk, self._has_new_work = dict(self._changes), dict(self._bulk), False
        attempt = _Attempt()
        try:
            self._commit_runnable(attempt, changes, lambda: dict(attempt.select_runnable(changes)), self._changes)
            # `changes` now holds only failed and blocked writes, which may block bulk writes in turn.
            made_progress = self._commit_runnable(
                attempt, bulk, lambda: dict(islice(attempt.select_runnable(changes | bulk), 1)), self._bulk
            )
            error_message = next(iter(attempt.failures.values()), None)
        except Exception as error:
            # An uncaught exception would end this thread and stop saving silently.
            made_progress, error_message = False, _describe_error(error)
            # A connection that opened the file read-only stays read-only after permissions are fixed.
            self._close_connection()
        with self._condition:
            self.error_message = error_message
            self._has_new_work |= made_progress
            self._failure_count += error_message is not None and not made_progress
            self._condition.notify_all()

    def _commit_runnable(
        self,
        attempt: _Attempt,
        pending: dict[Hashable, Write],
        select_batch: Callable[[], dict[Hashable, Write]],
        queue: dict[Hashable, Write],
    ) -> bool:
        """Commit the first batch in which no write fails and remove it from `pending`, or else return False."""
        while batch := select_batch():
            try:
                self._commit_batch(batch.values())
            except _WriteFailedError as failure:
                attempt.failures[failure.write] = failure.message
                continue
            with self._condition:
                for key, write in batch.items():
                    del pending[key]
                    if queue[key] is write:
                        del queue[key]
                    write.done()
                if self.is_saved:
                    self.error_message = None
            return True
        return False

    def _commit_batch(self, writes: Collection[Write]) -> None:
        with translate_errors(self._path):
            self._db = self._db or self._connect()
            with open_transaction(self._db):
                for write in writes:
                    self._apply_write(write, self._db)
            if self._needs_wal_truncation or any(write.erases for write in writes):
                self._needs_wal_truncation = not truncate_wal(self._db)

    def _apply_write(self, write: Write, db: Connection) -> None:
        try:
            with translate_errors(self._path):
                write.apply(db)
        except Exception as error:
            if isinstance(error, StoreUnavailableError) and error.path == self._path:
                raise
            raise _WriteFailedError(write, _describe_error(error)) from None

    def _close_connection(self) -> None:
        if self._db:
            self._db.close()
        self._db = None


def _describe_error(error: Exception) -> str:
    if isinstance(error, FrozenReadError):
        return str(error)
    # The text of any other error might name a patient.
    location = format_tb(error.__traceback__)[-1].splitlines()[0].strip()
    return f"Saving failed with {type(error).__name__} ({location})."
