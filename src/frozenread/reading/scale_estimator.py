"""Estimation of a frame's pixel size from the scale of its tissue's texture."""

import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from frozenread import paths
from frozenread.errors import FrozenReadError
from frozenread.inference.cpu import make_session_options, onnxruntime
from frozenread.tissue.grain import (
    OCTAVES,
    STEPS_PER_OCTAVE,
    build_pyramid,
    sample_tissue_patches,
    standardize_contrast,
)
from frozenread.typing import Float32Array, UInt8Array

CANDIDATES = np.arange(-4 * STEPS_PER_OCTAVE, 3 * STEPS_PER_OCTAVE + 1) / STEPS_PER_OCTAVE
"""The pixel sizes that a frame may have, as log2 of µm/px: 0.06 to 8."""
PATCH_COUNT, SCREENING_PATCH_COUNT = 12, 4
"""Patches from each pyramid level, and from the single level that screens a given pixel size."""
SCREENING_UM_PER_PX = 1.2
# The rest were chosen on validation frames; see models/scale/README.md.
COARSEST_LEVEL_UM_PER_PX = 4
"""Halving stops here: nuclei no longer show, and glands would be taken for them."""
MIN_PROBABILITY = 0.005
"""Added to each patch's probabilities, so that no single patch can exclude a size."""
EFFECTIVE_SAMPLE_COUNT = 3
"""The errors of a frame's patches are correlated, so they count as this many independent samples."""
MAX_CONFIDENT_OCTAVES = MAX_AGREEING_OCTAVES = 0.5
TOLERANCE_OCTAVES = 0.6
"""A given size may be this far beyond the estimate's spread: cells differ in size between tissues and laboratories."""

LevelScore = tuple[np.ndarray, float]
"""The log odds of each of `CANDIDATES`, and their weight."""


@dataclass(frozen=True)
class ScaleEstimate:
    um_per_px: float
    """Rounded to two significant digits."""
    spread: float
    """Its standard deviation, in octaves."""

    @property
    def is_confident(self) -> bool:
        return self.spread <= MAX_CONFIDENT_OCTAVES

    def compute_octave_distance(self, um_per_px: float) -> float:
        return abs(math.log2(self.um_per_px / um_per_px))

    def excludes_size(self, um_per_px: float) -> bool:
        return self.is_confident and self.compute_octave_distance(um_per_px) > TOLERANCE_OCTAVES + self.spread


class ScaleEstimator:
    """Thread-safe. It runs on the CPU, so that the estimate does not depend on the reader's device."""

    def __init__(self, path: Path = paths.SCALE_ESTIMATOR) -> None:
        options = make_session_options()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base class.
            raise FrozenReadError(f"{path} is missing or damaged. Install FrozenRead again.") from error

    def estimate_scale(self, pixels: UInt8Array) -> ScaleEstimate | None:
        """Return the estimate for (H, W, 3) `pixels`, or None if they have no texture.

        Each pyramid level is scored separately, so blur and empty magnification affect only the finest.
        """
        scores: list[LevelScore] = []
        estimate = None
        for octave, level in enumerate(build_pyramid(pixels)):
            if estimate and estimate.um_per_px * 2**octave > COARSEST_LEVEL_UM_PER_PX:
                break
            scores += self._score_level(level, octave, PATCH_COUNT)
            estimate = _combine_scores(scores)
        return estimate

    def find_contradiction(self, pixels: UInt8Array, um_per_px: float) -> ScaleEstimate | None:
        """Return the estimate for (H, W, 3) `pixels` if it excludes `um_per_px`, else None."""
        estimate = self.estimate_if_different(pixels, um_per_px)
        return estimate if estimate and estimate.excludes_size(um_per_px) else None

    def estimate_if_different(self, pixels: UInt8Array, um_per_px: float) -> ScaleEstimate | None:
        """Return the estimate for `pixels` if it is more than `MAX_AGREEING_OCTAVES` from `um_per_px`, else None."""
        level_index = max(0, round(math.log2(SCREENING_UM_PER_PX / um_per_px)))
        levels = list(islice(build_pyramid(pixels), level_index + 1))
        screening = (
            _combine_scores(self._score_level(levels[-1], len(levels) - 1, SCREENING_PATCH_COUNT)) if levels else None
        )
        if (
            screening
            and screening.is_confident
            and screening.compute_octave_distance(um_per_px) <= MAX_AGREEING_OCTAVES
        ):
            return None
        estimate = self.estimate_scale(pixels)
        return estimate if estimate and estimate.compute_octave_distance(um_per_px) > MAX_AGREEING_OCTAVES else None

    def compute_log_odds(self, squares: Float32Array) -> Float32Array:
        """Return (N, len(OCTAVES)) log probabilities for N contrast-standardized `squares`."""
        odds: Float32Array = self._session.run(None, {"squares": squares})[0]
        return odds

    def _score_level(self, level: UInt8Array, octave: int, max_count: int) -> list[LevelScore]:
        """Return the score of `level`, the frame downsampled by ``2**octave``; nothing if it has no texture."""
        squares = sample_tissue_patches(level, max_count)
        if not len(squares):
            return []
        odds = np.log(np.exp(self.compute_log_odds(standardize_contrast(squares))) + MIN_PROBABILITY).mean(axis=0)
        return [(np.interp(CANDIDATES + octave, OCTAVES, odds), math.sqrt(len(squares)))]


def _combine_scores(scores: list[LevelScore]) -> ScaleEstimate | None:
    if not scores:
        return None
    log_odds, weights = zip(*scores, strict=True)
    odds = np.exp(EFFECTIVE_SAMPLE_COUNT * np.average(log_odds, axis=0, weights=weights))
    mean = np.average(CANDIDATES, weights=odds)
    return ScaleEstimate(float(f"{2**mean:.2g}"), math.sqrt(np.average((CANDIDATES - mean) ** 2, weights=odds)))
