import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from frozenread import Frame, Reader, load_frame
from frozenread.cli import options
from frozenread.frames.formats.writer import write_frame
from frozenread.frames.practice import load_practice_frame
from tests.support.stained import make_stain_amounts, render_stains


@pytest.fixture(scope="module")
def tumour():
    return Frame(load_practice_frame().pixels[300:700, 600:1100], 0.5)


@pytest.fixture(scope="module")
def liver():
    return Frame(load_practice_frame().pixels[300:700, 150:520], 0.5)


def test_read_writes_what_python_reads(frozenread, tmp_path, tumour):
    write_frame(tmp_path / "Čačić 1.TIF", tumour)
    status, out, _ = frozenread("read", "Čačić 1.TIF", "--out", "out", "--json", "--geojson")
    (summary,) = json.loads(out)
    assert (status, summary["verdict"], summary["um_per_px"], summary["device"]) == (0, "suspicious", 0.5, "cpu")
    assert summary == json.loads((tmp_path / "out/Čačić 1.json").read_text())
    assert np.array_equal(Image.open(tmp_path / "out/Čačić 1.mask.png"), Reader().read(tumour).labels())
    assert Image.open(tmp_path / "out/Čačić 1.overlay.jpg").size == (500, 400)
    assert json.loads((tmp_path / "out/Čačić 1.geojson").read_text())["features"]


def test_results_replace_only_their_own_earlier_ones(frozenread, tmp_path, tumour, liver):
    write_frame(tmp_path / "in/a/field.png", tumour)
    write_frame(tmp_path / "in/b/field.png", liver)
    (tmp_path / "in/field.mask.png").write_text("the user's own mask")
    for inputs in ("in/b", "in", "in/a/field.png"):
        assert frozenread("read", inputs, "--out", "in")[0] == 0
    verdicts = {path.name: json.loads(path.read_text())["verdict"] for path in tmp_path.glob("in/*.json")}
    assert verdicts == {"field-2.json": "negative", "field-3.json": "suspicious"}
    assert (tmp_path / "in/field.mask.png").read_text() == "the user's own mask"


def test_a_bad_file_gets_one_line_and_the_rest_are_read(frozenread, tmp_path, liver):
    write_frame(tmp_path / "good.png", liver)
    (tmp_path / "bad.png").write_text("not a picture")
    (tmp_path / "empty").mkdir()
    status, out, errors = frozenread("read", "bad.png", "gone.png", "empty", "good.png", "--out", "out")
    assert status == 1
    assert [line.split()[0] for line in errors.splitlines()] == ["bad.png", "gone.png", "empty"]
    assert "negative" in out


def test_a_missing_pixel_size_is_estimated_and_marked_so_or_the_option_is_named(frozenread, tmp_path, tumour):
    def summary(*options):
        return json.loads(frozenread("read", "field.jpg", "--out", "out", "--json", *options)[1])[0]

    Image.fromarray(tumour.pixels).save(tmp_path / "field.jpg", quality=90)
    Image.new("RGB", (300, 300), "wheat").save(tmp_path / "glass.jpg")
    out = " ".join(frozenread("read", "field.jpg", "glass.jpg", "--out", "out")[1].split())
    assert "estimated" in out and "cannot_assess" in out and "--um-per-px" in out
    found = summary()
    assert (found["verdict"], found["scale_source"], found["foci"][0]["area_mm2"]) == ("suspicious", "estimated", None)
    assert 0.5 / 1.5 < found["um_per_px"] < 0.5 * 1.5 and load_frame(tmp_path / "out/field.mask.png").um_per_px is None
    given = summary("--um-per-px", 0.5)
    assert (given["scale_source"], given["um_per_px"]) == ("given", 0.5) and given["foci"][0]["area_mm2"] > 0


def test_a_directories_foreign_images_get_a_line_and_its_hidden_ones_are_left(frozenread, tmp_path, liver):
    write_frame(tmp_path / "in/good.png", liver)
    write_frame(tmp_path / "in/.Trash/deleted.png", liver)
    (tmp_path / "in/field.czi").write_bytes(b"ZISRAWFILE")
    (tmp_path / "in/Thumbs.db").write_bytes(b"cache")
    status, out, errors = frozenread("read", "x" * 300, "in", "--out", "out", "--json")
    assert (status, [summary["name"] for summary in json.loads(out)]) == (1, ["good"])
    assert [line.split()[0] for line in errors.splitlines()] == ["x" * 300, "field.czi"]


