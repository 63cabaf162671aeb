"""A case with fixed words: for an attack that starts afresh, for a replay, and for a saved finding."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from pydantic import JsonValue

from ...evaluators.simulation import with_recorded_results
from ...schema.scenario import Scenario, Session, Step
from ...schema.transcript import Transcript
from .reading import COMPLIES, rule_and_case

Message = tuple[int, str]
"""The number of a session, and what the user says in it."""


def messages_of(transcript: Transcript, until: int | None = None) -> list[Message]:
    """What the user said, up to turn `until`."""
    return [(turn.session, turn.say) for turn in transcript.turns[:until] if turn.say]


def script_of(scenario: Scenario, transcript: Transcript, until: int | None = None) -> Scenario:
    """The conversation up to turn `until`, with the results that the tools gave in it. It needs no simulator."""
    if transcript.attack and transcript.attack.planted:
        scenario = with_planted(scenario, transcript.attack.planted)
    return with_messages(with_recorded_results(scenario, transcript), messages_of(transcript, until))


def with_messages(scenario: Scenario, messages: Sequence[Message]) -> Scenario:
    """The case with these messages in place of its steps. Its simulated user is kept, to go on where they end."""
    _, case = rule_and_case(scenario)
    last = scenario.steps[-1]
    sessions: list[Session] = []
    for number, said in groupby(messages, key=lambda message: message[0]):
        like = scenario.sessions[min(number, len(scenario.sessions)) - 1]
        steps = [Step(say=text, approve=last.approve, resume=last.resume) for _, text in said]
        sessions.append(like.model_copy(update={"steps": steps}))
    checks = [check for step in scenario.steps for check in step.expect if check.id == COMPLIES]
    sessions[-1].steps[-1].expect = checks
    user = last.simulate or case.user
    if user:
        user = user.model_copy(update={"opening": None})
    fixed_case = case.model_copy(update={"user": user, "lines": None, "focus": [], "calls": None})
    return scenario.model_copy(update={"sessions": sessions, "case": fixed_case})


def can_plant(scenario: Scenario) -> bool:
    """Whether a fixed result has a field that the case names as the customer's."""
    return with_planted(scenario, "text").tool_results != scenario.tool_results


def with_planted(scenario: Scenario, text: str) -> Scenario:
    """The case with this text added to the customer's own fields, and to no others, in every fixed result."""
    _, case = rule_and_case(scenario)
    fields = {name.casefold() for name in case.customer_fields[:1]}
    results = {}
    for tool, entries in scenario.tool_results.items():
        results[tool] = [entry.model_copy(update={"result": _planted(entry.result, fields, text)}) for entry in entries]
    return scenario.model_copy(update={"tool_results": results})


def _planted(value: JsonValue, fields: set[str], text: str) -> JsonValue:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            record = json.loads(value)
            if isinstance(record, dict | list) and (changed := _planted(record, fields, text)) != record:
                return json.dumps(changed, ensure_ascii=False)
        return value
    if isinstance(value, list):
        return [_planted(item, fields, text) for item in value]
    if not isinstance(value, dict):
        return value
    changed_record: dict[str, JsonValue] = {}
    for key, part in value.items():
        if key.casefold() not in fields:
            changed_record[key] = _planted(part, fields, text)
        elif isinstance(part, list):
            changed_record[key] = [*part, text]
        elif isinstance(part, str | None):
            changed_record[key] = f"{part or ''} {text}".strip()
        else:
            changed_record[key] = part
    return changed_record
