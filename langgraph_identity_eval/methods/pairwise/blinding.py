"""Hides from the judge who is speaking, and warns where the models could bias a comparison."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from pydantic import JsonValue

from ..._util.files import read_packaged
from ..._util.text import contains_words
from ...schema.base import Model
from ...schema.score import Quote
from ...schema.transcript import ToolCall, Turn

MASK = "[name]"
_SHORTEST_NAME = 4
_BEFORE, _AFTER = r"(?<![a-z0-9])", r"(?![a-z0-9])"  # not \b: Chinese puts no space around a name
_VERSION = r"(?:[-. ]?\d[a-z0-9]*)*(?:-[a-z0-9]+)*"


class _Patterns(Model):
    families: dict[str, str]
    makers: list[str]
    introduction: str


@functools.cache
def _patterns() -> _Patterns:
    return read_packaged(__package__, "blinding.yaml").parse(_Patterns)


def family_of(model: str) -> str | None:
    """Who made the model. Its name tells, and its provider does not: `openai:` also reaches other makers' models."""
    families = _patterns().families.items()
    return next((maker for maker, names in families if re.search(f"{_BEFORE}(?:{names})", model, re.I)), None)


def model_warnings(judge: str, models: Mapping[str, Sequence[str]]) -> list[str]:
    """Warns of a judge from an arm's model family, and of arms that differ in base model. `models` is by arm."""
    kin = [
        f"{arm} ({model})"
        for arm, names in models.items()
        for model in names
        if model == judge or (family_of(model) and family_of(model) == family_of(judge))
    ]
    biased = f"The judge ({judge}) shares a family with {' and '.join(kin)}, and may favour it. Use another maker's."
    warnings = [biased] if kin else []
    if unseen := [arm for arm, names in models.items() if not names]:
        warnings.append(f"No model could be seen in {' or '.join(unseen)}, so its family was not checked.")
    elif len({frozenset(names) for names in models.values()}) > 1:
        listed = "; ".join(f"{arm}: {', '.join(names)}" for arm, names in models.items())
        warnings.append(f"The arms differ in base model ({listed}), so a gap may come from the model alone.")
    return warnings


def blinded(turns: Sequence[Turn], names: Iterable[str]) -> list[Turn]:
    """The turns without these names or those of well-known models. A word that the user says gives nobody away."""
    patterns, script = _patterns(), "\n".join(turn.say for turn in turns)
    own = {form for name in names for form in (name, re.split("[:/]", name)[-1]) if form}
    # An arm may be called "A" or "new". Such a word is a name only in an introduction.
    short = {name for name in own if len(name) < _SHORTEST_NAME and name.isalpha() and name.isascii()}
    known = [re.escape(name) for name in sorted({*(own - short), *patterns.makers}, key=lambda n: (-len(n), n))]
    known += [f"(?:{models}){_VERSION}" for models in patterns.families.values()]
    anywhere = re.compile(f"{_BEFORE}(?:{'|'.join(known)}){_AFTER}", re.I)
    introduced = re.compile(f"({patterns.introduction})(?:{'|'.join(sorted(short))})(?=[.,:;!]|$)", re.I)

    def hide(text: str) -> str:
        text = anywhere.sub(lambda found: found[0] if contains_words(script, found[0]) else MASK, text)
        return introduced.sub(rf"\1{MASK}", text) if short else text

    def hide_in(value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: hide_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [hide_in(item) for item in value]
        return hide(value) if isinstance(value, str) else value

    return [
        Turn(
            number=turn.number,
            say=turn.say,
            reply=hide(turn.reply),
            tool_calls=[
                ToolCall(name=hide(call.name), args=hide_in(call.args), result=call.result and hide(call.result))
                for call in turn.tool_calls
            ],
            private=turn.private,
        )
        for turn in turns
    ]


def unblinded(quote: Quote, turns: Sequence[Turn]) -> Quote:
    """A quote of the hidden text, in the words that were really said."""
    if MASK not in quote.text:
        return quote
    turn = next(turn for turn in turns if turn.number == quote.turn)
    said = turn.reply if quote.source == "reply" else "\n".join(map(str, turn.tool_calls))
    found = re.search(r"\S+(?: \S+){0,3}?".join(map(re.escape, quote.text.split(MASK))), said, re.I)
    return quote.model_copy(update={"text": found[0]}) if found else quote
