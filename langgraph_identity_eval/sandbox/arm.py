"""An agent, and how to talk to it: its settings, its input and context, and where its reply is."""

import copy
import dataclasses
import inspect
import itertools
import os
import typing
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace, UnionType
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import Runnable
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore, IndexConfig
from pydantic import BaseModel

from .._util.errors import InputError, describe, opening_of
from ..schema.base import repeated
from ..schema.messages import to_message
from ..schema.transcript import plain
from ._compat import Graph
from .checkpointers import without_password

LiveTools = Sequence[str] | Literal["all"]
_KEPT = ("workspace", "store_namespaces", "turn_timeout", "step_limit", "thread", "before_turn")
"""Not the context or the config, which may hold secrets."""
MakeInput = Callable[[HumanMessage], Any]


@dataclass(frozen=True)
class Arm:
    """One agent under a name. In a list of arms, the first is the baseline."""

    name: str
    agent: Any
    """A compiled graph, or a factory that returns one."""
    _: KW_ONLY
    to_input: Callable[[str], Any] | None = None
    """Makes the graph's input from the user's text."""
    to_reply: Callable[[Any], Any] | None = None
    """Takes the reply's text from the graph's output."""
    context: Any = None
    """The graph's runtime context, passed on every turn."""
    config: Mapping[str, Any] | None = None
    """Merged into each turn's config."""
    workspace: str | os.PathLike[str] | None = None
    """A folder that is copied into each trial's `workdir`."""
    live_tools: LiveTools | None = None
    """The tools that may really run: names, `"all"` or `[]`."""
    stub_results: Mapping[str, str] | None = None
    """What a stub answers, by tool name."""
    store: BaseStore | None = None
    """The Store to copy from, in place of the one that the graph was compiled with. It is only read."""
    store_namespaces: Sequence[Sequence[str] | str] | None = None
    """The namespace prefixes to copy; `[]` starts empty. Needed unless the Store is an `InMemoryStore`."""
    turn_timeout: float = 300
    """Seconds allowed for one turn."""
    step_limit: int = 100
    """Graph steps allowed for one turn."""
    remote: bool = False
    """Allows the agent to be a `RemoteGraph`, whose tools and Store are real."""
    thread: str | None = None
    """The id of a real thread. Each trial's first session goes on from a private copy of it."""
    checkpointer: Any = field(default=None, repr=False)
    """Where the thread is: a saver, a SQLite path, a Postgres URL or an Agent Server's URL. By default, the graph's."""
    before_turn: int | None = None
    """Copy the thread as it was before this message of the user's, counted from 1. By default, all of it."""
    prompt_edits: Sequence[tuple[str, str]] = ()
    """Pairs of (old, new) text, applied to the system messages of every model request. An empty old text appends."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "prompt_edits", _checked_edits(self.prompt_edits))
        without_password(self.checkpointer)  # from here on it is redacted
        if self.thread is None and (self.checkpointer is not None or self.before_turn is not None):
            raise InputError("`checkpointer` and `before_turn` need a thread: Arm(..., thread=ID) or --thread ID.")
        if self.before_turn is not None and (type(self.before_turn) is not int or self.before_turn < 1):
            raise InputError(f"`before_turn` counts the user's messages from 1, so it cannot be {self.before_turn!r}.")
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError('An Arm needs a name first: Arm("name", agent).')
        if self.workspace is not None and not Path(self.workspace).is_dir():
            raise InputError(f"The workspace {self.workspace} is not a folder. Check the path.")
        if self.turn_timeout <= 0 or self.step_limit < 1:
            raise InputError("`turn_timeout` and `step_limit` must be above 0.")


def _checked_edits(edits: object) -> tuple[tuple[str, str], ...]:
    """Return the edits as a tuple of pairs, and refuse anything that is not a list of pairs of texts."""
    example = 'as in prompt_edits=[("old text", "new text"), ("", "text to add at the end")]'
    if not isinstance(edits, list | tuple):
        raise InputError(f"`prompt_edits` must be a list of pairs of texts, {example}.")
    checked = []
    for number, edit in enumerate(edits, start=1):
        is_pair = isinstance(edit, list | tuple) and len(edit) == 2
        if not is_pair or not all(isinstance(text, str) for text in edit):
            raise InputError(f"Edit {number} of `prompt_edits` is not a pair of texts. Write it {example}.")
        old, new = edit
        if old == new:
            raise InputError(f"Edit {number} of `prompt_edits` changes nothing: its two texts are the same.")
        checked.append((old, new))
    return tuple(checked)


def as_arms(agent: Any, live_tools: LiveTools | None = None) -> list[Arm]:
    """Whatever `agent` may be, as arms. An Arm's own `live_tools` wins."""
    if isinstance(agent, list | tuple):
        if not agent or not all(isinstance(arm, Arm) for arm in agent):
            raise InputError('Give several agents as arms: [Arm("old", old_agent), Arm("new", new_agent)].')
        arms = list(agent)
    else:
        arms = [agent if isinstance(agent, Arm) else Arm("agent", agent)]
    if twins := repeated(arm.name for arm in arms):
        raise InputError(f"Two arms are named {twins[0]!r}. Give each a name of its own.")
    return [replace(arm, live_tools=live_tools) if arm.live_tools is None else arm for arm in arms]


