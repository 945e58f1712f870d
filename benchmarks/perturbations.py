"""Simulated acquisition and preparation artefacts on (H, W, 3) uint8 RGB images, for benchmarks and tests."""

import cv2
import numpy as np

from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.typing import BoolArray, UInt8Array

BEIGE_GLASS = np.array([218, 195, 182]) / 255
HALOGEN = np.array([0.9, 0.8, 0.65])


def add_sensor_noise(light: np.ndarray, noise: float = 2.0) -> UInt8Array:
    """Add Gaussian noise with standard deviation `noise` to `light` (0 to 255), and quantise it to uint8."""
    grain = np.random.default_rng(0).standard_normal(light.shape, np.float32)
    return (light + noise * grain).round().clip(0, 255).astype(np.uint8)


def apply_gain(pixels: UInt8Array, gain: float | np.ndarray) -> UInt8Array:
    """Multiply `pixels` by `gain`: a scalar, one value for each channel, or one for each pixel."""
    return add_sensor_noise(pixels * np.float32(gain))


def apply_defocus(pixels: UInt8Array, sigma_px: float) -> UInt8Array:
    """Blur `pixels` with a Gaussian of standard deviation `sigma_px`."""
    return add_sensor_noise(cv2.GaussianBlur(pixels, (0, 0), sigma_px))


def apply_motion_blur(pixels: UInt8Array, length_px: float, degrees: float) -> UInt8Array:
    """Blur `pixels` along a line of `length_px` at an angle of `degrees`."""
    center = int(length_px / 2) + 2
    size = 2 * center + 1
    line = np.zeros((size, size), np.float32)
    line[center] = (length_px / 2 + 0.5 - np.abs(np.arange(size) - center)).clip(0, 1)
    kernel = cv2.warpAffine(line, cv2.getRotationMatrix2D((center, center), degrees, 1), (size, size))
    return add_sensor_noise(cv2.filter2D(pixels, -1, kernel / kernel.sum()))


def compute_radial_distance(pixels: UInt8Array) -> np.ndarray:
    """Return the (H, W, 1) distance of each of `pixels` from the centre, which is 1 at the corners."""
    height, width = pixels.shape[:2]
    y, x = np.ogrid[:height, :width]
    return (np.hypot(y - height / 2, x - width / 2) / np.hypot(height / 2, width / 2))[..., None]


def simulate_camera(pixels: UInt8Array, um_per_px: float) -> UInt8Array:
    """Apply a 1.2 µm blur, beige illumination and 25% vignetting to `pixels` of size `um_per_px`."""
    blurred = cv2.GaussianBlur(pixels, (0, 0), 1.2 / um_per_px)
    return apply_gain(blurred, BEIGE_GLASS * (1 - 0.25 * compute_radial_distance(pixels) ** 2))


def add_fold(pixels: UInt8Array, width_px: float, degrees: float) -> tuple[UInt8Array, BoolArray]:
    """Overlay a second tissue layer on `pixels`, in a central band of `width_px` at `degrees`; return its mask too."""
    height, width = pixels.shape[:2]
    y, x = np.ogrid[:height, :width]
    angle = np.radians(degrees)
    band = (
        np.abs((y - height / 2) * np.cos(angle) - (x - width / 2) * np.sin(angle) + 3 * np.sin(x / 25)) < width_px / 2
    )
    second_layer = cv2.GaussianBlur(np.roll(pixels, int(width_px), axis=0), (0, 0), 1) / 255
    return apply_gain(pixels, np.where(band[..., None], second_layer, 1)), band


def apply_field_stop(pixels: UInt8Array, radius: float, black: int = 8) -> UInt8Array:
    """Fade `pixels` to the level `black` outside `radius`, which is 1 at the corners."""
    transmission = ((radius - compute_radial_distance(pixels)) / 0.04).clip(0, 1)
    return add_sensor_noise(pixels * transmission + black * (1 - transmission))


def scale_stains(pixels: UInt8Array, depth: float) -> UInt8Array:
    """Multiply the optical density of `pixels` by `depth`."""
    white = estimate_brightest_color(pixels)
    return add_sensor_noise(white * np.minimum(pixels / white, 1) ** depth)


def compress_jpeg(pixels: UInt8Array, quality: int) -> UInt8Array:
    """Return `pixels` after JPEG compression at `quality` (0 to 100)."""
    _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)


def simulate_freezing(pixels: UInt8Array, um_per_px: float) -> UInt8Array:
    """Render `pixels` of size `um_per_px` as a thick, pale section with knife chatter and ice crystal clefts.

    This is independent of the augmentation that training uses.
    """
    height, width = pixels.shape[:2]
    random, white = np.random.default_rng(0), estimate_brightest_color(pixels)
    density = np.log(white / np.clip(pixels, 1, white), dtype=np.float32)
    density = 0.5 * density + 0.3 * cv2.GaussianBlur(density, (0, 0), 3 / um_per_px)
    tissue = np.full((height, width), 255, np.uint8)
    for _ in range(round(height * width * um_per_px**2 / 1500)):
        axes = random.uniform([10, 2], [30, 6]) / um_per_px
        cv2.ellipse(tissue, (random.uniform(0, [width, height]).tolist(), axes.tolist(), random.normal(30, 25)), 0, -1)
    chatter = 1 + 0.12 * np.sin(np.arange(height) * um_per_px * 2 * np.pi / 40)[:, None]
    thickness = cv2.GaussianBlur(tissue, (0, 0), 0.8 / um_per_px) / 255 * chatter
    return add_sensor_noise(white * np.exp(-density * thickness[..., None]))


INK_COLORS = {
    "black": (25, 22, 24),
    "blue": (30, 70, 190),
    "green": (25, 130, 75),
    "orange": (240, 130, 30),
    "yellow": (235, 210, 40),
    "red": (205, 30, 35),
}


def apply_ink(pixels: UInt8Array, coverage: np.ndarray, color: str, *, opaque: bool) -> UInt8Array:
    """Return `pixels` under ink, where `coverage` is (H, W) from 0 to 1.

    Opaque ink replaces the pixels. Translucent ink filters them, with 60% of the opaque ink's optical density.
    """
    ink = np.array(INK_COLORS[color], np.float32)
    inked = ink if opaque else pixels * (ink / 255) ** 0.6
    return add_sensor_noise(pixels + coverage[..., None] * (inked - pixels))