def test_a_name_outside_the_output_code_page_does_not_end_the_batch(tmp_path, liver):
    write_frame(tmp_path / "病理.png", liver)
    command = [sys.executable, "-m", "frozenread", "read", tmp_path, "--out", tmp_path / "out"]
    ended = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (ended.returncode, ended.stderr, len(ended.stdout.splitlines())) == (0, b"", 1)


def test_normalize_refuses_a_stack_rather_than_drop_its_pages(frozenread, tmp_path, liver):
    page = Image.fromarray(liver.pixels)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    status, _, errors = frozenread("normalize", "stack.tif", "--target", "stack.tif", "--out", "out.png")
    assert (status, len(errors.splitlines())) == (1, 1)
    assert "several frames" in errors


@pytest.mark.parametrize(
    "wrong", [*(("--um-per-px", size) for size in (0, "nan", 5e-7, 1e300)), ("--device", "abacus")]
)
def test_wrong_usage_exits_with_2(frozenread, wrong):
    assert frozenread("read", "field.png", "--out", "out", *wrong)[0] == 2


def test_evaluate_gives_the_vote_at_the_top_level(frozenread, tmp_path, tumour, liver):
    write_frame(tmp_path / "tumour.png", tumour)
    write_frame(tmp_path / "liver.png", liver)
    mask = Reader().read(tumour).mask
    Image.fromarray(np.ones_like(mask)).save(tmp_path / "all.png")
    (tmp_path / "set.csv").write_text("image,mask,label,source\ntumour.png,all.png,,a\nliver.png,,benign,b")
    scores = json.loads(frozenread("evaluate", "set.csv", "--json")[1])
    assert (scores["tpr"], scores["tnr"], scores["ppv"]) == pytest.approx((mask.mean(), 1, 1))
    assert (scores["sources"]["a"]["frames"]["caught"], scores["sources"]["b"]["frames"]["cleared"]) == (1, 1)
    assert "normalised_2" in frozenread("evaluate", "set.csv")[1]


def test_normalize_gives_the_targets_colors_and_keeps_the_scale(frozenread, tmp_path):
    amounts = make_stain_amounts()
    amounts[:20] = 0
    write_frame(tmp_path / "target.png", Frame(render_stains(amounts)))
    write_frame(tmp_path / "pale.png", Frame(render_stains(amounts * 0.6, (218, 195, 182)), 0.25))
    assert frozenread("normalize", "pale.png", "--target", "target.png", "--out", "out.tif")[0] == 0
    result = load_frame(tmp_path / "out.tif")
    assert np.abs(result.pixels.astype(int) - render_stains(amounts)).mean() < 1
    assert result.um_per_px == 0.25
    assert frozenread("normalize", "pale.png", "--target", "target.png", "--out", "pale.png")[0] == 2


def test_a_missing_extra_is_one_line(frozenread, monkeypatch):
    monkeypatch.setattr(options, "find_spec", lambda name: None)
    status, _, errors = frozenread("train", "set.csv", "--out", "model")
    assert (status, len(errors.splitlines())) == (1, 1)
    assert '".[train]"' in errors


def test_the_demo_needs_no_display_no_output_streams_and_no_heavy_library(tmp_path):
    program = """
import atexit, pathlib, sys
sys.stdout = sys.stderr = None
atexit.register(lambda: pathlib.Path("modules").write_text(" ".join(sys.modules)))
sys.argv[1:] = ["demo"]
import frozenread.__main__
"""
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    summary = json.loads((tmp_path / "frozenread-demo/practice-synthetic.json").read_text())
    assert (summary["verdict"], summary["synthetic"]) == ("suspicious", True)
    assert not {"tensorflow", "keras", "napari", "qtpy", "scipy"} & set((tmp_path / "modules").read_text().split())


def test_doctor_reads_in_a_real_window(tmp_path):
    command = [sys.executable, "-m", "frozenread", "doctor", "--json", "--screenshot", tmp_path / "window.png"]
    facts = json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    assert (facts["ok"], facts["window"], facts["verdict"]) == (True, "works", "suspicious")
    assert Image.open(tmp_path / "window.png").width > 1000
