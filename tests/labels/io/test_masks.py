import numpy as np
import pytest
import tifffile
from PIL import Image

from frozenread.errors import FrozenReadError
from frozenread.labels.io import mask_decoding, masks
from frozenread.labels.io.files import read_labels
from frozenread.labels.io.masks import write_mask

LABELS = np.zeros((48, 64), np.uint8)
LABELS[5:21, 9:30], LABELS[30:45, 35:60] = 255, 128
CANCER = LABELS == 255
PHOTOGRAPH = np.random.default_rng(0).normal((200, 140, 190), 25, (48, 64, 3)).clip(1, 254).astype(np.uint8)


def make_color_mask(cancer, background):
    return Image.fromarray(np.where(CANCER[..., None], cancer, background).astype(np.uint8))


def make_indexed_mask(indices, *colors):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([channel for color in colors for channel in color])
    return image


@pytest.mark.parametrize("name", ["a.png", "a.ome.tif", "Čačić.TIFF"])
@pytest.mark.parametrize("um_per_px", [0.33, None])
def test_saved_mask_round_trips(tmp_path, name, um_per_px):
    write_mask(tmp_path / name, LABELS, um_per_px)
    assert np.array_equal(read_labels(tmp_path / name), LABELS)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_ome_tiff_states_the_pixel_size_only_when_it_is_known(tmp_path):
    def get_pixels_metadata(um_per_px):
        write_mask(tmp_path / "a.ome.tif", LABELS, um_per_px)
        with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
            return tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]

    assert (get_pixels_metadata(0.33)["PhysicalSizeX"], get_pixels_metadata(0.33)["PhysicalSizeY"]) == (0.33, 0.33)
    assert "PhysicalSizeX" not in get_pixels_metadata(None)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("zero-one.png", Image.fromarray(CANCER.astype(np.uint8))),
        ("one-bit.tif", Image.fromarray(CANCER)),
        ("float.tif", Image.fromarray(CANCER.astype(np.float32))),
        ("sixteen.png", Image.fromarray(CANCER * np.uint16(256))),
        ("objects.tif", Image.fromarray((CANCER.cumsum().reshape(CANCER.shape) * CANCER).astype(np.int32))),
        ("qupath.png", make_indexed_mask(CANCER, (255, 255, 255), (200, 0, 0))),
        ("voc.png", make_indexed_mask(CANCER, (0, 0, 0), (128, 0, 0))),
        ("blue.bmp", make_color_mask((0, 0, 255), (0, 0, 0))),
        ("on-white.png", make_color_mask((255, 0, 0), (255, 255, 255))),
        ("on-clear.png", make_color_mask((0, 255, 0, 90), (255, 255, 255, 0))),
        ("black-on-clear.png", make_color_mask((0, 0, 0, 255), (0, 0, 0, 0))),
        ("lossy.jpg", Image.fromarray(CANCER * np.uint8(255))),
    ],
)
def test_two_class_masks_from_other_programs_give_the_same_cancer(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(read_labels(tmp_path / name), CANCER * 255)


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(LABELS).convert("RGB"),
        Image.fromarray(LABELS).convert("LA"),
        Image.fromarray(LABELS * np.uint16(257)),
        Image.fromarray(LABELS.astype(np.uint16)),
        make_indexed_mask(2 - LABELS // 127, (255, 255, 255), (128, 128, 128), (0, 0, 0)),
    ],
)
def test_unassessed_tissue_survives_being_saved_again_in_another_mode(tmp_path, image):
    image.save(tmp_path / "a.png")
    assert np.array_equal(read_labels(tmp_path / "a.png"), LABELS)


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("a.png", Image.fromarray(PHOTOGRAPH), "not a mask"),
        ("a.png", Image.fromarray(PHOTOGRAPH[..., 0]), "not a mask"),
        ("a.jpg", Image.fromarray(PHOTOGRAPH), "not a mask"),
        ("a.jpg", Image.fromarray(CANCER.astype(np.uint8)), "too dark"),
        ("a.tif", Image.fromarray(CANCER * np.float32(0.3)), "fractions"),
        ("a.png", make_indexed_mask(LABELS // 127, (0, 0, 0), (0, 200, 0), (200, 0, 0)), "which is cancer"),
        ("a.png", Image.fromarray(LABELS.T), "48 × 64 pixels, but the frame is 64 × 48"),
    ],
)
def test_invalid_or_mismatched_mask_is_refused_with_its_cause(tmp_path, name, image, cause):
    image.save(tmp_path / name)
    with pytest.raises(FrozenReadError, match=f"^{name} .*{cause}"):
        read_labels(tmp_path / name, LABELS.shape)


def test_missing_truncated_stacked_and_oversized_files_are_refused(tmp_path, monkeypatch):
    write_mask(tmp_path / "whole.png", LABELS, None)
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:-60])
    (tmp_path / "empty.png").touch()
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([LABELS] * 2))
    for name, cause in {
        "gone.png": "No such",
        "cut.png": "damaged",
        "empty.png": "not a",
        "stack.tif": "several",
    }.items():
        with pytest.raises(FrozenReadError, match=cause):
            read_labels(tmp_path / name)
    monkeypatch.setattr(mask_decoding, "MAX_MEGAPIXELS", 0.001)
    with pytest.raises(FrozenReadError, match="larger than"):
        read_labels(tmp_path / "whole.png")


@pytest.mark.parametrize("name", ["a.png", "a.ome.tif"])
def test_a_mask_from_a_newer_version_is_refused(tmp_path, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(masks, "FORMAT_VERSION", 2)
        write_mask(tmp_path / name, LABELS, None)
    with pytest.raises(FrozenReadError, match="newer FrozenRead"):
        read_labels(tmp_path / name)


def test_failed_save_preserves_the_previous_file(tmp_path, monkeypatch):
    def raise_disk_full(path, *_):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    write_mask(tmp_path / "a.png", LABELS, None)
    monkeypatch.setattr(masks, "_write_png", raise_disk_full)
    with pytest.raises(FrozenReadError, match="could not be saved: No space left"):
        write_mask(tmp_path / "a.png", LABELS * 0, None)
    assert np.array_equal(read_labels(tmp_path / "a.png"), LABELS)
