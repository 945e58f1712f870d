"""A simulated microscope camera over a hand-moved slide, with the true position of every frame."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from scipy.spatial.distance import pdist

from frozenread.acquisition.stitching.mosaic import Mosaic
from frozenread.frames.geometry import Box
from frozenread.frames.source import ImageSource
from frozenread.typing import Shape, UInt8Array

GLASS_LEVEL = 244


class StagePose(NamedTuple):
    """The centre of a frame on the slide in µm, the stage's velocity in µm/s, and the pixel size."""

    x_um: float
    y_um: float
    um_per_px: float
    velocity: tuple[float, float] = (0.0, 0.0)
    defocus_px: float = 0.0


@dataclass(frozen=True)
class Optics:
    """The defects of a simulated camera."""

    shape: Shape = (1037, 1388)
    rotation_deg: float = 4.0
    distortion: float = 0.004
    vignetting: float = 0.25
    dust_count: int = 10
    exposure_s: float = 0.002
    readout_s: float = 0.0
    gain_sigma: float = 0.03
    """Standard deviation of the log exposure's change between frames."""
    noise_sigma: float = 3.0
    jpeg_quality: int = 80


def plan_sweep(
    waypoints_um: Sequence[tuple[float, float]], um_per_px: float, speed_um_s: float, frame_rate: float, seed: int = 0
) -> list[StagePose]:
    """Return a pose for each frame of a hand's path through `waypoints_um`.

    The hand moves in strokes of about a second, each from rest to twice the mean `speed_um_s` and back, with tremor.
    """
    random = np.random.default_rng(seed)
    path = [np.array(waypoints_um[0], float)]
    for target in np.array(waypoints_um[1:], float):
        start, stroke_frames = path[-1], round(frame_rate * random.uniform(0.8, 1.2))
        stroke_count = max(1, round(np.linalg.norm(target - start) / (speed_um_s * stroke_frames / frame_rate)))
        strokes = np.arange(1, stroke_count * stroke_frames + 1) / stroke_frames
        fractions = (strokes - np.sin(2 * np.pi * strokes) / (2 * np.pi)) / stroke_count
        path += list(start + fractions[:, None] * (target - start))
    positions = np.array(path) + random.normal(0, 3 * um_per_px, (len(path), 2))
    velocities = np.gradient(positions, axis=0) * frame_rate
    defocus = 1.2 * np.abs(np.sin(np.arange(len(path)) / (2 * frame_rate)))
    return [
        StagePose(x, y, um_per_px, tuple(velocity), blur)
        for (x, y), velocity, blur in zip(positions.tolist(), velocities.tolist(), defocus.tolist(), strict=True)
    ]


def plan_serpentine(left: float, top: float, width: float, row_count: int, pitch: float) -> list[tuple[float, float]]:
    """Return the waypoints of `row_count` rows of `width`, `pitch` apart, in alternating directions."""
    ends = (left, left + width)
    return [(x, top + row * pitch) for row in range(row_count) for x in (ends[::-1] if row % 2 else ends)]


class SimulatedCamera:
    """Renders frames of `slide`, which needs a pixel size. Beyond its edges is bare glass."""

    def __init__(self, slide: ImageSource, optics: Optics, seed: int = 0) -> None:
        self.slide, self.optics = slide, optics
        self._random, self._log_gain = np.random.default_rng(seed), 0.0
        height, width = optics.shape
        rows, columns = np.indices(optics.shape)
        sensor = (columns - (width - 1) / 2) + 1j * (rows - (height - 1) / 2)
        radius_squared = np.abs(sensor / sensor[0, 0]) ** 2
        rays = sensor * (1 + optics.distortion * radius_squared) * np.exp(1j * math.radians(optics.rotation_deg))
        self._rays = rays.real.astype(np.float32), rays.imag.astype(np.float32)
        self._row_times = (sensor.imag[:, :1] / height * optics.readout_s).astype(np.float32)
        transmission = 1 - optics.vignetting * radius_squared
        self.dust_centers = self._random.choice(sensor.ravel(), optics.dust_count)
        for center in self.dust_centers:
            radius = self._random.uniform(0.003, 0.01) * width
            transmission *= 1 - self._random.uniform(0.2, 0.6) * np.exp(-(np.abs((sensor - center) / radius) ** 2))
        self._transmission = np.repeat(transmission[..., None], 3, axis=2).astype(np.float32)
        self._noise = self._random.normal(0, optics.noise_sigma, (height + 64, width, 3)).astype(np.float32)

    def capture_frame(self, pose: StagePose) -> UInt8Array:
        """Return the (H, W, 3) RGB frame at `pose`."""
        downsample = 2 ** max(0, round(math.log2(pose.um_per_px / self.slide.um_per_px)))
        source_um = self.slide.um_per_px * downsample
        xs, ys = (
            rays * np.float32(pose.um_per_px / source_um) + (self._row_times * speed + center) / source_um - 0.5
            for rays, speed, center in zip(self._rays, pose.velocity, pose[:2], strict=True)
        )
        box = Box.from_points([(xs.min(), ys.min()), (xs.max(), ys.max())], 2)
        region = np.minimum(self.slide.read_region(box, downsample).pixels, GLASS_LEVEL)
        pixels = cv2.remap(region, xs - box.left, ys - box.top, cv2.INTER_LINEAR)
        travel = complex(*pose.velocity) * self.optics.exposure_s / pose.um_per_px
        travel *= np.exp(-1j * math.radians(self.optics.rotation_deg))
        pixels = cv2.blur(pixels, (int(abs(travel.real)) | 1, int(abs(travel.imag)) | 1))
        if pose.defocus_px > 0.3:
            pixels = cv2.GaussianBlur(pixels, (0, 0), pose.defocus_px)
        self._log_gain = min(0.0, 0.95 * self._log_gain + self._random.normal(0, self.optics.gain_sigma))
        return self._expose_sensor(pixels, math.exp(self._log_gain))

    def capture_blank(self, gain: float = 1.0) -> UInt8Array:
        """Return a frame of bare glass at `gain` times the usual exposure."""
        return self._expose_sensor(np.full(self._transmission.shape, GLASS_LEVEL, np.uint8), gain)

    def _expose_sensor(self, pixels: UInt8Array, gain: float) -> UInt8Array:
        noise = self._noise[self._random.integers(64) :][: len(pixels)]
        light = cv2.multiply(pixels, self._transmission, scale=gain, dtype=cv2.CV_32F)
        data = simplejpeg.encode_jpeg(cv2.add(light, noise, dtype=cv2.CV_8U), self.optics.jpeg_quality)
        return simplejpeg.decode_jpeg(data)


def iterate_fragment_positions(mosaic: Mosaic, poses: Sequence[StagePose]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the (N, 2) measured and true centres, in µm, of the frames in each fragment of `mosaic`."""
    placements = [mosaic.get_placement(index) for index in range(len(poses))]
    for fragment_index, fragment in enumerate(mosaic.get_fragments()):
        indices = [index for index, each in enumerate(placements) if each and each.fragment == fragment_index]
        measured = np.array([placements[index].center for index in indices]) * fragment.um_per_px
        yield measured, np.array([poses[index][:2] for index in indices])


def measure_distance_errors(measured: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the true distance between each pair of (N, 2) positions, and the absolute error of the measured one."""
    distances = pdist(expected)
    return distances, np.abs(pdist(measured) - distances)
