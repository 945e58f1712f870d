"""An incremental mosaic: tracks each camera frame, selects keyframes, and gives the result as images."""

import threading
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from frozenread.acquisition.stitching.compositing import Calibration, Fragment, compute_view_quality
from frozenread.acquisition.stitching.graph import OBJECTIVE_GUESSES, SHEAR_GUESSES, PoseGraph, RelativePose
from frozenread.acquisition.stitching.keyframes import AnalyzedFrame, KeyframeStore
from frozenread.acquisition.stitching.merging import merge_remaining_fragments
from frozenread.acquisition.stitching.registration import (
    MIN_CORRELATION,
    MIN_PREDICTED_CORRELATION,
    MIN_STATIONARY_TISSUE,
    Match,
    register_frames,
)
from frozenread.acquisition.stitching.transforms import (
    FloatArray,
    apply_transform,
    get_corners,
    get_scale,
    invert_transform,
    make_point_grid,
)
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import DecodedImage
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.typing import Shape, UInt8Array

_GOOD_CORRELATION, _GOOD_OVERLAP = 0.7, 0.15
_REFERENCE_ATTEMPTS = 3
_KEYFRAME_NOVELTY = 0.4
"""A frame becomes a keyframe at once if this fraction of it is new, or better than the mosaic."""
_QUALITY_MARGIN = 0.25
_PROBES = make_point_grid(np.linspace(-0.48, 0.48, 20), np.linspace(-0.48, 0.48, 15))
"""Points at which novelty is tested, as fractions of a frame's size from its centre."""
_MAX_DROPPED_PROBES = 2
_MAX_CANDIDATE_AGE = 5
_COMPARED_NEIGHBOR_COUNT = 10
_SEARCH_BUDGET = 48
"""Keyframes of other fragments that one frame is compared with, which bounds the time for each frame."""
_MIN_SWEEP_FRAMES = 2
"""This many tracked frames in a row indicate a sweep, and not photographs in arbitrary order."""
_ANCHOR_ATTEMPTS = 4
"""Keyframes of a new fragment that are tried against the last keyframe before the loss, while the focus settles."""
_MIN_READOUT = 0.02
"""A shorter readout time, in frame intervals, is that of a global shutter."""
_CALIBRATION_COUNTS = (32, 128)
"""Keyframe counts at which the camera model is estimated without a call to `optimize`."""


class Tracking(StrEnum):
    """How well a frame is tied to the frames before it."""

    GOOD = "good"
    WEAK = "weak"
    """Placed, but with little common tissue or much blur: tracking is about to be lost."""
    LOST = "lost"
    """Not tied to any earlier frame. With enough tissue it starts a new fragment; otherwise it has no position."""


@dataclass(frozen=True, eq=False)
class Placement:
    """The position of a frame in `Mosaic.get_fragments()[fragment]`, in that image's full-resolution pixels."""

    fragment: int
    center: tuple[float, float]
    corners: FloatArray
    """(4, 2) x and y, clockwise from the frame's top left."""
    um_per_px: float | None
    """The frame's own pixel size, as measured against the fragment."""


class _Record(NamedTuple):
    """A placed frame."""

    pose: RelativePose
    shape: Shape
    timestamp: float
    is_tracked: bool
    """Whether it was registered near the previous frame, so that their distance gives a velocity."""


class _PixelSize(NamedTuple):
    um_per_px: float
    is_confirmed: bool
    is_inherited: bool
    """Whether it was taken from the last frame before tracking was lost."""


