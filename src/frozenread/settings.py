"""The user directory, and the settings that are stored in it."""

import json
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from psygnal import EventedModel
from pydantic import Field

from frozenread.atomic_io import save_json
from frozenread.errors import FrozenReadError
from frozenread.labels.margin import CUT_OFF_MM

FORMAT_VERSION = 1


def get_user_directory() -> Path:
    """Return `FROZENREAD_HOME` or the platform's user data directory, creating it with private permissions."""
    directory = Path(os.environ.get("FROZENREAD_HOME") or user_data_path("FrozenRead", appauthor=False))
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


class Settings(EventedModel):
    """Assigning a field emits `events.<field>`; the window saves after each change."""

    theme: Literal["dark", "light"] = "dark"
    research: bool = False
    read_first: bool | None = None
    """None until the user has answered the offer at first run."""
    research_use_accepted: bool = False
    set_up_offered: bool = False
    """Whether the first run's notice and set-up have been shown."""
    open_directory: str = ""
    """Where the Open dialog starts."""
    export_directory: str = ""
    watched_directory: str = ""
    """Watching resumes at the next start; empty when it is off."""
    live_source: tuple[Literal["camera", "screen", "video"], str] | None = None
    """The kind of the last live source, with the camera's name or the video's path."""
    screen_region: tuple[int, int, int, int] | None = None
    """Left, top, width and height, in desktop points."""
    model_directory: str | None = None
    """None for the bundled model."""
    margin_cut_off_mm: Annotated[float, Field(gt=0, le=50)] = CUT_OFF_MM

    @classmethod
    def load(cls, on_damage: Callable[[str], object] | None = None) -> Settings:
        """Return the stored settings, or the defaults if there are none.

        Parameters
        ----------
        on_damage : callable, optional
            If the file is damaged, it is renamed, `on_damage` receives a message with the new name, and the defaults
            are returned. Without `on_damage`, a damaged file raises FrozenReadError, as a newer one always does.
        """
        path = _get_settings_path()
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] > FORMAT_VERSION:
                raise FrozenReadError(f"{path} was saved by a newer FrozenRead. Install that version.")
            return _decode_settings(_encode_settings(cls()) | stored)
        except (OSError, ValueError, TypeError, KeyError) as error:
            if on_damage is None or isinstance(error, OSError):
                raise FrozenReadError(
                    f"{path} cannot be read. Restore it, or delete it to use the defaults."
                ) from error
        kept_path = path.rename(path.with_name(f"damaged-{datetime.now():%Y%m%d-%H%M%S-%f}-{path.name}"))
        on_damage(
            "The settings were damaged, so the defaults are in use: check the margin cut-off, the model and "
            f"the watched folder. The damaged file is kept as {kept_path}."
        )
        return cls()

    def save(self) -> None:
        save_json(_get_settings_path(), _encode_settings(self))


def _encode_settings(settings: Settings) -> dict[str, Any]:
    """The keys are the stored format, and stay the same when an attribute is renamed."""
    return {
        "version": FORMAT_VERSION,
        "theme": settings.theme,
        "research": settings.research,
        "read_first": settings.read_first,
        "research_use_accepted": settings.research_use_accepted,
        "set_up_offered": settings.set_up_offered,
        "open_folder": settings.open_directory,
        "export_folder": settings.export_directory,
        "watched_folder": settings.watched_directory,
        "live_source": settings.live_source,
        "screen_region": settings.screen_region,
        "model_folder": settings.model_directory,
        "margin_cut_off_mm": settings.margin_cut_off_mm,
    }


def _decode_settings(record: dict[str, Any]) -> Settings:
    return Settings(
        theme=record["theme"],
        research=record["research"],
        read_first=record["read_first"],
        research_use_accepted=record["research_use_accepted"],
        set_up_offered=record["set_up_offered"],
        open_directory=record["open_folder"],
        export_directory=record["export_folder"],
        watched_directory=record["watched_folder"],
        live_source=record["live_source"],
        screen_region=record["screen_region"],
        model_directory=record["model_folder"],
        margin_cut_off_mm=record["margin_cut_off_mm"],
    )


def _get_settings_path() -> Path:
    return get_user_directory() / "settings.json"