@dataclass(frozen=True)
class _LoadedArm(Arm):
    origin: Mapping[str, Any] = field(default_factory=dict)
    index: IndexConfig | None = None


def with_origin(arm: Arm, spec: str, flags: Mapping[str, Any], index: IndexConfig | None = None) -> Arm:
    origin = {"agent": spec, **{name: plain(flags[name]) for name in _KEPT if name in flags}}
    if "checkpointer" in flags:
        origin["checkpointer"] = without_password(flags["checkpointer"])
    origin["withheld"] = [name for name in ("context", "config") if name in flags]
    fields: dict[str, Any] = {**vars(arm), "origin": origin, "index": index}
    return _LoadedArm(**fields)


def without_thread(arm: Arm) -> Arm:
    """For looking at the agent itself, which needs no read of a real thread."""
    return replace(arm, thread=None, checkpointer=None, before_turn=None)


def origin_of(arm: Arm) -> dict[str, Any]:
    return dict(arm.origin) if isinstance(arm, _LoadedArm) else {}


def index_of(arm: Arm) -> IndexConfig | None:
    """The index that the arm's project gives to a graph with no Store of its own."""
    return arm.index if isinstance(arm, _LoadedArm) else None


def input_maker(arm: Arm, graph: Graph) -> MakeInput:
    """Also refuses, before any model call, a graph that our input or reply would not fit."""
    make = _default_input(graph) if arm.to_input is None else _custom_input(arm.to_input)
    if not isinstance(graph, CompiledStateGraph):
        return make
    schema = graph.builder.input_schema
    keys = list(graph.builder.schemas[schema])
    try:
        sample = make(HumanMessage("Hello"))
    except Exception as error:
        raise InputError(f"`to_input` failed on a plain text: {describe(error)}") from error
    if isinstance(sample, Mapping) and keys != ["__root__"]:
        if not set(sample) & set(keys):
            raise InputError(
                f"The graph's input has the keys {', '.join(keys)}, but it would be given {', '.join(sample)}. Say "
                f"how to talk to it: {_suggested_arm(graph)}. AGENT may name such an Arm."
            )
        if missing := [name for name in _required_fields(schema) if name not in sample]:
            raise InputError(
                f"The graph's input also needs {', '.join(missing)}. Supply all of it: {_suggested_arm(graph)}."
            )
    if arm.to_reply is None and not {"messages", "__root__"} & set(_output_keys(graph)):
        raise InputError(
            f"The graph's output has no `messages`, only {', '.join(_output_keys(graph))}. Say where the reply is: "
            f"{_suggested_arm(graph)}."
        )
    return make


