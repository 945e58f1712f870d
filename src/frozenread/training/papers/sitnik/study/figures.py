"""Figures of the study's report: learning curves, best and worst frames, and the annotators' agreement."""

from collections.abc import Sequence

import numpy as np

from frozenread.datasets.metrics import bootstrap_intervals
from frozenread.datasets.sample import Sample
from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, resize_labels, scale_shape
from frozenread.labels.agreement import VoteCounts, compute_kappa_from_counts, describe_kappa
from frozenread.rendering.overlay import USER_LABEL_COLOR, draw_overlay
from frozenread.training.papers.report import Block, Cell, ReportImage, Table, create_chart
from frozenread.training.papers.sitnik.study.plan import METHOD_TITLES
from frozenread.training.papers.sitnik.study.runner import Result, ScoredFrame

IMAGE_SIDE = 720
_SCRATCH = "-scratch"
_BLUE, _ORANGE = "#0072b2", "#d55e00"


def make_learning_curve_blocks(results: Sequence[Result]) -> list[Block]:
    """Plot one chart for each architecture in `results`, with its pretrained and from-scratch runs."""
    architectures: dict[str, list[Result]] = {}
    for result in results:
        if result.manifest.windows:
            architectures.setdefault(result.name.removesuffix(_SCRATCH), []).append(result)
    images: list[Block] = []
    for name, runs in architectures.items():
        chart = create_chart("Patches seen", "Loss")
        axes = chart.axes[0]
        for result in runs:
            label, color = ("From scratch", _ORANGE) if result.name.endswith(_SCRATCH) else ("Pretrained", _BLUE)
            history = result.manifest.training["history"]
            for number, view in enumerate(dict.fromkeys(point["view"] for point in history)):
                points = [
                    [one[key] for key in ("patches", "loss", "val_loss")] for one in history if one["view"] == view
                ]
                patches, training, validation = np.array(points, float).T
                axes.plot(patches, training, color=color, linewidth=1, label=None if number else label)
                axes.plot(patches, validation, "o", color=color, markersize=4)
        axes.legend(frameon=False)
        images.append(ReportImage.from_chart(METHOD_TITLES[name].removesuffix(", pretrained"), chart))
    return ["A line is one view's training loss, and a dot its loss on validation patients.", *images] if images else []


def make_example_blocks(results: Sequence[Result]) -> list[Block]:
    """Render the frames with cancer that have the highest and lowest F1, for each of `results`."""
    images: list[Block] = []
    for result in results:
        if frames := [frame for frame in result.frames if frame.vote.tpr is not None]:
            for rank, choose in (("best", max), ("worst", min)):
                frame = choose(frames, key=lambda frame: frame.vote.f1 or 0)
                images.append(
                    _render_frame(f"{result.name}, {rank}: F1 {frame.vote.f1:.3f}, {frame.sample.location}", frame)
                )
    legend = "By the vote's F1, among frames with cancer. Cyan outlines the labels and yellow the map."
    return [f"{legend} Hatching was not labelled or not assessed.", *images] if images else []


def make_agreement_blocks(samples: Sequence[Sample]) -> list[Block]:
    """Plot and tabulate Fleiss' kappa for those of `samples` that have several annotators."""
    rated_frames = [
        (one, VoteCounts.from_labels([*labels.values()]).count_ratings())
        for one in samples
        if len(labels := one.annotations()) > 1
    ]
    if not rated_frames:
        return []
    frames, rating_counts = zip(*rated_frames, strict=True)
    kappas = [compute_kappa_from_counts([counts]) for counts in rating_counts]
    patients = [frame.patient for frame in frames]
    overall = bootstrap_intervals(
        patients, lambda rows: {"kappa": compute_kappa_from_counts([rating_counts[row] for row in rows])}
    )["kappa"]
    chart = create_chart("Frame", "Fleiss' kappa")
    chart.axes[0].bar(range(1, len(kappas) + 1), np.array(kappas, float), color=_BLUE)
    rows: list[list[Cell]] = [
        [frame.location, frame.patient, frame.split, kappa, describe_kappa(kappa)]
        for frame, kappa in zip(frames, kappas, strict=True)
    ]
    return [
        f"Over all pixels, Fleiss' kappa is {overall}: {describe_kappa(overall.value)} agreement.",
        ReportImage.from_chart("Kappa for each frame", chart),
        Table("Kappa for each frame", ["Frame", "Patient", "Split", "Kappa", "Agreement"], rows),
    ]


def _render_frame(caption: str, scored: ScoredFrame) -> ReportImage:
    frame, labels = scored.sample.load()
    assert frame.um_per_px is not None
    factor = IMAGE_SIDE / max(frame.shape)
    shape = scale_shape(frame.shape, factor)
    resized_frame = Frame(resize_image(frame.pixels, shape))
    labelled = draw_overlay(resized_frame, resize_labels(labels, shape), color=USER_LABEL_COLOR, weight=3)
    marked = resize_labels(scored.load_vote_map(), shape)
    return ReportImage.from_pixels(caption, draw_overlay(Frame(labelled, frame.um_per_px / factor), marked, weight=2))
