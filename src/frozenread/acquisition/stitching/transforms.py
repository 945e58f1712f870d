"""Affine transforms and radial distortion of 2-D points.

A transform is a (3, 3) homogeneous matrix that maps (x, y). *Frame coordinates* are full-resolution pixels from the
centre of a frame, and a *pose* maps undistorted frame coordinates to the coordinates of a fragment.
"""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from frozenread.typing import Shape

FloatArray = NDArray[np.float64]

_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
OBJECTIVE_LOG_GAP = 0.08
"""Scales that differ by more than this belong to different objectives; a hand-held camera varies by less."""


def make_transform(linear: ArrayLike = 1.0, translation: ArrayLike = 0.0) -> FloatArray:
    """Return the transform with a (2, 2) or scalar `linear` part, followed by `translation`."""
    transform = np.eye(3)
    transform[:2, :2] = linear if np.ndim(linear) else np.eye(2) * np.asarray(linear)
    transform[:2, 2] = translation
    return transform


def apply_transform(transform: FloatArray, points: FloatArray) -> FloatArray:
    """Map (..., N, 2) `points` by a (..., 3, 3) `transform`."""
    return points @ transform[..., :2, :2].mT + transform[..., None, :2, 2]


def invert_transform(transform: FloatArray) -> FloatArray:
    """Return the inverse of a (..., 3, 3) `transform`."""
    if transform.ndim == 2:  # a tenth of NumPy's overhead, which matters at dozens of calls for each frame
        return np.asarray(cv2.invert(transform)[1], np.float64)
    return np.asarray(np.linalg.inv(transform), np.float64)


def get_scale(transform: FloatArray) -> FloatArray:
    """Return the scale of (..., 3, 3) `transform` along x, the axis that a rolling shutter does not distort."""
    return np.hypot(transform[..., 0, 0], transform[..., 1, 0])


def fit_transform(source: FloatArray, target: FloatArray, prior: FloatArray, ridge_px: float) -> FloatArray:
    """Fit the affine transform from (N, 2) `source` to `target` by ridge regression.

    The linear part stays near that of `prior` along any direction in which `source` spans less than `ridge_px`.
    """
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    centered, ridge = source - source_mean, ridge_px**2
    covariance = centered.T @ centered + ridge * np.eye(2)
    linear = np.linalg.solve(covariance, centered.T @ (target - target_mean) + ridge * prior[:2, :2].T).T
    return make_transform(linear, target_mean - linear @ source_mean)


def get_corners(shape: Shape) -> FloatArray:
    """Return the (4, 2) corners of a frame of `shape`, in frame coordinates."""
    return np.asarray(_UNIT_CORNERS * shape[::-1])


def get_radius(shape: Shape) -> float:
    """Return half the diagonal of a frame of `shape`."""
    return math.hypot(*shape) / 2


def make_point_grid(xs: ArrayLike, ys: ArrayLike) -> FloatArray:
    """Return the (len(ys) * len(xs), 2) points of a grid, in row-major order."""
    xs, ys = np.asarray(xs), np.asarray(ys)
    grid = np.empty((len(ys), len(xs), 2))
    grid[..., 0], grid[..., 1] = xs, ys[:, None]
    return grid.reshape(-1, 2)


def compute_radial_term(points: FloatArray, radius: float | FloatArray) -> FloatArray:
    """Return the displacement of (..., 2) `points` for a distortion coefficient of 1, normalised to `radius`."""
    return points * ((points[..., :1] ** 2 + points[..., 1:] ** 2) / radius**2)


def undistort_points(points: FloatArray, radius: float | FloatArray, distortion: float) -> FloatArray:
    """Correct frame coordinates for `distortion`, the relative radial displacement at `radius`."""
    return points + distortion * compute_radial_term(points, radius)


def distort_points(points: FloatArray, radius: float, distortion: float) -> FloatArray:
    """Invert `undistort_points` by fixed-point iteration. Points far outside the frame stay outside it."""
    radius_squared = np.minimum((points[..., :1] ** 2 + points[..., 1:] ** 2) / radius**2, 1.5)
    factor = np.ones_like(radius_squared)
    for _ in range(3):
        factor = np.maximum(1 + distortion * radius_squared / (factor * factor), 2 / 3)  # the model folds below 2/3
    return points / factor


def group_by_objective(scales: FloatArray) -> NDArray[np.intp]:
    """Label (N,) `scales` by objective, from 0 for the highest magnification."""
    order = np.argsort(scales)
    labels = np.zeros(len(scales), np.intp)
    labels[order[1:]] = np.cumsum(np.diff(np.log(scales[order])) > OBJECTIVE_LOG_GAP)
    return labels


def get_median_axis(poses: FloatArray) -> FloatArray:
    """Return the x axis, (2,), with the median length and the median angle of (N, 3, 3) `poses`."""
    axes = poses[:, 0, 0] + 1j * poses[:, 1, 0]
    angle = np.angle(axes[0]) + np.sort(np.angle(axes / axes[0]))[(len(axes) - 1) // 2]
    return np.asarray(np.median(np.abs(axes)) * np.array([np.cos(angle), np.sin(angle)]))
