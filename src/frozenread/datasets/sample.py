"""One labelled frame of a data set, loaded lazily."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import load_single_frame
from frozenread.frames.frame import Frame
from frozenread.labels.io.files import read_labels
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.typing import UInt8Array

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Sample:
    """The paths and metadata of a labelled frame."""

    location: str
    """The sample's table row, directory or frame number, for error messages."""
    image: Path
    mask: Path | None
    cancer: bool | None
    """The frame-level label, or None if only the mask specifies it."""
    patient: str
    split: str | None
    um_per_px: float | None
    source: str
    index: int = 0
    """The frame's index in a file that holds a stack."""
    class_labels: Mapping[str, int] = field(default_factory=dict, hash=False, kw_only=True)
    """The user's label value for each class name of the mask."""

    def load(self) -> tuple[Frame, UInt8Array]:
        """Return the frame and its (H, W) label image. A cancer frame without a mask is `NOT_ASSESSED` everywhere."""
        try:
            frame = load_single_frame(self.image, self.um_per_px)
            if frame.um_per_px is None:
                raise FrozenReadError(f"{self.image.name} has no pixel size; give a um_per_px column or --um-per-px.")
            if self.mask is None:
                return frame, np.full(frame.shape, NOT_ASSESSED if self.cancer else NOT_CANCER, np.uint8)
            labels = read_labels(self.mask, frame.shape, self.class_labels, in_dataset=True)
            if self.cancer is False and (labels == CANCER).any():
                raise FrozenReadError(f"it is labelled benign, but {self.mask.name} marks cancer.")
            return frame, labels
        except FrozenReadError as error:
            raise FrozenReadError(f"{self.location}: {error}") from error

    def stored_views(self) -> tuple[UInt8Array, UInt8Array] | None:
        """Return the frame's two stain-normalized (H, W, 3) views, or None if the data set stores none."""
        return None

    def annotations(self) -> dict[str, UInt8Array]:
        """Return each annotator's (H, W) label image; empty unless the data set has several annotators."""
        return {}

    def contains_cancer(self, labels: UInt8Array) -> bool:
        """Return True if the frame-level label or any pixel of the (H, W) `labels` is cancer."""
        return bool(self.cancer or (labels == CANCER).any())
