import base64
import html
import json
import re
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from frozenread import FrozenReadError, Reader
from frozenread.cli.main import app
from frozenread.datasets.dataset import open_dataset
from frozenread.datasets.evaluation import evaluate_reader
from frozenread.models.manifest import Windows
from frozenread.training.catalogue import RECIPES
from frozenread.training.papers.sitnik.study import runner
from frozenread.training.papers.sitnik.study.plan import BUNDLED, METHOD_TITLES, PUBLISHED_TABLES, Plan
from frozenread.training.papers.sitnik.study.runner import Study
from tests.support.cocahis_files import write_cocahis
from tests.support.models import PAPER, write_model

SPLITS = ("train",) * 3 + ("test",) * 3
HISTORY = [
    {"view": "as_stained", "patches": 8, "loss": 0.7, "val_loss": None},
    {"view": "as_stained", "patches": 16, "loss": 0.5, "val_loss": 0.6},
]


def ignore_progress(stage, fraction):
    pass


@pytest.fixture
def dataset(tmp_path):
    return write_cocahis(tmp_path / "CoCaHis.hdf5", SPLITS, 64)


@pytest.fixture
def trained_names(monkeypatch):
    """Replace network training, which has its own tests, with a stub; list the names of the trained methods."""
    names = []

    def fake_train(samples, directory, recipe, minutes, **_):
        names.append(directory.name)
        if directory.name == "deeplabv3":
            raise FrozenReadError("The disk is <full>.")
        views = len(recipe.architecture.channels)
        windows = Windows(stride=recipe.window_stride, min_votes=(1,) * views)
        write_model(directory, **PAPER | {"windows": windows}, views=views, training={"minutes": 1, "history": HISTORY})
        (directory / "checkpoint-as_stained.npz").touch()

    monkeypatch.setattr(runner, "train", fake_train)
    return names


def run_study(dataset, *recipes, options=("--stride", "128")):
    named = [word for name in recipes for word in ("--recipe", name)]
    arguments = ["study", "sitnik", str(dataset), "--out", str(dataset.parent / "study"), "--device", "cpu"]
    return CliRunner().invoke(app, [*arguments, *named, *options], catch_exceptions=False)


def read_report(dataset):
    return (dataset.parent / "study" / "report.html").read_text(encoding="utf-8")


def parse_table(page, caption):
    """The rows of the table whose caption holds `caption`, by their first cell."""
    found = re.search(rf"<caption>[^<]*{re.escape(caption)}.*?</table>", page, re.DOTALL)[0]
    rows = [re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row) for row in found.split("<tr>")[1:]]
    return {row[0]: [html.unescape(re.sub("</?small>", "", cell)) for cell in row[1:]] for row in rows}


def test_every_paper_recipe_is_compared_and_the_published_figures_are_consistent():
    assert set(PUBLISHED_TABLES) == set(METHOD_TITLES) - {BUNDLED, "unetpp-stacked"} < set(RECIPES)
    assert [row[-1] for row in PUBLISHED_TABLES["unetpp"].rows] == [0.8639, 0.9229, 0.8111, 0.8367, 0.8934]
    for published in PUBLISHED_TABLES.values():
        tpr, tnr, *_, bacc = np.array(published.rows)
        assert bacc == pytest.approx((tpr + tnr) / 2, abs=2e-4)


def test_a_real_recipe_is_trained_and_scored_as_evaluate_scores_it_beside_the_papers_table(dataset, monkeypatch):
    small = replace(RECIPES["svm"], pixels=2000, search_pixels=500, batches=(2,), ridges=(1e-4,), levels=16)
    monkeypatch.setitem(RECIPES, "svm", small)
    result = run_study(dataset, "svm", options=())
    assert result.exit_code == 0 and result.stdout.startswith("Expect about") and "differs from" in result.stderr
    scores = evaluate_reader(Reader(dataset.parent / "study" / "svm", "cpu"), open_dataset(dataset)[3:])
    page = read_report(dataset)
    f1 = parse_table(page, "Table 3")["F1"]
    assert [cell[:5] for cell in f1[::2]] == [f"{one['f1']:.3f}" for one in (*scores["views"].values(), scores)]
    assert f1[1::2] == ["0.4235", "0.6830", "0.7035", "0.6698"] and re.fullmatch(r"\S+ \S+–\S+", f1[0])
    assert len(parse_table(page, "Kappa for each frame")) == 1 + len(SPLITS) and "not the paper" not in page


