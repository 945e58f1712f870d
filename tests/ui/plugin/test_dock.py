"""The plugin inside plain napari, opened through its manifest."""

import napari
import numpy as np
import pytest
import shapely
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from frozenread.errors import FrozenReadError
from frozenread.ui.plugin import dock as dock_module
from frozenread.ui.plugin.io import write_layer
from frozenread.ui.plugin.planes import CONFIRMED_SCALE_KEY, COVERAGE_KEY
from frozenread.ui.plugin.results import READING_KEY
from tests.support.classified import patch_reading
from tests.support.slides import write_svs
from tests.support.window import TIMEOUT_MS, click_at, drag_mouse, is_idle, make_frame, make_slide_pixels, press_keys
from tests.ui.test_key_guard import DIAGNOSES, type_text

BLOCK = (100, 80, 60, 40)
PIXELS = make_frame(BLOCK).pixels
CANCER = PIXELS[..., 0] < 100


@pytest.fixture(scope="module")
def host(qapp):
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    yield viewer
    viewer.close()


class Plugin:
    def __init__(self, viewer, qtbot):
        self.viewer, self._qtbot = viewer, qtbot
        _, self.dock = viewer.window.add_plugin_dock_widget("frozenread", "Second reader")
        self.verdict = self.dock.card.verdict.text
        self.canvas = self.dock.window().findChild(napari.qt.QtViewer).canvas.native

    def wait_until_idle(self):
        services = self.dock.services

        def is_synchronized():
            results = self.dock._results.values()
            return is_idle(services) and not any(each._sync_timer.isActive() for each in results)

        QApplication.processEvents()
        self._qtbot.waitUntil(is_synchronized, timeout=TIMEOUT_MS)
        QApplication.processEvents()

    def press_read(self):
        QTest.mouseClick(self.dock.read_button, Qt.MouseButton.LeftButton)

    def read_plane(self):
        self.press_read()
        self.wait_until_idle()

    def list_layer_names(self):
        return [layer.name for layer in self.viewer.layers]

    def paint(self, layer, x, y):
        """A dab of napari's own brush at a pixel of `layer`."""
        self.viewer.layers.selection.active, layer.mode = layer, "paint"
        camera = self.viewer.scene.camera
        down, right = (np.array(layer.data_to_world((y, x))) - camera.center[-2:]) * camera.zoom
        position = self.canvas.rect().center() + QPoint(round(right), round(down))
        QTest.mouseClick(self.canvas, Qt.MouseButton.LeftButton, pos=position)
        self.wait_until_idle()

    def activate_window(self, window):
        window.activateWindow()
        self._qtbot.waitUntil(window.isActiveWindow, timeout=TIMEOUT_MS)


@pytest.fixture
def plugin(host, qtbot, reader, monkeypatch):
    monkeypatch.setattr(dock_module, "make_cpu_reader", lambda directory: reader)
    plugin = Plugin(host, qtbot)
    yield plugin
    reader.gate.set()
    host.layers.clear()
    host.window.remove_dock_widget("all")
    plugin.dock.deleteLater()


def test_reading_adds_ordinary_layers_over_the_image_and_touches_nothing_else(plugin, reader, user_directory):
    viewer = plugin.viewer
    theirs = viewer.add_labels(np.ones((30, 30), np.uint8), name="field map")
    image = viewer.add_image(PIXELS.copy(), name="field", scale=(0.5, 0.5), translate=(20, 30), rotate=10)
    plugin.read_plane()
    _, _, probability, votes, its_map, labels = viewer.layers
    assert reader.scales == [0.5] and plugin.verdict().lower() == "suspicious"
    assert np.array_equal(its_map.data == 255, CANCER) and np.array_equal(labels.data, its_map.data)
    assert np.array_equal(votes.data, 3 * CANCER) and np.allclose(probability.data[CANCER], 0.9, atol=0.01)
    assert its_map.metadata[READING_KEY]["um_per_px"] == 0.5 and labels.name.endswith("not reviewed")
    assert np.allclose(its_map.data_to_world((250, 350)), image.data_to_world((250, 350)))
    assert plugin.dock.measurements.measurements.cancer_mm2 == pytest.approx(60 * 40 * 0.25e-6)
    plugin.read_plane()
    assert len(viewer.layers) == 6 and not its_map.editable and plugin.dock.layer_box.count() == 1
    assert theirs.name == "field map" and theirs.data.all() and np.array_equal(image.data, PIXELS)
    assert not list(user_directory.iterdir())


