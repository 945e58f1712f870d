"""Options that several commands share, with their validation and conversion to values."""

import math
import os
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from frozenread import paths
from frozenread.datasets.loaders.spellings import parse_pixel_size
from frozenread.errors import FrozenReadError

if TYPE_CHECKING:
    from frozenread.datasets.sample import Sample
    from frozenread.tissue.stains import StainProfile


def validate_positive(value: float | None) -> float | None:
    """Return the option's `value` if it is None, or finite and positive."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("must be a positive number")
    return value


def require_choice(value: object, choices: Collection[object], option: str) -> None:
    """Raise a usage error for `option` unless `value` is in `choices`."""
    if value not in choices:
        raise typer.BadParameter(f"choose one of: {', '.join(map(str, choices))}", param_hint=option)


def _parse_pixel_size_option(text: str) -> float:
    try:
        return parse_pixel_size(str(text))
    except FrozenReadError as error:
        raise typer.BadParameter(str(error)) from None


PixelSize = Annotated[
    float | None, typer.Option(parser=_parse_pixel_size_option, metavar="FLOAT", help="The pixel size in µm.")
]
CancerClasses = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS", help="A class name, mask value or color that is cancer; may be repeated."),
]
NotCancerClasses = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class that is not cancer.")]
NotAssessedClasses = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class that was not assessed.")]
ModelDirectory = Annotated[Path | None, typer.Option(help="A model folder; the bundled model by default.")]
Device = Annotated[
    Literal["auto", "cpu", "gpu"], typer.Option(help="auto takes a GPU that agrees with the CPU and is faster.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Dataset = Annotated[Path, typer.Argument(help="A table, a folder of labelled images, or CoCaHis.hdf5.")]

_MODULES_BY_EXTRA = {
    "app": ("PySide6",),
    "train": ("keras", "tf2onnx", "huggingface_hub", "safetensors", "sklearn", "river", "jinja2", "matplotlib"),
}


def require_extra(extra: str) -> None:
    """Raise `FrozenReadError` unless the packages of the optional dependency group `extra` are installed."""
    if not all(map(find_spec, _MODULES_BY_EXTRA[extra])):
        raise FrozenReadError(f'This needs the {extra} extra: in the FrozenRead folder, run pip install ".[{extra}]"')


def require_training() -> None:
    """Check for the train extra, and silence TensorFlow's native logging."""
    require_extra("train")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # TensorFlow reads this on import.


BUNDLED_MODEL_NAME = "bundled"


def _resolve_model_directory(path: Path | None) -> Path | None:
    return paths.MODEL if path == Path(BUNDLED_MODEL_NAME) and not path.exists() else path


InitialModel = Annotated[
    Path | None,
    typer.Option(
        "--from",
        metavar="MODEL",
        callback=_resolve_model_directory,
        help=f"Fine-tune this model folder, or {BUNDLED_MODEL_NAME}.",
    ),
]
BaselineModel = Annotated[
    Path | None,
    typer.Option(
        metavar="MODEL",
        callback=_resolve_model_directory,
        help=f"Score this model folder, or {BUNDLED_MODEL_NAME}, beside it.",
    ),
]
StainTargets = Annotated[
    list[Path] | None,
    typer.Option("--target", metavar="IMAGE", help="A well-stained frame to normalise to; give two unlike ones."),
]


def load_stain_targets(images: list[Path] | None) -> tuple[StainProfile, StainProfile] | None:
    """Estimate the stain profiles of exactly two differently stained `images`. Return None if none is given."""
    from frozenread.frames.formats.loader import load_single_frame
    from frozenread.tissue.stains import estimate_image_stains

    if not images:
        return None
    if len(images) != 2:
        raise typer.BadParameter("give it twice, once for each normalised view", param_hint="--target")
    first, second = (estimate_image_stains(load_single_frame(image).pixels, image.name)[1] for image in images)
    if first == second:
        raise typer.BadParameter("give two differently stained frames, or one view votes twice", param_hint="--target")
    return first, second


def load_dataset(
    path: Path,
    um_per_px: float | None,
    cancer: list[str] | None = None,
    not_cancer: list[str] | None = None,
    not_assessed: list[str] | None = None,
) -> list[Sample]:
    """Call `open_dataset` with the command line's class options.

    For a CoCaHis file, also report on standard error whether it reproduces the published figures.
    """
    from frozenread.datasets.dataset import open_dataset
    from frozenread.datasets.loaders.cocahis import check_facts, describe_facts
    from frozenread.labels.io.class_map import make_class_labels

    samples = open_dataset(path, um_per_px, make_class_labels(cancer, not_cancer, not_assessed))
    if facts := check_facts(samples):
        typer.echo(describe_facts(facts), err=True)
    return samples
