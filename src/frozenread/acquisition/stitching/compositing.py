"""Rendering of one fragment from its keyframes, as an `ImageSource`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import cv2
import numpy as np

from frozenread.acquisition.stitching.adjustment import IntArray, compute_shading_terms
from frozenread.acquisition.stitching.features import sample_map
from frozenread.acquisition.stitching.graph import PoseGraph
from frozenread.acquisition.stitching.keyframes import FrameSummary
from frozenread.acquisition.stitching.transforms import (
    OBJECTIVE_LOG_GAP,
    FloatArray,
    apply_transform,
    distort_points,
    get_median_axis,
    get_radius,
    get_scale,
    group_by_objective,
    invert_transform,
    make_point_grid,
    make_transform,
    undistort_points,
)
from frozenread.frames.conversion import DecodedImage, intersect_coverage
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import (
    TileCache,
    TiledLevel,
    create_unscanned_image,
    reduce_image,
    resample_region,
    whiten_unscanned,
)
from frozenread.typing import Float32Array, Shape, UInt8Array

TILE_PX = 512
_LEVELS = (1, 2, 4, 8)
_NODE_SPACING_PX = 8
"""Keyframes are chosen at nodes this far apart, and blended only between nodes, so misalignment cannot ghost."""
_MAGNIFICATION_WEIGHT = 1.5
"""Log sharpness that a unit of log magnification is worth: twice the power wins unless it is far out of focus."""
_CENTRALITY_WEIGHT = 0.15
_DUST_PENALTY = 1.0
_MAX_WHITE_LEVEL = 246
_MAX_UPSAMPLING = 25
"""The canvas has at most this many pixels for each keyframe pixel, so a glance at high power cannot inflate it."""


def compute_view_quality(summary: FrameSummary, points: FloatArray, scale: float) -> Float32Array:
    """Rank the view of a frame with `summary` at frame coordinates `points`. `scale` is the scale of its pose."""
    return summary.sample_sharpness(points) - np.float32(_MAGNIFICATION_WEIGHT * math.log(scale))


class Calibration(NamedTuple):
    """The known pixel size of one keyframe, and the size that it implies for a unit of its fragment's poses."""

    um_per_unit: float
    um_per_px: float
    is_confirmed: bool


