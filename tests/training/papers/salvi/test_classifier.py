"""Both recipes and the study, on a shallow backbone and small patches."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from frozenread.datasets.dataset import open_dataset
from frozenread.errors import FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.reading.reader import Reader
from frozenread.reading.result import Verdict
from frozenread.training.catalogue import RECIPES
from frozenread.training.papers.salvi import features
from frozenread.training.papers.salvi.data import PatchDataset, Strategy, analyze_frames, augment_image
from frozenread.training.papers.salvi.fitting import fit_classifier
from frozenread.training.papers.salvi.learner import Learner
from frozenread.training.recipes.salvi import CLASSIFIERS, QUICK_RECIPE
from frozenread.training.train import train
from tests.support.classified import tissue, write_directories

SMALL = {"side": 75, "pooled": ("Mixed_5b",), "batch": 16}
FROZEN = replace(CLASSIFIERS[QUICK_RECIPE], **SMALL, epochs=6)
FINE_TUNED = replace(CLASSIFIERS["inception"], **SMALL, pieces=2, epochs=1)


def ignore_progress(*_):
    pass


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_directories(tmp_path_factory.mktemp("organ"), 8)


@pytest.fixture(scope="module")
def frames(directory):
    return analyze_frames(open_dataset(directory, 1), FROZEN, ignore_progress)


@pytest.fixture(scope="module", autouse=True)
def shared_frozen_backbone():
    """Share one frozen backbone, because building and tracing it would dominate each test's time."""
    shared, build = {}, features.load_imagenet_backbone
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            features, "load_imagenet_backbone", lambda recipe: shared.get(0) or shared.setdefault(0, build(recipe))
        )
        yield


def test_two_directories_become_a_model_that_reads_new_frames_as_it_was_trained_to(
    frozenread, directory, monkeypatch, tmp_path
):
    monkeypatch.setitem(RECIPES, QUICK_RECIPE, FROZEN)
    code, stdout, error = frozenread(
        "train", directory, "--out", "model", "--recipe", QUICK_RECIPE, "--um-per-px", 1, "--tissue", "ear"
    )
    assert code == 0 and "These count frames" in stdout, error
    reader = Reader(tmp_path / "model", "cpu")
    benign, cancer = (reader.read(Frame(tissue(100, cancer), 1)) for cancer in (False, True))
    assert (benign.verdict, cancer.verdict) == (Verdict.NEGATIVE, Verdict.SUSPICIOUS)
    assert cancer.provenance.tissue == "ear" and "majority" in cancer.provenance.limits[-1]
    assert reader.model.manifest.scores["val"]["accuracy"] == 1


def test_the_papers_recipe_trains_the_backbone_and_exports_it(directory, tmp_path):
    manifest = train(open_dataset(directory, 1), tmp_path / "model", FINE_TUNED, 5, score=False)
    assert manifest.patching.glass == "gabor" and [point["epoch"] for point in manifest.training["history"]] == [1]
    assert Reader(tmp_path / "model", "cpu").read(Frame(tissue(100, True), 1)).majority.read == 9
    with np.load(tmp_path / "model" / "checkpoint.npz") as saved:
        first_kernel = saved["arr_0"]
    assert 1e-4 < np.abs(first_kernel - features.load_imagenet_backbone(FROZEN).get_weights()[0]).max() < 0.05


def test_the_papers_numbers_are_the_recipes():
    recipe = CLASSIFIERS["inception"]
    assert (recipe.learning_rate, recipe.batch, recipe.epochs, recipe.patience) == (1e-3, 256, 50, 10)


def test_early_stopping_keeps_the_best_epoch_and_resumes(frames, tmp_path):
    recipe = replace(FROZEN, epochs=50, patience=2)
    # With its labels swapped, the validation loss is least after the first epoch.
    swapped = [replace(frame, cancer=not frame.cancer) for frame in frames[6:10]]
    cache = features.FeatureCache(recipe, tmp_path)

    def train_and_score(name, minutes):
        learner = Learner(recipe, Strategy(), cache)
        run = fit_classifier(
            learner, frames, swapped, tmp_path / name, "same", minutes, ignore_progress, ignore_progress
        )
        return run, np.array([learner.predict_scores(frame) for frame in swapped])

    run, scores = train_and_score("straight.npz", 5)
    assert run.finished and [point["epoch"] for point in run.history] == [1, 2, 3]
    loss = -np.log(np.where([[frame.cancer] for frame in swapped], scores, 1 - scores)).mean()
    assert loss == pytest.approx(run.history[0]["val_loss"], rel=1e-3)
    assert train_and_score("stopped.npz", 1e-9)[0].steps == 1
    resumed, _ = train_and_score("stopped.npz", 5)
    assert resumed.history[1]["val_loss"] == pytest.approx(run.history[0]["val_loss"])


