"""Pixel size calibrations for each objective and camera resolution, and their persistent store."""

import base64
import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from psygnal import Signal
from pydantic import BaseModel

from frozenread.acquisition.flat_field import GRID, correct_flat_field
from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Point
from frozenread.typing import Shape, UInt8Array

FORMAT_VERSION = 1
UM_PER_PX_RANGE = (0.01, 50.0)
"""From a 100× oil objective with small sensor pixels to a 1× objective with large ones, plus a margin."""
MIN_LINE_LENGTH_PX = 100
"""At this length, a one-pixel error in an endpoint changes the result by at most 1%."""
MAX_NAME_LENGTH = 40
MAX_MATCH_RATIO = 1.6
"""The largest ratio between an estimated and a calibrated pixel size for which the objective is suggested."""


@dataclass(frozen=True)
class Calibration:
    """The pixel size of one objective at one camera resolution."""

    objective: str
    um_per_px: float
    shape: Shape
    illumination: UInt8Array | None = field(default=None, compare=False, repr=False)
    """The result of `flat_field.measure_illumination`, or None if no blank field has been captured."""

    def __post_init__(self) -> None:
        if not 0 < len(self.objective.strip()) <= MAX_NAME_LENGTH:
            raise FrozenReadError(f"Give the objective a name of up to {MAX_NAME_LENGTH} characters, such as 20×.")
        low, high = UM_PER_PX_RANGE
        if not low <= self.um_per_px <= high:
            raise FrozenReadError(f"No microscope has {self.um_per_px:.3g} µm/px: expect {low:g} to {high:g}.")

    def apply_to_frame(self, frame: Frame) -> Frame:
        """Return the raw camera `frame` with this pixel size, and with flat-field correction if it is available."""
        pixels = frame.pixels if self.illumination is None else correct_flat_field(frame.pixels, self.illumination)
        return replace(frame, pixels=pixels, um_per_px=self.um_per_px, scale_confirmed=True)


def compute_line_pixel_size(start: Point, end: Point, length_um: float) -> float:
    """Return the pixel size in µm from a line of `length_um`, drawn from `start` to `end` on a stage micrometer."""
    length_px = math.dist(start, end)
    if length_px < MIN_LINE_LENGTH_PX:
        raise FrozenReadError(f"Draw the line across more of the micrometer: at least {MIN_LINE_LENGTH_PX} pixels.")
    return length_um / length_px


def format_resolution(shape: Shape) -> str:
    """Format the (height, width) `shape` as "width × height"."""
    return f"{shape[1]} × {shape[0]}"


class _CalibrationRecord(BaseModel):
    objective: str
    um_per_px: float
    shape: Shape
    illumination: str | None

    @classmethod
    def from_calibration(cls, calibration: Calibration) -> _CalibrationRecord:
        illumination = calibration.illumination
        encoded = None if illumination is None else base64.b64encode(illumination.tobytes()).decode()
        return cls.model_validate(vars(calibration) | {"illumination": encoded})

    def to_calibration(self) -> Calibration:
        encoded = self.illumination
        illumination = None if encoded is None else np.frombuffer(base64.b64decode(encoded), np.uint8).reshape(*GRID, 3)
        return Calibration(self.objective, self.um_per_px, self.shape, illumination)


class _CalibrationFile(BaseModel):
    version: int = FORMAT_VERSION
    objective: str | None
    calibrations: list[_CalibrationRecord]


class CalibrationStore:
    """The microscope's calibrations and the selected objective. Each change is saved before it takes effect.

    A file that is damaged or from a newer version is never overwritten: `load_error` is set and changes raise it.
    """

    changed = Signal()

    def __init__(self, path: Path) -> None:
        self._path = path
        self.entries: tuple[Calibration, ...] = ()
        self.objective: str | None = None
        """The selected objective. If None, frames keep the pixel size in their files."""
        self.load_error: str | None = None
        try:
            self._load_file()
        except FileNotFoundError:
            pass
        except OSError, ValueError, KeyError, TypeError, FrozenReadError:
            self.load_error = f"The calibrations in {path} cannot be read. Restore or remove that file and start again."

    def _load_file(self) -> None:
        content = json.loads(self._path.read_bytes())
        if content["version"] > FORMAT_VERSION:
            self.load_error = f"The calibrations in {self._path} are from a newer FrozenRead. Update to use them."
            return
        saved = _CalibrationFile.model_validate(content)
        self.entries, self.objective = tuple(entry.to_calibration() for entry in saved.calibrations), saved.objective

    @property
    def objectives(self) -> list[str]:
        """The objectives' names, from low power to high."""
        field_um = {each.objective: each.um_per_px * each.shape[1] for each in self.entries}
        return sorted(field_um, key=lambda name: -field_um[name])

    def find_calibration(self, objective: str | None, shape: Shape) -> Calibration | None:
        """Return the calibration of `objective` at the resolution `shape`, if there is one.

        It is never derived from another resolution, which may be either binned or cropped.
        """
        return next((each for each in self.entries if (each.objective, each.shape) == (objective, shape)), None)

    def find_nearest_calibration(self, um_per_px: float, shape: Shape) -> Calibration | None:
        """Return the calibration at resolution `shape` nearest to `um_per_px`, or None beyond `MAX_MATCH_RATIO`."""
        ratios = {each: abs(math.log(each.um_per_px / um_per_px)) for each in self.entries if each.shape == shape}
        candidates = [each for each, ratio in ratios.items() if ratio <= math.log(MAX_MATCH_RATIO)]
        return min(candidates, key=ratios.__getitem__, default=None)

    def get_next_objective(self, objective: str | None) -> str | None:
        """Return the objective after `objective` in order of increasing power, wrapping around."""
        names = self.objectives
        if not names:
            return None
        return names[(names.index(objective) + 1) % len(names) if objective in names else 0]

    def select_objective(self, objective: str | None) -> None:
        self._save_file(self.entries, objective)

    def add_calibration(self, calibration: Calibration) -> None:
        """Add `calibration`, or replace the one of its objective and resolution, and select its objective."""
        previous = self.find_calibration(calibration.objective, calibration.shape)
        if previous is not None and calibration.illumination is None:
            calibration = replace(calibration, illumination=previous.illumination)
        self._save_file((*(each for each in self.entries if each is not previous), calibration), calibration.objective)

    def set_illumination(self, calibration: Calibration, illumination: UInt8Array | None) -> None:
        updated = replace(calibration, illumination=illumination)
        self._save_file(tuple(updated if each == calibration else each for each in self.entries), self.objective)

    def remove_calibration(self, calibration: Calibration) -> None:
        kept = tuple(each for each in self.entries if each != calibration)
        self._save_file(kept, self.objective if any(each.objective == self.objective for each in kept) else None)

    def _save_file(self, calibrations: tuple[Calibration, ...], objective: str | None) -> None:
        if self.load_error:
            raise FrozenReadError(self.load_error)
        content = _CalibrationFile(
            objective=objective, calibrations=[_CalibrationRecord.from_calibration(each) for each in calibrations]
        )
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_text(content.model_dump_json(indent=1), encoding="utf-8")
        self.entries, self.objective = calibrations, objective
        self.changed.emit()
