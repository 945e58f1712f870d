import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import to_rgb
from tests.support.images import compute_mean_difference, make_tissue


@given(bits=st.sampled_from([8, 10, 12, 14, 16]), dtype=st.sampled_from(["u2", ">u2", "i4", "u4", "i8", "f4", "f8"]))
def test_any_depth_in_any_container_gives_the_8_bit_pixels(bits, dtype):
    pixels = make_tissue()
    shifted, stretched = pixels.astype(int) << (bits - 8), np.rint(pixels / 255 * (2**bits - 1))
    assert np.array_equal(to_rgb(shifted.astype(dtype)), pixels)
    assert np.array_equal(to_rgb(stretched.astype(dtype)), pixels)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_every_16_bit_value_keeps_its_top_bits(bits):
    values = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    assert np.array_equal(to_rgb(values, bits)[..., 0], np.minimum(values >> (bits - 8), 255))


@pytest.mark.parametrize("gap", [4, 16, 64, 256, 257])
def test_a_deep_copy_of_an_underexposed_frame_is_not_brightened(gap):
    dark = make_tissue() // 6
    assert np.array_equal(to_rgb(dark.astype(np.uint16) * gap), dark)


def test_a_white_scale_bar_does_not_darken_a_12_bit_frame():
    pixels = make_tissue()
    deep = pixels.astype(np.uint16) * 16 + np.random.default_rng(0).integers(0, 16, pixels.shape, np.uint16)
    deep[90:95, 10:60], pixels[90:95, 10:60] = 65535, 255
    assert np.array_equal(to_rgb(deep), pixels)


@pytest.mark.parametrize("white", [1, 255])
def test_floats_that_overshoot_are_clipped_and_gaps_become_glass(white):
    pixels = make_tissue()
    floats = pixels * np.float32(white / 255)
    floats[:20], floats[20], floats[21], floats[22] = 1.2 * white, np.nan, np.inf, -0.1
    pixels[:22], pixels[22] = 255, 0
    assert np.array_equal(to_rgb(floats), pixels)


@pytest.mark.parametrize("dtype", ["?", "u2", "i2", "f2", "f4"])
def test_black_stays_black(dtype):
    assert not to_rgb(np.zeros((5, 7), dtype)).any()


def test_transparency_is_composited_on_white_as_pillow_does():
    rgba = np.random.default_rng(0).integers(0, 256, (40, 50, 4), np.uint8)
    expected = Image.alpha_composite(Image.new("RGBA", (50, 40), "white"), Image.fromarray(rgba)).convert("RGB")
    assert compute_mean_difference(to_rgb(rgba), np.asarray(expected)) < 0.1


@pytest.mark.parametrize("alpha", [0, 128, 255])
def test_an_unused_alpha_channel_is_ignored(alpha):
    pixels = make_tissue()
    assert np.array_equal(to_rgb(np.dstack([pixels, np.full(pixels.shape[:2], alpha, np.uint8)])), pixels)


@pytest.mark.parametrize("shape", [(5,), (5, 5, 7), (2, 5, 5, 3), (0, 5, 3)])
def test_an_array_that_is_no_image_is_refused(shape):
    with pytest.raises(FrozenReadError, match="not a grey or RGB picture"):
        to_rgb(np.zeros(shape))
