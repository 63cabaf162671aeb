"""An agent, and how to talk to it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from langgraph.store.base import BaseStore

from ..schema.base import repeated
from ..schema.errors import InputError

LiveTools = Sequence[str] | Literal["all"]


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

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError('An Arm needs a name first: Arm("name", agent).')
        if self.workspace is not None and not Path(self.workspace).is_dir():
            raise InputError(f"The workspace {self.workspace} is not a folder. Check the path.")
        if self.turn_timeout <= 0 or self.step_limit < 1:
            raise InputError("`turn_timeout` and `step_limit` must be above 0.")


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
