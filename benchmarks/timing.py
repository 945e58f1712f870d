"""Timing and reporting shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable


def measure_median_ms(function: Callable[[], object], repeats: int = 9) -> float:
    """Return the median wall time in ms of `repeats` calls of `function`, after one warm-up call."""
    function()
    durations_s = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations_s)


def print_metric(name: str, value: float, unit: str, target: str = "") -> None:
    """Print one aligned line with the metric's `name`, `value`, `unit` and optional `target`."""
    print(f"{name:<72}{value:>10.2f} {unit:<6}{f'  target: {target}' if target else ''}", flush=True)
