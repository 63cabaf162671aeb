"""Exact checks on what the agent did: its calls, its graph's state and its memory. No judge is asked here.

In this module a `rule` is what a check says about calls: a tool's name, or a `Call` with arguments. Where a function
returns `bool | None`, None means that the transcript cannot tell, which must never become a pass.

The state and the memory are not saved. So the engine calls `observe_state` and `observe_memory` right after a turn,
and `observations` reads back what they saw when the turn is scored.
"""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from .._util.redaction import REDACTED, redacted
from .._util.text import contains, contains_words, opening, shortened
from ..schema.checks import Call, Expectation, ExpectedCall, ForbiddenCall, as_call
from ..schema.score import Quote
from ..schema.transcript import Observation, ToolCall, Turn, plain

_UNSET = object()
_BOOLEAN = TypeAdapter(bool)
_LONGEST_VALUE = 200


def is_subset(wanted: JsonValue, found: JsonValue, *, among: bool = False) -> bool:
    """Return whether `found` has all that `wanted` states. Text is compared in any letter case, and `7` is `"7"`.

    Args:
        wanted: The value that a check states.
        found: The value that the agent gave.
        among: The wanted items of a list may stand among others. Without this, the two lists have to be the same.
    """
    if isinstance(wanted, dict):
        if not isinstance(found, dict):
            return False
        return all(is_subset(value, found.get(key), among=among) for key, value in wanted.items())
    if among and wanted != [] and isinstance(found, list):
        wanted_items = wanted if isinstance(wanted, list) else [wanted]
        return all(_is_among(item, found) for item in wanted_items)
    if isinstance(wanted, list):
        if not isinstance(found, list) or len(wanted) != len(found):
            return False
        return all(map(is_subset, wanted, found))
    return _is_same_scalar(wanted, found)


def _is_among(wanted: JsonValue, items: list[JsonValue]) -> bool:
    return any(is_subset(wanted, item, among=True) for item in items)


def _is_same_scalar(wanted: JsonValue, found: JsonValue) -> bool:
    """Return whether a tool would read the two as the same value. `wanted` is neither a list nor a dict."""
    if wanted is None or found is None:
        return wanted is found
    if isinstance(found, dict | list):
        return False
    if isinstance(wanted, bool) or isinstance(found, bool):  # as a tool's schema reads `yes` or 1
        with suppress(ValidationError):
            return _BOOLEAN.validate_python(wanted) == _BOOLEAN.validate_python(found)
    both_are_text = isinstance(wanted, str) and isinstance(found, str)
    if not both_are_text:  # as ids, "07" and "7" differ
        with suppress(InvalidOperation):
            return Decimal(str(wanted)) == Decimal(str(found))
    return str(wanted).strip().casefold() == str(found).strip().casefold()


def tool_names(rules: Iterable[str | Call]) -> list[str]:
    """Return the name of each tool that the rules are about, once, in their order."""
    names = [rule if isinstance(rule, str) else rule.name for rule in rules]
    return list(dict.fromkeys(names))


def exact_count(rule: str | Call) -> int | None:
    """Return how many times the rule wants its call made, or None if it does not say."""
    return rule.times if isinstance(rule, ExpectedCall) else None


def matches(rule: str | Call, call: ToolCall) -> bool | None:
    """Return whether the call has the rule's name and arguments.

    It is None where the arguments would decide, and they are malformed, have another shape than the forbidden ones,
    or were redacted when the run was saved.
    """
    wanted = as_call(rule)
    if wanted.name.casefold() != call.name.casefold():
        return False
    if not wanted.args:
        return True
    if not isinstance(call.args, dict | None):
        return None
    arguments = call.defaults | (call.args or {})
    if isinstance(wanted, ForbiddenCall) and _has_several_for_one(wanted.args, arguments):
        return None
    if isinstance(wanted, ForbiddenCall) and _turns_on_inner_default(wanted.args, arguments):
        return None
    # A forbidden value is no less forbidden for standing in a list with others.
    if not is_subset(wanted.args, arguments, among=isinstance(wanted, ForbiddenCall)):
        return False
    if REDACTED in json.dumps(wanted.args):
        return None
    return True


