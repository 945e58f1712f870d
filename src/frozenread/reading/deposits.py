"""Deposits: foci grouped as a pathologist would measure them, with a confidence and a grade."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from frozenread.frames.geometry import Box, Region
from frozenread.labels.deposits import Focus, compute_feret_diameter
from frozenread.models.manifest import Grading
from frozenread.reading.grading import Grade, compute_weighted_area, grade_focus
from frozenread.typing import BoolArray, UInt8Array

MAX_GAP_UM = 250
"""Glands that less stroma than this separates belong to one deposit."""


@dataclass(frozen=True)
class Deposit(Focus):
    """A group of foci. `area_mm2` is their sum, and `diameter_mm` spans the stroma between them.

    `confidence` comes from `grade_focus`.
    """

    grade: Grade

    def to_summary(self) -> dict[str, Any]:
        return {**super().to_summary(), "grade": self.grade.value}


@dataclass(frozen=True, eq=False)
class DepositMap:
    """The cancer map from which deposits are measured.

    Attributes
    ----------
    mask : (H, W) bool array
        The foci.
    cancer, probability : (h, w) bool and uint8 arrays
        The foci and the voted probability on the model's grid, which spans `mask`.
    um_per_px : float
        The pixel size of `mask` at which it was read, which may be an estimate.
    """

    mask: BoolArray
    cancer: BoolArray
    probability: UInt8Array
    um_per_px: float

    def find_deposits(self, grading: Grading | None, *, has_known_scale: bool) -> tuple[Deposit, ...]:
        """Return the deposits, graded by `grading`, most suspicious first. Sizes in mm need `has_known_scale`."""
        cell_area_um2 = self.mask.size / self.cancer.size * self.um_per_px**2
        mm_per_px = self.um_per_px / 1000
        groups, boxes = self._group_cells(Box.from_shape(self.cancer.shape))
        scored_deposits = []
        for label, box in enumerate(boxes, start=1):
            cells = Region(box, groups[box.slices] == label)
            pixels = self._select_pixels(cells)
            if not pixels.mask.any():
                continue
            probabilities = self.probability[box.slices][cells.mask & self.cancer[box.slices]]
            area_mm2 = diameter_mm = None
            if has_known_scale:
                area_mm2 = int(np.count_nonzero(pixels.mask)) * mm_per_px**2
                diameter_mm = compute_feret_diameter(pixels.mask, np.ones(2)) * mm_per_px
            height, width = pixels.box.shape
            confidence, grade = grade_focus(probabilities, cell_area_um2, grading)
            deposit = Deposit(pixels.box.left, pixels.box.top, width, height, area_mm2, diameter_mm, confidence, grade)
            scored_deposits.append((compute_weighted_area(probabilities, cell_area_um2), deposit))
        return tuple(deposit for _, deposit in sorted(scored_deposits, key=lambda pair: -pair[0]))

    def get_region(self, deposit: Deposit) -> Region:
        """Return the pixels of `mask` that belong to `deposit`, without those of other deposits inside its box."""
        box = Box(deposit.y, deposit.x, deposit.y + deposit.height, deposit.x + deposit.width)
        window = box.rescale(self.mask.shape, self.cancer.shape).expand(2) & Box.from_shape(self.cancer.shape)
        groups, boxes = self._group_cells(window)
        # No other group can span the deposit's box.
        index = max(range(len(boxes)), key=lambda index: sum(boxes[index].shape))
        return self._select_pixels(Region(window, groups == index + 1))

    def _group_cells(self, window: Box) -> tuple[NDArray[np.int32], list[Box]]:
        """Label the foci in `window` after dilating them by half the gap; return the labels and their boxes in it."""
        cell_um = self.um_per_px * (self.mask.size / self.cancer.size) ** 0.5
        # Distances run between cell centers, which adds one cell to each gap. A focus's outline needs one cell too.
        radius_cells = max(1.5, MAX_GAP_UM / cell_um / 2)
        background = (~self.cancer[window.slices]).view(np.uint8)
        dilated = cv2.distanceTransform(background, cv2.DIST_L2, cv2.DIST_MASK_5) <= radius_cells
        _, groups, stats, _ = cv2.connectedComponentsWithStats(dilated.view(np.uint8))
        return np.asarray(groups, np.int32), [Box(y, x, y + h, x + w) for x, y, w, h, _ in stats.tolist()[1:]]

    def _select_pixels(self, cells: Region) -> Region:
        """Return the pixels of `mask` whose centers lie in `cells`, cropped to their bounding box."""
        box = cells.box.rescale(self.cancer.shape, self.mask.shape)
        rows, columns = (
            ((np.arange(span.start, span.stop) + 0.5) * cell_count / pixel_count).astype(np.intp) - cell_span.start
            for span, cell_span, cell_count, pixel_count in zip(
                box.slices, cells.box.slices, self.cancer.shape, self.mask.shape, strict=True
            )
        )
        pixels = self.mask[box.slices] & cells.mask.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        x, y, width, height = cv2.boundingRect(pixels.view(np.uint8))
        top, left = box.top + y, box.left + x
        return Region(Box(top, left, top + height, left + width), pixels[y : y + height, x : x + width])