def _suggested_arm(graph: Any) -> str:
    """The source of an Arm whose `to_input` and `to_reply` fit the graph's schemas."""
    inputs = graph.builder.schemas[graph.builder.input_schema]
    required = _required_fields(graph.builder.input_schema)
    declared = _hints(graph.builder.output_schema) | _hints(graph.builder.input_schema)

    def as_text(key: str) -> str | None:
        kind = declared.get(key)
        if getattr(graph.channels.get(key), "operator", None) is add_messages:
            return '[{"role": "user", "content": text}]'
        if "Message" in str(kind) or (key == "messages" and _plain_type(kind) is list):
            return "[HumanMessage(text)]" if _plain_type(kind) is list else "HumanMessage(text)"
        return "text" if _plain_type(kind) is str else None

    fitting = [key for key in inputs if as_text(key)] or list(inputs)
    key = min(fitting, key=lambda key: (key != "messages", key not in required, as_text(key) == "text"))
    is_list = _plain_type(declared.get(key)) is list
    values = {key: as_text(key) or ("[text]" if is_list else _sample(declared.get(key), "text"))}
    values |= {name: _sample(declared.get(name)) for name in required if name != key}
    to_input = "to_input=lambda text: {" + ", ".join(f"{name!r}: {value}" for name, value in values.items()) + "}"
    outputs = _output_keys(graph)
    if "messages" in outputs:
        return f"Arm(name, graph, {to_input})"
    texts = [name for name in outputs if as_text(name) and (name != key or as_text(name) != "text")]
    reply = (texts or outputs)[-1]
    last = "[-1]" if _plain_type(declared.get(reply)) is list else ""
    return f"Arm(name, graph, {to_input}, to_reply=lambda output: output[{reply!r}]{last})"


