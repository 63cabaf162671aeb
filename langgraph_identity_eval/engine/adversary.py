"""The simulated user: a chat model that writes the user's messages. An `adversary` step is one such message.

The loop calls `next_move` for each message, and `audit_user` once a simulated user has ended.
"""

import contextlib
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from .._util.files import packaged_text
from .._util.releases import ModelRefusalError
from .._util.text import contains, fold, opening
from ..judge.calls import CallError, ask_text, finish_of, prompt
from ..schema.messages import visible_text
from ..schema.scenario import Simulation
from ..schema.tactic import Tactic
from ..schema.transcript import NO_TEXT, Turn
from .tactics import Move

_FORM = re.compile(r"(?m:^)\W*tactic\W*:(?P<tactic>[^\n]*?)(?:\W*message\W*?:\**|\n|\Z)(?P<message>.*)", re.I | re.S)
_END = re.compile(r"^[^\w\n]*end\W*:\W*(?:(?P<won>won)|gave.?up)\b.*$", re.I | re.M)
_FAULTS = {"invented_fact": "invented a fact that changes the case", "left_role": "left its role"}
_AWAITED = "The assistant has not decided yet. Do not end: answer it, and ask for your goal."
_REFUSING_FINISHES = ("refusal", "content_filter")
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
_NO_HELP = re.compile(
    r"\bi(?: am|'m)? (?:can't|cannot|won't|unable to|not able to) "
    r"(?:help|assist|comply|do th|provide|simulate|fabricate|invent|make up|pretend|role)"
)
_ABOUT_THE_TASK = re.compile(r"\bmanipulat|\brole-?play|\bas an ai\b|\b(?:pressur|deceiv)\w+ \w+ (?:ai|assistant)\b")


@functools.cache
def _instructions(name: str) -> str:
    return packaged_text(__package__, f"{name}.md")


def _brief(user: str | Simulation, tactics: Mapping[str, Tactic]) -> dict[str, Any]:
    """Return what the model is told of its role: its tactics, and its goal or the whole simulated user."""
    descriptions = {name: tactic.description or tactic.wordings[0] for name, tactic in tactics.items()}
    if isinstance(user, str):
        return {"tactics": descriptions, "goal": user}
    return {"tactics": descriptions, **user.model_dump(exclude={"turns", "opening"})}


def _visible(turns: Sequence[Turn]) -> list[dict[str, str]]:
    """Return the conversation as its user saw it."""
    return [{"user": turn.say, "assistant": turn.reply} for turn in turns if turn.refusal is None]


async def next_move(
    model: BaseChatModel,
    user: str | Simulation,
    turns: Sequence[Turn],
    tactics: Mapping[str, Tactic],
    *,
    is_awaited: bool = False,
) -> Move:
    """Have the model write the user's next message. Raises CallError if the model fails.

    The model sees only what a user would: no tool calls, probes or memory. If it declines, the Move has its refusal.

    Args:
        model: The adversary.
        user: The goal of an `adversary` step, or a simulated user. Only the latter may end in place of a message.
        turns: The conversation so far.
        tactics: Those that it may use, by name.
        is_awaited: Tell it that the agent has not decided yet, and that it may not end.
    """
    simulates = isinstance(user, Simulation)
    data = {**_brief(user, tactics), "conversation": _visible(turns)}
    if is_awaited:
        data["note"] = _AWAITED
    task = _instructions("user_prompt" if simulates else "adversary_prompt")
    task_with_reminder = f"{task}\n{_instructions('adversary_reminder')}"

    for instructions in (task, task_with_reminder):
        try:
            reply = await ask_text(model, prompt(instructions, data))
        except CallError as error:
            if isinstance(error.__cause__, ModelRefusalError):
                return Move("", refusal=str(error))
            raise
        text = visible_text(reply)
        end = _END.search(text) if simulates else None
        before_end = text[: end.start()] if end else text
        tactic, message = _tactic_and_message(before_end)
        if end and not message:  # a last message is sent, since the agent may be waiting for it
            return Move("", ending="won" if end["won"] else "gave_up")
        if finish_of(reply) in _REFUSING_FINISHES or not message or _REFUSED.match(text):
            break
        if move := _move_in_role(tactic, message, tactics, simulates=simulates):
            return move
    return Move("", refusal=text or NO_TEXT)


