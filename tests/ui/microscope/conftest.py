import pytest

from frozenread.acquisition.calibration import Calibration


@pytest.fixture
def calibrated(window):
    """The window with two objectives for the usual test frame, and 20× in use."""
    for name, um_per_px in (("10×", 1.0), ("20×", 0.5)):
        window.microscope.calibrations.add_calibration(Calibration(name, um_per_px, (300, 400)))
    return window
