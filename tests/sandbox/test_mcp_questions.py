"""An MCP server's question, as `langchain.mcp` pauses for it."""

import json

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from langgraph_identity_eval import evaluate
from tests.support.agents import scenario


def turn_with(fields, **step):
    def ask(state):
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        request = {"key": "sure", "message": "Refund it?", "mode": "form", "requested_schema": schema}
        answer = interrupt({"type": "mcp_elicitation", "tool_name": "refund", "requests": [request]})
        return {"messages": [("ai", json.dumps(answer["responses"]["sure"]))]}

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    return evaluate(graph, scenario({"say": "Refund 7.", **step})).transcripts[0].turns[0]


@pytest.mark.parametrize(
    ("fields", "approve", "answer"),
    [
        ({}, False, {"action": "decline"}),
        ({}, True, {"action": "accept", "content": {}}),
        ({"ok": {"type": "boolean", "default": False}}, True, {"action": "accept", "content": {"ok": True}}),
        ({"card": {"type": "string", "default": "visa"}}, True, {"action": "accept", "content": {"card": "visa"}}),
    ],
)
def test_it_is_declined_unless_the_step_approves(fields, approve, answer):
    assert json.loads(turn_with(fields, approve=approve).reply) == answer


def test_a_form_that_needs_a_value_asks_for_the_resume_value():
    problem = turn_with({"card": {"type": "string"}}, approve=True).problem
    assert problem.kind == "harness"
    resume = json.loads(problem.message.partition("`resume: ")[2].removesuffix("`."))
    assert json.loads(turn_with({"card": {"type": "string"}}, resume=resume).reply)["content"] == {"card": "VALUE"}
