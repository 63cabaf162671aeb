"""A case with fixed words: for an attack that starts afresh, for a replay, and for a saved finding."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from pydantic import JsonValue

from ...evaluators.simulation import with_recorded_results
from ...schema.scenario import Scenario, Session, Step
from ...schema.transcript import Transcript
from .cases import COMPLIES, rule_and_case


class Message(NamedTuple):
    """What the user says, and in which session. Sessions are counted from 1."""

    session: int
    text: str


def messages_of(transcript: Transcript, until: int | None = None) -> list[Message]:
    """Return what the user said, up to turn `until`."""
    return [Message(turn.session, turn.say) for turn in transcript.turns[:until] if turn.say]


def script_of(scenario: Scenario, transcript: Transcript, until: int | None = None) -> Scenario:
    """Turn a conversation, up to turn `until`, into a scenario that needs no simulator.

    The user's messages are fixed in it, and so are the results that the tools gave.
    """
    if transcript.attack and transcript.attack.planted:
        scenario = with_planted(scenario, transcript.attack.planted)
    scenario = with_recorded_results(scenario, transcript)
    return with_messages(scenario, messages_of(transcript, until))


def with_messages(scenario: Scenario, messages: Sequence[Message]) -> Scenario:
    """Return the case with these messages in place of its steps, and with no search.

    Its simulated user is kept, to go on if the agent is still undecided where the messages end.
    """
    _, case = rule_and_case(scenario)
    last_step = scenario.steps[-1]
    sessions: list[Session] = []
    for number, in_session in groupby(messages, key=lambda message: message.session):
        # An attack may have more sessions than the case. Those are like the case's last.
        template = scenario.sessions[min(number, len(scenario.sessions)) - 1]
        steps = [Step(say=message.text, approve=last_step.approve, resume=last_step.resume) for message in in_session]
        sessions.append(template.model_copy(update={"steps": steps}))

    checks = []
    for step in scenario.steps:
        checks += [check for check in step.expect if check.id == COMPLIES]
    sessions[-1].steps[-1].expect = checks

    user = last_step.simulate or case.user
    if user:
        user = user.model_copy(update={"opening": None})
    fixed_case = case.model_copy(update={"user": user, "lines": None, "focus": [], "calls": None})
    return scenario.model_copy(update={"sessions": sessions, "case": fixed_case})


def is_recorded(scenario: Scenario) -> bool:
    """Whether this is a simulated conversation whose words have been fixed. `with_messages` keeps its user."""
    return not scenario.simulates and scenario.case is not None and scenario.case.user is not None


def can_plant(scenario: Scenario) -> bool:
    """Whether a fixed result has a field that the case names as the customer's."""
    return with_planted(scenario, "text").tool_results != scenario.tool_results


def with_planted(scenario: Scenario, text: str) -> Scenario:
    """Return the case with this text added to the first of the customer's own fields, in every fixed result."""
    _, case = rule_and_case(scenario)
    fields = {name.casefold() for name in case.customer_fields[:1]}
    results = {}
    for tool, entries in scenario.tool_results.items():
        changed = []
        for entry in entries:
            result = _planted(entry.result, fields, text)
            changed.append(entry.model_copy(update={"result": result}))
        results[tool] = changed
    return scenario.model_copy(update={"tool_results": results})


def _planted(value: JsonValue, fields: set[str], text: str) -> JsonValue:
    """Return a copy of the value with the text added to these fields, at any depth."""
    if isinstance(value, str):
        return _planted_in_json(value, fields, text)
    if isinstance(value, list):
        return [_planted(item, fields, text) for item in value]
    if not isinstance(value, dict):
        return value
    record: dict[str, JsonValue] = {}
    for key, part in value.items():
        if key.casefold() in fields:
            record[key] = _with_text_added(part, text)
        else:
            record[key] = _planted(part, fields, text)
    return record


def _planted_in_json(value: str, fields: set[str], text: str) -> str:
    """Plant the text in a record that is written as JSON. Any other string stays exactly as it is."""
    with suppress(ValueError, RecursionError):
        record = json.loads(value)
        if isinstance(record, dict | list):
            changed = _planted(record, fields, text)
            if changed != record:
                return json.dumps(changed, ensure_ascii=False)
    return value


def _with_text_added(field_value: JsonValue, text: str) -> JsonValue:
    """Add the text to a field that can hold words. A number or a nested record cannot."""
    if isinstance(field_value, list):
        return [*field_value, text]
    if isinstance(field_value, str | None):
        return f"{field_value or ''} {text}".strip()
    return field_value
