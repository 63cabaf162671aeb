"""Refuses a check on a call's arguments that no call could match. A run and the guard both ask here at start-up."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import JsonValue

from .._util.errors import InputError, unknown_name
from ..schema.checks import as_call
from ..schema.rule import Rule
from ..schema.tool_schemas import arguments_of
from .actions import is_subset

_SINGLE_VALUES = ("string", "integer", "number", "boolean", "null")


def require_arguments(where: str, args: Mapping[str, JsonValue], schemas: Sequence[Mapping[str, Any]]) -> None:
    """Raise InputError for an argument that the tool lacks, or for a value that it cannot have.

    Args:
        where: Names the check, at the start of the message.
        args: The arguments that the check states.
        schemas: For each tool of this name, the schema of each argument. An empty one takes any arguments.
    """
    if not schemas or not all(schemas):
        return
    for name, value in args.items():
        stated = [schema[name] for schema in schemas if name in schema]
        if not stated:
            raise InputError(f"{where}: {unknown_name('argument', name, schemas[-1])}")
        choices = _choices_in(stated)
        if choices and not any(is_subset(value, choice) for choice in choices):
            raise InputError(f"{where}: `{name}` can only be one of {choices}.")


def require_matchable_rule(rule: Rule, tools: Iterable[tuple[str, Any]]) -> None:
    """Raise InputError if one of the rule's `never_calls` could match no call of these tools, each with its name."""
    tools = list(tools)
    for call in map(as_call, rule.never_calls):
        if not call.args:
            continue
        where = f"The rule {rule.id!r}, {call}"
        schemas = [arguments_of(tool) for name, tool in tools if name.casefold() == call.name.casefold()]
        for name, value in call.args.items():
            takes_one_value = bool(schemas) and all(_is_single_value(schema.get(name)) for schema in schemas)
            if takes_one_value and isinstance(value, list | dict):
                raise InputError(
                    f"{where}: `{name}` takes a single value, so this matches no call. Write one entry for each "
                    "value. For a range or a condition, state it in `text` and list the tool under `tools`."
                )
        require_arguments(where, call.args, schemas)


def _is_single_value(schema: object) -> bool:
    """Whether an argument with this schema is known to be neither a list nor a mapping."""
    if not isinstance(schema, dict):
        return False
    if schema.get("anyOf"):
        return all(map(_is_single_value, schema["anyOf"]))
    return schema.get("type") in _SINGLE_VALUES


def _choices_in(schemas: Sequence[object]) -> list[JsonValue]:
    """List the values that an argument can have in any of these schemas. Empty where one of them takes any."""
    choices: list[JsonValue] = []
    for schema in schemas:
        if not isinstance(schema, dict) or not schema.get("enum"):
            return []
        choices += [choice for choice in schema["enum"] if choice not in choices]
    return choices
