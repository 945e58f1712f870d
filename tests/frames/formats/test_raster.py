import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import IncompleteFileError, load_frame
from tests.support.images import compute_mean_difference, make_chart, make_tissue

SUFFIXES = ["png", "jpg", "bmp", "tif"]


def save_image(tmp_path, suffix, pixels=None, **options):
    path = tmp_path / f"field.{suffix}"
    Image.fromarray(make_tissue() if pixels is None else pixels).save(path, **options)
    return path


def make_exif(**tags):
    block = Image.Exif()
    block.update({ExifTags.Base[name]: value for name, value in tags.items()})
    return block


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_pixel_size_comes_from_the_file_unless_the_user_gives_one(tmp_path, suffix):
    path = save_image(tmp_path, suffix, dpi=(50_800, 50_800))
    assert load_frame(path).um_per_px == 0.5
    assert load_frame(path, um_per_px=0.25).um_per_px == 0.25
    with pytest.raises(FrozenReadError, match="positive number"):
        load_frame(path, um_per_px=0)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dpi", [(1, 1), (72, 72), (96, 96), (300, 300), (2400, 2400), (50_800, 25_400)], ids=str)
def test_print_resolutions_and_oblong_pixels_give_no_pixel_size(tmp_path, suffix, dpi):
    assert load_frame(save_image(tmp_path, suffix, dpi=dpi)).um_per_px is None


def test_a_size_in_exif_is_found_behind_72_dpi(tmp_path):
    tags = make_exif(XResolution=40_000, YResolution=40_000, ResolutionUnit=3)
    assert load_frame(save_image(tmp_path, "jpg", dpi=(72, 72), exif=tags)).um_per_px == 0.25


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_frames_are_oriented_as_by_pillow(tmp_path, suffix, orientation):
    path = save_image(tmp_path, suffix, exif=make_exif(Orientation=orientation))
    with path.open("rb") as file:
        assert (
            compute_mean_difference(load_frame(path).pixels, np.asarray(ImageOps.exif_transpose(Image.open(file))))
            < 0.5
        )


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_damaged_metadata_is_ignored(tmp_path, suffix):
    path = save_image(tmp_path, suffix, exif=b"Exif\0\0nonsense", icc_profile=b"nonsense" * 30, quality=95)
    assert compute_mean_difference(load_frame(path).pixels, make_tissue()) < 3


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_wide_gamut_copy_comes_back_to_srgb_and_an_srgb_copy_is_untouched(tmp_path, suffix):
    srgb, adobe = imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("adobergb")
    wide = imagecodecs.cms_transform(make_tissue(), srgb, adobe, colorspace="rgb", outcolorspace="rgb")
    assert compute_mean_difference(wide, make_tissue()) > 2
    assert (
        compute_mean_difference(load_frame(save_image(tmp_path, suffix, wide, icc_profile=adobe)).pixels, make_tissue())
        < 0.5
    )
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert np.array_equal(load_frame(save_image(tmp_path, suffix, icc_profile=profile)).pixels, make_tissue())


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
@pytest.mark.parametrize("mode", ["1", "L"])
def test_gray_files_give_three_equal_channels(tmp_path, suffix, mode):
    gray = Image.fromarray(make_tissue()).convert(mode)
    assert np.array_equal(load_frame(save_image(tmp_path, suffix, np.asarray(gray))).pixels, gray.convert("RGB"))


@pytest.mark.parametrize("premultiplied", [False, True])
def test_the_transparent_corner_of_a_stitched_field_is_glass(tmp_path, premultiplied):
    rgba, expected = np.dstack([make_chart(), np.full((64, 96), 255, np.uint8)]), make_chart()
    rgba[40:, :30], expected[40:, :30] = 0, 255
    path = save_image(tmp_path, "png", rgba)
    if premultiplied:
        tifffile.imwrite(path, rgba, photometric="rgb", extrasamples=["assocalpha"])
    assert np.array_equal(load_frame(path).pixels, expected)


def test_a_jpeg_that_lost_its_middle_is_refused_rather_than_painted_gray(tmp_path):
    path = save_image(tmp_path, "jpg")
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + data[-2:])
    with pytest.raises(IncompleteFileError):
        load_frame(path)


def test_a_jpeg_with_a_webcams_padding_opens_only_when_whole(tmp_path):
    path = save_image(tmp_path, "jpg")
    expected, padded = load_frame(path).pixels, path.read_bytes().replace(b"\xff\xda", b"\0\0\xff\xda", 1)
    path.write_bytes(padded + bytes(100))
    assert np.array_equal(load_frame(path).pixels, expected)
    path.write_bytes(padded[:-200])
    with pytest.raises(IncompleteFileError):
        load_frame(path)


@pytest.mark.parametrize("top_down", [False, True])
@pytest.mark.parametrize("width", [1385, 1386, 1387, 1388])
def test_a_bmp_of_any_row_padding_and_direction_is_exact(tmp_path, width, top_down):
    pixels = np.random.default_rng(0).integers(0, 256, (800, width, 3), np.uint8)
    path = save_image(tmp_path, "bmp", pixels)
    if top_down:
        with path.open("r+b") as file:
            file.seek(22)
            file.write((-800).to_bytes(4, "little", signed=True))
    assert np.array_equal(load_frame(path).pixels, pixels[::-1] if top_down else pixels)


def test_a_png_with_a_long_editing_history_opens(tmp_path):
    history = PngImagePlugin.PngInfo()
    history.add_itxt("XML:com.adobe.xmp", "<rdf:li/>" * 300_000, zip=True)
    assert np.array_equal(load_frame(save_image(tmp_path, "png", pnginfo=history)).pixels, make_tissue())


def test_an_animation_is_refused_rather_than_read_in_part(tmp_path):
    path = save_image(tmp_path, "png", save_all=True, append_images=[Image.fromarray(255 - make_tissue())])
    with pytest.raises(FrozenReadError, match="is an animation"):
        load_frame(path)
