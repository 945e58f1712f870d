import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from frozenread.errors import FrozenReadError
from frozenread.tissue.estimators import ESTIMATORS
from frozenread.tissue.stains import StainProfile, estimate_stains, normalize_stains, recolor_to_target
from frozenread.tissue.white_point import estimate_brightest_color
from tests.support.stained import EOSIN, HAEMATOXYLIN, compute_angle_degrees, make_half_glass_amounts, render_stains

BEIGE = (218, 195, 182)
TARGET = StainProfile(((0.650, 0.704, 0.286), (0.072, 0.990, 0.105)), (1.5, 1.0))
white_points = st.tuples(*[st.integers(150, 255)] * 3)


def fit_profile(pixels):
    return estimate_stains(pixels, estimate_brightest_color(pixels))


@given(white_points, st.integers(0, 99))
def test_known_stains_are_recovered_in_order_under_any_white_point(white_point, seed):
    pixels = render_stains(make_half_glass_amounts(seed), white_point)
    assert tuple(estimate_brightest_color(pixels)) == white_point
    assert compute_angle_degrees(fit_profile(pixels).vectors, [HAEMATOXYLIN, EOSIN]).max() < 1.5


@given(white_points)
def test_glass_comes_out_white_under_any_white_point(white_point):
    assert (normalize_stains(render_stains(make_half_glass_amounts(), white_point), TARGET)[:, :128] == 255).all()


def test_the_same_section_from_two_laboratories_normalises_to_one_image():
    other = [np.array(v) / np.linalg.norm(v) for v in ([0.55, 0.72, 0.42], [0.25, 0.88, 0.40])]
    first, second = (
        render_stains(make_half_glass_amounts()),
        render_stains(make_half_glass_amounts() * [0.6, 1.3], BEIGE, other),
    )
    assert np.abs(first.astype(int) - second).mean() > 25
    assert np.abs(normalize_stains(first, TARGET).astype(int) - normalize_stains(second, TARGET)).mean() < 1


def test_amounts_are_scipys_non_negative_least_squares_for_any_color():
    pixels = np.random.default_rng(0).integers(1, 256, (20, 20, 3), np.uint8)
    vectors = np.array([HAEMATOXYLIN, EOSIN])
    amounts = np.array([nnls(vectors.T, -np.log(pixel / 255))[0] for pixel in pixels.reshape(-1, 3)])
    expected = 255 * np.exp(-amounts * TARGET.maxima @ np.array(TARGET.vectors))
    result = recolor_to_target(pixels, np.full(3, 255, np.float32), StainProfile(vectors, (1, 1)), TARGET)
    assert np.abs(result.reshape(-1, 3) - expected).max() < 0.6


def test_normalising_is_deterministic_and_leaves_its_input_alone():
    pixels = render_stains(make_half_glass_amounts(), BEIGE)
    pixels.flags.writeable = False
    assert np.array_equal(normalize_stains(pixels, TARGET), normalize_stains(pixels, TARGET))


@pytest.mark.parametrize("estimate", ESTIMATORS.values(), ids=ESTIMATORS)
@pytest.mark.parametrize(
    "pixels",
    [
        np.full((64, 64, 3), 255, np.uint8),
        np.zeros((64, 64, 3), np.uint8),
        render_stains(make_half_glass_amounts() * [0, 1]),
        render_stains(make_half_glass_amounts() * [1, 0]),
        render_stains(make_half_glass_amounts())[..., [1, 1, 1]],
        render_stains(make_half_glass_amounts(), vectors=(HAEMATOXYLIN, (0.27, 0.57, 0.78))),
        np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8),
    ],
    ids=["white", "black", "eosin alone", "haematoxylin alone", "grey", "DAB", "noise"],
)
def test_no_estimator_invents_a_stain(pixels, estimate):
    assert estimate(pixels, estimate_brightest_color(pixels)) is None
    with pytest.raises(FrozenReadError, match="H&E"):
        normalize_stains(pixels, TARGET, estimate)


@pytest.mark.parametrize("estimate", ESTIMATORS.values(), ids=ESTIMATORS)
@pytest.mark.parametrize("seed", range(3))
def test_dark_nuclei_are_haematoxylin_when_the_pale_stroma_absorbs_more_red(estimate, seed):
    nuclear, stromal = (np.array(v) / np.linalg.norm(v) for v in ([0.54, 0.78, 0.30], [0.60, 0.64, 0.48]))
    pixels = render_stains(make_half_glass_amounts(seed) * [1.5, 1], vectors=(nuclear, stromal))
    assert (
        compute_angle_degrees(estimate(pixels, estimate_brightest_color(pixels)).vectors, [nuclear, stromal]).max() < 3
    )


@pytest.mark.parametrize("estimate", ESTIMATORS.values(), ids=ESTIMATORS)
def test_dense_eosin_stays_eosin_when_it_is_darker_than_the_nuclei(estimate):
    pixels = render_stains(make_half_glass_amounts() * [0.7, 2.5])
    assert (
        compute_angle_degrees(estimate(pixels, estimate_brightest_color(pixels)).vectors, [HAEMATOXYLIN, EOSIN]).max()
        < 3
    )
