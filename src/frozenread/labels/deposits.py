"""Foci: the connected components of a cancer mask, with their size and position."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from frozenread.frames.resampling import resize_mask
from frozenread.typing import BoolArray, Shape, UInt8Array

_PIXEL_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


@dataclass(frozen=True)
class Focus:
    """A connected component, with its bounding box in image pixels. Sizes in mm are None without a pixel size."""

    x: int
    y: int
    width: int
    height: int
    area_mm2: float | None
    diameter_mm: float | None
    """The maximum Feret diameter."""
    confidence: float | None
    """The mean probability, from 0 to 1; None for a focus of user labels."""

    def to_summary(self) -> dict[str, Any]:
        """Return the focus as JSON values, with the keys of the documented file formats."""
        return {
            "x": self.x,
            "y": self.y,
            "width": self.width,
            "height": self.height,
            "area_mm2": self.area_mm2,
            "diameter_mm": self.diameter_mm,
            "confidence": self.confidence,
        }


def find_foci(
    mask: BoolArray, um_per_px: float | None, *, frame_shape: Shape | None = None, probability: UInt8Array | None = None
) -> tuple[Focus, ...]:
    """Return the 8-connected components of `mask`, in descending order of area times mean probability.

    Parameters
    ----------
    mask : (h, w) bool
        The cancer mask, which may be a coarser grid that spans the image.
    um_per_px : float or None
        The image's pixel size, if known.
    frame_shape : (H, W) or None
        The image's shape; by default, that of `mask`.
    probability : (h, w) uint8 or None
        The cancer probability, scaled to 0-255.
    """
    cell_size = np.divide(frame_shape or mask.shape, mask.shape)[::-1]
    _, component_labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    scored_foci = []
    for index, (x, y, width, height, area) in enumerate(stats.tolist()[1:], start=1):
        box = np.s_[y : y + height, x : x + width]
        inside = component_labels[box] == index
        confidence = None if probability is None else float(probability[box][inside].mean()) / 255
        area_mm2 = diameter_mm = None
        if um_per_px is not None:
            area_mm2 = float(area * cell_size.prod()) * (um_per_px / 1000) ** 2
            diameter_mm = compute_feret_diameter(inside, cell_size) * um_per_px / 1000
        left, top, right, bottom = np.rint([x, y, x + width, y + height] * np.tile(cell_size, 2)).astype(int).tolist()
        focus = Focus(left, top, right - left, bottom - top, area_mm2, diameter_mm, confidence)
        scored_foci.append((area * (confidence or 1), focus))
    return tuple(focus for _, focus in sorted(scored_foci, key=lambda pair: -pair[0]))


def compute_cancer_fraction(cancer: BoolArray, tissue: BoolArray) -> float:
    """Return the area of `cancer`, (H, W), over that of `cancer` and `tissue`, which may be a coarser grid."""
    total = resize_mask(tissue, (cancer.shape[0], cancer.shape[1])) | cancer
    return int(np.count_nonzero(cancer)) / max(1, int(np.count_nonzero(total)))


def compute_feret_diameter(region: BoolArray, cell_size: np.ndarray) -> float:
    """Return the greatest distance between pixel corners of `region`, whose cells are `cell_size` (x, y) pixels."""
    contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = (cv2.convexHull(np.concatenate(contours)) + _PIXEL_CORNERS).reshape(-1, 2) * cell_size
    points = corners[:, 0] + 1j * corners[:, 1]
    return float(np.abs(points[:, None] - points).max())
