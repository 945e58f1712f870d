"""Unflagged thumbnails are not frames, but smaller images of other tissue are."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from frozenread.frames.formats.loader import load_frames
from frozenread.frames.practice import load_practice_frame

FIELDS = [np.ascontiguousarray(load_practice_frame().pixels[300:492, left : left + 256]) for left in (100, 500)]
REDUCERS = {
    "lanczos": lambda image: image.resize((80, 60), Image.Resampling.LANCZOS),
    "nearest": lambda image: image.resize((80, 60), Image.Resampling.NEAREST),
    "strided": lambda image: np.asarray(image)[::4, ::4],
    "half size": lambda image: image.reduce(2),
    "stretched": lambda image: image.resize((64, 64)),
    "padded": lambda image: ImageOps.pad(image, (64, 64)),
    "grey": lambda image: image.convert("L").reduce(8),
}


def reduce_field(index, method="lanczos"):
    return np.asarray(REDUCERS[method](Image.fromarray(FIELDS[index])))


def save_and_load(path, pages):
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page, metadata=None)
    return [frame.pixels for frame in load_frames(path)]


@pytest.mark.parametrize("method", REDUCERS)
@pytest.mark.parametrize("step", [1, -1], ids=["thumbnail last", "thumbnail first"])
def test_reduced_copy_is_not_a_frame(tmp_path, method, step):
    pages = [FIELDS[0], reduce_field(0, method)][::step]
    np.testing.assert_array_equal(save_and_load(tmp_path / "field.tif", pages), FIELDS[:1])


def test_each_field_of_a_stack_may_have_a_thumbnail(tmp_path):
    pages = [FIELDS[0], reduce_field(0), FIELDS[1], reduce_field(1)]
    np.testing.assert_array_equal(save_and_load(tmp_path / "field.tif", pages), FIELDS)


@pytest.mark.parametrize("method", REDUCERS)
def test_smaller_image_of_another_field_is_a_frame(tmp_path, method):
    assert len(save_and_load(tmp_path / "field.tif", [FIELDS[0], reduce_field(1, method)])) == 2
