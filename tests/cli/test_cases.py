from contextlib import closing

from typer.testing import CliRunner

from frozenread.cli.main import app
from frozenread.session.workspace import Workspace
from tests.support.consultations import sign_out_case, start_case
from tests.support.exported_cases import HOSTILE


def run_cases(*arguments):
    return CliRunner().invoke(app, ["cases", *map(str, arguments)], catch_exceptions=False).output


def test_a_backup_restored_into_another_directory_lists_the_same_cases_with_their_history(tmp_path, monkeypatch):
    with closing(Workspace()) as workspace:
        sign_out_case(start_case(workspace, second_identifier=f"{HOSTILE}\x1b[2J")[0])
        start_case(workspace, "27-0143")
    listed = run_cases("list")
    assert HOSTILE in listed and "\x1b" not in listed
    run_cases("backup", tmp_path / "backup")

    monkeypatch.setenv("FROZENREAD_STORE", str(tmp_path / "group"))
    assert run_cases("where").strip() == str(tmp_path / "group" / "cases.sqlite")
    assert "Cases restored: 2" in run_cases("restore", tmp_path / "backup")
    assert run_cases("list") == listed
    _, found = run_cases("list", "cacic").splitlines()
    assert "27-0142" in found and found.endswith("signed out")
    assert run_cases("history", found.split()[0]).splitlines()[-2].endswith("Signed out: P")
