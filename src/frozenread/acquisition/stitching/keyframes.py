"""The frames that a mosaic keeps: small maps in memory, and pixels in a temporary file."""

import os
import tempfile
import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import cast

import cv2
import numpy as np
import simplejpeg

from frozenread.acquisition.flat_field import SURROUND_LEVEL, measure_illumination
from frozenread.acquisition.stitching.features import (
    CELL_PX,
    FrameFeatures,
    choose_reduction,
    extract_features,
    find_field,
    is_dark,
    measure_colors,
    measure_sharpness,
    sample_map,
)
from frozenread.acquisition.stitching.transforms import FloatArray, get_corners
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import DecodedImage
from frozenread.frames.frame import Frame
from frozenread.frames.pyramid import TileCache, reduce_image
from frozenread.typing import Float32Array, Shape, UInt8Array

MIN_FRAME_PX = 64
_UNCOMPRESSED_BYTES = 128 << 20
_JPEG_QUALITY = 95
_MAX_JPEG_REDUCTION = 8
_CACHED_FEATURE_COUNT = 128


@dataclass(frozen=True, eq=False)
class FrameSummary:
    """What stays in memory of a keyframe: about 45 kB for a frame of 1.4 megapixels."""

    shape: Shape
    reduction: int
    coarse: UInt8Array
    field: UInt8Array | None
    """As in `FrameFeatures`."""
    colors: Float32Array
    sharpness: Float32Array
    field_distance: UInt8Array | None
    """Distance to the edge of `field` in working pixels, at half the working resolution."""

    @cached_property
    def outline(self) -> FloatArray:
        """The (8, 2) corners and edge midpoints of the field's bounding box, in frame coordinates."""
        corners = get_corners(self.shape)
        if self.field is not None:
            left, top, width, height = np.array(cv2.boundingRect(self.field)) * self.reduction
            corners = corners[0] + (left + width / 2, top + height / 2) + get_corners((height, width))
        return np.concatenate([corners, (corners + corners[[1, 2, 3, 0]]) / 2])

    @cached_property
    def peak_color(self) -> Float32Array:
        """The (3,) maximum of `colors`."""
        return np.asarray(np.fmax.reduce(self.colors.reshape(-1, 3), initial=0))

    def sample_colors(self, points: FloatArray) -> Float32Array:
        """Return the log RGB intensity at frame coordinates `points`; NaN where it is unlit or clipped."""
        return sample_map(self.colors, points, self.shape, self.reduction * CELL_PX)

    def sample_sharpness(self, points: FloatArray) -> Float32Array:
        """Return the log sharpness at frame coordinates `points`."""
        return sample_map(self.sharpness, points, self.shape, self.reduction * CELL_PX)

    def measure_edge_distance(self, points: FloatArray) -> FloatArray:
        """Return the distance in px from frame coordinates `points` to the field's edge; at most 0 outside it."""
        distance = np.minimum(self.shape[1] / 2 - np.abs(points[..., 0]), self.shape[0] / 2 - np.abs(points[..., 1]))
        if self.field_distance is None:
            return distance
        inside = sample_map(self.field_distance, points, self.shape, 2 * self.reduction)
        return np.minimum(distance, (inside - 2) * self.reduction)


@dataclass(frozen=True, eq=False)
class AnalyzedFrame:
    """An incoming frame with its derived images."""

    pixels: UInt8Array
    features: FrameFeatures
    summary: FrameSummary


