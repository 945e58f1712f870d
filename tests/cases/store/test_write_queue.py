import logging
import resource
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.kills import run_kill_trials
from frozenread.cases import pixels
from frozenread.cases.store import writer
from frozenread.errors import FrozenReadError
from frozenread.session.workspace import UNASSIGNED
from tests.support.consultations import FaultyDisk, add_reading, make_noise_frame, paint_stroke, start_case

TIMEOUT_S = 30


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_nothing_acknowledged_is_missing_after_kills_at_random_moments():
    counts = run_kill_trials(kills=12, seed=1)
    assert (counts["lost"], counts["damaged"]) == (0, 0)
    assert counts["acknowledged"] and counts["mid_work"]


def test_edits_undo_and_redo_are_saved_automatically_on_another_thread(workspace, monkeypatch):
    threads, encode = set(), writer.encode_pixels
    monkeypatch.setattr(
        writer, "encode_pixels", lambda part: (threads.add((part.shape, threading.get_ident())), encode(part))[1]
    )
    file, part = start_case(workspace)
    annotation = workspace.add_field(make_noise_frame(shape=(200, 300)), part).get_annotation()
    workspace.flush()
    assert [thread == threading.get_ident() for shape, thread in threads if shape == (200, 300, 3)] == [False]
    for change in (lambda: paint_stroke(annotation), annotation.undo, annotation.redo):
        change()
        wait_until(lambda: workspace.write_queue.is_saved)
        assert workspace.store.load(file.id).fields[0].get_annotation().take_snapshot() == annotation.take_snapshot()


def test_an_edit_does_not_wait_behind_a_large_frame(workspace, monkeypatch):
    file, part = start_case(workspace)
    annotation = workspace.add_field(make_noise_frame(), part).get_annotation()
    workspace.flush()
    seen, encode = [], writer.encode_pixels

    def encode_slowly(strip):
        if len(strip) == 1:
            seen.append(bool(workspace.store.load(file.id).fields[0].get_annotation().to_array().any()))
            paint_stroke(annotation)
        return encode(strip)

    monkeypatch.setattr(pixels, "STRIP_BYTES", 1)
    monkeypatch.setattr(writer, "encode_pixels", encode_slowly)
    workspace.add_field(make_noise_frame(shape=(3, 9)), UNASSIGNED)
    workspace.flush()
    assert seen == [False, True, True]


@pytest.mark.parametrize(("failure", "words"), [("simulate_full", "disk is full"), ("simulate_read_only", "read-only")])
def test_a_failing_disk_is_reported_and_the_work_is_saved_once_it_can_be(open_workspace, monkeypatch, failure, words):
    disk = FaultyDisk(monkeypatch)
    workspace = open_workspace()
    file, part = start_case(workspace)
    workspace.flush()
    getattr(disk, failure)()
    fields = [workspace.add_field(make_noise_frame(seed), part) for seed in range(2)]
    add_reading(fields[0]), paint_stroke(fields[0].get_annotation())
    wait_until(lambda: workspace.write_queue.error_message)
    assert words in workspace.write_queue.error_message
    with pytest.raises(FrozenReadError, match=words):
        workspace.close()
    assert np.array_equal(fields[0].load_frame().pixels, make_noise_frame(0).pixels)
    workspace.close_case(file)
    disk.clear_fault()
    again = workspace.fetch_case(file.id).fields
    assert workspace.write_queue.error_message is None
    assert [field.load_frame().pixels.tobytes() for field in again] == [
        make_noise_frame(seed).pixels.tobytes() for seed in range(2)
    ]
    assert (again[0].verdict, again[0].get_annotation().take_snapshot()) == (
        "suspicious",
        fields[0].get_annotation().take_snapshot(),
    )


def test_a_write_that_the_system_cuts_off_half_way_harms_nothing(workspace):
    file, part = start_case(workspace)
    workspace.flush()
    large, limits = make_noise_frame(shape=(1000, 1000)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        workspace.add_field(large, part)
        with pytest.raises(FrozenReadError, match="disk is full"):
            workspace.flush()
        assert workspace.store.load(file.id).fields == []
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    workspace.flush()
    assert np.array_equal(workspace.store.load(file.id).fields[0].load_frame().pixels, large.pixels)


def test_a_frame_that_never_reached_the_disk_whole_is_reported_at_the_next_start(open_workspace, monkeypatch):
    workspace = open_workspace()
    start_case(workspace)
    workspace.add_field(make_noise_frame(), UNASSIGNED)
    workspace.flush()
    with workspace.write_queue.batch_lock:
        workspace.add_field(make_noise_frame(), UNASSIGNED)
        monkeypatch.setattr(writer, "encode_pixels", None)
    with pytest.raises(FrozenReadError):
        workspace.flush()
    workspace.close(discard=True)
    workspace = open_workspace()
    assert (len(workspace.open_cases), len(workspace.unassigned)) == (1, 1)
    assert "Open that frame again" in workspace.notices[0]


def test_a_store_that_cannot_be_made_at_the_start_is_made_later(open_workspace, tmp_path):
    blocker = tmp_path / "drive"
    blocker.touch()
    workspace = open_workspace(blocker / "cases")
    file, _ = start_case(workspace)
    with pytest.raises(FrozenReadError, match="cannot be used"):
        workspace.flush()
    blocker.unlink()
    workspace.flush()
    assert workspace.store.search_cases() == [file.case]


def test_an_unexpected_failure_is_reported_without_its_text_and_saving_goes_on(workspace, monkeypatch, caplog, capfd):
    def raise_error(_):
        raise ValueError("Zwartendijk")

    caplog.set_level(logging.DEBUG)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "serialize_reading", raise_error)
        add_reading(workspace.add_field(make_noise_frame(), start_case(workspace, "Zwartendijk")[1]))
        with pytest.raises(FrozenReadError, match="ValueError") as failure:
            workspace.flush()
    workspace.flush()
    assert workspace.store.list_readings()[0].verdict == "suspicious"
    assert "Zwartendijk" not in "".join([str(failure.value), caplog.text, *capfd.readouterr()])


def test_two_windows_share_the_store_but_never_a_case_or_unassigned_images(open_workspace):
    first = open_workspace()
    file, _ = start_case(first, "A")
    unfiled = first.add_field(make_noise_frame(), UNASSIGNED)
    first.flush()
    second = open_workspace()
    assert (second.open_cases, second.unassigned) == ([], [])
    with pytest.raises(FrozenReadError, match="another FrozenRead window"):
        second.fetch_case(file.id)
    start_case(second, "B")
    also_unfiled = second.add_field(make_noise_frame(), UNASSIGNED)
    file.set_details(replace(file.case.details, theatre="the last edit"))
    first.close_case(file)
    first.flush()
    assert second.show_case(second.fetch_case(file.id)).case == file.case
    first.close(), second.close()
    third = open_workspace()
    assert {each.case.title for each in third.open_cases} == {"A", "B"}
    assert {field.id for field in third.unassigned} == {unfiled.id, also_unfiled.id}


def test_a_colleague_finds_the_cases_but_does_not_inherit_the_workspace(open_workspace, monkeypatch):
    workspace = open_workspace()
    file, _ = start_case(workspace)
    workspace.add_field(make_noise_frame(), UNASSIGNED)
    workspace.close()
    monkeypatch.setenv("LOGNAME", "colleague")
    other = open_workspace()
    assert (other.open_cases, other.unassigned, other.store.search_cases()) == ([], [], [file.case])
