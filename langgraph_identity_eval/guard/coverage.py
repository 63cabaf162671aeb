"""Checks at start-up that the guard stands before every tool that its rules name."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._util._compat import subagents_of
from .._util.errors import InputError, unknown_name
from ..evaluators.arguments import require_matchable_rule
from ..schema.rule import Rule

_FRAMES_UP = 4


@dataclass(frozen=True)
class AgentParts:
    """What `create_agent` was given."""

    tools: Sequence[Any]
    middleware: Sequence[Any]

    @property
    def subagents(self) -> list[Mapping[str, Any]]:
        """The sub-agents of a deep agent, each with its `name`, `tools` and `middleware`."""
        found: list[Mapping[str, Any]] = []
        for middleware in self.middleware:
            found += [spec for spec in subagents_of(middleware) if isinstance(spec, Mapping)]
        return found


def agent_being_built() -> AgentParts | None:
    """Return the arguments of the `create_agent` that is asking a middleware for its tools, if one is.

    LangChain tells a middleware the agent's tools only once it runs, and a hook that could learn them before the
    first model call would slow every later one. Where this finds nothing, the check is made at the first tool call.
    """
    frame = inspect.currentframe()
    for _ in range(_FRAMES_UP):
        frame = frame.f_back if frame else None
        if frame and frame.f_code.co_name == "create_agent" and frame.f_globals["__name__"].startswith("langchain."):
            given = frame.f_locals
            if "tools" in given and "middleware" in given:
                return AgentParts(given["tools"] or (), given["middleware"] or ())
    return None


def names_of(tools: Iterable[Any]) -> set[str]:
    """Name the tools, functions or names. A provider's own tool, given as a dict, is left out: no guard can stop it."""
    names = set()
    for tool in [tools] if isinstance(tools, str) else tools:
        if isinstance(tool, str):
            names.add(tool)
        elif not isinstance(tool, Mapping):
            names.add(getattr(tool, "name", None) or tool.__name__)
    return names


def require_tools(rules: Sequence[Rule], names: set[str]) -> None:
    """Raise InputError for a rule that names a tool which is not among `names`, since it would guard nothing."""
    known = {name.casefold() for name in names}
    for rule in rules:
        for name in rule.tool_names:
            if name.casefold() not in known:
                raise InputError(
                    f"The rule {rule.id!r} names a tool that the agent lacks: {unknown_name('tool', name, names)} "
                    "If a sub-agent has it, give that one `guard.for_subagent()` first. "
                    f"If it is in another node or is added at run time, pass other_tools=[{name!r}]."
                )


def require_matchable(rules: Sequence[Rule], tools: Iterable[Any]) -> None:
    """Raise InputError for a forbidden call whose arguments fit none of these tools, since it would block nothing."""
    named = []
    for tool in tools:
        named += [(name, tool) for name in names_of([tool])]
    for rule in rules:
        require_matchable_rule(rule, named)
