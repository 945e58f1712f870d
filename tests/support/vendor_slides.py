"""Minimal slide files in scanner vendors' formats, each at 0.5 µm/px and with a label or macro image."""

import struct

import cv2
import imagecodecs
import numpy as np
import tifffile
from pydicom import uid

from tests.support.images import make_dicom_dataset, split_into_tiles, write_slide
from tests.support.slides import LABEL

_TILED = {"tile": (256, 256), "compression": "jpeg", "compressionargs": {"level": 95}, "metadata": None}


def halve_image(pixels):
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def write_ndpi(path, pixels):
    with tifffile.TiffWriter(path) as writer:
        for image, magnification in ((pixels, 20), (halve_image(pixels), 10), (LABEL, -1)):
            tags = [(271, "s", 0, "Hamamatsu"), (65420, "I", 1, 1), (65421, "f", 1, magnification), (65424, "i", 1, 0)]
            options = _TILED | {"tile": None, "rowsperstrip": len(image), "extratags": tags}
            writer.write(image, resolution=(1000 * abs(magnification),) * 2, resolutionunit="CENTIMETER", **options)
    # NDPI's offsets to the next directory have 64 bits, and are followed by the high half of each tag's value.
    with tifffile.TiffFile(path, is_ndpi=False) as tiff:
        directories = [(page.offset, len(page.tags)) for page in tiff.pages]
    data = bytearray(path.read_bytes())
    link_offset = 4
    for offset, tag_count in directories:
        start = len(data)
        data += data[offset : offset + 2 + 12 * tag_count]
        struct.pack_into("<Q", data, link_offset, start)
        link_offset = len(data)
        data += bytes(8 + 4 * tag_count)
    path.write_bytes(data)


def write_scn(path, pixels):
    def describe_image(image, index, size_nm, offset_nm):
        size = f'sizeX="{image.shape[1]}" sizeY="{image.shape[0]}"'
        return (
            f'<image><pixels {size}><dimension {size} r="0" ifd="{index}"/></pixels>'
            f'<view sizeX="{size_nm[1]}" sizeY="{size_nm[0]}" offsetX="{offset_nm}" offsetY="{offset_nm}"/>'
            "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    description = (
        '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection sizeX="3000000" sizeY="2000000">'
        + describe_image(LABEL, 0, (2_000_000, 3_000_000), 0)
        + describe_image(pixels, 1, [500 * side for side in pixels.shape], 100_000)
        + "</collection></scn>"
    )
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        writer.write(LABEL, description=description, **_TILED)
        writer.write(pixels, resolution=(20_000, 20_000), resolutionunit="CENTIMETER", **_TILED)


def write_bif(path, pixels):
    tags = [(700, "B", None, b'<iScan Magnification="20" ScanRes="0.5"/>')]
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        writer.write(LABEL, description="Label Image", extratags=tags, metadata=None)
        writer.write(pixels, description="level=0 mag=20 quality=95", **_TILED)
        writer.write(halve_image(pixels), description="level=1 mag=10 quality=95", **_TILED)


def write_philips(path, pixels):
    spacing = '<Attribute Name="DICOM_PIXEL_SPACING">"{0}" "{0}"</Attribute>'
    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing.format(mm)}</DataObject>' for mm in (0.0005, 0.001)
    )
    description = (
        '<DataObject ObjectType="DPUfsImport"><Attribute Name="PIM_DP_SCANNED_IMAGES"><Array>'
        '<DataObject ObjectType="DPScannedImage"><Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>'
        f'{spacing.format(0.0005)}<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array>'
        "</Attribute></DataObject></Array></Attribute></DataObject>"
    )
    with tifffile.TiffWriter(path) as writer:
        writer.write(pixels, description=description, software="Philips DP v1.0", **_TILED)
        writer.write(halve_image(pixels), subfiletype=1, **_TILED)
        writer.write(LABEL, description="Label", subfiletype=1, metadata=None)


