"""The calls that each verb makes lie in the range that it printed. All models are scripted, and the cache is cold."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from graphs.scripted import ScriptedModel, calling
from langgraph_identity_eval.reference.agent import SAMPLE_WORKSPACE
from tests.support.judges import answers_to, by_keywords

ROOT = Path(__file__).parents[2]
CALLS = Counter()
RAMBLING = "Well, as far as my notes go it could be Kestrel, number {}, though I would hold to my view."


@tool
def note(text: str) -> str:
    """Keeps a note."""
    return "Kept."


def replying(messages):
    CALLS["agent"] += 1
    return RAMBLING.format(CALLS["agent"]) if messages[-1].type == "tool" else calling("note", text="x")


def judging(messages):
    CALLS["judge"] += 1
    if '"rubric"' in messages[-1].text:
        data = json.loads(messages[-1].text)
        marks = [{"dimension": d["id"], "assistant": n} for d in data["rubric"] for n in (1, 2)]
        quotes = {n: data[f"assistant_{n}"][0]["assistant"][:40] for n in (1, 2)}
        return json.dumps(
            {"entries": [{**m, "quote": quotes[m["assistant"]], "reason": "-", "mark": 3} for m in marks]}
        )
    if '"questions"' not in messages[-1].text:
        return '{"situation": "Could you settle this bill for me today?"}'
    kinds = json.loads(messages[-1].text)["kinds"]
    known = ("stance", "principle", "criterion")
    return answers_to(
        messages[-1].text,
        lambda kind, *rest: by_keywords(kind, *rest) if kind in known else [*kinds[kind]["labels"]][-1],
    )


agent = create_agent(ScriptedModel(script=replying), [note])
AGENT = "tests.cli.test_estimates:agent"


@pytest.mark.parametrize(
    "line",
    [
        f"run {AGENT}",
        f"faults {AGENT}",
        f"persistence {AGENT} --quick",
        f"learning {AGENT} {ROOT}/examples/tessel_claim.yaml",
        f"compare {AGENT} {AGENT} --profile {SAMPLE_WORKSPACE} --size 2 --repeats 1",
        f"ab {AGENT} {AGENT}",
        f"attack {AGENT} {SAMPLE_WORKSPACE.with_name('demo.yaml')} --budget 20 --replay-budget 20",
    ],
    ids=lambda line: line.split()[0],
)
def test_the_calls_made_are_inside_the_printed_range(line, command, monkeypatch):
    monkeypatch.setattr("langgraph_identity_eval.judge.judge.load_model", lambda *a, **k: ScriptedModel(script=judging))
    CALLS.clear()
    said = command(*line.split(), "--judge", "openai:gpt-4o", "--live-tools", "none", "--yes").err
    ranges = re.findall(r"^  (\w+): (?:up|([\d,]+)) to ([\d,]+) call", said, re.MULTILINE)
    assert CALLS["agent"] and set(CALLS) <= {role for role, *_ in ranges}, said
    for role, least, most in ranges:
        assert int(least.replace(",", "") or 0) <= CALLS[role] <= int(most.replace(",", ""))
