"""Label files as QuPath, ImageJ, ilastik, labelme and napari write them."""

import gzip
import json
import zipfile

import cv2
import h5py
import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

import frozenread
from frozenread import FrozenReadError
from frozenread.datasets.dataset import open_dataset
from frozenread.labels.io import files, geojson
from frozenread.labels.io.files import read_labels, write_labels

SHAPE = (192, 256)
BOX, OTHER_BOX, PARENT_BOX = (48, 32, 112, 80), (144, 112, 208, 160), (16, 16, 240, 176)
BLACK, WHITE, TUMOR, STROMA = (0, 0, 0), (255, 255, 255), (200, 0, 0), (150, 200, 150)
VOC_PALETTE = [BLACK, (128, 0, 0), (0, 128, 0), *[(0, 0, index) for index in range(3, 255)], (224, 224, 192)]


def draw_box(foreground=255, background=0, box=BOX, dtype=np.uint8):
    image = np.full(SHAPE + np.shape(foreground), background, dtype)
    image[box[1] : box[3], box[0] : box[2]] = foreground
    return image


CANCER_BOX, NO_CANCER = draw_box(), draw_box(0)


def save_mask(path, values, palette=None, **options):
    image = Image.fromarray(values)
    if palette:
        image.putpalette(np.ravel(palette).tolist())
    image.save(path, **options)
    return path


