"""Loading and saving of model directories: `model.json` and the files whose hashes it lists."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.models.manifest import FORMAT_VERSION, ModelManifest

MANIFEST_NAME = "model.json"
MAX_MANIFEST_BYTES = 20_000_000

_DESCRIPTIVE_FIELDS = {"name", "tissue", "looks_for", "limits", "training", "scores"}
_ALWAYS_HASHED = {"format_version", "stain_estimator", "protocol"}
"""Other settings are hashed only when not at their default, so that adding one changes no existing hash."""


@dataclass(frozen=True)
class Model:
    """A model directory whose files match its manifest."""

    directory: Path
    manifest: ModelManifest

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the file hashes and of every setting that affects a reading; descriptions are excluded."""
        non_default = {
            name for name, field in ModelManifest.model_fields.items() if getattr(self.manifest, name) != field.default
        }
        settings = self.manifest.model_dump_json(include=(non_default | _ALWAYS_HASHED) - _DESCRIPTIVE_FIELDS)
        return hashlib.sha256(settings.encode()).hexdigest()


def compute_file_hash(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_model(directory: Path) -> Model:
    """Load the model in `directory`. Raises FrozenReadError if it is incomplete, altered or from a newer release."""
    manifest = read_manifest(directory)
    for name in sorted({manifest.graphs.cpu, manifest.graphs.float32, *manifest.sha256}):
        with _report_os_errors(directory, name) as path:
            if compute_file_hash(path) != manifest.sha256.get(name):
                raise make_model_error(directory, f"{name} does not match its hash")
    return Model(directory, manifest)


def read_manifest(directory: Path) -> ModelManifest:
    """Return the manifest in `directory` without verifying the files that it lists."""
    with _report_os_errors(directory, MANIFEST_NAME) as path:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise make_model_error(directory, f"{MANIFEST_NAME} is larger than {MAX_MANIFEST_BYTES // 10**6} MB")
        text = path.read_bytes()
    try:
        fields = json.loads(text)
        if fields["format_version"] > FORMAT_VERSION:
            raise make_model_error(directory, "it was made by a newer FrozenRead")
        return ModelManifest.model_validate(fields)
    except ValidationError as error:
        details = error.errors()[0]
        # A model-level validation error has no field location.
        subject = f"has no valid {details['loc'][0]}" if details["loc"] else "has contradictory settings"
        explanation = f" ({details['ctx']['error']})" if details["type"] == "value_error" else ""
        raise make_model_error(directory, f"{MANIFEST_NAME} {subject}{explanation}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise make_model_error(directory, f"{MANIFEST_NAME} is damaged") from error


@contextmanager
def _report_os_errors(directory: Path, name: str) -> Iterator[Path]:
    try:
        yield directory / name
    except OSError as error:
        raise make_model_error(directory, f"{name} cannot be opened ({error.strerror})") from error


def save_manifest(directory: Path, manifest: ModelManifest) -> None:
    """Write `manifest` to `directory` atomically, in the current format version."""
    current = manifest.model_copy(update={"format_version": FORMAT_VERSION})
    with write_atomically(directory / MANIFEST_NAME) as temporary_path:
        temporary_path.write_text(current.model_dump_json(indent=2) + "\n", encoding="utf-8")


def make_model_error(directory: Path, reason: str) -> FrozenReadError:
    """Return the error for the unusable model in `directory`; `reason` is a clause with no full stop."""
    return FrozenReadError(f"The model in {directory} cannot be used: {reason}.")
