"""A reading as files: the mask, the overlay, the summary and the outlines."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from frozenread.atomic_io import make_directory, save_json, write_atomically
from frozenread.errors import FrozenReadError
from frozenread.frames.frame import Frame
from frozenread.frames.geometry import Point
from frozenread.labels.io.masks import write_mask, write_pyramidal_mask
from frozenread.labels.margin import CUT_OFF_MM
from frozenread.notices import RESEARCH_USE
from frozenread.reading.measuring import measure_labels
from frozenread.reading.result import Reading
from frozenread.reading.working_grid import WorkingGrid
from frozenread.rendering.overlay import draw_margin
from frozenread.rendering.patches import draw_reading
from frozenread.rendering.text import format_map_source
from frozenread.typing import Shape, UInt8Array

FORMAT_VERSION = 2
MASK, PYRAMID, OVERLAY, SUMMARY, OUTLINES = SUFFIXES = ".mask.png", ".mask.ome.tif", ".overlay.jpg", ".json", ".geojson"


class _SlideGrid(NamedTuple):
    shape: Shape
    downsample: int


def write_results(
    directory: Path,
    stem: str,
    origin: str,
    frame: Frame,
    reading: Reading,
    *,
    geojson: bool = False,
    margin: Sequence[Point] = (),
    cut_off_mm: float = CUT_OFF_MM,
    margin_path: Path | None = None,
) -> dict[str, object]:
    """Write all of a frame's result files, or none, and return the summary.

    Parameters
    ----------
    directory, stem : Path, str
        The output directory, and the preferred name of the files in it.
    origin : str
        Identifies the input. Only earlier results of the same input are replaced.
    frame, reading : Frame, Reading
        The image and its reading. For a slide, `frame` is the result of `load_working_frame`.
    geojson : bool
        Whether to write the outlines too.
    margin, cut_off_mm : sequence of (x, y), float
        A line in full-resolution pixels, which is judged against the unreviewed map and drawn on the overlay.
    margin_path : Path or None
        The file that `margin` came from, which is never replaced.
    """
    name, origin = reserve_output_name(directory, stem, origin, FORMAT_VERSION)
    outlines_path = directory / f"{name}{OUTLINES}"
    if margin_path and outlines_path.exists() and outlines_path.samefile(margin_path):
        raise FrozenReadError(f"The results would replace the margin file {margin_path.name}. Move or rename it.")
    reading, working = reading.to_full_resolution(), reading.to_working_grid()
    grid = reading.working_grid or WorkingGrid(reading.shape, reading.um_per_px, 1)
    labels, overlay = working.labels(), draw_reading(frame, working)
    result = None
    if margin:
        margin = [grid.reduce_point(point) for point in margin]
        result = measure_labels(
            labels,
            working,
            working.um_per_px,
            margin=margin,
            cut_off_mm=cut_off_mm,
            scale_confirmed=frame.scale_confirmed,
            coverage=frame.coverage,
        ).margin
        draw_margin(overlay, frame.shape, margin, result.shortest if result else None)
        if result and result.shortest:
            start, end = map(grid.enlarge_point, result.shortest)
            result = replace(result, shortest=(start, end))
    summary = {
        "format_version": FORMAT_VERSION,
        "name": name,
        "image": frame.name,
        "origin": origin,
        "synthetic": frame.synthetic,
        **reading.summary(),
        "scale_confirmed": bool(reading.um_per_px) and frame.scale_confirmed and not reading.scale_contradicted,
        "margin": result.to_summary() if result else None,
        "notice": RESEARCH_USE,
    }
    with stage_results(directory, name) as staging_directory:
        save_json(staging_directory / f"{name}{SUMMARY}", summary)
        mask, mask_um_per_px = grid.to_mask_grid(labels), reading.um_per_px and reading.um_per_px * grid.mask_downsample
        write_mask(staging_directory / f"{name}{MASK}", mask, mask_um_per_px)
        if reading.is_section or (directory / f"{name}{PYRAMID}").exists():
            write_pyramidal_mask(staging_directory / f"{name}{PYRAMID}", mask, mask_um_per_px)
        write_overlay(staging_directory / f"{name}{OVERLAY}", overlay)
        # Outlines left from an earlier reading would contradict this one.
        if geojson or outlines_path.exists():
            from frozenread.labels.io.geojson import write_geojson

            write_geojson(
                staging_directory / outlines_path.name,
                labels,
                format_map_source(reading),
                _SlideGrid(reading.shape, grid.downsample),
            )
    return summary


@contextmanager
def stage_results(output_directory: Path, name: str) -> Iterator[Path]:
    """Yield a staging directory, whose files then replace their namesakes in `output_directory` all together.

    After an error the previous files remain. They are moved out before any new file is moved in, and the summary
    leaves first and arrives last, so even a killed process leaves no mixture and no summary without its files.
    """
    temporary_directory = output_directory / f".frozenread-{os.urandom(4).hex()}"
    staging_directory, backup_directory = temporary_directory / "new", temporary_directory / "previous"
    try:
        with ExitStack() as rollback:
            staging_directory.mkdir(parents=True)
            backup_directory.mkdir()
            yield staging_directory
            new_paths = sorted(staging_directory.iterdir(), key=lambda path: path.name.endswith(SUMMARY))
            targets = [output_directory / path.name for path in new_paths]
            moves = [(path, backup_directory / path.name) for path in reversed(targets) if path.is_file()]
            for source, target in (*moves, *zip(new_paths, targets, strict=True)):
                source.replace(target)
                rollback.callback(target.replace, source)
            rollback.pop_all()
    except OSError as error:
        raise FrozenReadError(f"The results for {name} could not be saved: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def write_overlay(path: Path, image: UInt8Array) -> None:
    """Write the (H, W, 3) uint8 `image` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        Image.fromarray(image).save(temporary_path, quality=90)


def reserve_output_name(directory: Path, stem: str, origin: str, version: int) -> tuple[str, str]:
    """Return a name in `directory` that no other input's results use, and the digest of `origin`.

    The name is `stem`, with a number appended if necessary. Results of the same `origin` may be replaced unless their
    format is newer than `version`.
    """
    make_directory(directory)
    digest = hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if _is_name_available(directory, name, digest, version)), digest


def _is_name_available(directory: Path, name: str, origin: str, version: int) -> bool:
    try:
        previous_summary = json.loads((directory / f"{name}{SUMMARY}").read_bytes())
        return bool(previous_summary["origin"] == origin and previous_summary["format_version"] <= version)
    except OSError, ValueError, KeyError, TypeError:
        return not any(os.path.lexists(directory / f"{name}{ending}") for ending in SUFFIXES)
