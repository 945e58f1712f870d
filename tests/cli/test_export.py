import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

from frozenread.cases.records import FinalDiagnosis, Finding
from frozenread.cases.report import fonts
from frozenread.cases.store.queries import Store
from frozenread.cases.store.tables import FIELDS
from frozenread.cli.main import app
from frozenread.errors import FrozenReadError
from frozenread.exports.tables import write_readings
from frozenread.labels.io.files import read_labels, write_labels
from frozenread.session.workspace import Workspace
from frozenread.settings import Settings
from tests.support.exported_cases import HOSTILE, MAP, MARGIN, OWN, SHAPE, add_case, add_field
from tests.support.readings import make_reading

FORMULA = f"=1+1 {HOSTILE}"


def run_command(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def read_csv_rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def populate_store(tmp_path, monkeypatch):
    """A signed-out case, and one under way with a frame read twice and a frame whose scale has changed since."""
    monkeypatch.chdir(tmp_path)
    with closing(Workspace()) as workspace:
        workspace.cut_off_mm = 2
        file, part = add_case(workspace, FORMULA, call=Finding.NEGATIVE)
        add_field(workspace, part, own=OWN).get_annotation().add_margin(MARGIN)
        file.sign_out()
        file.set_final(part.id, FinalDiagnosis(Finding.POSITIVE, "@home"))
        workspace.close_case(file)
        _, part = add_case(workspace, "27-2", "Other", call=None)
        reread_image = add_field(workspace, part)
        reread_image.accept_reading(make_reading(reread_image.load_frame(), MAP == 1))
        add_field(workspace, part).set_scale(5.0)


def test_report_uses_the_cut_off_stored_with_the_case():
    Settings(margin_cut_off_mm=0.5).save()
    run_command("export", "report", FORMULA, "--out", "report.pdf")
    text = " ".join(PdfReader("report.pdf").pages[0].extract_text().split())
    assert FORMULA in text and "0.60 mm from the margin, within the 2 mm cut-off" in text


def test_the_report_command_warns_of_letters_without_a_font(monkeypatch):
    monkeypatch.setattr(fonts, "SYSTEM_FONT_PATTERNS", ())
    with closing(Workspace()) as workspace:
        add_case(workspace, "27-3", "김민준")
    result = CliRunner().invoke(app, ["export", "report", "27-3", "--out", "report.pdf"])
    assert result.exit_code == 0 and "no font on this computer" in result.stderr


def test_frames_and_the_training_set_hold_the_reviewed_labels():
    run_command("export", "frames", FORMULA, "--out", "case")
    assert np.array_equal(read_labels(Path("case/frame-1.pathologist.geojson"), SHAPE), OWN)
    assert "Frames exported: 1" in run_command("export", "training-set", "--out", "set")
    assert np.array_equal(read_labels(Path("set", read_csv_rows("set/dataset.csv")[0]["mask"]), SHAPE), OWN)


def test_readings_table_lists_every_reading_and_marks_the_current_ones():
    run_command("export", "readings", "--out", "all.csv")
    (signed,) = (row for row in read_csv_rows("all.csv") if row["accession"] != "27-2")
    assert (signed["accession"], signed["file"], signed["frozen_call"]) == (f"'{FORMULA}", f"{HOSTILE}.png", "negative")
    assert float(signed["largest_focus_mm"]) == pytest.approx(np.hypot(0.4, 0.6))
    run_command("export", "readings", "--out", "one.csv", "--case", "27-2")
    assert [(row["frame"], row["verdict"], row["current"]) for row in read_csv_rows("one.csv")] == [
        ("1", "suspicious", "0"),
        ("1", "negative", "1"),
        ("2", "suspicious", "0"),
        ("2", "not_read", "1"),
    ]


def test_read_first_keeps_uncalled_parts_hidden_in_the_readings_table():
    write_readings(Path("all.csv"), Store(), read_first=True)
    assert sorted(row["verdict"] for row in read_csv_rows("all.csv")) == ["hidden", "hidden", "suspicious"]


def test_the_quality_review_prints_its_figures_and_saves_both_tables():
    output = run_command("export", "quality", "--out", "figures.csv", "--parts", "parts.csv")
    assert "Second reader right when it disagreed 1 of 1 (100.0%)" in " ".join(output.split())
    assert {"measure": "False negative", "value": "1 of 1 (100.0%)", "format_version": "1"} in read_csv_rows(
        "figures.csv"
    )
    (part,) = read_csv_rows("parts.csv")
    assert (part["outcome"], part["turnaround_min"], part["final_text"]) == ("false negative", "12.0", "'@home")
    assert "100.0%" not in run_command("export", "quality", "--until", "2026-03-01")


def test_imported_study_labels_give_the_same_kappa_in_the_store_and_as_files():
    for reader, name, labels in ((FORMULA, "a.png", OWN), ("B", "b.geojson", OWN | MAP)):
        write_labels(Path(name), labels, None, reader)
        run_command("import-labels", name, "27-2", "--frame", "1", "--reader", reader)
    run_command("export", "agreement", "--out", "agreement.csv")
    run_command("export", "frames", "27-2", "--out", "case")
    from_files = json.loads(run_command("agreement", *map(str, Path("case/readers").iterdir()), "--json"))[
        "fleiss_kappa"
    ]
    assert 0 < from_files < 1 and float(read_csv_rows("agreement.csv")[0]["Kappa"]) == pytest.approx(from_files)


def test_an_import_asks_about_unknown_classes_and_never_replaces_labels():
    write_labels(path := Path("a.geojson"), OWN, None, "")
    path.write_text(path.read_text().replace("Tumor", "Meta"))
    command = "import-labels", "a.geojson", "27-2", "--frame", "2"
    with pytest.raises(FrozenReadError, match=r"Meta\. Name each with --cancer"):
        run_command(*command)
    run_command(*command, "--cancer", "Meta")
    with pytest.raises(FrozenReadError, match="has labels already"):
        run_command(*command, "--not-cancer", "Meta")
    with pytest.raises(FrozenReadError, match="its frames are: 1, 2"):
        run_command(*command[:-1], "3")
    assert np.array_equal(Store().load(Store().find("27-2").id).fields[1].get_annotation().to_array(), OWN)
    with closing(Workspace()) as workspace:
        assert [file.case.title for file in workspace.open_cases] == ["27-2"]


def test_import_preserves_the_notice_about_a_partially_saved_frame():
    with closing(sqlite3.connect(Store().path)) as db, db:
        (session_id,) = db.execute("SELECT name FROM seats").fetchone()
        FIELDS.update_rows(db, {"verdict": None}, arriving=session_id)
    write_labels(Path("a.png"), OWN, None, "")
    run_command("import-labels", "a.png", "27-2", "--frame", "1")
    with closing(Workspace()) as workspace:
        assert workspace.notices == ["FrozenRead stopped while saving a new frame. Open that frame again."]


@pytest.mark.parametrize("command", [("report", "27-2", "--out"), ("quality", "--out"), ("quality", "--parts")])
def test_export_never_overwrites_the_store(command):
    with pytest.raises(FrozenReadError, match="outside the case store"):
        run_command("export", *command, str(Store().path))
    assert len(Store().search_cases()) == 2
