"""The model's verdicts for a part, and their comparison with the pathologist's call."""

from collections.abc import Iterable
from dataclasses import dataclass

from frozenread.cases.records import Call, Details, Finding, Primary
from frozenread.reading.result import Verdict

CALLED_NEGATIVE = "Your call on the part is negative, but the second reader found a suspicious focus."
FIELD_CALLS = {Finding.POSITIVE: "Cancer", Finding.NEGATIVE: "No cancer", Finding.DEFERRED: "Unsure"}
"""The display text for a call on one field."""


def describe_discordance(call: Finding | None, verdict: Verdict | None) -> str | None:
    """Return a message if the unaided `call` and the model's `verdict` on one field conflict, else None.

    A field that was not assessed conflicts with no call.
    """
    match call, verdict:
        case Finding.NEGATIVE, Verdict.SUSPICIOUS:
            return "You saw no cancer, but the second reader found a suspicious focus."
        case Finding.DEFERRED, Verdict.SUSPICIOUS:
            return "You were unsure, and the second reader found a suspicious focus."
        case Finding.POSITIVE, Verdict.NEGATIVE:
            return "You saw cancer, but the second reader marked none in this field."
    return None


def describe_part_discordance(call: Call | None, verdict: Verdict | None) -> str | None:
    """Return the message for an image whose `verdict` contradicts the `call` to the surgeon on its part, or None."""
    # Only a negative call applies to every image of the part.
    is_missed = call is not None and call.finding is Finding.NEGATIVE and verdict is Verdict.SUSPICIOUS
    return CALLED_NEGATIVE if is_missed else None


@dataclass(frozen=True)
class VerdictCounts:
    """The number of fields in a part: in total, suspicious and not assessed."""

    fields: int = 0
    suspicious: int = 0
    not_assessed: int = 0

    @classmethod
    def from_verdicts(cls, verdicts: Iterable[Verdict | None]) -> VerdictCounts:
        """Count `verdicts`. None, for a field without a reading, counts as not assessed."""
        verdict_list = list(verdicts)
        return cls(
            len(verdict_list),
            verdict_list.count(Verdict.SUSPICIOUS),
            verdict_list.count(Verdict.CANNOT_ASSESS) + verdict_list.count(None),
        )

    def __str__(self) -> str:
        if not self.fields:
            return "No fields yet"
        count = f"{self.suspicious} of {self.fields} {'field' if self.fields == 1 else 'fields'} suspicious"
        return f"{count}, {self.not_assessed} not assessed" if self.not_assessed else count


def list_qualifications(details: Details) -> list[str]:
    """Return a message for each item of `details` that makes the model less reliable."""
    messages = []
    if details.primary is Primary.OTHER:
        messages.append("The primary is not colorectal: the bundled model was not trained to find this cancer.")
    if details.chemotherapy:
        messages.append("After chemotherapy, scant or altered tumour may be missed.")
    return messages


def summarize_fields(counts: VerdictCounts, details: Details) -> str:
    """Return `counts` as text, such as "1 of 6 fields suspicious.", with the qualifications for `details`."""
    return " ".join([f"{counts}.", *list_qualifications(details)])
