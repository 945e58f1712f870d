import numpy as np
import pytest
import tifffile
from PIL import Image

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import IncompleteFileError, load_frame, load_frames
from tests.support.images import make_chart, make_tissue


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def write_pages(path, *pages, ome=False):
    """Each page is its pixels and tifffile's options for it."""
    with tifffile.TiffWriter(path, ome=ome) as file:
        for pixels, options in pages:
            file.write(pixels, **{"photometric": "rgb", "metadata": None, **options})


def has_frames(path, *expected):
    found = [frame.pixels for frame in load_frames(path)]
    return len(found) == len(expected) and all(map(np.array_equal, found, expected, strict=False))


@pytest.mark.parametrize(
    ("options", "um_per_px"),
    [
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, 0.5),
        ({"resolution": (2e6, 2e6), "resolutionunit": "centimeter"}, None),
        ({"resolution": (2, 2), "resolutionunit": "none"}, None),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}, 0.25),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "\\u00B5m"}}, 0.25),
        ({"imagej": True, "resolution": (2000, 2000), "metadata": {"unit": "mm"}}, 0.5),
        ({"imagej": True, "resolution": (1, 1), "metadata": {"unit": "pixel"}}, None),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.46, "PhysicalSizeY": 0.46}}, 0.46),
        ({"ome": True, "metadata": {"PhysicalSizeX": 460, "PhysicalSizeXUnit": "nm"}}, 0.46),
        ({"ome": True, "metadata": {"PhysicalSizeX": 352.8, "PhysicalSizeY": 352.8}}, None),
        ({"description": "Aperio Image Library\n96x64|AppMag = 20|MPP = 0,499", "metadata": None}, 0.499),
    ],
)
def test_each_dialects_calibration_is_understood(path, options, um_per_px):
    tifffile.imwrite(path, make_chart(), **options)
    assert load_frame(path).um_per_px == um_per_px


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"PhysicalSizeX": 0.46, "PhysicalSizeY": 0.46}},
        {"description": "Aperio Image Library\n4600x3291 [42,55 96x64] (240x240)|MPP = 0.46", "metadata": None},
    ],
    ids=["OME", "Aperio"],
)
@pytest.mark.parametrize(("size", "um_per_px"), [((96, 64), 0.46), ((48, 32), None)], ids=["saved again", "resized"])
def test_a_description_from_before_a_resize_gives_no_pixel_size(path, options, size, um_per_px):
    tifffile.imwrite(path, make_chart(), **options)
    Image.fromarray(make_chart()).resize(size).save(path, description=tifffile.tiffcomment(path), dpi=(72, 72))
    assert load_frame(path).um_per_px == um_per_px


@pytest.mark.parametrize(
    ("unit", "options", "um_per_px"),
    [("micron", {}, None), ("mm", {"dpi": (600, 600)}, None), ("micron", {"resolution": 4}, 0.25)],
)
def test_imagejs_unit_counts_only_with_its_own_resolution(path, unit, options, um_per_px):
    Image.fromarray(make_chart()).save(path, description=f"ImageJ=1.54f\nunit={unit}\n", **options)
    assert load_frame(path).um_per_px == um_per_px


@pytest.mark.parametrize("channels", [3, 4])
def test_an_lzw_field_is_oriented_once_and_refused_when_its_strips_are_garbled(path, channels):
    stored = np.dstack([make_tissue(), make_tissue()])[..., :channels]
    options = {"extrasamples": ["unspecified"] * (channels - 3), "extratags": [(274, "H", 1, 3)]}
    write_pages(path, (stored, {"compression": "lzw", "predictor": True, **options}))
    assert has_frames(path, make_tissue()[::-1, ::-1])
    path.write_bytes(path.read_bytes()[:-5000] + bytes(5000))
    with pytest.raises(IncompleteFileError):
        load_frame(path)


