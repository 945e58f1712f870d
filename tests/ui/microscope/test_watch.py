import threading
from datetime import timedelta

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog

from frozenread.acquisition.directory_watcher import UNREACHABLE
from frozenread.cases.records import Call, Details, Finding
from frozenread.reading.result import Verdict
from frozenread.session import workspace as workspace_module
from tests.support.microscope import assert_is_chart, chart, encoded
from tests.support.window import TIMEOUT_MS, make_frame, map_to_widget, press_keys, process_events, show_frame

FIELD = encoded(make_frame((100, 100, 80, 80)).pixels)


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "camera").mkdir()
    (tmp_path / "camera" / "old.jpg").write_bytes(FIELD)
    return tmp_path / "camera"


@pytest.fixture
def watching(qtbot, calibrated, directory, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(directory))
    press_keys(calibrated, "W")
    qtbot.waitUntil(calibrated.microscope.notice.isVisible, timeout=TIMEOUT_MS)
    return calibrated


def wait_for_images(qtbot, window, count):
    qtbot.waitUntil(lambda: len(window.services.workspace.list_all_fields()) >= count, timeout=4 * TIMEOUT_MS)
    process_events(qtbot, window)


def wait_for_binding(qtbot, window, path):
    watcher = window.microscope.notice._watcher
    qtbot.waitUntil(lambda: str(path) in watcher._pending_files._files, timeout=TIMEOUT_MS)


def get_names(fields):
    return [field.name for field in fields]


def test_files_already_there_are_offered_and_opened_only_by_choice(qtbot, watching, directory, monkeypatch):
    notice = watching.microscope.notice
    assert notice.label.text() == "1 picture was already in the watched folder. Only new ones are filed."
    assert watching.services.workspace.list_all_fields() == []
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(directory / "old.jpg")], ""))
    QTest.mouseClick(notice.choose, Qt.MouseButton.LeftButton)
    wait_for_images(qtbot, watching, 1)
    assert not notice.isVisible()


