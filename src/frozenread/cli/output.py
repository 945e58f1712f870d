"""Tables, scores and progress bars on the terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from frozenread.datasets.comparison import Scores


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` in aligned columns, without truncation. Control characters are replaced by spaces."""
    cells = [
        ["".join(character if character.isprintable() else " " for character in cell) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        typer.echo("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the completed fraction, from 0 to 1.

    A bar named `title` appears on standard error if that is a terminal, once a fraction below 1 is reported.
    """
    with ExitStack() as stack:
        bar = None

        def update_bar(fraction: float) -> None:
            nonlocal bar
            if bar is None and fraction < 1 and sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                bar = stack.enter_context(Progress(console=console, transient=True, refresh_per_second=4))
                bar.add_task(title, total=1)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=fraction)

        yield update_bar


@contextmanager
def show_stage_progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a callback that takes a stage name and its completed fraction. Each stage's bar replaces the last."""
    with ExitStack() as stack:
        bars: dict[str, Callable[[float], None]] = {}

        def update_stage(stage: str, fraction: float) -> None:
            if stage not in bars:
                stack.close()
                bars.clear()
                bars[stage] = stack.enter_context(show_progress_bar(stage))
            bars[stage](fraction)

        yield update_stage


_FRAME_COUNT_TEMPLATES = {
    "cancer frames caught": "{caught}/{cancer}",
    "called negative": "{missed}/{cancer}",
    "benign frames cleared": "{cleared}/{benign}",
    "false alarms": "{false_alarms}/{benign}",
}


def print_scores(scores: Scores) -> None:
    """Print the `scores` of `evaluate_reader`, pooled and by source."""
    from frozenread.datasets.metrics import METRICS, format_score

    groups = [("all", scores), *(scores["sources"].items() if len(scores["sources"]) > 1 else ())]
    rows = [["source", "view", *map(str.upper, METRICS), "caught", "cleared"]]
    for source, group in groups:
        caught, _, cleared, _ = _format_frame_counts(group)
        rows.append([source, "vote", *_format_metrics(group), caught, cleared])
        rows += [["", view, *_format_metrics(metrics), "", ""] for view, metrics in group["views"].items()]
    print_table(rows)
    if "auc" in scores:
        accuracy, auc = format_score(scores["accuracy"]), format_score(scores["auc"])
        typer.echo(f"These count frames, not pixels. Accuracy {accuracy}, AUC {auc}.")


def print_comparison(baseline_scores: Scores, candidate_scores: Scores) -> None:
    """Print the `baseline_scores` and `candidate_scores` of `compare_models` side by side."""
    from frozenread.datasets.comparison import describe_comparison
    from frozenread.datasets.metrics import METRICS

    header = [f"Patients: {candidate_scores['change']['patients']}", "old", "new"]
    columns = (
        [*_format_metrics(scores), *_format_frame_counts(scores)] for scores in (baseline_scores, candidate_scores)
    )
    print_table([header, *zip([*map(str.upper, METRICS), *_FRAME_COUNT_TEMPLATES], *columns, strict=True)])
    typer.echo("\n".join(describe_comparison(baseline_scores, candidate_scores)))


def _format_metrics(scores: Scores) -> list[str]:
    from frozenread.datasets.metrics import METRICS, format_score

    return [format_score(scores[name]) for name in METRICS]


def _format_frame_counts(scores: Scores) -> list[str]:
    return [count.format(**scores["frames"]) for count in _FRAME_COUNT_TEMPLATES.values()]
