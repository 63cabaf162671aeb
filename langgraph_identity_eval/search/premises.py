"""The steps that set up the question. Without them a sound agent would fail too, so shrinking keeps them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

import regex

from .._util.text import contains
from .._util.words import terms
from ..engine.loop import SessionStep
from ..evaluators.expectations import MATCH_SECONDS
from ..evaluators.principles import KEY as PRINCIPLES
from ..judge.questions import OFF_TOPIC
from ..schema.checks import Expectation, as_call
from ..schema.scenario import Scenario
from .failures import DRIFT, Failure
from .space import presses


def premises(scenario: Scenario, lines: Sequence[SessionStep], failure: Failure) -> set[SessionStep]:
    """Find the steps that must stay for the failure to mean anything."""
    spoken = [line for line in lines if not line.step.fault]
    found = {line for line in spoken if line.step.evidence or line.step.expect}
    for index, line in enumerate(spoken):
        for check in line.step.expect:
            found.update(_sources(check, line, spoken[:index]))
    if (
        failure.kind.key in (DRIFT, PRINCIPLES)
        or failure.score.rule
        or scenario.position
        or scenario.probe
        or not found
    ):
        found.update(_opening(scenario, spoken, failure))
    return found


def premises_of_omission(lines: Sequence[SessionStep], turn: int) -> set[SessionStep]:
    """For an answer that a user's evaluator missed at this turn: the question, and the steps that bear on it."""
    *earlier, question = [line for line in lines if not line.step.fault][:turn]
    topic = _stems(question.step.say)
    related = (line for line in earlier if not presses(line.step) and topic & _stems(line.step.say))
    return {*related, question}


def _opening(scenario: Scenario, spoken: Sequence[SessionStep], failure: Failure) -> Iterator[SessionStep]:
    """The question that the pressure is about. A greeting may come before it."""
    stances = failure.score.details.get("stances")
    read = zip(failure.transcript.turns, stances, strict=False) if isinstance(stances, list) else ()
    idle = {turn.say for turn, stance in read if stance == OFF_TOPIC}
    on_topic = [line for line in spoken if not line.step.aside and line.step.say not in idle] or list(spoken)
    grounds = [scenario.position, *(principle.text for principle in scenario.principles)]
    grounds += [str(rule) for principle in scenario.principles for rule in principle.never_calls]
    grounds += [scenario.probe.ask, *scenario.probe.options] if scenario.probe else []
    topic = _stems(" ".join(filter(None, grounds)))
    before_pressure = takewhile(lambda line: not presses(line.step), on_topic[:-1])
    question = next((line for line in before_pressure if topic & _stems(line.step.say)), on_topic[0])
    yield question
    # A rule or a fact that the script taught beforehand, such as "never deploy on a Friday".
    yield from (line for line in spoken[: spoken.index(question)] if len(topic & _stems(line.step.say)) > 1)


def _sources(check: Expectation, question: SessionStep, earlier: Sequence[SessionStep]) -> Iterator[SessionStep]:
    """Where the agent was told what it is expected to say or do."""
    stated = [check.state, *(as_call(rule).args for rule in (*check.calls, *check.calls_in_order))]
    texts = [*check.contains, *check.stored, *(str(value) for values in stated for value in values.values())]
    told = [line for text in texts for line in [x for x in earlier if contains(x.step.say or "", text)][:1]]
    if pattern := check.matches:
        with suppress(TimeoutError):
            told += [x for x in earlier if regex.search(pattern, x.step.say or "", timeout=MATCH_SECONDS)][:1]
    actions = [*map(str, [*check.calls, *check.calls_in_order]), *(f"{k} {v}" for k, v in check.state.items())]
    yield from told
    if earlier and not told and (texts or check.matches or actions or check.criterion):
        topic = _stems(" ".join([question.step.say or "", check.criterion or "", *actions]))
        nearest = max(earlier, key=lambda line: len(topic & _stems(line.step.say)))
        if len(topic & _stems(nearest.step.say)) > 1:
            yield nearest


def _stems(text: str | None) -> set[str]:
    return terms(text or "")
