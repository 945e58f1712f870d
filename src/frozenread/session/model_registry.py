"""The selectable models: the bundled one, and copies of those that the user has imported."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from frozenread import paths
from frozenread.atomic_io import make_directory, write_atomically
from frozenread.errors import FrozenReadError
from frozenread.models.loader import MANIFEST_NAME, compute_file_hash, load_model, read_manifest
from frozenread.models.manifest import ModelManifest
from frozenread.reading.reader import Reader
from frozenread.settings import get_user_directory
from frozenread.typing import ProgressCallback


@dataclass(frozen=True)
class RegistryEntry:
    """One model in the list. Its graphs are checked only when it is imported or used."""

    directory: Path
    manifest: ModelManifest | None
    error_message: str = ""
    """Why `manifest` could not be read."""

    @property
    def name(self) -> str:
        return self.manifest.name if self.manifest else self.directory.name

    @property
    def imported(self) -> bool:
        return self.directory.parent == get_registry_directory()


def get_registry_directory() -> Path:
    return get_user_directory() / "models"


def list_models(active_directory: Path) -> list[RegistryEntry]:
    """Return the bundled model, then the others by name. `active_directory` is listed even outside the registry."""
    others = {*get_registry_directory().glob("[!.]*/"), active_directory} - {paths.MODEL}
    entries = sorted(map(_read_entry, others), key=lambda entry: (entry.name.casefold(), entry.directory))
    return [_read_entry(paths.MODEL), *entries]


def import_model(source: Path, progress: ProgressCallback = lambda fraction: None) -> Path:
    """Copy the model at `source` into the registry, reporting to `progress`, and return the copy's directory.

    Only the files that its manifest lists are copied. Importing it again repairs a damaged copy.
    """
    names = [*load_model(source).manifest.sha256, MANIFEST_NAME]
    target = get_registry_directory() / compute_file_hash(source / MANIFEST_NAME)[:16]
    Reader(source, "cpu")  # Refuses a graph that cannot be loaded.
    if not _is_intact(target):
        make_directory(target.parent)
        with write_atomically(target) as temporary_path:
            temporary_path.mkdir()
            for index, name in enumerate(names):
                progress(index / len(names))
                shutil.copyfile(source / name, temporary_path / name)
            if not _is_intact(temporary_path):
                raise FrozenReadError(f"The model in {source} changed while it was being copied; import it again.")
            shutil.rmtree(target, ignore_errors=True)
    return target


def load_and_check_model(directory: Path, active_directory: Path) -> None:
    """Raise if the model in `directory` cannot be loaded, and import `active_directory` so that it stays listed."""
    Reader(directory, "cpu")
    if (
        active_directory != paths.MODEL
        and active_directory.parent != get_registry_directory()
        and _is_intact(active_directory)
    ):
        import_model(active_directory)


def remove_model(entry: RegistryEntry) -> None:
    """Delete the imported copy `entry`. Saved readings keep their maps and the model's name."""
    if not entry.imported:
        raise FrozenReadError("Only an imported model can be removed.")
    try:
        shutil.rmtree(entry.directory)
    except OSError as error:
        raise FrozenReadError(f"{entry.name} could not be removed: {error.strerror or error}.") from error


def _read_entry(directory: Path) -> RegistryEntry:
    try:
        return RegistryEntry(directory, read_manifest(directory))
    except FrozenReadError as error:
        return RegistryEntry(directory, None, str(error))


def _is_intact(directory: Path) -> bool:
    try:
        load_model(directory)
    except FrozenReadError:
        return False
    return True
