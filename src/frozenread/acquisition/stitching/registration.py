"""Pairwise registration: a search over all translations, affine refinement, and verification of the result."""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
import numpy as np

from frozenread.acquisition.stitching.features import TEXTURE_ZERO, FrameFeatures, halve_image, threshold_mask
from frozenread.acquisition.stitching.transforms import (
    FloatArray,
    apply_transform,
    fit_transform,
    get_corners,
    get_scale,
    invert_transform,
    make_point_grid,
    make_transform,
)
from frozenread.typing import BoolArray, Float32Array, Shape, UInt8Array

MAX_POINT_COUNT = 40
MAX_SCALE_RATIO = 6.0
"""Beyond this ratio of magnifications, the common area has too few working pixels to verify a match."""
MIN_PEAK_SCORE = 5.5
"""Height of a correlation peak, in standard deviations, that is worth refining. Unrelated frames reach about 4.5."""
MIN_STATIONARY_TISSUE = 0.08
"""A match with no motion needs this tissue fraction, because dirt in the optics also matches with no motion."""
MIN_CORRELATION = 0.8
"""Required of a match that could lie anywhere. A serial section on the same slide correlates at up to about 0.7."""
MIN_PREDICTED_CORRELATION = 0.45
"""Required of a match near a known position, where it only has to exclude chance. Blur lowers a correlation."""
_MIN_AFFINE_CORRELATION, _GOOD_AFFINE_CORRELATION = 0.3, 0.88
"""Between these, lens distortion may be what lowers the correlation."""
_QUADRATIC_SCALE_PX = 100
_MIN_SIGNIFICANCE = 28.0
"""Lower bound on atanh(correlation) * sqrt(common pixels), which demands more of a small overlap."""
_MIN_COMMON_PX = 900
_MIN_POINT_COUNT = 6
_WINDOW_PX = 13
_INLIER_PX = 1.5
_MAX_ITERATIONS = 4
_MAX_DEFORMATION = 0.3
_KEYPOINT_COUNT = 600


@dataclass(frozen=True, eq=False)
class Match:
    """A verified registration of a moving frame to a fixed one, in frame coordinates."""

    transform: FloatArray
    """From the moving frame to the fixed frame."""
    fixed_points: FloatArray
    moving_points: FloatArray
    """(N, 2) corresponding points, with N at most `MAX_POINT_COUNT`."""
    correlation: float
    overlap: float
    """Common tissue as a fraction of the smaller frame."""
    pixel_px: float
    """Size of a compared pixel in the fixed frame, which sets the precision of the points."""

    def invert(self) -> Match:
        """Return the same match with the fixed and moving frames exchanged."""
        inverse = invert_transform(self.transform)
        pixel_px = self.pixel_px * float(get_scale(inverse))
        return Match(inverse, self.moving_points, self.fixed_points, self.correlation, self.overlap, pixel_px)


class Keypoints(NamedTuple):
    """SIFT keypoints: (N, 2) frame coordinates and (N, 128) descriptors."""

    points: FloatArray
    descriptors: Float32Array


def register_frames(
    fixed: FrameFeatures,
    moving: FrameFeatures,
    guess: FloatArray,
    min_correlation: float = MIN_CORRELATION,
    *,
    trust_translation: bool = False,
) -> Match | None:
    """Register `moving` to `fixed`, or return None if they share no verifiable tissue.

    Parameters
    ----------
    fixed, moving : FrameFeatures
    guess : (3, 3) array
        Transform from `moving` to `fixed`. Its linear part must be right to a few percent.
    min_correlation : float
        Least normalised cross-correlation of the aligned textures, 0 to 1.
    trust_translation : bool
        Refine `guess` itself before searching all translations. This finds overlaps too small for the search.
    """
    ratio = fixed.reduction / (moving.reduction * float(get_scale(guess)))
    if not 1 / MAX_SCALE_RATIO <= ratio <= MAX_SCALE_RATIO:
        return None
    if ratio < 0.8:
        match = register_frames(
            moving, fixed, invert_transform(guess), min_correlation, trust_translation=trust_translation
        )
        return match and match.invert()
    if ratio > 1.25:
        moving = moving.shrink(ratio)
    working_guess = invert_transform(fixed.to_frame) @ guess @ moving.to_frame
    if trust_translation and (match := _refine_transform(fixed, moving, working_guess, min_correlation)):
        return match
    candidate = _search_translation(fixed, moving, working_guess)
    return None if candidate is None else _refine_transform(fixed, moving, candidate, min_correlation)


