import shutil
import sqlite3
import stat
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frozenread.cases import pixels
from frozenread.cases.records import Call, Case, Details, FinalDiagnosis, Finding, Primary
from frozenread.cases.store.backup import back_up_store, restore_backup
from frozenread.cases.store.connection import FILE_NAME, FORMAT_VERSION
from frozenread.cases.store.queries import Store
from frozenread.cases.store.rows import from_text, to_text
from frozenread.cases.store.schemas.case import decode_case, encode_case
from frozenread.errors import CancelledError, FrozenReadError
from frozenread.reading.decision import apply_threshold
from frozenread.session.workspace import UNASSIGNED
from tests.support.consultations import add_reading, make_noise_frame, paint_stroke, sign_out_case, start_case
from tests.support.exported_cases import HOSTILE


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def test_paint_on_a_calibrated_frame_reopens_with_the_same_pixels_and_scale_and_is_still_editable(
    open_workspace, monkeypatch
):
    monkeypatch.setattr(pixels, "STRIP_BYTES", 1700)
    workspace = open_workspace()
    field = workspace.add_field(make_noise_frame(), workspace.get_manual_destination())
    field.set_scale(0.2431, "40×")
    add_reading(field)
    annotation = field.get_annotation()
    paint_stroke(annotation), paint_stroke(annotation, y=55), annotation.undo()
    paint_stroke(field.get_annotation(HOSTILE), y=3)
    workspace.close()
    again = open_workspace().current
    assert np.array_equal(again.load_frame().pixels, make_noise_frame().pixels)
    assert (again.record, again.reading.summary()) == (field.record, field.reading.summary())
    assert {name: each.take_snapshot() for name, each in again.annotations.items()} == {
        name: each.take_snapshot() for name, each in field.annotations.items()
    }
    assert not again.get_annotation().to_array()[55].any()
    paint_stroke(again.get_annotation(), y=55)
    assert again.get_annotation().to_array()[55].any()


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_packing_pixels_loses_nothing(height, width, seed):
    flipped = make_noise_frame(seed, (height, width)).pixels[::-1, :, ::-1]
    assert np.array_equal(pixels.decode_pixels(pixels.encode_pixels(flipped), width), flipped)


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_survives_in_a_record(text):
    case = Case(Details(text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")))
    assert from_text(decode_case, to_text(encode_case(case))) == case


def test_every_reading_is_kept_with_its_model_and_settings(workspace):
    file, part = start_case(workspace)
    field = workspace.add_field(make_noise_frame(name="caf\udce9.tif"), part)
    add_reading(field)
    for threshold in (0.4, 0.3):
        field.accept_reading(apply_threshold(field.reading, threshold))
    field.set_scale(1.0)
    workspace.flush()
    assert workspace.store.load(file.id).fields[0].reading is None
    add_reading(field, cancer=False)
    workspace.flush()
    (stored,) = workspace.store.list_readings()
    assert [(each["um_per_px"], each["threshold"]) for each in stored.readings] == [(0.5, 0.5), (0.5, 0.3), (1, 0.5)]
    assert (stored.verdict, stored.readings[0]["model_hash"]) == ("negative", "0" * 64)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("", ["27-0143", HOSTILE]),
        (HOSTILE, [HOSTILE]),
        ("obrien CACIC", [HOSTILE]),
        ("270143", ["27-0143"]),
        ("adenocarc", ["27-0143"]),
        ("0143 obrien", []),
        ("'; DROP TABLE cases; --", []),
        ("27_01%9", []),
    ],
)
def test_search_ignores_case_accents_and_punctuation_and_takes_text_as_text(workspace, text, found):
    start_case(workspace, HOSTILE)
    sign_out_case(start_case(workspace, "27-0143")[0])
    workspace.flush()
    assert [case.details.accession for case in workspace.store.search_cases(text)] == found


def test_an_accession_number_that_two_cases_share_names_neither(workspace):
    (first, _), _ = start_case(workspace), start_case(workspace)
    workspace.flush()
    with pytest.raises(FrozenReadError, match="2 cases"):
        workspace.store.find("27-0142")
    assert workspace.store.find(first.id[:8]) == first.case


def test_a_scanned_accession_number_comes_before_newer_cases_that_merely_hold_it(workspace):
    start_case(workspace, "27-14"), start_case(workspace, "27-142"), start_case(workspace, "")
    workspace.flush()
    assert [case.details.accession for case in workspace.store.search_cases("27-14")] == ["27-14", "27-142"]
    assert [case.details.accession for case in workspace.store.search_cases("-", 2)] == ["", "27-142"]


