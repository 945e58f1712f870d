"""No margin is clear at a pixel size that is a placeholder, assumed or contradicted, until the user confirms it."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from frozenread import load_frame
from frozenread.acquisition.calibration import Calibration, CalibrationStore
from frozenread.cases.copies import CaseCopy
from frozenread.cases.image import CaseImage
from frozenread.cases.objectives import apply_default_scale, make_camera_field
from frozenread.errors import FrozenReadError
from frozenread.exports.case_files import export_frames
from frozenread.exports.training_set import export_training_set
from frozenread.frames.frame import Frame
from frozenread.session.workspace import Workspace
from tests.support.exported_cases import MAP, MARGIN, SHAPE, UM_PER_PX, add_case
from tests.support.readings import make_reading

FRAME = Frame(np.full((*SHAPE, 3), 200, np.uint8), UM_PER_PX)
PLACEHOLDER_FRAME = replace(FRAME, scale_confirmed=False)


@pytest.fixture
def calibrations(tmp_path):
    calibrations = CalibrationStore(tmp_path / "calibrations.json")
    calibrations.add_calibration(Calibration("2×", 5.0, SHAPE))
    return calibrations


def read_field(field, estimated_um_per_px=None):
    reading = make_reading(field.load_frame(), MAP == 255)
    field.accept_reading(
        replace(reading, prediction=replace(reading.prediction, estimated_um_per_px=estimated_um_per_px))
    )


def get_finding(field):
    field.get_annotation().add_margin(MARGIN)
    return field.get_measurement_input(1).get_result().margin.finding


@pytest.mark.parametrize(
    ("frame", "estimate"), [(PLACEHOLDER_FRAME, None), (FRAME, 4.0)], ids=["placeholder", "contradicted"]
)
@pytest.mark.parametrize(("is_reviewed", "is_blinded"), [(False, False), (True, False), (True, True)])
def test_a_contradicted_size_clears_no_margin_until_it_is_confirmed(frame, estimate, is_reviewed, is_blinded):
    field = CaseImage.from_frame(frame)
    field.set_read_first(is_blinded)
    read_field(field, estimate)
    if is_reviewed:
        field.get_annotation().set_labels(MAP)
    assert get_finding(field) == "indeterminate"
    field.confirm_scale()
    assert get_finding(field) == "clear"


def test_a_confirmation_does_not_cover_a_contradiction_that_comes_later():
    field = CaseImage.from_frame(PLACEHOLDER_FRAME)
    field.confirm_scale()
    read_field(field, 4.0)
    assert get_finding(field) == "indeterminate"


def test_a_corrected_size_is_checked_against_the_tissue_again():
    field = CaseImage.from_frame(FRAME)
    read_field(field, 4.0)
    field.confirm_scale()
    field.set_scale(20.0)
    read_field(field, 4.0)
    assert get_finding(field) == "indeterminate"


def test_a_confirmation_is_stored_and_noted_in_the_history():
    with closing(Workspace()) as workspace:
        file, part = add_case(workspace)
        confirmed, _ = (workspace.add_field(PLACEHOLDER_FRAME, part.id) for _ in range(2))
        confirmed.confirm_scale()
    with closing(Workspace()) as workspace:
        assert [field.scale_confirmed for field in workspace.open_case.fields] == [True, False]
        entry = workspace.store.load_history(file.id)[-1]
    assert (entry.before, entry.after) == ("10 µm/px, unconfirmed", "10 µm/px")


def test_the_objective_in_use_is_only_an_assumption_for_an_opened_file(calibrations):
    field = CaseImage.from_frame(replace(FRAME, um_per_px=None))
    apply_default_scale(field, calibrations)
    assert (field.um_per_px, field.scale_confirmed) == (5.0, False)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (replace(FRAME, um_per_px=None), True),
        (replace(FRAME, um_per_px=5.1), True),
        (PLACEHOLDER_FRAME, True),
        (FRAME, False),
    ],
    ids=["no size", "agrees", "placeholder", "disagrees"],
)
def test_a_camera_file_is_unconfirmed_only_if_it_contradicts_the_objective(calibrations, frame, expected):
    field = make_camera_field(frame, calibrations, "2×")
    assert (field.um_per_px, field.scale_confirmed) == (5.0, expected)


def test_an_export_does_not_turn_a_placeholder_into_a_confirmed_size(workspace, tmp_path):
    file, part = add_case(workspace)
    workspace.add_field(PLACEHOLDER_FRAME, part.id).get_annotation().set_labels(MAP)
    export_frames(tmp_path / "frames", CaseCopy.of(file))
    assert load_frame(tmp_path / "frames/frame-1.ome.tif").um_per_px is None
    workspace.flush()
    with pytest.raises(FrozenReadError, match="1 with an unconfirmed pixel size"):
        export_training_set(tmp_path / "training", workspace.store)
