"""Sections through `Reader.read`, with a model whose map is known."""

from dataclasses import replace

import numpy as np
import pytest

from frozenread import Frame, Reader
from frozenread.errors import CancelledError
from frozenread.frames.geometry import Box
from frozenread.frames.practice import WHITE_POINT, load_practice_frame
from frozenread.frames.resampling import resize_image
from frozenread.inference.cpu import CpuGraph
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.models.manifest import Grading, Windows
from frozenread.reading import working_grid
from frozenread.reading.archive import deserialize_reading, serialize_reading
from frozenread.reading.decision import apply_threshold
from frozenread.reading.measuring import measure_labels
from frozenread.reading.section import grid
from frozenread.reading.section.grid import load_working_frame
from tests.support.constructed_sections import (
    EDGE_X,
    SHAPE,
    ArraySource,
    blur_region,
    make_section,
    make_section_reader,
)

# The large deposit lies across the corner of four tiles. The first two glands are 150 µm apart.
GLANDS = (600, 700, 400, 300), (1150, 700, 100, 100), (1700, 1400, 70, 70)


@pytest.fixture(scope="module", autouse=True)
def small_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CpuGraph, "tile_px", 128)
        yield


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    grading = Grading(midpoint_um2=20_000, slope=1, likely_um2=20_000)
    return make_section_reader(tmp_path_factory.mktemp("models") / "dark", grading=grading)


@pytest.fixture(scope="module")
def reading(reader):
    return reader.read(ArraySource(make_section(*GLANDS)))


def measure_margin(reading, x, **options):
    working = reading.to_working_grid()
    line = [reading.working_grid.reduce_point(point) for point in ((x, 0), (x, SHAPE[0]))]
    return measure_labels(working.labels(), working, working.um_per_px, margin=line, **options).margin


def test_a_benign_section_is_negative_and_its_tissue_is_measured(reader):
    summary = reader.read(ArraySource(make_section())).summary()
    assert (summary["verdict"], summary["deposits"], summary["grade"]) == ("negative", [], None)
    assert summary["tissue_mm2"] == pytest.approx(EDGE_X * SHAPE[0] / 1e6, rel=0.05)
    assert summary["assessed_fraction"] > 0.99


def test_glands_are_grouped_into_graded_deposits_in_full_resolution_pixels(reading):
    large, small = reading.deposits
    assert (large.x, large.y, large.width, large.height) == pytest.approx((600, 700, 650, 300), abs=15)
    assert (small.x, small.y, small.width, small.height) == pytest.approx(GLANDS[2], abs=15)
    assert large.area_mm2 == pytest.approx(0.13, rel=0.06)
    assert large.diameter_mm == pytest.approx(np.hypot(0.65, 0.3), abs=0.015)
    assert (large.grade, small.grade, len(reading.foci)) == ("likely", "possible", 3)
    assert reading.reason.startswith("1 likely deposit, and 1 possible.")


def test_a_possible_deposit_prevents_a_negative(reader):
    reading = reader.read(ArraySource(make_section(GLANDS[2])))
    assert (reading.verdict, reading.summary()["grade"]) == ("suspicious", "possible")
    assert reading.reason.startswith("1 possible deposit, none likely.")


@pytest.mark.parametrize("x", [1900, 2203, EDGE_X])
def test_a_margin_distance_is_right_to_10_um(reading, x):
    assert measure_margin(reading, x).distance_mm == pytest.approx((x - 1770) / 1000, abs=0.01)


def test_masks_are_at_full_resolution_until_the_slide_is_too_large(reading, monkeypatch):
    assert (reading.mask.shape, reading.summary()["mask_downsample"]) == (SHAPE, 1)
    assert reading.mask.sum() / 1e6 == pytest.approx(sum(deposit.area_mm2 for deposit in reading.deposits))
    monkeypatch.setattr(working_grid, "MAX_FULL_MASK_PIXELS", 1000)
    assert (reading.labels().shape, reading.summary()["mask_downsample"]) == ((600, 934), 3)


