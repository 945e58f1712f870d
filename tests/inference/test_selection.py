import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import psutil
import pytest

from frozenread import Frame, FrozenReadError, Reader
from frozenread.errors import CancelledError
from frozenread.frames.practice import load_practice_frame
from frozenread.inference import gpu_process, trials, verification
from frozenread.inference.gpu_process import GpuGraph
from frozenread.inference.providers import BUILT_IN
from frozenread.models.manifest import Tiling, Windows
from tests.support.gpus import NAME, STAND_IN, install_gpus
from tests.support.models import PAPER, write_model

FRAME = Frame(load_practice_frame().pixels[300:500, 700:1000], 0.5)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It reads `FRAME` in several tiles."""
    return write_model(tmp_path_factory.mktemp("models") / "dark", tiling=Tiling(cell=1, stride=1, tile=96, margin=0))


@pytest.fixture(scope="module")
def expected(model):
    return Reader(model, "cpu").read(FRAME)


@pytest.fixture
def on_gpu(monkeypatch, model):
    install_gpus(monkeypatch, STAND_IN)
    reader = Reader(model, "gpu")
    reader.failure_messages = []
    reader.device_selector.on_failure = reader.failure_messages.append
    return reader


def assert_read_on(device, reading, expected):
    assert reading.provenance.device == device and expected.mask.any()
    assert np.array_equal(reading.prediction.probabilities, expected.prediction.probabilities)


def corrupt_gpu_output(monkeypatch, change):
    outputs = GpuGraph.compute_outputs
    monkeypatch.setattr(GpuGraph, "compute_outputs", lambda graph, inputs: [change(outputs(graph, inputs)[0])])


def forbid_call(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail(f"{name} was called"))


def test_with_no_gpu_auto_starts_and_stores_nothing_and_gpu_is_an_error(monkeypatch, model, user_directory):
    install_gpus(monkeypatch)
    forbid_call(monkeypatch, GpuGraph, "__init__")
    assert Reader(model).device == "cpu" and not list(user_directory.iterdir())
    with pytest.raises(FrozenReadError, match="No GPU was found"):
        Reader(model, "gpu")


def test_auto_takes_a_faster_gpu_and_next_time_checks_it_without_a_benchmark(monkeypatch, model, expected):
    install_gpus(monkeypatch, STAND_IN)
    assert_read_on(NAME, Reader(model).read(FRAME), expected)
    forbid_call(monkeypatch, verification.VerifiedGpu, "benchmark_against_cpu")
    assert Reader(model).device == NAME
    corrupt_gpu_output(monkeypatch, np.zeros_like)  # a new driver
    assert Reader(model).device == "cpu"


def test_auto_leaves_a_slower_gpu_alone_until_its_trial_is_old(monkeypatch, model, user_directory, caplog):
    install_gpus(monkeypatch, STAND_IN, gpu_ms=41, cpu_ms=40)
    assert Reader(model).device == "cpu" and not caplog.messages
    install_gpus(monkeypatch, STAND_IN)
    assert Reader(model).device == "cpu"
    stored = user_directory / "devices.json"
    stored.write_text(stored.read_text().replace(str(date.today()), str(date.today() - timedelta(31))))
    assert Reader(model).device == NAME


@pytest.mark.parametrize("change", [np.zeros_like, lambda maps: maps * 0.9, lambda maps: maps[..., 1:]])
def test_a_gpu_that_gives_other_answers_is_not_used(monkeypatch, model, expected, caplog, change):
    install_gpus(monkeypatch, STAND_IN)
    corrupt_gpu_output(monkeypatch, change)
    assert_read_on("cpu", Reader(model).read(FRAME), expected)
    assert caplog.messages == [
        "The GPU, Acme 9 (Stand-in), gave other answers than the CPU. Frames are read on the CPU instead."
    ]


def test_a_gpu_that_is_wrong_only_on_a_whole_frame_is_not_used(monkeypatch, model):
    install_gpus(monkeypatch, STAND_IN)
    corrupt_gpu_output(monkeypatch, lambda maps: maps if maps.shape[-1] == 64 else 1 - maps)
    assert Reader(model).device == "cpu"


@pytest.mark.parametrize("change", [np.zeros_like, lambda maps: maps * np.nan])
def test_a_gpu_that_goes_wrong_in_mid_case_gives_no_false_negative(on_gpu, monkeypatch, expected, change):
    corrupt_gpu_output(monkeypatch, change)
    assert_read_on("cpu", on_gpu.read(FRAME), expected)
    assert "gave other answers" in on_gpu.failure_messages[0]


def test_a_crash_in_mid_frame_is_told_once_costs_no_frame_and_is_remembered(
    on_gpu, monkeypatch, model, expected, caplog
):
    worker = on_gpu.device_selector.gpu.graph.process

    def kill_worker(fraction):
        if fraction > 0.3:
            worker.send_signal(signal.SIGTERM)
            worker.wait()

    with ThreadPoolExecutor(3) as threads:
        for reading in threads.map(lambda _: on_gpu.read(FRAME, kill_worker), range(3)):
            assert_read_on("cpu", reading, expected)
    message = "The GPU, Acme 9 (Stand-in), crashed. Frames are read on the CPU instead."
    assert on_gpu.device == "cpu" and on_gpu.failure_messages == caplog.messages == [message]
    forbid_call(monkeypatch, GpuGraph, "__init__")
    on_gpu.device_selector.select_device("auto")
    assert (on_gpu.device, on_gpu.failure_messages, caplog.messages) == ("cpu", [message], [message] * 2)


def test_a_gpu_that_hangs_is_ended(on_gpu, monkeypatch, expected):
    monkeypatch.setattr(gpu_process, "RUN_TIMEOUT_S", 0.2)
    monkeypatch.setattr(gpu_process, "MAX_SLOWDOWN", 0)
    worker = on_gpu.device_selector.gpu.graph.process
    psutil.Process(worker.pid).suspend()
    assert_read_on("cpu", on_gpu.read(FRAME), expected)
    assert "stopped answering" in on_gpu.failure_messages[0] and worker.wait(60)


def test_a_driver_that_crashes_at_its_start_takes_only_its_own_process(monkeypatch, model, tmp_path, caplog):
    (tmp_path / "driver.py").write_text("import ctypes; ctypes.string_at(0)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(gpu_process, "WORKER_MODULE", "driver")
    install_gpus(monkeypatch, STAND_IN)
    assert Reader(model).device == "cpu" and "crashed" in caplog.text
    with pytest.raises(FrozenReadError, match=r"crashed\. Choose cpu or auto"):
        Reader(model, "gpu")


def test_a_provider_that_onnx_runtime_quietly_drops_is_passed_over_for_the_next(monkeypatch, model, caplog):
    absent = BUILT_IN[1 if sys.platform == "linux" else 0]
    install_gpus(monkeypatch, absent, STAND_IN)
    reader = Reader(model)
    assert reader.device == NAME and not caplog.messages
    assert [trial.failure for trial in reader.device_selector.trials] == ["failed", None]


def test_cancelling_keeps_the_gpu_and_leaving_it_ends_its_process(monkeypatch, model, expected):
    def raise_cancelled(_):
        raise CancelledError

    install_gpus(monkeypatch, STAND_IN)
    reader = Reader(model, "gpu")
    with pytest.raises(CancelledError):
        reader.read(FRAME, raise_cancelled)
    with ThreadPoolExecutor(3) as threads:
        for reading in threads.map(reader.read, [FRAME] * 3):
            assert_read_on(NAME, reading, expected)
    worker = reader.device_selector.gpu.graph.process
    reader.device_selector.select_device("cpu")
    assert worker.wait(60)


def test_the_worker_ends_when_its_reader_has_gone():
    worker = subprocess.Popen(
        [sys.executable, "-m", gpu_process.WORKER_MODULE], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert worker.communicate(timeout=120) == (b"", None) and worker.returncode == 0


def test_the_papers_windows_run_on_a_gpu(monkeypatch, tmp_path):
    install_gpus(monkeypatch, STAND_IN)
    model = write_model(tmp_path / "paper", **PAPER | {"windows": Windows(stride=64, min_votes=(2, 2, 2))})
    assert_read_on(NAME, Reader(model).read(FRAME), Reader(model, "cpu").read(FRAME))


def test_a_newer_releases_trials_are_left_untouched_and_damaged_ones_are_replaced(model, user_directory):
    loaded, stored = Reader(model, "cpu").model, user_directory / "devices.json"
    trial = trials.GpuTrial(gpu=STAND_IN.name, failure="crashed")
    stored.write_text(newer := json.dumps({"version": 2, "trials": []}))
    trials.save_trial(STAND_IN, loaded, trial)
    trials.clear_trials()
    assert trials.load_trial(STAND_IN, loaded) is None and stored.read_text() == newer
    stored.write_text('{"version": 1, "tri')
    trials.save_trial(STAND_IN, loaded, trial)
    assert trials.load_trial(STAND_IN, loaded).failure == "crashed"
    assert (
        trials.load_trial(BUILT_IN[0], loaded) is None
        and trials.load_trial(STAND_IN, Reader(device="cpu").model) is None
    )


def test_a_trial_is_stored_under_the_released_key(model, user_directory):
    trials.save_trial(STAND_IN, Reader(model, "cpu").model, trials.GpuTrial(gpu=STAND_IN.name, failure="crashed"))
    (stored,) = json.loads((user_directory / "devices.json").read_text())["trials"].values()
    assert stored["problem"] == "crashed"
