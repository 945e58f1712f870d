import json

import numpy as np
import pytest

from frozenread import FrozenReadError
from frozenread.datasets.dataset import open_dataset
from frozenread.training.data import slides
from tests.support.slides import make_texture, write_svs


@pytest.fixture
def expand_row(tmp_path, monkeypatch):
    """A slide of 2 × 4 tiles at twice the tiles' resolution, whose last column is glass."""
    monkeypatch.setattr(slides, "is_slide", lambda path: True)
    pixels = make_texture((2048, 4096))
    pixels[:, 3072:] = 245
    write_svs(tmp_path / "slide.svs", pixels, slides.TILE_UM_PER_PX / 2)

    def expand(label, mask=""):
        (tmp_path / "set.csv").write_text(f"image,mask,label,patient\nslide.svs,{mask},{label},p1")
        return slides.expand_slides(open_dataset(tmp_path / "set.csv"))

    return expand


def make_region(class_name, left, right):
    ring = [[left, 0], [right, 0], [right, 1024], [left, 1024], [left, 0]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": class_name}}}


def test_a_benign_slide_gives_each_tile_of_tissue(expand_row):
    tiles = expand_row("benign")
    assert {(tile.box.top, tile.box.left) for tile in tiles} == {(y, x) for y in (0, 512) for x in (0, 512, 1024)}
    frame, labels = tiles[0].load()
    assert (frame.shape, frame.um_per_px, labels.max()) == ((512, 512), 1.25, 0)


def test_regions_select_the_tiles_and_cancer_regions_have_no_pixel_labels(expand_row, tmp_path):
    regions = [make_region("Normal", 0, 512), make_region("Tumor", 2048, 3072)]
    (tmp_path / "regions.geojson").write_text(json.dumps(regions))
    benign, cancer = expand_row("cancer", "regions.geojson")
    assert np.array_equal(benign.load()[1], np.tile(np.repeat([0, 128], 256), (512, 1)))
    assert (benign.cancer, cancer.cancer, cancer.box.left) == (False, True, 1024)
    assert (cancer.load()[1] == 128).all()
    with pytest.raises(FrozenReadError, match="labelled benign, but"):
        expand_row("benign", "regions.geojson")


def test_a_cancer_slide_without_regions_is_refused(expand_row):
    with pytest.raises(FrozenReadError, match=r"row 2.*needs a GeoJSON mask"):
        expand_row("cancer")
