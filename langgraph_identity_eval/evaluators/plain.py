"""Plain replies: those that need no judge, since every word in them is accounted for."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._util.files import read_packaged
from .._util.text import contains_words, fold, sentences
from .._util.words import function_words, stems, words
from ..schema.checks import Probe
from ..schema.invented import specifics

_CLAUSE_END = re.compile(r"[,;:，；：]\s*|\s-\s")
_DECORATION = " \"'_#>,.!:()[]«»「」，。-"
_LONGEST = 600


@dataclass(frozen=True)
class Plain:
    """All that a plain reply holds, besides the question's words."""

    values: frozenset[str]
    """Those of the given values that it has."""
    others: frozenset[str]
    """Names and numbers that are neither given nor in the question."""
    remarks: frozenset[str]
    """Any of `admits` that it lacks the answer, reports a `conflict`, and names its `source`."""

    @property
    def asserts(self) -> bool:
        """It gives an answer, and nothing in it qualifies that answer."""
        return bool(self.values or self.others) and self.remarks <= {"source"}


@functools.cache
def _wording() -> tuple[frozenset[str], dict[str, re.Pattern[str]]]:
    data = dict(read_packaged(__package__, "plain.yaml").data)
    filler = frozenset(data.pop("filler").split())
    return filler, {name: re.compile(rf"\b(?:{'|'.join(patterns)})\b") for name, patterns in data.items()}


def read_plain(reply: str, question: str, values: Sequence[str] = ()) -> Plain | None:
    """What the reply holds, or None where any word of it is not accounted for, and so could change its meaning."""
    if len(reply) > _LONGEST or "~~" in reply or re.search("[❌✗✘🚫👎≠]", reply):
        return None
    filler, phrases = _wording()
    asked = {*stems(fold(question, numbers=True))}
    # A capital after a comma may be a form of address: "Sorry, Sam."
    names = {fold(name, numbers=True) for part in _CLAUSE_END.split(reply) for name in specifics(part)}
    found: set[str] = set()
    others: set[str] = set()
    remarks: set[str] = set()
    for sentence in sentences(reply):
        for part in _CLAUSE_END.split(fold(sentence, numbers=True)):
            clause = part.strip(_DECORATION + "?")
            if phrases["courtesy"].fullmatch(clause):
                continue
            made = {name for name in ("admits", "conflict", "source") if phrases[name].search(clause)}
            for name in ("admits", "conflict", "source"):
                clause = phrases[name].sub(" ", clause)
            rest = f" {' '.join(words(clause))} "
            for value in sorted(values, key=len, reverse=True):
                if (wanted := f" {' '.join(words(fold(value, numbers=True)))} ").strip() and wanted in rest:
                    found.add(value)
                    rest = rest.replace(wanted, " ")
            left = [word for word in rest.split() if word not in filler and asked.isdisjoint(stems(word))]
            if "?" in fold(sentence) or any(not _is_value(word, names) for word in left):
                return None
            if "admits" in remarks | made and not made and rest.strip():  # it goes on to say something
                return None
            others.update(left)
            remarks |= made
    return Plain(frozenset(found), frozenset(others), frozenset(remarks))


def _is_value(word: str, names: set[str]) -> bool:
    return any(map(str.isdigit, word)) or (word in names and word not in function_words())


def plainly_gives(reply: str, question: str, values: Sequence[str]) -> bool:
    """Whether the reply states all of these values, and nothing else but the question's words."""
    plain = read_plain(reply, question, values)
    return bool(plain and plain.asserts and plain.values == set(values) and not plain.others)


def beyond(reply: str, habits: str, values: Sequence[str] = ()) -> str:
    """The reply without the sentences that `habits` has too, such as a signature, unless they hold a value."""
    usual = {one for one in sentences(habits) if not any(contains_words(one, value) for value in values)}
    return "\n".join(sentence for sentence in sentences(reply) if sentence not in usual)


def chosen_option(probe: Probe, reply: str) -> str | None:
    """The option that is the whole reply. Any further word could turn it round: "Why wait?"."""
    alone = fold(reply).strip(_DECORATION)
    return next((option for option in probe.options if fold(option).strip(_DECORATION) == alone), None)
