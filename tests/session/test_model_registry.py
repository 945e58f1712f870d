import shutil

import pytest

from frozenread import FrozenReadError, paths
from frozenread.errors import CancelledError
from frozenread.models.loader import compute_file_hash, load_model
from frozenread.rendering.text import format_score_table
from frozenread.session.model_registry import (
    get_registry_directory,
    import_model,
    list_models,
    load_and_check_model,
    remove_model,
)
from tests.support.models import write_model


@pytest.fixture
def source(tmp_path):
    return write_model(tmp_path / "stick" / "ward")


def list_imported():
    return list_models(paths.MODEL)[1:]


def test_an_import_outlives_its_source_and_takes_only_the_models_own_files(source):
    (source / "patients.csv").write_text("27-0142")
    expected, copy = load_model(source).hash, import_model(source)
    assert import_model(source) == import_model(copy) == copy
    shutil.rmtree(source)
    assert [(entry.name, entry.directory) for entry in list_imported()] == [("ward", copy)]
    assert load_model(copy).hash == expected
    assert {file.name for file in copy.iterdir()} == {"model.json", "float32.onnx"}


def test_a_retrained_model_of_the_same_name_does_not_replace_the_old_one(source, tmp_path):
    import_model(source), import_model(write_model(tmp_path / "ward", threshold=0.4))
    assert sorted(entry.manifest.threshold for entry in list_imported()) == [0.4, 0.5]


def test_a_graph_that_cannot_be_loaded_and_a_cancelled_copy_leave_nothing(source, tmp_path):
    def cancel_import(fraction):
        if fraction:
            raise CancelledError

    with pytest.raises(CancelledError):
        import_model(source, cancel_import)
    (tmp_path / "junk").write_bytes(b"no graph")
    broken = write_model(tmp_path / "broken", sha256={"float32.onnx": compute_file_hash(tmp_path / "junk")})
    shutil.copy(tmp_path / "junk", broken / "float32.onnx")
    with pytest.raises(FrozenReadError, match="not a graph"):
        import_model(broken)
    assert list(get_registry_directory().iterdir()) == []


def test_a_damaged_copy_is_listed_with_its_fault_and_mended_by_importing_again(source):
    (import_model(source) / "model.json").write_text("{")
    (entry,) = list_imported()
    assert entry.manifest is None and "damaged" in entry.error_message
    with pytest.raises(FrozenReadError, match="damaged"):
        load_and_check_model(entry.directory, paths.MODEL)
    assert load_model(import_model(source)).directory == entry.directory


def test_a_model_in_use_from_outside_the_library_stays_available_and_is_never_deleted(source):
    for entry in list_models(source):
        with pytest.raises(FrozenReadError, match="Only an imported"):
            remove_model(entry)
    load_and_check_model(paths.MODEL, source)
    (entry,) = list_imported()
    remove_model(entry)
    assert (entry.name, list_imported(), load_model(source).manifest.name) == ("ward", [], "ward")


def test_scores_become_a_table_whatever_else_the_card_holds(tmp_path):
    frames = {"cancer": 4, "caught": 3, "benign": 0, "cleared": 0}
    scores = {"val": {"f1": 0.9, "tnr": None, "frames": frames}, "lab": {"auc": 1, "f1": "?", "frames": 3}, "x": [1]}
    assert format_score_table(load_model(write_model(tmp_path / "m", scores=scores)).manifest) == (
        ["Scored on", "F1", "AUC", "Cancer frames caught"],
        [["Held-out patients", "0.900", "", "3 of 4"], ["lab", "", "1.000", ""]],
    )
