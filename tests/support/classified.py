"""A classifier's readings with constructed scores, and frames that a classifier can learn to tell apart."""

from dataclasses import replace

import numpy as np
from PIL import Image

from frozenread.reading.decision import decide_reading
from frozenread.reading.patch_scores import ScoredPatch, paint_scores
from frozenread.reading.result import DecisionRule, Prediction
from tests.support.readings import PROVENANCE, make_text_reasons
from tests.support.stained import make_stain_amounts, render_stains

CLASSIFIER = replace(PROVENANCE, protocol="patches", tissue="breast")
SCORES = ((0.9, 0.8, 0.7, None, None, None, None), *[(0.9, 0.1, 0.1, None, None, None, None)] * 4)
"""Patches of 100 px over a frame of 300 × 400, of which everything right of x = 200 was skipped."""


def patch_reading(frame, scores=SCORES, reason_text=None, size=100):
    """`scores` has a row for each row of patches, which overlap by half. All of the frame is tissue."""
    patches = tuple(
        ScoredPatch(column * size // 2, row * size // 2, size, score)
        for row, each in enumerate(scores)
        for column, score in enumerate(each)
    )
    levels = paint_scores(patches, frame.shape, (frame.shape[0] // 2, frame.shape[1] // 2))
    prediction = Prediction(
        levels[None], np.ones(levels.shape, bool), levels == 0, make_text_reasons(reason_text), patches=patches
    )
    return decide_reading(prediction, DecisionRule(0.5, 0), frame.shape, frame.um_per_px, CLASSIFIER)


def tissue(seed, cancer, side=320):
    """At 1 µm/px. Cancer has twice as many nuclei."""
    return render_stains(make_stain_amounts(seed, side, 0.4 if cancer else 0.2))


def write_directories(directory, count):
    """`count` frames in each of `benign` and `cancer`."""
    for cancer, label in enumerate(("benign", "cancer")):
        (directory / label).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(tissue(2 * number + cancer, cancer)).save(directory / label / f"{number}.png")
    return directory
