"""Area that was not scanned stays marked as such in a case's exports."""

import numpy as np
import pytest

from frozenread import load_frame
from frozenread.cases.copies import CaseCopy
from frozenread.exports.case_files import export_frames
from frozenread.exports.training_set import export_training_set
from frozenread.frames.frame import Frame
from frozenread.labels.io.files import read_labels
from tests.support.exported_cases import SHAPE, UM_PER_PX, add_case

COVERAGE = np.ones(SHAPE, bool)
COVERAGE[20:60, 30:90] = False


@pytest.fixture
def case_file(workspace):
    """A case with one partly scanned image, reviewed as free of cancer."""
    file, part = add_case(workspace)
    pixels = np.full((*SHAPE, 3), (225, 150, 200), np.uint8)
    pixels[~COVERAGE] = 255
    workspace.add_field(Frame(pixels, UM_PER_PX, coverage=COVERAGE), part.id).get_annotation().set_labels(
        np.zeros(SHAPE, np.uint8)
    )
    workspace.flush()
    return file


def test_an_exported_frame_opens_with_its_coverage(case_file, tmp_path):
    export_frames(tmp_path / "frames", CaseCopy.of(case_file))
    frame = load_frame(tmp_path / "frames/frame-1.ome.tif")
    assert np.array_equal(frame.coverage, COVERAGE)
    assert np.array_equal(frame.pixels, case_file.fields[0].load_frame().pixels)
    assert frame.um_per_px == UM_PER_PX


@pytest.mark.usefixtures("case_file")
def test_a_training_set_does_not_label_unscanned_area_as_benign(workspace, tmp_path):
    export_training_set(tmp_path / "training", workspace.store)
    (image_path,), (mask_path,) = ((tmp_path / "training" / name).iterdir() for name in ("images", "masks"))
    assert np.array_equal(load_frame(image_path).coverage, COVERAGE)
    assert np.array_equal(read_labels(mask_path), np.where(COVERAGE, 0, 128))