def compute_spectrum(coarse: UInt8Array, shape: Shape) -> Float32Array:
    """Return the packed DFT of a `coarse` texture, zero-padded to `shape`."""
    padded = np.zeros(shape, np.float32)
    np.subtract(coarse, TEXTURE_ZERO, out=padded[: coarse.shape[0], : coarse.shape[1]], dtype=np.float32)
    return cast(Float32Array, cv2.dft(padded))


def choose_spectrum_shape(*images: UInt8Array) -> Shape:
    """Return the smallest fast DFT shape that holds each of `images`."""
    height, width = (max(image.shape[axis] for image in images) for axis in (0, 1))
    return 2 * cv2.getOptimalDFTSize((height + 1) // 2), 2 * cv2.getOptimalDFTSize((width + 1) // 2)


def find_correlation_peak(fixed_spectrum: Float32Array, moving_spectrum: Float32Array) -> tuple[float, int, int]:
    """Return the height in standard deviations, and the x and y, of the circular cross-correlation's peak."""
    surface = cv2.idft(cv2.mulSpectrums(fixed_spectrum, moving_spectrum, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    y, x = divmod(int(surface.argmax()), surface.shape[1])
    return float(surface[y, x]) * math.sqrt(surface.size) / (cv2.norm(surface) + 1e-9), x, y


def detect_keypoints(features: FrameFeatures) -> Keypoints:
    """Detect SIFT keypoints in the tissue of `features`."""
    detector = cv2.SIFT.create(_KEYPOINT_COUNT, contrastThreshold=0.01)
    keypoints, descriptors = detector.detectAndCompute(features.green, features.tissue)
    points = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    descriptors = np.empty((0, 128)) if descriptors is None else descriptors
    return Keypoints(apply_transform(features.to_frame, points), np.asarray(descriptors, np.float32))


def estimate_similarity(fixed: Keypoints, moving: Keypoints, tolerance_px: float) -> FloatArray | None:
    """Return an unverified transform from `moving` to `fixed` with any rotation and scale, or None.

    `tolerance_px` is RANSAC's inlier distance in the fixed frame.
    """
    if min(len(fixed.points), len(moving.points)) < _MIN_POINT_COUNT:
        return None
    # SIFT descriptors have equal norms, so the largest dot product is the nearest neighbour.
    similarity = moving.descriptors @ fixed.descriptors.T
    nearest = similarity.argmax(axis=1)
    mutual = np.flatnonzero(similarity.argmax(axis=0)[nearest] == np.arange(len(nearest)))
    distances = 512.0**2 - np.partition(similarity[mutual], -2, axis=1)[:, -2:]
    distinct = mutual[distances[:, 1] < 0.85**2 * distances[:, 0]]
    if len(distinct) < _MIN_POINT_COUNT:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        moving.points[distinct], fixed.points[nearest[distinct]], ransacReprojThreshold=tolerance_px, maxIters=500
    )
    if matrix is None or inliers.sum() < _MIN_POINT_COUNT - 1 or abs(np.linalg.det(matrix[:, :2])) < 1e-4:
        return None
    return make_transform(matrix[:, :2], matrix[:, 2])


def _warp_image(image: UInt8Array, transform: FloatArray, shape: Shape, fill: int) -> UInt8Array:
    return cast(UInt8Array, cv2.warpAffine(image, transform[:2], shape[::-1], borderValue=(fill,)))


def _get_bounds(shape: tuple[int, ...], transform: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the least and greatest (x, y) of the pixel indices of an image of `shape`, after `transform`."""
    last = shape[0] - 1, shape[1] - 1
    corners = apply_transform(transform, get_corners(last) + np.array(last[::-1]) / 2)
    return corners.min(axis=0), corners.max(axis=0)


def _search_translation(fixed: FrameFeatures, moving: FrameFeatures, guess: FloatArray) -> FloatArray | None:
    """Return `guess`, a transform between working images, with the translation that correlates best."""
    if np.abs(guess[:2, :2] - np.eye(2)).max() < 0.004:
        warp, coarse = np.eye(3), moving.coarse
    else:
        low, high = _get_bounds(moving.texture.shape, guess)
        warp = make_transform(1.0, -low) @ guess
        width, height = np.ceil(high - low).astype(int).tolist()
        coarse = halve_image(_warp_image(moving.texture, warp, (height + 1, width + 1), TEXTURE_ZERO))
    shape = choose_spectrum_shape(fixed.coarse, coarse)
    score, x, y = find_correlation_peak(compute_spectrum(fixed.coarse, shape), compute_spectrum(coarse, shape))
    if score < MIN_PEAK_SCORE:
        return None

    def sum_products(shift: tuple[int, int]) -> float:
        left, top = shift
        first = fixed.coarse[max(top, 0) :, max(left, 0) :]
        second = coarse[max(-top, 0) :, max(-left, 0) :]
        rows, columns = min(first.shape[0], second.shape[0]), min(first.shape[1], second.shape[1])
        first_values, second_values = (each[:rows, :columns] - np.float32(TEXTURE_ZERO) for each in (first, second))
        return float(np.vdot(first_values, second_values))

    # The peak of a circular correlation is the sum of four translations' products.
    shift = max(((left, top) for left in (x, x - shape[1]) for top in (y, y - shape[0])), key=sum_products)
    return make_transform(1.0, 2.0 * np.array(shift)) @ warp


def _select_points(common: UInt8Array) -> FloatArray:
    """Return up to `MAX_POINT_COUNT` points on a regular grid whose windows lie mostly in the mask `common`."""
    density = cv2.blur(common, (_WINDOW_PX, _WINDOW_PX), borderType=cv2.BORDER_CONSTANT)
    usable = (density > 215).view(np.uint8)
    left, top, width, height = cv2.boundingRect(usable)
    spacing = max(_WINDOW_PX / 2, math.sqrt(cv2.countNonZero(usable) / MAX_POINT_COUNT))
    if not width:
        return np.empty((0, 2))
    xs, ys = (
        np.linspace(
            start + min(2, length // 4), start + length - 1 - min(2, length // 4), max(2, round(length / spacing))
        )
        for start, length in ((left, width), (top, height))
    )
    points = make_point_grid(xs, ys).astype(np.intp)
    points = points[usable[points[:, 1], points[:, 0]] > 0]
    count = min(len(points), MAX_POINT_COUNT)
    return points[np.linspace(0, len(points) - 1, count).astype(np.intp)].astype(np.float64)


def _refine_transform(
    fixed: FrameFeatures, moving: FrameFeatures, guess: FloatArray, min_correlation: float
) -> Match | None:
    """Refine `guess`, a transform between working images, by Lucas-Kanade tracking, and verify the result."""
    low, high = _get_bounds(moving.texture.shape, guess)
    left, top = np.maximum(low, 0).astype(int).tolist()
    right, bottom = np.minimum(high + 1, fixed.texture.shape[::-1]).astype(int).tolist()
    shape = bottom - top, right - left
    if min(shape) <= _WINDOW_PX:
        return None
    fixed_texture, fixed_tissue = (each[top:bottom, left:right] for each in (fixed.texture, fixed.tissue))
    transform = make_transform(1.0, (-left, -top)) @ guess
    warped = _warp_image(moving.texture, transform, shape, TEXTURE_ZERO)
    for iteration in range(_MAX_ITERATIONS):
        common = threshold_mask(_warp_image(moving.tissue, transform, shape, 0)) & fixed_tissue
        points = _select_points(common)
        if len(points) < _MIN_POINT_COUNT:
            return None
        tracked, inliers = _track_points(fixed_texture, warped, points, level_count=1 if iteration else 2)
        if inliers.sum() < max(_MIN_POINT_COUNT, 0.25 * len(points)):
            return None
        fixed_points, tracked = points[inliers], tracked[inliers]
        moving_points = apply_transform(invert_transform(transform), tracked)
        transform = fit_transform(moving_points, fixed_points, transform, _WINDOW_PX)
        warped = _warp_image(moving.texture, transform, shape, TEXTURE_ZERO)
        if np.ptp(tracked - fixed_points, axis=0).max() < _INLIER_PX and inliers.mean() > 0.8:
            break
    area = cv2.countNonZero(common)
    correlation = _compute_correlation(fixed_texture, warped, common)
    if _MIN_AFFINE_CORRELATION < correlation < _GOOD_AFFINE_CORRELATION and len(fixed_points) >= 2 * _MIN_POINT_COUNT:
        warped, tracked, is_tracked = _refine_quadratic(
            fixed_texture, moving.texture, points, fixed_points, moving_points
        )
        if (quadratic_correlation := _compute_correlation(fixed_texture, warped, common)) > correlation:
            correlation, inliers = quadratic_correlation, is_tracked
            fixed_points, moving_points = points[inliers], tracked[inliers]
    if (
        area < _MIN_COMMON_PX
        or len(fixed_points) < max(_MIN_POINT_COUNT, 0.5 * len(points))
        or correlation < max(min_correlation, math.tanh(_MIN_SIGNIFICANCE / math.sqrt(area)))
        or np.abs(transform[:2, :2] - guess[:2, :2]).max() > _MAX_DEFORMATION
    ):
        return None
    to_fixed = fixed.to_frame @ make_transform(1.0, (left, top))
    fixed_points, moving_points = (
        apply_transform(to_fixed, fixed_points),
        apply_transform(moving.to_frame, moving_points),
    )
    is_stationary = np.median(np.abs(fixed_points - moving_points).max(axis=1)) < fixed.reduction
    if is_stationary and area < MIN_STATIONARY_TISSUE * min(_count_field_pixels(fixed), _count_field_pixels(moving)):
        return None
    overlap = area / min(_count_field_pixels(fixed), _count_field_pixels(moving))
    transform = to_fixed @ transform @ invert_transform(moving.to_frame)
    return Match(transform, fixed_points, moving_points, correlation, overlap, fixed.reduction)


def _refine_quadratic(
    fixed: UInt8Array, moving: UInt8Array, points: FloatArray, fixed_points: FloatArray, moving_points: FloatArray
) -> tuple[UInt8Array, FloatArray, BoolArray]:
    """Align the texture `moving` to `fixed` by a quadratic warp, which is what lens distortion makes of a translation.

    `fixed_points` and `moving_points` are the initial correspondences. Return the warped texture, the positions in
    `moving` of the `points` of `fixed`, and which of those are valid.
    """
    height, width = fixed.shape

    def compute_basis(positions: FloatArray) -> FloatArray:
        x, y = ((positions - (width / 2, height / 2)) / _QUADRATIC_SCALE_PX).T
        return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])

    # The warp is evaluated at the centres of cells of `step` px, with a border of one cell, and then interpolated.
    step = 8
    xs, ys = ((np.arange(-1, side // step + 2) + 0.5) * step - 0.5 for side in (width, height))
    node_basis = compute_basis(make_point_grid(xs, ys))
    for _ in range(_MAX_ITERATIONS - 1):
        basis = compute_basis(fixed_points)
        coefficients = np.linalg.solve(
            basis.T @ basis + np.diag([0, 1e-6, 1e-6, 0.01, 0.01, 0.01]), basis.T @ moving_points
        )
        nodes = (node_basis @ coefficients).astype(np.float32).reshape(len(ys), len(xs), 2)
        positions = cv2.resize(nodes, None, fx=step, fy=step)[step : step + height, step : step + width]
        warped = cast(UInt8Array, cv2.remap(moving, positions, None, cv2.INTER_LINEAR, borderValue=(TEXTURE_ZERO,)))
        tracked, inliers = _track_points(fixed, warped, points, level_count=1)
        tracked = compute_basis(tracked) @ coefficients
        if inliers.sum() < _MIN_POINT_COUNT:
            break
        fixed_points, moving_points = points[inliers], tracked[inliers]
    return warped, tracked, inliers


def _track_points(
    fixed: UInt8Array, warped: UInt8Array, points: FloatArray, level_count: int
) -> tuple[FloatArray, BoolArray]:
    """Return the positions in `warped` of the `points` of `fixed`, and which agree on one affine transform."""
    source = points.astype(np.float32)
    tracked, found, _ = cv2.calcOpticalFlowPyrLK(
        fixed,
        warped,
        source,
        source.copy(),
        winSize=(_WINDOW_PX, _WINDOW_PX),
        maxLevel=level_count - 1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
    )
    inliers = found.ravel() > 0
    if inliers.sum() >= _MIN_POINT_COUNT:
        _, consistent = cv2.estimateAffine2D(
            source[inliers], tracked[inliers], ransacReprojThreshold=_INLIER_PX, maxIters=100, refineIters=0
        )
        inliers[inliers] = consistent.ravel() > 0
    return np.asarray(tracked, np.float64), inliers


def _compute_correlation(first: UInt8Array, second: UInt8Array, mask: UInt8Array) -> float:
    """Return the normalised cross-correlation of two zero-mean textures within `mask`."""
    zero = np.full_like(first, TEXTURE_ZERO)
    first_energy, second_energy, difference = (
        cv2.norm(*pair, cv2.NORM_L2SQR, mask) for pair in ((first, zero), (second, zero), (first, second))
    )
    return (first_energy + second_energy - difference) / (2 * math.sqrt(first_energy * second_energy) + 1e-9)


def _count_field_pixels(features: FrameFeatures) -> int:
    return features.tissue.size if features.field is None else cv2.countNonZero(features.field)
