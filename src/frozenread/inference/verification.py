"""The GPU backend, which is verified and timed against the CPU reference."""

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from frozenread.inference.backend import InferenceBackend, Inputs, Outputs, are_probabilities
from frozenread.inference.cpu import CpuGraph
from frozenread.inference.gpu_process import GpuError, GpuGraph
from frozenread.inference.providers import Gpu
from frozenread.inference.trials import GpuTrial, load_trial, save_trial
from frozenread.models.loader import Model

ReferenceInputFactory = Callable[[Model, InferenceBackend], tuple[Inputs, Inputs]]
"""Returns a small input on which outputs are compared, and a full-size input on which devices are timed."""

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 0.02, 1e-3
"""Far above float32 rounding error, and under 0.01 at the decision threshold."""
MIN_MATCHING_FRACTION = 0.999
"""Below 1 because, in a color lookup graph, rounding can move a pixel to the next entry."""
TIMED_RUN_COUNT = 3
OUTPUT_MISMATCH = "gave other answers than the CPU"


class VerifiedGpu:
    """An `InferenceBackend` on `gpu`. Raises `GpuError` unless that runs every convolution and matches the CPU."""

    batch_size = CpuGraph.batch_size
    tile_px = CpuGraph.tile_px

    def __init__(self, gpu: Gpu, model: Model, make_inputs: ReferenceInputFactory) -> None:
        self.gpu, self.model = gpu, model
        self._path = model.directory / model.manifest.graphs.float32
        reference = CpuGraph(self._path)
        self._sample_inputs, self._benchmark_inputs = make_inputs(model, reference)
        self._expected = reference.compute_outputs(self._sample_inputs)
        self.graph = GpuGraph(gpu, self._path)
        if any(operator.endswith("Conv") for operator in self.graph.cpu_nodes.values()):
            raise GpuError("cannot run this model")
        self._check_sample()

    @property
    def device(self) -> str:
        return f"gpu: {self.gpu.name}"

    def run_batches(self, batches: Iterable[Inputs]) -> Iterator[Outputs]:
        for batch in batches:
            outputs = self.graph.compute_outputs(batch)
            if not are_probabilities(outputs):
                raise GpuError(OUTPUT_MISMATCH)
            yield outputs

    def select_views(self, views: range) -> None:
        """Return None: only the whole graph has been verified on this GPU."""

    def run_job[T](self, job: Callable[[InferenceBackend], T]) -> T:
        """Return ``job(self)`` after verifying the sample again, since a faulty GPU need not raise an error."""
        result = job(self)
        self._check_sample()
        return result

    def benchmark_against_cpu(self, cpu: CpuGraph) -> tuple[float | None, float]:
        """Return the GPU's and `cpu`'s time in ms. The first is None if even the small sample is slower on the GPU."""
        cpu_ms = _measure_best_ms(lambda: cpu.compute_outputs(self._benchmark_inputs))
        if _measure_best_ms(self._check_sample) > cpu_ms:
            return None, cpu_ms
        _compare_outputs(
            self.graph.compute_outputs(self._benchmark_inputs),
            CpuGraph(self._path).compute_outputs(self._benchmark_inputs),
        )
        return _measure_best_ms(
            lambda: self.run_job(lambda gpu: list(gpu.run_batches([self._benchmark_inputs])))
        ), cpu_ms

    def _check_sample(self) -> None:
        _compare_outputs(self.graph.compute_outputs(self._sample_inputs), self._expected)


def _compare_outputs(outputs: Outputs, expected: Outputs) -> None:
    for output, reference in zip(outputs, expected, strict=True):
        if output.shape != reference.shape:
            raise GpuError(OUTPUT_MISMATCH)
        if np.isclose(output, reference, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE).mean() < MIN_MATCHING_FRACTION:
            raise GpuError(OUTPUT_MISMATCH)


def _measure_best_ms(function: Callable[[], object]) -> float:
    def measure_ms() -> float:
        start = time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - start)

    return min(measure_ms() for _ in range(TIMED_RUN_COUNT))


GpuSelection = tuple[VerifiedGpu | None, list[GpuTrial]]
"""The selected GPU, and the trials of those that were considered."""


def find_matching_gpu(gpus: list[Gpu], model: Model, make_inputs: ReferenceInputFactory) -> GpuSelection:
    """Select the first of `gpus` that matches the CPU for `model`, on the inputs from `make_inputs`."""
    trials: list[GpuTrial] = []
    for gpu in gpus:
        try:
            return VerifiedGpu(gpu, model, make_inputs), trials
        except GpuError as error:
            trials.append(GpuTrial.from_failure(gpu, error))
    return None, trials


def find_faster_gpu(gpus: list[Gpu], model: Model, make_inputs: ReferenceInputFactory, cpu: CpuGraph) -> GpuSelection:
    """Select the first of `gpus` that matches `cpu` and is faster for `model`, on the inputs from `make_inputs`.

    A GPU whose cached trial was slower or failed is not started. One that was faster is verified again, but not timed.
    """
    trials = []
    for gpu in gpus:
        verified, trial = None, load_trial(gpu, model)
        if trial is None or trial.is_gpu_faster:
            try:
                verified = VerifiedGpu(gpu, model, make_inputs)
                if trial is None:
                    gpu_ms, cpu_ms = verified.benchmark_against_cpu(cpu)
                    trial = GpuTrial(gpu=gpu.name, gpu_ms=gpu_ms, cpu_ms=cpu_ms)
            except GpuError as error:
                trial = GpuTrial.from_failure(gpu, error)
        if not trial.is_cached:
            save_trial(gpu, model, trial)
        trials.append(trial)
        if trial.is_gpu_faster:
            return verified, trials
    return None, trials


def record_gpu_failure(verified: VerifiedGpu, error: GpuError) -> GpuTrial:
    """Stop the worker of `verified`, and cache and return `error` as its trial."""
    verified.graph.close()
    trial = GpuTrial.from_failure(verified.gpu, error)
    save_trial(verified.gpu, verified.model, trial)
    return trial
