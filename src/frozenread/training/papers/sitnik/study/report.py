"""The study's report: the conditions of the run, and the paper's tables computed on this data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from frozenread.datasets.loaders.cocahis import Fact, check_facts
from frozenread.datasets.metrics import CONFIDENCE, METRICS, RESAMPLE_COUNT, Estimate, bootstrap_count_intervals
from frozenread.datasets.sample import Sample
from frozenread.reading.result import Verdict
from frozenread.training.papers.report import Block, Cell, Section, Table, write_report
from frozenread.training.papers.sitnik.study.figures import (
    make_agreement_blocks,
    make_example_blocks,
    make_learning_curve_blocks,
)
from frozenread.training.papers.sitnik.study.plan import BUNDLED, METHOD_TITLES, PAPER_STRIDE, PUBLISHED_TABLES
from frozenread.training.papers.sitnik.study.runner import Result, ScoredFrame, Study
from frozenread.training.recipe import format_history_entry

TITLE = "Pixel-wise diagnosis by the methods of Sitnik et al. 2021"
COLUMNS = ("As stained", "Normalised 1", "Normalised 2", "Vote")


def write_study_report(study: Study, results: Sequence[Result], failures: Mapping[str, str]) -> Path:
    """Write the report of `study` and its `results`; `failures` gives the error of each unfinished method."""
    facts = check_facts(study.samples)
    sections = [
        Section(
            "Summary",
            [*_describe_conditions(study, failures), make_overview_table(results), *_make_source_tables(results)],
        ),
        Section("Data", _make_data_blocks(study, facts)),
        Section(
            "Each method",
            [block for result in results for block in _make_method_blocks(result, beside_paper=bool(facts))],
        ),
        Section("Learning curves", make_learning_curve_blocks(results)),
        Section("Best and worst frames", make_example_blocks(results)),
        Section("Agreement of the annotators", make_agreement_blocks(study.samples)),
    ]
    return write_report(study.directory, TITLE, [section for section in sections if section.blocks])


def make_overview_table(results: Sequence[Result]) -> Table:
    """Tabulate the vote's metrics, the verdicts and the reading time of each of `results`."""
    rows: list[list[Cell]] = []
    for result in results:
        minutes = None if result.name == BUNDLED else f"{result.manifest.training['minutes']:g}"
        seconds = f"{median(frame.seconds for frame in result.frames):.3g}"
        rows.append(
            [
                result.name,
                minutes,
                *_estimate_vote_metrics(result.frames).values(),
                *_count_verdicts(result.frames),
                seconds,
            ]
        )
    heading = ["Recipe", "Minutes", *(name.upper() for name in METRICS), "Caught", "Cleared", "Seconds a frame"]
    return Table("Each method's vote on the test frames", heading, rows)


def _describe_conditions(study: Study, failures: Mapping[str, str]) -> list[str]:
    plan, patients = study.plan, len({sample.patient for sample in study.chosen.values()})
    paragraphs = [
        f"Each recipe could train for {plan.minutes:g} minutes, shared between its views; one that used fewer had "
        "finished. The bundled model was trained beforehand, on its own data and for longer.",
        f"Pixels are pooled over {len(study.chosen)} test frames of {patients} patients. Small figures are "
        f"{CONFIDENCE:.0%} intervals from resampling those patients {RESAMPLE_COUNT:,} times; they leave out the "
        "luck of training. Caught counts frames with cancer that were called suspicious, and cleared those without "
        "that were called negative. Seconds are the median, on the computer that ran the study.",
    ]
    if len(study.chosen) < len(study.test):
        paragraphs.append(f"Those frames are a seeded sample of the {len(study.test)} in the test split.")
    if plan.stride != PAPER_STRIDE:
        paragraphs.append(
            f"This is not the paper's protocol: windows are {plan.stride} px apart, and not {PAPER_STRIDE}."
        )
    return [*paragraphs, *(f"{name} was not finished. {reason}" for name, reason in failures.items())]