def test_labels_are_read_by_region_and_are_unassessed_outside_the_image(reading):
    box = Box(650, 550, 800, 700)
    assert np.array_equal(reading.read_labels(box), reading.labels()[box.slices])
    reduced = reading.read_labels(Box(-2, 0, 180, 280), 10)
    assert (reduced[:2] == NOT_ASSESSED).all()
    assert np.array_equal(reduced[2:], reading.labels()[5::10, 5:2800:10])


@pytest.mark.parametrize("convert", [lambda reading: reading, lambda reading: reading.to_working_grid()])
def test_a_section_survives_saving_and_a_change_of_sensitivity_on_either_grid(reading, convert):
    original = convert(reading)
    loaded = deserialize_reading(serialize_reading(original))
    for restored in (loaded, apply_threshold(apply_threshold(loaded, 0.9), 0.5)):
        assert (restored.shape, restored.deposits) == (original.shape, original.deposits)
        assert restored.summary() == reading.summary()
        assert np.array_equal(restored.labels(), original.labels())


def test_a_small_blurred_area_costs_only_itself_but_never_clears_a_margin(reader):
    reading = reader.read(ArraySource(blur_region(make_section(), slice(200, 600), slice(200, 600))))
    assert reading.verdict == "negative" and "hatched areas (blur)" in reading.reason
    assert reading.unassessed[300:500, 300:500].all() and not reading.unassessed[:, 700:].any()
    assert measure_margin(reading, EDGE_X).finding == "clear"
    assert measure_margin(reading, EDGE_X, cut_off_mm=2).finding == "indeterminate"


def test_a_section_that_is_mostly_blurred_cannot_be_assessed(reader):
    reading = reader.read(ArraySource(blur_region(make_section(), slice(None), slice(0, 1500))))
    assert reading.verdict == "cannot_assess" and reading.assessed_fraction < 0.5


def test_one_large_unassessed_area_prevents_a_negative_however_much_else_was_assessed(reader):
    pixels = np.pad(make_section()[:, :EDGE_X], [(0, 1800), (0, 0), (0, 0)], "symmetric")
    reading = reader.read(ArraySource(blur_region(pixels, slice(900, 1750), slice(900, 1750))))
    assert reading.assessed_fraction > 0.9
    assert reading.verdict == "cannot_assess" and "large enough to hide" in reading.reason


def test_unscanned_area_is_hatched_where_it_touches_tissue(reader):
    coverage = np.ones(SHAPE, bool)
    coverage[400:1400, 600:1600] = coverage[:, 2600:] = False
    reading = reader.read(ArraySource(make_section(), coverage=coverage))
    assert reading.verdict == "cannot_assess" and "not scanned" in reading.reason
    assert reading.unassessed[400:1400, 600:1600].all() and not reading.unassessed[:, 2500:].any()


def test_novel_tissue_is_located(tmp_path):
    reader = make_section_reader(tmp_path / "model", max_novelty=0.4)
    compute_outputs = reader.device_selector.cpu.compute_outputs

    def report_dark_as_novel(inputs):
        (dark,) = compute_outputs(inputs)
        return [np.zeros_like(dark), dark[:, :1]]

    reader.device_selector.cpu.compute_outputs = report_dark_as_novel
    reading = reader.read(ArraySource(make_section(GLANDS[0])))
    assert {reason.code for reason in reading.reasons} == {"unfamiliar"}
    assert reading.unassessed[720:980, 620:980].mean() > 0.9 and not reading.unassessed[:, 1200:].any()


def test_swapped_channels_are_judged_for_the_whole_section(reader):
    reading = reader.read(ArraySource(make_section()[..., ::-1].copy()))
    assert reading.verdict == "cannot_assess"


def test_a_blank_slide_cannot_be_assessed(reader):
    reading = reader.read(ArraySource(np.full((*SHAPE, 3), WHITE_POINT, np.uint8)))
    assert (reading.verdict, reading.reason) == ("cannot_assess", "No tissue was found on this slide.")


def test_a_slide_without_a_pixel_size_shows_its_deposits_but_no_millimetres_and_no_negative(reader, monkeypatch):
    monkeypatch.setattr(grid, "MAX_UNSCALED_FIELD_PIXELS", 1_000_000)
    assert reader.read(ArraySource(make_section(), None)).verdict == "cannot_assess"
    summary = reader.read(ArraySource(make_section(GLANDS[0]), None)).summary()
    assert (summary["verdict"], summary["scale_source"], summary["tissue_mm2"]) == ("suspicious", "estimated", None)
    assert summary["um_per_px"] == pytest.approx(1, abs=0.4)
    assert (summary["deposits"][0]["x"], summary["deposits"][0]["area_mm2"]) == (pytest.approx(600, abs=15), None)


