"""Damage is detected and named, backups survive it, and a failed write blocks no other."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from benchmarks.corruption import FAILURES, inject_faults, populate_store
from frozenread.cases.store import connection as database
from frozenread.cases.store.backup import back_up_store, restore_backup
from frozenread.cases.store.queries import Store
from frozenread.errors import FrozenReadError
from tests.support.consultations import make_noise_frame, paint_stroke, start_case

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and resource limits")


@pytest.fixture
def store():
    """The user's store, with the cases 27-0000 and 27-0001."""
    populate_store(Store().directory, 2)
    return Store()


@pytest.fixture
def backup_path(store, tmp_path):
    (tmp_path / "backups").mkdir()
    back_up_store(store, tmp_path / "backups" / "good")
    return tmp_path / "backups" / "good"


def run_command(setup_code, *arguments):
    code = f"from frozenread.cli.main import main\n{setup_code}\nmain()"
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, timeout=120
    )


def corrupt_pixel_size(path, case_id):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE fields SET record = replace(record, '0.5', '4.5') WHERE case_id = ?", (case_id,))


def test_bit_flips_and_truncations_give_the_original_data_or_a_damage_error():
    outcomes = inject_faults(flip_count=60, truncation_count=16, case_count=2)
    assert [key for key in outcomes if key[1] in FAILURES] == []
    assert outcomes["flip", "detected"] and outcomes["truncation", "detected"]


def test_damage_names_its_case_and_spares_the_others_and_the_backup(store, backup_path):
    damaged, intact, content = store.find("27-0000"), store.find("27-0001"), backup_path.read_bytes()
    corrupt_pixel_size(store.path, damaged.id)
    for operation in (
        lambda: store.load(damaged.id),
        store.verify_integrity,
        lambda: back_up_store(store, backup_path),
    ):
        with pytest.raises(FrozenReadError, match="27-0000") as raised:
            operation()
        assert "27-0001" not in str(raised.value)
    assert store.load(intact.id).fields[0].um_per_px == 0.5
    assert backup_path.read_bytes() == content


def test_restore_takes_only_the_intact_cases_of_a_damaged_backup(store, backup_path, tmp_path):
    corrupt_pixel_size(backup_path, store.find("27-0000").id)
    new_store = Store(tmp_path / "new")
    with pytest.raises(FrozenReadError, match=r"Cases restored: 1.*27-0000"):
        restore_backup(new_store, backup_path)
    assert [case.title for case in new_store.search_cases()] == ["27-0001"]


def test_older_copy_of_the_store_does_not_replace_a_newer_backup(store, backup_path, open_workspace, tmp_path):
    older_store = Store(shutil.copytree(store.directory, tmp_path / "older"))
    workspace = open_workspace()
    workspace.show_case(workspace.fetch_case(store.find("27-0000").id)).start_amendment("a later change")
    workspace.flush()
    back_up_store(store, backup_path)
    content = backup_path.read_bytes()
    with pytest.raises(FrozenReadError, match="never had"):
        back_up_store(older_store, backup_path)
    assert backup_path.read_bytes() == content


def test_backup_does_not_replace_another_kind_of_file(store, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(b"\xff\xd8\xff photo")
    with pytest.raises(FrozenReadError, match="not a FrozenRead backup"):
        back_up_store(store, tmp_path / "photo.jpg")
    assert (tmp_path / "photo.jpg").read_bytes() == b"\xff\xd8\xff photo"


def test_export_does_not_replace_a_backup(backup_path):
    content = backup_path.read_bytes()
    result = run_command("", "export", "readings", "--out", backup_path)
    assert result.returncode == 1 and "was not replaced" in result.stderr
    assert backup_path.read_bytes() == content


def test_uri_of_a_windows_share_has_no_authority():
    """SQLite accepts only an empty authority or localhost."""
    uri = database.make_uri(PureWindowsPath(r"\\server\share\cases #1"), "ro")
    assert uri == "file:////server/share/cases%20%231?mode=ro"


@posix_only
def test_backup_to_a_full_disk_gives_one_line_and_leaves_nothing(backup_path):
    content = backup_path.read_bytes()
    setup_code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))"
    result = run_command(setup_code, "cases", "backup", backup_path)
    assert result.stderr == "good could not be saved: the disk is full or failing.\n"
    assert (list(backup_path.parent.iterdir()), backup_path.read_bytes()) == ([backup_path], content)


@posix_only
def test_sigterm_during_a_backup_leaves_no_hidden_copy(backup_path):
    setup_code = "import os, signal; os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)"
    result = run_command(setup_code, "cases", "backup", backup_path.with_name("new"))
    assert (result.returncode, list(backup_path.parent.iterdir())) == (-signal.SIGTERM, [backup_path])


def test_write_that_always_fails_blocks_no_other_and_is_reported_until_it_succeeds(workspace, monkeypatch):
    with monkeypatch.context() as patch:
        first_file, part = start_case(workspace, "blocked")
        field = workspace.add_field(make_noise_frame(), part)
        workspace.flush()
        patch.setattr(type(field.get_annotation().take_snapshot()), "to_bytes", lambda _: 1 / 0)
        paint_stroke(field.get_annotation())
        second_file, part = start_case(workspace, "unaffected")
        workspace.add_field(make_noise_frame(1), part)
        with pytest.raises(FrozenReadError, match="ZeroDivisionError"):
            workspace.flush()
        assert (workspace.store.load(second_file.id).fields[0].load_frame().pixels == make_noise_frame(1).pixels).all()
        assert workspace.write_queue.error_message
    workspace.flush()
    assert workspace.write_queue.error_message is None
    assert (
        workspace.store.load(first_file.id).fields[0].get_annotation().take_snapshot()
        == field.get_annotation().take_snapshot()
    )


def test_commits_are_serialised_where_sqlite_has_the_wal_reset_bug(store, monkeypatch):
    monkeypatch.setattr(database, "HAS_WAL_RESET_BUG", True)
    monkeypatch.setattr(database, "BUSY_TIMEOUT_S", 0)
    with database.lock_writes(store.path), pytest.raises(FrozenReadError, match="holding it"), store.edit_splits():
        pass
