"""Readings with constructed maps, for tests that must know the answer."""

import numpy as np

from frozenread.reading.decision import decide_reading
from frozenread.reading.reasons import Abstention, Reason
from frozenread.reading.result import DecisionRule, Prediction, Provenance

PROVENANCE = Provenance(
    "constructed", "0" * 64, "cpu", 0.5, "colorectal adenocarcinoma", ("Not validated on frozen liver.",), 1.0
)


def make_text_reasons(text):
    """Return one whole-field reason with `text`, or none if `text` is None."""
    return () if text is None else (Reason(Abstention.OTHER, values={"text": text}),)


def make_reading(frame, cancer_mask, unassessed=None, reason_text=None):
    """Three views that agree on `cancer_mask`, which is the frame's size or any coarser grid."""
    probabilities = np.stack([np.where(cancer_mask, 230, 10).astype(np.uint8)] * 3)
    unassessed = np.zeros_like(cancer_mask) if unassessed is None else unassessed
    prediction = Prediction(probabilities, np.ones_like(cancer_mask), unassessed, make_text_reasons(reason_text))
    return decide_reading(prediction, DecisionRule(0.5, 0), frame.shape, frame.um_per_px, PROVENANCE)
