import json

import pytest

from frozenread import paths
from frozenread.inference import trials
from frozenread.models.loader import load_model
from tests.support.gpus import NAME, STAND_IN, install_gpus


@pytest.fixture
def doctor(frozenread, monkeypatch):
    monkeypatch.setattr("frozenread.cli.window.has_display", lambda: False)
    return lambda: json.loads(frozenread("doctor", "--json")[1])


def test_doctor_gives_a_failed_gpu_another_trial_and_names_the_device_in_use(doctor, monkeypatch):
    install_gpus(monkeypatch, STAND_IN)
    trials.save_trial(STAND_IN, load_model(paths.MODEL), trials.GpuTrial(gpu=STAND_IN.name, problem="crashed"))
    diagnostics = doctor()
    assert (diagnostics["ok"], diagnostics["device"]) == (True, NAME)
    assert (
        diagnostics["gpu"] == "The GPU, Acme 9 (Stand-in), agrees with the CPU, and takes 5 ms against the CPU's 40 ms."
    )


def test_computer_without_a_gpu_passes(doctor, monkeypatch):
    install_gpus(monkeypatch)
    diagnostics = doctor()
    assert (diagnostics["ok"], diagnostics["device"], diagnostics["gpu"]) == (True, "cpu", "none found")
