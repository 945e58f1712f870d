"""The pixels of Qt's video frames.

`QVideoFrame.toImage` goes through the graphics driver and holds Python's lock meanwhile (60 ms a frame on software
OpenGL), so the formats that cameras commonly send are converted with OpenCV.
"""

from typing import cast

import cv2
import numpy as np
from qtpy.QtGui import QImage
from qtpy.QtMultimedia import QVideoFrame, QVideoFrameFormat

from frozenread.acquisition.video import TornFrameError
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import orient_pixels
from frozenread.frames.formats.jpeg import END_OF_IMAGE, decode_jpeg
from frozenread.typing import Float32Array, UInt8Array
from frozenread.ui.widgets.qimage import convert_qimage_to_array

Format = QVideoFrameFormat.PixelFormat
LAYOUTS = {
    # For each of Y, U and V: its plane, its first byte in a row, and the bytes from one sample to the next.
    Format.Format_YUYV: ((0, 0, 2), (0, 1, 4), (0, 3, 4)),
    Format.Format_UYVY: ((0, 1, 2), (0, 0, 4), (0, 2, 4)),
    Format.Format_NV12: ((0, 0, 1), (1, 0, 2), (1, 1, 2)),
    Format.Format_NV21: ((0, 0, 1), (1, 1, 2), (1, 0, 2)),
    Format.Format_YUV420P: ((0, 0, 1), (1, 0, 1), (2, 0, 1)),
    Format.Format_YV12: ((0, 0, 1), (2, 0, 1), (1, 0, 1)),
    Format.Format_YUV422P: ((0, 0, 1), (1, 0, 1), (2, 0, 1)),
    Format.Format_IMC1: ((0, 0, 1), (2, 0, 1), (1, 0, 1)),
    Format.Format_IMC3: ((0, 0, 1), (1, 0, 1), (2, 0, 1)),
    # The high byte of each little-endian 16-bit sample.
    Format.Format_P010: ((0, 1, 2), (1, 1, 4), (1, 3, 4)),
    Format.Format_P016: ((0, 1, 2), (1, 1, 4), (1, 3, 4)),
}
RGB_OFFSETS = {
    # The byte offsets of red, green and blue, for formats without a QImage equivalent. Qt would apply their alpha.
    Format.Format_ARGB8888: [1, 2, 3],
    Format.Format_XRGB8888: [1, 2, 3],
    Format.Format_ABGR8888: [3, 2, 1],
    Format.Format_XBGR8888: [3, 2, 1],
}
FULL_HEIGHT_CHROMA = (Format.Format_YUYV, Format.Format_UYVY, Format.Format_YUV422P)
ColorSpace = QVideoFrameFormat.ColorSpace
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
"""The weights of red and blue in luma."""
LUMA_WEIGHTS = {
    ColorSpace.ColorSpace_BT601: BT601,
    ColorSpace.ColorSpace_AdobeRgb: BT601,  # Qt's name for the full-range YUV of JPEG
    ColorSpace.ColorSpace_BT709: BT709,
    ColorSpace.ColorSpace_BT2020: BT2020,
}
MAX_SD_HEIGHT = 576
"""A frame without a colour space is BT.601 up to this height and BT.709 above it, as in Qt and Media Foundation."""
MAX_ZERO_PADDING_BYTES = 64
"""A longer run of zeros at the end of an MJPEG scan is buffer space that the driver did not fill."""
ORIENTATION_BY_DEGREES = {0: 1, 90: 6, 180: 3, 270: 8}
"""The EXIF orientation of each clockwise rotation."""
UNREADABLE = "The camera's picture could not be decoded."


