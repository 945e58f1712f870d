"""Measurements of a label image, and their text for the window and the report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frozenread.frames.geometry import Line, Point
from frozenread.labels.deposits import Focus, compute_cancer_fraction, find_foci
from frozenread.labels.margin import CUT_OFF_MM, MarginDistance, measure_margin
from frozenread.labels.margin_lines import DEFAULT_NAME, Margin, to_polyline
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.typing import BoolArray, UInt8Array

_MAX_LISTED_FOCI = 5


@dataclass(frozen=True)
class Measurements:
    """The result of `measure`. Sizes in mm are None when the pixel size is unknown."""

    um_per_px: float | None
    cancer_mm2: float | None
    cancer_fraction: float | None
    """The fraction of the tissue that is cancer, from 0 to 1; None without a tissue mask."""
    foci: tuple[Focus, ...]
    """In descending order of area."""
    rulers: tuple[Line, ...]
    margins: tuple[MarginDistance, ...]
    """One result for each margin, in the order given."""
    incomplete: bool = False
    """Whether cancer may lie in the field without being labelled."""
    is_grouped: bool = False
    """Whether each of `foci` is a deposit: a group of neighbouring foci, as in a section."""

    @property
    def margin(self) -> MarginDistance | None:
        """The most concerning of `margins`, or None if there are none."""
        return min(self.margins, key=lambda margin: margin.sort_key, default=None)

    @property
    def closest_margin(self) -> MarginDistance | None:
        """The one of `margins` that is nearest to labelled cancer, or None without a margin or cancer."""
        measured = (margin for margin in self.margins if margin.shortest)
        return min(measured, key=lambda margin: margin.distance_px, default=None)

    @property
    def rulers_mm(self) -> tuple[float, ...]:
        return tuple(math.dist(*line) * self.um_per_px / 1000 for line in self.rulers) if self.um_per_px else ()

    def format_cancer_lines(self) -> list[str]:
        if not self.foci:
            qualifier = ", but the field was not fully assessed" if self.incomplete else ""
            return [f"No cancer is labelled{qualifier}."]
        quantities = [] if self.cancer_mm2 is None else [f"{format_size(self.cancer_mm2)} mm²"]
        if self.cancer_fraction is not None:
            quantities.append(
                f"{self.cancer_fraction:.0%} of the tissue"
                if self.cancer_fraction >= 0.01
                else "under 1% of the tissue"
            )
        singular, plural = ("deposit", "deposits") if self.is_grouped else ("focus", "foci")
        count = f"{len(self.foci)} {singular if len(self.foci) == 1 else plural}"
        lines = [f"Cancer: {', '.join([count, *quantities])}."]
        if diameters := sorted((focus.diameter_mm for focus in self.foci if focus.diameter_mm), reverse=True):
            listed = ", ".join(format_size(diameter) for diameter in diameters[:_MAX_LISTED_FOCI])
            remainder = (
                f", and {len(diameters) - _MAX_LISTED_FOCI} shorter" if len(diameters) > _MAX_LISTED_FOCI else ""
            )
            lines.append(f"Longest diameter: {listed} mm{remainder}.")
        return lines

    def format_focus_lines(self) -> list[str]:
        """Return one line of text for each focus whose size is known."""
        noun = "Deposit" if self.is_grouped else "Focus"
        return [
            f"{noun} {number}: {format_size(focus.diameter_mm)} mm across, {format_size(focus.area_mm2)} mm²"
            for number, focus in enumerate(self.foci, start=1)
            if focus.diameter_mm and focus.area_mm2
        ]

    def format_margin_lines(self) -> list[str]:
        """Return each margin's finding, the most concerning first, prefixed with its name unless it is unnamed."""
        if [margin.name for margin in self.margins] == [DEFAULT_NAME]:
            return [self.margins[0].sentence]
        return [f"{each.name}: {each.sentence}" for each in sorted(self.margins, key=lambda margin: margin.sort_key)]

    def format_lines(self) -> list[str]:
        return self.format_margin_lines() + self.format_cancer_lines() + format_ruler_lines(self.rulers, self.um_per_px)

    def to_summary(self) -> dict[str, Any]:
        """Return the measurements as JSON values, with the keys of the documented file formats."""
        return {
            "um_per_px": self.um_per_px,
            "cancer_mm2": self.cancer_mm2,
            "cancer_share": self.cancer_fraction,
            "foci": [focus.to_summary() for focus in self.foci],
            "rulers": self.rulers,
            "margin": self.margin and self.margin.to_summary(),
            "margins": [margin.to_summary() for margin in self.margins],
            "is_grouped": self.is_grouped,
            "incomplete": self.incomplete,
            "rulers_mm": self.rulers_mm,
        }


