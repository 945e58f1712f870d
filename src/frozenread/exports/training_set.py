"""Export of reviewed labels as a pseudonymised data set for `frozenread train`."""

import csv
import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from frozenread.atomic_io import write_directory_atomically
from frozenread.cases.copies import CaseCopy, ImageCopy
from frozenread.cases.records import Case, Finding, normalize_text
from frozenread.cases.store.queries import Store
from frozenread.errors import FrozenReadError
from frozenread.frames.conversion import add_alpha
from frozenread.labels.io.masks import write_mask
from frozenread.labels.raster import CANCER, NOT_ASSESSED
from frozenread.typing import ProgressCallback, UInt8Array

FORMAT_VERSION = 1
TABLE = "dataset.csv"
SPLITS = {"train": 14, "val": 3, "test": 3}
"""The target number of patients in each split, out of 20."""
_COLUMNS = ("image", "mask", "label", "patient", "split", "um_per_px", "source", "format_version")


@dataclass(frozen=True)
class ExportResult:
    frames: Counter[str]
    """By split."""
    patients: int
    excluded: Counter[str]
    """Frames, by reason."""

    def __str__(self) -> str:
        splits = ", ".join(f"{self.frames[split]} {split}" for split in SPLITS)
        summary = f"Frames exported: {self.frames.total()} ({splits}). "
        summary += f"Patients: {self.patients}.{_format_exclusions(self.excluded)}"
        empty = " or ".join(split for split in SPLITS if not self.frames[split])
        return f"{summary} No patient is in {empty} yet; the next new ones will be." if empty else summary


def export_training_set(directory: Path, store: Store, progress: ProgressCallback | None = None) -> ExportResult:
    """Write every image of `store` with reviewed labels, and their table, to the new `directory`.

    `progress` receives fractions from 0 to 1.
    """
    cases, labelled = store.search_cases(), store.list_labelled_cases()
    patients = assign_pseudonyms(cases)
    cases = [case for case in cases if case.id in labelled]
    rows, excluded = [], Counter[str]()
    with write_directory_atomically(directory) as temporary_directory:
        (temporary_directory / "images").mkdir()
        (temporary_directory / "masks").mkdir()
        # Not in chronological order, which the files' modification times would reveal.
        for index, case in enumerate(sorted(cases, key=lambda case: case.id)):
            for field in CaseCopy.of(store.load(case.id)).fields:
                if progress:
                    progress(index / len(cases))
                if (labels := field.get_labels()) is None:
                    continue
                if field.coverage is not None:
                    labels = np.where(field.coverage, labels, np.uint8(NOT_ASSESSED))
                if reason := _get_exclusion_reason(case, field, labels):
                    excluded[reason] += 1
                    continue
                patient, um_per_px = patients[case.id], field.record.um_per_px
                name = f"{patient}-{_hash_id(field.record.id)}.png"
                image = add_alpha(field.pixels.get_pixels(), field.coverage)
                Image.fromarray(image).save(temporary_directory / "images" / name, compress_level=1)
                write_mask(temporary_directory / "masks" / name, labels, um_per_px)
                label = "cancer" if (labels == CANCER).any() else "benign"
                rows.append((name, label, patient, um_per_px))
        if not rows:
            raise FrozenReadError(f"No case has reviewed labels that can be exported.{_format_exclusions(excluded)}")
        splits = _assign_persistent_splits(store, patients, {patient for _, _, patient, _ in rows})
        with (temporary_directory / TABLE).open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(_COLUMNS)
            for name, label, patient, um_per_px in sorted(rows):
                files = f"images/{name}", f"masks/{name}"
                table.writerow([*files, label, patient, splits[patient], um_per_px, "frozenread", FORMAT_VERSION])
    return ExportResult(Counter(splits[patient] for _, _, patient, _ in rows), len(splits), excluded)


def assign_pseudonyms(cases: Sequence[Case]) -> dict[str, str]:
    """Return a patient pseudonym by case id. `cases` that share a normalised identifier share a pseudonym.

    The pseudonym is derived from the random id of the patient's first case, so it reveals no identifier.
    """
    cases_by_key = defaultdict(list)
    for case in cases:
        for key in _get_identifier_keys(case):
            cases_by_key[key].append(case)
    codes: dict[str, str] = {}
    for first in sorted(cases, key=lambda case: (case.created, case.id)):
        pending = [first]
        while pending:
            if (case := pending.pop()).id not in codes:
                codes[case.id] = f"p{_hash_id(first.id)}"
                pending += [other for key in _get_identifier_keys(case) for other in cases_by_key.pop(key, ())]
    return codes


def assign_splits(patients: Collection[str], previous: Mapping[str, str]) -> dict[str, str]:
    """Return the split of each of `patients`: its `previous` one, or else the split furthest below its target.

    Empty splits are filled first, so three patients cover all three.
    """
    splits = {patient: previous[patient] for patient in patients if patient in previous}
    counts = Counter(splits.values())
    for patient in sorted(set(patients) - set(splits)):
        splits[patient] = min(SPLITS, key=lambda split: (counts[split] > 0, (counts[split] + 0.5) / SPLITS[split]))
        counts[splits[patient]] += 1
    return splits


def _assign_persistent_splits(store: Store, codes: Mapping[str, str], patients: set[str]) -> dict[str, str]:
    """Assign splits and store them by case, so that no patient changes split as the store grows."""
    with store.edit_splits() as stored:
        # When two patients are merged, train takes precedence over val and test, to prevent leakage.
        previous = {codes[key]: split for split in reversed(SPLITS) for key in codes if stored.get(key) == split}
        splits = assign_splits(patients, previous)
        stored.update({key: splits[patient] for key, patient in codes.items() if patient in splits})
    return splits


def _get_identifier_keys(case: Case) -> list[tuple[str, str]]:
    """Return keys that ignore case, accents, punctuation, leading zeros and word order."""
    second = case.details.second_identifier
    keys = [
        ("accession", normalize_text(case.details.accession)),
        ("second", normalize_text(second).lstrip("0")),
        ("words", " ".join(sorted(filter(None, map(normalize_text, second.replace(",", " ").split()))))),
    ]
    return [key for key in keys if key[1]]


def _get_exclusion_reason(case: Case, field: ImageCopy, labels: UInt8Array) -> str | None:
    final = next(part.final for part in case.parts if part.id == field.part_id)
    reasons = {
        "synthetic": field.record.synthetic,
        "with no second identifier to group them by": not normalize_text(case.details.second_identifier),
        "with no pixel size": field.record.um_per_px is None,
        "with an unconfirmed pixel size": not field.record.is_scale_confirmed(field.reading),
        "with nothing assessed": (labels == NOT_ASSESSED).all(),
        "labelled cancer against a negative final diagnosis": (
            final and final.finding is Finding.NEGATIVE and (labels == CANCER).any()
        ),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _format_exclusions(excluded: Counter[str]) -> str:
    return f" Left out: {'; '.join(f'{count} {reason}' for reason, count in excluded.items())}." if excluded else ""


def _hash_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
