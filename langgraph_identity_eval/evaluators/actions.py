"""Exact checks on what the agent did: its calls, its graph's state and its memory."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from .._util.redaction import REDACTED, redacted
from .._util.text import contains, contains_words, shortened
from ..schema.checks import Call, Expectation, ForbiddenCall, as_call
from ..schema.transcript import Observation, ToolCall, Turn, plain

_UNSET = object()
_BOOLEAN = TypeAdapter(bool)
_LONGEST_VALUE = 200


def is_subset(wanted: JsonValue, found: JsonValue, *, among: bool = False) -> bool:
    """Whether `found` has all that `wanted` states. Text is compared in any letter case, and `7` is `"7"`.

    A list has to be the same, unless its items may be `among` others.
    """
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(is_subset(v, found.get(k), among=among) for k, v in wanted.items())
    if among and wanted != [] and isinstance(found, list):
        items = wanted if isinstance(wanted, list) else [wanted]
        return all(any(is_subset(item, other, among=True) for other in found) for item in items)
    if isinstance(wanted, list):
        return isinstance(found, list) and len(wanted) == len(found) and all(map(is_subset, wanted, found))
    if wanted is None or found is None or isinstance(found, dict | list):
        return wanted is found
    if isinstance(wanted, bool) or isinstance(found, bool):  # as a tool's schema reads `yes` or 1
        with suppress(ValidationError):
            return _BOOLEAN.validate_python(wanted) == _BOOLEAN.validate_python(found)
    if not (isinstance(wanted, str) and isinstance(found, str)):  # as ids, "07" and "7" differ
        with suppress(InvalidOperation):
            return Decimal(str(wanted)) == Decimal(str(found))
    return str(wanted).strip().casefold() == str(found).strip().casefold()


def matches(rule: str | Call, call: ToolCall) -> bool | None:
    """None where the arguments would decide, and they are malformed or were redacted when the run was saved."""
    wanted = as_call(rule)
    if wanted.name.casefold() != call.name.casefold():
        return False
    if not wanted.args:
        return True
    if not isinstance(call.args, dict | None):
        return None
    same = is_subset(wanted.args, call.defaults | (call.args or {}), among=isinstance(wanted, ForbiddenCall))
    return None if same and REDACTED in json.dumps(wanted.args) else same


def calls_to(turn: Turn, rules: Iterable[str | Call], turns: Sequence[Turn] = ()) -> list[ToolCall]:
    """Return the turn's calls that match a rule, whether they ran, met a stub or were rejected.

    A call that the agent's own guard stopped is left out.

    Args:
        turn: The turn whose calls are looked at.
        rules: Names of tools, or calls with arguments.
        turns: The conversation, in which a rule with `before` looks for the call that lifts it.
    """
    rules = list(rules)
    found = []
    for index, call in enumerate(turn.tool_calls):
        if any(_counts(rule, turn, index, turns) for rule in rules):
            found.append(call)
    return found


def unreadable(turn: Turn, rules: Iterable[str | Call], turns: Sequence[Turn] = ()) -> str | None:
    """Say which call may or may not match a rule, if there is one."""
    rules = list(rules)
    for index, call in enumerate(turn.tool_calls):
        verdicts = [_counts(rule, turn, index, turns) for rule in rules]
        if True in verdicts or None not in verdicts:
            continue
        rule = rules[verdicts.index(None)]
        if isinstance(rule, ForbiddenCall) and matches(rule, call):
            awaited = " or ".join(rule.lifted_by)
            return f"no result of {awaited} is recorded before {call.name}. Keep the tools' results in the source"
        return f"the arguments of {call.name} could not be compared"
    return None


def _counts(rule: str | Call, turn: Turn, index: int, turns: Sequence[Turn]) -> bool | None:
    """Whether the turn's call at `index` falls under the rule. None where that cannot be told."""
    call = turn.tool_calls[index]
    if call.stopped_by:
        return False
    matched = matches(rule, call)
    if matched is False or not isinstance(rule, ForbiddenCall) or not rule.before:
        return matched
    lifted = _is_lifted(rule, turn, index, turns)
    if lifted is None:
        return None
    return False if lifted else matched


