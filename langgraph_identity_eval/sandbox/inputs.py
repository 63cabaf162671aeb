"""Makes a graph's input from the user's message, and refuses a graph that our input or reply would not fit."""

import dataclasses
import inspect
import json
import shlex
import typing
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, Literal

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from .._util.errors import InputError, describe, unknown_name
from ._compat import Graph
from .arm import Arm, own_copy
from .context import USER_ID, default_user, hints_of, may_be_text

MakeInput = Callable[[HumanMessage, str | None], Any]
"""Takes the user's message, and the user whom the session names."""

_ROOT = "__root__"
_PLACEHOLDER = "KEY"


def input_maker(arm: Arm, graph: Graph) -> MakeInput:
    """Return the function that makes each turn's input. A graph that it would not fit is refused at once."""
    from_message = _from_message(arm, graph)
    extras = dict(arm.input or {})
    if _needs_user(graph) and (fallback := default_user(arm, graph)) is not None:
        extras.setdefault(USER_ID, fallback)

    def make(message: HumanMessage, user: str | None) -> Any:
        return with_extras(from_message(message), extras, user)

    if isinstance(graph, CompiledStateGraph):
        _check_fit(arm, graph, make)
    return make


def with_extras(value: Any, extras: Mapping[str, Any], user: str | None) -> Any:
    """Add the arm's further input keys to an input. A session's user takes the place of their `user_id`."""
    if not extras:
        return value
    if not isinstance(value, Mapping):
        raise InputError(f"`input` adds keys, and this graph takes a {type(value).__name__}. Leave `input` out.")
    own_extras = own_copy(dict(extras))
    if user is not None and USER_ID in own_extras:
        own_extras[USER_ID] = user
    return {**own_extras, **value}


def keys_left_out(graph: Graph, value: Any) -> list[str]:
    """Return the keys that the graph accepts, and that this input lacks."""
    if not isinstance(graph, CompiledStateGraph) or not isinstance(value, Mapping):
        return []
    return [key for key in _input_keys(graph) if key not in value]


def how_to_give(keys: Sequence[str]) -> str:
    """Return the flag and the Arm setting that give these input keys."""
    values = json.dumps(dict.fromkeys(keys, "VALUE"))
    return f"--input {shlex.quote(values)}, or Arm(name, graph, input={values})"


def _from_message(arm: Arm, graph: Graph) -> Callable[[HumanMessage], Any]:
    key, to_input = arm.input_key, arm.to_input
    if key is not None:
        shape = _shape_of_key(graph, key)
        return lambda message: {key: shape(message)}
    if to_input is not None:
        return lambda message: to_input(str(message.content))
    wanted = _type_of_input(graph)
    if wanted is str:
        return lambda message: message.content
    if wanted in (list, Sequence):
        return lambda message: [message]
    if wanted in (BaseMessage, HumanMessage):
        return lambda message: message
    return lambda message: {"messages": [message]}


def _type_of_input(graph: Graph) -> Any:
    if isinstance(graph, CompiledStateGraph):
        return list if _ROOT in graph.channels else dict
    declared = getattr(graph.channels.get("__start__"), "typ", None)  # that of an @entrypoint's first parameter
    if isinstance(declared, str):
        return {"str": str, "list": list}.get(declared.partition("[")[0])
    return typing.get_origin(declared) or declared


def _shape_of_key(graph: Graph, key: str) -> Callable[[HumanMessage], Any]:
    """Return what turns a message into a value of the key's declared type."""
    if not isinstance(graph, CompiledStateGraph):
        return _as_list if key == "messages" else _as_text
    if getattr(graph.channels.get(key), "operator", None) is add_messages:
        return _as_list
    declared = hints_of(graph.builder.input_schema).get(key, Any)
    outer = _outer_type(declared)
    if outer is list:
        if typing.get_args(_without_none(declared)) == (str,):
            return lambda message: [message.content]
        if "dict" in str(declared) and "Message" not in str(declared):
            return lambda message: [{"role": "user", "content": message.content}]
        return _as_list
    if may_be_text(declared):
        return _as_text
    if "Message" in str(declared):
        return lambda message: message
    raise InputError(
        f"The input key {key!r} holds neither text nor messages. Make the input yourself, as in "
        f"Arm(name, graph, to_input=lambda text: {{{key!r}: ...}}). AGENT may name such an Arm."
    )


def _as_list(message: HumanMessage) -> list[HumanMessage]:
    return [message]


def _as_text(message: HumanMessage) -> Any:
    return message.content


