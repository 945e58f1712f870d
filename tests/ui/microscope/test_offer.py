"""A tissue whose magnification is known to the estimator, in the real window."""

from functools import partial
from types import SimpleNamespace

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel, QToolButton

from frozenread.acquisition.calibration import Calibration
from frozenread.reading.scale import read_with_scale_check
from frozenread.reading.scale_estimator import ScaleEstimate
from frozenread.ui.microscope.pixel_size_dialog import PixelSizeDialog
from tests.support.microscope import with_noise, write_video
from tests.support.window import TIMEOUT_MS, StubReader, make_frame, press_keys, process_events, show_frame

TUMOUR = (100, 100, 100, 100)
LOOKS_LIKE = ScaleEstimate(1.1, 0.2)


class EstimatingReader(StubReader):
    estimator = SimpleNamespace(
        estimate_scale=lambda _: LOOKS_LIKE,
        estimate_if_different=lambda _, size: LOOKS_LIKE if LOOKS_LIKE.compute_octave_distance(size) > 0.8 else None,
    )

    def read(self, frame, progress=None):
        return read_with_scale_check(frame, partial(super().read, progress=progress), self.estimator, ())


@pytest.fixture
def reader():
    return EstimatingReader()


def accept_correction(window):
    QTest.keyClick(window.findChild(PixelSizeDialog), Qt.Key.Key_Return)


def get_visible_text(widget):
    return " ".join(label.text() for label in widget.findChildren(QLabel) if label.isVisible())


def test_with_no_calibration_a_frame_is_read_and_labelled_but_nothing_is_in_mm(qtbot, window):
    field = show_frame(qtbot, window, make_frame(TUMOUR, um_per_px=None))
    press_keys(window, "Ctrl+Shift+Return")
    process_events(qtbot, window)
    assert field.verdict == "suspicious" and field.get_annotation().tiled.to_array()[150, 150] == 255
    assert "about 1.1 µm/px (estimated)" in window.status.facts.text()
    assert "looks like" not in get_visible_text(window) and get_visible_text(window).count(" mm") == 1
    assert "nothing is given in mm" in get_visible_text(window.verdict)


def test_the_matching_objective_gives_mm_once_one_key_confirms_it(qtbot, calibrated):
    calibrated.microscope.calibrations.select_objective(None)
    field = show_frame(qtbot, calibrated, make_frame(TUMOUR, um_per_px=None))
    assert "This looks like 10×" in get_visible_text(calibrated.verdict) and field.um_per_px is None
    press_keys(calibrated, "M")
    process_events(qtbot, calibrated)
    assert (field.record.objective, calibrated.microscope.calibrations.objective) == ("10×", "10×")
    assert "Largest 0.14 mm" in get_visible_text(calibrated.verdict) and "looks like" not in get_visible_text(
        calibrated.verdict
    )


def test_at_the_wrong_objective_a_clean_field_is_not_negative_until_that_is_put_right(qtbot, calibrated):
    field = show_frame(qtbot, calibrated, make_frame(um_per_px=None))
    assert field.verdict == "cannot_assess" and "Check the objective" in get_visible_text(calibrated.verdict)
    (button,) = (each for each in calibrated.verdict.findChildren(QToolButton) if each.text() == "Confirm (M)")
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    assert field.um_per_px == 0.5
    accept_correction(calibrated)
    process_events(qtbot, calibrated)
    assert (field.verdict, field.um_per_px) == ("negative", 1.0)
    assert calibrated.microscope.calibrations.objective == "10×"


def test_correcting_an_earlier_frame_keeps_the_objective_in_use(qtbot, calibrated):
    earlier, _ = (show_frame(qtbot, calibrated, make_frame(um_per_px=None)) for _ in range(2))
    calibrated.services.workspace.show_field(earlier)
    press_keys(calibrated, "M")
    accept_correction(calibrated)
    assert (earlier.um_per_px, calibrated.microscope.calibrations.objective) == (1.0, "20×")


def test_the_offer_follows_the_frame_on_screen_and_spares_other_resolutions_and_study_readers(qtbot, calibrated):
    is_contradicted = show_frame(qtbot, calibrated, make_frame(um_per_px=None))
    other = show_frame(qtbot, calibrated, make_frame(um_per_px=None, shape=(150, 200)))
    press_keys(calibrated, "M")
    calibrated.services.workspace.show_field(is_contradicted)
    assert "This looks like 10×" in get_visible_text(calibrated.verdict)
    calibrated.services.state.set_annotator("Ana")
    press_keys(calibrated, "M")
    assert (is_contradicted.um_per_px, other.um_per_px, calibrated.microscope.calibrations.objective) == (
        0.5,
        None,
        "20×",
    )


def test_reading_first_hides_the_verdict_but_not_the_offer(qtbot, open_window):
    window = open_window(read_first=True)
    window.microscope.calibrations.add_calibration(Calibration("<b>10×", 1.0, (300, 400)))
    field = show_frame(qtbot, window, make_frame(TUMOUR, um_per_px=0.25))
    assert "This looks like <b>10×" in get_visible_text(window.verdict)
    press_keys(window, "M")
    accept_correction(window)
    process_events(qtbot, window)
    assert (window.verdict.verdict.text(), field.um_per_px) == ("Hidden", 1.0)


def test_turning_the_turret_under_a_live_image_is_noticed_and_one_key_follows_it(qtbot, calibrated, tmp_path):
    video = write_video(tmp_path / "slide.avi", (with_noise(make_frame().pixels, seed) for seed in range(5)))
    calibrated.microscope.start_live("video", str(video))
    view = calibrated.microscope.live.view
    qtbot.waitUntil(lambda: "This looks like 10×" in get_visible_text(view), timeout=TIMEOUT_MS)
    assert view.card.verdict.text() != "No cancer seen"
    press_keys(calibrated, "M")
    qtbot.waitUntil(lambda: view.card.verdict.text() == "No cancer seen", timeout=TIMEOUT_MS)
    assert "looks like" not in get_visible_text(view) and calibrated.microscope.calibrations.objective == "10×"
