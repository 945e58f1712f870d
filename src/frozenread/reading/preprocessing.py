"""Preprocessing that every protocol shares: resampling, white point, quality gate and stain fit."""

from dataclasses import dataclass, replace

import numpy as np

from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, resize_mask, scale_shape
from frozenread.inference.backend import InferenceBackend
from frozenread.models.loader import Model
from frozenread.models.manifest import ModelManifest
from frozenread.reading.predictor import Predictor
from frozenread.reading.reasons import Abstention, Reason, locate_reasons
from frozenread.reading.result import Prediction
from frozenread.tissue.estimators import ESTIMATORS
from frozenread.tissue.quality.assessment import QualityAssessment, add_unassessed_region, assess_quality
from frozenread.tissue.quality.color import NUCLEAR_FAULTS
from frozenread.tissue.quality.coverage import downsample_missing, find_unscanned_tissue
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.quality.features import CELL_PX, CELL_UM, dilate_mask
from frozenread.tissue.quality.features import UM_PER_PX as GATE_UM_PER_PX
from frozenread.tissue.stains import StainProfile, recolor_to_target
from frozenread.tissue.white_point import estimate_white_point
from frozenread.typing import Float32Array, Shape, UInt8Array

MIN_FIELD_UM = 48
"""A narrower field cannot hold a whole gland."""
MAX_NUCLEAR_UM_PER_PX = 1.8
"""At a coarser pixel size, a lymphocyte's nucleus is under four pixels wide and loses its colour."""
UNCONFIRMED_SCALE_FACTOR = 1.5
"""The true pixel size may be this multiple of an estimated or unconfirmed one."""

SINGLE_VIEW_NOTE = "The two stains could not be separated, so the as-stained view decided alone."
NO_STAIN_FIT_NOTE = "The two stains could not be separated, so the frame was read without their fit."


@dataclass(frozen=True, eq=False)
class PreprocessedFrame:
    """A frame at the model's pixel size, with its colors and its quality assessment."""

    model: Model
    frame: Frame
    pixels: UInt8Array
    """(h, w, 3) at the model's scale; (h, w, 9) when the frame's stored views are used."""
    um_per_px: float
    """The pixel size of `pixels`."""
    white: Float32Array
    quality: QualityAssessment
    """On the reading's grid."""
    stains: StainProfile | None

    @property
    def manifest(self) -> ModelManifest:
        return self.model.manifest

    @property
    def lacks_stains(self) -> bool:
        """Whether the model requires a stain fit and there is none."""
        return self.manifest.stain_estimator is not None and self.stains is None and self.pixels.shape[2] == 3

    @property
    def low_power(self) -> bool:
        """Whether the frame is too coarse for this model to call negative."""
        return (self.frame.um_per_px or 0) > (self.manifest.coarsest_negative_um_per_px or np.inf)

    def make_predictor(self, backend: InferenceBackend) -> Predictor:
        """Return a predictor for crops of `pixels` that runs on `backend`."""
        return Predictor(self.model, backend, self.white, self.stains, 1 if self.lacks_stains else self.manifest.views)

    def collect_gate_reasons(self) -> tuple[Reason, ...]:
        """Return the quality gate's faults as reasons: one for each region, and one for each whole-field fault."""
        reasons = []
        for fault in self.quality.faults:
            region = self.quality.regions.get(fault)
            reasons += [Reason(fault)] if region is None else locate_reasons(fault, region, self.frame.shape)
        return tuple(reasons)

    def make_prediction(self, probabilities: UInt8Array) -> Prediction:
        """Combine `probabilities`, (views, h, w) uint8 on the reading's grid, with the quality assessment."""
        quality, reasons = self.quality, self.collect_gate_reasons()
        if min(self.pixels.shape[:2]) * self.um_per_px < MIN_FIELD_UM:
            reasons += (Reason(Abstention.FIELD_TOO_SMALL),)
        if self.low_power:
            # These faults are expected at low power, and their advice would not help.
            kept = (reason for reason in reasons if reason.code not in {Fault.SOFT, Fault.RED_NUCLEI, *NUCLEAR_FAULTS})
            reasons = (Reason(Abstention.LOW_POWER), *kept)
        note = (SINGLE_VIEW_NOTE if self.manifest.views == 3 else NO_STAIN_FIT_NOTE) if self.lacks_stains else None
        unassessed, degraded = quality.unassessed, quality.degraded
        if self.manifest.every_pixel:
            unassessed, degraded = np.zeros_like(unassessed), degraded | unassessed
        else:
            probabilities = probabilities * ~quality.never_cancer
        return Prediction(probabilities, quality.tissue, unassessed, reasons, note, degraded=degraded)

    def compute_views(self) -> UInt8Array:
        """Return the (views, H, W, 3) images that the network receives."""
        if self.pixels.shape[2] > 3:
            return np.stack(np.split(self.pixels, 3, axis=2)[: self.manifest.views])
        views = [(np.minimum(self.pixels / self.white, 1) * 255 + 0.5).astype(np.uint8)]
        if self.stains and self.manifest.views == 3:
            views += [
                recolor_to_target(self.pixels, self.white, self.stains, target)
                for target in self.manifest.stain_targets
            ]
        return np.stack(views)


