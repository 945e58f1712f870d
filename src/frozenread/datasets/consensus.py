"""Inter-reader agreement: Fleiss' kappa per frame and pooled, and each reader's F1 against the consensus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frozenread.datasets.metrics import ConfusionCounts
from frozenread.labels.agreement import VoteCounts, compute_kappa_from_counts, describe_kappa
from frozenread.labels.raster import CANCER
from frozenread.typing import UInt8Array


@dataclass(frozen=True, eq=False)
class Agreement:
    """Counts for one frame or for pooled `frames`. It stores no pixels, so memory does not grow with a study."""

    name: str
    rating_counts: tuple[NDArray[np.int64], ...]
    """`VoteCounts.count_ratings` of each frame."""
    readers: Mapping[str, ConfusionCounts]
    """Each reader's confusion matrix against the consensus."""
    model: ConfusionCounts | None
    """None if no model labels were given."""
    frames: tuple[Agreement, ...] = ()

    @classmethod
    def from_labels(
        cls, name: str, vote_counts: VoteCounts, labels: Mapping[str, UInt8Array], model: UInt8Array | None = None
    ) -> Agreement:
        """Compute the agreement on one frame, over the pixels that every reader assessed.

        A tie counts as not cancer: excluding ties would give any two readers an F1 of 1.

        Parameters
        ----------
        name : str
            The frame's name.
        vote_counts : VoteCounts
            The votes of `labels`.
        labels : mapping
            Each reader's (H, W) label image.
        model : (H, W) uint8, optional
            The model's label image, which is scored but does not vote.
        """
        is_rated = vote_counts.rated
        consensus = (vote_counts.cancer > vote_counts.reader_count // 2)[is_rated]

        def compare_with_consensus(label_image: UInt8Array) -> ConfusionCounts:
            return ConfusionCounts.from_masks((label_image == CANCER)[is_rated], consensus)

        readers = {reader: compare_with_consensus(label_image) for reader, label_image in labels.items()}
        return cls(
            name, (vote_counts.count_ratings(),), readers, None if model is None else compare_with_consensus(model)
        )

    @classmethod
    def pool_frames(cls, frames: Sequence[Agreement]) -> Agreement:
        """Pool all pixels of `frames`, as in Sitnik et al. (2021). A reader is scored on the frames they labelled."""
        readers: dict[str, ConfusionCounts] = {}
        for frame in frames:
            for reader, counts in frame.readers.items():
                readers[reader] = readers.get(reader, ConfusionCounts()) + counts
        model_counts = [frame.model for frame in frames if frame.model is not None]
        rating_counts = tuple(counts for frame in frames for counts in frame.rating_counts)
        return cls(
            "Overall",
            rating_counts,
            readers,
            sum(model_counts, ConfusionCounts()) if model_counts else None,
            tuple(frames),
        )

    @property
    def kappa(self) -> float | None:
        """Fleiss' kappa, or None if every rating is the same."""
        return compute_kappa_from_counts(self.rating_counts)

    def to_summary(self) -> dict[str, Any]:
        """Return the output of `frozenread agreement --json`."""
        return {
            "fleiss_kappa": self.kappa,
            "strength": describe_kappa(self.kappa),
            "pixels": sum(int(counts.sum()) for counts in self.rating_counts),
            "reader_f1": {reader: counts.f1 for reader, counts in self.readers.items()},
            "model_f1": self.model and self.model.f1,
        } | ({"frames": [{"name": frame.name, **frame.to_summary()} for frame in self.frames]} if self.frames else {})

    def list_rows(self) -> list[list[str | float | None]]:
        """Return a header row, a row for each frame, and a pooled row unless there is exactly one frame."""
        rows: list[list[str | float | None]] = [
            ["Frame", "Kappa", "Agreement", *(f"F1 {reader}" for reader in self.readers), "F1 model"]
        ]
        for agreement in self.frames if len(self.frames) == 1 else [*self.frames, self]:
            f1_scores = [
                counts.f1 if counts else None for counts in (*map(agreement.readers.get, self.readers), agreement.model)
            ]
            rows.append([agreement.name, agreement.kappa, describe_kappa(agreement.kappa), *f1_scores])
        return rows if self.model else [row[:-1] for row in rows]

    def format_table(self) -> list[list[str]]:
        """Return `list_rows` with every cell formatted as text."""
        return [[f"{cell:.3f}" if isinstance(cell, float) else cell or "-" for cell in row] for row in self.list_rows()]
