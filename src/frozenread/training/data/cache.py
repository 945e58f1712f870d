"""Training images prepared for cropping, in a memory-mapped file so that memory does not grow with the data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from skimage.filters import threshold_otsu

from frozenread.datasets.sample import Sample
from frozenread.frames.resampling import resize_image, resize_labels, scale_shape
from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.tissue.stains import StainProfile, estimate_stains
from frozenread.tissue.tissue_map import map_tissue
from frozenread.tissue.white_point import estimate_white_point
from frozenread.training.loop import map_in_threads
from frozenread.training.recipe import StageCallback, iterate_with_progress
from frozenread.typing import BoolArray, Float32Array, UInt8Array

GLASS_TRANSMITTANCE = 0.88
WIDE_GLASS_UM = 24
"""Masks often include lumens. Glass this wide is never epithelium, whatever the mask says."""
HAEMATOXYLIN_SIGMA_UM = 5
"""Smoothing that spreads a nucleus's stain over its cytoplasm."""
GRID_SHAPE = (8, 8)
OUTLINE_SIGMA_UM, OUTLINE_UM_PER_PX = 25, 5
MIN_OUTLINE_WEIGHT, MIN_NUCLEI_WEIGHT = 0.15, 0.03
"""Sampling weights of the least informative grid cells, where the most informative have about 1."""


@dataclass(frozen=True)
class StoredArray:
    """A reference to a uint8 array in a cache file, which is cheap to send to a worker process."""

    path: Path
    offset: int
    shape: tuple[int, ...]

    @classmethod
    def append(cls, path: Path, array: UInt8Array) -> StoredArray:
        """Write `array` at the end of the file at `path`, which must not have been loaded from yet."""
        with path.open("ab") as file:
            offset = file.tell()
            file.write(array.tobytes())
        return cls(path, offset, array.shape)

    def load(self) -> UInt8Array:
        """Return a read-only view of the array."""
        return np.ndarray(self.shape, np.uint8, map_cache_file(self.path), self.offset)


@cache
def map_cache_file(path: Path) -> UInt8Array:
    """Memory-map `path` once for each process. `map_cache_file.cache_clear()` releases the files."""
    return np.memmap(path, np.uint8, "r")


@dataclass(frozen=True, eq=False)
class CachedSample:
    pixels: StoredArray
    """(H, W, 3) RGB."""
    labels: StoredArray
    """(H, W) label values."""
    um_per_px: float
    white: Float32Array
    stains: StainProfile | None
    source: str
    patient: str
    cancer: bool
    needs_labels: bool
    """True if the image contains cancer that no pixel label locates. It is not sampled until it is pseudo-labelled."""
    weights: Float32Array
    """`GRID_SHAPE`: the relative probability that a crop is centred in each part of the image."""


def cache_samples(
    samples: Sequence[Sample], finest_um_per_px: float, path: Path, by_nuclei: bool, report: StageCallback
) -> list[CachedSample]:
    """Load and prepare each sample once.

    Parameters
    ----------
    samples : sequence of Sample
        Those with no labelled pixel and no cancer are omitted from the result.
    finest_um_per_px : float
        Finer images are downsampled to this pixel size.
    path : Path
        A new file, which receives the pixels and labels.
    by_nuclei : bool
        Whether sampling weights are multiplied by the nuclear density.
    report : callable
        Receives the progress.
    """
    cached = []
    prepared = map_in_threads(partial(_prepare_sample, um_per_px=finest_um_per_px, by_nuclei=by_nuclei), samples)
    for sample in iterate_with_progress(samples, "Preparing frames", report):
        pixels, labels, um_per_px, white, stains, weights = next(prepared)
        has_cancer_labels = bool((labels == CANCER).any())
        needs_labels = bool(sample.cancer) and sample.mask is None and not has_cancer_labels
        if needs_labels or (labels != NOT_ASSESSED).any():
            arrays = StoredArray.append(path, pixels), StoredArray.append(path, labels)
            origin = sample.source, sample.patient
            is_cancer = has_cancer_labels or needs_labels
            cached.append(CachedSample(*arrays, um_per_px, white, stains, *origin, is_cancer, needs_labels, weights))
    return cached


