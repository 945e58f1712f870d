"""The network on a section's tile: no glass, and the normalized views only where the first one sees something."""

from dataclasses import replace
from math import lcm

import cv2
import numpy as np

from frozenread.frames.geometry import Box
from frozenread.models.manifest import ModelManifest
from frozenread.reading.predictor import Predictor
from frozenread.reading.tiling import pad_to_stride
from frozenread.tissue.quality.features import dilate_mask, remove_small_components
from frozenread.typing import BoolArray, UInt8Array

CONTEXT_PX = 48
"""Context around a crop. The network's effective receptive field is far smaller than its theoretical one."""
SCREENING_FRACTION = 0.5
"""The normalized views are run where the as-stained view reaches this fraction of the borderline probability."""
MAX_BOX_COUNT = 64
MIN_CANDIDATE_FRACTION = 0.5
"""The least area that reaches that probability, as a fraction of the smallest focus."""


def find_candidates(probability: UInt8Array, manifest: ModelManifest) -> BoolArray:
    """Return the cells that need every view, from the as-stained (h, w) `probability` of the model of `manifest`."""
    candidates = probability >= 255 * manifest.threshold * manifest.borderline_fraction * SCREENING_FRACTION
    min_cells = MIN_CANDIDATE_FRACTION * manifest.min_focus_um2 / (manifest.cell * manifest.um_per_px) ** 2
    return dilate_mask(remove_small_components(candidates, min_cells), 2)


class ScreeningPredictor:
    """Predicts the parts of an image that matter, with the model and colors of `predictor`.

    Where the backend cannot run views separately, as on a GPU, all of them run everywhere.
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._manifest = predictor, predictor.model.manifest
        tiling = self._manifest.tiling
        assert tiling is not None
        self._cell, self._stride = tiling.cell, tiling.stride
        self.alignment_cells = lcm(tiling.cell, tiling.stride) // tiling.cell
        """Crops start at multiples of this, so that each cell has the same phase in the network's strides."""
        steps = -(-min(tiling.margin, CONTEXT_PX) // (self.alignment_cells * tiling.cell))
        self.context_cells = steps * self.alignment_cells
        self._first_view = self._select_views(range(1))
        self._other_views = self._select_views(range(1, 3)) if self._first_view and predictor.view_count > 1 else None

    def predict_maps(self, pixels: UInt8Array, required: BoolArray) -> UInt8Array:
        """Return (maps, h, w) 8-bit maps: each voting view, then novelty if the graph gives it.

        Parameters
        ----------
        pixels : (h * cell, w * cell, 3) uint8 array
            The image, at the model's pixel size.
        required : (h, w) bool array
            The cells to predict; there must be one. Others may be 0. A view that is skipped repeats the first.
        """
        view_count = self._predictor.view_count
        is_screened = self._first_view and (self._other_views or view_count == 1)
        predictor = self._first_view if self._first_view and is_screened else self._predictor
        maps = None
        for box in self._find_boxes(required):
            crop_maps = self._predict_box(predictor, pixels, box)
            if maps is None:
                maps = np.zeros((len(crop_maps), *required.shape), np.uint8)
            maps[:, *box.slices] = crop_maps
        assert maps is not None
        if self._other_views:
            maps[1:view_count] = maps[0]
            for box in self._find_boxes(find_candidates(maps[0], self._manifest) & required):
                for part in self._halve_large_box(box):
                    maps[1:view_count, *part.slices] = self._predict_box(self._other_views, pixels, part)[1:view_count]
        return maps

    def release_graphs(self) -> None:
        """Free the derived graphs and their memory arenas. All views then run everywhere."""
        self._first_view = self._other_views = None

    def _select_views(self, views: range) -> Predictor | None:
        backend = self._predictor.backend.select_views(views) if self._manifest.views == 3 else None
        return replace(self._predictor, backend=backend) if backend else None

    def _find_boxes(self, mask: BoolArray) -> list[Box]:
        """Return aligned boxes that cover `mask`: one for each cluster, or one for all if that takes fewer pixels."""
        if not mask.any():
            return []
        label_count, labels = cv2.connectedComponents(dilate_mask(mask, self.context_cells).view(np.uint8))
        boxes = [self._get_aligned_box(mask & (labels == label)) for label in range(1, min(label_count, MAX_BOX_COUNT))]
        whole = self._get_aligned_box(mask)
        whole_area, *areas = (np.prod(box.expand(self.context_cells).shape) for box in (whole, *boxes))
        return boxes if label_count <= MAX_BOX_COUNT and sum(areas) < whole_area else [whole]

    def _halve_large_box(self, box: Box) -> list[Box]:
        """Return `box`, in two if it exceeds half a tile: two views then need no more memory than a tile of one."""
        if np.prod(box.scale(self._cell).shape) <= self._predictor.backend.tile_px**2 / 2:
            return [box]
        middle = box.top + box.shape[0] // 2 // self.alignment_cells * self.alignment_cells
        return [part for part in (box._replace(bottom=middle), box._replace(top=middle)) if part.shape[0]]

    def _get_aligned_box(self, mask: BoolArray) -> Box:
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return Box(y - y % self.alignment_cells, x - x % self.alignment_cells, y + height, x + width)

    def _predict_box(self, predictor: Predictor, pixels: UInt8Array, box: Box) -> UInt8Array:
        grid = Box(0, 0, pixels.shape[0] // self._cell, pixels.shape[1] // self._cell)
        # Extended to the stride with real pixels where there are any, in place of reflected ones.
        bottom, right = (edge + -edge % self.alignment_cells for edge in box[2:])
        window = Box(box.top, box.left, bottom, right).expand(self.context_cells) & grid
        maps = predictor.predict_maps(pad_to_stride(pixels[window.scale(self._cell).slices], self._stride))
        return (maps[:, *box.get_slices_in(window)] * 255 + 0.5).astype(np.uint8)
