"""Random tissue squares at known pixel sizes, augmented so that structure size is the only cue to the pixel size."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from frozenread.datasets.sample import Sample
from frozenread.tissue.grain import OCTAVES, SIDE, standardize_contrast
from frozenread.tissue.quality.features import downsample_by_two
from frozenread.tissue.stains import compute_optical_density
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.training.data.augmentation import (
    ImageArray,
    make_smooth_noise,
    perturb_stains,
    sample_rotation,
    simulate_camera,
    simulate_frozen_section,
)
from frozenread.typing import Float32Array

LABEL_SIGMA_OCTAVES = 0.17
"""Standard deviation of the soft labels, because most sources' pixel sizes are themselves estimates."""
MIN_COVERED_FRACTION = 0.45
"""A frame is reflected to fill a square, and is not used at scales where it spans less than this fraction of one."""
PASTED_FRACTION, GLASS_FRACTION, NOISE_FRACTION = 0.15, 0.15, 0.03


class SquareSampler:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._frames: list[tuple[list[ImageArray], float, ImageArray]] = []
        for sample in samples:
            frame, _ = sample.load()
            assert frame.um_per_px is not None
            levels = [frame.pixels]
            while min(levels[-1].shape[:2]) >= SIDE * MIN_COVERED_FRACTION * 2:
                levels.append(downsample_by_two(levels[-1]))
            table = compute_optical_density(
                np, np.arange(256, dtype=np.float32)[:, None, None], estimate_brightest_color(frame.pixels)
            )
            self._frames.append((levels, frame.um_per_px, table))
        sizes = Counter(sample.source for sample in samples)
        # Sources are sampled in proportion to the square root of their size, which upweights small ones.
        weights = np.array([sizes[sample.source] ** -0.5 for sample in samples])
        widths_um = np.array([min(levels[0].shape[:2]) * um_per_px for levels, um_per_px, _ in self._frames])
        needed_um = np.minimum(MIN_COVERED_FRACTION * SIDE * 2**OCTAVES, widths_um.max())
        self._cumulative_weights = (weights * (widths_um >= needed_um[:, None])).cumsum(axis=1)

    def get_batch(self, step: int, size: int) -> tuple[Float32Array, Float32Array]:
        """Return `size` standardised squares and their target distributions over `OCTAVES`, seeded by `step`."""
        random = np.random.default_rng(step)
        pixels, targets = map(np.stack, zip(*(self._sample_square(random) for _ in range(size)), strict=True))
        return standardize_contrast(pixels), (targets / targets.sum(axis=1, keepdims=True)).astype(np.float32)

    def _sample_square(self, random: Generator) -> tuple[ImageArray, ImageArray]:
        if random.random() < NOISE_FRACTION:
            return simulate_camera(random, _make_noise_density(random)), np.ones(len(OCTAVES))
        octave = random.uniform(OCTAVES[0] - 0.125, OCTAVES[-1] + 0.125)
        density = self._sample_density(random, octave)
        if (draw := random.random()) < PASTED_FRACTION + GLASS_FRACTION:
            other = self._sample_density(random, octave) if draw < PASTED_FRACTION else np.zeros_like(density)
            border = make_smooth_noise(random, SIDE, int(random.integers(2, 6))) + random.uniform(0.2, 1)
            blend_weight = np.clip(border * random.uniform(4, 20), 0, 1)
            density = cv2.blendLinear(density, other, blend_weight, 1 - blend_weight)
        pixels = simulate_camera(random, simulate_frozen_section(random, perturb_stains(random, density))[0])
        return pixels, np.exp(-0.5 * ((OCTAVES - octave) / LABEL_SIGMA_OCTAVES) ** 2)

    def _sample_density(self, random: Generator, octave: float) -> ImageArray:
        """Return the optical density of a randomly rotated, flipped and sheared square at 2**`octave` µm/px."""
        cumulative_weights = self._cumulative_weights[np.abs(OCTAVES - octave).argmin()]
        levels, um_per_px, table = self._frames[
            int(cumulative_weights.searchsorted(random.uniform(0, cumulative_weights[-1]), side="right"))
        ]
        # Choose at random between the finer level, which aliases as a coarse sensor does, and the smoother one.
        level = int(np.clip(octave - np.log2(um_per_px) + random.uniform(-0.3, 0.5), 0, len(levels) - 1))
        step = 2 ** (octave - level) / um_per_px
        rotation = sample_rotation(random)
        linear = step * rotation @ (np.diag([1 - 2 * random.integers(2), 1]) + random.normal(0, 0.06, (2, 2)))
        size = np.array(levels[level].shape[1::-1])
        inset = np.minimum(0.4 * SIDE * step, size / 2)
        matrix = np.column_stack([linear, random.uniform(inset, size - inset) - linear @ [SIDE / 2, SIDE / 2]])
        flags = int(random.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])) | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(levels[level], matrix, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REFLECT)
        return np.asarray(cv2.LUT(pixels, table))


def _make_noise_density(random: Generator) -> ImageArray:
    """Return smooth noise of random scale and colour, for which the target distribution is uniform."""
    noise = make_smooth_noise(random, SIDE, int(2 ** random.uniform(1, 6)))
    if random.random() < 0.4:
        noise = np.sign(noise - random.uniform(-1, 1)).astype(np.float32)
    color = random.uniform(0.2, 1, 3).astype(np.float32)
    return np.asarray(np.maximum((1 + random.uniform(0, 0.8) * noise[..., None]) * color, 0))