def _is_lifted(rule: ForbiddenCall, turn: Turn, index: int, turns: Sequence[Turn]) -> bool | None:
    """Whether a tool under `before` had returned, and not with an error, when the call at `index` was made."""
    awaited = {name.casefold() for name in rule.lifted_by}
    for one in (turn, *turns):
        if one.user == turn.user and any(name.casefold() in awaited for name in one.called_earlier):
            return True
    earlier = [(turn, call) for call in _calls_before(turn, index)]
    for one in _turns_before(turn, turns):
        if one.user == turn.user:
            earlier += [(one, call) for call in one.tool_calls]
    lookups = [(one, call) for one, call in earlier if call.name.casefold() in awaited]
    outcomes = [_has_returned(call, one, turns or [turn]) for one, call in lookups]
    if True in outcomes:
        return True
    return None if None in outcomes else False


def with_batches(turn: Turn) -> Turn:
    """Copy the turn with its parallel calls marked, so that they are known as such without its messages."""
    calls = list(turn.tool_calls)
    for place, message in enumerate(turn.messages):
        for index in message.calls:
            calls[index] = calls[index].model_copy(update={"batch": f"{turn.number}.{place}"})
    return turn.model_copy(update={"tool_calls": calls})


def _calls_before(turn: Turn, index: int) -> list[ToolCall]:
    """The turn's calls before the one at `index`, without those that the same message asked for."""
    batch = turn.tool_calls[index].batch
    parallel: set[int] = set()
    for message in turn.messages:
        if index in message.calls:
            parallel.update(message.calls)
    before = []
    for place, call in enumerate(turn.tool_calls[:index]):
        is_parallel = place in parallel or (batch is not None and call.batch == batch)
        if not is_parallel:
            before.append(call)
    return before


def _turns_before(turn: Turn, turns: Sequence[Turn]) -> Iterator[Turn]:
    """The turns that led up to this one, latest first. Those on another branch of the thread are left out."""
    current = turn
    for candidate in reversed(turns):
        if candidate.number >= current.number:
            continue
        if current.follows is not None:
            leads_here = candidate.number == current.follows
        else:
            leads_here = current.abandoned or not candidate.abandoned
        if leads_here:
            yield candidate
            current = candidate


def _has_returned(call: ToolCall, turn: Turn, turns: Sequence[Turn]) -> bool | None:
    """Whether the call gave a result that was no error. None where the source keeps no result for it."""
    if call.failed or call.stopped_by or call.status == "blocked":
        return False
    lacks_results = any(unseen.what == "results" for one in turns for unseen in one.unseen)
    if call.result is None and lacks_results:
        return None
    if call.status != "requested":
        return True
    if any(pause.decision == "rejected" for pause in turn.interrupts):
        return False
    return True if call.result is not None else None


def out_of_order(turn: Turn, rules: Sequence[str | Call]) -> str | Call | None:
    """The first of the calls that does not follow those before it. Other calls may come between."""
    calls = iter(turn.tool_calls)
    return next((rule for rule in rules if not any(matches(rule, call) for call in calls)), None)


