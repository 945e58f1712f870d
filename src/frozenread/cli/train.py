"""`frozenread train`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from frozenread.cli.options import (
    CancerClasses,
    Dataset,
    InitialModel,
    NotAssessedClasses,
    NotCancerClasses,
    PixelSize,
    StainTargets,
    load_dataset,
    load_stain_targets,
    require_choice,
    require_training,
    validate_positive,
)
from frozenread.cli.output import show_stage_progress
from frozenread.training.catalogue import DEFAULT_RECIPE, RECIPES
from frozenread.training.recipe import StageCallback, TrainingState, format_history_entry


def train(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="The model directory. Run again with the same one to resume.")],
    recipe: Annotated[str, typer.Option(help=f"One of: {', '.join(RECIPES)}.")] = DEFAULT_RECIPE,
    start: InitialModel = None,
    target: StainTargets = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Training steps over all resumed runs; by default the recipe's.")
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(callback=validate_positive, help="The time limit over all resumed runs; by default 60."),
    ] = None,
    um_per_px: PixelSize = None,
    tissue: Annotated[str | None, typer.Option(help="The organ that the model is for.")] = None,
    looks_for: Annotated[str | None, typer.Option(help="What the verdict card says the model looks for.")] = None,
    limit: Annotated[list[str] | None, typer.Option(help="A limit for the verdict card; may be repeated.")] = None,
    cancer: CancerClasses = None,
    not_cancer: NotCancerClasses = None,
    not_assessed: NotAssessedClasses = None,
) -> None:
    """Train a model on a data set's train split, and score it on held-out patients."""
    require_choice(recipe, RECIPES, "--recipe")
    require_training()
    from frozenread.cli.output import print_comparison, print_scores
    from frozenread.models.loader import load_model

    model, targets = load_model(start) if start else None, load_stain_targets(target)
    minutes = minutes or 60
    max_steps = steps or RECIPES[recipe].get_step_budget(model is not None)
    samples = load_dataset(dataset, um_per_px, cancer, not_cancer, not_assessed)
    from frozenread.training.train import train as train_model

    with show_stage_progress() as report:
        manifest = train_model(
            samples,
            out,
            RECIPES[recipe],
            minutes,
            steps=steps,
            tissue=tissue,
            looks_for=looks_for,
            limits=limit or (),
            start=model,
            stain_targets=targets,
            watch=_make_state_callback(report, 60 * minutes, max_steps),
            report=report,
        )
    typer.echo(f"The model is in {out}. On the validation patients:")
    if model:
        print_comparison(manifest.scores["val_before"], manifest.scores["val"])
    else:
        print_scores(manifest.scores["val"])


def _make_state_callback(
    report: StageCallback, max_seconds: float, max_steps: int | None
) -> Callable[[TrainingState], None]:
    """Return a callback that advances the progress bar, and prints each point of the learning curve once."""
    printed_entries: list[dict[str, object]] = []

    def print_state(state: TrainingState) -> None:
        report("Training", max(state.seconds / max_seconds, state.steps / max_steps if max_steps else 0))
        for entry in state.history:
            if entry not in printed_entries:
                # The progress bar keeps plain prints above itself.
                print(format_history_entry(entry).replace("_", " "), file=sys.stderr)
                printed_entries.append(entry)

    return print_state
