import csv
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from frozenread.cases.records import Case, Details, FinalDiagnosis, Finding
from frozenread.cli.main import app
from frozenread.datasets.dataset import open_dataset, split_for_training
from frozenread.datasets.loaders.table import read_table
from frozenread.errors import FrozenReadError
from frozenread.exports.training_set import TABLE, assign_pseudonyms, assign_splits, export_training_set
from frozenread.frames.geometry import rasterize_stroke
from tests.support.exported_cases import MARGIN, OWN, SHAPE, add_case, add_field


def exported(workspace, directory):
    workspace.flush()
    result = export_training_set(directory, workspace.store)
    with (directory / TABLE).open(newline="") as file:
        return result, list(csv.DictReader(file))


def test_reviewed_frames_become_a_data_set_that_names_nobody(workspace, tmp_path):
    _, part = add_case(workspace, "H27-XQZW", "Wojciechowska 4417093")
    field = add_field(workspace, part, own=OWN)
    add_field(workspace, part, own=OWN * 0)
    _, rows = exported(workspace, tmp_path)
    cancer, benign = sorted(rows, key=lambda row: row["label"], reverse=True)
    assert (cancer["label"], benign["label"], float(cancer["um_per_px"])) == ("cancer", "benign", 10)
    assert np.array_equal(Image.open(tmp_path / cancer["image"]), field.load_frame().pixels)
    assert np.array_equal(Image.open(tmp_path / cancer["mask"]), OWN)
    assert len({sample.patient for sample in read_table(tmp_path / TABLE, None)}) == 1
    assert Image.open(tmp_path / cancer["image"]).info == {}
    assert set(Image.open(tmp_path / cancer["mask"]).info) == {"Software", "dpi"}
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        written = str(path.relative_to(tmp_path)).encode() + path.read_bytes()
        for secret in ("XQZW", "Wojciechowska", "4417093", "O'Brien", "Đurić", "Theatre", "2026-", field.id):
            assert secret.encode() not in written


def test_frames_that_would_mislead_training_are_left_out_and_counted(workspace, tmp_path):
    _, part = add_case(workspace)
    add_field(workspace, part).get_annotation().add_margin(MARGIN)
    add_field(workspace, part).get_annotation().paint_region(rasterize_stroke((30, 120), (40, 120), 9, SHAPE), 255)
    add_field(workspace, part).get_annotation("A study reader").set_labels(OWN)
    add_field(workspace, part, own=OWN, synthetic=True)
    add_field(workspace, part, own=OWN, um_per_px=None)
    add_field(workspace, add_case(workspace, "2", "")[1], own=OWN)
    overturned, other_part = add_case(workspace, "3", "Other")
    add_field(workspace, other_part, own=OWN)
    overturned.set_final(other_part.id, FinalDiagnosis(Finding.NEGATIVE))
    with pytest.raises(FrozenReadError, match=r"No case has reviewed labels.*1 with no pixel size"):
        exported(workspace, tmp_path / "out")
    assert not list(tmp_path.iterdir())
    add_field(workspace, part, own=OWN)
    result, rows = exported(workspace, tmp_path / "out")
    assert len(rows) == 1 and sorted(result.excluded.values()) == [1, 1, 1, 1]


def test_a_patient_keeps_one_code_and_one_split_as_cases_are_added(workspace, tmp_path):
    add_field(workspace, add_case(workspace, "1", "Čačić, Ana")[1], own=OWN)
    _, (first,) = exported(workspace, tmp_path / "before")
    add_field(workspace, add_case(workspace, "2", "ana cacic")[1], own=OWN)
    add_field(workspace, add_case(workspace, "3", "Ivo Horvat")[1], own=OWN)
    result, rows = exported(workspace, tmp_path / "after")
    assert result.patients == 2
    assert [row["split"] for row in rows if row["patient"] == first["patient"]] == [first["split"]] * 2


def test_cases_linked_by_either_identifier_are_one_patient():
    typed = [
        ("A1", "0012-345"),
        ("A2", "12345"),
        ("a 2", "Horvat"),
        ("A3", "HORVAT"),
        ("A4", "54321"),
        ("", ""),
        ("", ""),
    ]
    cases = [Case(Details(*identifiers)) for identifiers in typed]
    codes = [assign_pseudonyms(cases)[case.id] for case in cases]
    assert len(set(codes[:4])) == 1 and len(set(codes)) == 4


def test_patients_fall_70_15_15_into_the_splits():
    splits = {}
    for count in range(1, 41):
        splits = assign_splits([f"p{number}" for number in range(count)], previous := splits)
        assert previous.items() <= splits.items() and len(set(splits.values())) == min(count, 3)
    assert Counter(splits.values()) == {"train": 28, "val": 6, "test": 6}


def test_three_patients_are_enough_to_train_and_evaluate_and_fewer_are_reported(workspace, tmp_path):
    for count in (1, 2, 3):
        add_field(workspace, add_case(workspace, f"27-{count}", f"H {count}")[1], own=OWN, um_per_px=2.0)
        result, _ = exported(workspace, tmp_path / str(count))
        assert ("No patient is in" in str(result)) == (count < 3)
    for count in "23":
        assert [len(split) for split in split_for_training(open_dataset(tmp_path / count))] == [1, 1]
    scored = CliRunner().invoke(app, ["evaluate", str(tmp_path / "3"), "--json"], catch_exceptions=False)
    assert json.loads(scored.stdout)["frames"]["cancer"] == 1


def test_two_patients_who_turn_out_to_be_one_leave_the_test_split(workspace, tmp_path):
    files = []
    for number in "123":
        file, part = add_case(workspace, number, f"H {number}")
        add_field(workspace, part, own=OWN)
        exported(workspace, tmp_path / number)
        files.append(file)
    files[2].set_details(replace(files[2].case.details, second_identifier="h1"))
    result, _ = exported(workspace, tmp_path / "merged")
    assert result.frames == {"train": 2, "val": 1}
