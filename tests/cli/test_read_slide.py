"""`frozenread read` on a slide file."""

import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from tests.support.constructed_sections import EDGE_X, SHAPE, make_section, make_section_reader
from tests.support.slides import write_svs


def test_a_slide_gives_deposits_a_margin_and_files_in_full_resolution_pixels(frozenread, tmp_path):
    make_section_reader(tmp_path / "model")
    (tmp_path / "slides").mkdir()
    write_svs(tmp_path / "slides/liver.svs", make_section((1500, 700, 400, 300)), 1.0)
    margin_path, out = tmp_path / "margin.geojson", tmp_path / "slides/out"
    margin_path.write_text(json.dumps({"type": "LineString", "coordinates": [[EDGE_X, 0], [EDGE_X, SHAPE[0]]]}))
    options = "--out", out, "--model", tmp_path / "model", "--margin", margin_path, "--geojson", "--json"
    frozenread("read", tmp_path / "slides", *options)
    # The second run must not take the first one's masks for images.
    (summary,) = json.loads(frozenread("read", tmp_path / "slides", *options)[1])

    (deposit,) = summary["deposits"]
    assert [deposit[key] for key in ("x", "y", "width", "height")] == pytest.approx([1500, 700, 400, 300], abs=15)
    assert (summary["height"], summary["width"], summary["mask_downsample"]) == (*SHAPE, 1)
    margin = summary["margin"]
    assert (margin["finding"], margin["distance_mm"]) == ("within_cut_off", pytest.approx(0.5, abs=0.01))
    assert [x for x, _ in margin["shortest"]] == pytest.approx([1900, EDGE_X], abs=10)

    mask = np.asarray(Image.open(out / "liver.mask.png"))
    assert mask.shape == SHAPE and (mask == 255).sum() / 1e6 == pytest.approx(deposit["area_mm2"])
    with tifffile.TiffFile(out / "liver.mask.ome.tif") as file:
        levels = [level.asarray() for level in file.series[0].levels]
    assert np.array_equal(levels[0], mask) and [level.shape[1] for level in levels] == [2803, 1402, 701]
    feature = json.loads((out / "liver.geojson").read_text())["features"][0]
    assert shapely.geometry.shape(feature["geometry"]).bounds == pytest.approx((1500, 700, 1900, 1000), abs=10)


def test_a_truncated_slide_is_reported_and_writes_nothing(frozenread, tmp_path):
    path = write_svs(tmp_path / "liver.svs", make_section()[:600, :600], 1.0)
    path.write_bytes(path.read_bytes()[:20_000])
    exit_code, _, errors = frozenread("read", path, "--out", tmp_path / "out")
    assert exit_code == 1 and "liver.svs" in errors and not (tmp_path / "out").exists()
