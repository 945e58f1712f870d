"""Accuracy floors for the bundled model, which a bad export or a preprocessing change would break."""

import pytest

from frozenread import Reader
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.datasets.evaluation import evaluate_reader

SAMPLE_STEP = 5


@pytest.fixture(scope="module")
def scores(data):
    samples = select_split(open_dataset(data / "colorectal.csv"), "val")[::SAMPLE_STEP]
    return evaluate_reader(Reader(device="cpu"), samples)


def test_no_validation_cancer_is_negative(scores):
    assert scores["frames"]["missed"] == 0


def test_nearly_all_validation_cancers_are_suspicious(scores):
    assert scores["frames"]["caught"] >= 0.95 * scores["frames"]["cancer"] > 0


def test_pixel_f1_on_the_authors_masks(scores):
    assert scores["sources"]["ebhi"]["f1"] >= 0.85


def test_diseased_liver_is_mostly_cleared(scores):
    frames = scores["sources"]["atlas-liver"]["frames"]
    assert frames["cleared"] >= 0.8 * frames["benign"] > 0
    assert frames["false_alarms"] <= 0.05 * frames["benign"]
