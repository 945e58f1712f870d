"""Image acquisition at the microscope: calibration, the watched directory, video and live reading."""
