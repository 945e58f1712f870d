"""Selection of the backend that runs a model's graph, with fallback to the CPU."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from frozenread.errors import FrozenReadError
from frozenread.inference.backend import BackgroundBackend, InferenceBackend, PriorityGate
from frozenread.inference.cpu import CPU, CpuGraph
from frozenread.inference.gpu_process import GpuError
from frozenread.inference.providers import find_gpus
from frozenread.models.loader import Model

if TYPE_CHECKING:
    from frozenread.inference.trials import GpuTrial
    from frozenread.inference.verification import ReferenceInputFactory, VerifiedGpu


NO_GPU = "No GPU was found to read on. Check that its driver is installed, or choose cpu or auto."

_log = logging.getLogger(__name__)


class DeviceSelector:
    """Owns the backends of `model`. Starts on the CPU; jobs may run from any thread, even during `select_device`."""

    def __init__(self, model: Model, make_inputs: ReferenceInputFactory) -> None:
        self._model, self._make_inputs = model, make_inputs
        self.cpu = CpuGraph(model.directory / model.manifest.graphs.cpu)
        self.gpu: VerifiedGpu | None = None
        self.trials: list[GpuTrial] = []
        """The trials of the GPUs that were considered."""
        self.on_failure: Callable[[str], object] = lambda message: None
        """Called with a message, on any thread, when a GPU fails and the CPU takes over."""
        self._switch_lock = threading.Lock()
        self._gate = PriorityGate()

    @property
    def device(self) -> str:
        """The device that the next job will use."""
        return (self.gpu or self.cpu).device

    def select_device(self, device: str) -> None:
        """Set `device`: ``cpu``, ``gpu`` (one that matches the CPU), or ``auto`` (one that is also faster)."""
        if device not in ("auto", CPU, "gpu"):
            raise FrozenReadError(f"FrozenRead has no {device} device to read on; choose auto, cpu or gpu.")
        gpus = [] if device == CPU else find_gpus()
        if not gpus:
            if device == "gpu":
                raise FrozenReadError(NO_GPU)
            self.gpu, self.trials = None, []
            return

        from frozenread.inference.verification import find_faster_gpu, find_matching_gpu

        if device == "gpu":
            self.gpu, self.trials = find_matching_gpu(gpus, self._model, self._make_inputs)
            if self.gpu is None:
                raise FrozenReadError(" ".join([*(trial.message for trial in self.trials), "Choose cpu or auto."]))
        else:
            self.gpu, self.trials = find_faster_gpu(gpus, self._model, self._make_inputs, self.cpu)
            for trial in self.trials:
                if trial.failure and self.gpu is None:
                    self._report_failure(trial)

    def run_job[T](self, job: Callable[[InferenceBackend], T], *, background: bool = False) -> tuple[T, str]:
        """Return ``job(backend)`` and the backend's device. If the GPU fails, `job` is repeated on the CPU.

        The batches of a `background` job wait while any other job runs.
        """
        if background:
            return self._run_with_fallback(lambda backend: job(BackgroundBackend(backend, self._gate)))
        with self._gate.hold_background():
            return self._run_with_fallback(job)

    def _run_with_fallback[T](self, job: Callable[[InferenceBackend], T]) -> tuple[T, str]:
        if verified := self.gpu:
            try:
                return verified.run_job(job), verified.device
            except GpuError as error:
                self._fall_back(verified, error)
        return job(self.cpu), CPU

    def _fall_back(self, verified: VerifiedGpu, error: GpuError) -> None:
        from frozenread.inference.verification import record_gpu_failure

        with self._switch_lock:
            if self.gpu is verified:
                self.gpu, self.trials = None, [record_gpu_failure(verified, error)]
                self._report_failure(self.trials[0])

    def _report_failure(self, trial: GpuTrial) -> None:
        message = f"{trial.message} Frames are read on the CPU instead."
        _log.warning(message)
        if not trial.is_cached:
            self.on_failure(message)
