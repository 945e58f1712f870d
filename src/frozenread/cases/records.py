"""The immutable records of a consultation: the case, its parts, calls and sign-outs."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Protocol
from uuid import uuid4

from frozenread.errors import FrozenReadError
from frozenread.labels.margin import CUT_OFF_MM

TURNAROUND_BENCHMARK = timedelta(minutes=20)
"""The customary limit from receiving a specimen to telephoning the surgeon."""


class _HasPartId(Protocol):
    @property
    def part_id(self) -> str | None: ...


def generate_id() -> str:
    """Return a random id, which is unique across processes and carries no patient information."""
    return uuid4().hex


def get_current_time() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


def format_local_time(timestamp: datetime) -> str:
    """Return `timestamp` in the local time zone, to the minute."""
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M}"


def normalize_text(text: str) -> str:
    """Return `text` without case, accents, spaces or punctuation: "O'Brien Čačić" becomes "obriencacic"."""
    return "".join(character for character in unicodedata.normalize("NFKD", text).casefold() if character.isalnum())


def normalize_accession(accession: str) -> str:
    """Return `accession` for comparison, without case, spaces or punctuation: "s27 0142" equals "S27-0142"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", accession).casefold()))


class Finding(StrEnum):
    """A pathologist's conclusion. The model's is a `Verdict`."""

    POSITIVE = "positive"
    NEGATIVE = "negative"
    DEFERRED = "deferred"


class Primary(StrEnum):
    UNKNOWN = "unknown"
    COLORECTAL = "colorectal"
    OTHER = "other"


@dataclass(frozen=True)
class Details:
    """The identifiers and clinical context of a case. Every value may be empty."""

    accession: str = ""
    second_identifier: str = ""
    theatre: str = ""
    question: str = ""
    primary: Primary = Primary.UNKNOWN
    primary_text: str = ""
    chemotherapy: bool = False
    pathologist: str = ""


@dataclass(frozen=True)
class Call:
    """What the surgeon was told, and who took the call."""

    finding: Finding
    text: str = ""
    told: str = ""


@dataclass(frozen=True)
class CallEvent:
    """A call to the surgeon at time `at`, or a retraction if `call` is None."""

    at: datetime
    call: Call | None

    @property
    def label(self) -> str:
        """The call's finding, or "retracted"."""
        return self.call.finding.value if self.call else "retracted"


@dataclass(frozen=True)
class FinalDiagnosis:
    """What the paraffin sections showed: positive or negative."""

    finding: Finding
    text: str = ""


@dataclass(frozen=True)
class Part:
    """One specimen of a case."""

    name: str = ""
    received: datetime = field(default_factory=get_current_time)
    calls: tuple[CallEvent, ...] = ()
    """Every call and retraction, oldest first. Events are appended and never removed."""
    final: FinalDiagnosis | None = None
    first_signed: Finding | None = None
    """The call when this part was first signed out, which no amendment changes."""
    id: str = field(default_factory=generate_id)

    @property
    def call(self) -> Call | None:
        """The current call; None before the first call and after a retraction."""
        return self.calls[-1].call if self.calls else None

    @property
    def frozen_call(self) -> Finding | None:
        """The finding that tables count: as first signed out, or else the latest told, even if it was retracted."""
        return self.first_signed or next((event.call.finding for event in reversed(self.calls) if event.call), None)

    @property
    def reported_index(self) -> int | None:
        """Index in `calls` of the call that stopped the clock: the first since the last retraction."""
        if self.call is None:
            return None
        return max((index + 1 for index, event in enumerate(self.calls) if event.call is None), default=0)

    @property
    def reported(self) -> datetime | None:
        """The time of the call at `reported_index`."""
        return None if self.reported_index is None else self.calls[self.reported_index].at

    @property
    def is_chronological(self) -> bool:
        """Whether `received` and the times of `calls` are in ascending order."""
        times = [self.received, *(event.at for event in self.calls)]
        return times == sorted(times)

    def with_timeline(self, received: datetime, call_times: Sequence[datetime]) -> Part:
        """Return a copy with the time of receipt `received` and one time of `call_times` for each of `calls`.

        Raises
        ------
        FrozenReadError
            If the times are changed, and are out of order or in the future.
        """
        calls = tuple(replace(event, at=at) for event, at in zip(self.calls, call_times, strict=True))
        part = replace(self, received=received, calls=calls)
        if part != self and (not part.is_chronological or max([received, *call_times]) > get_current_time()):
            raise FrozenReadError(
                "A part cannot be received after it was reported, calls must stay in order, "
                "and no time can be in the future."
            )
        return part

    def with_call_time(self, index: int, at: datetime) -> Part:
        """Return a copy in which `calls[index]` has the time `at`."""
        calls = list(self.calls)
        calls[index] = replace(calls[index], at=at)
        return replace(self, calls=tuple(calls))

    @property
    def turnaround(self) -> timedelta | None:
        return None if self.reported is None else self.reported - self.received

    @property
    def amended_from(self) -> Finding | None:
        """The call that was first signed out, if it is another now."""
        return None if self.call and self.call.finding is self.first_signed else self.first_signed


@dataclass(frozen=True)
class SignOut:
    by: str
    at: datetime
    reason: str | None = None
    """The reason for the amendment that this sign-out completed."""


@dataclass(frozen=True)
class Case:
    details: Details = field(default_factory=Details)
    parts: tuple[Part, ...] = field(default_factory=lambda: (Part(),))
    created: datetime = field(default_factory=get_current_time)
    sign_outs: tuple[SignOut, ...] = ()
    """The first sign-out, then one for each finished amendment."""
    amending: str | None = None
    """The reason for the amendment under way."""
    margin_cut_off_mm: float = CUT_OFF_MM
    """Stored with the case, so that changing the setting does not alter existing reports."""
    id: str = field(default_factory=generate_id)

    @property
    def frozen(self) -> bool:
        return bool(self.sign_outs) and self.amending is None

    @property
    def title(self) -> str:
        return self.details.accession.strip() or f"Unnamed case of {self.created.astimezone():%H:%M:%S}"

    def get_part(self, part_id: str) -> Part:
        return {part.id: part for part in self.parts}[part_id]

    def get_part_title(self, part_id: str) -> str:
        """Return the title of the part `part_id`, such as "Part 2: segment VI"."""
        part = self.get_part(part_id)
        return f"Part {self.parts.index(part) + 1}" + (f": {part.name}" if part.name else "")

    def number_fields[F: _HasPartId](self, fields: Sequence[F]) -> list[tuple[str, F]]:
        """Return (number, image) for `fields` in display order: "1" in a single-part case, otherwise such as "2.1"."""
        return [
            (f"{part_number}.{number}" if len(self.parts) > 1 else str(number), image)
            for part_number, part in enumerate(self.parts, 1)
            for number, image in enumerate((image for image in fields if image.part_id == part.id), 1)
        ]

    def is_overdue(self, timestamp: datetime) -> bool:
        """Return True if at `timestamp` the case is not signed out and has exceeded `TURNAROUND_BENCHMARK`."""
        return not self.sign_outs and self.get_elapsed_time(timestamp) > TURNAROUND_BENCHMARK

    def get_elapsed_time(self, timestamp: datetime) -> timedelta:
        """Return the longest wait of an unreported part at `timestamp`, or else the longest turnaround."""
        waiting_times = [timestamp - part.received for part in self.parts if part.reported is None]
        return max(waiting_times or [part.turnaround or timedelta() for part in self.parts])
