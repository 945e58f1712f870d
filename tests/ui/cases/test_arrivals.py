"""The case on screen, and the frame being edited, change only by the user's action."""

import threading

import pytest
from PIL import Image

from frozenread.ui.app.application import _open_forwarded_paths
from tests.support.consultations import start_case
from tests.support.window import TIMEOUT_MS, drag_mouse, drop_files, make_frame, press_keys, process_events, show_frame


@pytest.fixture
def image_path(tmp_path):
    Image.fromarray(make_frame().pixels).save(tmp_path / "field.png")
    return tmp_path / "field.png"


@pytest.fixture
def two_cases(qtbot, window):
    """The case on screen, with one frame, and another that is receiving."""
    workspace = window.services.workspace
    on_screen, _ = start_case(workspace, "27-2")
    field = show_frame(qtbot, window, make_frame())
    receiving, _ = start_case(workspace, "27-1")
    workspace.show_field(field)
    process_events(qtbot, window)
    return on_screen, receiving


@pytest.fixture
def save_camera_file(qtbot, window, image_path, tmp_path):
    directory, watch = tmp_path / "camera", window.microscope.notice
    directory.mkdir()
    image_path.copy(directory / "old.png")
    watch.start(directory)
    qtbot.waitUntil(watch.isVisible, timeout=TIMEOUT_MS)

    def save_image():
        count = len(window.services.workspace.list_all_fields())
        image_path.copy(directory / f"{count}.png")
        qtbot.waitUntil(lambda: len(window.services.workspace.list_all_fields()) > count, timeout=TIMEOUT_MS)
        process_events(qtbot, window)

    return save_image


def test_a_camera_file_for_another_case_waits_and_the_next_stroke_lands_on_screen(window, two_cases, save_camera_file):
    on_screen, receiving = two_cases
    press_keys(window, "B")
    save_camera_file()
    drag_mouse(window.services.labels_pane, (20, 20), (60, 20))
    assert on_screen.fields[0].get_annotation().to_array()[20, 40]
    assert len(receiving.fields) == 1
    assert window.banner.label.text() == "A new frame waits in 27-1."


def test_a_camera_file_replaces_the_frame_on_screen_only_until_it_is_edited(qtbot, window, save_camera_file):
    open_case, _ = start_case(window.services.workspace)
    show_frame(qtbot, window, make_frame())
    save_camera_file()
    assert window.services.state.field is open_case.fields[1]
    press_keys(window, "B")
    drag_mouse(window.services.labels_pane, (20, 20), (60, 20))
    save_camera_file()
    assert window.services.state.field is open_case.fields[1]


def test_a_dropped_file_is_added_to_the_displayed_case(qtbot, window, two_cases, image_path):
    on_screen, receiving = two_cases
    drop_files(window, image_path)
    process_events(qtbot, window)
    assert (len(on_screen.fields), receiving.fields) == (2, [])
    assert window.services.state.field is on_screen.fields[1]


@pytest.mark.parametrize("user_action", ["switch case", "paint"])
def test_a_slow_open_does_not_replace_the_users_newer_selection(qtbot, window, two_cases, user_action):
    (on_screen, receiving), services, is_loaded = two_cases, window.services, threading.Event()
    services.loader.open_frames(lambda _: [make_frame()] if is_loaded.wait(TIMEOUT_MS / 1000) else [])
    if user_action == "paint":
        press_keys(window, "B")
        drag_mouse(services.labels_pane, (20, 20), (60, 20))
    else:
        press_keys(window, "Ctrl+Tab")
    expected = services.workspace.open_case, services.workspace.current
    is_loaded.set()
    process_events(qtbot, window)
    assert (services.workspace.open_case, services.workspace.current) == expected
    assert (len(on_screen.fields), receiving.fields) == (2, [])
    assert window.banner.label.text() == "A new frame waits in 27-2."


def test_a_file_from_a_second_instance_waits_in_the_unassigned_when_the_case_is_ambiguous(
    qtbot, window, two_cases, image_path
):
    _open_forwarded_paths(window, [image_path], None)
    process_events(qtbot, window)
    assert window.services.state.field is two_cases[0].fields[0]
    assert len(window.services.workspace.unassigned) == 1


def test_files_opened_at_once_on_an_empty_workspace_start_one_case(qtbot, window, image_path):
    for _ in range(2):
        _open_forwarded_paths(window, [image_path], None)
    process_events(qtbot, window)
    assert [len(open_case.fields) for open_case in window.services.workspace.open_cases] == [2]
