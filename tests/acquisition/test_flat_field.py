import cv2
import numpy as np
import pytest

from frozenread.acquisition.flat_field import correct_flat_field, measure_illumination
from frozenread.errors import FrozenReadError
from frozenread.frames.practice import load_practice_frame
from tests.support.microscope import under_white_point, with_noise

SHAPE = (480, 640)
GLASS = np.full((*SHAPE, 3), 250, np.uint8)


@pytest.fixture(scope="module")
def tissue():
    return load_practice_frame().pixels[: SHAPE[0], 300 : 300 + SHAPE[1]]


@pytest.mark.parametrize("white_point", [(0.95, 0.85, 0.7), (0.7, 0.85, 0.95), (0.95, 0.95, 0.95), (0.95, 0.75, 0.45)])
def test_a_blank_field_undoes_white_point_color_and_vignetting(tissue, white_point):
    illumination = measure_illumination(with_noise(under_white_point(GLASS, white_point), 0))
    observed = under_white_point(tissue, white_point)
    assert np.abs(observed - 0.95 * tissue).mean() > 15
    error = np.abs(correct_flat_field(observed, illumination) - 0.95 * tissue)
    assert error.mean() < 1.5
    assert np.percentile(error, 99.9) < 7


def test_an_eyepiece_surround_stays_black_and_leaves_no_bright_rim(tissue):
    illumination = measure_illumination(with_noise(under_white_point(GLASS, eyepiece=True), 0))
    inside = under_white_point(GLASS, eyepiece=True)[..., 0] > 50
    flat = correct_flat_field(under_white_point(tissue, eyepiece=True), illumination)
    assert flat[~inside].max() < 15
    assert np.abs(flat - 0.95 * tissue)[inside].max() < 8


def test_dust_on_the_blank_does_not_affect_later_frames():
    dusty = cv2.circle(under_white_point(GLASS), (200, 200), 6, (60, 60, 60), -1)
    flat = correct_flat_field(under_white_point(GLASS), measure_illumination(dusty))
    assert np.ptp(flat[180:220, 180:220]) <= 4


def test_clipped_pixels_stay_clipped_for_the_gate_to_see():
    illumination = measure_illumination(under_white_point(GLASS))
    assert correct_flat_field(np.full_like(GLASS, 255), illumination).min() == 255


@pytest.mark.parametrize(
    ("blank", "cause"),
    [
        (np.full_like(GLASS, 40), "too dark"),
        (np.full_like(GLASS, 255), "over-exposed"),
        (np.full_like(GLASS, (225, 160, 205)), "not blank"),
        (cv2.circle(np.zeros_like(GLASS), (320, 240), 110, (220, 220, 220), -1), "Too little"),
    ],
)
def test_a_bad_blank_is_refused_with_its_cause(blank, cause):
    with pytest.raises(FrozenReadError, match=cause):
        measure_illumination(blank)


def test_tissue_in_a_corner_is_no_blank(tissue):
    blank = GLASS.copy()
    blank[:150, :200] = tissue[:150, :200]
    with pytest.raises(FrozenReadError, match="not blank"):
        measure_illumination(under_white_point(blank))


def test_real_tissue_is_never_taken_for_a_blank(data):
    for source in ("liver", "ebhi", "lung"):
        paths = sorted(path for path in (data / source).rglob("*.jpg") if "mask" not in str(path))[::25]
        assert paths
        for path in paths:
            with pytest.raises(FrozenReadError):
                measure_illumination(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))
