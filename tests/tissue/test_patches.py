import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frozenread.errors import FrozenReadError
from frozenread.tissue.patches import (
    Outcome,
    PatchRule,
    compute_patch_coverage,
    cut_patch,
    make_patch_grid,
    select_patches,
)
from frozenread.tissue.tissue_map import TissueMap, map_tissue
from tests.support.stained import make_nuclei_image

RULE = PatchRule()
shapes = st.tuples(st.integers(20, 900), st.integers(20, 900))


def select_from_image(pixels, um_per_px, rule=RULE):
    return select_patches(map_tissue(pixels, um_per_px, rule.glass), rule)


def select_from_blocks(*fractions):
    """Abutting 100 px patches, each with exact percentages of (nuclei, glass)."""
    rows = np.arange(100)[:, None].repeat(100, axis=1)
    nuclei, glass = np.hstack([rows < n for n, _ in fractions]), np.hstack([rows >= 100 - g for _, g in fractions])
    selection = select_patches(TissueMap(nuclei, glass, 1, glass.shape, 1), PatchRule(100, overlap=0))
    return selection.outcome, [index for index, patch in enumerate(selection.patches) if patch.selected]


def test_a_bach_frame_gets_500_px_patches_every_250_px_and_one_more_at_each_edge():
    lefts, tops, size = make_patch_grid((1536, 2048), 0.42, RULE)
    assert (lefts, tops, size) == ([*range(0, 1501, 250), 1548], [*range(0, 1001, 250), 1036], 500)


def test_the_rule_is_at_least_15_percent_nuclei_and_at_most_40_percent_glass():
    assert select_from_blocks((15, 40), (14, 0), (50, 41), (60, 0)) == (Outcome.RULE, [0, 3])


def test_with_no_patch_passing_the_densest_that_pass_the_glass_rule_are_selected():
    assert select_from_blocks((2, 0), (50, 41), (9, 40), (5, 0), (14, 0), (1, 0)) == (Outcome.DENSEST, [2, 4])


def test_a_sliver_of_tissue_still_gets_a_patch():
    assert select_from_blocks((0, 100), (0, 95), (0, 90)) == (Outcome.MOSTLY_GLASS, [2])


@given(shapes, st.sampled_from([0.5, 0.84, 3.3]), st.integers(0, 9))
def test_patches_cover_the_frame_from_inside_and_count_their_own_pixels(shape, um_per_px, seed):
    nuclei, glass = np.random.default_rng(seed).random((2, *shape), np.float32) < 0.15
    selection = select_patches(TissueMap(nuclei, glass, um_per_px, shape, um_per_px), RULE)
    assert compute_patch_coverage(selection.patches, shape, shape).all()
    for patch in selection.patches[:: 1 + len(selection.patches) // 5]:
        square = np.s_[patch.y : patch.y + patch.size, patch.x : patch.x + patch.size]
        assert nuclei[square].shape == (patch.size, patch.size)
        assert (patch.nuclei, patch.glass) == pytest.approx((nuclei[square].mean(), glass[square].mean()))


@pytest.mark.parametrize("um_per_px", [0.3, 0.42, 1.05])
def test_the_same_tissue_is_chosen_at_any_pixel_size(um_per_px):
    selection = select_from_image(make_nuclei_image([[None, 12, 42]], um_per_px)[0], um_per_px)
    assert [round(patch.x * um_per_px) for patch in selection.selected] == [210, 315]
    assert np.sqrt(selection.selected[0].nuclei / np.pi) * 12 == pytest.approx(3.5, abs=0.7)


@pytest.mark.parametrize("method", ["gate", "gabor"])
@pytest.mark.parametrize("color", [(255, 255, 255), (218, 195, 182), (0, 0, 0)])
def test_a_blank_frame_has_no_tissue_and_no_patch(method, color):
    selection = select_from_image(np.full((300, 300, 3), color, np.uint8), 1, PatchRule(glass=method))
    assert (selection.outcome, selection.selected) == (Outcome.NO_TISSUE, ())


def test_a_frame_smaller_than_a_patch_is_one_patch_padded_by_reflection():
    pixels = make_nuclei_image([[12]], 1, block_um=105)[0]
    (patch,) = select_from_image(pixels, 1).selected
    cut = cut_patch(pixels, patch, 1, RULE, 210)
    assert np.array_equal(cut[:105, :105], pixels) and np.array_equal(cut[105:, 105:], pixels[::-1, ::-1])


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0.02, 4), st.sampled_from(["gate", "gabor"]))
def test_no_image_raises(height, width, um_per_px, method):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    selection = select_from_image(pixels, um_per_px, PatchRule(glass=method))
    assert bool(selection.selected) == (selection.outcome is not Outcome.NO_TISSUE)
    assert cut_patch(pixels, selection.patches[-1], um_per_px, RULE, 32).shape == (32, 32, 3)


@pytest.mark.parametrize("invalid_options", [{"size_um": 0}, {"overlap": 1}, {"min_nuclei": 15}, {"max_glass": np.nan}])
def test_an_impossible_rule_is_refused(invalid_options):
    with pytest.raises(FrozenReadError):
        PatchRule(**invalid_options)
