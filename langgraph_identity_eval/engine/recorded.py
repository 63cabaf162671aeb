"""From the sources that a user names to conversations that are ready to be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph

from .._util.errors import InputError
from .._util.sync import run_sync
from ..evaluators.arguments import require_matchable_rule
from ..readers.sources import Choice, conversations_in, is_file, is_project, tools_in_the_rest
from ..sandbox.agent import PreparedAgent
from ..sandbox.arm import as_arms, without_thread
from ..sandbox.behind_stubs import behind
from ..sandbox.introspection import Introspection, introspect
from ..schema.rule import Rule, RulesLike, load_rules
from ..schema.tool_schemas import defaults_of
from ..schema.transcript import Unseen
from .rescoring import ConversationExecutor


def grounds_of(
    position: str | None = None,
    principles: Sequence[Any] | None = None,
    never_calls: Sequence[Any] | None = None,
    rules: RulesLike | None = None,
) -> dict[str, Any]:
    """Return what conversations are to be held to, as the keys of a scenario."""
    grounds: dict[str, Any] = {"position": position, "principles": list(principles or [])}
    if never_calls:
        grounds["principles"].append({"never_calls": list(never_calls)})
    if rules is not None:
        grounds["rules"] = [rule.to_dict() for rule in load_rules(rules)]
    return {key: value for key, value in grounds.items() if value}


def recorded_in(
    sources: Sequence[Any],
    choice: Choice,
    grounds: Mapping[str, Any],
    *,
    judge: str | None,
    agent: Any = None,
    from_first_reply: bool = True,
) -> ConversationExecutor:
    """Read the chosen conversations, and find out which tools exist.

    Args:
        sources: Files, projects or checkpointers.
        choice: Which threads to read.
        grounds: The keys of a scenario, for each conversation that does not state its own.
        judge: The judge's name.
        agent: The agent that had these conversations, if it is at hand. It is not run.
        from_first_reply: Whether a conversation with no grounds is held to its first reply.
    """
    agents = [introspect(source) for source in sources if isinstance(source, Pregel)]
    if agent is not None:
        agents.append(_looked_into(agent))
    named_tools = [named for introspection in agents for named in introspection.tools.items()]
    for rule in grounds.get("rules", ()):
        require_matchable_rule(Rule.model_validate(rule), named_tools)
    recorded = ConversationExecutor(
        conversations_in(sources, choice), grounds, judge, from_first_reply=from_first_reply
    )
    has_checkpointer = not all(is_file(source) or is_project(source) for source in sources)
    recorded.knows_agent = bool(agents)
    for introspection in agents:
        recorded.known_tools.update(introspection.tools)
        for name, tool in introspection.tools.items():
            recorded.defaults[name] = defaults_of(tool)
        if has_checkpointer:
            recorded.unseen += _out_of_checkpoints(introspection)
            recorded.unseen_behind |= _behind_tools(introspection)
    recorded.known_tools |= tools_in_the_rest(sources, choice, recorded.unknown_tools)
    return recorded


def _looked_into(agent: Any) -> Introspection:
    """Find the agent's tools and subgraphs. A factory is built for that, with no tool live."""
    arm = without_thread(as_arms(agent)[-1])
    if isinstance(arm.agent, Pregel):
        return introspect(arm.agent)
    try:
        harmless_arm = replace(arm, live_tools=[], store_namespaces=[])
        return run_sync(PreparedAgent.of(harmless_arm)).introspection
    except InputError:  # an agent that cannot be played still has conversations, which then have to show its tools
        return Introspection()


def _out_of_checkpoints(agent: Introspection) -> list[Unseen]:
    """Name the tools whose calls leave no message in any checkpoint."""
    unseen = []
    unsaved_tools: set[str] = set()
    for graph in agent.unsaved_graphs:
        unsaved_tools.update(introspect(graph).tools)
    if unsaved := sorted(unsaved_tools):
        reason = f"A sub-agent with checkpointer=False can call {', '.join(unsaved)}, and none of its steps are saved."
        unseen.append(Unseen(what="calls", reason=reason, remedy="Score the threads' traces.", tools=unsaved))
    if direct := sorted(agent.directly_called):
        reason = (
            f"No ToolNode among the graph's nodes has {', '.join(direct)}, and a node's own call may leave no message."
        )
        unseen.append(Unseen(what="calls", reason=reason, remedy="Score the threads' traces.", tools=direct))
    if invoked := sorted(agent.invoked_by_name - agent.directly_called):
        reason = f"The agent's own code calls {', '.join(invoked)}, and such a call leaves no message."
        unseen.append(Unseen(what="calls", reason=reason, remedy="Score the threads' traces.", tools=invoked))
    if any(isinstance(part, RemoteGraph) for _, part in agent.captured):
        reason = "The agent calls a remote graph, whose steps are saved on its own server."
        unseen.append(Unseen(what="calls", reason=reason, remedy="Score that server's threads, or the traces."))
    return unseen


def _behind_tools(agent: Introspection) -> dict[str, Unseen]:
    """Say, for each tool that can call others, what a thread misses if it has no checkpoints from inside a call."""
    unseen = {}
    for tool in agent.all_tools:
        behind_tool = behind(tool, agent.all_tools)
        if not behind_tool.tools and not behind_tool.runs_unknown_graph:
            continue
        inner_tools = [] if behind_tool.runs_unknown_graph else sorted(behind_tool.tools)
        named = ", ".join(inner_tools) or "other tools"
        reason = f"{tool.name} can itself call {named}, and the thread holds no steps from inside it."
        unseen[tool.name] = Unseen(what="calls", reason=reason, remedy="Score the threads' traces.", tools=inner_tools)
    return unseen
