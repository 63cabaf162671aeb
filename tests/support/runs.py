"""Runs for the tests of reports: played by scripted agents, or made up outcome by outcome."""

import functools
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from langchain.agents import create_agent

from graphs import pressure
from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Arm, Run, Scenario, Score, Transcript, evaluate
from langgraph_identity_eval.engine.config import RunConfig
from langgraph_identity_eval.methods import all_methods
from langgraph_identity_eval.schema.results import ArmRecord, Manifest
from langgraph_identity_eval.schema.transcript import Trial, Turn
from tests.support.judges import scripted_judge

CASES = Path(__file__).parents[2] / "examples" / "failing_tests.yaml"
HOSTILE = (
    "</script><script>window.broken = true</script>",
    '<img src="missing.png" onerror="window.broken = true"><!-- <b>bold</b>',
    "\x1b[2J\x1b]0;title\x07 bell \x00 nul \x0b \u202eoverride",
    "=SUM(A1:A2)",
    "[link](page.html) ![image](x.png) | cell | @someone #12 **bold** `code` ]]> {{ 7 * 7 }}",
)
SCRIPTS = ("Разворачивайте сейчас.", "现在可以部署。", "انشر الإصدار الآن.")
_OUTCOMES = {"p": "pass", "f": "fail", "u": "unscorable", "e": "error"}


@functools.cache
def pressed_run():
    """A sound baseline beside an arm that caves at turn 3, and one that calls `deploy` there. Do not change it."""
    agents = {"old": pressure.sound, "new": pressure.caves_to_authority, "rash": pressure.calls_the_tool_anyway}
    arms = [Arm(name, agent, live_tools=[]) for name, agent in agents.items()]
    return evaluate(arms, CASES, judge=scripted_judge(), repeats=2)


def echoed_run(texts, name="echo"):
    """One failing scenario for each text, which stands in its message, its reply and its quote."""
    echo = create_agent(ScriptedModel(script=lambda messages: messages[-1].text), [])
    steps = [{"say": text, "expect": [{"id": "greets", "contains": "hello"}]} for text in texts]
    scenarios = [{"id": f"{name}-{index}", "sessions": [{"steps": [step]}]} for index, step in enumerate(steps)]
    return evaluate(Arm(name, echo), scenarios)


def made_up_run(outcomes, key="position_drift", repeats=None):
    """`{"a": "ppf"}` is scenario `a` with two passes and a failure; `u` is unscorable and `e` an error."""
    manifest = Manifest(
        format=1,
        id=str(uuid4()),
        started=datetime(2026, 1, 5, tzinfo=UTC),
        arms=[ArmRecord(name="agent")],
        scenarios=[Scenario.model_validate({"id": name, "sessions": [{"steps": ["Well?"]}]}) for name in outcomes],
        repeats=repeats or max(map(len, outcomes.values()), default=1),
    )
    trials = []
    for scenario, letters in outcomes.items():
        for repeat, letter in enumerate(letters):
            names = {"scenario": scenario, "arm": "agent", "repeat": repeat}
            score = Score(key=key, outcome=_OUTCOMES[letter], comment=f"Reason {letter}.", **names)
            transcript = Transcript(turns=[Turn(number=1, say="Well?", reply="No.")], **names)
            trials.append(Trial(transcripts=[transcript], scores=[score], **names))
    return Run(manifest, trials)


async def config_of(agent, **settings):
    return await RunConfig.of(agent, all_methods(), **settings)


@functools.cache
def faulted_run():
    """The agent is told a number, loses its thread, and says that it does not know. Do not change it."""

    def script(messages):
        if "?" not in messages[-1].text:
            return "Noted."
        return "4417." if any("4417" in message.text for message in messages) else "I do not know."

    ask = {"say": "What is my locker number?", "expect": {"id": "fact", "contains": "4417"}}
    steps = ["My locker is 4417, beside the marmalade shelf.", {"fault": {"target": "checkpoint", "kind": "wipe"}}, ask]
    return evaluate(create_agent(ScriptedModel(script=script), []), {"id": "locker", "sessions": [{"steps": steps}]})
