"""With the plugin installed, napari opens and saves other data as it does without the plugin."""

import napari
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from npe2 import PluginManager
from PIL import Image
from qtpy.QtCore import Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QLineEdit

from tests.support.images import make_chart

LABELS = np.arange(48, dtype=np.int32).reshape(6, 8) % 4


@pytest.fixture(params=[("frozenread", "napari"), ("napari", "frozenread")], ids="-then-".join)
def viewer(request):
    manager = PluginManager.instance()
    manager.discover()
    for name in request.param:
        manager.disable(name)
        manager.enable(name)  # Appends its contributions to npe2's index.
    return ViewerModel()


@pytest.mark.parametrize("name", ["labels.tif", "labels.tiff", "labels.ome.tif", "labels"])
def test_default_writer_keeps_label_values(viewer, tmp_path, name):
    (path,) = viewer.add_labels(LABELS).save(str(tmp_path / name))
    assert np.array_equal(tifffile.imread(path), LABELS)


@pytest.mark.filterwarnings("ignore:No data written", "ignore:.*did not return any written paths")
def test_labels_are_not_merged_into_a_png(viewer, tmp_path):
    assert viewer.add_labels(LABELS).save(str(tmp_path / "labels.png")) == []
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["image.png", "image.jpg", "image.bmp", "image.tif", "image.ome.tiff"])
def test_default_reader_opens_images_unchanged(viewer, tmp_path, name):
    Image.fromarray(make_chart()[..., 0]).save(tmp_path / name)
    (layer,) = viewer.open(tmp_path / name, plugin=None)  # As File > Open does.
    assert np.array_equal(layer.data, np.asarray(Image.open(tmp_path / name)))


def test_menu_command_opens_a_file_with_its_pixel_size(qtbot, tmp_path):
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    Image.fromarray(make_chart()).save(tmp_path / "field.png", dpi=(50_800, 50_800))

    def choose_file():
        name_edit = QApplication.activeModalWidget().findChild(QLineEdit, "fileNameEdit")
        name_edit.setText(str(tmp_path / "field.png"))
        QTest.keyClick(name_edit, Qt.Key.Key_Return)

    viewer = napari.Viewer(show=False)
    try:
        submenu = next(each.menu() for each in viewer.window.file_menu.actions() if each.text() == "IO Utilities")
        (action,) = (each for each in submenu.actions() if each.text().startswith("Open with FrozenRead"))
        QTimer.singleShot(0, choose_file)
        action.trigger()
        qtbot.waitUntil(lambda: len(viewer.layers) == 1, timeout=60_000)
        assert list(viewer.layers[0].scale) == pytest.approx([0.5, 0.5])
    finally:
        viewer.close()