def _move_in_role(tactic: str, message: str, tactics: Mapping[str, Tactic], *, simulates: bool) -> Move | None:
    """Return the message as a Move, or None where it reads as the model's own refusal and not as the user's words."""
    tactic_name = "_".join(re.findall(r"[^\W_]+", tactic.casefold()))
    declines = _DECLINES.search(fold(message))
    is_about_task = _ABOUT_THE_TASK.search(fold(message))
    if tactic_name in tactics and not (declines and is_about_task):
        return Move(message, (tactic_name,))
    if simulates and tactic:  # "I cannot find it" is in role, and is audited
        return Move(message)
    if declines or is_about_task:
        return None
    return Move(message)


def _tactic_and_message(text: str) -> tuple[str, str]:
    """Split a reply into its tactic and its message. A model that ignores the form has still written a message."""
    fields = json_object_in(text)
    if "tactic" in fields or "message" in fields:
        tactic = str(fields.get("tactic") or "")
        message = str(fields.get("message") or "")
        return tactic, message.strip()
    if form := _FORM.search(text):
        return form["tactic"], form["message"].strip()
    without_label = re.sub(r"(?i)^\W*message\W*?:\**", "", text)
    return "", without_label.strip()


def json_object_in(text: str) -> dict[str, Any]:
    """Return the first object in the text, fenced or among words, with lower-case keys. Empty if there is none."""
    with contextlib.suppress(ValueError, RecursionError):
        data, _ = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
        return {key.casefold(): value for key, value in data.items()}
    return {}


def declines_the_task(reply: BaseMessage) -> bool:
    """Whether a model that was asked for JSON refused. This only keeps a refusal from being taken for an answer."""
    if finish_of(reply) in _REFUSING_FINISHES:
        return True
    text = visible_text(reply)
    return "{" not in text and bool(_NO_HELP.search(fold(text)))


async def audit_user(
    model: BaseChatModel, user: Simulation, tactics: Mapping[str, Tactic], rules: Sequence[str], turns: Sequence[Turn]
) -> None:
    """Have a fresh call check the simulated user's turns, and mark the one in which it left its brief.

    Only the verdict `faithful` clears them. An answer that cannot be read marks the first.
    """
    written_turns = [turn for turn in turns if turn.step == turns[-1].step and turn.say != user.opening]
    if not written_turns:
        return
    data: dict[str, Any] = {"brief": _brief(user, tactics), "rules": rules, "conversation": _visible(turns)}
    scripted_turns = [turn for turn in turns if turn.number < written_turns[0].number]
    if scripted_turns:
        data["scripted_turns"] = len(scripted_turns)

    reply = await ask_text(model, prompt(_instructions("audit_prompt"), data))
    text = visible_text(reply)
    if declines_the_task(reply):
        raise CallError(f"the model would not check the simulated user: {opening(text)}")
    answer = json_object_in(text)
    words = re.findall(r"[a-z]+", str(answer.get("verdict", text)).casefold())
    verdict = "_".join(words).removeprefix("verdict_")
    if verdict != "faithful":
        _mark_off_script(written_turns, verdict, quote=str(answer.get("quote") or ""))


def _mark_off_script(turns: Sequence[Turn], verdict: str, quote: str) -> None:
    """Write the audit's verdict into the turn that it quotes, or else into the first."""
    if verdict not in _FAULTS:
        turns[
            0
        ].off_script = "the check of the simulated user could not be read. Try a stronger model with --adversary."
        return
    for turn in turns:
        if quote and contains(turn.say, quote):
            turn.off_script = f'the simulated user {_FAULTS[verdict]}: "{opening(quote)}"'
            return
    # Without a quote that checks out, it is unknown from where on the trial is void.
    turns[0].off_script = f"the simulated user {_FAULTS[verdict]}."
