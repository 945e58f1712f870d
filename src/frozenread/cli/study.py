"""`frozenread study`: reproduction of the two papers' experiments."""

from pathlib import Path
from typing import Annotated

import typer

from frozenread.cli.options import (
    CancerClasses,
    Dataset,
    Device,
    NotAssessedClasses,
    NotCancerClasses,
    PixelSize,
    load_dataset,
    require_choice,
    require_training,
    validate_positive,
)
from frozenread.cli.output import print_table, show_stage_progress
from frozenread.errors import FrozenReadError
from frozenread.training.papers.sitnik.study.plan import METHOD_TITLES, PAPER_STRIDE, STRIDES, Plan
from frozenread.training.recipes.salvi import CLASSIFIERS, QUICK_RECIPE


def salvi(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="The study's folder. Run again with the same one to resume.")],
    recipe: Annotated[str, typer.Option(help=f"One of: {', '.join(CLASSIFIERS)}.")] = QUICK_RECIPE,
    minutes: Annotated[
        float, typer.Option(callback=validate_positive, help="Most training time for each strategy.")
    ] = 60,
    um_per_px: PixelSize = None,
    cancer: CancerClasses = None,
    not_cancer: NotCancerClasses = None,
    not_assessed: NotAssessedClasses = None,
) -> None:
    """Compare the three ways of making patches in Salvi et al. 2021, and write a report."""
    require_choice(recipe, CLASSIFIERS, "--recipe")
    require_training()
    samples = load_dataset(dataset, um_per_px, cancer, not_cancer, not_assessed)
    from frozenread.training.papers.salvi.study.report import (
        collect_predictions,
        make_metrics_table,
        write_study_report,
    )
    from frozenread.training.papers.salvi.study.runner import STRATEGIES, Study

    with show_stage_progress() as report_progress:
        study = Study(samples, out, CLASSIFIERS[recipe], minutes, report_progress)
    results = {}
    for number, name in enumerate(STRATEGIES, start=1):
        typer.echo(f"{number} of {len(STRATEGIES)}: {name}")
        with show_stage_progress() as report_progress:
            results[name] = study.run_strategy(name, report_progress)
    predictions = collect_predictions(results)
    table = make_metrics_table(predictions, "frame", ("test",))
    typer.echo(f"{table.caption}:")
    print_table(table.to_text_rows())
    typer.echo(f"The report is {write_study_report(study, results, predictions)}")


def sitnik(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="The study's folder. Run again with the same one to resume.")],
    recipe: Annotated[
        list[str] | None, typer.Option(help=f"Only this one, of {', '.join(METHOD_TITLES)}; may be repeated.")
    ] = None,
    minutes: Annotated[float, typer.Option(callback=validate_positive, help="Training time for each recipe.")] = 60,
    stride: Annotated[int, typer.Option(help="Pixels between windows: 32 as in the paper, 64 or 128.")] = PAPER_STRIDE,
    frames: Annotated[int | None, typer.Option(min=1, help="Score a seeded sample of this many test frames.")] = None,
    um_per_px: PixelSize = None,
    device: Device = "auto",
    cancer: CancerClasses = None,
    not_cancer: NotCancerClasses = None,
    not_assessed: NotAssessedClasses = None,
) -> None:
    """Train and score every method of Sitnik et al. 2021, and write a report."""
    for name in recipe or ():
        require_choice(name, METHOD_TITLES, "--recipe")
    require_choice(stride, STRIDES, "--stride")
    require_training()
    from frozenread.training.papers.sitnik.study.report import make_overview_table, write_study_report
    from frozenread.training.papers.sitnik.study.runner import Study

    names = [name for name in METHOD_TITLES if not recipe or name in recipe]
    samples, failures = load_dataset(dataset, um_per_px, cancer, not_cancer, not_assessed), {}
    with show_stage_progress() as report_progress:
        study = Study(samples, out, Plan(minutes, stride, frames), report_progress)
    remaining_minutes = study.estimate_seconds(names) / 60
    duration = f"{remaining_minutes / 60:.1f} hours" if remaining_minutes > 90 else f"{remaining_minutes:.0f} min"
    typer.echo(f"Expect about {duration} on two CPU cores. If it is stopped, the same command resumes it.")
    for number, name in enumerate(names, start=1):
        typer.echo(f"{number} of {len(names)}: {name}")
        try:
            with show_stage_progress() as report_progress:
                study.train_method(name, report_progress)
                study.score_method(name, device, report_progress)
        except FrozenReadError as error:  # Continue with the other recipes, which may take hours.
            failures[name] = str(error)
            typer.echo(error, err=True)
    if results := study.load_results():
        print_table(make_overview_table(results).to_text_rows())
        typer.echo(f"The report is {write_study_report(study, results, failures)}")
    if failures:
        raise typer.Exit(1)


app = typer.Typer(no_args_is_help=True, help="Train and score all of a paper's methods, and write a report.")
app.command()(sitnik)
app.command()(salvi)
