"""The result types: the network's `Prediction`, and the `Reading` that is decided from it."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from frozenread.frames.geometry import Box, Region
from frozenread.frames.pyramid import compute_grid_shape
from frozenread.frames.resampling import resize_image, resize_labels, resize_mask
from frozenread.labels.deposits import Focus, compute_cancer_fraction
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.models.manifest import BORDERLINE_FRACTION, Grading, Protocol
from frozenread.reading.deposits import Deposit, DepositMap
from frozenread.reading.grading import Grade
from frozenread.reading.patch_scores import PatchMajority, ScoredPatch
from frozenread.reading.reasons import Reason, encode_reason
from frozenread.reading.working_grid import WorkingGrid, sample_nearest
from frozenread.typing import BoolArray, Shape, UInt8Array

_MIN_CELL_EXCESS = 12


class Verdict(StrEnum):
    SUSPICIOUS = "suspicious"
    NEGATIVE = "negative"
    CANNOT_ASSESS = "cannot_assess"


@dataclass(frozen=True, eq=False)
class Prediction:
    """The outputs of the network and the quality gate, on the model's grid (h, w), which spans the whole frame."""

    probabilities: UInt8Array
    """(views, h, w), 255 for certain cancer: as stained, then each normalised view that may vote."""
    tissue: BoolArray
    unassessed: BoolArray
    """Cells in which cancer can be neither detected nor excluded."""
    reasons: tuple[Reason, ...] = ()
    """The reasons to abstain that do not depend on the threshold."""
    note: str | None = None
    """A message about a fallback that was used, such as a single view."""
    estimated_um_per_px: float | None = None
    """The pixel size estimated from the tissue; set only if the stated one is missing or contradicted."""
    patches: tuple[ScoredPatch, ...] = ()
    """A classifier's whole grid, with the patches that it skipped."""
    patch_choice: str | None = None
    """How `patches` were selected: the value of a `tissue.patches.Outcome`."""
    novelty: float | None = None
    """From 0 to 1: how unlike the model's benign training tissue the unmarked tissue is."""
    degraded: BoolArray | None = None
    """Cells in which cancer can be detected but not excluded; None if there are none."""
    is_section: bool = False
    """Whether the image was read in blocks, and takes the verdict rule of a section."""

    @classmethod
    def create_declined(cls, reasons: tuple[Reason, ...], tissue: BoolArray | None = None) -> Prediction:
        """Return the prediction for an image that was not read because of `reasons`, with its `tissue` if known."""
        tissue = np.ones((1, 1), bool) if tissue is None else tissue
        return cls(np.zeros((1, *tissue.shape), np.uint8), tissue, np.ones_like(tissue), reasons)

    @cached_property
    def probability(self) -> UInt8Array:
        """(h, w): the vote of the views."""
        return vote_views(self.probabilities)


@dataclass(frozen=True)
class DecisionRule:
    """How probabilities become a verdict."""

    threshold: float
    min_focus_um2: float
    keeps_small_components: bool = False
    """Whether the mask also shows what is too small to be a focus."""
    max_novelty: float | None = None
    borderline_fraction: float = BORDERLINE_FRACTION
    grading: Grading | None = None

    @property
    def level(self) -> int:
        """The lowest 8-bit probability that counts as cancer."""
        return max(1, round(self.threshold * 255))

    def exceeds_novelty_limit(self, prediction: Prediction) -> bool:
        return (prediction.novelty or 0) > (self.max_novelty or np.inf)


@dataclass(frozen=True)
class Provenance:
    """Which model read the frame and on what, with the limits that its manifest states."""

    model: str
    model_hash: str
    device: str
    default_threshold: float
    looks_for: str
    limits: tuple[str, ...]
    milliseconds: float
    tissue: str | None = None
    protocol: Protocol = "whole"