def make_feature(box, class_name=None, object_type="annotation", z=0, **properties):
    geometry = shapely.box(*box).__geo_interface__ | ({"plane": {"c": -1, "z": z, "t": 0}} if z else {})
    classification = {"classification": {"name": class_name}} if class_name else {}
    properties |= {"objectType": object_type, **classification}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def save_features(path, features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize(
    ("name", "values", "palette", "expected"),
    [
        ("qupath_empty.png", NO_CANCER, [WHITE, TUMOR, STROMA], NO_CANCER),
        ("qupath_empty.tif", NO_CANCER, [WHITE, TUMOR], NO_CANCER),
        ("qupath_tumor_second.png", draw_box(2), [WHITE, STROMA, TUMOR], CANCER_BOX),
        ("qupath_tumor.tif", draw_box(1), [WHITE, TUMOR, STROMA], CANCER_BOX),
        ("qupath_tumor_with_hole.png", draw_box(0, 1), [WHITE, TUMOR], 255 - CANCER_BOX),
        ("labelme.png", draw_box(1), VOC_PALETTE, CANCER_BOX),
        ("gray.gif", CANCER_BOX, None, CANCER_BOX),
        ("green.jpg", draw_box((0, 128, 0)), None, CANCER_BOX),
        ("navy.jpg", draw_box((0, 0, 110)), None, CANCER_BOX),
        ("red_on_white.jpg", draw_box((255, 0, 0), 255), None, CANCER_BOX),
        ("whole_tile.png", draw_box(255, 255), None, draw_box(255, 255)),
        ("antialiased.png", cv2.GaussianBlur(CANCER_BOX, (5, 5), 0.6), None, CANCER_BOX),
    ],
)
def test_mask_that_specifies_its_cancer_loads_without_options(tmp_path, name, values, palette, expected):
    labels = read_labels(save_mask(tmp_path / name, values, palette), SHAPE)
    assert np.count_nonzero(labels != expected) <= (4 if name.endswith(".jpg") else 0)


@pytest.mark.parametrize(
    ("name", "values", "palette", "options", "expected"),
    [
        ("stroma.png", draw_box(2), [WHITE, TUMOR, STROMA], {"not_cancer": [2]}, NO_CANCER),
        ("stroma_first.png", draw_box(1), [WHITE, STROMA], {"not_cancer": [1]}, NO_CANCER),
        ("custom_class.png", draw_box(2), [WHITE, TUMOR, (9, 99, 199)], {"cancer": [2]}, CANCER_BOX),
        ("stroma_rgb.png", draw_box(STROMA, 255), None, {"not_cancer": ["#96C896"]}, NO_CANCER),
        ("blank_rgb.png", draw_box(WHITE, 255), None, {"not_cancer": [255]}, NO_CANCER),
        ("black_on_white.png", 255 - CANCER_BOX, None, {"cancer": [0]}, CANCER_BOX),
        ("black_on_white.jpg", 255 - CANCER_BOX, None, {"cancer": [0]}, CANCER_BOX),
        ("black_on_white_1_bit.tif", CANCER_BOX == 0, None, {"cancer": [0]}, CANCER_BOX),
        ("black_on_white_16_bit.png", draw_box(0, 65535, dtype=np.uint16), None, {"cancer": [0]}, CANCER_BOX),
        ("black_on_white_rgb.png", draw_box(BLACK, 255), None, {"cancer": [0]}, CANCER_BOX),
        ("corner.png", draw_box(0, 255, (0, 0, 64, 48)), None, {"cancer": [0]}, draw_box(box=(0, 0, 64, 48))),
        ("tile_with_lumen.png", 255 - CANCER_BOX, None, {"cancer": [255]}, 255 - CANCER_BOX),
        ("imagej_lut.png", CANCER_BOX, [(255 - index,) * 3 for index in range(256)], {"cancer": [255]}, CANCER_BOX),
        ("ilastik.png", draw_box(2, 1), None, {"cancer": [2]}, CANCER_BOX),
        ("ilastik_swapped.tif", draw_box(1, 2, dtype=np.uint16), None, {"cancer": [1]}, CANCER_BOX),
        ("ilastik_empty.png", draw_box(1, 1), None, {"not_cancer": [1]}, NO_CANCER),
        ("classes.png", draw_box(1) + draw_box(2, box=OTHER_BOX), None, {"cancer": [1], "not_cancer": [2]}, CANCER_BOX),
        ("voc_ignore.png", CANCER_BOX, VOC_PALETTE, {"not_assessed": [255]}, draw_box(128)),
        ("voc_second_class.png", draw_box(2), VOC_PALETTE, {"not_cancer": [2]}, NO_CANCER),
        ("negative_ignore.tif", draw_box(-1, dtype=np.int32), None, {"not_assessed": [-1]}, draw_box(128)),
    ],
)
def test_ambiguous_mask_is_refused_until_a_class_is_named(tmp_path, name, values, palette, options, expected):
    path = save_mask(tmp_path / name, values, palette)
    with pytest.raises(FrozenReadError, match=f"^{name} .*--cancer"):
        read_labels(path, SHAPE)
    assert np.array_equal(frozenread.load_labels(str(path), SHAPE, **options), expected)


def test_naming_a_cancer_value_disables_the_binary_default(tmp_path):
    with pytest.raises(FrozenReadError, match="classes: 1"):
        frozenread.load_labels(save_mask(tmp_path / "stroma.png", draw_box(1)), SHAPE, cancer=[2])


def test_own_mask_keeps_its_meaning_whatever_its_border_or_the_options(tmp_path):
    write_labels(tmp_path / "own.png", 255 - CANCER_BOX, None, "")
    assert np.array_equal(frozenread.load_labels(tmp_path / "own.png", SHAPE, cancer=[0]), 255 - CANCER_BOX)


def test_imagej_inverted_lut_uses_stored_values_and_other_inverted_tiffs_are_ambiguous(tmp_path):
    options = {"photometric": "miniswhite", "byteorder": ">", "metadata": None}
    tifffile.imwrite(tmp_path / "imagej.tif", CANCER_BOX, description="ImageJ=1.54f\n", **options)
    tifffile.imwrite(tmp_path / "other.tif", CANCER_BOX, **options)
    assert np.array_equal(read_labels(tmp_path / "imagej.tif", SHAPE), CANCER_BOX)
    with pytest.raises(FrozenReadError, match="--cancer"):
        read_labels(tmp_path / "other.tif", SHAPE)


@pytest.mark.parametrize("name", ["napari.tif", "ilastik.npy", "ilastik.h5"])
def test_wide_integers_with_singleton_axes_load(tmp_path, name):
    path, values = tmp_path / name, draw_box(1, dtype=np.int64)[None, ..., None]
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["exported_data"] = values
    else:
        (np.save if path.suffix == ".npy" else tifffile.imwrite)(path, values)
    assert np.array_equal(read_labels(path, SHAPE), CANCER_BOX)


def test_object_numbers_are_all_cancer_including_128(tmp_path):
    values = NO_CANCER.copy()
    values[32:80, 48:112] = np.kron(np.arange(1, 193).reshape(24, 8), np.ones((2, 8)))
    assert np.array_equal(read_labels(save_mask(tmp_path / "objects.png", values), SHAPE), CANCER_BOX)


def test_8_bit_probability_map_is_refused(tmp_path):
    with pytest.raises(FrozenReadError, match="not a mask"):
        read_labels(save_mask(tmp_path / "probabilities.png", cv2.GaussianBlur(CANCER_BOX, (0, 0), 6)), SHAPE)


def test_own_export_above_85_megapixels_loads(tmp_path):
    labels = np.zeros((9000, 10_000), np.uint8)
    labels[-1, -1] = 255
    write_labels(tmp_path / "large.png", labels, None, "")
    assert np.array_equal(read_labels(tmp_path / "large.png", labels.shape), labels)


@pytest.mark.parametrize(("other_hole_count", "is_accepted"), [(2, True), (0, False), (20, False)])
def test_other_masks_of_a_dataset_decide_whether_white_is_cancer(tmp_path, other_hole_count, is_accepted):
    for index, values in enumerate([255 - CANCER_BOX] * (1 + other_hole_count) + [CANCER_BOX] * 12):
        save_mask(tmp_path / f"{index:02}.png", draw_box(STROMA))
        save_mask(tmp_path / f"{index:02}.mask.png", values)
    sample = open_dataset(tmp_path, 0.5)[0]
    if is_accepted:
        assert np.array_equal(sample.load()[1], 255 - CANCER_BOX)
    else:
        with pytest.raises(FrozenReadError, match="--cancer"):
            sample.load()


def test_every_real_mask_loads_with_its_stored_values(data):
    masks = {each.mask for name in ("colorectal.csv", "other-lab.csv") for each in open_dataset(data / name)} - {None}
    assert len(masks) > 1000
    for path in masks:
        stored = np.asarray(Image.open(path))
        assert np.array_equal(frozenread.load_labels(path, stored.shape), stored)


PARENT, TUMOR_ANNOTATION = make_feature(PARENT_BOX), make_feature(BOX, "Tumor")
EMPTY_POLYGON = TUMOR_ANNOTATION | {"geometry": {"type": "Polygon", "coordinates": [[]]}}


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ([PARENT, make_feature(BOX, "Stroma", "tile")], NO_CANCER),
        ([PARENT, make_feature(BOX, "Tumor", "tile")], CANCER_BOX),
        ([PARENT, TUMOR_ANNOTATION], CANCER_BOX),
        ([make_feature(BOX), make_feature(BOX, "TUMOUR", "detection")], CANCER_BOX),
        ([make_feature(PARENT_BOX, name="ROI 1"), make_feature(BOX, "Tumor", "cell")], CANCER_BOX),
        ([make_feature(PARENT_BOX, childObjects=[make_feature(BOX, "Tumor", "tile")])], CANCER_BOX),
        ([make_feature(PARENT_BOX, "Stroma"), make_feature(BOX, "Tumor", "tile")], CANCER_BOX),
        ([make_feature(OTHER_BOX, "Stroma"), make_feature(BOX, "Tumor", "detection")], CANCER_BOX),
        ([make_feature(PARENT_BOX, "Stroma"), make_feature(BOX, "Positive", "cell")], NO_CANCER),
        ([TUMOR_ANNOTATION, make_feature((50, 40, 60, 50), "CD8", "cell")], CANCER_BOX),
        ([make_feature(BOX, name="Stroma")], NO_CANCER),
        ([TUMOR_ANNOTATION, make_feature(BOX, "Stroma")], CANCER_BOX),
        ([make_feature(OTHER_BOX, "Tumor", z=1), TUMOR_ANNOTATION], CANCER_BOX),
        ([make_feature(BOX, "Tumor", z=3)], CANCER_BOX),
        ([TUMOR_ANNOTATION, EMPTY_POLYGON], CANCER_BOX),
        ([TUMOR_ANNOTATION, TUMOR_ANNOTATION | {"geometry": {"type": "MultiPolygon", "coordinates": []}}], CANCER_BOX),
    ],
)
def test_qupath_hierarchy_gives_the_classified_regions(tmp_path, features, expected):
    assert np.array_equal(read_labels(save_features(tmp_path / "a.geojson", features), SHAPE), expected)


