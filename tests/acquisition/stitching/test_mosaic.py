from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.sweeps import (
    Optics,
    SimulatedCamera,
    StagePose,
    iterate_fragment_positions,
    measure_distance_errors,
    plan_serpentine,
    plan_sweep,
)
from frozenread import Frame
from frozenread.acquisition.stitching import keyframes
from frozenread.acquisition.stitching.mosaic import Mosaic, Tracking
from frozenread.errors import FrozenReadError
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.source import ImageSource
from tests.support.sections import SMALL_OPTICS, make_section

IDEAL_OPTICS = Optics((240, 320), 0, 0, 0, 0, gain_sigma=0, noise_sigma=0, jpeg_quality=100)
SERPENTINE = plan_sweep(plan_serpentine(400, 350, 1500, 3, 320), 2, 1500, 12)


@pytest.fixture
def mosaic():
    with Mosaic() as mosaic:
        yield mosaic


def scan_poses(mosaic, poses, optics=SMALL_OPTICS, section=None, keep=False):
    camera = SimulatedCamera(section or make_section(), optics)
    return [mosaic.add_frame(Frame(camera.capture_frame(pose), 2), keep=keep) for pose in poses]


def measure_max_error(mosaic, poses):
    """Return the largest error in µm of a distance between frames, which must all lie in one fragment."""
    mosaic.optimize()
    ((measured, expected),) = iterate_fragment_positions(mosaic, poses)
    assert len(measured) == len(poses)
    return measure_distance_errors(measured, expected)[1].max()


def read_image(source, downsample=1):
    return source.read_region(Box.from_shape(compute_grid_shape(source.shape, downsample)), downsample)


