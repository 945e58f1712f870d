import json

import h5py
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.utils.notifications import notification_manager
from npe2 import PluginManager, PluginManifest
from PIL import Image

from frozenread.datasets.loaders import cocahis
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import load_frame
from frozenread.frames.practice import load_practice_frame
from frozenread.labels.io.files import read_labels
from frozenread.ui.plugin.io import add_frame_layers
from frozenread.ui.plugin.planes import Plane
from tests.support.cocahis_files import write_cocahis
from tests.support.images import make_chart, write_slide


@pytest.fixture
def viewer():
    PluginManager.instance().discover()
    return ViewerModel()


def test_the_installed_manifest_imports_and_offers_slides_and_cocahis():
    manifest = PluginManifest.from_distribution("frozenread")
    manifest.validate_imports()
    suffixes = {pattern[1:] for pattern in manifest.contributions.readers[0].filename_patterns}
    assert suffixes == {".svs", ".mrxs", ".heic", ".heif", ".hif", ".dib", *cocahis.SUFFIXES}


def test_a_slide_opens_through_the_reader_with_its_scale(viewer, tmp_path):
    tifffile.imwrite(tmp_path / "slide.svs", make_chart(), description="Aperio Image Library|MPP = 0.5", metadata=None)
    (layer,) = viewer.open(tmp_path / "slide.svs", plugin="frozenread")
    assert list(layer.scale) == [0.5, 0.5]


def test_the_reader_gives_true_colors_and_a_scale_only_when_the_file_has_one(viewer, tmp_path):
    write_slide(tmp_path / "slide.DCM", make_chart())
    Image.fromarray(make_chart()).save(tmp_path / "field.png", dpi=(96, 96))
    (slide,), (field,) = (add_frame_layers(viewer, tmp_path / name) for name in ("slide.DCM", "field.png"))
    assert np.array_equal(slide.data, make_chart()) and np.array_equal(field.data, make_chart())
    assert (list(slide.scale), list(field.scale)) == ([0.5, 0.5], [1, 1])


def test_cocahis_opens_as_lazy_stacks_with_every_annotator_and_says_what_it_found(viewer, qtbot, tmp_path):
    path = write_cocahis(tmp_path / "CoCaHis.hdf5", side=32)
    layers = {layer.name: layer for layer in viewer.open(path, plugin="frozenread")}
    assert [type(layer).__name__ for layer in layers.values()] == ["Image"] * 3 + ["Labels"] * 8
    assert not any(isinstance(layer.data, np.ndarray) for layer in layers.values())
    assert [np.count_nonzero(layers[f"annotator {number}"].data[0, 0]) for number in range(1, 8)] == [*range(13, 20)]
    qtbot.waitUntil(
        lambda: any("patients 6, not 19" in one.message for one in notification_manager.records), timeout=60_000
    )
    viewer.dims.set_point(0, 4)
    plane = Plane.from_dims(layers["normalised 2"], viewer.dims)
    with h5py.File(path) as file:
        assert np.array_equal(plane.load_frame().pixels, file["HE/sn2"][4]) and plane.um_per_px == pytest.approx(0.33)


def test_the_sample_is_the_practice_frame_and_says_that_it_is_synthetic(viewer):
    (layer,) = viewer.open_sample("frozenread", "practice")
    plane = Plane.from_dims(layer, viewer.dims)
    assert np.array_equal(layer.data, load_practice_frame().pixels) and plane.um_per_px == 0.5
    assert "Synthetic" in layer.name and plane.load_frame().synthetic


@pytest.mark.parametrize(
    ("placement", "um_per_px"),
    [
        ({}, None),
        ({"rotate": 30}, None),
        ({"scale": (0.5, 0.5), "rotate": 30}, 0.5),
        ({"scale": (-0.5, 0.5)}, 0.5),
        ({"scale": (0.5, 0.25)}, None),
        ({"scale": (300, 300)}, None),
        ({"affine": np.diag([0.25, 0.25, 1])}, 0.25),
        ({"units": "µm"}, 1),
        ({"scale": (500, 500), "units": "nm"}, 0.5),
        ({"scale": (0.0005, 0.0005), "units": "mm"}, 0.5),
    ],
)
def test_a_layers_scale_and_units_give_the_pixel_size(viewer, placement, um_per_px):
    assert Plane.from_dims(viewer.add_image(make_chart(), **placement), viewer.dims).um_per_px == um_per_px


def test_a_deep_multiscale_layer_is_read_at_full_size_and_a_whole_slide_is_refused(viewer):
    deep = make_chart().astype(np.uint16) * 16
    layer = viewer.add_image([deep, deep[::2, ::2]], rgb=True, multiscale=True)
    assert np.array_equal(Plane.from_dims(layer, viewer.dims).load_frame().pixels, make_chart())
    slide = viewer.add_image([np.broadcast_to(np.uint8(0), (200_000, 200_000, 3)), make_chart()], multiscale=True)
    with pytest.raises(FrozenReadError, match="over the limit"):
        Plane.from_dims(slide, viewer.dims).load_frame()


@pytest.mark.parametrize("name", ["labels.png", "labels.ome.tif", "labels.geojson"])
def test_the_writer_saves_one_slices_labels_with_their_scale(viewer, tmp_path, name):
    painted, expected = np.zeros((1, 40, 60), np.int32), np.zeros((40, 60), np.uint8)
    painted[0, 5:15, 10:30], painted[0, 20:30, 40:50] = 3, 128
    expected[5:15, 10:30], expected[20:30, 40:50] = 255, 128
    path = tmp_path / name
    assert viewer.add_labels(painted, scale=(4, 0.5, 0.5), name="mine").save(str(path), plugin="frozenread")
    if path.suffix == ".geojson":
        assert np.array_equal(read_labels(path, (40, 60)), expected)
        assert json.loads(path.read_text())["features"][0]["properties"]["name"] == "mine"
    else:
        assert np.array_equal(read_labels(path), expected) and load_frame(path).um_per_px == 0.5


def test_the_writer_refuses_a_stack_rather_than_save_part_of_it(viewer, tmp_path):
    with pytest.raises(FrozenReadError, match="single plane"):
        viewer.add_labels(np.ones((2, 8, 8), np.uint8)).save(str(tmp_path / "stack.png"), plugin="frozenread")
    assert not list(tmp_path.iterdir())
