import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from benchmarks.sweeps import SimulatedCamera, StagePose, measure_distance_errors, plan_serpentine, plan_sweep
from frozenread import Frame, Reader, Verdict, load_frame, open_slide
from frozenread.frames.formats.writer import write_frame
from frozenread.frames.geometry import Box
from tests.support.sections import SMALL_OPTICS, make_section

POSES = [StagePose(x, y, 2) for x, y in ((1400, 750), (400, 400), (1400, 400), (900, 400))]
"""An L shape, in an order in which consecutive photographs do not overlap."""
OUTPUT = ("--out", "section.ome.tif")


@pytest.fixture
def camera():
    return SimulatedCamera(make_section(), SMALL_OPTICS)


@pytest.fixture
def photographs(tmp_path, camera):
    (directory := tmp_path / "fields").mkdir()
    for number, pose in zip((1, 2, 10, 11), POSES, strict=True):
        Image.fromarray(camera.capture_frame(pose)).save(directory / f"field {number}.png")
    return directory


def write_video(path, camera, poses):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 15, SMALL_OPTICS.shape[::-1])
    writer.write(camera.capture_blank(0.02))
    for pose in poses:
        writer.write(cv2.cvtColor(camera.capture_frame(pose), cv2.COLOR_RGB2BGR))
    writer.release()


def measure_max_error(frames, poses):
    measured = np.array([(frame["x_um"], frame["y_um"]) for frame in frames])
    return measure_distance_errors(measured, np.array([pose[:2] for pose in poses]))[1].max()


def test_json_gives_each_photographs_position_in_natural_order(frozenread, photographs):
    status, output, errors = frozenread("stitch", "fields", *OUTPUT, "--um-per-px", 2, "--json")
    frames = json.loads(output)["frames"]
    assert (status, errors) == (0, "")
    assert [frame["file"].split()[-1] for frame in frames] == ["1.png", "2.png", "10.png", "11.png"]
    assert [frame["fragment"] for frame in frames] == [0] * 4
    assert [frame["um_per_px"] for frame in frames] == pytest.approx([2] * 4, rel=0.002)
    assert measure_max_error(frames, POSES) < 4


