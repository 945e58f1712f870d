import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from frozenread import atomic_io as saving
from frozenread.atomic_io import save_json, write_atomically, write_directory_atomically
from frozenread.errors import FrozenReadError


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_content_is_synchronised_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    path, calls = tmp_path / "result.json", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append((os.fstat(descriptor).st_ino, path.exists())))
    save_json(path, 1)
    assert calls == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.fixture
def deny_renames(monkeypatch):
    def deny_rename(count):
        denials, replace = [PermissionError(13, "Access is denied")] * count, Path.replace

        def replace_unless_denied(source, destination):
            if denials:
                raise denials.pop()
            return replace(source, destination)

        monkeypatch.setattr(Path, "replace", replace_unless_denied)
        monkeypatch.setattr(saving.time, "sleep", lambda _: None)

    return deny_rename


def test_rename_is_retried_while_another_program_holds_the_file(tmp_path, deny_renames):
    deny_renames(3)
    save_json(tmp_path / "result.json", 1)
    assert (tmp_path / "result.json").read_text() == "1\n"


def test_permanently_denied_rename_keeps_the_previous_file(tmp_path, deny_renames):
    save_json(tmp_path / "result.json", 1)
    deny_renames(100)
    with pytest.raises(FrozenReadError, match="Access is denied"):
        save_json(tmp_path / "result.json", 2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["1\n"]


@pytest.mark.parametrize(
    ("parent_mode", "file_mode", "directory_mode"),
    [(0o755, 0o600, 0o700), (0o1777, 0o600, 0o700), (0o770, 0o660, 0o770)],
)
def test_private_output_is_closed_to_other_users(tmp_path, parent_mode, file_mode, directory_mode):
    tmp_path.chmod(parent_mode)
    with write_atomically(tmp_path / "report.pdf", private=True) as temporary_path:
        assert get_mode(temporary_path.parent) & 0o067 == 0
        temporary_path.touch()
    with write_directory_atomically(tmp_path / "export", private=True) as temporary_path:
        (temporary_path / "frame.json").touch()
    modes = [get_mode(tmp_path / name) for name in ("report.pdf", "export", "export/frame.json")]
    assert modes == [file_mode, directory_mode, file_mode]


@pytest.mark.parametrize("name", ["copy.csv", "copy.csv-wal"])
def test_output_never_replaces_a_case_database_whatever_its_name(tmp_path, name):
    content = (Path(__file__).parent / "cases" / "store" / "store-1.sqlite").read_bytes()
    (tmp_path / "copy.csv").write_bytes(content)
    with pytest.raises(FrozenReadError, match="case store or a backup"):
        save_json(tmp_path / name, 1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_termination_removes_unfinished_output(tmp_path):
    script = """
import signal, sys
from pathlib import Path
from frozenread.atomic_io import handle_termination, write_atomically
signal.signal(signal.SIGTERM, handle_termination)
with write_atomically(Path(sys.argv[1])) as temporary_path:
    temporary_path.touch()
    signal.raise_signal(signal.SIGTERM)
"""
    process = subprocess.run([sys.executable, "-c", script, tmp_path / "result"], check=False)
    assert (process.returncode, list(tmp_path.iterdir())) == (-signal.SIGTERM, [])
