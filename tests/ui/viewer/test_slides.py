"""A slide in the real window: opening, progressive reading, detail, the navigator, and a moved file."""

import shutil

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog

from frozenread.cases.records import Finding
from frozenread.labels.raster import CANCER
from frozenread.rendering.overlay import CANCER_COLOR
from tests.support.slides import write_svs
from tests.support.window import (
    SLIDE_DOWNSAMPLE,
    TIMEOUT_MS,
    contains_color,
    drag_mouse,
    drop_files,
    grab_pixels,
    make_frame,
    make_slide_pixels,
    map_to_widget,
    press_keys,
    process_events,
    wait_for_dialog,
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_svs(tmp_path_factory.mktemp("slide") / "section.svs", make_slide_pixels(), um_per_px=0.8)


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original, tmp_path / "section.svs")


@pytest.fixture(autouse=True)
def release_reader(reader):
    yield
    reader.slide_gate.set()


def open_slide_file(qtbot, window, path):
    drop_files(window, path)
    process_events(qtbot, window)
    return window.services.state.field


def hold_slide_reading(qtbot, window, reader, path):
    """Open `path` and return its image once the upper half has been read."""
    reader.slide_gate.clear()
    drop_files(window, path)
    services = window.services
    qtbot.waitUntil(
        lambda: (
            services.state.field is not None and services.scheduler.get_partial_map(services.state.field) is not None
        ),
        timeout=TIMEOUT_MS,
    )
    return services.state.field


def zoom_to_stripes(window):
    """Show the stripes of `make_slide_pixels` at two screen points for each full-resolution pixel."""
    window.services.camera.center_on_point(650, 450)
    window.services.camera.zoom_by(2 * SLIDE_DOWNSAMPLE / window.services.map_pane.viewport.zoom)


def get_stripe_contrast(pane):
    center = map_to_widget(pane, 650, 450)
    return np.ptp(grab_pixels(pane.canvas)[center.y(), center.x() - 20 : center.x() + 20, 1])


def test_a_dropped_slide_is_read_measured_and_edited_in_physical_units(qtbot, window, path):
    image = open_slide_file(qtbot, window, path)
    assert image in window.services.workspace.open_case.fields
    assert window.verdict.verdict.text() == "Suspicious" and window.status.facts.text().startswith("0.8 µm/px")
    (focus,) = image.reading.to_full_resolution().foci
    assert (focus.x, focus.y, focus.width, focus.height) == pytest.approx((800, 400, 400, 400), abs=SLIDE_DOWNSAMPLE)
    assert focus.area_mm2 == pytest.approx(0.32**2, rel=0.03)
    press_keys(window, "B")
    drag_mouse(window.services.labels_pane, (100, 400), (200, 400))
    assert image.get_annotation().to_array()[400, 150] == CANCER


def test_the_map_fills_in_while_edits_and_a_camera_field_go_ahead(qtbot, window, reader, path):
    image = hold_slide_reading(qtbot, window, reader, path)
    services = window.services
    qtbot.waitUntil(lambda: contains_color(services.map_pane.canvas, CANCER_COLOR), timeout=TIMEOUT_MS)
    assert services.state.reading is None and window.verdict.verdict.text() not in ("Suspicious", "Negative")
    press_keys(window, "B")
    drag_mouse(services.labels_pane, (100, 400), (200, 400))
    field = services.workspace.add_field(make_frame(), image.part_id, show=False)
    qtbot.waitUntil(lambda: field.reading is not None, timeout=TIMEOUT_MS)
    assert image.reading is None
    reader.slide_gate.set()
    process_events(qtbot, window)
    assert image.reading.foci and image.get_annotation().to_array()[400, 150] == CANCER


def test_cancel_removes_the_partial_map_and_gives_no_verdict(qtbot, window, reader, path):
    image = hold_slide_reading(qtbot, window, reader, path)
    qtbot.waitUntil(window.status.cancel.isVisible, timeout=TIMEOUT_MS)
    assert window.status.task.text() == "Reading the slide…"
    QTest.mouseClick(window.status.cancel, Qt.MouseButton.LeftButton)
    reader.slide_gate.set()
    process_events(qtbot, window)
    assert image.reading is None and not contains_color(window.services.map_pane.canvas, CANCER_COLOR)


def test_read_first_conceals_the_partial_map(qtbot, open_window, reader, path):
    window = open_window(read_first=True)
    image = hold_slide_reading(qtbot, window, reader, path)
    assert not contains_color(window.services.map_pane.canvas, CANCER_COLOR) and not image.record.seen


