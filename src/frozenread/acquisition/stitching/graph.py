"""The pose graph: keyframes, the matches that link them, and the fragments that those links connect."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from frozenread.acquisition.stitching.adjustment import (
    CameraModel,
    IntArray,
    Link,
    adjust_exposures,
    adjust_poses,
    create_link,
    estimate_gain_difference,
)
from frozenread.acquisition.stitching.features import find_dust
from frozenread.acquisition.stitching.keyframes import AnalyzedFrame, KeyframeStore
from frozenread.acquisition.stitching.registration import (
    MIN_PEAK_SCORE,
    MIN_PREDICTED_CORRELATION,
    Keypoints,
    Match,
    choose_spectrum_shape,
    compute_spectrum,
    detect_keypoints,
    estimate_similarity,
    find_correlation_peak,
    register_frames,
)
from frozenread.acquisition.stitching.transforms import (
    FloatArray,
    apply_transform,
    fit_transform,
    get_radius,
    get_scale,
    invert_transform,
    make_transform,
    undistort_points,
)
from frozenread.typing import Shape, UInt8Array

OBJECTIVE_GUESSES = tuple(
    make_transform(scale) for ratio in (2, 2.5, 4, 5, 1.25, 1.5, 1.6, 3) for scale in (ratio, 1 / ratio)
)
"""The ratios between the magnifications of common objectives and magnification changers."""
SHEAR_GUESSES = tuple(
    make_transform(np.array([[1, x], [0, 1 + y]]))
    for shear in (0.06, -0.06, 0.12, -0.12, 0.2, -0.2)
    for x, y in ((shear, 0), (0, shear))
)
"""The deformations that a rolling shutter gives after a change of speed."""
_RIGID_TOLERANCE = 0.004
_RIDGE_FRACTION = 0.05
_DISTORTION_STEP = 0.02
_MIN_LINK_OVERLAP = 0.04
_MIN_DUST_SAMPLES, _DUST_SAMPLES = 8, 32
_LINKS_PER_KEYFRAME = 3
_REFINED_CANDIDATE_COUNT = 3


def sample_evenly(indices: list[int], count: int) -> list[int]:
    """Return at most `count`, and at least one, of `indices` at a regular stride."""
    return indices[:: -(-len(indices) // max(1, count))]


def _snap_axes(transform: FloatArray, pivot: FloatArray) -> FloatArray:
    """Reset each axis of `transform` that is near the identity's, so that noise does not accumulate along a chain."""
    linear = transform[:2, :2]
    snapped = np.where(np.abs(linear - np.eye(2)).max(axis=0) < _RIGID_TOLERANCE, np.eye(2), linear)
    return make_transform(snapped, transform[:2, 2] + (linear - snapped) @ pivot)


class RelativePose(NamedTuple):
    """A pose relative to `keyframe`, which follows later adjustments of that keyframe and of the distortion."""

    keyframe: int
    transform: FloatArray = np.eye(3)
    """From the frame to the keyframe, for a lens without distortion."""
    derivative: FloatArray = np.zeros((3, 3))
    """Of `transform` in the distortion coefficient."""

    def get_transform(self, distortion: float) -> FloatArray:
        return self.transform + distortion * self.derivative


