"""Duplicate accession numbers, the deletion of signed-out cases, and where a patient's name may remain."""

import stat
import sys

import pytest

from frozenread.cases.copies import CaseCopy
from frozenread.cases.report.content import write_report
from frozenread.errors import FrozenReadError
from frozenread.exports.case_files import export_frames
from frozenread.exports.quality_review import QualityReview
from frozenread.exports.tables import write_readings
from frozenread.session.workspace import UNASSIGNED
from tests.support.consultations import add_reading, make_noise_frame, paint_stroke, sign_out_case, start_case


def export_everything(workspace, file, output_directory):
    output_directory.mkdir()
    write_readings(output_directory / "readings.csv", workspace.store)
    write_report(output_directory / "report.pdf", CaseCopy.of(file))
    export_frames(output_directory / "frames", CaseCopy.of(file))
    QualityReview.from_store(workspace.store).write_parts(output_directory / "quality.csv")


@pytest.mark.parametrize("through_unassigned", [False, True])
def test_a_moved_frame_carries_no_name_from_the_deleted_case(workspace, tmp_path, through_unassigned):
    wrong, wrong_part = start_case(workspace, "27-1", second_identifier="Zwartendijk")
    field = workspace.add_field(make_noise_frame(name="Zwartendijk 1.tif"), wrong_part)
    add_reading(field), paint_stroke(field.get_annotation())
    workspace.flush()
    right, right_part = start_case(workspace, "27-2")
    for part_id in [UNASSIGNED, right_part] if through_unassigned else [right_part]:
        workspace.move_field([field], part_id)
    workspace.delete_case(wrong)
    workspace.flush()
    export_everything(workspace, right, tmp_path / "exports")
    paths = [
        path for path in (*workspace.store.directory.rglob("*"), *(tmp_path / "exports").rglob("*")) if path.is_file()
    ]
    assert [path.name for path in paths if b"zwartendijk" in path.read_bytes().lower()] == []
    assert workspace.store.load(right.id).fields[0].name == "Moved frame"


def test_a_frame_keeps_its_name_when_assigned_to_a_case_or_moved_between_parts(workspace):
    file, part_id = start_case(workspace)
    field = workspace.add_field(make_noise_frame(name="wedge.tif"), UNASSIGNED)
    workspace.move_field([field], part_id)
    workspace.move_field([field], file.add_part().id)
    assert field.name == "wedge.tif"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_exports_with_identifiers_are_for_the_owner_alone(workspace, tmp_path):
    file, part_id = start_case(workspace)
    workspace.add_field(make_noise_frame(), part_id)
    workspace.flush()
    export_everything(workspace, file, tmp_path / "exports")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "exports").iterdir()}
    assert modes == {"readings.csv": 0o600, "report.pdf": 0o600, "quality.csv": 0o600, "frames": 0o700}


@pytest.mark.parametrize("is_open", [True, False])
def test_duplicates_ignore_case_and_punctuation_but_not_digits(workspace, is_open):
    existing, _ = start_case(workspace, "S27-0142")
    start_case(workspace, "S27-01420")
    if not is_open:
        workspace.close_case(existing)
    assert workspace.find_duplicates("s27 0142", "another id") == [existing.case]
    assert workspace.find_duplicates("S27-0142", existing.id) == []


@pytest.mark.parametrize("is_amending", [False, True])
def test_deleting_a_signed_out_case_needs_its_number_and_is_recorded(workspace, is_amending):
    file, _ = start_case(workspace, "27-0142")
    sign_out_case(file)
    if is_amending:
        file.start_amendment("A slip")
    for typed in ("", "27-0143"):
        with pytest.raises(FrozenReadError, match="type its accession number"):
            workspace.delete_case(file, typed)
    workspace.delete_case(file, "27-0142")
    workspace.flush()
    (entry,) = workspace.store.list_deletions()
    assert entry.after.startswith("signed out by P on 20")
    assert entry.after.endswith("calls: positive")
    assert workspace.store.search_cases() == []