@pytest.mark.parametrize(
    ("features", "class_name"),
    [
        ([make_feature(BOX, name="Normal liver")], "Normal liver"),
        ([make_feature(BOX, "Region*")], "region*"),
        ([make_feature(BOX, "Stroma: Tumor")], "Stroma: Tumor"),
        ([PARENT, make_feature(BOX, "Invasive", "tile")], "Invasive"),
        ([make_feature(PARENT_BOX, "Stroma"), make_feature(BOX, "Invasive", "tile")], "Invasive"),
        ([make_feature(BOX, None, "tile")], "Unclassified"),
        ([make_feature(BOX), make_feature((50, 40, 60, 50), None, "cell")], "Unclassified"),
        ([make_feature(BOX), make_feature((50, 40, 60, 50))], "Unclassified"),
    ],
)
def test_ambiguous_geojson_is_refused_until_a_class_is_named(tmp_path, features, class_name):
    path = save_features(tmp_path / "a.geojson", features)
    with pytest.raises(FrozenReadError, match="--cancer"):
        read_labels(path, SHAPE)
    assert np.array_equal(frozenread.load_labels(path, SHAPE, cancer=[class_name]), CANCER_BOX)


def test_cancer_only_on_a_later_plane_is_not_dropped(tmp_path):
    path = save_features(tmp_path / "a.geojson", [make_feature(BOX, "Stroma"), make_feature(BOX, "Tumor", z=1)])
    with pytest.raises(FrozenReadError, match="several z or t planes"):
        read_labels(path, SHAPE)


