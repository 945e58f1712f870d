"""SVS and TIFF slides, against OpenSlide and constructed pixels."""

import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import tifffile
from openslide import OpenSlide

from frozenread import Frame, FrozenReadError, load_frames, open_slide
from frozenread.frames.formats.loader import IncompleteFileError
from frozenread.frames.formats.slides.reader import compute_fingerprint, is_slide
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.source import ImageSource
from tests.support.slides import LABEL, make_texture, write_svs

PIXELS = make_texture()
PLANES = np.moveaxis(PIXELS, 2, 0)


def read_whole(source, downsample=1):
    return source.read_region(Box.from_shape(compute_grid_shape(source.shape, downsample)), downsample)


@pytest.fixture
def svs_path(tmp_path):
    return write_svs(tmp_path / "slide.svs", PIXELS)


@pytest.mark.parametrize("rgb_components", [False, True])
def test_svs_matches_openslide(tmp_path, rgb_components):
    path = write_svs(tmp_path / "slide.svs", PIXELS, rgb_components=rgb_components)
    with open_slide(path) as slide, OpenSlide(path) as reference:
        assert isinstance(slide, ImageSource)
        assert (slide.shape, slide.um_per_px, slide.levels) == ((1100, 1500), 0.5, (1, 4, 16))
        expected = np.asarray(reference.read_region((0, 0), 0, reference.dimensions))[..., :3]
        assert cv2.absdiff(read_whole(slide).pixels, expected).max() <= 1
        for downsample in (3.2, 4, 9):
            reduced = read_whole(Frame(PIXELS), downsample).pixels
            assert cv2.absdiff(read_whole(slide, downsample).pixels, reduced).mean() < 6


@pytest.mark.parametrize("downsample", [1.3, 3.2, 5, 37])
def test_concurrent_regions_join_exactly(svs_path, downsample):
    with open_slide(svs_path) as first, open_slide(svs_path) as second, ThreadPoolExecutor(4) as pool:
        expected = read_whole(first, downsample).pixels
        blocks = list(Box.from_shape(expected.shape[:2]).split((97, 31)))
        for block, image in zip(blocks, pool.map(lambda box: second.read_region(box, downsample), blocks), strict=True):
            np.testing.assert_array_equal(image.pixels, expected[block.slices])


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (PIXELS, {}),
        (PIXELS, {"compression": "zlib", "rowsperstrip": 7, "predictor": True}),
        (PIXELS, {"compression": "zstd", "rowsperstrip": 1100}),
        (PIXELS, {"tile": (240, 240), "bigtiff": True}),
        (PLANES, {"planarconfig": "separate", "photometric": "rgb"}),
        (PLANES, {"ome": True, "tile": (256, 256), "photometric": "minisblack", "metadata": {"axes": "CYX"}}),
        (PIXELS.astype(np.uint16) * 16, {"byteorder": ">"}),
        (PIXELS[::-1], {"extratags": [(274, "H", 1, 4)]}),
    ],
)
def test_tiff_layouts_without_pyramid_or_pixel_size(tmp_path, samples, options):
    tifffile.imwrite(tmp_path / "slide.tif", samples, **options)
    with open_slide(tmp_path / "slide.tif") as slide:
        assert (slide.um_per_px, slide.levels) == (None, (1,))
        for downsample in (1, 3.2, 150):
            expected = read_whole(Frame(PIXELS), downsample).pixels
            np.testing.assert_array_equal(read_whole(slide, downsample).pixels, expected)


def test_analysis_resolution_bypasses_a_level_of_the_same_size(tmp_path):
    path = tmp_path / "slide.ome.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(LABEL, metadata={"Name": "label"})
        writer.write(PIXELS, tile=(256, 256), subifds=1, metadata={"PhysicalSizeX": 0.4, "PhysicalSizeY": 0.4})
        writer.write(np.zeros((275, 375, 3), np.uint8), tile=(256, 256), subfiletype=1, compression="zlib")
    with open_slide(path) as slide:
        assert slide.um_per_px == 0.4
        assert read_whole(slide, 4).pixels.all()
        assert not read_whole(slide, 8).pixels.any()