def render_expected_image(mosaic, pose):
    """Return the section on the canvas of `mosaic`, whose first frame was taken at `pose` by an unrotated camera."""
    scale, center = mosaic.um_per_px, np.array(mosaic.get_placement(0).center)
    offset = pose[:2] - (center - 0.5) * scale - 0.5
    transform = np.array([[scale, 0, offset[0]], [0, scale, offset[1]]])
    section = cv2.GaussianBlur(make_section().pixels, (0, 0), 0.3 * scale)
    return cv2.warpAffine(section, transform, mosaic.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def measure_log_ratio(mosaic, pose):
    """Return the smoothed log ratio of the mosaic's green to the section's, less its median, away from the edges."""
    (pixels, coverage), expected = read_image(mosaic), render_expected_image(mosaic, pose)
    actual, expected = (cv2.blur(image[..., 1].astype(np.float32), (7, 7)) for image in (pixels, expected))
    interior = cv2.erode(coverage.view(np.uint8), np.ones((15, 15)), borderValue=0) > 0
    ratio = np.log(actual[interior] / expected[interior])
    return ratio - np.median(ratio)


@pytest.mark.parametrize(
    "defects",
    [
        {},
        {"rotation_deg": 30},
        {"readout_s": 0.03},
        {"distortion": 0.02},
        {"distortion": -0.05},
        {"exposure_s": 0.005, "jpeg_quality": 40, "gain_sigma": 0.1, "vignetting": 0.5, "dust_count": 20},
    ],
    ids=["usual", "rotated", "rolling-shutter", "barrel", "pincushion", "degraded"],
)
def test_sweep_distances_are_right_to_two_pixels(mosaic, defects):
    states = scan_poses(mosaic, SERPENTINE, replace(SMALL_OPTICS, **defects))
    assert Tracking.LOST not in states
    assert measure_max_error(mosaic, SERPENTINE) < 4


@pytest.mark.parametrize("step", [(0, 170), (230, 0)], ids=["column", "row"])
def test_steady_motion_is_not_mistaken_for_a_rolling_shutter(mosaic, step):
    poses = [StagePose(400 + step[0] * index, 300 + step[1] * index, 2) for index in range(7)]
    scan_poses(mosaic, poses, keep=True)
    assert measure_max_error(mosaic, poses) < 2
    top_left, top_right, _, bottom_left = mosaic.get_placement(3).corners
    assert np.array([top_right - top_left, bottom_left - top_left]) == pytest.approx(np.diag([320, 240]), abs=0.5)


def test_coverage_is_the_area_that_frames_showed(mosaic):
    poses = plan_sweep([(400, 350), (1900, 350), (1900, 1200), (1500, 1200)], 2, 1500, 12)
    scan_poses(mosaic, poses, IDEAL_OPTICS)
    mosaic.optimize()
    shown = np.zeros(mosaic.shape, np.uint8)
    origin = np.array(poses[0][:2]) / 2 - mosaic.get_placement(0).center
    for pose in poses:
        left, top = np.rint(np.array(pose[:2]) / 2 - origin - (160, 120)).astype(int)
        cv2.rectangle(shown, (left, top), (left + 320, top + 240), 1, cv2.FILLED)
    pixels, coverage = read_image(mosaic)
    assert isinstance(mosaic, ImageSource)
    assert not coverage[shown == 0].any()
    assert coverage[cv2.erode(shown, np.ones((45, 45)), borderValue=0) > 0].all()
    assert (pixels[~coverage] == 255).all()


@pytest.mark.parametrize("downsample", [1, 2, 3.3, 16])
def test_a_region_equals_the_same_part_of_the_whole(mosaic, downsample):
    scan_poses(mosaic, [StagePose(500 + 350 * step, 400 + 100 * step, 2) for step in range(4)])
    whole = read_image(mosaic, downsample)
    height, width = whole.coverage.shape
    box = Box(height // 3, width // 3, height, width)
    part = mosaic.read_region(box, downsample)
    np.testing.assert_array_equal(part.pixels, whole.pixels[box.slices])
    np.testing.assert_array_equal(part.coverage, whole.coverage[box.slices])


def test_vignetting_and_exposure_changes_are_removed_without_a_blank(mosaic):
    scan_poses(mosaic, SERPENTINE, replace(IDEAL_OPTICS, vignetting=0.35, gain_sigma=0.05))
    mosaic.optimize()
    assert np.percentile(np.abs(measure_log_ratio(mosaic, SERPENTINE[0])), 95) < 0.06


def test_dust_is_avoided_where_another_frame_shows_the_tissue(mosaic):
    poses = [StagePose(x, y, 2) for y in range(400, 1000, 130) for x in range(400, 1300, 170)]
    optics = replace(IDEAL_OPTICS, shape=(480, 640), dust_count=6)
    scan_poses(mosaic, [pose._replace(um_per_px=1) for pose in poses], optics, keep=True)
    mosaic.optimize()
    center = Box(250, 330, mosaic.shape[0] - 250, mosaic.shape[1] - 330)
    left, top = np.rint(np.array(poses[0][:2]) - mosaic.get_placement(0).center).astype(int)
    actual = mosaic.read_region(center).pixels
    expected = make_section().pixels[top:, left:][center.slices]
    ratio = cv2.blur(actual[..., 1] / expected[..., 1], (5, 5))
    assert ratio.min() > 0.88 * np.median(ratio)


def test_a_blank_image_removes_dust_from_a_single_view():
    optics, poses = (
        replace(IDEAL_OPTICS, dust_count=6, vignetting=0.3),
        [StagePose(600, 600, 2), StagePose(1000, 700, 2)],
    )
    with Mosaic(SimulatedCamera(make_section(), optics).capture_blank()) as mosaic:
        scan_poses(mosaic, poses, optics)
        mosaic.optimize()
        assert measure_log_ratio(mosaic, poses[0]).min() > -0.08


def test_a_sharper_view_replaces_a_blurred_one_and_not_the_reverse():
    sharp = plan_sweep([(500, 500), (1300, 500)], 2, 800, 10)
    blurred = [pose._replace(defocus_px=1.8) for pose in sharp]
    sharp = [pose._replace(defocus_px=0) for pose in sharp]

    def measure_detail(poses):
        with Mosaic() as mosaic:
            scan_poses(mosaic, poses, IDEAL_OPTICS)
            mosaic.optimize()
            return cv2.Laplacian(mosaic.read_region(Box(40, 40, 200, 660)).pixels[..., 1], cv2.CV_32F).std()

    expected = measure_detail(sharp)
    assert measure_detail(blurred) < 0.5 * expected
    assert measure_detail(blurred + sharp[::-1]) > 0.9 * expected
    assert measure_detail(sharp + blurred[::-1]) > 0.9 * expected


def test_dusty_glass_and_darkness_have_no_position(mosaic):
    camera = SimulatedCamera(make_section(), replace(SMALL_OPTICS, dust_count=15))
    mosaic.add_frame(Frame(camera.capture_frame(StagePose(50, 600, 2))))
    for pixels in (camera.capture_blank(), camera.capture_blank(), camera.capture_blank(0.02)):
        assert mosaic.add_frame(Frame(pixels)) is Tracking.LOST
    assert [mosaic.get_placement(index) for index in (1, 2, 3)] == [None] * 3


def test_fragments_stay_separate_until_they_overlap(mosaic):
    first, second = (
        plan_sweep([(400, 350), (1000, 350)], 2, 1000, 10),
        plan_sweep([(1900, 1200), (1500, 1200)], 2, 900, 10),
    )
    states = scan_poses(mosaic, first + second)
    mosaic.optimize()
    assert states[len(first)] is Tracking.LOST
    assert [mosaic.get_placement(index).fragment for index in (0, len(first))] == [0, 1]
    bridge = plan_sweep([(1500, 1200), (800, 400)], 2, 1000, 10)
    scan_poses(mosaic, bridge)
    assert len(mosaic.get_fragments()) == 1
    assert measure_max_error(mosaic, first + second + bridge) < 4


def test_a_jump_to_scanned_tissue_is_relocalised_at_once(mosaic):
    poses = [*SERPENTINE, StagePose(700, 420, 2)]
    assert scan_poses(mosaic, poses)[-1] is Tracking.GOOD
    assert measure_max_error(mosaic, poses) < 4


def test_tracking_is_weak_when_little_tissue_is_shared(mosaic):
    states = scan_poses(mosaic, [StagePose(x, 600, 2) for x in (300, 100, -100, -240)])
    assert (states[1], states[3]) == (Tracking.GOOD, Tracking.WEAK)


@pytest.mark.parametrize("seed", range(1, 4))
def test_another_slide_is_never_joined(mosaic, seed):
    poses = plan_sweep([(400, 400), (900, 400)], 2, 800, 5)
    for section in (make_section(), make_section(seed, (800, 1400))):
        scan_poses(mosaic, poses, section=section)
    mosaic.optimize()
    fragments = [mosaic.get_placement(index).fragment for index in range(mosaic.frame_count)]
    assert not set(fragments[: len(poses)]) & set(fragments[len(poses) :])


def test_a_similar_serial_section_is_not_joined(mosaic):
    # Half of the texture's variance is shared, as between adjacent levels of one block.
    first, other = (make_section(seed, (800, 1400)).pixels.astype(float) for seed in (1, 2))
    poses = [StagePose(400, 400, 2), StagePose(700, 420, 2)]
    for pixels in (first, np.sqrt(first * other)):
        scan_poses(mosaic, poses, section=Frame(pixels.astype(np.uint8), 1), keep=True)
    mosaic.optimize()
    assert [mosaic.get_placement(index).fragment for index in range(4)] in ([0, 0, 1, 1], [1, 1, 0, 0])


@pytest.mark.parametrize("um_per_px", [1.0, 4.0, 5.0])
def test_an_objective_change_is_measured(mosaic, um_per_px):
    before = plan_sweep([(700, 800), (1200, 800)], 2, 800, 10)
    after = plan_sweep([(1230, 780), (1500, 780)], um_per_px, 400, 10)
    camera = SimulatedCamera(make_section(), SMALL_OPTICS)
    for index, pose in enumerate(before + after):
        mosaic.add_frame(Frame(camera.capture_frame(pose), None if index else 2))
    assert len(mosaic.get_fragments()) == 1
    assert measure_max_error(mosaic, before + after) < 4
    assert mosaic.get_placement(len(before) + 5).um_per_px == pytest.approx(um_per_px, rel=0.005)
    assert mosaic.um_per_px == pytest.approx(min(2, um_per_px), rel=0.005)


@pytest.mark.parametrize(("gain", "expected_sizes"), [(1.0, {2.0}), (0.02, {2.0, None})], ids=["glass", "darkness"])
def test_a_new_fragment_inherits_the_pixel_size_unless_the_nosepiece_turned(mosaic, gain, expected_sizes):
    camera = SimulatedCamera(make_section(), SMALL_OPTICS)
    mosaic.add_frame(Frame(camera.capture_frame(StagePose(400, 400, 2)), 2))
    mosaic.add_frame(Frame(camera.capture_blank(gain)))
    mosaic.add_frame(Frame(camera.capture_frame(StagePose(1800, 1200, 2))))
    assert {fragment.um_per_px for fragment in mosaic.get_fragments()} == expected_sizes


def test_hand_held_photographs_join_at_any_angle_inside_a_field_stop(mosaic):
    poses = [StagePose(x, y, 2) for x, y in ((700, 600), (1200, 900), (950, 620), (920, 880), (1220, 640))]
    field = cv2.circle(np.zeros((300, 400, 3), np.uint8), (200, 150), 165, (1, 1, 1), cv2.FILLED)
    for pose, angle in zip(poses, (0, 90, -7, 160, 12), strict=True):
        camera = SimulatedCamera(make_section(), replace(SMALL_OPTICS, shape=(300, 400), rotation_deg=angle))
        mosaic.add_frame(Frame(camera.capture_frame(pose) * field, 2), keep=True)
    assert measure_max_error(mosaic, poses) < 4
    assert read_image(mosaic).pixels.max(axis=2).min() > 100


def test_keyframes_in_the_temporary_file_give_the_same_mosaic(monkeypatch):
    def stitch_sweep():
        with Mosaic() as mosaic:
            scan_poses(mosaic, SERPENTINE[:40])
            mosaic.optimize()
            return mosaic.read_region(Box(30, 30, 350, 900)).pixels.astype(int)

    expected = stitch_sweep()
    monkeypatch.setattr(keyframes, "_UNCOMPRESSED_BYTES", 0)
    monkeypatch.setattr(keyframes, "_CACHED_FEATURE_COUNT", 2)
    assert 0 < np.abs(stitch_sweep() - expected).mean() < 3


def test_a_snapshot_does_not_change_as_the_mosaic_grows(mosaic):
    scan_poses(mosaic, SERPENTINE[:10])
    (snapshot,), shape = mosaic.get_fragments(), mosaic.shape
    scan_poses(mosaic, SERPENTINE[10:40])
    assert read_image(snapshot).pixels.shape[:2] == shape != mosaic.shape


def test_an_empty_mosaic_cannot_be_read(mosaic):
    with pytest.raises(FrozenReadError, match="empty"):
        mosaic.read_region(Box(0, 0, 8, 8))
