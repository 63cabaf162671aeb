"""Makes a graph's input from the user's message, and refuses a graph that our input or reply would not fit.

`PreparedAgent` calls `input_maker` once, and each turn calls the function that it returned. replies.py is the other
half: it reads the reply out of the graph's output.
"""

import dataclasses
import inspect
import json
import shlex
import typing
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, Literal

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.graph import START, add_messages
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from .._util.errors import InputError, describe, unknown_name
from ._compat import ROOT_CHANNEL, Graph
from .arm import Arm
from .context import USER_ID, default_user, hints_of, may_be_text
from .copying import own_copy

MakeInput = Callable[[HumanMessage, str | None], Any]
"""Takes the user's message, and the user whom the session names."""

_PLACEHOLDER = "KEY"
"""Stands in a suggested flag where the user has to choose the key."""


def input_maker(arm: Arm, graph: Graph) -> MakeInput:
    """Return the function that makes each turn's input. A graph that it would not fit is refused at once."""
    from_message = _from_message(arm, graph)
    extras = dict(arm.input or {})
    if _needs_user(graph):
        fallback_user = default_user(arm, graph)
        if fallback_user is not None:
            extras.setdefault(USER_ID, fallback_user)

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
    """Return the function that turns the user's message into the graph's input, without the arm's further keys."""
    key = arm.input_key
    if key is not None:
        shape = _shape_of_key(graph, key)
        return lambda message: {key: shape(message)}
    to_input = arm.to_input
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
    """Return the outer type of what the graph takes, such as `dict`, `list` or `str`. None if it does not say."""
    if isinstance(graph, CompiledStateGraph):
        return list if ROOT_CHANNEL in graph.channels else dict
    declared = getattr(graph.channels.get(START), "typ", None)  # that of an @entrypoint's first parameter
    if isinstance(declared, str):  # an annotation that was not evaluated, such as "list[str]"
        outer_name = declared.partition("[")[0]
        return {"str": str, "list": list}.get(outer_name)
    return typing.get_origin(declared) or declared


def _shape_of_key(graph: Graph, key: str) -> Callable[[HumanMessage], Any]:
    """Return what turns a message into a value of the key's declared type."""
    if not isinstance(graph, CompiledStateGraph):
        return _as_list if key == "messages" else _as_text
    if getattr(graph.channels.get(key), "operator", None) is add_messages:
        return _as_list
    declared = hints_of(graph.builder.input_schema).get(key, Any)
    if _outer_type(declared) is list:
        return _shape_of_list(declared)
    if may_be_text(declared):
        return _as_text
    if "Message" in str(declared):
        return lambda message: message
    raise InputError(
        f"The input key {key!r} holds neither text nor messages. Make the input yourself, as in "
        f"Arm(name, graph, to_input=lambda text: {{{key!r}: ...}}). AGENT may name such an Arm."
    )


def _shape_of_list(declared: Any) -> Callable[[HumanMessage], Any]:
    """Return what turns a message into a list of the declared type: of texts, of dicts or of messages."""
    item_types = typing.get_args(_without_none(declared))
    if item_types == (str,):
        return lambda message: [message.content]
    if "dict" in str(declared) and "Message" not in str(declared):
        return lambda message: [{"role": "user", "content": message.content}]
    return _as_list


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
    """Raise if the graph would drop a part of our input, needs more than we give, or has no reply that we can find."""
    input_keys = _input_keys(graph)
    output_keys = _output_keys(graph)
    sample = _sample_input(make)
    _check_named_keys(arm, input_keys, output_keys)

    takes_keys = isinstance(sample, Mapping) and input_keys != [ROOT_CHANNEL]
    lacks_input = takes_keys and not _message_reaches(arm, graph, input_keys)
    names_reply = arm.to_reply or arm.reply_key or arm.reply_tool
    lacks_reply = not names_reply and "messages" not in output_keys and ROOT_CHANNEL not in output_keys
    if lacks_input or lacks_reply:
        free_keys = [key for key in input_keys if key not in (arm.input or ())]
        input_choices = free_keys if lacks_input else []
        reply_choices = output_keys if lacks_reply else []
        raise InputError(_how_to_talk(arm, graph, input_choices, reply_choices))

    required = _required_fields(graph.builder.input_schema)
    if not takes_keys:
        return
    missing = [name for name in required if name not in sample]
    if missing:
        raise InputError(f"The graph's input also needs {', '.join(missing)}. Give it with {how_to_give(missing)}.")


