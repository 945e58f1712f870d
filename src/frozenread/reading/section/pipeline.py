"""The reading pipeline for a section, and the partial results that it reports."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from frozenread.frames.geometry import Box
from frozenread.frames.resampling import resize_mask
from frozenread.frames.source import ImageSource
from frozenread.inference.backend import InferenceBackend
from frozenread.inference.selection import DeviceSelector
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.models.loader import Model
from frozenread.reading.decision import find_cancer_cells
from frozenread.reading.predictor import Predictor
from frozenread.reading.reasons import Abstention, Reason
from frozenread.reading.result import DecisionRule, Prediction, build_mask
from frozenread.reading.scale import check_scale_range
from frozenread.reading.scale_estimator import ScaleEstimator
from frozenread.reading.section.survey import estimate_section_colors, estimate_section_scale, load_overview
from frozenread.reading.section.tiles import SectionTiler, TileResult
from frozenread.reading.working_grid import WorkingGrid
from frozenread.typing import ProgressCallback, Shape, UInt8Array

MAX_SECTION_CELLS = 50_000_000
"""A whole 25 × 75 mm slide for the default model."""
_OVERVIEW_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class SectionUpdate:
    """A finished tile of a section that is still being read.

    Attributes
    ----------
    box : Box
        Its position on the working grid. The boxes of one reading cover that grid.
    labels : (*box.shape) uint8 array
        A preview in the three label values. The final reading adds borderline and unfamiliar tissue.
    """

    box: Box
    labels: UInt8Array


@dataclass(frozen=True)
class SectionCallbacks:
    """The callbacks of `Reader.read`, with defaults in place of None."""

    progress: ProgressCallback
    on_update: Callable[[SectionUpdate], object] | None
    get_priority_box: Callable[[], Box | None]


def predict_section(
    source: ImageSource,
    grid: WorkingGrid,
    model: Model,
    rule: DecisionRule,
    device_selector: DeviceSelector,
    estimator: ScaleEstimator,
    callbacks: SectionCallbacks,
) -> tuple[Prediction, str]:
    """Return the prediction for the section `source`, and the device that made it.

    Parameters
    ----------
    source : ImageSource
        The section.
    grid : WorkingGrid
        The grid in whose pixels reasons, updates and an estimated pixel size are given.
    model, rule : Model, DecisionRule
        A model with the dense protocol, and the rule for the previews.
    device_selector : DeviceSelector
        Runs the tiles as a background job.
    estimator : ScaleEstimator
        Checks the pixel size, or estimates a missing one.
    callbacks : SectionCallbacks
        Called on this thread.
    """
    manifest = model.manifest
    overview = load_overview(source, lambda fraction: callbacks.progress(_OVERVIEW_FRACTION * fraction))

    estimate = estimate_section_scale(overview, estimator)
    um_per_px, estimated_um_per_px, scale_reasons = source.um_per_px, None, []
    if estimate and um_per_px is None:
        um_per_px = estimated_um_per_px = estimate.um_per_px
        scale_reasons = [Reason(Abstention.SCALE_UNCERTAIN)]
    elif estimate and um_per_px and estimate.excludes_size(um_per_px):
        estimated_um_per_px = estimate.um_per_px
        values = {"estimated_um_per_px": estimated_um_per_px, "um_per_px": um_per_px}
        scale_reasons = [Reason(Abstention.SCALE_CONTRADICTED, values=values)]
    max_area_mm2 = MAX_SECTION_CELLS * (manifest.cell * manifest.um_per_px / 1000) ** 2
    if reason := check_scale_range(manifest, source.shape, um_per_px, max_area_mm2):
        return Prediction.create_declined((reason,)), device_selector.device
    assert um_per_px is not None

    white, stains = estimate_section_colors(overview, manifest, um_per_px)
    view_count = 1 if manifest.stain_estimator and stains is None else manifest.views
    working_um_per_px = um_per_px * grid.downsample

    def predict_tiles(backend: InferenceBackend) -> Prediction:
        tiler = SectionTiler(overview, um_per_px, Predictor(model, backend, white, stains, view_count))

        def report_tile(tile: TileResult) -> None:
            if callbacks.on_update:
                box = tile.box.rescale(tiler.grid.shape, grid.shape)
                callbacks.on_update(SectionUpdate(box, _preview_labels(tile, rule, box.shape, working_um_per_px)))

        return tiler.predict_section(
            grid.shape,
            lambda fraction: callbacks.progress(_OVERVIEW_FRACTION + (1 - _OVERVIEW_FRACTION) * fraction),
            report_tile,
            callbacks.get_priority_box,
        )

    prediction, device = device_selector.run_job(predict_tiles, background=True)
    working_estimate = estimated_um_per_px and estimated_um_per_px * grid.downsample
    reasons = (*scale_reasons, *prediction.reasons)
    return replace(prediction, reasons=reasons, estimated_um_per_px=working_estimate), device


def _preview_labels(tile: TileResult, rule: DecisionRule, shape: Shape, um_per_px: float) -> UInt8Array:
    quality = tile.quality
    prediction = Prediction(tile.probabilities, quality.tissue, quality.unassessed)
    cancer = find_cancer_cells(prediction, rule, shape, um_per_px)
    mask = build_mask(prediction, rule, cancer, shape, keeps_small_components=False)
    unassessed = resize_mask(quality.unassessed | quality.missing | (quality.reason_indices > 0), shape)
    return np.where(mask, np.uint8(CANCER), unassessed * np.uint8(NOT_ASSESSED))