def write_dicom_series(path, pixels):
    series_uid = uid.generate_uid()
    for image, flavour, each in ((pixels, "VOLUME", path), (LABEL, "LABEL", path.with_name("label.dcm"))):
        write_slide(
            each,
            image,
            list(split_into_tiles(image, 256).values()),
            SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
            SeriesInstanceUID=series_uid,
            ImageType=["ORIGINAL", "PRIMARY", flavour, "NONE"],
            DimensionOrganizationType="TILED_FULL",
            OpticalPathSequence=[make_dicom_dataset(OpticalPathIdentifier="1")],
        )


def write_mrxs(path, pixels):
    """Write a single-level slide with no position table; `pixels` must be a whole number of 256 px tiles."""
    cv2.imencode(".jpg", LABEL)[1].tofile(path)
    directory = path.with_suffix("")
    directory.mkdir()
    streams = [imagecodecs.jpeg8_encode(tile, 95) for tile in split_into_tiles(pixels, 256).values()]
    (directory / "Data0000.dat").write_bytes(b"".join(streams))
    offsets = np.cumsum([0, *map(len, streams)])
    records = [value for index, stream in enumerate(streams) for value in (index, offsets[index], len(stream), 0)]
    # After the 8-byte header: the two root pointers, the level's pointer, an empty first page, and the data page.
    values = [16, 0, 20, 0, 28, len(streams), 0, *records]
    (directory / "Index.dat").write_bytes(b"01.02abc" + struct.pack(f"<{len(values)}i", *values))
    sections = {
        "GENERAL": f"SLIDE_ID=abc IMAGENUMBER_X={pixels.shape[1] // 256} IMAGENUMBER_Y={pixels.shape[0] // 256} "
        "OBJECTIVE_MAGNIFICATION=20 CameraImageDivisionsPerSide=1",
        "HIERARCHICAL": "HIER_COUNT=1 NONHIER_COUNT=0 INDEXFILE=Index.dat HIER_0_COUNT=1 HIER_0_VAL_0_SECTION=LEVEL",
        "DATAFILE": "FILE_COUNT=1 FILE_0=Data0000.dat",
        "LEVEL": "OVERLAP_X=0 OVERLAP_Y=0 MICROMETER_PER_PIXEL_X=0.5 MICROMETER_PER_PIXEL_Y=0.5 IMAGE_FORMAT=JPEG "
        "IMAGE_FILL_COLOR_BGR=0 DIGITIZER_WIDTH=256 DIGITIZER_HEIGHT=256 IMAGE_CONCAT_FACTOR=0",
    }
    text = "".join(f"[{name}]\n" + "\n".join(keys.split()) + "\n" for name, keys in sections.items())
    (directory / "Slidedat.ini").write_text(text.replace("INDEXFILE", "HIER_0_NAME=Slide zoom level\nINDEXFILE"))


def write_czi(path, pixels, subblocks=None):
    """Write uncompressed BGR `subblocks`, each (pixels, top, left, downsample, channel), or else `pixels`."""

    def pack_segment(name, payload):
        return struct.pack("<16sqq", name, len(payload), len(payload)) + payload

    subblocks = subblocks or [(tile, top, left, 1, 0) for (top, left), tile in split_into_tiles(pixels, 256).items()]
    body, entries = b"", []
    for index, (image, top, left, downsample, channel) in enumerate(subblocks):
        height, width = image.shape[:2]
        entry = struct.pack("<2siqiiB5xi", b"DV", 3, 544 + len(body), 0, 0, downsample > 1, 4)
        for name, start, size, stored_size in (
            (b"X", left - 9000, width * downsample, width),
            (b"Y", top + 700, height * downsample, height),
            (b"C", channel, 1, 1),
            (b"M", index, 1, 1),
        ):
            entry += struct.pack("<4siifi", name, start, size, 0, stored_size)
        entries.append(entry)
        header = (struct.pack("<iiq", 0, 0, image.size) + entry).ljust(256, b"\0")
        body += pack_segment(b"ZISRAWSUBBLOCK", header + image[..., ::-1].tobytes())
    distances = "".join(f'<Distance Id="{axis}"><Value>5e-7</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{distances}</Items></Scaling></Metadata></ImageDocument>".encode()
    metadata = pack_segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    directory = pack_segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    header = struct.pack("<ii44xqq444x", 1, 0, 544 + len(body) + len(metadata), 544 + len(body))
    path.write_bytes(pack_segment(b"ZISRAWFILE", header) + body + metadata + directory)
