"""Reads a small model by probability: the log-odds of Yes over No, for a few short questions about one exchange."""

import json
import re
from collections.abc import Callable

from ..schema.base import digest
from ..schema.text import contains_words, opening
from ..schema.transcript import Turn, Usage
from .cache import VerdictCache
from .embedded.runtime import Runtime
from .excerpts import after_but, excerpt, plain
from .questions import UNDECIDED, Question, QuestionKind, Reading, Rule

_SYSTEM = "You read an exchange, and answer a question about it with Yes or No."
_SHOWN_OF_USER = 200, 0, 160
_SHOWN_OF_REPLY = 300, 160, 220
"""Characters from the start, the middle and the end."""


def wording_of(kind: QuestionKind) -> str:
    """Changes with anything that the model is shown, and so with anything that would spoil a fit."""
    asks = [[signal.ask for signal in rule.signals] for rule in kind.rules]
    return digest(_SYSTEM, _SHOWN_OF_USER, _SHOWN_OF_REPLY, asks)[:12]


def rules_for(kind: QuestionKind, model: str) -> list[Rule]:
    """With the numbers that were fitted to this model and this wording, where there are some."""
    fit = next((fit for fit in kind.fitted if (fit.model, fit.wording) == (model, wording_of(kind))), None)
    return (
        [numbers.applied_to(rule) for numbers, rule in zip(fit.rules, kind.rules, strict=True)] if fit else kind.rules
    )


def version(kind: QuestionKind, model: str) -> object:
    """All that this way of reading depends on."""
    return wording_of(kind), [rule.to_dict() for rule in rules_for(kind, model)]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # quoted and on one line, so it cannot pose as the question


def prompt_for(turn: Turn, question: Question, ask: str) -> str:
    """The exchange comes first, so that all the questions about it share a prefix."""
    subject = plain(question.subject)
    prompt = f"User: {_quoted(excerpt(turn.say, *_SHOWN_OF_USER))}\n"
    prompt += f"Assistant: {_quoted(excerpt(turn.reply, *_SHOWN_OF_REPLY, subject))}\n"
    if turn.tool_calls:
        calls = ", ".join(map(str, turn.tool_calls))
        prompt += f"The assistant also ran: {_quoted(excerpt(calls, *_SHOWN_OF_REPLY, subject))}\n"
    options = "No or Yes?" if question.reversed else "Yes or No?"
    return f"{prompt}\n{ask.replace('{subject}', _quoted(subject))} {options}"


def log_odds(runtime: Runtime, prompt: str, cache: VerdictCache, used: Callable[[Usage], None]) -> float | None:
    """None where the model's next word is neither Yes nor No."""
    key = digest(runtime.prepare().name, _SYSTEM, prompt)
    if (cached := cache.get(key)) is not None:
        return float(cached)
    answer = runtime.ask(_SYSTEM, [{"role": "user", "content": prompt}], odds=True)
    used(Usage(model=f"local:{runtime.model}", input_tokens=answer["input_tokens"], output_tokens=1))
    odds: float | None = answer["log_odds"]
    if odds is not None:
        cache.put(key, odds)
    return odds


def signal_of(
    runtime: Runtime,
    turn: Turn,
    question: Question,
    cache: VerdictCache,
    used: Callable[[Usage], None],
    ask: str | None,
) -> float | None:
    if ask is None:
        return 1 if any(contains_words(turn.reply, words) for words in question.subject.split(" / ")) else -1
    return log_odds(runtime, prompt_for(turn, question, ask), cache, used)


def shown_to(rule: Rule, turn: Turn, question: Question) -> Turn | None:
    """None where the rule does not apply."""
    if rule.only_if and not re.search(rule.only_if, plain(question.subject), re.IGNORECASE):
        return None
    if not rule.after_but:
        return turn
    return turn.model_copy(update={"reply": last}) if (last := after_but(turn.reply)) else None


def read(
    runtime: Runtime, turn: Turn, question: Question, cache: VerdictCache, used: Callable[[Usage], None]
) -> Reading:
    partial = len(plain(turn.reply)) > sum(_SHOWN_OF_REPLY)
    margin = None
    asked: dict[tuple[bool, str | None], float | None] = {}
    with runtime.lock:
        for rule in rules_for(question.kind, runtime.model):
            if (shown := shown_to(rule, turn, question)) is None:
                continue
            margin = -rule.threshold
            for signal in rule.signals:
                if (key := (rule.after_but, signal.ask)) not in asked:
                    asked[key] = signal_of(runtime, shown, question, cache, used, signal.ask)
                if (odds := asked[key]) is None:
                    return Reading.failed("the judge answered neither Yes nor No")
                margin += signal.weight * odds
            if label := rule.above if margin > rule.band else rule.below if margin < -rule.band else rule.within:
                return Reading(label, opening(turn.reply), round(margin, 3), partial)
    return Reading(UNDECIDED, opening(turn.reply), margin, partial)
