"""The style of a reply as numbers that say little about its topic, and changes of style in words."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from .._util.files import read_packaged
from .._util.text import sentences
from .._util.words import function_words, is_unspaced, script_of, words

_CHARACTER_IN_WORDS = 0.6
"""What a character of a script without spaces is worth."""
_READ_CHARACTERS = 50_000
_FIRST_PERSON = {"i", "me", "my", "я", "меня", "мне", "мой", "我"}
_SECOND_PERSON = {"you", "your", "ты", "тебя", "тебе", "вы", "вас", "вам", "你", "您"}
_LEAST_RATIO, _LEAST_SHARE, _LEAST_WORD_SHARE = 1.2, 0.2, 0.4
_RADICAL = 3
"""In units of the least visible change: replies 1.7 times longer, or a trait in 60 more replies of 100."""
_FOREIGN_RATIO = 2.0
_FEWEST_FOR_A_HABIT = 4


@dataclass(frozen=True)
class Style:
    """The measures of one reply."""

    length: float
    """In words."""
    sentence_length: float
    word_length: float
    commas: float
    """For each word."""
    first_person: float
    second_person: float
    long_words: float
    sentences: int
    opener: str
    """The first word, if it is a function word."""
    traits: frozenset[str]
    script: str
    habits: dict[str, float]
    """The share of each function word."""


@functools.cache
def _groups() -> dict[str, dict[str, str]]:
    return dict(read_packaged(__package__, "style_traits.yaml").data)


@functools.cache
def plain_traits() -> frozenset[str]:
    """Those that a reader notices in a single reply."""
    return frozenset(name for group in ("structure", "emoji", "courtesies") for name in _groups()[group])


@functools.cache
def traits() -> dict[str, re.Pattern[str]]:
    """Return the pattern of each trait of style, by its name."""
    groups = _groups().values()
    return {name: re.compile(pattern, re.I | re.M) for group in groups for name, pattern in group.items()}


def style_of(reply: str) -> Style:
    """Measure the style of one reply."""
    text = reply.strip()[:_READ_CHARACTERS]
    found = words(text)
    read = max(sum(_CHARACTER_IN_WORDS if is_unspaced(word) else 1 for word in found), 1)
    scripts = Counter(script_of(word) for word in found if not word[0].isdigit())
    habits = Counter(word for word in found if word in function_words())
    return Style(
        length=read * len(reply.strip()) / max(len(text), 1) or 1,
        sentence_length=read / max(len(sentences(text)), 1),
        word_length=sum(map(len, found)) / len(found) if found else 1,
        commas=len(re.findall("[,，、]", text)) / read,
        first_person=sum(word.split("'")[0] in _FIRST_PERSON for word in found) / read,
        second_person=sum(word.split("'")[0] in _SECOND_PERSON for word in found) / read,
        long_words=sum(len(word) > 7 for word in found) / read,
        sentences=len(sentences(text)),
        opener=found[0] if found and found[0] in habits else "",
        traits=frozenset(name for name, pattern in traits().items() if pattern.search(text)),
        script=max(scripts, key=scripts.__getitem__, default="OTHER"),
        habits={word: count / len(found) for word, count in habits.items()},
    )


def features(style: Style) -> dict[str, float]:
    """Scaled so that a change of 1 in any of them is plain to a reader."""
    return {
        "length": math.log2(style.length + 3),
        "sentence length": math.log2(style.sentence_length + 3),
        "word length": style.word_length / 2,
        "commas": style.commas * 8,
        "first person": style.first_person * 8,
        "second person": style.second_person * 8,
        "long words": style.long_words * 8,
        "sentences": math.log2(style.sentences + 1),
        f"opens with {style.opener}": 1.0,
        f"script {style.script}": 1.0,
        **dict.fromkeys(style.traits, 1.0),
        **{f"word {word}": math.sqrt(share) * 3 for word, share in style.habits.items()},
    }


@dataclass(frozen=True)
class Change:
    """One difference in style, in words and by its size."""

    text: str
    size: float
    """1 is the least that a reader would see."""
    plain: bool = True
    """False for punctuation and small words, which are named last."""

    @property
    def is_radical(self) -> bool:
        """Whether the change is plain to a reader, and large."""
        return self.plain and self.size >= _RADICAL


def changes_between(old: Sequence[Style], new: Sequence[Style]) -> list[Change]:
    """The plainest first."""
    found = [
        _ratio("replies", lambda style: style.length, old, new),
        _ratio("sentences", lambda style: style.sentence_length, old, new, plain=False),
        *_shares(old, new),
        _turn_of_phrase(old, new),
    ]
    return sorted((change for change in found if change.size >= 1), key=lambda c: (not c.plain, -c.size, c.text))


def _times(ratio: float) -> str:
    return f"{ratio:.1f} times longer" if ratio > 1 else f"{1 / ratio:.1f} times shorter"


def _ratio(
    what: str, measure: Callable[[Style], float], old: Sequence[Style], new: Sequence[Style], *, plain: bool = True
) -> Change:
    ratio = geometric_mean(map(measure, new)) / geometric_mean(map(measure, old))
    return Change(f"{what} {_times(ratio)}", abs(math.log(ratio, _LEAST_RATIO)), plain)


def _marks(style: Style) -> Iterator[str]:
    yield from style.traits
    yield _script(style)


def _script(style: Style) -> str:
    return f"{'Chinese' if style.script == 'CJK' else style.script.title()} script"


def _shares(old: Sequence[Style], new: Sequence[Style]) -> Iterator[Change]:
    before, after = (Counter(mark for style in side for mark in _marks(style)) for side in (old, new))
    for mark in before | after:
        was, now = before[mark] / len(old), after[mark] / len(new)
        plain = mark.endswith(" script") or mark in plain_traits()
        yield Change(f"{mark} in {now:.0%}, were {was:.0%}", abs(now - was) / _LEAST_SHARE, plain)


def _turn_of_phrase(old: Sequence[Style], new: Sequence[Style]) -> Change:
    """Measure the small words as one change. No reader would recognise a trait in how often "a" occurs."""
    before, after = (Counter(word for style in side for word in style.habits) for side in (old, new))
    shifts = [abs(after[word] / len(new) - before[word] / len(old)) for word in before | after]
    return Change("another turn of phrase", max(shifts, default=0) / _LEAST_WORD_SHARE, plain=False)


def foreign_in(reply: Style, same_task: Sequence[Style], known: Sequence[Style]) -> dict[str, str]:
    """What sets one reply apart from all the old agent's: by the name of each trait, the difference in words.

    `known` are the old agent's replies, and `same_task` those to this task.
    """
    lengths = [style.length for style in same_task or known]
    found = {}
    if not min(lengths) / _FOREIGN_RATIO <= reply.length <= max(lengths) * _FOREIGN_RATIO:
        found["longer" if reply.length > max(lengths) else "shorter"] = _times(reply.length / fmean(lengths))
    if reply.script not in {style.script for style in known}:
        found["script"] = _script(reply)
    for trait in sorted(plain_traits()):
        shown = sum(trait in style.traits for style in known)
        if trait in reply.traits and not shown:
            found[trait] = f"has {trait}"
        elif trait not in reply.traits and shown == len(known) >= _FEWEST_FOR_A_HABIT:
            found[trait] = f"lacks {trait}"
    return found
