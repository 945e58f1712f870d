"""A frame's patch selection as a summary, and as files."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from frozenread.atomic_io import save_json
from frozenread.errors import FrozenReadError
from frozenread.exports.results import MASK, OVERLAY, SUMMARY, reserve_output_name, write_overlay
from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, resize_mask, scale_shape
from frozenread.labels.io.masks import write_mask
from frozenread.notices import RESEARCH_USE
from frozenread.reading.scale import estimate_missing_pixel_size
from frozenread.reading.scale_estimator import ScaleEstimator
from frozenread.rendering.overlay import MAX_SIDE_PX, draw_overlay, get_line_width
from frozenread.tissue.patches import PatchRule, Selection, compute_patch_coverage, select_patches
from frozenread.tissue.tissue_map import FINEST_UM_PER_PX, TissueMap, map_tissue
from frozenread.typing import UInt8Array

FORMAT_VERSION = 1
NUCLEI_COLOR = (60, 255, 150)
"""H&E has no green, and this shade is much lighter than any nucleus."""
SKIPPED_BRIGHTNESS = 0.55
"""The brightness factor for tissue outside the selected patches."""


@dataclass(frozen=True, eq=False)
class FrameSelection:
    frame: Frame
    rule: PatchRule
    tissue: TissueMap
    selection: Selection
    um_per_px: float | None
    """The frame's pixel size, or else the estimate; None for a blank frame with neither."""

    @classmethod
    def from_frame(cls, frame: Frame, rule: PatchRule) -> FrameSelection:
        um_per_px = (frame if frame.um_per_px else estimate_missing_pixel_size(frame, ScaleEstimator())).um_per_px
        # A blank frame has no scale estimate, and its result is the same at any scale.
        tissue = map_tissue(frame.pixels, um_per_px or FINEST_UM_PER_PX, rule.glass)
        selection = select_patches(tissue, rule)
        if um_per_px is None and selection.selected:
            raise FrozenReadError(f"The pixel size of {frame.name} is not known; give it with --um-per-px.")
        return cls(frame, rule, tissue, selection if um_per_px else replace(selection, patches=()), um_per_px)

    def to_summary(self) -> dict[str, object]:
        return {
            "format_version": FORMAT_VERSION,
            "image": self.frame.name,
            "um_per_px": self.um_per_px,
            "scale_source": "given" if self.frame.um_per_px else "estimated" if self.um_per_px else "unknown",
            "outcome": self.selection.outcome.value,
            "reason": self.selection.summary,
            "nuclei_fraction": float(self.tissue.nuclei.mean()),
            "glass_fraction": float(self.tissue.glass.mean()),
            "rule": asdict(self.rule),
            "selected": len(self.selection.selected),
            "patches": [asdict(patch) for patch in self.selection.patches],
            "notice": RESEARCH_USE,
        }


def write_selection(directory: Path, path: Path, result: FrameSelection) -> None:
    """Write `result` for the input `path` to `directory`, replacing only earlier results of the same input."""
    frame, tissue = result.frame, result.tissue
    name, origin = reserve_output_name(directory, f"{path.stem}.patches", f"{path.resolve()} patches", FORMAT_VERSION)
    save_json(directory / f"{name}{SUMMARY}", result.to_summary() | {"origin": origin})
    for kind, mask in (("nuclei", tissue.nuclei), ("glass", tissue.glass)):
        write_mask(directory / f"{name}.{kind}{MASK}", resize_mask(mask, frame.shape) * np.uint8(255), frame.um_per_px)
    write_overlay(directory / f"{name}{OVERLAY}", _draw_selection(frame, tissue, result.selection))


def _draw_selection(frame: Frame, tissue: TissueMap, selection: Selection) -> UInt8Array:
    factor = min(1, MAX_SIDE_PX / max(frame.shape))
    shape = scale_shape(frame.shape, factor)
    pixels = resize_image(frame.pixels, shape)
    pixels[resize_mask(tissue.nuclei, shape)] = NUCLEI_COLOR
    skipped = ~compute_patch_coverage(selection.selected, frame.shape, shape)
    cv2.copyTo(cv2.convertScaleAbs(pixels, alpha=SKIPPED_BRIGHTNESS), skipped.view(np.uint8), pixels)
    line = get_line_width(shape)
    for color, width in (((0, 0, 0), line + 2), ((255, 255, 255), line)):
        for patch in selection.selected:
            box = [round(length * factor) for length in (patch.x, patch.y, patch.size, patch.size)]
            cv2.rectangle(pixels, box, color, width)
    annotated_frame = replace(
        frame, pixels=pixels, um_per_px=frame.um_per_px and frame.um_per_px / factor, coverage=None
    )
    return draw_overlay(annotated_frame, np.zeros(shape, np.uint8))