def test_a_call_after_the_partial_map_was_shown_is_not_unaided(qtbot, window, reader, path):
    image = hold_slide_reading(qtbot, window, reader, path)
    press_keys(window, "F7")
    image.record_first_call(Finding.POSITIVE)
    assert image.record.first_call is None


def test_a_slide_that_is_overwritten_during_its_reading_gets_no_map(qtbot, window, reader, path):
    image = hold_slide_reading(qtbot, window, reader, path)
    with path.open("ab") as file:
        file.write(b"another scan")
    reader.slide_gate.set()
    process_events(qtbot, window)
    assert image.reading is None and "moved or changed" in window.banner.label.text()


def test_the_visible_area_is_read_first_and_the_navigator_moves_it(qtbot, window, reader, path):
    hold_slide_reading(qtbot, window, reader, path)
    navigator, pane = window.panes.navigators[0], window.services.map_pane
    assert not navigator.isVisible() and reader.get_priority_box() is None
    zoom_to_stripes(window)
    QTest.mouseClick(navigator, Qt.MouseButton.LeftButton, pos=QPoint(navigator.width() // 4, navigator.height() // 2))
    assert navigator.isVisible()
    assert pane.viewer.scene.camera.center[-2:] == pytest.approx((300, 200), abs=8)
    qtbot.waitUntil(lambda: reader.get_priority_box() is not None, timeout=TIMEOUT_MS)
    assert reader.get_priority_box().contains_point((200, 300)) and max(reader.get_priority_box().shape) < 100


def test_detail_comes_from_the_file_and_returns_when_a_moved_file_is_located(qtbot, open_window, path, monkeypatch):
    window = open_window()
    open_slide_file(qtbot, window, path)
    zoom_to_stripes(window)
    qtbot.waitUntil(lambda: get_stripe_contrast(window.services.labels_pane) > 60, timeout=TIMEOUT_MS)
    window.close()
    moved = path.rename(path.with_name("archived.svs"))
    other = write_svs(path.with_name("other.svs"), make_slide_pixels()[::-1].copy(), um_per_px=0.8)

    window = open_window()
    process_events(qtbot, window)
    services = window.services
    assert "slide file missing" in window.status.facts.text() and "Locate the slide" in window.banner.label.text()
    assert window.verdict.verdict.text() == "Suspicious" and contains_color(services.map_pane.canvas, CANCER_COLOR)
    zoom_to_stripes(window)
    for chosen, is_missing in ((other, True), (moved, False)):
        assert get_stripe_contrast(services.labels_pane) < 30
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, chosen=chosen: (str(chosen), ""))
        window.opening.locate.trigger()
        process_events(qtbot, window)
        assert ("slide file missing" in window.status.facts.text()) == is_missing
    assert "other.svs is not this slide" in window.banner.label.text()
    window.banner.dismiss()
    qtbot.waitUntil(lambda: get_stripe_contrast(services.labels_pane) > 60, timeout=TIMEOUT_MS)


def test_a_corrected_pixel_size_is_that_of_the_full_resolution(qtbot, window, reader, path):
    image = open_slide_file(qtbot, window, path)
    press_keys(window, "Shift+M")
    dialog = wait_for_dialog(qtbot)
    assert dialog.um_per_px.value() == 0.8
    dialog.um_per_px.setValue(0.7)
    QTest.keyClick(dialog, Qt.Key.Key_Return)
    process_events(qtbot, window)
    assert reader.scales == pytest.approx([0.8, 0.7])
    assert image.reading.foci[0].area_mm2 == pytest.approx(0.28**2, rel=0.03)


def test_a_truncated_slide_is_reported_and_starts_no_case(qtbot, window, path):
    path.write_bytes(path.read_bytes()[:50_000])
    assert open_slide_file(qtbot, window, path) is None
    assert "section.svs" in window.banner.label.text() and window.services.workspace.open_cases == []


def test_a_slide_in_the_watched_directory_joins_the_receiving_case_once_it_is_complete(
    qtbot, window, original, tmp_path
):
    workspace, watch = window.services.workspace, window.microscope.notice
    open_case = workspace.new_case()
    watch.start(tmp_path)
    qtbot.waitUntil(lambda: watch._watcher._pending_files is not None, timeout=TIMEOUT_MS)
    data = original.read_bytes()
    with (tmp_path / "scan.svs").open("wb", buffering=0) as file:
        file.write(data[: len(data) // 2])
        qtbot.waitUntil(lambda: bool(watch._watcher._due_times), timeout=TIMEOUT_MS)
        file.write(data[len(data) // 2 :])
    qtbot.waitUntil(lambda: bool(open_case.fields), timeout=TIMEOUT_MS)
    process_events(qtbot, window)
    (image,) = open_case.fields
    assert image.downsample == SLIDE_DOWNSAMPLE and image.reading.foci
