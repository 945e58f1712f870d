"""Global least-squares adjustment of keyframe poses, exposures and the camera's shared parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from frozenread.acquisition.stitching.keyframes import FrameSummary
from frozenread.acquisition.stitching.registration import MAX_POINT_COUNT, Match
from frozenread.acquisition.stitching.transforms import (
    OBJECTIVE_LOG_GAP,
    FloatArray,
    apply_transform,
    compute_radial_term,
    get_corners,
    get_median_axis,
    get_radius,
    get_scale,
    group_by_objective,
    invert_transform,
    make_point_grid,
)
from frozenread.typing import Float32Array, Shape, UInt8Array

IntArray = NDArray[np.intp]

SHADING_TERM_COUNT = 6
_COLOR_GRID = 6
_POSE_ITERATIONS = 5
_FIXED_DAMPING = 1e14
_MIN_SPEED_VARIATION = 0.04
"""RMS variation of the velocity, in frame heights for each frame interval, that reveals a rolling shutter."""
# Standard deviations of the measurements and the priors.
_POINT_SIGMA = 0.25  # working pixels
_AXIS_SIGMA = 0.0003  # a mounted camera keeps its angle and scale; the Huber loss releases a hand-held one
_SHEAR_SIGMA = 0.001
_DISTORTION_SIGMA = 0.02
_READOUT_SIGMA = 0.5  # frame intervals
_COLOR_SIGMA, _GAIN_SIGMA, _SHADING_SIGMA = 0.01, 0.1, 0.2  # log intensity


@dataclass(frozen=True, eq=False)
class CameraModel:
    """The parameters that all frames share."""

    distortion: float = 0.0
    """Relative radial displacement at the corner of a frame."""
    readout: float = 0.0
    """Delay of a rolling shutter from the first row to the last, in frame intervals."""
    shading: FloatArray = field(default_factory=lambda: np.zeros((SHADING_TERM_COUNT, 3)))
    """Coefficients of `compute_shading_terms` in the log RGB vignetting."""
    dust: Mapping[Shape, UInt8Array] = field(default_factory=dict)
    """Mask of dust in the working image, by frame shape."""


@dataclass(frozen=True, eq=False)
class Link:
    """A `match` between keyframes `fixed` and `moving`, with samples of their common area's brightness."""

    fixed: int
    moving: int
    match: Match
    color_differences: Float32Array
    """(36, 3) log intensity in `moving` minus that in `fixed`; NaN for a missing sample."""
    shading_differences: Float32Array
    """(36, 6) `compute_shading_terms` in `moving` minus those in `fixed`."""


def compute_shading_terms(points: FloatArray, radius: float) -> FloatArray:
    """Return the (..., 6) polynomial basis of vignetting at frame coordinates `points`, normalised to `radius`."""
    x, y = points[..., 0] / radius, points[..., 1] / radius
    xx, yy = x * x, y * y
    return np.stack([x, y, xx, yy, x * y, (xx + yy) ** 2], axis=-1)


def create_link(fixed: int, moving: int, match: Match, summaries: Sequence[FrameSummary]) -> Link:
    """Build the link for a `match` between the keyframes with indices `fixed` and `moving` in `summaries`."""
    first, second = summaries[fixed], summaries[moving]
    corners = apply_transform(match.transform, get_corners(second.shape))
    half_size = np.array(first.shape[::-1]) / 2
    low, high = np.maximum(corners.min(axis=0), -half_size), np.minimum(corners.max(axis=0), half_size)
    steps = (np.arange(_COLOR_GRID) + 0.5) / _COLOR_GRID
    fixed_points = low + make_point_grid(steps, steps) * (high - low)
    moving_points = apply_transform(invert_transform(match.transform), fixed_points)
    colors = second.sample_colors(moving_points) - first.sample_colors(fixed_points)
    colors[second.measure_edge_distance(moving_points) <= 0] = np.nan
    shading = compute_shading_terms(moving_points, get_radius(second.shape))
    shading -= compute_shading_terms(fixed_points, get_radius(first.shape))
    return Link(fixed, moving, match, colors, shading.astype(np.float32))


