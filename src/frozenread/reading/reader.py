"""The reading pipeline: an image in, a `Reading` out."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from frozenread import paths
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.frames.source import ImageSource
from frozenread.inference.selection import DeviceSelector
from frozenread.models.loader import load_model
from frozenread.models.manifest import Protocol
from frozenread.reading.decision import apply_threshold, decide_reading
from frozenread.reading.predictor import Predictor
from frozenread.reading.preprocessing import PreprocessedFrame, get_model_scale, preprocess_frame
from frozenread.reading.protocols.classification import classify_patches
from frozenread.reading.protocols.dense import predict_dense
from frozenread.reading.protocols.sliding_window import predict_sliding_windows
from frozenread.reading.reasons import Abstention, Reason
from frozenread.reading.reference_inputs import make_reference_inputs
from frozenread.reading.result import DecisionRule, Prediction, Provenance, Reading
from frozenread.reading.scale import (
    RECHECK_SCALE_FACTORS,
    check_scale_range,
    estimate_missing_pixel_size,
    read_with_scale_check,
)
from frozenread.reading.scale_estimator import ScaleEstimator
from frozenread.reading.section.grid import get_working_downsample, is_section, load_working_frame
from frozenread.reading.section.pipeline import SectionCallbacks, SectionUpdate, predict_section
from frozenread.reading.working_grid import WorkingGrid
from frozenread.tissue.quality.features import UM_PER_PX as GATE_UM_PER_PX
from frozenread.typing import ProgressCallback, UInt8Array

MAX_PIXELS, MAX_CELLS = 250_000_000, 50_000_000
"""Limits on a field: the pixels that the model or the quality gate receives, and the cells of its map."""

PROTOCOLS: dict[Protocol, Callable[[PreprocessedFrame, Predictor, ProgressCallback | None], Prediction]] = {
    "whole": predict_dense,
    "windows": predict_sliding_windows,
    "patches": classify_patches,
}


class Reader:
    """A loaded model. One reader serves any number of images and threads.

    Parameters
    ----------
    model : path or None
        A model directory; None for the bundled model.
    device : {"auto", "cpu", "gpu"}
        Where the network runs. ``auto`` takes a GPU that matches the CPU and is faster.
    """

    def __init__(self, model: Path | str | None = None, device: str = "auto") -> None:
        self.model = load_model(paths.MODEL if model is None else Path(model))
        self.device_selector = DeviceSelector(self.model, make_reference_inputs)
        self.device_selector.select_device(device)
        self._estimator = ScaleEstimator()
        manifest = self.model.manifest
        self._rule = DecisionRule(
            manifest.threshold,
            manifest.min_focus_um2,
            manifest.every_pixel,
            manifest.max_novelty,
            manifest.borderline_fraction,
            manifest.grading,
        )
        self._provenance = Provenance(
            model=manifest.name,
            model_hash=self.model.hash,
            device=self.device,
            default_threshold=manifest.threshold,
            looks_for=manifest.looks_for,
            limits=manifest.limits,
            milliseconds=0,
            tissue=manifest.tissue,
            protocol=manifest.protocol,
        )

    @property
    def device(self) -> str:
        """The device for the next image: ``cpu``, or ``gpu: `` and the GPU's name."""
        return self.device_selector.device

    def read(
        self,
        source: ImageSource,
        progress: ProgressCallback | None = None,
        *,
        on_update: Callable[[SectionUpdate], object] | None = None,
        get_priority_box: Callable[[], Box | None] | None = None,
        working_downsample: int | None = None,
    ) -> Reading:
        """Read a field, a slide or a mosaic. An unreadable image gets ``cannot_assess`` with a reason.

        Parameters
        ----------
        source : ImageSource
            A `Frame`, or the result of `open_slide`.
        progress : callable or None
            Called with the completed fraction. It may raise `CancelledError`. All callbacks run on this thread.
        on_update : callable or None
            Called with each finished tile of a section. If a GPU fails, the tiles are sent again from the CPU.
        get_priority_box : callable or None
            Returns the part of a section to read next, in pixels of the working grid, or None.
        working_downsample : int or None
            The reduction of the working grid; by default ``get_working_downsample(source)``.

        Returns
        -------
        Reading
            In full-resolution pixels.
        """
        start = time.perf_counter()
        manifest = self.model.manifest
        grid = WorkingGrid(source.shape, source.um_per_px, working_downsample or get_working_downsample(source))
        if is_section(source) and manifest.protocol == "whole" and not (manifest.native_scale or manifest.every_pixel):
            callbacks = SectionCallbacks(progress or (lambda _: None), on_update, get_priority_box or (lambda: None))
            prediction, device = predict_section(
                source, grid, self.model, self._rule, self.device_selector, self._estimator, callbacks
            )
            provenance = replace(self._provenance, device=device)
            reading = decide_reading(prediction, self._rule, grid.shape, grid.um_per_px, provenance)
        else:
            reading = self.read_field(source, progress)
            if grid.downsample > 1:
                reading = apply_threshold(replace(reading, working_grid=grid).to_working_grid(), self._rule.threshold)
        provenance = replace(reading.provenance, milliseconds=1000 * (time.perf_counter() - start))
        working_grid = grid if grid.downsample > 1 else None
        return replace(reading, provenance=provenance, working_grid=working_grid).to_full_resolution()

    def compute_views(self, frame: Frame) -> UInt8Array:
        """Return the (views, H, W, 3) voting images of `frame` at the model scale; none if its scale is unusable."""
        frame = estimate_missing_pixel_size(frame, self._estimator, self.model.manifest.um_per_px_range[1])
        if self._check_scale(frame):
            return np.empty((0, 1, 1, 3), np.uint8)
        return preprocess_frame(self.model, frame).compute_views()

    def read_field(self, source: ImageSource, progress: ProgressCallback | None = None) -> Reading:
        """Read `source` as one field whatever its size, checking or estimating its scale; `progress` as in `read`."""
        manifest = self.model.manifest
        if not isinstance(source, Frame) and math.prod(source.shape) > MAX_PIXELS:
            limit_mm2 = MAX_PIXELS * ((source.um_per_px or manifest.um_per_px) / 1000) ** 2
            prediction = Prediction.create_declined(
                (Reason(Abstention.FIELD_TOO_LARGE, values={"limit_mm2": limit_mm2}),)
            )
            return decide_reading(prediction, self._rule, source.shape, source.um_per_px, self._provenance)
        # A model that reads at the native scale would receive the same pixels again.
        recheck_factors = () if manifest.native_scale else RECHECK_SCALE_FACTORS
        frame, read = load_working_frame(source, 1), partial(self._read_at_stated_scale, progress=progress)
        return read_with_scale_check(frame, read, self._estimator, recheck_factors, manifest.um_per_px_range[1])

    def _read_at_stated_scale(self, frame: Frame, progress: ProgressCallback | None) -> Reading:
        """Read `frame` at its stated pixel size: scale, quality and colors, then the network, then the vote."""
        manifest, device = self.model.manifest, self.device
        if reason := self._check_scale(frame):
            prediction = Prediction.create_declined((reason,))
        elif (preprocessed := preprocess_frame(self.model, frame)).quality.readable or manifest.every_pixel:
            prediction, device = self.device_selector.run_job(
                lambda backend: PROTOCOLS[manifest.protocol](
                    preprocessed, preprocessed.make_predictor(backend), progress
                )
            )
        else:
            prediction = Prediction.create_declined(preprocessed.collect_gate_reasons(), preprocessed.quality.tissue)
        provenance = replace(self._provenance, device=device)
        return decide_reading(prediction, self._rule, frame.shape, frame.um_per_px, provenance)

    def _check_scale(self, frame: Frame) -> Reason | None:
        manifest = self.model.manifest
        scale = get_model_scale(manifest, frame) if frame.um_per_px else manifest.um_per_px
        max_area_um2 = min(MAX_CELLS * (manifest.cell * scale) ** 2, MAX_PIXELS * min(scale, GATE_UM_PER_PX) ** 2)
        return check_scale_range(manifest, frame.shape, frame.um_per_px, max_area_um2 / 1e6)
