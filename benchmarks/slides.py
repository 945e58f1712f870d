"""Decoding a 15 x 10 mm, 0.5 µm/px JPEG-tiled slide to 1.6 µm/px, beside OpenSlide.

python -m benchmarks.slides OUTPUT.svs SECTION...

OUTPUT is built from the SECTION slides unless it exists. The last SECTION must have carcinoma at its centre.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from openslide import OpenSlide

from benchmarks.timing import print_metric
from frozenread import Frame, Reader, open_slide
from frozenread.frames.geometry import Box
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.resampling import resize_image, scale_shape
from tests.support.slides import write_svs

UM_PER_PX = 0.5
DOWNSAMPLE = 3.2
_BLOCK_SHAPE = (1280, 1280)
_SECTION_SIDE_UM = 3072


def build_slide(path: Path, section_paths: Sequence[Path], size_mm: tuple[float, float] = (10, 15)) -> None:
    """Write an SVS file of `size_mm` (height, width) that repeats a 3 mm square from the right of each section."""
    side_px = round(_SECTION_SIDE_UM / UM_PER_PX)
    squares = []
    for section_path in section_paths:
        with open_slide(section_path) as section:
            side = min(round(_SECTION_SIDE_UM / section.um_per_px), *section.shape)
            top, right = (section.shape[0] - side) // 2, section.shape[1]
            pixels, _ = section.read_region(Box(top, right - side, top + side, right))
        squares.append(resize_image(pixels, (side_px, side_px)))
    write_svs(path, np.hstack(squares), UM_PER_PX, tuple(round(1000 * side / UM_PER_PX) for side in size_mm))


def report_map_agreement(section_path: Path) -> None:
    """Report the Dice between the maps of a reduced read and of a full-resolution read, for several scanner scales."""
    reader = Reader()
    with open_slide(section_path) as section:
        top, left = section.shape[0] // 2, section.shape[1] // 2
        pixels, _ = section.read_region(Box(top, left, top + 1200, left + 1200))
    for um_per_px in (0.5, 0.4, 0.25):
        enlarged = resize_image(pixels, scale_shape(pixels.shape[:2], section.um_per_px / um_per_px))
        downsample = UM_PER_PX * DOWNSAMPLE / um_per_px
        with (
            tempfile.TemporaryDirectory() as directory,
            open_slide(write_svs(Path(directory, "slide.svs"), enlarged, um_per_px)) as slide,
        ):
            grid = Box.from_shape(compute_grid_shape(slide.shape, downsample))
            sources = slide, Frame(slide.read_region(Box.from_shape(slide.shape)).pixels)
            frames = [Frame(source.read_region(grid, downsample).pixels, um_per_px * downsample) for source in sources]
        actual, expected = (reader.read(frame).mask > 0 for frame in frames)
        dice = 2 * (actual & expected).sum() / (actual.sum() + expected.sum())
        print_metric(f"Dice with a full-resolution read, at {um_per_px} µm/px", 100 * dice, "%", "97 or more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("sections", type=Path, nargs="+")
    arguments = parser.parse_args()
    if not arguments.output.exists():
        build_slide(arguments.output, arguments.sections)
    cv2.setNumThreads(1)
    own_s = reference_s = 0.0
    differences = []
    with open_slide(arguments.output) as slide, OpenSlide(arguments.output) as reference:
        for block in Box.from_shape(compute_grid_shape(slide.shape, DOWNSAMPLE)).split(_BLOCK_SHAPE):
            start = time.process_time()
            pixels, _ = slide.read_region(block, DOWNSAMPLE)
            middle = time.process_time()
            full = Box(*(round(edge * DOWNSAMPLE) for edge in block))
            rgba = np.asarray(reference.read_region((full.left, full.top), 0, full.shape[::-1]))
            expected = cv2.cvtColor(resize_image(rgba, block.shape), cv2.COLOR_RGBA2RGB)
            own_s += middle - start
            reference_s += time.process_time() - middle
            differences.append(cv2.absdiff(pixels, expected).mean())
    print_metric("FrozenRead, CPU time", own_s, "s")
    print_metric("OpenSlide, CPU time", reference_s, "s")
    print_metric("OpenSlide / FrozenRead", reference_s / own_s, "×")
    print_metric("Mean absolute difference, of 255", float(np.mean(differences)), "")
    report_map_agreement(arguments.sections[-1])


if __name__ == "__main__":
    main()