def test_a_jpeg_in_two_halves_is_read_once_whole_with_the_case_and_objective_of_its_start(
    qtbot, watching, directory, reader
):
    workspace, content = watching.services.workspace, encoded(chart((300, 400)))
    first = workspace.new_case()
    with (directory / "chart.jpg").open("wb", buffering=0) as file:
        file.write(content[: len(content) // 2])
        wait_for_binding(qtbot, watching, directory / "chart.jpg")
        second = workspace.new_case()
        press_keys(watching, "O")
        watcher = watching.microscope.notice._watcher
        # Each failed attempt to load the half-written file postpones its due time.
        due_times = set()
        qtbot.waitUntil(
            lambda: due_times.update(watcher._due_times.copy().values()) or len(due_times) > 2, timeout=TIMEOUT_MS
        )
        file.write(content[len(content) // 2 :])
    wait_for_images(qtbot, watching, 1)
    qtbot.waitUntil(lambda: not watcher._due_times, timeout=TIMEOUT_MS)
    process_events(qtbot, watching)
    assert (get_names(first.fields), second.fields, reader.scales) == (["chart.jpg"], [], [0.5])
    assert workspace.open_case is second
    workspace.show_field(first.fields[0])
    process_events(qtbot, watching)
    assert watching.services.state.reading is first.fields[0].reading is not None
    assert_is_chart(watching.services.state.frame.pixels[-2:])


def test_a_renamed_file_and_one_overwritten_are_each_a_frame(qtbot, watching, directory):
    case = watching.services.workspace.new_case()
    (directory / "capture.tmp").write_bytes(FIELD)
    (directory / "capture.tmp").rename(directory / "capture.jpg")
    wait_for_images(qtbot, watching, 1)
    (directory / "capture.jpg").write_bytes(encoded(make_frame().pixels))
    wait_for_images(qtbot, watching, 2)
    assert [field.verdict for field in case.fields] == [Verdict.SUSPICIOUS, Verdict.NEGATIVE]


def test_a_hundred_files_at_once_are_each_read_once(qtbot, watching, directory, reader):
    case, expected = watching.services.workspace.new_case(), [f"{number:03}.jpg" for number in range(100)]
    for name in expected:
        (directory / name).write_bytes(FIELD)
    wait_for_images(qtbot, watching, 100)
    assert sorted(get_names(case.fields)) == expected
    assert len(reader.scales) == 100
    assert {field.verdict for field in case.fields} == {Verdict.SUSPICIOUS}


def test_a_disconnected_share_is_reported_and_its_new_files_stay_unassigned(qtbot, watching, directory):
    workspace, notice = watching.services.workspace, watching.microscope.notice
    case = workspace.new_case()
    away = directory.rename(directory.with_name("away"))
    qtbot.waitUntil(lambda: notice.label.text() == UNREACHABLE, timeout=TIMEOUT_MS)
    (away / "meanwhile.jpg").write_bytes(FIELD)
    away.rename(directory)
    wait_for_images(qtbot, watching, 1)
    assert notice.label.text() != UNREACHABLE
    assert "unfiled tray" in watching.banner.label.text()
    (directory / "after.jpg").write_bytes(FIELD)
    wait_for_images(qtbot, watching, 2)
    assert (get_names(workspace.unassigned), get_names(case.fields)) == (["meanwhile.jpg"], ["after.jpg"])


@pytest.mark.parametrize("event", ["restart", "sign-out", "idle gap"])
def test_new_frames_are_read_but_unfiled_after_a(event, qtbot, watching, open_window, directory, monkeypatch):
    window, case = (
        watching,
        watching.services.workspace.new_case(Details(accession="27-1", second_identifier="7", pathologist="P")),
    )
    if event == "restart":
        window.close()
        window = open_window(**window.services.settings.model_dump())
        qtbot.waitUntil(window.microscope.notice.isVisible, timeout=TIMEOUT_MS)
        assert len(window.services.workspace.open_cases) == 1
    elif event == "sign-out":
        case.set_call(case.case.parts[0].id, Call(Finding.NEGATIVE))
        case.sign_out()
    else:
        monkeypatch.setattr(workspace_module, "IDLE_GAP", timedelta(0))
    (directory / "new.jpg").write_bytes(FIELD)
    wait_for_images(qtbot, window, 1)
    (field,) = window.services.workspace.unassigned
    assert (field.name, field.verdict) == ("new.jpg", Verdict.SUSPICIOUS)
    assert np.any(field.reading.mask)


def test_a_frame_decoded_as_the_watch_stops_is_filed(qtbot, watching, directory):
    notice = watching.microscope.notice
    # The first page stops the watch while the second is still on its way to the window.
    watching.services.workspace.changed.connect(notice.stop)
    pages = [make_frame((x, 100, 80, 80)).pixels for x in (100, 200)]
    tifffile.imwrite(directory / "stack.tif", np.stack(pages), photometric="rgb")
    wait_for_images(qtbot, watching, 2)
    assert not notice.action.isChecked()
    assert get_names(watching.services.workspace.list_all_fields()) == ["stack.tif page 1", "stack.tif page 2"]


def test_the_same_key_stops_the_watcher_and_clears_its_setting(qtbot, watching, directory):
    press_keys(watching, "W")
    (directory / "new.jpg").write_bytes(FIELD)
    qtbot.waitUntil(lambda: all(each.name != "directory watcher" for each in threading.enumerate()), timeout=TIMEOUT_MS)
    process_events(qtbot, watching)
    assert (watching.services.workspace.list_all_fields(), watching.services.settings.watched_directory) == ([], "")
    assert "no longer watched" in watching.banner.label.text()


def test_a_frame_that_arrives_in_mid_stroke_waits_and_the_stroke_is_whole(qtbot, watching, directory):
    painted, pane = show_frame(qtbot, watching, make_frame()), watching.services.labels_pane
    press_keys(watching, "B")
    QTest.mousePress(pane.canvas, Qt.MouseButton.LeftButton, pos=map_to_widget(pane, 50, 50))
    (directory / "new.jpg").write_bytes(FIELD)
    wait_for_images(qtbot, watching, 2)
    QTest.mouseMove(pane.canvas, map_to_widget(pane, 350, 50))
    QTest.mouseRelease(pane.canvas, Qt.MouseButton.LeftButton, pos=map_to_widget(pane, 350, 50))
    assert watching.services.state.field is painted and painted.get_annotation().to_array()[50, 50:350].all()
    assert "A new frame waits in" in watching.banner.label.text()


def test_a_frame_for_another_theatre_does_not_come_up_behind_the_call_form(qtbot, watching, directory):
    workspace = watching.services.workspace
    called = show_frame(qtbot, watching, make_frame())
    receiving = workspace.new_case(Details(accession="27-2"))
    workspace.show_field(called)
    press_keys(watching, "F3")
    (directory / "new.jpg").write_bytes(FIELD)
    wait_for_images(qtbot, watching, 2)
    QApplication.activeModalWidget().close()
    assert (workspace.current, get_names(receiving.fields)) == (called, ["new.jpg"])
    assert watching.banner.label.text() == "A new frame waits in 27-2."