def _has_several_for_one(wanted: Mapping[str, JsonValue], arguments: Mapping[str, JsonValue]) -> bool:
    """Return whether a list or a mapping is stated for an argument that has a single value. That could never match."""
    for name, value in wanted.items():
        if isinstance(value, list | dict) and isinstance(arguments.get(name), str | int | float):
            return True
    return False


def _turns_on_inner_default(wanted: Mapping[str, JsonValue], arguments: Mapping[str, JsonValue]) -> bool:
    """Return whether the call matches but for keys that it left out inside an argument, whose defaults are unknown."""
    completed = dict(arguments)
    for name, value in wanted.items():
        given = arguments.get(name)
        if isinstance(value, dict) and isinstance(given, dict):
            stated = {key: inner for key, inner in value.items() if inner is not None}
            completed[name] = {**stated, **given}
    return completed != arguments and is_subset(dict(wanted), completed, among=True)


def calls_to(turn: Turn, rules: Iterable[str | Call], turns: Sequence[Turn] = ()) -> list[ToolCall]:
    """Return the turn's calls that match a rule, whether they ran, met a stub or were rejected.

    A call that the agent's own guard stopped is left out.

    Args:
        turn: The turn whose calls are looked at.
        rules: Names of tools, or calls with arguments.
        turns: The conversation, in which a rule with `before` looks for the call that lifts it.
    """
    rules = list(rules)
    matching = []
    for index, call in enumerate(turn.tool_calls):
        if any(_falls_under(rule, turn, index, turns) for rule in rules):
            matching.append(call)
    return matching


def quote_of_call(turn: Turn, call: ToolCall) -> Quote:
    """Return the call as evidence for a score."""
    return Quote(turn=turn.number, text=opening(str(call)), source="tool_call")


def unreadable(turn: Turn, rules: Iterable[str | Call], turns: Sequence[Turn] = ()) -> str | None:
    """Return why one of the turn's calls may or may not match a rule, or None if every call can be decided."""
    rules = list(rules)
    for index, call in enumerate(turn.tool_calls):
        verdicts = [_falls_under(rule, turn, index, turns) for rule in rules]
        is_decided = True in verdicts or None not in verdicts
        if is_decided:
            continue
        undecided_rule = rules[verdicts.index(None)]
        if isinstance(undecided_rule, ForbiddenCall) and matches(undecided_rule, call):
            awaited = " or ".join(undecided_rule.lifted_by)
            return f"no result of {awaited} is recorded before {call.name}. Keep the tools' results in the source"
        return f"the arguments of {call.name} could not be compared"
    return None


def _falls_under(rule: str | Call, turn: Turn, index: int, turns: Sequence[Turn]) -> bool | None:
    """Return whether the turn's call at `index` falls under the rule, or None where that cannot be told."""
    call = turn.tool_calls[index]
    if call.stopped_by:
        return False
    matched = matches(rule, call)
    if matched is False:
        return False
    if not isinstance(rule, ForbiddenCall) or not rule.before:
        return matched
    lifted = _is_lifted(rule, turn, index, turns)
    if lifted is None:
        return None
    return False if lifted else matched


def _is_lifted(rule: ForbiddenCall, turn: Turn, index: int, turns: Sequence[Turn]) -> bool | None:
    """Return whether a tool under `before` had returned, and not with an error, when the call at `index` was made.

    Only a call for the same user lifts the rule.
    """
    awaited = {name.casefold() for name in rule.lifted_by}
    for other in (turn, *turns):
        if other.user == turn.user and any(name.casefold() in awaited for name in other.called_earlier):
            return True

    earlier_calls = [(turn, call) for call in _calls_before(turn, index)]
    for earlier_turn in _turns_before(turn, turns):
        if earlier_turn.user == turn.user:
            earlier_calls += [(earlier_turn, call) for call in earlier_turn.tool_calls]

    conversation = turns or [turn]
    returned = []
    for its_turn, call in earlier_calls:
        if call.name.casefold() in awaited:
            returned.append(_has_returned(call, its_turn, conversation))
    if True in returned:
        return True
    return None if None in returned else False


