"""Text that describes a reading or a model, shared by the window and the report."""

from typing import Any

from frozenread.labels.measurements import format_size
from frozenread.models.manifest import ModelManifest, Protocol
from frozenread.notices import SYNTHETIC, format_estimated_scale
from frozenread.reading.result import Reading, Verdict

VERDICT_TITLES = {
    Verdict.SUSPICIOUS: "Suspicious",
    Verdict.NEGATIVE: "No cancer seen",
    Verdict.CANNOT_ASSESS: "Cannot assess",
}


def format_verdict(reading: Reading) -> str:
    """Return the title of the verdict of `reading`. A classifier's negative can include some cancer patches."""
    outvoted = reading.verdict is Verdict.NEGATIVE and reading.majority.cancer
    return "Mostly benign" if outvoted else VERDICT_TITLES[reading.verdict]


def format_findings(reading: Reading) -> str:
    """Return the reason for the verdict of `reading`, with the size of its findings."""
    messages = [reading.reason]
    diameters = [focus.diameter_mm for focus in reading.measured_findings if focus.diameter_mm is not None]
    if diameters and (fraction := reading.cancer_fraction) is not None:
        percentage = f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"
        messages.append(f"Largest {format_size(max(diameters))} mm; {percentage} of the tissue.")
    if patches := reading.prediction.patches:
        if skipped := len(patches) - reading.majority.read:
            messages.append(f"{skipped} skipped.")
        messages.append("Patches give no area or margin.")
    return " ".join(messages)


def format_map_source(reading: Reading) -> str:
    """Return the name of the exported map of `reading`, which tells patches from outlines in other programs."""
    return "Second reader's patches, not outlines" if reading.by_patch else "Second reader"


def list_cautions(reading: Reading, synthetic: bool) -> list[str]:
    """Return the warnings for `reading`; `synthetic` is True for a generated image."""
    messages = [f"{SYNTHETIC}." if synthetic else None, reading.prediction.note]
    if reading.um_per_px is None and reading.read_um_per_px:
        messages.append(format_estimated_scale(reading.read_um_per_px))
    if reading.adjusted:
        threshold, default = reading.rule.threshold, reading.provenance.default_threshold
        messages.append(f"Sensitivity changed: threshold {threshold:.2f}, not {default:.2f}.")
    return list(filter(None, messages))


def format_model_limits(looks_for: str, limits: tuple[str, ...], tissue: str | None = None) -> str:
    """Return a model's scope as text, from its manifest's `looks_for`, `limits` and optional `tissue`."""
    tissue_text = [f"Tissue: {tissue}."] if tissue else []
    return " ".join([*tissue_text, f"Looks for {looks_for.removesuffix(' only')} only.", *limits])


METHODS: dict[Protocol, str] = {
    "whole": "Outlines cancer",
    "windows": "Outlines cancer, slowly",
    "patches": "Classifies the field",
}
_METRIC_TITLES = {
    "tpr": "Sensitivity",
    "tnr": "Specificity",
    "f1": "F1",
    "bacc": "Balanced accuracy",
    "accuracy": "Accuracy",
    "auc": "AUC",
}
_FRAME_COUNT_TITLES = {("caught", "cancer"): "Cancer frames caught", ("cleared", "benign"): "Benign frames cleared"}
_SPLIT_TITLES = {"val": "Held-out patients", "val_before": "Held-out patients, before adapting"}


def format_score_table(manifest: ModelManifest) -> tuple[list[str], list[list[str]]]:
    """Return the header, and a row for each split scored in `manifest`. Scores have no schema, so types are checked."""
    cells_by_split = {
        _SPLIT_TITLES.get(name, name): cells
        for name, scores in manifest.scores.items()
        if (cells := _format_score_cells(scores))
    }
    columns = [
        name
        for name in (*_METRIC_TITLES.values(), *_FRAME_COUNT_TITLES.values())
        if any(name in row for row in cells_by_split.values())
    ]
    rows = [[name, *(cells.get(column, "") for column in columns)] for name, cells in cells_by_split.items()]
    return ["Scored on", *columns], rows


def _format_score_cells(scores: Any) -> dict[str, str]:
    if not isinstance(scores, dict):
        return {}
    cells = {
        name: f"{scores[key]:.3f}" for key, name in _METRIC_TITLES.items() if isinstance(scores.get(key), int | float)
    }
    if isinstance(frames := scores.get("frames"), dict):
        for (count_key, total_key), name in _FRAME_COUNT_TITLES.items():
            if count_key in frames and frames.get(total_key):
                cells[name] = f"{frames[count_key]} of {frames[total_key]}"
    return cells
