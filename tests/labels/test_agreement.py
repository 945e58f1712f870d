import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats import inter_rater

from frozenread.errors import FrozenReadError
from frozenread.labels import agreement
from frozenread.labels.agreement import VoteCounts, compute_fleiss_kappa, compute_kappa_from_counts, describe_kappa

# Fleiss 1971, Table 1: how many of six psychiatrists gave each of five diagnoses, for 30 patients.
FLEISS_1971 = """00060 03003 01401 00006 03030 20400 00402 20310 20040 00006 10050 11040 03300 10050 02031
                 00501 30012 51000 02040 10203 00006 01050 02013 20040 10041 05010 40002 02040 10500 00006"""


def test_kappa_is_that_of_fleiss_own_example():
    table = [[int(count) for count in patient] for patient in FLEISS_1971.split()]
    assert np.sum(table, axis=0).tolist() == [26, 26, 30, 55, 43]
    assert compute_fleiss_kappa(table) == pytest.approx(0.430, abs=5e-4)


@given(st.integers(0, 10**6), st.integers(2, 9), st.floats(0, 0.6))
def test_kappa_of_pooled_frames_is_statsmodels_on_the_pixels_that_all_assessed(seed, reader_count, noise_rate):
    random = np.random.default_rng(seed)
    frames = []
    for shape in [(9, 14), (20, 7)]:
        cancer = (random.random(shape) < 0.3) ^ (random.random((reader_count, *shape)) < noise_rate)
        frames.append(np.where(random.random(cancer.shape) < 0.02, 128, cancer * 255).astype(np.uint8))
    pixels = np.hstack([frame.reshape(reader_count, -1) for frame in frames]).T
    table, _ = inter_rater.aggregate_raters(pixels[(pixels != 128).all(axis=1)])
    kappa = compute_kappa_from_counts([VoteCounts.from_labels(list(frame)).count_ratings() for frame in frames])
    assert kappa == pytest.approx(inter_rater.fleiss_kappa(table), abs=1e-12)


def test_frames_with_different_numbers_of_readers_pool():
    # One pixel split 1:1, one 3:0 and one 0:3: agreement 2/3, chance 1/2.
    assert compute_kappa_from_counts([np.array([0, 1, 0]), np.array([1, 0, 0, 1])]) == pytest.approx(1 / 3)


@pytest.mark.parametrize("value", [0, 128, 255])
def test_kappa_is_undefined_when_there_is_nothing_to_disagree_on(value):
    assert (
        compute_kappa_from_counts([VoteCounts.from_labels([np.full((3, 3), value, np.uint8)] * 3).count_ratings()])
        is None
    )


def test_large_frames_are_counted_in_chunks(monkeypatch):
    monkeypatch.setattr(agreement, "_MAX_HISTOGRAM_PIXELS", 7)
    assert VoteCounts.from_labels([np.eye(5, dtype=np.uint8) * 255] * 2).count_ratings().tolist() == [20, 0, 5]


def test_the_vote_needs_more_than_half_and_a_tie_never_looks_negative():
    pixels = [(255, 255, 255, 0), (255, 255, 0, 0), (255, 0, 0, 0), (128, 128, 0, 0), (128, 255, 255, 255)]
    vote_counts = VoteCounts.from_labels(list(np.array(pixels, np.uint8).T[:, None]))
    assert vote_counts.compute_majority().tolist() == [[255, 128, 0, 128, 255]]
    assert vote_counts.compute_agreement_map().tolist() == [[191, 128, 64, 0, 191]]


@pytest.mark.parametrize(
    ("kappa", "word"),
    # The first three are from Sitnik et al. 2021; the rest are the edges of its Table 2.
    [(0.74, "substantial"), (0.3805, "fair"), (0.8829, "almost perfect"), (-0.01, "poor"), (0, "slight"),
     (0.2, "slight"), (0.21, "fair"), (0.41, "moderate"), (0.6, "moderate"), (0.8, "substantial"), (None, "undefined")],
)  # fmt: skip
def test_kappa_is_put_in_landis_and_kochs_words(kappa, word):
    assert describe_kappa(kappa) == word


@pytest.mark.parametrize("shapes", [[(2, 2)], [(2, 2), (2, 3)]])
def test_one_reader_or_unequal_frames_are_refused(shapes):
    with pytest.raises(FrozenReadError):
        VoteCounts.from_labels([np.zeros(shape, np.uint8) for shape in shapes])