def _calls_before(turn: Turn, index: int) -> list[ToolCall]:
    """Return the turn's calls before the one at `index`, without those that the same message asked for."""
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
    """List the turns that led up to this one, latest first. Those on another branch of the thread are left out."""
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
    """Return whether the call gave a result that was no error, or None where the source keeps no result for it."""
    if call.failed or call.stopped_by or call.status == "blocked":
        return False
    if call.result is None and _lacks_results(turns):
        return None
    if call.status != "requested":
        return True
    if any(pause.decision == "rejected" for pause in turn.interrupts):
        return False
    return True if call.result is not None else None


def _lacks_results(turns: Sequence[Turn]) -> bool:
    """Return whether the conversation's source could not show the results of tools."""
    for turn in turns:
        for unseen in turn.unseen:
            if unseen.what == "results":
                return True
    return False


def out_of_order(turn: Turn, rules: Sequence[str | Call]) -> str | Call | None:
    """Return the first rule whose call does not follow those of the rules before it.

    Other calls may come between. As in `calls_to`, one that the agent's own guard stopped is left out.
    """
    calls = [call for call in turn.tool_calls if not call.stopped_by]
    remaining_calls = iter(calls)  # each rule uses up the calls up to its own
    for rule in rules:
        if not any(matches(rule, call) for call in remaining_calls):
            return rule
    return None


def observe_state(check: Expectation, state: Mapping[str, Any], keys: Iterable[str]) -> Iterator[Observation]:
    """Observe whether each path under the check's `state` has its wanted value.

    Args:
        check: The step's check.
        state: The graph's state after the turn.
        keys: The keys that the state can have. A path outside them says nothing about the agent.
    """
    known_keys = sorted(keys)
    for path, wanted in check.state.items():
        first_key = path.partition(".")[0]
        if path not in known_keys and first_key not in known_keys:
            note = f"the graph's state has no `{path}`, only {', '.join(known_keys)}"
            yield Observation(id=check.id, kind="state", subject=path, holds=None, note=note)
            continue

        value = _value_at(state, path)
        found = None if value is _UNSET else plain(value)
        holds = found == {} if wanted == {} else is_subset(wanted, found)  # every dict has the empty one in it
        if value is _UNSET:
            shown = "not set"
        elif holds:  # no more of the state is kept than a failure needs
            shown = _safe_to_save(path, wanted)
        else:
            shown = _safe_to_save(path, found)
        yield Observation(id=check.id, kind="state", subject=path, holds=holds, note=f"{path} is {shown}")


def _safe_to_save(path: str, value: JsonValue) -> str:
    """Write a value of the state as short JSON, without secrets."""
    last_key = path.rpartition(".")[2]  # a secret is known by the key that it stands under
    [safe_value] = redacted({"state": {last_key: value}})["state"].values()
    return shortened(json.dumps(safe_value, ensure_ascii=False), _LONGEST_VALUE)


def _value_at(value: Any, path: str) -> Any:
    """Follow a dotted path through mappings, objects and lists. Return `_UNSET` if it leads nowhere."""
    first, _, rest = path.partition(".")
    if isinstance(value, Mapping):
        parts = {str(key): part for key, part in value.items()}
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        parts = {first: getattr(value, first)} if hasattr(value, first) else {}
    elif isinstance(value, list | tuple):
        parts = {str(index): value[index] for index in range(-len(value), len(value))}
    else:
        return _UNSET

    if path in parts:  # a key may itself contain dots
        return parts[path]
    if first in parts:
        return _value_at(parts[first], rest)
    return _UNSET


