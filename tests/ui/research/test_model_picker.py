import shutil
import threading

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QToolButton

from frozenread import Frame, paths
from frozenread.frames.practice import load_practice_frame
from frozenread.reading.predictor import Predictor
from frozenread.settings import Settings
from frozenread.ui.dialogs.forms import ConfirmationDialog
from frozenread.ui.research.model_picker import ModelPicker
from frozenread.ui.services import make_cpu_reader
from tests.support.models import PAPER, write_model
from tests.support.window import TIMEOUT_MS, press_keys, process_events, show_frame

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture(scope="module")
def frame():
    return Frame(load_practice_frame().pixels[300:700, 600:1100], 0.5)


@pytest.fixture
def window(open_window):
    """With real readers, since the folder that is chosen must be the one that reads."""
    return open_window(make_cpu_reader)


class PickerDriver:
    def __init__(self, qtbot, window):
        self.qtbot, self.window = qtbot, window
        self.click(window.verdict.findChild(QToolButton))
        self.picker = next(each for each in window.findChildren(ModelPicker) if each.isVisible())

    def click(self, button):
        QTest.mouseClick(button, LEFT)
        process_events(self.qtbot, self.window)

    def import_model_directory(self, monkeypatch, directory):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(directory))
        self.click(self.picker.import_button)

    def select(self, row):
        table = self.picker.models
        QTest.mouseClick(table.viewport(), LEFT, pos=table.visualRect(table.model().index(row, 0)).center())

    def close(self):
        self.click(self.picker.close_button)
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow, timeout=TIMEOUT_MS)


def test_an_imported_model_shows_its_scores_and_reads_only_once_it_is_chosen(
    qtbot, window, frame, tmp_path, monkeypatch
):
    scores = {"val_before": {"f1": 0.61}, "val": {"f1": 0.87}}
    source = write_model(tmp_path / "ward", name="<b>ward</b>", tissue="breast", scores=scores)
    field, card = show_frame(qtbot, window, frame), window.verdict
    first = field.reading
    picking = PickerDriver(qtbot, window)
    picker = picking.picker
    assert not picker.use_button.isEnabled() and not picker.remove_button.isEnabled()
    picking.import_model_directory(monkeypatch, source)
    shutil.rmtree(source)
    assert picker.models.model().rows[1][:3] == ["<b>ward</b>", "", "breast"]
    assert [row[1] for row in picker.scores.model().rows] == ["0.610", "0.870"]
    assert window.services.settings.model_directory is None
    assert window.services.scheduler.reader.model.directory == paths.MODEL

    picking.click(picker.use_button)
    assert [row[1] for row in picker.models.model().rows] == ["Bundled", "In use"]
    assert Settings.load().model_directory == str(picker.selected.directory)
    picking.close()
    assert field.reading is first and card.model_name.text() == f"Model: {first.provenance.model}"
    assert "<b>ward</b>" in card.other_model.text() and "breast" not in card.limits.text()
    press_keys(window, "F5")
    process_events(qtbot, window)
    assert (field.reading.provenance.model, card.model_name.text()) == ("<b>ward</b>", "Model: <b>ward</b>")
    assert card.limits.text().startswith("Tissue: breast. Looks for dark tissue") and card.other_model.isHidden()

    picking = PickerDriver(qtbot, window)
    picking.select(0)
    picking.click(picking.picker.use_button)
    assert Settings.load().model_directory is None and len(picking.picker.entries) == 2
    assert show_frame(qtbot, window, frame).reading.provenance.model_hash == first.provenance.model_hash


def test_a_damaged_model_is_named_and_changes_nothing_and_can_be_removed(qtbot, window, tmp_path, monkeypatch):
    picking = PickerDriver(qtbot, window)
    picker = picking.picker
    picking.import_model_directory(monkeypatch, tmp_path)
    assert "model.json cannot be opened" in picker.message.text() and len(picker.entries) == 1
    picking.import_model_directory(monkeypatch, write_model(tmp_path / "ward"))
    (picker.selected.directory / "float32.onnx").write_bytes(b"worn")
    picking.click(picker.use_button)
    assert "does not match its hash" in picker.message.text()
    assert window.services.settings.model_directory is None
    picking.click(picker.remove_button)
    picking.click(picker.findChild(ConfirmationDialog).confirm_button)
    assert [entry.directory for entry in picker.entries] == [paths.MODEL]


@pytest.fixture
def slow_window(qtbot, window, frame, tmp_path, monkeypatch):
    """Held in the middle of a reading by the paper's protocol, until its `go` is set."""
    predict, batches = Predictor.predict_views, []
    window.go = threading.Event()

    def load_when_released(predictor, batch):
        batches.append(batch)
        if len(batches) == 30:
            window.go.wait(60)
        return predict(predictor, batch)

    monkeypatch.setattr(Predictor, "predict_views", load_when_released)
    window.services.settings.model_directory = str(write_model(tmp_path / "paper", **PAPER))
    window.services.add_frame(frame)
    qtbot.waitUntil(lambda: len(batches) == 30 and window.status.bar.value() == 38, timeout=TIMEOUT_MS)
    yield window
    window.go.set()


def test_a_long_reading_shows_its_progress_and_can_be_cancelled_and_begun_again(qtbot, slow_window):
    field = slow_window.services.state.field
    QTest.mouseClick(slow_window.status.cancel, LEFT)
    slow_window.go.set()
    process_events(qtbot, slow_window)
    assert field.reading is None and "cancelled" in slow_window.verdict.reason.text()
    press_keys(slow_window, "F5")
    process_events(qtbot, slow_window)
    assert field.reading.provenance.protocol == "windows" and slow_window.verdict.verdict.text() == "Suspicious"


def test_choosing_another_model_takes_over_from_a_long_reading(qtbot, slow_window):
    slow_window.services.settings.model_directory = None
    slow_window.go.set()
    process_events(qtbot, slow_window)
    assert slow_window.services.state.field.reading.provenance.protocol == "whole"
    assert slow_window.banner.isHidden()