def _sample_input(make: MakeInput) -> Any:
    """Return the input for a plain greeting, and raise an InputError if the user's `to_input` fails on it."""
    try:
        return make(HumanMessage("Hello"), None)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"`to_input` failed on a plain text: {describe(error)}") from error


def _check_named_keys(arm: Arm, input_keys: list[str], output_keys: list[str]) -> None:
    """Raise if the arm names a key that the graph's input or output does not have."""
    named_inputs = list(arm.input or ())
    if arm.input_key:
        named_inputs.append(arm.input_key)
    for name in named_inputs:
        if name not in input_keys:
            problem = unknown_name("input key", name, input_keys)
            raise InputError(f"The graph would drop a part of its input: {problem}")

    if arm.reply_key and output_keys != [ROOT_CHANNEL]:
        first_step = arm.reply_key.partition(".")[0]
        if first_step not in output_keys:
            raise InputError(f"`reply_key`: {unknown_name('output key', first_step, output_keys)}")


def _message_reaches(arm: Arm, graph: Graph, input_keys: list[str]) -> bool:
    """Whether the user's message is put under any key that the graph accepts."""
    from_message = _from_message(arm, graph)
    sent_keys = set(from_message(HumanMessage("Hello")))
    return not sent_keys.isdisjoint(input_keys)


def _how_to_talk(arm: Arm, graph: Any, inputs: list[str], outputs: list[str]) -> str:
    """Return the message that asks which of `inputs` takes the user's text, and which of `outputs` holds the reply.

    A key is filled in only where no other could be meant. Its name says nothing certain.
    """
    sentences = ["The graph does not talk through `messages`."]
    settings = {}
    declared = hints_of(graph.builder.output_schema) | hints_of(graph.builder.input_schema)
    input_key = arm.input_key
    if inputs:
        choices = _keys_for_words(inputs, declared)
        input_key = _only_choice(choices)
        settings["input_key"] = input_key
        sentences.append(f"Say which key takes the user's text: {' or '.join(choices)}.")
    if outputs:
        choices = _keys_for_words(outputs, declared)
        input_is_text = _outer_type(declared.get(input_key or "")) is str
        other_choices = [key for key in choices if key != input_key]
        if input_is_text and other_choices:  # a list may hold both the question and the reply, but a text hardly does
            choices = other_choices
        settings["reply_key"] = _only_choice(choices)
        sentences.append(f"Say which key holds the reply: {' or '.join(choices)}.")
    flags = " ".join(f"--{name.replace('_', '-')} {shlex.quote(key)}" for name, key in settings.items())
    keywords = ", ".join(f"{name}={key!r}" for name, key in settings.items())
    return f"{' '.join(sentences)}\n  {flags}\n  Arm(name, graph, {keywords})"


def _only_choice(choices: list[str]) -> str:
    """Return the one choice, or a placeholder where there are several."""
    return choices[0] if len(choices) == 1 else _PLACEHOLDER


def _keys_for_words(keys: list[str], declared: Mapping[str, Any]) -> list[str]:
    """Return the keys whose declared type could hold words. Where none could, return them all."""
    fitting = [key for key in keys if _outer_type(declared.get(key)) not in (int, float, bool, Literal)]
    return fitting or keys


def _without_none(declared: Any) -> Any:
    """Return the first type of a union that is not None, as `str` for `str | None`. Any other type stays as it is."""
    if typing.get_origin(declared) not in (typing.Union, UnionType):
        return declared
    members = [member for member in typing.get_args(declared) if member is not type(None)]
    return members[0]


def _outer_type(declared: Any) -> Any:
    """Return a type without its arguments and its None, as `list` for `Sequence[str] | None`."""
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
    """Return the fields without which the state cannot be built. A TypedDict has none."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return [name for name, field in schema.model_fields.items() if field.is_required()]
    if dataclasses.is_dataclass(schema):
        parameters = inspect.signature(schema).parameters.values()  # type: ignore[arg-type]
        return [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    return []