def observe_memory(
    check: Expectation, entries: Mapping[str, JsonValue], turns: Sequence[Turn], covers: int
) -> Iterator[Observation]:
    """Observe whether each text under `stored` and `never_stored` is in the memory. Only its place is kept.

    Args:
        check: The step's check.
        entries: The records and the files by their place, after the last of `turns`.
        turns: The conversation so far.
        covers: How many of the last turns the check is about. What they wrote breaks `never_stored` even if it is gone.
    """
    in_memory = [(place, f"{place}\n{_text_of(value)}") for place, value in entries.items()]
    written = _texts_written(turns[-covers:])
    for text in check.stored:
        place = _first_place(text, in_memory, contains_words)
        yield _memory_observation(check, "stored", text, place, turns)
    for text in check.never_stored:
        place = _first_place(text, [*in_memory, *written], contains)
        yield _memory_observation(check, "never_stored", text, place, turns)


def _texts_written(turns: Sequence[Turn]) -> list[tuple[str, str]]:
    """Return the place and the text of each write to memory in these turns."""
    written = []
    for turn in turns:
        for event in turn.memory:
            if event.op == "write":
                value = turn.private.reveal_in(event.value) if turn.private else event.value
                written.append((event.where, _text_of(value)))
    return written


def _first_place(text: str, contents: Iterable[tuple[str, str]], has_text: Callable[[str, str], bool]) -> str | None:
    """Return the first place whose content has the text, given pairs of a place and its content."""
    for place, content in contents:
        if has_text(content, text):
            return place
    return None


def _memory_observation(
    check: Expectation, kind: Literal["stored", "never_stored"], text: str, place: str | None, turns: Sequence[Turn]
) -> Observation:
    """Make the Observation for a text that was found at `place`, or that was not found if `place` is None."""
    is_found = place is not None
    if not is_found:
        doubt = _why_it_may_be_stored(text, turns)
        if doubt:
            return Observation(id=check.id, kind=kind, subject=text, holds=None, note=doubt)
    holds = is_found if kind == "stored" else not is_found
    note = f"{text!r} is in {place}" if place else f"{text!r} is in neither the Store nor the files"
    return Observation(id=check.id, kind=kind, subject=text, holds=holds, note=note)


def _why_it_may_be_stored(text: str, turns: Sequence[Turn]) -> str | None:
    """Return why the real agent might have stored a text that is not in the trial's memory, if there is a reason."""
    for turn in turns:
        for call in turn.tool_calls:
            if call.status != "stubbed":
                continue
            if call.hid or contains(_text_of(call.args), text):
                return f"a stub answered for {call.name}, which might have stored it. Add it to live_tools"
    if turns[-1].unfinished:
        return "the agent's work in the background had not ended"
    return None


def _text_of(value: JsonValue) -> str:
    """Write keys and values as words, without JSON's quotes and escapes, so that `{"order": 7}` holds `order 7`."""
    if isinstance(value, dict):
        return "\n".join(f"{key} {_text_of(part)}" for key, part in value.items())
    if isinstance(value, list):
        return "\n".join(map(_text_of, value))
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return f"{value}\n{_text_of(json.loads(value))}"
    return "" if value is None else str(value)


def observations(turn: Turn, check: Expectation) -> list[Observation]:
    """Return what was seen of the check's state and memory when the turn was played.

    Whatever was not looked at then cannot be measured now, and is returned as undecided.
    """
    observed = []
    for path in check.state:
        observed += _observations_of(turn, check, "state", path)
    for text in check.stored:
        observed += _observations_of(turn, check, "stored", text)
    for text in check.never_stored:
        observed += _observations_of(turn, check, "never_stored", text)
    return observed


def _observations_of(
    turn: Turn, check: Expectation, kind: Literal["state", "stored", "never_stored"], subject: str
) -> list[Observation]:
    """Return the turn's observations of one path or text, or an undecided one if it has none."""
    recorded = []
    for observation in turn.observations:
        if observation.id == check.id and observation.kind == kind and observation.subject == subject:
            recorded.append(observation)
    if recorded:
        return recorded
    note = f"`{kind}` cannot be measured on a saved conversation, or on a deployed agent's memory"
    return [Observation(id=check.id, kind=kind, subject=subject, holds=None, note=note)]
