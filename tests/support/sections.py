"""A synthetic section without repeats, and a small simulated camera for stitching tests."""

from functools import cache

import cv2
import numpy as np

from benchmarks.sweeps import Optics
from frozenread import Frame

SMALL_OPTICS = Optics(shape=(240, 320), dust_count=4, noise_sigma=2, jpeg_quality=90)
"""At 2 µm/px its field is 640 x 480 µm, and its working image is the frame itself."""


@cache
def make_section(seed=0, shape=(1600, 2400)):
    """Return pink stroma with purple nuclei at 1 µm/px."""
    random = np.random.default_rng(seed)

    def make_noise(sigma):
        values = cv2.GaussianBlur(random.standard_normal(shape, np.float32), (0, 0), sigma)
        return values / values.std()

    haematoxylin = (make_noise(3) + 0.3 * make_noise(12) - 0.8).clip(0, 0.7)
    eosin = (0.4 + 0.08 * make_noise(1.5) + 0.1 * make_noise(7)).clip(0)
    density = np.dstack([haematoxylin, eosin]) @ np.array([[0.65, 0.9, 0.3], [0.15, 0.9, 0.4]], np.float32)
    return Frame((244 * np.exp(-density)).astype(np.uint8), 1.0)