class _Source(NamedTuple):
    """What the caller gave with a frame."""

    frame_index: int
    timestamp: float
    pixel_size: _PixelSize | None


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A tracked frame that becomes a keyframe unless a later frame shows all that is new in it."""

    source: _Source
    frame: AnalyzedFrame
    reference: int
    match: Match
    novel_points: FloatArray


class Mosaic:
    """Stitches camera frames one at a time. As an `ImageSource` it is its largest fragment. It is thread-safe.

    A frame is placed only by a verified match. Tissue that matches nothing starts a separate fragment, which is merged
    as soon as it overlaps another. `blank` is an optional (H, W, 3) uint8 RGB image of bare glass; without it,
    vignetting is estimated from the overlaps. `name` is the display name.
    """

    levels = Fragment.levels

    def __init__(self, blank: UInt8Array | None = None, name: str = "Mosaic") -> None:
        self.name = name
        self._store = KeyframeStore(blank)
        self._graph = PoseGraph(self._store)
        self._lock = threading.RLock()
        self._records: list[_Record | None] = []
        self._keyframe_sources: list[_Source] = []
        self._last_placed: int | None = None
        self._candidate: _Candidate | None = None
        self._was_dark = False
        self._tracked_count = 0
        self._anchor, self._anchor_attempts = 0, 0
        self._random = np.random.default_rng(0)
        self._fragments: dict[int, Fragment] | None = None

    def add_frame(self, frame: Frame, timestamp: float | None = None, *, keep: bool = False) -> Tracking:
        """Register `frame`, and add it to the mosaic if it shows something new or sharper.

        Parameters
        ----------
        frame : Frame
            Its pixels must not be modified afterwards. A fragment takes the pixel size on which most of its keyframes
            agree, so a frame may leave `um_per_px` as None, and an objective change is then measured.
        timestamp : float, optional
            Capture time in frame intervals, for a source that drops frames. By default, the frame's index.
        keep : bool
            Make it a keyframe even if it adds little, as suits a photograph.
        """
        analyzed = self._store.analyze_frame(frame)
        with self._lock:
            index = len(self._records)
            self._records.append(None)
            if analyzed is None:
                self._was_dark = True
                self._commit_candidate()
                return Tracking.LOST
            size = None if frame.um_per_px is None else _PixelSize(frame.um_per_px, frame.scale_confirmed, False)
            source = _Source(index, float(index) if timestamp is None else timestamp, size)
            is_continuous = not keep and self._tracked_count >= _MIN_SWEEP_FRAMES and self._last_placed == index - 1
            if tracked := self._track_frame(analyzed, MIN_PREDICTED_CORRELATION if is_continuous else MIN_CORRELATION):
                tracking = self._place_tracked_frame(source, analyzed, *tracked, keep=keep)
            elif analyzed.features.tissue_fraction >= MIN_STATIONARY_TISSUE:
                tracking = self._start_fragment(source, analyzed)
            else:
                return Tracking.LOST
            self._last_placed, self._was_dark = index, False
            return tracking

    def optimize(self, *, exhaustive: bool = True) -> None:
        """Adjust all positions and exposures together. Call it at the end; its time grows with the mosaic.

        If `exhaustive` is set, first search all separate fragments for overlaps at any angle and magnification.
        """
        with self._lock:
            self._commit_candidate()
            if exhaustive:
                merge_remaining_fragments(self._graph)
            self._adjust_graph()
            if abs(self._graph.camera.readout) > _MIN_READOUT:  # the velocities came from the unadjusted poses
                self._adjust_graph()

    @property
    def frame_count(self) -> int:
        return len(self._records)

    def get_fragments(self) -> list[Fragment]:
        """Return a snapshot of each fragment, the largest first. Their relative positions are unknown."""
        return list(self._build_fragments().values())

    def get_placement(self, index: int) -> Placement | None:
        """Return the current position of the frame that was added as number `index`, or None if it has none."""
        with self._lock:
            if (record := self._records[index]) is None:
                return None
            fragments, label = self._build_fragments(), int(self._graph.fragments[record.pose.keyframe])
            fragment = fragments[label]
            pose = fragment.to_canvas @ self._get_pose(record)
        um_per_px = fragment.um_per_px and fragment.um_per_px * float(get_scale(pose))
        corners = apply_transform(pose, get_corners(record.shape))
        return Placement(list(fragments).index(label), (float(pose[0, 2]), float(pose[1, 2])), corners, um_per_px)

    @property
    def shape(self) -> Shape:
        return self._get_largest_fragment().shape

    @property
    def um_per_px(self) -> float | None:
        return self._get_largest_fragment().um_per_px

    @property
    def scale_confirmed(self) -> bool:
        return self._get_largest_fragment().scale_confirmed

    def read_region(self, box: Box, downsample: float = 1.0) -> DecodedImage:
        """Read the largest fragment. Its origin moves as it grows, so read a snapshot while frames are being added."""
        return self._get_largest_fragment().read_region(box, downsample)

    def close(self) -> None:
        """Delete the keyframes. Neither the mosaic nor its fragments can be read afterwards."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _get_largest_fragment(self) -> Fragment:
        if not (fragments := self.get_fragments()):
            raise FrozenReadError("The mosaic is empty: no frame has shown tissue.")
        return fragments[0]

    def _get_pose(self, record: _Record) -> FloatArray:
        return self._graph.resolve_pose(record.pose)

    def _get_last_record(self) -> _Record | None:
        return None if self._last_placed is None else self._records[self._last_placed]

    def _track_frame(self, frame: AnalyzedFrame, min_correlation: float) -> tuple[int, Match] | None:
        """Register `frame` to a keyframe near the last position; return that keyframe and the match."""
        if not frame.features.tissue_fraction:
            self._commit_candidate()
            return None
        attempted: set[int] = set()
        for _ in range(_REFERENCE_ATTEMPTS):
            if (last := self._get_last_record()) is None:
                break
            pose = self._get_pose(last)
            neighbors = self._graph.find_neighbors(self._graph.fragments[last.pose.keyframe], pose, last.shape)
            if (reference := next((each for each in neighbors if each not in attempted), None)) is not None:
                attempted.add(reference)
                guess = invert_transform(self._graph.poses[reference]) @ pose
                if match := register_frames(
                    self._store.load_features(reference), frame.features, guess, min_correlation
                ):
                    return reference, match
            self._commit_candidate()  # it is more recent than any keyframe, so it may still overlap
        return None

    def _place_tracked_frame(
        self, source: _Source, frame: AnalyzedFrame, reference: int, match: Match, *, keep: bool
    ) -> Tracking:
        index, timestamp, shape = source.frame_index, source.timestamp, frame.summary.shape
        pose = self._graph.fit_relative_pose(reference, match, shape)
        record = self._records[index] = _Record(pose, shape, timestamp, self._last_placed == index - 1)
        self._tracked_count += 1
        previous = self._candidate
        if previous and (
            index - previous.source.frame_index > _MAX_CANDIDATE_AGE or self._is_leaving(previous, frame, record)
        ):
            self._commit_candidate()
        novel_points = self._find_novel_points(frame, record)
        is_keyframe = keep or len(novel_points) >= _KEYFRAME_NOVELTY * len(_PROBES)
        if is_keyframe or len(novel_points) > (len(self._candidate.novel_points) if self._candidate else 0):
            self._candidate = _Candidate(source, frame, reference, match, novel_points)
        if is_keyframe:
            self._commit_candidate()
        is_good = match.correlation >= _GOOD_CORRELATION and match.overlap >= _GOOD_OVERLAP
        return Tracking.GOOD if is_good else Tracking.WEAK

    def _start_fragment(self, source: _Source, frame: AnalyzedFrame) -> Tracking:
        """Make `frame` a fragment of its own, and try to merge that at once."""
        index = source.frame_index
        if last := self._get_last_record():
            # Bare glass explains a loss. Any other loss in a sweep may be a change of objective or speed.
            if self._tracked_count >= _MIN_SWEEP_FRAMES and (self._was_dark or self._last_placed == index - 1):
                self._anchor, self._anchor_attempts = last.pose.keyframe, _ANCHOR_ATTEMPTS
            # Darkness suggests an objective change, after which the previous pixel size may not hold.
            if source.pixel_size is None and not self._was_dark:
                calibration = self._calibrate_fragment(self._graph.fragments[last.pose.keyframe])
                scale = float(get_scale(self._get_pose(last)))
                size = calibration and _PixelSize(calibration.um_per_unit * scale, calibration.is_confirmed, True)
                source = source._replace(pixel_size=size)
        self._tracked_count = 0
        keyframe = self._graph.add_keyframe(frame)
        self._records[index] = _Record(RelativePose(keyframe), frame.summary.shape, source.timestamp, False)
        return Tracking.GOOD if self._connect_keyframe(keyframe, source) or not keyframe else Tracking.LOST

    def _commit_candidate(self) -> None:
        candidate, self._candidate = self._candidate, None
        if candidate and (record := self._records[candidate.source.frame_index]):
            keyframe = self._graph.add_keyframe(candidate.frame, candidate.reference, candidate.match)
            self._records[candidate.source.frame_index] = record._replace(pose=RelativePose(keyframe))
            self._connect_keyframe(keyframe, candidate.source)

    def _connect_keyframe(self, keyframe: int, source: _Source) -> bool:
        """Link a new `keyframe` to its neighbours, and return True if it also merged two fragments."""
        graph, self._fragments = self._graph, None
        self._keyframe_sources.append(source)
        others = np.flatnonzero(graph.fragments != graph.fragments[keyframe])
        if len(others) > _SEARCH_BUDGET:
            recent_count = _SEARCH_BUDGET // 6
            sampled = self._random.choice(others[:-recent_count], _SEARCH_BUDGET - recent_count, replace=False)
            others = np.concatenate([others[-recent_count:], sampled])
        is_merged = graph.search_by_translation(keyframe, others.tolist())
        if self._anchor_attempts and graph.fragments[self._anchor] != graph.fragments[keyframe]:
            self._anchor_attempts -= 1
            is_merged |= graph.search_by_guesses(keyframe, self._anchor, OBJECTIVE_GUESSES + SHEAR_GUESSES)
        graph.link_neighbors(keyframe)
        if keyframe + 1 in _CALIBRATION_COUNTS:
            self._adjust_graph()
        return is_merged

    def _find_novel_points(self, frame: AnalyzedFrame, record: _Record) -> FloatArray:
        """Return the probes, in frame coordinates, that no keyframe shows about as well as `frame`."""
        graph, pose = self._graph, self._get_pose(record)
        points = _PROBES * record.shape[::-1]
        points = points[frame.summary.measure_edge_distance(points) > 0]
        quality = compute_view_quality(frame.summary, points, float(get_scale(pose))) - _QUALITY_MARGIN
        neighbors = graph.find_neighbors(graph.fragments[record.pose.keyframe], pose, record.shape)
        for neighbor in neighbors[:_COMPARED_NEIGHBOR_COUNT]:
            if not len(points):
                break
            summary, neighbor_pose = self._store.summaries[neighbor], graph.poses[neighbor]
            projected = apply_transform(invert_transform(neighbor_pose) @ pose, points)
            is_novel = compute_view_quality(summary, projected, float(get_scale(neighbor_pose))) < quality
            is_novel |= summary.measure_edge_distance(projected) <= 0
            points, quality = points[is_novel], quality[is_novel]
        return points

    def _is_leaving(self, candidate: _Candidate, frame: AnalyzedFrame, record: _Record) -> bool:
        """Return True if `frame`, placed by `record`, lacks part of what is new in `candidate` or shows it worse."""
        candidate_record, pose = self._records[candidate.source.frame_index], self._get_pose(record)
        assert candidate_record is not None
        candidate_pose = self._get_pose(candidate_record)
        points = apply_transform(invert_transform(pose) @ candidate_pose, candidate.novel_points)
        if np.count_nonzero(frame.summary.measure_edge_distance(points) <= 0) > _MAX_DROPPED_PROBES:
            return True
        before = compute_view_quality(candidate.frame.summary, candidate.novel_points, float(get_scale(candidate_pose)))
        after = compute_view_quality(frame.summary, points, float(get_scale(pose)))
        return bool((before - after).mean() > _QUALITY_MARGIN)

    def _adjust_graph(self) -> None:
        velocities = np.array([self._estimate_velocity(each.frame_index) for each in self._keyframe_sources]).reshape(
            -1, 2
        )
        self._graph.adjust(velocities)
        self._fragments = None

    def _estimate_velocity(self, index: int) -> FloatArray:
        """Return the velocity at frame `index` by central differences, or NaN if no adjacent frame was tracked."""
        current = self._records[index]
        assert current is not None
        following = self._records[index + 1] if index + 1 < len(self._records) else None
        first = (self._records[index - 1] if current.is_tracked else None) or current
        last = following if following and following.is_tracked else current
        if last.timestamp <= first.timestamp:
            return np.full(2, np.nan)
        return (self._get_pose(last)[:2, 2] - self._get_pose(first)[:2, 2]) / (last.timestamp - first.timestamp)

    def _calibrate_fragment(self, label: int) -> Calibration | None:
        """Return the median calibration of a fragment's keyframes. Inherited sizes count only if there is no other."""
        members = np.flatnonzero(self._graph.fragments == label)
        scales = get_scale(self._graph.poses[members]).tolist()
        sizes = [
            (size, scale)
            for member, scale in zip(members, scales, strict=True)
            if (size := self._keyframe_sources[member].pixel_size)
        ]
        sizes = [(size, scale) for size, scale in sizes if not size.is_inherited] or sizes
        calibrations = sorted(
            Calibration(size.um_per_px / scale, size.um_per_px, size.is_confirmed) for size, scale in sizes
        )
        return calibrations[(len(calibrations) - 1) // 2] if calibrations else None

    def _build_fragments(self) -> dict[int, Fragment]:
        """Return the snapshots by fragment label, the largest first."""
        with self._lock:
            if self._fragments is None:
                graph, fragments = self._graph, {}
                for label in np.unique(graph.fragments).tolist():
                    members = np.flatnonzero(graph.fragments == label)
                    fragments[label] = Fragment(graph, members, self._calibrate_fragment(label), self.name)
                # Without pixel sizes, the fragments are assumed to share an objective.
                is_calibrated = all(fragment.um_per_px for fragment in fragments.values())
                areas = {
                    label: each.measure_area() * (each.um_per_px if is_calibrated and each.um_per_px else 1) ** 2
                    for label, each in fragments.items()
                }
                self._fragments = {label: fragments[label] for label in sorted(areas, key=lambda each: -areas[each])}
            return self._fragments
