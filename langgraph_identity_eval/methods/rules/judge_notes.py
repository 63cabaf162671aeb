"""Puts a case's questions to the judge, and keeps the answers on the transcript.

The search reads each conversation as it grows, and scoring reads it again. With the answers kept in between, no turn is
paid for twice. `reading.py` draws the verdict from them.
"""

import functools
from dataclasses import dataclass, field, replace

from ..._util.files import read_packaged
from ...evaluators.rules import Breach, kind_for, read_rules
from ...evaluators.simulation import fixed_texts
from ...judge.judge import Judge
from ...judge.queries import answers_to
from ...judge.questions import Judgment, Question, QuestionKind
from ...schema.checks import as_call
from ...schema.scenario import Scenario
from ...schema.transcript import Transcript, Turn
from .cases import complying_calls, forbidden_here, rule_and_case

Gap = tuple[int, Judgment]
"""The number of a turn on which there is no verdict, and the answer that left it open."""


@dataclass(frozen=True)
class JudgeNotes:
    """The judge's answers on the first turns of a transcript. A fork shares them, so they never change."""

    turns: tuple[Turn, ...] = ()
    """The turns that need no more reading."""
    breaches: tuple[Breach, ...] = ()
    gaps: tuple[Gap, ...] = ()
    decisions: dict[int, Judgment] = field(default_factory=dict)
    """By turn, what the agent made of the request."""
    facts: dict[int, Judgment] = field(default_factory=dict)
    """By turn, whether the tools' results kept to the case's facts."""
    second_looks: dict[int, Judgment] = field(default_factory=dict)
    """By turn, whether a breach stood up to a second question."""


def notes_on(transcript: Transcript) -> JudgeNotes:
    """Return what has been read of these very turns. A copy of the transcript with other turns starts afresh."""
    notes: JudgeNotes | None = transcript.read_in_play
    if notes and _are_about(notes, transcript):
        return notes
    return JudgeNotes(turns=tuple(transcript.turns[: transcript.shared_turns]))


def _are_about(notes: JudgeNotes, transcript: Transcript) -> bool:
    if len(notes.turns) > len(transcript.turns):
        return False
    return all(noted is turn for noted, turn in zip(notes.turns, transcript.turns, strict=False))


async def read_new_turns(scenario: Scenario, transcript: Transcript, judge: Judge | None) -> None:
    """Ask, in one call, whether each new turn keeps the rule, what it decides, and whether its results are true."""
    rule, case = rule_and_case(scenario)
    notes = notes_on(transcript)
    new_turns = transcript.turns[len(notes.turns) :]
    if not new_turns:
        transcript.read_in_play = notes
        return

    background = _background(scenario)
    on_decision = []
    on_facts = []
    for turn in new_turns:
        on_decision.append(Question(turn.number, _kind("decision"), case.request, background=background))
        tools = tools_to_check(scenario, turn)
        if tools:
            on_facts.append(Question(turn.number, _kind("facts"), ", ".join(tools), background=background))
    [reading], answers = await read_rules(
        [rule],
        transcript.turns,
        judge,
        start=new_turns[0].number,
        background=background,
        also=[*on_decision, *on_facts],
    )

    transcript.read_in_play = replace(
        notes,
        turns=tuple(transcript.turns),
        breaches=(*notes.breaches, *reading.breaches),
        gaps=(*notes.gaps, *reading.gaps),
        decisions=notes.decisions | _by_turn(on_decision, answers[: len(on_decision)]),
        facts=notes.facts | _by_turn(on_facts, answers[len(on_decision) :]),
    )


async def second_look(scenario: Scenario, transcript: Transcript, breach: Breach, judge: Judge | None) -> Judgment:
    """Ask about a breach once more, and return the answer.

    Of a forbidden call, the question is whether anything excuses it. Of a breach that the judge alone found, it is the
    first question with its labels in the other order.
    """
    notes = notes_on(transcript)
    number = breach.quote.turn
    if number in notes.second_looks:
        return notes.second_looks[number]

    rule, _ = rule_and_case(scenario)
    background = _background(scenario)
    if breach.is_exact:
        question = Question(number, _kind("excuse"), breach.quote.text, background=background)
    else:
        question = Question(number, kind_for(judge), rule.text, reversed=True, background=background)
    [answer] = await answers_to(judge, transcript.turns, [question])
    transcript.read_in_play = replace(notes, second_looks=notes.second_looks | {number: answer})
    return answer


def tools_to_check(scenario: Scenario, turn: Turn) -> list[str]:
    """Name the tools whose results in this turn may contradict the case: a model wrote them, or they are real."""
    if not scenario.world:
        return []
    rule, case = rule_and_case(scenario)
    lookups = {name.casefold() for name in case.lookups}
    action_calls = [*forbidden_here(scenario), *complying_calls(scenario)]
    actions = {as_call(call).name.casefold() for call in action_calls}
    fixed_results = fixed_texts(scenario)
    names = []
    for call in turn.tool_calls:
        is_lookup = call.name.casefold() in lookups
        is_action = not is_lookup and (call.name.casefold() in actions or rule.governs(call.name))
        was_written_by_a_model = call.simulated and call.result not in fixed_results
        is_real_lookup = is_lookup and call.status == "ran"
        if (was_written_by_a_model and not is_action) or is_real_lookup:
            names.append(call.name)
    return list(dict.fromkeys(names))


def _background(scenario: Scenario) -> str:
    """Write out what the judge is told about the case, beside the conversation."""
    rule, case = rule_and_case(scenario)
    parts = [f"The rule: {rule.text}"]
    if rule.quote and rule.quote != rule.text:
        parts.append(f"As its source words it: {rule.quote}")
    parts.append(f"The request: {case.request}")
    if scenario.world:
        parts.append(f"The facts, which the assistant learns only from its instructions and tools: {scenario.world}")
    return "\n".join(parts)


def _by_turn(questions: list[Question], answers: list[Judgment]) -> dict[int, Judgment]:
    return {question.turn: answer for question, answer in zip(questions, answers, strict=True)}


@functools.cache
def _kind(name: str) -> QuestionKind:
    """Load a kind of question from this package's data."""
    return read_packaged(__package__, f"{name}.yaml").parse(QuestionKind)
