"""The verdict card, which always shows the model's limitations beside the verdict."""

from dataclasses import dataclass, replace

import qtawesome
from qtpy.QtWidgets import QFrame, QLabel

from frozenread.reading.grading import Grade
from frozenread.reading.result import Reading, Verdict
from frozenread.rendering.text import (
    VERDICT_TITLES,
    format_findings,
    format_model_limits,
    format_verdict,
    list_cautions,
)
from frozenread.ui.widgets.controls import make_column, make_label, make_row, show_text

BADGE_ICON_PX = 22
NO_SCALE = "The pixel size is not known. Choose the objective, or calibrate it (Ctrl+K)."


@dataclass(frozen=True)
class Badge:
    """A verdict indicator. Text, icon and colour all differ between states, so none depends on colour alone."""

    word: str
    icon: str
    background: str
    foreground: str = "#ffffff"


BADGES = {
    Verdict.SUSPICIOUS: Badge(VERDICT_TITLES[Verdict.SUSPICIOUS], "mdi6.alert", "#c2340f"),
    Verdict.NEGATIVE: Badge(VERDICT_TITLES[Verdict.NEGATIVE], "mdi6.circle-outline", "#14698f"),
    Verdict.CANNOT_ASSESS: Badge(VERDICT_TITLES[Verdict.CANNOT_ASSESS], "mdi6.help-box", "#f0b93a", "#221900"),
}
POSSIBLE = Badge("Possible cancer", "mdi6.alert-outline", "#8a5a00")
"""A suspicious reading with no likely deposit, which does not get the alarm colour."""
UNREAD = Badge("Not read", "mdi6.minus", "#566270")
READING = Badge("Reading…", "mdi6.timer-sand", "#566270")
HIDDEN = Badge("Hidden", "mdi6.eye-off", "#566270")


def make_verdict_badge(reading: Reading) -> Badge:
    """Return the badge for the verdict of `reading`."""
    if reading.grade is Grade.POSSIBLE:
        return POSSIBLE
    return replace(BADGES[reading.verdict], word=format_verdict(reading))


class VerdictCard(QFrame):
    """Sets its own colours, so that it looks the same in the application and in any napari theme."""

    def __init__(self, no_scale: str = NO_SCALE) -> None:
        """`no_scale` replaces the reason for an unknown pixel size, which refers to command-line options."""
        super().__init__()
        self._no_scale = no_scale
        self.setProperty("role", "card")
        self._badge = QFrame()
        self._badge.setObjectName("badge")
        self._icon = QLabel()
        self.verdict = make_label(wrap=False)
        self._badge.setLayout(make_row(self._icon, self.verdict, None, margin=6))
        self._badge.setToolTip("The second reader's verdict on this image alone, never on the specimen")
        self._current_badge: Badge | None = None
        self.reason = make_label()
        self.cautions = make_label(role="warning")
        self.limits = make_label(role="small")
        self.body = make_column(self._badge, self.reason, self.cautions)
        self.setLayout(make_column(self.body, self.limits, margin=8))
        self.limits.hide()
        self.show_state(UNREAD)

    def show_model(self, looks_for: str, limits: tuple[str, ...], tissue: str | None = None) -> None:
        show_text(self.limits, format_model_limits(looks_for, limits, tissue))

    def show_reading(self, reading: Reading, synthetic: bool = False) -> None:
        self.show_state(
            make_verdict_badge(reading), format_findings(reading) if reading.read_um_per_px else self._no_scale
        )
        show_text(self.cautions, "\n".join(list_cautions(reading, synthetic)))
        self.show_model(reading.provenance.looks_for, reading.provenance.limits, reading.provenance.tissue)

    def show_state(self, badge: Badge, text: str = "") -> None:
        show_text(self.reason, text)
        show_text(self.cautions, None)
        if badge != self._current_badge:
            self._current_badge = badge
            self.verdict.setText(badge.word)
            self._icon.setPixmap(qtawesome.icon(badge.icon, color=badge.foreground).pixmap(BADGE_ICON_PX))
            self._badge.setStyleSheet(
                f"#badge {{ background: {badge.background}; border-radius: 5px; }}"
                f"QLabel {{ background: transparent; color: {badge.foreground}; font-size: 13pt; font-weight: 600; }}"
            )
