"""The default protocol: a dense map of the whole frame, computed in overlapping tiles."""

from dataclasses import replace

import cv2
import numpy as np

from frozenread.reading.ink_check import find_suspect_ink
from frozenread.reading.predictor import Predictor
from frozenread.reading.preprocessing import PreprocessedFrame
from frozenread.reading.reasons import Abstention, locate_reasons
from frozenread.reading.result import Prediction
from frozenread.reading.tiling import predict_tiled
from frozenread.tissue.quality.assessment import add_unassessed_region
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.quality.features import select_connected_components
from frozenread.typing import BoolArray, ProgressCallback

NOVEL_PERCENTILE = 75
"""A frame's novelty is this percentile of the novelty of its unmarked tissue."""
NOVEL_WINDOW_UM = 300
"""In a wider field, a region is unfamiliar if most of a window this wide, one validation frame, exceeds the limit."""


def predict_dense(
    preprocessed: PreprocessedFrame, predictor: Predictor, progress: ProgressCallback | None
) -> Prediction:
    """Map `preprocessed` with `predictor`, check its thin ink and measure its novelty. `progress` follows each tile."""
    manifest, quality = preprocessed.manifest, preprocessed.quality
    tiling, view_count = manifest.tiling, predictor.view_count
    assert tiling is not None
    maps = predict_tiled(preprocessed.pixels, tiling, predictor.predict_maps, progress)
    if quality.thin_ink.any() and not manifest.every_pixel:
        suspect_ink = find_suspect_ink(
            manifest,
            preprocessed.pixels,
            preprocessed.um_per_px,
            quality.thin_ink,
            quality.tissue & ~quality.unassessed,
            maps[:view_count],
            lambda crop: predict_tiled(crop, tiling, predictor.predict_maps, None)[:view_count],
        )
        preprocessed = replace(preprocessed, quality=add_unassessed_region(quality, Fault.INK, suspect_ink))
    prediction = preprocessed.make_prediction(maps[:view_count])
    unmarked = prediction.tissue & ~prediction.unassessed & (prediction.probability < 128)
    if len(maps) == view_count or not unmarked.any():
        return prediction
    novelty = float(np.percentile(maps[view_count][unmarked], NOVEL_PERCENTILE)) / 255
    prediction = replace(prediction, novelty=novelty)
    limit = manifest.max_novelty
    if limit is None or novelty > limit:
        return prediction
    return _add_novel_regions(preprocessed, prediction, unmarked & (maps[view_count] > 255 * limit))


def find_novel_regions(novel: BoolArray, cell_um: float) -> BoolArray:
    """Return the components of `novel`, an (h, w) mask of cells of side `cell_um`, that fill most of some window."""
    side = round(NOVEL_WINDOW_UM / cell_um)
    centers = cv2.blur(novel * np.uint8(255), (side, side), borderType=cv2.BORDER_REFLECT) > 127
    return select_connected_components(novel, centers) if centers.any() else centers


def _add_novel_regions(preprocessed: PreprocessedFrame, prediction: Prediction, novel: BoolArray) -> Prediction:
    """Locate unfamiliar tissue that is too small a part of the field to move its percentile."""
    region = find_novel_regions(novel, preprocessed.manifest.cell * preprocessed.um_per_px)
    if not region.any():
        return prediction
    return replace(
        prediction,
        reasons=(*prediction.reasons, *locate_reasons(Abstention.NOVEL, region, preprocessed.frame.shape)),
        degraded=region if prediction.degraded is None else region | prediction.degraded,
    )
