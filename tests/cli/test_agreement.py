import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa
from typer.testing import CliRunner

from frozenread.cli.main import app
from frozenread.errors import FrozenReadError

READERS = ("Ana", "Bo", "Čedo")


def run_agreement(*arguments):
    return CliRunner().invoke(app, ["agreement", *map(str, arguments)], catch_exceptions=False)


def compute_reference_kappa(cancer):
    return fleiss_kappa(aggregate_raters(cancer.reshape(len(cancer), -1).T)[0])


@pytest.fixture
def cancer(tmp_path, monkeypatch):
    """Masks of shape (readers + model, frames, H, W), saved in one directory per reader."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    cancer = (random.random((2, 12, 16)) < 0.4) ^ (random.random((4, 2, 12, 16)) < 0.1)
    for directory, frames in zip([*READERS, "read"], cancer, strict=True):
        (tmp_path / directory).mkdir()
        for name, frame in zip("ab", frames, strict=True):
            Image.fromarray(frame).save(
                f"{directory}/{name}.mask.png" if directory == "read" else f"{directory}/{name}.png"
            )
    Image.new("RGB", (16, 12)).save("read/a.overlay.jpg")
    return cancer


def test_masks_of_one_frame_give_kappa_the_vote_and_the_map(cancer):
    result = run_agreement(
        *(f"{reader}/a.png" for reader in READERS), "--out", "vote.png", "--map", "map.png", "--json"
    )
    votes = cancer[:3, 0].sum(axis=0)
    assert json.loads(result.stdout)["fleiss_kappa"] == pytest.approx(compute_reference_kappa(cancer[:3, 0]))
    assert np.array_equal(Image.open("vote.png"), (votes >= 2) * 255)
    assert np.array_equal(Image.open("map.png"), votes * 85)


def test_directories_give_kappa_per_frame_and_pooled_and_f1_per_reader(cancer):
    summary = json.loads(run_agreement(*READERS, "--model-mask", "read", "--out", "votes", "--json").stdout)
    consensus = cancer[:3].sum(axis=0) >= 2
    f1_scores = [f1_score(consensus.ravel(), mask.ravel()) for mask in cancer]
    assert summary["fleiss_kappa"] == pytest.approx(compute_reference_kappa(cancer[:3]))
    assert [frame["fleiss_kappa"] for frame in summary["frames"]] == pytest.approx(
        [compute_reference_kappa(cancer[:3, i]) for i in (0, 1)]
    )
    assert summary["reader_f1"] == pytest.approx(dict(zip(READERS, f1_scores[:3], strict=True)))
    assert summary["model_f1"] == pytest.approx(f1_scores[3])
    assert np.array_equal(Image.open("votes/b.png"), consensus[1] * 255)


def test_table_describes_the_strength_of_each_kappa(cancer):
    header, *rows = run_agreement(*READERS).stdout.splitlines()
    assert "F1 Čedo" in header and "model" not in header
    assert [row.split()[0] for row in rows] == ["a", "b", "Overall"]
    assert rows[-1].split()[1:3] == [f"{compute_reference_kappa(cancer[:3]):.3f}", "substantial"]


def test_two_readers_who_differ_do_not_both_score_one(cancer):
    assert max(json.loads(run_agreement("Ana", "Bo", "--json").stdout)["reader_f1"].values()) < 1


@pytest.mark.parametrize("arguments", [["Ana/a.png"], ["Ana/a.png", "Bo/a.png", "--out", "Bo/a.png"]])
def test_one_reader_or_overwriting_a_reader_is_wrong_usage(cancer, arguments):
    assert run_agreement(*arguments).exit_code == 2
    assert np.array_equal(Image.open("Bo/a.png"), cancer[1, 0])


def test_masks_that_do_not_match_are_named(cancer, tmp_path):
    Image.new("L", (5, 5)).save("small.png")
    (tmp_path / "Bo/b.png").unlink()
    for arguments, cause in [
        (["Ana/a.png", "small.png"], "small.png is 5 × 5"),
        (["Ana", "Bo"], "Bo has no mask for b"),
        (["Ana", "small.png"], "not a folder"),
        (["Ana", "./Ana"], "given twice"),
    ]:
        with pytest.raises(FrozenReadError, match=cause):
            run_agreement(*arguments)
