import cv2
import pytest

from benchmarks import perturbations
from frozenread import Frame, Reader
from frozenread.frames.practice import load_practice_frame
from frozenread.tissue.white_point import estimate_brightest_color, estimate_white_point

BEIGE = perturbations.simulate_camera(load_practice_frame().pixels[200:800, :520], 0.5)
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


def add_scale_bar(pixels):
    cv2.rectangle(pixels, (330, 530), (510, 590), WHITE, cv2.FILLED)
    cv2.rectangle(pixels, (345, 572), (495, 578), BLACK, cv2.FILLED)
    cv2.putText(pixels, "75 um", (370, 560), cv2.FONT_HERSHEY_SIMPLEX, 0.8, BLACK, 2)


def add_footer(pixels):
    pixels[-40:] = 255
    cv2.putText(pixels, "20x  1/50 s", (10, 588), cv2.FONT_HERSHEY_SIMPLEX, 0.6, BLACK, 1)


def add_hot_pixels(pixels):
    pixels[::97, ::89] = 255


@pytest.mark.parametrize("add_overlay", [add_scale_bar, add_footer, add_hot_pixels])
def test_white_burnt_into_a_beige_jpeg_is_not_the_white_point(add_overlay):
    pixels = BEIGE.copy()
    add_overlay(pixels)
    pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR)
    assert estimate_white_point(pixels) == pytest.approx(estimate_brightest_color(BEIGE), abs=6)
    prediction = Reader().read(Frame(pixels, 0.5)).prediction
    assert not prediction.reasons
    assert not prediction.unassessed.any()


def test_white_glass_in_a_lumen_or_over_much_of_the_frame_is_the_white_point():
    lumen, half = cv2.circle(BEIGE.copy(), (300, 300), 60, WHITE, cv2.FILLED), BEIGE.copy()
    half[:, :260] = 255
    assert (estimate_white_point(lumen) == 255).all()
    assert (estimate_white_point(half) == 255).all()
