import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from frozenread.labels.deposits import find_foci
from frozenread.reading.archive import deserialize_reading, serialize_reading
from frozenread.reading.decision import apply_threshold, decide_reading
from frozenread.reading.result import DecisionRule, Prediction
from tests.support.readings import PROVENANCE, make_text_reasons

GRID = (40, 50)
NOWHERE = np.zeros(GRID, bool)


def decide_views(probabilities, unassessed=NOWHERE, reason_text=None, min_focus_um2=1000):
    """Cells are 10 pixels, and so 5 µm, wide."""
    prediction = Prediction(probabilities, ~NOWHERE, unassessed, make_text_reasons(reason_text))
    return decide_reading(prediction, DecisionRule(0.5, min_focus_um2), (400, 500), 0.5, PROVENANCE)


def make_square(levels, side=10):
    probabilities = np.zeros((len(levels), *GRID), np.uint8)
    probabilities[:, 10 : 10 + side, 20 : 20 + side] = np.array(levels)[:, None, None]
    return probabilities


@pytest.mark.parametrize(
    ("levels", "verdict", "votes"),
    [
        ((255, 0, 0), "negative", 1),
        ((0, 255, 255), "suspicious", 2),
        ((255,) * 3, "suspicious", 3),
        ((255,), "suspicious", 1),
    ],
)
def test_cancer_is_where_most_voting_views_say_so(levels, verdict, votes):
    reading = decide_views(make_square(levels))
    assert (reading.verdict, reading.votes[150, 250]) == (verdict, votes)
    assert reading.mask.sum() == pytest.approx(100 * 100 * (verdict == "suspicious"), rel=0.01)


def test_a_focus_has_its_constructed_position_size_and_confidence():
    """The outline is interpolated between cells of 10 pixels: 128 lies 13% of a cell inside the edge of a 204."""
    (focus,) = decide_views(make_square((204, 255, 0))).foci
    assert (focus.x, focus.y, focus.width, focus.height) == (201, 101, 98, 98)
    assert (focus.area_mm2, focus.diameter_mm, focus.confidence) == pytest.approx((0.049**2, 0.049 * 2**0.5, 0.8), 0.04)


def test_a_speck_is_in_neither_the_verdict_nor_the_mask():
    reading = decide_views(make_square((255,) * 3, side=6))
    assert reading.verdict == "negative"
    assert not reading.mask.any()


@given(st.integers(0, 999))
def test_the_mask_has_no_crumbs_beside_its_foci(seed):
    noise = gaussian_filter(np.random.default_rng(seed).standard_normal((3, *GRID)), (0, 2, 2))
    reading = decide_views(np.clip(128 + 500 * noise, 0, 255).astype(np.uint8))
    assert min(focus.area_mm2 for focus in find_foci(reading.mask, 0.5)) > 500e-6


def test_a_reason_rules_out_negative_but_not_suspicious():
    assert decide_views(make_square((0,) * 3), reason_text="Refocus.").verdict == "cannot_assess"
    reading = decide_views(make_square((255,) * 3), reason_text="Refocus.")
    assert reading.verdict == "suspicious"
    assert "Refocus." in reading.reason


def test_a_focus_under_hatching_is_not_negative():
    reading = decide_views(make_square((255,) * 3), unassessed=make_square((1,))[0] > 0)
    assert reading.verdict == "cannot_assess"
    assert set(np.unique(reading.labels())) == {0, 128}


def test_a_focus_just_under_the_threshold_is_not_negative():
    reading = decide_views(make_square((115,) * 3))
    assert (reading.verdict, reading.foci) == ("cannot_assess", ())
    assert "borderline" in reading.reason


@pytest.mark.parametrize(("fraction", "verdict"), [(0.6, "negative"), (0.3, "cannot_assess")])
def test_a_rule_says_how_faint_a_focus_still_rules_out_a_negative(fraction, verdict):
    prediction = Prediction(make_square((50,) * 3), ~NOWHERE, NOWHERE)
    assert (
        decide_reading(
            prediction, DecisionRule(0.5, 1000, borderline_fraction=fraction), (400, 500), 0.5, PROVENANCE
        ).verdict
        == verdict
    )


def test_a_sure_gland_that_is_too_small_for_the_rule_is_not_negative():
    assert decide_views(make_square((255,) * 3, side=7), min_focus_um2=2000).verdict == "cannot_assess"


@pytest.mark.parametrize(
    ("level", "novelty", "verdict"), [(0, 0.39, "negative"), (0, 0.41, "cannot_assess"), (255, 0.9, "suspicious")]
)
def test_novel_tissue_rules_out_negative_but_not_suspicious(level, novelty, verdict):
    prediction = Prediction(make_square((level,) * 3), ~NOWHERE, NOWHERE, novelty=novelty)
    reading = decide_reading(prediction, DecisionRule(0.5, 1000, max_novelty=0.4), (400, 500), 0.5, PROVENANCE)
    assert apply_threshold(deserialize_reading(serialize_reading(reading)), 0.5).verdict == reading.verdict == verdict


def test_voting_again_moves_the_threshold_and_says_so():
    reading = decide_views(make_square((40,) * 3))
    keener = apply_threshold(reading, 0.1)
    assert (reading.verdict, reading.adjusted) == ("negative", False)
    assert (keener.verdict, keener.adjusted) == ("suspicious", True)


@given(st.integers(0, 999))
def test_any_reading_survives_the_archive_and_marks_only_what_was_voted(seed):
    random = np.random.default_rng(seed)
    reading = decide_views(random.integers(0, 256, (3, *GRID), np.uint8), random.random(GRID) < 0.1, "Blurred.", 200)
    assert np.array_equal(reading.prediction.probability, np.median(reading.prediction.probabilities, axis=0))
    assert not (reading.mask & ((reading.votes < 2) | reading.unassessed)).any()
    restored = deserialize_reading(serialize_reading(reading))
    assert restored.summary() == reading.summary()
    assert np.array_equal(restored.labels(), reading.labels())
