"""`Arm`, which is an agent with its settings, and the checks of those settings.

An Arm only describes the agent. `PreparedAgent.of`, in agent.py, builds and checks the agent itself.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from langgraph.store.base import BaseStore, IndexConfig

from .._util.errors import InputError, opening_of
from ..readers.checkpointers import without_password
from ..schema.base import repeated
from ..schema.transcript import plain
from .setting_secrets import remember_secrets_of

LiveTools = Sequence[str] | Literal["all"]
Call = Literal["sync", "async"]
_SAVED_FLAGS = (
    "workspace",
    "store_namespaces",
    "turn_timeout",
    "step_limit",
    "thread",
    "before_turn",
    "input_key",
    "reply_key",
    "reply_tool",
    "call",
    "test_memory",
)
"""The flags that are saved with a run."""
_MAY_HOLD_SECRETS = ("context", "config", "input")


@dataclass(frozen=True)
class Arm:
    """One agent under a name, with the settings that say how to run it.

    Pass an Arm wherever an agent is taken. In a list of arms, the first is the baseline.

    Args:
        name: What reports call this agent.
        agent: A compiled graph, or a factory that returns one.

    All other arguments are optional keywords. Each is described at its field below.

    Example:
        ```python
        old = Arm("old", old_agent, live_tools=["search"])
        new = Arm("new", new_agent, live_tools=["search"], context={"user_id": "u1"})
        run = evaluate([old, new], "scenarios/")
        ```
    """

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
    input: Mapping[str, Any] | None = None
    """Further keys of the graph's input, sent with every message, such as `{"user_id": "u1"}`."""
    input_key: str | None = None
    """The input key that takes the user's text, where that is not `messages`. It wins over `to_input`."""
    reply_key: str | None = None
    """The output key that holds the reply, or a path such as `result.text`. It wins over `to_reply`."""
    reply_tool: str | None = None
    """The tool's argument that the user reads as the reply, as in `send_message.text`. It wins over `reply_key`."""
    call: Call | None = None
    """Whether to run the graph as `invoke` does or as `ainvoke` does. By default, its own parts decide."""
    test_memory: bool = False
    """Your word that the agent's memory clients and vector stores are test instances, so that it may write to them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "prompt_edits", _checked_edits(self.prompt_edits))
        without_password(self.checkpointer)  # from here on it is redacted
        for name in _MAY_HOLD_SECRETS:
            remember_secrets_of(getattr(self, name))
        _check_ways_to_talk(self)
        _check_thread_settings(self)
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError('An Arm needs a name first: Arm("name", agent).')
        if self.workspace is not None and not Path(self.workspace).is_dir():
            raise InputError(f"The workspace {self.workspace} is not a folder. Check the path.")
        if self.turn_timeout <= 0 or self.step_limit < 1:
            raise InputError("`turn_timeout` and `step_limit` must be above 0.")


def _check_ways_to_talk(arm: Arm) -> None:
    """Raise if a setting for the graph's input, its reply or the way to call it has the wrong form."""
    if arm.input is not None and not isinstance(arm.input, Mapping):
        raise InputError('`input` holds further keys of the input, as in input={"user_id": "u1"}.')
    for setting in ("input_key", "reply_key", "reply_tool"):
        value = getattr(arm, setting)
        if value is None:
            continue
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"`{setting}` takes a name, not {opening_of(value)}.")
    if arm.call not in (None, "sync", "async"):
        raise InputError(f'`call` is "sync" or "async", not {opening_of(arm.call)}.')


def _check_thread_settings(arm: Arm) -> None:
    """Raise if the settings for going on from a real thread do not fit together."""
    needs_thread = arm.checkpointer is not None or arm.before_turn is not None
    if needs_thread and arm.thread is None:
        raise InputError("`checkpointer` and `before_turn` need a thread: Arm(..., thread=ID) or --thread ID.")
    if arm.before_turn is None:
        return
    if type(arm.before_turn) is not int or arm.before_turn < 1:
        raise InputError(f"`before_turn` counts the user's messages from 1, so it cannot be {arm.before_turn!r}.")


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
    """Return a graph, a factory, an Arm or a list of Arms as a list of arms.

    `live_tools` goes to each arm that does not name its own.
    """
    if isinstance(agent, list | tuple):
        if not agent or not all(isinstance(arm, Arm) for arm in agent):
            raise InputError('Give several agents as arms: [Arm("old", old_agent), Arm("new", new_agent)].')
        arms = list(agent)
    elif isinstance(agent, Arm):
        arms = [agent]
    else:
        arms = [Arm("agent", agent)]

    repeated_names = repeated(arm.name for arm in arms)
    if repeated_names:
        raise InputError(f"Two arms are named {repeated_names[0]!r}. Give each a name of its own.")
    for position, arm in enumerate(arms):
        if arm.live_tools is None:
            arms[position] = replace(arm, live_tools=live_tools)
    return arms


@dataclass(frozen=True)
class _LoadedArm(Arm):
    """An arm that a command loaded. `origin_of` and `index_of` read its two further fields."""

    origin: Mapping[str, Any] = field(default_factory=dict)
    index: IndexConfig | None = None


def with_origin(arm: Arm, spec: str, flags: Mapping[str, Any], index: IndexConfig | None = None) -> Arm:
    """Return the arm with a note of how the command loaded it, so that a later command can be printed.

    Of a flag that may hold secrets, only the name is noted.
    """
    origin: dict[str, Any] = {"agent": spec}
    for name in _SAVED_FLAGS:
        if name in flags:
            origin[name] = plain(flags[name])
    if "checkpointer" in flags:
        origin["checkpointer"] = without_password(flags["checkpointer"])
    origin["withheld"] = [name for name in _MAY_HOLD_SECRETS if name in flags]
    fields: dict[str, Any] = {**vars(arm), "origin": origin, "index": index}
    return _LoadedArm(**fields)


def without_thread(arm: Arm) -> Arm:
    """Return the arm without its real thread, which need not be read just to look at the agent."""
    return replace(arm, thread=None, checkpointer=None, before_turn=None)


def origin_of(arm: Arm) -> dict[str, Any]:
    """Return how the command loaded this arm. It is empty for an arm that was made in Python."""
    return dict(arm.origin) if isinstance(arm, _LoadedArm) else {}


def index_of(arm: Arm) -> IndexConfig | None:
    """Return the search index that the arm's project gives to a graph with no Store of its own."""
    return arm.index if isinstance(arm, _LoadedArm) else None