def test_a_deleted_case_leaves_no_identifier_in_the_store_s_files_even_while_it_is_open(workspace):
    misfiled = workspace.add_field(
        make_noise_frame(name="Zwartendijk.tif"), start_case(workspace, "another patient")[1]
    )
    file, part = start_case(workspace, "27-7777", second_identifier="Zwartendijk")
    workspace.move_field([misfiled], part)
    sign_out_case(file)
    workspace.flush()
    workspace.delete_case(file, "27-7777")
    workspace.flush()
    left = b"".join(path.read_bytes() for path in workspace.store.directory.rglob("*") if path.is_file()).lower()
    assert b"zwartendijk" not in left and b"27-7777" not in left
    assert [entry.subject for entry in workspace.store.load_history(file.id)] == ["Case deleted"]


@pytest.mark.parametrize(("directory_mode", "mode"), [(None, 0o600), (0o755, 0o600), (0o2770, 0o660)])
def test_the_store_is_private_unless_its_directory_is_a_group_s(
    open_workspace, tmp_path, monkeypatch, directory_mode, mode
):
    directory = tmp_path / "moved #1 100%?"
    monkeypatch.setenv("FROZENREAD_STORE", str(directory))
    if directory_mode:
        directory.mkdir()
        directory.chmod(directory_mode)
    workspace = open_workspace()
    start_case(workspace)
    workspace.flush()
    assert {stat.S_IMODE(path.stat().st_mode) for path in directory.rglob("*") if path.is_file()} == {mode}
    assert stat.S_IMODE(directory.stat().st_mode) == (directory_mode or 0o700)


@pytest.mark.parametrize(
    ("kind", "words"), [("newer", "newer FrozenRead"), ("foreign", "not a Froz"), ("junk", "damaged")]
)
def test_a_store_that_is_not_ours_to_write_is_refused_untouched(open_workspace, tmp_path, kind, words):
    path = tmp_path / FILE_NAME
    if kind == "newer":
        open_workspace(tmp_path).close()
        run_sql(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    elif kind == "foreign":
        run_sql(path, "CREATE TABLE recipes (name)")
    else:
        path.write_bytes(b"not a database" * 99)
    before = path.read_bytes()
    workspace = open_workspace(tmp_path)
    assert add_reading(workspace.add_field(make_noise_frame(), workspace.get_manual_destination()))
    for use in (
        workspace.flush,
        workspace.store.search_cases,
        lambda: restore_backup(workspace.store, Path(__file__).with_name("store-1.sqlite")),
    ):
        with pytest.raises(FrozenReadError, match=words):
            use()
    assert words in workspace.notices[0]
    assert path.read_bytes() == before


@pytest.mark.parametrize("column", ["readings SET data", "thumbnails SET data", "sheets SET data", "fields SET record"])
def test_one_damaged_case_is_named_and_keeps_no_other_from_opening(open_workspace, column):
    workspace = open_workspace()
    field = workspace.add_field(make_noise_frame(), start_case(workspace, "damaged")[1])
    add_reading(field), paint_stroke(field.get_annotation())
    start_case(workspace, "whole")
    workspace.close()
    run_sql(workspace.store.path, f"UPDATE {column} = x'504b0304'")
    workspace = open_workspace()
    assert [file.case.title for file in workspace.open_cases] == ["whole"]
    assert "damaged" in workspace.notices[0]


def test_a_restore_brings_back_what_is_missing_and_overwrites_nothing(open_workspace, tmp_path):
    workspace, backup = open_workspace(), tmp_path / "backup"
    (kept, _), (lost, part) = start_case(workspace, "kept"), start_case(workspace, "lost")
    field, unfiled = (
        workspace.add_field(make_noise_frame(1), part),
        workspace.add_field(make_noise_frame(2), UNASSIGNED),
    )
    (
        add_reading(field),
        paint_stroke(field.get_annotation()),
        field.get_annotation().confirm_review(),
        sign_out_case(lost),
    )
    workspace.flush()
    history = workspace.store.load_history(lost.id)
    back_up_store(workspace.store, backup)
    kept.set_details(replace(kept.case.details, question="asked later"))
    workspace.delete_case(lost, "lost"), workspace.delete_field(unfiled)
    workspace.close()
    assert restore_backup(workspace.store, backup).startswith("Cases restored: 1.")
    assert restore_backup(workspace.store, backup).startswith("Cases restored: 0.")
    workspace = open_workspace()
    assert workspace.store.search_cases() == [lost.case, kept.case]
    deleted, *between, restored = workspace.store.load_history(lost.id)
    assert (deleted.subject, between, restored.what) == ("Case deleted", history, "Restored from a backup")
    assert workspace.store.load(lost.id).signed == lost.signed
    (again,) = workspace.store.load(lost.id).fields
    assert (again.verdict, again.get_annotation().take_snapshot()) == (
        "suspicious",
        field.get_annotation().take_snapshot(),
    )
    assert np.array_equal(again.load_frame().pixels, make_noise_frame(1).pixels)
    assert np.array_equal(workspace.unassigned[0].load_frame().pixels, make_noise_frame(2).pixels)
    assert (list(tmp_path.iterdir()), stat.S_IMODE(backup.stat().st_mode)) == ([backup], 0o600)


def test_a_backup_that_cannot_be_made_leaves_the_store_and_the_last_backup(workspace, tmp_path):
    def raise_cancelled(_):
        raise CancelledError

    start_case(workspace)
    workspace.flush()
    backup = tmp_path / "backup"
    back_up_store(workspace.store, backup)
    previous_content = backup.read_bytes()
    start_case(workspace, "27-0143")
    workspace.flush()
    for path in (workspace.store.path, tmp_path / "missing" / "backup"):
        with pytest.raises(FrozenReadError):
            back_up_store(workspace.store, path)
    with pytest.raises(CancelledError):
        back_up_store(workspace.store, backup, raise_cancelled)
    assert (backup.read_bytes(), len(workspace.store.search_cases())) == (previous_content, 2)


def test_a_backup_replaces_this_store_s_last_one_but_not_that_of_a_lost_store(workspace, open_workspace, tmp_path):
    backup, (deleted, _) = tmp_path / "backup", start_case(workspace, "deleted")
    start_case(workspace, "kept")
    for change in (lambda: None, lambda: workspace.delete_case(deleted)):
        change(), workspace.flush(), back_up_store(workspace.store, backup)
    fresh = open_workspace(tmp_path / "after the loss").store
    with pytest.raises(FrozenReadError, match="never had"):
        back_up_store(fresh, backup)
    restore_backup(fresh, backup), back_up_store(fresh, backup)
    assert [case.title for case in fresh.search_cases()] == ["kept"]


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5])
def test_a_backup_that_was_cut_short_is_refused(workspace, tmp_path, fraction):
    whole = Path(__file__).with_name("store-1.sqlite").read_bytes()
    (tmp_path / "cut").write_bytes(whole[: int(fraction * len(whole))])
    with pytest.raises(FrozenReadError, match=r"damaged|not a FrozenRead"):
        restore_backup(workspace.store, tmp_path / "cut")
    assert workspace.store.search_cases() == []


