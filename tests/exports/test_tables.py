import csv
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from frozenread.exports.tables import sanitize_file_stem, write_csv

NAME = "O'Brien <b>=SUM(A1) ../Čačić"


def test_text_never_starts_a_formula_and_numbers_stay_numbers(tmp_path):
    formulas = ["=SUM(A1)", "+1", "-1+1", "@A1", " =A1", "\t1"]
    row = [NAME, 'a;=A1,"b"\nc', -0.5, None, *formulas]
    write_csv(tmp_path / "a.csv", ["column"] * len(row), [row])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        _, read = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert read == [NAME, 'a;=A1,"b"\nc', -0.5, "", *(f"'{formula}" for formula in formulas), 1]


@pytest.mark.parametrize(
    ("text", "stem"),
    [(NAME, "O'Brien _b_=SUM(A1) __Čačić"), ("27/0142", "27_0142"), ("nul.txt", "_nul.txt"), (" . ", "case")],
)
def test_a_file_name_keeps_the_letters(text, stem):
    assert sanitize_file_stem(text) == stem


@given(st.text())
@example("C:\\..\\" + "語" * 300)
def test_any_text_makes_one_short_name_inside_its_directory(text):
    stem = sanitize_file_stem(text)
    assert PurePosixPath(stem).parts == PureWindowsPath(stem).parts == (stem,)
    assert len(stem.encode()) < 100 and stem[0] not in ".-" and stem[-1] not in ". "
