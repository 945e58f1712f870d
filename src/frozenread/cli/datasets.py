"""Commands on labelled data: `evaluate`, `agreement` and `download`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from frozenread.cli.options import (
    BaselineModel,
    CancerClasses,
    Dataset,
    Device,
    Json,
    ModelDirectory,
    NotAssessedClasses,
    NotCancerClasses,
    PixelSize,
    load_dataset,
)
from frozenread.cli.output import print_comparison, print_scores, print_table, show_progress_bar


def evaluate(
    dataset: Dataset,
    model: ModelDirectory = None,
    against: BaselineModel = None,
    split: Annotated[str | None, typer.Option(help="train, val or test; test by default, if there are splits.")] = None,
    um_per_px: PixelSize = None,
    device: Device = "auto",
    as_json: Json = False,
    cancer: CancerClasses = None,
    not_cancer: NotCancerClasses = None,
    not_assessed: NotAssessedClasses = None,
) -> None:
    """Score a model's vote and each of its views against a data set's labels."""
    from frozenread.datasets.comparison import compare_models
    from frozenread.datasets.dataset import select_split
    from frozenread.datasets.evaluation import evaluate_reader
    from frozenread.reading.reader import Reader

    samples = select_split(load_dataset(dataset, um_per_px, cancer, not_cancer, not_assessed), split)
    reader = Reader(model, device)

    def add_model_identity(scores: dict[str, Any], reader: Reader) -> dict[str, Any]:
        return {**scores, "model": reader.model.manifest.name, "model_hash": reader.model.hash}

    with show_progress_bar("Reading") as progress:
        if against:
            baseline = Reader(against, device)
            baseline_scores, scores = compare_models(baseline, reader, samples, progress)
            scores["against"] = add_model_identity(baseline_scores, baseline)
        else:
            scores = evaluate_reader(reader, samples, progress)
    if as_json:
        typer.echo(json.dumps(add_model_identity(scores, reader), indent=2))
    elif against:
        print_comparison(scores["against"], scores)
    else:
        print_scores(scores)


def agreement(
    masks: Annotated[
        list[Path],
        typer.Argument(metavar="MASK", help="A mask for each reader, or a folder of masks for each reader."),
    ],
    out: Annotated[Path | None, typer.Option(help="Save the majority vote: a mask, or for folders a folder.")] = None,
    agreement_map: Annotated[
        Path | None, typer.Option("--map", help="Save the fraction of readers who say cancer, likewise.")
    ] = None,
    model_mask: Annotated[
        Path | None, typer.Option(help="Also score the mask, or the folder, that `frozenread read` wrote.")
    ] = None,
    as_json: Json = False,
    cancer: CancerClasses = None,
    not_cancer: NotCancerClasses = None,
    not_assessed: NotAssessedClasses = None,
) -> None:
    """Fleiss' kappa between readers, their majority vote, and each one's F1 against it."""
    from frozenread.datasets.reader_masks import agreement_of_files
    from frozenread.labels.io.class_map import make_class_labels

    if len(masks) < 2:
        raise typer.BadParameter("Give the masks of at least two readers.")
    input_paths = [path.resolve() for path in (*masks, model_mask) if path]
    output_paths = [path.resolve() for path in (out, agreement_map) if path]
    if len(set(output_paths) - set(input_paths)) < len(output_paths):
        raise typer.BadParameter("--out and --map need distinct paths that are not among the input masks.")
    class_labels = make_class_labels(cancer, not_cancer, not_assessed)
    overall = agreement_of_files(masks, model_mask, vote=out, agreement_map=agreement_map, class_labels=class_labels)
    if as_json:
        typer.echo(json.dumps(overall.to_summary(), indent=2))
    else:
        print_table(overall.format_table())


def download(
    dataset: Annotated[Literal["cocahis"], typer.Argument(help="The data set to fetch.")],
    out: Annotated[Path, typer.Option(help="The folder to save it in.")] = Path(),
    url: Annotated[str | None, typer.Option(help="A mirror of the same file.")] = None,
) -> None:
    """Fetch a public data set from its authors, and check it."""
    from frozenread.datasets.loaders.cocahis import download_cocahis

    path = download_cocahis(out, url)
    typer.echo(f"{path} has the expected MD5.")
    load_dataset(path, None)