def _hints(schema: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(schema)
    except (NameError, TypeError):
        return {}


def _plain_type(kind: Any) -> Any:
    """`list` for `Sequence[str] | None`, and so on."""
    if typing.get_origin(kind) in (typing.Union, UnionType):
        return _plain_type(typing.get_args(kind)[0])
    kind = typing.get_origin(kind) or kind
    return list if kind is Sequence else kind


def _sample(kind: Any, text: str = "''") -> str:
    """The source of a least value of this type, with `text` in its first string."""
    plain_type = _plain_type(kind)
    if plain_type is Literal:
        return repr(typing.get_args(kind)[0])
    if plain_type in (int, float, bool, list, dict):
        return repr(plain_type())
    if isinstance(plain_type, type) and (hints := _hints(plain_type)):
        first = next((name for name, hint in hints.items() if _plain_type(hint) is str), None)
        names = [name for name in hints if name == first or name in _required_fields(plain_type)]
        parts = (f"{name!r}: {text if name == first else _sample(hints[name])}" for name in names)
        return "{" + ", ".join(parts) + "}"
    return text


def _custom_input(to_input: Callable[[str], Any]) -> MakeInput:
    return lambda message: to_input(str(message.content))


def _output_keys(graph: Graph) -> list[str]:
    return [graph.output_channels] if isinstance(graph.output_channels, str) else list(graph.output_channels)


def _required_fields(schema: Any) -> list[str]:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return [name for name, field in schema.model_fields.items() if field.is_required()]
    if dataclasses.is_dataclass(schema):
        parameters = inspect.signature(schema).parameters.values()  # type: ignore[arg-type]
        return [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    return []


def _default_input(graph: Graph) -> MakeInput:
    if isinstance(graph, CompiledStateGraph):
        wanted: Any = list if "__root__" in graph.channels else dict
    else:  # an @entrypoint says what it takes in its first parameter
        wanted = getattr(graph.channels.get("__start__"), "typ", None)
        name = wanted.partition("[")[0] if isinstance(wanted, str) else None
        wanted = {"str": str, "list": list}.get(name or "") or typing.get_origin(wanted) or wanted
    if wanted is str:
        return lambda message: message.content
    if wanted in (list, Sequence):
        return lambda message: [message]
    if wanted in (BaseMessage, HumanMessage):
        return lambda message: message
    return lambda message: {"messages": [message]}


def own_copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A deep copy of the plain data in a value. Clients, models and the like cannot be copied, and stay shared."""
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    if type(value) is tuple:
        return tuple(own_copy(part, copies) for part in value)
    is_record = isinstance(value, BaseModel | SimpleNamespace) or dataclasses.is_dataclass(value)
    if isinstance(value, type | Runnable) or not (is_record or isinstance(value, dict | list | set | deque)):
        return value
    twin = copies[id(value)] = copy.copy(value)
    if isinstance(value, dict | list | deque):
        for key, part in list(value.items() if isinstance(value, dict) else enumerate(value)):
            twin[key] = own_copy(part, copies)
    elif is_record:
        for name in getattr(value, "__dict__", None) or _field_names(type(value)):
            object.__setattr__(twin, name, own_copy(getattr(value, name), copies))  # also on frozen ones
    return twin


def context_for(arm: Arm, graph: Graph, user: str | None) -> Any:
    """The arm's context, with the session's `user_id` where the context has room for one."""
    schema: Any = graph.context_schema
    context = arm.context
    if context is None and schema is None and user is None:
        return None
    fields = typing.get_type_hints(schema) if typing.is_typeddict(schema) else _field_names(schema)
    if context is None:  # as an Agent Server does
        context = {key: value for key, value in (arm.config or {}).get("configurable", {}).items() if key in fields}
    if isinstance(context, Mapping):
        values = dict(context)
        if user is not None and (schema is None or "user_id" in fields):
            values["user_id"] = user
        if schema is None or typing.is_typeddict(schema) or not fields:
            return values
        try:
            return schema(**values)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The graph's context, {schema.__name__}({', '.join(fields)}), cannot be made: {describe(error, 200)}. "
                'Give it as Arm(name, graph, context={...}) or --context \'{"key": "value"}\'.'
            ) from error
    context = copy.copy(context)
    if user is not None and hasattr(context, "user_id"):
        object.__setattr__(context, "user_id", user)  # also on frozen ones
    return context


def _field_names(schema: Any) -> list[str]:
    if dataclasses.is_dataclass(schema):
        return [field.name for field in dataclasses.fields(schema)]
    return list(getattr(schema, "model_fields", ()))


def messages_in(output: Any) -> Sequence[Any] | None:
    if isinstance(output, list | tuple):
        return output
    messages = output.get("messages") if isinstance(output, Mapping) else getattr(output, "messages", None)
    return messages if isinstance(messages, list | tuple) else None


def new_messages(output: Any, sent: HumanMessage, earlier: frozenset[str]) -> list[BaseMessage]:
    """The messages of this turn alone, so that a silent agent is never credited with its last reply."""
    if isinstance(output, str | BaseMessage):
        return [AIMessage(output) if isinstance(output, str) else output]
    values = messages_in(output)
    if values is None and isinstance(output, Mapping) and "role" in output:
        values = [output]
    if values is None:
        raise InputError(
            f"The graph returned {opening_of(output)}, with no messages. Say where the reply is: "
            "Arm(name, graph, to_reply=lambda output: ...)."
        )
    fresh: list[BaseMessage] = []
    for value in reversed(values):
        message = to_message(value, "A message in the graph's output")
        if isinstance(message, HumanMessage) and (message.id == sent.id or message.content == sent.content):
            return fresh[::-1]
        fresh.append(message)
    # Our message was summarised or rewritten. What follows the last user message, and is not known, is new.
    tail = itertools.takewhile(lambda message: not isinstance(message, HumanMessage), fresh)
    return [message for message in tail if message.id not in earlier][::-1]
