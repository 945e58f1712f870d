"""Quality review: frozen calls against the final diagnoses, turnaround, and the second reader's disagreements."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from itertools import pairwise
from pathlib import Path

from frozenread.cases.discordance import VerdictCounts
from frozenread.cases.records import TURNAROUND_BENCHMARK, Case, Finding, Part, format_local_time
from frozenread.cases.store.queries import Store
from frozenread.exports.tables import Cell, write_csv

COLUMNS = {
    "accession": "Accession",
    "part": "Part",
    "received": "Received",
    "pathologist": "Pathologist",
    "turnaround_min": "Minutes",
    "frozen_call": "Frozen call",
    "amended_call": "Amended to",
    "final_diagnosis": "Final",
    "outcome": "Outcome",
    "second_reader": "Second reader",
    "second_reader_disagreed": "It disagreed",
    "final_text": "Final, in words",
    "first_call": "First call",
    "first_call_outcome": "Its outcome",
    "calls": "All calls",
}
"""Each column's name in the CSV, and its heading in the window."""


class Outcome(StrEnum):
    CONCORDANT = "concordant"
    FALSE_NEGATIVE = "false negative"
    FALSE_POSITIVE = "false positive"
    DEFERRED = "deferred"
    AWAITING = "awaiting final"


class Discordance(StrEnum):
    """How the final diagnosis settled a disagreement of the second reader with the frozen call."""

    RIGHT = "and was right"
    WRONG = "and was wrong"
    AWAITING = "awaiting final"


@dataclass(frozen=True)
class Consultation:
    """One part on which a call was made."""

    case: Case
    part: Part
    call: Finding
    """As first signed out: a call amended in the light of the paraffin sections must not count as concordant."""
    verdict_counts: VerdictCounts

    @property
    def outcome(self) -> Outcome:
        return self._judge_finding(self.call)

    @property
    def first_call(self) -> Finding:
        """The first finding that the surgeon was told, even if it was changed or retracted."""
        return next((event.call.finding for event in self.part.calls if event.call), self.call)

    @property
    def first_call_outcome(self) -> Outcome:
        """How `first_call` compares with the final diagnosis."""
        return self._judge_finding(self.first_call)

    @property
    def is_revised(self) -> bool:
        """Whether a positive or negative call was later changed or retracted."""
        return any(
            previous.label in (Finding.POSITIVE, Finding.NEGATIVE) and event.label != previous.label
            for previous, event in pairwise(self.part.calls)
        )

    def _judge_finding(self, finding: Finding) -> Outcome:
        if finding is Finding.DEFERRED:
            return Outcome.DEFERRED
        if self.part.final is None:
            return Outcome.AWAITING
        if self.part.final.finding is finding:
            return Outcome.CONCORDANT
        return Outcome.FALSE_NEGATIVE if finding is Finding.NEGATIVE else Outcome.FALSE_POSITIVE

    @property
    def discordance(self) -> Discordance | None:
        """The outcome of a disagreement between the model and the call, or None if they agree.

        The model disagrees with a positive call only if it assessed every field and found none suspicious.
        """
        found_nothing = self.verdict_counts.fields and not (
            self.verdict_counts.suspicious or self.verdict_counts.not_assessed
        )
        is_discordant = {Finding.NEGATIVE: self.verdict_counts.suspicious, Finding.POSITIVE: found_nothing}.get(
            self.call
        )
        if not is_discordant:
            return None
        return {Outcome.AWAITING: Discordance.AWAITING, Outcome.CONCORDANT: Discordance.WRONG}.get(
            self.outcome, Discordance.RIGHT
        )

    def format_cells(self) -> list[Cell]:
        """Return the cells in the order of `COLUMNS`."""
        part, final = self.part, self.part.final
        return [
            self.case.title,
            self.case.get_part_title(part.id),
            format_local_time(part.received),
            self.case.details.pathologist,
            None if part.turnaround is None else round(part.turnaround.total_seconds() / 60, 1),
            self.call.value,
            part.call.finding.value if part.call and part.amended_from else None,
            final.finding.value if final else None,
            self.outcome.value,
            str(self.verdict_counts),
            self.discordance and self.discordance.value,
            final.text if final else None,
            self.first_call.value,
            self.first_call_outcome.value,
            "; ".join(f"{format_local_time(event.at)} {event.label}" for event in part.calls),
        ]


