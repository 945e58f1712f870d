"""Which images are sections, and the reduced grid on which a section is labelled and measured."""

import math

import cv2
import numpy as np

from frozenread.frames.conversion import DecodedImage
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import assemble_blocks, compute_grid_shape
from frozenread.frames.source import ImageSource
from frozenread.typing import ProgressCallback

MAX_SLIDE_FIELD_MM2 = 4.0
"""About one 10× field. A larger slide or mosaic is a section."""
MAX_CAMERA_FIELD_MM2 = 32.0
"""A 4× field through a 22 mm eyepiece. Its illumination and field stop must be judged for the frame as a whole."""
MAX_SECTION_FRAME_UM_PER_PX = 2.2
"""A coarser frame is a low-power field, whatever its area."""
MAX_UNSCALED_FIELD_PIXELS = 16_000_000
"""The size from which a slide with no pixel size is a section, and to which its working grid is reduced."""
WORKING_UM_PER_PX = 3.2
"""Half a cell of the default model, which keeps distances within 10 µm."""
MAX_WORKING_PIXELS = 40_000_000
_BLOCK_SHAPE = (512, 512)


def is_section(source: ImageSource) -> bool:
    """Return True if `source` is read in blocks as a section, and False if it is read as one field."""
    pixel_count, um_per_px = math.prod(source.shape), source.um_per_px
    if um_per_px is None:
        return not isinstance(source, Frame) and pixel_count > MAX_UNSCALED_FIELD_PIXELS
    area_mm2 = pixel_count * (um_per_px / 1000) ** 2
    if isinstance(source, Frame):
        return area_mm2 > MAX_CAMERA_FIELD_MM2 and um_per_px <= MAX_SECTION_FRAME_UM_PER_PX
    return area_mm2 > MAX_SLIDE_FIELD_MM2 or pixel_count > 4 * MAX_WORKING_PIXELS


def get_working_downsample(source: ImageSource) -> int:
    """Return the full-resolution pixels for each pixel of the working grid of `source`: 1 for a `Frame` or a field."""
    if isinstance(source, Frame) or not is_section(source):
        return 1
    max_pixels = MAX_WORKING_PIXELS if source.um_per_px else MAX_UNSCALED_FIELD_PIXELS
    by_scale = round(WORKING_UM_PER_PX / source.um_per_px) if source.um_per_px else 1
    return max(by_scale, math.ceil(math.sqrt(math.prod(source.shape) / max_pixels)))


def load_working_frame(
    source: ImageSource, downsample: int | None = None, progress: ProgressCallback | None = None
) -> Frame:
    """Return all of `source` as a frame, reduced by `downsample` or by default by `get_working_downsample`.

    `progress` is called with the completed fraction, and may raise `CancelledError`.
    """
    downsample = downsample or get_working_downsample(source)
    if isinstance(source, Frame) and downsample == 1:
        return source
    pixels, coverage = read_overview(source, downsample, progress)
    um_per_px = source.um_per_px and source.um_per_px * downsample
    return Frame(pixels, um_per_px, source.name, coverage=coverage, scale_confirmed=source.scale_confirmed)


def read_overview(source: ImageSource, downsample: float, progress: ProgressCallback | None = None) -> DecodedImage:
    """Return all of `source` at `downsample`, at least 1, calling `progress` before each block."""
    grid = Box.from_shape(compute_grid_shape(source.shape, downsample))

    def read_block(block: Box) -> DecodedImage:
        if progress:
            progress((block.top * grid.right + block.left * block.shape[0]) / (grid.bottom * grid.right))
        return source.read_region(block, downsample)

    return assemble_blocks(grid, _BLOCK_SHAPE, read_block)


def read_resampled(source: ImageSource, box: Box, downsample: float) -> DecodedImage:
    """Return ``source.read_region(box, downsample)`` for any positive `downsample`; below 1 it is upsampled bilinearly.

    Coordinates beyond the image repeat its edge, and do not count as missing coverage.
    """
    if downsample >= 1:
        inner = box & Box.from_shape(compute_grid_shape(source.shape, downsample))
        pixels, coverage = source.read_region(inner, downsample)
        padding = (inner.top - box.top, box.bottom - inner.bottom), (inner.left - box.left, box.right - inner.right)
        if inner == box:
            return DecodedImage(pixels, coverage)
        return DecodedImage(
            np.pad(pixels, (*padding, (0, 0)), "edge"), None if coverage is None else np.pad(coverage, padding, "edge")
        )
    corners = [(box.left * downsample, box.top * downsample), (box.right * downsample, box.bottom * downsample)]
    window = Box.from_points(corners, 1) & Box.from_shape(source.shape)
    pixels, coverage = source.read_region(window)
    x, y = ((start + 0.5) * downsample - 0.5 for start in (box.left, box.top))
    matrix = np.array([[downsample, 0, x - window.left], [0, downsample, y - window.top]])

    def upsample_image(image: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, box.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)

    return DecodedImage(
        upsample_image(pixels), None if coverage is None else upsample_image(coverage * np.uint8(255)) == 255
    )
