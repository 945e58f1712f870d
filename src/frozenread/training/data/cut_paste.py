"""Cut-and-paste augmentation that decorrelates the class label from the data source and the spatial context."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from frozenread.labels.raster import CANCER
from frozenread.tissue.stains import StainProfile, compute_optical_density
from frozenread.training.data.augmentation import ImageArray, make_smooth_noise, sample_rotation
from frozenread.training.data.cache import CachedSample
from frozenread.training.data.stain_targets import MAX_AMOUNT
from frozenread.training.recipes.second_reader import SecondReader

MAX_ZOOM, MAX_REDUCTION = 1.75, 1.45
CANCER_PROBABILITY = 0.48
PASTE_PROBABILITY = 0.38
RESTAIN_PROBABILITY = 0.9
PATIENT_EXPONENT = 0.5
"""A patient is sampled in proportion to their image count to this power."""
SOURCE_EXPONENT = 0.6
"""A source is sampled in proportion to the sum of its patients' weights to this power, which favours small sources."""
MAX_MOSAIC_CROPS = 12

Crop = tuple[ImageArray, ImageArray]
"""Optical density (S, S, 3) and labels (S, S)."""


class CutPasteSampler:
    """Random crops of `samples`, balanced by class, source and patient."""

    def __init__(self, samples: Sequence[CachedSample], recipe: SecondReader) -> None:
        self._samples = samples = [sample for sample in samples if not sample.needs_labels]
        self._recipe = recipe
        groups = [(sample.source, sample.cancer) for sample in samples]
        image_counts = Counter((sample.source, sample.cancer, sample.patient) for sample in samples)
        patient_weights = np.array(
            [image_counts[sample.source, sample.cancer, sample.patient] ** (PATIENT_EXPONENT - 1) for sample in samples]
        )
        weights = patient_weights * [sample.weights.mean() for sample in samples]
        members = {group: np.array([other == group for other in groups]) for group in set(groups)}
        for is_member in members.values():
            weights[is_member] *= patient_weights[is_member].sum() ** SOURCE_EXPONENT / weights[is_member].sum()
        cancer = np.array([sample.cancer for sample in samples])
        # If every image contains cancer, their benign parts serve as the benign images.
        self._class_cdfs = {True: (weights * cancer).cumsum(), False: (weights * (~cancer | cancer.all())).cumsum()}
        self._group_cdfs = {group: (weights * is_member).cumsum() for group, is_member in members.items()}

    def sample_crop(self, random: Generator) -> Crop:
        """Return one crop, which may be a cancer or benign foreground pasted on a benign background."""
        stains = self._choose_sample(random, self._class_cdfs[False]).stains
        if random.random() >= RESTAIN_PROBABILITY or (stains and max(stains.maxima) > MAX_AMOUNT):
            stains = None
        is_cancer = random.random() < CANCER_PROBABILITY
        foreground = self._sample_mosaic(random, is_cancer, stains)
        if random.random() >= PASTE_PROBABILITY:
            return foreground
        # Benign tissue is pasted as often as cancer, and in the same shapes, so a border carries no information.
        side, choice = self._recipe.crop, random.random()
        if choice < 0.35:
            donor = self._choose_sample(random, self._class_cdfs[True])
            glands = foreground if is_cancer else self._warp_sample(random, donor, None)[0]
            alpha = cv2.blur((glands[1] == CANCER).astype(np.float32), (3, 3))
            if random.random() < 0.5 or alpha.mean() > 0.9:
                alpha *= _make_blob_mask(random, side)
        elif choice < 0.5:
            strands = np.abs(make_smooth_noise(random, side, side // int(random.integers(35, 70)) + 2))
            alpha = np.clip((strands - random.uniform(0.12, 0.35)) * 15 + 0.5, 0, 1)
        else:
            alpha = _make_blob_mask(random, side)
        return _blend_crops(foreground, self._sample_mosaic(random, False, stains), alpha)

    def _choose_sample(self, random: Generator, cdf: ImageArray) -> CachedSample:
        return self._samples[int(cdf.searchsorted(random.uniform(0, cdf[-1]), side="right"))]

    def _sample_mosaic(self, random: Generator, is_cancer: bool, stains: StainProfile | None) -> Crop:
        """Return a crop of one class. Small images are tiled, because reflection would identify their source."""
        sample = self._choose_sample(random, self._class_cdfs[is_cancer])
        crop, coverage = self._warp_sample(random, sample, stains)
        for _ in range(MAX_MOSAIC_CROPS):
            if coverage.mean() > 0.5:
                break
            rows, columns = np.nonzero(coverage[::8, ::8] < 0.5)
            index = int(random.integers(len(rows)))
            other = self._choose_sample(random, self._group_cdfs[sample.source, sample.cancer])
            other_crop, alpha = self._warp_sample(random, other, stains, (8 * columns[index], 8 * rows[index]))
            crop, coverage = _blend_crops(other_crop, crop, alpha), np.maximum(coverage, alpha)
        return crop

    def _warp_sample(
        self,
        random: Generator,
        sample: CachedSample,
        stains: StainProfile | None,
        center: tuple[int, int] | None = None,
    ) -> tuple[Crop, ImageArray]:
        """Return a crop under a random affine transform, and its (S, S) coverage, which is 0 in reflected borders."""
        side = self._recipe.crop
        zoom = np.exp(random.uniform(*np.log([1 / MAX_ZOOM, MAX_REDUCTION])))
        step = self._recipe.um_per_px / sample.um_per_px * zoom
        linear = (
            step * sample_rotation(random) @ (np.diag([random.choice([-1, 1]), 1]) + random.normal(0, 0.08, (2, 2)))
        )
        size = np.array(sample.labels.shape[::-1])
        inset = np.minimum(0.35 * side * step, size / 2)
        cdf = sample.weights.cumsum()
        row, column = np.unravel_index(cdf.searchsorted(random.uniform(0, cdf[-1])), sample.weights.shape)
        position = (size * (random.random(2) + np.array([column, row])) / len(sample.weights)).clip(inset, size - inset)
        matrix = np.column_stack([linear, position - linear @ (center or (side / 2,) * 2)])
        pixels, labels = (
            cv2.warpAffine(
                array.load(), matrix, (side, side), flags=method | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
            )
            for array, method in ((sample.pixels, cv2.INTER_LINEAR), (sample.labels, cv2.INTER_NEAREST))
        )
        lookup_table = compute_optical_density(np, np.arange(256, dtype=np.float32)[:, None, None], sample.white)
        density = cv2.LUT(pixels, lookup_table)
        if stains and sample.stains:
            density = cv2.transform(density, _sample_stain_transform(random, sample.stains, stains))
        corners = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * 1.2 - 0.1) * size
        outline = np.linalg.solve(linear, (corners - matrix[:, 2]).T).T.astype(np.int32)
        coverage = cv2.blur(cv2.fillConvexPoly(np.zeros((side, side), np.float32), outline, (1,)), (5, 5))
        return (density, labels), coverage


def _make_blob_mask(random: Generator, side: int) -> ImageArray:
    noise = make_smooth_noise(random, side, side // int(random.integers(32, 96)) + 1) + random.uniform(-0.9, 0.9)
    return np.asarray(np.clip(noise * random.uniform(5, 25) + 0.5, 0, 1))


def _blend_crops(foreground: Crop, background: Crop, alpha: ImageArray) -> Crop:
    density = cv2.blendLinear(foreground[0], background[0], alpha, 1 - alpha)
    return density, np.where(alpha > 0.5, foreground[1], background[1])


def _sample_stain_transform(random: Generator, source: StainProfile, target: StainProfile) -> ImageArray:
    """Return a 3 × 3 density transform to `target`. Part of the source's intensity is kept: tumour is darker."""
    gains = np.divide(target.maxima, source.maxima) ** random.uniform(0.4, 1)
    unmixing = np.linalg.pinv(np.transpose(source.vectors))
    residual = np.eye(3) - np.transpose(source.vectors) @ unmixing
    return np.asarray(np.transpose(target.vectors) * gains @ unmixing + random.uniform(0, 0.7) * residual)
