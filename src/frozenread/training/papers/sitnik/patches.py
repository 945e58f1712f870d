"""Sampling of training patches from memory-mapped frames, so that memory use is independent of the data set's size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, cast

import cv2
import numpy as np
from numpy.random import Generator

from frozenread.datasets.sample import Sample
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.tissue.stains import StainProfile, estimate_stains, recolor_to_target
from frozenread.tissue.white_point import estimate_white_point
from frozenread.training.data.augmentation import sample_rotation
from frozenread.training.loop import get_batch_indices
from frozenread.training.recipes.sitnik import PaperNetwork
from frozenread.typing import Float32Array, UInt8Array

ALL_VIEWS = slice(0, 9)

Batch = tuple[Float32Array, Float32Array, Float32Array]
"""Images (N, S, S, C) from 0 to 1, the cancer mask (N, S, S, 1), and the mask of labelled pixels (N, S, S)."""


@dataclass(frozen=True, eq=False)
class StoredFrame:
    sample: Sample
    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    """(H, W, channels): RGB, the stored views if there are any, then the labels."""
    cancer: bool

    def map_planes(self) -> UInt8Array:
        """Map the frame's planes anew on each call, because a persistent map keeps its pages resident."""
        return np.memmap(self.file, np.uint8, "r", self.offset, self.shape)

    @cached_property
    def white_point_and_stains(self) -> tuple[Float32Array, StainProfile | None]:
        """Estimated from the whole frame and not from a patch, as at inference."""
        pixels = np.ascontiguousarray(self.map_planes()[..., :3])
        white = estimate_white_point(pixels)
        return white, estimate_stains(pixels, white)


def store_frames(samples: Iterable[Sample], file: IO[bytes]) -> list[StoredFrame]:
    """Append each of `samples` to `file`, and return their locations. Frames with no labelled pixel are skipped."""
    frames = []
    for sample in samples:
        frame, labels = sample.load()
        if (labels != NOT_ASSESSED).any():
            layers = cv2.merge([frame.pixels, *(sample.stored_views() or ()), labels])
            frames.append(StoredFrame(sample, file, file.tell(), layers.shape, CANCER in labels))
            file.write(layers.data)
    file.flush()
    return frames


class PatchSampler:
    """Samples a grid of patches from every frame. The last row and column are aligned with the frame's edge."""

    def __init__(self, frames: Sequence[StoredFrame], targets: Sequence[StainProfile], recipe: PaperNetwork) -> None:
        self._frames, self._targets, self._recipe = frames, targets, recipe
        self._side = recipe.architecture.window
        self._starts = np.cumsum([0, *(math.prod(map(len, self._list_centers(frame))) for frame in frames)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def epoch_steps(self) -> int:
        return math.ceil(len(self) / self._recipe.batch)

    def get_training_batch(self, step: int, channels: slice) -> Batch:
        """Return `channels` of the augmented batch for `step`, which is deterministic.

        Each epoch visits every patch, in a new order and with new augmentation.
        """
        return _stack_patches(
            self._extract_patch(index, channels, np.random.default_rng([step, index]))
            for index in self._get_indices(step)
        )

    def get_unaugmented_batch(self, step: int, channels: slice) -> Batch:
        """Return `channels` of the same patches as `get_training_batch` does for `step`, without augmentation."""
        return _stack_patches(self._extract_patch(index, channels, None) for index in self._get_indices(step))

    def _get_indices(self, step: int) -> list[int]:
        return list(get_batch_indices(len(self), step, self._recipe.batch))

    def _list_centers(self, frame: StoredFrame) -> list[list[float]]:
        """Return the row and the column coordinates of the patch centres. A frame smaller than a patch has one."""
        last_offsets = (max(0, length - self._side) for length in frame.shape[:2])
        half = (self._side - 1) / 2
        return [[start + half for start in (*range(0, last, self._recipe.patch_stride), last)] for last in last_offsets]

    def _extract_patch(self, index: int, channels: slice, random: Generator | None) -> tuple[UInt8Array, UInt8Array]:
        frame_index = int(self._starts.searchsorted(index, side="right")) - 1
        frame = self._frames[frame_index]
        rows, columns = self._list_centers(frame)
        row, column = divmod(index - int(self._starts[frame_index]), len(columns))
        linear = sample_affine_matrix(random, self._recipe) if random else np.eye(2)
        half = np.full(2, (self._side - 1) / 2)
        center, half_extent = np.array([columns[column], rows[row]]), np.abs(linear) @ half + 2
        (left, top), (right, bottom) = (
            np.maximum(center - half_extent, 0).astype(int),
            (center + half_extent).astype(int) + 1,
        )
        region = np.array(frame.map_planes()[top:bottom, left:right])
        matrix = np.column_stack([linear, center - (left, top) - linear @ half])

        def warp_planes(planes: UInt8Array, interpolation: int) -> UInt8Array:
            flags, size = interpolation | cv2.WARP_INVERSE_MAP, (self._side, self._side)
            return cast(
                UInt8Array, cv2.warpAffine(planes, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT_101)
            )

        def get_view(first_channel: int) -> UInt8Array:
            if first_channel + 3 < region.shape[2]:
                return warp_planes(region[..., first_channel : first_channel + 3], cv2.INTER_LINEAR)
            white, stains = frame.white_point_and_stains
            return recolor_to_target(
                get_view(0), white, stains or self._targets[0], self._targets[first_channel // 3 - 1]
            )

        return np.dstack([get_view(first_channel) for first_channel in range(9)[channels][::3]]), warp_planes(
            region[..., -1], cv2.INTER_NEAREST
        )


def sample_affine_matrix(random: Generator, recipe: PaperNetwork) -> np.ndarray:
    """Draw a zoom, shear, rotation and flips from `random`, within the bounds of `recipe`.

    The 2 × 2 result maps patch coordinates to frame coordinates.
    """
    rotation = sample_rotation(random)
    shear = np.array([[1, np.tan(np.radians(recipe.max_shear_degrees * random.uniform(-1, 1)))], [0, 1]])
    return np.asarray(recipe.max_zoom ** random.uniform(-1, 1) * rotation @ shear * random.choice([-1, 1], 2))


def _stack_patches(patches: Iterable[tuple[UInt8Array, UInt8Array]]) -> Batch:
    images, labels = map(np.stack, zip(*patches, strict=True))
    cancer, labelled = labels[..., None] == CANCER, labels != NOT_ASSESSED
    return images / np.float32(255), cancer.astype(np.float32), labelled.astype(np.float32)