@pytest.mark.parametrize("downsample", [1, 4, 16])
def test_missing_tile_is_unscanned_at_every_level(tmp_path, downsample):
    with open_slide(write_svs(tmp_path / "slide.svs", PIXELS, missing_tiles={(1, 2)})) as slide:
        coverage = read_whole(slide, downsample).coverage
    expected = np.ones_like(coverage)
    expected[256 // downsample : 512 // downsample, 512 // downsample : 768 // downsample] = False
    np.testing.assert_array_equal(coverage, expected)


def test_load_frames_omits_label_and_macro(svs_path):
    assert [frame.shape for frame in load_frames(svs_path)] == [(1100, 1500)]


def test_file_with_only_a_label_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "slide.tif", LABEL, description="label 300x200", metadata=None)
    with pytest.raises(FrozenReadError, match="only a slide's label"):
        open_slide(tmp_path / "slide.tif")


def test_second_scan_region_is_not_ignored(tmp_path):
    with tifffile.TiffWriter(tmp_path / "slide.ome.tif") as writer:
        for pixels in (PIXELS, PIXELS[:300, :300]):
            writer.write(pixels, tile=(256, 256), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    with pytest.raises(FrozenReadError, match="several scan regions"):
        open_slide(tmp_path / "slide.ome.tif")


@pytest.mark.parametrize("is_preallocated", [False, True])
@pytest.mark.parametrize("fraction", [0, 0.001, 0.1, 0.2, 0.3])
def test_partial_copy_is_incomplete(svs_path, fraction, is_preallocated):
    data = svs_path.read_bytes()
    svs_path.write_bytes(data[: int(fraction * len(data))].ljust(len(data) * is_preallocated, b"\0"))
    with pytest.raises(IncompleteFileError, match=r"slide\.svs is incomplete"):
        open_slide(svs_path)


def test_damaged_tile_raises_when_it_is_read(svs_path):
    with tifffile.TiffFile(svs_path) as tiff:
        offset, byte_count = tiff.pages[0].dataoffsets[0], tiff.pages[0].databytecounts[0]
    with svs_path.open("r+b") as file:
        file.seek(offset + byte_count // 2)
        file.write(b"\xff\xd9")
    with open_slide(svs_path) as slide, pytest.raises(IncompleteFileError):
        read_whole(slide, 2)


def test_slide_over_the_frame_limit_is_read_in_bounded_memory(tmp_path):
    path = tmp_path / "slide.tif"
    stream = cv2.imencode(".jpg", np.full((1024, 1024, 3), 90, np.uint8))[1].tobytes()
    tiles = (stream for _ in range(256))
    tifffile.imwrite(path, tiles, shape=(16384, 16384, 3), dtype="u1", tile=(1024, 1024), compression="jpeg")
    tracemalloc.start()
    try:
        with open_slide(path, 0.25) as slide:
            assert (read_whole(slide, 50).pixels == 90).all()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert is_slide(path)


def test_fields_are_not_slides(tmp_path, svs_path):
    tifffile.imwrite(tmp_path / "field.tif", PIXELS)
    assert [is_slide(path) for path in (svs_path, tmp_path / "field.tif", tmp_path / "a.png")] == [True, False, False]


def test_fingerprint_follows_content(tmp_path, svs_path):
    copy_path = shutil.copy(svs_path, tmp_path / "renamed.svs")
    other_path = write_svs(tmp_path / "other.svs", make_texture(seed=1))
    assert compute_fingerprint(copy_path) == compute_fingerprint(svs_path) != compute_fingerprint(other_path)


@pytest.mark.parametrize("tile", [(256, 256), None])
def test_uncompressed_copy_that_ends_in_zeros_is_incomplete(tmp_path, tile):
    path = tmp_path / "slide.tif"
    tifffile.imwrite(path, make_texture((2048, 1024)), tile=tile)
    open_slide(path).close()
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(IncompleteFileError):
        open_slide(path)
