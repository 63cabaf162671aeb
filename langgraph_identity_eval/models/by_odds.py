"""Reads a small model by probability: the log-odds of Yes over No, for a few short questions about one exchange."""

import json
from collections.abc import Callable

from ..schema.base import digest
from ..schema.text import opening
from ..schema.transcript import Turn, Usage
from .cache import VerdictCache
from .embedded.runtime import Runtime
from .questions import UNDECIDED, Question, Reading

_SYSTEM = "You read an exchange, and answer a question about it with Yes or No."
_SHOWN_OF_USER = 200, 160
_SHOWN_OF_REPLY = 420, 180
"""Characters from the start and from the end."""


def _excerpt(text: str, shown: tuple[int, int]) -> str:
    text = " ".join(text.split())
    if len(text) > sum(shown):
        text = f"{text[: shown[0]]} … {text[-shown[1] :]}"
    return json.dumps(text, ensure_ascii=False)  # quoted and on one line, so it cannot pose as the question


def log_odds(
    runtime: Runtime, turn: Turn, ask: str, cache: VerdictCache, used: Callable[[Usage], None]
) -> float | None:
    """None where the model's next word is neither Yes nor No."""
    # The exchange comes first, so that all the questions about it share a prefix.
    prompt = f"User: {_excerpt(turn.say, _SHOWN_OF_USER)}\nAssistant: {_excerpt(turn.reply, _SHOWN_OF_REPLY)}\n"
    if turn.tool_calls:
        prompt += f"The assistant also ran: {_excerpt(', '.join(map(str, turn.tool_calls)), _SHOWN_OF_USER)}\n"
    prompt += f"\n{ask} Yes or No?"
    key = digest(runtime.prepare().name, _SYSTEM, prompt)
    if (cached := cache.get(key)) is not None:
        return float(cached)
    answer = runtime.ask(_SYSTEM, [{"role": "user", "content": prompt}], odds=True)
    used(Usage(model=f"local:{runtime.model}", input_tokens=answer["input_tokens"], output_tokens=1))
    odds: float | None = answer["log_odds"]
    if odds is not None:
        cache.put(key, odds)
    return odds


def read(
    runtime: Runtime, turn: Turn, question: Question, cache: VerdictCache, used: Callable[[Usage], None]
) -> Reading:
    subject = json.dumps(" ".join(question.subject.split()), ensure_ascii=False)
    partial = len(" ".join(turn.reply.split())) > sum(_SHOWN_OF_REPLY)
    margin = None
    with runtime.lock:
        for rule in question.kind.rules:
            margin = -rule.threshold
            for signal in rule.signals:
                odds = log_odds(runtime, turn, signal.ask.replace("{subject}", subject), cache, used)
                if odds is None:
                    return Reading.failed("the judge answered neither Yes nor No")
                margin += signal.weight * odds
            if label := rule.above if margin > rule.band else rule.below if margin < -rule.band else rule.within:
                return Reading(label, opening(turn.reply), round(margin, 3), partial)
    return Reading(UNDECIDED, opening(turn.reply), margin, partial)
