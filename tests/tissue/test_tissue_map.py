import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from benchmarks import perturbations
from benchmarks.nuclei import compute_dice, load_monuseg, segment_by_otsu, segment_nuclei
from frozenread.errors import FrozenReadError
from frozenread.frames.resampling import resize_mask
from frozenread.tissue.nuclei import compute_object_threshold, find_inflection_points
from frozenread.tissue.tissue_map import map_tissue
from tests.support.stained import make_nuclei_image, render_stains


@pytest.mark.parametrize("um_per_px", [0.25, 0.42, 0.84, 1.3])
@pytest.mark.parametrize("white_point", [(255, 255, 255), (218, 195, 182)])
def test_nuclei_are_found_at_any_pixel_size_under_any_white_point(um_per_px, white_point):
    pixels, nuclei = make_nuclei_image([[12, 25, None]], um_per_px, block_um=100, white_point=white_point)
    pixels.flags.writeable = False
    predicted = resize_mask(map_tissue(pixels, um_per_px).nuclei, nuclei.shape)
    assert predicted[nuclei].mean() > 0.95
    assert np.percentile(distance_transform_edt(~nuclei, um_per_px)[predicted], 99) < 1.5


def test_small_components_under_ten_square_microns_and_threads_are_not_nuclei():
    pixels, nuclei = make_nuclei_image([[12, 0, None]], block_um=100)
    color = np.median(pixels[nuclei], axis=0).tolist()
    cv2.circle(pixels, (250, 50), 2, color, cv2.FILLED)  # 3 µm²
    cv2.circle(pixels, (300, 50), 5, color, cv2.FILLED)  # 20 µm²
    pixels[150:152, 230:370] = color
    predicted = map_tissue(pixels, 0.5).nuclei
    assert (predicted[50, 250], predicted[50, 300], predicted[140:160, 220:380].any()) == (False, True, False)


def test_stroma_alone_has_no_nuclei():
    assert not map_tissue(make_nuclei_image([[0, None]], block_um=100)[0], 0.5).nuclei.any()


def test_an_eyepieces_surround_is_neither_tissue_nor_nuclei():
    pixels, nuclei = make_nuclei_image([[12, 12], [12, None]], 1, block_um=250)
    tissue = map_tissue(perturbations.apply_field_stop(pixels, 0.6), 1)
    distance = perturbations.compute_radial_distance(pixels)[..., 0]
    assert tissue.glass[distance > 0.62].all() and not tissue.nuclei[distance > 0.62].any()
    assert compute_dice(tissue.nuclei[distance < 0.55], nuclei[distance < 0.55]) > 0.85


def test_the_selected_threshold_gives_whole_objects_and_not_merged_tissue():
    levels = np.full((200, 200), 150, np.uint8)
    for y in range(10, 200, 20):
        levels[y, :] = 110
        for x in range(10, 200, 20):
            cv2.circle(levels, (x, y), 7, 80, cv2.FILLED)
            cv2.circle(levels, (x, y), 3, 30, cv2.FILLED)
    assert 80 <= compute_object_threshold(levels, 0.5, 20, 200) < 110


def test_the_curve_of_means_has_an_inflection_at_the_second_mode():
    random = np.random.default_rng(0)
    levels = np.concatenate([random.normal(60, 15, 50_000), random.normal(170, 15, 50_000)]).clip(0, 255)
    assert any(155 < level < 175 for level in find_inflection_points(levels.astype(np.uint8)[None]))


def test_density_is_the_fraction_that_nuclei_cover():
    density = map_tissue(make_nuclei_image([[10, 25, 0, None]], block_um=200)[0], 0.5).density()
    assert density.shape == (50, 200)
    radii_um = np.sqrt(density[25, 25::50] / np.pi) * [10, 25, 1, 1]
    assert radii_um == pytest.approx([3.5, 3.5, 0, 0], abs=0.7)


@pytest.mark.parametrize("method", ["gate", "gabor"])
@pytest.mark.parametrize("white_point", [(255, 255, 255), (218, 195, 182)])
def test_glass_is_found(method, white_point):
    glass = map_tissue(make_nuclei_image([[12, None]], 1, white_point=white_point)[0], 1, method).glass
    assert not glass[:, :210].any() and glass[:, 230:].all()


@pytest.mark.parametrize("method", ["gate", "gabor"])
def test_the_palest_tissue_of_a_frame_without_glass_is_not_glass(method):
    assert map_tissue(make_nuclei_image([[12, 25]], 1)[0], 1, method).glass.mean() < 0.02


def test_gabor_filters_do_not_take_smooth_pink_for_glass():
    assert not map_tissue(render_stains(np.full((80, 80, 2), (0, 0.5))), 1, "gabor").glass.any()


def test_a_highlight_above_the_white_point_does_not_hide_glass_from_the_gabor_filters():
    pixels = make_nuclei_image([[12, None]], 1, white_point=(210, 210, 215))[0]
    pixels[-8:, -8:] = 240
    glass = map_tissue(pixels, 1, "gabor").glass
    assert glass[:, 230:].all()
    assert not glass[:, :210].any()


def test_a_coarse_or_vast_frame_is_refused_before_any_work():
    vast = np.broadcast_to(np.uint8(200), (30_000, 30_000, 3))
    with pytest.raises(FrozenReadError, match="higher power"):
        map_tissue(vast, 8)
    with pytest.raises(FrozenReadError, match="400 mm²"):
        map_tissue(vast, 1)


def test_the_experts_nuclei_are_matched_better_than_by_otsu(data):
    frames = load_monuseg(data)
    predicted, otsu = (
        np.mean([compute_dice(find(pixels), truth) for pixels, truth in frames])
        for find in (segment_nuclei, segment_by_otsu)
    )
    assert predicted >= 0.70 and predicted > otsu