def test_no_patch_is_computed_twice_and_a_damaged_cache_is_made_again(frames, tmp_path, monkeypatch):
    whole = frames[0].selection
    some = tuple(replace(patch, selected=index % 2 == 0) for index, patch in enumerate(whole.patches))
    frame, cache, seen = (
        replace(frames[0], selection=replace(whole, patches=some)),
        features.FeatureCache(FROZEN, tmp_path),
        [],
    )
    predict = cache.backbone.predict_on_batch
    monkeypatch.setattr(cache.backbone, "predict_on_batch", lambda batch: seen.extend(batch) or predict(batch))
    smart, grid = cache.get_features(frame, Strategy()), cache.get_features(frame, Strategy(smart=False))
    assert len(seen) == 9 and np.array_equal(smart, grid[::2])
    assert not np.allclose(cache.get_features(frame, Strategy(normalised=False, smart=False)), grid)
    for file in (tmp_path / features.DIRECTORY).iterdir():
        file.write_bytes(b"PK")
    assert np.array_equal(cache.get_features(frame, Strategy()), smart)


def test_an_epoch_takes_every_patch_and_weighs_the_classes_equally(frames, tmp_path):
    with (tmp_path / "patches").open("w+b") as file:
        examples = PatchDataset(frames, lambda frame: np.full((3 if frame.cancer else 1, 2), frame.cancer), file)
        rows = np.concatenate([examples.get_batch_rows(step, 5) for step in range(examples.count_epoch_steps(5))])
        assert set(rows) == set(range(32)) and np.array_equal(examples.load_rows(rows)[:, 0], examples.cancer[rows])
    assert examples.weights[examples.cancer].sum() == pytest.approx(examples.weights[~examples.cancer].sum())


def test_augmentation_rotates_flips_and_shifts_without_scaling():
    image = np.zeros((101, 101, 3), np.uint8)
    for channel, (x, y) in enumerate([(50, 50), (70, 50), (50, 70)]):
        image[y - 2 : y + 3, x - 2 : x + 3, channel] = 255
    marks = []
    for seed in range(40):
        planes = augment_image(image, 0.1, np.random.default_rng(seed)).transpose(2, 0, 1)
        marks.append([complex(*np.argwhere(plane > 127).mean(axis=0)) for plane in planes])
    center, right, below = np.transpose(marks)
    assert np.allclose(abs(right - center), 20, atol=1) and 5 < abs(center - (50 + 50j)).max() < 15
    assert set(np.sign(((below - center) / (right - center)).imag)) == {-1, 1}
    assert len(set(np.angle(right - center) // (np.pi / 2))) >= 4


def test_a_class_with_no_tissue_is_named(tmp_path):
    directory = write_directories(tmp_path / "organ", 3)
    for path in (directory / "cancer").iterdir():
        Image.new("RGB", (320, 320), (240, 240, 240)).save(path)
    with pytest.raises(FrozenReadError, match="no cancer frame for training that shows any tissue"):
        train(open_dataset(directory, 1), tmp_path / "model", FROZEN, 1)


def test_the_study_scores_three_strategies_and_no_frame_drops_out(frozenread, directory, monkeypatch, tmp_path):
    monkeypatch.setitem(CLASSIFIERS, QUICK_RECIPE, FROZEN)
    Image.new("RGB", (320, 320), (240, 240, 240)).save(tmp_path / "blank.png")
    rows = ["image,label,split,um_per_px", "blank.png,benign,test,1"]
    rows += [f"{path},{path.parent.name},{'test' if path.stem < '2' else 'train'},1" for path in directory.glob("*/*")]
    (tmp_path / "organ.csv").write_text("\n".join(rows))
    code, stdout, _ = frozenread("study", "salvi", "organ.csv", "--out", "study")
    assert code == 0 and "normalised + smart" in stdout
    scores = json.loads((tmp_path / "study" / "scores.json").read_bytes())
    assert list(scores["frame"]) == ["original + grid", "normalised + grid", "normalised + smart"]
    for name, splits in scores["frame"].items():
        assert splits["test"]["counts"] == {"tp": 2, "fn": 0, "tn": 2, "fp": 1}
        accuracy = splits["test"]["accuracy"]
        assert accuracy["low"] < accuracy["value"] == 0.8 <= accuracy["high"]
        assert sum(scores["patch"][name]["test"]["counts"].values()) == 4 * 9
    page = (tmp_path / "study" / "report.html").read_text(encoding="utf-8")
    assert page.count("ROC curves by") >= 4 and "Confusion matrices" in page and "0.990" in page

    (tmp_path / "study" / "notes.txt").touch()
    code, _, error = frozenread("study", "salvi", "organ.csv", "--out", "study")
    assert code and "already holds other files" in error
