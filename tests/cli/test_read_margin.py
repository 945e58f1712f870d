"""`frozenread read --margin`, and the atomicity of a frame's result files."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from frozenread import Frame, Reader
from frozenread.frames.formats.writer import write_frame
from frozenread.rendering.overlay import USER_LABEL_COLOR
from tests.support.readings import make_reading

SHAPE = 600, 900


def write_margin(path, points):
    path.write_text(json.dumps({"type": "LineString", "coordinates": points}))


def read_directory(directory):
    return {path.name: path.is_file() and path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def cancer(monkeypatch, tmp_path):
    """The map that the reader returns for field.png, which is 2 µm/px. margin.geojson lies at x = 100."""
    mask = np.zeros(SHAPE, bool)
    monkeypatch.setattr(Reader, "read", lambda _reader, frame, _progress: make_reading(frame, mask))
    write_frame(tmp_path / "field.png", Frame(np.full((*SHAPE, 3), 200, np.uint8), 2.0))
    write_margin(tmp_path / "margin.geojson", [[100, 0], [100, 600]])
    return mask


@pytest.mark.parametrize(
    ("column", "options", "finding", "distance_mm"),
    [
        (90, [], "touching", 0),
        (410, [], "within_cut_off", 0.62),
        (700, [], "clear", 1.2),
        (700, ["--cut-off-mm", 1.5], "within_cut_off", 1.2),
        (900, [], "clear", None),
    ],
)
def test_the_summary_gives_the_finding_and_the_distance(frozenread, cancer, column, options, finding, distance_mm):
    cancer[100:200, column : column + 50] = True
    output = frozenread("read", "field.png", "--out", "out", "--margin", "margin.geojson", "--json", *options)[1]
    margin = json.loads(output)[0]["margin"]
    assert (margin["finding"], margin["distance_mm"]) == (finding, distance_mm)


def test_the_margin_is_null_without_the_option(frozenread, cancer):
    (summary,) = json.loads(frozenread("read", "field.png", "--out", "out", "--json")[1])
    assert (summary["margin"], summary["scale_confirmed"]) == (None, True)


def test_the_margin_is_printed_and_drawn(frozenread, cancer, tmp_path):
    cancer[100:200, 410:460] = True
    output = frozenread("read", "field.png", "--out", "out", "--margin", "margin.geojson")[1]
    assert "within_cut_off  Cancer is 0.62 mm from the margin" in output
    assert np.array(Image.open(tmp_path / "out/field.overlay.jpg"))[300, 100] == pytest.approx(USER_LABEL_COLOR, abs=70)


def test_a_placeholder_pixel_size_gives_no_clear_margin_until_it_is_given(frozenread, cancer, tmp_path):
    import tifffile

    metadata = {"PhysicalSizeX": 1.0, "PhysicalSizeY": 1.0}
    tifffile.imwrite(tmp_path / "wide.ome.tif", np.full((400, 1200, 3), 200, np.uint8), metadata=metadata)
    write_margin(tmp_path / "margin.geojson", [[10, 0], [10, 400]])
    arguments = "read", "wide.ome.tif", "--out", "out", "--margin", "margin.geojson", "--json"
    summaries = [json.loads(frozenread(*arguments, *options)[1])[0] for options in ([], ["--um-per-px", 1])]
    results = [(summary["scale_confirmed"], summary["margin"]["finding"]) for summary in summaries]
    assert results == [(False, "indeterminate"), (True, "clear")]


def test_a_line_outside_one_image_is_an_error_for_that_image_alone(frozenread, cancer, tmp_path):
    write_frame(tmp_path / "narrow.png", Frame(np.full((600, 80, 3), 200, np.uint8), 2.0))
    status, _, errors = frozenread("read", "narrow.png", "field.png", "--out", "out", "--margin", "margin.geojson")
    assert status == 1
    assert errors.startswith("narrow.png: The margin lies outside the image")
    assert {name.split(".")[0] for name in read_directory(tmp_path / "out")} == {"field"}


def test_a_missing_margin_file_is_one_line_and_nothing_is_written(frozenread, cancer, tmp_path):
    status, _, errors = frozenread("read", "field.png", "--out", "out", "--margin", "absent.geojson")
    assert (status, len(errors.splitlines()), (tmp_path / "out").exists()) == (1, 1, False)
    assert "absent.geojson" in errors


def test_the_margin_file_is_never_replaced_by_outlines(frozenread, cancer, tmp_path):
    frozenread("read", "field.png", "--out", "out")
    write_margin(tmp_path / "out/field.geojson", [[100, 0], [100, 600]])
    before = read_directory(tmp_path / "out")
    assert frozenread("read", "field.png", "--out", "out", "--margin", "out/field.geojson")[0] == 1
    assert read_directory(tmp_path / "out") == before


@pytest.mark.parametrize("locked_name", ["field.mask.png", "field.overlay.jpg", "field.geojson", "field.json"])
def test_a_locked_file_leaves_all_of_the_previous_results(frozenread, cancer, tmp_path, monkeypatch, locked_name):
    frozenread("read", "field.png", "--out", "out", "--geojson")
    before, replace = read_directory(tmp_path / "out"), Path.replace

    def replace_unless_locked(source, target):
        if Path("out", locked_name) in (source, target):
            raise OSError(errno.EBUSY, "Device or resource busy")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    cancer[100:200, 410:460] = True
    assert frozenread("read", "field.png", "--out", "out")[0] == 1
    assert read_directory(tmp_path / "out") == before


def test_a_directory_in_place_of_the_overlay_is_kept_with_the_previous_results(frozenread, cancer, tmp_path):
    frozenread("read", "field.png", "--out", "out")
    (tmp_path / "out/field.overlay.jpg").unlink()
    (tmp_path / "out/field.overlay.jpg").mkdir()
    before = read_directory(tmp_path / "out")
    cancer[100:200, 410:460] = True
    assert frozenread("read", "field.png", "--out", "out")[0] == 1
    assert read_directory(tmp_path / "out") == before


def test_each_image_in_a_directory_gives_a_frame_or_one_message(frozenread, cancer, tmp_path):
    (tmp_path / "in").mkdir()
    for suffix, image_format in {"jfif": "JPEG", "webp": "WEBP", "jp2": "JPEG2000"}.items():
        Image.new("RGB", (64, 64), "pink").save(tmp_path / f"in/{suffix}.{suffix}", image_format)
    unreadable_names = [f"vendor.{suffix}" for suffix in ("czi", "heic", "lif", "nd2", "vsi")]
    for name in unreadable_names:
        (tmp_path / "in" / name).write_bytes(b"proprietary data")
    _, output, errors = frozenread("read", "in", "--out", "out", "--um-per-px", 1, "--json")
    assert [summary["name"] for summary in json.loads(output)] == ["jfif", "jp2", "webp"]
    assert [line.split()[0] for line in errors.splitlines()] == unreadable_names


def test_a_section_with_carcinoma_is_suspicious_and_gets_its_overlay(frozenread, data, tmp_path):
    status, output, _ = frozenread("read", data / "sections/colon-carcinoma.svs", "--out", "out", "--json")
    assert (status, json.loads(output)[0]["verdict"]) == (0, "suspicious")
    assert max(Image.open(tmp_path / "out/colon-carcinoma.overlay.jpg").size) == 8800 // 3  # the working grid