class KeyframeStore:
    """Analyses frames, and holds the pixels of keyframes in bounded memory. Reading is thread-safe.

    `blank` is an optional (H, W, 3) uint8 image of bare glass. Each frame is divided by it, which removes vignetting
    and dust. Beyond 128 MB, the oldest keyframes are written as JPEG to an anonymous temporary file.
    """

    def __init__(self, blank: UInt8Array | None = None) -> None:
        self._blank = None if blank is None else _smooth_blank(blank)
        self._reduced_blanks: dict[int, tuple[UInt8Array, float]] = {}
        self.summaries: list[FrameSummary] = []
        self._uncompressed: OrderedDict[int, UInt8Array] = OrderedDict()
        self._extents: dict[int, tuple[int, int]] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
        self._lock = threading.Lock()
        self._decoded = TileCache()
        self._recent_features: dict[int, FrameFeatures] = {}
        self.load_features = lru_cache(_CACHED_FEATURE_COUNT)(self._compute_features)

    def analyze_frame(self, frame: Frame) -> AnalyzedFrame | None:
        """Derive the working images of `frame`, or return None if it is dark."""
        height, width = frame.shape
        if min(frame.shape) < MIN_FRAME_PX:
            raise FrozenReadError(
                f"{frame.name or 'A frame'} is {width} × {height} px; stitching needs {MIN_FRAME_PX} px on each side."
            )
        if self._blank is not None and self._blank.shape[:2] != frame.shape:
            raise FrozenReadError(
                f"{frame.name or 'A frame'} is {width} × {height} px, but the blank image is {self._blank.shape[1]} × "
                f"{self._blank.shape[0]} px. Capture both with the same camera settings."
            )
        reduction = choose_reduction(frame.shape)
        detail_factor = min(2, reduction)
        detailed = reduce_image(DecodedImage(frame.pixels, frame.coverage), reduction // detail_factor)
        working = reduce_image(detailed, detail_factor)
        if is_dark(working.pixels):
            return None
        field = find_field(working)
        corrected = self._correct_flat_field(working.pixels, reduction)
        features = extract_features(_get_green(corrected), field, frame.shape, reduction)
        field_distance = None
        if field is not None:
            distance = cv2.distanceTransform(field, cv2.DIST_L2, 3).clip(0, 255).astype(np.uint8)
            field_distance = reduce_image(DecodedImage(distance), 2).pixels
        colors = measure_colors(corrected, field)
        sharpness = measure_sharpness(_get_green(detailed.pixels), detail_factor, field)
        summary = FrameSummary(frame.shape, reduction, features.coarse, field, colors, sharpness, field_distance)
        return AnalyzedFrame(frame.pixels, features, summary)

    def add_keyframe(self, frame: AnalyzedFrame) -> int:
        """Store `frame`, and return its keyframe index."""
        index = len(self.summaries)
        with self._lock:
            self._uncompressed[index] = frame.pixels
            while sum(pixels.nbytes for pixels in self._uncompressed.values()) > _UNCOMPRESSED_BYTES:
                oldest, pixels = next(iter(self._uncompressed.items()))
                data = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), _JPEG_QUALITY, colorsubsampling="444")
                self._extents[oldest] = self._file.seek(0, os.SEEK_END), self._file.write(data)
                del self._uncompressed[oldest]
        self.summaries.append(frame.summary)
        self._recent_features[index] = frame.features
        self.load_features(index)
        return index

    def load_pixels(self, index: int, reduction: int) -> UInt8Array:
        """Return the flat-field corrected RGB pixels of keyframe `index`, reduced by a power of two."""
        return self._decoded.get_or_decode(
            (index, reduction), lambda: DecodedImage(self._decode_pixels(index, reduction))
        ).pixels

    def close(self) -> None:
        """Delete the temporary file. No keyframe can be loaded afterwards."""
        with self._lock:
            self._file.close()
            self._uncompressed.clear()
        self._decoded.clear()
        self.load_features.cache_clear()

    def _compute_features(self, index: int) -> FrameFeatures:
        if features := self._recent_features.pop(index, None):
            return features
        summary = self.summaries[index]
        green = _get_green(self._decode_pixels(index, summary.reduction))
        return extract_features(green, summary.field, summary.shape, summary.reduction)

    def _decode_pixels(self, index: int, reduction: int) -> UInt8Array:
        with self._lock:
            pixels, data = self._uncompressed.get(index), b""
            if pixels is None:
                offset, byte_count = self._extents[index]
                self._file.seek(offset)
                data = self._file.read(byte_count)
        jpeg_reduction = 1
        if pixels is None:
            jpeg_reduction = min(reduction, _MAX_JPEG_REDUCTION)
            height, width = (-(-side // jpeg_reduction) for side in self.summaries[index].shape)
            pixels = simplejpeg.decode_jpeg(data, min_height=height, min_width=width)
        reduced = reduce_image(DecodedImage(pixels), reduction // jpeg_reduction).pixels
        return self._correct_flat_field(reduced, reduction)

    def _correct_flat_field(self, pixels: UInt8Array, reduction: int) -> UInt8Array:
        if self._blank is None:
            return pixels
        if reduction not in self._reduced_blanks:
            # A lower white level than the blank's keeps glass unclipped if the exposure lengthens.
            white_level = 0.9 * float(self._blank.max())
            self._reduced_blanks[reduction] = reduce_image(DecodedImage(self._blank), reduction).pixels, white_level
        blank, white_level = self._reduced_blanks[reduction]
        return cast(UInt8Array, cv2.divide(pixels, blank, scale=white_level))


def _smooth_blank(blank: UInt8Array) -> UInt8Array:
    """Validate `blank`, and remove its sensor noise but not its dust."""
    measure_illumination(blank)
    smooth = cast(UInt8Array, cv2.GaussianBlur(blank, (0, 0), 1.2))
    return smooth.clip(round(SURROUND_LEVEL * int(smooth.max())))


def _get_green(pixels: UInt8Array) -> UInt8Array:
    return cast(UInt8Array, cv2.extractChannel(pixels, 1))
