"""Frames with one label each, the selection of their patches, and a disk-backed data set of those patches."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, cast

import cv2
import numpy as np
from numpy.random import Generator

from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError
from frozenread.frames.resampling import resize_image, scale_shape
from frozenread.reading.protocols.classification import choose_patches
from frozenread.tissue.estimators import estimate_scan
from frozenread.tissue.nuclei import TARGET
from frozenread.tissue.patches import Patch, Selection, cut_patch
from frozenread.tissue.stains import StainProfile, recolor_to_target
from frozenread.tissue.white_point import estimate_white_point
from frozenread.training.loop import get_batch_indices
from frozenread.training.recipe import StageCallback, iterate_with_progress
from frozenread.training.recipes.salvi import Classifier
from frozenread.typing import Float32Array, UInt8Array


@dataclass(frozen=True, eq=False)
class LabeledFrame:
    """A frame's label and its preprocessing results, without its pixels."""

    sample: Sample
    checksum: str
    """SHA-256 of the pixels."""
    cancer: bool
    um_per_px: float
    white: Float32Array
    stains: StainProfile | None
    selection: Selection


@dataclass(frozen=True)
class Strategy:
    """Whether patches are stain-normalised and selected by content.

    The default is the paper's proposal, which inference always uses. The `repr` is hashed into checkpoints.
    """

    normalised: bool = True
    smart: bool = True

    def select_patches(self, frame: LabeledFrame) -> tuple[Patch, ...]:
        return frame.selection.selected if self.smart else frame.selection.patches

    def iterate_images(self, frame: LabeledFrame, patches: Sequence[Patch], recipe: Classifier) -> Iterator[UInt8Array]:
        """Yield `patches` of `frame` as (side, side, 3) uint8 images at the input size of `recipe`."""
        pixels = frame.sample.load()[0].pixels
        for patch in patches:
            image = cut_patch(pixels, patch, frame.um_per_px, recipe.rule, recipe.side)
            yield recolor_to_target(image, frame.white, frame.stains or TARGET, TARGET) if self.normalised else image


def analyze_frames(samples: Sequence[Sample], recipe: Classifier, report: StageCallback) -> list[LabeledFrame]:
    """Select patches by the rule of `recipe` and estimate stains for each of `samples`, with progress to `report`."""
    frames = []
    for sample in iterate_with_progress(samples, "Choosing patches", report):
        frame, labels = sample.load()
        assert frame.um_per_px is not None
        try:
            selection = choose_patches(frame, recipe.rule)
        except FrozenReadError as error:
            raise FrozenReadError(f"{sample.location}: {error}") from error
        pixels = resize_image(frame.pixels, scale_shape(frame.shape, frame.um_per_px / recipe.um_per_px))
        white = estimate_white_point(pixels)
        stains = estimate_scan(pixels, white)
        checksum = hashlib.sha256(frame.pixels.tobytes()).hexdigest()
        frames.append(
            LabeledFrame(sample, checksum, sample.contains_cancer(labels), frame.um_per_px, white, stains, selection)
        )
    return frames


PatchExtractor = Callable[[LabeledFrame], Iterable[np.ndarray]]
"""Returns a frame's patches as images or as feature vectors."""


class PatchDataset:
    """Patches stored in `file`, so that memory use is independent of their number. Each has its frame's label."""

    def __init__(self, frames: Iterable[LabeledFrame], extract_patches: PatchExtractor, file: IO[bytes]) -> None:
        self._file = file
        labels: list[bool] = []
        frame_indices = []
        for frame_index, frame in enumerate(frames):
            for values in extract_patches(frame):
                self._record_dtype = np.dtype((values.dtype, values.shape))
                file.write(values.tobytes())
                labels.append(frame.cancer)
                frame_indices.append(frame_index)
        file.flush()
        self.cancer = np.array(labels, bool)
        # Predictions are made for frames, so each class has equal weight, as does each frame within a class.
        fractions = 1 / np.bincount(frame_indices).take(frame_indices)
        fractions /= np.bincount(self.cancer, fractions).take(self.cancer)
        self.weights: Float32Array = (fractions / fractions.mean()).astype(np.float32)

    def __len__(self) -> int:
        return len(self.cancer)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.load_rows(np.array([row]))[0] for row in range(len(self)))

    def load_rows(self, rows: np.ndarray) -> np.ndarray:
        """Load the patches at `rows`. The file is mapped anew, because a persistent map keeps its pages resident."""
        return np.asarray(np.memmap(self._file, self._record_dtype, "r")[rows])

    def count_epoch_steps(self, batch: int) -> int:
        return math.ceil(len(self) / batch)

    def get_batch_rows(self, step: int, batch: int) -> np.ndarray:
        return get_batch_indices(len(self), step, batch)


def augment_image(image: UInt8Array, max_shift: float, random: Generator) -> UInt8Array:
    """Flip, rotate and translate the square `image` by up to `max_shift` of its side, drawing from `random`.

    The border is filled by reflection.
    """
    side = len(image)
    matrix = np.asarray(cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, random.uniform(0, 360), 1), float)
    matrix[:, 2] += side * max_shift * random.uniform(-1, 1, 2)
    flipped = cv2.flip(image, 1) if random.random() < 0.5 else image
    return cast(UInt8Array, cv2.warpAffine(flipped, matrix, (side, side), borderMode=cv2.BORDER_REFLECT_101))
