from dataclasses import replace

import h5py
import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from frozenread import Frame, Reader
from frozenread.datasets.dataset import open_dataset
from frozenread.datasets.evaluation import evaluate_reader
from frozenread.inference.cpu import CpuGraph, make_graph_inputs
from frozenread.training.catalogue import RECIPES
from frozenread.training.papers.sitnik.pixel_classifiers import AdwinKnn, LinearSvm, ScInOL
from frozenread.training.papers.sitnik.pixel_stream import sample_pixel_stream
from frozenread.training.papers.sitnik.pixel_trainer import make_table_colors, write_color_graph
from frozenread.training.train import train
from tests.support.cocahis_files import write_cocahis

SMALL = {
    "svm": replace(RECIPES["svm"], pixels=20_000, search_pixels=2000, batches=(2,), ridges=(1e-4,)),
    "knn": replace(RECIPES["knn"], pixels=2000, search_pixels=500, leaf_sizes=(30,), windows=(1000,), levels=32),
}


def make_clusters(count, seed=0):
    """Return `count` colours from two overlapping clusters, purple and pink, and their labels."""
    random = np.random.default_rng(seed)
    cancer = random.random(count) < 0.5
    colors = np.where(cancer[:, None], [0.5, 0.35, 0.6], [0.7, 0.45, 0.65]) + random.normal(0, 0.08, (count, 3))
    return colors.astype(np.float32), cancer


def test_the_grids_are_the_papers():
    svm, knn = RECIPES["svm"], RECIPES["knn"]
    assert (len(svm.list_grid_points()), svm.folds, len(knn.list_grid_points())) == (2 * (1 + 2 * 7 * 5), 10, 3 * 3 * 3)
    assert {"solver": "scale-invariant", "standardised": True} in svm.list_grid_points()
    assert {"neighbours": 7, "leaf_size": 40, "window": 1000} in knn.list_grid_points()


@pytest.mark.parametrize("standardised", [True, False])
@pytest.mark.parametrize("solver", ["scale-invariant", "sgd", "asgd"])
def test_each_solver_comes_close_to_a_batch_svm(solver, standardised):
    classifier, (colors, cancer) = LinearSvm(solver, standardised, batch=2, ridge=1e-5), make_clusters(2000, 9)
    for seed in range(3):
        classifier.partial_fit(*make_clusters(5000, seed))
    best = LinearSVC().fit(*make_clusters(5000)).score(colors, cancer)
    # Colours that are not centred converge more slowly.
    assert ((classifier.predict_probability(colors) >= 0.5) == cancer).mean() > best - (0.02 if standardised else 0.05)


def test_the_scale_invariant_solver_is_invariant_to_feature_scales():
    (colors, cancer), units = make_clusters(500), np.array([1e-3, 1, 1e4])
    plain, scaled = ScInOL(3), ScInOL(3)
    plain.partial_fit(colors.astype(float), cancer)
    scaled.partial_fit(colors * units, cancer)
    assert scaled.decision_function(colors * units) == pytest.approx(plain.decision_function(colors))


def test_on_a_steady_stream_knn_is_scikit_learns_on_the_last_window():
    classifier, (colors, cancer), (queries, _) = AdwinKnn(5, 30, 1000), make_clusters(3000), make_clusters(500, 1)
    classifier.partial_fit(colors, cancer)
    expected = KNeighborsClassifier(5).fit(colors[-1000:], cancer[-1000:]).predict_proba(queries)[:, 1]
    assert classifier.predict_probability(queries) == pytest.approx(expected)


def test_after_drift_knn_drops_samples_that_a_fixed_window_would_keep():
    classifier, (colors, cancer), (queries, truth) = AdwinKnn(5, 30, 3000), make_clusters(3000), make_clusters(500, 1)
    cancer[2400:] ^= True
    classifier.partial_fit(colors, cancer)
    assert KNeighborsClassifier(5).fit(colors, cancer).score(queries, ~truth) < 0.3
    assert ((classifier.predict_probability(queries) >= 0.5) == ~truth).mean() > 0.8


def test_the_stream_balances_the_classes_and_weighs_frames_by_their_pixels(tmp_path):
    path = write_cocahis(tmp_path / "set.hdf5", ("train", "train"), 32)
    with h5py.File(path, "r+") as file:
        file["GT/GT_majority_vote"][1, :, 4:] = 0
        file["HE/sn2"][...] = 200 * file["GT/GT_majority_vote"][...][..., None].repeat(3, axis=-1)
    stream = sample_pixel_stream(open_dataset(path), (), 20_000, lambda stage, fraction: None)
    assert stream.cancer.mean() == pytest.approx(0.5, abs=0.02)
    assert stream.patients[stream.cancer].mean() == pytest.approx(4 / (16 + 4), abs=0.02)
    assert np.array_equal(stream.get_colors(2)[:, 0] > 0, stream.cancer)
    assert stream[np.flatnonzero(stream.patients == 1)].balance_classes().cancer.mean() == 0.5


def test_the_graph_looks_each_view_up_in_its_own_table(tmp_path):
    colors = make_table_colors(64)
    write_color_graph(np.stack([colors[..., view] for view in range(3)]), tmp_path / "graph.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 9), np.uint8)
    unused = np.full(3, 255, np.float32), np.zeros((4, 3), np.float32), np.zeros((6, 2), np.float32)
    actual = CpuGraph(tmp_path / "graph.onnx").run(make_graph_inputs(pixels, *unused))[0]
    assert np.moveaxis(actual, 0, -1) * 255 == pytest.approx(pixels[..., [0, 4, 8]] // 4 * 4 + 1.5, abs=1e-3)


@pytest.mark.parametrize("name", SMALL)
def test_a_recipe_trains_exports_and_reads_with_stored_views_or_its_own(tmp_path, name):
    samples = open_dataset(write_cocahis(tmp_path / "set.hdf5", side=64))
    manifest = train(samples, tmp_path / "model", SMALL[name], minutes=10)
    count = len(SMALL[name].list_grid_points())
    assert [point["tried"] for point in manifest.training["history"]] == [f"{count} of {count}"] * 3
    reader = Reader(tmp_path / "model", "cpu")
    scores = evaluate_reader(reader, samples[4:])
    # Four fifths of the cancer is nuclei, and a twentieth of the rest: colour alone can reach about 0.87.
    assert min(view["bacc"] for view in (scores, *scores["views"].values())) > 0.75
    reading = reader.read(Frame(samples[4].load()[0].pixels, 0.33))
    assert len(reading.prediction.probabilities) == 3
    assert reading.mask[:, :32].mean() > 0.6 > 0.3 > reading.mask[:, 32:].mean()


def test_a_short_budget_truncates_the_search_and_is_recorded(tmp_path):
    samples = open_dataset(write_cocahis(tmp_path / "set.hdf5", side=64))
    manifest = train(
        samples, tmp_path / "model", replace(RECIPES["svm"], pixels=30_000, search_pixels=500), minutes=1e-9
    )
    assert [(point["tried"], point["pixels"]) for point in manifest.training["history"]] == [("1 of 142", 10_000)] * 3
