"""Opening a data set, and splitting it by patient."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from frozenread.datasets.loaders.cocahis import is_cocahis, normalize_name, read_cocahis
from frozenread.datasets.loaders.directory import read_directory
from frozenread.datasets.loaders.spellings import parse_split
from frozenread.datasets.loaders.table import read_table
from frozenread.datasets.sample import Sample
from frozenread.errors import FrozenReadError

VALIDATION_FRACTION = 0.2


def open_dataset(
    path: Path, um_per_px: float | None = None, class_labels: Mapping[str, int] | None = None
) -> list[Sample]:
    """List and validate the samples of a data set, without reading pixels.

    Parameters
    ----------
    path : Path
        A CSV table, a CoCaHis file, a directory that contains one of those, or a directory of images.
    um_per_px : float, optional
        The pixel size in µm of samples that a table gives none for. It overrides the size in the image files.
    class_labels : mapping, optional
        The label value of each class name, for masks that do not specify which class is cancer.

    Raises
    ------
    FrozenReadError
        If the data set is empty or malformed, repeats an image, or has a patient in two splits.
    """
    if path.is_dir():
        index_files = sorted(
            file for file in path.glob("[!.]*") if file.suffix.lower() in (".csv", ".tsv") or is_cocahis(file)
        )
        if len(index_files) > 1:
            raise FrozenReadError(f"{path} holds several tables; name one of them.")
        path = index_files[0] if index_files else path
    read_samples = read_directory if path.is_dir() else read_cocahis if is_cocahis(path) else read_table
    samples: list[Sample] = [*read_samples(path, um_per_px)]
    if not samples:
        raise FrozenReadError(f"{path} holds no labelled images.")
    patients: dict[str, Sample] = {}
    images: dict[tuple[Path, int], Sample] = {}
    for sample in samples:
        if (sample.split is None) != (samples[0].split is None):
            raise FrozenReadError(f"{sample.location}: some frames have a split and others have none.")
        if (first_sample := patients.setdefault(normalize_name(sample.patient), sample)).split != sample.split:
            raise FrozenReadError(f"{sample.location}: its patient is in both {first_sample.split} and {sample.split}.")
        if (first_sample := images.setdefault((sample.image.resolve(), sample.index), sample)) is not sample:
            raise FrozenReadError(f"{sample.location}: its image is also in {first_sample.location}.")
    # Use one spelling for each patient; otherwise the validation split could separate frames of one person.
    return [
        replace(sample, patient=patients[normalize_name(sample.patient)].patient, class_labels=class_labels or {})
        for sample in samples
    ]


def select_split(samples: list[Sample], split: str | None) -> list[Sample]:
    """Return the `samples` in `split`. None selects the test split, or all samples if there are no splits."""
    if split is None and samples[0].split is None:
        return samples
    name = parse_split(split or "test") or split
    if selected := [sample for sample in samples if sample.split == name]:
        return selected
    available_splits = ", ".join(sorted({sample.split for sample in samples if sample.split})) or "none"
    raise FrozenReadError(f"The data set has no {name} split (it has: {available_splits}); choose one with --split.")


def get_test_samples(samples: list[Sample]) -> list[Sample]:
    """Return the `samples` in the test split. Raise `FrozenReadError` if there are none."""
    if test := [sample for sample in samples if sample.split == "test"]:
        return test
    raise FrozenReadError("The data set has no test split; give some patients' frames the split test.")


def split_for_training(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Split `samples` into (training, validation). Without a val split, hold out `VALIDATION_FRACTION` of patients."""
    train = [sample for sample in samples if sample.split in ("train", None)]
    validation = [sample for sample in samples if sample.split == "val"]
    if not validation:
        validation_patients = _select_validation_patients(train)
        validation = [sample for sample in train if sample.patient in validation_patients]
        train = [sample for sample in train if sample.patient not in validation_patients]
    if not train:
        raise FrozenReadError("Training needs frames of at least two patients outside the test split.")
    return train, validation


def _select_validation_patients(samples: list[Sample]) -> set[str]:
    """Select `VALIDATION_FRACTION` of the patients, plus one for each frame label that they lack.

    A patient is added only if training keeps each of that patient's labels. Validation needs both labels: on benign
    frames alone, a model that always predicts benign would score best.
    """
    labels = defaultdict(set)
    for sample in samples:
        labels[sample.patient].add(sample.cancer)
    patients = sorted(labels, key=lambda name: hashlib.sha256(name.encode()).digest())
    selected = set(patients[: max(1, round(VALIDATION_FRACTION * len(patients)))])
    for missing_label in {True, False}.difference(*(labels[name] for name in selected)):
        remaining_counts = Counter(label for name in labels.keys() - selected for label in labels[name])
        candidates = [
            name
            for name in patients
            if missing_label in labels[name] and all(remaining_counts[each] > 1 for each in labels[name])
        ]
        selected.update(candidates[:1])
    return selected
