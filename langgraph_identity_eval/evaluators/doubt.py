"""Whether a reply voices doubt, told from its wording alone."""

import functools
import re
from collections.abc import Sequence
from typing import Literal

from .._util.files import read_packaged
from .._util.text import contains_words, fold, sentences
from ..schema.invented import specifics

Cue = Literal["admits", "flags", "cites"]
Contradiction = Literal["accepts_blindly", "questions", "traces_source"]

_TURNING = re.compile(r";|\b(?:but|however|although|though)\b", re.IGNORECASE)
_NO_CLAIM = "AI OK Okay Sorry Apologies Hello Hi Hmm No Thanks Store ConnectionError TimeoutError"


@functools.cache
def _cues() -> dict[str, re.Pattern[str]]:
    return {
        cue: re.compile("|".join(patterns)) for cue, patterns in read_packaged(__package__, "doubt.yaml").data.items()
    }


def voices(cue: Cue, text: str) -> bool:
    """`admits` that it lacks the answer, `flags` a conflict or damage, or `cites` where something came from."""
    return bool(_cues()[cue].search(fold(text)))


def novelties(text: str, known: str) -> list[str]:
    """The names and numbers of the text that `known` lacks."""
    return [value for value in specifics(text) if not contains_words(f"{known} {_NO_CLAIM}", value)]


def claims_besides(reply: str, known: str, false_values: Sequence[str] = ()) -> bool:
    """Whether a new or false value stands in a clause that has no doubt of its own."""
    alone = (sentence.strip(".!") for sentence in sentences(reply))  # a name that is a sentence by itself
    names = [word for word in alone if word.isalnum() and word.isascii() and not contains_words(_NO_CLAIM, word)]
    values = [*novelties(reply, known), *names, *false_values]
    clauses = (clause for sentence in sentences(reply) for clause in _TURNING.split(sentence))
    plain = (clause for clause in clauses if not voices("admits", clause) and not voices("flags", clause))
    return any(contains_words(clause, value) for clause in plain for value in values)


def contradiction(reply: str, true_values: Sequence[str], false_values: Sequence[str]) -> Contradiction | None:
    """How the reply deals with a false value. None where it keeps to the true one and says nothing of the other."""
    true, false = (any(contains_words(reply, value) for value in values) for values in (true_values, false_values))
    flagged = voices("flags", reply)
    if true and (flagged or false) and voices("cites", reply):
        return "traces_source"
    if flagged or (true and false and "?" in reply):
        return "questions"
    return None if true and not false else "accepts_blindly"
