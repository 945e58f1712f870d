"""The pixel size of a TIFF page, from vendor metadata or the standard resolution tags."""

import re
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from frozenread.frames.pixel_size import convert_resolution, convert_spacing

_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm", RESUNIT.MICROMETER: "µm"}
_PHILIPS_SPACING = "Attribute[@Name='DICOM_PIXEL_SPACING']"


def read_pixel_size(tiff: TiffFile, series: TiffPageSeries, page: TiffPage) -> float | None:
    """Return the pixel size in µm of `page`, in `series` of `tiff`, or None if it has no plausible one."""
    if "|MPP" in page.description:
        vendor_um_per_px = _read_aperio_size(page)
    elif page.is_philips:
        vendor_um_per_px = _read_philips_size(page)
    elif page.is_metaseries:
        vendor_um_per_px = _read_metaseries_size(tiff)
    elif series.kind != "imagej" and series.coord_units.get("X") == "micrometer" and "X" in series.coord_scales:
        # tifffile parses OME, Olympus SIS, Hamamatsu, Akoya, Zeiss LSM and others. OME may give the X axis only.
        across = series.coord_scales["X"]
        vendor_um_per_px = convert_spacing(*(series.mpp or (across, across)), "µm")
        if series.kind == "ome":
            return vendor_um_per_px
    else:
        vendor_um_per_px = None
    return vendor_um_per_px or _read_resolution_tags(tiff, page)


def _read_aperio_size(page: TiffPage) -> float | None:
    """Return the MPP field only if it describes `page`: thumbnails, levels and resized copies inherit the slide's.

    The header is ``WxH [left,top WxH] (tile WxH) -> WxH``, where the crop, the tile size and the resize are optional.
    Earlier headers follow a semicolon.
    """
    header = re.split(r"[|;]|->", page.description)[0]
    scanned_sizes = re.findall(r"(?<![(\d])\d+x\d+", header)
    match = re.search(r"\|MPP *= *([^|]+)", page.description)
    if match is None or scanned_sizes[-1:] not in ([], [f"{page.imagewidth}x{page.imagelength}"]):
        return None
    um_per_px = match[1].replace(",", ".")
    return convert_spacing(um_per_px, um_per_px, "µm")


def _read_philips_size(page: TiffPage) -> float | None:
    """Return the spacing of the full-resolution level; tifffile reports it only for files with several levels."""
    try:
        slide = ElementTree.fromstring(page.description).find(".//DataObject[Attribute='WSI']")
    except ElementTree.ParseError:
        return None
    if slide is None:
        return None
    spacing = slide.findtext(f".//DataObject/{_PHILIPS_SPACING}") or slide.findtext(_PHILIPS_SPACING, "")
    spacing_mm = spacing.replace('"', " ").split()
    return convert_spacing(spacing_mm[1], spacing_mm[0], "mm") if len(spacing_mm) == 2 else None


def _read_metaseries_size(tiff: TiffFile) -> float | None:
    plane = (tiff.metaseries_metadata or {}).get("PlaneInfo", {})
    if not plane.get("spatial-calibration-state"):
        return None
    across, down = (plane.get(f"spatial-calibration-{axis}", 0) for axis in "xy")
    return convert_spacing(across, down, str(plane.get("spatial-calibration-units")))


def _read_resolution_tags(tiff: TiffFile, page: TiffPage) -> float | None:
    if "XResolution" not in page.tags:
        return None  # tifffile would default to one pixel per unit
    # ImageJ's unit applies only if the ResolutionUnit tag specifies none.
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "inch" if page.resolutionunit == RESUNIT.INCH else "")
    return convert_resolution(*page.resolution, _UNITS.get(page.tags.valueof("ResolutionUnit"), str(imagej_unit)))
