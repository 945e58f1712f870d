"""File dialogs for directories, images and videos."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog

from frozenread.acquisition import video
from frozenread.frames.formats import loader as files
from frozenread.frames.formats.slides.reader import SLIDE_SUFFIXES
from frozenread.ui.services import AppServices


def choose_directory(services: AppServices) -> Path | None:
    title = "The folder where the camera's software saves"
    return _to_path(QFileDialog.getExistingDirectory(services.window, title, _get_start_directory(services)))


def choose_image(services: AppServices, title: str) -> Path | None:
    return _to_path(
        QFileDialog.getOpenFileName(
            services.window, title, _get_start_directory(services), _make_name_filter(files.SUFFIXES)
        )[0]
    )


def choose_images(services: AppServices, title: str, directory: str) -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(
        services.window, title, directory, _make_name_filter(files.SUFFIXES | SLIDE_SUFFIXES, "Pictures and slides")
    )
    return [Path(name) for name in names]


def choose_slide(services: AppServices, title: str) -> Path | None:
    name_filter = _make_name_filter(SLIDE_SUFFIXES, "Slides")
    return _to_path(QFileDialog.getOpenFileName(services.window, title, _get_start_directory(services), name_filter)[0])


def choose_video(services: AppServices) -> Path | None:
    name_filter = _make_name_filter(video.SUFFIXES, "Videos")
    return _to_path(
        QFileDialog.getOpenFileName(
            services.window, "A video to rehearse with", _get_start_directory(services), name_filter
        )[0]
    )


def _get_start_directory(services: AppServices) -> str:
    return services.settings.watched_directory or services.settings.open_directory


def _make_name_filter(suffixes: Iterable[str], name: str = "Pictures") -> str:
    return f"{name} ({' '.join(f'*{suffix} *{suffix.upper()}' for suffix in sorted(suffixes))});;All files (*)"


def _to_path(name: str) -> Path | None:
    return Path(name) if name else None
