"""The protocol of Salvi et al. 2021: a score for each patch that is rich in nuclei."""

from itertools import batched

import numpy as np

from frozenread.frames.frame import Frame
from frozenread.reading.patch_scores import ScoredPatch, paint_scores
from frozenread.reading.predictor import Predictor
from frozenread.reading.preprocessing import PreprocessedFrame
from frozenread.reading.reasons import Abstention, Reason
from frozenread.reading.result import Prediction
from frozenread.tissue.patches import Outcome, Patch, PatchRule, Selection, cut_patch, select_patches
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.tissue_map import map_tissue
from frozenread.typing import ProgressCallback

MIN_PATCH_FRACTION = 0.5
"""The minimum field width over the patch size. In a narrower field, most of what the classifier sees is mirrored."""


def choose_patches(frame: Frame, rule: PatchRule) -> Selection:
    """Apply the selection `rule` to `frame`, whose pixel size must be known."""
    assert frame.um_per_px is not None
    return select_patches(map_tissue(frame.pixels, frame.um_per_px, rule.glass), rule)


def classify_patches(
    preprocessed: PreprocessedFrame, predictor: Predictor, progress: ProgressCallback | None
) -> Prediction:
    """Score the selected patches of `preprocessed` with `predictor`. `progress` follows each batch.

    Tissue outside the selected patches is marked as not assessed, but does not prevent a negative verdict.
    """
    frame, rule, quality = preprocessed.frame, preprocessed.manifest.patching, preprocessed.quality
    assert rule is not None and frame.um_per_px is not None
    selection = choose_patches(frame, rule)
    chosen, side = selection.selected, rule.get_size_px(preprocessed.manifest.um_per_px)
    scores: dict[Patch, float] = {}
    for batch in batched(chosen, predictor.backend.batch_size, strict=False):
        images = np.stack([cut_patch(frame.pixels, patch, frame.um_per_px, rule, side) for patch in batch])
        scores.update(
            zip(batch, predictor.predict_views(images).reshape(len(batch), -1).mean(axis=1).tolist(), strict=True)
        )
        if progress:
            progress(len(scores) / len(chosen))

    patches = tuple(ScoredPatch(patch.x, patch.y, patch.size, scores.get(patch)) for patch in selection.patches)
    levels = paint_scores(patches, frame.shape, quality.tissue.shape)
    conditions = (
        (Fault.NO_TISSUE, not chosen),
        (Abstention.FIELD_TOO_SMALL, min(frame.shape) * frame.um_per_px < MIN_PATCH_FRACTION * rule.size_um),
        (Abstention.LOW_POWER, preprocessed.low_power),
        (Abstention.NO_STAIN_FIT, preprocessed.lacks_stains),
    )
    return Prediction(
        levels[None],
        quality.tissue,
        quality.unassessed | (quality.tissue & (levels == 0)),
        (*preprocessed.collect_gate_reasons(), *(Reason(code) for code, applies in conditions if applies)),
        selection.summary if chosen and selection.outcome is not Outcome.RULE else None,
        patches=patches,
        patch_choice=selection.outcome.value,
    )
