import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from frozenread.acquisition import directory_watcher
from frozenread.acquisition.directory_watcher import UNREACHABLE, DirectoryWatcher
from tests.support.microscope import assert_is_chart, chart, encoded, texture


class WatcherHarness:
    """Steps a `DirectoryWatcher` synchronously, with a fake clock."""

    def __init__(self, directory):
        self.directory, self.now, self.receiving = directory, 1000.0, "A"
        self.frames, self.rejections, self.errors, self.existing_paths = [], [], [], []
        self.watcher = DirectoryWatcher(directory, lambda: self.receiving, lambda: self.now)
        self.watcher.frame_loaded.connect(lambda frame, case: self.frames.append((frame, case)))
        self.watcher.file_rejected.connect(lambda text: self.rejections.append(text))
        self.watcher.error_changed.connect(lambda text: self.errors.append(text))
        self.watcher.existing_files_found.connect(lambda paths: self.existing_paths.extend(paths))

    def advance_time(self, seconds=1.0):
        for _ in range(round(seconds / 0.1)):
            self.now += 0.1
            self.watcher.scan_directory()
            self.watcher.collect_files()

    def write_file(self, name, content, mode="wb"):
        with (self.directory / name).open(mode) as file:
            file.write(content)
        # File system timestamps are too coarse to order consecutive writes.
        self.now += 0.001
        os.utime(self.directory / name, (self.now, self.now))

    @property
    def assignments(self):
        return [(frame.name, case) for frame, case in self.frames]


@pytest.fixture
def new_harness(tmp_path):
    (tmp_path / "share").mkdir()
    return WatcherHarness(tmp_path / "share")


@pytest.fixture
def harness(new_harness):
    new_harness.advance_time(0.1)
    return new_harness


JPEG = encoded(texture(0))
HALF = len(JPEG) // 2


def test_existing_files_are_listed_newest_first_and_not_loaded(new_harness):
    for name in ("old.jpg", "notes.txt", "newer.JPG"):
        new_harness.write_file(name, JPEG)
    new_harness.advance_time()
    (new_harness.directory / "old.jpg").rename(new_harness.directory / "renamed.jpg")
    new_harness.advance_time()
    assert [path.name for path in new_harness.existing_paths] == ["newer.JPG", "old.jpg"]
    assert new_harness.assignments == []


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF"])
def test_a_file_written_slowly_is_read_once_whole_under_the_case_that_saw_it_first(harness, kind):
    content = encoded(chart(), kind) if kind != "TIFF" else encode_tiff(harness.directory.parent, chart())
    name, step = f"Čačić.{kind.lower()}", len(content) // 5 + 1
    harness.write_file(name, b"")
    for start in range(0, len(content), step):
        harness.advance_time()
        assert harness.frames == []
        harness.receiving = "B"
        harness.write_file(name, content[start : start + step], "ab")
    harness.advance_time(15)
    assert (harness.assignments, harness.rejections) == ([(name, "A")], [])
    assert_is_chart(harness.frames[0][0].pixels[-2:])


def encode_tiff(directory, pixels):
    tifffile.imwrite(directory / "whole.tif", pixels)
    return (directory / "whole.tif").read_bytes()


def test_a_file_sized_first_and_filled_later_is_not_read_half_black(harness):
    content = encoded(chart(), "BMP")
    harness.write_file("a.bmp", content[:9000].ljust(len(content), b"\0"))
    harness.advance_time(2)
    harness.write_file("a.bmp", content, "r+b")
    harness.advance_time()
    ((frame, _),) = harness.frames
    np.testing.assert_array_equal(frame.pixels, chart())


