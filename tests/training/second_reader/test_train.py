import json
import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest
from keras.initializers import Constant
from PIL import Image
from scipy.special import expit, logit

from frozenread import FrozenReadError, Reader
from frozenread.datasets.dataset import open_dataset
from frozenread.inference.cpu import CpuGraph, make_graph_inputs
from frozenread.tissue.stains import coefficients, estimate_stains
from frozenread.tissue.white_point import estimate_brightest_color
from frozenread.training import loop
from frozenread.training.export import three_views
from frozenread.training.networks import teacher
from frozenread.training.networks.novelty import NoveltyDetector
from frozenread.training.networks.unetpp import build_network
from frozenread.training.recipes.second_reader import SecondReader
from frozenread.training.second_reader import fitting
from frozenread.training.train import train
from tests.support.stained import make_stain_amounts, render_stains

TINY = SecondReader(um_per_px=1.3, crop=64, batch=8, learning_rate=2e-3, muon_scale=5, steps=60, round_steps=25)
STEPS = 60


class InterruptionError(Exception):
    pass


def negate_output(graph):
    next(node for node in graph.node if node.op_type == "Sigmoid").op_type = "Neg"


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Crowded nuclei are cancer. The test row is not an image, so opening it would fail the run."""
    directory = tmp_path_factory.mktemp("set")
    rows = ["image,mask,label,patient,split,um_per_px", "set.csv,,benign,kept,test,1.3"]
    for index in range(8):
        cancer = np.zeros((128, 128), bool)
        cancer[:, 64:] = index % 2
        amounts = np.where(cancer[..., None], make_stain_amounts(index, 128, 0.7), make_stain_amounts(index, 128, 0.1))
        amounts[:6] = cancer[:6] = 0
        Image.fromarray(render_stains(amounts)).save(directory / f"{index}.png")
        Image.fromarray(cancer).save(directory / f"{index}.mask.png")
        rows.append(f"{index}.png,{index}.mask.png,,p{index},{'train' if index < 6 else 'val'},1.3")
    (directory / "set.csv").write_text("\n".join(rows))
    return open_dataset(directory)


@pytest.fixture(scope="module")
def trained(samples, tmp_path_factory):
    """A run that is interrupted and resumed, on a clock that gives each step one second."""
    directory, steps, clock = tmp_path_factory.mktemp("model"), [], iter(range(10**6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "monotonic", lambda: next(clock))
        patch.setattr(loop, "CHECKPOINT_SECONDS", 30)
        train_until(samples, directory, TINY, lambda state: state.steps == 35)
        train(samples, directory, TINY, 60, watch=lambda state: steps.append(state.steps))
    return directory, steps


def train_until(samples, directory, recipe, predicate):
    """Train until `predicate(state)` is true, which skips the export, and return that state."""

    def interrupt(state):
        if predicate(state):
            raise InterruptionError(state)

    with pytest.raises(InterruptionError) as interruption:
        train(samples, directory, recipe, 60, watch=interrupt)
    return interruption.value.args[0]


def load_arrays(directory):
    with np.load(directory / "checkpoint.npz") as saved:
        return [saved[f"arr_{index}"] for index in range(len(saved) - 1)]


def test_a_run_resumes_from_its_checkpoint_and_keeps_to_its_budget(trained):
    directory, steps = trained
    assert (steps[0], steps[-1]) == (31, STEPS)
    first, _, last = json.loads((directory / "model.json").read_text())["training"]["history"]
    assert last["loss"] < first["loss"]
    assert last["val_f1"] > 0.7


def test_an_uninterrupted_run_gives_the_same_weights(trained, samples, tmp_path):
    train_until(samples, tmp_path, TINY, lambda state: (tmp_path / "checkpoint.npz").exists() and state.steps == STEPS)
    for actual, expected in zip(load_arrays(tmp_path), load_arrays(trained[0]), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_version_1_checkpoint_resumes(trained, samples, tmp_path):
    header = {"format_version": 1, "identity": "0.3.0", "steps": 52, "seconds": 9.5, "history": [], "finished": False}
    np.savez(tmp_path / "checkpoint.npz", *load_arrays(trained[0]), run=json.dumps(header))
    assert train_until(samples, tmp_path, TINY, lambda state: True).steps == 53
    shutil.copy(trained[0] / "model.json", tmp_path)
    with pytest.raises(FrozenReadError, match="already holds a model"):
        train(samples, tmp_path, TINY, 60)


def test_distillation_trains_the_teacher_first(samples, tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "STAGES", ((8, 1),) * 3)
    monkeypatch.setattr(fitting, "load_imagenet", lambda network, repository: None)
    steps = []
    recipe = replace(TINY, teacher_steps=1, batch=2)
    train_until(samples, tmp_path, recipe, lambda state: steps.append(state.steps) or state.steps == 2)
    assert steps == [1, 1, 1, 2]
    assert (tmp_path / "checkpoint-teacher.npz").exists()


def test_the_distillation_loss_averages_the_labels_and_the_teacher():
    def make_constant_network(probability):
        return keras.Sequential(
            [keras.Input((1, 1, 3)), keras.layers.Dense(1, None, True, "zeros", Constant(logit(probability)))]
        )

    model = fitting.TrainingModel(make_constant_network(0.8), make_constant_network(0.25))
    images, targets = np.zeros((1, 1, 1, 3), np.uint8), np.array([[[[1, 3]]]], np.float32)
    expected = (-3 * np.log(0.8) - 0.25 * np.log(0.8) - 0.75 * np.log(0.2)) / 2
    assert float(model.compute_loss(images, targets, model(images))) == pytest.approx(expected, rel=1e-4)


def test_the_exported_graph_sees_the_views_that_the_reader_shows(trained, samples):
    reader, (frame, _) = Reader(trained[0]), samples[-1].load()
    white = estimate_brightest_color(frame.pixels)
    matrices = coefficients(estimate_stains(frame.pixels, white), reader.model.manifest.stain_targets)
    exported = CpuGraph(trained[0] / "float32.onnx").run(make_graph_inputs(frame.pixels, white, *matrices))[0]
    network = build_network()
    network.set_weights(load_arrays(trained[0])[: len(network.weights)])
    for view, probabilities, axes in zip(reader.compute_views(frame), exported, [(), 0, 1], strict=True):
        logits = np.flip(network.predict_on_batch(np.flip(view, axes)[None] / 255)[0, ..., 0], axes)
        assert np.abs(probabilities - expit(logits / reader.model.manifest.training["temperature"])).max() < 0.05


def test_held_out_tissue_like_the_training_tissue_is_not_novel(trained, samples):
    reader = Reader(trained[0])
    assert 0 < reader.read(samples[-2].load()[0]).prediction.novelty < reader.model.manifest.max_novelty < 1


def test_novelty_is_the_cosine_distance_to_the_nearest_prototype():
    detector = NoveltyDetector(np.full(3, 1, np.float32), np.full(3, 2, np.float32), np.eye(3, 2, dtype=np.float32))
    textures = np.array([[9, 1, 1], [4, 5, 1], [1, 1, 9]], np.float32)
    distances = np.asarray(detector.compute_distance(np.tile(textures[:, None, None], (1, 8, 8, 1))))
    assert distances.shape == (3, 4, 4, 1)
    assert distances[:, 0, 0, 0] == pytest.approx([0, 0.2, 1], abs=1e-4)


def test_an_export_that_differs_from_keras_leaves_the_earlier_model_whole(trained, samples, tmp_path, monkeypatch):
    directory = shutil.copytree(trained[0], tmp_path / "model")
    monkeypatch.setattr(three_views, "widen_stem", negate_output)
    with pytest.raises(FrozenReadError, match="does not match Keras"):
        train(samples, directory, TINY, 60)
    assert Reader(directory).model.hash == Reader(trained[0]).model.hash


def test_a_checkpoint_of_other_data_and_a_finished_model_are_left_alone(trained, samples, tmp_path):
    with pytest.raises(FrozenReadError, match="other data"):
        train(samples[2:], trained[0], TINY, 5)
    shutil.copy(trained[0] / "model.json", tmp_path)
    with pytest.raises(FrozenReadError, match="already holds a model"):
        train(samples, tmp_path, TINY, 5)


def test_a_data_set_of_one_class_is_refused_before_training(samples, tmp_path):
    with pytest.raises(FrozenReadError, match="both pixels labelled cancer"):
        train(samples[1::2], tmp_path, TINY, 5)


def test_each_decoder_node_joins_its_whole_row_and_the_node_below():
    network = build_network()
    widths = {name: network.get_layer(f"{name}.conv").kernel.shape[2] for name in ("x01", "x11", "x02")}
    assert widths == {"x01": 24 + 32, "x11": 32 + 48, "x02": 24 + 24 + 32}
