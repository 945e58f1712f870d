"""The gate on the practice frame, perturbed in known regions, and on things that are not H&E."""

import itertools

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import perturbations
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.frames.formats.loader import load_frame
from frozenread.frames.practice import load_practice_frame
from frozenread.frames.resampling import resize_image, resize_mask, scale_shape
from frozenread.labels.raster import CANCER
from frozenread.tissue.quality.assessment import assess_quality
from frozenread.tissue.quality.faults import Fault
from frozenread.tissue.white_point import estimate_brightest_color
from tests.support.microscope import chart
from tests.support.stained import make_stain_amounts, render_stains

UM_PER_PX = 1.3
SHAPE = (400, 532)
SECTION = resize_image(load_practice_frame().pixels, SHAPE)
LIVER = np.ascontiguousarray(SECTION[:, 60:220])
LEFT, RIGHT = np.s_[:, 60:220], np.s_[:, 310:]
HAEMATOXYLIN, EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.07, 0.99, 0.11])  # Ruifrok and Johnston 2001
INKS = {
    "black": (15, 15, 15),
    "brownish": (35, 15, 20),
    "green": (20, 120, 70),
    "blue": (20, 50, 170),
    "yellow": (230, 200, 30),
}


def assess_pixels(pixels, um_per_px=UM_PER_PX):
    """Return the assessment, with masks of the shape of `pixels`."""
    pixels = np.ascontiguousarray(pixels)
    return assess_quality(pixels, um_per_px, estimate_brightest_color(pixels), pixels.shape[:2])


def get_main_fault(quality):
    return next(iter(quality.faults), None)


def make_flat_image(color, noise=0.0):
    return perturbations.add_sensor_noise(np.full((*SHAPE, 3), color, np.float32), noise)


def make_single_stain_image(vector):
    amount = -np.log(SECTION[:, 60:, 1:2] / 255)
    return perturbations.add_sensor_noise(245 * np.exp(-amount * np.array(vector)))


def resize_to_model_scale(frame):
    return resize_image(frame.pixels, scale_shape(frame.shape, frame.um_per_px / UM_PER_PX))


@pytest.mark.parametrize(
    "pixels",
    [
        SECTION,
        perturbations.apply_gain(SECTION, perturbations.HALOGEN),
        perturbations.apply_gain(SECTION, 0.35),
        perturbations.simulate_camera(SECTION, UM_PER_PX),
        perturbations.simulate_camera(255 * (SECTION / np.float32(255)) ** 0.4, UM_PER_PX),
        perturbations.simulate_camera(255 * (SECTION / np.float32(255)) ** 1.6, UM_PER_PX),
        perturbations.simulate_camera(SECTION[:, 280:], UM_PER_PX),
        np.minimum(LIVER, np.uint8([215, 150, 200])),
    ],
    ids=["as drawn", "halogen", "dim", "camera", "pale", "thick", "all tumour", "no glass"],
)
def test_a_usable_frame_passes_with_no_hatching(pixels):
    quality = assess_pixels(pixels)
    assert get_main_fault(quality) is None
    assert not quality.unassessed.any()
    assert quality.tissue[:, 60:].mean() > 0.9


def test_nuclei_that_a_camera_has_saturated_to_violet_are_still_nuclei():
    violet, magenta = np.array([0.30, 0.94, 0.15]), np.array([0.12, 0.98, 0.10])
    assert get_main_fault(assess_pixels(render_stains(make_stain_amounts(), vectors=(violet, magenta)))) is None
    assert not assess_pixels(render_stains(make_stain_amounts(), vectors=(violet[::-1], magenta))).readable


def make_single_pink_pixel():
    pixels = make_flat_image(255)
    pixels[200, 200] = (230, 120, 180)
    return pixels


