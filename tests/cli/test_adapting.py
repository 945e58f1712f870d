import json
import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from frozenread import Frame, Reader, load_frame, paths
from frozenread.exports.training_set import export_training_set
from frozenread.models.loader import load_model
from frozenread.session.workspace import Workspace
from frozenread.tissue.stains import estimate_image_stains
from tests.support.blocks import write_set
from tests.support.cocahis_files import TARGETS, write_cocahis
from tests.support.exported_cases import add_case
from tests.support.models import write_model
from tests.support.stained import make_stain_amounts, render_stains


@pytest.fixture
def targets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, vectors in zip(("a.png", "b.png"), TARGETS, strict=True):
        Image.fromarray(render_stains(make_stain_amounts(0), vectors=vectors)).save(name)
    return "--target", "a.png", "--target", "b.png"


def export_cases(directory):
    workspace, labels = Workspace(), np.zeros((128, 128), np.uint8)
    labels[6:, 64:] = 255
    for index in range(4):
        concentrations = np.where(
            labels[..., None], make_stain_amounts(index, 128, 0.7), make_stain_amounts(index, 128, 0.1)
        )
        concentrations[:6] = 0
        _, part = add_case(workspace, f"27-{index}", f"Patient {index}")
        workspace.add_field(Frame(render_stains(concentrations), 1.3), part.id).get_annotation().set_labels(labels)
    workspace.flush()
    export_training_set(directory, workspace.store)
    workspace.close()


def test_exported_cases_adapt_the_bundled_model_to_the_laboratorys_stains(frozenread, targets, tmp_path):
    export_cases(tmp_path / "cases")
    _, output, _ = frozenread("train", "cases", "--from", "bundled", "--out", "ours", "--minutes", 1e-4, *targets)
    old, new = load_model(paths.MODEL), Reader("ours", "cpu").model

    assert new.manifest.stain_targets == tuple(
        estimate_image_stains(load_frame(name).pixels)[1] for name in targets[1::2]
    )
    start, end = (load_file(model.directory / "weights.safetensors") for model in (old, new))
    kernels = [name for name in start if name.endswith("kernel")]
    assert max(np.abs(start[name] - end[name]).max() for name in kernels) < 0.01
    assert new.manifest.training["adapted_from"]["model_hash"] == old.hash and new.manifest.training["patients"] == 2
    assert new.manifest.looks_for == old.manifest.looks_for and new.manifest.limits[1:] == old.manifest.limits

    def get_f1(*model):
        scores = json.loads(frozenread("evaluate", "cases", "--split", "val", "--json", *model)[1])
        return f"{scores['f1']:.4f}"

    assert ["F1", get_f1(), get_f1("--model", "ours")] in [line.split() for line in output.splitlines()]
    assert "too few to go by" in output


def test_invalid_stain_targets_and_initial_models_are_refused_before_training(frozenread, targets, tmp_path):
    def get_error_message(*options):
        status, _, message = frozenread("train", "CoCaHis.hdf5", "--out", "ours", "--from", *options)
        assert status and not (tmp_path / "ours/checkpoint.npz").exists()
        return message

    write_cocahis(tmp_path / "CoCaHis.hdf5")
    assert "give it twice" in get_error_message("bundled", *targets[:2])
    assert "differently stained" in get_error_message("bundled", *targets[:2] * 2)
    Image.new("RGB", (99, 99), "white").save("b.png")
    assert "cannot be told apart in b.png" in get_error_message("bundled", *targets)
    assert "cannot be opened" in get_error_message("nowhere")
    assert "cannot start from another model" in get_error_message("bundled", "--recipe", "svm")
    assert "holds no weights" in get_error_message(write_model(tmp_path / "dark"))
    shutil.copytree(paths.MODEL, "ours", dirs_exist_ok=True)
    assert "already holds a model" in get_error_message("ours")


def test_evaluate_scores_a_second_model_as_it_would_alone(frozenread, tmp_path):
    def run_evaluate(*options):
        return frozenread("evaluate", "set.csv", *options)[1]

    write_set(tmp_path, 2, 1)
    model = "--model", str(write_model(tmp_path / "dark", every_pixel=True, native_scale=True))
    scores = json.loads(run_evaluate(*model, "--against", "bundled", "--json"))
    assert scores["against"] == json.loads(run_evaluate("--json")) and (scores["model"], scores["f1"]) == ("dark", 1)
    row = next(line for line in run_evaluate(*model, "--against", "bundled").splitlines() if line.startswith("F1 "))
    assert row.split() == ["F1", f"{scores['against']['f1']:.4f}", "1.0000"]