def test_one_failure_leaves_the_rest_in_a_report_that_needs_no_other_file(dataset, trained_names):
    result = run_study(dataset, "unet", "unet-scratch", "deeplabv3", "unetpp-stacked", BUNDLED)
    page = read_report(dataset)
    assert result.exit_code == 1 and "deeplabv3 was not finished. The disk is &lt;full&gt;." in page
    assert [*parse_table(page, "Each method")][1:] == ["unet-scratch", "unet", "unetpp-stacked", BUNDLED]
    assert parse_table(page, "unetpp-stacked")["Metric"] == ["All views at once"] and "128 px apart" in page
    curves = base64.b64decode(re.search(r'svg\+xml;base64,([^"]+)" alt="U-Net"', page)[1]).decode()
    assert "From scratch" in curves and "Pretrained" in curves
    assert all(address.startswith(("data:", "#")) for address in re.findall(r'(?:src|href)="([^"]*)', page))
    assert not list(dataset.parent.rglob("checkpoint*"))


def test_the_best_and_worst_frames_are_chosen_by_f1(dataset, trained_names):
    with h5py.File(dataset, "r+") as file:
        file["GT/GT_majority_vote"][3] = 0
        file["GT/GT_majority_vote"][4] = 1 - file["GT/GT_majority_vote"][4]
    run_study(dataset, "unet")
    assert re.findall(r"<figcaption>unet, (\w+): F1 .*frame (\d)", read_report(dataset)) == [
        ("best", "6"),
        ("worst", "5"),
    ]


def test_a_stopped_study_resumes_without_training_or_reading_anything_twice(dataset, trained_names):
    def interrupt_scoring(stage, fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    study = Study(open_dataset(dataset), dataset.parent / "study", Plan(60, 128), ignore_progress)
    whole = study.estimate_seconds(["unet"])
    study.train_method("unet", ignore_progress)
    with pytest.raises(KeyboardInterrupt):
        study.score_method("unet", "cpu", interrupt_scoring)
    read = {path: path.stat().st_mtime_ns for path in study.directory.rglob("*.npz")}
    assert len(read) == 2 and not study.load_results() and 0 < study.estimate_seconds(["unet"]) < 60 < 3600 < whole
    run_study(dataset, "unet")
    assert trained_names == ["unet"] and all(path.stat().st_mtime_ns == then for path, then in read.items())
    assert len(study.load_results()[0].frames) == 3 and study.estimate_seconds(["unet"]) == 0


def test_a_sample_of_frames_is_stated_and_lies_within_every_larger_one(dataset, trained_names):
    run_study(dataset, "unet", options=("--stride", "128", "--frames", "2"))
    assert "a seeded sample of the 3 in the test split" in read_report(dataset)
    one, two = (
        Study(open_dataset(dataset), dataset.parent / "study", Plan(60, 128, count), ignore_progress)
        for count in (1, 2)
    )
    assert one.chosen.keys() < two.chosen.keys()


def test_a_directory_is_resumed_only_on_the_same_terms(dataset):
    def open_study(directory="study", minutes=5):
        Study(open_dataset(dataset), dataset.parent / directory, Plan(minutes), ignore_progress)

    open_study()
    with pytest.raises(FrozenReadError, match="begun with --minutes 5"):
        open_study(minutes=6)
    with pytest.raises(FrozenReadError, match="already holds other files"):
        open_study(".")
    with h5py.File(dataset, "r+") as file:
        file["GT/GT_majority_vote"][5, 0, 0] = 0
    with pytest.raises(FrozenReadError, match="begun on other data"):
        open_study()
    (dataset.parent / "study" / "study.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(FrozenReadError, match="newer FrozenRead"):
        open_study()


def test_a_table_is_checked_whole_first_and_its_text_stays_text(dataset, trained_names):
    rows, path = ["image,mask,split,um_per_px,source"], dataset.with_name("set.csv")
    for index, sample in enumerate(open_dataset(dataset)):
        frame, labels = sample.load()
        Image.fromarray(frame.pixels).save(dataset.with_name(f"{index}.png"))
        Image.fromarray(labels).save(dataset.with_name(f"{index}.mask.png"))
        rows.append(f"{index}.png,{index}.mask.png,{sample.split},0.33,<i>{index % 2}")
    path.write_text("\n".join(rows).replace("test", "train"))
    with pytest.raises(FrozenReadError, match="no test split"):
        run_study(path, "unet")
    path.write_text("\n".join(rows))
    Image.fromarray(labels[:9]).save(dataset.with_name("5.mask.png"))
    with pytest.raises(FrozenReadError, match=r"row 7: 5\.mask\.png is 64 × 9"):
        run_study(path, "unet")
    assert not trained_names
    Image.fromarray(labels).save(dataset.with_name("5.mask.png"))
    run_study(path, "unet")
    page = read_report(path)
    assert "frames from &lt;i&gt;1" in page and "<i>" not in page
    assert "Paper" not in parse_table(page, "Table 6")["Metric"] and "Kappa" not in page


@pytest.mark.parametrize("options", [("--recipe", "inception"), ("--stride", "48"), ("--frames", "0")])
def test_a_wrong_option_is_wrong_usage(dataset, options):
    assert run_study(dataset, options=options).exit_code == 2
