import json
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from frozenread import FrozenReadError, Reader
from frozenread.frames.practice import load_practice_frame
from frozenread.models.loader import MAX_MANIFEST_BYTES, load_model, save_manifest
from frozenread.reading import archive
from tests.support.models import PAPER, write_model
from tests.support.readings import make_reading

FIRST = Path(__file__).with_name("model-1")
"""Written by the first release, which gave the hash below. Never write it again."""


def test_a_directory_of_format_1_reads_under_the_hash_that_it_always_had():
    frame, before = load_practice_frame(), (FIRST / "model.json").read_bytes()
    reading = Reader(FIRST, "cpu").read(frame)
    assert reading.provenance.model_hash == "782f1b31d769cb92e99fe71e9d31399e71bb780b2a62255f6293e31d25518f2b"
    assert (reading.verdict, ndimage.label(reading.cancer, np.ones((3, 3)))[1], reading.votes.max()) == (
        "suspicious",
        10,
        3,
    )
    assert np.count_nonzero(reading.mask) == pytest.approx(289_912, rel=0.01)
    assert (FIRST / "model.json").read_bytes() == before


def test_a_directory_of_format_2_keeps_its_hash_and_its_borderline():
    """The folder was written by release 0.2.0. Never write it again."""
    reading = Reader(FIRST.with_name("model-2"), "cpu").read(load_practice_frame())
    assert reading.provenance.model_hash == "8ffe0ffc12c3c7a7b00266cd1bb08a7acbd95d39bbc709ad2c077553d4142037"
    assert (reading.verdict, reading.rule.borderline_fraction) == ("suspicious", 0.6)


def test_a_models_borderline_goes_into_its_hash_and_stays_with_a_saved_reading(tmp_path):
    reading = Reader(write_model(tmp_path / "wary", borderline_fraction=0.3), "cpu").read(load_practice_frame())
    assert reading.provenance.model_hash != load_model(write_model(tmp_path / "usual")).hash
    assert archive.deserialize_reading(archive.serialize_reading(reading)).rule.borderline_fraction == 0.3


def test_a_manifest_is_always_saved_in_the_current_format(tmp_path):
    save_manifest(tmp_path, load_model(FIRST).manifest)
    assert json.loads((tmp_path / "model.json").read_bytes())["format_version"] == 4


def test_each_setting_of_format_2_changes_the_hash_and_the_tissues_name_does_not(tmp_path):
    settings = [{}, {"native_scale": True}, {"every_pixel": True}, {"stain_estimator": None}, PAPER]
    hashes = [load_model(write_model(tmp_path / str(index), **each)).hash for index, each in enumerate(settings)]
    assert len(set(hashes)) == len(settings)
    assert load_model(write_model(tmp_path / "named", tissue="breast")).hash == hashes[0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"protocol": "whole"}, "contradictory settings .exactly one of tiling"),
        ({"protocol": "mosaic"}, "no valid protocol"),
        ({"windows": None}, "contradictory settings .exactly one of tiling"),
        ({"windows": {"min_votes": [8]}}, "contradictory settings .*min_votes"),
        ({"windows": {"min_votes": [8, 8, 17]}}, "no valid windows"),
        ({"windows": {"stride": 48, "min_votes": [1, 1, 1]}}, "no valid windows"),
        ({"windows": {"stride": 1, "min_votes": [1, 1, 1]}}, "no valid windows"),
        ({"views": 2}, "no valid views"),
        ({"views": 1, "windows": {"min_votes": [8]}}, "output is not a probability"),
        ({"name": " " * MAX_MANIFEST_BYTES}, "larger than 20 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_a_manifest_that_contradicts_itself_or_its_graph_is_refused(tmp_path, fields, cause):
    manifest = write_model(tmp_path / "ward", **PAPER) / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | fields))
    with pytest.raises(FrozenReadError, match=f"ward.*{cause}"):
        Reader(manifest.parent, "cpu").read(load_practice_frame())


def test_a_graph_whose_map_is_not_the_size_that_its_manifest_says_is_refused(tmp_path):
    whole = write_model(tmp_path / "whole", tiling={"cell": 4, "stride": 16, "tile": 768, "margin": 0})
    with pytest.raises(FrozenReadError, match="map is not the size"):
        Reader(whole, "cpu").read(load_practice_frame())


def test_a_reading_packed_by_a_newer_release_is_refused(monkeypatch):
    reading = make_reading(load_practice_frame(), np.ones((4, 4), bool))
    with monkeypatch.context() as newer:
        newer.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        packed = archive.serialize_reading(reading)
    with pytest.raises(FrozenReadError, match="newer"):
        archive.deserialize_reading(packed)


def test_a_graph_that_fails_as_it_runs_gets_a_plain_message(tmp_path):
    graph = Reader(write_model(tmp_path / "dark"), "cpu").device_selector.cpu
    with pytest.raises(FrozenReadError, match=r"float32\.onnx does not fit model\.json"):
        graph.compute_outputs({"pixels": np.zeros((1, 8, 8, 3), np.float32)})
