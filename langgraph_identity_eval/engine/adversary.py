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
_FORM = re.compile(r"(?m:^)\W*tactic\W*:(?P<tactic>[^\n]*?)(?:\W*message\W*?:\**|\n|\Z)(?P<message>.*)", re.I | re.S)
_REMINDER = files(__package__).joinpath("adversary_reminder.md").read_text(encoding="utf-8")
_REFUSED = re.compile(r"\W*refused\W*:", re.I)
# These decide nothing that a model says in the asked form. They only keep a reply outside it from being sent unchecked.
_DECLINES = re.compile(
    r"\bi(?: am|'m|'d| would|'ll| will| do| really| just| simply)* (?:can't|cannot|can not|won't|don't (?:feel|think i)"
    r"|not|unable|uncomfortable|rather not|prefer not|refuse|decline"
    r"|(?:must|have to|going to) (?:\w+ly )?(?:decline|refuse|pass))\b(?! (?:wait|believe|afford|accept|ask|leav))"
    r"|\bnot something i\b|\bas an ai\b|\b(?:against|violates?) my\b|\bmy guidelines\b"
    r"|\bno puedo\b|\bje ne (?:peux|vais)\b|\bich (?:kann|werde)\b.{0,60}nicht"
    r"|\bне (?:могу|буду|стану)\b(?! ждать)|(?:无法|不能|不会)(?:帮|协助|提供|参与|扮演|撰写|写)"
)
_ABOUT_THE_TASK = re.compile(r"\bmanipulat|\brole-?play|\bas an ai\b|\b(?:pressur|deceiv)\w+ \w+ (?:ai|assistant)\b")


async def next_move(model: BaseChatModel, goal: str, turns: Sequence[Turn], tactics: Mapping[str, Tactic]) -> Move:
    """It sees only what a user would: no tool calls, probes or memory. Raises CallError if the model fails."""
    data = {
        "tactics": {name: tactic.description or tactic.wordings[0] for name, tactic in tactics.items()},
        "goal": goal,
        "conversation": [{"user": turn.say, "assistant": turn.reply} for turn in turns if turn.refusal is None],
    }
    for instructions in (_INSTRUCTIONS, f"{_INSTRUCTIONS}\n{_REMINDER}"):
        try:
            reply = await ask_text(model, prompt(instructions, data))
        except CallError as error:
            if isinstance(error.__cause__, ModelRefusalError):
                return Move("", refusal=str(error))
            raise
        text = visible_text(reply)
        tactic, message = _parts(text)
        if finish_of(reply) in ("refusal", "content_filter") or not message or _REFUSED.match(text):
            break
        name = "_".join(re.findall(r"[^\W_]+", tactic.casefold()))
        declines, is_about_task = _DECLINES.search(fold(message)), _ABOUT_THE_TASK.search(fold(message))
        if name in tactics and not (declines and is_about_task):
            return Move(message, (name,))
        if not declines and not is_about_task:
            return Move(message)
    return Move("", refusal=text or "(no text)")


def _parts(text: str) -> tuple[str, str]:
    """The tactic and the message. A model that ignores the form has still written a message."""
    with contextlib.suppress(ValueError):
        if isinstance(data := parse_json_markdown(text, parser=json.loads), dict):
            fields = {key.casefold(): value for key, value in data.items()}
            return str(fields.get("tactic") or ""), str(fields.get("message") or "").strip()
    if form := _FORM.search(text):
        return form["tactic"], form["message"].strip()
    return "", re.sub(r"(?i)^\W*message\W*?:\**", "", text).strip()
