"""Getting work back in the window: earlier labels, a damaged store and damaged settings."""

import sqlite3
from contextlib import closing

import pytest

from benchmarks.corruption import populate_store
from frozenread.cases.store.backup import back_up_store
from frozenread.cases.store.queries import Store
from frozenread.settings import get_user_directory
from frozenread.ui.app import application
from tests.support.consultations import sign_out_case, start_case
from tests.support.window import (
    TIMEOUT_MS,
    drag_mouse,
    make_frame,
    press_keys,
    process_events,
    show_frame,
    wait_for_dialog,
)


def open_label_versions(qtbot, window):
    press_keys(window, "Ctrl+H")
    history = wait_for_dialog(qtbot)
    press_keys(None, "Alt+L")
    qtbot.waitUntil(lambda: history.is_closed, timeout=TIMEOUT_MS)
    process_events(qtbot, window)
    return wait_for_dialog(qtbot)


def draw_and_clear(qtbot, window):
    """Return the case, and the snapshot of its labels before they were cleared."""
    file, _ = start_case(window.services.workspace)
    annotation = show_frame(qtbot, window, make_frame()).get_annotation()
    press_keys(window, "B")
    drag_mouse(window.services.labels_pane, (20, 20), (60, 20))
    snapshot = annotation.take_snapshot()
    annotation.clear_labels()
    return file, snapshot


def test_cleared_labels_are_restored_after_the_case_is_reopened(qtbot, window):
    workspace = window.services.workspace
    file, snapshot = draw_and_clear(qtbot, window)
    workspace.close_case(file)
    annotation = workspace.show_case(workspace.fetch_case(file.id)).fields[0].get_annotation()
    process_events(qtbot, window)
    assert not annotation.can_undo and not annotation.to_array().any()
    dialog = open_label_versions(qtbot, window)
    press_keys(None, "Alt+R")
    qtbot.waitUntil(lambda: dialog.is_closed, timeout=TIMEOUT_MS)
    assert annotation.take_snapshot() == snapshot and annotation.to_array()[20, 40] and annotation.can_undo
    workspace.flush()
    assert [version.reason for version in workspace.store.list_label_versions(file.id)[:2]] == ["restored", "cleared"]
    assert "labels restored" in workspace.store.load_history(file.id)[-1].what


def test_signed_out_case_refuses_an_earlier_version(qtbot, window):
    file, _ = draw_and_clear(qtbot, window)
    sign_out_case(file)
    dialog = open_label_versions(qtbot, window)
    dialog.restore_button.click()
    assert "amend" in dialog.message.text().lower() and not window.services.state.annotation.to_array().any()
    dialog.reject()


@pytest.mark.parametrize("size", [0, 50, 20_000])
def test_truncated_store_gives_a_notice_that_names_the_last_backup(open_window, tmp_path, size):
    store = Store()
    populate_store(store.directory, 1)
    back_up_store(store, tmp_path / "monday")
    store.path.write_bytes(store.path.read_bytes()[:size])
    window = open_window()
    notice = window.banner.label.text()
    window.services.workspace.close(discard=True)
    window.services.workspace.flush = lambda: None
    assert "damaged" in notice and str(tmp_path / "monday") in notice


def test_case_list_shows_intact_cases_and_names_the_damaged_one(qtbot, open_window):
    store = Store()
    damaged_id, _ = populate_store(store.directory, 2)
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE cases SET record = replace(record, 'H 4711', 'H 4712') WHERE id = ?", (damaged_id,))
    window = open_window()
    press_keys(window, "Ctrl+F")
    dialog = wait_for_dialog(qtbot)
    process_events(qtbot, window)
    assert [case.title for case in dialog.cases] == ["27-0001"] and "27-0000" in dialog.message.text()
    dialog.reject()


def test_window_starts_with_an_empty_settings_file(open_window, monkeypatch):
    (get_user_directory() / "settings.json").touch()
    monkeypatch.setattr(application, "_create_window", lambda settings, _: open_window(**settings.model_dump()))
    monkeypatch.setattr(application, "_warm_up", lambda _: None)
    monkeypatch.setattr(application.sys, "setswitchinterval", lambda _: None)
    assert "settings were damaged" in application.open_window().banner.label.text()
