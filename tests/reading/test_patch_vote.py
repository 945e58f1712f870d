"""From scored patches to a verdict, a map and files."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from frozenread.exports.results import write_results
from frozenread.frames.frame import Frame
from frozenread.reading.archive import deserialize_reading, serialize_reading
from frozenread.reading.decision import apply_threshold
from frozenread.reading.patch_scores import list_scored_tiles
from frozenread.reading.result import Verdict
from frozenread.rendering.text import format_findings
from tests.support.classified import patch_reading

FRAME = Frame(np.full((300, 400, 3), (225, 150, 200), np.uint8), 1.0, "field.png")
STRIP = Frame(FRAME.pixels[:100, :250], 1.0)


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ((0.6, 0.6, 0.6, 0.0), Verdict.SUSPICIOUS),
        ((0.6, 0.6, 0.0, 0.0), Verdict.SUSPICIOUS),
        ((1.0, 0.4, 0.4, 0.4), Verdict.NEGATIVE),
        ((0.6, None, None, None), Verdict.SUSPICIOUS),
        ((0.4, None, None, None), Verdict.NEGATIVE),
    ],
)
def test_the_majority_of_the_patches_that_were_read_decides_and_a_tie_is_cancer(scores, verdict):
    assert patch_reading(STRIP, [scores]).verdict is verdict


def test_a_reason_rules_out_a_negative_and_never_hides_cancer():
    benign, cancer = (patch_reading(STRIP, [[score, 0.1, score, score]], "Refocus.") for score in (0.1, 0.9))
    assert (benign.verdict, benign.reason) == (Verdict.CANNOT_ASSESS, "Refocus.")
    assert (cancer.verdict, cancer.reason) == (Verdict.SUSPICIOUS, "3 of 4 patches scored as cancer. Refocus.")


def test_a_negative_points_to_the_patches_that_were_outvoted():
    reading = patch_reading(FRAME)
    assert reading.verdict is Verdict.NEGATIVE and "7 of 15 patches scored as cancer" in reading.reason
    assert reading.mask[150, 30] and not reading.mask[150, 150]


def test_the_sensitivity_moves_the_vote():
    assert apply_threshold(patch_reading(FRAME), 0.05).verdict is Verdict.SUSPICIOUS


def test_nothing_is_measured_on_patches():
    reading = apply_threshold(patch_reading(FRAME), 0.05)
    assert reading.foci == () and reading.cancer_fraction is None
    assert (
        "mm" not in format_findings(reading)
        and "%" not in format_findings(reading)
        and "20 skipped" in format_findings(reading)
    )


@given(st.lists(st.lists(st.none() | st.floats(0, 1), min_size=7, max_size=7), min_size=5, max_size=5))
def test_each_patch_shows_its_own_score_and_tissue_that_none_covers_is_not_assessed(scores):
    reading = patch_reading(FRAME, scores)
    covered = np.zeros(FRAME.shape, bool)
    for patch in reading.prediction.patches:
        if patch.score is not None:
            covered[patch.y : patch.y + 100, patch.x : patch.x + 100] = True
            shown = reading.prediction.probability[patch.y // 2 + 25, patch.x // 2 + 25]
            assert shown / 255 == pytest.approx(patch.score, abs=0.004)
    assert np.array_equal(reading.labels() == 128, ~covered)


def test_the_tiles_of_a_full_grid_fraction_out_the_frame():
    tiles = list_scored_tiles(patch_reading(FRAME, [[0.5] * 7] * 5).prediction.patches, FRAME.shape)
    assert sum((right - left) * (bottom - top) for (left, top, right, bottom), _ in tiles) == 300 * 400


def test_a_stored_reading_keeps_its_patches():
    reading = patch_reading(FRAME)
    again = deserialize_reading(serialize_reading(reading))
    assert again.prediction.patches == reading.prediction.patches and again.summary() == reading.summary()
    assert np.array_equal(again.skipped, reading.skipped) and again.by_patch


def test_the_files_give_scores_and_colors_and_say_that_they_are_no_outlines(tmp_path):
    write_results(tmp_path, "field", "here", FRAME, patch_reading(FRAME), geojson=True)
    summary = json.loads((tmp_path / "field.json").read_text(encoding="utf-8"))
    assert (summary["cancer_fraction"], summary["foci"], summary["patch_share"]) == (None, [], 7 / 15)
    assert summary["patches"][2:4] == [
        {"x": 100, "y": 0, "size": 100, "score": 0.7},
        {"x": 150, "y": 0, "size": 100, "score": None},
    ]
    assert np.asarray(Image.open(tmp_path / "field.mask.png"))[150, [30, 150, 300]].tolist() == [255, 0, 128]
    overlay = np.asarray(Image.open(tmp_path / "field.overlay.jpg")).astype(int)
    blueness = overlay[..., 2] - overlay[..., 0]
    assert blueness[150, 30] < -50 and blueness[150, 150] > 30 and np.ptp(overlay[140:160, 300:320, 0]) > 80
    assert "not outlines" in (tmp_path / "field.geojson").read_text(encoding="utf-8")
