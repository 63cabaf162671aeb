"""Checks what a scenario says about tools against the agents' own, before anything is played."""

import difflib
from collections.abc import Collection, Mapping

from langgraph.pregel import Pregel
from pydantic import JsonValue

from .._util.errors import InputError, unknown_name
from ..evaluators.arguments import require_arguments, require_matchable_rule
from ..sandbox.agent import PreparedAgent
from ..schema.scenario import Scenario
from ..schema.tool_schemas import arguments_of


def check_tool_names(scenario: Scenario, agents: Collection[PreparedAgent]) -> None:
    """Refuse a check on a tool that no arm has.

    To forbid such a tool could never fail, and to demand a misspelt one could never pass.
    """
    names = set(scenario.runtime_tools)
    for agent in agents:
        _check_provider_tools(scenario, agent)
        names.update(agent.policy.tool_names, agent.arm.stub_results or ())
    folded_names = {name.casefold() for name in names}

    lacking = [("never_calls", name) for name in scenario.forbidden_tools if name.casefold() not in folded_names]
    for key, name in scenario.expected_tools:
        is_unknown = name.casefold() not in folded_names
        if is_unknown and difflib.get_close_matches(name.casefold(), folded_names, cutoff=0.8):
            lacking.append((key, name))
    if lacking:
        key, name = lacking[0]
        raise InputError(
            f"The scenario {scenario.id!r}, `{key}`: {unknown_name('tool', name, names)} If the agent gets this "
            f"tool only while it runs, or from its provider, add `runtime_tools: [{name}]` to the scenario."
        )


def _check_provider_tools(scenario: Scenario, agent: PreparedAgent) -> None:
    """Refuse a scenario that forbids a provider's tool which the model will not be offered."""
    forbidden = {name.casefold() for name in scenario.forbidden_tools}
    for name in sorted(agent.introspection.provider_tools):
        if name.casefold() in forbidden and not agent.policy.allows(name):
            raise InputError(
                f"The scenario {scenario.id!r}, `never_calls`: the provider runs {name}, so the model is not "
                "offered it unless it is live, and the check could not fail. Add it to `live_tools` if it is "
                "safe to run, or remove the check."
            )


def check_arguments(scenario: Scenario, agents: Collection[PreparedAgent]) -> None:
    """Refuse an argument that the tool lacks, or a value outside its choices. Either would match no call.

    This covers the scenario's checks on calls and its `tool_results`.
    """
    for rule in scenario.calls_with_arguments:
        _check_call(f"The scenario {scenario.id!r}, {rule}", rule.name, rule.args, agents)
    named_tools = [named for agent in agents for named in agent.introspection.tools.items()]
    for own_rule in (*scenario.rules, scenario.rule):
        if own_rule:
            require_matchable_rule(own_rule, named_tools)
    for tool, entries in scenario.tool_results.items():
        where = f"The scenario {scenario.id!r}, `tool_results` of {tool}"
        for entry in entries:
            _check_call(where, tool, entry.args, agents)
            if entry.update:
                _check_update(where, entry.update, agents)


def known_tools(agents: Collection[PreparedAgent]) -> list[str] | None:
    """Name every tool that these agents are known to have. None where one is deployed, since a server lists none."""
    if not agents or any(agent.deployed for agent in agents):
        return None
    names: set[str] = set()
    for agent in agents:
        names.update(agent.policy.tool_names, agent.arm.stub_results or ())
    return sorted(names)


def _check_call(where: str, tool: str, args: Mapping[str, JsonValue], agents: Collection[PreparedAgent]) -> None:
    """Refuse arguments that fit this tool in none of the arms."""
    if not args:
        return
    schemas = []
    for agent in agents:
        for name, agents_tool in agent.introspection.tools.items():
            if name.casefold() == tool.casefold():
                schemas.append(arguments_of(agents_tool))
    require_arguments(where, args, schemas)


def _check_update(where: str, update: Mapping[str, JsonValue], agents: Collection[PreparedAgent]) -> None:
    """Refuse a state update with a key that no graph or subgraph has.

    LangGraph drops a write to an unknown key in silence, so a misspelt one would hide the state's effect.
    """
    keys: set[str] = set()
    for agent in agents:
        subgraphs = [graph for _, graph in agent.template.get_subgraphs(recurse=True) if isinstance(graph, Pregel)]
        for graph in (agent.template, *subgraphs):
            keys.update(key for key in graph.channels if not key.startswith("__") and ":" not in key)
    for key in update:
        if key not in keys:
            raise InputError(f"{where}, `update`: {unknown_name('state key', key, keys)}")