class Fragment:
    """An immutable snapshot of connected keyframes. Area that none of them shows has no coverage.

    Parameters
    ----------
    graph : PoseGraph
    members : (N,) array
        Indices of the fragment's keyframes.
    calibration : Calibration or None
        None if the pixel size is unknown.
    name : str
        Display name.
    """

    levels = tuple(map(float, _LEVELS))

    def __init__(self, graph: PoseGraph, members: IntArray, calibration: Calibration | None, name: str) -> None:
        self.name, self.scale_confirmed = name, calibration is not None and calibration.is_confirmed
        self._store, self._camera, self._members = graph.store, graph.camera, members
        self._summaries = [graph.store.summaries[index] for index in members]
        x, y = _choose_canvas_axis(graph.poses[members], self._summaries)
        self.um_per_px: float | None = None
        if calibration:
            ratio = calibration.um_per_unit * math.hypot(x, y) / calibration.um_per_px
            if abs(math.log(ratio)) < OBJECTIVE_LOG_GAP:  # the calibrated objective: keep its exact pixel size
                x, y, ratio = x / ratio, y / ratio, 1.0
            self.um_per_px = float(f"{calibration.um_per_px * ratio:.6g}")
        radii = np.array([get_radius(summary.shape) for summary in self._summaries])[:, None, None]
        outlines = undistort_points(
            np.array([each.outline for each in self._summaries]), radii, graph.camera.distortion
        )
        rotation = invert_transform(make_transform([[x, -y], [y, x]]))
        outlines = apply_transform(rotation @ graph.poses[members], outlines)
        origin = np.floor(outlines.min(axis=(0, 1)) + 1e-6)
        self._lows, self._highs = outlines.min(axis=1) - origin, outlines.max(axis=1) - origin
        self.to_canvas = make_transform(1.0, -origin) @ rotation
        """Transform from the coordinates of the poses to full-resolution pixels, whose corner is (0, 0)."""
        width, height = np.ceil(self._highs.max(axis=0) - 1e-6).astype(int).tolist()
        self.shape: Shape = height, width
        poses = self.to_canvas @ graph.poses[members]
        self._scales, self._inverse_poses = get_scale(poses), invert_transform(poses)
        self._log_gains = _normalize_gains(graph.gains[members], self._summaries)
        cache = TileCache()
        self._levels = [
            TiledLevel(
                (-(-height // factor), -(-width // factor)),
                (factor, factor),
                (TILE_PX, TILE_PX),
                partial(self._decode_tile, factor),
                cache,
            )
            for factor in _LEVELS
        ]

    def read_region(self, box: Box, downsample: float = 1.0) -> DecodedImage:
        """Render `box` on the grid of `downsample`, as `ImageSource.read_region` specifies."""
        level = self._levels[sum(factor <= downsample for factor in _LEVELS[1:])]
        return resample_region(level, self.shape, box, downsample)

    def measure_area(self) -> float:
        """Return the approximate area of the keyframes' union, in full-resolution pixels."""
        step = max(self.shape) / 512
        canvas = np.zeros((513, 513), np.uint8)
        for (left, top), (right, bottom) in np.rint(np.stack([self._lows, self._highs], axis=1) / step).astype(int):
            canvas[top:bottom, left:right] = 1
        return float(canvas.sum() * step**2)

    def _decode_tile(self, factor: int, box: Box, reduction: int) -> DecodedImage:
        return reduce_image(self._render_tile(box, factor), reduction)

    def _render_tile(self, box: Box, factor: int) -> DecodedImage:
        """Render `box` of the level that is `factor` times coarser than full resolution."""
        step, (height, width) = _NODE_SPACING_PX // factor, box.shape
        # Nodes lie at the centres of cells of `step` px, with a border of one cell, as `cv2.resize` expects.
        xs = (box.left + (np.arange(-1, -(-width // step) + 1) + 0.5) * step) * factor
        ys = (box.top + (np.arange(-1, -(-height // step) + 1) + 0.5) * step) * factor
        winners = self._choose_keyframes(xs, ys)
        if (winners < 0).all():
            return create_unscanned_image(box.shape)
        total = np.zeros((len(ys) * step, len(xs) * step, 3), np.uint8)
        for member in np.unique(winners[winners >= 0]):
            weight = (winners == member).view(np.uint8)
            left, top, columns, rows = cv2.boundingRect(weight)
            nodes = Box(top - 1, left - 1, top + rows + 1, left + columns + 1) & Box(0, 0, len(ys), len(xs))
            points = self._project_nodes(member, xs[nodes.slices[1]], ys[nodes.slices[0]])
            target = total[nodes.scale(step).slices]
            cv2.add(target, self._warp_keyframe(member, points, weight[nodes.slices], step, factor), dst=target)
        crop = slice(step, step + height), slice(step, step + width)
        pixels, coverage = np.ascontiguousarray(total[crop]), None
        if (winners < 0).any():
            coverage = _upsample_nodes((winners < 0).astype(np.float32), step)[crop] == 0
            whiten_unscanned(pixels, coverage)
        return DecodedImage(pixels, intersect_coverage(coverage))

    def _project_nodes(self, member: int, xs: FloatArray, ys: FloatArray) -> FloatArray:
        """Return the (len(ys), len(xs), 2) frame coordinates in keyframe `member` of a grid of canvas positions."""
        points = apply_transform(self._inverse_poses[member], make_point_grid(xs, ys))
        radius = get_radius(self._summaries[member].shape)
        return distort_points(points, radius, self._camera.distortion).reshape(len(ys), len(xs), 2)

    def _choose_keyframes(self, xs: FloatArray, ys: FloatArray) -> IntArray:
        """Return the member with the best view of each node of the grid, or -1 where none shows it."""
        winners = np.full((len(ys), len(xs)), -1, np.intp)
        best = np.full(winners.shape, -np.inf)
        overlaps = ((self._lows < (xs[-1], ys[-1])) & (self._highs > (xs[0], ys[0]))).all(axis=1)
        for member in np.flatnonzero(overlaps).tolist():
            (left, top), (right, bottom) = self._lows[member], self._highs[member]
            rows, columns = slice(*np.searchsorted(ys, (top, bottom))), slice(*np.searchsorted(xs, (left, right)))
            if not best[rows, columns].size:
                continue
            summary, scale = self._summaries[member], self._scales[member]
            points = self._project_nodes(member, xs[columns], ys[rows])
            spacings_inside = summary.measure_edge_distance(points) * (scale / _NODE_SPACING_PX)
            score = compute_view_quality(summary, points, scale).astype(np.float64)
            score += _CENTRALITY_WEIGHT * np.log(spacings_inside.clip(0.1))
            if (dust := self._camera.dust.get(summary.shape)) is not None:
                score -= _DUST_PENALTY * (sample_map(dust, points, summary.shape, summary.reduction) > 0)
            # Blending reaches one spacing beyond a node, so a node at the very edge is a last resort.
            score[spacings_inside < 1.5] -= 100
            is_better = (score > best[rows, columns]) & (spacings_inside >= 0.49)
            best[rows, columns][is_better] = score[is_better]
            winners[rows, columns][is_better] = member
        return winners

    def _warp_keyframe(self, member: int, points: FloatArray, weight: UInt8Array, step: int, factor: int) -> UInt8Array:
        """Return keyframe `member` at the nodes' `points`, corrected for exposure and multiplied by `weight`."""
        summary = self._summaries[member]
        reduction = 1 << max(0, math.floor(math.log2(factor / self._scales[member]) + 0.3))
        positions = (points + np.array(summary.shape[::-1]) / 2) / reduction - 0.5
        pixels = self._store.load_pixels(int(self._members[member]), reduction)
        maps = [_upsample_nodes(positions[..., axis].astype(np.float32), step) for axis in range(2)]
        warped = cv2.remap(pixels, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        shading = compute_shading_terms(points, get_radius(summary.shape)) @ self._camera.shading
        gain = np.exp((self._log_gains[member] - shading.clip(-1.5, 1.5)).astype(np.float32)) * weight[..., None]
        return cast(UInt8Array, cv2.multiply(warped, _upsample_nodes(gain, step), dtype=cv2.CV_8U))


def _upsample_nodes(values: Float32Array, step: int) -> Float32Array:
    return cast(Float32Array, cv2.resize(values, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR))


def _choose_canvas_axis(poses: FloatArray, summaries: Sequence[FrameSummary]) -> FloatArray:
    """Return the x axis of the highest-power objective that `_MAX_UPSAMPLING` allows."""
    scales = get_scale(poses)
    labels = group_by_objective(scales)
    pixel_counts = np.array([summary.shape[0] * summary.shape[1] for summary in summaries])
    min_scale = math.sqrt((pixel_counts * scales**2).sum() / (_MAX_UPSAMPLING * pixel_counts.sum()))
    return get_median_axis(poses[labels == labels[scales >= min_scale].min()])


def _normalize_gains(gains: FloatArray, summaries: Sequence[FrameSummary]) -> FloatArray:
    """Return the log factors that bring the log exposures `gains` to their median, with glass unclipped."""
    corrections = np.median(gains, axis=0) - gains
    peaks = np.array([summary.peak_color for summary in summaries])
    white = np.percentile((peaks + corrections).max(axis=1), 90)
    return np.asarray(corrections - max(0.0, white - math.log(_MAX_WHITE_LEVEL)))