@pytest.mark.parametrize("temporary", ["a.tmp", "a.jpg.part", "~a.jpg", ".a.jpg", "temp.jpg"])
def test_a_file_renamed_from_a_temporary_name_keeps_the_case_that_saw_it_first(harness, temporary):
    harness.write_file(temporary, JPEG[:HALF])
    harness.advance_time()
    harness.receiving = "B"
    harness.write_file(temporary, JPEG[HALF:], "ab")
    (harness.directory / temporary).rename(harness.directory / "a.jpg")
    harness.advance_time(15)
    assert (harness.assignments, harness.rejections) == ([("a.jpg", "A")], [])


def test_renaming_touching_or_tagging_a_file_that_was_read_does_not_load_it_again(harness):
    harness.write_file("a.jpg", JPEG)
    harness.advance_time()
    harness.receiving = "B"
    (harness.directory / "a.jpg").rename(harness.directory / "b.jpg")
    harness.advance_time()
    harness.write_file("b.jpg", JPEG[:2] + b"\xff\xfe\x00\x05tag" + JPEG[2:])
    harness.advance_time()
    assert harness.assignments == [("a.jpg", "A")]


@pytest.mark.parametrize("by_rename", [False, True])
def test_each_image_saved_under_one_name_goes_to_the_case_of_its_time(harness, by_rename):
    for seed, case in enumerate("ABC"):
        harness.receiving = case
        harness.write_file("a.tmp" if by_rename else "a.bmp", encoded(texture(seed), "BMP"))
        if by_rename:
            harness.advance_time(0.1)
            (harness.directory / "a.tmp").replace(harness.directory / "a.bmp")
        harness.advance_time()
    assert harness.assignments == [("a.bmp", case) for case in "ABC"]
    assert all(np.array_equal(frame.pixels, texture(seed)) for seed, (frame, _) in enumerate(harness.frames))


def test_a_page_added_to_a_file_is_read_without_the_earlier_ones(harness):
    for seed in range(2):
        tifffile.imwrite(harness.directory / "a.tif", texture(seed), append=True)
        harness.advance_time()
    assert [frame.pixels.tobytes() for frame, _ in harness.frames] == [texture(seed).tobytes() for seed in range(2)]


def test_a_hundred_files_are_bound_before_any_is_decoded_and_arrive_in_order(harness):
    names = [f"{number}.jpg" for number in range(100)]
    for name in names:
        harness.write_file(name, JPEG)
    harness.watcher.scan_directory()
    harness.receiving = "B"
    harness.advance_time()
    assert harness.assignments == [(name, "A") for name in names]


def test_a_dated_subdirectory_is_watched_too(harness):
    (harness.directory / "today").mkdir()
    harness.write_file("today/a.jpg", JPEG)
    harness.advance_time()
    assert harness.assignments == [("a.jpg", "A")]


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_reconnected_share_repeats_no_file_and_leaves_missed_files_unassigned(harness, leaves_mount_point):
    harness.write_file("before.jpg", JPEG)
    harness.advance_time()
    harness.write_file("waiting.jpg", JPEG)
    harness.watcher.scan_directory()
    unmounted = harness.directory.rename(harness.directory.with_name("away"))
    if leaves_mount_point:
        harness.directory.mkdir()
    harness.advance_time(20)
    (unmounted / "meanwhile.jpg").write_bytes(JPEG)
    if leaves_mount_point:
        harness.directory.rmdir()
    unmounted.rename(harness.directory)
    harness.advance_time()
    harness.write_file("after.jpg", JPEG)
    harness.advance_time()
    assert harness.assignments == [
        ("before.jpg", "A"),
        ("waiting.jpg", "A"),
        ("meanwhile.jpg", None),
        ("after.jpg", "A"),
    ]
    assert (harness.errors, harness.rejections) == ([] if leaves_mount_point else [UNREACHABLE, ""], [])


def test_files_written_during_system_sleep_are_unassigned(harness):
    harness.write_file("a.jpg", JPEG)
    harness.now += 600
    harness.advance_time()
    assert harness.assignments == [("a.jpg", None)]


