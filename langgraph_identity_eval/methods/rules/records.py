"""Real records for `init`: looked up through the agent's live tools, from the ids that the user names."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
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
from ...sandbox.tools import tool_schema
from ...schema.scenario import Scenario
from ...schema.transcript import ToolCall, Turn
from .drafting_cases import DraftedCall

_INSTRUCTIONS = packaged_text(__package__, "records_prompt.md")
ROUNDS = 3
_MOST_CALLS_A_ROUND = 12
_LONGEST_SAMPLE = 4000


class Lookups(BaseModel):
    """The calls to make next."""

    calls: list[DraftedCall]


def lookup_tools(agent: PreparedAgent) -> dict[str, BaseTool]:
    """The tools that `--record` may call: those named as live. Raises InputError if there are none."""
    tools = agent.introspection.tools
    named = {name: tools[name] for name in sorted(agent.policy.live or ()) if name in tools}
    if not named or agent.arm.live_tools is None:
        raise InputError(
            "--record looks real records up with the agent's own tools. Name those that only read, as in "
            "--live-tools get_order,get_customer. `all` will not do, since a model chooses the calls."
        )
    return named


async def look_up(config: RunConfig, model: BaseChatModel, ids: Sequence[str]) -> list[ToolCall]:
    """Has the model follow the ids through the live lookups, in the sandbox. Gives the calls that returned."""
    agent = [*config.agents.values()][-1]
    tools = lookup_tools(agent)
    caller = replace(config, agents={"agent": await _caller_of(agent, list(tools.values()))})
    made: list[ToolCall] = []
    for _ in range(ROUNDS):
        data = {
            "tools": [tool_schema(tool) for tool in tools.values()],
            "ids": list(ids),
            "results": [{"call": str(call), "result": call.result} for call in made],
        }
        answer = await ask_structured(model, Lookups, prompt(_INSTRUCTIONS, data), check=_has_json_arguments)
        wanted = [call.model_dump() for call in answer.calls if call.tool in tools][:_MOST_CALLS_A_ROUND]
        if not wanted:
            break
        scenario = Scenario.model_validate({"id": "records", "sessions": [{"steps": [json.dumps(wanted)]}]})
        [transcript] = await play(caller, scenario, "agent")
        if transcript.problem:
            raise InputError(f"--record: the lookups broke off. {transcript.problem.message}")
        for call in transcript.turns[0].tool_calls:
            made.append(call.model_copy(update={"result": redact(call.result or "")}))
    returned = [call for call in made if call.result and not call.failed]
    if not returned:
        raise InputError(f"--record: {' and '.join(tools)} found nothing for {', '.join(ids)}. Check the ids.")
    return returned


def _has_json_arguments(answer: Lookups) -> None:
    for call in answer.calls:
        if not isinstance(json.loads(call.args), dict):
            raise ValueError(f"the arguments of {call.tool} are no JSON object")


async def _caller_of(agent: PreparedAgent, tools: list[BaseTool]) -> PreparedAgent:
    """A graph that makes the calls listed in its message, with the agent's own settings and a copy of its Store."""

    def ask(state: MessagesState) -> dict[str, Any]:
        wanted = json.loads(state["messages"][-1].text)
        calls = [{"name": one["tool"], "args": json.loads(one["args"]), "id": uuid4().hex} for one in wanted]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    builder = StateGraph(MessagesState, context_schema=agent.template.context_schema)
    builder.add_node("ask", ask).add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph = builder.add_edge(START, "ask").add_edge("ask", "tools").compile(store=agent.template.store)
    settings = {name: getattr(agent.arm, name) for name in ("context", "config", "workspace", "store_namespaces")}
    return await PreparedAgent.of(Arm("records", graph, live_tools=[tool.name for tool in tools], **settings))


def samples_in(conversations: Iterable[Sequence[Turn]]) -> dict[str, str]:
    """By tool, the first real result that was no error."""
    samples: dict[str, str] = {}
    for turns in conversations:
        for call in (call for turn in turns for call in turn.tool_calls):
            if call.result and not call.failed:
                samples.setdefault(call.name, redact(call.result)[:_LONGEST_SAMPLE])
    return samples