def test_every_page_is_a_frame_in_file_order_even_one_of_half_the_size(path):
    pages = [make_chart(), make_tissue(), 255 - make_chart(), make_tissue()[:32, :48]]
    write_pages(path, *((page, {}) for page in pages))
    assert has_frames(path, *pages)
    assert [frame.name for frame in load_frames(path)] == [f"a.tif page {number}" for number in (1, 2, 3, 4)]
    with pytest.warns(UserWarning, match="several frames"):
        assert load_frame(path).name == "a.tif page 1"


@pytest.mark.parametrize("dialect", ["imagej", "ome"])
def test_a_stack_of_separate_channels_gives_a_color_frame_for_each_plane(path, dialect):
    stack = np.moveaxis([make_chart(), 255 - make_chart()], 3, 1)
    tifffile.imwrite(path, stack, photometric="minisblack", metadata={"axes": "ZCYX"}, **{dialect: True})
    assert has_frames(path, make_chart(), 255 - make_chart())


def test_each_ome_image_has_its_own_pixel_size_and_the_label_is_left_out(path):
    images = [("label image", 4.0), ("macrophages", 0.5), ("slide.svs - macro image", 9.0), ("margin", 0.25)]
    write_pages(
        path, *((make_chart(), {"metadata": {"Name": name, "PhysicalSizeX": size}}) for name, size in images), ome=True
    )
    assert [frame.um_per_px for frame in load_frames(path)] == [0.5, 0.25]


def test_pyramid_levels_and_thumbnails_are_not_frames(path):
    write_pages(
        path,
        (make_chart()[::4, ::4], {"subfiletype": 1}),
        (make_chart(), {}),
        (make_chart()[::2, ::2], {"subfiletype": 1}),
    )
    assert has_frames(path, make_chart())
    write_pages(path, (make_chart(), {"tile": (16, 16)}), (make_chart()[::2, ::2], {"tile": (16, 16)}))
    assert has_frames(path, make_chart())
    write_pages(path, (make_chart(), {"subifds": 1}), (make_chart()[::2, ::2], {}))
    assert has_frames(path, make_chart())


@pytest.mark.parametrize("description", ["Aperio Image Library\nlabel 203x101", "macro", "Label Image"])
def test_a_label_is_never_a_frame_though_it_is_larger_or_alone(path, description):
    label = (make_tissue(), {"description": description})
    write_pages(path, (make_chart(), {}), label)
    assert has_frames(path, make_chart())
    write_pages(path, label)
    with pytest.raises(FrozenReadError, match="only a slide's label"):
        load_frame(path)


def test_a_stack_cut_between_two_pages_is_incomplete(path):
    write_pages(path, (make_chart(), {}), (make_tissue(), {}))
    with tifffile.TiffFile(path) as file:
        second = file.pages[1].offset
    path.write_bytes(path.read_bytes()[:second])
    with pytest.raises(IncompleteFileError):
        next(load_frames(path))


def test_tiles_that_a_scanner_left_out_are_glass(path):
    red = make_chart()[32:, :32]
    tifffile.imwrite(path, iter([red, None]), shape=(32, 64, 3), dtype="u1", tile=(32, 32), compression="zlib")
    assert has_frames(path, np.hstack([red, np.full_like(red, 255)]))


def test_white_is_zero_files_are_not_negatives(path):
    gray = make_tissue()[..., 1]
    tifffile.imwrite(path, 255 - gray, photometric="miniswhite")
    assert has_frames(path, np.dstack([gray] * 3))


def test_spectral_data_and_endless_stacks_are_refused_with_the_cause(path):
    tifffile.imwrite(path, np.zeros((8, 8, 30), np.uint8), photometric="minisblack", planarconfig="contig")
    with pytest.raises(FrozenReadError, match="spectral"):
        load_frame(path)
    tifffile.imwrite(path, np.zeros((1001, 8, 8), np.uint8))
    with pytest.raises(FrozenReadError, match="limit of 1,000 frames"):
        load_frame(path)
