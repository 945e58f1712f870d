import numpy as np
import pytest
from PIL import Image

from frozenread import FrozenReadError
from frozenread.datasets.dataset import open_dataset
from frozenread.training.catalogue import RECIPES
from frozenread.training.checkpoints import save_checkpoint
from frozenread.training.data.checks import check_frames
from frozenread.training.recipe import TrainingState
from frozenread.training.train import train
from tests.support.models import write_model


@pytest.fixture
def table(tmp_path):
    """Rows are (mask, label, split)."""
    half = np.zeros((8, 8), np.uint8)
    half[:4] = 255
    for name, mask in {"half": half, "full": half | 255, "small": half[:6], "unknown": np.maximum(half, 128)}.items():
        Image.fromarray(mask).save(tmp_path / f"{name}.png")

    def write(*rows):
        lines = ["image,mask,label,split"]
        for index, (mask, label, split) in enumerate(rows):
            Image.new("RGB", (8, 8), (200, 100, 150 + index)).save(tmp_path / f"{index}.png")
            lines.append(f"{index}.png,{mask and mask + '.png'},{label},{split}")
        (tmp_path / "set.csv").write_text("\n".join(lines))
        return open_dataset(tmp_path / "set.csv", 1)

    return write


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_names_a_mask_of_the_wrong_size_before_it_makes_anything(recipe, table, tmp_path):
    samples = table(("half", "", "train"), ("", "benign", "train"), ("small", "", "val"))
    with pytest.raises(FrozenReadError, match=r"set.csv, row 4: .*small.png"):
        train(samples, tmp_path / "model", RECIPES[recipe], 1)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("recipe", "rows", "lacking"),
    [
        ("unet", [("full", ""), ("unknown", "")], "benign pixels"),
        ("unet", [("", "benign"), ("", "cancer")], "cancer pixels"),
        ("inception", [("half", ""), ("", "cancer")], "benign frames"),
        ("inception", [("", "benign"), ("", "benign")], "cancer frames"),
    ],
)
def test_training_frames_of_one_class_are_named_whatever_validation_holds(recipe, rows, lacking, table, tmp_path):
    samples = table(*((*row, "train") for row in rows), ("half", "", "val"))
    with pytest.raises(FrozenReadError, match=f"row 2 to set.csv, row 3: .* no {lacking}"):
        train(samples, tmp_path / "model", RECIPES[recipe], 1)


def test_the_checksum_follows_the_labels_and_the_split(table):
    def checksum(last_mask, cut):
        samples = table(("half", "", ""), ("half", "", ""), (last_mask, "", ""))
        return check_frames(samples[:cut], samples[cut:], True, lambda *_: None)

    assert checksum("half", 1) == checksum("half", 1)
    assert len({checksum("half", 1), checksum("full", 1), checksum("half", 2)}) == 3


@pytest.mark.parametrize(("recipe", "checkpoint"), [("svm", ""), ("unet", ""), ("inception-quick", "-as_stained")])
def test_no_recipe_trains_over_the_model_of_another(recipe, checkpoint, table, tmp_path):
    directory = write_model(tmp_path / "model")
    save_checkpoint(directory / f"checkpoint{checkpoint}.npz", TrainingState("another run"), [])
    before = {file: file.read_bytes() for file in directory.iterdir()}
    samples = table(("half", "", "train"), ("", "benign", "train"), ("half", "", "val"))
    with pytest.raises(FrozenReadError, match="another recipe or release; choose another --out"):
        train(samples, directory, RECIPES[recipe], 1)
    assert {file: file.read_bytes() for file in directory.iterdir()} == before