@dataclass(frozen=True, eq=False)
class Reading:
    """A verdict with its evidence.

    `shape`, `um_per_px` and all boxes are at full resolution, unless this is the result of `to_working_grid`. Masks are
    derived on each call. Their shape (H, W) is `shape`, reduced by `mask_downsample` above 250 megapixels.
    """

    shape: Shape
    um_per_px: float | None
    """The frame's known pixel size, and never an estimate."""
    verdict: Verdict
    reason: str
    foci: tuple[Focus, ...]
    cancer: BoolArray
    """The foci, on the prediction's grid."""
    prediction: Prediction
    rule: DecisionRule
    provenance: Provenance
    reasons: tuple[Reason, ...]
    """Why cancer is not excluded outside the foci. `reason` is their text as it was given."""
    borderline: BoolArray
    """On the prediction's grid: cells outside the foci that the model read without excluding cancer."""
    measured_deposits: tuple[Deposit, ...] | None = None
    """None for a reading that an earlier release saved, whose `deposits` are measured on first use."""
    working_grid: WorkingGrid | None = None
    """The reduced grid on which a slide was measured; None if that is the image's own."""

    @property
    def is_section(self) -> bool:
        return self.prediction.is_section

    @cached_property
    def deposits(self) -> tuple[Deposit, ...]:
        """The foci grouped into deposits, most suspicious first."""
        if self.measured_deposits is not None or not self.foci:
            return self.measured_deposits or ()
        return self._deposit_map.find_deposits(self.rule.grading, has_known_scale=bool(self.um_per_px))

    @property
    def measured_findings(self) -> tuple[Focus, ...]:
        """What cards and reports count and give the sizes of: a section's deposits, or a field's foci."""
        return self.deposits if self.is_section else self.foci

    @property
    def grade(self) -> Grade | None:
        """The grade of the most suspicious deposit; None if there is none."""
        return self.deposits[0].grade if self.deposits else None

    def get_deposit_region(self, index: int) -> Region:
        """Return the pixels of ``deposits[index]`` on the working grid, which for a field is the image's own."""
        working = self.to_working_grid()
        return working._deposit_map.get_region(working.deposits[index])

    @cached_property
    def _deposit_map(self) -> DepositMap:
        mask = build_mask(self.prediction, self.rule, self.cancer, self.shape, keeps_small_components=False)
        return DepositMap(mask, self.cancer, self.prediction.probability, self.read_um_per_px or 1)

    @property
    def cell_um(self) -> float | None:
        """The side of a cell of the prediction's grid, as it was read."""
        return self.read_um_per_px and self.read_um_per_px * math.sqrt(math.prod(self.shape) / self.cancer.size)

    @property
    def tissue_mm2(self) -> float | None:
        """The area of tissue, assessed or not. None without a known pixel size, or if the image was not segmented."""
        full = self.to_full_resolution()
        if not full.um_per_px or self.cancer.size == 1:
            return None
        return (
            float((self.prediction.tissue | self.cancer).mean()) * math.prod(full.shape) * (full.um_per_px / 1000) ** 2
        )

    @property
    def assessed_fraction(self) -> float | None:
        """The fraction of the tissue that is not hatched; None if there is no tissue."""
        tissue = self.prediction.tissue | self.cancer
        assessed = tissue & ~(self.prediction.unassessed | self.borderline)
        return int(np.count_nonzero(assessed)) / int(np.count_nonzero(tissue)) if tissue.any() else None

    @property
    def mask_downsample(self) -> int:
        """Pixels of `shape` for each pixel of the masks."""
        grid = self.working_grid
        return grid.mask_downsample if grid and self.shape == grid.source_shape else 1

    def to_working_grid(self) -> Reading:
        """Return this reading in the pixels of its working grid, to use with `load_working_frame`'s frame."""
        grid = self.working_grid
        return self._convert_coordinates(grid, to_source=False) if grid and self.shape != grid.shape else self

    def to_full_resolution(self) -> Reading:
        """Invert `to_working_grid`."""
        grid = self.working_grid
        return self._convert_coordinates(grid, to_source=True) if grid and self.shape != grid.source_shape else self

    def _convert_coordinates(self, grid: WorkingGrid, *, to_source: bool) -> Reading:
        convert_box = grid.enlarge_box if to_source else grid.reduce_box
        factor = 1 / grid.downsample if to_source else grid.downsample

        def convert_focus[T: Focus](focus: T) -> T:
            box = convert_box(Box(focus.y, focus.x, focus.y + focus.height, focus.x + focus.width))
            return replace(focus, x=box.left, y=box.top, width=box.shape[1], height=box.shape[0])

        def convert_reasons(reasons: tuple[Reason, ...]) -> tuple[Reason, ...]:
            return tuple(replace(reason, box=reason.box and convert_box(reason.box)) for reason in reasons)

        estimate = self.prediction.estimated_um_per_px
        prediction = replace(
            self.prediction,
            reasons=convert_reasons(self.prediction.reasons),
            estimated_um_per_px=estimate and round(estimate * factor, 9),
            patches=tuple(
                ScoredPatch(round(patch.x / factor), round(patch.y / factor), round(patch.size / factor), patch.score)
                for patch in self.prediction.patches
            ),
        )
        return replace(
            self,
            shape=grid.source_shape if to_source else grid.shape,
            um_per_px=grid.source_um_per_px if to_source else grid.um_per_px,
            foci=tuple(map(convert_focus, self.foci)),
            measured_deposits=tuple(map(convert_focus, self.deposits)),
            reasons=convert_reasons(self.reasons),
            prediction=prediction,
        )

    @property
    def read_um_per_px(self) -> float | None:
        """The pixel size at which the frame was read."""
        return self.um_per_px or self.prediction.estimated_um_per_px

    @property
    def scale_source(self) -> Literal["given", "estimated", "unknown"]:
        return "given" if self.um_per_px else "estimated" if self.read_um_per_px else "unknown"

    @property
    def scale_contradicted(self) -> bool:
        """True if the pixel size estimated from the tissue contradicts the stated one."""
        return bool(self.um_per_px and self.prediction.estimated_um_per_px)

    @property
    def has_only_local_reasons(self) -> bool:
        """True if every reason has a box. Only then does label 0 mean that cancer is excluded."""
        return not self.by_patch and all(reason.box is not None for reason in self.reasons)

    @property
    def by_patch(self) -> bool:
        """Whether a classifier read it. Its map then shows patches, from which nothing can be measured."""
        return self.provenance.protocol == "patches"

    @property
    def majority(self) -> PatchMajority:
        return PatchMajority.from_scores((patch.score for patch in self.prediction.patches), self.rule.threshold)

    @property
    def skipped(self) -> BoolArray:
        """On the prediction's grid: tissue that none of a classifier's chosen patches covers."""
        skipped: BoolArray = self.prediction.tissue & (self.prediction.probability == 0) & bool(self.prediction.patches)
        return skipped

    @cached_property
    def cancer_fraction(self) -> float | None:
        """The fraction of the tissue in view that is marked as cancer; None from a classifier."""
        if self.by_patch:
            return None
        return compute_cancer_fraction(self._build_working_mask(), self.prediction.tissue)

    @property
    def adjusted(self) -> bool:
        """True if the threshold differs from the model's default."""
        return self.rule.threshold != self.provenance.default_threshold

    def compute_view_mask(self, view: int) -> BoolArray:
        """Return (H, W): where the view with index `view` reaches the threshold."""
        probability = self.prediction.probabilities[view]
        return self._to_mask_grid(_threshold_at_full_size(probability, self.rule.level, self._working_shape))

    @property
    def votes(self) -> UInt8Array:
        """(H, W): how many views reach the threshold."""
        votes = np.zeros(self._working_shape, np.uint8)
        # Ranked first, so that the middle one is `probability` and a majority here is the mask's outline.
        views, median = self.prediction.probabilities, self.prediction.probability
        for ranked in (views.min(axis=0), median, views.max(axis=0)) if len(views) > 1 else (median,):
            votes += _threshold_at_full_size(ranked, self.rule.level, self._working_shape)
        return self._to_mask_grid(votes)

    @property
    def mask(self) -> BoolArray:
        """(H, W): where most views reach the threshold, without components too small to be a focus."""
        return self._to_mask_grid(self._build_working_mask())

    @property
    def obscured(self) -> BoolArray:
        """(H, W): the quality gate's part of `unassessed`, without borderline or unfamiliar tissue."""
        return self._to_mask_grid(resize_mask(self.prediction.unassessed, self._working_shape))

    @property
    def unassessed(self) -> BoolArray:
        """(H, W): what was not assessed, including borderline tissue. It never overlaps `mask`."""
        if not self.borderline.any():
            return self.obscured
        return self._to_mask_grid(self._build_working_labels() == NOT_ASSESSED)

    def labels(self) -> UInt8Array:
        """Return (H, W): the map as a label image."""
        return self._to_mask_grid(self._build_working_labels())

    def read_labels(self, box: Box, downsample: float = 1.0) -> UInt8Array:
        """Return the labels of ``source.read_region(box, downsample)``, sampled at the pixels' centers.

        `source` is the image that has `shape`. Area outside it is NOT_ASSESSED. The first call caches the label image.
        """
        labels, grid = self._cached_labels, self.working_grid
        step = downsample / (grid.downsample if grid and self.shape == grid.source_shape else 1)
        region = sample_nearest(labels, box, step)
        inside = np.zeros(box.shape, bool)
        inside[(box & Box.from_shape(compute_grid_shape(self.shape, downsample))).get_slices_in(box)] = True
        return np.where(inside, region, np.uint8(NOT_ASSESSED))

    @cached_property
    def _cached_labels(self) -> UInt8Array:
        return self._build_working_labels()

    @property
    def _working_shape(self) -> Shape:
        return self.working_grid.shape if self.working_grid else self.shape

    def _build_working_mask(self) -> BoolArray:
        rule, shape = self.rule, self._working_shape
        return build_mask(self.prediction, rule, self.cancer, shape, keeps_small_components=rule.keeps_small_components)

    def _build_working_labels(self) -> UInt8Array:
        labels = self._build_working_mask().view(np.uint8)
        labels *= CANCER
        for cells in (self.prediction.unassessed, self.borderline):
            if cells.any():
                np.maximum(labels, resize_labels(cells * np.uint8(NOT_ASSESSED), self._working_shape), out=labels)
        return labels

    def _to_mask_grid[T: np.generic](self, working: NDArray[T]) -> NDArray[T]:
        grid = self.working_grid
        return grid.to_mask_grid(working) if grid and self.shape == grid.source_shape else working

    def summary(self) -> dict[str, Any]:
        """Return everything but the arrays as JSON values, at full resolution. The keys are a stored format."""
        if (full := self.to_full_resolution()) is not self:
            return full.summary()
        rule, provenance = self.rule, self.provenance
        return {
            "verdict": self.verdict.value,
            "reason": self.reason,
            "reasons": [encode_reason(reason) for reason in self.reasons],
            "note": self.prediction.note,
            "cancer_fraction": self.cancer_fraction,
            "um_per_px": self.read_um_per_px,
            "scale_source": self.scale_source,
            "estimated_um_per_px": self.prediction.estimated_um_per_px,
            "height": self.shape[0],
            "width": self.shape[1],
            "foci": [focus.to_summary() for focus in self.foci],
            "deposits": [deposit.to_summary() for deposit in self.deposits],
            "grade": self.grade and self.grade.value,
            "tissue_mm2": self.tissue_mm2,
            "assessed_fraction": self.assessed_fraction,
            "is_section": self.is_section,
            "mask_downsample": self.mask_downsample,
            "views": len(self.prediction.probabilities),
            **(self._summarize_patches() if self.by_patch else {}),
            "threshold": rule.threshold,
            "min_focus_um2": rule.min_focus_um2,
            "keeps_specks": rule.keeps_small_components,
            "max_unfamiliarity": rule.max_novelty,
            "borderline_share": rule.borderline_fraction,
            "model": provenance.model,
            "model_hash": provenance.model_hash,
            "device": provenance.device,
            "default_threshold": provenance.default_threshold,
            "looks_for": provenance.looks_for,
            "limits": provenance.limits,
            "milliseconds": provenance.milliseconds,
            "tissue": provenance.tissue,
            "protocol": provenance.protocol,
        }

    def _summarize_patches(self) -> dict[str, Any]:
        patches = [
            {"x": patch.x, "y": patch.y, "size": patch.size, "score": patch.score} for patch in self.prediction.patches
        ]
        return {"patch_share": self.majority.fraction, "patch_choice": self.prediction.patch_choice, "patches": patches}


