"""The text shown to the user for each reason: what is wrong, and what to do about it."""

from collections.abc import Iterable

from frozenread.reading.reasons import Abstention, Reason, ReasonCode
from frozenread.tissue.quality.faults import Fault

_SCALE_ADVICE = "Choose the objective, or give the pixel size."
_SCALE_RANGE = "The model reads {min_um_per_px:g} to {max_um_per_px:g} µm/px and this frame is {um_per_px:.3g}."

TEMPLATES: dict[ReasonCode, str] = {
    Fault.NO_TISSUE: "No tissue is in view. Move the slide onto the section, and focus.",
    Fault.ALL_WHITE: "No tissue can be seen. Move the slide onto the section, or shorten the exposure if it is there.",
    Fault.LITTLE_TISSUE: "Too little tissue is in view. Move the slide onto the section.",
    Fault.DARK: (
        "The picture is too dark. Turn the lamp up, lengthen the exposure, or open the light path to the camera."
    ),
    Fault.UNEVEN: (
        "Part of the field is in shade. Centre the condenser, open the field diaphragm, or clear the light path."
    ),
    Fault.BRIGHT: "The tissue is overexposed. Turn the lamp down or shorten the exposure.",
    Fault.DEFOCUS: "Tissue is out of focus. Refocus, and check that the objective and the coverslip are clean.",
    Fault.SOFT: "The picture is too soft to rule cancer out. Use the fine focus.",
    Fault.MOTION: "The picture is smeared by movement. Let the stage come to rest and capture again.",
    Fault.FOLD: "The section is folded. Read a flat part, or cut another section.",
    Fault.OBSCURED: "Something dark or foreign in colour covers the tissue. Clean the slide, or read another part.",
    Fault.GRAY: "The picture has no colour. Set the camera to colour, and use an H&E section.",
    Fault.NOT_H_AND_E: (
        "This does not look like H&E. Use an H&E section, and set the camera's white balance on bare glass."
    ),
    Fault.SWAPPED: (
        "No blue nuclei can be seen. Use an H&E section, and check that the camera does not swap red and blue."
    ),
    Fault.RED_NUCLEI: "The nuclei are more red than blue. Check the haematoxylin and the camera's colour settings.",
    Fault.NO_NUCLEI: "No nuclei can be seen. Move to tissue with cells, or check the haematoxylin.",
    Fault.NO_EOSIN: "There is almost no eosin. Use an H&E section, or check the eosin and the camera's white balance.",
    Fault.INK: "Ink may hide cancer. Look at the tissue under and beside the hatched ink.",
    Fault.NOT_SCANNED: "Part of the tissue was not scanned. Capture the hatched area.",
    Abstention.BORDERLINE: "Part of this field is borderline. Look at it closely, refocused or at another power.",
    Abstention.HIDDEN_FOCUS: (
        "Something suspicious lies in a part that could not be assessed. Refocus or move the slide."
    ),
    Abstention.SCATTERED_MARKS: (
        "Scattered marks add up to more than a focus, though none is one by itself. Look at them closely."
    ),
    Abstention.NOVEL: "This tissue is unlike any that the model was trained on, so it cannot rule cancer out.",
    Abstention.NOT_ASSESSED: "Part of this field was not assessed.",
    Abstention.LOWERED_SENSITIVITY: "A lower sensitivity cannot rule cancer out. Reset the sensitivity.",
    Abstention.LOW_POWER: "Small foci cannot be ruled out at this power. Go to a higher power.",
    Abstention.FIELD_TOO_SMALL: "The field is too small to rule cancer out. Capture a wider one.",
    Abstention.FIELD_TOO_LARGE: "The frame covers more than {limit_mm2:.0f} mm². Export a smaller region.",
    Abstention.NO_STAIN_FIT: (
        "The two stains could not be separated, and this model needs them to rule cancer out. Try another field."
    ),
    Abstention.SCALE_UNKNOWN: (
        "The pixel size is not known, and no tissue shows it. "
        "Choose the objective, or give it with --um-per-px (um_per_px in Python)."
    ),
    Abstention.SCALE_TOO_FINE: f"{_SCALE_RANGE} Go to a lower power, or check the calibration.",
    Abstention.SCALE_TOO_COARSE: f"{_SCALE_RANGE} Go to a higher power, or check the calibration.",
    Abstention.SCALE_UNCERTAIN: f"The tissue shows its magnification too poorly to rule cancer out. {_SCALE_ADVICE}",
    Abstention.SCALE_CONTRADICTED: (
        "The tissue looks like about {estimated_um_per_px:g} µm/px, not {um_per_px:.3g}, "
        "so the map and any size may be wrong. Check the objective."
    ),
    Abstention.FOCUS_AT_OTHER_SCALE: (
        f"Part of this field looks suspicious if the magnification is not quite as estimated. {_SCALE_ADVICE}"
    ),
    Abstention.FOCUS_AT_ESTIMATED_SCALE: (
        "Part of this field looks suspicious at the {estimated_um_per_px:g} µm/px that the tissue suggests. "
        "Check the objective."
    ),
    Abstention.OTHER: "{text}",
}
"""Format strings whose fields are the keys of `Reason.values`."""


SECTION_TEMPLATES: dict[ReasonCode, str] = TEMPLATES | {
    Fault.NO_TISSUE: "No tissue was found on this slide.",
    Abstention.HIDDEN_FOCUS: "Something suspicious lies in a hatched area.",
    Abstention.LOW_POWER: "Small deposits cannot be ruled out at this resolution. Scan at a higher power.",
    Abstention.SCALE_UNCERTAIN: "The pixel size is only estimated, so cancer cannot be ruled out. Give the pixel size.",
}
"""The text for a section, where a field's advice does not apply."""

CAUSES: dict[ReasonCode, str] = {
    **dict.fromkeys([Fault.DEFOCUS, Fault.SOFT, Fault.MOTION], "blur"),
    **dict.fromkeys([Fault.DARK, Fault.UNEVEN, Fault.BRIGHT], "poor exposure"),
    **dict.fromkeys([Abstention.BORDERLINE, Abstention.HIDDEN_FOCUS], "borderline tissue"),
    Fault.FOLD: "folds",
    Fault.INK: "ink",
    Fault.OBSCURED: "dirt or pigment",
    Fault.NOT_SCANNED: "not scanned",
    Abstention.NOVEL: "unfamiliar tissue",
    **dict.fromkeys([Fault.GRAY, Fault.NOT_H_AND_E, Fault.SWAPPED, Fault.NO_NUCLEI], "colours unlike H&E"),
}
"""Short names of the reasons that a part of a section can have."""


def format_reasons(reasons: Iterable[Reason], *, is_section: bool = False) -> str:
    """Return the text of `reasons` in order, for a field unless `is_section`. Repeated text is given once."""
    templates = SECTION_TEMPLATES if is_section else TEMPLATES
    return " ".join(dict.fromkeys(templates[reason.code].format_map(reason.values) for reason in reasons))


def format_unassessed_causes(reasons: Iterable[Reason]) -> str:
    """Return the distinct short names of the local `reasons` of a section, separated by commas."""
    return ", ".join(dict.fromkeys(CAUSES.get(reason.code, "other") for reason in reasons))
