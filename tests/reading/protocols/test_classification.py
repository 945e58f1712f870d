"""A classifier's model folder, through the reader. Its toy graph scores a patch by its share of dark pixels."""

import json

import numpy as np
import pytest

from frozenread.errors import CancelledError, FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.reading import preprocessing
from frozenread.reading.reader import Reader
from frozenread.reading.reasons import Abstention, Reason
from frozenread.reading.result import Verdict
from frozenread.tissue.patches import PatchRule
from tests.support.classified import tissue
from tests.support.models import write_model
from tests.support.stained import make_stain_amounts, render_stains

MANIFEST_FIELDS = {
    "protocol": "patches",
    "tiling": None,
    "patching": PatchRule(),
    "views": 1,
    "stain_estimator": "scan",
}


@pytest.fixture
def reader(tmp_path):
    return Reader(write_model(tmp_path / "model", **MANIFEST_FIELDS, um_per_px=1, threshold=0.3), "cpu")


@pytest.mark.parametrize(("cancer", "verdict"), [(True, Verdict.SUSPICIOUS), (False, Verdict.NEGATIVE)])
def test_each_patch_is_scored_on_its_own_pixels(reader, cancer, verdict):
    pixels = tissue(0, cancer)
    reading = reader.read(Frame(pixels, 1))
    assert reading.verdict is verdict and len(reading.prediction.patches) == reading.majority.read == 9
    for patch in reading.prediction.patches:
        dark = pixels[patch.y : patch.y + patch.size, patch.x : patch.x + patch.size, 0] < 150
        assert patch.size == 210 and patch.score == pytest.approx(dark.mean(), abs=0.01)


def test_skipped_tissue_is_shown_as_such_and_does_not_block_a_negative(reader):
    amounts = np.hstack(
        [make_stain_amounts(0, 420, 0.22), make_stain_amounts(1, 420, 0.04), make_stain_amounts(2, 420, 0.04)]
    )
    reading = reader.read(Frame(render_stains(amounts), 1))
    labels = reading.labels()
    assert reading.verdict is Verdict.NEGATIVE and reading.summary()["patch_choice"] == "rule"
    assert (labels[:, :400] == 0).all() and (labels[:, 650:] == 128).all() and reading.skipped[:, -100:].all()


def test_the_densest_patches_stand_in_when_none_passes_and_the_reading_says_so(reader):
    reading = reader.read(Frame(render_stains(make_stain_amounts(0, 420, 0.08)), 1))
    assert reading.verdict is Verdict.NEGATIVE and reading.majority.read == 3
    assert reading.summary()["patch_choice"] == "densest" and "densest stand in" in reading.prediction.note


@pytest.mark.parametrize(
    ("pixels", "um_per_px"),
    [(np.full((400, 400, 3), 240, np.uint8), 1), (tissue(0, False)[:1, :1], 1), (tissue(0, False), 3)],
    ids=["blank", "one pixel", "too coarse"],
)
def test_a_frame_with_nothing_to_read_cannot_be_assessed(reader, pixels, um_per_px):
    reading = reader.read(Frame(pixels, um_per_px))
    assert reading.verdict is Verdict.CANNOT_ASSESS and (reading.labels() == 128).all()
    assert reading.summary()["patches"] == [] and reading.cancer_fraction is None


@pytest.mark.parametrize(
    ("side", "cancer", "verdict"),
    [(150, False, Verdict.NEGATIVE), (90, False, Verdict.CANNOT_ASSESS), (90, True, Verdict.SUSPICIOUS)],
)
def test_a_frame_smaller_than_a_patch_is_read_but_not_cleared_under_half_of_one(reader, side, cancer, verdict):
    reading = reader.read(Frame(tissue(0, cancer, side), 1))
    assert reading.verdict is verdict and reading.majority.read == 1


def test_a_frame_that_cannot_be_normalised_is_not_cleared(reader, monkeypatch):
    monkeypatch.setitem(preprocessing.ESTIMATORS, "scan", lambda *_: None)
    reading = reader.read(Frame(tissue(0, False), 1))
    assert (reading.verdict, reading.reasons) == (Verdict.CANNOT_ASSESS, (Reason(Abstention.NO_STAIN_FIT),))


def test_a_reading_shows_progress_and_can_be_cancelled(reader):
    def raise_cancelled(fraction):
        if fraction > 0:
            raise CancelledError

    fractions, frame = [], Frame(tissue(0, False), 1)
    reader.read(frame, fractions.append)
    assert len(fractions) > 1 and fractions == sorted(fractions) and fractions[-1] == 1
    with pytest.raises(CancelledError):
        reader.read(frame, raise_cancelled)


@pytest.mark.parametrize("rule", [{"overlap": 0.999}, {"size_um": 1e6}, {"min_nuclei": 7}])
def test_a_manifest_with_impossible_patches_is_refused(reader, rule):
    path = reader.model.directory / "model.json"
    manifest = json.loads(path.read_bytes())
    path.write_text(json.dumps(manifest | {"patching": manifest["patching"] | rule}))
    with pytest.raises(FrozenReadError):
        Reader(path.parent, "cpu")


def test_a_classifier_clears_no_frame_that_is_coarser_than_its_manifest_allows(tmp_path):
    model = write_model(
        tmp_path / "model", **MANIFEST_FIELDS, um_per_px=1, threshold=0.3, coarsest_negative_um_per_px=0.9
    )
    reading = Reader(model, "cpu").read(Frame(tissue(0, False), 1))
    assert (reading.verdict, reading.reasons) == (Verdict.CANNOT_ASSESS, (Reason(Abstention.LOW_POWER),))
