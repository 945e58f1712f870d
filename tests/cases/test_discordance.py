from frozenread.cases.discordance import describe_discordance, describe_part_discordance
from frozenread.cases.records import Call, Finding
from frozenread.reading.result import Verdict


def test_only_an_uncalled_focus_or_an_unmarked_cancer_is_a_disagreement():
    pairs = [(call, verdict) for call in (*Finding, None) for verdict in (*Verdict, None)]
    assert {pair for pair in pairs if describe_discordance(*pair)} == {
        (Finding.NEGATIVE, Verdict.SUSPICIOUS),
        (Finding.DEFERRED, Verdict.SUSPICIOUS),
        (Finding.POSITIVE, Verdict.NEGATIVE),
    }


def test_only_a_negative_call_on_the_part_is_contradicted_by_one_of_its_images():
    calls = {finding: Call(finding) for finding in Finding} | {None: None}
    pairs = [(finding, verdict) for finding in calls for verdict in (*Verdict, None)]
    contradicted = {
        (finding, verdict) for finding, verdict in pairs if describe_part_discordance(calls[finding], verdict)
    }
    assert contradicted == {(Finding.NEGATIVE, Verdict.SUSPICIOUS)}
