"""The channels that hold red, green and blue, in a TIFF with one page for each channel."""

import re
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPageSeries

from frozenread.frames.formats.container import UnsupportedImageError

type Color = tuple[int, ...]

_DEFAULT_ORDER = [0, 1, 2]
_NAME_PATTERNS = [
    re.compile(rf"(?<![a-z])({name}|{name[0]})(?![a-z])", re.IGNORECASE) for name in ("red", "green", "blue", "alpha")
]
_OME_DEFAULT_COLOR = -1  # opaque white, as a signed 32-bit RGBA value


def find_rgb_channels(tiff: TiffFile, series: TiffPageSeries) -> list[int] | None:
    """Find the colour channels of `series` in `tiff` from their names, display colours or wavelengths.

    Returns
    -------
    list of int or None
        Indices on the C axis of red, green, blue and, if one is so named, alpha. Three channels without such metadata
        are taken in file order. None if the channels do not form a colour image.

    Raises
    ------
    UnsupportedImageError
        If three channels have other display colours, or their colours contradict their names.
    """
    channel_count = series.sizes.get("C", 1)
    if channel_count not in (3, 4):
        return None
    elements = _list_ome_channels(tiff, series)
    labels = series.coords.get("C", np.array([]))
    names = [element.get("Name", "") for element in elements] or [str(label) for label in labels]
    named = [[index for index, name in enumerate(names) if pattern.search(name)] for pattern in _NAME_PATTERNS]
    colors = [_parse_ome_color(element) for element in elements] or _list_imagej_colors(tiff)
    colors = colors if len(colors) == channel_count else []
    # A primary is more than twice as bright as either other component.
    colored = [
        [index for index, color in enumerate(colors) if color[primary] > 2 * sorted(color)[1]] for primary in range(3)
    ]
    name_order, color_order = _get_unique_indices(named[:3]), _get_unique_indices(colored)
    # Viewers assign red, green and blue by position, so colours in that order do not contradict the names.
    if name_order and color_order not in (None, name_order, _DEFAULT_ORDER):
        raise UnsupportedImageError("has channel names that contradict the channel colours; save it as an RGB TIFF")
    if order := name_order or color_order:
        return order + [index for index in named[3] if index not in order]
    if channel_count != 3:
        return None
    if any(len(set(color)) > 1 for color in colors) and len(set(colors)) > 1:
        raise UnsupportedImageError("has channels whose colours are not red, green and blue; save it as an RGB TIFF")
    if series.kind == "ome" and labels.dtype.kind == "f" and len(labels) == 3:
        return [int(index) for index in np.argsort(-labels)]  # wavelengths, of which red has the longest
    return _DEFAULT_ORDER


def _get_unique_indices(candidates: list[list[int]]) -> list[int] | None:
    """Return the single candidate for each colour, or None unless each has exactly one and they all differ."""
    indices = [matches[0] for matches in candidates if len(matches) == 1]
    return indices if len(set(indices)) == len(candidates) else None


def _list_ome_channels(tiff: TiffFile, series: TiffPageSeries) -> list[ElementTree.Element]:
    """Return the Channel elements of `series`, whose Color attribute tifffile does not report."""
    if series.kind != "ome":
        return []
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")
    if len(images) == len(tiff.series):
        images = [images[tiff.series.index(series)]]
    matching_images = [image for image in images if image.get("Name", "") == series.name] or images
    channels = matching_images[0].findall("{*}Pixels/{*}Channel")
    return channels if len(channels) == series.sizes["C"] else []


def _parse_ome_color(channel: ElementTree.Element) -> Color:
    return tuple((int(channel.get("Color", _OME_DEFAULT_COLOR)) & 0xFFFFFFFF).to_bytes(4)[:3])


def _list_imagej_colors(tiff: TiffFile) -> list[Color]:
    """Return the colour of the brightest entry in each channel's (3, 256) lookup table."""
    return [
        tuple(table[:, -1].tolist()) for table in np.reshape((tiff.imagej_metadata or {}).get("LUTs", []), (-1, 3, 256))
    ]