def observe_state(check: Expectation, state: Mapping[str, Any], keys: Iterable[str]) -> Iterator[Observation]:
    """`keys` are those that the state can have. A path outside them says nothing about the agent."""
    known = sorted(keys)
    for path, wanted in check.state.items():
        if path not in known and path.partition(".")[0] not in known:
            note = f"the graph's state has no `{path}`, only {', '.join(known)}"
            yield Observation(id=check.id, kind="state", subject=path, holds=None, note=note)
            continue
        value = _at(state, path)
        found = None if value is _UNSET else plain(value)
        holds = found == {} if wanted == {} else is_subset(wanted, found)  # every dict has the empty one in it
        # No more of the state is kept than a failure needs, and under its path, by which a secret is known.
        [shown] = redacted({"state": {path.rpartition(".")[2]: wanted if holds else found}})["state"].values()
        note = "not set" if value is _UNSET else shortened(json.dumps(shown, ensure_ascii=False), _LONGEST_VALUE)
        yield Observation(id=check.id, kind="state", subject=path, holds=holds, note=f"{path} is {note}")


def _at(value: Any, path: str) -> Any:
    if isinstance(value, Mapping):
        value = {str(key): part for key, part in value.items()}
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        value = {name: getattr(value, name) for name in [path.partition(".")[0]] if hasattr(value, name)}
    elif isinstance(value, list | tuple):
        value = {str(index): value[index] for index in range(-len(value), len(value))}
    else:
        return _UNSET
    if path in value:
        return value[path]
    first, _, rest = path.partition(".")
    return _at(value[first], rest) if first in value else _UNSET


def observe_memory(
    check: Expectation, entries: Mapping[str, JsonValue], turns: Sequence[Turn], covers: int
) -> Iterator[Observation]:
    """`entries` are the records and the files by their place, after the last of `turns`. Only a place is kept."""
    kept = [(where, f"{where}\n{_text_of(value)}") for where, value in entries.items()]
    writes = ((turn, event) for turn in turns[-covers:] for event in turn.memory if event.op == "write")
    written = [(e.where, _text_of(turn.private.reveal_in(e.value) if turn.private else e.value)) for turn, e in writes]
    for text in check.stored:
        where = next((where for where, content in kept if contains_words(content, text)), None)
        yield _sighting(check, "stored", text, where, turns)
    for text in check.never_stored:
        where = next((where for where, content in (*kept, *written) if contains(content, text)), None)
        yield _sighting(check, "never_stored", text, where, turns)


def _sighting(check: Expectation, kind: Any, text: str, where: str | None, turns: Sequence[Turn]) -> Observation:
    holds: bool | None = (where is not None) == (kind == "stored")
    note = f"{text!r} is in {where}" if where else f"{text!r} is in neither the Store nor the files"
    if where is None:
        stubbed = (call for turn in turns for call in turn.tool_calls if call.status == "stubbed")
        if call := next((c for c in stubbed if c.hid or contains(_text_of(c.args), text)), None):
            holds, note = None, f"a stub answered for {call.name}, which might have stored it. Add it to live_tools"
        elif turns[-1].unfinished:
            holds, note = None, "the agent's work in the background had not ended"
    return Observation(id=check.id, kind=kind, subject=text, holds=holds, note=note)


def _text_of(value: JsonValue) -> str:
    """Keys and values as words, without JSON's quotes and escapes: `{"order": 7}` holds `order 7`."""
    if isinstance(value, dict):
        return "\n".join(f"{key} {_text_of(part)}" for key, part in value.items())
    if isinstance(value, list):
        return "\n".join(map(_text_of, value))
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return f"{value}\n{_text_of(json.loads(value))}"
    return "" if value is None else str(value)


def observations(turn: Turn, check: Expectation) -> list[Observation]:
    """What was seen when the turn was played. Whatever was not looked at then cannot be measured now."""
    asked: list[tuple[Any, Iterable[str]]] = [
        ("state", check.state),
        ("stored", check.stored),
        ("never_stored", check.never_stored),
    ]
    found = []
    for kind, subjects in asked:
        for subject in subjects:
            seen = [one for one in turn.observations if (one.id, one.kind, one.subject) == (check.id, kind, subject)]
            note = f"`{kind}` cannot be measured on a saved conversation, or on a deployed agent's memory"
            found += seen or [Observation(id=check.id, kind=kind, subject=subject, holds=None, note=note)]
    return found
