"""Command-line parsing and table output for the accuracy and robustness benchmarks."""

import argparse
from collections import defaultdict
from pathlib import Path

from scipy.stats import binomtest

from frozenread import Reader
from frozenread.datasets.dataset import open_dataset, select_split


def parse_reader_and_sources(description):
    """Parse the command line, with `description` as its help; return the reader and the samples by source."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--split")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    sources = defaultdict(list)
    for table in arguments.tables:
        for sample in select_split(open_dataset(table), arguments.split):
            sources[sample.source].append(sample)
    return Reader(arguments.model, "cpu"), sources


def format_proportion(count, total):
    """Format `count` of `total` with its 95% Wilson interval, which assumes independent frames."""
    if not total:
        return "-"
    low, high = binomtest(int(count), total).proportion_ci(method="wilson")
    return f"{count} of {total} ({low:.0%}–{high:.0%})"


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print("", *row, "", sep=" | ", flush=True)
    print()