def convert_video_frame(frame: QVideoFrame) -> UInt8Array:
    """Return `frame` as (H, W, 3) RGB, in the colour space and orientation that its format declares.

    Raises
    ------
    TornFrameError
        If an MJPEG frame is incomplete.
    """
    pixel_format = frame.pixelFormat()
    image_format = QVideoFrameFormat.imageFormatFromPixelFormat(pixel_format)
    if (
        pixel_format not in (*LAYOUTS, *RGB_OFFSETS, Format.Format_Jpeg)
        and image_format == QImage.Format.Format_Invalid
    ):
        return convert_qimage_to_array(frame.toImage())  # applies the format's orientation
    if not frame.map(QVideoFrame.MapMode.ReadOnly):
        raise FrozenReadError(UNREADABLE)
    try:
        if pixel_format in LAYOUTS:
            pixels = _convert_yuv_frame(frame)
        elif pixel_format in RGB_OFFSETS:
            rows = _get_plane_bytes(frame, 0)[: frame.height() * frame.bytesPerLine(0)].reshape(frame.height(), -1, 4)
            pixels = np.ascontiguousarray(rows[:, : frame.width(), RGB_OFFSETS[pixel_format]])
        elif pixel_format == Format.Format_Jpeg:
            pixels = decode_mjpeg_frame(_get_plane_bytes(frame, 0).tobytes())
        else:
            pixels = convert_qimage_to_array(
                QImage(frame.bits(0), frame.width(), frame.height(), frame.bytesPerLine(0), image_format)
            )
    finally:
        frame.unmap()
    return _apply_surface_transform(pixels, frame.surfaceFormat())


def decode_mjpeg_frame(data: bytes) -> UInt8Array:
    """Decode the MJPEG buffer `data` to (H, W, 3) RGB; raise `TornFrameError` if any pixels are missing."""
    # Drivers pad the buffer with zeros, and some cameras omit the end marker.
    scan = data.rstrip(b"\0").removesuffix(END_OF_IMAGE)
    if scan.endswith(bytes(MAX_ZERO_PADDING_BYTES)):
        scan = scan.rstrip(b"\0")
    try:
        return decode_jpeg(scan + END_OF_IMAGE)
    except (OSError, SyntaxError, ValueError) as error:
        raise TornFrameError("The camera sent an incomplete MJPEG frame.") from error


def _apply_surface_transform(pixels: UInt8Array, surface: QVideoFrameFormat) -> UInt8Array:
    """Apply the scan line direction, the clockwise rotation and the mirroring of `surface`, in that order."""
    if surface.scanLineDirection() == QVideoFrameFormat.Direction.BottomToTop:
        pixels = cast(UInt8Array, cv2.flip(pixels, 0))
    pixels = orient_pixels(pixels, ORIENTATION_BY_DEGREES[surface.rotation().value])
    return cast(UInt8Array, cv2.flip(pixels, 1)) if surface.isMirrored() else pixels


def _get_plane_bytes(frame: QVideoFrame, index: int) -> UInt8Array:
    return np.frombuffer(cast(bytes, frame.bits(index)), np.uint8, frame.mappedBytes(index))


def _convert_yuv_frame(frame: QVideoFrame) -> UInt8Array:
    pixel_format, width, height = frame.pixelFormat(), frame.width(), frame.height()
    chroma = (height if pixel_format in FULL_HEIGHT_CHROMA else height // 2, width // 2)
    channels = []
    for (plane, first, step), (rows, columns) in zip(
        LAYOUTS[pixel_format], ((height, width), chroma, chroma), strict=True
    ):
        stride = frame.bytesPerLine(plane)
        samples = _get_plane_bytes(frame, plane)[: rows * stride].reshape(rows, stride)[:, first::step][:, :columns]
        channels.append(cv2.resize(samples, (width, height)))
    return cast(UInt8Array, cv2.transform(cv2.merge(channels), _compute_yuv_matrix(frame.surfaceFormat())))


def _compute_yuv_matrix(surface: QVideoFrameFormat) -> Float32Array:
    """Return the (3, 4) YUV-to-RGB matrix of ITU-R BT.601, BT.709 or BT.2020, for full or studio range."""
    red, blue = LUMA_WEIGHTS.get(surface.colorSpace(), BT709 if surface.frameHeight() > MAX_SD_HEIGHT else BT601)
    green = 1 - red - blue
    from_v, from_u = 2 * (1 - red), 2 * (1 - blue)
    matrix = np.array([[1, 0, from_v], [1, -from_u * blue / green, -from_v * red / green], [1, from_u, 0]])
    is_full_range = surface.colorRange() == QVideoFrameFormat.ColorRange.ColorRange_Full
    is_full_range = is_full_range or surface.colorSpace() == ColorSpace.ColorSpace_AdobeRgb
    if not is_full_range:
        matrix *= (255 / 219, 255 / 224, 255 / 224)
    return np.column_stack([matrix, -matrix @ (0 if is_full_range else 16, 128, 128)]).astype(np.float32)