def measure(
    labels: UInt8Array,
    um_per_px: float | None,
    *,
    margin: Sequence[Point] = (),
    margins: Sequence[Margin] = (),
    rulers: Sequence[Line] = (),
    tissue: BoolArray | None = None,
    cut_off_mm: float = CUT_OFF_MM,
    may_miss_cancer: bool = False,
    scale_confirmed: bool = True,
    is_section: bool = False,
) -> Measurements:
    """Measure the cancer in `labels` and decide each margin's finding.

    Parameters
    ----------
    labels : (H, W) uint8
        In the three label values.
    um_per_px : float or None
        The pixel size, if known.
    margin : sequence of (x, y)
        One unnamed margin line in pixels; empty if there is none.
    margins : sequence of Margin
        Named margins, each of which is judged by itself.
    rulers : sequence of lines
        Pairs of (x, y) in pixels.
    tissue : (h, w) bool or None
        The tissue mask, which may be a coarser grid that spans the image.
    cut_off_mm, may_miss_cancer, scale_confirmed, is_section
        As for `frozenread.labels.margin.measure_margin`.
    """
    cancer = labels == CANCER
    area = int(np.count_nonzero(cancer))
    fraction = None
    # A reading that abstains on the whole image has a one-cell grid, which does not locate the tissue.
    tissue = None if tissue is None or tissue.size == 1 else tissue
    if tissue is not None and tissue.any():
        fraction = compute_cancer_fraction(cancer, tissue)
    if margin:
        margins = [Margin(DEFAULT_NAME, to_polyline(margin)), *margins]
    distances = tuple(
        measure_margin(
            labels,
            each.points,
            um_per_px,
            name=each.name,
            tissue=tissue,
            cut_off_mm=cut_off_mm,
            may_miss_cancer=may_miss_cancer,
            scale_confirmed=scale_confirmed,
            is_section=is_section,
        )
        for each in margins
    )
    return Measurements(
        um_per_px,
        area * (um_per_px / 1000) ** 2 if um_per_px else None,
        fraction,
        find_foci(cancer, um_per_px),
        tuple(rulers),
        distances,
        may_miss_cancer or bool((labels == NOT_ASSESSED).any()),
    )


def format_length(line: Line, um_per_px: float | None) -> str:
    """Format the length of `line` in mm, or in pixels if `um_per_px` is None."""
    length = math.dist(*line)
    return f"{format_size(length * um_per_px / 1000)} mm" if um_per_px else f"{length:.0f} px"


def format_ruler_lines(rulers: Sequence[Line], um_per_px: float | None) -> list[str]:
    """Return one line of text with the lengths of `rulers` at `um_per_px`, or an empty list without rulers."""
    return [f"Ruler: {', '.join(format_length(line, um_per_px) for line in rulers)}."] if rulers else []


def format_size(value: float) -> str:
    """Format `value`, in mm or mm², with two decimals, or as many more as two significant digits need."""
    return f"{value:.{max(2, 1 - math.floor(math.log10(value or 1)))}f}"
