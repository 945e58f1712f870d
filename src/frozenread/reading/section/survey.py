"""A first look at a section: where it has anything but glass, and its colors and scale."""

import statistics
from dataclasses import dataclass

import numpy as np

from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.source import ImageSource
from frozenread.models.manifest import ModelManifest
from frozenread.reading.preprocessing import hide_ink
from frozenread.reading.scale_estimator import ScaleEstimate, ScaleEstimator
from frozenread.reading.section.grid import read_overview
from frozenread.reading.section.margins import classify_ink_colors
from frozenread.tissue.estimators import ESTIMATORS
from frozenread.tissue.quality.assessment import assess_quality
from frozenread.tissue.quality.features import CELL_UM, compute_local_mean
from frozenread.tissue.stains import StainProfile
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.typing import BoolArray, Float32Array, ProgressCallback, Shape, UInt8Array

OVERVIEW_UM_PER_PX = 16.0
"""The smallest focus, 36 µm across, still fills a pixel."""
UNSCALED_OVERVIEW_DOWNSAMPLE = 32
MAX_CONTENT_TRANSMITTANCE = 0.95
"""An overview pixel is not glass if any channel transmits less. The thin cell walls of fat transmit about 0.9."""
MAX_STAINED_TRANSMITTANCE = 0.8
SAMPLE_COUNT, SAMPLE_UM = 12, 512
SCALE_SAMPLE_COUNT, SCALE_SAMPLE_PX = 5, 1024


@dataclass(frozen=True, eq=False)
class Overview:
    """A section at about `OVERVIEW_UM_PER_PX`.

    Attributes
    ----------
    pixels : (h, w, 3) uint8 array
        Black where the source has no data.
    missing : (h, w) bool array
        Where the source has no data.
    """

    source: ImageSource
    pixels: UInt8Array
    missing: BoolArray

    def find_content(self, white: Float32Array, max_transmittance: float = MAX_CONTENT_TRANSMITTANCE) -> BoolArray:
        """Return the scanned pixels at which any channel is below `max_transmittance` times the RGB `white`."""
        content: BoolArray = (self.pixels < max_transmittance * white).any(axis=2) & ~self.missing
        return content

    def find_ink(self, white: Float32Array) -> BoolArray:
        """Return the pixels that have the color of ink, under the RGB white point `white`."""
        return (classify_ink_colors(self.pixels, white) > 0) & ~self.missing

    def choose_samples(self, count: int, side_px: int, downsample: float) -> list[Box]:
        """Return up to `count` squares of `side_px` on the grid of `downsample`, spread over the stained area."""
        stained = self.find_content(estimate_brightest_color(self.pixels), MAX_STAINED_TRANSMITTANCE)
        density = compute_local_mean(stained, 9)
        indices = np.flatnonzero(stained & (density >= density.max() / 2))
        grid = Box.from_shape(compute_grid_shape(self.source.shape, downsample))
        count = min(count, len(indices))
        # Golden-ratio steps do not line up with the rows of a rectangular section.
        chosen = indices[(np.arange(1, count + 1) * (5**0.5 - 1) / 2 % 1 * len(indices)).astype(np.intp)]
        centers = (np.column_stack(np.unravel_index(chosen, stained.shape)) + 0.5) * grid.shape / stained.shape
        return [Box(y, x, y, x).expand(side_px // 2) & grid for y, x in centers.astype(int).tolist()]


def load_overview(source: ImageSource, progress: ProgressCallback | None) -> Overview:
    """Read the overview of `source`, calling `progress` with the completed fraction."""
    downsample = OVERVIEW_UM_PER_PX / source.um_per_px if source.um_per_px else UNSCALED_OVERVIEW_DOWNSAMPLE
    pixels, coverage = read_overview(source, max(1, downsample), progress)
    missing = np.zeros(pixels.shape[:2], bool) if coverage is None else ~coverage
    pixels[missing] = 0
    return Overview(source, pixels, missing)


def estimate_section_scale(overview: Overview, estimator: ScaleEstimator) -> ScaleEstimate | None:
    """Return the median of the estimates of `estimator` on samples from `overview`; None if it has no tissue.

    Its spread is at least that between the samples, so that one unusual tissue cannot contradict a pixel size.
    """
    source = overview.source
    boxes = overview.choose_samples(SCALE_SAMPLE_COUNT, SCALE_SAMPLE_PX, 1)
    estimates = [estimate for box in boxes if (estimate := estimator.estimate_scale(source.read_region(box).pixels))]
    if not estimates:
        return None
    um_per_px = statistics.median_low(estimate.um_per_px for estimate in estimates)
    spread = statistics.median(max(each.spread, each.compute_octave_distance(um_per_px)) for each in estimates)
    return ScaleEstimate(um_per_px, spread)


def estimate_section_colors(
    overview: Overview, manifest: ModelManifest, um_per_px: float
) -> tuple[Float32Array, StainProfile | None]:
    """Return one white point and one stain fit for a whole section, so that its tiles have no color seams.

    Parameters
    ----------
    overview : Overview
        The section.
    manifest : ModelManifest
        Gives the stain estimator, and the pixel size of the samples.
    um_per_px : float
        The section's pixel size at full resolution.

    Returns
    -------
    white : (3,) float32 array
        RGB from 1 to 255.
    stains : StainProfile or None
        The median of the samples' fits. None if no sample has a fit, or the model needs none.
    """
    downsample = max(1, manifest.um_per_px / um_per_px)
    boxes = overview.choose_samples(SAMPLE_COUNT, max(8, round(SAMPLE_UM / um_per_px / downsample)), downsample)
    images = [overview.source.read_region(box, downsample) for box in boxes]
    samples = [pixels if coverage is None else pixels * coverage[..., None] for pixels, coverage in images]
    if not samples:
        return estimate_brightest_color(overview.pixels), None
    # From the samples, since scanners pad the overview with a white that is brighter than their glass.
    white = np.quantile([estimate_brightest_color(sample) for sample in samples], 0.75, axis=0).astype(np.float32)
    if manifest.stain_estimator is None:
        return white, None
    fits = []
    for sample in samples:
        quality = assess_quality(
            sample, um_per_px * downsample, white, (round(SAMPLE_UM / CELL_UM),) * 2, nuclei_resolved=False
        )
        if fit := ESTIMATORS[manifest.stain_estimator](hide_ink(sample, white, quality), white):
            fits.append(fit)
    if not fits:
        return white, None
    vectors = np.median([fit.vectors for fit in fits], axis=0)
    haematoxylin, eosin = map(tuple, (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).tolist())
    return white, StainProfile((haematoxylin, eosin), tuple(np.median([fit.maxima for fit in fits], axis=0).tolist()))


def crop_overview_mask(mask: BoolArray, box: Box, grid_shape: Shape) -> BoolArray:
    """Return the part of the overview's `mask` that overlaps `box`, which is on a grid of `grid_shape`."""
    return mask[box.rescale(grid_shape, mask.shape).slices]