def test_updates_cover_the_working_grid_and_preview_the_final_map(reader):
    source, updates, fractions = ArraySource(make_section(*GLANDS)), [], []
    final = reader.read(source, fractions.append, on_update=updates.append).to_working_grid()
    preview = np.ones(load_working_frame(source).shape, np.uint8)
    for update in updates:
        preview[update.box.slices] = update.labels
    assert not (preview == 1).any()
    assert ((preview == CANCER) != final.mask).sum() < 0.05 * final.mask.sum()
    assert fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.parametrize(("priority_box", "x"), [(None, EDGE_X - 10), (Box(20, 20, 30, 30), 75)])
def test_the_priority_box_or_else_the_edge_is_read_first(reader, monkeypatch, priority_box, x):
    monkeypatch.setattr("frozenread.reading.section.tiles.WORKER_COUNT", 1)
    updates = []
    reader.read(ArraySource(make_section()), on_update=updates.append, get_priority_box=lambda: priority_box)
    first = next(update.box for update in updates if update.box.left * 3 < EDGE_X)
    assert first.left * 3 <= x < first.right * 3


def test_glass_is_not_decoded_at_the_models_resolution(reader):
    source = ArraySource(np.pad(make_section(), [(0, 0), (0, 3000), (0, 0)], "edge"))
    reader.read(source)
    assert max(box.left * downsample for box, downsample in source.requests if downsample < 10) < EDGE_X + 100


def test_cancelling_stops_before_the_remaining_tiles(reader):
    updates = []

    def cancel_after_a_tile(_):
        if updates:
            raise CancelledError

    with pytest.raises(CancelledError):
        reader.read(ArraySource(make_section()), cancel_after_a_tile, on_update=updates.append)
    assert len(updates) <= 2


def test_a_very_large_frame_is_a_section_on_its_own_grid(reader, monkeypatch):
    monkeypatch.setattr(grid, "MAX_CAMERA_FIELD_MM2", 4)
    reading = reader.read(Frame(make_section(*GLANDS), 1.0))
    assert reading.is_section and reading.to_working_grid() is reading and len(reading.deposits) == 2


def test_a_model_without_the_dense_protocol_reads_a_slide_as_one_field(tmp_path):
    fields = {"protocol": "windows", "tiling": None, "windows": Windows(stride=128, min_votes=(1, 1, 1))}
    reading = make_section_reader(tmp_path / "model", **fields).read(ArraySource(make_section(GLANDS[0])))
    assert (reading.shape, reading.to_working_grid().mask.shape) == (SHAPE, (600, 934))
    assert reading.deposits[0].x == pytest.approx(600, abs=15)


def test_the_bundled_model_maps_a_section_as_it_maps_the_same_pixels_as_one_field(monkeypatch):
    monkeypatch.setattr(CpuGraph, "tile_px", 256)
    monkeypatch.setattr(grid, "MAX_SLIDE_FIELD_MM2", 0.1)
    frame = load_practice_frame()
    pixels = np.hstack([resize_image(frame.pixels, (518, 694)), resize_image(frame.pixels, (518, 694))[:, ::-1]])
    reader = Reader(device="cpu")
    section, field = reader.read(ArraySource(pixels)), reader.read(replace(frame, pixels=pixels, um_per_px=1.0))
    assert section.is_section and not field.is_section
    actual, expected = section.mask, field.mask
    assert 2 * (actual & expected).sum() / (actual.sum() + expected.sum()) >= 0.97


def test_the_order_of_tiles_does_not_change_the_reading(reader, reading):
    reordered = reader.read(ArraySource(make_section(*GLANDS)), get_priority_box=lambda: Box(400, 0, 600, 300))
    assert np.array_equal(reordered.prediction.probabilities, reading.prediction.probabilities)
    assert np.array_equal(reordered.labels(), reading.labels())
