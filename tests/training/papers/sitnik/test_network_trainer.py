from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from sklearn.metrics import f1_score

from frozenread import Reader
from frozenread.datasets.dataset import open_dataset, select_split
from frozenread.datasets.evaluation import evaluate_reader
from frozenread.inference.cpu import CpuGraph, make_graph_inputs
from frozenread.tissue.stains import coefficients, estimate_stains
from frozenread.tissue.white_point import estimate_white_point
from frozenread.training import loop
from frozenread.training.papers.sitnik import export, fitting, network_trainer
from frozenread.training.papers.sitnik.fitting import compute_plateau_schedule
from frozenread.training.papers.sitnik.network_trainer import tune_min_votes
from frozenread.training.papers.sitnik.views import load_views
from frozenread.training.recipes.sitnik import NETWORKS
from frozenread.training.train import train
from tests.support.cocahis_files import TARGETS, write_cocahis
from tests.support.stained import compute_angle_degrees

STEPS = 15


class InterruptionError(Exception):
    pass


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return open_dataset(write_cocahis(tmp_path_factory.mktemp("set") / "CoCaHis.hdf5", side=64), 1.0)


@pytest.fixture
def train_recipe(samples, tmp_path, monkeypatch):
    """Return a function that trains a recipe with one stage and small windows, with a fake clock of 1 s a step."""
    monkeypatch.setattr(loop, "monotonic", count().__next__)
    monkeypatch.setattr(network_trainer, "CALIBRATION_PATCHES", 8)

    def train_small_recipe(name, steps=STEPS, directory="model", watch=id, **changes):
        architecture = replace(NETWORKS[name].architecture, stages=1, window=32)
        small = {"patch_stride": 16, "window_stride": 16, "batch": 4, "learning_rate": 2e-3, "tuning_frames": 1}
        recipe = replace(NETWORKS[name], architecture=architecture, **small | changes)
        minutes = (steps - 0.5) * len(architecture.channels) / 60
        return train(samples, tmp_path / directory, recipe, minutes, score=False, watch=watch), tmp_path / directory

    return train_small_recipe


@pytest.mark.parametrize("name", NETWORKS)
def test_each_recipe_trains_exports_and_finds_crowded_nuclei_in_unseen_patients(name, train_recipe, samples):
    manifest, directory = train_recipe(name)
    assert manifest.views == len(manifest.windows.min_votes) == (1 if "stacked" in name else 3)
    assert (manifest.training["encoder"] is None) == ("scratch" in name)
    assert manifest.training["minutes"] == round(STEPS * manifest.views / 60, 1)
    assert evaluate_reader(Reader(directory, "cpu"), select_split(samples, "test"))["f1"] > 0.8
    assert compute_angle_degrees([target.vectors for target in manifest.stain_targets], TARGETS).max() < 5
    stems = [load_file(path) for path in directory.glob("*.safetensors")]
    stems = [weights.get("features.conv0/kernel", weights.get("conv1/kernel")) for weights in stems]
    assert len({stem.tobytes() for stem in stems}) == manifest.views
    # ImageNet's first filters are many times stronger than random ones.
    assert all((np.abs(stem).max() > 0.15) == ("scratch" not in name) for stem in stems)


def test_a_resumed_run_gives_the_same_model_as_an_uninterrupted_one(train_recipe, monkeypatch):
    def interrupt_training(run):
        if run.steps == 6:
            raise InterruptionError

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 4)
    with pytest.raises(InterruptionError):
        train_recipe("unetpp-stacked", 9, watch=interrupt_training)
    steps = []
    resumed, _ = train_recipe("unetpp-stacked", 9, watch=lambda run: steps.append(run.steps))
    uninterrupted, _ = train_recipe("unetpp-stacked", 9, "whole")
    assert (steps[0], steps[-1]) == (5, 9)
    assert resumed.sha256["stacked.safetensors"] == uninterrupted.sha256["stacked.safetensors"]


def test_a_run_stops_early_with_its_best_epochs_weights(train_recipe, monkeypatch):
    losses, stems, rates = iter([0.5, 0.4, 0.6, 0.7]), [], []

    def fake_validation(network, *_):
        stems.append(network.get_layer("features.conv0").kernel.numpy().astype(np.float16))
        rates.append(float(network.optimizer.learning_rate))
        return next(losses), None

    monkeypatch.setattr(fitting, "_validate_network", fake_validation)
    _, directory = train_recipe("unetpp-stacked", 99, patch_stride=32, plateau_epochs=1, stopping_epochs=2)
    kept = load_file(directory / "stacked.safetensors")["features.conv0/kernel"]
    assert [np.array_equal(kept, stem) for stem in stems] == [False, True, False, False]
    assert rates == pytest.approx([2e-3, 2e-3, 2e-3, 4e-4])


def test_a_model_that_int8_does_not_suit_is_kept_and_normalises_frames_as_training_does(
    train_recipe, samples, monkeypatch
):
    monkeypatch.setattr(export, "INT8_TOLERANCE", 0)
    manifest, directory = train_recipe("unetpp-stacked", 5)
    assert (manifest.graphs.int8, list(directory.glob("int8*"))) == (None, [])

    monkeypatch.setattr(type(samples[0]), "stored_views", lambda _: None)
    views, _ = load_views(samples[0], manifest.stain_targets)
    white = estimate_white_point(views[0])
    stains = white, *coefficients(estimate_stains(views[0], white), manifest.stain_targets)
    windows, graph = views[:, :32, 16:48], CpuGraph(directory / manifest.graphs.float32)
    own, given, swapped = (
        graph.run(make_graph_inputs(np.dstack(list(windows[order])), *stains)) for order in ([0], [0, 1, 2], [1, 0, 2])
    )
    assert np.abs(own - given).mean() < np.abs(own - swapped).mean() / 10


@given(st.integers(0, 1000))
def test_each_views_count_has_the_best_f1_over_all_labelled_pixels(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(np.array([0, 128, 255], np.uint8), (2, 9, 9))
    counts = (random.integers(0, 4, (2, 2, 9, 9)) + (labels[:, None] > 0) * random.integers(0, 2, (2, 2, 9, 9))).astype(
        np.uint8
    )
    for view, min_votes in enumerate(tune_min_votes(zip(counts, labels, strict=True), 2, 4)):
        votes, truth = counts[:, view][labels != 128], labels[labels != 128] == 255
        assert min_votes == 1 + np.argmax([f1_score(truth, votes >= count) for count in (1, 2, 3, 4)])


def test_ties_go_to_the_more_sensitive_count_and_a_view_that_never_voted_gets_half():
    frame = np.array([[[3, 12]]], np.uint8), np.array([[0, 255]], np.uint8)
    assert tune_min_votes([frame], 3, 16) == (4, 8, 8)


@pytest.mark.parametrize(
    ("losses", "reduction_count", "stop"),
    [
        ([], 0, False),
        ([5, 6, 6, 4, 6, 6], 0, False),
        ([5, 5, 6, 7], 1, False),
        ([5, 6, 6, 6, 4, 6], 1, False),
        ([5, *[6] * 7], 2, False),
        ([5, *[6] * 8], 2, True),
    ],
)
def test_the_rate_falls_after_three_stale_epochs_and_training_stops_after_eight(losses, reduction_count, stop):
    assert compute_plateau_schedule(losses, NETWORKS["unet"]) == (pytest.approx(3e-4 * 0.2**reduction_count), stop)
