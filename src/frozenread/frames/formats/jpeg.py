"""Decoding of JPEG and JPEG 2000 streams from files, tiles and camera frames."""

import io
import re
from typing import cast

import imagecodecs
import numpy as np
import simplejpeg
from PIL import JpegImagePlugin

from frozenread.typing import UInt8Array

END_OF_IMAGE = b"\xff\xd9"
# libjpeg warnings that indicate lost pixels. Most decoders continue and fill the rest of the frame with grey.
_JPEG_DAMAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE)
# The Huffman decoder reads a few bytes beyond the last block.
_LOOKAHEAD_BYTES = 16

# JPEG 2000 markers, and offsets from them (ITU-T T.800, A.5.1 and A.6.1).
_START_OF_CODESTREAM = b"\xff\x4f\xff\x51"
_PRECISION_OFFSET = 42
_CODING_STYLE_MARKER = b"\xff\x52"
_COMPONENT_TRANSFORM_OFFSET = 8


def decode_jpeg(data: bytes | bytearray, *, cmyk: bool = False) -> UInt8Array:
    """Decode a JPEG stream to (H, W, 3) RGB, or to (H, W, 4) ink values if `cmyk` is set.

    Raises
    ------
    ValueError, OSError or SyntaxError
        If `data` is not JPEG, or any of its pixels are missing.
    """
    try:
        values = cast(UInt8Array, simplejpeg.decode_jpeg(data, "CMYK" if cmyk else "RGB", strict=True))
    except ValueError as error:
        if _JPEG_DAMAGE.search(str(error)):
            raise
        return _decode_nonconforming_jpeg(data, "CMYK" if cmyk else "RGB")
    return np.invert(values, out=values) if cmyk else values  # Adobe's convention: 255 is no ink


def _decode_nonconforming_jpeg(data: bytes | bytearray, mode: str) -> UInt8Array:
    """Decode a stream with a harmless defect, such as the padding that webcams leave between segments."""
    stream = io.BytesIO(data)
    image = JpegImagePlugin.JpegImageFile(stream)
    end_offset = data.find(END_OF_IMAGE, stream.tell())
    if end_offset > 0 and not image.info.get("progressive"):
        # libjpeg fills a short scan with grey when it meets this marker. Without it, Pillow reports the truncation.
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data[:end_offset] + bytes(_LOOKAHEAD_BYTES)))
    return np.array(image if image.mode == mode else image.convert(mode))


def read_jpeg2000_bit_depth(data: bytes | bytearray) -> int:
    """Return the precision in bits of the first component of `data`, a JPEG 2000 file or codestream."""
    return (data[data.index(_START_OF_CODESTREAM) + _PRECISION_OFFSET] & 0x7F) + 1


def is_jpeg2000_untransformed(data: bytes) -> bool:
    """Return True if decoding `data` applies no colour transform, so that stored YCbCr components stay YCbCr."""
    coding_style_offset = data.index(_CODING_STYLE_MARKER, data.index(_START_OF_CODESTREAM) + _PRECISION_OFFSET)
    if data[coding_style_offset + _COMPONENT_TRANSFORM_OFFSET]:
        return False
    # imagecodecs also converts subsampled components, and those that a JP2 header declares as YCbCr.
    return np.array_equal(imagecodecs.jpeg2k_decode(data), imagecodecs.jpeg2k_decode(data, keepcolorspace=True))
