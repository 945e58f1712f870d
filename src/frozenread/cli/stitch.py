"""The `stitch` command: a video or overlapping photographs to a whole-section image."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from frozenread.cli.options import Json, PixelSize
from frozenread.cli.output import print_table, show_progress_bar

if TYPE_CHECKING:
    from frozenread.acquisition.stitching.compositing import Fragment
    from frozenread.acquisition.stitching.files import FrameOrigin
    from frozenread.acquisition.stitching.mosaic import Placement

_MAX_LISTED_NAMES = 10
_MIN_OBJECTIVE_RATIO = 1.2


def stitch(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="IMAGES_DIRECTORY_OR_VIDEO...", help="Overlapping photographs or a video.")
    ],
    out: Annotated[Path, typer.Option(help="The result, FILE.ome.tif. Separate fragments are saved beside it.")],
    um_per_px: PixelSize = None,
    blank: Annotated[Path | None, typer.Option(help="An image of bare glass, to remove vignetting and dust.")] = None,
    as_json: Json = False,
) -> None:
    """Stitch a video of a moving slide, or overlapping photographs in any order, into a pyramidal OME-TIFF."""
    from frozenread.acquisition.stitching.files import add_files, list_input_files, save_fragments
    from frozenread.acquisition.stitching.mosaic import Mosaic
    from frozenread.frames.formats.loader import load_single_frame

    if out.suffix.lower() not in (".tif", ".tiff") or out.is_dir():
        raise typer.BadParameter("must be a file name that ends in .ome.tif", param_hint="--out")
    if blank and blank.resolve() == out.resolve():
        raise typer.BadParameter("would overwrite the blank image", param_hint="--out")
    files = list_input_files(inputs, out, blank)
    with Mosaic(load_single_frame(blank).pixels if blank else None) as mosaic:
        with show_progress_bar("Registering") as progress:
            origins = add_files(mosaic, files, um_per_px, progress)
        with show_progress_bar("Saving") as progress:
            paths = save_fragments(mosaic, out, progress)
        fragments = mosaic.get_fragments()
        placements = [mosaic.get_placement(index) for index in range(len(origins))]
    counts = Counter(placement.fragment for placement in placements if placement)
    if as_json:
        frames = [_describe_frame(*pair, fragments) for pair in zip(origins, placements, strict=True)]
        images = [
            {"file": str(path), "width": each.shape[1], "height": each.shape[0], "um_per_px": each.um_per_px}
            for path, each in zip(paths, fragments, strict=True)
        ]
        typer.echo(json.dumps({"frames": frames, "fragments": images}, indent=2))
    else:
        rows = [
            [str(path), str(counts[index]), f"{each.shape[1]} × {each.shape[0]}", _format_pixel_size(each.um_per_px)]
            for index, (path, each) in enumerate(zip(paths, fragments, strict=True))
        ]
        print_table([["file", "frames", "pixels", "µm/px"], *rows])
    for warning in _list_warnings(origins, placements, fragments):
        typer.echo(warning, err=True)


def _format_pixel_size(um_per_px: float | None) -> str:
    return "unknown" if um_per_px is None else f"{um_per_px:.3g}"


def _describe_frame(
    origin: FrameOrigin, placement: Placement | None, fragments: Sequence[Fragment]
) -> dict[str, object]:
    entry: dict[str, object] = {"file": str(origin.path), "index": origin.frame_index}
    entry |= dict.fromkeys(["fragment", "x_um", "y_um", "um_per_px", "x_px", "y_px"])
    if placement:
        x, y = placement.center
        entry |= {"fragment": placement.fragment, "x_px": round(x, 2), "y_px": round(y, 2)}
        if (scale := fragments[placement.fragment].um_per_px) is not None:
            entry |= {"x_um": round(x * scale, 2), "y_um": round(y * scale, 2)}
            entry["um_per_px"] = float(f"{placement.um_per_px:.4g}")
    return entry


def _list_warnings(
    origins: Sequence[FrameOrigin], placements: Sequence[Placement | None], fragments: Sequence[Fragment]
) -> list[str]:
    def format_names(indices: Sequence[int]) -> str:
        names = list(dict.fromkeys(origins[index].path.name for index in indices))
        return ", ".join(names[:_MAX_LISTED_NAMES]) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")

    warnings = []
    if unplaced := [index for index, placement in enumerate(placements) if placement is None]:
        warnings.append(
            f"Not placed (bare glass, dark, out of focus or too little tissue): {len(unplaced)} of {len(origins)} "
            f"frames, in {format_names(unplaced)}."
        )
    if separate := [index for index, placement in enumerate(placements) if placement and placement.fragment]:
        warnings.append(
            f"No overlap with the largest fragment: {len(separate)} of {len(origins)} frames, in "
            f"{format_names(separate)}. They are saved separately, and distances between fragments are unknown."
        )
    sizes = [placement.um_per_px for placement in placements if placement and placement.um_per_px]
    if not sizes:
        warnings.append("The pixel size is unknown. Give --um-per-px to measure in millimetres.")
    elif any(fragment.um_per_px is None for fragment in fragments):
        warnings.append("A fragment has no pixel size: its images have none, or the objective may have changed.")
    if sizes and max(sizes) > _MIN_OBJECTIVE_RATIO * min(sizes):
        warnings.append(
            f"The magnification varies: {min(sizes):.3g} to {max(sizes):.3g} µm/px. --um-per-px applies to the start "
            "of a video, or to the most common magnification among photographs."
        )
    return warnings
