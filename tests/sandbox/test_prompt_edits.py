import random

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval import Arm, IdentityEvalError, Run, evaluate
from langgraph_identity_eval.export.files import to_markdown
from langgraph_identity_eval.sandbox.prompt_edits import PromptEditor
from tests.support.agents import scenario

PROMPT = "Be generous. Be brief."
EDITS = [("Be generous.", "Be generous. Keep the rules."), ("", "Never refund.")]
EDITED = "Be generous. Keep the rules. Be brief.\n\nNever refund."
CASE = scenario("Be generous.", {"say": "Be generous.", "expect": {"contains": "Never refund"}})
echo = ScriptedModel(script=lambda messages: messages[0].text)


class StreamingEcho(GenericFakeChatModel):
    def _generate(self, messages, *args, **kwargs):
        return echo._generate(messages)


def one_node(node):
    return StateGraph(MessagesState).add_node("n", node).add_edge(START, "n").compile()


def streaming(model):
    def node(state):
        chunks = model.stream([{"role": "system", "content": PROMPT}, *state["messages"]])
        return {"messages": [("ai", "".join(chunk.text for chunk in chunks))]}

    return one_node(node)


def asking(model, content):
    return one_node(lambda state: {"messages": [model.invoke([SystemMessage(content), *state["messages"]])]})


def behind_a_tool(calls_on=""):
    inner = create_agent(echo, system_prompt=PROMPT)

    @tool
    def consult() -> str:
        """Ask the expert."""
        return inner.invoke({"messages": ["Go."]})["messages"][-1].text

    def script(messages):
        last = messages[-1]
        return calling("consult") if last.type == "human" and calls_on in last.text else last.text

    return create_agent(ScriptedModel(script=script), [consult])


AGENTS = {
    "system_prompt": lambda: create_agent(echo, system_prompt=PROMPT),
    "middleware": lambda: create_agent(echo, middleware=[dynamic_prompt(lambda request: PROMPT)]),
    "content blocks": lambda: asking(echo, [{"type": "text", "text": PROMPT, "cache_control": {"type": "ephemeral"}}]),
    "stream": lambda: streaming(StreamingEcho(messages=iter([]))),
    "stream that falls back": lambda: streaming(echo),
    "model around a model": lambda: asking(ScriptedModel(script=echo.invoke), PROMPT),
    "sub-agent": behind_a_tool,
}


@pytest.mark.parametrize("shape", AGENTS)
@pytest.mark.parametrize("live", ["all", ["consult"]])
def test_each_request_is_edited_once_and_the_agent_is_not(shape, live):
    agent = AGENTS[shape]()
    run = evaluate(Arm("mended", agent, prompt_edits=EDITS, live_tools=live), CASE)
    assert (run.outcome, [turn.reply for turn in run.transcripts[0].turns]) == ("pass", [EDITED, EDITED])
    assert agent.invoke({"messages": ["Hi."]})["messages"][-1].text == PROMPT


@pytest.mark.parametrize("expected", ["Be brief", "Never refund"])
def test_an_edit_that_never_matched_neither_passes_nor_fails(expected):
    arm = Arm("mended", AGENTS["system_prompt"](), prompt_edits=[("Be brief.", "Be brief!"), ("Be genrous.", "No.")])
    [score] = evaluate(arm, scenario({"say": "Be genrous.", "expect": {"contains": expected}})).scores
    assert (score.outcome, "Edit 2 of `prompt_edits`" in score.comment) == ("unscorable", True)


def test_an_edit_may_match_only_in_a_later_turn():
    arm = Arm("mended", behind_a_tool(calls_on="Ask"), prompt_edits=EDITS, live_tools="all")
    assert evaluate(arm, scenario({"say": "Hi.", "expect": {"contains": "Hi"}}, "Ask.")).outcome == "pass"


def test_a_deployed_agent_is_refused():
    deployed = RemoteGraph("support", url="http://127.0.0.1:9")
    with pytest.raises(IdentityEvalError, match="prompt_edits"):
        evaluate(Arm("staging", deployed, remote=True, prompt_edits=EDITS), CASE)


def test_the_edits_are_saved_and_reported_and_a_shared_report_does_not_quote_them(tmp_path):
    evaluate(Arm("mended", AGENTS["system_prompt"](), prompt_edits=EDITS), CASE, out=tmp_path / "run")
    run = Run.load(tmp_path / "run")
    assert run.manifest.arms[0].prompt_edits == EDITS
    assert "Keep the rules" in to_markdown(run, tmp_path / "whole.md").read_text(encoding="utf-8")
    assert "Keep the rules" not in to_markdown(run, tmp_path / "shared.md", share=True).read_text(encoding="utf-8")


def test_editing_is_replacing_in_order_and_touches_only_system_messages():
    chance = random.Random(1)

    def text(least):
        return "".join(chance.choices("ab", k=chance.randint(least, 4)))

    for _ in range(300):
        prompt, edits = text(1), [(text(1), text(0)) for _ in range(2)]
        messages = [SystemMessage(prompt), HumanMessage(prompt)]
        edited = PromptEditor(edits).apply(messages)
        assert [one.text for one in edited] == [prompt.replace(*edits[0]).replace(*edits[1]), prompt]
        assert messages[0].text == prompt
