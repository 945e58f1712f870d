"""A class-balanced sample of labelled pixels, shuffled because online learners favour recent data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from frozenread.datasets.sample import Sample
from frozenread.labels.raster import CANCER, NOT_CANCER
from frozenread.tissue.stains import StainProfile
from frozenread.training.papers.sitnik.views import load_views
from frozenread.training.recipe import StageCallback, iterate_with_progress
from frozenread.typing import BoolArray, Float32Array, UInt8Array


@dataclass(frozen=True, eq=False)
class PixelStream:
    views: UInt8Array
    """(n, 3, 3): each pixel's RGB in each view."""
    cancer: BoolArray
    patients: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.cancer)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> PixelStream:
        return PixelStream(self.views[rows], self.cancer[rows], self.patients[rows])

    def balance_classes(self) -> PixelStream:
        """Undersample the majority class, which holding out a patient with only one class creates."""
        classes = [rows for rows in (np.flatnonzero(self.cancer), np.flatnonzero(~self.cancer)) if rows.size]
        random, min_count = np.random.default_rng(0), min(map(len, classes))
        return self[np.sort(np.concatenate([random.choice(rows, min_count, replace=False) for rows in classes]))]

    def get_colors(self, view: int) -> Float32Array:
        """Return the (n, 3) RGB values, from 0 to 1, in the view with index `view`."""
        return np.divide(self.views[:, view], 255, dtype=np.float32)


def sample_pixel_stream(
    samples: Sequence[Sample], targets: tuple[StainProfile, StainProfile], length: int, report: StageCallback
) -> PixelStream:
    """Draw `length` pixels from `samples`, with equal class frequencies and uniformly within each class.

    Views are normalised to `targets`, and `report` receives the progress. Memory use depends on `length` and not on the
    size of the data set. The stream is empty if no pixel is labelled.
    """
    random = np.random.default_rng(0)
    count_per_frame = -(-length // len(samples))
    _, patients = np.unique([sample.patient for sample in samples], return_inverse=True)
    colors, groups = [np.empty((0, 3, 3), np.uint8)], []
    for sample, patient in zip(iterate_with_progress(samples, "Drawing pixels", report), patients, strict=True):
        views, labels = load_views(sample, targets)
        for value in (NOT_CANCER, CANCER):
            if (indices := np.flatnonzero(labels == value)).size:
                colors.append(views.reshape(3, -1, 3)[:, random.choice(indices, count_per_frame)].swapaxes(0, 1))
                groups.append((value == CANCER, patient, indices.size))
    cancer, patient_ids, sizes = np.repeat(np.array(groups, np.intp).reshape(-1, 3), count_per_frame, axis=0).T
    candidates = PixelStream(np.concatenate(colors), cancer.astype(bool), patient_ids)
    if not groups:
        return candidates
    weights = sizes / np.bincount(cancer, sizes)[cancer]
    return candidates[random.choice(len(candidates), length, p=weights / weights.sum())]