def test_a_default_scale_is_unknown_until_a_size_is_typed_for_that_layer(plugin, reader):
    plugin.viewer.add_image(PIXELS)
    plugin.read_plane()
    assert "Type it under Pixel size" in plugin.dock.card.reason.text() and reader.scales == [None]
    plugin.activate_window(plugin.dock.window())
    plugin.dock.read_button.setFocus()
    QTest.mouseClick(plugin.dock.pixel_size.lineEdit(), Qt.MouseButton.LeftButton)
    plugin.wait_until_idle()
    QTest.keyClicks(plugin.dock.pixel_size, "0.25")
    QTest.keyClick(plugin.dock.pixel_size, Qt.Key.Key_Return)
    plugin.read_plane()
    assert set(reader.scales[1:]) == {0.25}
    plugin.viewer.add_image(PIXELS)
    assert (plugin.dock.pixel_size.text(), plugin.verdict()) == ("unknown", "Not read")


def test_the_layer_chosen_in_the_box_stays_chosen_while_another_is_selected(plugin):
    plugin.viewer.add_image(PIXELS, name="cancer", scale=(0.5, 0.5))
    clear = plugin.viewer.add_image(make_frame().pixels, name="clear", scale=(0.5, 0.5))
    QTest.keyClick(plugin.dock.layer_box, Qt.Key.Key_Up)
    plugin.read_plane()
    assert plugin.verdict().lower() == "suspicious" and plugin.viewer.layers.selection.active is clear


def test_a_late_map_and_its_verdict_show_only_on_the_slice_that_was_read(plugin, reader, qtbot):
    viewer, clear = plugin.viewer, make_frame().pixels
    viewer.add_image(np.stack([clear, PIXELS, clear]), name="stack", scale=(4, 0.5, 0.5), translate=(8, 0, 0))
    viewer.dims.set_current_step(0, 1)
    reader.gate.clear()
    plugin.press_read()
    qtbot.waitUntil(reader.entered.is_set, timeout=TIMEOUT_MS)
    viewer.dims.set_current_step(0, 2)
    reader.gate.set()
    plugin.wait_until_idle()

    def shows_outline():
        red, green, blue, _ = np.moveaxis(viewer.screenshot(flash=False), 2, 0)
        return ((red > 200) & (green > 180) & (blue < 90)).any()

    assert viewer.dims.current_step[0] == 2 and plugin.verdict() == "Not read" and not shows_outline()
    viewer.dims.set_current_step(0, 1)
    viewer.layers[-1].visible = False
    assert plugin.verdict().lower() == "suspicious" and shows_outline()
    assert np.array_equal(viewer.layers["stack [1] map"].data[0] == 255, CANCER)


def test_napari_edits_outlive_a_new_scale_and_new_pixels_but_the_map_does_not(plugin, reader):
    image = plugin.viewer.add_image(PIXELS, name="field", scale=(0.5, 0.5))
    plugin.read_plane()
    labels = plugin.viewer.layers[-1]
    plugin.paint(labels, 300, 200)
    edited = labels.data.copy()
    assert edited[200, 300] == 255 and labels.name == "field: Edited, not reviewed"
    image.scale = (0.25, 0.25)
    plugin.wait_until_idle()
    assert reader.scales == [0.5, 0.25] and np.array_equal(labels.data, edited) and list(labels.scale) == [0.25, 0.25]
    assert np.array_equal(plugin.viewer.layers["field map"].data == 255, CANCER)
    labels.undo()
    plugin.wait_until_idle()
    assert not plugin.dock.services.state.annotation.to_array()[200, 300]
    labels.redo()
    image.data = make_frame().pixels
    assert plugin.list_layer_names() == ["field", "field: Edited, not reviewed"] and plugin.verdict() == "Not read"
    assert np.array_equal(labels.data, edited)


def test_the_applications_tools_edit_the_labels_layer_and_measure_the_margin(plugin):
    plugin.viewer.add_image(PIXELS, name="field", scale=(2, 2))
    plugin.read_plane()
    labels, review = plugin.viewer.layers[-1], plugin.dock.review
    QTest.mouseClick(plugin.dock.review_button, Qt.MouseButton.LeftButton)
    plugin.activate_window(review)
    pane = review.services.labels_pane
    press_keys(review, "K")
    drag_mouse(pane, (360, 20), (360, 280))
    press_keys(review, "R")
    click_at(pane, 130, 100)
    plugin.wait_until_idle()
    assert not labels.data.any() and labels.name == "field: Edited, not reviewed"
    press_keys(review, "Ctrl+Z")
    plugin.wait_until_idle()
    assert np.array_equal(labels.data == 255, CANCER)
    assert plugin.dock.measurements.measurements.margin.distance_mm == pytest.approx(0.4, abs=0.005)


