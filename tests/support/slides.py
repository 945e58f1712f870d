"""Generators of slide files, for tests and benchmarks."""

import cv2
import imagecodecs
import numpy as np
import tifffile

TILE_PX = 256
LABEL = np.full((200, 300, 3), (0, 255, 0), np.uint8)
"""Pure green, which no generated tissue contains."""


def make_texture(shape=(1100, 1500), seed=0):
    """Return a smooth random (H, W, 3) uint8 image in the colours of H&E."""
    coarse = np.random.default_rng(seed).uniform((130, 60, 130), (240, 130, 220), (shape[0] // 24, shape[1] // 24, 3))
    return cv2.resize(coarse.astype(np.uint8), shape[::-1], interpolation=cv2.INTER_CUBIC)


def write_svs(path, pixels, um_per_px=0.5, shape=None, missing_tiles=(), rgb_components=False):
    """Write a JPEG-tiled SVS file with a thumbnail, 4× and 16× levels, a label and a macro image.

    `pixels` is repeated to fill `shape`, in bounded memory. `missing_tiles` are the (row, column) indices omitted from
    full resolution. `rgb_components` stores RGB with no marker that says so, as Aperio's scanners do.
    """
    height, width = shape or pixels.shape[:2]
    header = f"Aperio Image Library v12\n{width}x{height} (256x256) JPEG/RGB Q=80"

    def encode_tiles(image, level_shape, omitted):
        for top in range(0, level_shape[0], TILE_PX):
            band = image.take(range(top, top + TILE_PX), axis=0, mode="wrap")
            for left in range(0, level_shape[1], TILE_PX):
                tile = band.take(range(left, left + TILE_PX), axis=1, mode="wrap")
                stream = imagecodecs.jpeg8_encode(tile, 80, outcolorspace="RGB" if rgb_components else None)
                if rgb_components:
                    marker_offset = stream.index(b"\xff\xee")
                    stream = stream[:marker_offset] + stream[marker_offset + 16 :]
                    for prefix in (b"\x03R\x11\x00G\x11\x00B", b"\x03R\x00G\x00B"):  # component IDs also imply RGB
                        stream = stream.replace(prefix, prefix.translate(bytes.maketrans(b"RGB", b"\0\1\2")), 1)
                yield b"" if (top // TILE_PX, left // TILE_PX) in omitted else stream

    with tifffile.TiffWriter(path) as writer:
        for factor in (1, 4, 16):
            level_shape = height // factor, width // factor
            image = cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
            scale = f"|MPP = {um_per_px}" if um_per_px else ""
            writer.write(
                encode_tiles(image, level_shape, missing_tiles if factor == 1 else ()),
                shape=(*level_shape, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"outcolorspace": "rgb"} if rgb_components else None,
                description=header + (scale if factor == 1 else f" -> {level_shape[1]}x{level_shape[0]}"),
                metadata=None,
            )
            if factor == 1:
                writer.write(pixels[::32, ::32], description=f"{header} -> thumbnail", metadata=None)
        for name, subfile_type in (("label", 1), ("macro", 9)):
            description = f"Aperio Image Library v12\n{name} 300x200"
            writer.write(LABEL, description=description, subfiletype=subfile_type, metadata=None)
    return path