def vote_views(probabilities: UInt8Array) -> UInt8Array:
    """Return the median of (1 or 3, h, w) `probabilities`, which reaches a threshold exactly when a majority does."""
    if len(probabilities) == 1:
        only: UInt8Array = probabilities[0]
        return only
    first, second, third = probabilities
    median: UInt8Array = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    return median


def build_mask(
    prediction: Prediction, rule: DecisionRule, cancer: BoolArray, shape: Shape, *, keeps_small_components: bool
) -> BoolArray:
    """Return the cancer mask at the frame's size.

    Parameters
    ----------
    prediction, rule : Prediction, DecisionRule
        The probabilities, and the threshold for them.
    cancer : (h, w) bool array
        The cells of the foci.
    shape : (int, int)
        Height and width of the frame in pixels.
    keeps_small_components : bool
        Whether cells outside `cancer` that reach the threshold are marked too.
    """
    probability = prediction.probability
    if not keeps_small_components:
        probability = np.where(cancer | (probability < rule.level), probability, 0)
    mask = _threshold_at_full_size(probability, rule.level, shape)
    if prediction.unassessed.any():
        mask[resize_mask(prediction.unassessed, shape)] = False
    return mask


def _threshold_at_full_size(probability: UInt8Array, level: int, shape: Shape) -> BoolArray:
    """Interpolate to `shape`. Cells that only just reach `level` are raised, or they would shrink to a few pixels."""
    raised = np.where(probability >= level, np.maximum(probability, min(255, level + _MIN_CELL_EXCESS)), probability)
    return resize_image(raised, shape) >= level
