"""Random simulation of staining, frozen sectioning, optics and cameras.

`random` is the generator, `density` is (S, S, 3) optical density, and sizes are in the model's pixels.
"""

import cv2
import numpy as np
from numpy.random import Generator

from frozenread.tissue.stains import REFERENCE_STAIN_VECTORS

ImageArray = np.ndarray

_UNMIX = np.linalg.pinv(REFERENCE_STAIN_VECTORS.T)
_LEVELS = np.arange(256, dtype=np.float32) / 200
"""The input of a tone curve, as fractions of the density of the crop's darkest tissue."""
MAX_DOWNSAMPLE = 2.5
"""The largest downsampling from the model's pixel size, which is that of a 4× objective."""


def make_smooth_noise(random: Generator, side: int, rows: int, columns: int | None = None) -> ImageArray:
    """Return (`side`, `side`) noise of about unit variance, interpolated from `rows` by `columns` `random` values."""
    coarse = random.standard_normal((rows, columns or rows), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def sample_rotation(random: Generator) -> np.ndarray:
    """Return the 2 × 2 matrix of a rotation by a `random` angle."""
    angle = random.uniform(0, 2 * np.pi)
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def perturb_stains(random: Generator, density: ImageArray) -> ImageArray:
    """Return `density` with `random` stain amounts, hues and differentiation."""
    if random.random() < 0.4:
        density = _perturb_differentiation(random, density)
    gains = np.exp(random.normal(0, 0.22, 2) + random.uniform(-0.6, 0.3))
    change = (
        REFERENCE_STAIN_VECTORS + random.normal(0, 0.05, (2, 3))
    ).T * gains - REFERENCE_STAIN_VECTORS.T * gains.mean()
    return np.maximum(cv2.transform(density, gains.mean() * np.eye(3) + change @ _UNMIX), 0)


def _perturb_differentiation(random: Generator, density: ImageArray) -> ImageArray:
    """Vary how much haematoxylin remains in mucin and cytoplasm, in which laboratories differ most."""
    depth = cv2.transform(density, np.full((1, 3), 1 / 3))
    darkest = float(np.percentile(depth[::4, ::4], 98)) + 0.05
    clear = random.uniform(0, 0.3) * (random.random() < 0.6)
    stained = np.maximum(_LEVELS - clear, 0) / (1 - clear)
    haematoxylin = stained ** np.exp(random.uniform(-0.4, 0.8)) * random.uniform(1.1, 1.7)
    eosin = np.tanh(stained * random.uniform(1.5, 5)) * random.uniform(0.2, 0.9)
    curve = (np.column_stack([haematoxylin, eosin]) @ REFERENCE_STAIN_VECTORS * darkest).astype(np.float32)
    fraction = random.uniform(0.4, 1)
    levels = np.asarray(cv2.convertScaleAbs(depth, alpha=200 / darkest), np.uint8)
    return cv2.addWeighted(curve.take(levels, axis=0), fraction, density, 1 - fraction, 0)


def simulate_frozen_section(random: Generator, density: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Return `density` with `random` thickness, folds, ice holes and chatter, and a mask of lumen-sized holes."""
    side = len(density)
    if random.random() < 0.35:
        lower_layer = cv2.GaussianBlur(
            np.roll(density, random.integers(-4, 5, 2), (0, 1)), (0, 0), random.uniform(1, 2.5)
        )
        fraction = random.uniform(0.2, 0.6)
        density = cv2.addWeighted(density, 1 - fraction, lower_layer, fraction, 0)
    thickness = 1 + random.uniform(0, 0.15) * make_smooth_noise(random, side, 4)
    if random.random() < 0.08:
        thickness += 0.15 * make_smooth_noise(random, side, *random.permutation([2, side // 9]))
    holes = np.zeros((side, side), bool)
    if random.random() < 0.25:
        spacing = random.uniform(3, 16, 2)
        remaining = np.clip(
            (random.uniform(1, 1.9) - make_smooth_noise(random, side, *(side // spacing).astype(int))) * 4, 0, 1
        )
        thickness *= remaining
        holes = (remaining < 0.3) & (spacing.min() > 7)
    density = density * thickness[..., None]
    return (_add_fold(random, density) if random.random() < 0.08 else density), holes


def _add_fold(random: Generator, density: ImageArray) -> ImageArray:
    """Add one or two layers of the same tissue along a band."""
    side = len(density)
    y, x = np.ogrid[:side, :side]
    angle = random.uniform(0, np.pi)
    across = (x - side / 2) * np.cos(angle) + (y - side / 2) * np.sin(angle) + 5 * make_smooth_noise(random, side, 3)
    band = np.clip(random.uniform(4, 35) - np.abs(across - random.uniform(-side, side) / 3), 0, 1).astype(np.float32)
    layer = cv2.GaussianBlur(np.roll(density, random.integers(-8, 9, 2), (0, 1)), (0, 0), random.uniform(0.4, 1.5))
    return np.asarray(density + layer * (band * random.uniform(0.7, 2))[..., None])


def simulate_ideal_camera(random: Generator, density: ImageArray) -> ImageArray:
    """Return `density` as 8-bit RGB under white light, with a slight `random` blur."""
    return cv2.convertScaleAbs(cv2.GaussianBlur(cv2.exp(-density), (0, 0), random.uniform(0.1, 0.7)), alpha=255)


def simulate_camera(random: Generator, density: ImageArray) -> ImageArray:
    """Return `density` as 8-bit RGB, with `random` blur, flare, shading, noise, exposure and compression."""
    side = len(density)
    transmittance = _simulate_optics(random, cv2.exp(-density))
    flare = random.uniform(0, 0.25) * (random.random() < 0.4)
    saturation = np.exp(random.uniform(-0.6, 0.25)) if random.random() < 0.6 else 1
    color = saturation * np.eye(3) + (1 - saturation) / 3
    transmittance = cv2.transform(transmittance, np.column_stack([color * (1 - flare), [flare] * 3]))
    if random.random() < 0.4:
        transmittance *= 1 - random.uniform(0, 0.1) * np.abs(make_smooth_noise(random, side, 2) + 1)[..., None]
    if random.random() < 0.25:
        transmittance = transmittance + random.uniform(0.005, 0.03) * random.standard_normal(
            transmittance.shape, np.float32
        )
    exposure = 1.0
    if random.random() < 0.1:
        # Up to the point where most of the tissue would burn out, and its labels would mean nothing.
        exposure = random.uniform(1, np.clip(0.75 / (transmittance[..., 1].mean() + 1e-3), 1, 1.7))
    pixels = cv2.convertScaleAbs(np.maximum(transmittance, 0), alpha=255 * exposure)
    if random.random() < 0.2:
        _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 90))])
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return pixels


def _simulate_optics(random: Generator, transmittance: ImageArray) -> ImageArray:
    choice = random.random()
    if choice < 0.25:
        return cv2.GaussianBlur(transmittance, (0, 0), random.uniform(0.4, 1.2))
    if choice < 0.31:
        return cv2.GaussianBlur(transmittance, (0, 0), random.uniform(1.2, 2.6))
    if choice < 0.35:
        return cv2.filter2D(transmittance, -1, _make_motion_kernel(random))
    if choice < 0.43:
        fraction = 1 / random.uniform(1.4, MAX_DOWNSAMPLE)
        return cv2.resize(
            cv2.resize(transmittance, None, fx=fraction, fy=fraction, interpolation=cv2.INTER_AREA),
            transmittance.shape[1::-1],
        )
    if choice < 0.72:
        amount = random.uniform(0.2, 1.2)
        return cv2.addWeighted(transmittance, 1 + amount, cv2.GaussianBlur(transmittance, (0, 0), 0.9), -amount, 0)
    return transmittance


def _make_motion_kernel(random: Generator) -> ImageArray:
    kernel = np.zeros((15, 15), np.float32)
    angle, radius = random.uniform(0, np.pi), random.uniform(2, 7)
    x, y = round(radius * np.cos(angle)), round(radius * np.sin(angle))
    cv2.line(kernel, (7 - x, 7 - y), (7 + x, 7 + y), (1,))
    return np.asarray(kernel / kernel.sum())
