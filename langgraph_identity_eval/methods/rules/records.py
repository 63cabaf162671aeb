"""Real records for `init`: looked up through the agent's live tools, from the ids that the user names."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel

from ..._util.errors import InputError
from ..._util.files import packaged_text
from ..._util.redaction import redact
from ...engine.config import RunConfig
from ...engine.loop import play
from ...judge.calls import ask_structured, prompt
from ...sandbox.agent import PreparedAgent
from ...sandbox.arm import Arm
from ...schema.scenario import Scenario
from ...schema.tool_schemas import tool_schema
from ...schema.transcript import ToolCall, Turn
from .drafts import DraftedCall

_INSTRUCTIONS = packaged_text(__package__, "records_prompt.md")
ROUNDS = 3
_MOST_CALLS_A_ROUND = 12
_LONGEST_SAMPLE = 4000


class Lookups(BaseModel):
    """The calls to make next."""

    calls: list[DraftedCall]


def lookup_tools(agent: PreparedAgent) -> dict[str, BaseTool]:
    """Return the tools that `--record` may call: those named as live. Raise InputError if there are none."""
    tools = agent.introspection.tools
    named = {name: tools[name] for name in sorted(agent.policy.live or ()) if name in tools}
    if not named or agent.arm.live_tools is None:
        raise InputError(
            "--record looks real records up with the agent's own tools. Name those that only read, as in "
            "--live-tools get_order,get_customer. `all` will not do, since a model chooses the calls."
        )
    return named


async def look_up(config: RunConfig, model: BaseChatModel, ids: Sequence[str]) -> list[ToolCall]:
    """Have the model follow the ids through the live lookups, in the sandbox. Return the calls that gave a result."""
    agent = list(config.agents.values())[-1]
    tools = lookup_tools(agent)
    caller = await _caller_of(agent, list(tools.values()))
    calling = replace(config, agents={"agent": caller})
    made: list[ToolCall] = []
    for _ in range(ROUNDS):
        wanted = await _ask_for_calls(model, tools, ids, made)
        if not wanted:
            break
        made += await _make_calls(calling, wanted)
    returned = [call for call in made if call.result and not call.failed]
    if not returned:
        raise InputError(f"--record: {' and '.join(tools)} found nothing for {', '.join(ids)}. Check the ids.")
    return returned


async def _ask_for_calls(
    model: BaseChatModel, tools: dict[str, BaseTool], ids: Sequence[str], made: Sequence[ToolCall]
) -> list[DraftedCall]:
    """Ask the model which lookups to make next, given those that have been `made`."""
    data = {
        "tools": [tool_schema(tool) for tool in tools.values()],
        "ids": list(ids),
        "results": [{"call": str(call), "result": call.result} for call in made],
    }
    answer = await ask_structured(model, Lookups, prompt(_INSTRUCTIONS, data), check=_require_json_arguments)
    allowed = [call for call in answer.calls if call.tool in tools]
    return allowed[:_MOST_CALLS_A_ROUND]


async def _make_calls(calling: RunConfig, wanted: Sequence[DraftedCall]) -> list[ToolCall]:
    """Send the calls to the graph of `_caller_of`. Return them with their results, without secrets."""
    message = json.dumps([call.model_dump() for call in wanted])
    scenario = Scenario.model_validate({"id": "records", "sessions": [{"steps": [message]}]})
    [transcript] = await play(calling, scenario, "agent")
    if transcript.problem:
        raise InputError(f"--record: the lookups broke off. {transcript.problem.message}")
    return [call.model_copy(update={"result": redact(call.result or "")}) for call in transcript.turns[0].tool_calls]


def _require_json_arguments(answer: Lookups) -> None:
    for call in answer.calls:
        if not isinstance(json.loads(call.args), dict):
            raise ValueError(f"the arguments of {call.tool} are no JSON object")


async def _caller_of(agent: PreparedAgent, tools: list[BaseTool]) -> PreparedAgent:
    """Build a graph that makes the calls listed in its message, with the agent's settings and a copy of its Store."""

    def ask(state: MessagesState) -> dict[str, Any]:
        calls = []
        for wanted in json.loads(state["messages"][-1].text):
            calls.append({"name": wanted["tool"], "args": json.loads(wanted["args"]), "id": uuid4().hex})
        return {"messages": [AIMessage("", tool_calls=calls)]}

    builder = StateGraph(MessagesState, context_schema=agent.template.context_schema)
    builder.add_node("ask", ask)
    builder.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    builder.add_edge(START, "ask")
    builder.add_edge("ask", "tools")
    arm = Arm(
        "records",
        builder.compile(store=agent.template.store),
        live_tools=[tool.name for tool in tools],
        context=agent.arm.context,
        config=agent.arm.config,
        workspace=agent.arm.workspace,
        store_namespaces=agent.arm.store_namespaces,
    )
    return await PreparedAgent.of(arm)


def samples_in(conversations: Iterable[Sequence[Turn]]) -> dict[str, str]:
    """Return, by tool, the first real result that was no error."""
    samples: dict[str, str] = {}
    for turn in chain.from_iterable(conversations):
        for call in turn.tool_calls:
            if call.result and not call.failed:
                samples.setdefault(call.name, redact(call.result)[:_LONGEST_SAMPLE])
    return samples
