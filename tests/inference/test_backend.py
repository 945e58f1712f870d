"""Foreground jobs go before the batches of a background job."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from frozenread.inference.backend import BackgroundBackend, PriorityGate

TIMEOUT_S = 30


class ObservedCondition(threading.Condition):
    def __init__(self):
        super().__init__()
        self.is_waiting = threading.Event()

    def wait(self, timeout=None):
        self.is_waiting.set()
        return super().wait(timeout)


def test_a_background_batch_waits_for_the_running_job_but_not_for_a_later_one():
    gate, processed = PriorityGate(), []
    gate._changed = ObservedCondition()
    backend = BackgroundBackend(SimpleNamespace(run_batches=lambda batches: map(processed.append, batches)), gate)
    first_job = gate.hold_background()
    with ThreadPoolExecutor(1) as pool:
        first_job.__enter__()
        future = pool.submit(list, backend.run_batches(["tile"]))
        assert gate._changed.is_waiting.wait(TIMEOUT_S)
        assert processed == []
        with gate.hold_background():
            first_job.__exit__(None, None, None)
            future.result(TIMEOUT_S)
    assert processed == ["tile"]
