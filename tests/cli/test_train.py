import errno
import json
from dataclasses import replace

from frozenread.training.catalogue import RECIPES
from tests.support.cocahis_files import write_cocahis


def test_a_papers_recipe_prints_its_curve_and_ends_in_a_model_that_evaluate_takes(frozenread, monkeypatch, tmp_path):
    recipe = RECIPES["unetpp-stacked"]
    small = replace(recipe, architecture=replace(recipe.architecture, stages=1, window=32), batch=4, window_stride=16)
    monkeypatch.setitem(RECIPES, "unetpp-stacked", small)
    write_cocahis(tmp_path / "CoCaHis.hdf5", side=64)
    options = "--recipe", "unetpp-stacked", "--minutes", 1e-6, "--tissue", "liver"
    status, printed, errors = frozenread("train", "CoCaHis.hdf5", "--out", "model", *options)
    assert status == 0
    assert "validation patients" in printed
    assert "view stacked, epoch 0.333, patches 4, loss " in errors
    assert json.loads((tmp_path / "model" / "model.json").read_text())["tissue"] == "liver"
    status, printed, _ = frozenread("evaluate", "CoCaHis.hdf5", "--model", "model", "--json")
    assert (status, json.loads(printed)["frames"]["cancer"]) == (0, 2)


def test_an_unknown_recipe_is_wrong_usage_and_the_known_ones_are_listed(frozenread):
    status, _, errors = frozenread("train", "set.csv", "--out", "model", "--recipe", "u-net")
    assert status == 2
    assert "deeplabv3-scratch" in errors


def test_a_disk_that_fills_during_training_gets_a_plain_message(frozenread, monkeypatch, tmp_path):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("frozenread.training.train.load_trainer", lambda recipe: raise_disk_full)
    write_cocahis(tmp_path / "CoCaHis.hdf5", side=64)
    status, _, errors = frozenread("train", "CoCaHis.hdf5", "--out", "model", "--recipe", "svm")
    assert (status, errors.splitlines()[-1]) == (1, "A file could not be read or written: No space left on device.")


def test_steps_are_refused_for_a_recipe_without_a_step_budget(frozenread, tmp_path):
    write_cocahis(tmp_path / "CoCaHis.hdf5", side=64)
    status, _, errors = frozenread("train", "CoCaHis.hdf5", "--out", "model", "--recipe", "svm", "--steps", 5)
    assert status == 1
    assert "leave out --steps" in errors