def test_the_sensitivity_votes_again_without_reading_again(plugin, reader, qtbot):
    plugin.viewer.add_image(PIXELS, name="field", scale=(0.5, 0.5))
    plugin.read_plane()
    QTest.keyClick(plugin.dock.sensitivity, Qt.Key.Key_Home)
    its_map = plugin.viewer.layers["field map"]
    qtbot.waitUntil(lambda: not (its_map.data == 255).any(), timeout=TIMEOUT_MS)
    assert its_map.metadata[READING_KEY]["threshold"] == 0.95 and len(reader.scales) == 1


@pytest.mark.parametrize("leaving", ["image", "dock"])
def test_removing_the_image_or_the_dock_in_mid_reading_adds_nothing(plugin, reader, qtbot, leaving):
    image = plugin.viewer.add_image(PIXELS, name="field", scale=(0.5, 0.5))
    reader.gate.clear()
    plugin.press_read()
    qtbot.waitUntil(reader.entered.is_set, timeout=TIMEOUT_MS)
    if leaving == "image":
        plugin.viewer.layers.remove(image)
    else:
        plugin.viewer.window.remove_dock_widget(plugin.dock)
    QApplication.processEvents()
    reader.gate.set()
    plugin.dock.services.tasks._pools["reading"].shutdown()
    QApplication.processEvents()
    if leaving == "image":
        plugin.wait_until_idle()
    assert plugin.list_layer_names() == ([] if leaving == "image" else ["field"])


def test_a_classifiers_patches_replace_the_probability_and_votes_and_give_no_labels(plugin, tmp_path):
    plugin.viewer.add_image(PIXELS, name="field", scale=(0.5, 0.5))
    plugin.read_plane()
    plugin.dock.services.state.field.accept_reading(patch_reading(plugin.dock.services.state.field))
    plugin.wait_until_idle()
    _, labels, patches, its_map = plugin.viewer.layers
    assert (patches.name, patches.editable) == ("field patches", False) and not labels.data.any()
    cancer, benign = (patches.get_color(patches.data[160, x]) for x in (40, 160))
    assert cancer[0] > cancer[2] and benign[2] > benign[0] and its_map.data[160, 300] == 128
    with pytest.raises(FrozenReadError, match="holds scores"):
        write_layer(str(tmp_path / "patches.png"), [patches.as_layer_data_tuple()])
    write_layer(str(tmp_path / "map.geojson"), [its_map.as_layer_data_tuple()])
    assert "patches, not outlines" in (tmp_path / "map.geojson").read_text()


def test_a_slide_opens_lazily_and_its_map_lies_on_its_cancer(plugin, tmp_path):
    path = write_svs(tmp_path / "section.svs", make_slide_pixels(), um_per_px=0.8)
    (image,) = plugin.viewer.open(path, plugin="frozenread")
    assert image.multiscale and image.level_shapes[0][:2].tolist() == [2400, 3200]
    plugin.read_plane()
    layer = plugin.viewer.layers["section.svs map"]
    rows, columns = np.nonzero(layer.data)
    # The block's first and last pixel centres, which a working pixel's centre is 1.5 px inside.
    corners = [image.world_to_data(layer.data_to_world((get(rows), get(columns)))) for get in (min, max)]
    assert np.ravel(corners) == pytest.approx([401.5, 801.5, 797.5, 1197.5])
    assert plugin.dock.services.state.reading.foci[0].area_mm2 == pytest.approx(0.32**2, rel=0.03)
    layer.save(str(tmp_path / "map.geojson"), plugin="frozenread")
    assert shapely.from_geojson((tmp_path / "map.geojson").read_text()).bounds == (800, 400, 1200, 800)


def test_a_dock_that_opens_on_several_images_chooses_the_one_that_shows(plugin):
    viewer = plugin.viewer
    viewer.add_image(PIXELS, name="as stained")
    viewer.add_image(PIXELS, name="normalised", visible=False)
    viewer.add_labels(CANCER.astype(np.uint8))
    viewer.window.remove_dock_widget("all")
    _, dock = viewer.window.add_plugin_dock_widget("frozenread", "Second reader")
    assert dock.layer_box.currentText() == "as stained"


