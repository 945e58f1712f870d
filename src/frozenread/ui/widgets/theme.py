"""The light and dark themes."""

from dataclasses import asdict, dataclass
from string import Template

from qtpy.QtGui import QColor, QIcon, QPalette
from qtpy.QtWidgets import QApplication

from frozenread.paths import RESOURCES


@dataclass(frozen=True)
class Theme:
    """Colours by role. Every text colour has a contrast of 4.5 or more on its ground (WCAG 2, level AA)."""

    window: str
    panel: str
    raised: str
    canvas: str
    border: str
    text: str
    muted: str
    disabled: str
    accent: str
    on_accent: str
    selected: str
    warning: str
    warning_ground: str
    danger: str
    danger_ground: str


THEMES = {
    "dark": Theme(
        window="#14181d",
        panel="#1d232a",
        raised="#2a323c",
        canvas="#0c0f12",
        border="#39434f",
        text="#e8ecf1",
        muted="#a3aebb",
        disabled="#66717e",
        accent="#5cb3f5",
        on_accent="#06121c",
        selected="#1f3d56",
        warning="#f5c15c",
        warning_ground="#3b3015",
        danger="#ff9a8c",
        danger_ground="#47201c",
    ),
    "light": Theme(
        window="#eceff3",
        panel="#ffffff",
        raised="#f3f5f8",
        canvas="#d9dee5",
        border="#c3cbd5",
        text="#18212b",
        muted="#505c6a",
        disabled="#97a1ad",
        accent="#0b62a8",
        on_accent="#ffffff",
        selected="#d5e8f8",
        warning="#7a4d00",
        warning_ground="#fdf0d0",
        danger="#a82416",
        danger_ground="#fde3df",
    ),
}

# Icons keep these very objects, so changing them in place recolours every icon. Until a theme is applied, as in
# the napari plugin, they are greys that show on any host's theme.
ICON = QColor("#8893a0")
DISABLED_ICON = QColor("#608893a0")


def load_application_icon() -> QIcon:
    return QIcon(str(RESOURCES / "icon.svg"))


def apply_theme(theme: Theme) -> None:
    """Apply `theme` to the application's palette, style sheet and icons."""
    ICON.setRgba(QColor(theme.text).rgba())
    DISABLED_ICON.setRgba(QColor(theme.disabled).rgba())
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    # Qt takes three times as long to swap one style sheet for another as to drop it and set a new one.
    application.setStyleSheet("")
    application.setPalette(_make_palette(theme))
    application.setStyleSheet(Template((RESOURCES / "theme.qss").read_text("utf-8")).substitute(asdict(theme)))


def _make_palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.raised), QColor(theme.window))
    for roles, color in (
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), theme.text),
        ((role.Base, role.ToolTipBase), theme.panel),
        ((role.AlternateBase,), theme.raised),
        ((role.Highlight, role.Link), theme.accent),
        ((role.HighlightedText,), theme.on_accent),
        ((role.PlaceholderText,), theme.muted),
    ):
        for each in roles:
            palette.setColor(each, QColor(color))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(theme.disabled))
    return palette