def _prepare_sample(
    sample: Sample, um_per_px: float, by_nuclei: bool
) -> tuple[UInt8Array, UInt8Array, float, Float32Array, StainProfile | None, Float32Array]:
    frame, labels = sample.load()
    assert frame.um_per_px is not None
    um_per_px = max(um_per_px, frame.um_per_px)
    shape = scale_shape(frame.shape, frame.um_per_px / um_per_px)
    pixels, labels = resize_image(frame.pixels, shape), resize_labels(labels, shape).copy()
    white = estimate_white_point(pixels)
    glass = cv2.inRange(pixels, np.float64(GLASS_TRANSMITTANCE * white), np.full(3, 255.0))
    weights = np.ones(GRID_SHAPE, np.float32)
    if (cancer := labels == CANCER).any():
        weights = compute_outline_weights(cancer, (labels == NOT_CANCER) & (glass == 0), um_per_px)
        labels[find_disputed_pixels(pixels, white, cancer, um_per_px)] = NOT_ASSESSED
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(WIDE_GLASS_UM / um_per_px) | 1,) * 2)
    labels[cv2.morphologyEx(glass, cv2.MORPH_OPEN, disc) > 0] = NOT_CANCER
    if by_nuclei:
        weights *= resize_to_grid(map_tissue(pixels, um_per_px).density()) + MIN_NUCLEI_WEIGHT
    return pixels, labels, um_per_px, white, estimate_stains(pixels, white), weights


def find_disputed_pixels(pixels: UInt8Array, white: Float32Array, cancer: BoolArray, um_per_px: float) -> BoolArray:
    """Return the (H, W) pixels of `cancer` that are too pale to be viable epithelium for certain.

    In CoCaHis's convention lumens, luminal necrosis and stroma are not cancer, but many masks include them. They
    absorb little red light, which haematoxylin does and eosin does not.

    Parameters
    ----------
    pixels : (H, W, 3) uint8 array
    white : (3,) float array
        The white point of `pixels`.
    cancer : (H, W) bool array
    um_per_px : float
    """
    density = np.log(white[0] / np.maximum(pixels[..., 0], 1), dtype=np.float32)
    density = cv2.GaussianBlur(density, (0, 0), HAEMATOXYLIN_SIGMA_UM / um_per_px)
    # Otsu's method splits even an image that is all epithelium, so at most a quarter of the mask is disputed.
    threshold = min(threshold_otsu(density), np.percentile(density[cancer], 25))
    return np.asarray(cancer & (density < threshold))


def compute_outline_weights(cancer: BoolArray, other_tissue: BoolArray, um_per_px: float) -> Float32Array:
    """Return sampling weights that are high where the (H, W) masks `cancer` and `other_tissue` at `um_per_px` meet.

    A coarse mask, which includes both tissues, has few such places and is seldom sampled.
    """
    size = scale_shape(cancer.shape, um_per_px / OUTLINE_UM_PER_PX)[::-1]
    near_cancer, near_other = (
        cv2.GaussianBlur(
            cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA),
            (0, 0),
            OUTLINE_SIGMA_UM / OUTLINE_UM_PER_PX,
        )
        for mask in (cancer, other_tissue)
    )
    return resize_to_grid(np.asarray(4 * near_cancer * near_other, np.float32)) + np.float32(MIN_OUTLINE_WEIGHT)


def resize_to_grid(values: Float32Array) -> Float32Array:
    """Return the mean of the (h, w) `values` in each cell of the sampling grid."""
    return np.asarray(cv2.resize(values, GRID_SHAPE, interpolation=cv2.INTER_AREA), np.float32)
