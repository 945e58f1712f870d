from types import SimpleNamespace

import pytest

from frozenread.datasets.comparison import compare_models, describe_comparison
from frozenread.errors import FrozenReadError
from frozenread.tissue.patches import PatchRule
from tests.support.blocks import BOX, write_set
from tests.support.readings import make_reading


class StubReader:
    """A reader that marks this many columns of the dark block."""

    model = SimpleNamespace(manifest=SimpleNamespace(views=1, takes_stored_views=False, patching=None))

    def __init__(self, columns):
        self.columns = columns

    def read(self, frame, progress=None):
        cancer = frame.pixels[..., 0] < 100
        cancer[:, BOX[0] + self.columns :] = False
        return make_reading(frame, cancer)


def test_the_change_in_f1_is_that_of_the_constructed_masks(tmp_path):
    fractions = []
    baseline_scores, candidate_scores = compare_models(
        StubReader(50), StubReader(100), write_set(tmp_path, 4, 2), fractions.append
    )
    assert (baseline_scores["f1"], candidate_scores["f1"]) == pytest.approx((2 / 3, 1))
    assert describe_comparison(baseline_scores, candidate_scores) == [
        "F1 changes by +0.333 (95% interval +0.333 to +0.333): better."
    ]
    assert fractions == sorted(fractions) and max(fractions) > 0.9


def test_newly_missed_cancer_is_reported_first(tmp_path):
    first, *_, last = describe_comparison(
        *compare_models(StubReader(100), StubReader(0), write_set(tmp_path, 4, 2), lambda _: None)
    )
    assert first == "Cancer frames that the new model calls negative and the old one did not: 4."
    assert last.startswith("F1 changes by -1.000") and last.endswith("worse.")


def test_few_patients_or_a_single_label_are_reported_as_insufficient(tmp_path):
    assert describe_comparison(
        *compare_models(StubReader(50), StubReader(100), write_set(tmp_path, 4), lambda _: None)
    ) == [
        "There is no benign frame among these, so nothing shows how one would be read.",
        "F1 changes by +0.333; under 5 patients are too few to go by.",
    ]
    assert describe_comparison(
        *compare_models(StubReader(50), StubReader(100), write_set(tmp_path, 0, 6), lambda _: None)
    ) == ["There is no cancer frame among these, so nothing shows how one would be read."]


def test_classifier_is_not_compared_with_a_segmenter():
    classifier = SimpleNamespace(model=SimpleNamespace(manifest=SimpleNamespace(patching=PatchRule())))
    with pytest.raises(FrozenReadError, match="evaluate each alone"):
        compare_models(StubReader(50), classifier, [], lambda _: None)