@pytest.mark.parametrize(
    ("pixels", "fault"),
    [
        (make_flat_image(255), Fault.ALL_WHITE),
        (make_single_pink_pixel(), Fault.ALL_WHITE),
        (make_flat_image(235, noise=3), Fault.NO_TISSUE),
        (make_flat_image((230, 150, 200), noise=2), Fault.NO_TISSUE),
        (perturbations.simulate_camera(make_flat_image(255), UM_PER_PX), Fault.NO_TISSUE),
        (perturbations.apply_field_stop(make_flat_image(230), 0.6), Fault.NO_TISSUE),
        (make_flat_image(0), Fault.DARK),
        (make_flat_image(6, noise=4), Fault.DARK),
        (perturbations.apply_gain(SECTION, 0.12), Fault.DARK),
        (make_single_stain_image([1, 1, 1]), Fault.GRAY),
        (perturbations.apply_gain(make_single_stain_image([1, 1, 1]), perturbations.HALOGEN), Fault.GRAY),
        (make_single_stain_image(EOSIN), Fault.NO_NUCLEI),
        (make_single_stain_image([0.22, 0.80, 0.56]), Fault.SWAPPED),
        (SECTION[..., ::-1], Fault.SWAPPED),
        (LIVER[..., ::-1], Fault.SWAPPED),
        (skimage.data.immunohistochemistry(), Fault.NOT_H_AND_E),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_frame_with_nothing_to_read_is_declined_for_its_own_reason(pixels, fault):
    quality = assess_pixels(pixels)
    assert (get_main_fault(quality), quality.readable) == (fault, False)
    assert quality.unassessed.all()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[1:])
def test_every_other_order_of_channels_is_declined(order):
    assert not assess_pixels(SECTION[..., order]).readable


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee", "rocket", "retina", "colorwheel", "logo"])
def test_a_photograph_is_declined(name):
    assert not assess_pixels(getattr(skimage.data, name)()[..., :3]).readable


@pytest.mark.parametrize("square", [2, 8, 32, 200])
@pytest.mark.parametrize(
    "colors", [((255, 0, 0), (0, 0, 255)), ((0, 0, 0), (255, 255, 255)), ((235, 150, 200), (80, 40, 140))]
)
def test_a_chequered_chart_cannot_be_negative(square, colors):
    assert get_main_fault(assess_pixels(np.uint8(colors)[(np.indices(SHAPE) // square).sum(axis=0) % 2]))


def test_a_red_and_blue_chart_is_declined():
    assert not assess_pixels(chart()).readable


@given(st.tuples(*[st.integers(0, 255)] * 3), st.floats(1, 90), st.sampled_from([0.4, 1, 2.6, 10]))
def test_noise_of_any_color_and_grain_cannot_be_negative(color, spread, grain):
    noise = np.random.default_rng(1).normal(color, spread, (*scale_shape((160, 160), 1 / grain), 3))
    assert get_main_fault(assess_pixels(resize_image(noise.clip(0, 255).astype(np.uint8), (160, 160))))


def test_tissue_with_its_pixels_shuffled_cannot_be_negative():
    assert get_main_fault(
        assess_pixels(np.random.default_rng(0).permutation(SECTION[:, 60:].reshape(-1, 3)).reshape(400, -1, 3))
    )


def test_a_counterstain_alone_cannot_be_negative():
    assert get_main_fault(assess_pixels(make_single_stain_image(HAEMATOXYLIN))) == Fault.NO_EOSIN


PERTURBED = [
    (perturbations.apply_defocus(SECTION, 4), Fault.DEFOCUS),
    (perturbations.apply_defocus(SECTION, 12), Fault.DEFOCUS),
    *((perturbations.apply_motion_blur(SECTION, 22, degrees), Fault.MOTION) for degrees in (0, 22, 45, 90, 150)),
    (perturbations.apply_gain(SECTION, 2.2), Fault.BRIGHT),
]


@pytest.mark.parametrize(("perturbed", "fault"), PERTURBED, ids=lambda value: getattr(value, "name", ""))
def test_a_perturbed_frame_names_its_fault(perturbed, fault):
    quality = assess_pixels(perturbed)
    assert get_main_fault(quality) == fault
    assert quality.unassessed[:, 60:].mean() > 0.9


@pytest.mark.parametrize(
    ("perturbed", "fault"),
    [
        *PERTURBED,
        (perturbations.apply_gain(SECTION, 0.13), Fault.DARK),
        (cv2.cvtColor(SECTION[..., 1], cv2.COLOR_GRAY2RGB), Fault.GRAY),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_perturbed_half_is_hatched_and_the_good_half_is_still_read(perturbed, fault):
    quality = assess_pixels(np.hstack([SECTION[:, :266], perturbed[:, 266:]]))
    assert (get_main_fault(quality), quality.readable) == (fault, True)
    assert quality.unassessed[RIGHT].mean() > 0.85
    assert not quality.unassessed[LEFT].any()


def test_a_slightly_soft_frame_is_read_but_cannot_be_negative():
    quality = assess_pixels(perturbations.apply_defocus(SECTION, 2.3 / UM_PER_PX))
    assert (get_main_fault(quality), quality.readable) == (Fault.SOFT, True)
    assert quality.unassessed.mean() < 0.1


@pytest.mark.parametrize("depth", [0.5, 1], ids=["pale", "as drawn"])
@pytest.mark.parametrize("light", [0.45, 0.3, 0.22, 0.15, 0.1])
def test_tumour_in_shade_is_not_ruled_out_or_taken_for_the_surround(light, depth):
    pixels = np.float32(SECTION)
    pixels[:, 266:] = light * 255 * (pixels[:, 266:] / 255) ** depth
    quality = assess_pixels(perturbations.simulate_camera(pixels, UM_PER_PX))
    assert get_main_fault(quality)
    assert quality.readable
    assert quality.never_cancer[RIGHT].mean() < 0.01
    assert not quality.unassessed[LEFT].any()


def test_moderate_shade_is_named_and_still_read():
    quality = assess_pixels(perturbations.apply_gain(SECTION, np.where(np.arange(SHAPE[1]) < 266, 1, 0.42)[:, None]))
    assert get_main_fault(quality) == Fault.UNEVEN
    assert not quality.unassessed[RIGHT].any()


def test_a_noisy_camera_does_not_make_blur_look_sharp():
    assert get_main_fault(
        assess_pixels(perturbations.add_sensor_noise(0.4 * cv2.GaussianBlur(SECTION, (0, 0), 5), noise=6))
    )


def test_a_small_bad_patch_is_hatched_and_rules_out_a_negative():
    pixels = SECTION.copy()
    pixels[140:260, 80:200] = perturbations.apply_defocus(SECTION, 5)[140:260, 80:200]
    quality = assess_pixels(pixels)
    assert quality.unassessed[170:230, 110:170].all()
    assert quality.faults == (Fault.DEFOCUS,)


def test_a_patch_that_could_hide_a_metastasis_blocks_a_negative_however_wide_the_frame():
    pixels = np.tile(LIVER, (4, 10, 1))
    pixels[600:950, 600:950] = perturbations.apply_defocus(pixels[600:950, 600:950], 5)
    quality = assess_pixels(pixels)
    assert quality.unassessed.mean() < 0.06
    assert get_main_fault(quality) == Fault.DEFOCUS


def test_tissue_burnt_out_by_glare_is_hatched_and_not_taken_for_glass():
    quality = assess_pixels(
        perturbations.apply_gain(
            SECTION, 1 + 4 * np.exp(-((perturbations.compute_radial_distance(SECTION) / 0.35) ** 2))
        )
    )
    assert get_main_fault(quality) == Fault.BRIGHT
    assert quality.unassessed[170:230, 236:296].all()


@pytest.mark.parametrize("degrees", [0, 20, 52, 90, 128])
@pytest.mark.parametrize("width_um", [30, 60, 110])
def test_a_fold_is_hatched_and_the_tissue_away_from_it_is_not(width_um, degrees):
    pixels, fold = perturbations.add_fold(np.tile(LIVER, (1, 3, 1)), width_um / UM_PER_PX, degrees)
    unassessed = assess_pixels(pixels).unassessed
    assert unassessed[fold].mean() > 0.8
    assert not unassessed[cv2.distanceTransform((~fold).view(np.uint8), cv2.DIST_L2, 3) > 30].any()


@pytest.mark.parametrize("gain", [(0.95, 0.35, 0.45), (0.6, 0.6, 0.55)], ids=["blood", "ink in a cleft"])
def test_a_dense_band_of_another_hue_is_not_a_fold(gain):
    pixels = np.tile(LIVER, (1, 3, 1))
    pixels[180:215] = pixels[180:215] * gain
    assert Fault.FOLD not in assess_pixels(pixels).faults


def test_a_straight_cord_of_tumour_is_not_a_fold():
    pixels = np.tile(LIVER, (1, 3, 1))
    pixels[180:215] = np.tile(SECTION[150:185, 255:295], (1, 12, 1))
    assert not assess_pixels(pixels).unassessed.any()


@pytest.mark.parametrize("white_point", [1.0, perturbations.HALOGEN], ids=["white", "halogen"])
@pytest.mark.parametrize("color", INKS)
def test_margin_ink_is_never_cancer_and_the_tumour_beside_it_is_read(color, white_point):
    pixels = SECTION[:, 228:].copy()
    pixels[:, :60], pixels[:, 60:76] = 242, INKS[color]
    quality = assess_pixels(perturbations.apply_gain(pixels, white_point))
    assert quality.never_cancer[:, 60:76].all()
    assert not quality.never_cancer[:, 80:].any()
    assert not quality.unassessed.any()
    assert get_main_fault(quality) is None


def test_dirt_on_the_tissue_is_hatched_and_not_taken_for_ink():
    quality = assess_pixels(cv2.circle(SECTION.copy(), (400, 200), 25, INKS["black"], cv2.FILLED))
    assert quality.unassessed[190:210, 390:410].all()
    assert not quality.never_cancer[RIGHT].any()


@pytest.mark.parametrize("black", [0, 10, 25])
@pytest.mark.parametrize("radius", [0.45, 0.6, 0.85])
def test_the_black_surround_of_an_eyepiece_is_ignored(radius, black):
    quality = assess_pixels(
        perturbations.apply_field_stop(perturbations.simulate_camera(SECTION, UM_PER_PX), radius, black)
    )
    from_middle = perturbations.compute_radial_distance(SECTION)[..., 0]
    assert get_main_fault(quality) is None
    assert not quality.unassessed.any()
    assert quality.never_cancer[from_middle > radius + 0.02].all()
    assert not quality.tissue[from_middle > radius + 0.02].any()
    assert quality.tissue[from_middle < 0.4].mean() > 0.97


def test_glass_under_uneven_light_is_neither_tissue_nor_hatched():
    pixels = SECTION.copy()
    pixels[:, :266] = 242
    quality = assess_pixels(perturbations.simulate_camera(pixels, UM_PER_PX))
    assert quality.never_cancer[:, :250].all()
    assert not (quality.tissue | quality.unassessed)[:, :250].any()
    assert get_main_fault(quality) is None


def test_a_scrap_of_tissue_is_read_but_cannot_be_negative():
    pixels = make_flat_image(242, noise=1)
    pixels[150:190, 260:300] = SECTION[150:190, 260:300]
    quality = assess_pixels(pixels)
    assert (get_main_fault(quality), quality.readable) == (Fault.LITTLE_TISSUE, True)


@pytest.mark.parametrize("um_per_px", [0.5, 0.9, 2.0])
def test_a_model_of_another_scale_gets_the_same_answers(um_per_px):
    pixels = resize_image(load_practice_frame().pixels, scale_shape((1037, 1388), 0.5 / um_per_px))
    assert get_main_fault(assess_pixels(pixels, um_per_px)) is None
    assert get_main_fault(assess_pixels(perturbations.apply_defocus(pixels, 5 / um_per_px), um_per_px)) == Fault.DEFOCUS


@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 440), st.integers(1, 30))
def test_any_size_gives_masks_on_the_grid_that_agree_with_each_other(height, width, left, rows):
    pixels = np.ascontiguousarray(SECTION[:height, left : left + width])
    quality = assess_quality(pixels, UM_PER_PX, estimate_brightest_color(pixels), (rows, 7))
    assert quality.tissue.shape == quality.unassessed.shape == quality.never_cancer.shape == (rows, 7)
    assert not (quality.never_cancer & (quality.tissue | quality.unassessed)).any()
    assert quality.readable or get_main_fault(quality)


def test_real_frozen_sections_pass_as_scanned_and_through_a_camera(data):
    paths = sorted((data / "nuclei").glob("*.jpg"))
    assert paths
    for path in paths:
        pixels = resize_to_model_scale(load_frame(path, 0.5))
        for quality in assess_pixels(pixels), assess_pixels(perturbations.simulate_camera(pixels, UM_PER_PX)):
            assert get_main_fault(quality) is None
            assert quality.unassessed.mean() < 0.02
        assert not assess_pixels(pixels[..., ::-1]).readable


def test_real_validation_frames_pass_and_their_cancer_is_not_ruled_out(data):
    samples = select_split(open_dataset(data / "cancer.csv"), "val")
    passed = cancer_cells = lost = 0
    for sample in samples:
        frame, labels = sample.load()
        quality = assess_pixels(resize_to_model_scale(frame))
        cancer = resize_mask(labels == CANCER, quality.tissue.shape)
        passed += get_main_fault(quality) is None
        cancer_cells += cancer.sum()
        lost += (cancer & (quality.unassessed | quality.never_cancer)).sum()
    assert passed >= 0.98 * len(samples)
    assert lost < 0.01 * cancer_cells


@pytest.mark.parametrize("number", [4, 5])
def test_a_real_immunostain_through_a_microscope_camera_is_declined(data, number):
    frame = load_frame(data / "ebhi" / f"normal-GT2100256-1-400-00{number}.jpg", 1.15)
    assert get_main_fault(assess_pixels(resize_to_model_scale(frame))) == Fault.NOT_H_AND_E


def test_a_real_inked_margin_is_a_landmark_or_hatched_where_it_is_wide(data):
    pixels = resize_to_model_scale(load_frame(data / "bach" / "benign-033.jpg", 0.84))
    quality = assess_pixels(pixels)
    assert quality.readable and set(quality.faults) == set(quality.regions)
    assert (quality.never_cancer | quality.unassessed)[pixels.max(axis=2) < 40].mean() > 0.7


@pytest.mark.parametrize("nuclei_resolved", [True, False])
def test_missing_nuclear_color_stops_the_reading_only_if_nuclei_are_resolved(nuclei_resolved):
    pixels = make_single_stain_image(EOSIN)
    white_point = estimate_brightest_color(pixels)
    quality = assess_quality(pixels, UM_PER_PX, white_point, pixels.shape[:2], nuclei_resolved=nuclei_resolved)
    assert Fault.NO_NUCLEI in quality.faults
    assert quality.readable != nuclei_resolved
    assert quality.unassessed.all() == nuclei_resolved
