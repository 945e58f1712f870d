"""Validation of a data set before any time is spent on training."""

import zlib
from collections.abc import Sequence
from operator import methodcaller

import numpy as np

from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.labels.raster import CANCER, NOT_CANCER
from frozenread.training.loop import map_in_threads
from frozenread.training.recipe import StageCallback, iterate_with_progress


def check_frames(
    training: Sequence[Sample], validation: Sequence[Sample], needs_masks: bool, report: StageCallback
) -> int:
    """Load every `training` and `validation` sample, and return a checksum of the data.

    Raises `FrozenReadError` if the training samples have one class: of pixels if `needs_masks`, or else of images.
    `report` receives the progress.
    """
    checksum, cancer, benign = 0, False, False
    samples = [*training, *validation]
    loaded = map_in_threads(methodcaller("load"), samples)
    for index, sample in enumerate(iterate_with_progress(samples, "Checking", report)):
        frame, labels = next(loaded)
        metadata = repr((index < len(training), frame.um_per_px, sample.cancer, sample.source)).encode()
        for part in (np.ascontiguousarray(frame.pixels).data, np.ascontiguousarray(labels).data, metadata):
            checksum = zlib.crc32(part, checksum)
        if index < len(training):
            cancer = cancer or (CANCER in labels if needs_masks else sample.contains_cancer(labels))
            benign = benign or (NOT_CANCER in labels if needs_masks else not sample.contains_cancer(labels))
    if not (cancer and benign):
        unit = "pixels" if needs_masks else "frames"
        rows = training[0].location if len(training) == 1 else f"{training[0].location} to {training[-1].location}"
        raise FrozenReadError(
            f"{rows}: the training frames need both {unit} labelled cancer and {unit} labelled benign, "
            f"and have no {'benign' if cancer else 'cancer'} {unit}."
        )
    return checksum
