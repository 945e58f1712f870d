"""Inter-rater agreement on one image: the majority vote and Fleiss' kappa, as in Sitnik et al. 2021."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from frozenread.errors import FrozenReadError
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.typing import BoolArray, UInt8Array

MAX_READERS = 255
_LANDIS_KOCH_BANDS = ((0.2, "slight"), (0.4, "fair"), (0.6, "moderate"), (0.8, "substantial"), (1.0, "almost perfect"))
"""The upper bound and the name of each band (Landis and Koch 1977)."""
_MAX_HISTOGRAM_PIXELS = 2**24
"""OpenCV counts in float32, which is exact up to this value."""


@dataclass(frozen=True, eq=False)
class VoteCounts:
    """Per-pixel (H, W) counts of the readers who labelled `cancer` and `unassessed`, out of `reader_count`."""

    reader_count: int
    cancer: UInt8Array
    unassessed: UInt8Array

    @classmethod
    def from_labels(cls, labels: Sequence[UInt8Array]) -> VoteCounts:
        """Count the votes in `labels`: one (H, W) label image for each of 2 to `MAX_READERS` readers."""
        if not 2 <= len(labels) <= MAX_READERS:
            raise FrozenReadError(f"Agreement needs the labels of 2 to {MAX_READERS} readers, not {len(labels)}.")
        if len({label_image.shape for label_image in labels}) > 1:
            raise FrozenReadError("The readers' labels differ in size, so they are not of one frame.")
        cancer, unassessed = np.zeros((2, *labels[0].shape), np.uint8)
        for label_image in labels:
            cancer += (label_image == CANCER).view(np.uint8)
            unassessed += (label_image == NOT_ASSESSED).view(np.uint8)
        return cls(len(labels), cancer, unassessed)

    @property
    def rated(self) -> BoolArray:
        """The (H, W) mask of pixels that every reader assessed; kappa needs equally many ratings per pixel."""
        return np.equal(self.unassessed, 0)

    def compute_majority(self) -> UInt8Array:
        """Return the (H, W) labels that over half of the readers chose, and NOT_ASSESSED without a majority."""
        half = self.reader_count // 2
        labels = np.full(self.cancer.shape, NOT_ASSESSED, np.uint8)
        labels[self.reader_count - self.cancer - self.unassessed > half] = NOT_CANCER
        labels[self.cancer > half] = CANCER
        return labels

    def compute_agreement_map(self) -> UInt8Array:
        """Return the (H, W) fraction of readers who labelled cancer, scaled to 0-255."""
        return np.asarray(cv2.convertScaleAbs(self.cancer, alpha=255 / self.reader_count), np.uint8)

    def count_ratings(self) -> NDArray[np.int64]:
        """Return the histogram of cancer votes, from 0 to `reader_count`, over the rated pixels."""
        bin_count = self.reader_count + 1
        votes, rated = self.cancer.ravel(), self.rated.view(np.uint8).ravel()
        histogram = np.zeros(bin_count, np.int64)
        for start in range(0, votes.size, _MAX_HISTOGRAM_PIXELS):
            chunk = np.s_[None, start : start + _MAX_HISTOGRAM_PIXELS]
            histogram += (
                cv2.calcHist([votes[chunk]], [0], rated[chunk], [bin_count], [0, bin_count]).ravel().astype(np.int64)
            )
        return histogram


def compute_fleiss_kappa(ratings: ArrayLike, repeats: ArrayLike = 1) -> float | None:
    """Return Fleiss' (1971) kappa, or None if all ratings are equal, since the expected agreement is then 1.

    `ratings`, (subjects, categories), counts the readers who chose each category. `repeats` is the number of subjects
    that each row represents. Fleiss assumes a constant reader count; where it varies, subjects keep equal weights.
    """
    table = np.asarray(ratings, np.float64)
    weights = np.broadcast_to(np.asarray(repeats, np.float64), len(table))
    reader_counts = table.sum(axis=1)
    totals = (weights / reader_counts) @ table
    if np.count_nonzero(totals) < 2:
        return None
    observed = np.average((table * (table - 1)).sum(axis=1) / (reader_counts * (reader_counts - 1)), weights=weights)
    expected = np.square(totals / totals.sum()).sum()
    return float((observed - expected) / (1 - expected))


def compute_kappa_from_counts(histograms: Sequence[NDArray[np.int64]]) -> float | None:
    """Return kappa with every pixel as a subject; `histograms` holds each image's `VoteCounts.count_ratings()`."""
    ratings = [(votes, len(histogram) - 1 - votes) for histogram in histograms for votes in range(len(histogram))]
    return compute_fleiss_kappa(ratings, np.concatenate(histograms))


def describe_kappa(kappa: float | None) -> str:
    """Return the name of the Landis and Koch band of `kappa`. The bands are defined to two decimals."""
    if kappa is None:
        return "undefined"
    return (
        "poor"
        if kappa < 0
        else next(band for upper_bound, band in _LANDIS_KOCH_BANDS if round(kappa, 2) <= upper_bound)
    )
