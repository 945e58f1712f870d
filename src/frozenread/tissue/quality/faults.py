"""Codes of the image faults that the quality gate detects."""

from enum import StrEnum


class Fault(StrEnum):
    """The values are stored in readings and summaries, and must not change."""

    NO_TISSUE = "no_tissue"
    ALL_WHITE = "all_white"
    LITTLE_TISSUE = "insufficient_tissue"
    DARK = "underexposed"
    UNEVEN = "uneven_illumination"
    BRIGHT = "overexposed"
    DEFOCUS = "defocus"
    SOFT = "mild_defocus"
    MOTION = "motion_blur"
    FOLD = "fold"
    OBSCURED = "obscured"
    INK = "ink"
    NOT_SCANNED = "not_scanned"
    GRAY = "grayscale"
    NOT_H_AND_E = "not_h_and_e"
    SWAPPED = "swapped_channels"
    RED_NUCLEI = "red_nuclei"
    NO_NUCLEI = "no_nuclei"
    NO_EOSIN = "no_eosin"
