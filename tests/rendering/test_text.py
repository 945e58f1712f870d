import numpy as np
import pytest

from frozenread.frames.frame import Frame
from frozenread.rendering.text import format_verdict
from tests.support.classified import patch_reading


@pytest.mark.parametrize(("score", "word"), [(0.1, "No cancer seen"), (0.9, "Mostly benign")])
def test_a_negative_with_a_cancer_patch_is_not_headed_no_cancer_seen(score, word):
    reading = patch_reading(Frame(np.zeros((100, 200, 3), np.uint8), 1), [[score, 0.1, 0.1]])
    assert (reading.verdict, format_verdict(reading)) == ("negative", word)
