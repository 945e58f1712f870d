"""The batch-wise interface to a device that runs a model's graph, and the order in which jobs use it."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from frozenread.typing import Float32Array

INPUTS = ("pixels", "white", "unmixing", "mixing")
"""Every graph's inputs: (n, H, W, 3) uint8, and (n, 3), (n, 4, 3) and (n, 6, 2) float32."""
WORKER_COUNT = 2
"""Threads that read a section's tiles at once, so that one decodes while another runs the network."""
RANGE_TOLERANCE = 1e-3
"""How far outside [0, 1] an output may lie: under half of an 8-bit level."""

Inputs = dict[str, np.ndarray]
Outputs = list[Float32Array]
"""(n, views, h, w) probabilities, then the (n, 1, h, w) novelty map if the graph has one."""


class InferenceBackend(Protocol):
    """A model's graph on one device. It may be used from several threads."""

    @property
    def device(self) -> str:
        """``cpu``, or ``gpu: `` and the GPU's name."""

    @property
    def batch_size(self) -> int:
        """The preferred number of windows or patches in a batch. A reading can be cancelled only between batches."""

    @property
    def tile_px(self) -> int:
        """The preferred side of a section's tiles, in the model's pixels."""

    def run_batches(self, batches: Iterable[Inputs]) -> Iterator[Outputs]:
        """Yield the outputs for each of `batches`, in order. A batch is consumed only when its result is requested."""

    def select_views(self, views: range) -> InferenceBackend | None:
        """Return a faster backend for batches of one, whose output is valid only for `views`; None if there is none.

        Its novelty map is valid only if `views` starts at 0.
        """


class PriorityGate:
    """Holds back background batches, such as slide tiles, while a foreground job runs."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._foreground_jobs: set[object] = set()

    @contextmanager
    def hold_background(self) -> Iterator[None]:
        """Mark a foreground job as running for the duration of the context."""
        job = object()
        with self._changed:
            self._foreground_jobs.add(job)
        try:
            yield
        finally:
            with self._changed:
                self._foreground_jobs.remove(job)
                self._changed.notify_all()

    def wait_for_foreground(self) -> None:
        """Block until the jobs that are running now have ended. Later ones do not count, or live video would starve."""
        with self._changed:
            running_jobs = set(self._foreground_jobs)
            self._changed.wait_for(lambda: running_jobs.isdisjoint(self._foreground_jobs))


@dataclass(frozen=True)
class BackgroundBackend:
    """An `InferenceBackend` that waits at `gate` before each batch that it passes to `backend`."""

    backend: InferenceBackend
    gate: PriorityGate

    @property
    def device(self) -> str:
        return self.backend.device

    @property
    def batch_size(self) -> int:
        return self.backend.batch_size

    @property
    def tile_px(self) -> int:
        return self.backend.tile_px

    def run_batches(self, batches: Iterable[Inputs]) -> Iterator[Outputs]:
        for batch in batches:
            self.gate.wait_for_foreground()
            yield from self.backend.run_batches([batch])

    def select_views(self, views: range) -> InferenceBackend | None:
        backend = self.backend.select_views(views)
        return backend and BackgroundBackend(backend, self.gate)


def are_probabilities(outputs: Outputs) -> bool:
    """Return True if all `outputs` are in [0, 1]. Other values and NaN would wrap in uint8, and could hide cancer."""
    return all(output.min() >= -RANGE_TOLERANCE and output.max() <= 1 + RANGE_TOLERANCE for output in outputs)
