import json

import numpy as np
import pytest

from frozenread.acquisition.calibration import Calibration, CalibrationStore, compute_line_pixel_size
from frozenread.acquisition.flat_field import measure_illumination
from frozenread.errors import FrozenReadError
from tests.support.microscope import under_white_point

FULL, BINNED = (1037, 1388), (518, 694)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calibrations.json"


def test_a_slanted_micrometer_line_gives_the_pixel_size():
    assert compute_line_pixel_size((10, 20), (310, 420), 250) == 0.5


def test_an_estimate_matches_the_nearest_objective_of_its_resolution_by_ratio_or_none(path):
    calibrations = CalibrationStore(path)
    for name, um_per_px, shape in (("4×", 2.5, FULL), ("10×", 1.0, FULL), ("20×", 0.5, FULL), ("40×", 0.7, BINNED)):
        calibrations.add_calibration(Calibration(name, um_per_px, shape))
    matches = [calibrations.find_nearest_calibration(estimate, FULL) for estimate in (0.25, 0.7, 0.72, 1.65, 5)]
    assert [match and match.objective for match in matches] == [None, "20×", "10×", "4×", None]


def test_a_line_too_short_to_be_exact_is_refused():
    with pytest.raises(FrozenReadError, match="more of the micrometer"):
        compute_line_pixel_size((0, 0), (30, 0), 10)


@pytest.mark.parametrize("um_per_px", [0, -1, 352.8, float("nan"), float("inf")])
def test_a_pixel_size_that_no_microscope_has_is_refused(um_per_px):
    with pytest.raises(FrozenReadError, match="No microscope"):
        Calibration("20×", um_per_px, FULL)


def test_calibrations_their_blank_fields_and_the_objective_in_use_are_remembered(path):
    illumination = measure_illumination(under_white_point(np.full((*BINNED, 3), 240, np.uint8)))
    calibrations = CalibrationStore(path)
    calibrations.add_calibration(Calibration("20× Čačić", 0.5, FULL, illumination))
    calibrations.add_calibration(Calibration("10×", 1.0, FULL))
    reloaded = CalibrationStore(path)
    assert reloaded.entries == calibrations.entries
    assert reloaded.objective == "10×"
    np.testing.assert_array_equal(reloaded.find_calibration("20× Čačić", FULL).illumination, illumination)


def test_each_resolution_of_an_objective_needs_its_own_calibration(path):
    calibrations = CalibrationStore(path)
    calibrations.add_calibration(Calibration("20×", 0.5, FULL))
    assert calibrations.find_calibration("20×", BINNED) is None
    calibrations.add_calibration(Calibration("20×", 1.0, BINNED))
    assert [calibrations.find_calibration("20×", shape).um_per_px for shape in (FULL, BINNED)] == [0.5, 1.0]
    assert calibrations.objectives == ["20×"]


def test_calibrating_again_replaces_the_size_and_keeps_the_blank_field(path):
    calibrations = CalibrationStore(path)
    calibrations.add_calibration(Calibration("20×", 0.5, FULL, np.full((72, 96, 3), 200, np.uint8)))
    calibrations.add_calibration(Calibration("20×", 0.48, FULL))
    (only,) = calibrations.entries
    assert only.um_per_px == 0.48
    assert only.illumination is not None


def test_next_objective_cycles_from_low_to_high_power(path):
    calibrations = CalibrationStore(path)
    for name, size in (("40×", 0.25), ("4×", 2.5), ("10×", 1.0)):
        calibrations.add_calibration(Calibration(name, size, FULL))
    assert [calibrations.get_next_objective(name) for name in (None, "4×", "10×", "40×")] == ["4×", "10×", "40×", "4×"]


def test_removing_the_objective_in_use_leaves_none_in_use(path):
    calibrations = CalibrationStore(path)
    calibrations.add_calibration(Calibration("20×", 0.5, FULL))
    calibrations.remove_calibration(calibrations.entries[0])
    assert (CalibrationStore(path).objective, CalibrationStore(path).entries) == (None, ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [(json.dumps({"version": 2}), "newer"), ('{"version": 1, "obj', "cannot be read"), ("[]", "cannot be read")],
)
def test_a_newer_or_damaged_file_is_reported_and_left_untouched(path, content, cause):
    path.write_text(content)
    calibrations = CalibrationStore(path)
    assert cause in calibrations.load_error
    with pytest.raises(FrozenReadError, match=cause):
        calibrations.add_calibration(Calibration("20×", 0.5, FULL))
    assert path.read_text() == content


def test_a_change_that_cannot_be_saved_does_not_take_effect(tmp_path):
    calibrations = CalibrationStore(tmp_path / "gone" / "calibrations.json")
    with pytest.raises(FrozenReadError, match="could not be saved"):
        calibrations.add_calibration(Calibration("20×", 0.5, FULL))
    assert calibrations.entries == ()