class PoseGraph:
    """Keyframes and their poses. Poses are comparable only within a fragment.

    Attributes
    ----------
    poses : (N, 3, 3) array
    gains : (N, 3) array
        Log RGB exposure of each keyframe.
    fragments : (N,) array
        Fragment label of each keyframe.
    """

    def __init__(self, store: KeyframeStore) -> None:
        self.store = store
        self.camera = CameraModel()
        self.poses: FloatArray = np.empty((0, 3, 3))
        self.gains: FloatArray = np.empty((0, 3))
        self.fragments: IntArray = np.empty(0, np.intp)
        self.links: list[Link] = []
        self._sizes: FloatArray = np.empty((0, 2))
        self._linked: list[set[int]] = []
        self._unlinked: set[int] = set()

    def add_keyframe(self, frame: AnalyzedFrame, reference: int | None = None, match: Match | None = None) -> int:
        """Add `frame` by its `match` to keyframe `reference`, or as a new fragment. Return its index."""
        index = self.store.add_keyframe(frame)
        self.poses = np.concatenate([self.poses, np.eye(3)[None]])
        self.gains = np.concatenate([self.gains, np.zeros((1, 3))])
        self.fragments = np.append(self.fragments, index)
        self._sizes = np.concatenate([self._sizes, [frame.summary.shape[::-1]]])
        self._linked.append(set())
        if reference is not None and match is not None:
            self._merge_fragments(reference, index, match)
        return index

    def fit_relative_pose(self, reference: int, match: Match, shape: Shape) -> RelativePose:
        """Return the pose, relative to keyframe `reference`, of a frame of `shape` that has `match` to it."""
        radius, reference_radius = get_radius(shape), get_radius(self.store.summaries[reference].shape)
        without, with_distortion = (
            fit_transform(
                undistort_points(match.moving_points, radius, distortion),
                undistort_points(match.fixed_points, reference_radius, distortion),
                match.transform,
                _RIDGE_FRACTION * radius,
            )
            for distortion in (0.0, _DISTORTION_STEP)
        )
        return RelativePose(reference, without, (with_distortion - without) / _DISTORTION_STEP)

    def resolve_pose(self, pose: RelativePose) -> FloatArray:
        """Return `pose` in the coordinates of its keyframe's fragment."""
        return np.asarray(self.poses[pose.keyframe] @ pose.get_transform(self.camera.distortion))

    def find_neighbors(self, fragment: int, pose: FloatArray, shape: Shape) -> list[int]:
        """Return the keyframes of `fragment` that overlap a frame of `shape` at `pose`, the best reference first."""
        scale, scales = float(get_scale(pose)), get_scale(self.poses)
        offsets = self.poses[:, :2, 2] - pose[:2, 2]
        reach = np.hypot(*self._sizes.T) * scales / 2 + get_radius(shape) * scale
        nearby = np.flatnonzero((self.fragments == fragment) & (np.hypot(*offsets.T) < reach))
        relative = invert_transform(pose) @ self.poses[nearby]
        half_sizes = (np.abs(relative[:, :2, :2]) @ self._sizes[nearby, :, None])[..., 0] / 2
        own_half_size, centers = np.array(shape[::-1]) / 2, relative[:, :2, 2]
        extents = np.minimum(centers + half_sizes, own_half_size) - np.maximum(centers - half_sizes, -own_half_size)
        areas = extents.clip(0).prod(axis=1) / 4
        own_area, other_areas = own_half_size.prod(), half_sizes.prod(axis=1)
        order = np.argsort(-areas / np.maximum(own_area, other_areas), kind="stable")
        is_overlapping = areas > _MIN_LINK_OVERLAP * np.minimum(own_area, other_areas)
        return [int(index) for index in nearby[order[is_overlapping[order]]]]

    def link_neighbors(self, index: int) -> None:
        """Register keyframe `index` to the keyframes that its pose overlaps, which closes loops."""
        self._unlinked.discard(index)
        summaries = self.store.summaries
        candidates = self.find_neighbors(self.fragments[index], self.poses[index], summaries[index].shape)
        candidates = [other for other in candidates if other != index and other not in self._linked[index]]
        # A keyframe that is not yet linked through a common neighbour lies in another row, and adds most.
        candidates.sort(key=lambda other: bool(self._linked[other] & self._linked[index]))
        link_count = 0
        for other in candidates[: _LINKS_PER_KEYFRAME + 1]:
            guess = invert_transform(self.poses[other]) @ self.poses[index]
            features = self.store.load_features(other), self.store.load_features(index)
            match = register_frames(*features, guess, MIN_PREDICTED_CORRELATION, trust_translation=True)
            if match and self._is_near(match, guess, summaries[other].shape):
                self._add_link(other, index, match)
                if (link_count := link_count + 1) == _LINKS_PER_KEYFRAME:
                    break

    def search_by_translation(self, index: int, candidates: Iterable[int]) -> bool:
        """Merge the fragment of keyframe `index` with those of `candidates` that overlap it at the same scale."""
        summaries, spectra, scores = self.store.summaries, {}, {}
        for other in candidates:
            shape = choose_spectrum_shape(summaries[index].coarse, summaries[other].coarse)
            if shape not in spectra:
                spectra[shape] = compute_spectrum(summaries[index].coarse, shape)
            scores[other] = find_correlation_peak(compute_spectrum(summaries[other].coarse, shape), spectra[shape])[0]
        ranked = sorted((other for other in scores if scores[other] >= MIN_PEAK_SCORE), key=lambda each: -scores[each])
        separate = (other for other in ranked if self.fragments[other] != self.fragments[index])
        results = [self._try_merge(other, index, [np.eye(3)]) for other in islice(separate, _REFINED_CANDIDATE_COUNT)]
        return any(results)

    def search_by_guesses(self, index: int, other: int, guesses: Iterable[FloatArray]) -> bool:
        """Merge the fragments of keyframes `index` and `other` if they overlap with one of the linear `guesses`."""
        return self._try_merge(other, index, guesses)

    def search_by_keypoints(self, index: int, candidates: Sequence[int], keypoints: dict[int, Keypoints]) -> bool:
        """Merge the fragment of keyframe `index` with one of `candidates` at any angle and scale.

        `keypoints` caches the keypoints by keyframe index.
        """
        for other in candidates:
            for each in (index, other):
                if each not in keypoints:
                    keypoints[each] = detect_keypoints(self.store.load_features(each))
            guess = estimate_similarity(keypoints[other], keypoints[index], 4 * self.store.summaries[other].reduction)
            if guess is not None and self._try_merge(other, index, [guess], trust_translation=True):
                return True
        return False

    def adjust(self, velocities: FloatArray) -> None:
        """Link the keyframes of merged fragments, then adjust all poses and gains. See `adjust_poses`."""
        for index in sorted(self._unlinked):
            self.link_neighbors(index)
        if self.links:
            self.poses, self.camera = adjust_poses(
                self.poses, self.fragments, velocities, self.links, self.store.summaries, self.camera
            )
            self.gains, self.camera = adjust_exposures(self.gains, self.links, self.camera)
            self.camera = replace(self.camera, dust=self._estimate_dust())

    def _estimate_dust(self) -> dict[Shape, UInt8Array]:
        """Return a dust mask for each frame shape that has enough keyframes."""
        indices_by_shape: dict[Shape, list[int]] = {}
        for index, summary in enumerate(self.store.summaries):
            indices_by_shape.setdefault(summary.shape, []).append(index)
        return {
            shape: find_dust([self.store.load_features(each).green for each in sample_evenly(indices, _DUST_SAMPLES)])
            for shape, indices in indices_by_shape.items()
            if len(indices) >= _MIN_DUST_SAMPLES
        }

    def _try_merge(
        self, fixed: int, moving: int, guesses: Iterable[FloatArray], trust_translation: bool = False
    ) -> bool:
        features = self.store.load_features(fixed), self.store.load_features(moving)
        for guess in guesses:
            if match := register_frames(*features, guess, trust_translation=trust_translation):
                sizes = [np.count_nonzero(self.fragments == self.fragments[each]) for each in (fixed, moving)]
                if sizes[0] >= sizes[1]:
                    self._merge_fragments(fixed, moving, match)
                else:
                    self._merge_fragments(moving, fixed, match.invert())
                return True
        return False

    def _merge_fragments(self, fixed: int, moving: int, match: Match) -> None:
        """Move the fragment of keyframe `moving` into the coordinates of the fragment of `fixed`."""
        link = self._add_link(fixed, moving, match)
        pose = self.fit_relative_pose(fixed, match, self.store.summaries[moving].shape)
        relative = _snap_axes(pose.get_transform(self.camera.distortion), match.moving_points.mean(axis=0))
        members = np.flatnonzero(self.fragments == self.fragments[moving])
        self.poses[members] = self.poses[fixed] @ relative @ invert_transform(self.poses[moving]) @ self.poses[members]
        self.gains[members] += self.gains[fixed] + estimate_gain_difference(link, self.camera) - self.gains[moving]
        self.fragments[members] = self.fragments[fixed]
        self._unlinked.update(members.tolist())

    def _add_link(self, fixed: int, moving: int, match: Match) -> Link:
        self.links.append(create_link(fixed, moving, match, self.store.summaries))
        self._linked[fixed].add(moving)
        self._linked[moving].add(fixed)
        return self.links[-1]

    @staticmethod
    def _is_near(match: Match, guess: FloatArray, shape: Shape) -> bool:
        """Return True if drift can explain the distance from `guess` to `match`, in a fixed frame of `shape`."""
        errors = apply_transform(guess, match.moving_points) - match.fixed_points
        return bool(np.hypot(*errors.mean(axis=0)) < 0.5 * get_radius(shape))
