"""Simulated metastases: a disc of real tumour, stain-normalized to a benign frame and blended into it."""

from dataclasses import replace

import cv2
import numpy as np

from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, resize_labels
from frozenread.labels.raster import CANCER
from frozenread.tissue.stains import estimate_stains, recolor_to_target
from frozenread.tissue.white_point import estimate_white_point
from frozenread.typing import UInt8Array

MIN_TUMOUR_FRACTION = 0.6
"""Of a deposit's bounding square; the remainder is the tumour's stroma and lumens."""
FEATHER_UM = 4
"""The width of the linear blend at a deposit's edge."""


def insert_deposit(
    host: Frame, donor: Frame, labels: UInt8Array, diameter_um: float, rng: np.random.Generator
) -> tuple[Frame, UInt8Array] | None:
    """Blend a disc of tumour from one frame into the center of another.

    Parameters
    ----------
    host, donor : Frame
        The benign frame and the frame with tumour. Both need a pixel size.
    labels : (H, W) uint8
        The donor's label image.
    diameter_um : float
        The disc's diameter in µm.
    rng : numpy.random.Generator
        Selects the disc's position in the donor.

    Returns
    -------
    (Frame, ndarray) or None
        The modified host and its uint8 label image. None if the disc does not fit, the donor has no tumour of that
        size, or stains cannot be estimated.
    """
    assert host.um_per_px and donor.um_per_px
    host_side_px, donor_side_px = round(diameter_um / host.um_per_px), round(diameter_um / donor.um_per_px)
    if host_side_px > min(host.shape) or donor_side_px > min(donor.shape):
        return None
    tumour_fractions = cv2.blur((labels == CANCER).astype(np.float32), (donor_side_px, donor_side_px), anchor=(0, 0))
    corners = np.argwhere(
        tumour_fractions[: donor.shape[0] - donor_side_px + 1, : donor.shape[1] - donor_side_px + 1]
        >= MIN_TUMOUR_FRACTION
    )
    white_point, donor_white_point = estimate_white_point(host.pixels), estimate_white_point(donor.pixels)
    stains, donor_stains = estimate_stains(host.pixels, white_point), estimate_stains(donor.pixels, donor_white_point)
    if not (len(corners) and stains and donor_stains):
        return None

    y, x = corners[rng.integers(len(corners))]
    source_box, shape = np.s_[y : y + donor_side_px, x : x + donor_side_px], (host_side_px, host_side_px)
    patch = resize_image(
        recolor_to_target(donor.pixels[source_box], donor_white_point, donor_stains, stains), shape
    ) * (white_point / 255)
    offsets = np.arange(host_side_px) - (host_side_px - 1) / 2
    alpha = np.clip((host_side_px / 2 - np.hypot(offsets[:, None], offsets)) * host.um_per_px / FEATHER_UM, 0, 1)[
        ..., None
    ]
    top, left = ((length - host_side_px) // 2 for length in host.shape)
    target_box = np.s_[top : top + host_side_px, left : left + host_side_px]
    pixels, output_labels = host.pixels.copy(), np.zeros(host.shape, np.uint8)
    pixels[target_box] = np.rint(alpha * patch + (1 - alpha) * pixels[target_box])
    output_labels[target_box] = resize_labels(labels[source_box], shape) * (alpha[..., 0] > 0.5)
    return replace(host, pixels=pixels, stored_views=None), output_labels
