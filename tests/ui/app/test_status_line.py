import threading

import numpy as np
import pytest

from frozenread import Frame, Reader
from frozenread.frames.practice import load_practice_frame
from frozenread.inference.verification import VerifiedGpu
from tests.support.gpus import NAME, STAND_IN, install_gpus
from tests.support.models import write_model
from tests.support.window import TIMEOUT_MS, process_events, show_frame

FRAME = Frame(load_practice_frame().pixels[300:500, 700:1000], 0.5)


@pytest.fixture
def reader(monkeypatch, tmp_path):
    """A real reader, with a GPU whose driver starts only once `gate` is set."""
    install_gpus(monkeypatch, STAND_IN)
    reader, start = Reader(write_model(tmp_path / "dark"), "cpu"), VerifiedGpu.__init__
    reader.gate = threading.Event()

    def start_late(*given):
        reader.gate.wait()
        start(*given)

    monkeypatch.setattr(VerifiedGpu, "__init__", start_late)
    return reader


def test_the_window_names_the_device_of_each_reading_and_loses_nothing_to_a_crash(qtbot, window, reader):
    first = window.services.add_frame(FRAME)
    qtbot.waitUntil(lambda: first.reading is not None, timeout=TIMEOUT_MS)
    assert " · CPU · " in window.status.facts.text()

    reader.gate.set()
    process_events(qtbot, window)
    second = show_frame(qtbot, window, FRAME)
    assert " · GPU: Acme 9 (Stand-in) · " in window.status.facts.text() and not window.status.gpu_off.isVisible()

    reader.device_selector.gpu.graph.process.kill()
    third = show_frame(qtbot, window, FRAME)
    assert "crashed. Frames are read on the CPU instead." in window.banner.label.text()
    assert " · CPU · " in window.status.facts.text() and window.status.gpu_off.isVisible()
    assert [field.reading.provenance.device for field in window.services.workspace.list_fields()] == [
        "cpu",
        NAME,
        "cpu",
    ]
    assert second.reading.mask.any() and np.array_equal(third.reading.mask, second.reading.mask)
