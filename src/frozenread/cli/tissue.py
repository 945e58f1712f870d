"""Commands that process one image's tissue: `normalize` and `patches`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from frozenread.cli.options import Json, PixelSize
from frozenread.cli.output import print_table


def normalize(
    image: Path,
    target: Annotated[Path, typer.Option(help="A frame whose staining to copy.")],
    out: Annotated[Path, typer.Option(help="The result: .png, .tif, .jpg or .bmp.")],
    method: Annotated[Literal["vahadane", "scan"], typer.Option(help="How stains are estimated.")] = "vahadane",
) -> None:
    """Show a frame as if it had been stained like another, with a white background."""
    from dataclasses import replace

    from frozenread.frames.formats.loader import load_single_frame
    from frozenread.frames.formats.writer import WRITTEN_SUFFIXES, write_frame
    from frozenread.tissue.estimators import ESTIMATORS
    from frozenread.tissue.stains import estimate_image_stains, recolor_to_target

    if out.suffix.lower() not in WRITTEN_SUFFIXES:
        raise typer.BadParameter(f"must end in one of {', '.join(WRITTEN_SUFFIXES)}", param_hint="--out")
    if out.resolve() in (image.resolve(), target.resolve()):
        raise typer.BadParameter("would overwrite an input", param_hint="--out")
    frame, estimator = load_single_frame(image), ESTIMATORS[method]
    _, target_stains = estimate_image_stains(load_single_frame(target).pixels, target.name, estimator)
    white_point, stains = estimate_image_stains(frame.pixels, image.name, estimator)
    write_frame(out, replace(frame, pixels=recolor_to_target(frame.pixels, white_point, stains, target_stains)))


def _validate_fraction(value: float) -> float:
    if not 0 <= value <= 1:
        raise typer.BadParameter("must be a fraction from 0 to 1, such as 0.15")
    return value


def patches(
    image: Path,
    um_per_px: PixelSize = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the masks, an overlay and the summary.")] = None,
    min_nuclei: Annotated[
        float, typer.Option(callback=_validate_fraction, help="The minimum fraction of nuclei in a patch.")
    ] = 0.15,
    max_glass: Annotated[
        float, typer.Option(callback=_validate_fraction, help="The maximum fraction of glass in a patch.")
    ] = 0.4,
    glass: Annotated[Literal["gate", "gabor"], typer.Option(help="How glass is found.")] = "gate",
    as_json: Json = False,
) -> None:
    """Find a frame's nuclei and glass, and choose the patches that a classifier would read."""
    from frozenread.exports.patch_selection import FrameSelection, write_selection
    from frozenread.frames.formats.loader import load_single_frame
    from frozenread.tissue.patches import PatchRule

    rule = PatchRule(min_nuclei=min_nuclei, max_glass=max_glass, glass=glass)
    result = FrameSelection.from_frame(load_single_frame(image, um_per_px), rule)
    if out:
        write_selection(out, image, result)
    if as_json:
        typer.echo(json.dumps(result.to_summary(), indent=2))
        return
    if result.um_per_px != result.frame.um_per_px:
        typer.echo(f"Pixel size estimated from the tissue: about {result.um_per_px:g} µm/px.")
    typer.echo(result.selection.summary)
    if selected_patches := result.selection.selected:
        rows = (
            [str(patch.x), str(patch.y), str(patch.size), f"{patch.nuclei:.0%}", f"{patch.glass:.0%}"]
            for patch in selected_patches
        )
        print_table([["x", "y", "size", "nuclei", "glass"], *rows])
