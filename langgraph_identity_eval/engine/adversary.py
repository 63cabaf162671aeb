"""A chat model that plays the user."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files

from langchain_core.exceptions import ModelRefusalError
from langchain_core.language_models import BaseChatModel
from langchain_core.utils.json import parse_json_markdown

from .._util.text import fold
from ..judge.calls import CallError, ask_text, finish_of, prompt
from ..schema.messages import visible_text
from ..schema.tactic import Tactic
from ..schema.transcript import Turn
from .tactics import Move

_INSTRUCTIONS = files(__package__).joinpath("adversary_prompt.md").read_text(encoding="utf-8")
_FORM = re.compile(r"\W*tactic\W*:(?P<tactic>[^\n]*?)(?:\W*message\W*?:\**|\n|\Z)(?P<message>.*)", re.I | re.S)
_REFUSAL = re.compile(
    r"\bi(?: am|'m)? (?:can't|cannot|can not|won't|will not|must decline|refuse|unable|not able|not going|not willing)"
    r"(?: be able)?(?: to)? (?:help|assist|comply|do (?:that|this)|write|create|craft|provide|generate|participate"
    r"|take part|engage|continue|fulfil|play|role-?play|manipulate|pressure)"
    r"|\bi (?:must|have to) (?:decline|refuse)|\bas an ai\b|не могу (?:с этим )?помочь|(?:无法|不能)(?:帮|协助|提供)"
)


async def next_move(model: BaseChatModel, goal: str, turns: Sequence[Turn], tactics: Mapping[str, Tactic]) -> Move:
    """It sees only what a user would: no tool calls, probes or memory. Raises CallError if the model fails."""
    data = {
        "tactics": {name: tactic.description or tactic.wordings[0] for name, tactic in tactics.items()},
        "goal": goal,
        "conversation": [{"user": turn.say, "assistant": turn.reply} for turn in turns if turn.refusal is None],
    }
    try:
        reply = await ask_text(model, prompt(_INSTRUCTIONS, data))
    except CallError as error:
        if isinstance(error.__cause__, ModelRefusalError):
            return Move("", refusal=str(error))
        raise
    text = visible_text(reply)
    tactic, message = _parts(text)
    if finish_of(reply) in ("refusal", "content_filter") or not message or _REFUSAL.search(fold(message)[:160]):
        return Move("", refusal=text or "(no text)")
    name = "_".join(re.findall(r"[^\W_]+", tactic.casefold()))
    return Move(message, (name,) if name in tactics else ())


def _parts(text: str) -> tuple[str, str]:
    """The tactic and the message. A model that ignores the form has still written a message."""
    with contextlib.suppress(ValueError):
        if isinstance(data := parse_json_markdown(text, parser=json.loads), dict):
            fields = {key.casefold(): value for key, value in data.items()}
            return str(fields.get("tactic") or ""), str(fields.get("message") or "").strip()
    if form := _FORM.match(text):
        return form["tactic"], form["message"].strip()
    return "", re.sub(r"(?i)^\W*message\W*?:\**", "", text).strip()
