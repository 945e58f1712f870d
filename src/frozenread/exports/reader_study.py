"""Agreement between the named readers who labelled the frames of cases."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from frozenread.cases.copies import CaseCopy, ImageCopy
from frozenread.cases.records import normalize_text
from frozenread.cases.store.queries import Store
from frozenread.datasets.consensus import Agreement
from frozenread.errors import FrozenReadError
from frozenread.exports.tables import write_csv
from frozenread.frames.frame import Frame
from frozenread.frames.resampling import resize_image, resize_labels
from frozenread.labels.agreement import VoteCounts
from frozenread.rendering.overlay import draw_overlay
from frozenread.typing import ProgressCallback, UInt8Array

MAX_NAME_LENGTH = 60


def normalize_reader_name(text: str) -> str:
    """Return `text` with whitespace collapsed; raise FrozenReadError if it is blank or too long."""
    name = " ".join(text.split())
    if not normalize_text(name) or len(name) > MAX_NAME_LENGTH:
        raise FrozenReadError(f"A reader needs a name, of up to {MAX_NAME_LENGTH} letters.")
    return name


def get_study_labels(field: ImageCopy) -> dict[str, UInt8Array]:
    """Return the (H, W) labels of each study reader of `field`.

    The pathologist's labels are excluded, because they may have started as a copy of the map.
    """
    return {reader: labels for reader in field.study_readers if (labels := field.get_labels(reader)) is not None}


def count_field_votes(field: ImageCopy) -> VoteCounts:
    """Return the per-pixel vote counts of the study readers of `field`."""
    return VoteCounts.from_labels(list(get_study_labels(field).values()))


def compute_agreement(fields: Iterable[tuple[str, ImageCopy]]) -> Agreement:
    """Return the pooled agreement over the (name, image) pairs in `fields` that have two or more study readers."""
    frames = []
    spellings: dict[str, str] = {}
    for name, field in fields:
        if len(field.study_readers) > 1:
            # Two spellings of one reader's name would otherwise be scored separately.
            labels = {
                spellings.setdefault(normalize_text(reader), reader): reader_labels
                for reader, reader_labels in get_study_labels(field).items()
            }
            model = field.reading.labels() if field.reading and not field.reading.by_patch else None
            frames.append(Agreement.from_labels(name, VoteCounts.from_labels(list(labels.values())), labels, model))
    if not frames:
        raise FrozenReadError("No frame here has been labelled by two readers yet.")
    return Agreement.pool_frames(frames)


def compute_store_agreement(
    store: Store, progress: ProgressCallback | None = None, *, read_first: bool = False
) -> Agreement:
    """Return the agreement over all cases of `store`, loaded one at a time, reporting fractions to `progress`.

    With `read_first`, the model is not scored on images whose reading is concealed.
    """
    labelled = store.list_labelled_cases()
    cases = [case for case in store.search_cases() if case.id in labelled]

    def iterate_fields() -> Iterable[tuple[str, ImageCopy]]:
        for index, case in enumerate(reversed(cases)):
            if progress:
                progress(index / len(cases))
            open_case = store.load(case.id)
            open_case.set_read_first(read_first)
            for number, field in CaseCopy.of(open_case).list_numbered_fields():
                yield f"{case.title}, frame {number}", field

    return compute_agreement(iterate_fields())


def write_agreement(path: Path, agreement: Agreement) -> None:
    """Write `agreement` to the CSV file `path`."""
    heading, *rows = agreement.list_rows()
    write_csv(path, list(map(str, heading)), rows)


def draw_vote_counts(frame: Frame, votes: VoteCounts, max_side_px: int) -> tuple[UInt8Array, UInt8Array]:
    """Return two RGB uint8 images of `frame`, of at most `max_side_px`: the majority of `votes`, and a heat map."""
    vote = draw_overlay(frame, votes.compute_majority(), max_side_px)
    shape = vote.shape[0], vote.shape[1]
    fraction = resize_labels(votes.compute_agreement_map(), shape)
    gray = resize_image(frame.pixels, shape)[..., 1:2]
    heat_map = cv2.applyColorMap(fraction, cv2.COLORMAP_VIRIDIS)[..., ::-1]
    return vote, np.where(fraction[..., None] > 0, heat_map // 4 * 3 + gray // 4, gray)
