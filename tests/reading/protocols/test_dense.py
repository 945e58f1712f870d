"""The default protocol's two maps, through the reader, from a graph whose outputs are constructed."""

import numpy as np
import pytest

from frozenread import Frame, FrozenReadError, Reader
from frozenread.reading.archive import deserialize_reading, serialize_reading
from frozenread.reading.decision import apply_threshold
from tests.support.classified import tissue
from tests.support.models import PAPER, write_model


@pytest.fixture
def read(tmp_path):
    reader = Reader(write_model(tmp_path / "model", um_per_px=1, max_novelty=0.4), "cpu")

    def read_with(*values):
        def compute_outputs(inputs):
            shape = inputs["pixels"].shape[1:3]
            return [np.full((1, maps, *shape), value, np.float32) for maps, value in zip((3, 1), values, strict=False)]

        reader.device_selector.cpu.compute_outputs = compute_outputs
        return reader.read(Frame(tissue(0, False), 1, synthetic=True))

    return read_with


def test_novel_tissue_stays_in_abstention_after_saving_and_at_any_sensitivity(read):
    assert read(0, 0.3).verdict == "negative"
    reopened = apply_threshold(deserialize_reading(serialize_reading(read(0, 0.5))), 0.95)
    assert (reopened.verdict, reopened.reasons[0].code) == ("cannot_assess", "unfamiliar")


@pytest.mark.parametrize("values", [(0,), (0, np.nan), (0, 1.1), (1.01, 0), (-4, 0)])
def test_a_missing_map_or_one_that_is_no_probability_is_refused_and_not_read_as_negative(read, values):
    with pytest.raises(FrozenReadError, match="cannot be used"):
        read(*values)


def test_no_manifest_can_promise_an_abstention_that_its_protocol_never_raises(tmp_path):
    with pytest.raises(ValueError, match="unfamiliar"):
        write_model(tmp_path / "model", **PAPER, max_novelty=0.4)