def test_damaged_file_is_reported_once_and_blocks_no_other(harness):
    harness.write_file("cut.jpg", JPEG[:HALF])
    harness.write_file("foreign.png", b"not a picture")
    harness.write_file("good.jpg", JPEG)
    harness.advance_time(0.3)
    assert harness.assignments == [("good.jpg", "A")]
    harness.advance_time(30)
    assert sorted(text.split()[0] for text in harness.rejections) == ["cut.jpg", "foreign.png"]


def test_unexpected_exception_is_reported_and_watching_continues(harness):
    def raise_memory_error(frame):
        if frame.name == "huge.jpg":
            raise MemoryError

    harness.watcher.frame_loaded.connect(raise_memory_error, priority=1)
    harness.write_file("huge.jpg", JPEG)
    harness.write_file("next.jpg", JPEG)
    harness.advance_time()
    assert ([text.split()[0] for text in harness.rejections], harness.assignments) == (
        ["huge.jpg"],
        [("next.jpg", "A")],
    )


def test_a_capture_over_an_abandoned_file_never_joins_the_earlier_case(harness):
    harness.write_file("a.jpg", JPEG[:HALF])
    harness.advance_time(15)
    harness.receiving = "B"
    harness.write_file("a.jpg", JPEG)
    harness.advance_time()
    assert harness.assignments == [("a.jpg", None)]


def test_directory_over_the_file_limit_is_reported(new_harness, monkeypatch):
    monkeypatch.setattr(directory_watcher, "MAX_FILES", 3)
    for number in range(4):
        new_harness.write_file(f"{number}.jpg", JPEG)
    new_harness.advance_time()
    assert new_harness.errors == ["The folder holds over 3 files. Watch a smaller one."]


@pytest.mark.parametrize(
    ("suffix", "image_format"), [("jfif", "JPEG"), ("webp", "WEBP"), ("jp2", "JPEG2000"), ("gif", "GIF")]
)
def test_consumer_formats_arrive_as_frames(harness, suffix, image_format):
    Image.fromarray(chart()).save(harness.directory / f"a.{suffix}", image_format)
    harness.advance_time()
    assert (harness.assignments, harness.rejections) == ([(f"a.{suffix}", "A")], [])


@pytest.mark.parametrize("suffix", ["vsi", "ND2", "lif", "nef"])
def test_unsupported_format_gives_one_message_and_never_its_preview(harness, suffix):
    harness.write_file(f"a.{suffix}", encode_tiff(harness.directory.parent, chart()))
    harness.advance_time(15)
    assert harness.assignments == []
    assert [message.split(" (")[0] for message in harness.rejections] == [f"a.{suffix} is in an unsupported format"]


@pytest.mark.parametrize(("suffix", "reason"), [("czi", "incomplete or damaged"), ("mrxs", "data directory")])
def test_invalid_slide_gives_one_message_and_never_its_preview(harness, suffix, reason):
    harness.write_file(f"a.{suffix}", encode_tiff(harness.directory.parent, chart()))
    harness.advance_time(15)
    (message,) = harness.rejections
    assert harness.assignments == [] and reason in message


def test_frames_decoded_as_the_watch_stops_are_delivered(harness):
    for seed in range(2):
        tifffile.imwrite(harness.directory / "a.tif", texture(seed), append=True)
    harness.watcher.frame_loaded.connect(lambda: harness.watcher.stop())
    harness.advance_time()
    assert harness.assignments == [("a.tif page 1", "A"), ("a.tif page 2", "A")]


def test_pending_files_are_delivered_or_reported_after_stop(harness, qtbot):
    harness.write_file("whole.jpg", JPEG)
    harness.write_file("partial.jpg", JPEG[:HALF])
    harness.watcher.scan_directory()
    harness.watcher.stop()
    harness.watcher.start()  # the threads find the stop request with both files pending
    qtbot.waitUntil(lambda: bool(harness.rejections))
    assert harness.assignments == [("whole.jpg", "A")]
    assert harness.rejections == ["partial.jpg was not read before the watch stopped. Open it by hand."]
