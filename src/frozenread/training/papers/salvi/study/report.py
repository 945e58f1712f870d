"""The report of the Salvi study: the paper's Tables 1, 2 and S3 and its Figure S4, for this data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from sklearn.metrics import roc_curve

from frozenread.atomic_io import save_json
from frozenread.tissue.patches import Outcome
from frozenread.training.papers.report import Block, Cell, ReportImage, Section, Table, create_chart, write_report
from frozenread.training.papers.salvi.study.runner import STRATEGIES, Result, Study
from frozenread.training.papers.salvi.study.scores import (
    METRIC_NAMES,
    SCORES_FILENAME,
    Predictions,
    predict_by_frame,
    predict_by_patch,
)

FORMAT_VERSION = 1
TITLE = "Normalising and choosing patches: the study of Salvi et al. 2021"
HEADING = ("Strategy", "Split", "Count", "Accuracy", "Sensitivity", "Specificity", "AUC")
SHOWN_SPLITS = ("train", "test")

PAPER = {
    ("breast", "frame"): ((0.7300, 0.9630, 0.4565), (0.8100, 0.9444, 0.6522), (0.8400, 0.8519, 0.8261)),
    ("breast", "patch"): ((0.6811, 0.8651, 0.4652), (0.7151, 0.8259, 0.5851), (0.7700, 0.7327, 0.8311)),
    ("prostate", "frame"): ((0.8100, 0.9400, 0.6800), (0.8600, 0.7800, 0.9400), (0.9900, 1.0000, 0.9800)),
    ("prostate", "patch"): ((0.7016, 0.8288, 0.5744), (0.7904, 0.7456, 0.8352), (0.9300, 0.9530, 0.9001)),
}
"""The test rows of its Tables 1 and 2: accuracy, sensitivity and specificity for each strategy."""

AllPredictions = dict[str, dict[str, dict[str, Predictions]]]
"""Keyed by unit (frame or patch), strategy and split."""


def collect_predictions(results: Mapping[str, Result]) -> AllPredictions:
    """Aggregate each strategy's `results` by frame and by patch."""
    return {
        unit: {
            name: {split: predict(frames) for split, frames in result.splits.items()}
            for name, result in results.items()
        }
        for unit, predict in (("frame", predict_by_frame), ("patch", predict_by_patch))
    }


def make_metrics_table(predictions: AllPredictions, unit: str, splits: tuple[str, ...]) -> Table:
    """Tabulate the metrics of `predictions` for `unit` ("frame" or "patch") on each of `splits`."""
    rows: list[list[Cell]] = [
        [name, split, len(each[split].cancer), *(each[split].metrics[metric_name] for metric_name in METRIC_NAMES)]
        for name, each in predictions[unit].items()
        for split in splits
    ]
    return Table(f"By {unit}, with 95% intervals from resampling patients", HEADING, rows)


def write_study_report(study: Study, results: Mapping[str, Result], predictions: AllPredictions) -> Path:
    """Write the HTML report of `study` and its `results`, and the metrics of `predictions` as JSON."""
    metrics = {
        unit: {
            name: {
                split: {**{key: asdict(value) for key, value in one.metrics.items()}, "counts": asdict(one.counts)}
                for split, one in splits.items()
            }
            for name, splits in strategies.items()
        }
        for unit, strategies in predictions.items()
    }
    save_json(
        study.directory / SCORES_FILENAME, {"format_version": FORMAT_VERSION, "recipe": asdict(study.recipe), **metrics}
    )
    sections = [
        _make_unit_section(predictions, "frame", tuple(study.frames)),
        _make_unit_section(predictions, "patch", tuple(study.frames)),
        _make_data_section(study),
        _make_training_section(study, results),
        _make_paper_section(),
    ]
    return write_report(study.directory, TITLE, sections)