def read_with_margin(plugin, **layer_options):
    """Read a 1.6 mm wide layer at 1 µm/px whose only focus is 1.4 mm from the margin; return its field."""
    pixels = make_frame((1450, 80, 60, 40), shape=(400, 1600)).pixels
    plugin.viewer.add_image(pixels, name="field", scale=(1, 1), units=("µm", "µm"), **layer_options)
    plugin.read_plane()
    plugin.dock.services.state.annotation.add_margin([(50, 0), (50, 400)])
    plugin.wait_until_idle()
    return plugin.dock.services.state.field


def get_finding(plugin):
    plugin.wait_until_idle()
    return plugin.dock.measurements.measurements.margin.finding


def test_a_layer_at_the_placeholder_scale_clears_no_margin_until_it_is_confirmed(plugin):
    read_with_margin(plugin)
    assert get_finding(plugin) == "indeterminate"
    QTest.mouseClick(plugin.dock.measurements.notices.confirm_scale_button, Qt.MouseButton.LeftButton)
    assert get_finding(plugin) == "clear"
    plugin.viewer.layers["field"].translate = (5, 5)
    assert get_finding(plugin) == "clear"


def test_painting_in_napari_is_no_review(plugin):
    read_with_margin(plugin, metadata={CONFIRMED_SCALE_KEY: 1.0})
    labels = plugin.viewer.layers[-1]
    labels.paint((100, 1300), 255)
    plugin.wait_until_idle()
    assert labels.name == "field: Edited, not reviewed"
    QTest.mouseClick(plugin.dock.measurements.notices.accept_button, Qt.MouseButton.LeftButton)
    assert (get_finding(plugin), labels.name) == ("clear", "field: Your labels")


def test_the_coverage_of_a_layer_reaches_its_field(plugin):
    coverage = np.ones((400, 1600), bool)
    coverage[50:100, 200:300] = False
    field = read_with_margin(plugin, metadata={COVERAGE_KEY: coverage})
    assert np.array_equal(field.load_frame().coverage, coverage)


def test_reading_again_takes_coverage_that_changed_in_place(plugin):
    pixels = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])
    pixels[200:250, 200:300, :3] = 255
    layer = plugin.viewer.add_image(pixels, name="field", scale=(0.5, 0.5))
    plugin.read_plane()
    layer.data[200:250, 200:300, 3] = 0
    plugin.read_plane()
    assert np.array_equal(plugin.dock.services.state.field.coverage, layer.data[..., 3] == 255)


def test_the_dock_gives_one_set_of_figures(plugin):
    plugin.viewer.add_image(make_frame((100, 100, 30, 40)).pixels, name="field", scale=(0.5, 0.5))
    plugin.read_plane()
    assert plugin.dock.card.reason.text() == "1 suspicious focus. Largest 0.025 mm; 1% of the tissue."
    expected = "Cancer: 1 focus, 0.00030 mm², 1% of the tissue.\nLongest diameter: 0.025 mm."
    assert plugin.dock.measurements.sizes.text() == expected


def test_a_margin_stroke_mostly_outside_the_layer_is_refused_in_the_review_window(plugin):
    plugin.viewer.add_image(make_frame(BLOCK, shape=(100, 400)).pixels, name="field", scale=(0.5, 0.5))
    plugin.read_plane()
    review = plugin.dock.review
    QTest.mouseClick(plugin.dock.review_button, Qt.MouseButton.LeftButton)
    plugin.activate_window(review)
    plugin.wait_until_idle()
    press_keys(review, "K")
    drag_mouse(review.services.labels_pane, (50, 5), (50, -40), (300, -40))
    assert review.services.state.annotation.margins == ()
    assert "outside the image" in review.error_label.text()


def test_no_key_in_a_text_box_of_the_dock_reaches_napari(plugin):
    viewer, box = plugin.viewer, plugin.dock.pixel_size
    viewer.add_image(PIXELS.copy(), name="field")
    plugin.read_plane()
    labels = viewer.layers[-1]
    viewer.layers.selection.active = labels
    plugin.activate_window(plugin.dock.window())

    def get_state():
        return plugin.list_layer_names(), labels.mode, labels.selected_label, labels.visible, viewer.dims.ndisplay

    expected = get_state()
    box.setFocus()
    type_text(" ".join(DIAGNOSES))
    for key in ("Ctrl+Y", "Ctrl+Del", "Ctrl+Backspace", "Esc"):
        press_keys(viewer, key)
        assert (key, get_state()) == (key, expected)