def test_summary_lists_imported_classes_and_skipped_objects(tmp_path):
    features = [PARENT, TUMOR_ANNOTATION, EMPTY_POLYGON, make_feature(OTHER_BOX, "Tumor", z=1)]
    assert files.read_class_map(save_features(tmp_path / "a.geojson", features), SHAPE).format_summary() == (
        "Imported Tumor as cancer (6.25%). Skipped: empty polygons (1); objects on other z or t planes (1); "
        "unclassified parent annotations (1)."
    )


@pytest.mark.parametrize("name", ["a.geojson.gz", "a.ZIP"])
def test_compressed_geojson_loads_within_the_size_limit(tmp_path, monkeypatch, name):
    path, text = tmp_path / name, json.dumps(TUMOR_ANNOTATION) + " " * 2_000_000
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(text.encode()))
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.geojson", text)
            archive.writestr("__MACOSX/._a.geojson", "")
    assert np.array_equal(read_labels(path, SHAPE), CANCER_BOX)
    monkeypatch.setattr(geojson, "MAX_MEGABYTES", 1)
    with pytest.raises(FrozenReadError, match="larger than 1 MB"):
        read_labels(path, SHAPE)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(FrozenReadError, match="damaged or incomplete archive"):
        read_labels(path, SHAPE)
