"""What each release stored opens whole.

Each directory in `releases/` was written by that release's own code, from a crop of the practice frame, and must never
be written again. Its `expected.json` holds what that release itself reported.
"""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from frozenread.cases.records import Call, Details, Finding
from frozenread.cases.store.backup import back_up_store, restore_backup
from frozenread.cases.store.connection import FILE_NAME
from frozenread.cases.store.queries import Store
from frozenread.frames.practice import load_practice_frame
from frozenread.reading.archive import deserialize_reading
from frozenread.reading.reader import Reader
from frozenread.session.workspace import Workspace
from frozenread.settings import Settings, get_user_directory
from tests.support.consultations import paint_stroke

ROWS, COLUMNS = np.mgrid[:60, :80]


@pytest.fixture(params=["0.1.0", "0.2.0", "0.3.0"])
def release_directory(request, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "pathologist")
    return shutil.copytree(Path(__file__).with_name("releases") / request.param, tmp_path / "release")


@pytest.fixture
def expected(release_directory):
    return json.loads((release_directory / "expected.json").read_bytes())


def assert_reading_matches(reading, expected):
    summary = json.loads(json.dumps(reading.summary()))
    for key, value in expected["summary"].items():
        if key == "foci":
            assert all(focus.items() >= stored.items() for focus, stored in zip(summary[key], value, strict=True))
        else:
            assert summary[key] == value, key
    assert np.array_equal(reading.mask, (ROWS >= 10) & (ROWS < 30) & (COLUMNS >= 20) & (COLUMNS < 50))
    assert np.array_equal(reading.prediction.unassessed, ROWS >= 55)


def assert_store_matches(directory, expected):
    with closing(Workspace(directory)) as workspace:
        workspace.store.verify_integrity()
        file = workspace.show_case(workspace.fetch_case(workspace.store.find("27-0142").id))
        (field,), (unfiled,) = file.fields, workspace.unassigned
        assert workspace.notices == []
        assert file.case.details == Details("27-0142", "Čačić 张伟", "OR 3", "Margin?", pathologist="P")
        assert file.case.parts[0].call == Call(Finding.POSITIVE, "Adenocarcinoma", "the surgeon")
        history = [entry.what for entry in workspace.store.load_history(file.id)]
        assert history[: len(expected["history"])] == expected["history"]
        assert hashlib.sha256(field.load_frame().pixels.tobytes()).hexdigest() == expected["pixels_sha256"]
        assert np.array_equal(unfiled.load_frame().pixels, field.load_frame().pixels[::-1])
        assert (field.name, field.um_per_px, unfiled.um_per_px) == ("practice.png", 0.62, None)
        assert_reading_matches(field.reading, expected)
        annotation, (signed_frame,) = field.get_annotation(), file.signed
        assert np.array_equal(
            annotation.take_snapshot().labels.to_array(), np.select([ROWS < 10, COLUMNS < 20], [128, 255])
        )
        assert (annotation.margins[0].points, annotation.rulers) == (((75, 2), (75, 58)), (((0, 0), (30, 40)),))
        assert np.array_equal(field.get_annotation("R2").to_array(), 255 * (ROWS >= 50))
        assert file.case.frozen and signed_frame.drawn == annotation.take_snapshot()
        assert signed_frame.measurements.margin.distance_mm == pytest.approx(55 * 0.62e-3)
        file.start_amendment("still editable")
        paint_stroke(annotation)


def test_store_is_migrated_whole_after_a_copy_is_kept(release_directory, expected, tmp_path):
    def dump_database(path):
        with closing(sqlite3.connect(path)) as db:
            return list(db.iterdump())

    directory = tmp_path / "store"
    directory.mkdir()
    shutil.copy(release_directory / FILE_NAME, directory)
    assert_store_matches(directory, expected)
    (copy_path,) = directory.glob("cases-format-*")
    assert dump_database(copy_path) == dump_database(release_directory / FILE_NAME)


def test_backup_is_restored_whole_and_left_unchanged(release_directory, expected, tmp_path):
    path, store = release_directory / "cases.frozenread-backup", Store(tmp_path / "store")
    content = path.read_bytes()
    assert restore_backup(store, path).startswith("Cases restored: 1.")
    assert path.read_bytes() == content
    assert_store_matches(store.directory, expected)
    back_up_store(store, path)
    assert path.read_bytes() != content


def test_saved_reading_opens_whole(release_directory, expected):
    assert_reading_matches(deserialize_reading((release_directory / "reading.npz").read_bytes()), expected)


def test_settings_keep_every_key_and_value(release_directory):
    path = Path(shutil.copy(release_directory / "settings.json", get_user_directory()))
    stored = json.loads(path.read_bytes())
    settings = Settings.load()
    assert (settings.theme, settings.open_directory, settings.margin_cut_off_mm) == ("light", "D:/Čačić", 2.5)
    settings.save()
    assert json.loads(path.read_bytes()).items() >= stored.items()


def test_model_manifest_keeps_its_hash(release_directory, expected):
    reading = Reader(release_directory / "model", "cpu").read(load_practice_frame())
    assert (reading.provenance.model_hash, reading.verdict) == (expected["model_hash"], "suspicious")
