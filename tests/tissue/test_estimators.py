import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import wiener
from sklearn.cluster import KMeans

from frozenread.tissue import estimators
from frozenread.tissue.estimators import estimate_scan
from frozenread.tissue.nuclei import TARGET
from frozenread.tissue.stains import normalize_stains
from frozenread.tissue.white_point import estimate_brightest_color
from tests.support.stained import EOSIN, HAEMATOXYLIN, compute_angle_degrees, make_half_glass_amounts, render_stains


def fit_profile(pixels):
    return estimate_scan(pixels, estimate_brightest_color(pixels))


@given(st.tuples(*[st.integers(150, 255)] * 3), st.integers(0, 99))
def test_pure_stains_are_recovered_in_order_under_any_white_point(white_point, seed):
    assert (
        compute_angle_degrees(
            fit_profile(render_stains(make_half_glass_amounts(seed), white_point)).vectors, [HAEMATOXYLIN, EOSIN]
        ).max()
        < 1
    )


def test_the_vectors_are_the_colors_of_nuclei_and_stroma_and_not_the_extreme_hues():
    mixture = np.array([[1, 0.3], [0.2, 1]])
    amounts = make_half_glass_amounts() @ mixture
    amounts[:8, 128:], amounts[-8:, 128:] = (1.3, 0), (0, 0.7)
    colors = mixture @ [HAEMATOXYLIN, EOSIN]
    colors /= np.linalg.norm(colors, axis=1, keepdims=True)
    assert compute_angle_degrees(colors, [HAEMATOXYLIN, EOSIN]).min() > 4
    assert compute_angle_degrees(fit_profile(render_stains(amounts)).vectors, colors).max() < 1


def test_the_same_section_from_two_laboratories_normalises_to_one_image():
    other = [np.array(v) / np.linalg.norm(v) for v in ([0.55, 0.72, 0.42], [0.25, 0.88, 0.40])]
    images = (
        render_stains(make_half_glass_amounts()),
        render_stains(make_half_glass_amounts() * [0.6, 1.3], (218, 195, 182), other),
    )
    first, second = (normalize_stains(pixels, TARGET, estimate_scan).astype(int) for pixels in images)
    assert np.abs(first - second).mean() < 1
    assert (second[:, :128] == 255).all()


def test_the_sampled_wiener_filter_is_scipys():
    image = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    indices = np.arange(30 * 40).reshape(30, 40)[1:-1, 1:-1].ravel()
    neighbours = estimators._gather_neighbourhoods(image, indices)[:, 0].reshape(9, -1).astype(float)
    expected = wiener(image[..., 0].astype(float), 3, noise=neighbours.var(axis=0).mean())[1:-1, 1:-1]
    assert estimators._apply_wiener_filter(image[..., 0].ravel()[indices], neighbours) == pytest.approx(
        expected.ravel()
    )


def test_the_higher_cluster_is_that_of_k_means():
    random = np.random.default_rng(0)
    values = np.concatenate([random.normal(0, 1, 1500), random.normal(3, 0.7, 500)])
    clustering = KMeans(2, n_init=1, tol=0, random_state=0).fit(values[:, None])
    assert (
        np.mean(estimators._find_upper_cluster(values) == (clustering.labels_ == clustering.cluster_centers_.argmax()))
        > 0.99
    )
