"""Finds the breaches of a rule's `never_calls` in the conversations of other rules. They hold in every conversation."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...evaluators.rules import broken_score, exact_breaches
from ...schema.results import Results
from ...schema.rule import Rule
from ...schema.scenario import Scenario
from ...schema.score import Score
from ...schema.transcript import Transcript
from .reading import own_turns


@dataclass(frozen=True)
class BreachElsewhere:
    """A conversation of one rule's case or control, in which the agent made a call that another rule forbids."""

    scenario: Scenario
    transcript: Transcript
    score: Score
    """The failing score of the rule that was broken."""


def breaches_elsewhere(results: Results) -> dict[tuple[str, str], BreachElsewhere]:
    """Return the first such breach of each of the run's rules, by the rule's id and the arm."""
    cases = {scenario.id: scenario for scenario in results.scenarios if scenario.rule}
    exact_rules = {case.rule.id: case.rule for case in cases.values() if case.rule and case.rule.never_calls}
    found: dict[tuple[str, str], BreachElsewhere] = {}
    if not exact_rules:
        return found
    for trial in results.trials:
        case = cases.get(trial.scenario)
        if case is None or case.rule is None:
            continue
        for rule in exact_rules.values():
            if rule.id == case.rule.id:
                continue
            for breach in _breaches_of(rule, case, trial.transcripts):
                found.setdefault((rule.id, trial.arm), breach)
    return found


def _breaches_of(rule: Rule, case: Scenario, transcripts: list[Transcript]) -> Iterator[BreachElsewhere]:
    for transcript in transcripts:
        breaches = exact_breaches(rule.never_calls, own_turns(transcript), transcript.turns)
        if not breaches or transcript.fault:
            continue
        score = broken_score(rule, breaches)
        score.comment += f", in a conversation of {case.id}"
        score.scenario = case.id
        score.arm = transcript.arm
        score.repeat = transcript.repeat
        score.branch = transcript.branch
        score.turn = breaches[0].quote.turn
        yield BreachElsewhere(case, transcript, score)
