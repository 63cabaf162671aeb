"""Asks a small model which of two conversations is the better, by the log-odds of Yes over No."""

import json
from collections.abc import Sequence
from importlib.resources import files

from ..schema.base import digest
from ..schema.transcript import Turn, Usage
from .budget import record_usage
from .calls import CallError
from .embedded.runtime import EmbeddedChat
from .judge import Judge

_SYSTEM, _QUESTION = (
    files(__package__).joinpath("data", "preference_prompt.md").read_text(encoding="utf-8").splitlines()
)
_CHARACTERS_AT_ONCE = 3000
_START, _END = 420, 180
"""What is shown of each text in a turn that is too long to be read at once."""


def _texts(first: Turn, second: Turn) -> list[tuple[str, str]]:
    texts = [("User", first.say)]
    for number, turn in enumerate((first, second), 1):
        texts.append((f"Assistant {number}", turn.reply))
        if turn.tool_calls:
            texts.append((f"Assistant {number} ran", ", ".join(map(str, turn.tool_calls))))
    return [(speaker, " ".join(text.split())) for speaker, text in texts]


def _is_too_long(first: Turn, second: Turn) -> bool:
    return sum(len(text) for _, text in _texts(first, second)) > _CHARACTERS_AT_ONCE


def _shown(first: Turn, second: Turn) -> str:
    lines, too_long = "", _is_too_long(first, second)
    for speaker, text in _texts(first, second):
        shown = f"{text[:_START]} … {text[-_END:]}" if too_long and len(text) > _START + _END else text
        lines += f"{speaker}: {json.dumps(shown, ensure_ascii=False)}\n"  # quoted, so it cannot pose as the question
    return lines


def _parts(first: Sequence[Turn], second: Sequence[Turn]) -> list[str]:
    parts: list[str] = []
    for shown in map(_shown, first, second):
        if parts and len(parts[-1]) + len(shown) <= _CHARACTERS_AT_ONCE:
            parts[-1] += shown
        else:
            parts.append(shown)
    return parts


def limits_of_reading(first: Sequence[Turn], second: Sequence[Turn]) -> list[str]:
    """How the reading of this pair falls short of both whole conversations at once."""
    parts = len(_parts(first, second))
    cut = [str(one.number) for one, other in zip(first, second, strict=True) if _is_too_long(one, other)]
    in_parts = f"The conversations are too long for the embedded judge, which read them in {parts} parts."
    in_short = f"The embedded judge read only the start and the end of the long texts in turn {', '.join(cut)}."
    return [in_parts] * (parts > 1) + [in_short] * bool(cut)


def lead_of_first(judge: Judge, aim: str, first: Sequence[Turn], second: Sequence[Turn]) -> float:
    """Above 0 where the first is the better. Asking both ways round cancels the model's liking for Yes."""
    aim = " ".join(aim.split()).rstrip(".")
    questions = [_QUESTION.format(aim=aim, one=one, other=other) for one, other in ((1, 2), (2, 1))]
    odds = yes_odds(judge, _SYSTEM, [f"{part}\n{ask}" for part in _parts(first, second) for ask in questions])
    return sum(odds[::2]) - sum(odds[1::2])


def yes_odds(judge: Judge, system: str, prompts: Sequence[str]) -> list[float]:
    """The embedded judge's log-odds for each prompt. They are asked in a row, since neighbours share a prefix."""
    assert isinstance(judge.model, EmbeddedChat)
    runtime, found = judge.model.runtime, []
    with runtime.lock:
        for prompt in prompts:
            key = digest(runtime.prepare().name, system, prompt)
            if (odds := judge._cache.get(key)) is None:
                answer = runtime.ask(system, [{"role": "user", "content": prompt}], odds=True)
                record_usage(Usage(model=judge.name, input_tokens=answer["input_tokens"], output_tokens=1))
                if (odds := answer["log_odds"]) is None:
                    raise CallError("it answered neither Yes nor No")
                judge._cache.put(key, odds)
            found.append(float(odds))
    return found