def get_model_scale(manifest: ModelManifest, frame: Frame) -> float:
    """Return the pixel size in µm at which the model of `manifest` reads `frame`, whose own must be known."""
    assert frame.um_per_px is not None
    return frame.um_per_px if manifest.native_scale else manifest.um_per_px


def get_grid_shape(manifest: ModelManifest, frame: Frame) -> Shape:
    """Return the shape in cells of the map that the model of `manifest` gives for `frame`."""
    assert frame.um_per_px is not None
    return scale_shape(frame.shape, frame.um_per_px / get_model_scale(manifest, frame) / manifest.cell)


def preprocess_frame(model: Model, frame: Frame) -> PreprocessedFrame:
    """Resample `frame`, whose pixel size must be known, for `model`; assess its quality and estimate its colors."""
    manifest = model.manifest
    grid, um_per_px = get_grid_shape(manifest, frame), get_model_scale(manifest, frame)
    shape = grid[0] * manifest.cell, grid[1] * manifest.cell
    pixels = resize_image(frame.pixels, shape)
    if frame.coverage is None:
        white = estimate_white_point(pixels)
    else:
        # Missing pixels must not set the white point, and are then shown to the gate and the model as glass.
        missing = downsample_missing(frame.coverage, shape)[..., None]
        white = estimate_white_point(pixels * ~missing)
        filled = np.where(frame.coverage[..., None], frame.pixels, white.astype(np.uint8))
        frame, pixels = replace(frame, pixels=filled), resize_image(filled, shape)
    assert frame.um_per_px is not None
    resolved = frame.um_per_px * (1 if frame.scale_confirmed else UNCONFIRMED_SCALE_FACTOR) <= MAX_NUCLEAR_UM_PER_PX
    if um_per_px > GATE_UM_PER_PX:
        # Upsampling the model's pixels would make every frame appear slightly defocused.
        quality = assess_quality(_resample_for_gate(frame), GATE_UM_PER_PX, white, grid, nuclei_resolved=resolved)
    else:
        quality = assess_quality(pixels, um_per_px, white, grid, nuclei_resolved=resolved)
    if frame.coverage is not None:
        section = quality.tissue | quality.thin_ink | quality.regions.get(Fault.INK, False)
        unscanned = find_unscanned_tissue(frame.coverage, frame.um_per_px, section)
        quality = add_unassessed_region(quality, Fault.NOT_SCANNED, unscanned)
    stains = None
    if manifest.takes_stored_views and frame.stored_views is not None:
        pixels = np.dstack([pixels, *(resize_image(view, shape) for view in frame.stored_views)])
    elif manifest.stain_estimator:
        stains = ESTIMATORS[manifest.stain_estimator](hide_ink(pixels, white, quality), white)
    return PreprocessedFrame(model, frame, pixels, um_per_px, white, quality, stains)


def hide_ink(pixels: UInt8Array, white: Float32Array, quality: QualityAssessment) -> UInt8Array:
    """Return `pixels` with the ink that `quality` found set to `white`, or it could be fitted as one of the stains."""
    ink = quality.thin_ink | quality.regions.get(Fault.INK, False)
    if not ink.any():
        return pixels
    hidden = pixels.copy()
    hidden[resize_mask(dilate_mask(ink, 1), pixels.shape[:2])] = white
    return hidden


def _resample_for_gate(frame: Frame) -> UInt8Array:
    assert frame.um_per_px is not None
    rows, columns = scale_shape(frame.shape, frame.um_per_px / CELL_UM)
    return resize_image(frame.pixels, (rows * CELL_PX, columns * CELL_PX))
