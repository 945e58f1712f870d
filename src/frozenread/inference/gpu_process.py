"""The client of a worker process that runs a graph on a GPU."""

import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from frozenread.inference.backend import Inputs, Outputs
from frozenread.inference.providers import Gpu

WORKER_MODULE = "frozenread.inference.gpu_worker"
START_TIMEOUT_S = 120.0
"""For starting the driver, and for the first run, which compiles the shaders."""
RUN_TIMEOUT_S = 20.0
MAX_SLOWDOWN = 10
"""A later run times out after `RUN_TIMEOUT_S` plus this multiple of its time at the best throughput so far."""


class GpuError(Exception):
    """The GPU is unusable. `failure` completes the sentence "The GPU…", and `detail` is the library's message."""

    def __init__(self, failure: str, detail: str = "") -> None:
        super().__init__(failure)
        self.failure, self.detail = failure, detail


class GpuGraph:
    """The ONNX file at `path` on `gpu`. Thread-safe; the worker ends on `close`, on collection or on an error."""

    def __init__(self, gpu: Gpu, path: Path) -> None:
        self._pipe_lock = threading.Lock()
        self._seconds_per_byte: float | None = None
        try:
            graph = path.read_bytes()
            # Not multiprocessing, which would run the caller's script again.
            self.process = subprocess.Popen(
                [sys.executable, "-m", WORKER_MODULE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONSAFEPATH": "1"},  # keeps the working directory out of sys.path
            )
        except OSError as error:
            raise GpuError("could not be started", error.strerror or "") from error
        self.close = weakref.finalize(self, _kill_process, self.process)
        self.cpu_nodes: dict[str, str] = self._send_request((gpu, graph), START_TIMEOUT_S)
        """Node name to operator, for each node that the provider left to the CPU."""

    def compute_outputs(self, inputs: Inputs) -> Outputs:
        """Return all of the graph's outputs for one batch of `inputs`. Raises `GpuError`."""
        byte_count, seconds_per_byte = inputs["pixels"].nbytes, self._seconds_per_byte
        start = time.perf_counter()
        outputs: Outputs = self._send_request(
            inputs,
            RUN_TIMEOUT_S + MAX_SLOWDOWN * seconds_per_byte * byte_count if seconds_per_byte else START_TIMEOUT_S,
        )
        self._seconds_per_byte = min((time.perf_counter() - start) / byte_count, seconds_per_byte or 1)
        return outputs

    def _send_request(self, request: object, timeout_s: float) -> Any:
        future: Future[Any] = Future()
        # Pipes have no timeout on Windows, and a hung driver must not block the interpreter's exit.
        threading.Thread(target=self._exchange_messages, args=(request, future), daemon=True).start()
        try:
            reply = future.result(timeout_s)
        except TimeoutError:
            reply = GpuError("stopped answering")
        if isinstance(reply, GpuError):
            self.close()
            raise reply
        return reply

    def _exchange_messages(self, request: object, future: Future[Any]) -> None:
        assert self.process.stdin and self.process.stdout
        with self._pipe_lock:
            try:
                pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
                self.process.stdin.flush()
                reply = pickle.load(self.process.stdout)
            except Exception:  # Unpickling a truncated reply can raise any exception.
                reply = GpuError("crashed")
            future.set_result(GpuError("failed", reply) if isinstance(reply, str) else reply)


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    def wait_for_exit() -> None:
        with suppress(OSError), process:
            pass

    process.kill()
    # A process that is blocked in its driver can take arbitrarily long to exit.
    with suppress(RuntimeError):  # no thread starts while Python exits
        threading.Thread(target=wait_for_exit, daemon=True).start()
