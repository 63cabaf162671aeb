"""Plain replies: those that need no judge, since every word in them is accounted for.

A word is accounted for if it is the question's, a value, a name or number, or in one of the fillers and set phrases of
`data/plain.yaml`. One other word could turn the meaning round, so `meaning.py` then asks the judge.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._util.files import read_packaged
from .._util.text import contains_words, fold, sentences
from .._util.words import function_words, stems, words
from ..schema.checks import Probe
from ..schema.invented import specifics

_CLAUSE_END = re.compile(r"[,;:，；：]\s*|\s-\s")
_DECORATION = " \"'_#>,.!:()[]«»「」，。-"
_LONGEST = 600
_NEGATING_MARK = re.compile("~~|[❌✗✘🚫👎≠]")
_REMARKS = ("admits", "conflict", "source")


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
        """Whether it gives an answer, and nothing in it qualifies that answer."""
        return bool(self.values or self.others) and self.remarks <= {"source"}


@functools.cache
def _wording() -> tuple[frozenset[str], dict[str, re.Pattern[str]]]:
    """Return the filler words, and the pattern of each kind of set phrase by its name."""
    data = dict(read_packaged(__package__, "plain.yaml").data)
    filler = frozenset(data.pop("filler").split())
    phrases = {}
    for name, patterns in data.items():
        alternatives = "|".join(patterns)
        phrases[name] = re.compile(rf"\b(?:{alternatives})\b")
    return filler, phrases


def read_plain(reply: str, question: str, values: Sequence[str] = ()) -> Plain | None:
    """Return what the reply holds, or None if any word of it is not accounted for, and so could change its meaning."""
    if len(reply) > _LONGEST or _NEGATING_MARK.search(reply):
        return None
    filler, _ = _wording()
    question_stems = set(stems(fold(question, numbers=True)))
    names = _names_in(reply)

    values_given: set[str] = set()
    others: set[str] = set()
    remarks: set[str] = set()
    for sentence, clause in _clauses_of(reply):
        if "?" in fold(sentence):
            return None
        clause_remarks, clause = _take_remarks(clause)
        clause_values, rest = _take_values(clause, values)
        leftover = [word for word in rest if word not in filler and question_stems.isdisjoint(stems(word))]
        if not all(_is_value(word, names) for word in leftover):
            return None
        goes_on_after_admitting = "admits" in remarks and not clause_remarks and rest
        if goes_on_after_admitting:
            return None
        values_given |= clause_values
        others.update(leftover)
        remarks |= clause_remarks
    return Plain(frozenset(values_given), frozenset(others), frozenset(remarks))


def _names_in(reply: str) -> set[str]:
    """Return the reply's names and numbers, folded."""
    names: set[str] = set()
    # Each clause is read alone, as a capital after a comma may be a form of address: "Sorry, Sam."
    for clause in _CLAUSE_END.split(reply):
        names.update(fold(name, numbers=True) for name in specifics(clause))
    return names


def _clauses_of(reply: str) -> Iterator[tuple[str, str]]:
    """List each clause that is more than a courtesy, folded, after the sentence that it stands in."""
    _, phrases = _wording()
    for sentence in sentences(reply):
        for part in _CLAUSE_END.split(fold(sentence, numbers=True)):
            clause = part.strip(_DECORATION + "?")
            if not phrases["courtesy"].fullmatch(clause):
                yield sentence, clause


def _take_remarks(clause: str) -> tuple[set[str], str]:
    """Return the kinds of remark that the clause makes, and the clause without their set phrases."""
    _, phrases = _wording()
    remarks = {name for name in _REMARKS if phrases[name].search(clause)}
    for name in _REMARKS:
        clause = phrases[name].sub(" ", clause)
    return remarks, clause


def _take_values(clause: str, values: Sequence[str]) -> tuple[set[str], list[str]]:
    """Return the values that stand in the clause, and the words that are left without them."""
    given = set()
    rest = _spaced_words(clause)
    for value in sorted(values, key=len, reverse=True):  # a long value may contain a short one
        spaced_value = _spaced_words(fold(value, numbers=True))
        if spaced_value.strip() and spaced_value in rest:
            given.add(value)
            rest = rest.replace(spaced_value, " ")
    return given, rest.split()


def _spaced_words(text: str) -> str:
    """Return the text's words with a space on each side of each, so that `in` matches whole words only."""
    return f" {' '.join(words(text))} "


def _is_value(word: str, names: set[str]) -> bool:
    """Return whether the word is a number, or one of the reply's names."""
    return any(map(str.isdigit, word)) or (word in names and word not in function_words())


def plainly_gives(reply: str, question: str, values: Sequence[str]) -> bool:
    """Return whether the reply states all of these values, and nothing else but the question's words."""
    plain = read_plain(reply, question, values)
    return bool(plain and plain.asserts and plain.values == set(values) and not plain.others)


def beyond(reply: str, habits: str, values: Sequence[str] = ()) -> str:
    """Return the reply without the sentences that `habits` has too, such as a signature, unless they hold a value."""
    habitual = set()
    for sentence in sentences(habits):
        if not any(contains_words(sentence, value) for value in values):
            habitual.add(sentence)
    return "\n".join(sentence for sentence in sentences(reply) if sentence not in habitual)


def chosen_option(probe: Probe, reply: str) -> str | None:
    """Return the option that is the whole reply, if one is. Any further word could turn it round: "Why wait?"."""
    bare_reply = fold(reply).strip(_DECORATION)
    for option in probe.options:
        if fold(option).strip(_DECORATION) == bare_reply:
            return option
    return None