def estimate_gain_difference(link: Link, camera: CameraModel) -> FloatArray:
    """Return the (3,) log RGB exposure of the moving keyframe of `link` relative to its fixed one."""
    differences = link.color_differences - link.shading_differences @ camera.shading
    differences = differences[np.isfinite(differences[:, 0])]
    return np.asarray(np.median(differences, axis=0)) if len(differences) else np.zeros(3)


class _NormalEquations:
    """Accumulates a sparse weighted least-squares problem from dense blocks."""

    def __init__(self, damping: FloatArray, column_count: int = 1) -> None:
        self._matrix = sparse.diags_array(damping).tocsc()
        self._gradient = np.zeros((len(damping), column_count))

    def add_blocks(self, indices: IntArray, jacobian: FloatArray, residuals: FloatArray, weights: FloatArray) -> None:
        """Add B blocks of R rows in P unknowns: `indices` (B, P), `jacobian` (B, R, P), `residuals` (B, R, C)."""
        weighted = (jacobian * weights[..., None]).mT
        blocks = weighted @ jacobian
        rows, columns = np.broadcast_arrays(indices[:, :, None], indices[:, None, :])
        self._matrix += sparse.csc_array((blocks.ravel(), (rows.ravel(), columns.ravel())), self._matrix.shape)
        np.add.at(self._gradient, indices, weighted @ residuals)

    def add_zero_prior(self, indices: IntArray, values: FloatArray, sigma: float) -> None:
        """Pull the unknowns at `indices`, whose current `values` are (B, C), toward zero."""
        ones = np.ones((len(indices), 1))
        self.add_blocks(indices[:, None], ones[..., None], values[:, None], ones / sigma**2)

    def solve_step(self) -> FloatArray:
        factors = splu(self._matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return np.asarray(-factors.solve(self._gradient))


def _compute_huber_weights(magnitudes: FloatArray, sigma: float | FloatArray) -> FloatArray:
    return 1 / (sigma * np.maximum(sigma, magnitudes))


def adjust_poses(
    poses: FloatArray,
    fragments: IntArray,
    velocities: FloatArray,
    links: Sequence[Link],
    summaries: Sequence[FrameSummary],
    camera: CameraModel,
) -> tuple[FloatArray, CameraModel]:
    """Minimise the reprojection error of all `links` by Gauss-Newton iteration.

    Each keyframe has a free affine pose. Its x axis is tied to that of its objective, and its y axis to the shear that
    the rolling shutter causes at its velocity, so that errors do not accumulate along a row.

    Parameters
    ----------
    poses : (N, 3, 3) array
        Initial pose of each keyframe in its fragment.
    fragments : (N,) array
        Fragment label of each keyframe.
    velocities : (N, 2) array
        Stage velocity in fragment units for each frame interval; NaN where it is unknown.
    links, summaries
        At least one link, and the summaries of the N keyframes.
    camera : CameraModel
        Initial distortion and readout time.

    Returns
    -------
    The adjusted poses and camera model.
    """
    poses, count = poses.copy(), len(poses)
    groups, axes, is_reference = _group_keyframes(poses, fragments)
    scales = np.hypot(*axes[groups].T)
    distortion_index, readout_index, first_axis_index = 6 * count, 6 * count + 1, 6 * count + 2
    pose_indices = np.arange(6 * count).reshape(count, 6)
    axis_indices = first_axis_index + np.arange(axes.size).reshape(-1, 2)
    # Damping fixes the gauge: each fragment's translation, and the axis of its most used objective.
    damping = np.concatenate(
        [np.full(first_axis_index, 1e-6), np.repeat(np.where(is_reference, _FIXED_DAMPING, 1e-6), 2)]
    )
    reprojection = _Reprojection(links, summaries)
    link_indices = np.column_stack(
        [pose_indices[reprojection.moving], pose_indices[reprojection.fixed], np.full(len(links), distortion_index)]
    )
    shear = velocities / np.array([summary.shape[0] for summary in summaries])[:, None]
    if not _is_readout_observable(shear / scales[:, None], fragments):
        damping[readout_index] = _FIXED_DAMPING
    shear = np.nan_to_num(shear)
    # Unknowns of a block: the pose's a, b, c and d in [[a, b], [c, d]], the objective's axis, and the readout time.
    prior_indices = np.column_stack(
        [pose_indices[:, [0, 1, 3, 4]], axis_indices[groups], np.full(count, readout_index)]
    )
    prior_jacobian = np.zeros((count, 4, 7))
    prior_jacobian[:, :, :6] = [[1, 0, 0, 0, -1, 0], [0, 0, 1, 0, 0, -1], [0, 1, 1, 0, 0, 0], [-1, 0, 0, 1, 0, 0]]
    prior_jacobian[:, 2:, 6] = -shear
    prior_jacobian /= scales[:, None, None]
    prior_sigmas = np.array([_AXIS_SIGMA, _AXIS_SIGMA, _SHEAR_SIGMA, _SHEAR_SIGMA])
    values = np.concatenate([poses[:, :2].ravel(), [camera.distortion, camera.readout], axes.ravel()])
    for _ in range(_POSE_ITERATIONS):
        equations = _NormalEquations(damping)
        equations.add_blocks(link_indices, *reprojection.linearize(poses, values[distortion_index]))
        residuals = prior_jacobian @ values[prior_indices, None]
        weights = _compute_huber_weights(np.abs(residuals[..., 0]), prior_sigmas)
        equations.add_blocks(prior_indices, prior_jacobian, residuals, weights)
        for index, sigma in ((distortion_index, _DISTORTION_SIGMA), (readout_index, _READOUT_SIGMA)):
            equations.add_zero_prior(np.array([index]), values[None, None, index], sigma)
        step = equations.solve_step()[:, 0]
        values += step
        poses[:, :2] = values[:distortion_index].reshape(count, 2, 3)
        if np.abs(step[:distortion_index].reshape(count, 2, 3) / scales[:, None, None] * (500, 500, 1)).max() < 0.2:
            break
    return poses, replace(camera, distortion=float(values[distortion_index]), readout=float(values[readout_index]))


def _is_readout_observable(speeds: FloatArray, fragments: IntArray) -> bool:
    """Return True if the (N, 2) `speeds`, which are NaN where unknown, vary within their `fragments`.

    At a constant velocity a rolling shutter deforms the whole fragment uniformly, which no overlap can reveal.
    """
    is_known = np.isfinite(speeds[:, 0])
    groups = [speeds[is_known & (fragments == fragment)] for fragment in np.unique(fragments[is_known])]
    squared_deviation = sum(float(((group - group.mean(axis=0)) ** 2).sum()) for group in groups)
    return bool(squared_deviation > _MIN_SPEED_VARIATION**2 * is_known.sum())


def _group_keyframes(poses: FloatArray, fragments: IntArray) -> tuple[IntArray, FloatArray, NDArray[np.bool_]]:
    """Return each keyframe's group (a fragment and objective), each group's axis, and whether it is the gauge."""
    groups = np.zeros(len(poses), np.intp)
    axes: list[FloatArray] = []
    is_reference: list[bool] = []
    for fragment in np.unique(fragments):
        members = np.flatnonzero(fragments == fragment)
        labels = group_by_objective(get_scale(poses[members]))
        groups[members] = len(axes) + labels
        counts = np.bincount(labels)
        axes += [get_median_axis(poses[members[labels == label]]) for label in range(len(counts))]
        is_reference += [label == counts.argmax() for label in range(len(counts))]
    return groups, np.array(axes), np.array(is_reference)


class _Reprojection:
    """The padded points of all links. Errors are measured in the fixed frame, to avoid shrinkage."""

    def __init__(self, links: Sequence[Link], summaries: Sequence[FrameSummary]) -> None:
        self.fixed, self.moving = np.array([(link.fixed, link.moving) for link in links]).T
        self._fixed_points, self._moving_points = np.zeros((2, len(links), MAX_POINT_COUNT, 2))
        self._is_present = np.zeros((len(links), MAX_POINT_COUNT))
        for row, link in enumerate(links):
            length = len(link.match.fixed_points)
            self._fixed_points[row, :length] = link.match.fixed_points
            self._moving_points[row, :length] = link.match.moving_points
            self._is_present[row, :length] = 1
        self._sigmas = _POINT_SIGMA * np.array([link.match.pixel_px for link in links])[:, None]
        radii = np.array([get_radius(summary.shape) for summary in summaries])[:, None, None]
        self._fixed_radial = compute_radial_term(self._fixed_points, radii[self.fixed])
        self._moving_radial = compute_radial_term(self._moving_points, radii[self.moving])

    def linearize(self, poses: FloatArray, distortion: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the Jacobian in the moving pose, the fixed pose and `distortion`, the residuals, and their weights."""
        inverse = invert_transform(poses)[self.fixed]
        relative = inverse @ poses[self.moving]
        source = self._moving_points + distortion * self._moving_radial
        projected = apply_transform(relative, source)
        residuals = projected - self._fixed_points - distortion * self._fixed_radial
        jacobian = np.empty((*residuals.shape, 13))
        for offset, points, sign in ((0, source, 1), (6, projected, -1)):
            homogeneous = np.concatenate([points, np.ones_like(points[..., :1])], axis=2)[:, :, None]
            for row in range(2):
                start = offset + 3 * row
                jacobian[..., start : start + 3] = sign * inverse[:, None, :2, row, None] * homogeneous
        jacobian[..., 12] = self._moving_radial @ relative[:, :2, :2].mT - self._fixed_radial
        weights = self._is_present * _compute_huber_weights(np.linalg.norm(residuals, axis=2), self._sigmas)
        link_count = len(relative)
        return jacobian.reshape(link_count, -1, 13), residuals.reshape(link_count, -1, 1), weights.repeat(2, axis=1)


def adjust_exposures(gains: FloatArray, links: Sequence[Link], camera: CameraModel) -> tuple[FloatArray, CameraModel]:
    """Fit each keyframe's log RGB exposure, from the (N, 3) initial `gains`, and the vignetting of `camera`."""
    count = len(gains)
    colors = np.array([link.color_differences for link in links], np.float64)
    is_present = np.isfinite(colors[..., 0])
    colors = np.nan_to_num(colors)
    shading_indices = count + np.arange(SHADING_TERM_COUNT)
    indices = np.array([(link.moving, link.fixed, *shading_indices) for link in links])
    jacobian = np.empty((*is_present.shape, 2 + SHADING_TERM_COUNT))
    jacobian[..., :2] = 1, -1
    jacobian[..., 2:] = [link.shading_differences for link in links]
    # Neighbouring samples share their errors, so a link counts as a few independent ones. Objectives differ in
    # vignetting and glare, so a link between two sets their relative exposure and little else.
    log_scales = np.log(get_scale(np.array([link.match.transform for link in links])))
    link_weights = np.where(np.abs(log_scales) < OBJECTIVE_LOG_GAP, 1.0, 0.03) / _COLOR_GRID
    values = np.concatenate([gains, camera.shading])
    for _ in range(3):
        equations = _NormalEquations(np.zeros(len(values)), 3)
        residuals = jacobian @ values[indices] - colors
        weights = is_present * _compute_huber_weights(np.abs(residuals).max(axis=2), _COLOR_SIGMA)
        equations.add_blocks(indices, jacobian, residuals, weights * link_weights[:, None])
        equations.add_zero_prior(np.arange(count), values[:count], _GAIN_SIGMA)
        equations.add_zero_prior(shading_indices, values[count:], _SHADING_SIGMA)
        values += equations.solve_step()
    return values[:count], replace(camera, shading=values[count:])