def _make_unit_section(predictions: AllPredictions, unit: str, splits: tuple[str, ...]) -> Section:
    method = {
        "frame": "A frame is called by the majority of its patches, and a tie is cancer. Its share of cancer patches "
        "is its score for the ROC curve. A frame with no tissue counts as called wrongly.",
        "patch": "Each patch is held against its frame's label, so the benign parts of a cancer frame count as cancer. "
        "The smart strategy is scored on the patches that it chose, and the others on the whole grid.",
    }
    matrices: list[list[Cell]] = [
        [name, split, (counts := each[split].counts).tp, counts.fn, counts.fp, counts.tn]
        for name, each in predictions[unit].items()
        for split in SHOWN_SPLITS
    ]
    heading = "Strategy", "Split", "Cancer, called cancer", "Cancer, missed", "Benign, not cleared", "Benign, cleared"
    blocks: list[Block] = [
        method[unit],
        make_metrics_table(predictions, unit, splits),
        Table(f"Confusion matrices, by {unit}", heading, matrices),
    ]
    for split in SHOWN_SPLITS:
        curves = {
            name: each[split]
            for name, each in predictions[unit].items()
            if each[split].metrics["auc"].value is not None
        }
        blocks.append(
            _plot_roc_curves(curves, unit, split) if curves else f"The {split} split has one class, so no ROC curve."
        )
    return Section(f"By {unit}", blocks)


def _plot_roc_curves(curves: Mapping[str, Predictions], unit: str, split: str) -> ReportImage:
    chart = create_chart("1 − specificity", "Sensitivity")
    axes = chart.axes[0]
    axes.plot((0, 1), (0, 1), color="grey", linewidth=0.6)
    for (name, one), dashes in zip(curves.items(), (":", "--", "-"), strict=False):
        false_positive_rate, true_positive_rate, _ = roc_curve(one.cancer, one.scores)
        axes.plot(false_positive_rate, true_positive_rate, dashes, label=f"{name}, AUC {one.metrics['auc'].value:.3f}")
    axes.legend(loc="lower right", fontsize="small")
    return ReportImage.from_chart(f"ROC curves by {unit}, {split} split", chart)


def _make_data_section(study: Study) -> Section:
    rows: list[list[Cell]] = []
    for split, frames in study.frames.items():
        outcomes, cancer = Counter(frame.selection.outcome for frame in frames), sum(frame.cancer for frame in frames)
        fallback_count = outcomes[Outcome.DENSEST] + outcomes[Outcome.MOSTLY_GLASS]
        unfitted = sum(frame.stains is None for frame in frames)
        patients = len({frame.sample.patient for frame in frames})
        rows.append(
            [split, patients, cancer, len(frames) - cancer, fallback_count, outcomes[Outcome.NO_TISSUE], unfitted]
        )
    rule = study.recipe.rule
    heading = "Split", "Patients", "Cancer", "Benign", "No patch passed the rule", "No tissue", "No stain fit"
    return Section(
        "Data",
        [
            f"Patches are {rule.size_um:g} µm wide and overlap by {rule.overlap:.0%}. The smart strategy takes those "
            f"with at least {rule.min_nuclei:.0%} nuclei and at most {rule.max_glass:.0%} glass, or else the densest. "
            "Normalising is by SCAN. As in the paper, no quality gate is applied.",
            Table("Frames. The validation split decides only when training stops.", heading, rows),
        ],
    )


def _make_training_section(study: Study, results: Mapping[str, Result]) -> Section:
    recipe, chart = study.recipe, create_chart("Epoch", "Validation loss")
    rows: list[list[Cell]] = []
    for name, result in results.items():
        history = result.run.history
        chart.axes[0].plot(*([point[key] for point in history] for key in ("epoch", "val_loss")), ".-", label=name)
        best_point = min(history, key=lambda point: point["val_loss"])
        ending = "its stopping rule" if result.run.finished else "the time limit"
        rows.append([name, f"{history[-1]['epoch']:.3g}", f"{best_point['epoch']:.3g}", ending])
    chart.axes[0].legend(fontsize="small")
    training_mode = "is frozen, and only the last layer learns" if recipe.frozen else "is trained whole"
    return Section(
        "Training",
        [
            f"InceptionV3 starts from ImageNet weights, sees each patch as {recipe.side} pixels, and {training_mode}. "
            f"Each strategy had up to {study.minutes:g} min.",
            Table("Each strategy's run", ("Strategy", "Epochs", "Epoch kept", "Ended by"), rows),
            ReportImage.from_chart("Learning curves", chart),
        ],
    )


def _make_paper_section() -> Section:
    rows: list[list[Cell]] = [
        [name, tissue, unit, *metrics]
        for (tissue, unit), each in PAPER.items()
        for name, metrics in zip(STRATEGIES, each, strict=True)
    ]
    heading = "Strategy", "Tissue", "By", "Accuracy", "Sensitivity", "Specificity"
    return Section("The paper's figures", [Table("On its own test sets, of 100 frames each", heading, rows)])
