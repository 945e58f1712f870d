"""Flips bits in a case store and truncates it, and checks every query and a backup after each fault.

python -m benchmarks.corruption [FLIPS] [TRUNCATIONS] [CASES]
"""

import random
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from frozenread.cases.store.backup import back_up_store
from frozenread.cases.store.queries import Store
from frozenread.errors import FrozenReadError
from frozenread.session.workspace import Workspace
from tests.support.consultations import add_reading, make_noise_frame, paint_stroke, sign_out_case, start_case

FAILURES = ("wrong data", "unexplained error", "damaged backup")


def populate_store(directory: Path, case_count: int) -> list[str]:
    """Write signed-out cases, each with an image, a reading, labels and a label version, and return their ids."""
    case_ids = []
    with closing(Workspace(directory)) as workspace:
        for index in range(case_count):
            file, part = start_case(workspace, f"27-{index:04}")
            field = workspace.add_field(make_noise_frame(index), part)
            (
                add_reading(field),
                paint_stroke(field.get_annotation()),
                field.get_annotation().clear_labels(),
                paint_stroke(field.get_annotation(), y=index),
            )
            field.get_annotation().confirm_review(), sign_out_case(file), workspace.close_case(file)
            case_ids.append(file.id)
    return case_ids


def load_case_content(store: Store, case_id: str) -> object:
    """Return the case's records, pixels, maps and labels as one comparable value."""
    file = store.load(case_id)
    images = [
        (
            field.record,
            field.part_id,
            field.load_frame().pixels.tobytes(),
            field.thumbnail.tobytes(),
            field.reading and (field.reading.summary(), field.reading.prediction.probabilities.tobytes()),
            field.map and field.map.to_array().tobytes(),
            {reader: annotation.take_snapshot() for reader, annotation in field.annotations.items()},
        )
        for field in file.fields
    ]
    return file.case, file.signed, images


def run_queries(store: Store, case_ids: list[str]) -> list[object]:
    """Return the result of each of the store's queries, or the FrozenReadError that it raised."""
    queries: list[Callable[[], object]] = [
        store.search_cases,
        store.list_readings,
        store.count_verdicts,
        store.list_labelled_cases,
    ]
    queries += [partial(store.search_cases, "27-0001"), partial(store.find, "27-0001")]
    for query in (partial(load_case_content, store), store.load_history, store.list_label_versions):
        queries += [partial(query, case_id) for case_id in case_ids]
    results = []
    for query in queries:
        try:
            results.append(query())
        except FrozenReadError as error:
            results.append(error)
    return results


def generate_faults(content: bytes, flip_count: int, truncation_count: int, seed: int) -> Iterator[tuple[str, bytes]]:
    """Yield the kind of fault and a copy of `content` that has it. Half of the truncations are at page boundaries."""
    rng = random.Random(seed)
    for _ in range(flip_count):
        damaged = bytearray(content)
        damaged[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        yield "flip", bytes(damaged)
    page_size = int.from_bytes(content[16:18])
    for index in range(truncation_count):
        yield "truncation", content[: rng.randrange(0, len(content), page_size if index % 2 else 1)]


def classify_fault(store: Store, backup_path: Path, case_ids: list[str], expected: list[object]) -> str:
    """Return "harmless", "detected" or one of `FAILURES`, for a damaged `store` with a good backup."""
    results = run_queries(store, case_ids)
    errors = [result for result in results if isinstance(result, FrozenReadError)]
    if any(result not in errors and result != original for result, original in zip(results, expected, strict=True)):
        return "wrong data"
    good_backup = backup_path.read_bytes()
    try:
        back_up_store(store, backup_path)
    except FrozenReadError as error:
        errors.append(error)
    if backup_path.read_bytes() != good_backup:
        copy = Store(store.directory / "copy")
        copy.directory.mkdir()
        shutil.copy(backup_path, copy.path)
        if run_queries(copy, case_ids) != expected:
            return "damaged backup"
    if not all("damaged" in str(error) for error in errors):
        return "unexplained error"
    return "detected" if errors else "harmless"


def inject_faults(flip_count: int, truncation_count: int, case_count: int, seed: int = 0) -> Counter[tuple[str, str]]:
    """Return the number of trials by kind of fault and outcome. Each trial has a fresh copy of the store."""
    outcomes = Counter[tuple[str, str]]()
    with TemporaryDirectory() as name:
        original, good_backup = Store(Path(name) / "original"), Path(name) / "good"
        case_ids = populate_store(original.directory, case_count)
        back_up_store(original, good_backup)
        expected = run_queries(original, case_ids)
        assert not any(isinstance(result, FrozenReadError) for result in expected)
        for kind, content in generate_faults(original.path.read_bytes(), flip_count, truncation_count, seed):
            with TemporaryDirectory() as trial_name:
                store = Store(Path(trial_name) / "store")
                store.directory.mkdir()
                store.path.write_bytes(content)
                backup_path = Path(shutil.copy(good_backup, trial_name))
                outcomes[kind, classify_fault(store, backup_path, case_ids, expected)] += 1
    return outcomes


def main(flip_count: int = 500, truncation_count: int = 50, case_count: int = 20) -> None:
    outcomes = inject_faults(flip_count, truncation_count, case_count)
    for kind in ("flip", "truncation"):
        print(kind, {outcome: outcomes[kind, outcome] for outcome in ("harmless", "detected", *FAILURES)})
    sys.exit(any(outcome in FAILURES for _, outcome in outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
