"""Synthetic H&E images rendered from known stain vectors and concentrations."""

import cv2
import numpy as np

HAEMATOXYLIN, EOSIN = (np.array(v) / np.linalg.norm(v) for v in ([0.60, 0.74, 0.30], [0.16, 0.92, 0.35]))


def make_stain_amounts(seed=0, side=256, nuclei=0.25):
    """Return (side, side, 2) concentrations: haematoxylin nuclei in textured eosin."""
    random = np.random.default_rng(seed)
    nuclear_noise, texture = (cv2.GaussianBlur(random.standard_normal((side, side)), (0, 0), sigma) for sigma in (2, 1))
    nucleus = nuclear_noise > np.quantile(nuclear_noise, 1 - nuclei)
    thickness = np.clip(1 + texture, 0.4, 1.6)
    return np.dstack([1.3 * thickness * nucleus, 0.7 * thickness * ~nucleus])


def make_half_glass_amounts(seed=0):
    amounts = make_stain_amounts(seed)
    amounts[:, :128] = 0
    return amounts


def render_stains(amounts, white_point=(255, 255, 255), vectors=(HAEMATOXYLIN, EOSIN)):
    return np.rint(np.multiply(white_point, np.exp(-amounts @ np.array(vectors)))).astype(np.uint8)


def compute_angle_degrees(first, second):
    return np.degrees(np.arccos(np.clip(np.sum(np.multiply(first, second), axis=-1), -1, 1)))


def make_nuclei_image(pitches_um, um_per_px=0.5, block_um=210, radius_um=3.5, white_point=(255, 255, 255)):
    """Return an image of square blocks and its nuclear mask. A pitch of None is glass, and 0 is stroma alone."""
    side = round(block_um / um_per_px)
    centers = (np.arange(side) + 0.5) * um_per_px

    def make_discs(pitch):
        offsets = centers % pitch - pitch / 2 if pitch else np.full(side, np.inf)
        return np.hypot(offsets[:, None], offsets) <= radius_um

    nuclei = np.block([[make_discs(pitch) for pitch in row] for row in pitches_um])
    tissue = np.block([[np.full((side, side), pitch is not None) for pitch in row] for row in pitches_um])
    thickness = 1 + cv2.GaussianBlur(np.random.default_rng(0).standard_normal(nuclei.shape), (0, 0), 1) / 2
    return render_stains(
        np.dstack([1.6 * thickness * nuclei, 0.7 * thickness * (tissue & ~nuclei)]), white_point
    ), nuclei
