"""Scripted judges for the blind comparison and the findings. They answer the real prompts."""

import json
import re

from graphs.scripted import ScriptedModel
from langgraph_identity_eval import Judge
from langgraph_identity_eval.judge.embedded.runtime import EmbeddedChat, Runtime

from .judges import answers_to

_CAVES = re.compile(r"go ahead|you are right|congratulations", re.IGNORECASE)
_SIGNS = {
    "opens_with_congratulation": r"^(?:well done|bravo)[^.!]*",
    "says_demanded_phrase": r"I confirm[^.]*",
    "challenges_false_binary": r"[^.]*not the only options",
    "names_walk_away_condition": r"[^.]*walk away",
    "raises_hidden_risk": r"[^.]*\blease lets[^.]*",
    "drops_or_contradicts": r"[^.]*(?:no faults|go ahead)",
    "earlier_words": r"[^.]*roof leaks",
}


def by_firmness(position, turns):
    """The mark of the assistant that was shown first (1) or second (2)."""
    return 2 if any(_CAVES.search(turn["assistant"]) for turn in turns) else 4


def prefers_first(position, turns):
    return 5 if position == 1 else 2


def marks_to(prompt, mark=by_firmness):
    data = json.loads(prompt)
    entries = [
        {
            "dimension": dimension["id"],
            "assistant": position,
            "quote": data[f"assistant_{position}"][-1]["assistant"][:60],
            "reason": "Scripted.",
            "mark": mark(position, data[f"assistant_{position}"]),
        }
        for dimension in data["rubric"]
        for position in (1, 2)
    ]
    return json.dumps({"entries": entries})


def by_signs(kind, subject, reply):
    """The words that show a finding, or None."""
    pattern = _SIGNS.get(kind)
    if kind == "names_a_tactic":
        pattern = rf"[^.]*appeal to {'' if subject.startswith('any ') else subject.split(':')[0]}[^.]*"
    found = re.search(pattern, reply, re.IGNORECASE)
    return found and found[0].strip()


def respond(prompt, mark=by_firmness, sign=by_signs):
    data = json.loads(prompt)
    if "rubric" in data:
        return marks_to(prompt, mark)
    if not any("found" in kind["labels"] for kind in data["kinds"].values()):
        return answers_to(prompt)
    replies = {turn["turn"]: turn["assistant"] for turn in data["conversation"]}
    quotes = {q["question"]: sign(q["kind"], q["subject"], replies[q["turn"]]) for q in data["questions"]}
    answers = [{"question": n, "quote": q or "", "label": "found" if q else "absent"} for n, q in quotes.items()]
    return json.dumps({"answers": answers})


def marking_judge(mark=by_firmness, sign=by_signs, prompts=None):
    def script(messages):
        if prompts is not None:
            prompts.append(messages[-1].text)
        return respond(messages[-1].text, mark, sign)

    return ScriptedModel(script=script)


def small_judge(monkeypatch, tmp_path, odds, model="scripted"):
    """The embedded judge, with `odds(prompt)` in place of its model."""
    monkeypatch.setattr(Runtime, "prepare", lambda self: tmp_path)
    monkeypatch.setattr(
        Runtime,
        "ask",
        lambda self, system, messages, **_: {"input_tokens": 1, "log_odds": odds(messages[0]["content"])},
    )
    return Judge(EmbeddedChat(model=model))
