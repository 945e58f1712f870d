"""`python -m frozenread.training.scale DATASET OUT`: the command that made the bundled estimator."""

from pathlib import Path

import typer

from frozenread.datasets.dataset import open_dataset, split_for_training
from frozenread.training.scale.squares import SquareSampler
from frozenread.training.scale.train import export_estimator, fit_estimator


def main(dataset: Path, out: Path, steps: int = 6000) -> None:
    """Train on the data set's train split, and write the estimator's graph to OUT."""
    squares = SquareSampler(split_for_training(open_dataset(dataset))[0])
    with typer.progressbar(length=steps, label="Training") as bar:
        weights = fit_estimator(squares, steps, lambda *_: bar.update(1))
    export_estimator(weights, squares, out)


if __name__ == "__main__":
    typer.run(main)
