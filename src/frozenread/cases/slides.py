"""The link from a case image to its slide file.

A slide is stored, labelled and measured on its working grid, a reduced copy that the store keeps like a field's pixels.
The file is needed only to read the slide and to display more detail.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from frozenread.cases.pixels import PixelCache
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import IncompleteFileError
from frozenread.frames.formats.slides.reader import Slide, compute_fingerprint, open_slide
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Box
from frozenread.reading.section.grid import get_working_downsample, load_working_frame
from frozenread.typing import ProgressCallback, Shape, UInt8Array

MISSING_SLIDE_MESSAGE = (
    "The slide's file has been moved or changed. Its overview, map and labels are kept. "
    "Choose File > Locate the slide to zoom in or read it again."
)
MAX_CLOSE_UP_PX = 2048


class MissingSlideError(FrozenReadError):
    """The slide's file is not at its recorded path, or has other content."""


@dataclass(frozen=True)
class SlideReference:
    """The identity and location of a slide file.

    Attributes
    ----------
    path : Path
        Absolute. It may identify a patient, so it must not be logged or exported.
    fingerprint : str
        The file's `compute_fingerprint`.
    shape : (int, int)
        Height and width at full resolution.
    downsample : int
        Full-resolution pixels for each pixel of the working grid. Both grids have their origin at the top-left corner.
    """

    path: Path
    fingerprint: str
    shape: Shape
    downsample: int

    @classmethod
    def from_file(cls, path: Path, um_per_px: float | None = None) -> SlideReference:
        """Identify the slide at `path`, and choose its working grid for `um_per_px` or else the file's pixel size."""
        fingerprint = compute_fingerprint(path)
        with open_slide(path, um_per_px) as slide:
            return cls(path.absolute(), fingerprint, slide.shape, get_working_downsample(slide))

    def verify_file(self) -> None:
        """Raise `MissingSlideError` unless the file at `path` has `fingerprint`."""
        try:
            is_same = compute_fingerprint(self.path) == self.fingerprint
        except FrozenReadError, OSError:
            is_same = False
        if not is_same:
            raise MissingSlideError(MISSING_SLIDE_MESSAGE)

    def open_slide(self, um_per_px: float | None = None) -> Slide:
        """Verify and open the file, with `um_per_px` in place of its full-resolution pixel size if given."""
        self.verify_file()
        return open_slide(self.path, um_per_px)

    def relocate(self, path: Path) -> SlideReference:
        """Return this reference with `path`, or raise if that file is another slide. It reads the file."""
        if compute_fingerprint(path) != self.fingerprint:
            raise FrozenReadError(f"{path.name} is not this slide: its content differs from the file that was opened.")
        return replace(self, path=path.absolute())


def load_slide(
    path: Path, um_per_px: float | None = None, progress: ProgressCallback | None = None
) -> tuple[Frame, SlideReference]:
    """Return the working frame of the slide at `path`, and the reference to its file.

    `um_per_px` overrides the full-resolution pixel size. `progress` receives the completed fraction.
    """
    reference = SlideReference.from_file(path, um_per_px)
    with open_slide(path, um_per_px) as slide:
        frame = load_working_frame(slide, reference.downsample, progress)
    if compute_fingerprint(path) != reference.fingerprint:
        raise IncompleteFileError(f"{path.name} is still being written. Open it when that has finished.")
    return frame, reference


def read_close_up(pixels: PixelCache, slide: SlideReference | None, box: Box) -> UInt8Array:
    """Return an image of `box` in the finest available detail, up to `MAX_CLOSE_UP_PX` a side.

    Parameters
    ----------
    pixels : PixelCache
        The stored pixels, which are used for a field and for a slide whose file is unavailable.
    slide : SlideReference or None
        None for a field.
    box : Box
        A non-empty area within the working grid.

    Returns
    -------
    (k * box height, k * box width, 3) uint8 array
        RGB pixels that span `box` exactly, for an integer k of 1 or more.
    """
    if slide and (factor := min(slide.downsample, MAX_CLOSE_UP_PX // max(box.shape))) > 1:
        try:
            with slide.open_slide() as source:
                return source.read_region(box.scale(factor), slide.downsample / factor).pixels
        except MissingSlideError, IncompleteFileError:
            pass
    return pixels.get_pixels()[box.slices].copy()