def _make_data_blocks(study: Study, facts: Sequence[Fact]) -> list[Block]:
    def make_row(name: str, samples: Sequence[Sample]) -> list[Cell]:
        sources = ", ".join(sorted({sample.source for sample in samples}))
        return [name, len(samples), len({sample.patient for sample in samples}), sources]

    rows = [
        make_row("Training", study.training),
        make_row("Validation", study.validation),
        make_row("Test", study.test),
    ]
    splits = Table("No patient is in two splits", ["Split", "Frames", "Patients", "Sources"], rows)
    if not facts:
        return [splits, "This is not CoCaHis, so the figures here cannot be compared with the paper's."]
    same = all(fact.is_reproduced for fact in facts)
    caption = "This file has the known facts of CoCaHis" if same else "This file differs from the paper's CoCaHis"
    return [splits, Table(caption, ["", "This file", "Paper"], [[one.name, one.found, one.published] for one in facts])]


def _make_source_tables(results: Sequence[Result]) -> list[Table]:
    sources = sorted({frame.sample.source for result in results for frame in result.frames})
    if len(sources) < 2:
        return []
    tables = []
    for source in sources:
        rows: list[list[Cell]] = []
        for result in results:
            frames = [frame for frame in result.frames if frame.sample.source == source]
            rows.append([result.name, *_estimate_vote_metrics(frames).values(), *_count_verdicts(frames)])
        heading = ["Recipe", *(name.upper() for name in METRICS), "Caught", "Cleared"]
        tables.append(Table(f"The vote on the frames from {source}", heading, rows))
    return tables


def _make_method_blocks(result: Result, beside_paper: bool) -> list[Block]:
    """Return the method's table in the paper's layout, and the settings that its training selected."""
    manifest, patients = result.manifest, [frame.sample.patient for frame in result.frames]
    views = [[frame.views[view] for frame in result.frames] for view in range(3 if manifest.views == 3 else 0)]
    estimates = [
        *(bootstrap_count_intervals(patients, counts) for counts in views),
        _estimate_vote_metrics(result.frames),
    ]
    published = PUBLISHED_TABLES.get(result.name)
    columns: list[list[Cell]] = [["Metric", *(name.upper() for name in METRICS)]]
    for index, name in enumerate(COLUMNS if views else ["All views at once"]):
        columns.append([name, *estimates[index].values()])
        if published and beside_paper:
            columns.append(["Paper", *(f"{row[index]:.4f}" for row in published.rows)])
    heading, *rows = zip(*columns, strict=True)
    caption = f"{METHOD_TITLES[result.name]} ({result.name})" + (
        f", as the paper's Table {published.number}" if published else ""
    )
    blocks: list[Block] = [Table(caption, [*map(str, heading)], rows)]
    if manifest.windows:
        min_votes = ", ".join(map(str, manifest.windows.min_votes))
        blocks.append(f"Votes needed of a pixel's {manifest.windows.contexts}, for each view: {min_votes}.")
    elif result.name != BUNDLED:
        blocks += [f"Chosen by the search: {format_history_entry(point)}." for point in manifest.training["history"]]
    if result.name == "deeplabv3":
        blocks.append("Its encoder starts from ImageNet weights, where the paper's started from PASCAL VOC.")
    return blocks


def _estimate_vote_metrics(frames: Sequence[ScoredFrame]) -> dict[str, Estimate]:
    return bootstrap_count_intervals([frame.sample.patient for frame in frames], [frame.vote for frame in frames])


def _count_verdicts(frames: Sequence[ScoredFrame]) -> tuple[str, str]:
    cancer, benign = ([one.verdict for one in frames if one.holds_cancer is truth] for truth in (True, False))
    return f"{cancer.count(Verdict.SUSPICIOUS)}/{len(cancer)}", f"{benign.count(Verdict.NEGATIVE)}/{len(benign)}"