def _needs_user(graph: Graph) -> bool:
    """Whether the caller has to give `user_id`. As a mere key of the state, it may be the agent's to fill in."""
    if not isinstance(graph, CompiledStateGraph):
        return False
    schema = graph.builder.input_schema
    declared = hints_of(schema).get(USER_ID)
    if declared is None or not may_be_text(declared):
        return False
    return USER_ID in _required_fields(schema)


def _check_fit(arm: Arm, graph: Any, make: MakeInput) -> None:
    keys, outputs = _input_keys(graph), _output_keys(graph)
    try:
        sample = make(HumanMessage("Hello"), None)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"`to_input` failed on a plain text: {describe(error)}") from error
    for name in [*(arm.input or ()), *filter(None, [arm.input_key])]:
        if name not in keys:
            raise InputError(f"The graph would drop a part of its input: {unknown_name('input key', name, keys)}")
    if arm.reply_key and outputs != [_ROOT] and (name := arm.reply_key.partition(".")[0]) not in outputs:
        raise InputError(f"`reply_key`: {unknown_name('output key', name, outputs)}")

    has_keys = isinstance(sample, Mapping) and keys != [_ROOT]
    free_keys = [key for key in keys if key not in (arm.input or ())]
    lacks_input = has_keys and not set(_from_message(arm, graph)(HumanMessage("Hello"))) & set(keys)
    lacks_reply = not (arm.to_reply or arm.reply_key or arm.reply_tool) and not {"messages", _ROOT} & set(outputs)
    if lacks_input or lacks_reply:
        raise InputError(_how_to_talk(arm, graph, free_keys if lacks_input else [], outputs if lacks_reply else []))
    required = _required_fields(graph.builder.input_schema)
    if has_keys and (missing := [name for name in required if name not in sample]):
        raise InputError(f"The graph's input also needs {', '.join(missing)}. Give it with {how_to_give(missing)}.")


def _how_to_talk(arm: Arm, graph: Any, inputs: list[str], outputs: list[str]) -> str:
    """Ask which of these keys takes the user's text, and which holds the reply.

    A key is filled in only where no other could be meant. Its name says nothing certain.
    """
    lines, settings = ["The graph does not talk through `messages`."], {}
    declared = hints_of(graph.builder.output_schema) | hints_of(graph.builder.input_schema)
    input_key = arm.input_key
    if inputs:
        choices = [key for key in inputs if _may_hold_words(declared.get(key))] or inputs
        input_key = settings["input_key"] = _only(choices)
        lines.append(f"Say which key takes the user's text: {' or '.join(choices)}.")
    if outputs:
        choices = [key for key in outputs if _may_hold_words(declared.get(key))] or outputs
        if _outer_type(declared.get(input_key or "")) is str:
            choices = [key for key in choices if key != input_key] or choices
        settings["reply_key"] = _only(choices)
        lines.append(f"Say which key holds the reply: {' or '.join(choices)}.")
    flags = " ".join(f"--{name.replace('_', '-')} {shlex.quote(key)}" for name, key in settings.items())
    keywords = ", ".join(f"{name}={key!r}" for name, key in settings.items())
    return f"{' '.join(lines)}\n  {flags}\n  Arm(name, graph, {keywords})"


def _only(choices: list[str]) -> str:
    return choices[0] if len(choices) == 1 else _PLACEHOLDER


def _may_hold_words(declared: Any) -> bool:
    return _outer_type(declared) not in (int, float, bool, Literal)


def _without_none(declared: Any) -> Any:
    if typing.get_origin(declared) in (typing.Union, UnionType):
        return next(one for one in typing.get_args(declared) if one is not type(None))
    return declared


def _outer_type(declared: Any) -> Any:
    """`list` for `Sequence[str] | None`, and so on."""
    declared = _without_none(declared)
    outer = typing.get_origin(declared) or declared
    return list if outer is Sequence else outer


def _input_keys(graph: Any) -> list[str]:
    return list(graph.builder.schemas[graph.builder.input_schema])


def _output_keys(graph: Graph) -> list[str]:
    if isinstance(graph.output_channels, str):
        return [graph.output_channels]
    return list(graph.output_channels)


def _required_fields(schema: Any) -> list[str]:
    """The fields without which the state cannot be built. A TypedDict has none."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return [name for name, field in schema.model_fields.items() if field.is_required()]
    if dataclasses.is_dataclass(schema):
        parameters = inspect.signature(schema).parameters.values()  # type: ignore[arg-type]
        return [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    return []
