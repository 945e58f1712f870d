"""Stitching of image files and videos, and saving of the fragments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import cv2

from frozenread.acquisition import video
from frozenread.acquisition.stitching.mosaic import Mosaic
from frozenread.errors import FrozenReadError
from frozenread.frames.formats.loader import is_image_file, load_frames
from frozenread.frames.formats.ome_writer import OME_SUFFIXES, write_ome_tiff
from frozenread.frames.frame import Frame
from frozenread.typing import ProgressCallback, UInt8Array

_MAX_PHOTOGRAPH_COUNT = 100
"""Up to this many files are all kept as keyframes. More are taken as the frames of a sweep, which are redundant."""
_MIN_DECODED_FRACTION = 0.9
"""A container's frame count is an estimate, but a video that ends before this fraction of it is damaged."""


class FrameOrigin(NamedTuple):
    """The file that a frame came from, and its index among that file's frames."""

    path: Path
    frame_index: int


class _InputFrame(NamedTuple):
    frame: Frame
    timestamp: float | None = None
    """In frame intervals."""
    fraction: float = 1.0
    """Of the file, up to and including this frame."""


def is_video_file(path: Path) -> bool:
    return path.suffix.lower() in video.SUFFIXES and not path.name.startswith(".")


def get_fragment_path(output_path: Path, index: int) -> Path:
    """Return `output_path` for fragment 0, and ``NAME.fragment-INDEX.ome.tif`` beside it for the others."""
    stem, suffix = _split_name(output_path)
    return output_path.with_name(f"{stem}.fragment-{index}{suffix}") if index else output_path


def is_output_file(path: Path, output_path: Path) -> bool:
    """Return True if `path` is `output_path` or has the name of one of its fragments."""
    stem, suffix = map(re.escape, _split_name(output_path))
    is_beside = path.parent.resolve() == output_path.parent.resolve()
    return is_beside and re.fullmatch(rf"{stem}(\.fragment-\d+)?{suffix}", path.name) is not None


def list_input_files(inputs: Sequence[Path], output_path: Path, blank_path: Path | None = None) -> list[Path]:
    """Expand each directory of `inputs` to its images and videos in natural order.

    A directory's listing omits `blank_path` and the files of an earlier run with the same `output_path`.
    """
    files = []
    for path in inputs:
        if path.is_dir():
            entries = [
                entry
                for entry in path.iterdir()
                if (is_image_file(entry) or is_video_file(entry))
                and not is_output_file(entry, output_path)
                and not (blank_path and entry.resolve() == blank_path.resolve())
            ]
            if not entries:
                raise FrozenReadError(f"The directory {path.name or path} contains no images or videos.")
            files += sorted(entries, key=_get_natural_key)
        elif not path.exists():
            raise FrozenReadError(f"{path.name} was not found.")
        elif is_output_file(path, output_path):
            raise FrozenReadError(f"{path.name} is an input and would be overwritten; choose another output name.")
        else:
            files.append(path)
    return files


def add_files(
    mosaic: Mosaic, files: Sequence[Path], um_per_px: float | None = None, progress: ProgressCallback | None = None
) -> list[FrameOrigin]:
    """Add every frame of `files` to `mosaic`, optimise it, and return the frames' origins in order.

    `um_per_px` overrides the pixel size of the images, and is that of the first tissue in a video. `progress`
    receives the completed fraction, 0 to 1.
    """
    origins = []
    for file_index, path in enumerate(files):
        is_video = is_video_file(path)
        frames = _decode_video(path) if is_video else map(_InputFrame, load_frames(path, um_per_px))
        needs_pixel_size = is_video
        for frame_index, (frame, timestamp, fraction) in enumerate(frames):
            keep = not is_video and len(files) <= _MAX_PHOTOGRAPH_COUNT
            mosaic.add_frame(replace(frame, um_per_px=um_per_px) if needs_pixel_size else frame, timestamp, keep=keep)
            needs_pixel_size = needs_pixel_size and mosaic.get_placement(mosaic.frame_count - 1) is None
            origins.append(FrameOrigin(path, frame_index))
            if progress:
                progress((file_index + fraction) / len(files))
    mosaic.optimize()
    if not mosaic.get_fragments():
        raise FrozenReadError("No frame shows enough tissue to stitch: each is blank, dark or out of focus.")
    return origins


def save_fragments(mosaic: Mosaic, output_path: Path, progress: ProgressCallback | None = None) -> list[Path]:
    """Write each fragment of `mosaic` to `get_fragment_path`, and return the paths, the largest fragment first.

    Fragment files of an earlier run with the same `output_path` are replaced or removed, since they would otherwise
    pass for part of this section.
    """
    paths = []
    for index, fragment in enumerate(mosaic.get_fragments()):
        paths.append(get_fragment_path(output_path, index))
        write_ome_tiff(paths[-1], fragment, None if index else progress)
    stale_index = len(paths)
    while (stale_path := get_fragment_path(output_path, stale_index)).is_file():
        stale_path.unlink()
        stale_index += 1
    return paths


def _split_name(output_path: Path) -> tuple[str, str]:
    name = output_path.name
    for suffix in OME_SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)], name[-len(suffix) :]
    return output_path.stem, output_path.suffix


def _get_natural_key(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name.casefold()))]


def _decode_video(path: Path) -> Iterator[_InputFrame]:
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        declared_count, frame_rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        count, fraction = 0, 0.0
        while (result := capture.read())[0]:
            count += 1
            # A recording with dropped frames has fewer frames than it declares, but lasts as long.
            timestamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * frame_rate
            fraction = min(1.0, max(count, timestamp + 1) / max(1.0, declared_count))
            pixels = cast(UInt8Array, cv2.cvtColor(result[1], cv2.COLOR_BGR2RGB))
            yield _InputFrame(Frame(pixels, name=path.name), timestamp, fraction)
    finally:
        capture.release()
    if not count:
        raise FrozenReadError(f"{path.name} is not a video that can be decoded.")
    if fraction < _MIN_DECODED_FRACTION:
        raise FrozenReadError(
            f"{path.name} is incomplete or damaged: only {fraction:.0%} of it decodes. Copy it again."
        )
