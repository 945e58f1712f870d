import json

import numpy as np
import pytest
from PIL import Image

from benchmarks.nuclei import compute_dice
from frozenread import Frame, load_frame
from frozenread.frames.formats.writer import write_frame
from frozenread.reading.scale_estimator import ScaleEstimate, ScaleEstimator
from frozenread.tissue.estimators import estimate_scan
from frozenread.tissue.stains import estimate_image_stains, normalize_stains
from tests.support.stained import make_nuclei_image, make_stain_amounts, render_stains


@pytest.fixture
def nuclei(tmp_path):
    pixels, nuclei = make_nuclei_image([[None, 12, 30]], 1)
    write_frame(tmp_path / "field.png", Frame(pixels, 1))
    return nuclei


def parse_selected_patches(output):
    return [(patch["x"], patch["y"], patch["size"]) for patch in json.loads(output)["patches"] if patch["selected"]]


def test_json_lists_every_patch_and_which_are_selected(frozenread, nuclei):
    status, output, _ = frozenread("patches", "field.png", "--json")
    assert (status, len(json.loads(output)["patches"])) == (0, 5)
    assert parse_selected_patches(output) == [(210, 0, 210), (315, 0, 210)]


def test_both_thresholds_are_configurable(frozenread, nuclei):
    output = frozenread("patches", "field.png", "--json", "--min-nuclei", 0.02, "--max-glass", 0.6, "--glass", "gabor")[
        1
    ]
    assert [x for x, _, _ in parse_selected_patches(output)] == [105, 210, 315, 420]


def test_files_hold_the_masks_and_never_replace_another_inputs(frozenread, tmp_path, nuclei):
    write_frame(tmp_path / "field.tif", Frame(np.full((50, 50, 3), 255, np.uint8), 1))
    for image in ("field.png", "field.png", "field.tif"):
        status, output, _ = frozenread("patches", image, "--out", "out")
    assert (status, output) == (0, "No tissue is in view, so the frame cannot be assessed.\n")
    out = tmp_path / "out"
    assert len(list(out.iterdir())) == 8
    assert compute_dice(np.asarray(Image.open(out / "field.patches.nuclei.mask.png")) == 255, nuclei) > 0.88
    assert np.asarray(Image.open(out / "field.patches.glass.mask.png"))[:, :190].all()
    assert json.loads((out / "field.patches-2.json").read_text())["outcome"] == "no_tissue"
    assert np.asarray(Image.open(out / "field.patches.overlay.jpg"))[:100, :190].max() < 160


def test_a_missing_pixel_size_is_estimated_or_asked_for_and_never_saved(frozenread, tmp_path, nuclei, monkeypatch):
    write_frame(tmp_path / "plain.png", Frame(load_frame(tmp_path / "field.png").pixels))
    monkeypatch.setattr(ScaleEstimator, "estimate_scale", lambda *_: ScaleEstimate(1, 0.1))
    output = frozenread("patches", "plain.png", "--json", "--out", "out")[1]
    assert (json.loads(output)["scale_source"], parse_selected_patches(output)) == (
        "estimated",
        [(210, 0, 210), (315, 0, 210)],
    )
    assert "dpi" not in Image.open(tmp_path / "out" / "plain.patches.nuclei.mask.png").info
    monkeypatch.setattr(ScaleEstimator, "estimate_scale", lambda *_: None)
    status, _, errors = frozenread("patches", "plain.png")
    assert status == 1 and "--um-per-px" in errors


def test_a_blank_frame_needs_no_pixel_size(frozenread, tmp_path):
    write_frame(tmp_path / "blank.png", Frame(np.full((300, 400, 3), 240, np.uint8)))
    status, output, _ = frozenread("patches", "blank.png", "--json", "--out", "out")
    summary = json.loads(output)
    assert (status, summary["outcome"], summary["um_per_px"], summary["patches"]) == (0, "no_tissue", None, [])


@pytest.mark.parametrize("options", [("--min-nuclei", 15), ("--max-glass", "nan"), ("--um-per-px", 0)])
def test_wrong_usage_exits_with_2(frozenread, nuclei, options):
    assert frozenread("patches", "field.png", *options)[0] == 2


@pytest.mark.parametrize("arguments", [("missing.png",), ("field.png", "--um-per-px", 9)])
def test_unusable_frame_gives_a_one_line_error(frozenread, nuclei, arguments):
    status, output, errors = frozenread("patches", *arguments, "--json")
    assert (status, output, len(errors.splitlines())) == (1, "", 1)


def test_normalize_uses_scan_for_both_the_frame_and_the_target(frozenread, tmp_path):
    concentrations = make_stain_amounts() @ [[1, 0.3], [0.2, 1]]
    concentrations[:20], concentrations[20:30], concentrations[-10:] = 0, (1.3, 0), (0, 0.7)
    target, pale = render_stains(concentrations), render_stains(concentrations[::-1] * [0.5, 0.8], (218, 195, 182))
    write_frame(tmp_path / "target.png", Frame(target))
    write_frame(tmp_path / "pale.png", Frame(pale))
    for method in ("scan", "vahadane"):
        frozenread("normalize", "pale.png", "--target", "target.png", "--out", f"{method}.png", "--method", method)
    result = load_frame(tmp_path / "scan.png").pixels
    assert np.array_equal(
        result, normalize_stains(pale, estimate_image_stains(target, estimate=estimate_scan)[1], estimate_scan)
    )
    assert not np.array_equal(result, load_frame(tmp_path / "vahadane.png").pixels)
    assert np.abs(result[::-1].astype(int) - target).mean() < 6
