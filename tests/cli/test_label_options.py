"""The options that name a label file's classes, and the pixel size option, on every command that has them."""

import json
from contextlib import closing

import numpy as np
import pytest
import typer
from PIL import Image

from frozenread.cases.store.queries import Store
from frozenread.cli.main import app
from frozenread.cli.options import load_dataset
from frozenread.labels.io.files import write_labels
from frozenread.session.workspace import Workspace
from tests.support.exported_cases import OWN, add_case, add_field


def get_command(*command_path):
    command = typer.main.get_command(app)
    for name in command_path:
        command = command.commands[name]
    return command


@pytest.fixture(autouse=True)
def ilastik_mask(tmp_path):
    Image.fromarray(np.where(OWN == 255, 2, 1).astype(np.uint8)).save(tmp_path / "a.mask.png")


@pytest.mark.parametrize("command", ["import-labels", "agreement", "train", "evaluate", "study salvi", "study sitnik"])
def test_command_that_reads_labels_has_the_class_options(command):
    assert {"--cancer", "--not-cancer", "--not-assessed"} <= {
        option.opts[0] for option in get_command(*command.split()).params
    }


@pytest.mark.parametrize("command", ["open", "read", "patches", "train", "evaluate", "study salvi", "study sitnik"])
def test_pixel_size_option_accepts_a_decimal_comma(command):
    context = get_command(*command.split()).make_context(command, ["--um-per-px", "0,5"], resilient_parsing=True)
    assert context.params["um_per_px"] == 0.5


def test_agreement_refuses_an_ambiguous_mask_and_compares_it_with_geojson_once_named(frozenread, tmp_path):
    write_labels(tmp_path / "b.geojson", OWN, None, "")
    status, _, errors = frozenread("agreement", "b.geojson", "a.mask.png")
    assert status == 1
    assert "classes: 1, 2. Name each with --cancer" in errors
    _, output, _ = frozenread("agreement", "b.geojson", "a.mask.png", "--cancer", 2, "--json")
    assert json.loads(output)["fleiss_kappa"] == pytest.approx(1)


def test_dataset_samples_use_the_class_options(tmp_path):
    Image.new("RGB", OWN.shape[::-1]).save(tmp_path / "a.png")
    (sample,) = load_dataset(tmp_path, 0.5, cancer=["2"])
    assert np.array_equal(sample.load()[1] == 255, OWN == 255)


def test_class_with_two_meanings_is_refused(frozenread):
    assert "both cancer and not cancer" in frozenread("agreement", "a", "b", "--cancer", 2, "--not-cancer", 2)[2]


def test_import_prints_what_it_imported(frozenread):
    with closing(Workspace()) as workspace:
        add_field(workspace, add_case(workspace, "27-1")[1])
    _, output, _ = frozenread("import-labels", "a.mask.png", "27-1", "--frame", 1, "--cancer", 2)
    assert f"2 as cancer ({(OWN == 255).mean():.2%})" in output
    assert np.array_equal(
        Store().load(Store().find("27-1").id).fields[0].get_annotation().to_array() == 255, OWN == 255
    )