@dataclass(frozen=True)
class QualityReview:
    consultations: tuple[Consultation, ...]

    @classmethod
    def from_cases(
        cls,
        cases: Iterable[Case],
        verdict_counts: Mapping[str, VerdictCounts],
        since: date = date.min,
        until: date = date.max,
    ) -> QualityReview:
        """Review the called parts of `cases` received from `since` to `until` inclusive; `verdict_counts` is by id."""
        return cls(
            tuple(
                Consultation(case, part, call, verdict_counts.get(part.id, VerdictCounts()))
                for case in cases
                for part in case.parts
                if (call := part.frozen_call) and since <= part.received.astimezone().date() <= until
            )
        )

    @classmethod
    def from_store(cls, store: Store, since: date = date.min, until: date = date.max) -> QualityReview:
        """Like `from_cases` for all of `store`, from `since` to `until`, without parts with only practice images."""
        review = cls.from_cases(store.search_cases(), store.count_verdicts(), since, until)
        practice_parts = store.list_practice_parts()
        return cls(
            tuple(consultation for consultation in review.consultations if consultation.part.id not in practice_parts)
        )

    def compute_figures(self) -> list[tuple[str, str]]:
        """Return (name, value) pairs. Deferred parts count in the deferral rate and times, but not in concordance."""
        outcomes = [consultation.outcome for consultation in self.consultations]
        discordances = [consultation.discordance for consultation in self.consultations]
        times = [
            consultation.part.turnaround
            for consultation in self.consultations
            if consultation.part.turnaround is not None
        ]
        minutes = [time.total_seconds() / 60 for time in times]
        compared = len(outcomes) - outcomes.count(Outcome.DEFERRED) - outcomes.count(Outcome.AWAITING)
        right, wrong = discordances.count(Discordance.RIGHT), discordances.count(Discordance.WRONG)
        first_outcomes = [consultation.first_call_outcome for consultation in self.consultations]
        first_compared = [outcome for outcome in first_outcomes if outcome not in (Outcome.DEFERRED, Outcome.AWAITING)]
        timely_count = sum(time <= TURNAROUND_BENCHMARK for time in times)
        return [
            ("Parts with a call", str(len(outcomes))),
            (
                "Awaiting a final diagnosis",
                str(sum(consultation.part.final is None for consultation in self.consultations)),
            ),
            ("Frozen call concordant with the final", _format_fraction(outcomes.count(Outcome.CONCORDANT), compared)),
            ("False negative", _format_fraction(outcomes.count(Outcome.FALSE_NEGATIVE), compared)),
            ("False positive", _format_fraction(outcomes.count(Outcome.FALSE_POSITIVE), compared)),
            ("Deferred", _format_fraction(outcomes.count(Outcome.DEFERRED), len(outcomes))),
            ("Median turnaround", f"{statistics.median(minutes):.1f} min" if minutes else "none"),
            ("Longest turnaround", f"{max(minutes):.1f} min" if minutes else "none"),
            (
                f"Reported within {TURNAROUND_BENCHMARK.total_seconds() / 60:g} min",
                _format_fraction(timely_count, len(times)),
            ),
            ("Second reader right when it disagreed", _format_fraction(right, right + wrong)),
            (
                "Call changed or retracted",
                _format_fraction(sum(consultation.is_revised for consultation in self.consultations), len(outcomes)),
            ),
            (
                "First call concordant with the final",
                _format_fraction(first_compared.count(Outcome.CONCORDANT), len(first_compared)),
            ),
        ]

    def write_parts(self, path: Path) -> None:
        write_csv(path, list(COLUMNS), (consultation.format_cells() for consultation in self.consultations))

    def write_figures(self, path: Path) -> None:
        write_csv(path, ["measure", "value"], self.compute_figures())


def _format_fraction(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})" if total else "none"
