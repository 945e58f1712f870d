"""Selection of the tissue pages in TIFF files and their dialects (OME, ImageJ, Aperio SVS)."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
from tifffile import TIFF, TiffFile, TiffPage, TiffPageSeries

from frozenread.frames.formats.container import (
    EXPORT_REGION_HINT,
    LABEL_ONLY_MESSAGE,
    ImageEntry,
    ProgressReader,
    UnsupportedImageError,
    check_count,
    check_size,
)
from frozenread.frames.formats.thumbnails import remove_thumbnails
from frozenread.frames.formats.tiff.channels import find_rgb_channels
from frozenread.frames.formats.tiff.pages import check_page, decode_pages
from frozenread.frames.formats.tiff.scale import read_pixel_size
from frozenread.frames.pixel_size import is_scale_confirmed

# Names that scanners and Bio-Formats give to associated images: "Macro", "label 387x463", "slide.svs - label image". A
# field name that only contains such a word does not match.
_ASSOCIATED_IMAGE_NAME = re.compile(
    r"(^|\[| - )(slide ?)?(label|macro|overview|thumbnail|preview|map|probability)([ _]image)?( \d+x\d+)?\]?\s*$",
    re.IGNORECASE | re.MULTILINE,
)


def list_images(source: ProgressReader) -> list[ImageEntry]:
    """Return the tissue images of the TIFF file `source`, in file order."""
    # tifffile logs the name that it is given, and would follow OME's links to other files.
    tiff = TiffFile(source, name="frame.tif", offset=0, _multifile=False)
    check_size((tiff.pages.first.imagelength, tiff.pages.first.imagewidth))
    if tiff.is_scn:
        raise UnsupportedImageError(
            f"is a Leica slide, whose overview cannot be told from its tissue; {EXPORT_REGION_HINT}"
        )
    check_chain(tiff, source)
    frames = [(series, pages) for series in list_tissue_series(tiff) for pages in list_frame_pages(tiff, series)]
    for _, pages in frames:
        for page in pages:
            check_page(page, source.size)
    if not frames:
        raise UnsupportedImageError(LABEL_ONLY_MESSAGE)
    check_count(len(frames))
    frames.sort(key=lambda frame: frame[1][0].treeindex)
    return remove_thumbnails([_describe_frame(tiff, series, pages, source) for series, pages in frames])


def _describe_frame(
    tiff: TiffFile, series: TiffPageSeries, pages: list[TiffPage], source: ProgressReader
) -> ImageEntry:
    um_per_px = read_pixel_size(tiff, series, pages[0])
    decode = partial(decode_pages, source, pages, series.attrs.get("bitspersample"))  # OME's SignificantBits
    return ImageEntry(
        decode, pages[0].imagelength * pages[0].imagewidth, um_per_px, is_scale_confirmed(um_per_px, pages[0].software)
    )


def check_chain(tiff: TiffFile, source: ProgressReader) -> None:
    """Raise EOFError if the page chain or the description of `tiff`, which is open as `source`, is truncated.

    tifffile treats a link to a missing page as the end of the chain.
    """
    check_count(len(tiff.pages) // 4)  # before any series is built; a frame may take a page for each channel
    source.seek(cast(int, tiff.pages.next_page_offset))
    if any(struct.unpack(tiff.tiff.offsetformat, source.read(tiff.tiff.offsetsize))):
        raise EOFError("pages are missing")
    # OME's description is written last. Without it, channels would be read as frames and a label as tissue.
    if "ImageDescription" not in tiff.pages.first.tags and _has_description_tag(tiff, source):
        raise EOFError("the description is missing")


def _has_description_tag(tiff: TiffFile, source: ProgressReader) -> bool:
    """Search the raw tag list, because tifffile drops a tag whose value lies past the end of the file."""
    layout = tiff.tiff
    source.seek(tiff.pages.first.offset)
    (count,) = struct.unpack(layout.tagnoformat, source.read(layout.tagnosize))
    codes = (struct.unpack_from(f"{layout.byteorder}H", source.read(layout.tagsize))[0] for _ in range(count))
    return TIFF.TAGS["ImageDescription"] in codes


def list_tissue_series(tiff: TiffFile) -> Iterator[TiffPageSeries]:
    """Yield the series of `tiff` that show tissue at full resolution."""
    for series in tiff.series:
        # tifffile treats any half-size page as a pyramid level, although it may be another field.
        smaller = [level for level in series.levels[1:] if level.kind in ("generic", "shaped")]
        levels = [series, *(level for level in smaller if not level.keyframe.is_tiled)]
        yield from (level for level in levels if not _ASSOCIATED_IMAGE_NAME.search(level.name))


def _is_associated_image(page: TiffPage, is_level: bool) -> bool:
    """Return True if `page` is a label or macro image, or a thumbnail or mask of another page."""
    derived = page.is_subifd or ((page.is_reduced or page.is_mask) and len(page.parent.pages) > 1)
    is_philips_associated = page.parent.is_philips and page.description.startswith(("Macro", "Label"))
    return (derived and not is_level) or is_philips_associated or bool(_ASSOCIATED_IMAGE_NAME.search(page.description))


def list_frame_pages(tiff: TiffFile, series: TiffPageSeries, *, is_level: bool = False) -> Iterator[list[TiffPage]]:
    """Yield, for each frame in `series` of `tiff`, its page or its red, green and blue pages.

    Reduced-resolution pages are included only if `is_level` is set.
    """
    if len(series) * series.keyframe.size < series.size or any(page is None for page in series):
        raise EOFError("planes are missing")
    pages = [page.aspage() for page in series if page is not None]
    order = np.arange(len(pages))[:, None]
    if series.keyframe.samplesperpixel == 1 and series.axes.endswith("YX") and (rgb := find_rgb_channels(tiff, series)):
        order = np.moveaxis(order.reshape(series.shape[:-2]), series.axes.index("C"), -1)
        order = order[..., rgb].reshape(-1, len(rgb))
    for indices in order:
        frame = [pages[index] for index in indices]
        if not _is_associated_image(frame[0], is_level):
            yield frame
