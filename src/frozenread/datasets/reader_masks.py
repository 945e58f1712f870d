"""Agreement between readers whose labels are mask files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from frozenread.atomic_io import make_directory
from frozenread.datasets.consensus import Agreement
from frozenread.errors import FrozenReadError
from frozenread.labels.agreement import VoteCounts
from frozenread.labels.io.files import POLYGON_SUFFIXES, read_labels
from frozenread.labels.io.masks import MASK_SUFFIXES, write_mask
from frozenread.typing import UInt8Array

_WORKER_COUNT = 2
"""Decoding dominates the time and releases the GIL. More workers would use too much memory on large frames."""


@dataclass(frozen=True)
class _MaskSet:
    """The label files of one frame. `name` is None if the files were given directly instead of in directories."""

    name: str | None
    readers: Mapping[str, Path]
    model: Path | None


def agreement_of_files(
    paths: Sequence[Path],
    model: Path | None = None,
    *,
    vote: Path | None = None,
    agreement_map: Path | None = None,
    class_labels: Mapping[str, int] | None = None,
) -> Agreement:
    """Compute the agreement between readers from their label files.

    Parameters
    ----------
    paths : sequence of Path
        A label file for each reader, or a directory for each reader with frames matched by file name.
    model : Path, optional
        The model's labels: a file or a directory, like `paths`.
    vote, agreement_map : Path, optional
        Output paths for the majority vote and the agreement map: files or directories, like `paths`.
    class_labels : mapping, optional
        The label value of each class name, for files that do not specify which class is cancer.
    """

    def compute_frame_agreement(masks: _MaskSet) -> Agreement:
        labels_by_path: dict[Path, UInt8Array] = {}
        shape = None
        # GeoJSON takes its size from a mask, so masks are read first.
        label_paths = filter(None, [*masks.readers.values(), masks.model])
        for path in sorted(label_paths, key=lambda path: path.suffix.lower() in POLYGON_SUFFIXES):
            labels_by_path[path] = read_labels(path, shape, class_labels, in_dataset=masks.name is not None)
            shape = labels_by_path[path].shape
        labels = {reader: labels_by_path[path] for reader, path in masks.readers.items()}
        model_labels = labels_by_path[masks.model] if masks.model else None
        vote_counts = VoteCounts.from_labels(list(labels.values()))
        for output_path, compute_image in (
            (vote, vote_counts.compute_majority),
            (agreement_map, vote_counts.compute_agreement_map),
        ):
            if output_path:
                path = output_path / f"{masks.name}.png" if masks.name else output_path
                make_directory(path.parent)
                write_mask(path, compute_image(), None)
        return Agreement.from_labels(masks.name or "Frame", vote_counts, labels, model_labels)

    with ThreadPoolExecutor(_WORKER_COUNT) as pool:
        return Agreement.pool_frames(list(pool.map(compute_frame_agreement, _group_masks_by_frame(paths, model))))


def _group_masks_by_frame(paths: Sequence[Path], model: Path | None) -> list[_MaskSet]:
    if len({path.resolve() for path in paths}) < len(paths):
        raise FrozenReadError("The same mask is given twice; each reader counts once.")
    readers = dict(zip(_make_reader_names(paths), paths, strict=True))
    input_paths = [*paths, model] if model else paths
    if not any(path.is_dir() for path in input_paths):
        return [_MaskSet(None, readers, model)]
    if file_paths := [path for path in input_paths if not path.is_dir()]:
        raise FrozenReadError(
            f"{file_paths[0]} is not a folder; give a mask for each reader or a folder for each reader."
        )
    masks = {directory: dict(_iter_masks(directory)) for directory in input_paths}
    names = sorted({name for directory in paths for name in masks[directory]})
    if not names:
        raise FrozenReadError("The readers' folders hold no masks.")
    for directory, frame_masks in masks.items():
        if missing_names := [name for name in names if name not in frame_masks]:
            raise FrozenReadError(
                f"{directory} has no mask for {missing_names[0]}; every folder needs the same frames."
            )
    return [
        _MaskSet(name, {reader: masks[path][name] for reader, path in readers.items()}, model and masks[model][name])
        for name in names
    ]


def _make_reader_names(paths: Sequence[Path]) -> list[str]:
    names = [path.resolve().name for path in paths]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]


def _iter_masks(directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield (frame name, path) for each label file, skipping the overlays that `frozenread read` writes."""
    files = [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in MASK_SUFFIXES and not path.name.startswith(".") and ".overlay." not in path.name
    ]
    names = [path.stem.removesuffix(".ome").removesuffix(".mask") for path in files]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise FrozenReadError(f"{directory} has more than one mask for {duplicates[0]}; keep one.")
    yield from zip(names, files, strict=True)
    # `frozenread read --geojson` writes both forms of the same labels; the mask takes precedence.
    for path in sorted(directory.glob("[!.]*.geojson", case_sensitive=False)):
        if path.stem not in names:
            yield path.stem, path