def test_the_result_is_a_pyramid_that_marks_unscanned_area(frozenread, tmp_path, photographs):
    frozenread("stitch", "fields", *OUTPUT, "--um-per-px", 2)
    with tifffile.TiffFile(tmp_path / "section.ome.tif") as tiff:
        assert tiff.is_ome
        assert tiff.pages.first.is_tiled
        assert len(tiff.series[0].levels) > 1
    frame = load_frame(tmp_path / "section.ome.tif")
    assert frame.um_per_px == 2
    assert frame.coverage[100:200, 100:700].all()
    assert not frame.coverage[-80:, :400].any()
    with open_slide(tmp_path / "section.ome.tif") as slide:
        np.testing.assert_array_equal(slide.read_region(Box.from_shape(slide.shape)).coverage, frame.coverage)
        assert not slide.read_region(Box(frame.shape[0] // 2 - 30, 0, frame.shape[0] // 2, 200), 2).coverage.any()


def test_benign_tissue_that_runs_into_unscanned_area_is_not_negative(frozenread, tmp_path, data):
    with open_slide(data / "sections" / "benign-liver.svs") as slide:
        for index, (top, left) in enumerate([(500, 300), (500, 900), (900, 900)]):
            pixels = slide.read_region(Box(top, left, top + 600, left + 800)).pixels
            write_frame(tmp_path / "fields" / f"{index}.png", Frame(pixels, slide.um_per_px))
    frozenread("stitch", "fields", *OUTPUT)
    frame = load_frame(tmp_path / "section.ome.tif")
    reading = Reader(device="cpu").read(frame)
    assert reading.verdict is not Verdict.NEGATIVE
    assert "not scanned" in reading.reason
    assert (reading.labels()[~frame.coverage] == 128).all()


def test_telephone_photographs_through_an_eyepiece_join_at_both_magnifications(frozenread, data):
    output = frozenread("stitch", data / "sections" / "phone-fields", *OUTPUT, "--um-per-px", 2, "--json")[1]
    frames = json.loads(output)["frames"]
    assert [frame["fragment"] for frame in frames] == [0] * 18
    assert [frame["um_per_px"] for frame in frames] == pytest.approx([2] * 15 + [5, 5, 2], rel=0.03)


def test_a_video_is_stitched_across_an_objective_change(frozenread, tmp_path, camera):
    poses = plan_sweep([(700, 800), (1000, 800)], 2, 800, 8) + plan_sweep(
        plan_serpentine(1000, 780, 500, 2, 150), 1, 500, 8
    )
    write_video(tmp_path / "sweep.avi", camera, poses)
    dark, *frames = json.loads(frozenread("stitch", "sweep.avi", *OUTPUT, "--um-per-px", 2, "--json")[1])["frames"]
    assert (dark["fragment"], dark["x_um"]) == (None, None)
    assert [frame["um_per_px"] for frame in frames] == pytest.approx([pose.um_per_px for pose in poses], rel=0.01)
    assert measure_max_error(frames, poses) < 4


def test_images_that_do_not_overlap_are_reported_and_saved_apart(frozenread, tmp_path, photographs, camera):
    Image.fromarray(camera.capture_frame(StagePose(500, 1300, 2))).save(photographs / "apart.png")
    Image.fromarray(camera.capture_blank()).save(photographs / "glass.png")
    status, output, errors = frozenread("stitch", "fields", *OUTPUT, "--um-per-px", 2, "--json")
    assert status == 0
    assert [frame["fragment"] for frame in json.loads(output)["frames"]] == [1, 0, 0, 0, 0, None]
    assert "apart.png" in errors
    assert "glass.png" in errors
    assert load_frame(tmp_path / "section.fragment-1.ome.tif").shape == pytest.approx((240, 320), abs=3)


def test_a_second_run_ignores_and_replaces_the_files_of_the_first(frozenread, photographs, camera):
    Image.fromarray(camera.capture_frame(StagePose(500, 1300, 2))).save(photographs / "apart.png")
    frozenread("stitch", "fields", "--out", "fields/section.ome.tif")
    (photographs / "apart.png").unlink()
    frames = json.loads(frozenread("stitch", "fields", "--out", "fields/section.ome.tif", "--json")[1])["frames"]
    assert len(frames) == 4
    assert [path.name for path in photographs.glob("*.tif")] == ["section.ome.tif"]


def test_no_pixel_size_gives_no_micrometres(frozenread, tmp_path, photographs):
    _, output, errors = frozenread("stitch", "fields", *OUTPUT, "--json")
    assert {(frame["x_um"], frame["um_per_px"]) for frame in json.loads(output)["frames"]} == {(None, None)}
    assert "--um-per-px" in errors
    assert load_frame(tmp_path / "section.ome.tif").um_per_px is None


def test_the_pixel_size_in_the_files_is_used(frozenread, tmp_path, camera):
    for index, pose in enumerate(POSES):
        write_frame(tmp_path / "fields" / f"{index}.tif", Frame(camera.capture_frame(pose), 2))
    assert measure_max_error(json.loads(frozenread("stitch", "fields", *OUTPUT, "--json")[1])["frames"], POSES) < 4


def test_the_blank_in_the_directory_is_not_an_input(frozenread, photographs, camera):
    Image.fromarray(camera.capture_blank()).save(photographs / "blank.png")
    output = frozenread("stitch", "fields", *OUTPUT, "--blank", "fields/blank.png", "--json")[1]
    assert [frame["fragment"] for frame in json.loads(output)["frames"]] == [0] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing was not found"),
        (["empty"], "contains no images or videos"),
        (["fields", "damaged.png"], "damaged.png is incomplete or damaged"),
        (["damaged.mp4"], "damaged.mp4 is not a video"),
        (["truncated.avi"], "truncated.avi is incomplete or damaged"),
        (["glass.png"], "No frame shows enough tissue"),
        (["icon.png"], "icon.png is 16 × 16 px"),
        (["fields", "--blank", "fields/field 1.png"], "blank"),
        (["fields", "--blank", "large glass.png"], "the blank image is 400 × 300 px"),
        (["fields", "--um-per-px", "-1"], "--um-per-px"),
        (["fields", "--out", "section.png"], ".ome.tif"),
        (["fields", "section.ome.tif"], "would be overwritten"),
    ],
)
def test_bad_input_is_named_and_keeps_the_previous_result(
    frozenread, tmp_path, photographs, camera, arguments, message
):
    (tmp_path / "empty").mkdir()
    (tmp_path / "damaged.png").write_bytes((photographs / "field 1.png").read_bytes()[:2000])
    (tmp_path / "damaged.mp4").write_bytes(b"not a video")
    (tmp_path / "section.ome.tif").write_bytes(b"previous")
    Image.fromarray(camera.capture_blank()).save(tmp_path / "glass.png")
    Image.new("RGB", (400, 300), (240, 240, 240)).save(tmp_path / "large glass.png")
    Image.new("RGB", (16, 16), "pink").save(tmp_path / "icon.png")
    write_video(video := tmp_path / "truncated.avi", camera, POSES)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    status, _, errors = frozenread("stitch", *OUTPUT, *arguments)
    assert status != 0
    assert message in errors
    assert (tmp_path / "section.ome.tif").read_bytes() == b"previous"
