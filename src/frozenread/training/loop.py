"""The training loop with its step budget and time limit, and parallel preparation of its data."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import count
from time import monotonic
from typing import Any

import cv2
import numpy as np

from frozenread.training.recipe import TrainingState

CHECKPOINT_SECONDS = 240
FINAL_LEARNING_RATE_FACTOR = 0.02
COOLDOWN_FRACTION = 0.25
"""Within this last part of the time limit, the learning rate decays even if the step budget is far from used."""

_worker_function: Callable[[int], Any]


def run_training_loop(
    state: TrainingState,
    max_seconds: float,
    run_step: Callable[[], float],
    validate: Callable[[float], None],
    save: Callable[[], None],
    watch: Callable[[TrainingState], None],
    epoch_steps: int | None = None,
    max_steps: int | None = None,
) -> None:
    """Run steps until `state` is finished or reaches a limit.

    Parameters
    ----------
    state : TrainingState
        Updated in place; its steps and seconds include those of earlier, resumed runs.
    max_seconds : float
        The limit on time spent in `run_step`.
    run_step : callable
        Runs one step and returns its loss.
    validate : callable
        Receives the mean loss since its last call: after every `epoch_steps`, or else with each save, and at the end.
    save : callable
        Called every `CHECKPOINT_SECONDS`, and at the end.
    watch : callable
        Receives `state` after each step and each save.
    epoch_steps, max_steps : int, optional
        The validation interval, and the step budget.
    """

    def is_exhausted() -> bool:
        return state.seconds >= max_seconds or state.steps >= (max_steps or math.inf)

    losses, saved_at = [], state.seconds
    while not (is_exhausted() or state.finished):
        start = monotonic()
        losses.append(run_step())
        state.steps += 1
        state.seconds += monotonic() - start
        watch(state)
        is_save_due = state.seconds >= saved_at + CHECKPOINT_SECONDS
        if is_exhausted() or (state.steps % epoch_steps == 0 if epoch_steps else is_save_due):
            validate(float(np.mean(losses)))
            losses.clear()
        if is_exhausted() or is_save_due or state.finished:
            save()
            saved_at = state.seconds
            watch(state)


def compute_learning_rate_factor(progress: float, time_fraction: float, warm_up_fraction: float) -> float:
    """Return the multiplier for linear warm-up over `warm_up_fraction` of the steps, and linear decay.

    `progress` and `time_fraction` are the used fractions of the step budget and of the time limit. The result depends
    on the clock only if the run is about to reach the limit.
    """
    remaining = min(1 - progress, (1 - time_fraction) / COOLDOWN_FRACTION)
    warm_up = min(1, 0.02 + progress / warm_up_fraction)
    return warm_up * (FINAL_LEARNING_RATE_FACTOR + (1 - FINAL_LEARNING_RATE_FACTOR) * remaining)


def get_batch_indices(length: int, step: int, batch_size: int) -> np.ndarray:
    """Return the `batch_size` row indices of `step`, where each epoch is a seeded permutation of `length` rows."""
    epoch, batch_index = divmod(step, math.ceil(length / batch_size))
    order = np.random.default_rng(epoch).permutation(length)
    return order.take(range(batch_index * batch_size, (batch_index + 1) * batch_size), mode="wrap")


def prefetch_batches[Batch](make_batch: Callable[[int], Batch], first_step: int) -> Iterator[Batch]:
    """Yield `make_batch(step)` from `first_step` on, each made in a thread while the previous one is in use."""
    with ThreadPoolExecutor(1) as executor:
        yield from _map_with_lookahead(executor, make_batch, count(first_step), 1)


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each of `items` in order, computed by a thread for each CPU in bounded memory."""
    thread_count = os.cpu_count() or 1
    with ThreadPoolExecutor(thread_count) as executor:
        yield from _map_with_lookahead(executor, function, items, 2 * thread_count)


def generate_in_processes[Batch](make_batch: Callable[[int], Batch], steps: Iterable[int]) -> Iterator[Batch]:
    """Yield `make_batch(step)` for each of `steps` in order, made by worker processes. `make_batch` is sent once."""
    # Unlike multiprocessing, loky does not import the caller's script again in each worker.
    from joblib.externals.loky import ProcessPoolExecutor, cpu_count

    worker_count = max(1, cpu_count() - 1)
    environment = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with ProcessPoolExecutor(
        worker_count, initializer=_initialize_worker, initargs=(make_batch,), env=environment
    ) as executor:
        yield from _map_with_lookahead(executor, _call_worker_function, steps, 2 * worker_count)


def _initialize_worker(function: Callable[[int], Any]) -> None:
    global _worker_function
    _worker_function = function
    cv2.setNumThreads(1)


def _call_worker_function(step: int) -> Any:
    return _worker_function(step)


def _map_with_lookahead[Item, Result](
    executor: Executor, function: Callable[[Item], Result], items: Iterable[Item], lookahead: int
) -> Iterator[Result]:
    futures: deque[Future[Result]] = deque()
    for item in items:
        futures.append(executor.submit(function, item))
        if len(futures) > lookahead:
            yield futures.popleft().result()
    while futures:
        yield futures.popleft().result()
