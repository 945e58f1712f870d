"""SCAN, glass, nuclei and patch selection: their time, against direct scikit-image calls and at ten times the area.

python -m benchmarks.patches
"""

import time
from functools import partial

import numpy as np
from scipy import ndimage, signal
from skimage import color, exposure, filters, measure, morphology, util

from benchmarks.nuclei import compute_dice
from benchmarks.timing import measure_median_ms, print_metric
from frozenread.frames.practice import load_practice_frame
from frozenread.frames.resampling import resize_image, resize_mask, scale_shape
from frozenread.tissue import nuclei, tissue_map
from frozenread.tissue.estimators import estimate_macenko_vectors
from frozenread.tissue.patches import PatchRule, select_patches
from frozenread.tissue.stains import TISSUE_DENSITY
from frozenread.tissue.tissue_map import map_tissue
from frozenread.typing import BoolArray, UInt8Array

SHAPE, UM_PER_PX = (1536, 2048), 0.42


def make_field(um_per_px: float) -> UInt8Array:
    frame = load_practice_frame()
    pixels = resize_image(frame.pixels, scale_shape(frame.shape, frame.um_per_px / um_per_px))
    padded = np.pad(pixels, ((0, SHAPE[0]), (0, SHAPE[1]), (0, 0)), mode="symmetric")
    return np.ascontiguousarray(padded[: SHAPE[0], : SHAPE[1]])


def run_pipeline(pixels: UInt8Array, um_per_px: float, method: tissue_map.GlassMethod = "gate") -> None:
    select_patches(map_tissue(pixels, um_per_px, method), PatchRule())


def find_reference_glass(pixels: UInt8Array) -> BoolArray:
    gray, glass_mask = color.rgb2gray(pixels), np.zeros(pixels.shape[:2], bool)
    for angle in np.linspace(0, np.pi, tissue_map.DIRECTIONS, endpoint=False):
        kernel = filters.gabor_kernel(1 / tissue_map.WAVELENGTH_PX, angle, sigma_x=1, sigma_y=1 / tissue_map.ASPECT)
        response = ndimage.convolve(gray, kernel.real)
        glass_mask |= response >= tissue_map.BRIGHT_FRACTION * response.max()
    return glass_mask


def normalize_reference(pixels: UInt8Array) -> np.ndarray:
    density = -np.log(np.clip(pixels / np.percentile(pixels, 99.5, axis=(0, 1)), 1 / 255, 1))
    tissue = density[..., 1] > TISSUE_DENSITY
    haematoxylin, eosin = np.moveaxis(density @ np.linalg.pinv(estimate_macenko_vectors(density[tissue].T)), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):  # level glass has no variance
        smooth, excess = signal.wiener(haematoxylin, 3), eosin - haematoxylin
    dark, pink = (tissue & (each > filters.threshold_otsu(each[tissue])) for each in (smooth, excess))
    vectors = np.array([np.median(density[structure], axis=0) for structure in (dark, pink & ~dark)])
    amounts = density @ np.linalg.pinv(vectors)
    amounts = np.where(amounts[..., ::-1] < 0, density @ vectors.T / (vectors**2).sum(axis=1), amounts).clip(0)
    amounts *= nuclei.TARGET.maxima / np.percentile(amounts[tissue], 99, axis=0)
    return 255 * np.exp(-amounts @ np.array(nuclei.TARGET.vectors))


def find_reference_nuclei(normalised: np.ndarray) -> BoolArray:
    pale = filters.gaussian(-np.log(nuclei.compute_blue_ratio(*np.moveaxis(normalised + 1, -1, 0))), 1.2)
    levels = exposure.rescale_intensity(pale, out_range=np.uint8)
    bounds = np.interp(
        -np.log(nuclei.compute_blue_ratio(*nuclei.BOUNDING_COLORS.T + 1)), (pale.min(), pale.max()), (0, 255)
    )

    def median_um2(level: int) -> float:
        areas = np.array([region.area for region in measure.regionprops(measure.label(levels <= level))]) * UM_PER_PX**2
        return np.median(areas) if areas[areas > nuclei.MAX_NUCLEUS_UM2].sum() < areas.sum() / 2 else 0

    found = levels <= max(nuclei.list_candidate_thresholds(levels, *bounds.astype(int)), key=median_um2)
    found = morphology.remove_small_objects(found, max_size=int(nuclei.MIN_NUCLEUS_UM2 / UM_PER_PX**2), connectivity=2)
    return morphology.opening(found, morphology.disk(3))


def run_reference(pixels: UInt8Array) -> tuple[BoolArray, BoolArray]:
    """The nuclei, and which patches are chosen."""
    glass_mask, found = find_reference_glass(pixels), find_reference_nuclei(normalize_reference(pixels))
    dense, clear = (util.view_as_windows(mask, 500, 250).mean(axis=(2, 3)) for mask in (found, glass_mask))
    return found, (dense >= PatchRule.min_nuclei) & (clear <= PatchRule.max_glass)


def main() -> None:
    pixels = make_field(UM_PER_PX)
    times = {
        method: measure_median_ms(partial(run_pipeline, pixels, UM_PER_PX, method), 5)
        for method in tissue_map.GLASS_FINDERS
    }
    run_reference(pixels[:500, :500])
    start = time.perf_counter()
    found, _ = run_reference(pixels)
    slow = 1000 * (time.perf_counter() - start)
    print_metric("The same steps as direct scikit-image calls", slow, "ms")
    print_metric(
        "  its nuclei against ours",
        compute_dice(found, resize_mask(map_tissue(pixels, UM_PER_PX).nuclei, SHAPE)),
        "Dice",
    )
    for method, ms in times.items():
        print_metric(f"2048 x 1536 at {UM_PER_PX} µm/px, glass by {method}", ms, "ms", "under 300")
        print_metric("  faster than direct calls", slow / ms, "x", "10 or more")
    print_metric(
        "2048 x 1536 at 0.84 µm/px",
        measure_median_ms(partial(run_pipeline, make_field(0.84), 0.84), 5),
        "ms",
        "under 300",
    )
    large = measure_median_ms(partial(run_pipeline, np.tile(pixels, (2, 5, 1)), UM_PER_PX), 3)
    print_metric("Ten times the area takes", large / times["gate"], "x", "about 10")


if __name__ == "__main__":
    main()
