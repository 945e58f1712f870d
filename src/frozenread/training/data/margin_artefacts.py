"""Simulated resection margins: a tissue edge, with cautery and ink. Sizes are in the model's pixels."""

import cv2
import numpy as np
from numpy.random import Generator

from frozenread.labels.raster import CANCER, NOT_ASSESSED, NOT_CANCER
from frozenread.training.data.augmentation import ImageArray, make_smooth_noise

INK_DENSITIES = np.array(
    [[2.6, 2.6, 2.5], [2.6, 1.6, 0.5], [2.2, 0.7, 1.5], [0.1, 1.0, 2.4], [0.1, 0.25, 2.2], [0.35, 2.4, 2.2]], np.float32
)
"""RGB optical densities of black, blue, green, orange, yellow and red marking dyes."""
CAUTERY_PROBABILITY, INK_PROBABILITY = 0.35, 0.55
OPAQUE_INK_DENSITY = 1.5
"""Cancer under denser ink is invisible, and is left out of the loss."""


def simulate_margin(random: Generator, density: ImageArray, labels: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Return `density` (S, S, 3) and `labels` (S, S) with glass beyond a `random` edge.

    The edge crosses tumour and benign tissue alike, so that it predicts neither class.
    """
    side = len(density)
    angle = random.uniform(0, 2 * np.pi)
    offsets = np.arange(side, dtype=np.float32) - side / 2
    depth = offsets * float(np.cos(angle)) + offsets[:, None] * float(np.sin(angle)) + random.uniform(0, 0.4) * side
    depth += random.uniform(1, 8) * make_smooth_noise(random, side, 4)
    depth += random.uniform(0, 2.5) * make_smooth_noise(random, side, side // 8)
    if random.random() < CAUTERY_PROBABILITY:
        density = _add_cautery(random, density, depth, angle)
    # Tissue is compressed by the knife, and stains more deeply, along its edge.
    rim = random.uniform(0, 0.8) * np.clip(1 - depth / random.uniform(3, 12), 0, 1)
    density = density * (np.clip(depth + 0.5, 0, 1) * (1 + rim))[..., None]
    labels = np.where(depth < 0, np.uint8(NOT_CANCER), labels)
    if random.random() < INK_PROBABILITY:
        width = float(np.exp(random.uniform(np.log(2), np.log(30))))
        extent = width * (1 + 0.4 * make_smooth_noise(random, side, side // 12)) - np.abs(depth - width / 2)
        amount = np.clip(extent / random.uniform(1, 4), 0, 1) * random.uniform(0.3, 1.5)
        amount *= np.clip(1 + random.uniform(0, 0.6) * make_smooth_noise(random, side, side // 3), 0, 2)
        color = INK_DENSITIES[random.integers(len(INK_DENSITIES))] * random.uniform(0.8, 1.2, 3).astype(np.float32)
        density = density + amount[..., None] * color
        labels[(labels == CANCER) & (amount * color.mean() > OPAQUE_INK_DENSITY)] = NOT_ASSESSED
    return density, labels


def _add_cautery(random: Generator, density: ImageArray, depth: ImageArray, angle: float) -> ImageArray:
    """Heat elongates nuclei in one direction, and darkens the cytoplasm."""
    kernel = np.zeros((9, 9), np.float32)
    direction, radius = angle + random.normal(0, 0.8), random.uniform(1.5, 4)
    x, y = round(radius * np.cos(direction)), round(radius * np.sin(direction))
    cv2.line(kernel, (4 - x, 4 - y), (4 + x, 4 + y), (1,))
    coagulated = cv2.filter2D(density, -1, kernel * (random.uniform(1.1, 1.6) / kernel.sum()))
    alpha = np.clip(2 - 2 * depth / random.uniform(20, 90), 0, 1)
    return cv2.blendLinear(coagulated, density, alpha, 1 - alpha)
