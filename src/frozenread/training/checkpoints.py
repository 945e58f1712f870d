"""Checkpoint files, from which a training run resumes on any Keras backend."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from frozenread.atomic_io import write_atomically
from frozenread.errors import FrozenReadError
from frozenread.training.recipe import TrainingState

CHECKPOINT, CHECKPOINTS = "checkpoint.npz", "checkpoint*.npz"
CHECKPOINT_VERSION = 2
NPZ_ERRORS = (OSError, EOFError, ValueError, KeyError, BadZipFile)
"""What reading a missing or damaged `.npz` raises."""


def save_checkpoint(path: Path, state: TrainingState, arrays: Sequence[Any]) -> None:
    """Write `state` and `arrays`, which may be Keras variables, to `path` atomically."""
    header = json.dumps({"format_version": CHECKPOINT_VERSION, **asdict(state)})
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, *arrays, run=header)


def load_checkpoint(path: Path, identity: str) -> tuple[TrainingState, list[np.ndarray]]:
    """Return the state and arrays at `path`, or a new state and no arrays. Another `identity`'s file is refused."""
    if not path.exists():
        return TrainingState(identity), []
    with _open_checkpoint(path, identity) as (state, file):
        return replace(state, identity=identity), [file[f"arr_{index}"] for index in range(len(file.files) - 1)]


def has_checkpoint(directory: Path, identity: str) -> bool:
    """Return whether `directory` has checkpoints of the run with `identity`. Another run's raise `FrozenReadError`."""
    is_found = False
    for path in sorted(directory.glob(CHECKPOINTS)):
        with _open_checkpoint(path, identity) as (state, _):
            is_found |= state.identity == identity
    return is_found


@contextmanager
def _open_checkpoint(path: Path, identity: str) -> Iterator[tuple[TrainingState, Any]]:
    try:
        with np.load(path) as file:
            header = json.loads(file["run"].item())
            version = header.pop("format_version")
            # A version 1 identity hashes recipe fields that no longer exist, so it cannot be compared.
            if version > CHECKPOINT_VERSION or (version > 1 and header["identity"] != identity):
                owner = "a run on other data, or by another recipe or release"
                raise FrozenReadError(f"{path} belongs to {owner}; choose another --out.")
            yield TrainingState(**header), file
    except NPZ_ERRORS as error:
        raise FrozenReadError(f"{path} is damaged; delete it to start again.") from error
