"""The stored keys of a reading, which must not follow the names of dataclass fields."""

import io
import json

import numpy as np

from frozenread import Frame
from frozenread.reading.archive import serialize_reading
from tests.support.readings import make_reading

# fmt: off
RELEASED_SUMMARY_KEYS = {
    "verdict", "reason", "note", "cancer_fraction", "um_per_px", "scale_source", "estimated_um_per_px", "height",
    "width", "foci", "views", "threshold", "min_focus_um2", "keeps_specks", "max_unfamiliarity", "borderline_share",
    "model", "model_hash", "device", "default_threshold", "looks_for", "limits", "milliseconds", "tissue", "protocol",
}
# fmt: on


def make_suspicious_reading():
    cancer = np.zeros((40, 40), bool)
    cancer[10:20, 10:20] = True
    return make_reading(Frame(np.zeros((40, 40, 3), np.uint8), 5.0), cancer)


def test_the_summary_keeps_its_released_keys():
    summary = make_suspicious_reading().summary()
    assert summary.keys() >= RELEASED_SUMMARY_KEYS
    assert summary["foci"][0].keys() >= {"x", "y", "width", "height", "area_mm2", "diameter_mm", "confidence"}


def test_the_archive_keeps_its_released_keys():
    with np.load(io.BytesIO(serialize_reading(make_suspicious_reading()))) as arrays:
        assert set(arrays) >= {"summary", "cancer", "probabilities", "tissue", "unassessed"}
        assert json.loads(arrays["summary"].tobytes()).keys() >= RELEASED_SUMMARY_KEYS | {"unfamiliarity"}