def test_a_store_of_format_1_opens_whole(open_workspace, tmp_path, monkeypatch):
    """The file was written by the first release. Never write it again: later formats must read it as it is."""
    shutil.copy(Path(__file__).with_name("store-1.sqlite"), tmp_path / FILE_NAME)
    monkeypatch.setenv("LOGNAME", "pathologist")
    workspace = open_workspace(tmp_path)
    (file,), (unfiled,) = workspace.open_cases, workspace.unassigned
    (field,), (part, second) = file.fields, file.case.parts
    assert (workspace.notices, workspace.current, field.part_id) == ([], field, part.id)
    assert file.case.details == Details("27-0142", HOSTILE, "OR 3", "Margin?", Primary.COLORECTAL, "sigmoid", True, "P")
    assert (part.name, second.name, part.turnaround) == ("segment VI", "margin", timedelta(minutes=14))
    assert part.call == Call(Finding.POSITIVE, "Adenocarcinoma", "the surgeon")
    assert part.final == FinalDiagnosis(Finding.POSITIVE, "Metastasis")
    assert file.case.frozen and len(file.case.sign_outs) == 2
    assert (file.case.sign_outs[1].reason, part.first_signed, file.case.margin_cut_off_mm) == ("a slip", "deferred", 2)
    assert "Amendment begun: a slip" in [entry.what for entry in workspace.store.load_history(file.id)]

    rows, columns = np.mgrid[:60, :80]
    chart = np.dstack([4 * rows, 3 * columns, rows + columns])
    assert np.array_equal(field.load_frame().pixels, chart) and np.array_equal(unfiled.load_frame().pixels, chart[::-1])
    record = field.record
    assert (record.um_per_px, record.objective, record.first_call, record.synthetic) == (0.25, "40×", "deferred", True)
    assert np.array_equal(field.reading.mask, (rows >= 10) & (rows < 30) & (columns >= 20) & (columns < 50))
    assert [each["um_per_px"] for each in Store(tmp_path).list_readings()[0].readings] == [0.5, 0.25]
    annotation = field.get_annotation()
    assert annotation.take_snapshot().reviewed
    assert np.array_equal(annotation.to_array(), np.select([rows < 10, columns < 20], [128, 255]))
    assert (annotation.margins[0].points, annotation.rulers) == (((1, 2), (70, 2)), (((0, 0), (30, 40)),))
    assert np.array_equal(field.get_annotation("R2").to_array(), 255 * (rows >= 50))
    previous, latest = file.signed
    assert np.array_equal(previous.drawn.get_reviewed_labels(), 255 * ((rows >= 22) & (columns >= 40)))
    assert (
        previous.measurements.margin.distance_mm == pytest.approx(0.005) and latest.drawn == annotation.take_snapshot()
    )
    file.start_amendment("still editable")
    paint_stroke(annotation)
    workspace.flush()
