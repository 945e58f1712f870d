"""`frozenread read`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frozenread.cli.options import Device, Json, ModelDirectory, PixelSize, validate_positive
from frozenread.cli.output import print_table, show_progress_bar
from frozenread.errors import FrozenReadError
from frozenread.notices import format_estimated_scale

if TYPE_CHECKING:
    from frozenread.frames.source import ImageSource

_UNCONFIRMED_SCALE = "The pixel size is not confirmed: check it, and give it with --um-per-px."


def read(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="Pictures, slides or folders.", readable=False)],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    um_per_px: PixelSize = None,
    model: ModelDirectory = None,
    device: Device = "auto",
    geojson: Annotated[bool, typer.Option("--geojson", help="Also write outlines for QuPath.")] = False,
    margin: Annotated[
        Path | None,
        typer.Option(metavar="FILE.geojson", readable=False, help="A margin line, in each image's pixels, to judge."),
    ] = None,
    cut_off_mm: Annotated[
        float | None,
        typer.Option(callback=validate_positive, help="The least distance of a clear margin; 1 by default."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Read fields or slides, and write a mask, an overlay and a summary for each.

    With no pixel size here or in the file, it is estimated from the tissue, and nothing is given in mm.
    """
    from frozenread.exports.results import write_results
    from frozenread.labels.io.margin_file import load_margin
    from frozenread.labels.margin import CUT_OFF_MM, validate_margin
    from frozenread.reading.reader import Reader
    from frozenread.reading.section.grid import load_working_frame

    if cut_off_mm and not margin:
        raise typer.BadParameter("needs --margin", param_hint="--cut-off-mm")
    points = load_margin(margin) if margin else ()
    reader = Reader(model, device)
    summaries, failed = [], False
    for path in dict.fromkeys(file for image in images for file in _list_image_files(image)):
        try:
            if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where access is denied)
                raise FrozenReadError(f"{path} holds no pictures that can be opened.")
            for source in _open_sources(path, um_per_px):
                page = source.name.removeprefix(path.name).replace(" ", "-")
                if points:
                    try:
                        validate_margin(points, source.shape)
                    except FrozenReadError as error:
                        raise FrozenReadError(f"{source.name}: {error}") from None
                with show_progress_bar("Reading") as progress:
                    reading = reader.read(source, progress)
                origin = f"{path.resolve()}{page}"
                summary = write_results(
                    out,
                    path.stem + page,
                    origin,
                    load_working_frame(source),
                    reading,
                    geojson=geojson,
                    margin=points,
                    cut_off_mm=cut_off_mm or CUT_OFF_MM,
                    margin_path=margin,
                )
                summaries.append(summary)
                if not as_json:
                    print_result(summary)
        except FrozenReadError as error:
            typer.echo(error, err=True)
            failed = True
    if as_json:
        typer.echo(json.dumps(summaries, indent=2))
    raise typer.Exit(int(failed))


def print_result(summary: dict[str, Any]) -> None:
    """Print one line for an image's `summary`."""
    estimate = format_estimated_scale(summary["um_per_px"]) if summary["scale_source"] == "estimated" else None
    unconfirmed = summary["scale_source"] == "given" and not summary["scale_confirmed"]
    notes = " ".join(filter(None, [summary["note"], estimate, _UNCONFIRMED_SCALE if unconfirmed else None]))
    margin = [summary["margin"]["finding"], summary["margin"]["sentence"]] if summary["margin"] else []
    print_table([[summary["name"], summary["verdict"], summary["reason"], *margin, notes]])


def _open_sources(path: Path, um_per_px: float | None) -> Iterator[ImageSource]:
    """Yield the slide at `path`, which stays open until the next item is requested, or else each of its frames."""
    from frozenread.frames.formats.loader import load_frames
    from frozenread.frames.formats.slides.reader import is_slide, open_slide

    if is_slide(path):
        with open_slide(path, um_per_px=um_per_px) as slide:
            yield slide
    else:
        yield from load_frames(path, um_per_px)


def _list_image_files(path: Path) -> list[Path]:
    """Return the images under `path` at any depth, without hidden files and earlier results; else ``[path]``."""
    from frozenread.exports.results import SUFFIXES
    from frozenread.frames.formats.loader import is_image_file

    found: list[Path] = []
    walk = os.walk(path, onerror=lambda error: found.append(Path(error.filename)))
    for directory, directories, names in walk:
        directories[:] = (name for name in directories if not name.startswith("."))
        files = (Path(directory, name) for name in names if not name.endswith(SUFFIXES))
        found += (file for file in files if is_image_file(file))
    return sorted(found) or [path]
