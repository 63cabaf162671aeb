"""Makes what an agent is told beside its input: its config, its runtime context, and who the user is."""

import copy
import dataclasses
import typing
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any

from langchain_core.runnables import RunnableConfig
from pydantic import ValidationError

from .._util.errors import InputError, describe
from ._compat import Graph
from .arm import Arm
from .copying import field_names

USER_ID = "user_id"
TEST_USER = "test-user"


def default_user(arm: Arm, graph: Graph | None) -> Any:
    """Return the `user_id` for a session that names no user: the arm's, the graph's own, or else `test-user`.

    There is none where the arm sets it to None, or goes on from a real thread: an invented user would hide that
    thread's memories.
    """
    own_config = getattr(arm.agent, "config", None) or getattr(graph, "config", None)
    for settings in (arm.context, _configurable(arm.config), arm.input, _configurable(own_config)):
        if isinstance(settings, Mapping) and USER_ID in settings:
            return settings[USER_ID]
    context_user = getattr(arm.context, USER_ID, None)
    if context_user:
        return context_user
    if graph is not None and graph.context_schema:
        schema_default = _default_in(graph.context_schema)
        if schema_default:
            return schema_default
    return TEST_USER if arm.thread is None else None


def turn_config(
    arm: Arm, graph: Graph | None, thread_id: str, user: str | None, workdir: Path | None
) -> RunnableConfig:
    """Return the config of a turn. Nothing in it names the arm, the scenario or the evaluation."""
    mirrored = arm.context if isinstance(arm.context, Mapping) else {}  # as an Agent Server does
    configurable = {**mirrored, **_configurable(arm.config), "thread_id": thread_id}
    if user is None and USER_ID not in configurable:
        user = default_user(arm, graph)
    if user is not None:
        configurable[USER_ID] = user
    if arm.workspace is not None:
        configurable["workdir"] = str(workdir)
    config: Any = {"recursion_limit": arm.step_limit, **(arm.config or {}), "configurable": configurable}
    return typing.cast(RunnableConfig, config)


def context_for(arm: Arm, graph: Graph, user: str | None) -> Any:
    """Return the arm's context, with a `user_id` where the context has room for one."""
    schema: Any = graph.context_schema
    context = arm.context
    if context is None and schema is None and user is None:
        return None
    fields = list(schema.__annotations__) if _is_typed_dict(schema) else field_names(schema)
    if context is None:  # as an Agent Server does
        context = {key: value for key, value in _configurable(arm.config).items() if key in fields}
    if not isinstance(context, Mapping):
        return _object_with_user(context, arm, graph, user)

    values = dict(context)
    if schema is None or USER_ID in fields:
        if user is None and USER_ID not in values:
            user = _user_that_fits(schema, arm, graph)
        if user is not None:
            values[USER_ID] = user
    if schema is None or _is_typed_dict(schema) or not fields:
        return values
    return _instance_of(schema, fields, values)


def _instance_of(schema: Any, fields: list[str], values: dict[str, Any]) -> Any:
    """Make the graph's context from these values, or raise an InputError that says how to give it."""
    try:
        return schema(**values)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The graph's context, {schema.__name__}({', '.join(fields)}), cannot be made: {_without_values(error)}. "
            'Give it as Arm(name, graph, context={...}) or --context \'{"key": "value"}\'.'
        ) from None


def hints_of(schema: Any) -> dict[str, Any]:
    """Return the declared type of each field, as far as it can be read."""
    try:
        hints = typing.get_type_hints(schema)
    except (NameError, TypeError):
        return {}
    return {name: _without_markers(hint) for name, hint in hints.items()}


def may_be_text(declared: Any) -> bool:
    """Whether a field of this type takes any string."""
    if typing.get_origin(declared) in (typing.Union, UnionType):
        return any(may_be_text(member) for member in typing.get_args(declared))
    return declared in (str, Any, object)


def _without_markers(hint: Any) -> Any:
    """Return the type inside any `Required`, `NotRequired` and `Annotated`."""
    while typing.get_origin(hint) in (typing.Required, typing.NotRequired, typing.Annotated):
        hint = typing.get_args(hint)[0]
    return hint


def _is_typed_dict(schema: Any) -> bool:
    """Whether the schema is a TypedDict.

    `typing.is_typeddict` does not know that of typing_extensions, which LangGraph's examples use.
    """
    return isinstance(schema, type) and issubclass(schema, dict) and hasattr(schema, "__total__")


def _configurable(config: Mapping[str, Any] | None) -> Mapping[str, Any]:
    return (config or {}).get("configurable") or {}


def _default_in(schema: Any) -> Any:
    """Return the context schema's own default for `user_id`, if that is a text or a number."""
    default = None
    model_field = getattr(schema, "model_fields", {}).get(USER_ID)
    if model_field:
        default = model_field.default
    elif dataclasses.is_dataclass(schema):
        defaults = {field.name: field.default for field in dataclasses.fields(schema)}
        default = defaults.get(USER_ID)
    return default if isinstance(default, str | int) else None


def _user_that_fits(schema: Any, arm: Arm, graph: Graph) -> Any:
    """Return the default user, or None where that is our own `test-user` and the schema's field takes no text."""
    user = default_user(arm, graph)
    if user == TEST_USER and not may_be_text(hints_of(schema).get(USER_ID, str)):
        return None
    return user


def _object_with_user(context: Any, arm: Arm, graph: Graph, user: str | None) -> Any:
    """Return a copy of a context object, with the user in its `user_id` if it has that attribute."""
    context = copy.copy(context)
    if not hasattr(context, USER_ID):
        return context
    if user is None and context.user_id is None:
        user = _user_that_fits(type(context), arm, graph)
    if user is not None:
        object.__setattr__(context, USER_ID, user)  # also on frozen ones
    return context


def _without_values(error: Exception) -> str:
    """Describe an error without the values that were given.

    Pydantic quotes a piece of its input, and no redaction knows a secret that is cut short.
    """
    if not isinstance(error, ValidationError):
        return describe(error, 200)
    problems = []
    for problem in error.errors():
        location = ".".join(map(str, problem["loc"]))
        problems.append(f"{location}: {problem['msg']}")
    return "; ".join(problems)
